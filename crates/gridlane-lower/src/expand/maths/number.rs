//! Lets formulas be written with Rust's operators: each one adds an instruction to the kernel.

use std::cell::RefCell;
use std::f64::consts::FRAC_1_SQRT_2;
use std::ops;

use gridlane_ir::{BinaryOp, Builder, CompareOp, Ty, UnaryOp, Value};

pub(super) type Workspace<'a> = RefCell<&'a mut Builder>;

/// Constants that differ between `F32` and `F64`.
pub(super) struct Table {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

/// A value of any type.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    workspace: &'a Workspace<'a>,
    value: Value,
}

/// A sum of two floats, for twice the precision of one. `low` is much the smaller.
#[derive(Clone, Copy)]
pub(super) struct Wide<'a> {
    pub high: Number<'a>,
    pub low: Number<'a>,
}

/// A number, or a literal that takes the type of the number beside it.
pub(super) trait Operand<'a>: Copy {
    fn beside(self, other: Number<'a>) -> Number<'a>;
}

impl<'a> Operand<'a> for Number<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    #[inline(never)]
    fn beside(self, other: Number<'a>) -> Number<'a> {
        let ty = other.ty();
        other.build(|builder| builder.float(ty, self))
    }
}

impl<'a> Operand<'a> for u64 {
    #[inline(never)]
    fn beside(self, other: Number<'a>) -> Number<'a> {
        let ty = other.ty();
        other.build(|builder| builder.constant(ty, self))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, Right: Operand<'a>> ops::$trait<Right> for Number<'a> {
            type Output = Self;
            #[inline(never)]
            fn $method(self, right: Right) -> Self {
                let right = right.beside(self).value;
                self.build(|builder| builder.binary(BinaryOp::$op, self.value, right))
            }
        }

        impl<'a> ops::$trait<Number<'a>> for f64 {
            type Output = Number<'a>;
            #[inline(never)]
            fn $method(self, right: Number<'a>) -> Number<'a> {
                ops::$trait::$method(self.beside(right), right)
            }
        }
    )*};
}

operators!(
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr
);

impl ops::Neg for Number<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Number<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}

macro_rules! comparisons {
    ($($method:ident $op:ident),*) => {$(
        #[inline(never)]
        pub fn $method(self, right: impl Operand<'a>) -> Self {
            let right = right.beside(self).value;
            self.build(|builder| builder.compare(CompareOp::$op, self.value, right))
        }
    )*};
}

impl<'a> Number<'a> {
    pub fn new(workspace: &'a Workspace<'a>, value: Value) -> Self {
        Self { workspace, value }
    }

    pub fn value(self) -> Value {
        self.value
    }

    /// Calls the builder. `action` must not compute with numbers.
    pub fn with_builder<R>(self, action: impl FnOnce(&mut Builder) -> R) -> R {
        action(&mut self.workspace.borrow_mut())
    }

    pub fn build(self, action: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self::new(self.workspace, self.with_builder(action))
    }

    #[inline(never)]
    pub fn ty(self) -> Ty {
        self.with_builder(|builder| builder.ty(self.value))
    }

    /// A constant of the same type.
    pub fn constant(self, literal: impl Operand<'a>) -> Self {
        literal.beside(self)
    }

    #[inline(never)]
    pub fn unary(self, op: UnaryOp) -> Self {
        self.build(|builder| builder.unary(op, self.value))
    }

    #[inline(never)]
    pub fn cast(self, to: Ty) -> Self {
        self.build(|builder| builder.cast(self.value, to))
    }

    #[inline(never)]
    pub fn bitcast(self, to: Ty) -> Self {
        self.build(|builder| builder.bitcast(self.value, to))
    }

    comparisons!(eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    /// `replacement` where `condition` holds, else `self`.
    #[inline(never)]
    pub fn unless(self, condition: Self, replacement: impl Operand<'a>) -> Self {
        let replacement = replacement.beside(self).value;
        self.build(|builder| builder.select(condition.value, replacement, self.value))
    }
}

/// What only floats can do.
impl<'a> Number<'a> {
    /// The first for an `F32`, the second for an `F64`.
    pub fn pick<T>(self, single: T, double: T) -> T {
        if self.ty() == Ty::F32 { single } else { double }
    }

    /// The bits after the binary point.
    pub fn fraction_bits(self) -> u64 {
        self.pick(23, 52)
    }

    /// The largest exponent, which is also the bias.
    pub fn max_exponent(self) -> f64 {
        self.pick(127.0, 1023.0)
    }

    pub fn table(self, table: &Table) -> Vec<f64> {
        let single = table.single.iter().map(|&entry| entry.into());
        self.pick(single.collect(), table.double.to_vec())
    }

    /// The encoding, as a signed integer.
    pub fn bits(self) -> Self {
        self.bitcast(self.pick(Ty::I32, Ty::I64))
    }

