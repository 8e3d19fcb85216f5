//! What is known about values at the point that the simplifier has reached: which expressions
//! are already computed, and the range of each integer given the branches and checks passed.

use alloc::vec::Vec;

use crate::maps::FxHashMap;

use crate::analysis::{Definitions, Interval, comparison};
use crate::{BinaryOp, CompareOp, Expr, Kernel, Ty, UnaryOp, Value, fold};

enum Undo {
    Computed((Expr, Ty), Option<Value>),
    Range(Value, Option<Interval>),
}

#[derive(Default)]
pub(super) struct Facts {
    computed: FxHashMap<(Expr, Ty), Value>,
    definitions: Definitions,
    ranges: FxHashMap<Value, Interval>,
    undo: Vec<Undo>,
}

/// How far `assume` looks through `&&`, `||` and `!`.
const LOOK_THROUGH: u32 = 6;

/// The comparison of integers that holds exactly when this one does not.
const fn opposite(op: CompareOp, a: Value, b: Value) -> Expr {
    let (op, a, b) = comparison(op, a, b, false);
    Expr::Compare(op, a, b)
}

impl Facts {
    /// A point to [`forget_since`](Self::forget_since).
    pub(super) const fn mark(&self) -> usize {
        self.undo.len()
    }

    pub(super) fn forget_since(&mut self, mark: usize) {
        for undo in self.undo.drain(mark..).rev() {
            match undo {
                Undo::Computed(key, Some(value)) => drop(self.computed.insert(key, value)),
                Undo::Computed(key, None) => drop(self.computed.remove(&key)),
                Undo::Range(value, Some(range)) => drop(self.ranges.insert(value, range)),
                Undo::Range(value, None) => drop(self.ranges.remove(&value)),
            }
        }
    }

    pub(super) fn range(&self, kernel: &Kernel, value: Value) -> Interval {
        let known = || self.ranges.get(&value).copied();
        let constant = kernel.as_const(value).map(Interval::exactly);
        constant
            .or_else(known)
            .unwrap_or(Interval::all(kernel.ty(value)))
    }

    fn narrow(&mut self, kernel: &Kernel, value: Value, lo: u64, hi: u64) {
        let old = self.range(kernel, value);
        let new = Interval {
            lo: old.lo.max(lo),
            hi: old.hi.min(hi),
        };
        // An empty range means that this code never runs.
        if new != old && new.lo <= new.hi {
            self.undo
                .push(Undo::Range(value, self.ranges.insert(value, new)));
        }
    }

    fn remember(&mut self, expr: Expr, ty: Ty, value: Value) {
        self.undo.push(Undo::Computed(
            (expr, ty),
            self.computed.insert((expr, ty), value),
        ));
    }

    /// One spelling for expressions that mean the same.
    pub(super) fn canonical(&self, kernel: &mut Kernel, expr: Expr, ty: Ty) -> Expr {
        use BinaryOp::{Add, And, Mul, Or, Xor};
        let bits = |value| kernel.as_const(value);
        match expr {
            Expr::Compare(CompareOp::Gt, a, b) => Expr::Compare(CompareOp::Lt, b, a),
            Expr::Compare(CompareOp::Ge, a, b) => Expr::Compare(CompareOp::Le, b, a),
            Expr::Compare(op @ (CompareOp::Eq | CompareOp::Ne), a, b) if bits(a).is_some() => {
                Expr::Compare(op, b, a)
            }
            Expr::Binary(op @ (Add | Mul | And | Or | Xor), a, b) if bits(a).is_some() => {
                Expr::Binary(op, b, a)
            }
            Expr::Select(c, a, b) if ty == Ty::Bool && bits(b) == Some(0) => {
                Expr::Binary(And, c, a)
            }
            Expr::Select(c, a, b) if ty == Ty::Bool && bits(a) == Some(1) => Expr::Binary(Or, c, b),
            // One constant offset, last, lets neighbouring accesses share the rest of their index.
            Expr::Binary(Add, a, b) if ty.is_int() => match (self.definitions.expr(a), bits(b)) {
                (Some(Expr::Binary(Add, root, inner)), Some(outer)) => match bits(inner) {
                    Some(inner) => {
                        Expr::Binary(Add, root, kernel.constant(ty, inner.wrapping_add(outer)))
                    }
                    None => expr,
                },
                _ => expr,
            },
            Expr::Unary(UnaryOp::Not, a) => match self.definitions.expr(a) {
                Some(Expr::Compare(op, x, y)) if kernel.ty(x).is_int() => opposite(op, x, y),
                _ => expr,
            },
            _ => expr,
        }
    }

