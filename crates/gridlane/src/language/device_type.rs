//! Types whose values can cross between the host and a kernel.

use std::cmp::{Ordering, Reverse};
use std::mem::offset_of;

use gridlane_ir as ir;
use half::{bf16, f16};

use crate::rules::Shaped;
use crate::support::{Comparison, Fieldwise, Scalar, Shape, Ty, Variant, pad, skip};

/// A type that kernels can hold: a number, `bool`, or an array, tuple, vector, `Option`, struct or
/// enum of those. Derive it.
///
/// Its values can be kernel arguments, constants and items of [`Shared`](crate::Shared). To be in a
/// buffer, it must be an [`Element`](crate::Element) too.
///
/// # Safety
///
/// Only the derive implements this. Kernels address buffers by the layout that it reports.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a `{Self}`",
    note = "add `#[derive(DeviceType)]` to a struct or enum of your own, or mark a parameter `#[comptime]`"
)]
pub unsafe trait DeviceType: Sized {
    /// How many numbers `__flatten` gives; for a list, how many if it is empty.
    #[doc(hidden)]
    const __SCALARS: usize;
    #[doc(hidden)]
    fn __type() -> Ty;
    /// Gives the bits of each number in it, in the order of its type.
    #[doc(hidden)]
    fn __flatten(&self, out: &mut impl FnMut(u64));
    #[doc(hidden)]
    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self>;
}

macro_rules! scalars {
    ($($type:ty: $ty:expr, $to:expr, $from:expr;)*) => {$(
        // SAFETY: the type named has the size of this one, if this is an `Element`.
        unsafe impl DeviceType for $type {
            const __SCALARS: usize = 1;

            fn __type() -> Ty {
                Ty::scalar($ty)
            }

            #[inline]
            fn __flatten(&self, out: &mut impl FnMut(u64)) {
                out($to(*self));
            }

            fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
                bits.next().and_then($from)
            }
        }
    )*};
    ($($type:ident)*) => {
        scalars!($($type: $type::__TYPE, Scalar::__to_bits, |bits| Some($type::__from_bits(bits));)*);
    };
}

scalars!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f16 bf16 f32 f64);
scalars! {
    bool: ir::Ty::Bool, u64::from, |bits| Some(bits != 0);
    char: ir::Ty::U32, u64::from, |bits| char::from_u32(bits as u32);
}

// SAFETY: an array's items follow one another with no gap.
unsafe impl<T: DeviceType, const N: usize> DeviceType for [T; N] {
    const __SCALARS: usize = N * T::__SCALARS;

    fn __type() -> Ty {
        Ty::array(T::__type(), N)
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        self.iter().for_each(|item| item.__flatten(out));
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        (0..N)
            .map(|_| T::__rebuild(bits))
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }
}

// SAFETY: not an `Element`. It serves only as a constant.
unsafe impl<T: DeviceType> DeviceType for Vec<T> {
    const __SCALARS: usize = 1;

    fn __type() -> Ty {
        Ty::list(T::__type())
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        self.as_slice().__flatten(out);
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        (0..bits.next()?).map(|_| T::__rebuild(bits)).collect()
    }
}

// SAFETY: not an `Element`. It serves only as a constant.
unsafe impl<T: DeviceType> DeviceType for &[T] {
    const __SCALARS: usize = 1;

    fn __type() -> Ty {
        Ty::reference(Ty::list(T::__type()))
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        out(self.len() as u64);
        self.iter().for_each(|item| item.__flatten(out));
    }

    fn __rebuild(_: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        None
    }
}

// SAFETY: not an `Element`. It serves only as a constant.
unsafe impl<T: DeviceType> DeviceType for &T {
    const __SCALARS: usize = T::__SCALARS;

    fn __type() -> Ty {
        Ty::reference(T::__type())
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        T::__flatten(self, out);
    }

