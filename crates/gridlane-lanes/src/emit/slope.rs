//! Indices that are regular in a way that is known only at run time.

use gridlane_ir::{BinaryOp, Expr, Value};

use super::Emitter;
use crate::plan::{Pattern, Shape, Test};
use crate::vector::Elem::I64;
use crate::vector::{Binary, Reg, int64};

impl Emitter<'_> {
    /// The wrapping difference between neighbouring lanes, if it is one number for the plane.
    pub(super) fn slope(&mut self, value: Value) -> Option<Reg> {
        let (op, a, b) = match (self.facts.shape(value), self.facts.definition(value)) {
            (shape, _) if let Some(stride) = shape.exact_stride() => {
                return Some(int64(stride as u64));
            }
            (Shape::Likely { .. }, Some(Expr::Binary(op, a, b))) => (op, a, b),
            _ => return None,
        };
        let (a, b) = match op {
            BinaryOp::Mul if self.is_uniform(a) => (b, a),
            _ => (a, b),
        };
        let other = match op {
            BinaryOp::Add | BinaryOp::Sub => self.slope(b)?,
            BinaryOp::Mul | BinaryOp::Shl if self.is_uniform(b) => self.base(b),
            _ => return None,
        };
        let slope = self.slope(a)?;
        Some(self.code.binary(op, self.kernel.ty(value), slope, other))
    }

    /// For an index like `unit ^ gap`, as sorting networks and Fourier transforms have them: the
    /// `bits` such that lane `l` has the element `l ^ bits` of a line.
    pub(super) fn crossing(&mut self, index: Value) -> Option<Reg> {
        let definition = |value| {
            let likely = matches!(
                self.facts.shape(value),
                Shape::Likely {
                    pattern: Pattern::Stride(1),
                    ..
                }
            );
            self.facts.definition(value).filter(|_| likely)
        };
        let apart = |a, b| if self.is_uniform(a) { (b, a) } else { (a, b) };
        let mut crossed = index;
        while let Expr::Binary(BinaryOp::Add, a, b) = definition(crossed)? {
            let (line, offset) = apart(a, b);
            crossed = Some(line).filter(|_| self.is_uniform(offset))?;
        }
        if let Expr::Cast(narrow) = definition(crossed)? {
            crossed = Some(narrow).filter(|&it| self.kernel.ty(it).bits() >= 32)?;
        }
        let Expr::Binary(BinaryOp::Xor, a, b) = definition(crossed)? else {
            return None;
        };
        let (line, gap) = apart(a, b);
        // That test says that the line starts on a multiple of its width.
        let lanes = u64::from(self.facts.layout.width - 1);
        let exact = self.facts.shape(line).is_exact()
            && self.is_uniform(gap)
            && matches!(*self.facts.shapes.tests(crossed), [Test::Bits { of, mask, .. }] if (of, mask) == (gap, lanes));
        exact.then(|| {
            let gap = self.base(gap);
            let gap = self.code.resize(gap, I64, false);
            self.code
                .op_const(Binary::And, gap, (self.plane.width - 1).into())
        })
    }

    pub(super) fn cross_mask(&mut self, bits: Reg) {
        self.mask = self.mask.map(|mask| self.code.butterfly(mask, bits));
    }

    /// The lanes `slope * lane`.
    pub(super) fn steps(&mut self, slope: Reg) -> Reg {
        let slopes = self.code.splat(slope, self.plane.width);
        self.code.op(Binary::Mul, slopes, slopes.ty.ramp(1))
    }
}
