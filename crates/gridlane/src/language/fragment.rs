//! Matrices that a plane holds.

use std::array;
use std::marker::PhantomData;

use gridlane_ir::FragmentType;
use gridlane_macros::builtin;

use crate::support::Ty;
use crate::{DeviceType, Numeric};
use role::Role;

/// The parts in `sums += left * right`.
pub mod role {
    use crate::language::sealed::Sealed;

    /// One of the three types here.
    pub trait Role: Sealed + Copy + 'static {
        #[doc(hidden)]
        const __ROLE: gridlane_ir::Role;
    }

    macro_rules! roles {
        ($($name:ident)*) => {$(
            #[doc = concat!("That of a [`", stringify!($name), "`](super::", stringify!($name), ").")]
            #[derive(Clone, Copy, Debug)]
            pub enum $name {}

            impl Sealed for $name {}

            impl Role for $name {
                const __ROLE: gridlane_ir::Role = gridlane_ir::Role::$name;
            }
        )*};
    }

    roles!(Left Right Sums);
}

/// A matrix that the units of a plane hold between them. Name it as [`Left`], [`Right`] or [`Sums`].
///
/// `ROWS` and `COLUMNS` are multiples of 8, up to 128. It can be in a variable, an array or a struct, but
/// not in a buffer or in shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Fragment<R, T, const ROWS: usize, const COLUMNS: usize>(
    [[T; COLUMNS]; ROWS],
    PhantomData<R>,
);

/// The left factor of a product: `f16`, `bf16`, `f32` or `i8`. For `i8`, `K` is a multiple of 16.
pub type Left<T, const M: usize, const K: usize> = Fragment<role::Left, T, M, K>;
/// The right factor, likewise.
pub type Right<T, const K: usize, const N: usize> = Fragment<role::Right, T, K, N>;
/// What products are added to: `f32`, or `i32` for factors of `i8`.
pub type Sums<T, const M: usize, const N: usize> = Fragment<role::Sums, T, M, N>;

// SAFETY: it is not an `Element`, so its layout on the host is never used.
unsafe impl<R: Role, T: Numeric, const ROWS: usize, const COLUMNS: usize> DeviceType
    for Fragment<R, T, ROWS, COLUMNS>
{
    const __SCALARS: usize = 0;

    fn __type() -> Ty {
        let [rows, columns] = [ROWS, COLUMNS].map(|side| side.try_into().unwrap_or(u32::MAX));
        Ty::fragment(FragmentType {
            role: R::__ROLE,
            ty: T::__TYPE,
            rows,
            columns,
        })
    }

    fn __flatten(&self, _: &mut impl FnMut(u64)) {}

    fn __rebuild(_: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        None
    }
}

impl<R, T, const ROWS: usize, const COLUMNS: usize> Fragment<R, T, ROWS, COLUMNS> {
    fn tabulate(mut element: impl FnMut(usize, usize) -> T) -> Self {
        let rows = array::from_fn(|row| array::from_fn(|column| element(row, column)));
        Self(rows, PhantomData)
    }
}

#[builtin]
impl<R: Role, T: Numeric, const ROWS: usize, const COLUMNS: usize> Fragment<R, T, ROWS, COLUMNS> {
    /// A fragment that is filled with `value`.
    #[typed]
    pub fn splat(value: T) -> Self {
        Self::tabulate(|_, _| value)
    }

    /// Reads a matrix from the start of a buffer's slice or a shared one, with `stride` elements from one
    /// row to the next. It faults if the slice is too short.
    ///
    /// This is fastest from shared memory, where the start and the stride are plainly multiples of 16 bytes.
    #[typed]
    pub fn load(from: &[T], stride: usize) -> Self {
        Self::tabulate(|row, column| from[row * stride + column])
    }

    /// As [`load`](Self::load), for a matrix that lies column by column, with `stride` from one to the next.
    #[typed]
    pub fn load_columns(from: &[T], stride: usize) -> Self {
        Self::tabulate(|row, column| from[column * stride + row])
    }

    /// The reverse of [`load`](Self::load). It also faults if rows would overlap.
    pub fn store(&self, to: &mut [T], stride: usize) {
        assert!(stride >= COLUMNS, "{OVERLAP}");
        self.for_each(|value, row, column| to[row * stride + column] = value);
    }

    /// The reverse of [`load_columns`](Self::load_columns). It also faults if columns would overlap.
    pub fn store_columns(&self, to: &mut [T], stride: usize) {
        assert!(stride >= ROWS, "{OVERLAP}");
        self.for_each(|value, row, column| to[column * stride + row] = value);
    }

    /// `function` of each element, its row and its column. Some unit of the plane makes each call.
    #[must_use]
    pub fn map(&self, mut function: impl FnMut(T, usize, usize) -> T) -> Self {
        Self::tabulate(|row, column| function(self.0[row][column], row, column))
    }

    /// As [`map`](Self::map), for the function's effects.
    pub fn for_each(&self, mut function: impl FnMut(T, usize, usize)) {
        for (row, values) in self.0.iter().enumerate() {
            (values.iter().enumerate()).for_each(|(column, &value)| function(value, row, column));
        }
    }
}

/// The message of a store whose stride is too short.
pub(crate) const OVERLAP: &str =
    "a fragment is stored with a stride that is less than the length of its lines";

impl<S: Numeric, const M: usize, const N: usize> Sums<S, M, N> {
    fn add_products<T: Numeric, const K: usize>(
        &mut self,
        left: &Left<T, M, K>,
        right: &Right<T, K, N>,
    ) {
        let add = |sum: S, term: S| match S::__TYPE.is_float() {
            true => sum + term,
            false => S::__from_bits(sum.__to_bits().wrapping_add(term.__to_bits())),
        };
        *self = self.map(|sum, row, column| {
            let term =
                |step: usize| left.0[row][step].cast::<S>() * right.0[step][column].cast::<S>();
            (0..K).map(term).fold(sum, add)
        });
    }
}

#[builtin]
impl<S: Numeric, const M: usize, const N: usize> Fragment<role::Sums, S, M, N> {
    /// Adds `left * right`. The factors are widened first, and integers wrap. Matrix units may add the
    /// terms in any order, and round them towards zero.
    pub fn multiply_add<T: Numeric, const K: usize>(
        &mut self,
        left: &Left<T, M, K>,
        right: &Right<T, K, N>,
    ) {
        self.add_products(left, right);
    }

    /// The same with each factor first rounded to 11 significant bits, on every device. That is the only
    /// way for `f32` to use NVIDIA's tensor cores.
    pub fn multiply_add_tf32<const K: usize>(
        &mut self,
        left: &Left<f32, M, K>,
        right: &Right<f32, K, N>,
    ) {
        let round = |value: f32, _, _| match value.is_nan() {
            true => value,
            false => f32::from_bits((value.to_bits() + 0x1000) & !0x1fff),
        };
        self.add_products(&left.map(round), &right.map(round));
    }
}
