//! `match`, the other places where patterns stand, enums and `Option`.

use gridlane::prelude::*;

use super::harness::{digest, mix};

on_small_numbers!(patterns_match_as_in_rust: matching, enums_and_options: enums);

#[derive(Clone, Copy, DeviceType, DeviceEq)]
struct Point {
    x: i32,
    y: i32,
}

#[derive(Clone, Copy, DeviceType)]
struct Wrapped(i32, i32);

mod matching {
    use super::*;

    const LIMIT: i32 = 7;
    const ORIGIN: (i32, i32) = (0, 0);

    #[device]
    fn spread(
        (x, y): (i32, i32),
        [first, .., last]: [i32; 3],
        Point { y: z, .. }: Point,
        &w: &i32,
    ) -> i32 {
        digest(&[x, y, first, last, z, w])
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        literals { match a { 0 => 10, 1 => b, -1 => c, 2 => 40, 100 => 50, -2147483648 => 60, _ => 70 } }
        ranges { match a { ..-2 => 1, -2..=0 => 2, 1..4 => 3, 4..=4 => 4, 5.. => 5 } }
        unsigned_ranges { match a as u8 { 0 => 1, 1..=127 => 2, 128..=254 => 3, 255 => 4 } }
        overlapping_arms { match a { 0..=5 => 1, 3..=10 => 2, 4 => 3, _ => 4 } }
        constants { match (a, b) { ORIGIN => 1, (LIMIT, _) => 2, (i32::MIN..LIMIT, i32::MAX) => 3, _ => 4 } }
        alternatives { match a { 1 | 2 | 7 => 1, -7..=-2 | 100 => 2, _ => 3 } }
        nested_alternatives { match (a, b) { (0 | 1, 2 | 3) => 1, (_, 0 | 5..=10) => 2, _ => 3 } }
        alternatives_that_bind { match (a, b) { (0, x) | (x, 0) | (x, 1..=3) => x, _ => c } }
        alternatives_that_bind_with_a_guard { match (a, b) { (x, _) | (_, x) if x > 3 => x, _ => c } }
        guards { match a { x if x == b => 1, x if x > b && c > 0 => x - b, 0 => 3, _ => 4 } }
        guard_after_a_shadowing_arm { match b { a if a > 5 => a, _ if a > 0 => a, b => -b } }
        bindings_at { match (a, b) { (x @ 1..=5, y @ (0 | 7)) => mix(x, y), whole @ (_, ..0) => whole.1, _ => 0 } }
        bools { match (a > 0, b > 0) { (true, true) => 1, (false, true) => 2, (_, false) => 3 } }
        chars_and_bytes { match (a as u8 as char, b as u8) { ('a'..='z', _) => 1, (_, b'\n' | b'd') => 2, _ => 3 } }
        floats { match a as f32 * -0.5 { 0.0 => 1, -1.0 => 2, ..0.0 => 3, 0.5..=1.0 => 4, _ => 5 } }
        tuple_rest { let (first, .., last) = (a, 1u8, 2.0, b); let (.., (_, inner)) = (0, (b, c)); digest(&[first, last, inner]) }
        structs { match (Point { x: a, y: b }) { Point { x: 0, y } => y, Point { y: 1..=3, x } => x * 2, Point { x, .. } => -x } }
        tuple_structs { let Wrapped(x, ..) = Wrapped(a, b); let Wrapped { 1: y, .. } = Wrapped(b, c); mix(x, y) }
        arrays { match [a, b, c] { [0, ..] => 1, [.., 0] => 2, [x, y, _] if x == y => 3, [_, rest @ ..] => digest(&rest) } }
        slices { match &[a, b, c, 9][..(a & 3) as usize] { [] => 0, [x] => *x, [x, 1] => x + 1, [first, middle @ .., last] => mix(first - last, digest(middle)) } }
        unsized_scrutinee { let all = [a, b, c]; match all[..(a & 3) as usize] { [] => 0, [x] => x, [x, .., y] => x - y } }
        dereferenced_slices { let all = [a, b, c]; let part = if a > 0 { &all[..2] } else { &all[..] }; match *part { [x, y] => x - y, [.., z] => z, [] => 0 } }
        item_that_may_be_missing { let all = [a, b, c]; match all.get((a & 7) as usize) { Some(0) | None => 1, Some(&x @ 1..=5) => x * 2, Some(x) => *x } }
        peeling_a_slice { let all = [a, b, c]; let (mut rest, mut sum) = (&all[..], 0); while let [first, tail @ ..] = rest { sum = mix(sum, *first); rest = tail; } sum }
        references { match &(a, &b) { &(0, _) => 0, &(x, &y) if x < y => 1, (x, y) => x + **y } }
        default_binding_modes { let mut pair = (a, Point { x: b, y: c }); let (n, Point { x, .. }) = &mut pair; *n += 1; *x += *n; mix(pair.0, pair.1.x) }
        ref_bindings { let mut pair = (a, b); match pair { (0, ref mut y) => *y = 50, (ref mut x, ref y) => *x += *y } mix(pair.0, pair.1) }
        mut_bindings_are_copies { let pair = (a, b); let (mut x, y) = pair; x += 1; match pair { (mut x, _) => x *= 2 } digest(&[x, y, pair.0]) }
        binding_outlives_a_change { let mut pair = (a, b); match pair { (x, y) => { pair = (y, x + 1); mix(x, pair.1) } } }
        parameters { spread((a, b), [c, 0, 1], Point { x: 2, y: 3 }, &a) }
        if_let { if let (0..=3, y) = (a, b) { y } else if let 7 = b { 1 } else { 2 } }
        let_chains { if let Some(x) = a.checked_sub(b) && x > 0 && let (y, 0..) = (x * 2, c) { y } else { a } }
        let_else { let (1..=7, y) = (a, b) else { return -1 }; y }
        let_else_in_a_loop { let mut sum = 0; for i in 0..4 { let Some(x) = a.checked_mul(i) else { continue }; sum = mix(sum, x); } sum }
        matches_macro { matches!(a, 1..=3 | 7) as i32 + 2 * matches!((a, b), (x, y) if x > y) as i32 }
        arms_that_leave { let mut sum = 0; for i in 0..6 { sum += match (i + a) & 7 { 0 => continue, 1 => break, 2 => return b, 3 => 30, n => n }; } sum }
        swap { let (mut x, mut y) = (a, b); (x, y) = (y, x); mix(x, y) }
        rotate { let (mut x, mut y, mut z) = (a, b, c); for _ in 0..a & 3 { (x, y, z) = (y, z, x); } digest(&[x, y, z]) }
        swap_items { let mut all = [a, b, c]; let i = (a & 1) as usize; (all[i], all[2]) = (all[2], all[i]); digest(&all) }
        assign_to_patterns { let (mut x, mut y, mut z); [x, .., y] = [a, b, c]; Point { x: z, y: _ } = Point { x: y, y: x }; (_, Wrapped(x, y)) = (0, Wrapped(y + 1, x)); z += 1; digest(&[x, y, z]) }
    }
}

