//! Truth values: their widths, the choices that they make, and votes.

use cranelift_codegen::ir::{InstBuilder, types};
use gridlane_lanes::vector::{Binary, Compare, Elem, Type};

use super::function::Printer;
use super::pack::{Pack, integer, lane_type, lanes_in_part, part_count, part_type};

impl Pack {
    /// Whether it is a mask that is known to be true in all lanes.
    pub(super) fn is_full(self) -> bool {
        self.bits.is_some_and(|bits| bits != 0)
    }
}

impl Printer<'_> {
    /// A mask with lanes of another width. Any other value must have that element already.
    pub(super) fn fit_mask(&mut self, mask: Pack, elem: Elem) -> Pack {
        let ty = elem.times(mask.ty.lanes);
        match mask.bits {
            _ if mask.ty == ty => mask,
            Some(bits) => self.constant(ty, u64::from(bits != 0).wrapping_neg()),
            None if elem.bits() > mask.ty.elem.bits() => self.resize(mask, elem, true),
            None => {
                let half = self.halve(mask, true);
                self.fit_mask(half, elem)
            }
        }
    }

    /// A true or false scalar, as all bits or none in each lane.
    pub(super) fn spread(&mut self, truth: Pack, ty: Type) -> Pack {
        let truth = self.part(truth, 0);
        let lane = self.out.ins().bmask(lane_type(ty.elem), truth);
        self.splat(lane, ty)
    }

    /// The lowest bit of an integer, as a truth.
    pub(super) fn low_bit(&mut self, a: Pack) -> Pack {
        let bit = self.op_const(Binary::And, a, 1);
        match a.ty.lanes {
            0 => self.resize(bit, Elem::I8, false),
            _ => self.compare_const(Compare::Eq, bit, 1),
        }
    }

    pub(super) fn select(&mut self, cond: Pack, a: Pack, b: Pack) -> Pack {
        let ty = integer(a.ty.elem.bits()).times(a.ty.lanes);
        let mask = match (cond.ty.lanes, ty.lanes) {
            (0, 0) => return self.select_bits(cond, a, b),
            (0, _) => self.spread(cond, ty),
            _ => self.fit_mask(cond, ty.elem),
        };
        match (a.bits, b.bits) {
            _ if mask.is_full() => a,
            (_, Some(0)) => {
                let bits = self.recast(a, ty.elem);
                let kept = self.op(Binary::And, bits, mask);
                self.recast(kept, a.ty.elem)
            }
            _ if self.dialect.has_blend => {
                // There is no blend of 16-bit lanes.
                let lanes = if ty.elem == Elem::I16 {
                    types::I8X16
                } else {
                    part_type(ty)
                };
                self.zip([mask, a, b], a.ty.elem, |this, parts| {
                    let [mask, then, otherwise] = parts.map(|it| this.bitcast(it, lanes));
                    let blended = this.out.ins().blendv(mask, then, otherwise);
                    this.bitcast(blended, part_type(a.ty))
                })
            }
            _ => self.select_bits(mask, a, b),
        }
    }

    /// The mask has the width of the operands.
    pub(super) fn select_bits(&mut self, mask: Pack, a: Pack, b: Pack) -> Pack {
        self.zip([a, b, mask], a.ty.elem, |this, [then, otherwise, mask]| {
            if a.ty.lanes == 0 {
                return this.out.ins().select(mask, then, otherwise);
            }
            let mask = this.bitcast(mask, part_type(a.ty));
            this.out.ins().bitselect(mask, then, otherwise)
        })
    }

    /// Whether every lane is true, or else whether any is.
    pub(super) fn vote(&mut self, mut mask: Pack, every: bool) -> Pack {
        let (elem, each) = (mask.ty.elem, lanes_in_part(mask.ty.elem));
        if mask.ty.lanes.is_multiple_of(each) {
            let part = (1..part_count(mask.ty)).fold(self.part(mask, 0), |all, nth| {
                let part = self.part(mask, nth);
                match every {
                    true => self.out.ins().band(all, part),
                    false => self.out.ins().bor(all, part),
                }
            });
            if !self.dialect.is_x86 {
                return self.pack(Elem::I8.scalar(), |this, _| match every {
                    true => this.out.ins().vall_true(part),
                    false => this.out.ins().vany_true(part),
                });
            }
            mask = self.pack(elem.times(each), |_, _| part);
            mask = self.recast(mask, Elem::I8);
        }
        let bits = self.mask_bits(mask);
        match every {
            true => self.compare_const(Compare::Eq, bits, u64::MAX >> (64 - mask.ty.lanes)),
            false => self.compare_const(Compare::Ne, bits, 0),
        }
    }

    pub(super) fn mask_bits(&mut self, mut mask: Pack) -> Pack {
        if part_count(mask.ty) > 2 || mask.ty.elem == Elem::I16 {
            mask = self.fit_mask(mask, Elem::I8);
        }
        let (lanes, each) = (mask.ty.lanes, lanes_in_part(mask.ty.elem));
        let pieces = (0..part_count(mask.ty)).map(|nth| (self.part(mask, nth), nth as u32 * each));
        let mut all = None;
        for (part, first) in pieces.collect::<Vec<_>>() {
            let bits = self.pack(Elem::I32.scalar(), |this, _| {
                this.out.ins().vhigh_bits(types::I32, part)
            });
            let bits = self.resize(bits, Elem::I64, false);
            let bits = self.op_const(Binary::Shl, bits, first.into());
            all = Some(all.map_or(bits, |all| self.op(Binary::Or, all, bits)));
        }
        let all = all.expect("a mask has a part");
        match lanes.is_multiple_of(each) {
            true => all,
            false => self.op_const(Binary::And, all, u64::MAX >> (64 - lanes)),
        }
    }
}
