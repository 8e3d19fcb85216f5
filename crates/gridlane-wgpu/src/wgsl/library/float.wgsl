fn abs_FLOAT(x: FLOAT) -> FLOAT { return bitcast<FLOAT>(size_FLOAT(x)); }

fn is_nan_FLOAT(x: FLOAT) -> bool { return size_FLOAT(x) > infinite_FLOAT; }

fn is_finite_FLOAT(x: FLOAT) -> bool { return size_FLOAT(x) < infinite_FLOAT; }

fn are_ordered_FLOAT(a: FLOAT, b: FLOAT) -> bool {
    return max(size_FLOAT(a), size_FLOAT(b)) <= infinite_FLOAT;
}

fn eq_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (order_FLOAT(a) == order_FLOAT(b)) & !is_nan_FLOAT(a); }

fn lt_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (order_FLOAT(a) < order_FLOAT(b)) & are_ordered_FLOAT(a, b); }

fn le_FLOAT(a: FLOAT, b: FLOAT) -> bool { return (order_FLOAT(a) <= order_FLOAT(b)) & are_ordered_FLOAT(a, b); }

fn min_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return select(a, b, lt_FLOAT(b, a) | is_nan_FLOAT(a)); }

fn max_FLOAT(a: FLOAT, b: FLOAT) -> FLOAT { return select(a, b, lt_FLOAT(a, b) | is_nan_FLOAT(a)); }

// Ties go away from zero.
fn round_FLOAT(x: FLOAT) -> FLOAT {
    let whole = trunc_FLOAT(abs(x));
    return times_sign_FLOAT(select(whole, whole + 1.0, abs(x) - whole >= 0.5), x);
}

fn FLOAT_to_i32(x: FLOAT) -> i32 {
    return select(select(i32(x), 0x7fffffff, le_FLOAT(2147483648.0, x)), 0, is_nan_FLOAT(x));
}

fn FLOAT_to_u32(x: FLOAT) -> u32 {
    return select(select(u32(x), 0xffffffffu, le_FLOAT(4294967296.0, x)), 0u, is_nan_FLOAT(x));
}

fn FLOAT_to_u64(x: FLOAT) -> U64 {
    let upper = trunc_FLOAT(x * 0x1p-32);
    let lower = select(FLOAT_to_u32(x - upper * 0x1p32), 0xffffffffu, le_FLOAT(0x1p64, x));
    return from_words(select(0u, lower, lt_FLOAT(0.0, x)), FLOAT_to_u32(upper));
}

fn FLOAT_to_i64(x: FLOAT) -> U64 {
    let size = select(FLOAT_to_u64(abs(x)), from_words(0xffffffffu, 0x7fffffffu), le_FLOAT(0x1p63, x));
    let limited = select(size, from_words(0u, 0x80000000u), le_FLOAT(x, -0x1p63));
    return negate_if(limited, sign_extend(-i32(lt_FLOAT(x, 0.0))));
}

fn i64_to_FLOAT(a: U64) -> FLOAT {
    let size = u64_to_FLOAT(abs_i64(a));
    return select(size, -size, i32(high(a)) < 0);
}

// The rounded sum, and its error.
fn two_sum_FLOAT(a: FLOAT, b: FLOAT) -> vec2<FLOAT> {
    let sum = exact_FLOAT(a + b);
    let part = exact_FLOAT(sum - a);
    let error = exact_FLOAT(a - exact_FLOAT(sum - part)) + exact_FLOAT(b - part);
    return vec2(sum, exact_FLOAT(error));
}

// The rounded product, and its error.
fn two_product_FLOAT(a: FLOAT, b: FLOAT) -> vec2<FLOAT> {
    let product = exact_FLOAT(a * b);
    let a1 = upper_half_FLOAT(a);
    let b1 = upper_half_FLOAT(b);
    let a2 = exact_FLOAT(a - a1);
    let b2 = exact_FLOAT(b - b1);
    let most = exact_FLOAT(exact_FLOAT(exact_FLOAT(a1 * b1 - product) + a1 * b2) + a2 * b1);
    return vec2(product, exact_FLOAT(most + a2 * b2));
}

// `a * b + c`, rounded once, which `fma` does not promise.
fn fused_FLOAT(a: FLOAT, b: FLOAT, c: FLOAT) -> FLOAT {
    let larger = select(a, b, abs(b) > abs(a));
    let smaller = select(b, a, abs(b) > abs(a));
    let plain = exact_FLOAT(a * b);
    let is_huge = max(max(abs(plain), abs(larger)), abs(c)) > huge_FLOAT;
    let is_tiny = !is_huge & (abs(plain) < tiny_FLOAT) & (abs(c) < tiny_FLOAT * lift_FLOAT);
    let down = exact_FLOAT(select(FLOAT(1.0), 0.0625, is_huge));
    let up = exact_FLOAT(select(FLOAT(1.0), lift_FLOAT, is_tiny));
    let undo = exact_FLOAT(select(select(FLOAT(1.0), 16.0, is_huge), 1.0 / lift_FLOAT, is_tiny));
    let product = two_product_FLOAT(exact_FLOAT(larger * down), exact_FLOAT(smaller * up));
    let sum = two_sum_FLOAT(product.x, exact_FLOAT(c * exact_FLOAT(down * up)));
    let rest = round_to_odd_FLOAT(two_sum_FLOAT(sum.y, product.y));
    let scaled = exact_FLOAT(select(sum.x + rest, sum.x, rest == 0.0));
    let is_usual = is_finite_FLOAT(scaled) & !(smaller == 0.0);
    let only_c = is_finite_FLOAT(a) & is_finite_FLOAT(b) & !is_finite_FLOAT(c);
    return exact_FLOAT(select(select(plain + c, c, only_c), scaled * undo, is_usual));
}
