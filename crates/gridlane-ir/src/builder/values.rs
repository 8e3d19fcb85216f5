//! Constants and arithmetic.

use alloc::format;

use super::Builder;
use crate::{
    BinaryOp, CompareOp, Expr, FaultKind, MathFn, MathFn2, Op, PlaneOp, Ty, UnaryOp, Value, fold,
};

impl Builder {
    /// The type of a value.
    pub fn ty(&self, value: Value) -> Ty {
        self.kernel.ty(value)
    }

    /// The bits of a value, if it is a constant.
    pub fn as_const(&self, value: Value) -> Option<u64> {
        self.kernel.as_const(value)
    }

    /// The constant whose bits are the low ones of `bits`.
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.kernel.constant(ty, bits)
    }

    /// The constant of a float type that is nearest to `number`.
    pub fn float(&mut self, ty: Ty, number: f64) -> Value {
        self.constant(ty, ty.encode_float(number))
    }

    /// A `Usize` constant.
    pub fn usize(&mut self, number: u64) -> Value {
        self.constant(Ty::Usize, number)
    }

    /// A `Bool` constant.
    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Ty::Bool, truth.into())
    }

    fn pure(&mut self, expr: Expr, ty: Ty) -> Value {
        fold::fold(&mut self.kernel.values, expr, ty)
            .unwrap_or_else(|| self.define(Op::Pure(expr), ty))
    }

    /// An operation on one value. Bit counts have the operand's type.
    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.pure(Expr::Unary(op, a), self.ty(a))
    }

    /// An operation on two values of one type, with no check. A shift's amount may have any
    /// integer type, and `Rem` also takes floats.
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let b = if matches!(op, BinaryOp::Shl | BinaryOp::Shr) {
            self.cast(b, ty)
        } else {
            b
        };
        if self.ty(b) != ty {
            self.malformed(&format!("{op:?} of {ty} and {}", self.ty(b)));
        }
        if op == BinaryOp::Rem && ty.is_float() {
            return self.math2(MathFn2::Rem, a, b);
        }
        self.pure(Expr::Binary(op, a, b), ty)
    }

    /// As [`binary`](Self::binary), but an integer `Div` or `Rem` faults where Rust's panics.
    pub fn checked_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && ty.is_int() {
            let zero = self.constant(ty, 0);
            let nonzero = self.compare(CompareOp::Ne, b, zero);
            self.require(nonzero, FaultKind::DivisionByZero, None);
            if ty.is_signed() {
                let least = self.constant(ty, 1 << (ty.bits() - 1));
                let minus_one = self.constant(ty, u64::MAX);
                let not_least = self.compare(CompareOp::Ne, a, least);
                let not_minus_one = self.compare(CompareOp::Ne, b, minus_one);
                let fits = self.binary(BinaryOp::Or, not_least, not_minus_one);
                self.require(fits, FaultKind::DivisionOverflow, None);
            }
        }
        self.binary(op, a, b)
    }

    /// Compares two values of one type.
    pub fn compare(&mut self, op: CompareOp, a: Value, b: Value) -> Value {
        self.pure(Expr::Compare(op, a, b), Ty::Bool)
    }

    /// `a` if `cond` is true, else `b`.
    pub fn select(&mut self, cond: Value, a: Value, b: Value) -> Value {
        self.pure(Expr::Select(cond, a, b), self.ty(a))
    }

    /// `a * b + c` on floats, rounded once.
    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.pure(Expr::Fma(a, b, c), self.ty(a))
    }

    /// `sum` plus the dot product of the bytes of `a` and `b`; see [`Expr::Dot`].
    pub fn dot(&mut self, a: Value, b: Value, sum: Value) -> Value {
        self.pure(Expr::Dot(a, b, sum), Ty::I32)
    }

    /// Rust's `as`, to any type but `Bool`. The 16-bit floats go through `F32`, and a `Bool`
    /// becomes a float through an integer.
    pub fn cast(&mut self, a: Value, to: Ty) -> Value {
        let from = self.ty(a);
        let halves = (from.is_half() || to.is_half()) && from != Ty::F32 && to != Ty::F32;
        let a = match from {
            _ if from == to => return a,
            _ if halves => self.cast(a, Ty::F32),
            Ty::Bool if to.is_float() => self.cast(a, Ty::I32),
            _ => a,
        };
        self.pure(Expr::Cast(a), to)
    }

    /// The same bits as another type of the same width.
    pub fn bitcast(&mut self, a: Value, to: Ty) -> Value {
        self.pure(Expr::Bitcast(a), to)
    }

    /// A function of one float.
    pub fn math(&mut self, function: MathFn, a: Value) -> Value {
        self.pure(Expr::Math(function, a), self.ty(a))
    }

    /// A function of two floats of one type.
    pub fn math2(&mut self, function: MathFn2, a: Value, b: Value) -> Value {
        self.pure(Expr::Math2(function, a, b), self.ty(a))
    }

    /// An exchange within the plane.
    pub fn plane(&mut self, op: PlaneOp) -> Value {
        let ty = match op {
            PlaneOp::Ballot(_) => Ty::U64,
            PlaneOp::Reduce(_, value)
            | PlaneOp::InclusiveScan(_, value)
            | PlaneOp::ExclusiveScan(_, value)
            | PlaneOp::Shuffle { value, .. } => self.ty(value),
        };
        self.define(Op::Plane(op), ty)
    }
}
