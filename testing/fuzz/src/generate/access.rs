//! Loads, stores and atomics, as the rules of `memory` allow them.

use gridlane_ir::{AtomicOp, BinaryOp, CompareOp, Memory, Ty, Value};

use super::index::Index;
use super::memory::{Area, COMMUTATIVE, Input, Local, Reach, Tally};
use super::modes::Mode;
use super::replace::Element;
use super::{Generator, Spread};

/// An element that a unit may touch, if `when` holds.
#[derive(Clone, Copy)]
struct Permit {
    index: Value,
    when: Option<Value>,
}

impl Generator<'_> {
    fn check(&mut self, memory: Memory, index: Value) {
        let len = self.b.len(memory);
        self.b.check_index(index, len);
    }

    pub(super) fn checked_load(&mut self, memory: Memory, index: Value, ty: Ty) -> Value {
        self.check(memory, index);
        self.b.load(memory, index, ty)
    }

    pub(super) fn checked_store(&mut self, memory: Memory, index: Value, value: Value) {
        self.check(memory, index);
        self.b.store(memory, index, value);
    }

    pub(super) fn checked_atomic(
        &mut self,
        memory: Memory,
        index: Value,
        ty: Ty,
        op: AtomicOp,
    ) -> Value {
        self.check(memory, index);
        self.b.atomic(memory, index, ty, op)
    }

    /// Any of `len` elements, where `length` is that number as the kernel knows it. If `whole`, they are all of their
    /// memory, so that going beyond them is a fault and no race.
    fn any_element(
        &mut self,
        spread: Spread,
        depth: u32,
        len: u64,
        length: Value,
        whole: bool,
    ) -> Permit {
        let depth = self.rng.u32(..=depth.min(1) + 1);
        let Index { value: index, max } = self.index(spread, depth);
        let fault = self.features.faults && whole && self.chance(25);
        let index = match self.rng.u32(..10) {
            // Right up to the end, or just one too far.
            0..=3 if fault && max < len => self.with_number(BinaryOp::Add, index, len - max),
            0 | 1 if max < len => self.with_number(BinaryOp::Add, index, len - 1 - max),
            4 if fault => {
                return Permit {
                    index,
                    when: Some(self.b.compare(CompareOp::Le, index, length)),
                };
            }
            _ if fault => index,
            0..=7 if max < len => index,
            0..=2 if len > 0 => self.b.checked_binary(BinaryOp::Rem, index, length),
            3 if len > 0 => self.with_constant(BinaryOp::And, index, (1 << len.ilog2()) - 1),
            4 if len > 0 => {
                let last = self.with_constant(BinaryOp::Sub, length, 1);
                self.b.binary(BinaryOp::Min, index, last)
            }
            5 | 6 => {
                let limit = self.rng.u64(len / 2..=len);
                return Permit {
                    index,
                    when: Some(self.compare_constant(CompareOp::Lt, index, limit)),
                };
            }
            _ => {
                return Permit {
                    index,
                    when: Some(self.b.compare(CompareOp::Lt, index, length)),
                };
            }
        };
        Permit { index, when: None }
    }

    fn any_of(&mut self, memory: Memory, spread: Spread, depth: u32, len: u64) -> Permit {
        let length = self.b.len(memory);
        self.any_element(spread, depth, len, length, true)
    }

    fn permit(&mut self, area: Area, spread: Spread, depth: u32) -> Permit {
        if let Mode::Own { .. } = area.mode {
            let slot = match self.rng.u32(..4) {
                0 if area.slots > 1 => self.small(Spread::Any, area.slots - 1),
                1 if area.slots > 1 => self.small(Spread::Uniform, area.slots - 1),
                _ => self.b.usize(self.rng.u64(..area.slots)),
            };
            let (index, len) = (self.own_element(area, slot), self.b.len(area.memory));
            let guarded = area.reach == Reach::Grid { short: true }
                && !(self.features.faults && self.chance(15));
            return Permit {
                index,
                when: guarded.then(|| self.b.compare(CompareOp::Lt, index, len)),
            };
        }
        let len = self.units() * area.slots;
        let length = self.b.usize(len);
        let Permit { index, mut when } =
            self.any_element(spread, depth, len, length, area.reach == Reach::Shared);
        if let Mode::Leader(leader) = area.mode {
            let unit = self.unit_pos().value;
            let leads = self.compare_constant(CompareOp::Eq, unit, leader);
            when = Some(when.map_or(leads, |when| self.b.binary(BinaryOp::And, leads, when)));
        }
        Permit {
            index: self.in_stretch(area, index),
            when,
        }
    }

    fn if_permitted(
        &mut self,
        permit: Permit,
        ty: Ty,
        access: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        match permit.when {
            Some(when) => self.if_else(ty, when, access, |this| this.b.constant(ty, 0)),
            None => access(self),
        }
    }

    fn when_permitted(&mut self, permit: Permit, access: impl FnOnce(&mut Self)) {
        permit.when.iter().for_each(|&when| self.b.begin_if(when));
        access(self);
        permit.when.iter().for_each(|_| self.b.end_if());
    }

    fn pick_area(&mut self, fits: impl Fn(&Area) -> bool) -> Option<Area> {
        Self::pick(
            self.rng.u64(..),
            self.areas
                .iter()
                .filter(|area| fits(area))
                .map(|area| (area.id, *area)),
        )
    }

    fn pick_local(&mut self) -> Option<Local> {
        Self::pick(
            self.rng.u64(..),
            self.locals.iter().map(|local| (local.id, *local)),
        )
    }

    /// An index loaded from the input of small numbers.
    pub(super) fn gathered(&mut self, spread: Spread, depth: u32) -> Index {
        let Input {
            memory,
            ty,
            len,
            max,
            ..
        } = self.inputs[0];
        let permit = self.any_of(memory, spread, depth, len);
        let loaded = self.if_permitted(permit, ty, |this| {
            this.checked_load(memory, permit.index, ty)
        });
        Index {
            value: self.b.cast(loaded, Ty::Usize),
            max: max.unwrap_or(u64::MAX),
        }
    }

    /// Loads from whatever may be read here, and converts to `ty`.
    pub(super) fn load(&mut self, ty: Ty, spread: Spread, depth: u32) -> Value {
        let varying = spread == Spread::Any;
        let open = self.pick_area(|area| area.mode == Mode::Read);
        let own = self
            .pick_area(|area| varying && matches!(area.mode, Mode::Own { .. } | Mode::Leader(_)));
        let local = self.pick_local().filter(|_| varying);
        let weight = |there: bool, weight: u32| u32::from(there) * weight;
        let sources = [
            (weight(open.is_some(), 12), 0),
            (weight(own.is_some(), 2), 1),
            (weight(local.is_some(), 3), 2),
            (5, 3),
        ];
        let loaded = match (self.weighted(&sources), open, own, local) {
            (0, Some(area), ..) | (1, _, Some(area), _) => {
                let wish = if self.chance(20) {
                    Spread::Uniform
                } else {
                    spread
                };
                self.load_area(area, wish, depth)
            }
            (2, _, _, Some(local)) => {
                let wish = self.some_spread();
                let permit = self.any_of(local.memory, wish, 0, local.len);
                self.if_permitted(permit, local.ty, |this| {
                    this.checked_load(local.memory, permit.index, local.ty)
                })
            }
            _ => self.load_input(ty, spread, depth),
        };
        self.convert(loaded, ty)
    }

    fn load_area(&mut self, area: Area, spread: Spread, depth: u32) -> Value {
        let permit = self.permit(area, spread, depth);
        let atomic = self.features.atomics && self.chance(20) && is_atomic(area.ty);
        self.if_permitted(permit, area.ty, |this| match atomic {
            true => this.checked_atomic(area.memory, permit.index, area.ty, AtomicOp::Load),
            false => this.checked_load(area.memory, permit.index, area.ty),
        })
    }

    /// Replaces an element that only this unit may touch here, and gives what it held as a `ty`.
    pub(super) fn replace_any(&mut self, ty: Ty) -> Value {
        let own = self.pick_area(|area| matches!(area.mode, Mode::Own { .. } | Mode::Leader(_)));
        let local = self.pick_local().filter(|_| self.chance(40));
        let wish = self.some_spread();
        let (memory, held, permit) = match (local, own) {
            (Some(it), _) => (it.memory, it.ty, self.any_of(it.memory, wish, 0, it.len)),
            (_, Some(it)) => (it.memory, it.ty, self.permit(it, wish, 0)),
            _ => return self.load(ty, Spread::Any, 0),
        };
        let element = Element {
            memory,
            index: permit.index,
            ty: held,
            takes_atomics: local.is_none(),
        };
        let new = self.value(held, Spread::Any, 0);
        let old = self.if_permitted(permit, held, |this| this.replace(element, new));
        self.convert(old, ty)
    }

    /// Observes the long input at `index`, if that is in range.
    pub(super) fn observe_input(&mut self, index: Value) {
        let Input { memory, ty, .. } = self.inputs[1];
        let len = self.b.len(memory);
        let when = Some(self.b.compare(CompareOp::Lt, index, len));
        let loaded = self.if_permitted(Permit { index, when }, ty, |this| {
            this.checked_load(memory, index, ty)
        });
        self.observe(loaded);
    }

    fn load_input(&mut self, wanted: Ty, spread: Spread, depth: u32) -> Value {
        let at = self.weighted(&[(1, 0), (5, 1), (3, 2), (2, self.inputs.len() - 1)]);
        let Input {
            memory,
            ty,
            len,
            is_buffer,
            ..
        } = self.inputs[at];
        let permit = self.any_of(memory, spread, depth, len);
        if is_buffer && wanted != Ty::Bool && wanted.bytes() <= ty.bytes() && self.chance(15) {
            return self.if_permitted(permit, wanted, |this| {
                let field = this.field(memory, permit.index, ty, wanted);
                this.b.load(memory, field, wanted)
            });
        }
        self.if_permitted(permit, ty, |this| {
            this.checked_load(memory, permit.index, ty)
        })
    }

    /// Checks an element, and gives the index of a narrower part of it, as for a field of a struct.
    fn field(&mut self, memory: Memory, element: Value, whole: Ty, part: Ty) -> Value {
        self.check(memory, element);
        let fields = u64::from(whole.bytes() / part.bytes());
        let field = self.b.usize(self.rng.u64(..fields));
        self.multiply_add(element, fields, field)
    }

    /// Writes to an area, as its mode allows. Says whether there was one.
    pub(super) fn store(&mut self) -> bool {
        let in_cube = self
            .pick_area(|area| area.mode != Mode::Read && !matches!(area.reach, Reach::Grid { .. }));
        let any = self.pick_area(|area| area.mode != Mode::Read);
        let Some(area) = self.weighted(&[(1, in_cube.or(any)), (1, any)]) else {
            return false;
        };
        if area.slots > 1 && matches!(area.mode, Mode::Own { .. }) && self.chance(45) {
            self.store_fields(area);
            return true;
        }
        let (Area { memory, ty, .. }, wish) = (area, self.some_spread());
        let (permit, spread) = (
            self.permit(area, wish, 1),
            self.weighted(&[(1, Spread::Uniform), (6, Spread::Any)]),
        );
        self.when_permitted(permit, |this| {
            let value = this.value(ty, spread, 2);
            match (area.mode, this.rng.u32(..10)) {
                (Mode::Update(op), _) => {
                    this.checked_atomic(memory, permit.index, ty, AtomicOp::Update(op, value));
                }
                (_, 0..=3) if this.features.atomics && is_atomic(ty) => {
                    this.own_atomic(area, permit.index, value)
                }
                (_, 4..=6) => {
                    let (old, op) = (
                        this.checked_load(memory, permit.index, ty),
                        this.arithmetic(ty),
                    );
                    let new = this.b.binary(op, old, value);
                    this.checked_store(memory, permit.index, new);
                }
                (_, 7) if ty.is_int() && area.reach != Reach::Shared => {
                    let part = Some(this.int_type())
                        .filter(|part| part.bytes() <= ty.bytes())
                        .unwrap_or(Ty::U8);
                    let (field, value) = (
                        this.field(memory, permit.index, ty, part),
                        this.b.cast(value, part),
                    );
                    this.b.store(memory, field, value);
                }
                _ => this.checked_store(memory, permit.index, value),
            }
        });
        true
    }

    /// Changes an element of the unit's own, so that a round that runs twice shows.
    pub(super) fn bump(&mut self) {
        let Some(area) =
            self.pick_area(|area| matches!(area.mode, Mode::Own { .. }) && area.ty != Ty::Bool)
        else {
            return;
        };
        let permit = self.permit(area, Spread::Any, 0);
        self.when_permitted(permit, |this| {
            let (old, one) = (
                this.checked_load(area.memory, permit.index, area.ty),
                this.b.usize(1),
            );
            let one = this.b.cast(one, area.ty);
            let new = this.b.binary(BinaryOp::Add, old, one);
            this.checked_store(area.memory, permit.index, new);
        });
    }

    /// Any atomic operation is deterministic on an element that no other unit touches.
    fn own_atomic(&mut self, area: Area, index: Value, value: Value) {
        let op = match self.rng.u32(..6) {
            0 => AtomicOp::Store(value),
            1 => AtomicOp::Swap(value),
            // Not on floats, where it would compare the unspecified bits of NaNs.
            2 if area.ty.is_int() => {
                let (old, cond) = (
                    self.checked_atomic(area.memory, index, area.ty, AtomicOp::Load),
                    self.condition(Spread::Any),
                );
                let other = self.constant(area.ty);
                AtomicOp::CompareExchange {
                    expected: self.b.select(cond, old, other),
                    new: value,
                }
            }
            _ => AtomicOp::Update(
                self.one_of(&COMMUTATIVE[..if area.ty.is_float() { 5 } else { 8 }]),
                value,
            ),
        };
        let old = self.checked_atomic(area.memory, index, area.ty, op);
        self.observe(old);
    }

    pub(super) fn store_local(&mut self) {
        let Some(local) = self.pick_local() else {
            return self.declare_local();
        };
        let (wish, spread) = (self.some_spread(), self.some_spread());
        let (permit, value) = (
            self.any_of(local.memory, wish, 0, local.len),
            self.value(local.ty, spread, 1),
        );
        self.when_permitted(permit, |this| {
            this.checked_store(local.memory, permit.index, value)
        });
    }

    pub(super) fn observe_local(&mut self, local: Local) {
        for at in 0..local.len {
            let index = self.b.usize(at);
            let value = self.b.load(local.memory, index, local.ty);
            self.observe(value);
        }
    }

    pub(super) fn update_tally(&mut self) {
        let tallies = self
            .tallies
            .iter()
            .map(|tally| (tally.memory.index() as u64, *tally));
        let Some(Tally {
            memory,
            ty,
            len,
            op,
        }) = Self::pick(self.rng.u64(..), tallies)
        else {
            return;
        };
        let (wish, spread) = (self.some_spread(), self.some_spread());
        let permit = self.any_of(memory, wish, 1, len);
        let value = if ty.is_float() {
            self.small(spread, 1)
        } else {
            self.value(ty, spread, 1)
        };
        let value = self.b.cast(value, ty);
        self.when_permitted(permit, |this| {
            this.checked_atomic(memory, permit.index, ty, AtomicOp::Update(op, value));
        });
    }

    /// Makes what was last put in shared memory count.
    pub(super) fn observe_shared(&mut self) {
        for area in self.areas.clone() {
            if area.reach == Reach::Shared && !matches!(area.mode, Mode::Update(_)) {
                self.part(|this| {
                    let value = this.load_area(area, Spread::Any, 0);
                    this.observe(value);
                });
            }
        }
    }
}

pub(super) fn is_atomic(ty: Ty) -> bool {
    ty != Ty::Bool && !ty.is_half()
}
