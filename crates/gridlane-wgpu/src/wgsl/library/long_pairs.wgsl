// A 64-bit integer, low word first.
alias U64 = vec2<u32>;

fn from_words(low_word: u32, high_word: u32) -> U64 { return vec2(low_word, high_word); }

fn low(a: U64) -> u32 { return a.x; }

fn high(a: U64) -> u32 { return a.y; }

fn eq_u64(a: U64, b: U64) -> bool { return all(a == b); }

fn lt_u64(a: U64, b: U64) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn add_u64(a: U64, b: U64) -> U64 { return a + b + vec2(0u, u32(a.x + b.x < a.x)); }

fn sub_u64(a: U64, b: U64) -> U64 { return a - b - vec2(0u, u32(a.x < b.x)); }

fn mul_u64(a: U64, b: U64) -> U64 {
    return vec2(a.x * b.x, high_product(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn shl_u64(a: U64, amount: u32) -> U64 {
    let bits = amount & 31u;
    let near = vec2(a.x << bits, (a.y << bits) | ((a.x >> 1u) >> (31u - bits)));
    return select(near, vec2(0u, near.x), amount >= 32u);
}

fn shr_u64(a: U64, amount: u32) -> U64 {
    let bits = amount & 31u;
    let near = vec2((a.x >> bits) | ((a.y << 1u) << (31u - bits)), a.y >> bits);
    return select(near, vec2(near.y, 0u), amount >= 32u);
}

// The quotient, then the remainder.
fn long_division(a: U64, b: U64) -> vec4<u32> {
    if (a.y | b.y) == 0u || all(b == vec2(0u)) {
        return vec4(a.x / b.x, a.y, a.x % b.x, 0u);
    }
    var quotient = vec2(0u);
    var rest = a;
    for (var bit = i32(leading_zeros_u64(b)) - i32(leading_zeros_u64(a)); bit >= 0; bit--) {
        let multiple = shl_u64(b, u32(bit));
        let goes = !lt_u64(rest, multiple);
        rest = select(rest, sub_u64(rest, multiple), goes);
        quotient = shl_u64(quotient, 1u) | vec2(u32(goes), 0u);
    }
    return vec4(quotient, rest);
}

fn div_u64(a: U64, b: U64) -> U64 { return long_division(a, b).xy; }

fn rem_u64(a: U64, b: U64) -> U64 { return long_division(a, b).zw; }
