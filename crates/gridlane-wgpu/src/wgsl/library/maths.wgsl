fn power_of_two(exponent: i32) -> f32 { return f32_of(u32(exponent + 127) << 23u); }

// `e^x` is `2^twos * (1 + excess)`.
struct Exponential { twos: i32, excess: f32 }

fn exponential(x: f32) -> Exponential {
    let twos = round(x * 1.442695041);
    let r = exact_f32(x - twos * 0.693359375) + twos * 2.121944401e-4;
    let tail = ((r * (1.0 / 5040) + 1.0 / 720) * r + 1.0 / 120) * r + 1.0 / 24;
    return Exponential(i32(twos), r + (r * r) * ((tail * r + 1.0 / 6) * r + 0.5));
}

fn exp_f32(x: f32) -> f32 {
    let e = exponential(clamp(x, -104.0, 89.0));
    let most = exact_f32(exact_f32(1.0 + e.excess) * power_of_two(e.twos >> 1u));
    return select(most * power_of_two(e.twos - (e.twos >> 1u)), x, is_nan_f32(x));
}

fn exp_m1_f32(x: f32) -> f32 {
    let e = exponential(clamp(x, -18.0, 89.0));
    let halved = power_of_two(e.twos - 1);
    let far = exact_f32(e.excess * halved + exact_f32(halved - 0.5)) * 2.0;
    return select(select(far, e.excess, e.twos == 0), x, is_nan_f32(x) | (size_f32(x) == 0));
}

fn tanh_f32(x: f32) -> f32 {
    let e = exponential(2.0 * min(abs(x), 10.0));
    let power = power_of_two(e.twos);
    let m1 = exact_f32(e.excess * power + exact_f32(power - 1.0));
    let size = select(m1 / (m1 + 2.0), 1.0, abs(x) > 9.01);
    return select(times_sign_f32(size, x), x, is_nan_f32(x));
}

fn ln_f32(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    let is_subnormal = bits < 0x800000u;
    // Counted from the square root of a half, so that the mantissa is near 1.
    let above = select(bits, bitcast<u32>(f32(bits)), is_subnormal) - 0x3f3504f3u;
    let twos = f32((i32(above) >> 23u) - select(0, 149, is_subnormal));
    let f = exact_f32(bitcast<f32>((above & 0x7fffffu) + 0x3f3504f3u) - 1.0);
    let s = f / (2.0 + f);
    let z = s * s;
    let series = (((z * (2.0 / 9) + 2.0 / 7) * z + 2.0 / 5) * z + 2.0 / 3) * z;
    let near = exact_f32(f - s * exact_f32(f - series));
    let usual = twos * 0.693359375 + exact_f32(near - twos * 2.121944401e-4);
    let undefined = select(0x7fc00000u, 0xff800000u, (bits << 1u) == 0u);
    let unusual = f32_of(select(undefined, bits, bits == 0x7f800000u));
    return select(unusual, usual, bits - 1u < 0x7f7fffffu);
}

// So many right angles, modulo 4, and `rest` radians.
struct Angle { quarters: u32, rest: f32 }

// The bits of 2/π, after a word of zeros.
const two_over_pi = array(
    0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
);

fn bits_of_two_over_pi(first: u32) -> u32 {
    let next = two_over_pi[first / 32u + 1u] >> 1u;
    return (two_over_pi[first / 32u] << (first % 32u)) | (next >> (31u - first % 32u));
}

