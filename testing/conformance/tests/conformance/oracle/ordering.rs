//! Comparing, choosing, sorting and searching by an order.

use std::cmp::{self, Ordering, Reverse};

use gridlane::prelude::*;

use super::harness::{digest, mix, noted};

on_small_numbers!(values_are_ordered_as_in_rust: comparing, ties_and_sorts_are_rusts: choosing);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, DeviceType)]
struct Version {
    major: i32,
    minor: u8,
    parts: [i32; 2],
}

#[derive(Clone, PartialEq, Eq)]
// The derives that kernels rely on may be in any of the attributes.
#[derive(DeviceType, PartialOrd, Ord)]
#[repr(u8)]
enum Token<T> {
    Number(T) = 9,
    End = !0,
    Pair { left: T, right: Option<i32> } = 2,
    Empty,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, DeviceType)]
struct Reading(f32, i32);

/// Its order is neither that of its variants nor that of their numbers.
#[derive(Clone, Copy, PartialEq, Eq, DeviceType)]
enum Suit {
    Clubs,
    Hearts,
    Spades,
}

impl Ord for Suit {
    fn cmp(&self, other: &Self) -> Ordering {
        ((*self as u8 + 1) % 3).cmp(&((*other as u8 + 1) % 3))
    }
}

impl PartialOrd for Suit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[device]
fn version(a: i32, b: i32) -> Version {
    Version {
        major: a % 2,
        minor: (b & 1) as u8,
        parts: [a % 3, b],
    }
}

#[device]
fn token(a: i32, b: i32) -> Token<i32> {
    match a & 3 {
        0 => Token::Number(b),
        1 => Token::End,
        2 => Token::Pair {
            left: b % 2,
            right: (a > 2).then_some(b),
        },
        _ => Token::Empty,
    }
}

#[device]
fn suit(a: i32) -> Suit {
    [Suit::Clubs, Suit::Hearts, Suit::Spades][a.rem_euclid(3) as usize]
}

/// Floats of every class, with both signs.
#[device]
fn float(a: i32) -> f32 {
    const BITS: [u32; 8] = [
        0,
        1 << 31,
        0x3f80_0000,
        0xbf80_0000,
        0x7f80_0000,
        0x7fc0_0000,
        0xff80_0000,
        0xffc0_0000,
    ];
    f32::from_bits(BITS[(a & 7) as usize])
}

#[device]
fn operators<T: PartialOrd>(a: T, b: T) -> i32 {
    let holds = [a < b, a <= b, a > b, a >= b, a == b].map(|holds| holds as i32);
    mix(
        digest(&holds),
        a.partial_cmp(&b).map_or(5, |order| order as i32),
    )
}

#[device]
fn total<T: Ord>(a: T, b: T) -> i32 {
    mix(a.cmp(&b) as i32, operators(a, b))
}

/// Many of these are equal by their first part.
#[device]
fn pairs(a: i32, b: i32, c: i32) -> [(i32, i32); 6] {
    [(a % 3, 0), (1, 1), (b % 3, 2), (-1, 3), (c % 3, 4), (1, 5)]
}

#[device]
fn seconds(pairs: &[(i32, i32)]) -> i32 {
    pairs.iter().fold(0, |so_far, pair| mix(so_far, pair.1))
}

#[device]
fn small(x: i32) -> usize {
    (x & 7) as usize
}

mod comparing {
    use super::*;

    functions! {
        fn(a, b, c: i32) -> i32;

        numbers { digest(&[a.cmp(&b), (a as u8).cmp(&(b as u8)), Ord::cmp(&(a > 0), &(b > 0)), u32::cmp(&(a as u32), &7)].map(|order| order as i32)) }
        references { mix((&&a).cmp(&&&b) as i32, *(&a).max(&c)) }
        floats { operators(float(a), float(b)) }
        total_order_of_floats { mix(float(a).total_cmp(&float(b)) as i32, f32::total_cmp(&(a as f32), &(c as f32)) as i32) }
        total_order_of_halves { f16::from_bits(a as u16).total_cmp(&f16::from_bits(b as u16)) as i32 }
        tests_of_an_ordering { let order = a.cmp(&b); digest(&[order.is_lt(), order.is_le(), order.is_eq(), order.is_ne(), order.is_ge(), order.is_gt(), order == Ordering::Less, order > Ordering::Less].map(|holds| holds as i32)) }
        chained_orderings { let mut log = 0; let order = (a % 2).cmp(&(b % 2)).then((a % 3).cmp(&(c % 3))).then_with(|| noted(&mut log, 1, b.cmp(&c))); mix(order.reverse() as i32, log) }
        patterns { use Ordering::*; match (a.cmp(&b), float(a).partial_cmp(&float(c))) { (Less, Some(Equal | Greater)) => 1, (Ordering::Equal, _) => 2, (_, None) => 3, (Greater, Some(order)) => 5 + order as i32, _ => 9 } }
        a_constant { const WANTED: Ordering = Ordering::Greater; matches!(a.cmp(&b), WANTED) as i32 + comptime!(WANTED.reverse()) as i32 }
        tuples { mix(total((a % 2, b), (c % 2, a)), operators((float(a), b), (float(c), a))) }
        slices { let all = [a % 2, b % 2, c % 2, 1, a % 2, b % 2, 0]; total(&all[..small(c)], &all[small(a)..]) }
        options { mix(total(a.checked_add(1), b.checked_add(1)), total(Some(&a).filter(|x| **x > 1), Some(&c))) }
        results { let result = |x: i32| if x > 2 { Ok(x) } else { Err(x) }; total(result(a), result(b)) }
        reversed { total(Reverse((a % 2, b)), Reverse((c % 2, a))) }
        a_struct { total(version(a, b), version(c, b % 5)) }
        a_struct_with_a_nan { operators(Reading(float(a), b), Reading(float(b), c)) }
        an_enum_by_its_discriminants { total(token(a, c), token(b, a).clone()) }
        an_enum_in_its_own_order { mix(total(suit(a), suit(b)), cmp::max(suit(a), suit(c)) as i32) }
        extremes_of_a_struct { let (x, y) = (version(a, b), version(c, a)); mix(x.min(y).parts[1], Ord::max(x, y).parts[1]) }
        clamp_of_a_tuple { (a % 2, c).clamp((0, 1), (b % 2, 4)).1 }
        max_of_references_is_the_second { let (mut x, mut y) = (a, b); *(&mut x).max(&mut y) = 7; *cmp::min(&mut x, &mut y) += 1; mix(x, y) }
    }
}

