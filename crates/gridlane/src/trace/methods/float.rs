//! The methods of floats.

use gridlane_ir::{BinaryOp, CompareOp, MathFn, MathFn2, Ty, UnaryOp};

use super::unsigned;
use crate::trace::value::Value;
use crate::trace::{Flow, Id, Tracer};

const ROUNDINGS: [(&str, UnaryOp); 6] = [
    ("sqrt", UnaryOp::Sqrt),
    ("floor", UnaryOp::Floor),
    ("ceil", UnaryOp::Ceil),
    ("trunc", UnaryOp::Trunc),
    ("round", UnaryOp::Round),
    ("round_ties_even", UnaryOp::RoundEven),
];

const FUNCTIONS: [(&str, MathFn); 21] = [
    ("exp", MathFn::Exp),
    ("exp2", MathFn::Exp2),
    ("exp_m1", MathFn::ExpM1),
    ("ln", MathFn::Ln),
    ("ln_1p", MathFn::Ln1p),
    ("log2", MathFn::Log2),
    ("log10", MathFn::Log10),
    ("cbrt", MathFn::Cbrt),
    ("sin", MathFn::Sin),
    ("cos", MathFn::Cos),
    ("tan", MathFn::Tan),
    ("asin", MathFn::Asin),
    ("acos", MathFn::Acos),
    ("atan", MathFn::Atan),
    ("sinh", MathFn::Sinh),
    ("cosh", MathFn::Cosh),
    ("tanh", MathFn::Tanh),
    ("asinh", MathFn::Asinh),
    ("acosh", MathFn::Acosh),
    ("atanh", MathFn::Atanh),
    ("erf", MathFn::Erf),
];

fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, found)| *found)
}

impl Tracer {
    pub(super) fn float_method(&mut self, name: &str, operands: &[Id]) -> Flow {
        let (x, ty) = (operands[0], self.ir.ty(operands[0]));
        if let Some(result) = self.float_bits(name, operands) {
            return Ok(Value::Scalar(result));
        }
        match name {
            "sin_cos" => {
                return Ok(Value::tuple([
                    self.float_method("sin", &[x])?,
                    self.float_method("cos", &[x])?,
                ]));
            }
            "rsqrt" => {
                let root = self.ir.unary(UnaryOp::Sqrt, x);
                return self.float_method("recip", &[root]);
            }
            _ => {}
        }
        let operands: Vec<_> = operands.iter().map(|&it| self.widened(it)).collect();
        let result = self.float_arithmetic(name, &operands)?;
        Ok(Value::Scalar(self.ir.cast(result, ty)))
    }

    /// A 16-bit float as the `f32` in which its functions are computed, and any other number as it is.
    pub(in crate::trace) fn widened(&mut self, number: Id) -> Id {
        if self.ir.ty(number).is_half() {
            self.ir.cast(number, Ty::F32)
        } else {
            number
        }
    }

    /// The methods that only look at bits, or move them.
    fn float_bits(&mut self, name: &str, operands: &[Id]) -> Option<Id> {
        let (x, ty) = (operands[0], self.ir.ty(operands[0]));
        let (sign, infinity) = (1 << (ty.bits() - 1), ty.encode_float(f64::INFINITY));
        let least_normal = 1 << infinity.trailing_zeros();
        let bits_of = |this: &mut Self, value| this.ir.bitcast(value, unsigned(ty));
        let magnitude_in = |this: &mut Self, low: u64, high: u64| {
            let bits = bits_of(this, x);
            let magnitude = this.offset(BinaryOp::And, bits, sign - 1);
            let above = this.offset(BinaryOp::Sub, magnitude, low);
            this.is(above, CompareOp::Lt, high - low)
        };
        Some(match (name, operands) {
            ("to_bits", _) => bits_of(self, x),
            ("is_nan", _) => self.ir.compare(CompareOp::Ne, x, x),
            ("is_finite", _) => magnitude_in(self, 0, infinity),
            ("is_infinite", _) => magnitude_in(self, infinity, infinity + 1),
            ("is_normal", _) => magnitude_in(self, least_normal, infinity),
            ("is_subnormal", _) => magnitude_in(self, 1, least_normal),
            ("is_sign_negative" | "is_sign_positive", _) => {
                let bits = bits_of(self, x);
                self.is(
                    bits,
                    if name == "is_sign_negative" {
                        CompareOp::Ge
                    } else {
                        CompareOp::Lt
                    },
                    sign,
                )
            }
            ("copysign", &[_, source]) => {
                let (bits, source) = (bits_of(self, x), bits_of(self, source));
                let (magnitude, sign) = (
                    self.offset(BinaryOp::And, bits, sign - 1),
                    self.offset(BinaryOp::And, source, sign),
                );
                let joined = self.ir.binary(BinaryOp::Or, magnitude, sign);
                self.ir.bitcast(joined, ty)
            }
            ("signum", _) => {
                let one = self.ir.float(ty, 1.0);
                let (is_nan, signed) = (
                    self.float_bits("is_nan", &[x])?,
                    self.float_bits("copysign", &[one, x])?,
                );
                self.ir.select(is_nan, x, signed)
            }
            _ => return None,
        })
    }

