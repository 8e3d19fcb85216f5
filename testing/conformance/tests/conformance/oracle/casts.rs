//! `as` between every two types, `From`, and the types that literals take.

use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::harness::pairs;
use super::tolerances;

on_every_device!(
    from_integers,
    from_floats,
    from_doubles,
    to_doubles,
    literals_take_their_types_as_in_rust
);

/// All NaNs are alike.
#[device]
fn bits_of<F: Float>(x: F) -> i64 {
    if x.is_nan() { -1 } else { x.to_bits().to_i64() }
}

/// Each function makes a value, and casts it to every type but `f64`, which some devices lack.
macro_rules! to_every_type {
    ($a:ident: $input:ty; $($name:ident $value:tt)*) => {
        functions! {
            fn($a, b, c: $input) -> [i64; 11];
            $($name {
                let x = $value;
                [
                    x as u8 as i64, x as i8 as i64, x as u16 as i64, x as i16 as i64,
                    x as u32 as i64, x as i32 as i64, x as u64 as i64, x as i64,
                    bits_of(x as f32), bits_of(x.cast::<f16>()), bits_of(x.cast::<bf16>()),
                ]
            })*
        }
    };
}

mod integers {
    use super::*;

    to_every_type! {
        a: i64;
        from_u8 { a as u8 }
        from_i8 { a as i8 }
        from_u16 { a as u16 }
        from_i16 { a as i16 }
        from_u32 { a as u32 }
        from_i32 { a as i32 }
        from_u64 { a as u64 }
        from_i64 { a }
    }
}

/// Around each power of two, and around the ties in rounding to each float's precision.
fn integer_edges() -> Vec<[i64; 3]> {
    let powers = (0..64).map(|bit| 1i64 << bit);
    let ties = powers.flat_map(|power| [63, 8, 11, 24, 53].map(|digits| power + (power >> digits)));
    ties.flat_map(|tie| [[tie - 1; 3], [tie; 3], [tie + 1; 3], [-tie; 3]])
        .collect()
}

fn from_integers(client: &Client) {
    integers::group().check(client, &integer_edges(), 0);
}

mod floats {
    use super::*;

    to_every_type! {
        a: f32;
        from_f32 { a }
        from_f16 { f16::from_f32(a).to_f32() }
        from_bf16 { f32::from(bf16::from_f32(a)) }
        from_one_half_type_to_the_other { (f16::from_f32(a) + f16::ONE).cast::<bf16>().to_f32() }
    }
}

/// Around the ends of each type's range.
fn float_edges<F: Float>() -> Vec<[F; 3]> {
    let limits = [
        7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128, -14, -24, -25, -126, -149, -150,
    ]
    .map(|power| 2f64.powi(power));
    let around = |x: f64| {
        [
            x,
            x - 1.0,
            x - 0.5,
            x.next_down(),
            x.next_up(),
            (x as f32).next_down().into(),
        ]
    };
    let others = [
        0.0,
        0.1,
        0.5,
        0.99,
        1.5,
        2.9,
        65_504.0,
        65_519.9,
        65_520.0,
        2049.0,
        257.0,
        1e300,
        f64::INFINITY,
        f64::NAN,
    ];
    let values = limits
        .into_iter()
        .flat_map(around)
        .chain(others)
        .map(F::from_f64);
    values.flat_map(|a| [[a; 3], [-a; 3]]).collect()
}

fn from_floats(client: &Client) {
    let mut group = floats::group();
    group.is_tolerable = tolerances::of_casts;
    group.check(client, &float_edges(), 0);
}

mod doubles {
    use super::*;

    to_every_type! {
        a: f64;
        from_f64 { a }
        widened_again { a as f32 as f64 + f16::from_f32(a as f32).to_f64() }
    }
}

fn from_doubles(client: &Client) {
    let mut group = doubles::group();
    group.is_tolerable = tolerances::of_casts;
    group.check(client, &float_edges(), 0);
}

mod widened {
    use super::*;

    functions! {
        fn(a, b, c: i64) -> f64;

        from_narrow_integers { a as u8 as f64 * 1e9 + a as i8 as f64 * 1e6 + a as u16 as f64 + a as i16 as f64 * (1.0 / 65_536.0) }
        from_u32 { f64::from(a as u32) }
        from_i32 { a as i32 as f64 }
        from_u64 { a as u64 as f64 }
        from_i64 { a as f64 }
        from_f32 { a as f32 as f64 }
        from_bf16 { a.cast::<bf16>().to_f64() }
        literals_default_to_f64 { let mut x = 0.1; if a > 0 { x += 0.2; } x as f32 as f64 + (x * 1e17) as i64 as f64 }
        literal_inferred_from_a_later_operand { let x = 0.1; let y = x * 3.0; y as f64 + (x + (a & 1) as f32) as f64 }
        bytes { f64::from_le_bytes((a as f64).to_be_bytes()).is_subnormal() as u8 as f64 }
    }
}

