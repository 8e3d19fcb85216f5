//! The arguments of a built kernel, and their checks against its parameters.

use std::fmt;

use gridlane_runtime::built::Untyped;
use gridlane_runtime::launch::Launch;

use super::Type;
use crate::support::bind_layout;
use crate::trace::builder::{Parameter, Passing};
use crate::{Buffer, DeviceType, Element, Result, TensorBuffer};

/// What a [launch](super::Program::launch) gives for one parameter. It is checked at the launch.
pub struct Argument<'a> {
    /// Of the scalar, or of the buffer's elements.
    ty: Result<Type>,
    data: Data<'a>,
    /// A tensor's shape and strides.
    layout: Option<(&'a [usize], &'a [usize])>,
}

#[derive(Clone, Copy)]
enum Data<'a> {
    Bits(u64),
    Buffer { bytes: Untyped<'a>, mutable: bool },
}

impl<'a> Argument<'a> {
    /// A number or a `bool`.
    pub fn scalar<T: DeviceType>(value: T) -> Self {
        let mut bits = 0;
        value.__flatten(&mut |number| bits = number);
        Self {
            ty: Type::of::<T>(),
            data: Data::Bits(bits),
            layout: None,
        }
    }

    /// A scalar whose type is known only at run time. Its bits are the low ones of `bits`, and the
    /// rest must be zero.
    pub fn scalar_bits(ty: &Type, bits: u64) -> Self {
        Self {
            ty: Ok(ty.clone()),
            data: Data::Bits(bits),
            layout: None,
        }
    }

    /// A buffer for the kernel to read.
    pub fn buffer<T: Element + DeviceType>(buffer: &'a Buffer<T>) -> Self {
        Self::of(buffer, false)
    }

    /// A buffer for the kernel to read and write.
    pub fn buffer_mut<T: Element + DeviceType>(buffer: &'a mut Buffer<T>) -> Self {
        Self::of(buffer, true)
    }

    /// A tensor for the kernel to read.
    pub fn tensor<T: Element + DeviceType>(tensor: &'a TensorBuffer<T>) -> Self {
        Self::of(tensor.buffer(), false).with_layout(tensor.shape(), tensor.strides())
    }

    /// A tensor for the kernel to read and write.
    pub fn tensor_mut<T: Element + DeviceType>(tensor: &'a mut TensorBuffer<T>) -> Self {
        Self::of(tensor.buffer(), true).with_layout(tensor.shape(), tensor.strides())
    }

    /// Sees a buffer's bytes as elements of a type that is known only at run time, as
    /// [`Buffer::cast`] does for a Rust type. They must be aligned, and a whole number of them.
    #[must_use]
    pub fn with_type(self, element: &Type) -> Self {
        let ty = Ok(element.clone());
        Self { ty, ..self }
    }

    /// Sees a buffer as a tensor, as [`TensorBuffer::new`] does. The strides count elements of the
    /// kernel's type, and must stay inside the buffer.
    #[must_use]
    pub fn with_layout(self, shape: &'a [usize], strides: &'a [usize]) -> Self {
        let layout = Some((shape, strides));
        Self { layout, ..self }
    }

    fn of<T: Element + DeviceType>(buffer: &'a Buffer<T>, mutable: bool) -> Self {
        let bytes = Untyped::of(buffer);
        Self {
            ty: Type::of::<T>(),
            data: Data::Buffer { bytes, mutable },
            layout: None,
        }
    }

    fn passing(&self) -> Passing {
        match (self.data, self.layout) {
            (Data::Bits(_), _) => Passing::Scalar,
            (_, None) => Passing::Buffer,
            (_, Some((shape, _))) => Passing::Tensor { rank: shape.len() },
        }
    }

    /// Says what is wrong with it, as the end of a sentence about the parameter.
    pub(super) fn check(&self, parameter: &Parameter) -> Result<(), String> {
        let refused = |cause: &crate::Error| format!("is refused: {cause}");
        let (ty, passing) = (self.ty.as_ref().map_err(refused)?, self.passing());
        let wanted = &parameter.ty;
        if passing != parameter.passing || !ty.has_layout_of(wanted) {
            return Err(format!(
                "must be {} of `{wanted}`, but is {passing} of `{ty}`",
                parameter.passing
            ));
        }
        let (bytes, mutable) = match self.data {
            Data::Buffer { bytes, mutable } => (bytes, mutable),
            Data::Bits(_) if self.layout.is_some() => {
                return Err("is a scalar, so it cannot have a layout".into());
            }
            Data::Bits(bits) if ty.as_scalar().is_some_and(|ty| bits <= ty.mask()) => return Ok(()),
            Data::Bits(bits) => return Err(format!("has the bits {bits:#x}, which no `{ty}` has")),
        };
        if parameter.writable && !mutable {
            return Err("must be mutable; pass it with `buffer_mut` or `tensor_mut`".into());
        }
        let (start, length) = bytes.extent();
        let (size, align) = (wanted.size() as u64, wanted.align() as u64);
        if !length.is_multiple_of(size) || !start.is_multiple_of(align) {
            return Err(format!(
                "has {length} bytes at offset {start}, but for elements of `{wanted}` the length \
                 must be a multiple of {size} and the offset of {align}; slice the buffer first"
            ));
        }
        let Some((shape, strides)) = self.layout else {
            return Ok(());
        };
        let elements = usize::try_from(length / size).unwrap_or(usize::MAX);
        (bytes.check_tensor(elements, shape, strides)).map_err(|cause| refused(&cause))
    }

    pub(super) fn bind<'l>(self, launch: &mut Launch<'l>)
    where
        'a: 'l,
    {
        match self.data {
            Data::Bits(bits) => _ = launch.scalar(bits),
            Data::Buffer { bytes, mutable } => bytes.bind(launch, mutable),
        }
        if let Some((shape, strides)) = self.layout {
            bind_layout(launch, shape, strides);
        }
    }
}

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Argument({} of {:?})", self.passing(), self.ty)
    }
}
