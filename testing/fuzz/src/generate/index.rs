//! Indices: the shapes that a compiler tries to recognise, and near misses of each.

use gridlane_ir::{Axis, BinaryOp, Builtin, Position, Ty, UnaryOp, Value};

use super::{Generator, INTS, Spread};

/// A `Usize`, and the most that it can be in this launch.
#[derive(Clone, Copy)]
pub(super) struct Index {
    pub(super) value: Value,
    pub(super) max: u64,
}

impl Index {
    pub(super) fn wild(value: Value) -> Index {
        Index {
            value,
            max: u64::MAX,
        }
    }
}

impl Generator<'_> {
    pub(super) fn unit_pos(&mut self) -> Index {
        Index {
            value: self.b.position(Position::UnitPos, None),
            max: self.units() - 1,
        }
    }

    pub(super) fn absolute_pos(&mut self) -> Index {
        Index {
            value: self.b.position(Position::AbsolutePos, None),
            max: self.all_units() - 1,
        }
    }

    pub(super) fn exactly(&mut self, number: u64) -> Index {
        Index {
            value: self.b.usize(number),
            max: number,
        }
    }

    fn position(&mut self, position: Position) -> Index {
        let axis = self.weighted(&[
            (4, None),
            (4, Some(Axis::X)),
            (2, Some(Axis::Y)),
            (1, Some(Axis::Z)),
        ]);
        let along = |sizes: [u32; 3]| {
            u64::from(axis.map_or(sizes.iter().product(), |axis| sizes[axis as usize]))
        };
        let (units, cubes) = (along(self.cube_dim), along(self.cube_count));
        let max = match position {
            Position::UnitPos => units - 1,
            Position::CubePos => cubes - 1,
            Position::CubeDim => units,
            Position::CubeCount => cubes,
            Position::AbsolutePos => units * cubes - 1,
        };
        Index {
            value: self.b.position(position, axis),
            max,
        }
    }

    fn index_leaf(&mut self, spread: Spread) -> Index {
        let (varying, planes) = (
            u32::from(spread == Spread::Any),
            u32::from(self.features.planes),
        );
        // Inside a loop, this is its counter.
        let counter = self
            .names
            .iter()
            .rfind(|name| name.max.is_some() && (varying == 1 || name.spread == spread))
            .copied();
        let bounded = self.pick_name(spread, |name| name.max.is_some());
        let in_loop = if self.loops > 0 { 4 } else { 1 };
        let name = match self.weighted(&[
            (8 * varying, 0),
            (5 * varying, 1),
            (2, 2),
            (2, 3),
            (planes * varying, 4),
            (planes, 5),
            (in_loop, 6),
            (2, 7),
        ]) {
            0 => return self.position(Position::UnitPos),
            1 => return self.position(Position::AbsolutePos),
            2 => {
                let position = self.one_of(&[
                    Position::CubePos,
                    Position::CubePos,
                    Position::CubePos,
                    Position::CubeCount,
                    Position::CubeDim,
                ]);
                return self.position(position);
            }
            3 => None,
            4 => {
                let builtin = self.one_of(&[Builtin::Lane, Builtin::PlanePos]);
                return Index {
                    value: self.b.builtin(builtin),
                    max: self.units() - 1,
                };
            }
            5 => {
                return Index {
                    value: self.b.builtin(Builtin::PlaneDim),
                    max: 64,
                };
            }
            6 => counter,
            _ => bounded,
        };
        let Some(name) = name else {
            let number = self.rng.u64(..8);
            return self.exactly(number);
        };
        let value = self.read(name);
        Index {
            value: self.b.cast(value, Ty::Usize),
            max: name.max.unwrap_or(u64::MAX),
        }
    }

    pub(super) fn index(&mut self, spread: Spread, depth: u32) -> Index {
        let made = self.part(|this| {
            if depth == 0 {
                this.index_leaf(spread)
            } else {
                this.index_node(spread, depth - 1)
            }
        });
        made.unwrap_or_else(|| self.exactly(0))
    }

    fn index_node(&mut self, spread: Spread, depth: u32) -> Index {
        let wild = if self.features.tame { 0 } else { 2 };
        let form = self.weighted(&[
            (4, 0),
            (7, 1),
            (4, 2),
            (2, 3),
            (2, 4),
            (2, 5),
            (2, 6),
            (1, 7),
            (wild, 8),
            (2 * wild, 9),
            (wild + 1, 10),
            (wild / 2, 11),
            (3, 12),
            (wild, 13),
            (wild, 14),
            (3, 15),
        ]);
        if form == 10 {
            return self.gathered(spread, depth);
        } else if form == 11 {
            let ty = self.int_type();
            let value = self.value(ty, spread, depth);
            return Index::wild(self.b.cast(value, Ty::Usize));
        }
        if form == 14
            && let Some(name) =
                self.pick_name(spread, |name| name.ty == Ty::Usize && name.max.is_none())
        {
            return Index::wild(self.read(name));
        }
        let a = self.index(spread, depth);
        let (dim, units) = (u64::from(self.cube_dim[0]), self.units());
        let factor = self.one_of(&[1, 2, 2, 3, 4, 4, 5, 8, 16, 17, 32, 64, dim, units]);
        let with = |this: &mut Self, op, bits, max| Index {
            value: this.with_number(op, a.value, bits),
            max,
        };
        match form {
            0 => a,
            1 => {
                let spread = if self.chance(75) {
                    Spread::Uniform
                } else {
                    spread
                };
                let b = self.index(spread, depth);
                Index {
                    value: self.b.binary(BinaryOp::Add, a.value, b.value),
                    max: a.max.saturating_add(b.max),
                }
            }
            2 => {
                let stride = if self.chance(25) {
                    self.index(Spread::Uniform, 0)
                } else {
                    self.exactly(factor)
                };
                let (scaled, offset) = (
                    self.b.binary(BinaryOp::Mul, a.value, stride.value),
                    self.index(spread, 0),
                );
                let max = a.max.saturating_mul(stride.max).saturating_add(offset.max);
                Index {
                    value: self.b.binary(BinaryOp::Add, scaled, offset.value),
                    max,
                }
            }
            3 => {
                let last = self.exactly(a.max);
                Index {
                    value: self.b.binary(BinaryOp::Sub, last.value, a.value),
                    max: a.max,
                }
            }
            4 if factor.is_power_of_two() && self.chance(40) => {
                with(self, BinaryOp::Shr, factor.ilog2().into(), a.max / factor)
            }
            4 => with(self, BinaryOp::Div, factor, a.max / factor),
            5 => with(self, BinaryOp::Rem, factor, a.max.min(factor - 1)),
            6 => {
                let bits = self.one_of(&[factor - 1, factor, 1, !(factor - 1)]);
                let all = u64::MAX
                    .checked_shr((a.max | bits).leading_zeros())
                    .unwrap_or(0);
                match self.rng.u32(..5) {
                    0 => with(self, BinaryOp::Xor, bits, all),
                    1 => with(self, BinaryOp::Or, bits, all),
                    2 => with(self, BinaryOp::Shl, 1, a.max.saturating_mul(2)),
                    _ => with(self, BinaryOp::And, bits, a.max.min(bits)),
                }
            }
            7 => {
                let b = self.index(Spread::Uniform, 0);
                let (op, max) = self.one_of(&[
                    (BinaryOp::Min, a.max.min(b.max)),
                    (BinaryOp::Max, a.max.max(b.max)),
                ]);
                Index {
                    value: self.b.binary(op, a.value, b.value),
                    max,
                }
            }
            8 => {
                let b = self.index(Spread::Uniform, 0);
                let (a, b) = if self.chance(70) { (a, b) } else { (b, a) };
                Index::wild(self.b.binary(BinaryOp::Sub, a.value, b.value))
            }
            12 => {
                let either = self.either(a, spread);
                self.by_blocks(either)
            }
            13 => self.narrowed(a, factor),
            15 => self.straddling(a),
            _ => self.wrapped(a),
        }
    }

    /// One of two indices with the same stride or nearly, by a select or a branch.
    fn either(&mut self, a: Index, spread: Spread) -> Index {
        let (op, by) = self.one_of(&[(BinaryOp::Add, 1), (BinaryOp::Add, 32), (BinaryOp::Mul, 2)]);
        let wish = if self.chance(60) {
            Spread::Uniform
        } else {
            spread
        };
        let (cond, b) = (self.condition(wish), self.with_number(op, a.value, by));
        let value = if self.chance(50) {
            self.b.select(cond, a.value, b)
        } else {
            self.if_else(Ty::Usize, cond, |_| a.value, |_| b)
        };
        Index {
            value,
            max: if op == BinaryOp::Add {
                a.max.saturating_add(by)
            } else {
                a.max.saturating_mul(by)
            },
        }
    }

    /// Often splits an index at a power of two, which is simpler if its planes are aligned.
    pub(super) fn by_blocks(&mut self, a: Index) -> Index {
        let block: u64 = self.one_of(&[16, 32, 64]);
        let (op, by) = match self.rng.u32(..7) {
            0 => (BinaryOp::And, block - 1),
            1 => (BinaryOp::Shr, block.ilog2().into()),
            2 => (BinaryOp::Rem, block),
            3 => (BinaryOp::Div, block),
            _ => return a,
        };
        Index {
            value: self.with_constant(op, a.value, by),
            max: a.max,
        }
    }

    /// A quotient or remainder by a block much wider than a plane, placed so that some plane straddles two blocks.
    fn straddling(&mut self, a: Index) -> Index {
        let block = self.one_of(&[20, 64, 100, 128, 256, 256, 1000, 1024]);
        let before = self.rng.u64(..=a.max.min(block));
        let offset = if self.chance(30) {
            (block - before) & !31
        } else {
            block - before
        };
        let (moved, max) = (
            self.with_number(BinaryOp::Add, a.value, offset),
            a.max.saturating_add(offset),
        );
        if self.chance(25) {
            // Negative for some units, then moved back into range.
            let (ty, op) = (
                self.one_of(&[Ty::I32, Ty::I64, Ty::I16]),
                self.one_of(&[BinaryOp::Rem, BinaryOp::Rem, BinaryOp::Div]),
            );
            let from = self.one_of(&[moved, a.value]);
            let (signed, below) = (self.b.cast(from, ty), block * self.rng.u64(1..=3));
            let negative = self.with_number(BinaryOp::Sub, signed, below);
            let result = self.with_number(op, negative, block);
            let lifted = self.with_constant(
                BinaryOp::Add,
                result,
                if op == BinaryOp::Rem { block } else { 3 },
            );
            return Index::wild(self.b.cast(lifted, Ty::Usize));
        }
        let (op, by, max) = match (self.chance(50), block.is_power_of_two() && self.chance(50)) {
            (true, false) => (BinaryOp::Div, block, max / block),
            (true, true) => (BinaryOp::Shr, block.ilog2().into(), max / block),
            (false, false) => (BinaryOp::Rem, block, block - 1),
            (false, true) => (BinaryOp::And, block - 1, block - 1),
        };
        Index {
            value: self.with_number(op, moved, by),
            max,
        }
    }

    /// An operation in another integer type, on numbers that may be negative or wrap there.
    fn narrowed(&mut self, a: Index, factor: u64) -> Index {
        use BinaryOp::*;
        let any = self.one_of(&INTS);
        let (ty, below) = (
            self.one_of(&[Ty::I32, Ty::I32, Ty::U32, Ty::Isize, any]),
            self.rng.u64(..=a.max.min(70)),
        );
        let narrow = self.b.cast(a.value, ty);
        let moved = self.with_number(Sub, narrow, below);
        let (op, by) = (
            self.one_of(&[Div, Rem, Rem, And, Shr, Shl, Min, Max, Max, Xor, Mul]),
            self.one_of(&[factor, factor - 1, 0, 127, 1000, u64::MAX]),
        );
        let result = match self.rng.u32(..8) {
            0 => self.b.unary(UnaryOp::Neg, moved),
            1 => self.b.unary(UnaryOp::Not, moved),
            _ => self.with_number(op, moved, by),
        };
        Index::wild(self.b.cast(result, Ty::Usize))
    }

    /// Arithmetic in another integer type, placed so that it wraps in the middle of a plane.
    fn wrapped(&mut self, a: Index) -> Index {
        let any = self.one_of(&INTS);
        let ty = self.weighted(&[(3, Ty::U32), (3, Ty::I32), (2, Ty::U8), (3, any)]);
        let edge = self.one_of(&[0u64, 0, 1 << (ty.bits() - 1)]);
        let offset = edge.wrapping_sub(self.rng.u64(..=a.max.min(40)));
        let narrow = self.b.cast(a.value, ty);
        let moved = match self.rng.u32(..6) {
            0 => narrow,
            1 => {
                let factor = self.one_of(&[
                    3,
                    u64::MAX,
                    1 << (ty.bits() - 3),
                    (1 << (ty.bits() - 1)) + 1,
                ]);
                self.with_constant(BinaryOp::Mul, narrow, factor)
            }
            _ => self.with_number(BinaryOp::Add, narrow, offset),
        };
        let value = self.b.cast(moved, Ty::Usize);
        if self.chance(40) {
            // Back where it began, for the units that did not wrap.
            let widened = if ty.is_signed() {
                ty.sign_extend(offset) as u64
            } else {
                offset & ty.mask()
            };
            return Index::wild(self.with_constant(BinaryOp::Sub, value, widened));
        }
        Index {
            value,
            max: if ty.is_unsigned() {
                ty.mask()
            } else {
                u64::MAX
            },
        }
    }

    /// A number from 0 to `max`.
    pub(super) fn small(&mut self, spread: Spread, max: u64) -> Value {
        let index = match self.rng.u32(..10) {
            0..=2 => self.apart(|this| this.gathered(spread, 0)),
            3 | 4 => {
                let ty = self.int_type();
                let loaded = self
                    .part(|this| this.load(ty, spread, 0))
                    .unwrap_or_else(|| self.b.usize(1));
                Index::wild(self.b.cast(loaded, Ty::Usize))
            }
            _ => self.index(spread, 0),
        };
        match index.max <= max {
            true => index.value,
            false if (max + 1).is_power_of_two() => {
                self.with_constant(BinaryOp::And, index.value, max)
            }
            false => self.with_constant(BinaryOp::Rem, index.value, max + 1),
        }
    }

    /// The lane that a shuffle reads, which need not exist.
    pub(super) fn lane(&mut self) -> Value {
        let (own, gap) = (
            self.b.builtin(Builtin::Lane),
            self.one_of(&[1, 1, 2, 3, 4, 8, 16, 32]),
        );
        match self.rng.u32(..7) {
            0 => self.with_constant(BinaryOp::Xor, own, gap),
            1 => self.with_constant(BinaryOp::Add, own, gap),
            2 => self.with_constant(BinaryOp::Sub, own, gap),
            3 => self.index(Spread::Uniform, 0).value,
            4 => self.small(Spread::Any, 7),
            5 => self.with_constant(BinaryOp::Add, own, gap << 32),
            _ => self.index(Spread::Any, 1).value,
        }
    }
}
