//! How a value of the vector IR is held: a scalar as itself, and a vector as *parts* of 128 bits.
//!
//! The last part may have spare lanes, which hold anything. A scalar `Bool` is a byte of 0 or 1. A mask is a
//! vector of integers of any width, with all the bits of a true lane set.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, Value, types};
use gridlane_lanes::vector::{Elem, Type};
use smallvec::SmallVec;

use super::function::Printer;

pub(super) const PART_BYTES: u32 = 16;

#[derive(Clone, Copy)]
pub(super) struct Pack {
    /// Never of `Bool` or `Ptr`.
    pub(super) ty: Type,
    /// Where its parts start among the printer's.
    first: usize,
    /// The scalar that is in every lane, if that is known.
    pub(super) same: Option<Value>,
    /// The same, if it is a constant.
    pub(super) bits: Option<u64>,
}

/// The type that holds a value in a cell, or through a call.
pub(super) const fn kept(ty: Type) -> Type {
    match (ty.elem, ty.lanes) {
        (Elem::Bool, 0) => Elem::I8.scalar(),
        (Elem::Bool, lanes) => Elem::I32.times(lanes),
        (Elem::Ptr, lanes) => Elem::I64.times(lanes),
        _ => ty,
    }
}

pub(super) const fn integer(bits: u32) -> Elem {
    match bits {
        8 => Elem::I8,
        16 => Elem::I16,
        32 => Elem::I32,
        _ => Elem::I64,
    }
}

pub(super) const fn lane_type(elem: Elem) -> clif::Type {
    match elem {
        Elem::Bool | Elem::I8 => types::I8,
        Elem::I16 => types::I16,
        Elem::I32 => types::I32,
        Elem::I64 | Elem::Ptr => types::I64,
        Elem::F32 => types::F32,
        Elem::F64 => types::F64,
    }
}

pub(super) const fn lanes_in_part(elem: Elem) -> u32 {
    PART_BYTES / elem.bytes()
}

pub(super) fn vector_type(elem: Elem) -> clif::Type {
    (lane_type(elem).by(lanes_in_part(elem))).expect("each element has a vector of 128 bits")
}

pub(super) fn part_type(ty: Type) -> clif::Type {
    match ty.lanes {
        0 => lane_type(ty.elem),
        _ => vector_type(ty.elem),
    }
}

pub(super) fn part_count(ty: Type) -> usize {
    ty.lanes.div_ceil(lanes_in_part(ty.elem)).max(1) as usize
}