mod enums {
    use super::*;

    #[derive(Clone, Copy, Default, PartialEq, PartialOrd, DeviceType)]
    enum Level {
        Low = -3,
        #[default]
        Middle,
        High = 200,
    }

    #[derive(Clone, Copy, DeviceType, DeviceEq)]
    enum Shape {
        Dot,
        Line(i32),
        Box { width: i32, height: i32 },
    }

    #[device]
    impl Level {
        fn of(x: i32) -> Self {
            match x {
                ..0 => Self::Low,
                0..5 => Self::Middle,
                _ => Self::High,
            }
        }
    }

    #[device]
    impl Shape {
        fn of(a: i32, b: i32) -> Self {
            match a & 3 {
                0 => Self::Dot,
                1 => Self::Line(b),
                _ => Self::Box {
                    height: b,
                    width: a,
                },
            }
        }

        fn size(&self) -> i32 {
            match *self {
                Self::Dot => 1,
                Self::Line(length) => length,
                Self::Box { width, height } => width * height,
            }
        }
    }

    #[device]
    fn positive(x: i32) -> Option<i32> {
        if x > 0 { Some(x) } else { None }
    }

    #[device]
    fn show(x: Option<i32>) -> i32 {
        match x {
            Some(x) => x * 2,
            None => 77,
        }
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        fieldless { match Level::of(a) { Level::Low => b, Level::Middle | Level::High => c } }
        imported_variants { use Level::*; match (Level::of(a), High) { (Low, _) => 1, (Middle, High) => 2, _ => 3 } }
        discriminants { digest(&[Level::of(a) as i32, Level::of(b) as u8 as i32, Level::of(c) as i8 as i32]) }
        compare_variants { let (x, y) = (Level::of(a), Level::of(b)); (x == y) as i32 + 2 * (x < y) as i32 + 4 * (x != Level::default()) as i32 }
        state_machine { let (mut level, mut sum) = (Level::Low, 0); for i in 0..a & 7 { level = match level { Level::Low if i > b => Level::High, Level::Low => Level::Middle, _ => Level::Low }; sum = mix(sum, level as i32); } sum }
        array_of_variants { let mut all = [Level::Low; 4]; all[(a & 3) as usize] = Level::High; all[(b & 3) as usize] as i32 }
        variants_with_fields { Shape::of(a, b).size() }
        change_a_field_in_place { let mut shape = Shape::of(a, b); if let Shape::Box { width, .. } = &mut shape { *width += 1; } shape.size() }
        change_the_variant { let mut shape = Shape::Dot; for i in 0..a & 3 { shape = match shape { Shape::Dot => Shape::Line(b), Shape::Line(width) => Shape::Box { width, height: i + 1 }, other => other }; } shape.size() }
        stale_fields_are_not_compared { let mut shape = Shape::of(a, b); if c > 0 { shape = Shape::Dot; } (shape == Shape::Dot) as i32 + 2 * (shape == Shape::of(b, a)) as i32 }
        array_of_shapes { let mut all = [Shape::Dot, Shape::Line(a), Shape::of(b, c)]; all.swap(0, (a & 1) as usize + 1); all.iter().fold(0, |sum, shape| mix(sum, shape.size())) }
        option { show(positive(a)) }
        option_tests { let x = positive(a); digest(&[x.is_some() as i32, x.is_none() as i32, x.is_some_and(|x| x > b) as i32, x.is_none_or(|x| x > b) as i32]) }
        unwrap { positive(a).unwrap() + positive(b).expect("b is positive") }
        option_chain { show(positive(a).map(|x| x - b).and_then(positive).filter(|x| x % 2 == 1).or(positive(c))) }
        lazy_closures { positive(b).map_or(c, |b| a % b) + (b > 0).then(|| a / b).unwrap_or(0) }
        more_combinators { positive(a).and(positive(b)).or_else(|| positive(c)).map_or_else(|| a, |x| x * 3) }
        borrowed_options { let mut x = positive(a); if let Some(x) = x.as_mut() { *x += b; } show(x.as_ref().cloned()) }
        take { let mut x = positive(a); let taken = if b > 0 { x.take() } else { None }; mix(show(x), show(taken)) }
        compare_options { (positive(a) == positive(b)) as i32 + 2 * (positive(a) == None) as i32 + 4 * (positive(a) != Some(c)) as i32 }
        nested_options { match positive(a).map(|_| positive(b)) { Some(Some(x)) => x, Some(None) => -1, None => -2 } }
        best_so_far { let mut best = None; for x in [a, b, c] { match best { Some((_, top)) if top >= x => {} _ => best = Some((x & 1, x)) } } best.map_or(0, |(odd, x)| mix(odd, x)) }
        none_from_a_method_then_some { let mut x = 1i32.checked_div(0).map(|x| x + 1); for i in 0..a & 3 { x = Some(x.unwrap_or(b) + i); } show(x) }
        while_let { let (mut next, mut sum) = (positive(a & 63), 0); while let Some(x) = next { sum = mix(sum, x); next = positive(x / 3); } sum }
        change_through_an_option { let mut x = positive(a); if let Some(x) = &mut x { *x += b; } if let Some(ref mut x) = x { *x *= 2; } show(x) }
        array_of_options { let mut all = [None; 4]; all[(a & 3) as usize] = Some(b); all[1] = all[2].or(positive(c)); mix(show(all[1]), show(all[3])) }
        option_of_an_aggregate { let x = (a > 0).then_some((Point { x: a, y: b }, [c, a])); if let Some((p, all)) = x { p.y + all[(b & 1) as usize] } else { 0 } }
        option_of_a_reference { let mut all = [a, b, c]; if let Some(x) = all.get_mut(a as u8 as usize) { *x = 50; } show(all.get(b as u8 as usize).copied()) + digest(&all) }
        constructor_as_a_function { show([a, b].map(Some)[(c & 1) as usize]) + positive(a).map(|x| Shape::Line(x)).map_or(0, |shape| shape.size()) }
        options_of_references_compared { let all = [a, b]; (all.get((a & 3) as usize) == Some(&b)) as i32 + *all.get((c & 3) as usize).or(all.last()).unwrap() }
        emptied_then_filled_in_a_loop { let (mut held, mut sum) = (None, 0); for i in 0..a & 7 { match held.take() { Some(x) => sum = mix(sum, x), None => held = Some(i + b) } } sum }
        result { let x: Result<i32, u8> = if a > 0 { Ok(a) } else { Err(b as u8) }; match x { Ok(1) => 0, Ok(x) => x, Err(code) => code as i32 + x.unwrap_or(c) + x.is_err() as i32 + show(x.ok()) } }
    }
}
