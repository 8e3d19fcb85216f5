//! What rustc refuses in device code. Nothing here is stable.
//!
//! rustc prints the bound that failed and the function that has it, so both are named for the reader
//! of the error. A function whose result is an associated type leaves it unknown when it refuses,
//! which silences the errors that would follow.

#![allow(missing_docs, reason = "only generated code uses these")]

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use gridlane_ir as ir;

use crate::DeviceType;
use crate::support::lookup::{AnyOf, Call, Present};
use crate::support::{DefaultCall, Entry, Io, Item, Named, Output, Shape, Slot, never};

/// Stands for the twin of a function that has none.
pub struct PlainFunction;

#[diagnostic::on_unimplemented(
    message = "device code can only call `#[device]` functions",
    label = "this is not one",
    note = "add `#[device]` to the function, or have the host evaluate the call with `comptime!(..)`"
)]
pub trait DeviceFunction {
    type Itself;
}

#[diagnostic::do_not_recommend]
impl<F> DeviceFunction for Named<F> {
    type Itself = F;
}

pub fn function<F: DeviceFunction>(_: F) -> F::Itself {
    never()
}

/// Stands for the twin of a method that has none.
#[derive(Clone, Copy)]
pub struct Missing;

#[diagnostic::on_unimplemented(
    message = "device code cannot call this method of `{T}`",
    label = "this is not a `#[device]` method",
    note = "if the method is yours, add `#[device]` to its `impl`, and to its trait if it has one",
    note = "otherwise write it as a `for` loop, a `match` or a `#[device]` function, or call it in `comptime!(..)`"
)]
pub trait DeviceMethod<T: ?Sized> {
    type Found;
}

#[diagnostic::on_unimplemented(
    message = "device code cannot allocate",
    label = "this is not a `#[device]` method",
    note = "fill an array such as `[0.0; 16]`, or use `array::from_fn`; if the method is yours, add `#[device]` to its `impl`"
)]
pub trait NoAllocation {
    type Found;
}

#[diagnostic::on_unimplemented(
    message = "device code uses an iterator up in one go",
    label = "this is not a `#[device]` method",
    note = "write a `for`, or count with an index; if the method is yours, add `#[device]` to its `impl`"
)]
pub trait NoStepping {
    type Found;
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> DeviceMethod<T> for Present {
    type Found = Self;
}

#[diagnostic::do_not_recommend]
impl NoAllocation for Present {
    type Found = Self;
}

#[diagnostic::do_not_recommend]
impl NoStepping for Present {
    type Found = Self;
}

type Found<S, T> = <S as DeviceMethod<T>>::Found;

pub fn method<T: ?Sized, R, S: AnyOf<R>>(_: Call<T, R>, _: S) -> Found<S::Any, T>
where
    S::Any: DeviceMethod<T>,
{
    never()
}

pub fn allocating_method<C, R, S>(_: Call<C, R>, _: S) -> <S::Any as NoAllocation>::Found
where
    C: ?Sized,
    S: AnyOf<R, Any: NoAllocation>,
{
    never()
}

pub fn stepping_method<C, R, S>(_: Call<C, R>, _: S) -> <S::Any as NoStepping>::Found
where
    C: ?Sized,
    S: AnyOf<R, Any: NoStepping>,
{
    never()
}

/// The rivals of the built-in methods. A call is ambiguous if a user's method is beside one.
pub mod rivals {
    macro_rules! rivals {
        ($($parent:ident::$child:ident { $($module:ident $name:ident)* })*) => {
            $($(pub use crate::$parent::$child::$module::BuiltInMethods as $name;)*)*
        };
    }

    rivals! {
        language::memory {
            rivals_of_load AtomicMethods  rivals_of_fetch_and AtomicIntMethods  rivals_of_rank TensorMethods
        }
        language::fragment {
            rivals_of_store FragmentMethods  rivals_of_multiply_add SumsMethods
        }
        language::number {
            rivals_of_numeric NumericMethods  rivals_of_int IntMethods  rivals_of_float FloatMethods
        }
        language::vector {
            rivals_of_to_array VectorMethods  rivals_of_floor FloatVectorMethods
            rivals_of_wrapping_add IntVectorMethods
        }
        language::built_in {
            rivals_of_minmax MinMaxMethods  rivals_of_ord OrdMethods
            rivals_of_partialord PartialOrdMethods  rivals_of_ordering OrderingMethods
            rivals_of_signed SignedMethods  rivals_of_unsigned UnsignedMethods
            rivals_of_int PrimitiveIntMethods  rivals_of_float PrimitiveFloatMethods
            rivals_of_total TotalOrderMethods  rivals_of_byte ByteMethods
            rivals_of_bool BoolMethods  rivals_of_slice SliceMethods
            rivals_of_vecslice VecMethods  rivals_of_array ArrayMethods
            rivals_of_range RangeMethods  rivals_of_iterator IteratorMethods
            rivals_of_option OptionMethods  rivals_of_optionreference OptionReferenceMethods
            rivals_of_result ResultMethods
        }
    }

