//! Loops within a plane.
//!
//! Parameters are never blended: a lane that has left does not read them again. A loop that
//! lanes leave apart may be written twice: without a mask for as long as all lanes stay, and with
//! one for the rounds after that.

use gridlane_ir::{self as ir, Exit, Inst, Op, Region, Value};

use super::Emitter;
use super::control::Guard;
use crate::vector::Elem::I8;
use crate::vector::{self, Cell, Compare, Label, Odds};

/// The most instructions after a guard that are written a third time, to finish a round masked.
const LONGEST_REST: usize = 8;

/// One copy of a loop.
#[derive(Clone, Copy)]
struct Rounds<'a, 'c> {
    label: ir::Label,
    params: &'a [Value],
    body: &'a Region,
    cells: &'c [Cell],
    head: Label,
    /// The lanes still in the loop, if that can change.
    mask: Option<Cell>,
}

impl<'a> Emitter<'a> {
    pub(super) fn repeat(
        &mut self,
        inst: &'a Inst,
        label: ir::Label,
        params: &'a [Value],
        inits: &[Value],
        body: &'a Region,
    ) {
        let apart = self.facts.shapes.is_left_apart(label);
        self.open(inst, label, apart || self.tail(label).is_some());
        self.open_windows(label);
        self.loops.push((label, params));
        let cell = |(&param, &init): (&Value, &Value)| {
            let first = self.get(init, self.form_of(param));
            self.code.cell_from(first)
        };
        let cells: Vec<Cell> = params.iter().zip(inits).map(cell).collect();
        let mask = (apart || self.facts.contents[label].loses_lanes).then(|| self.mask_cell());
        mask.inspect(|&cell| self.code.set(cell, self.active()));
        let was_spare = self.is_spare;
        let masked = Rounds {
            label,
            params,
            body,
            cells: &cells,
            head: self.code.label(),
            mask,
        };
        if apart
            && self.mask.is_none()
            && self.can_run_unmasked(masked)
            && self.spend_on_copy(label)
        {
            self.aside(|this| this.unmasked_rounds(masked));
            self.is_spare |= !(body.walk()).any(|inst| self.facts.branches_on_data(inst));
        } else {
            self.code.jump(masked.head);
        }
        self.aside(|this| {
            this.begin_round(masked);
            // Lanes that are about to leave anyway should not count.
            let mut start = body.insts[..repeatable(&body.insts)].iter();
            let guard = start.position(|inst| this.parting_guard(inst, label).is_some());
            let (start, rest) = body.insts.split_at(guard.map_or(0, |at| at + 1));
            start.iter().for_each(|inst| this.inst(inst));
            this.finish_stragglers(inst, label);
            this.finish_round(masked, rest);
        });
        self.is_spare = was_spare;
        self.loops.pop();
        self.close_windows(label);
        self.close();
    }

    fn begin_round(&mut self, rounds: Rounds<'a, '_>) {
        self.code.start(rounds.head);
        for (&param, &cell) in rounds.params.iter().zip(rounds.cells) {
            let register = self.code.get(cell);
            self.bind(param, self.form_of(param), register);
        }
        if let Some(cell) = rounds.mask {
            self.mask = Some(self.code.get(cell));
        }
    }

    fn finish_round(&mut self, rounds: Rounds<'a, '_>, rest: &'a [Inst]) {
        rest.iter().for_each(|inst| self.inst(inst));
        let Exit::Yield(values) = &rounds.body.exit else {
            return self.leave(&rounds.body.exit);
        };
        for ((&param, &cell), &value) in rounds.params.iter().zip(rounds.cells).zip(values) {
            let next = self.get(value, self.form_of(param));
            self.code.set(cell, next);
        }
        rounds
            .mask
            .inspect(|&cell| self.code.set(cell, self.active()));
        self.next_round(rounds.label, rounds.head);
    }