impl Printer<'_> {
    /// A pack of the parts that `make` gives, by their numbers.
    pub(super) fn pack(
        &mut self,
        ty: Type,
        mut make: impl FnMut(&mut Self, usize) -> Value,
    ) -> Pack {
        self.pack_of(ty, &mut make)
    }

    // One copy serves all callers, which keeps our own build short.
    fn pack_of(&mut self, ty: Type, make: &mut dyn FnMut(&mut Self, usize) -> Value) -> Pack {
        let parts: SmallVec<[Value; 8]> = (0..part_count(ty)).map(|it| make(self, it)).collect();
        let first = self.parts.len();
        self.parts.extend(&parts);
        Pack {
            ty,
            first,
            same: (ty.lanes == 0).then(|| parts[0]),
            bits: None,
        }
    }

    /// Past the last part, that is given again.
    pub(super) fn part(&self, pack: Pack, nth: usize) -> Value {
        self.parts[pack.first + nth.min(part_count(pack.ty) - 1)]
    }

    /// Applies `op` to each part of operands that have equally many.
    pub(super) fn zip<const N: usize>(
        &mut self,
        args: [Pack; N],
        elem: Elem,
        op: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Pack {
        self.pack(elem.times(args[0].ty.lanes), |this, nth| {
            let parts = args.map(|it| this.part(it, nth));
            op(this, parts)
        })
    }

    /// Applies `op` to each lane, as a scalar.
    pub(super) fn each_lane<const N: usize>(
        &mut self,
        args: [Pack; N],
        elem: Elem,
        op: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Pack {
        let ty = elem.times(args[0].ty.lanes);
        self.pack(ty, |this, nth| {
            this.assemble(ty, nth, &mut |this, lane| {
                let lanes = args.map(|it| this.lane(it, lane));
                op(this, lanes)
            })
        })
    }

    /// One part of a value whose lanes `make` gives.
    pub(super) fn assemble(
        &mut self,
        ty: Type,
        nth: usize,
        make: &mut dyn FnMut(&mut Self, u32) -> Value,
    ) -> Value {
        let first = nth as u32 * lanes_in_part(ty.elem);
        let scalar = make(self, first);
        if ty.lanes == 0 {
            return scalar;
        }
        let mut part = self.start_part(ty.elem, scalar);
        for lane in first + 1..ty.lanes.min(first + lanes_in_part(ty.elem)) {
            let scalar = make(self, lane);
            part = self
                .out
                .ins()
                .insertlane(part, scalar, (lane - first) as u8);
        }
        part
    }

    /// A part with this in its first lane.
    pub(super) fn start_part(&mut self, elem: Elem, scalar: Value) -> Value {
        match elem.bits() {
            32.. => self.out.ins().scalar_to_vector(vector_type(elem), scalar),
            _ => self.out.ins().splat(vector_type(elem), scalar),
        }
    }

    pub(super) fn lane(&mut self, pack: Pack, lane: u32) -> Value {
        let each = lanes_in_part(pack.ty.elem);
        let part = self.part(pack, (lane / each) as usize);
        (pack.same).unwrap_or_else(|| self.out.ins().extractlane(part, (lane % each) as u8))
    }

    pub(super) fn splat(&mut self, scalar: Value, ty: Type) -> Pack {
        let part = match ty.lanes {
            0 => scalar,
            _ => self.out.ins().splat(part_type(ty), scalar),
        };
        Pack {
            same: Some(scalar),
            ..self.pack(ty, |_, _| part)
        }
    }

    pub(super) fn number(&mut self, elem: Elem, bits: u64) -> Value {
        match elem {
            Elem::F32 => self.out.ins().f32const(Ieee32::with_bits(bits as u32)),
            Elem::F64 => self.out.ins().f64const(Ieee64::with_bits(bits)),
            _ => {
                let bits = bits & u64::MAX >> (64 - 8 * elem.bytes());
                self.out.ins().iconst(lane_type(elem), bits as i64)
            }
        }
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Pack {
        let scalar = self.number(ty.elem, bits);
        let part = match ty.lanes {
            0 => scalar,
            _ => self.constant_part(ty.elem, &|_| bits),
        };
        Pack {
            same: Some(scalar),
            bits: ty.constant(bits).bits(),
            ..self.pack(ty, |_, _| part)
        }
    }

    pub(super) fn constants(&mut self, ty: Type, bits: impl Fn(u32) -> u64) -> Pack {
        self.pack(ty, |this, nth| {
            let first = nth as u32 * lanes_in_part(ty.elem);
            this.constant_part(ty.elem, &|lane| bits((first + lane).min(ty.lanes - 1)))
        })
    }

    fn constant_part(&mut self, elem: Elem, bits: &dyn Fn(u32) -> u64) -> Value {
        let len = elem.bytes();
        let bytes: [u8; 16] =
            std::array::from_fn(|at| (bits(at as u32 / len) >> (at as u32 % len * 8)) as u8);
        let constant = self.out.func.dfg.constants.insert(bytes[..].into());
        self.out.ins().vconst(vector_type(elem), constant)
    }

    pub(super) fn bitcast(&mut self, value: Value, to: clif::Type) -> Value {
        if self.out.func.dfg.value_type(value) == to {
            return value;
        }
        let flags = MemFlagsData::new().with_endianness(Endianness::Little);
        self.out.ins().bitcast(to, flags, value)
    }

    /// The same bytes as other elements.
    pub(super) fn recast(&mut self, pack: Pack, elem: Elem) -> Pack {
        if pack.ty.elem == elem {
            return pack;
        }
        let ty = elem.times(pack.ty.lanes * pack.ty.elem.bytes() / elem.bytes());
        self.pack(ty, |this, nth| {
            this.bitcast(this.part(pack, nth), part_type(ty))
        })
    }
}
