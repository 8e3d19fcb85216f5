alias U64 = u64;

fn from_words(low_word: u32, high_word: u32) -> U64 { return (u64(high_word) << 32u) | u64(low_word); }

fn low(a: U64) -> u32 { return u32(a); }

fn high(a: U64) -> u32 { return u32(a >> 32u); }

fn eq_u64(a: U64, b: U64) -> bool { return a == b; }

fn lt_u64(a: U64, b: U64) -> bool { return a < b; }

fn sub_u64(a: U64, b: U64) -> U64 { return a - b; }

fn shl_u64(a: U64, amount: u32) -> U64 { return a << amount; }

fn shr_u64(a: U64, amount: u32) -> U64 { return a >> amount; }

fn div_u64(a: U64, b: U64) -> U64 { return a / b; }

fn rem_u64(a: U64, b: U64) -> U64 { return a % b; }
