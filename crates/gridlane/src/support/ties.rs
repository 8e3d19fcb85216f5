//! The wrappers that tie the types in a function's unreachable copy to its slots.

use super::{Io, Slot, Twin};
use crate::rules::PlainFunction;

pub fn never<T>() -> T {
    unreachable!("a twin was called")
}

pub fn same<T>(_: Slot<T>, value: T) -> T {
    value
}

pub fn array<T, const N: usize>(_: Slot<[T; N]>, value: [T; N]) -> [T; N] {
    value
}

/// The tuple keeps the type that the caller expects from being forced on the twin, where Rust would
/// coerce the result.
pub fn call<R, C>(_: Slot<C>, _: Twin<R, C>) -> (R,) {
    never()
}

pub fn host<F: Fn(&mut Io) -> Option<Slot<R>>, R>(_: Slot<F>, _: F) -> R {
    never()
}

pub fn place<T: ?Sized>(_: Slot<T>, place: &T) -> &T {
    place
}

pub fn left<A: ?Sized, B: ?Sized>(_: Slot<(Slot<A>, Slot<B>)>, place: &A) -> &A {
    place
}

pub fn right<A: ?Sized, B: ?Sized>(_: Slot<(Slot<A>, Slot<B>)>, place: &B) -> &B {
    place
}

pub fn both<A: ?Sized>(_: Slot<(Slot<A>, Slot<A>)>, place: &A) -> &A {
    place
}

/// Gives a function and its twin the same generic arguments.
pub fn function<F, T, Arguments, C>(_: Slot<(F, T, C)>, function: F, _: T) -> F
where
    T: TwinOf<F, Arguments, C>,
{
    function
}

#[diagnostic::on_unimplemented(
    message = "device code can only call `#[device]` functions",
    label = "this is not one",
    note = "add `#[device]` to the function, or have the host evaluate the call with `comptime!(..)`"
)]
pub trait TwinOf<F, Arguments, C> {}

/// What a call resolves to when its function has no twin.
pub struct NoTwin;

impl NoTwin {
    #[allow(non_upper_case_globals, reason = "it stands in for a function")]
    pub const __twin: PlainFunction = PlainFunction;
}

/// What a free function's name led to: its twin, or the stand-in for one.
pub struct Named<F>(pub F);

impl Named<PlainFunction> {
    pub fn sorted(self) -> PlainFunction {
        self.0
    }
}

macro_rules! closures {
    ($($closure:ident($($argument:ident),*))*) => {$(
        pub fn $closure<R, $($argument),*>(_: Slot<fn($($argument),*) -> R>, _: impl Fn($($argument),*) -> R) {}
    )*};
}

closures! {
    closure0() closure1(A1) closure2(A1, A2) closure3(A1, A2, A3) closure4(A1, A2, A3, A4)
    closure5(A1, A2, A3, A4, A5) closure6(A1, A2, A3, A4, A5, A6)
}

/// For each number of arguments, a function like [`function`] that knows how many there are. Last comes
/// `unpack`, which opens a bundle of as many slots as the longest call has arguments.
macro_rules! pairs {
    ([$($argument:ident)*] $pair:ident $($next:ident $($rest:ident)*)?) => {
        #[diagnostic::do_not_recommend]
        impl<F, T, C, R, $($argument),*> TwinOf<F, (R, $($argument,)*), C> for T
        where
            T: Fn($($argument),*) -> Twin<R, C>,
            F: Fn($($argument),*) -> R,
        {
        }

        pub fn $pair<F, T, C, R, $($argument),*>(_: Slot<(F, T, C)>, function: F, _: T) -> F
        where
            T: TwinOf<F, (R, $($argument,)*), C>,
        {
            function
        }

        pairs!(@more [$($argument)*] $($next $($rest)*)?);
    };
    (@more [$($argument:ident)*] $next:ident $($rest:ident)+) => {
        pairs!([$($argument)* $next] $($rest)+);
    };
    (@more [$($argument:ident)*]) => {
        pub fn unpack<$($argument: ?Sized),*>(_: Slot<($(Slot<$argument>,)*)>) -> ($(Slot<$argument>,)*) {
            ($(Slot::<$argument>::NEW,)*)
        }
    };
}

pairs! {
    [] pair0
    A1 pair1 A2 pair2 A3 pair3 A4 pair4 A5 pair5 A6 pair6 A7 pair7 A8 pair8
    A9 pair9 A10 pair10 A11 pair11 A12 pair12 A13 pair13 A14 pair14 A15 pair15 A16 pair16
    A17 pair17 A18 pair18 A19 pair19 A20 pair20 A21 pair21 A22 pair22 A23 pair23 A24 pair24
    A25 pair25 A26 pair26 A27 pair27 A28 pair28 A29 pair29 A30 pair30 A31 pair31 A32 pair32
}
