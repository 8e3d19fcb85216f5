//! Checks that fault.

use gridlane_ir::{Expr, Inst, Op, Site, Space, Ty, Value};

use super::Emitter;
use crate::Choice;
use crate::plan::Home;
use crate::vector::Elem::{I32, I64};
use crate::vector::{Binary, Compare, Label, Odds, Reg, int64};

/// What a check reports if it fails.
#[derive(Clone, Copy)]
struct Report<'a> {
    site: Site,
    details: [Value; 2],
    values: &'a [Value],
}

impl<'a> Emitter<'a> {
    /// A run of checks, with the expressions that they need.
    pub(super) fn checks(&mut self, insts: &[&'a Inst]) {
        let prover = self.prover;
        let bit = |inst: &Inst| match inst.op {
            Op::CheckIndex { site, .. } | Op::Require { site, .. } => prover.check_bit(site),
            _ => None,
        };
        // Each part is one check, after its expressions.
        let parts: Vec<_> = insts
            .split_inclusive(|inst| inst.results.is_empty())
            .collect();
        let bits_of = |part: &[&Inst]| part.last().and_then(|&check| bit(check));
        for parts in parts.chunk_by(|a, b| bits_of(a).is_some() == bits_of(b).is_some()) {
            let write = |this: &mut Self| {
                for inst in parts.iter().copied().flatten() {
                    this.loc = Some(inst.loc);
                    this.alone(inst);
                }
            };
            let bits = parts.iter().filter_map(|part| bits_of(part));
            let Some(bits) = bits.reduce(|all, bit| all | bit) else {
                write(self);
                continue;
            };
            self.remark(Choice::ProvedCheck);
            // Later checks may need these expressions too.
            let expressions = parts.iter().copied().flatten();
            (expressions.filter(|inst| !inst.results.is_empty())).for_each(|inst| self.alone(inst));
            let is_proved = self.is_proved(bits);
            let loops = std::mem::take(&mut self.loops);
            self.unless(is_proved, |this, next| {
                write(this);
                this.code.jump(next);
            });
            self.loops = loops;
        }
    }

    /// Whether the launch has cleared all of these bits.
    pub(super) fn is_proved(&mut self, bits: u32) -> Reg {
        let needed = self
            .code
            .op_const(Binary::And, self.frame.unproved, bits.into());
        self.code.compare(Compare::Eq, needed, needed.like(0))
    }

    fn in_lane(&mut self, value: Value, lane: Reg) -> Reg {
        match self.compact(value) {
            scalar if scalar.ty.lanes == 0 => scalar,
            lanes => self.code.extract(lanes, lane),
        }
    }

    fn fault(&mut self, report: Report<'_>, [a, b]: [Reg; 2], stride: u64, lane: Reg) {
        for (nth, &value) in report.values.iter().enumerate() {
            let value = self.in_lane(value, lane);
            let bits = self.bits_of(value);
            let bits = self.code.resize(bits, I64, false);
            self.frame.report_value(&mut self.code, nth, bits);
        }
        let (layout, [x, y, z]) = (self.facts.layout, self.cube_pos);
        let [site, stride, layout] = [
            report.site.index() as u64,
            stride,
            u64::from(self.merged) << 32 | u64::from(layout.width << 16 | layout.row_len),
        ]
        .map(int64);
        let fields = [site, a, b, stride, self.plane.index, lane, layout, x, y, z];
        for (cell, field) in self.frame.fault.into_iter().zip(fields) {
            self.code.set(cell, field);
        }
        self.code.jump(self.frame.fault_exit);
    }

    /// Writes `rare`, which must end its last block, for when `usual` is false.
    fn unless(&mut self, usual: Reg, rare: impl FnOnce(&mut Self, Label)) {
        let (next, otherwise) = (self.code.label(), self.code.label());
        self.code.branch(usual, next, otherwise, Odds::Likely);
        self.code.start(otherwise);
        self.aside(|this| rare(this, next));
        self.code.start(next);
    }

    fn fault_unless(&mut self, passed: Reg, report: Report<'_>, stride: u64) {
        self.unless(passed, |this, _| {
            let details = report.details.map(|detail| this.base(detail));
            let lane = this.mask.map_or(int64(0), |mask| this.first_lane(mask));
            this.fault(report, details, stride, lane);
        });
    }

    /// Faults for the first active lane of `failed`, unless the scalar `quick` says there is none.
    fn check_lanes(
        &mut self,
        report: Report<'_>,
        quick: Option<Reg>,
        failed: impl FnOnce(&mut Self) -> Reg,
    ) {
        if let Some(quick) = quick {
            return self.unless(quick, |this, next| {
                this.check_lanes_now(report, failed);
                this.code.jump(next);
            });
        }
        self.check_lanes_now(report, failed);
    }

    fn check_lanes_now(&mut self, report: Report<'_>, failed: impl FnOnce(&mut Self) -> Reg) {
        let failed = failed(self);
        let failed = self.among_active(failed);
        let any = self.code.any(failed);
        let none = self.code.not(any);
        self.unless(none, |this, _| {
            let lane = this.first_lane(failed);
            let details = report.details.map(|detail| this.in_lane(detail, lane));
            this.fault(report, details, 0, lane);
        });
    }

    pub(super) fn require(
        &mut self,
        site: Site,
        cond: Value,
        details: [Value; 2],
        values: &[Value],
    ) {
        if !self.kernel.enforces(site) {
            return;
        }
        let report = Report {
            site,
            details,
            values,
        };
        if details
            .iter()
            .chain([&cond])
            .all(|&value| self.is_uniform(value))
        {
            let passed = self.base(cond);
            return self.fault_unless(passed, report, 0);
        }
        let quick = self.surely(cond, true);
        self.check_lanes(report, quick, |this| {
            let passed = this.lanes(cond);
            this.code.not(passed)
        });
    }

    pub(super) fn check_index(&mut self, site: Site, index: Value, len: Value) {
        if !self.kernel.enforces(site) {
            return;
        }
        if !self.loops.is_empty() {
            self.remark(Choice::CheckInLoop);
        }
        match self.window_test(index, len) {
            Some(served) => self.unless(served, |this, next| {
                this.check_range(site, index, len);
                this.code.jump(next);
            }),
            None => self.check_range(site, index, len),
        }
    }

    /// Whether a window on a whole buffer of length `len` holds the elements at `index`.
    fn window_test(&mut self, index: Value, len: Value) -> Option<Reg> {
        let Expr::BufferLen(memory) = self.facts.definition(len)? else {
            return None;
        };
        let Space::Buffer { element_bytes, .. } = self.kernel[memory].space else {
            return None;
        };
        let open = self.window_for(memory, index, element_bytes)?;
        Some(self.serves(open))
    }

    /// A scalar test that all lanes are in range, for an index that may well not be a line.
    fn off_line_test(&mut self, index: Value, first: Reg, len: Reg) -> Option<Reg> {
        let last_lane = u64::from(self.plane.width - 1);
        if let Some(bits) = self.crossing(index) {
            let least = self.code.op(Binary::Sub, first, bits);
            return Some(self.reaches(least, int64(last_lane), len));
        }
        let slope = self.slope(index).filter(|slope| slope.bits().is_none())?;
        let gentle = self.code.compare(Compare::ULt, slope, int64(1 << 48));
        let span = self.code.op_const(Binary::Mul, slope, last_lane);
        let inside = self.reaches(first, span, len);
        Some(self.code.op(Binary::And, gentle, inside))
    }

    fn check_range(&mut self, site: Site, index: Value, len: Value) {
        let report = Report {
            site,
            details: [index, len],
            values: &[],
        };
        let mut quick = None;
        if self.has_pattern(index) && self.is_uniform(len) {
            let (first, len_now, (lo, hi)) = (self.base(index), self.base(len), self.reach(index));
            let least = self.code.op_const(Binary::Add, first, lo as u64);
            let inside = self.reaches(least, int64(lo.abs_diff(hi)), len_now);
            let holds = self.holds(index);
            if let Some(stride @ 0..) = self.facts.shape(index).exact_stride()
                && (stride == 0 || self.mask.is_none())
            {
                return self.fault_unless(inside, report, stride as u64);
            }
            let on_line = self.code.op(Binary::And, holds, inside);
            quick = self.off_line_test(index, first, len_now).or(Some(on_line));
        }
        if self.is_uniform(len)
            && let Some(runs) = self.runs(index)
        {
            let len = self.base(len);
            quick = Some(self.are_inside(&runs, runs.reach, len));
        }
        self.check_lanes(report, quick, |this| this.out_of_range(index, len));
    }

    fn out_of_range(&mut self, index: Value, len: Value) -> Reg {
        // A negative 32-bit index is beyond 2³¹ whether or not it is widened.
        let signed = match self.facts.definition(index) {
            _ if self.homes[index.index()] == Some(Home::Saved) => None,
            Some(Expr::Cast(narrow)) if self.kernel.ty(narrow) == Ty::I32 => Some(narrow),
            _ => None,
        };
        let most = signed.map_or(self.facts.most(index), |_| i32::MAX as u64);
        let is_natural = self.facts.range(len).hi <= i64::MAX as u64;
        if !self.is_uniform(len) || !is_natural || most > u32::MAX.into() {
            let (lanes, len) = (self.lanes_off_line(index, I64), self.lanes(len));
            return self.code.compare(Compare::UGe, lanes, len);
        }
        // Half as many registers.
        let (len, lanes) = (
            self.base(len),
            self.lanes_off_line(signed.unwrap_or(index), I32),
        );
        let end = (self.code).op_const(Binary::UMin, len, (most + 1).min(u32::MAX.into()));
        let short = self.code.resize(end, I32, false);
        let short = self.spread(short, 0);
        let beyond = self.code.compare(Compare::UGe, lanes, short);
        if most < u32::MAX.into() {
            return beyond;
        }
        let is_whole = self.code.compare(Compare::Eq, end, len);
        let is_whole = self.spread(is_whole, 0);
        self.code.op(Binary::And, beyond, is_whole)
    }
}
