//! Where the lanes of an access lie in memory.

use gridlane_ir::{BinaryOp, Expr, Inst, Memory, Op, Space, Ty, Value};

use super::{Bounds, Facts, Pattern, Record, Shape, Test, Window, hull};

impl Facts<'_> {
    /// The offsets of the first `width` lanes of a value that has a pattern.
    pub(crate) fn lanes(&self, value: Value, width: u32) -> impl Iterator<Item = Bounds> + Clone {
        let pattern = self.shape(value).pattern().unwrap_or(Pattern::SAME);
        self.shapes.patterns.lanes(pattern).take(width as usize)
    }

    /// The offsets in bytes of the first `width` lanes of a record, if they are constants.
    pub(crate) fn offsets(&self, record: &Record, width: u32) -> Option<Vec<i64>> {
        let offsets = self
            .shapes
            .patterns
            .offsets(self.shape(record.index).pattern()?)?;
        let in_bytes = |&offset: &i64| offset * i64::from(record.unit);
        Some(offsets.iter().take(width as usize).map(in_bytes).collect())
    }

    /// Whether a likely value is linear only if some factor is 1. That holds for a dense tensor's
    /// last stride, and hardly ever for the length of a row.
    pub(crate) fn is_scaled(&self, value: Value) -> bool {
        let (Shape::Likely { pattern, .. }, Some(expr)) =
            (self.shape(value), self.definition(value))
        else {
            return false;
        };
        let scales = matches!(expr, Expr::Binary(BinaryOp::Mul | BinaryOp::Shl, _, by)
            if self.kernel.as_const(by).is_none());
        pattern != Pattern::SAME && (scales || expr.operands().any(|it| self.is_scaled(it)))
    }

    /// Whether a likely value has its pattern only if some divisor turns out to be large.
    pub(crate) fn rests_on_a_divisor(&self, value: Value) -> bool {
        let (Shape::Likely { .. }, Some(expr)) = (self.shape(value), self.definition(value)) else {
            return false;
        };
        let divides = |test: &Test| matches!(*test, Test::OneBlock(_, _, by) if self.kernel.as_const(by).is_none());
        self.shapes.tests(value).iter().any(divides)
            || expr.operands().any(|it| self.rests_on_a_divisor(it))
    }

    /// Whether the lanes of an index are at neighbouring elements or at one, at least within each run.
    pub(crate) fn is_line(&self, index: Value) -> bool {
        let stride = self.shape(index).stride().or(self.run_stride(index));
        matches!(stride, Some(-1..=1)) && !self.is_scaled(index)
    }

    /// The type that a load or a store moves.
    pub(crate) fn accessed(&self, inst: &Inst) -> Ty {
        match inst.op {
            Op::Store { value, .. } => self.kernel.ty(value),
            _ => self.kernel.ty(inst.results[0]),
        }
    }

    pub(super) fn has_window(&self, inst: &Inst) -> bool {
        let serves = |&Window { memory, index, .. }| inst.op == Op::Load { memory, index };
        self.layout.width >= 8 && self.windows.iter().any(serves)
    }

    /// For each register of a load's lanes, the offsets of the elements that it picks from, if those
    /// fit in two registers. They count from the base of an index that has a pattern, and else from 0.
    pub(crate) fn near(&self, memory: Memory, load: &Record, width: u32) -> Option<Vec<Bounds>> {
        let each = self.machine.permuted_lanes(width, load.unit)?;
        let last = match self.kernel[memory].space {
            Space::Shared { len, .. } | Space::Table { len, .. } => {
                u64::from(len).checked_sub(1)?
            }
            Space::Buffer { .. } => u32::MAX.into(),
            Space::Local { .. } | Space::Fragment(_) => return None,
        };
        let lanes: Vec<Bounds> = match self.shape(load.index).pattern() {
            Some(Pattern::Bounded(_)) => self.lanes(load.index, width).collect(),
            None => vec![(0, self.most(load.index).min(last) as i64); width as usize],
            Some(_) => return None,
        };
        let chunks = lanes
            .chunks(each as usize)
            .map(|it| hull(it.iter().copied()));
        let is_near = |(lo, hi): Bounds| hi - lo < 2 * i64::from(each);
        (load.fields.len() == 1 && chunks.clone().all(is_near)).then(|| chunks.collect())
    }

    /// How many separate lines of a memory a cube accesses, outside of loops.
    pub(crate) fn lines(&self, memory: Memory) -> u32 {
        self.streams.rows[memory.index()].saturating_mul(self.layout.rows)
    }

    pub(super) fn is_contiguous(&self, inst: &Inst) -> bool {
        inst.op.access().is_some_and(|(memory, index, _)| {
            let own = matches!(self.kernel[memory].space, Space::Local { .. });
            let has_runs = !own && self.run_stride(index).is_some();
            has_runs
                || (self.shape(index).pattern())
                    .is_some_and(|pattern| own == (pattern == Pattern::SAME))
        })
    }
}
