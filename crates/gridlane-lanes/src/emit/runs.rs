//! Accesses that are made one run of lanes at a time, as `plan::runs` allows.

use gridlane_ir::{CompareOp, Expr, Value};

use super::Emitter;
use crate::plan::Bounds;
use crate::vector::{Binary, Convert, Elem, Reg, TRUE};

/// The first lane of each run of a value.
pub(super) struct Runs {
    pub(super) firsts: Vec<Reg>,
    pub(super) stride: i64,
    /// The least and the greatest offset within a run.
    pub(super) reach: Bounds,
    /// Whether the value has that stride in this plane.
    pub(super) holds: Reg,
}

impl Emitter<'_> {
    /// The stride of an index that is accessed by runs in this plane.
    pub(super) fn run_stride(&self, index: Value) -> Option<i64> {
        let is_whole = self
            .facts
            .run_len()
            .is_some_and(|run| run <= self.plane.width);
        self.facts.run_stride(index).filter(|_| is_whole)
    }

    pub(super) fn runs(&mut self, index: Value) -> Option<Runs> {
        let (stride, run) = (self.run_stride(index)?, self.facts.run_len()?);
        let (mut holds, span) = (TRUE, stride * i64::from(run - 1));
        let lanes = (0..self.plane.width).step_by(run as usize);
        let firsts = lanes
            .map(|lane| self.at_lane(index, lane, &mut holds))
            .collect();
        Some(Runs {
            firsts,
            stride,
            reach: (span.min(0), span.max(0)),
            holds,
        })
    }

    /// Whether `holds`, and the elements at these offsets from each run's first are all below `len`.
    pub(super) fn are_inside(&mut self, runs: &Runs, (lo, hi): Bounds, len: Reg) -> Reg {
        runs.firsts.iter().fold(runs.holds, |all, &first| {
            let least = self.code.op_const(Binary::Add, first, lo as u64);
            let inside = self.reaches(least, len.like(lo.abs_diff(hi)), len);
            self.code.op(Binary::And, all, inside)
        })
    }

    /// A value in the first lane of a run, as a scalar. What must hold for the rest to follow joins `holds`.
    fn at_lane(&mut self, value: Value, lane: u32, holds: &mut Reg) -> Reg {
        let ty = self.kernel.ty(value);
        if self.has_pattern(value) {
            let (base, own) = (self.base(value), self.holds(value));
            let offset = self
                .facts
                .lanes(value, lane + 1)
                .last()
                .map_or(0, |(offset, _)| offset);
            *holds = self.code.op(Binary::And, *holds, own);
            return self.code.op_const(Binary::Add, base, offset as u64);
        }
        let expr = self
            .facts
            .definition(value)
            .expect("runs come from expressions");
        let operands: Vec<Reg> = expr
            .operands()
            .map(|it| self.at_lane(it, lane, holds))
            .collect();
        match (expr, &operands[..]) {
            (Expr::Unary(op, _), &[a]) => self.code.unary(op, ty, a),
            (Expr::Binary(op, ..), &[a, b]) => self.code.binary(op, ty, a, b),
            (Expr::Compare(op, of, _), &[a, b]) => {
                self.code.comparison(op, self.kernel.ty(of), a, b)
            }
            (Expr::Select(..), &[cond, a, b]) => self.code.select(cond, a, b),
            (Expr::Bitcast(_), &[a]) => self.code.convert(Convert::Bitcast, a, Elem::of(ty)),
            (Expr::Cast(of), &[first]) => {
                let (from, stride) = (
                    self.kernel.ty(of),
                    self.facts.run_stride(value).unwrap_or(0),
                );
                if stride != 0 && from.bits() < ty.bits() && !self.facts.is_exact_cast(value) {
                    let span = stride * i64::from(self.facts.run_len().unwrap_or(1) - 1);
                    let last = self.code.op_const(Binary::Add, first, span as u64);
                    let order = if stride > 0 {
                        CompareOp::Le
                    } else {
                        CompareOp::Ge
                    };
                    let in_order = self.code.comparison(order, from, first, last);
                    *holds = self.code.op(Binary::And, *holds, in_order);
                }
                self.code.cast(from, ty, first)
            }
            _ => unreachable!("nothing else is an integer that is made of others"),
        }
    }

    /// Writes `access` for each run as if it were a plane, given the run's number and its lanes of `values`.
    pub(super) fn each_run<T>(
        &mut self,
        count: usize,
        values: &[Reg],
        access: impl Fn(&mut Self, usize, &[Reg]) -> T,
    ) -> Vec<T> {
        let (plane, mask) = (self.plane, self.mask);
        let run = plane.width / count as u32;
        self.plane.width = run;
        let results = (0..count).map(|nth| {
            let mut part = |lanes: Reg| self.code.part(lanes, nth as u32 * run, run);
            let (own, values) = (
                mask.map(&mut part),
                Vec::from_iter(values.iter().copied().map(part)),
            );
            self.mask = own;
            access(self, nth, &values)
        });
        let results = results.collect();
        (self.plane, self.mask) = (plane, mask);
        results
    }
}
