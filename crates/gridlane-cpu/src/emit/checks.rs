//! Checks that fault.

use gridlane_ir::{Site, Value};

use super::Emitter;
use super::text::{FALSE, I32, I64, Odds, Reg, TRUE, int64};
use super::values::Form;

impl Emitter<'_> {
    fn fault(&mut self, site: Site, [a, b]: [Reg; 2], stride: u64) {
        let fields = [int64(site.index() as u64), a, b, int64(stride)];
        for (cell, field) in self.frame.fault.into_iter().zip(fields) {
            self.text.set(cell, field);
        }
        self.text.jump(self.frame.fault_exit);
    }

    /// Writes `rare`, which must end its last block, for when `usual` is false.
    fn unless(&mut self, usual: Reg, rare: impl FnOnce(&mut Self, super::Label)) {
        let (next, otherwise) = (self.text.label(), self.text.label());
        self.text.branch(usual, next, otherwise, Odds::Likely);
        self.text.start(otherwise);
        self.aside(|this| rare(this, next));
        self.text.start(next);
    }

    fn fault_unless(&mut self, passed: Reg, site: Site, details: [Value; 2], stride: u64) {
        self.unless(passed, |this, _| {
            let details = details.map(|detail| this.base(detail));
            this.fault(site, details, stride);
        });
    }

    /// Faults for the first active lane of `failed`, unless the scalar `quick` says there is none.
    fn check_lanes(
        &mut self,
        site: Site,
        details: [Value; 2],
        quick: Option<Reg>,
        failed: impl FnOnce(&mut Self) -> Reg,
    ) {
        if let Some(quick) = quick {
            return self.unless(quick, |this, next| {
                this.check_lanes_now(site, details, failed);
                this.text.jump(next);
            });
        }
        self.check_lanes_now(site, details, failed);
    }

    fn check_lanes_now(
        &mut self,
        site: Site,
        details: [Value; 2],
        failed: impl FnOnce(&mut Self) -> Reg,
    ) {
        let failed = failed(self);
        let failed = self.among_active(failed);
        let bits = self.text.mask_bits(failed);
        let none = self.text.compare("eq", bits, bits.like(0));
        self.unless(none, |this, _| {
            let wide = this.text.resize(bits, I64, false);
            let lane = this.text.call("cttz", &[wide, FALSE]);
            let details = details.map(|detail| match this.compact(detail) {
                scalar if scalar.ty.lanes == 0 => scalar,
                lanes => this.text.extract(lanes, lane),
            });
            this.fault(site, details, 0);
        });
    }

    pub(super) fn require(&mut self, site: Site, cond: Value, details: [Value; 2]) {
        if !self.kernel.enforces(site) {
            return;
        }
        if details
            .iter()
            .chain([&cond])
            .all(|&value| self.is_uniform(value))
        {
            let passed = self.base(cond);
            return self.fault_unless(passed, site, details, 0);
        }
        let quick = self.surely(cond, true);
        self.check_lanes(site, details, quick, |this| {
            let passed = this.lanes(cond);
            this.text.not(passed)
        });
    }

    pub(super) fn check_index(&mut self, site: Site, index: Value, len: Value) {
        if !self.kernel.enforces(site) {
            return;
        }
        let mut quick = None;
        if let Some(stride) = self
            .facts
            .shape(index)
            .stride()
            .filter(|_| self.is_uniform(len))
        {
            let (first, len_now, span) = (self.base(index), self.base(len), self.span(index));
            let least = self.text.op_const("add", first, span.min(0) as u64);
            let limit = match span {
                0 => len_now,
                _ => self
                    .text
                    .call("usub.sat", &[len_now, int64(span.unsigned_abs())]),
            };
            let (inside, holds) = (
                self.text.compare("ult", least, limit),
                self.get(index, Form::Holds),
            );
            if holds == TRUE && (stride == 0 || stride > 0 && self.mask.is_none()) {
                return self.fault_unless(inside, site, [index, len], stride as u64);
            }
            quick = Some(self.text.op("and", holds, inside));
        }
        self.check_lanes(site, [index, len], quick, |this| {
            this.out_of_range(index, len)
        });
    }

    fn out_of_range(&mut self, index: Value, len: Value) -> Reg {
        let lanes = self.lanes(index);
        if !self.is_uniform(len) || self.facts.range(index).hi > u32::MAX.into() {
            let len = self.lanes(len);
            return self.text.compare("uge", lanes, len);
        }
        // Half as many registers. An empty memory has no last index, so it fails every lane.
        let (len, narrow) = (self.base(len), self.text.resize(lanes, I32, false));
        let last = self.text.op_const("sub", len, 1);
        let last = self.text.call("umin", &[last, int64(u32::MAX.into())]);
        let last = self.text.resize(last, I32, false);
        let (last, empty) = (self.spread(last, 0), self.text.compare("eq", len, int64(0)));
        let beyond = self.text.compare("ugt", narrow, last);
        self.text.select(empty, beyond.like(1), beyond)
    }
}
