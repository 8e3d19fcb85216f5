//! Accesses whose lanes do not lie side by side in order.

use gridlane_ir::{BinaryOp, Expr, Memory, Value};

use super::Emitter;
use crate::plan::Shape;
use crate::vector::Elem::I64;
use crate::vector::{Binary, Elem, FALSE, Op, Reg, Type, Unary, int64};

/// An element of `start` for each lane.
#[derive(Clone, Copy)]
pub(super) struct Indexed {
    pub(super) start: Reg,
    /// Unsigned, of 32 or 64 bits.
    pub(super) indices: Reg,
    /// Whether short code matters more than fast code.
    pub(super) rare: bool,
}

impl Emitter<'_> {
    /// The wrapping difference between neighbouring lanes, if it is one number for the plane.
    pub(super) fn slope(&mut self, value: Value) -> Option<Reg> {
        let (op, a, b) = match (self.facts.shape(value), self.facts.definition(value)) {
            (Shape::Linear { stride, .. }, _) => return Some(int64(stride as u64)),
            (Shape::Likely { .. }, Some(Expr::Binary(op, a, b))) => (op, a, b),
            _ => return None,
        };
        let (a, b) = match op {
            BinaryOp::Mul if self.is_uniform(a) => (b, a),
            _ => (a, b),
        };
        let other = match op {
            BinaryOp::Add | BinaryOp::Sub => self.slope(b)?,
            BinaryOp::Mul | BinaryOp::Shl if self.is_uniform(b) => self.base(b),
            _ => return None,
        };
        let slope = self.slope(a)?;
        Some(self.code.binary(op, self.kernel.ty(value), slope, other))
    }

    /// For an index like `unit ^ gap`, as sorting networks and Fourier transforms have them: the
    /// `bits` such that lane `l` has the element `l ^ bits` of a line.
    pub(super) fn crossing(&mut self, index: Value) -> Option<Reg> {
        let definition = |value| {
            let likely = matches!(self.facts.shape(value), Shape::Likely { stride: 1, .. });
            self.facts.definition(value).filter(|_| likely)
        };
        let apart = |a, b| if self.is_uniform(a) { (b, a) } else { (a, b) };
        let mut expr = definition(index)?;
        while let Expr::Binary(BinaryOp::Add, a, b) = expr {
            let (line, offset) = apart(a, b);
            expr = definition(line).filter(|_| self.is_uniform(offset))?;
        }
        if let Expr::Cast(narrow) = expr {
            expr = definition(narrow)?;
        }
        let Expr::Binary(BinaryOp::Xor, a, b) = expr else {
            return None;
        };
        let (line, gap) = apart(a, b);
        let exact = matches!(self.facts.shape(line), Shape::Linear { .. }) && self.is_uniform(gap);
        exact.then(|| {
            let gap = self.base(gap);
            let gap = self.code.resize(gap, I64, false);
            self.code
                .op_const(Binary::And, gap, (self.plane.width - 1).into())
        })
    }

    pub(super) fn cross_mask(&mut self, bits: Reg) {
        self.mask = self.mask.map(|mask| self.code.butterfly(mask, bits));
    }

    /// Whether to write an access out for each lane, which is fast to run and slow to compile.
    pub(super) fn spend_on_lanes(&mut self) -> bool {
        let left = self.lane_budget.checked_sub(self.plane.width);
        let left = left.filter(|_| self.mask.is_none());
        self.lane_budget = left.unwrap_or(self.lane_budget);
        left.is_some()
    }

    /// The lanes `slope * lane`.
    pub(super) fn steps(&mut self, slope: Reg) -> Reg {
        let slopes = self.code.splat(slope, self.plane.width);
        self.code.op(Binary::Mul, slopes, slopes.ty.ramp(1))
    }

    /// The elements at `first + slope * lane`.
    pub(super) fn along(&mut self, first: Reg, slope: Reg) -> Indexed {
        Indexed {
            start: first,
            indices: self.steps(slope),
            rare: true,
        }
    }

    /// The address of lane `lane` on a slope.
    pub(super) fn step(&mut self, elem: Elem, first: Reg, slope: Reg, lane: u32) -> Reg {
        let offset = self.code.op_const(Binary::Mul, slope, lane.into());
        self.code.element(elem, first, offset)
    }

    /// Loads each lane from an address that must be valid.
    pub(super) fn load_each(&mut self, ty: Type, address: impl Fn(&mut Self, u32) -> Reg) -> Reg {
        (0..ty.lanes).fold(ty.constant(0), |lanes, lane| {
            let address = address(self, lane);
            let element = self.code.load(ty.elem.scalar(), address);
            self.code.insert(lanes, element, int64(lane.into()))
        })
    }

    pub(super) fn address_of(&mut self, elem: Elem, start: Reg, index: Reg) -> Reg {
        let index = self.code.resize(index, I64, false);
        self.code.element(elem, start, index)
    }

    pub(super) fn gather(&mut self, memory: Memory, ty: Type, at: Indexed) -> Reg {
        let elem = ty.elem;
        if self.machine.gathers && elem.bytes() >= 4 {
            let gather = Op::Gather {
                address: at.start,
                indices: at.indices,
                mask: self.active(),
                is_constant: !self.kernel[memory].access.writes,
            };
            return self.code.define(ty, gather);
        }
        if at.rare || ty.lanes > 32 {
            return self.each_lane(&[at.indices], Some(elem), false, |this, index| {
                let address = this.address_of(elem, at.start, index[0]);
                this.code.load(elem.scalar(), address)
            });
        }
        // Inactive lanes read what an active one does, which saves a branch for each.
        let mut indices = at.indices;
        if let Some(mask) = self.mask {
            let lane = self.first_lane(mask);
            let valid = self.code.extract(indices, lane);
            let valid = self.spread(valid, 0);
            indices = self.code.select(mask, indices, valid);
        }
        let spilled = self.spill(indices);
        self.load_each(ty, |this, lane| {
            let index = this.unspill(indices.ty.elem, spilled, int64(lane.into()));
            this.address_of(elem, at.start, index)
        })
    }

    pub(super) fn scatter(&mut self, value: Reg, at: Indexed) {
        let elem = value.ty.elem;
        if self.machine.mask_registers && elem.bytes() >= 4 {
            let scatter = Op::Scatter {
                address: at.start,
                indices: at.indices,
                value,
                mask: self.active(),
            };
            return self.code.effect(scatter);
        }
        self.each_lane(&[at.indices, value], None, !at.rare, |this, lane| {
            let address = this.address_of(elem, at.start, lane[0]);
            this.code.store(lane[1], address);
            FALSE
        });
    }

    /// The number of the first lane that is true, of which there must be one.
    pub(super) fn first_lane(&mut self, mask: Reg) -> Reg {
        let bits = self.code.mask_bits(mask);
        self.code.apply(Unary::TrailingZeros, bits)
    }
}
