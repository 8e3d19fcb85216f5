//! Arithmetic: for each operation and type, a plain Rust function from bits to bits.

use std::convert::identity;

use gridlane_ir::{BinaryOp, CompareOp, MathFn, MathFn2, Ty, UnaryOp};
use half::{bf16, f16};

pub(crate) type Unary = fn(u64) -> u64;
pub(crate) type Binary = fn(u64, u64) -> u64;
pub(crate) type Ternary = fn(u64, u64, u64) -> u64;

/// A type of the IR, and the Rust type that does its arithmetic.
trait Scalar {
    type Number: PartialOrd;
    fn get(bits: u64) -> Self::Number;
    fn put(number: Self::Number) -> u64;
}

macro_rules! scalars {
    ($($type:ty as $number:ty: $get:expr, $put:expr;)*) => {$(
        impl Scalar for $type {
            type Number = $number;
            fn get(bits: u64) -> $number {
                $get(bits as _)
            }
            fn put(number: $number) -> u64 {
                u64::from($put(number))
            }
        }
    )*};
}

scalars! {
    u8 as u8: identity, identity;
    u16 as u16: identity, identity;
    u32 as u32: identity, identity;
    u64 as u64: identity, identity;
    i8 as i8: u8::cast_signed, i8::cast_unsigned;
    i16 as i16: u16::cast_signed, i16::cast_unsigned;
    i32 as i32: u32::cast_signed, i32::cast_unsigned;
    i64 as i64: u64::cast_signed, i64::cast_unsigned;
    f16 as f32: |bits| f16::from_bits(bits).to_f32(), |number| f16::from_f32(number).to_bits();
    bf16 as f32: |bits| bf16::from_bits(bits).to_f32(), |number| bf16::from_f32(number).to_bits();
    f32 as f32: f32::from_bits, f32::to_bits;
    f64 as f64: f64::from_bits, f64::to_bits;
}

/// Evaluates `$int` or `$float` with `$T` standing for `$ty`. A `Bool` is the `u8` 0 or 1.
macro_rules! by_type {
    ($ty:expr, $T:ident, int => $int:expr, float => $float:expr) => {
        by_type!(@ $ty, $T,
            Ty::Bool | Ty::U8 => u8, $int; Ty::U16 => u16, $int; Ty::U32 => u32, $int; Ty::U64 | Ty::Usize => u64, $int;
            Ty::I8 => i8, $int; Ty::I16 => i16, $int; Ty::I32 => i32, $int; Ty::I64 | Ty::Isize => i64, $int;
            Ty::F16 => f16, $float; Ty::BF16 => bf16, $float; Ty::F32 => f32, $float; Ty::F64 => f64, $float;)
    };
    ($ty:expr, $T:ident => $any:expr) => {
        by_type!($ty, $T, int => $any, float => $any)
    };
    (@ $ty:expr, $T:ident, $($pattern:pat => $type:ty, $result:expr;)*) => {
        match $ty {
            $($pattern => {
                #[allow(dead_code, reason = "an arm may refuse the type")]
                type $T = $type;
                $result
            })*
        }
    };
}

/// Makes a function on bits of a function on `$T`'s numbers.
macro_rules! lift {
    ($T:ident, |$($x:ident),*| $body:expr) => {
        |$($x: u64),*| {
            $(let $x = $T::get($x);)*
            $T::put($body)
        }
    };
}

fn refused(op: impl std::fmt::Debug, ty: Ty) -> ! {
    unreachable!("the verifier refuses {op:?} on {ty}")
}

pub(crate) fn unary(op: UnaryOp, ty: Ty) -> Unary {
    match op {
        UnaryOp::Not if ty == Ty::Bool => return |a| u64::from(a == 0),
        UnaryOp::Abs if ty.is_unsigned() => return |a| a,
        _ => {}
    }
    by_type!(ty, T,
        int => match op {
            UnaryOp::Neg => lift!(T, |a| a.wrapping_neg()),
            UnaryOp::Not => lift!(T, |a| !a),
            UnaryOp::Abs => lift!(T, |a| a.max(a.wrapping_neg())),
            UnaryOp::CountOnes => lift!(T, |a| a.count_ones() as T),
            UnaryOp::LeadingZeros => lift!(T, |a| a.leading_zeros() as T),
            UnaryOp::TrailingZeros => lift!(T, |a| a.trailing_zeros() as T),
            UnaryOp::ReverseBits => lift!(T, |a| a.reverse_bits()),
            _ => refused(op, ty),
        },
        float => match op {
            // On the bits, so that a NaN keeps its payload.
            UnaryOp::Neg => |a| a ^ T::put(-0.0),
            UnaryOp::Abs => |a| a & !T::put(-0.0),
            UnaryOp::Sqrt => lift!(T, |a| a.sqrt()),
            UnaryOp::Floor => lift!(T, |a| a.floor()),
            UnaryOp::Ceil => lift!(T, |a| a.ceil()),
            UnaryOp::Trunc => lift!(T, |a| a.trunc()),
            UnaryOp::Round => lift!(T, |a| a.round()),
            UnaryOp::RoundEven => lift!(T, |a| a.round_ties_even()),
            _ => refused(op, ty),
        }
    )
}

