//! Where several methods have one name, a kernel runs the one that Rust does. The calls that must be
//! refused for that are in `crates/refused.txt`.

#![allow(
    clippy::style,
    clippy::complexity,
    clippy::cast_abs_to_unsigned,
    reason = "the names and the borrows are what is tested"
)]

use gridlane::prelude::*;

crate::agree_with_rust!(
    inherent_before_a_trait,
    by_value_before_by_reference,
    narrower_bounds_that_do_not_hold,
    blanket_and_generic_methods,
    traits_on_references,
    traits_before_built_in_methods,
    built_in_methods_before_traits,
    built_in_methods_through_references,
    conversions,
    calls_in_macros_and_attributes,
    deprecated_methods,
);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, DeviceType)]
struct Wrapper<T>(T);

#[device]
trait Scaled {
    fn scaled(&self) -> u32 {
        2
    }

    fn weight(self) -> u32;
}

#[device]
impl<T> Scaled for Wrapper<T> {
    fn weight(self) -> u32 {
        3
    }
}

#[device]
impl Wrapper<u32> {
    fn scaled(&self) -> u32 {
        self.0.wrapping_mul(200)
    }

    fn weight(&self) -> u32 {
        self.0 / 2
    }

    fn into(self) -> u32 {
        !self.0
    }