    /// The same without a clamp or a narrowing that changes nothing here.
    pub(super) fn without_idle_steps(&self, kernel: &Kernel, expr: Expr, ty: Ty) -> Expr {
        let natural =
            |value| Some(self.range(kernel, value)).filter(|it| it.is_natural(kernel.ty(value)));
        match expr {
            Expr::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) if ty.is_int() => {
                let is_at_most = |&[low, high]: &[Value; 2]| {
                    natural(low)
                        .zip(natural(high))
                        .is_some_and(|(low, high)| low.hi <= high.lo)
                };
                let ordered = [[a, b], [b, a]].into_iter().find(is_at_most);
                ordered.map_or(expr, |pair| {
                    Expr::Bitcast(pair[usize::from(op == BinaryOp::Max)])
                })
            }
            Expr::Cast(narrow) => match self.definitions.expr(narrow) {
                Some(Expr::Cast(wide))
                    if kernel.ty(wide) == ty
                        && ty.is_int()
                        && kernel.ty(narrow).is_int()
                        && natural(wide).is_some_and(|it| it.is_natural(kernel.ty(narrow))) =>
                {
                    Expr::Bitcast(wide)
                }
                _ => expr,
            },
            _ => expr,
        }
    }

    /// A value that is known to equal this canonical expression.
    pub(super) fn lookup(&self, kernel: &mut Kernel, expr: Expr, ty: Ty) -> Option<Value> {
        let folded = fold::fold(&mut kernel.values, expr, ty);
        if let Some(value) = folded.or_else(|| self.computed.get(&(expr, ty)).copied()) {
            return Some(self.resolve(kernel, value));
        }
        let range = Interval::of(kernel, expr, ty, |value| self.range(kernel, value));
        range.single().map(|bits| kernel.constant(ty, bits))
    }

    /// The constant that `value` is known to be here, or else itself.
    pub(super) fn resolve(&self, kernel: &mut Kernel, value: Value) -> Value {
        match self.ranges.get(&value).and_then(|range| range.single()) {
            Some(bits) => kernel.constant(kernel.ty(value), bits),
            None => value,
        }
    }

    pub(super) fn define(&mut self, kernel: &Kernel, value: Value, expr: Expr) {
        let ty = kernel.ty(value);
        let range = Interval::of(kernel, expr, ty, |value| self.range(kernel, value));
        self.narrow(kernel, value, range.lo, range.hi);
        self.definitions.define(value, expr);
        self.remember(expr, ty, value);
    }

    pub(super) fn assume(&mut self, kernel: &mut Kernel, cond: Value, truth: bool) {
        for part in self.definitions.implied(kernel, cond, truth, LOOK_THROUGH) {
            self.narrow(kernel, part.cond, part.truth.into(), part.truth.into());
            if let Some((op, a, b)) = part.holds {
                self.assume_comparison(kernel, Expr::Compare(op, a, b));
            }
        }
    }

    /// Takes a canonical comparison of integers to be true.
    pub(super) fn assume_comparison(&mut self, kernel: &mut Kernel, comparison: Expr) {
        let Expr::Compare(op, a, b) = comparison else {
            return;
        };
        let (yes, no) = (kernel.constant(Ty::Bool, 1), kernel.constant(Ty::Bool, 0));
        self.remember(comparison, Ty::Bool, yes);
        self.remember(opposite(op, a, b), Ty::Bool, no);
        let (x, y, ty) = (self.range(kernel, a), self.range(kernel, b), kernel.ty(a));
        let gap = u64::from(op == CompareOp::Lt);
        match op {
            CompareOp::Eq => self.narrow(kernel, a, y.lo, y.hi),
            CompareOp::Ne if y.single() == Some(0) => self.narrow(kernel, a, 1, u64::MAX),
            CompareOp::Lt | CompareOp::Le => {
                let [low, high] = Interval::ordered(x, y, gap, ty);
                self.narrow(kernel, b, high.lo, high.hi);
                self.narrow(kernel, a, low.lo, low.hi);
            }
            _ => {}
        }
    }
}