    fn float_arithmetic(&mut self, name: &str, operands: &[Id]) -> Flow<Id> {
        let (x, ty) = (operands[0], self.ir.ty(operands[0]));
        if let Some(op) = find(&ROUNDINGS, name) {
            return Ok(self.ir.unary(op, x));
        }
        if let Some(function) = find(&FUNCTIONS, name) {
            return Ok(self.ir.math(function, x));
        }
        let (zero, one) = (self.ir.float(ty, 0.0), self.ir.float(ty, 1.0));
        let scale = |this: &mut Self, single: f32, double: f64| {
            let factor = this
                .ir
                .float(ty, if ty == Ty::F32 { single.into() } else { double });
            this.ir.binary(BinaryOp::Mul, x, factor)
        };
        Ok(match (name, operands) {
            ("recip", _) => self.ir.binary(BinaryOp::Div, one, x),
            ("to_degrees", _) => scale(self, 1f32.to_degrees(), 1f64.to_degrees()),
            ("to_radians", _) => scale(self, 1f32.to_radians(), 1f64.to_radians()),
            ("fract", _) => {
                let whole = self.ir.unary(UnaryOp::Trunc, x);
                self.ir.binary(BinaryOp::Sub, x, whole)
            }
            ("mul_add", &[_, factor, addend]) => self.ir.fma(x, factor, addend),
            ("powf", &[_, y]) => self.ir.math2(MathFn2::Powf, x, y),
            ("atan2", &[_, y]) => self.ir.math2(MathFn2::Atan2, x, y),
            ("hypot", &[_, y]) => self.ir.math2(MathFn2::Hypot, x, y),
            ("log", &[_, base]) => {
                let (above, below) = (self.ir.math(MathFn::Ln, x), self.ir.math(MathFn::Ln, base));
                self.ir.binary(BinaryOp::Div, above, below)
            }
            ("powi", &[_, exponent]) => {
                let size = self.ir.unary(UnaryOp::Abs, exponent);
                let size = self.ir.cast(size, Ty::U32);
                let power = self.power(x, size, one, &mut |this, a, b| {
                    this.ir.binary(BinaryOp::Mul, a, b)
                })?;
                let (negative, inverse) = (
                    self.is(exponent, CompareOp::Lt, 0),
                    self.ir.binary(BinaryOp::Div, one, power),
                );
                self.ir.select(negative, inverse, power)
            }
            ("rem_euclid" | "div_euclid", &[_, y]) => {
                let remainder = self.ir.binary(BinaryOp::Rem, x, y);
                let negative = self.ir.compare(CompareOp::Lt, remainder, zero);
                let (usual, correction) = if name == "rem_euclid" {
                    (remainder, self.ir.unary(UnaryOp::Abs, y))
                } else {
                    let quotient = self.ir.binary(BinaryOp::Div, x, y);
                    let (positive, minus_one) = (
                        self.ir.compare(CompareOp::Gt, y, zero),
                        self.ir.float(ty, -1.0),
                    );
                    (
                        self.ir.unary(UnaryOp::Trunc, quotient),
                        self.ir.select(positive, minus_one, one),
                    )
                };
                let corrected = self.ir.binary(BinaryOp::Add, usual, correction);
                self.ir.select(negative, corrected, usual)
            }
            _ => return self.no_method(name),
        })
    }
}
