//! Plane operations, as shuffles in the order that the IR lays down.
//!
//! A plane that is narrower than the device's gives the same results, because the lanes that it
//! lacks would hold the identity.

use gridlane_ir::{PlaneOp, Reduction, Ty, Value};

use super::Emitter;
use crate::Choice;
use crate::vector::Elem::{I32, I64};
use crate::vector::{Binary, Compare, Op, Reg, int64};

impl Emitter<'_> {
    pub(super) fn plane_op(&mut self, result: Value, op: PlaneOp) {
        if !self.machine.is_seen {
            self.remark(Choice::AlignedRounds);
        }
        let mut value = self.plane_value(op);
        if self.is_uniform(result) && value.ty.lanes > 0 {
            value = self.code.extract(value, int64(0));
        }
        self.bind(result, self.form_of(result), value);
    }

    /// A scalar for a reduction or a ballot, else lanes.
    pub(super) fn plane_value(&mut self, op: PlaneOp) -> Reg {
        let width = self.plane.width;
        match op {
            PlaneOp::Reduce(how, value) => {
                let (ty, mut lanes, _) = self.with_identity(how, value);
                while lanes.ty.lanes > 1 {
                    let half = lanes.ty.lanes / 2;
                    let [low, high] =
                        [0, half].map(|first| self.code.shuffle(lanes, lanes, first..first + half));
                    lanes = self.code.binary(how.op(), ty, low, high);
                }
                self.code.extract(lanes, int64(0))
            }
            PlaneOp::InclusiveScan(how, value) | PlaneOp::ExclusiveScan(how, value) => {
                let (ty, mut lanes, identity) = self.with_identity(how, value);
                let shifted =
                    |gap: u32| (0..width).map(move |lane| lane.checked_sub(gap).unwrap_or(width));
                for gap in (0..width.ilog2()).map(|step| 1 << step) {
                    let earlier = self.code.shuffle(lanes, identity, shifted(gap));
                    lanes = self.code.binary(how.op(), ty, earlier, lanes);
                }
                if matches!(op, PlaneOp::ExclusiveScan(..)) {
                    self.code.shuffle(lanes, identity, shifted(1))
                } else {
                    lanes
                }
            }
            PlaneOp::Ballot(value) => {
                let votes = self.lanes(value);
                let votes = self.among_active(votes);
                self.code.mask_bits(votes)
            }
            PlaneOp::Shuffle { value, lane } => self.exchange_lanes(value, lane),
        }
    }

    /// The type, the lanes with the identity in those that are inactive, and the identity.
    fn with_identity(&mut self, how: Reduction, value: Value) -> (Ty, Reg, Reg) {
        let (ty, lanes) = (self.kernel.ty(value), self.lanes(value));
        let identity = lanes.like(how.identity(ty));
        (
            ty,
            self.mask
                .map_or(lanes, |mask| self.code.select(mask, lanes, identity)),
            identity,
        )
    }

    fn exchange_lanes(&mut self, value: Value, lane: Value) -> Reg {
        let width = self.plane.width;
        let (own, wanted) = (self.lanes(value), self.compact(lane));
        let mut present = self
            .code
            .compare(Compare::ULt, wanted, wanted.like(width.into()));
        let source = self.code.resize(wanted, I32, false);
        let source = self.code.op_const(Binary::And, source, (width - 1).into());
        if let Some(mask) = self.mask {
            let bits = self.code.mask_bits(mask);
            let mut bits = self
                .code
                .resize(bits, if width > 32 { I64 } else { I32 }, false);
            if source.ty.lanes > 0 {
                bits = self.spread(bits, 0);
            }
            let amount = self.code.resize(source, bits.ty.elem, false);
            let shifted = self.code.op(Binary::UShr, bits, amount);
            let active = self.code.resize(shifted, present.ty.elem, false);
            present = self.code.op(Binary::And, present, active);
        }
        let stored = self.stored(own);
        let taken = if source.ty.lanes == 0 {
            let one = self.code.extract(stored, source);
            self.spread(one, 0)
        } else {
            let (vector, sources) = (stored, source);
            self.code.define(vector.ty, Op::Permute { vector, sources })
        };
        let taken = self.loaded(self.kernel.ty(value), taken);
        self.code.select(present, taken, own)
    }
}
