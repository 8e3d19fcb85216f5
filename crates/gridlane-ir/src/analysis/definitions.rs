//! Where a kernel's values come from, and what its conditions imply.

use alloc::vec;
use alloc::vec::Vec;

use smallvec::SmallVec;

use crate::{BinaryOp, Builtin, CompareOp, Expr, Kernel, Op, Ty, UnaryOp, Value};

/// How far an integer is taken apart to find its factors.
const FACTOR_LEVELS: u32 = 10;

#[derive(Clone, Copy)]
enum Origin {
    Other,
    Expr(Expr),
    Param { init: Value, next: Value },
}

/// A loop parameter that starts as `init`, and becomes `op(itself, step)` in each round.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the sentence above names each")]
pub struct Counter {
    pub init: Value,
    pub op: BinaryOp,
    pub step: Value,
}

/// A part of a condition, whose truth follows from that of the whole.
#[derive(Clone, Copy)]
pub struct Implied {
    /// The part.
    pub cond: Value,
    /// What it is.
    pub truth: bool,
    /// If it compares integers: the `Eq`, `Ne`, `Lt` or `Le` that then holds.
    pub holds: Option<(CompareOp, Value, Value)>,
}

/// The definition of each value.
#[derive(Default)]
pub struct Definitions(Vec<Origin>);

impl Definitions {
    /// Those of a whole kernel.
    pub fn of(kernel: &Kernel) -> Self {
        let mut origins = vec![Origin::Other; kernel.values().len()];
        for inst in kernel.body.walk() {
            match &inst.op {
                Op::Pure(expr) => origins[inst.results[0].index()] = Origin::Expr(*expr),
                Op::Loop {
                    params,
                    inits,
                    body,
                    ..
                } if body.exit.yields() => {
                    for ((param, &init), &next) in params.iter().zip(inits).zip(body.exit.values())
                    {
                        if kernel.ty(*param).is_int() {
                            origins[param.index()] = Origin::Param { init, next };
                        }
                    }
                }
                _ => {}
            }
        }
        Self(origins)
    }

    /// Adds one, for a pass that writes a kernel as it goes.
    pub(crate) fn define(&mut self, value: Value, expr: Expr) {
        let len = self.0.len().max(value.index() + 1);
        self.0.resize(len, Origin::Other);
        self.0[value.index()] = Origin::Expr(expr);
    }

    /// The expression that computes a value, if one does.
    pub fn expr(&self, value: Value) -> Option<Expr> {
        match self.0.get(value.index())? {
            Origin::Expr(expr) => Some(*expr),
            _ => None,
        }
    }

    /// The unit's position that a value is, as a `u32`; or else the value itself.
    pub fn uncast_position(&self, kernel: &Kernel, value: Value) -> Value {
        let is_position = |wide| {
            matches!(
                self.expr(wide),
                Some(Expr::Builtin(Builtin::UnitIndex | Builtin::UnitPos(_)))
            )
        };
        match self.expr(value) {
            Some(Expr::Cast(wide)) if kernel.ty(value) == Ty::U32 && is_position(wide) => wide,
            _ => value,
        }
    }

    /// How a loop's parameter moves, if it does so by one operation.
    pub fn counter(&self, param: Value) -> Option<Counter> {
        let &Origin::Param { init, next } = self.0.get(param.index())? else {
            return None;
        };
        match self.expr(next)? {
            Expr::Binary(op, a, step) if a == param => Some(Counter { init, op, step }),
            Expr::Binary(op @ BinaryOp::Add, step, b) if b == param => {
                Some(Counter { init, op, step })
            }
            _ => None,
        }
    }

    /// Whether an integer is surely a multiple of this power of two.
    pub fn is_multiple_of(&self, kernel: &Kernel, value: Value, factor: u64) -> bool {
        self.trailing_zeros(kernel, value, FACTOR_LEVELS) >= factor.ilog2()
    }

    /// How many low bits of an integer are surely zero.
    fn trailing_zeros(&self, kernel: &Kernel, value: Value, levels: u32) -> u32 {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Shl, Sub};
        let bits = kernel.ty(value).bits();
        if let Some(constant) = kernel.as_const(value) {
            return constant.trailing_zeros().min(bits);
        }
        let zeros = |operand| self.trailing_zeros(kernel, operand, levels - 1);
        let found = match (self.expr(value), self.counter(value)) {
            _ if levels == 0 => 0,
            (Some(Expr::Binary(Add | Sub | Or | Min | Max, a, b) | Expr::Select(_, a, b)), _) => {
                zeros(a).min(zeros(b))
            }
            (Some(Expr::Binary(Mul, a, b)), _) => zeros(a) + zeros(b),
            (Some(Expr::Binary(And, a, b)), _) => zeros(a).max(zeros(b)),
            (Some(Expr::Binary(Shl, a, b)), _) => {
                zeros(a) + kernel.as_const(b).map_or(0, |amount| amount as u32 % bits)
            }
            (Some(Expr::Cast(a)), _) if kernel.ty(a).is_int() => zeros(a),
            (_, Some(counter)) if matches!(counter.op, Add | Sub) => {
                zeros(counter.init).min(zeros(counter.step))
            }
            _ => 0,
        };
        found.min(bits)
    }

    /// What follows if `cond` is `truth`, looking through so many levels of `&&`, `||` and `!`.
    pub fn implied(
        &self,
        kernel: &Kernel,
        cond: Value,
        truth: bool,
        levels: u32,
    ) -> SmallVec<[Implied; 4]> {
        let mut found = SmallVec::new();
        let mut pending = SmallVec::<[_; 4]>::from_slice(&[(cond, truth, levels)]);
        while let Some((cond, truth, levels)) = pending.pop() {
            let mut holds = None;
            match (self.expr(cond).filter(|_| levels > 0), truth) {
                (Some(Expr::Unary(UnaryOp::Not, a)), _) => pending.push((a, !truth, levels - 1)),
                (Some(Expr::Binary(BinaryOp::And, a, b)), true)
                | (Some(Expr::Binary(BinaryOp::Or, a, b)), false) => {
                    pending.extend([b, a].map(|part| (part, truth, levels - 1)));
                }
                (Some(Expr::Compare(op, a, b)), _) if kernel.ty(a).is_int() => {
                    holds = Some(comparison(op, a, b, truth));
                }
                _ => {}
            }
            found.push(Implied { cond, truth, holds });
        }
        found
    }
}

/// The `Eq`, `Ne`, `Lt` or `Le` of integers that holds exactly when `a op b` is `truth`.
pub(crate) const fn comparison(
    op: CompareOp,
    a: Value,
    b: Value,
    truth: bool,
) -> (CompareOp, Value, Value) {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    match (op, truth) {
        (Eq, true) | (Ne, false) => (Eq, a, b),
        (Ne, true) | (Eq, false) => (Ne, a, b),
        (Lt, true) | (Ge, false) => (Lt, a, b),
        (Le, true) | (Gt, false) => (Le, a, b),
        (Gt, true) | (Le, false) => (Lt, b, a),
        (Ge, true) | (Lt, false) => (Le, b, a),
    }
}
