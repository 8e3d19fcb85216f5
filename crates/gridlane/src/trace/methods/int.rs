//! The methods of integers, with the results that a release build gives.

use gridlane_ir::{BinaryOp, CompareOp, FaultKind, Ty, UnaryOp};

use super::unsigned;
use crate::language::device_type::RESULT;
use crate::trace::ty::TAG;
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Id, Tracer};

fn greatest(ty: Ty) -> u64 {
    ty.mask() >> u32::from(ty.is_signed())
}

fn signed(ty: Ty) -> Ty {
    match unsigned(ty) {
        Ty::Usize => Ty::Isize,
        Ty::U64 => Ty::I64,
        Ty::U32 => Ty::I32,
        Ty::U16 => Ty::I16,
        _ => Ty::I8,
    }
}

impl Tracer {
    pub(super) fn int_method(&mut self, name: &str, operands: &[Id]) -> Flow {
        let (x, y) = (operands[0], operands[operands.len() - 1]);
        let ty = self.ir.ty(x);
        let id = match name.split_once('_') {
            Some(("unbounded", operation)) => {
                let (shifted, beyond) = self.overflowing(operation, x, y)?;
                let fill = match operation {
                    "shr" if ty.is_signed() => {
                        self.offset(BinaryOp::Shr, x, (ty.bits() - 1).into())
                    }
                    _ => self.ir.constant(ty, 0),
                };
                self.ir.select(beyond, fill, shifted)
            }
            Some(("saturating", "sub")) if ty.is_unsigned() => self.excess(x, y),
            Some((family @ ("wrapping" | "saturating" | "checked" | "overflowing"), operation)) => {
                if matches!(operation, "div" | "rem") && family != "checked" {
                    let nonzero = self.is(y, CompareOp::Ne, 0);
                    self.ir.require(nonzero, FaultKind::DivisionByZero, None);
                }
                let (result, overflowed) = self.overflowing(operation, x, y)?;
                match family {
                    "wrapping" => result,
                    "overflowing" => {
                        return Ok(Value::tuple([result, overflowed].map(Value::Scalar)));
                    }
                    "checked" => {
                        let fits = self.ir.unary(UnaryOp::Not, overflowed);
                        return Ok(self.option(fits, Value::Scalar(result)));
                    }
                    _ => {
                        let limit = self.saturation(operation, x, y);
                        self.ir.select(overflowed, limit, result)
                    }
                }
            }
            _ => match self.int_bits(name, x, y) {
                Some(id) => id,
                None => self.int_arithmetic(name, x, y)?,
            },
        };
        Ok(Value::Scalar(id))
    }

    /// `TryFrom` between integers.
    pub(super) fn narrow(&mut self, x: Id, to: Ty) -> Value {
        let result = self.ir.cast(x, to);
        let back = self.ir.cast(result, self.ir.ty(x));
        let (before, after) = (self.is_negative(x), self.is_negative(result));
        let (cut, flipped) = (
            self.ir.compare(CompareOp::Ne, back, x),
            self.ir.binary(BinaryOp::Xor, before, after),
        );
        let failed = self.ir.binary(BinaryOp::Or, cut, flipped);
        let parts = [
            Value::Scalar(self.ir.cast(failed, TAG)),
            Value::Scalar(result),
            Value::unit(),
        ];
        Value::Group(Form::Shaped(RESULT), parts.into())
    }

    fn is_negative(&mut self, x: Id) -> Id {
        if self.ir.ty(x).is_signed() {
            self.is(x, CompareOp::Lt, 0)
        } else {
            self.ir.bool(false)
        }
    }

