//! Accesses that just fit their buffers, and planes whose numbers all lie by one edge.
//!
//! Fast paths are taken when a test holds for a whole plane, so an error of one in such a test
//! shows only there.

use std::collections::BTreeSet;

use gridlane_ir::{BinaryOp, CompareOp, Ty, Value};

use super::{Generator, INTS, Spread};
use crate::Strain;

/// An index, and what it is in each unit.
struct Known {
    value: Value,
    each: Vec<u64>,
}

impl Generator<'_> {
    /// One more operation on a known index, after which it is still small and not negative.
    fn bend(&mut self, Known { value, each }: Known) -> Known {
        let (ty, most) = (self.b.ty(value), each.iter().fold(0, |a, &b| b.max(a)));
        let factor = self.one_of(&[2, 3, 4, 5, if most < 400 { 17 } else { 2 }]);
        let (gap, block) = (self.rng.u64(1..20), self.one_of(&[3, 8, 20, 64, 100]));
        let (value, change): (_, &dyn Fn(u64) -> u64) = match self.rng.u32(..15) {
            0 | 1 => (self.with_constant(BinaryOp::Mul, value, factor), &|at| {
                at * factor
            }),
            2 | 3 => {
                let hidden = self.argument(ty, factor);
                (self.b.binary(BinaryOp::Mul, value, hidden), &|at| {
                    at * factor
                })
            }
            4 | 5 | 12 | 13 => {
                let last = self.b.constant(ty, most);
                (self.b.binary(BinaryOp::Sub, last, value), &|at| most - at)
            }
            6 | 7 | 14 => (self.with_number(BinaryOp::Xor, value, gap), &|at| at ^ gap),
            8 => (self.with_number(BinaryOp::Rem, value, block), &|at| {
                at % block
            }),
            9 => (self.with_number(BinaryOp::Div, value, block), &|at| {
                at / block
            }),
            10 if most < 300 => {
                let mut list = Vec::from_iter(0..=most);
                self.rng.fork().shuffle(&mut list);
                let (table, at) = (
                    self.b.table("order", ty, &list),
                    self.b.cast(value, Ty::Usize),
                );
                return Known {
                    value: self.checked_load(table, at, ty),
                    each: each.iter().map(|&at| list[at as usize]).collect(),
                };
            }
            _ => (self.with_number(BinaryOp::Add, value, gap), &|at| at + gap),
        };
        let each = each.into_iter().map(change).collect();
        Known { value, each }
    }

    /// The units that take part touch the first and the last element of a buffer, and the others
    /// would go beyond it.
    pub(super) fn touch_both_ends(&mut self) {
        let in_grid = self.all_units() < 1500 && self.chance(50);
        let position = match in_grid {
            true => self.absolute_pos(),
            false => self.unit_pos(),
        };
        let counter = self.one_of(&[Ty::Usize, Ty::Usize, Ty::Usize, Ty::U32, Ty::I32]);
        let mut known = Known {
            value: self.b.cast(position.value, counter),
            each: (0..=position.max).collect(),
        };
        for _ in 0..self.one_of(&[0, 1, 1, 1, 1, 2]) {
            known = self.bend(known);
        }
        let pivot = self.rng.u64(..=position.max);
        let (op, pivot) = self.one_of(&[
            (CompareOp::Ge, 0),
            (CompareOp::Ge, 0),
            (CompareOp::Ge, 0),
            (CompareOp::Ge, pivot),
            (CompareOp::Le, pivot),
        ]);
        let touched = match op {
            CompareOp::Ge => &known.each[pivot as usize..],
            _ => &known.each[..=pivot as usize],
        };
        let distinct = BTreeSet::from_iter(touched.iter().copied());
        let [least, most] =
            [distinct.first(), distinct.last()].map(|end| *end.expect("one takes part"));
        let stores = in_grid && distinct.len() == touched.len() && self.chance(50);
        let (ty, len) = (self.number_type(), most - least + 1);
        let memory = self.buffer("ends", ty, len, stores, |this| this.bits(ty));
        self.strain_last_buffer(len - 1, true);
        let index = self.b.cast(known.value, Ty::Usize);
        // With a constant offset, the compiler knows that the index fits in 32 bits.
        let index = if self.chance(40) {
            self.strain_last_buffer(0, false);
            self.with_constant(BinaryOp::Sub, index, least)
        } else {
            let nth = self.scalars.len();
            self.strains.push(Strain::Scalar { nth, bits: !least });
            let offset = self.argument(Ty::Usize, least.wrapping_neg());
            self.b.binary(BinaryOp::Add, index, offset)
        };
        let takes_part = self.compare_constant(op, position.value, pivot);
        self.b.begin_if(takes_part);
        if stores {
            let value = self.value(ty, Spread::Any, 0);
            self.checked_store(memory, index, value);
        } else {
            let loaded = self.checked_load(memory, index, ty);
            self.observe(loaded);
        }
        self.b.end_if();
    }

    /// An integer that is, in all units, a little below a power of two, a little above, or either.
    pub(super) fn near_an_edge(&mut self, ty: Ty, spread: Spread) -> Value {
        let rare = self.one_of(&[7, 8, 15, 16, 24, 53, 64]);
        let power = self
            .one_of(&[31, 31, 32, 63, rare])
            .min(ty.bits() - u32::from(ty.is_signed()));
        let edge = 1u64.unbounded_shl(power);
        let edge = self.weighted(&[(4, edge), (1, edge.wrapping_neg())]);
        let (step, below) = (self.small(spread, 7), self.one_of(&[0, 1, 4, 7, 8]));
        let (step, first) = (
            self.b.cast(step, ty),
            self.argument(ty, edge.wrapping_sub(below)),
        );
        self.b.binary(BinaryOp::Add, step, first)
    }

    /// Divides and converts such numbers, for which a processor has no vector instructions.
    pub(super) fn compute_at_edges(&mut self) {
        let any = self.one_of(&INTS);
        let ty = self.one_of(&[Ty::U64, Ty::I64, Ty::I64, Ty::U32, Ty::I32, Ty::Usize, any]);
        let number = self.near_an_edge(ty, Spread::Any);
        self.part(|this| {
            let divisor = match this.rng.u32(..5) {
                0 => this.near_an_edge(ty, Spread::Any),
                1 => this.constant(ty),
                2 => {
                    let bits = this.one_of(&[0, 3, u64::MAX]);
                    this.argument(ty, bits)
                }
                _ => {
                    let small = this.small(Spread::Any, 7);
                    let (small, from) = (this.b.cast(small, ty), this.one_of(&[2, 2, !1]));
                    this.with_constant(BinaryOp::Add, small, from)
                }
            };
            let (mut number, mut divisor) = (number, divisor);
            if this.chance(30) {
                // Some units hold what the processor's own division traps on.
                let traps = this.parting_condition();
                let by = if ty.is_signed() {
                    this.one_of(&[0, u64::MAX, u64::MAX])
                } else {
                    0
                };
                let [least, by] = [1 << (ty.bits() - 1), by].map(|bits| this.argument(ty, bits));
                number = this.b.select(traps, least, number);
                divisor = this.b.select(traps, by, divisor);
            }
            let op = this.one_of(&[BinaryOp::Div, BinaryOp::Rem]);
            let result = this.b.binary(op, number, divisor);
            this.observe(result);
        });
        self.part(|this| {
            let float = this.one_of(&[Ty::F32, Ty::F32, Ty::F64]);
            let float = this.b.cast(number, float);
            let back = this.one_of(&[ty, Ty::I32, Ty::U32, any]);
            let back = this.b.cast(float, back);
            [float, back].into_iter().for_each(|it| this.observe(it));
        });
    }
}
