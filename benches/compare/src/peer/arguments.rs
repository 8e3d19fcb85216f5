//! Tuples as the arguments of a peer's kernel.

use opencl3::kernel::Kernel;

use super::{Buffer, Handle};

pub trait Argument: Copy {
    /// The same value as C has it.
    type Raw;
    fn raw(self) -> Self::Raw;
}

impl<T: Copy> Argument for Buffer<T> {
    type Raw = Handle;

    fn raw(self) -> Handle {
        self.handle
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Argument for $number {
            type Raw = Self;

            fn raw(self) -> Self {
                self
            }
        }
    )+};
}
numbers!(i32, u32, i64, u64, f32, f64);

pub trait Arguments {
    /// # Safety
    ///
    /// The kernel has these parameters.
    unsafe fn set(&self, kernel: &Kernel) -> opencl3::Result<()>;

    /// # Safety
    ///
    /// The function really has these parameters, and stays within the buffers.
    unsafe fn call(&self, function: unsafe extern "C" fn());
}

macro_rules! tuples {
    ([$($type:ident $at:tt)*]) => {};
    ([$($type:ident $at:tt)*] $next:ident $next_at:tt $($rest:tt)*) => {
        tuples!(@one $($type $at)* $next $next_at);
        tuples!([$($type $at)* $next $next_at] $($rest)*);
    };
    (@one $($type:ident $at:tt)+) => {
        impl<$($type: Argument),+> Arguments for ($($type,)+) {
            unsafe fn set(&self, kernel: &Kernel) -> opencl3::Result<()> {
                // SAFETY: the caller promises that the types match.
                unsafe { $(kernel.set_arg($at, &self.$at.raw())?;)+ }
                Ok(())
            }

            unsafe fn call(&self, function: unsafe extern "C" fn()) {
                type Typed<$($type),+> = unsafe extern "C" fn($($type),+);
                // SAFETY: the caller promises that the function has this type and may run.
                unsafe {
                    let function: Typed<$($type::Raw),+> = std::mem::transmute(function);
                    function($(self.$at.raw()),+);
                }
            }
        }
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9);
