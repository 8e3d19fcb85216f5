//! The two float types, and how far a result is from the right one.

use gridlane_ir::Ty;

/// `f32` or `f64`.
pub trait Real: gridlane::Element + std::fmt::LowerExp {
    const TY: Ty;
    const DIGITS: i32;
    const MIN_EXP: i32;
    const MAX_EXP: i32;

    /// From the low bits.
    fn from_pattern(bits: u64) -> Self;
    fn pattern(self) -> u64;
    fn nearest(number: f64) -> Self;
    fn widen(self) -> f64;

    /// Whether a number is not zero, but smaller than any normal float.
    fn is_below_normal(number: f64) -> bool {
        number != 0.0 && number.abs() < exp2(Self::MIN_EXP - 1)
    }

    /// The float this many places further from zero.
    fn step(self, places: i64) -> Self {
        Self::from_pattern(self.pattern().wrapping_add_signed(places))
    }

    /// The distance from `wanted` in units of its last place. Infinite for a wrong sign, a wrong
    /// NaN, or a finite number in place of an exact infinity.
    fn error(self, wanted: f64) -> f64 {
        let got = self.widen();
        if got.is_nan() || wanted.is_nan() {
            return if got.is_nan() == wanted.is_nan() {
                0.0
            } else {
                f64::INFINITY
            };
        }
        if got.is_sign_negative() != wanted.is_sign_negative() {
            return f64::INFINITY;
        }
        if got.is_infinite() && got == Self::nearest(wanted).widen() {
            return 0.0;
        }
        // A result that overflowed a little early stands for the first number out of range.
        let got = got.abs().min(exp2(Self::MAX_EXP));
        let exponent = (wanted.abs().to_bits() >> 52) as i32 - 1022;
        (got - wanted.abs()).abs()
            / exp2(exponent.clamp(Self::MIN_EXP, Self::MAX_EXP) - Self::DIGITS)
    }
}

fn exp2(exponent: i32) -> f64 {
    match exponent {
        ..-1022 => f64::from_bits(1 << (exponent + 1074)),
        _ => f64::from_bits(((exponent + 1023) as u64) << 52),
    }
}

macro_rules! real {
    ($float:ty, $bits:ty, $ty:ident) => {
        impl Real for $float {
            const TY: Ty = Ty::$ty;
            const DIGITS: i32 = Self::MANTISSA_DIGITS as i32;
            const MIN_EXP: i32 = Self::MIN_EXP;
            const MAX_EXP: i32 = Self::MAX_EXP;

            fn from_pattern(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }
            fn pattern(self) -> u64 {
                self.to_bits().into()
            }
            fn nearest(number: f64) -> Self {
                number as Self
            }
            fn widen(self) -> f64 {
                self.into()
            }
        }
    };
}

real!(f32, u32, F32);
real!(f64, u64, F64);

#[test]
fn errors_count_last_places() {
    assert_eq!(1.5f32.step(3).error(1.5), 3.0);
    assert_eq!(1.5f64.step(-2).error(1.5), 2.0);
    assert_eq!(0.0f32.step(5).error(0.0), 5.0);
    assert_eq!(0.0f64.step(5).error(0.0), 5.0);
    assert_eq!(f32::INFINITY.error(f32::MAX.into()), 1.0);
    assert_eq!(f32::INFINITY.error(1e300), 0.0);
    for (got, wanted) in [
        (0.0, -0.0),
        (1.0, f64::NAN),
        (f32::NAN, 1.0),
        (f32::MAX, f64::INFINITY),
    ] {
        assert_eq!(got.error(wanted), f64::INFINITY);
    }
}