fn angle_of(size: f32) -> Angle {
    if !is_finite_f32(size) {
        return Angle(0u, f32_of(0x7fc00000u));
    }
    if size < 6000.0 {
        // π/2 in pieces that are short enough for exact products.
        let k = round(size * 0.6366197724);
        let near = exact_f32(exact_f32(size - k * 0x1.922p0) + k * 0x1.2aep-18);
        let nearer = exact_f32(exact_f32(near + k * 0x1.deap-31) - k * 0x1.184p-44);
        return Angle(u32(k), exact_f32(nearer - k * 0x1.a62634p-58));
    }
    // Turns, as a fraction of 96 bits. Earlier bits of 2/π would add only whole turns.
    let mantissa = (bitcast<u32>(size) & 0x7fffffu) | 0x800000u;
    let first = (bitcast<u32>(size) >> 23u) - 120u;
    let w1 = bits_of_two_over_pi(first + 32u);
    let w2 = bits_of_two_over_pi(first + 64u);
    let middle = mantissa * w1 + high_product(mantissa, w2);
    let carry = u32(middle < mantissa * w1);
    let top = mantissa * bits_of_two_over_pi(first) + high_product(mantissa, w1) + carry;
    let rest = from_words((middle << 2u) | ((mantissa * w2) >> 30u), (top << 2u) | (middle >> 30u));
    return Angle((top + 0x20000000u) >> 30u, i64_to_f32(rest) * (1.5707963267949 * 0x1p-64));
}

// The sine of `angle` and `more` right angles.
fn sine(angle: Angle, more: u32) -> f32 {
    let r = angle.rest;
    let z = r * r;
    let odd = r + (r * z) * (((z * (1.0 / 362880) - 1.0 / 5040) * z + 1.0 / 120) * z - 1.0 / 6);
    let tail = ((1.0 / 40320 - z * (1.0 / 3628800)) * z - 1.0 / 720) * z + 1.0 / 24;
    let quarters = angle.quarters + more;
    let size = select(odd, 1.0 + z * (tail * z - 0.5), (quarters & 1u) != 0u);
    return bitcast<f32>(bitcast<u32>(size) ^ ((quarters & 2u) << 30u));
}

fn sin_f32(x: f32) -> f32 { return times_sign_f32(sine(angle_of(abs(x)), 0u), x); }

fn cos_f32(x: f32) -> f32 { return sine(angle_of(abs(x)), 1u); }

fn tan_f32(x: f32) -> f32 {
    let angle = angle_of(abs(x));
    return times_sign_f32(sine(angle, 0u) / sine(angle, 1u), x);
}

// Long division of the mantissas, since a GPU's `/` is not exact enough to build on.
fn rem_f32(x: f32, y: f32) -> f32 {
    let sizes = bitcast<vec2<u32>>(vec2(x, y)) & vec2(0x7fffffffu);
    let twos = max(sizes >> vec2(23u), vec2(1u)) - 1u;
    let mantissas = sizes - (twos << vec2(23u));
    let divisor = max(mantissas.y, 1u);
    var rest = mantissas.x % divisor;
    for (var left = i32(twos.x) - i32(twos.y); left > 0; left -= 8) {
        rest = (rest << u32(min(left, 8))) % divisor;
    }
    let shift = min(countLeadingZeros(rest) - 8u, twos.y);
    let size = select((rest << shift) + ((twos.y - shift) << 23u), 0u, rest == 0u);
    let bits = select(size, sizes.x, sizes.x < sizes.y) | (bitcast<u32>(x) & 0x80000000u);
    return f32_of(select(0x7fc00000u, bits, is_finite_f32(x) & (sizes.y - 1u < 0x7f800000u)));
}

fn rem_f64(x: f64, y: f64) -> f64 {
    let sizes = vec2(bitcast<u64>(x), bitcast<u64>(y)) & vec2(0x7ffffffffffffffflu);
    let twos = max(vec2(high(sizes.x), high(sizes.y)) >> vec2(20u), vec2(1u)) - 1u;
    let mantissas = sizes - (vec2<u64>(twos) << vec2(52u));
    let divisor = max(mantissas.y, 1lu);
    var rest = mantissas.x % divisor;
    for (var left = i32(twos.x) - i32(twos.y); left > 0; left -= 11) {
        rest = (rest << u32(min(left, 11))) % divisor;
    }
    let shift = min(leading_zeros_u64(rest) - 11u, twos.y);
    let size = select((rest << shift) + (u64(twos.y - shift) << 52u), 0lu, rest == 0lu);
    let bits = select(size, sizes.x, sizes.x < sizes.y) | (bitcast<u64>(x) & 0x8000000000000000lu);
    let is_defined = is_finite_f64(x) & (sizes.y - 1lu < 0x7ff0000000000000lu);
    return f64_of(select(0x7ff8000000000000lu, bits, is_defined));
}