    /// The wrapped result, and whether it is not the true one.
    fn overflowing(&mut self, operation: &str, x: Id, y: Id) -> Flow<(Id, Id)> {
        let ty = self.ir.ty(x);
        let least = greatest(ty).wrapping_add(1);
        Ok(match operation {
            "add" | "add_signed" | "sub" => {
                let (adds, amount) = (operation != "sub", self.ir.cast(y, ty));
                let result =
                    self.ir
                        .binary(if adds { BinaryOp::Add } else { BinaryOp::Sub }, x, amount);
                let moved_back =
                    self.ir
                        .compare(if adds { CompareOp::Lt } else { CompareOp::Gt }, result, x);
                let negative = self.is_negative(y);
                (result, self.ir.binary(BinaryOp::Xor, moved_back, negative))
            }
            "mul" => self.overflowing_mul(x, y),
            "neg" if ty.is_unsigned() => {
                (self.ir.unary(UnaryOp::Neg, x), self.is(x, CompareOp::Ne, 0))
            }
            "neg" | "abs" => (
                self.ir.unary(
                    if operation == "neg" {
                        UnaryOp::Neg
                    } else {
                        UnaryOp::Abs
                    },
                    x,
                ),
                self.is(x, CompareOp::Eq, least),
            ),
            "shl" | "shr" => (
                self.ir.binary(
                    if operation == "shl" {
                        BinaryOp::Shl
                    } else {
                        BinaryOp::Shr
                    },
                    x,
                    y,
                ),
                self.is(y, CompareOp::Ge, ty.bits().into()),
            ),
            "div" | "rem" => {
                let mut invalid = self.is(y, CompareOp::Eq, 0);
                if ty.is_signed() {
                    let overflows = self.negates_least(y, x);
                    invalid = self.ir.binary(BinaryOp::Or, invalid, overflows);
                }
                (
                    self.ir.binary(
                        if operation == "div" {
                            BinaryOp::Div
                        } else {
                            BinaryOp::Rem
                        },
                        x,
                        y,
                    ),
                    invalid,
                )
            }
            "pow" => {
                let (one, no) = (self.ir.constant(ty, 1), self.ir.bool(false));
                let overflowed = self.ir.variable_from(no);
                let result = self.power(x, y, one, &mut |this, a, b| {
                    let ((product, now), before) =
                        (this.overflowing_mul(a, b), this.ir.get(overflowed));
                    let ever = this.ir.binary(BinaryOp::Or, before, now);
                    this.ir.set(overflowed, ever);
                    product
                })?;
                (result, self.ir.get(overflowed))
            }
            _ => return self.no_method(operation),
        })
    }

    /// Whether `factor` is -1 and `value` is the least of its type.
    fn negates_least(&mut self, factor: Id, value: Id) -> Id {
        let least = greatest(self.ir.ty(value)) + 1;
        let (negates, is_least) = (
            self.is(factor, CompareOp::Eq, u64::MAX),
            self.is(value, CompareOp::Eq, least),
        );
        self.ir.binary(BinaryOp::And, negates, is_least)
    }

    fn overflowing_mul(&mut self, x: Id, y: Id) -> (Id, Id) {
        let (ty, product) = (self.ir.ty(x), self.ir.binary(BinaryOp::Mul, x, y));
        if ty.bits() <= 16 {
            let wide = if ty.is_signed() { Ty::I32 } else { Ty::U32 };
            let [x, y, wrapped] = [x, y, product].map(|value| self.ir.cast(value, wide));
            let exact = self.ir.binary(BinaryOp::Mul, x, y);
            return (product, self.ir.compare(CompareOp::Ne, exact, wrapped));
        }
        let (back, nonzero) = (
            self.ir.binary(BinaryOp::Div, product, x),
            self.is(x, CompareOp::Ne, 0),
        );
        let differs = self.ir.compare(CompareOp::Ne, back, y);
        let mut overflowed = self.ir.binary(BinaryOp::And, nonzero, differs);
        if ty.is_signed() {
            let hidden = self.negates_least(x, y);
            overflowed = self.ir.binary(BinaryOp::Or, overflowed, hidden);
        }
        (product, overflowed)
    }

    /// The end of the type's range that an overflowing operation passed.
    fn saturation(&mut self, operation: &str, x: Id, y: Id) -> Id {
        let (ty, x_negative, y_negative) =
            (self.ir.ty(x), self.is_negative(x), self.is_negative(y));
        let downwards = match operation {
            "add" | "sub" => x_negative,
            "add_signed" => y_negative,
            "mul" => self.ir.binary(BinaryOp::Xor, x_negative, y_negative),
            "pow" => {
                let low_bit = self.offset(BinaryOp::And, y, 1);
                let odd = self.is(low_bit, CompareOp::Ne, 0);
                self.ir.binary(BinaryOp::And, x_negative, odd)
            }
            _ => self.ir.bool(false),
        };
        let (least, greatest) = (
            self.ir.constant(ty, greatest(ty).wrapping_add(1)),
            self.ir.constant(ty, greatest(ty)),
        );
        self.ir.select(downwards, least, greatest)
    }

