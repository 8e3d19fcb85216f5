fn high_product(a: u32, b: u32) -> u32 {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

// Flipping the top bit of an unsigned byte makes it a signed one that is 128 less.
fn mixed_dot(a: u32, b: i32) -> i32 {
    return dot4I8Packed(a ^ 0x80808080u, u32(b)) - dot4I8Packed(0x80808080u, u32(b));
}

// Constants that overflow would be an error outside a function.
fn wrapping_sum(a: i32, b: i32) -> i32 { return a + b; }

fn wrap_i8(a: i32) -> i32 { return (a << 24u) >> 24u; }

fn wrap_i16(a: i32) -> i32 { return (a << 16u) >> 16u; }

fn sign_extend(a: i32) -> U64 { return from_words(u32(a), u32(a >> 31u)); }

fn words(a: U64) -> vec2<u32> { return vec2(low(a), high(a)); }

// All ones if `a` is negative, else zero.
fn sign_mask(a: U64) -> U64 { return sign_extend(i32(high(a)) >> 31u); }

fn negate_if(a: U64, mask: U64) -> U64 { return sub_u64(a ^ mask, mask); }

fn abs_i64(a: U64) -> U64 { return negate_if(a, sign_mask(a)); }

fn lt_i64(a: U64, b: U64) -> bool {
    let top = from_words(0u, 0x80000000u);
    return lt_u64(a ^ top, b ^ top);
}

fn shr_i64(a: U64, amount: u32) -> U64 { return shr_u64(a ^ sign_mask(a), amount) ^ sign_mask(a); }

fn div_i64(a: U64, b: U64) -> U64 {
    return negate_if(div_u64(abs_i64(a), abs_i64(b)), sign_mask(a ^ b));
}

fn rem_i64(a: U64, b: U64) -> U64 { return negate_if(rem_u64(abs_i64(a), abs_i64(b)), sign_mask(a)); }

fn count_ones_u64(a: U64) -> u32 { return countOneBits(low(a)) + countOneBits(high(a)); }

fn leading_zeros_u64(a: U64) -> u32 {
    return countLeadingZeros(high(a)) + select(0u, countLeadingZeros(low(a)), high(a) == 0u);
}

fn trailing_zeros_u64(a: U64) -> u32 {
    return countTrailingZeros(low(a)) + select(0u, countTrailingZeros(high(a)), low(a) == 0u);
}

fn reverse_bits_u64(a: U64) -> U64 { return from_words(reverseBits(high(a)), reverseBits(low(a))); }
