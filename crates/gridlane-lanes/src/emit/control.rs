//! Branches, scopes and breaks within a plane: real branches where the lanes agree, masks where
//! they may not.

use gridlane_ir::{self as ir, Exit, Inst, Region, Value};

use super::Emitter;
use crate::Choice;
use crate::plan::Place;
use crate::vector::{Binary, Cell, CellKind, Elem, End, Label, Odds, Reg, TRUE};

pub(super) type Regs = smallvec::SmallVec<[Reg; 4]>;

/// The end of an open construct.
pub(super) struct Merge<'a> {
    pub(super) label: ir::Label,
    pub(super) results: &'a [Value],
    /// `None` for a result that is saved in scratch memory instead.
    pub(super) cells: Vec<Option<Cell>>,
    pub(super) end: Label,
    /// Whether lanes may get here at different times. If so, `arrived` gathers them; if not, it
    /// is the mask of the one arrival.
    pub(super) apart: bool,
    arrived: Option<Cell>,
    entry_mask: Option<Reg>,
    /// Whether some arrival's mask was not the entry's.
    narrowed: bool,
}

impl<'a> Merge<'a> {
    /// For a construct that has no masks, such as one that the cube steers.
    pub(super) fn of_scalars(
        label: ir::Label,
        results: &'a [Value],
        cells: Vec<Option<Cell>>,
        end: Label,
    ) -> Self {
        Self {
            label,
            results,
            cells,
            end,
            apart: false,
            arrived: None,
            entry_mask: None,
            narrowed: false,
        }
    }
}

/// An `If` that does nothing but break when its condition is `leaves_if`.
#[derive(Clone, Copy)]
pub(super) struct Guard<'a> {
    pub(super) cond: Value,
    pub(super) leaves_if: bool,
    pub(super) target: ir::Label,
    pub(super) values: &'a [Value],
}

