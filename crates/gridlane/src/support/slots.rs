//! Carries what rustc inferred in a function's unreachable copy out to the tracer.
//!
//! A [`Slot`] is only a type. The copy ties it to an expression, and afterwards one of its methods
//! turns that type into an [`Entry`].

use std::any::type_name;
use std::marker::PhantomData;
use std::ptr::NonNull;

use gridlane_ir as ir;
use half::{bf16, f16};

use super::paths::{Path, leading_references};
use super::{Io, Output, Scalar, Shape, Ty};
use crate::DeviceType;
use crate::rules::DeviceScalar;

/// One fact about a function, which its syntax tree names by number.
#[derive(Clone, Copy)]
pub struct Entry(pub(crate) Item);

#[derive(Clone, Copy)]
pub(crate) enum Item {
    Scalar(ir::Ty),
    /// An array's length.
    Length(usize),
    /// How many references a type starts with.
    References(usize),
    /// Whether a type is `Copy`.
    Copies(bool),
    Host(fn(&mut Io) -> bool),
    /// A struct or an enum, with its fields' types if they are all known.
    Shape(&'static Shape, Option<fn() -> Ty>),
    Device(fn() -> Description),
    /// A method that the tracer implements, perhaps with a type that it needs.
    Method(Option<fn() -> Ty>),
    /// A free function that the tracer implements, by its own name rather than the caller's.
    Named(&'static str),
    /// A function of the standard library, with the length of the array that it makes.
    Standard(Option<usize>),
    /// `mem::take`, with the host code that makes the default.
    Take(fn(&mut Io) -> bool),
    /// The conversion of a slice to an array of this length, or to a reference to one.
    ToArray {
        length: usize,
        borrowed: bool,
    },
    /// A method of a `#[device]` trait, on a type whose `impl` lacks the attribute.
    PlainImpl,
    /// The name of the type of what is printed.
    TypeName(&'static str),
    /// The name of a plain function that was given the twin of another.
    Hiding(&'static str),
    /// An operator on a type built into Rust.
    Primitive(&'static str),
    /// An operator with no `#[device] impl` in sight, and the names of its operands' types.
    Plain(&'static str, &'static str),
}

impl Entry {
    pub const fn named(name: &'static str) -> Self {
        Self(Item::Named(name))
    }

    /// This entry for a built-in method, unless Rust calls a user's `function` of that name.
    pub(super) fn if_standard(self, function: &'static str) -> Self {
        if Path(function).is_built_in() {
            self
        } else {
            Self(Item::Hiding(function))
        }
    }
}

/// A function's syntax tree and its table.
pub struct Description {
    pub(crate) syntax: &'static [u8],
    pub(crate) entries: Vec<Entry>,
}

impl Description {
    pub fn new(syntax: &'static [u8], entries: &[Entry]) -> Self {
        Self {
            syntax,
            entries: entries.to_vec(),
        }
    }
}

/// A type that stands for something to call.
pub trait Callee {
    fn entry() -> Entry;
}

/// What a twin returns: the function's result, and the function.
pub struct Twin<R: ?Sized, C>(Slot<R>, Slot<C>);

impl<R: ?Sized, C> Twin<R, C> {
    pub const NEW: Self = Self(Slot::NEW, Slot::NEW);

    pub fn new(_: C) -> Self {
        Self::NEW
    }
}

/// A device function: the closure that describes it.
pub struct Describe<F>(F);

impl<F: Fn() -> Description + Copy> Describe<F> {
    pub fn new(describe: F) -> Self {
        Self(describe)
    }
}

impl<F: Fn() -> Description + Copy> Callee for Describe<F> {
    fn entry() -> Entry {
        Entry(Item::Device(|| conjure::<F>()()))
    }
}

/// A trait's method, where no `#[device] impl` has replaced its twin.
pub struct PlainImpl;

impl Callee for PlainImpl {
    fn entry() -> Entry {
        Entry(Item::PlainImpl)
    }
}

/// The method `C` that a trait provides. `F` tells whether the `impl` has `#[device]`; one without
/// may have its own method.
pub struct Provided<F, C>(Slot<(F, C)>);

impl<F: Fn() -> bool + Copy, C> Provided<F, C> {
    pub fn new(_: F, _: C) -> Self {
        Self(Slot::NEW)
    }
}

impl<F: Fn() -> bool + Copy, C: Callee> Callee for Provided<F, C> {
    fn entry() -> Entry {
        if conjure::<F>()() {
            C::entry()
        } else {
            PlainImpl::entry()
        }
    }
}

pub struct Builtin;

impl Callee for Builtin {
    fn entry() -> Entry {
        Entry(Item::Method(None))
    }
}

pub struct Typed<T>(PhantomData<T>);

impl<T: DeviceType> Callee for Typed<T> {
    fn entry() -> Entry {
        Entry(Item::Method(Some(T::__type)))
    }
}

/// `T::default()`, which the host evaluates.
pub struct DefaultOf<T>(PhantomData<T>);

/// A call of a function named `default`, on its way through the rule that kernels can hold a `T`.
/// If the function is not the trait's, `T` is `()` and the entry is known already.
pub struct DefaultCall<T> {
    function: &'static str,
    twin: &'static str,
    entry: Option<Entry>,
    made: PhantomData<T>,
}

impl<T> DefaultCall<T> {
    pub(super) fn new<Function, Twin>(entry: Option<Entry>) -> Self {
        Self {
            function: type_name::<Function>(),
            twin: type_name::<Twin>(),
            entry,
            made: PhantomData,
        }
    }

    pub(crate) fn entry(self) -> Entry
    where
        T: DeviceType + Default,
    {
        let entry = self.entry.unwrap_or(Entry(Item::Host(default::<T>)));
        associated(self.function, self.twin, entry)
    }
}

impl<F, T, Made> Slot<(F, T, DefaultOf<Made>)> {
    pub fn default_call(self) -> DefaultCall<Made> {
        DefaultCall::new::<F, T>(None)
    }
}

pub(super) fn default<T: DeviceType + Default>(io: &mut Io) -> bool {
    io.output = Some(Output::of(&T::default()));
    true
}

/// A closure that captures nothing but slots, made from its type alone.
fn conjure<F: Copy>() -> F {
    const {
        assert!(
            size_of::<F>() == 0,
            "`comptime!` cannot see this variable; name it outside any macro"
        )
    };
    // SAFETY: it has no bytes to be invalid, and is `Copy`, so it owns nothing.
    unsafe { NonNull::<F>::dangling().read() }
}

/// Contravariant, so that it keeps no borrow alive.
pub struct Slot<T: ?Sized>(PhantomData<fn(*const T)>);

impl<T: ?Sized> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Slot<T> {}

impl<T: ?Sized> Slot<T> {
    pub const NEW: Self = Self(PhantomData);

    pub fn of(_: &T) -> Self {
        Self::NEW
    }

    pub fn references(self) -> Entry {
        Entry(Item::References(leading_references(type_name::<T>())))
    }

    /// `entry`, if `T` is a function of the standard library.
    pub fn standard(self, entry: Entry) -> Entry {
        entry.if_standard(type_name::<T>())
    }

    pub fn type_name(self) -> Entry {
        Entry(Item::TypeName(type_name::<T>()))
    }
}

impl<T> Slot<T> {
    pub fn never(self) -> T {
        super::never()
    }

    pub fn callee(self) -> Entry
    where
        T: Callee,
    {
        T::entry()
    }

    pub fn host<R>(self) -> Entry
    where
        T: Fn(&mut Io) -> Option<Slot<R>> + Copy,
    {
        Entry(Item::Host(|io| conjure::<T>()(io).is_some()))
    }
}

impl<T: Copy> Slot<T> {
    pub const IS_COPY: bool = true;
}

impl<T, const N: usize> Slot<[T; N]> {
    pub fn length(self) -> Entry {
        Entry(Item::Length(N))
    }
}

impl<A: ?Sized, B: ?Sized> Slot<(Slot<A>, Slot<B>)> {
    pub fn with<Operator>(self, _: Operator) -> Slot<(Operator, Slot<A>, Slot<B>)> {
        Slot::NEW
    }
}

/// A function, its twin, and what that describes.
impl<F, T, C: Callee> Slot<(F, T, C)> {
    /// A function and the struct that holds its twin are found by one name, but a plain function can
    /// hide the first and not the second.
    pub fn free(self) -> Entry {
        paired(type_name::<F>(), type_name::<T>(), C::entry())
    }

    /// A plain method has no twin, so the search for one may go on to a method that it hides.
    pub fn associated(self) -> Entry {
        associated(type_name::<F>(), type_name::<T>(), C::entry())
    }
}

/// `entry`, unless Rust calls another function than the one that `twin` is the twin of.
fn associated(function: &'static str, twin: &str, entry: Entry) -> Entry {
    let is_its_own = Path(twin).twinned_methods().any(|it| Path(function).is(it));
    match entry.0 {
        _ if is_its_own => entry,
        Item::Device(_) | Item::PlainImpl => Entry(Item::Hiding(function)),
        _ => entry.if_standard(function),
    }
}

/// As [`associated`], for a free function.
fn paired(function: &'static str, twin: &str, entry: Entry) -> Entry {
    let called = Path(function);
    let owns_it = |owner: Path| match entry.0 {
        // The standard library's twins are in a module of ours, under the same names.
        Item::Standard(_) | Item::Take(_) => {
            called.declaring_crate() == "core" && called.last_name() == owner.last_name()
        }
        _ => called.is(owner),
    };
    let mut owners = Path(twin).twinned_functions().peekable();
    if owners.peek().is_none() || owners.any(owns_it) {
        entry
    } else {
        Entry(Item::Hiding(function))
    }
}

#[diagnostic::do_not_recommend]
impl DeviceScalar for bool {
    const TYPE: ir::Ty = ir::Ty::Bool;
}

impl DeviceScalar for char {
    const TYPE: ir::Ty = ir::Ty::U32;
}

/// The twin of an `impl` of an operator or of `From`.
#[diagnostic::on_unimplemented(
    message = "the type of this operand was inferred too late for device code",
    note = "give the literal in an earlier shift its type, as in `x << 1u32`"
)]
pub trait Overload<Operator, Right: ?Sized> {
    type Output;
    fn entry() -> Entry;
}

/// A primitive or a reference to one.
pub trait Operand {}

// These also keep an operand whose type is still being inferred from ruling out `Overload`.
macro_rules! operands {
    ($($type:ty)*) => {$(
        impl Operand for $type {}

        impl<Operator, Right: Operand> Overload<Operator, Right> for $type {
            type Output = ();

            fn entry() -> Entry {
                Entry(Item::Primitive(type_name::<Self>()))
            }
        }
    )*};
}

macro_rules! primitives {
    ($($type:ty)*) => {$(
        impl DeviceScalar for $type {
            const TYPE: ir::Ty = <$type>::__TYPE;
        }
        operands!($type &$type);
    )*};
}

primitives!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);
operands!(bool &bool char &char);

/// The scalar type with this name, as the source or `type_name` spells it.
pub(crate) fn scalar_named(name: &str) -> Option<ir::Ty> {
    use ir::Ty::*;
    let plain = [
        Bool, U8, U16, U32, U64, Usize, I8, I16, I32, I64, Isize, F16, BF16, F32, F64,
    ];
    let names = [
        "bool", "u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "f16",
        "bf16", "f32", "f64",
    ];
    let others = [
        ("char", U32),
        (type_name::<f16>(), F16),
        (type_name::<bf16>(), BF16),
    ];
    names
        .into_iter()
        .zip(plain)
        .chain(others)
        .find(|(known, _)| *known == name)
        .map(|(_, ty)| ty)
}

pub mod operators {
    macro_rules! operators {
        ($($name:ident)*) => { $(pub struct $name;)* };
    }

    operators! {
        Add Sub Mul Div Rem BitAnd BitOr BitXor Shl Shr Neg Not PartialEq PartialOrd From AddAssign
        SubAssign MulAssign DivAssign RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign
    }
}