    /// Jumps to `head`, unless the loop may be long and the launch has been stopped.
    pub(super) fn next_round(&mut self, label: ir::Label, head: Label) {
        if self.facts.polls(label) {
            self.unless_stopped(head);
        } else {
            self.code.jump(head);
        }
    }

    /// Jumps to `next`, or ends the run.
    pub(super) fn unless_stopped(&mut self, next: Label) {
        let address = self.frame.faulted;
        let flag = self.code.define(I8.scalar(), vector::Op::Poll { address });
        let well = self.code.compare(Compare::Eq, flag, flag.like(0));
        self.code.branch(well, next, self.frame.exit, Odds::Likely);
    }

    fn parting_guard(&self, inst: &'a Inst, label: ir::Label) -> Option<Guard<'a>> {
        Guard::of(inst).filter(|guard| guard.target == label && !self.is_uniform(guard.cond))
    }

    /// Whether the only places where lanes part are guards from which the masked copy can take
    /// over: by starting the round again, or by finishing it in a few instructions.
    fn can_run_unmasked(&self, rounds: Rounds<'a, '_>) -> bool {
        let insts = &rounds.body.insts;
        let size = |inst: &Inst| {
            1 + inst
                .op
                .label()
                .map_or(0, |label| self.facts.contents[label].size)
        };
        let (repeatable, mut rest) = (repeatable(insts), insts.iter().map(size).sum::<usize>());
        self.facts.contents[rounds.label].contiguous
            && insts.iter().enumerate().all(|(at, inst)| {
                rest -= size(inst);
                match (self.parting_guard(inst, rounds.label), inst.op.label()) {
                    (Some(guard), _) => {
                        let testable = !self.machine.mask_registers
                            || self.facts.recomputable(guard.cond).is_some();
                        testable && (at < repeatable || rest <= LONGEST_REST)
                    }
                    (None, Some(label)) => {
                        !self.facts.contents[label].loses_lanes
                            || Guard::of(inst).is_some_and(|guard| self.is_uniform(guard.cond))
                    }
                    (None, None) => true,
                }
            })
    }

    fn unmasked_rounds(&mut self, masked: Rounds<'a, '_>) {
        let unmasked = Rounds {
            head: self.code.label(),
            mask: None,
            ..masked
        };
        let insts = &masked.body.insts;
        self.code.jump(unmasked.head);
        self.begin_round(unmasked);
        for (at, inst) in insts.iter().enumerate() {
            let Some(guard) = self.parting_guard(inst, masked.label) else {
                self.inst(inst);
                continue;
            };
            let (stay, parting) = (self.code.label(), self.code.label());
            match self.unanimous(guard.cond, !guard.leaves_if) {
                Some(all_stay) => self.code.branch(all_stay, stay, parting, Odds::Likely),
                None => self.code.jump(parting),
            }
            self.code.start(parting);
            self.aside(|this| {
                if let Some(all_leave) = this.surely(guard.cond, guard.leaves_if) {
                    let some_stay = this.code.label();
                    this.code.proceed_if(all_leave, some_stay, Odds::Likely);
                    this.aside(|this| this.leave(&Exit::Break(guard.target, guard.values.into())));
                    this.code.start(some_stay);
                }
                if at < repeatable(insts) {
                    this.code.jump(masked.head)
                } else {
                    this.finish_round(masked, &insts[at..])
                }
            });
            self.code.start(stay);
        }
        self.finish_round(unmasked, &[]);
    }
}

/// How many instructions at the start of a round can be run twice with no one the wiser.
fn repeatable(insts: &[Inst]) -> usize {
    let harmless = |inst: &&Inst| {
        let reads = matches!(
            inst.op,
            Op::Pure(_) | Op::Load { .. } | Op::CheckIndex { .. } | Op::Require { .. }
        );
        reads || Guard::of(inst).is_some()
    };
    insts.iter().take_while(harmless).count()
}
