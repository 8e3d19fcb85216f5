//! Products of floats, kept as a 64-bit mantissa and an exponent of their own.
//!
//! No order of multiplying makes a product accurate, since each step's rounding reaches the result in
//! full, and some orders overflow on the way. Integers give the digits and the range on every device.

use gridlane::prelude::*;

use crate::Number;
use crate::reduce::Reduction;

/// The factors that have no mantissa. A NaN is both, as their product is.
const ZERO: u32 = 1;
const INFINITE: u32 = 2;

/// `mantissa / 2⁶³ × 2^exponent`, with the mantissa's top bit set, unless it has `specials`.
#[derive(Clone, Copy, DeviceType, Element)]
#[repr(C)]
pub(crate) struct Scaled {
    mantissa: u64,
    exponent: i64,
    sign: u32,
    specials: u32,
}

/// The bits of a float's fraction, and its exponent's bias.
#[device]
fn format<A: Number>() -> (u32, u32) {
    if size_of::<A>() == 4 {
        (23, 127)
    } else {
        (52, 1023)
    }
}

/// `A` is `f32` or `f64`, and `K` the integer of its width.
#[device]
fn unpack<A: Number, K: Int>(x: A) -> Scaled {
    let (digits, bias) = format::<A>();
    let bits = if size_of::<A>() == 4 {
        x.to_f32().to_bits().cast::<K>()
    } else {
        x.to_f64().to_bits().cast::<K>()
    };
    let (size, infinity) = (bits & (K::MAX >> 1u32), K::from_u32(2 * bias + 1) << digits);
    // A subnormal has the least normal's exponent, and no leading 1.
    let field = (size >> digits).max(K::ONE);
    let mantissa = size - ((field - K::ONE) << digits);
    let zeros = (mantissa | K::ONE).leading_zeros();
    let is_zero = (size == K::ZERO) | (size > infinity);
    Scaled {
        mantissa: (mantissa << zeros).to_u64() << (64 - K::BITS),
        exponent: (field.to_i32() + (K::BITS - 1 - digits) as i32 - (bias + zeros) as i32) as i64,
        sign: (bits >> (K::BITS - 1)).to_u32(),
        specials: (is_zero as u32 * ZERO) | ((size >= infinity) as u32 * INFINITE),
    }
}

#[device]
fn times(a: Scaled, b: Scaled) -> Scaled {
    let halves = |x: u64| (x >> 32, x & 0xffff_ffff);
    let ((a_high, a_low), (b_high, b_low)) = (halves(a.mantissa), halves(b.mantissa));
    let high = a_high * b_high + ((a_high * b_low) >> 32) + ((a_low * b_high) >> 32);
    let carry = high >> 63;
    Scaled {
        mantissa: if carry == 0 { high << 1 } else { high },
        exponent: a.exponent + b.exponent + carry as i64,
        sign: a.sign ^ b.sign,
        specials: a.specials | b.specials,
    }
}

/// The nearest float, with ties to even. It is built from bits, so no driver can flush or regroup it.
#[device]
fn pack<A: Number>(x: Scaled) -> A {
    let (digits, bias) = format::<A>();
    let infinity = ((2 * bias + 1) as u64) << digits;
    let field = (x.exponent + bias as i64).min(2 * bias as i64 + 1);
    let dropped = 63 - digits + (1 - field).clamp(0, 64) as u32;
    let mut size = 0;
    if dropped <= 64 {
        let (kept, rest) = (
            x.mantissa >> 1 >> (dropped - 1),
            x.mantissa << (64 - dropped),
        );
        let rounded = kept + ((rest | (kept & 1)) > 1 << 63) as u64;
        // The leading 1, and any carry out of the mantissa, add to the exponent.
        size = ((((field.max(1) - 1) as u64) << digits) + rounded).min(infinity);
    }
    let size = match x.specials {
        0 => size,
        ZERO => 0,
        INFINITE => infinity,
        _ => infinity | (1 << (digits - 1)),
    };
    if size_of::<A>() == 4 {
        f32::from_bits(size as u32 | (x.sign << 31)).cast::<A>()
    } else {
        f64::from_bits(size | ((x.sign as u64) << 63)).cast::<A>()
    }
}

/// `T` is a float.
pub(crate) fn product<T: Number>() -> Reduction<T, Scaled, T> {
    Reduction {
        identity: Scaled {
            mantissa: 1 << 63,
            exponent: 0,
            sign: 0,
            specials: 0,
        },
        enter: device_fn!(|x: T| unpack::<T::Wide, T::Key>(x.cast::<T::Wide>())),
        combine: device_fn!(|a: Scaled, b: Scaled| times(a, b)),
        leave: device_fn!(|x: Scaled| pack::<T::Wide>(x).cast::<T>()),
    }
}
