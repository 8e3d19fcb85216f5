//! Branches, loops, early exits, and the order of evaluation.

use gridlane::prelude::*;

use super::harness::{digest, mix, noted};

on_small_numbers!(branches_and_loops: flow, operands_are_evaluated_in_order: order);

mod flow {
    use super::*;

    #[device]
    fn first_factor(n: i32) -> i32 {
        for factor in 2..12 {
            if n % factor == 0 {
                return factor;
            }
        }
        -1
    }

    #[device]
    fn bump_unless_odd(x: &mut i32) {
        if *x & 1 == 1 {
            return;
        }
        *x += 5;
    }

    #[device]
    fn halve(x: i32) -> Option<i32> {
        if x % 2 == 0 { Some(x / 2) } else { None }
    }

    #[device]
    fn quarters(a: i32, b: i32) -> Option<i32> {
        Some(halve(halve(a)?)? + halve(b)?)
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        else_if { if a < b { 1 } else if a == b { 2 } else if c > 0 { 3 } else { 4 } }
        if_as_a_condition { if if a > 0 { b > 0 } else { c > 0 } { 7 } else { 9 } }
        if_gives_a_tuple { let (low, high) = if a < b { (a, b) } else { (b, a) }; mix(low, high) }
        guarded_division { if b > 0 && a / b > 1 || b == 0 || c % b.max(1) == 0 { 1 } else { 0 } }
        deferred_initialisation { let (x, y); if a > b { x = a; y = 1; } else { y = 2; x = c; } mix(x, y) }
        initialised_in_a_loop { let (mut i, x); i = 0; loop { i += 1; if i > a & 7 { x = i * b; break; } } x }
        shadowing { let x = a; let x = x + 1; let y = { let x = x * 2; x + 1 }; let x = x as u8; x as i32 + y }
        shadowing_in_a_loop { let mut x = a; for i in 0..3 { let mut x = x + i; x *= 2; } x += 1; x }
        while_loop { let (mut x, mut steps) = (a as u32 % 50 + 1, 0); while x != 1 { x = if x % 2 == 0 { x / 2 } else { 3 * x + 1 }; steps += 1; } steps }
        while_with_a_block_as_condition { let mut i = 0; while { i += 2; i < a & 15 } {} i }
        while_with_continue { let (mut i, mut sum) = (0, 0); while i < a & 15 && sum < 30 { i += 1; if i % 3 == b { continue; } sum += i; } sum }
        euclid { let (mut x, mut y) = (a as u32, b as u32); while y != 0 { (x, y) = (y, x % y); } x as i32 }
        loop_with_a_value { let mut i = 0; loop { i += 1; if i * i > a & 63 { break i * 10; } if i == b { break -i; } } }
        loop_gives_an_array { let mut i = 0; let found = loop { i += 1; if i > a & 3 { break [i, b]; } }; digest(&found) }
        loop_that_runs_once { loop { if a > b { break c; } break a; } }
        labelled_break { let mut sum = 0; 'rows: for i in 0..5 { for j in 0..5 { if i * j == a { break 'rows; } if j == b { break; } sum += j + 1; } sum *= 2; } sum }
        labelled_continue { let mut sum = 0; 'rows: for i in 0..5 { for j in 0..5 { if i + j == a { continue 'rows; } sum = mix(sum, j); } sum += 1000; } sum }
        labelled_loop_with_a_value { let mut i = 0; 'outer: loop { i += 1; let inner = loop { if i > a & 3 { break 'outer i + b; } break i; }; i += inner; } }
        labelled_block { 'found: { if a > 3 { break 'found 1; } for i in 0..4 { if i == b { break 'found 10 + i; } } c } }
        break_in_a_loop_header { let mut sum = 0; for i in 0..4 { for j in 0..if i == a { break } else { i } { sum += j + 1; } } sum }
        break_in_a_while_condition { let mut i = 0; 'own: while if i == b { break 'own } else { i < 6 } { i += 1; } i }
        continue_in_an_operand { let mut sum = 0; for i in 0..5 { sum = mix(sum, if i == a { continue } else { i }); } sum }
        three_levels { let mut n = 0; 'x: for i in 0..a & 3 { 'y: for j in 0..4 { for k in 0..4 { n = mix(n, k); if k + j == b { continue 'y; } if k * j == c { continue 'x; } if i + k == 4 { break 'x; } } } } n }
        value_left_by_each_unit { let (mut last, mut i) = (-1, 0); while i < 9 { last = i * i; if i == a { break; } i += 1; } mix(last, i) }
        previous_round { let (mut before, mut now) = (a, b); for _ in 0..c & 7 { let next = before + now; before = now; now = next; } before }
        early_return { if a < 0 { return -1; } if b < 0 { return -2; } a + b }
        return_from_nested_loops { for i in 0..4 { let mut j = 0; while j < 4 { if i * 4 + j == a { return mix(i, j); } j += 1; } } b }
        return_in_an_operand { mix(a, if b > 0 { return c } else { b }) }
        return_in_every_branch { if a > b { return 1; } else { return 2; } }
        return_leaves_only_the_helper { mix(first_factor(a), first_factor(b)) + 1 }
        return_without_a_value { let mut x = a; for _ in 0..b & 3 { bump_unless_odd(&mut x); x += 2; } x }
        question_mark { quarters(a, b).unwrap_or(c) }
        unrolled { let mut sum = 0; #[unroll] for i in 0..5 { sum = mix(sum, a >> i); } sum }
        unrolled_with_exits { let mut sum = 0; #[unroll] for i in 0..6 { if i == a { continue; } if i == b { break; } if i == 4 { return -sum; } sum = mix(sum, i); } sum }
        unrolled_in_a_loop { let mut sum = 0; 'rounds: for round in 0..a & 3 { #[unroll] for i in (0..4).rev() { if i == 1 { continue 'rounds; } if i + round == b { break 'rounds; } sum = mix(sum, i); } } sum }
        unrolled_on_a_condition { let mut sum = 0; #[unroll(1 > 2)] for i in 0..a & 3 { sum += i; } #[unroll(true)] for (i, x) in [a, b].iter().enumerate() { sum = mix(sum, x << i); } sum }
        assertions { assert!(a != 7); assert_eq!(b.min(5), b, "too large"); assert_ne!(a, 100); a }
        panics { match a { 3 => panic!("three"), 4 => unreachable!(), _ => b } }
        panic_in_a_loop { let mut i = 0; loop { if i == a { break i; } if i == 8 { panic!("not found"); } i += 1; } }
        unused_division_still_faults { let _ = a / b; c }
    }
}

mod order {
    use super::*;

    #[derive(Clone, Copy, DeviceType)]
    struct Pair {
        first: i32,
        second: i32,
    }

    #[device]
    impl Pair {
        fn grow(&mut self, by: i32) -> i32 {
            self.first += by;
            self.first
        }

        fn plus(self, more: i32) -> i32 {
            self.first + more
        }
    }

    #[device]
    fn bump(x: &mut i32) -> i32 {
        *x += 1;
        *x
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        operands { let mut log = 0; let x = noted(&mut log, 1, a) - noted(&mut log, 2, b) * noted(&mut log, 3, c); mix(x, log) }
        left_is_read_first { let mut x = a; let y = x + { x = b; x } * 2; mix(x, y) }
        literal_on_the_left { let mut x = a; let y = 5 - bump(&mut x) + x; y }
        comparison_reads_its_left_first { let mut x = a; (x < bump(&mut x)) as i32 }
        tuples_are_compared_as_read { let mut x = a; ((x, 1) == (bump(&mut x) - 1, 1)) as i32 }
        arguments { let mut x = a; mix(x, mix(bump(&mut x), x)) }
        receiver_before_arguments { let mut x = a; x.min(bump(&mut x)) }
        copied_receiver_before_arguments { let mut p = Pair { first: a, second: b }; p.plus(p.grow(10)) }
        two_phase_borrow { let mut p = Pair { first: a, second: b }; p.grow(p.first + p.second) }
        array_items { let mut x = a; digest(&[x, bump(&mut x), x, bump(&mut x)]) }
        repeated_item_is_made_once { let mut x = a; let all = [bump(&mut x); 3]; let none = [bump(&mut x); 0]; mix(digest(&all), x) }
        fields_as_written { let mut x = a; let p = Pair { second: bump(&mut x), first: bump(&mut x) }; mix(p.first, p.second) }
        fields_before_the_rest { let mut p = Pair { first: a, second: b }; let q = Pair { second: p.grow(3), ..p }; mix(q.first, q.second) }
        range_ends { let (mut x, mut sum) = (a & 3, 0); for i in x..bump(&mut x) + 2 { x += 1; sum = mix(sum, i); } mix(sum, x) }
        value_before_place { let (mut all, mut log) = ([0; 3], 0); all[noted(&mut log, 1, 2)] = noted(&mut log, 2, a); mix(digest(&all), log) }
        compound_value_before_place { let (mut all, mut i) = ([a, b, c], 0); all[bump(&mut i) as usize] += bump(&mut i); digest(&all) }
        compound_reads_after_its_value { let mut x = a; x += { x = b; c }; x }
        compound_on_a_vector_takes_its_place_first { let (mut all, mut i) = ([Vector::new([a, b]); 3], 0); all[bump(&mut i) as usize] += bump(&mut i); mix(all[1][0], all[2][0]) }
        index_before_the_load { let mut all = [a, b]; all[{ all[1] = c; 1 }] }
        nested_indices { let mut log = 0; let x = [[a, b], [c, 0]][noted(&mut log, 1, 1)][noted(&mut log, 2, 0)]; mix(x, log) }
        short_circuits { let mut log = 0; let x = noted(&mut log, 1, a > 0) && noted(&mut log, 2, b > 0) || noted(&mut log, 3, c > 0); mix(x as i32, log) }
        short_circuits_in_a_condition { let mut log = 0; if noted(&mut log, 1, a > 0) && !noted(&mut log, 2, b > 0) { log += 5; } else { log += 7; } log }
        bitwise_operators_do_not_short_circuit { let mut log = 0; let x = noted(&mut log, 1, a > 0) & noted(&mut log, 2, b > 0); mix(x as i32, log) }
        scrutinee_is_made_once { let mut x = a; match bump(&mut x) { 1 => x, 2 | 3 => x * 10, y if y > b => x + y, _ => -x } }
        guards_in_turn { let mut log = 0; match a { 0..=3 if noted(&mut log, 1, b > 0) => log, 2..=7 if noted(&mut log, 2, c > 0) => -log, _ => log + 100 } }
        guard_for_each_alternative { let mut count = 0; match (a, b) { (1, _) | (_, 1) if bump(&mut count) > 1 => count * 10, _ => count } }
        assignments_left_to_right { let (mut all, mut i) = ([a, b, c], 0); (i, all[i]) = (2, 9); (all[0], all[0]) = (1, 2); digest(&all) }
        eager_and_lazy_defaults { let mut log = 0; let x = (a > 0).then_some(noted(&mut log, 1, b)); let y = x.unwrap_or(noted(&mut log, 2, c)) + x.unwrap_or_else(|| noted(&mut log, 3, c)); mix(y, log) }
        assertions_evaluate_once { let mut x = a; assert_eq!(bump(&mut x), a + 1); assert!(bump(&mut x) != a); x }
    }
}
