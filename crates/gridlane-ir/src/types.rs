//! Scalar types, and how their values are held in a `u64`.

use alloc::format;
use core::fmt;

/// The type of a value.
///
/// Wherever a value travels as a `u64` (constants, scalar arguments, fault details), its bits are
/// the low ones and the rest are zero, for signed types too. `false` is 0 and `true` is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is the Rust type of the same name")]
pub enum Ty {
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// 64 bits on every host.
    Isize,
    U8,
    U16,
    U32,
    U64,
    /// 64 bits on every host.
    Usize,
    /// Arithmetic is that of `f32`, rounded to this type after each operation.
    F16,
    /// Arithmetic is that of `f32`, rounded to this type after each operation.
    BF16,
    F32,
    F64,
}

impl Ty {
    /// Bytes that one value takes in memory.
    pub const fn bytes(self) -> u32 {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::Isize | Self::Usize | Self::F64 => 8,
        }
    }

    /// Bits that carry the value: 1 for `Bool`.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            _ => self.bytes() * 8,
        }
    }

    /// The value with every bit set.
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(
            self,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::Isize
        )
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned(self) -> bool {
        matches!(
            self,
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::Usize
        )
    }

    /// Whether this is an integer type; `Bool` is not.
    pub const fn is_int(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is one of the two 16-bit floating-point types.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Reads `bits` as a two's complement number of this width.
    pub const fn sign_extend(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        ((bits << unused) as i64) >> unused
    }

    /// The number that `bits` stands for, if this is a float type; exact.
    pub fn decode_float(self, bits: u64) -> f64 {
        match self {
            Self::F16 => half::f16::from_bits(bits as u16).to_f64(),
            Self::BF16 => half::bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The bits of `number` in this float type. The 16-bit types round through `f32`.
    pub fn encode_float(self, number: f64) -> u64 {
        match self {
            Self::F16 => half::f16::from_f32(number as f32).to_bits().into(),
            Self::BF16 => half::bf16::from_f32(number as f32).to_bits().into(),
            Self::F32 => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
