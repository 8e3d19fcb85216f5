//! What only the tracer can refuse: an error from `launch`, with the line and the remedy.

use std::cmp::Ordering;

use gridlane::prelude::*;
use gridlane::{Error, KernelError};

use crate::client;

/// Makes a test of each body of `fn(x: &mut [u32])`. It is refused with these words, at the line of
/// this file that has the comment `// NAME`.
macro_rules! refused {
    ($($name:ident($x:ident) $words:literal $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            fn kernel($x: &mut [u32]) $body

            let client = client();
            let outcome = kernel::launch(&client, Grid::new(1, 1), &mut client.zeros(4).unwrap());
            check(stringify!($name), $words, outcome.unwrap_err());
        }
    )*};
}

fn check(name: &str, words: &str, error: Error) {
    let Error::Kernel(cause) = &error else {
        panic!("{error}");
    };
    let KernelError::Refused {
        location, message, ..
    } = &**cause
    else {
        panic!("{error}");
    };
    let line = include_str!("refusals.rs")
        .lines()
        .nth(location.line as usize - 1)
        .unwrap();
    assert!(
        location.file == file!() && line.ends_with(&format!("// {name}")),
        "{error}"
    );
    assert!(message.contains(words), "{error}");
}

mod library {
    use gridlane::prelude::*;

    #[device]
    pub fn triple(x: u32) -> u32 {
        x * 3
    }

    #[device]
    pub fn endless(x: u32) -> u32 {
        if x == 0 { 1 } else { endless(x - 1) * 2 } // recursion_on_a_run_time_value
    }
}

use library::*;

fn triple(x: u32) -> u32 {
    library::triple(x) + 1
}

fn max(a: u32, b: u32) -> u32 {
    a | b
}

fn erf(x: f32) -> f32 {
    x
}

#[derive(Clone, Copy, PartialEq, DeviceType)]
struct Derived(u32);

/// Nothing that it does is what a derive would.
// #[derive(Clone, PartialEq, PartialOrd, Ord)]
#[derive(Copy, Eq, DeviceType)]
struct Contrary(u32);

#[allow(
    clippy::non_canonical_clone_impl,
    reason = "it must not pass for a copy"
)]
impl Clone for Contrary {
    fn clone(&self) -> Self {
        Self(self.0 + 1)
    }
}

impl PartialEq for Contrary {
    fn eq(&self, other: &Self) -> bool {
        self.0 / 2 == other.0 / 2
    }
}

impl Ord for Contrary {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.0 / 2).cmp(&(self.0 / 2))
    }
}

impl PartialOrd for Contrary {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, DeviceType)]
struct Around<T>(T);

impl PartialEq<Around<u8>> for Around<u32> {
    fn eq(&self, _: &Around<u8>) -> bool {
        false
    }
}

#[allow(
    clippy::derive_ord_xor_partial_ord,
    reason = "only one of the two is derived"
)]
#[derive(PartialEq, Eq, PartialOrd, DeviceType)]
struct HalfDerived(u32);

#[allow(
    clippy::derive_ord_xor_partial_ord,
    reason = "only one of the two is derived"
)]
impl Ord for HalfDerived {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

#[derive(Clone, Copy, DeviceEq, DeviceType)]
struct Metres(u32);

impl PartialEq<Derived> for Metres {
    fn eq(&self, other: &Derived) -> bool {
        self.0 * 100 == other.0
    }
}

impl std::ops::Add for Metres {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

#[allow(non_upper_case_globals)]
const Origin: Derived = Derived(0);

#[derive(Clone, Copy, Default, DeviceType)]
struct Sly<T>(T);

#[allow(
    clippy::should_implement_trait,
    reason = "each is there to hide a trait's method"
)]
impl<T: Numeric> Sly<T> {
    fn get(&self) -> u32 {
        1
    }

    fn twice(&self) -> u32 {
        1
    }

    fn default() -> Self {
        Self(T::ONE)
    }

