//! Finishes the last few lanes of a loop one at a time, where `plan::stragglers` allows.

use std::mem::{replace, take};

use gridlane_ir::{self as ir, Inst, Op, Value};

use super::control::{Merge, Regs};
use super::values::{Bindings, Form};
use super::{Emitter, Plane};
use crate::Choice;
use crate::plan::{Facts, Tail};
use crate::vector::Elem::{I32, I64};
use crate::vector::{Binary, Compare, Elem, FALSE, Odds, Reg, Unary, int64};

/// The place of the unit that is being finished alone.
#[derive(Clone, Copy)]
pub(super) struct Straggler {
    /// The layout's width, and the number of the unit's plane in it.
    pub(super) width: u32,
    pub(super) plane: Reg,
    pub(super) lane: Reg,
}

impl<'a> Emitter<'a> {
    pub(super) fn tail(&self, label: ir::Label) -> Option<(&'a Tail, &'a Facts<'a>)> {
        let stragglers = self
            .facts
            .stragglers
            .as_deref()
            .filter(|_| !self.is_spare)?;
        Some((stragglers.tail(label)?, &stragglers.scalar))
    }

    /// At the start of a round, or where that can be started again. Goes on only if many lanes are active.
    pub(super) fn finish_stragglers(&mut self, repeat: &'a Inst, label: ir::Label) {
        let Some((tail, scalar)) = self.tail(label) else {
            return;
        };
        let most = tail.most.min(self.plane.width / 4);
        let is_apart = |&label: &ir::Label| self.merges[self.merge_of(label)].apart;
        if most == 0 || !tail.escapes.iter().all(is_apart) || !self.spend_on_copy(label) {
            return;
        }
        self.loc = Some(repeat.loc);
        self.remark(Choice::Stragglers);
        let bits = self.code.mask_bits(self.active());
        let count = self.code.apply(Unary::CountOnes, bits);
        let is_crowd = self.code.compare(Compare::ULt, int64(most.into()), count);
        let (crowd, few) = (self.code.label(), self.code.label());
        self.code.branch(is_crowd, crowd, few, Odds::Even);
        self.code.start(few);
        self.aside(|this| {
            let mut inputs = vec![I32.times(this.plane.width).ramp(1)];
            inputs.extend(tail.inputs.iter().map(|&it| this.for_each_lane(it)));
            this.each_lane(&inputs, None, false, |this, inputs| {
                this.finish_lane(repeat, scalar, tail, inputs);
                FALSE
            });
        });
        self.resume();
        self.code.start(crowd);
    }

    /// A value in as few bytes as memory can hold it in.
    fn for_each_lane(&mut self, value: Value) -> Reg {
        let register = match self.form_of(value) {
            Form::Base => self.compact(value),
            form => self.get(value, form),
        };
        self.stored(register)
    }

    /// `inputs` are the lane's number, and its elements of the tail's inputs.
    fn finish_lane(
        &mut self,
        repeat: &'a Inst,
        scalar: &'a Facts<'a>,
        tail: &Tail,
        inputs: &[Reg],
    ) {
        let Op::Loop {
            label,
            params,
            body,
            ..
        } = &repeat.op
        else {
            unreachable!("only a loop has a tail")
        };
        let mut bindings = Bindings::default();
        for (&value, &input) in tail.inputs.iter().zip(&inputs[1..]) {
            let ty = self.kernel.ty(value);
            let input = match self.facts.narrow(value) {
                Some(narrow) => self.code.resize(input, Elem::of(ty), narrow.is_signed()),
                None => self.loaded(ty, input),
            };
            bindings.bind(value, Form::Base, input);
        }
        let done = self.code.label();
        let ends = self.as_straggler(scalar, bindings, inputs[0], |this, outer| {
            let escape = |&label: &ir::Label| {
                let results = outer
                    .iter()
                    .rfind(|it| it.label == label)
                    .map(|it| it.results);
                let results = results.expect("a break is inside its target");
                let cell =
                    |&it: &Value| Some(this.code.cell(Elem::of(this.kernel.ty(it)).scalar()));
                let cells = results.iter().map(cell).collect();
                Merge::of_scalars(label, results, cells, this.code.label())
            };
            let escapes = tail.escapes.iter().map(escape).collect();
            this.merges = escapes;
            this.repeat(repeat, *label, params, params, body);
            let results: Regs = repeat.results.iter().map(|&it| this.base(it)).collect();
            (results, take(&mut this.merges))
        });
        self.arrive_alone(*label, &ends.0, inputs[0]);
        for Merge {
            label, cells, end, ..
        } in ends.1
        {
            self.code.jump(done);
            self.code.start(end);
            let results: Regs = cells
                .into_iter()
                .flatten()
                .map(|it| self.code.get(it))
                .collect();
            self.arrive_alone(label, &results, inputs[0]);
        }
        self.code.fall_into(done);
    }

    /// Writes code for one lane as if it were a plane. `write` is given the constructs around it.
    fn as_straggler<T>(
        &mut self,
        scalar: &'a Facts<'a>,
        bindings: Bindings,
        lane: Reg,
        write: impl FnOnce(&mut Self, &[Merge<'a>]) -> T,
    ) -> T {
        let (layout, plane, lane) = (
            self.facts.layout,
            self.plane,
            self.code.resize(lane, I64, false),
        );
        let start = self.code.op(Binary::Add, plane.start, lane);
        let before = self
            .code
            .op_const(Binary::Mul, plane.row, layout.row_len.into());
        self.plane = Plane {
            width: 1,
            index: self.code.op(Binary::Add, before, start),
            row: plane.row,
            start,
        };
        self.straggler = Some(Straggler {
            width: layout.width,
            plane: plane.index,
            lane,
        });
        let (facts, bindings) = (
            replace(&mut self.facts, scalar),
            replace(&mut self.bindings, bindings),
        );
        let (merges, resumes) = (take(&mut self.merges), take(&mut self.resumes));
        let (mask, windows) = (self.mask.take(), take(&mut self.windows));
        self.is_spare = true;
        let result = write(self, &merges);
        (self.plane, self.straggler, self.is_spare) = (plane, None, false);
        (self.facts, self.bindings, self.mask) = (facts, bindings, mask);
        (self.merges, self.resumes, self.windows) = (merges, resumes, windows);
        result
    }

    /// Records that one lane reaches the end of an open construct, with these scalars as its results.
    fn arrive_alone(&mut self, label: ir::Label, scalars: &[Reg], lane: Reg) {
        self.aside(|this| {
            let lane = this.spread(lane, 0);
            this.mask = Some(this.code.compare(Compare::Eq, lane.ty.ramp(1), lane));
            this.arrive_with(label, false, |this, nth, result| {
                let elem = this.type_of(result, this.form_of(result)).elem;
                let scalar = this.code.resize(scalars[nth], elem, false);
                this.spread(scalar, 0)
            });
        });
    }
}
