//! Chooses narrower types for the lanes of integers, so that more of them fit in a register.
//!
//! An index is a `usize`, and pixels are cast to `i32` to be added, but most of those numbers are small.
//! A 64-bit integer is held in 32 bits wherever it fits. Fewer bits are used only for what is computed
//! from data that is so narrow already, since each change of width is a shuffle.

mod limits;
mod run;

use gridlane_ir::analysis::{Definitions, Domain, Flow, Split, Uniformity};
use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Op, Ty, UnaryOp, Value};

pub(crate) use limits::Limits;
pub(crate) use run::{Launch, limits_in};

/// The narrowest lanes that a value could be computed in with no change of width.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// It is made of scalars, which are as cheap in any width.
    Any,
    Bytes,
    Shorts,
    Words,
}

/// What holds for a value holds only in active lanes.
pub(crate) struct Narrowing {
    limits: Vec<Limits>,
    sources: Flow<Source>,
}

struct Sources<'a> {
    kernel: &'a Kernel,
    uniformity: &'a Uniformity,
    limits: &'a [Limits],
}

impl Narrowing {
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions, uniformity: &Uniformity) -> Self {
        let limits = run::limits(kernel, definitions);
        let mut sources = Sources {
            kernel,
            uniformity,
            limits: &limits,
        };
        let sources = Flow::new(kernel, &mut sources, Source::Words);
        Self { limits, sources }
    }

    pub(crate) fn limits(&self, value: Value) -> Limits {
        self.limits[value.index()]
    }

    /// The narrower type to compute a value's lanes in, and to hold them in, if there is one.
    pub(super) fn of_value(&self, kernel: &Kernel, value: Value, expr: Option<Expr>) -> Option<Ty> {
        use BinaryOp::{Add, And, Mul, Or, Shl, Shr, Sub, Xor};
        let (ty, source) = (kernel.ty(value), self.sources.fact(value));
        let narrow = match expr {
            _ if !ty.is_int() => None,
            // The low bits of these follow from the low bits of their operands.
            None
            | Some(
                Expr::Select(..)
                | Expr::Unary(UnaryOp::Neg, _)
                | Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..),
            ) => self.fitting(source, &[value]),
            Some(Expr::Cast(a)) if !kernel.ty(a).is_float() => self.fitting(source, &[value]),
            Some(Expr::Unary(UnaryOp::Abs, a)) => self.fitting(source, &[value, a]),
            Some(Expr::Binary(op, a, b)) => self.fitting(source, &[value, a, b]).filter(|narrow| {
                let amount = self.limits(b);
                !matches!(op, Shl | Shr) || amount.lo >= 0 && amount.hi < narrow.bits().into()
            }),
            Some(_) => None,
        };
        narrow.filter(|narrow| narrow.bits() < ty.bits())
    }

    /// The same for the operands of a comparison.
    pub(crate) fn of_pair(&self, kernel: &Kernel, a: Value, b: Value) -> Option<Ty> {
        let (ty, source) = (kernel.ty(a), self.sources.fact(a).max(self.sources.fact(b)));
        (self.fitting(source, &[a, b])).filter(|narrow| ty.is_int() && narrow.bits() < ty.bits())
    }

    /// Signed types come first, since only those can be compared on every processor.
    fn fitting(&self, source: Source, values: &[Value]) -> Option<Ty> {
        let types = [Ty::U8, Ty::I16, Ty::U16, Ty::I32, Ty::U32];
        let skipped = match source {
            Source::Bytes => 0,
            Source::Shorts => 1,
            Source::Any | Source::Words => 3,
        };
        let fits = |&ty: &Ty| values.iter().all(|&value| self.limits(value).fit(ty));
        types.into_iter().skip(skipped).find(fits)
    }
}

impl Domain for Sources<'_> {
    type Fact = Source;

    fn constant(&self, _: Value) -> Source {
        Source::Any
    }

    fn join(a: Source, b: Source) -> Source {
        a.max(b)
    }

    fn parts(_: Source) -> Option<Source> {
        None
    }

    fn inst(
        &mut self,
        inst: &Inst,
        fact: &dyn Fn(Value) -> Source,
        _: Option<Split<Source>>,
    ) -> Source {
        use BinaryOp::{And, Max, Min, Or, Xor};
        let Some(&result) = inst.results.first() else {
            return Source::Words;
        };
        let of = |value: Value| match self.limits[value.index()] {
            _ if self.kernel.ty(value).is_float() => Source::Words,
            limits if limits.fit(Ty::I16) || limits.fit(Ty::U16) => fact(value),
            _ => Source::Words,
        };
        match (&inst.op, self.kernel.ty(result).bits()) {
            _ if self.uniformity.is_uniform(result) => Source::Any,
            (_, 8) => Source::Bytes,
            (_, 16) => Source::Shorts,
            (&Op::Pure(Expr::Cast(a)), _) if self.kernel.ty(a) == Ty::Bool => Source::Any,
            (&Op::Pure(Expr::Cast(a)), _) => of(a),
            (
                &Op::Pure(Expr::Select(_, a, b) | Expr::Binary(And | Or | Xor | Min | Max, a, b)),
                _,
            ) => of(a).max(of(b)),
            // Processors have few other operations on bytes.
            (&Op::Pure(expr @ (Expr::Binary(..) | Expr::Unary(..))), _) => {
                match expr.operands().map(of).fold(Source::Any, Ord::max) {
                    Source::Bytes => Source::Shorts,
                    source => source,
                }
            }
            _ => Source::Words,
        }
    }
}