    /// `base` to an unsigned power by squaring, with no multiplication that is not needed.
    pub(super) fn power(
        &mut self,
        mut base: Id,
        exponent: Id,
        one: Id,
        multiply: &mut dyn FnMut(&mut Self, Id, Id) -> Id,
    ) -> Flow<Id> {
        if let Some(mut bits) = self.ir.as_const(exponent) {
            let mut result = None;
            while bits != 0 {
                if bits & 1 == 1 {
                    result = Some(result.map_or(base, |result| multiply(self, result, base)));
                }
                bits >>= 1;
                if bits != 0 {
                    base = multiply(self, base, base);
                }
            }
            return Ok(result.unwrap_or(one));
        }
        let [result, base, exponent] =
            [one, base, exponent].map(|start| self.ir.variable_from(start));
        let label = self.fresh_label();
        self.repeating(label, &mut |this| {
            let (bits, factor) = (this.ir.get(exponent), this.ir.get(base));
            let low_bit = this.offset(BinaryOp::And, bits, 1);
            let (odd, so_far) = (this.is(low_bit, CompareOp::Ne, 0), this.ir.get(result));
            let wanted = this.ir.select(odd, factor, one);
            let (product, rest) = (
                multiply(this, so_far, wanted),
                this.offset(BinaryOp::Shr, bits, 1),
            );
            this.ir.set(result, product);
            let done = this.is(rest, CompareOp::Eq, 0);
            this.leave_if(done, label)?;
            let square = multiply(this, factor, factor);
            this.ir.set(base, square);
            this.ir.set(exponent, rest);
            Ok(())
        })?;
        Ok(self.ir.get(result))
    }

    fn int_bits(&mut self, name: &str, x: Id, y: Id) -> Option<Id> {
        let (ty, width) = (self.ir.ty(x), u64::from(self.ir.ty(x).bits()));
        let count = |this: &mut Self, op, inverted| {
            let operand = if inverted {
                this.ir.unary(UnaryOp::Not, x)
            } else {
                x
            };
            let count = this.ir.unary(op, operand);
            this.ir.cast(count, Ty::U32)
        };
        Some(match name {
            "count_ones" | "count_zeros" => {
                count(self, UnaryOp::CountOnes, name.ends_with("zeros"))
            }
            "leading_zeros" | "leading_ones" => {
                count(self, UnaryOp::LeadingZeros, name.ends_with("ones"))
            }
            "trailing_zeros" | "trailing_ones" => {
                count(self, UnaryOp::TrailingZeros, name.ends_with("ones"))
            }
            "reverse_bits" => self.ir.unary(UnaryOp::ReverseBits, x),
            "cast_unsigned" => self.ir.cast(x, unsigned(ty)),
            "cast_signed" => self.ir.cast(x, signed(ty)),
            "swap_bytes" => {
                let bytes = self.split_bytes(x, true);
                self.join_bytes(&bytes.into(), ty, false)
                    .and_then(|joined| self.scalar(joined))
                    .ok()?
            }
            "rotate_left" | "rotate_right" => {
                let (bits, opposite) = (
                    self.ir.cast(x, unsigned(ty)),
                    self.ir.unary(UnaryOp::Neg, y),
                );
                let (left, right) = if name == "rotate_left" {
                    (y, opposite)
                } else {
                    (opposite, y)
                };
                let (high, low) = (
                    self.ir.binary(BinaryOp::Shl, bits, left),
                    self.ir.binary(BinaryOp::Shr, bits, right),
                );
                let rotated = self.ir.binary(BinaryOp::Or, high, low);
                self.ir.cast(rotated, ty)
            }
            "is_power_of_two" => {
                let ones = count(self, UnaryOp::CountOnes, false);
                self.is(ones, CompareOp::Eq, 1)
            }
            "next_power_of_two" => {
                let one = self.ir.constant(ty, 1);
                let below = self.excess(x, one);
                let (zeros, width) = (
                    self.ir.unary(UnaryOp::LeadingZeros, below),
                    self.ir.constant(ty, width),
                );
                let exponent = self.ir.binary(BinaryOp::Sub, width, zeros);
                let (power, fits) = (
                    self.ir.binary(BinaryOp::Shl, one, exponent),
                    self.is(zeros, CompareOp::Ne, 0),
                );
                let zero = self.ir.constant(ty, 0);
                self.ir.select(fits, power, zero)
            }
            "ilog2" => {
                self.require_positive(x);
                let (zeros, top) = (
                    count(self, UnaryOp::LeadingZeros, false),
                    self.ir.constant(Ty::U32, width - 1),
                );
                self.ir.binary(BinaryOp::Sub, top, zeros)
            }
            _ => return None,
        })
    }

    fn require_positive(&mut self, x: Id) {
        let positive = self.is(x, CompareOp::Gt, 0);
        self.assert(positive, "the logarithm of an integer that is not positive");
    }

    /// `x + 1` if the condition holds, else `x`.
    fn bump(&mut self, x: Id, condition: Id) -> Id {
        let one = self.ir.cast(condition, self.ir.ty(x));
        self.ir.binary(BinaryOp::Add, x, one)
    }

