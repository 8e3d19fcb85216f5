//! Closures, and functions passed as values.

use gridlane::prelude::*;

use super::harness::{digest, mix};

on_small_numbers!(closures_capture_as_in_rust: capturing);

mod capturing {
    use super::*;

    #[device]
    fn twice(function: impl Fn(i32) -> i32, x: i32) -> i32 {
        function(function(x))
    }

    #[device]
    fn times<F: FnMut(i32)>(count: i32, mut function: F) {
        for i in 0..count & 3 {
            function(i);
        }
    }

    #[device]
    fn once<R>(function: impl FnOnce() -> R) -> R {
        function()
    }

    #[device]
    fn by_reference(function: &mut impl FnMut() -> i32) -> i32 {
        mix(function(), function())
    }

    #[device]
    fn triple(x: i32) -> i32 {
        x * 3
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        called_in_place { let add = |x: i32, y| x + y + c; add(a, b) + (|| a)() }
        passed_to_a_helper { twice(|x| x * b + c, a) }
        passed_by_reference { let scale = |x| x * b; twice(&scale, a) + twice(scale, c) }
        changes_a_capture { let mut sum = a; times(b, |i| sum = mix(sum, i)); sum }
        changes_an_array { let mut all = [a; 4]; times(b, |i| all[i as usize] += c); digest(&all) }
        called_once { let (x, y) = once(|| (a + 1, [b, c])); x + y[1] }
        move_takes_a_copy { let mut x = a; let get = move || x; x = b; mix(get(), x) }
        move_keeps_its_own_state { let mut count = a; let mut next = move || { count += 1; count }; digest(&[next(), by_reference(&mut next), next(), count]) }
        state_lasts_across_rounds { let (mut count, mut sum) = (a, 0); let mut next = move || { count += 2; count }; for _ in 0..b & 3 { sum = mix(sum, next()); } mix(sum, next()) }
        copy_of_a_closure_has_its_own_state { let mut count = a; let mut first = move || { count += 1; count }; first(); let mut second = first; first(); mix(second(), first()) }
        move_of_a_reference { let mut x = a; let r = &mut x; times(b, move |i| *r += i); x }
        captures_one_field { let mut pair = (a, b); let mut grow = || pair.0 += 1; pair.1 += 5; grow(); mix(pair.0, pair.1) }
        sees_the_name_as_it_was_declared { let x = a; let get = || x; let x = b; mix(get(), x) }
        parameter_shadows_a_capture { let get = |a: i32| a + b; get(c) + a }
        outlives_its_block { let add = { let k = a * 2; move |x| x + k }; add(b) }
        made_in_a_loop { let mut sum = 0; for i in 0..a & 3 { let shift = |x| x + i; sum = twice(shift, sum); } sum }
        nested { let mut x = a; times(b, |i| times(c, |j| x = mix(x, i * j))); x }
        returns_a_closure { let adder = |k: i32| move |x: i32| x + k; adder(a)(b) + twice(adder(c), 1) }
        calls_another { let double = |x| x * 2; let both = |x| double(double(x)) + b; both(a) }
        stateful_closure_in_an_iterator { let mut count = a; let sum: i32 = (0..b & 3).chain(0..2).map(move |x| { count += x + 1; count }).sum(); mix(sum, count) }
        stateful_closure_in_a_tuple { let mut count = a; let mut pair = (move || { count += 1; count }, b); (pair.0)(); (pair.0)() + pair.1 }
        move_of_one_field { let mut pair = (a, [b, c]); let get = move || pair.1[(a & 1) as usize]; pair.1 = [0, 0]; get() + pair.1[0] }
        declared_before_its_capture_is_set { let x; x = a + 1; let get = || x * 2; get() }
        return_leaves_only_the_closure { let sign = |x: i32| { if x < 0 { return -1; } for i in 0..3 { if i == x { return 0; } } 1 }; mix(sign(a), sign(b)) }
        pattern_parameters { let cross = |(x, y): (i32, i32), &[z, _]: &[i32; 2]| x * y - z; cross((a, b), &[c, 0]) }
        called_under_a_branch { let mut count = 0; let mut bump = || { count += 1; count > 1 }; if a > 0 && bump() || b > 0 && bump() { bump(); } count }
        function_as_a_value { let function = triple; twice(function, a) + twice(triple, b) }
        method_as_a_value { [a, b, c].into_iter().map(i32::wrapping_neg).fold(0, i32::max) }
        variable_shadows_a_function { let triple = |x| x + 3; triple(a) }
    }
}
