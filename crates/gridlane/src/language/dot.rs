//! The dot product of bytes that are packed in words.

use gridlane_macros::builtin;

use super::number::Int;

/// A word of four bytes. Those of a `u32` are unsigned, and those of an `i32` are signed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a word of four bytes",
    note = "pass a `u32` for unsigned bytes, or an `i32` for signed ones"
)]
pub trait PackedBytes: Int {
    #[doc(hidden)]
    fn __bytes(self) -> [i32; 4];
}

impl PackedBytes for u32 {
    fn __bytes(self) -> [i32; 4] {
        self.to_le_bytes().map(i32::from)
    }
}

impl PackedBytes for i32 {
    fn __bytes(self) -> [i32; 4] {
        self.to_le_bytes().map(|byte| byte.cast_signed().into())
    }
}

/// `sum` plus the products of the four bytes of `a` with those of `b`. It wraps, and never saturates.
#[builtin]
pub fn packed_dot<A: PackedBytes, B: PackedBytes>(a: A, b: B, sum: i32) -> i32 {
    let products = a.__bytes().into_iter().zip(b.__bytes());
    products.fold(sum, |sum, (a, b)| sum.wrapping_add(a * b))
}