    fn int_arithmetic(&mut self, name: &str, x: Id, y: Id) -> Flow<Id> {
        let ty = self.ir.ty(x);
        let (zero, one) = (self.ir.constant(ty, 0), self.ir.constant(ty, 1));
        Ok(match name {
            "pow" => self.power(x, y, one, &mut |this, a, b| {
                this.ir.binary(BinaryOp::Mul, a, b)
            })?,
            "is_negative" => self.is_negative(x),
            "is_positive" => self.is(x, CompareOp::Gt, 0),
            "signum" => {
                let capped = self.ir.binary(BinaryOp::Min, x, one);
                self.offset(BinaryOp::Max, capped, u64::MAX)
            }
            "unsigned_abs" | "abs_diff" => {
                let other = if name == "abs_diff" { y } else { zero };
                let (high, low) = (
                    self.ir.binary(BinaryOp::Max, x, other),
                    self.ir.binary(BinaryOp::Min, x, other),
                );
                let distance = self.ir.binary(BinaryOp::Sub, high, low);
                self.ir.cast(distance, unsigned(ty))
            }
            "midpoint" => {
                let (common, different) = (
                    self.ir.binary(BinaryOp::And, x, y),
                    self.ir.binary(BinaryOp::Xor, x, y),
                );
                let (half, low_bit) = (
                    self.offset(BinaryOp::Shr, different, 1),
                    self.offset(BinaryOp::And, different, 1),
                );
                let floor = self.ir.binary(BinaryOp::Add, common, half);
                let (negative, odd) = (self.is_negative(floor), self.is(low_bit, CompareOp::Ne, 0));
                let towards_zero = self.ir.binary(BinaryOp::And, negative, odd);
                self.bump(floor, towards_zero)
            }
            "is_multiple_of" => {
                let (remainder, by_zero) = (
                    self.ir.binary(BinaryOp::Rem, x, y),
                    self.is(y, CompareOp::Eq, 0),
                );
                let left = self.ir.select(by_zero, x, remainder);
                self.is(left, CompareOp::Eq, 0)
            }
            "div_ceil" | "next_multiple_of" if ty.is_unsigned() => {
                let (quotient, remainder) = (
                    self.ir.checked_binary(BinaryOp::Div, x, y),
                    self.ir.binary(BinaryOp::Rem, x, y),
                );
                let inexact = self.is(remainder, CompareOp::Ne, 0);
                let ceiling = self.bump(quotient, inexact);
                if name == "div_ceil" {
                    ceiling
                } else {
                    self.ir.binary(BinaryOp::Mul, ceiling, y)
                }
            }
            "div_euclid" | "rem_euclid" => {
                let remainder = self.ir.checked_binary(BinaryOp::Rem, x, y);
                let (usual, correction) = if name == "rem_euclid" {
                    (remainder, self.ir.unary(UnaryOp::Abs, y))
                } else {
                    let (positive, minus_one) =
                        (self.is(y, CompareOp::Gt, 0), self.ir.constant(ty, u64::MAX));
                    (
                        self.ir.binary(BinaryOp::Div, x, y),
                        self.ir.select(positive, minus_one, one),
                    )
                };
                let (negative, corrected) = (
                    self.is_negative(remainder),
                    self.ir.binary(BinaryOp::Add, usual, correction),
                );
                self.ir.select(negative, corrected, usual)
            }
            "ilog10" => {
                self.require_positive(x);
                let (powers, none) = (1..=greatest(ty).ilog10(), self.ir.constant(Ty::U32, 0));
                powers.fold(none, |digits, power| {
                    let reached = self.is(x, CompareOp::Ge, 10u64.pow(power));
                    self.bump(digits, reached)
                })
            }
            "isqrt" => {
                let negative = self.is_negative(x);
                let valid = self.ir.unary(UnaryOp::Not, negative);
                self.assert(valid, "the square root of a negative integer");
                let (x, zero) = (
                    self.ir.cast(x, unsigned(ty)),
                    self.ir.constant(unsigned(ty), 0),
                );
                let root = (0..ty.bits() / 2).rev().fold(zero, |root, bit| {
                    let trial = self.offset(BinaryOp::Or, root, 1 << bit);
                    let square = self.ir.binary(BinaryOp::Mul, trial, trial);
                    let fits = self.ir.compare(CompareOp::Le, square, x);
                    self.ir.select(fits, trial, root)
                });
                self.ir.cast(root, ty)
            }
            _ => return self.no_method(name),
        })
    }
}