    fn from(_: T) -> Self {
        Self(T::ONE)
    }
}

impl<T> Sly<T> {
    #[allow(
        clippy::should_implement_trait,
        reason = "it is there to hide `Clone`'s"
    )]
    fn clone(&self) -> Self {
        unreachable!("no kernel that calls this is launched")
    }
}

#[device]
trait Get {
    fn get(&self) -> u32;

    #[allow(dead_code)]
    fn twice(&self) -> u32 {
        2 * self.get()
    }
}

#[device]
impl<T: Numeric> Get for Sly<T> {
    fn get(&self) -> u32 {
        2
    }
}

impl Get for Derived {
    fn get(&self) -> u32 {
        1
    }

    fn twice(&self) -> u32 {
        1
    }
}

#[device]
trait Stepped {
    #[allow(dead_code)]
    fn next_up(self) -> f32;
}

#[device]
impl Stepped for f32 {
    fn next_up(self) -> f32 {
        self + 1.0
    }
}

#[device]
impl<T> From<T> for Sly<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

#[derive(DeviceType)]
struct Token(u32);

#[device]
fn spend(token: Token) -> u32 {
    token.0
}

#[derive(Clone, Copy, DeviceType)]
enum Reading {
    Exact(u32),
}

refused! {
    a_path_that_hides_a_generic_impl(x) "rename it" {
        x[0] = Sly::get(&Sly(x[1])); // a_path_that_hides_a_generic_impl
    }
    a_path_to_a_standard_method_that_hides_a_traits(x) "next_up` is not" {
        x[0] = f32::next_up(x[1] as f32) as u32; // a_path_to_a_standard_method_that_hides_a_traits
    }
    a_required_method_in_a_plain_impl(x) "add `#[device]` to the `impl`" {
        x[0] = Derived(x[1]).get(); // a_required_method_in_a_plain_impl
    }
    a_provided_method_in_a_plain_impl(x) "add `#[device]` to the `impl`" {
        x[0] = Derived(x[1]).twice(); // a_provided_method_in_a_plain_impl
    }
    a_path_that_hides_a_provided_method(x) "Sly<u32>::twice` is not" {
        x[0] = Sly::twice(&Sly(x[1])); // a_path_that_hides_a_provided_method
    }
    a_function_value_that_hides_clone(x) "Sly<u32>::clone` is not" {
        x[0] = [&Sly(x[1])].map(Sly::clone)[0].0; // a_function_value_that_hides_clone
    }
    a_function_that_hides_default(x) "Sly<u32>::default` is not" {
        x[0] = Sly::<u32>::default().0; // a_function_that_hides_default
    }
    a_function_that_hides_from(x) "Sly<u32>::from` is not" {
        x[0] = Sly::from(x[1]).0; // a_function_that_hides_from
    }
    a_variant_as_a_function(x) "write a closure" {
        let [Reading::Exact(value)] = [x[1]].map(Reading::Exact); // a_variant_as_a_function
        x[0] = value;
    }
    assigning_what_a_closure_consumed(x) "write `move`" {
        let mut token = Token(x[1]);
        let pay = || spend(token);
        token = Token(7);
        x[0] = pay() + token.0; // assigning_what_a_closure_consumed
    }
    assigning_a_field_that_a_closure_consumed(x) "write `move`" {
        let mut purse = (Token(x[1]), 1);
        let pay = || spend(purse.0);
        (purse.0, purse.1) = (Token(7), 2);
        x[0] = pay() + purse.0.0 + purse.1; // assigning_a_field_that_a_closure_consumed
    }
    assigning_before_the_next_round_consumes(x) "write `move`" {
        let mut token = Token(x[1]);
        let pay = || spend(token);
        for round in 0..x[2] {
            if round == x[3] {
                x[0] = pay();
                break;
            }
            token = Token(round); // assigning_before_the_next_round_consumes
            x[1] = token.0;
        }
    }
    a_function_that_hides_an_import(x) "add `#[device]` to it, or rename it" {
        x[0] = triple(x[1]); // a_function_that_hides_an_import
    }
    a_function_that_hides_a_built_in(x) "rename it" {
        x[0] = erf(1.0f32) as u32; // a_function_that_hides_a_built_in
    }
    a_function_value_that_hides_an_import(x) "rename it" {
        x[0] = [x[1]].map(triple)[0]; // a_function_value_that_hides_an_import
    }
    a_function_named_like_a_standard_one(x) "rename it" {
        x[0] = max(x[1], 2); // a_function_named_like_a_standard_one
    }
    recursion_on_a_run_time_value(x) "write a loop" {
        x[0] = endless(x[1]);
    }
    a_comparison_by_hand(x) "derive `PartialEq`" {
        x[0] = u32::from(Contrary(x[1]) == Contrary(x[2])); // a_comparison_by_hand
    }
    a_comparison_by_hand_of_one_shape(x) "put `#[device]` on its `impl`" {
        x[0] = u32::from(Around(x[1]) == Around(1u8)); // a_comparison_by_hand_of_one_shape
    }
    an_order_by_hand(x) "how `Contrary` is ordered" {
        x[0] = u32::from(Contrary(x[1]) < Contrary(x[2])); // an_order_by_hand
    }
    an_order_by_hand_inside_a_derived_one(x) "how `Contrary` is ordered" {
        let mut all = [Around(Contrary(x[1])), Around(Contrary(x[2]))];
        all.sort_unstable(); // an_order_by_hand_inside_a_derived_one
    }
    a_total_order_by_hand_beside_a_derived_one(x) "derive both `PartialOrd` and `Ord`" {
        x[0] = u32::from(HalfDerived(x[1]) < HalfDerived(x[2]));
        x[0] = HalfDerived(x[1]).cmp(&HalfDerived(x[2])) as u32; // a_total_order_by_hand_beside_a_derived_one
    }
    a_clone_by_hand(x) "how `Contrary` is cloned" {
        x[0] = Around(Contrary(x[1])).clone().0.0; // a_clone_by_hand
    }
    a_clone_by_hand_in_an_iterator(x) "how `Contrary` is cloned" {
        [Contrary(x[1])].iter().cloned().for_each(|it| x[0] = it.0); // a_clone_by_hand_in_an_iterator
    }
    a_plain_comparison_of_two_types(x) "put `#[device]` on its `impl`" {
        x[0] = u32::from(Metres(x[1]) == Derived(x[2])); // a_plain_comparison_of_two_types
    }
    a_plain_operator(x) "put `#[device]` on its `impl`" {
        x[0] = (Metres(x[1]) + Metres(1)).0; // a_plain_operator
    }
    a_constant_named_like_a_variant(x) "name constants in capitals" {
        #[allow(non_upper_case_globals)]
        if let Origin = Derived(x[1]) { x[0] = 1; } // a_constant_named_like_a_variant
    }
    shared_memory_of_run_time_length(x) "`#[comptime]` parameter" {
        x[0] = Shared::<u32>::new(x.len())[0]; // shared_memory_of_run_time_length
    }
    unrolling_to_a_run_time_bound(x) "remove `#[unroll]`" {
        #[unroll]
        for item in x.iter_mut() { *item = 1; } // unrolling_to_a_run_time_bound
    }
    a_run_time_value_in_comptime(x) "make it a `#[comptime]` parameter" {
        let count = x.len();
        x[0] = comptime!(count as u32); // a_run_time_value_in_comptime
    }
    a_panic_in_comptime(x) "no such number" {
        x[0] = comptime!("".parse::<u32>().expect("no such number")); // a_panic_in_comptime
    }
    printing_a_char(x) "print it `as u32`" {
        println!("{:?}", (x[0], 'a')); // printing_a_char
    }
    skipping_after_a_filter(x) "must come before `filter`" {
        x[0] = (0..9).filter(|i| *i > x[1]).skip(1).sum(); // skipping_after_a_filter
    }
}
