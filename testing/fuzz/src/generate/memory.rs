//! Buffers and arrays, and the rules that keep accesses to them free of races.
//!
//! Inputs are never written. A tally is only ever updated with one commutative atomic operation. Everything else that
//! units share is an *area*, which is always in one [`Mode`]; the mode changes only at a barrier.

use gridlane_ir::{BinaryOp, Memory, Ty};

use super::modes::Mode;
use super::{Generator, Spread};
use crate::{Data, Strain};

pub(super) const COMMUTATIVE: [BinaryOp; 8] = [
    BinaryOp::Add,
    BinaryOp::Add,
    BinaryOp::Sub,
    BinaryOp::Min,
    BinaryOp::Max,
    BinaryOp::And,
    BinaryOp::Or,
    BinaryOp::Xor,
];

/// A read-only buffer or table.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub(super) memory: Memory,
    pub(super) ty: Ty,
    pub(super) len: u64,
    pub(super) is_buffer: bool,
    /// The largest element, if they are all small.
    pub(super) max: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Local {
    pub(super) id: u64,
    pub(super) memory: Memory,
    pub(super) ty: Ty,
    pub(super) len: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub(super) memory: Memory,
    pub(super) ty: Ty,
    pub(super) len: u64,
    pub(super) op: BinaryOp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Shared,
    /// A buffer in which each cube has a stretch.
    Cube,
    /// A buffer that the whole grid divides, and so is always `Own`. The last units may have no element.
    Grid {
        short: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    pub(super) id: u64,
    pub(super) memory: Memory,
    pub(super) ty: Ty,
    pub(super) reach: Reach,
    /// Elements for each unit.
    pub(super) slots: u64,
    pub(super) mode: Mode,
}

impl Generator<'_> {
    pub(super) fn buffer(
        &mut self,
        name: &str,
        ty: Ty,
        len: u64,
        writable: bool,
        element: impl Fn(&mut Self) -> u64,
    ) -> Memory {
        let elements = self.apart(|this| (0..len).map(|_| element(this)).collect());
        self.buffers.push(Data {
            ty,
            writable,
            elements,
        });
        self.b.buffer_arg(name, ty.bytes(), ty.bytes(), writable)
    }

    /// Has the kernel run again with only `len` elements there. Every access to them must be checked.
    pub(super) fn strain_last_buffer(&mut self, len: u64, by_one: bool) {
        self.strains.push(Strain::Buffer {
            binding: self.buffers.len() - 1,
            len: len as usize,
            by_one,
        });
    }

    pub(super) fn output(&mut self, name: &str, ty: Ty, len: u64) -> Memory {
        self.buffer(name, ty, len, true, |this| this.bits(ty))
    }

    pub(super) fn declare_memories(&mut self) {
        let (units, all) = (self.units(), self.all_units());
        let (ty, max) = (self.int_type(), self.one_of(&[1, 3, 4, 100]));
        let memory = self.buffer("smalls", ty, all + 8, false, |this| this.rng.u64(..=max));
        self.inputs.push(Input {
            memory,
            ty,
            len: all + 8,
            is_buffer: true,
            max: Some(max),
        });
        let short = [all, all - 1, all / 2 + 1, all + 1, units, 7, 1, 0];
        for len in [4 * all + 70, self.one_of(&short)] {
            let ty = self.number_type();
            let memory = self.buffer("input", ty, len, false, |this| this.bits(ty));
            self.inputs.push(Input {
                memory,
                ty,
                len,
                is_buffer: true,
                max: None,
            });
        }
        self.sometimes(25, |this| {
            let (ty, len) = (this.any_type(), this.one_of(&[1, 4, 16, 19, 256]));
            let contents: Vec<u64> = (0..len).map(|_| this.bits(ty)).collect();
            this.inputs.push(Input {
                memory: this.b.table("table", ty, &contents),
                ty,
                len,
                is_buffer: false,
                max: None,
            });
        });
        let short = self.chance(50);
        self.sometimes(90, |this| this.declare_area(Reach::Grid { short }));
        let shared = if self.features.barriers {
            [95, 30]
        } else {
            [15, 0]
        };
        for (percent, reach) in [
            (35, Reach::Cube),
            (shared[0], Reach::Shared),
            (shared[1], Reach::Shared),
        ] {
            self.sometimes(percent, |this| this.declare_area(reach));
        }
        self.sometimes(35, Self::declare_local);
        for percent in [100, 30].map(|percent| if self.features.atomics { percent } else { 0 }) {
            self.sometimes(percent, Self::declare_tally);
        }
    }

    pub(super) fn sometimes(&mut self, percent: u32, declare: impl FnOnce(&mut Self)) {
        if self.chance(percent) {
            self.part(declare);
        }
    }

    fn declare_tally(&mut self) {
        let ty = Some(self.number_type())
            .filter(|ty| !ty.is_half())
            .unwrap_or(Ty::F32);
        let (len, op) = (
            self.one_of(&[1, 2, 7, 16, 64]),
            self.one_of(&COMMUTATIVE[..if ty.is_float() { 5 } else { 8 }]),
        );
        // Sums of small whole floats are exact, and so do not depend on their order.
        let memory = self.buffer("tally", ty, len, true, |this| {
            if ty.is_float() {
                ty.encode_float(2.0)
            } else {
                this.bits(ty)
            }
        });
        self.tallies.push(Tally {
            memory,
            ty,
            len,
            op,
        });
    }

    fn declare_area(&mut self, reach: Reach) {
        let ty = if reach == Reach::Shared {
            self.any_type()
        } else {
            self.number_type()
        };
        let wide = if reach == Reach::Shared {
            4
        } else {
            self.one_of(&[5, 6, 8, 16, 17])
        };
        let slots = self.one_of(&[1, 1, 1, 1, 2, 2, 3, 4, wide]);
        let area = self.area(reach, ty, slots);
        self.areas.push(area);
    }

    /// A new area. Unless it joins the others, each unit keeps its elements for good.
    pub(super) fn area(&mut self, reach: Reach, ty: Ty, slots: u64) -> Area {
        let missing = if reach == (Reach::Grid { short: true }) {
            self.rng.u64(..=self.units())
        } else {
            0
        };
        let memory = match reach {
            Reach::Shared => self.b.shared("shared", ty, self.units() * slots),
            _ => self.output("output", ty, self.all_units() * slots - missing),
        };
        let area = Area {
            id: self.rng.u64(..),
            memory,
            ty,
            reach,
            slots,
            mode: self.own_mode(reach),
        };
        if reach == Reach::Shared {
            let value = self.value(ty, Spread::Any, 0);
            for slot in 0..slots {
                let slot = self.b.usize(slot);
                let index = self.own_element(area, slot);
                self.checked_store(memory, index, value);
            }
        }
        area
    }

    pub(super) fn declare_local(&mut self) {
        let ty = self.any_type();
        let local = self.local(ty);
        self.locals.push(local);
    }

    pub(super) fn local(&mut self, ty: Ty) -> Local {
        let (len, spread) = (self.one_of(&[1, 2, 2, 3, 4, 5]), self.some_spread());
        let values = [self.value(ty, spread, 0), self.constant(ty)];
        let memory = self.b.local("local", ty, len);
        for at in 0..len {
            let index = self.b.usize(at);
            self.b.store(memory, index, values[at as usize % 2]);
        }
        Local {
            id: self.rng.u64(..),
            memory,
            ty,
            len,
        }
    }
}