    fn __rebuild(_: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        None
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        // SAFETY: the offsets and the size are rustc's own.
        unsafe impl<$($item: DeviceType),*> DeviceType for ($($item,)*) {
            const __SCALARS: usize = 0 $(+ $item::__SCALARS)*;

            fn __type() -> Ty {
                Ty::tuple(size_of::<Self>(), vec![$((offset_of!(Self, $index), $item::__type())),*])
            }

            fn __flatten(&self, _out: &mut impl FnMut(u64)) {
                $(self.$index.__flatten(_out);)*
            }

            fn __rebuild(_bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
                Some(($($item::__rebuild(_bits)?,)*))
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

// SAFETY: it has no fields and no size.
unsafe impl<T: ?Sized> DeviceType for std::marker::PhantomData<T> {
    const __SCALARS: usize = 0;

    fn __type() -> Ty {
        <()>::__type()
    }

    fn __flatten(&self, _: &mut impl FnMut(u64)) {}

    fn __rebuild(_: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        Some(Self)
    }
}

const fn standard_enum(name: &'static str, variants: &'static [Variant]) -> Shape {
    Shape {
        name,
        is_enum: true,
        variants,
        is_standard: true,
        fieldwise: Fieldwise {
            eq: true,
            partial_cmp: true,
            cmp: true,
            clone: true,
        },
        compare: |_, _| Comparison::NONE,
    }
}

const fn variant(
    name: &'static str,
    discriminant: i128,
    fields: &'static [&'static str],
) -> Variant {
    Variant {
        name,
        fields,
        discriminant,
    }
}

pub(crate) const OPTION: &Shape = &standard_enum(
    "Option",
    &[variant("None", 0, &[]), variant("Some", 1, &["0"])],
);
pub(crate) const RESULT: &Shape = &standard_enum(
    "Result",
    &[variant("Ok", 0, &["0"]), variant("Err", 1, &["0"])],
);

pub(crate) const ORDERING: &Shape = &standard_enum(
    "Ordering",
    &[
        variant("Less", -1, &[]),
        variant("Equal", 0, &[]),
        variant("Greater", 1, &[]),
    ],
);
pub(crate) const REVERSE: &Shape = &Shape {
    is_enum: false,
    ..standard_enum("Reverse", &[variant("Reverse", 0, &["0"])])
};

#[diagnostic::do_not_recommend]
impl Shaped for Ordering {
    const SHAPE: &'static Shape = ORDERING;
}

#[diagnostic::do_not_recommend]
impl<T> Shaped for Reverse<T> {
    const SHAPE: &'static Shape = REVERSE;
}

#[diagnostic::do_not_recommend]
impl<T> Shaped for Option<T> {
    const SHAPE: &'static Shape = OPTION;
}

#[diagnostic::do_not_recommend]
impl<T, E> Shaped for Result<T, E> {
    const SHAPE: &'static Shape = RESULT;
}

// SAFETY: not an `Element`.
unsafe impl<T: DeviceType> DeviceType for Option<T> {
    const __SCALARS: usize = 1 + T::__SCALARS;

    fn __type() -> Ty {
        Ty::shaped::<Self>(vec![(0, T::__type())])
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        out(self.is_some().into());
        match self {
            Some(value) => value.__flatten(out),
            None => pad::<T>(out),
        }
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        if bits.next()? == 1 {
            return T::__rebuild(bits).map(Some);
        }
        skip::<T>(bits);
        Some(None)
    }
}

// SAFETY: not an `Element`.
unsafe impl<T: DeviceType, E: DeviceType> DeviceType for Result<T, E> {
    const __SCALARS: usize = 1 + T::__SCALARS + E::__SCALARS;

    fn __type() -> Ty {
        Ty::shaped::<Self>(vec![(0, T::__type()), (0, E::__type())])
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        out(self.is_err().into());
        match self {
            Ok(value) => {
                value.__flatten(out);
                pad::<E>(out);
            }
            Err(error) => {
                pad::<T>(out);
                error.__flatten(out);
            }
        }
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        if bits.next()? == 1 {
            skip::<T>(bits);
            return E::__rebuild(bits).map(Err);
        }
        let value = T::__rebuild(bits)?;
        skip::<E>(bits);
        Some(Ok(value))
    }
}

// SAFETY: not an `Element`.
unsafe impl DeviceType for Ordering {
    const __SCALARS: usize = 1;

    fn __type() -> Ty {
        Ty::shaped::<Self>(Vec::new())
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        out((*self as i8 + 1) as u64);
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        Some(bits.next()?.cmp(&1))
    }
}

// SAFETY: not an `Element`.
unsafe impl<T: DeviceType> DeviceType for Reverse<T> {
    const __SCALARS: usize = T::__SCALARS;

    fn __type() -> Ty {
        Ty::shaped::<Self>(vec![(0, T::__type())])
    }

    fn __flatten(&self, out: &mut impl FnMut(u64)) {
        self.0.__flatten(out);
    }

    fn __rebuild(bits: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        T::__rebuild(bits).map(Self)
    }
}