mod choosing {
    use super::*;

    #[device]
    fn sorted(a: i32, b: i32) -> [i32; 7] {
        [-7, -1, a & 1, 1, 1, 2 + (b & 3), 10]
    }

    functions! {
        fn(a, b, c: i32) -> i32;

        min_by_and_max_by { let all = &pairs(a, b, c)[..small(c).min(6)]; mix(all.iter().min_by(|x, y| x.0.cmp(&y.0)).map_or(-1, |x| x.1), all.iter().max_by(|x, y| x.0.cmp(&y.0)).map_or(-1, |x| x.1)) }
        by_key { let all = pairs(a, b, c); mix(all.into_iter().min_by_key(|x| x.0).unwrap().1, all.iter().skip(small(a)).max_by_key(|x| Reverse(x.0)).map_or(-1, |x| x.1)) }
        each_key_is_taken_once { let mut log = 0; let best = (1..a & 7).max_by_key(|&x| noted(&mut log, x, x % 2)); mix(log, best.unwrap_or(b)) }
        arguments_keep_their_order { let mut log = 0; let best = [a % 5, b % 5, c % 5].into_iter().min_by(|x, y| { log = mix(mix(log, *x), *y); x.cmp(y) }); mix(log, best.unwrap()) }
        argmax_of_floats { [a, b, c].map(float).iter().enumerate().max_by(|x, y| x.1.total_cmp(y.1)).unwrap().0 as i32 }
        a_function_as_the_order { [a, b, c].map(float).into_iter().min_by(f32::total_cmp).unwrap().is_sign_negative() as i32 }
        unwrapping_a_nan { [a, b].map(float).into_iter().max_by(|x, y| x.partial_cmp(y).unwrap()).unwrap().is_sign_negative() as i32 }
        max_of_structs { [version(a, b), version(b, c), version(c, a)].iter().max().unwrap().parts[1] }
        functions_by { let (x, y) = ((a % 2, 1), (b % 2, 2)); mix(cmp::min_by(x, y, |x, y| x.0.cmp(&y.0)).1, cmp::max_by(x, y, |x, y| x.0.cmp(&y.0)).1) }
        functions_by_key { let mut log = 0; let (x, y) = ((a % 2, 1), (b % 2, 2)); let low = cmp::min_by_key(x, y, |x| noted(&mut log, x.1, x.0)); mix(mix(low.1, cmp::max_by_key(x, y, |x| x.0).1), log) }
        sort { let mut all = [a, 3, b, -4, c]; all.sort_unstable(); digest(&all) }
        sort_nothing { let (mut none, mut one): ([i32; 0], _) = ([], [a]); none.sort_unstable(); one.sort_unstable(); one[0] }
        sort_a_part { let mut all = [9, a, 3, b, -4, c, 3]; all[small(b)..].sort_unstable_by(|x, y| y.cmp(x)); digest(&all) }
        sort_by_key { let mut all = pairs(a, b, c); all.sort_unstable_by_key(|x| (x.0, Reverse(x.1))); seconds(&all) }
        sort_structs { let mut all = [version(a, b), version(b, c), version(c, a)]; all.sort_unstable(); digest(&all.map(|it| it.parts[1])) }
        sort_many { let mut all = [0; 45]; for i in 0..45 { all[i] = (a + i as i32).wrapping_mul(b | 0x9e37) % 23; } all[small(c)..].sort_unstable(); digest(&all) }
        partition_point { sorted(a, b)[small(b)..].partition_point(|&x| x < c) as i32 }
        binary_search { let all = [-7, -1, 0, 2, 3, 5, 10]; match all[..small(a)].binary_search(&b) { Ok(at) => at as i32, Err(at) => -1 - at as i32 } }
        binary_search_by { let all = sorted(a, b); mix(all.binary_search_by(|x| x.cmp(&c)).item_or_place(&all), all.binary_search_by_key(&c, |x| x + 1).item_or_place(&all)) }
    }

    /// Which of several equal items is found is not specified.
    #[device]
    trait Outcome {
        fn item_or_place(self, all: &[i32]) -> i32;
    }

    #[device]
    impl Outcome for Result<usize, usize> {
        fn item_or_place(self, all: &[i32]) -> i32 {
            match self {
                Ok(at) => all[at],
                Err(at) => 100 + at as i32,
            }
        }
    }
}
