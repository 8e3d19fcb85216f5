//! Who may touch which elements of an area between two barriers.

use gridlane_ir::{Axis, BinaryOp, Memory, Position, Ty, Value};

use super::Generator;
use super::memory::{Area, COMMUTATIVE, Reach};

/// A one-to-one map of the units onto themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Same,
    Reversed,
    Rotated(u64),
    Flipped(u64),
    Strided(u64),
    Transposed,
    ThroughU32,
    Listed(Memory),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Each unit has its own few elements, side by side or a whole row apart.
    Own { order: Order, in_rows: bool },
    /// One unit may do anything.
    Leader(u64),
    /// Any unit may read any element.
    Read,
    /// Any unit may apply this to any element atomically.
    Update(BinaryOp),
}

impl Generator<'_> {
    pub(super) fn owners(&self, reach: Reach) -> u64 {
        if matches!(reach, Reach::Grid { .. }) {
            self.all_units()
        } else {
            self.units()
        }
    }

    pub(super) fn own_mode(&mut self, reach: Reach) -> Mode {
        let (owners, plain) = (self.owners(reach), if self.features.tame { 16 } else { 5 });
        let (bit, stride, turn) = (
            self.one_of(&[1, 2, 4, 16]),
            self.one_of(&[3, 5, 7]),
            self.rng.u64(..owners),
        );
        let order = match self.weighted(&[
            (plain, 0),
            (2, 1),
            (2, 2),
            (1, 3),
            (1, 4),
            (2, 5),
            (1, 6),
            (1, 7),
        ]) {
            1 => Order::Reversed,
            2 => Order::Rotated(turn),
            3 if owners.is_multiple_of(2 * bit) => Order::Flipped(bit),
            4 if !owners.is_multiple_of(stride) => Order::Strided(stride),
            5 => Order::Transposed,
            6 => Order::ThroughU32,
            7 if owners <= 100 => {
                let mut list: Vec<u64> = (0..owners).collect();
                self.rng.fork().shuffle(&mut list);
                Order::Listed(self.b.table("order", Ty::U16, &list))
            }
            _ => Order::Same,
        };
        Mode::Own {
            order,
            in_rows: self.chance(50),
        }
    }

    /// A barrier, after which areas are mostly put to the opposite use.
    pub(super) fn barrier(&mut self) {
        self.b.barrier();
        let salt = self.rng.u64(..);
        for at in 0..self.areas.len() {
            let area = self.areas[at];
            if !matches!(area.reach, Reach::Grid { .. }) {
                self.areas[at].mode = self.with_seed(salt ^ area.id, |this| this.next_mode(area));
            }
        }
    }

    fn next_mode(&mut self, area: Area) -> Mode {
        let (own, op, last) = (
            self.own_mode(area.reach),
            self.one_of(&COMMUTATIVE),
            self.units() - 1,
        );
        let leader = Mode::Leader(self.one_of(&[0, 0, last, last / 2]));
        let (read, update) = (
            if area.mode == Mode::Read { 1 } else { 10 },
            u32::from(self.features.atomics && area.ty.is_int()),
        );
        self.weighted(&[
            (read, Mode::Read),
            (4, own),
            (1, leader),
            (4 * update, Mode::Update(op)),
        ])
    }

    pub(super) fn modes(&self) -> Vec<Mode> {
        self.areas.iter().map(|area| area.mode).collect()
    }

    /// Notes that control is at a point where the areas are in these modes.
    pub(super) fn assume(&mut self, modes: &[Mode]) {
        self.areas
            .iter_mut()
            .zip(modes)
            .for_each(|(area, &mode)| area.mode = mode);
    }

    /// Brings the areas back to these modes, for a point where paths meet.
    pub(super) fn restore(&mut self, modes: &[Mode]) {
        if self.modes() != modes {
            self.b.barrier();
            self.assume(modes);
        }
    }

    pub(super) fn own_element(&mut self, area: Area, slot: Value) -> Value {
        let Mode::Own { order, in_rows } = area.mode else {
            unreachable!("callers match on the mode")
        };
        let (owners, in_grid) = (
            self.owners(area.reach),
            matches!(area.reach, Reach::Grid { .. }),
        );
        let position = if in_grid {
            Position::AbsolutePos
        } else {
            Position::UnitPos
        };
        let unit = self.b.position(position, None);
        let owner = match order {
            Order::Same => unit,
            Order::Reversed => {
                let last = self.b.usize(owners - 1);
                self.b.binary(BinaryOp::Sub, last, unit)
            }
            Order::Rotated(by) | Order::Strided(by) => {
                let op = if order == Order::Rotated(by) {
                    BinaryOp::Add
                } else {
                    BinaryOp::Mul
                };
                let moved = self.with_constant(op, unit, by);
                self.with_constant(BinaryOp::Rem, moved, owners)
            }
            Order::Flipped(bit) => self.with_constant(BinaryOp::Xor, unit, bit),
            Order::Transposed => Axis::ALL.into_iter().fold(self.b.usize(0), |outer, axis| {
                let size = self.cube_dim[axis as usize]
                    * if in_grid {
                        self.cube_count[axis as usize]
                    } else {
                        1
                    };
                let along = self.b.position(position, Some(axis));
                self.multiply_add(outer, size.into(), along)
            }),
            Order::ThroughU32 => {
                let narrow = self.b.cast(unit, Ty::U32);
                let under = self.with_constant(BinaryOp::Sub, narrow, 5);
                let wide = self.b.cast(under, Ty::Usize);
                let over = self.with_constant(BinaryOp::Add, wide, 5);
                self.with_constant(BinaryOp::And, over, u32::MAX.into())
            }
            Order::Listed(list) => {
                let listed = self.checked_load(list, unit, Ty::U16);
                self.b.cast(listed, Ty::Usize)
            }
        };
        let index = if in_rows {
            self.multiply_add(slot, owners, owner)
        } else {
            self.multiply_add(owner, area.slots, slot)
        };
        self.in_stretch(area, index)
    }

    pub(super) fn in_stretch(&mut self, area: Area, index: Value) -> Value {
        if area.reach != Reach::Cube {
            return index;
        }
        let cube = self.b.position(Position::CubePos, None);
        self.multiply_add(cube, self.units() * area.slots, index)
    }

    pub(super) fn multiply_add(&mut self, a: Value, factor: u64, b: Value) -> Value {
        let product = self.with_constant(BinaryOp::Mul, a, factor);
        self.b.binary(BinaryOp::Add, product, b)
    }
}
