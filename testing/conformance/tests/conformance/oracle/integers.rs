//! The operators and methods of every integer type.

use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, on_host_devices};

use super::harness::{Outcome, pairs};

on_every_device!(
    of_8_bits,
    of_16_bits,
    of_32_bits,
    of_64_bits,
    methods_of_one_signedness
);
on_host_devices!(of_pointer_width);

fn edges<T: Int>() -> Vec<T> {
    let half = T::ONE << (T::BITS / 2);
    let small = [0, 1, 2, 3, 7, 10, 100, -1, -2, -7, -100].map(T::from_i32);
    let widths = [T::BITS - 1, T::BITS].map(T::from_u32);
    let large = [
        T::MIN,
        T::MIN + T::ONE,
        T::MAX,
        T::MAX >> 1u32,
        !(T::MAX >> 1u32),
        half,
        half - T::ONE,
    ];
    [
        &small[..],
        &widths,
        &large,
        &[T::from_u64(0x9e37_79b9_7f4a_7c15)],
    ]
    .concat()
}

fn check<T: Int + Outcome>(client: &Client) {
    every_type::group::<T>().check(client, &pairs(&edges()), 0);
}

fn of_8_bits(client: &Client) {
    check::<u8>(client);
    check::<i8>(client);
}

fn of_16_bits(client: &Client) {
    check::<u16>(client);
    check::<i16>(client);
}

fn of_32_bits(client: &Client) {
    check::<u32>(client);
    check::<i32>(client);
}

fn of_64_bits(client: &Client) {
    check::<u64>(client);
    check::<i64>(client);
}

fn methods_of_one_signedness(client: &Client) {
    let others = [
        127,
        128,
        -128,
        255,
        32_767,
        -32_768,
        i32::MAX.into(),
        i32::MIN.into(),
    ];
    one_signedness::group().check(client, &pairs(&[&edges::<i64>()[..], &others].concat()), 0);
}

fn of_pointer_width(client: &Client) {
    pointer_width::group().check(client, &pairs(&edges()), 0);
}

#[device]
fn or_marker<T: Int>(checked: Option<T>) -> T {
    checked.map_or(T::from_u32(0x5b), |value| !value)
}

#[device]
fn flagged<T: Int>((value, overflowed): (T, bool)) -> T {
    if overflowed {
        value ^ T::from_u32(0x5b)
    } else {
        value
    }
}

#[device]
fn flags<T: Int, const N: usize>(flags: [bool; N]) -> T {
    let mut all = 0;
    #[unroll]
    for at in 0..N {
        all |= u32::from(flags[at]) << at;
    }
    T::from_u32(all)
}

mod every_type {
    use super::*;

    functions! {
        fn<T: Int>(a, b, c: T) -> T;

        add { a + b }
        subtract { a - b }
        multiply { a * b }
        divide { a / b }
        remainder { a % b }
        divide_by_constants { a / T::from_u32(7) + b / T::from_u32(8) }
        remainder_by_constants { a % T::from_u32(10) + b % T::from_u32(4) }
        bitwise { (a & b) | (!a ^ c) }
        shift_left { a << b }
        shift_right { a >> b }
        shift_by_other_types { (a << b.to_u32()) ^ (a >> c.to_i32()) }
        assign_arithmetic { let mut x = a; x += b; x *= c; x -= a; x /= T::from_u32(3); x %= T::MAX; x }
        assign_bitwise { let mut x = a; x ^= b; x <<= 3u32; x |= c; x >>= 1u32; x &= !b; x }
        compare { flags([a == b, a != b, a < b, a <= b, a > b, a >= b]) }
        constants { if a < b { T::MIN } else if a > b { T::MAX } else { T::from_u32(T::BITS) } }
        least { a.min(b) }
        greatest { a.max(b) }
        clamp { c.clamp(a, b) }
        abs { a.abs() }
        pow { let exponent = b.to_u32() % 70; if a.checked_pow(exponent).is_some() { a.pow(exponent) } else { c } }
        isqrt { a.isqrt() }
        ilog2 { T::from_u32(a.ilog2()) }
        div_euclid { a.div_euclid(b) }
        rem_euclid { a.rem_euclid(b) }
        midpoint { a.midpoint(b) }
        count_ones { T::from_u32(a.count_ones()) }
        count_zeros { T::from_u32(a.count_zeros()) }
        leading_zeros { T::from_u32(a.leading_zeros()) }
        leading_ones { T::from_u32(a.leading_ones()) }
        trailing_zeros { T::from_u32(a.trailing_zeros()) }
        trailing_ones { T::from_u32(a.trailing_ones()) }
        rotate_left { a.rotate_left(b.to_u32()) }
        rotate_right { a.rotate_right(b.to_u32()) }
        reverse_bits { a.reverse_bits() }
        swap_bytes { a.swap_bytes() }
        wrapping_arithmetic { a.wrapping_add(b).wrapping_mul(c).wrapping_sub(a).wrapping_neg() }
        wrapping_div { a.wrapping_div(b) }
        wrapping_rem { a.wrapping_rem(b) }
        wrapping_pow { a.wrapping_pow(b.to_u32()) }
        wrapping_shifts { a.wrapping_shl(b.to_u32()) ^ a.wrapping_shr(c.to_u32()) }
        saturating_add { a.saturating_add(b) }
        saturating_sub { a.saturating_sub(b) }
        saturating_mul { a.saturating_mul(b) }
        saturating_div { a.saturating_div(b) }
        saturating_pow { a.saturating_pow(b.to_u32()) }
        checked_add { or_marker(a.checked_add(b)) }
        checked_sub { or_marker(a.checked_sub(b)) }
        checked_mul { or_marker(a.checked_mul(b)) }
        checked_div { or_marker(a.checked_div(b)) }
        checked_rem { or_marker(a.checked_rem(b)) }
        checked_neg { or_marker(a.checked_neg()) }
        checked_pow { or_marker(a.checked_pow(b.to_u32())) }
        checked_shl { or_marker(a.checked_shl(b.to_u32())) }
        checked_shr { or_marker(a.checked_shr(b.to_u32())) }
        overflowing_add { flagged(a.overflowing_add(b)) }
        overflowing_sub { flagged(a.overflowing_sub(b)) }
        overflowing_mul { flagged(a.overflowing_mul(b)) }
    }
}