pub(crate) fn binary(op: BinaryOp, ty: Ty) -> Binary {
    by_type!(ty, T,
        int => match op {
            BinaryOp::Add => lift!(T, |a, b| a.wrapping_add(b)),
            BinaryOp::Sub => lift!(T, |a, b| a.wrapping_sub(b)),
            BinaryOp::Mul => lift!(T, |a, b| a.wrapping_mul(b)),
            BinaryOp::Div => lift!(T, |a, b| a.checked_div(b).unwrap_or(a)),
            BinaryOp::Rem => lift!(T, |a, b| a.checked_rem(b).unwrap_or(0)),
            BinaryOp::And => lift!(T, |a, b| a & b),
            BinaryOp::Or => lift!(T, |a, b| a | b),
            BinaryOp::Xor => lift!(T, |a, b| a ^ b),
            BinaryOp::Shl => lift!(T, |a, b| a.wrapping_shl(b as u32)),
            BinaryOp::Shr => lift!(T, |a, b| a.wrapping_shr(b as u32)),
            BinaryOp::Min => lift!(T, |a, b| a.min(b)),
            BinaryOp::Max => lift!(T, |a, b| a.max(b)),
        },
        float => match op {
            BinaryOp::Add => lift!(T, |a, b| a + b),
            BinaryOp::Sub => lift!(T, |a, b| a - b),
            BinaryOp::Mul => lift!(T, |a, b| a * b),
            BinaryOp::Div => lift!(T, |a, b| a / b),
            BinaryOp::Min => lift!(T, |a, b| if b < a || a.is_nan() { b } else { a }),
            BinaryOp::Max => lift!(T, |a, b| if b > a || a.is_nan() { b } else { a }),
            _ => refused(op, ty),
        }
    )
}

pub(crate) fn compare(op: CompareOp, ty: Ty) -> Binary {
    by_type!(ty, T => match op {
        CompareOp::Eq => |a, b| u64::from(T::get(a) == T::get(b)),
        CompareOp::Ne => |a, b| u64::from(T::get(a) != T::get(b)),
        CompareOp::Lt => |a, b| u64::from(T::get(a) < T::get(b)),
        CompareOp::Le => |a, b| u64::from(T::get(a) <= T::get(b)),
        CompareOp::Gt => |a, b| u64::from(T::get(a) > T::get(b)),
        CompareOp::Ge => |a, b| u64::from(T::get(a) >= T::get(b)),
    })
}

pub(crate) fn select(cond: u64, a: u64, b: u64) -> u64 {
    if cond != 0 { a } else { b }
}

pub(crate) fn fma(ty: Ty) -> Ternary {
    by_type!(ty, T, int => refused("Fma", ty), float => lift!(T, |a, b, c| a.mul_add(b, c)))
}

pub(crate) fn dot(first: Ty, second: Ty) -> Ternary {
    fn of<A: Scalar<Number: Into<i32>>, B: Scalar<Number: Into<i32>>>(
        a: u64,
        b: u64,
        sum: u64,
    ) -> u64 {
        let product = |shift: u32| A::get(a >> shift).into() * B::get(b >> shift).into();
        let products = [0, 8, 16, 24].map(product).into_iter();
        i32::put(products.fold(i32::get(sum), i32::wrapping_add))
    }
    match (first.is_signed(), second.is_signed()) {
        (false, false) => of::<u8, u8>,
        (false, true) => of::<u8, i8>,
        (true, false) => of::<i8, u8>,
        (true, true) => of::<i8, i8>,
    }
}

pub(crate) fn cast(from: Ty, to: Ty) -> Unary {
    by_type!(from, From => by_type!(to, To => |a| To::put(From::get(a) as _)))
}

