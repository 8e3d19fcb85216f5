// The driver cannot see through `params.zero`, so it assumes nothing about this number. It is added,
// since two exclusive ors would cancel.
fn f32_of(bits: u32) -> f32 { return bitcast<f32>(bits + params.zero); }

fn f64_of(bits: u64) -> f64 { return bitcast<f64>(bits + u64(params.zero)); }

// Keeps the driver from merging the operation that made `x` with those that use it.
fn exact_f32(x: f32) -> f32 { return f32_of(bitcast<u32>(x)); }

// Keeps the driver from merging the operation that made `x` with those that use it.
fn exact_f64(x: f64) -> f64 { return f64_of(bitcast<u64>(x)); }

// Keeps the driver from finding that `x` is the other operand, as in `x - x`.
fn apart_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ params.zero); }

// Keeps the driver from finding that `x` is the other operand, as in `x - x`.
fn apart_f64(x: f64) -> f64 { return bitcast<f64>(bitcast<u64>(x) ^ u64(params.zero)); }

fn neg_f32(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ (params.zero + 0x80000000u)); }

fn neg_f64(x: f64) -> f64 {
    return bitcast<f64>(bitcast<u64>(x) ^ (u64(params.zero) + 0x8000000000000000lu));
}

// A GPU multiplies by the reciprocal, which is flushed to zero if `b` is above 2^126.
fn div_f32(a: f32, b: f32) -> f32 {
    let scale = select(1.0, 0.25, size_f32(b) > 0x7e800000);
    return exact_f32(exact_f32(a * scale) / apart_f32(b * scale));
}

// The bits without the sign. The mask is hidden, or a test of them could become one of the float.
fn size_f32(x: f32) -> i32 { return i32(bitcast<u32>(x) & (params.zero + 0x7fffffffu)); }

// The bits without the sign. The mask is hidden, or a test of them could become one of the float.
fn size_f64(x: f64) -> i64 {
    return i64(bitcast<u64>(x) & (u64(params.zero) + 0x7ffffffffffffffflu));
}

// An integer that is ordered as the float is. Both zeros are 0, and NaNs lie beyond the infinities.
fn order_f32(x: f32) -> i32 { return select(size_f32(x), 0 - size_f32(x), bitcast<i32>(x) < 0); }

// An integer that is ordered as the float is. Both zeros are 0, and NaNs lie beyond the infinities.
fn order_f64(x: f64) -> i64 { return select(size_f64(x), 0 - size_f64(x), bitcast<i64>(x) < 0); }

const infinite_f32 = 0x7f800000i;

const infinite_f64 = 0x7ff0000000000000li;

fn times_sign_f32(x: f32, other: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ (bitcast<u32>(other) & 0x80000000u));
}

fn times_sign_f64(x: f64, other: f64) -> f64 {
    return bitcast<f64>(bitcast<u64>(x) ^ (bitcast<u64>(other) & 0x8000000000000000lu));
}

fn trunc_f32(x: f32) -> f32 { return exact_f32(trunc(x)); }

// Lavapipe's own rounding leaves doubles above 2^24 as they are.
fn trunc_f64(x: f64) -> f64 {
    let bits = bitcast<u64>(x);
    let exponent = i32((high(bits) >> 20u) & 0x7ffu) - 1023;
    let fraction = 0xffffffffffffflu >> u32(clamp(exponent, 0, 52));
    return f64_of(bits & select(~fraction, 0x8000000000000000lu, exponent < 0));
}

fn floor_f64(x: f64) -> f64 {
    let whole = trunc_f64(x);
    return exact_f64(select(whole, whole - 1.0, x < whole));
}

fn ceil_f64(x: f64) -> f64 { return times_sign_f64(floor_f64(times_sign_f64(x, -1.0)), -1.0); }

fn round_even_f64(x: f64) -> f64 {
    let size = times_sign_f64(x, x);
    let near = exact_f64(exact_f64(size + 0x1p52) - 0x1p52);
    return times_sign_f64(select(size, near, size < 0x1p52), x);
}

// Rounded to half its digits, so that products of halves are exact.
fn upper_half_f32(x: f32) -> f32 { return f32_of((bitcast<u32>(x) + 0x800u) & 0xfffff000u); }

// Rounded to half its digits, so that products of halves are exact.
fn upper_half_f64(x: f64) -> f64 {
    return f64_of((bitcast<u64>(x) + 0x4000000lu) & 0xfffffffff8000000lu);
}

// Of the two floats around `sum.x + sum.y`, the one whose last digit is odd.
fn round_to_odd_f32(sum: vec2<f32>) -> f32 {
    let bits = bitcast<u32>(sum.x);
    let odd = (bits - ((bits ^ bitcast<u32>(sum.y)) >> 31u)) | 1u;
    return f32_of(select(odd, bits, sum.y == 0.0));
}

// Of the two floats around `sum.x + sum.y`, the one whose last digit is odd.
fn round_to_odd_f64(sum: vec2<f64>) -> f64 {
    let bits = bitcast<u64>(sum.x);
    let odd = (bits - ((bits ^ bitcast<u64>(sum.y)) >> 63u)) | 1lu;
    return f64_of(select(odd, bits, sum.y == 0.0));
}

const huge_f32 = 0x1p124f;

const huge_f64 = 0x1p1020lf;

// Below this, the error of a product may underflow.
const tiny_f32 = 0x1p-78f;

// Below this, the error of a product may underflow.
const tiny_f64 = 0x1p-916lf;

const lift_f32 = 0x1p72f;

const lift_f64 = 0x1p159lf;

// WGSL lets a conversion round either way, and SwiftShader does so from 2^31 up. This rounds only in its sum.
fn u32_to_f32(a: u32) -> f32 {
    return f32(a >> 16u) * 0x1p16f + f32(a & 0xffffu);
}

fn u64_to_f32(a: U64) -> f32 {
    let extra = 32u - countLeadingZeros(high(a));
    let top = shr_u64(a, extra);
    let lost = !eq_u64(shl_u64(top, extra), a);
    return u32_to_f32(low(top) | u32(lost)) * bitcast<f32>((127u + extra) << 23u);
}

fn u64_to_f64(a: U64) -> f64 { return f64(high(a)) * 4294967296.0 + f64(low(a)); }

// An integer that sorts as the float does.
fn f32_to_rank(x: f32) -> i32 { return bitcast<i32>(x) ^ ((bitcast<i32>(x) >> 31u) & 0x7fffffff); }

fn rank_to_f32(rank: i32) -> f32 { return bitcast<f32>(rank ^ ((rank >> 31u) & 0x7fffffff)); }

fn bf16_to_f32(bits: u32) -> f32 { return f32_of(bits << 16u); }

fn f32_to_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits + 0x7fffu + ((bits >> 16u) & 1u), bits | 0x400000u, is_nan_f32(x)) >> 16u;
}

fn f16_to_f32(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return f32_of(select(subnormal, normal, size >= 0x400u) | ((bits & 0x8000u) << 16u));
}

fn f32_to_f16(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    let normal = min((size - 0x37fff001u + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(f32_of(min(size, 0x38800000u)) * 0x1p24f));
    let number = select(subnormal, normal, size >= 0x38800000u);
    return select(number, 0x7e00u, is_nan_f32(x)) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}