    pub fn abs(self) -> Self {
        self.unary(UnaryOp::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(UnaryOp::Sqrt)
    }

    pub fn floor(self) -> Self {
        self.unary(UnaryOp::Floor)
    }

    pub fn is_sign_negative(self) -> Self {
        self.bits().lt(0)
    }

    /// Negated if the sign bit of `other` is set.
    pub fn times_sign_of(self, other: Self) -> Self {
        let sign = other.bits() & self.constant(-0.0).bits();
        (self.bits() ^ sign).bitcast(self.ty())
    }

    /// Keeps a NaN, and is one instruction on x86.
    pub fn at_most(self, limit: f64) -> Self {
        self.unless(self.gt(limit), limit)
    }

    /// Keeps a NaN.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        self.unless(self.lt(low), low).at_most(high)
    }

    /// `self * factor + addend`, rounded once.
    #[inline(never)]
    pub fn fma(self, factor: impl Operand<'a>, addend: impl Operand<'a>) -> Self {
        let (factor, addend) = (factor.beside(self).value, addend.beside(self).value);
        self.build(|builder| builder.fma(self.value, factor, addend))
    }

    /// The exact product.
    pub fn wide_mul(self, factor: impl Operand<'a>) -> Wide<'a> {
        let high = self * factor;
        let low = self.fma(factor, -high);
        Wide { high, low }
    }

    /// The exact sum, if `self` is zero or its exponent is no less than that of `smaller`.
    pub fn wide_add(self, smaller: Self) -> Wide<'a> {
        let high = self + smaller;
        let low = (self - high) + smaller;
        Wide { high, low }
    }

    pub fn polynomial(self, table: &Table) -> Self {
        let horner = |x: Self, terms: &mut dyn DoubleEndedIterator<Item = &f64>| {
            let top = x.constant(terms.next_back().copied().unwrap_or(0.0));
            terms.rfold(top, |sum, &term| sum.fma(x, term))
        };
        let terms = self.table(table);
        if terms.len() <= 8 {
            return horner(self, &mut terms.iter());
        }
        // Two chains side by side halve the latency. The leading terms stay in order, for accuracy.
        let square = self * self;
        let even = horner(square, &mut terms[2..].iter().step_by(2));
        let odd = horner(square, &mut terms[3..].iter().step_by(2));
        odd.fma(self, even).fma(self, terms[1]).fma(self, terms[0])
    }

    /// `x + x³ P(x²)`. It loses the sign of a zero.
    pub fn odd_polynomial(self, table: &Table) -> Self {
        let square = self * self;
        (self * square).fma(square.polynomial(table), self)
    }

    /// Adding this to a number of modest size rounds it to an integer, and leaves that integer,
    /// plus the exponent bias, in the low bits of the sum.
    fn rounder(self) -> f64 {
        1.5 * power_of_two(self.fraction_bits() as i32) + self.max_exponent()
    }

    /// The integer nearest to `self * factor`, which must be far below `2^fraction_bits`.
    pub fn round_times(self, factor: f64) -> Rounded<'a> {
        let shifted = self.fma(factor, self.rounder());
        let whole = shifted - self.rounder();
        Rounded { whole, shifted }
    }

    /// 2 to the power of this integer, which must be a normal number's exponent.
    pub fn exp2_of_whole(self) -> Self {
        let shifted = self + self.rounder();
        Rounded {
            whole: self,
            shifted,
        }
        .exp2()
    }

    /// `self * 2^whole`, rounded once, for `self` near 1 and up to nearly twice the largest exponent.
    pub fn scale(self, whole: Self) -> Self {
        let half = (whole * 0.5).floor();
        self * half.exp2_of_whole() * (whole - half).exp2_of_whole()
    }

    /// A mantissa from √½ to √2, and an exponent, for a positive finite number.
    pub fn split(self) -> (Self, Self) {
        let fraction_bits = self.fraction_bits();
        let subnormal = self.lt(self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
        let normal = self.unless(subnormal, self * power_of_two(fraction_bits as i32));
        let least = self.constant(FRAC_1_SQRT_2).bits();
        let above_least = normal.bits() - least;
        let mantissa = (above_least & ((1 << fraction_bits) - 1)) + least;
        let exponent = (above_least >> fraction_bits).cast(Ty::I32).cast(self.ty());
        let exponent = exponent.unless(subnormal, exponent - fraction_bits as f64);
        (mantissa.bitcast(self.ty()), exponent)
    }
}

/// An integer, both as a float and in the low bits of another.
#[derive(Clone, Copy)]
pub(super) struct Rounded<'a> {
    pub whole: Number<'a>,
    shifted: Number<'a>,
}

impl<'a> Rounded<'a> {
    /// `2^whole` for a normal number's exponent, and 0 for the one below the least.
    pub fn exp2(self) -> Number<'a> {
        (self.shifted.bits() << self.shifted.fraction_bits()).bitcast(self.shifted.ty())
    }

    /// An integer that equals `whole` modulo 4. Both biases are 3 modulo 4.
    pub fn modulo_four(self) -> Number<'a> {
        self.shifted.bits() + 1
    }
}

/// Exact for a normal `f64`'s exponent, which `powi` does not promise.
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