fn to_doubles(client: &Client) {
    widened::group().check(client, &integer_edges(), 0);
}

fn literals_take_their_types_as_in_rust(client: &Client) {
    let edges = [
        0,
        1,
        2,
        3,
        65,
        127,
        200,
        -1,
        -7,
        1 << 31,
        i64::MAX,
        i64::MIN,
    ];
    literals::group().check(client, &pairs(&edges), 0);
}

mod literals {
    use super::*;

    type Byte = u8;

    #[device]
    fn take_byte(x: u8) -> i64 {
        x.into()
    }

    functions! {
        fn(a, b, c: i64) -> i64;

        default_to_i32 { let mut x = 1; for _ in 0..a & 63 { x *= 2; } x as i64 }
        inferred_from_a_later_call { let mut x = 200; if a > 0 { x += 100; } let wide = x as i64; wide + take_byte(x) }
        inferred_through_an_array { let mut all = [250, 3]; all[0] += all[1] * 2; all[1] = a as u8; all[0] as i64 }
        inferred_through_an_option { let mut found = None; if a > 0 { found = Some(255); } take_byte(found.unwrap_or(7) + b as u8) }
        inferred_for_a_range { let mut sum = 0; for i in 120..125 { sum += (i + i) as i64; let _: i8 = i; } sum }
        shifted_one_keeps_its_type { (1 << (a & 63)) as i64 + (1 << (b & 63)) }
        shift_amount_has_its_own { ((a as u8) << 7 >> 3u64) as i64 + (b >> 63) }
        under_a_cast { 4_000_000_000 as u32 as i64 + !0 as u8 as i64 + -1 as i8 as i64 + 16_777_217 as f32 as i64 }
        float_under_a_cast { bits_of(0.1 as f32) ^ bits_of((1.0 / 3.0) as f32) ^ 300.7 as u8 as i64 ^ -2.9 as i64 }
        rounded_once { bits_of(1.000_000_059_604_644_775_390_625_01_f32) ^ bits_of(1.000_000_059_604_644_775_390_625_01 as f32) << 1 }
        least_values { [-128i8 as i64, -2_147_483_648i32 as i64, -9_223_372_036_854_775_808, 0xffff_ffff_ffff_ffff_u64 as i64][(a & 3) as usize] }
        radixes_and_suffixes { 0b1010 + 0o17 + 0xfe + 1_0_i64 + 2f32 as i64 + 1e3 as i64 + b'\n' as i64 + a }
        negative_zero { bits_of(-0.0f32) ^ bits_of(a as f32 * -0.0) >> 1 }
        chars { let letter = a as u8 as char; (letter >= 'A' && letter != 'é') as i64 + letter as i64 + '\u{10ffff}' as u16 as i64 }
        bools { let (p, q) = (a > 0, b > 0); (p & q) as i64 + 2 * (p | q) as i64 + 4 * (p ^ !q) as i64 + 8 * (p < q) as i64 + 16 * (p >= q) as i64 }
        bool_assignments { let mut p = a > 0; p &= b > 0; p ^= c > 0; p |= a == -7; i64::from(p) + f32::from(p) as i64 }
        lossless_from { i64::from(a as i8) + i64::from(u32::from(b as u16)) + f32::from(c as u16) as i64 }
        lossless_into { let (x, y): (i16, f32) = ((a as u8).into(), (b as i16).into()); x as i64 + y as i64 }
        to_an_alias_or_an_inferred_type { (a as Byte) as i64 + take_byte(b as _) }
        to_and_from_bytes { u32::from_be_bytes((a as u32).to_le_bytes()) as i64 + i16::from_le_bytes([b as u8, c as u8]) as i64 }
        float_bytes { f32::from_le_bytes((a as f32).to_le_bytes()).to_bits() as i64 + (b as f32).to_be_bytes()[0] as i64 }
        subnormals { f32::from_bits(a as u32).is_subnormal() as i64 }
        methods_of_the_half_types { let (x, y) = (f16::from_bits(a as u16), bf16::from_bits(b as u16)); bits_of(x.max(f16::ONE)) ^ bits_of(y.min(bf16::ONE).signum()) ^ (-x).to_bits() as i64 & 0x8000 }
        standard_constants { bits_of(std::f32::consts::TAU) ^ u16::MAX as i64 ^ size_of::<(u8, u32)>() as i64 ^ f64::MANTISSA_DIGITS as i64 }
    }
}