mod one_signedness {
    use super::*;

    /// A module's worth of functions, each of which gives a result for each width.
    macro_rules! at_each_width {
        ($a:ident $b:ident; $($name:ident [$($type:ident)*] $body:tt)*) => {
            functions! {
                fn(x, y, z: i64) -> [i64; 4];
                $($name { [$({ let ($a, $b) = (x as $type, y as $type); let result = $body; result as i64 }),*] })*
            }
        };
    }

    at_each_width! {
        a b;
        negate [i8 i16 i32 i64] { -a }
        signum [i8 i16 i32 i64] { a.signum() }
        signs [i8 i16 i32 i64] { a.is_positive() as u8 + 2 * a.is_negative() as u8 }
        signed_abs_diff [i8 i16 i32 i64] { a.abs_diff(b) }
        unsigned_abs [i8 i16 i32 i64] { a.unsigned_abs() }
        cast_unsigned [i8 i16 i32 i64] { a.cast_unsigned() }
        wrapping_abs [i8 i16 i32 i64] { a.wrapping_abs() }
        saturating_abs [i8 i16 i32 i64] { a.saturating_abs() }
        saturating_neg [i8 i16 i32 i64] { a.saturating_neg() }
        checked_abs [i8 i16 i32 i64] { or_marker(a.checked_abs()) }
        overflowing_neg [i8 u16 u32 i64] { flagged(a.overflowing_neg()) }
        wrapping_cube [i8 u16 i32 u64] { a.wrapping_pow(3) }
        ilog10 [i8 u16 i32 u64] { a.ilog10() }
        bytes [u8 i16 u32 i64] { let (little, big) = (a.to_le_bytes(), b.to_be_bytes()); little[0] ^ big[0] }
        unsigned_abs_diff [u8 u16 u32 u64] { a.abs_diff(b) }
        cast_signed [u8 u16 u32 u64] { a.cast_signed() }
        wrapping_add_signed [u8 u16 u32 u64] { a.wrapping_add_signed(b.cast_signed()) }
        checked_add_signed [u8 u16 u32 u64] { or_marker(a.checked_add_signed(b.cast_signed())) }
        saturating_add_signed [u8 u16 u32 u64] { a.saturating_add_signed(b.cast_signed()) }
        unbounded_shl [u8 i16 u32 i64] { a.unbounded_shl(b as u32) }
        unbounded_shr [i8 u16 i32 u64] { a.unbounded_shr(b as u32) }
        div_ceil [u8 u16 u32 u64] { a.div_ceil(b) }
        next_multiple_of [u8 u16 u32 u64] { (a / 2).next_multiple_of(b / 2) }
        is_multiple_of [u8 u16 u32 u64] { a.is_multiple_of(b) }
        is_power_of_two [u8 u16 u32 u64] { a.is_power_of_two() }
        next_power_of_two [u8 u16 u32 u64] { (a / 2 + b % 2).next_power_of_two() }
    }
}

/// A device whose `usize` has 32 bits faults on most of these.
mod pointer_width {
    use super::*;

    functions! {
        fn(a, b, c: i64) -> i64;

        arithmetic { (a as usize * b as usize + c as usize - 1) as i64 }
        divide { (a as usize / b as usize + c as usize % b as usize) as i64 }
        signed_divide { (a as isize / b as isize + c as isize % 5) as i64 }
        shift { ((a as usize >> b) ^ (c as isize >> b) as usize ^ (1usize << b)) as i64 }
        compare { flags([(a as usize) < b as usize, (a as isize) < b as isize, a as usize == usize::MAX]) }
        narrow { a as usize as u32 as i64 + b as isize as i8 as i64 }
        widen { (a as i32 as usize ^ b as u32 as isize as usize) as i64 }
        through_floats { (a as usize as f32 as usize ^ b as isize as f64 as isize as usize) as i64 }
        saturate { ((a as usize).saturating_sub(b as usize) ^ (a as isize).saturating_mul(c as isize) as usize) as i64 }
        checked_mul { or_marker((a as usize).checked_mul(b as usize)) as i64 }
        bits { ((a as usize).leading_zeros() + usize::BITS + (b as isize).count_ones()) as i64 }
        div_ceil { (a as usize).div_ceil(b as usize) as i64 }
        abs_diff { (a as isize).abs_diff(b as isize) as i64 }
        wrapped_index { [a, b, c][(a as usize).wrapping_add(b as usize)] }
        range_at_the_top { let mut sum = 0; for i in (usize::MAX - (a & 7) as usize..=usize::MAX).step_by(3) { sum += i as i64; } sum }
        longest_range { let mut sum = 0; for i in (0..=usize::MAX).rev().take((a & 3) as usize) { sum += i as i64; } sum }
        huge_step { let mut sum = 0; for i in (0..9).step_by(b as usize) { sum += i + 1; } sum }
        huge_skip { (0..9).skip(a as usize).take(b as usize).sum() }
    }
}