impl<'a> Guard<'a> {
    pub(super) fn of(inst: &'a Inst) -> Option<Self> {
        let ir::Op::If {
            cond,
            then,
            otherwise,
            ..
        } = &inst.op
        else {
            return None;
        };
        let leaves_if = **otherwise == Region::default();
        let (leaving, staying) = if leaves_if {
            (then, otherwise)
        } else {
            (otherwise, then)
        };
        let Exit::Break(target, values) = &leaving.exit else {
            return None;
        };
        let plain = leaving.insts.is_empty() && **staying == Region::default();
        plain.then_some(Self {
            cond: *cond,
            leaves_if,
            target: *target,
            values,
        })
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn active(&self) -> Reg {
        self.mask
            .unwrap_or(Elem::Bool.times(self.plane.width).constant(1))
    }

    pub(super) fn among_active(&mut self, lanes: Reg) -> Reg {
        self.code.op(Binary::And, self.active(), lanes)
    }

    pub(super) fn mask_cell(&mut self) -> Cell {
        self.code.cell_of(CellKind::Mask(self.plane.width))
    }

    /// The result of `usual` if the scalar `test` passes, and else that of `rare`.
    pub(super) fn either(
        &mut self,
        test: Reg,
        usual: impl FnOnce(&mut Self) -> Reg,
        rare: impl FnOnce(&mut Self) -> Reg,
    ) -> Reg {
        let one = |reg| Regs::from_slice(&[reg]);
        self.either_of(test, |this| one(usual(this)), |this| one(rare(this)))[0]
    }

    /// The same for several results. Those of `rare` are [fitted](crate::vector::Code::fit) to the types of the others.
    pub(super) fn either_of(
        &mut self,
        test: Reg,
        usual: impl FnOnce(&mut Self) -> Regs,
        rare: impl FnOnce(&mut Self) -> Regs,
    ) -> Regs {
        if test == TRUE {
            return usual(self);
        }
        let (otherwise, end) = (self.code.label(), self.code.label());
        self.code.proceed_if(test, otherwise, Odds::Likely);
        let values = self.aside(usual).into_iter();
        let results: Vec<Cell> = values.map(|value| self.code.cell_from(value)).collect();
        self.code.jump(end);
        self.code.start(otherwise);
        for (value, &result) in self.aside(rare).into_iter().zip(&results) {
            let value = self.code.fit(value, result.ty.elem);
            self.code.set(result, value);
        }
        self.code.fall_into(end);
        results
            .into_iter()
            .map(|result| self.code.get(result))
            .collect()
    }

    /// Goes to where lanes are waiting, because none is active here.
    pub(super) fn resume(&mut self) {
        match self.resumes.last() {
            Some(&waiting) => self.code.jump(waiting),
            None => self.code.end(End::Unreachable),
        }
    }

    /// Goes on with `mask`, unless it is empty.
    fn narrow_to(&mut self, mask: Reg) {
        let (any, waiting) = (self.code.any(mask), self.resumes.last().copied());
        self.code.proceed_if(
            any,
            waiting.expect("lanes leave only for an open construct"),
            Odds::Even,
        );
        self.mask = Some(mask);
    }

    /// Gives the end of the construct.
    pub(super) fn open(&mut self, inst: &'a Inst, label: ir::Label, apart: bool) -> Label {
        let cell = |&result: &Value| {
            let ty = self.type_of(result, self.form_of(result));
            Some(if apart {
                self.code.cell_from(ty.constant(0))
            } else {
                self.code.cell(ty)
            })
        };
        let (cells, end) = (inst.results.iter().map(cell).collect(), self.code.label());
        let arrived = self.facts.contents[label]
            .loses_lanes
            .then(|| self.mask_cell());
        if apart {
            arrived.inspect(|&cell| self.code.set(cell, cell.ty.constant(0)));
            self.resumes.push(end);
        }
        let (results, entry_mask) = (&*inst.results, self.mask);
        self.merges.push(Merge {
            label,
            results,
            cells,
            end,
            apart,
            arrived,
            entry_mask,
            narrowed: false,
        });
        end
    }

    /// Goes on after the innermost construct. The last block must have ended.
    pub(super) fn close(&mut self) {
        let merge = self.merges.pop().expect("a construct is open");
        self.resumes
            .truncate(self.resumes.len() - usize::from(merge.apart));
        self.code.start(merge.end);
        for (&result, cell) in merge.results.iter().zip(merge.cells) {
            if let Some(cell) = cell {
                let register = self.code.get(cell);
                self.bind(result, self.form_of(result), register);
            }
        }
        self.mask = merge.entry_mask;
        match merge.arrived {
            Some(cell) if merge.apart => {
                let arrived = self.code.get(cell);
                self.narrow_to(arrived);
            }
            Some(cell) if merge.narrowed => self.mask = Some(self.code.get(cell)),
            _ => {}
        }
    }

    pub(super) fn merge_of(&self, label: ir::Label) -> usize {
        self.merges
            .iter()
            .rposition(|merge| merge.label == label)
            .expect("a break is inside its target")
    }

    /// Records that the active lanes reach the end of an open construct, with these results.
    /// `first` says that no others can have reached it yet.
    pub(super) fn arrive(&mut self, label: ir::Label, values: &[Value], first: bool) {
        self.arrive_with(label, first, |this, nth, result| {
            this.get(values[nth], this.form_of(result))
        });
    }

    /// The same, given the register for each result by its number.
    pub(super) fn arrive_with(
        &mut self,
        label: ir::Label,
        first: bool,
        value: impl Fn(&mut Self, usize, Value) -> Reg,
    ) {
        let at = self.merge_of(label);
        let Merge {
            results,
            apart,
            arrived,
            entry_mask,
            ..
        } = self.merges[at];
        let others = self.mask.filter(|_| apart && !first);
        for (nth, &result) in results.iter().enumerate() {
            let Some(cell) = self.merges[at].cells[nth] else {
                continue;
            };
            let mut register = value(self, nth, result);
            if let Some(mask) = others {
                let earlier = self.code.get(cell);
                register = self.code.select(mask, register, earlier);
            }
            self.code.set(cell, register);
        }
        if let Some(cell) = arrived {
            let mut all = self.active();
            if others.is_some() {
                let earlier = self.code.get(cell);
                all = self.code.op(Binary::Or, earlier, all);
            }
            self.code.set(cell, all);
        }
        self.merges[at].narrowed |= self.mask != entry_mask;
    }

    /// Ends the block with an exit that is not a yield.
    pub(super) fn leave(&mut self, exit: &Exit) {
        let Exit::Break(label, values) = exit else {
            return self.resume();
        };
        self.arrive(*label, values, false);
        match self.merges[self.merge_of(*label)] {
            Merge { apart: true, .. } => self.resume(),
            Merge { end, .. } => self.code.jump(end),
        }
    }

    /// Writes a region of the construct `label` for the lanes of `mask`; a yield goes to `next`.
    fn arm(
        &mut self,
        region: &'a Region,
        label: ir::Label,
        mask: Option<Reg>,
        first: bool,
        next: Label,
    ) {
        self.aside(|this| {
            this.mask = mask;
            region.insts.iter().for_each(|inst| this.inst(inst));
            let Exit::Yield(values) = &region.exit else {
                return this.leave(&region.exit);
            };
            this.arrive(label, values, first);
            this.code.jump(next);
        });
    }

    pub(super) fn scope(&mut self, inst: &'a Inst, label: ir::Label, body: &'a Region) {
        let end = self.open(inst, label, self.facts.shapes.is_left_apart(label));
        self.arm(body, label, self.mask, false, end);
        self.close();
    }

    pub(super) fn guard(&mut self, guard: Guard<'a>) {
        let cond = self.lanes(guard.cond);
        let stays = if guard.leaves_if {
            self.code.not(cond)
        } else {
            cond
        };
        let staying = self.among_active(stays);
        // The results may be written for the lanes that stay too, since those will write their own.
        if self.merges[self.merge_of(guard.target)].arrived.is_some() {
            self.mask = Some(self.code.op(Binary::Xor, self.active(), staying));
        }
        self.arrive(guard.target, guard.values, false);
        self.narrow_to(staying);
    }

    pub(super) fn branch(
        &mut self,
        inst: &'a Inst,
        label: ir::Label,
        cond: Value,
        arms: [&'a Region; 2],
    ) {
        let uniform = self.is_uniform(cond);
        if let Some(guard) = Guard::of(inst).filter(|_| !uniform) {
            return self.guard(guard);
        }
        let end = self.open(inst, label, !uniform);
        if uniform {
            let (cond, starts) = (self.base(cond), [self.code.label(), self.code.label()]);
            self.code.branch(cond, starts[0], starts[1], Odds::Even);
            for (region, start) in arms.into_iter().zip(starts) {
                self.code.start(start);
                self.arm(region, label, self.mask, true, end);
            }
        } else {
            let was_spare = self.is_spare;
            let idles = arms.map(|arm| self.facts.branches_on_data(inst) && self.idles(arm));
            self.aside(|this| {
                if this.mask.is_none()
                    && this.facts.contents[label].contiguous
                    && idles != [true; 2]
                {
                    let is_copied = this.unmasked_arms(label, cond, arms, end);
                    this.is_spare |= is_copied && !this.facts.branches_on_data(inst);
                }
                this.masked_arms(label, cond, arms, idles);
            });
            self.is_spare = was_spare;
            self.code.jump(end);
        }
        self.close();
    }

    /// A test that every lane's `cond` is `truth`, if it is worth making to do without a mask.
    pub(super) fn unanimous(&mut self, cond: Value, truth: bool) -> Option<Reg> {
        self.surely(cond, truth).or_else(|| {
            (!self.machine.mask_registers).then(|| {
                let lanes = self.lanes(cond);
                let lanes = if truth { lanes } else { self.code.not(lanes) };
                self.code.all(lanes)
            })
        })
    }

    pub(super) fn spend_on_copy(&mut self, label: ir::Label) -> bool {
        let left = self
            .copy_budget
            .checked_sub(self.facts.contents[label].size);
        self.copy_budget = left.unwrap_or(self.copy_budget);
        left.is_some()
    }

    /// Copies of the arms for when all lanes take the same one. Says whether there are any.
    fn unmasked_arms(
        &mut self,
        label: ir::Label,
        cond: Value,
        arms: [&'a Region; 2],
        end: Label,
    ) -> bool {
        let fits = self.facts.contents[label].size <= self.copy_budget;
        if !fits
            || !arms.iter().any(|arm| self.facts.gains_unmasked(arm))
            || !self.spend_on_copy(label)
        {
            return false;
        }
        let mut is_copied = false;
        let mut cases = [(arms[0], true), (arms[1], false)];
        if arms[0].insts.is_empty() && !arms[1].insts.is_empty() {
            cases.reverse();
        }
        for (region, truth) in cases {
            let test = match region.insts.is_empty() {
                true => self.surely(cond, truth),
                false if self.facts.gains_unmasked(region) => self.unanimous(cond, truth),
                false => None,
            };
            if let Some(test) = test {
                let otherwise = self.code.label();
                self.code.proceed_if(test, otherwise, Odds::Likely);
                self.arm(region, label, None, true, end);
                self.code.start(otherwise);
                is_copied |= !region.insts.is_empty();
            }
        }
        is_copied
    }

    /// Whether to run an arm without asking if any lane takes it. Its stores must be cheap.
    fn idles(&self, arm: &Region) -> bool {
        let is_cheap = |inst: &Inst| match inst.op {
            ir::Op::Store { memory, .. } if self.places[memory.index()] == Place::Buffer => {
                self.machine.mask_registers || self.sharing_bit(memory).is_some()
            }
            _ => true,
        };
        self.plane.width > 1 && self.facts.can_idle(arm) && arm.insts.iter().all(is_cheap)
    }

    fn masked_arms(
        &mut self,
        label: ir::Label,
        cond: Value,
        arms: [&'a Region; 2],
        idles: [bool; 2],
    ) {
        let cond = self.lanes(cond);
        for (nth, region) in arms.into_iter().enumerate() {
            let taking = if nth == 0 { cond } else { self.code.not(cond) };
            let (mask, next) = (self.among_active(taking), self.code.label());
            if idles[nth] && !region.insts.is_empty() {
                self.remark(Choice::IdleArm);
            } else if !region.insts.is_empty() || !region.exit.yields() {
                let any = self.code.any(mask);
                self.code.proceed_if(any, next, Odds::Even);
            }
            self.resumes.push(next);
            self.may_idle = idles[nth];
            self.arm(region, label, Some(mask), nth == 0, next);
            self.may_idle = false;
            self.resumes.pop();
            self.code.start(next);
        }
    }
}