    // `&mut I` is an iterator itself.
    impl<I: Iterator> IteratorMethods<[(); 0]> for &I {}
}

/// What a call gives if a receiver has no method of that name but the audit's.
pub struct NoOther;

#[diagnostic::on_unimplemented(
    message = "Rust calls a method here that has no `#[device]`, and hides the one that kernels have",
    label = "this is not a `#[device]` method",
    note = "add `#[device]` to its `impl` or its trait, or rename it"
)]
pub trait Unhidden {}

#[diagnostic::do_not_recommend]
impl Unhidden
    for (
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
        NoOther,
    )
{
}

/// The receiver types that are beyond the audit's reach.
#[diagnostic::on_unimplemented(
    message = "device code cannot call this method through so many references",
    label = "dereference the receiver with `*`"
)]
pub trait FewReferences {}

#[diagnostic::do_not_recommend]
impl FewReferences for () {}

pub fn unhidden(_: impl Unhidden, _: impl FewReferences) {}

/// A struct or an enum that kernels can build.
#[diagnostic::on_unimplemented(
    message = "kernels cannot hold a `{Self}`",
    note = "add `#[derive(DeviceType)]` to it, or build it on the host with `comptime!(..)`"
)]
pub trait Shaped {
    const SHAPE: &'static Shape;
    const __FIELDWISE_EQ: bool = false;
}

pub fn value<T: Shaped>(_: Slot<T>, value: T, (): ()) -> T {
    value
}

pub fn default<T: DeviceType + Default>(call: DefaultCall<T>) -> Entry {
    call.entry()
}

/// The type of a literal or of a cast.
#[diagnostic::on_unimplemented(
    message = "kernels have no `{Self}`",
    note = "use `bool`, an integer of up to 64 bits, `f32` or `f64`"
)]
pub trait DeviceScalar {
    const TYPE: ir::Ty;
}

pub fn number<T: DeviceScalar>(_: Slot<T>) -> Entry {
    Entry(Item::Scalar(T::TYPE))
}

#[diagnostic::on_unimplemented(
    message = "in device code `?` takes an `Option`, not a `{Self}`",
    note = "write a `match`, or add `.ok()`"
)]
pub trait Optional {
    type Itself;
}

#[diagnostic::do_not_recommend]
impl<T> Optional for Option<T> {
    type Itself = (Self,);
}

pub fn question_mark<T: Optional>(_: T) -> T::Itself {
    never()
}

#[diagnostic::on_unimplemented(
    message = "device code cannot use a `{T}`; a constant or comptime value must be `DeviceType` or `Clone`, and anything that changes belongs in a buffer"
)]
pub trait Constant<T> {
    fn copy(value: &T) -> Rc<dyn Any>;
    fn take(value: &dyn Any) -> Option<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Any + Clone> Constant<T> for () {
    fn copy(value: &T) -> Rc<dyn Any> {
        Rc::new(value.clone())
    }

    fn take(value: &dyn Any) -> Option<T> {
        value.downcast_ref().cloned()
    }
}

/// The last of the probes for a value that passes between the tracer and host code.
pub trait OnTheHost<T>: Sized {
    fn input(self, io: &mut Io) -> Option<crate::support::probes::__Owned<T>>
    where
        (): Constant<T>,
    {
        Some(crate::support::probes::__Owned(<()>::take(&*io.host()?)))
    }

    fn output(self, value: &T, io: &mut Io) -> Option<Slot<T>>
    where
        (): Constant<T>,
    {
        io.output = Some(Output::Host(<()>::copy(value)));
        Some(Slot::NEW)
    }
}

impl<T> OnTheHost<T> for Slot<T> {}

/// What a kernel can be specialised on. With `Hash` and `Eq` as supertraits, rustc would give an
/// error for each.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `#[comptime]` argument",
    note = "a kernel is compiled once for each value, so add `#[derive(Clone, PartialEq, Eq, Hash)]`"
)]
pub trait ComptimeArgument: Clone + Send + Sync + 'static {
    fn hash_into(&self, state: &mut impl Hasher);
    fn is(&self, other: &Self) -> bool;
}

#[diagnostic::do_not_recommend]
impl<T: Hash + Eq + Clone + Send + Sync + 'static> ComptimeArgument for T {
    #[inline]
    fn hash_into(&self, state: &mut impl Hasher) {
        self.hash(state);
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        self == other
    }
}
