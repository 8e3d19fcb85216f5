//! Follows rustc's search for a method, in types, for the audit that the macros write.
//!
//! rustc dereferences a receiver step by step, and ends by turning an array into a slice. For the
//! type `T` of each step it tries three *levels*: the methods that take `T`, `&T` and `&mut T`.
//! Nothing here is ever called.

use std::ops::Deref;

use super::{Slot, never};
use crate::rules::Missing;

/// The types of a call's receiver, as it is written, and of its result.
pub type Call<T, R> = Slot<(Slot<T>, Slot<R>)>;

pub fn result<T: ?Sized, R>(_: Call<T, R>, result: R) -> R {
    result
}

/// Two types, which `settle` makes one if they can be.
pub struct Alike<A, B>(Slot<(A, B)>);

pub fn alike<A, B>(_: A, _: B) -> Alike<A, B> {
    never()
}

impl<T> Alike<T, T> {
    pub fn settle(self) {}
}

/// What the stub of a method with a twin gives.
pub struct Present;

/// Whether any of three stubs was found. It is unknown if `R` is, after an error in the call itself.
pub trait AnyOf<R> {
    type Any;
}

impl<R, B, C> AnyOf<R> for (Present, B, C) {
    type Any = Present;
}

impl<R, C> AnyOf<R> for (Missing, Present, C) {
    type Any = Present;
}

impl<R, C> AnyOf<R> for (Missing, Missing, C) {
    type Any = C;
}

/// Lets a type through only once there is known to be a twin.
pub trait Gate {
    type Through<T: ?Sized>: ?Sized;
    type Value<T>;
}

impl Gate for Present {
    type Through<T: ?Sized> = T;
    type Value<T> = T;
}

/// What `?` was applied to.
impl<U> Gate for Option<U> {
    type Through<T: ?Sized> = T;
    type Value<T> = T;
}

pub fn passed<T, G: Gate>(_: T, _: G) -> G::Value<T> {
    never()
}

pub fn receiver<'a, G: Gate, T: ?Sized, R>(_: G, _: Call<T, R>) -> &'a G::Through<T> {
    never()
}

pub fn gated<G: Gate, T: ?Sized>(_: Slot<G>, _: &T) -> &G::Through<T> {
    never()
}

type Next<T> = <T as Deref>::Target;

/// Each of these has `ends` if a receiver `T` can be dereferenced so often, and else dereferences to
/// the next.
macro_rules! depths {
    ($($name:ident [$($bound:tt)*] $before:ty, $last:ty $(=> $next:ident)?;)*) => {$(
        pub struct $name<T: ?Sized>(Slot<T>);

        impl<T: ?Sized $($bound)*> $name<T> {
            pub fn ends(self) -> Ends<$before, $last> {
                never()
            }
        }

        $(impl<T: ?Sized> Deref for $name<T> {
            type Target = $next<T>;

            fn deref(&self) -> &$next<T> {
                never()
            }
        })?
    )*};
}

depths! {
    Four [+ Deref<Target: Deref<Target: Deref<Target: Deref>>>] Next<Next<Next<T>>>, Next<Next<Next<Next<T>>>> => Three;
    Three [+ Deref<Target: Deref<Target: Deref>>] Next<Next<T>>, Next<Next<Next<T>>> => Two;
    Two [+ Deref<Target: Deref>] Next<T>, Next<Next<T>> => One;
    One [+ Deref] T, Next<T> => Zero;
    Zero [] T, T;
}

pub fn search<T: ?Sized, R>(_: Call<T, R>) -> Four<T> {
    never()
}

/// The last two steps of a search. Stubs are looked up on these and on one more type.
pub struct Ends<A: ?Sized, B: ?Sized>(Slot<A>, Slot<B>);

impl<A: ?Sized, T, const N: usize> Ends<A, [T; N]> {
    pub fn types<'a>(self) -> (&'a A, &'a [T; N], &'a [T]) {
        never()
    }
}

/// What a mirror gives: the receiver that its twin takes, and one of the three origins below.
pub struct Found<Receiver, Origin>(Slot<(Receiver, Origin)>);

impl<R, O> Clone for Found<R, O> {
    fn clone(&self) -> Self {
        *self
    }
}

// The user's closures capture it.
impl<R, O> Copy for Found<R, O> {}

/// A method of the standard library, or of a type of ours.
pub struct BuiltIn;
/// A method of a trait in our prelude.
pub struct Prelude;
/// A user's method, which a lint vouches for.
pub struct User;

/// Which levels must have no method, for a receiver `T` and a twin that takes `R`.
pub trait Origin<T: ?Sized, R, Imported> {
    type Walk;
}

impl<T: ?Sized, R, I> Origin<T, R, I> for BuiltIn {
    type Walk = Walk<T, R, ()>;
}

impl<T: ?Sized, R, I> Origin<T, R, I> for User {
    type Walk = Walk<R, R, ()>;
}

impl<T: ?Sized, R, A, B, C, D> Origin<T, R, (Found<A, B>, Found<C, D>)> for Prelude {
    type Walk = Walk<T, R, ()>;
}

// Where the trait is not imported, Rust may go on to a later level.
impl<T: ?Sized, R: 'static, A, B> Origin<T, R, (Found<A, B>, Missing)> for Prelude {
    type Walk = Walk<T, R, (&'static R, (&'static mut R, ()))>;
}

impl<T: ?Sized, R: 'static, I> Origin<T, R, (Missing, I)> for Prelude {
    type Walk = Walk<T, R, (&'static R, (&'static mut R, ()))>;
}

