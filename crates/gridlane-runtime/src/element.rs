//! What a buffer can hold.

use half::{bf16, f16};

use crate::{Error, Result};

/// What the start of a buffer in the host's memory is aligned to.
pub(crate) const MAX_ALIGNMENT: usize = 256;

/// A type that a [`Buffer`](crate::Buffer) can hold: plain bytes that mean the same on every device.
///
/// Integers of a fixed width, floats and arrays of elements are elements, and structs of them
/// become so by a derive. `bool`, enums and `usize` are not: a kernel could store bits that the
/// first two cannot have, and the width of the last depends on the host.
///
/// # Safety
///
/// The type has no padding and no interior mutability, and any bits are a valid value of it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of a buffer",
    note = "buffers hold integers of a fixed width, floats, and arrays and structs of those; use \
            `u32` or `u64` in place of `bool`, `usize` or an enum"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {}

macro_rules! elements {
    ($($type:ty),*) => {$(
        // SAFETY: a number has no padding, and any bits are one.
        unsafe impl Element for $type {}
    )*};
}

elements!(u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64);

// SAFETY: an array puts nothing between or after its items.
unsafe impl<T: Element, const N: usize> Element for [T; N] {}

/// Refuses a type that kernels and guards would take to be better aligned than a buffer is.
pub(crate) fn check_alignment<T: Element>() -> Result<()> {
    if align_of::<T>() <= MAX_ALIGNMENT {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "`{}` is aligned to {} bytes, and a buffer's elements to at most {MAX_ALIGNMENT}; lower \
         its `align`",
        std::any::type_name::<T>(),
        align_of::<T>()
    )))
}

pub(crate) fn bytes_of<T: Element>(data: &[T]) -> &[u8] {
    // SAFETY: an element has no padding, so every byte of the slice is initialised.
    unsafe { std::slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) }
}