pub(crate) fn math(function: MathFn) -> Unary {
    match function {
        MathFn::Exp => lift!(f64, |a| a.exp()),
        MathFn::Exp2 => lift!(f64, |a| a.exp2()),
        MathFn::ExpM1 => lift!(f64, |a| a.exp_m1()),
        MathFn::Ln => lift!(f64, |a| a.ln()),
        MathFn::Ln1p => lift!(f64, |a| a.ln_1p()),
        MathFn::Log2 => lift!(f64, |a| a.log2()),
        MathFn::Log10 => lift!(f64, |a| a.log10()),
        MathFn::Cbrt => lift!(f64, |a| a.cbrt()),
        MathFn::Sin => lift!(f64, |a| a.sin()),
        MathFn::Cos => lift!(f64, |a| a.cos()),
        MathFn::Tan => lift!(f64, |a| a.tan()),
        MathFn::Asin => lift!(f64, |a| a.asin()),
        MathFn::Acos => lift!(f64, |a| a.acos()),
        MathFn::Atan => lift!(f64, |a| a.atan()),
        MathFn::Sinh => lift!(f64, |a| a.sinh()),
        MathFn::Cosh => lift!(f64, |a| a.cosh()),
        MathFn::Tanh => lift!(f64, |a| a.tanh()),
        // The standard library's formulas for these three lose digits near the ends of their domains.
        MathFn::Asinh => lift!(f64, |a| libm::asinh(a)),
        MathFn::Acosh => lift!(f64, |a| if a < 1.0 { f64::NAN } else { libm::acosh(a) }),
        MathFn::Atanh => lift!(f64, |a| libm::atanh(a)),
        MathFn::Erf => lift!(f64, |a| libm::erf(a)),
    }
}

pub(crate) fn math2(function: MathFn2) -> Binary {
    /// C treats signalling NaNs apart, as in `pow(NaN, 0)`. Kernels do not.
    fn quiet(number: f64) -> f64 {
        if number.is_nan() { f64::NAN } else { number }
    }
    match function {
        MathFn2::Powf => lift!(f64, |a, b| quiet(a).powf(quiet(b))),
        MathFn2::Atan2 => lift!(f64, |a, b| a.atan2(b)),
        MathFn2::Hypot => lift!(f64, |a, b| if a.is_infinite() || b.is_infinite() {
            f64::INFINITY
        } else {
            a.hypot(b)
        }),
        MathFn2::Rem => lift!(f64, |a, b| a % b),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn float(number: f32) -> u64 {
        number.to_bits().into()
    }

    #[test]
    fn integers_wrap_and_keep_their_high_bits_clear() {
        assert_eq!(binary(BinaryOp::Sub, Ty::I8)(0, 1), 0xff);
        assert_eq!(binary(BinaryOp::Shr, Ty::I16)(0x8000, 16 + 3), 0xf000);
        assert_eq!(binary(BinaryOp::Shr, Ty::U16)(0x8000, 3), 0x1000);
        assert_eq!(binary(BinaryOp::Div, Ty::I8)(0x80, 0xff), 0x80);
        assert_eq!(binary(BinaryOp::Rem, Ty::U32)(7, 0), 0);
        assert_eq!(
            [0x80, 0xfb, 5].map(unary(UnaryOp::Abs, Ty::I8)),
            [0x80, 5, 5]
        );
        assert_eq!(unary(UnaryOp::Abs, Ty::U8)(5), 5);
        assert_eq!(unary(UnaryOp::Not, Ty::Bool)(1), 0);
        assert_eq!(compare(CompareOp::Lt, Ty::I32)(0xffff_ffff, 0), 1);
    }

    #[test]
    fn casts_saturate_extend_and_round_once() {
        assert_eq!(
            [300.0, -1.0, f32::NAN]
                .map(float)
                .map(cast(Ty::F32, Ty::U8)),
            [255, 0, 0]
        );
        assert_eq!(cast(Ty::I8, Ty::U32)(0x80), 0xffff_ff80);
        // By way of `f64` this would round twice, to 2^60.
        assert_eq!(
            cast(Ty::U64, Ty::F32)((1 << 60) + (1 << 36) + 1),
            float(((1u64 << 60) + (1 << 37)) as f32)
        );
        assert_eq!(cast(Ty::F32, Ty::F16)(float(65520.0)), 0x7c00);
    }

    #[test]
    fn floats_follow_the_stated_rules_for_nan_and_zero() {
        let min = binary(BinaryOp::Min, Ty::F32);
        assert_eq!(
            [
                min(float(f32::NAN), float(2.0)),
                min(float(2.0), float(f32::NAN))
            ],
            [float(2.0); 2]
        );
        assert_eq!(min(float(0.0), float(-0.0)), float(0.0));
        assert_eq!(unary(UnaryOp::Neg, Ty::F16)(0x7c01), 0xfc01);
        assert_eq!(unary(UnaryOp::Abs, Ty::BF16)(0xff81), 0x7f81);
    }
}