/// Answers for the mirrors of `Float` and `Numeric` where those are not in scope.
pub trait Unimported {
    fn erf_in_kernels(&mut self) -> Missing {
        Missing
    }

    fn to_f32_in_kernels(&mut self) -> Missing {
        Missing
    }
}

impl Unimported for f32 {}

impl<R, O> Found<R, O> {
    pub fn walk<T: ?Sized, Result, I>(self, _: Call<T, Result>, _: I) -> O::Walk
    where
        O: Origin<T, R, I>,
    {
        never()
    }

    pub fn open(self, _: Slot<Present>) {}
}

/// Where the method itself raises no lint for the audit, `gate` does.
macro_rules! gates {
    ($($(#[$mark:meta])? $origin:ty),*) => {$(
        impl<R> Found<R, $origin> {
            $(#[$mark])?
            pub fn gate(self) -> Present {
                Present
            }
        }
    )*};
}

gates!(
    #[deprecated(since = "TBD")]
    BuiltIn,
    #[deprecated(since = "TBD")]
    Prelude,
    User
);

/// The search at the step `T`, on its way to a method that takes `R`. `Tried` lists the levels so
/// far, the last first. It dereferences as `T` does, and has `levels` where the method is found.
pub struct Walk<T: ?Sized, R, Tried>(Slot<T>, Slot<(R, Tried)>);

/// The levels of the step `T`, then those before it.
type Step<T, Tried> = (&'static mut T, (&'static T, (T, Tried)));

impl<T: Deref + 'static, R, Tried> Deref for Walk<T, R, Tried> {
    type Target = Walk<T::Target, R, Step<T, Tried>>;

    fn deref(&self) -> &Self::Target {
        never()
    }
}

/// The first twelve of a list, with `Filler` for those that it lacks, and then the rest of it. Twelve
/// reach through four references, or three and an array.
pub trait Padded<Filler> {
    type Levels;
}

/// A list of these items that ends in `$end`.
macro_rules! list {
    ($end:ty;) => { $end };
    ($end:ty; $first:ident $($item:ident)*) => { ($first, list!($end; $($item)*)) };
}

/// Implements `Padded` for a list of the first items, and then for each longer one.
macro_rules! padded {
    (@filler $missing:ident) => { X };
    ([$($item:ident)*]) => {
        impl<X, Rest, $($item),*> Padded<X> for list!(Rest; $($item)*) {
            type Levels = ($($item,)* Rest);
        }
    };
    ([$($item:ident)*] $next:ident $($later:ident)*) => {
        impl<X, $($item),*> Padded<X> for list!((); $($item)*) {
            type Levels = ($($item,)* X, $(padded!(@filler $later),)* ());
        }
        padded!([$($item)* $next] $($later)*);
    };
}

padded!([] A B C D E F G H I J K L);

macro_rules! levels {
    ($([$($generics:tt)*] $step:ty, $receiver:ty => $list:ty;)*) => {$(
        impl<'a, $($generics)*, Tried> Walk<$step, $receiver, Tried> {
            pub fn levels<X>(self, _: X) -> <$list as Padded<X>>::Levels
            where
                $list: Padded<X>,
            {
                never()
            }
        }
    )*};
}

levels! {
    [T] T, T => Tried;
    [T] T, &'a T => (T, Tried);
    [T] T, &'a mut T => (&'a T, (T, Tried));
    [T: 'static, const N: usize] [T; N], &'a [T] => Step<[T; N], Tried>;
    [T: 'static, const N: usize] [T; N], &'a mut [T] => (&'a [T], Step<[T; N], Tried>);
}

/// Where several of these have one method, a call reaches the first whose bounds hold.
pub mod probes {
    use std::ops::Deref;

    use super::{Alike, BuiltIn, Ends, Found, Padded, Walk, never};
    use crate::rules::Shaped;

    pub trait __NoArray<A: ?Sized, B: ?Sized>: Sized {
        fn types<'a>(self) -> (&'a A, &'a B, &'a &'a mut B) {
            never()
        }
    }

    impl<A: ?Sized, B: ?Sized> __NoArray<A, B> for Ends<A, B> {}

    /// No method that can be called takes an unsized step by value.
    pub trait __Unsized<List> {
        fn levels<X>(&self, _: X) -> List::Levels
        where
            List: Padded<X>,
        {
            never()
        }
    }

    impl<T: ?Sized, Tried> __Unsized<Tried> for Walk<T, &T, Tried> {}
    impl<'a, T: ?Sized, Tried> __Unsized<(&'a T, Tried)> for Walk<T, &'a mut T, Tried> {}

    /// The receiver of a standard trait's method, if it could have an inherent one beside it.
    pub trait __Subject<R>: Sized {
        fn subject(self) -> R {
            never()
        }
    }

    impl<T: Shaped> __Subject<T> for &Found<T, BuiltIn> {}

    pub trait __BorrowedSubject<R>: Sized {
        fn subject(self) -> R {
            never()
        }
    }

    impl<R: Deref<Target: Shaped>> __BorrowedSubject<R> for &&Found<R, BuiltIn> {}

    pub trait __Unlike: Sized {
        fn settle(self) {}
    }

    impl<A, B> __Unlike for Alike<A, B> {}

    pub trait __NoSubject: Sized {
        fn subject(self) {}
    }

    impl<R, O> __NoSubject for Found<R, O> {}
}