    fn max(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

#[allow(dead_code, reason = "it must not get in the way of other wrappers")]
impl Wrapper<f32> {
    fn scaled(&self) -> u32 {
        4
    }
}

/// It has the same method as `Scaled`, for another type.
#[allow(dead_code, reason = "it must not get in the way of other types")]
trait Plain {
    fn scaled(&self) -> u32 {
        5
    }

    fn len(&self) -> usize {
        5
    }
}

impl Plain for bool {}

#[device]
impl<T> From<Wrapper<T>> for Option<T> {
    fn from(wrapper: Wrapper<T>) -> Self {
        Some(wrapper.0)
    }
}

#[device]
fn inherent_before_a_trait(a: u32, b: u32) -> u32 {
    let (larger, mixed) = (Wrapper(a as u8).max(Wrapper(9)), Wrapper(a).max(Wrapper(b)));
    Wrapper(a).scaled() ^ Scaled::scaled(&Wrapper(b)) ^ larger.0 as u32 ^ mixed.0
}

#[device]
fn by_value_before_by_reference(a: u32, b: u32) -> u32 {
    Wrapper(a).weight() ^ (&Wrapper(b)).weight() << 2
}

#[device]
fn narrower_bounds_that_do_not_hold(a: u32, b: u32) -> u32 {
    #[device]
    fn generic<T>(wrapper: Wrapper<T>) -> u32 {
        wrapper.scaled()
    }
    Wrapper(a as u8).scaled() + 10 * generic(Wrapper(b)) + 100 * generic(Wrapper(1.0f32))
}

#[device]
trait Pipe: Sized {
    fn pipe<R>(self, function: impl FnOnce(Self) -> R) -> R {
        function(self)
    }

    fn later<A: Copy>(&self, function: impl Fn(A) -> A, argument: A) -> A {
        function(argument)
    }
}

#[device]
impl<T> Pipe for T {}

#[device]
fn blanket_and_generic_methods(a: u32, b: u32) -> u32 {
    let turn = move |x: u32| x.rotate_left(1);
    Wrapper(a).pipe(|it| it.0).pipe(turn) ^ a.later(|x| x.swap_bytes(), b) ^ b.later(turn, a)
}

#[device]
trait Depth {
    fn depth(self) -> u32;
}

#[device]
impl Depth for &Wrapper<u8> {
    fn depth(self) -> u32 {
        self.0 as u32
    }
}

#[device]
impl Depth for &mut Wrapper<u16> {
    fn depth(self) -> u32 {
        self.0 /= 2;
        1
    }
}

#[device]
fn traits_on_references(a: u32, b: u32) -> u32 {
    let mut wide = Wrapper(b as u16);
    Wrapper(a as u8).depth() + wide.depth() + (&mut wide).depth() + wide.0 as u32
}

#[device]
trait Shadow {
    fn first(&self) -> u32;
    fn abs(&self) -> u32;
}

#[device]
impl Shadow for [u32; 2] {
    fn first(&self) -> u32 {
        self[1]
    }

    fn abs(&self) -> u32 {
        0
    }
}

#[device]
impl Shadow for i32 {
    fn first(&self) -> u32 {
        0
    }

    fn abs(&self) -> u32 {
        77
    }
}

#[device]
fn traits_before_built_in_methods(a: u32, b: u32) -> u32 {
    let signed = (a >> 1) as i32;
    [a, b].first() ^ (&signed).abs()
}

#[device]
fn built_in_methods_before_traits(a: u32, b: u32) -> u32 {
    let signed = -((a >> 1) as i32);
    signed.abs() as u32 ^ *[a, b][..].first().unwrap() ^ [a, b].len() as u32
}

#[device]
fn built_in_methods_through_references(a: u32, b: u32) -> u32 {
    const TABLE: &[u32] = &[1, 2, 3];
    let (mut all, mut some, mut shared) = ([a, b, 3], Some(a), Shared::<u32>::new(2));
    let (vector, list) = (Vector::new([a, b]), comptime!(vec![4u32, 5]));
    (&mut all).reverse();
    let lengths =
        (&&all).len() + (&mut shared).len() + TABLE.len() + list.len() + list.as_slice().len();
    let numbers =
        (&&&a).count_ones() + (&(b as f32)).sqrt().min(9.0) as u32 + (&&a).to_le_bytes()[0] as u32;
    let others = (&mut some).is_some() as u32
        + (&(a..b)).contains(&3) as u32
        + (&mut (a > b)).then_some(1).unwrap_or(0);
    let counted = (&&all).into_iter().count() + (&mut a.clone()).clone().is_power_of_two() as usize;
    (lengths + counted) as u32 + numbers + others + (&vector).reduce_min() % 7 + all[0]
}

#[device]
fn conversions(a: u32, b: u32) -> u32 {
    let (own, converted): (u32, Option<u8>) = (Wrapper(a).into(), Wrapper(b as u8).into());
    let widened: u32 = converted.unwrap().into();
    own ^ widened
}

#[device]
fn calls_in_macros_and_attributes(a: u32, b: u32) -> u32 {
    let mut total = 0;
    #[unroll(CUBE_DIM.min(1) > 0)]
    for round in 0..2 {
        assert_eq!(Wrapper(a).weight(), 3, "round {round}");
        total += matches!(b.min(1), 1 if a.is_power_of_two()) as u32;
    }
    debug_assert!(a.to_string().len() < 11);
    total + comptime!(Wrapper(1.0f32).scaled())
}

#[allow(deprecated, reason = "that is what is tested")]
mod old {
    use super::*;

    #[device]
    #[deprecated]
    trait Old {
        fn once(&self) -> u32;

        fn twice(&self) -> u32 {
            self.once().wrapping_mul(2)
        }
    }

    #[device]
    impl Old for Wrapper<u32> {
        fn once(&self) -> u32 {
            self.soon() ^ self.perhaps() ^ self.never()
        }
    }

    #[device]
    impl Wrapper<u32> {
        #[deprecated(note = "soon", since = r"TBD")]
        fn soon(&self) -> u32 {
            self.0
        }

        #[cfg_attr(test, inline, deprecated = "under a condition that holds")]
        fn perhaps(&self) -> u32 {
            self.0 / 3
        }

        #[cfg_attr(not(test), deprecated)]
        fn never(&self) -> u32 {
            self.0 / 5
        }
    }

    #[device]
    pub fn deprecated_methods(a: u32, b: u32) -> u32 {
        Wrapper(a).twice() ^ Wrapper(b).perhaps()
    }
}

use old::deprecated_methods;
