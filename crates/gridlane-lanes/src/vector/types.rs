//! Types and operands.

use gridlane_ir::Ty;

/// What one lane holds. Integers have no sign of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Elem {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    Ptr,
}

impl Elem {
    /// The 16-bit floats are held as their bits.
    pub(crate) const fn of(ty: Ty) -> Self {
        match ty {
            Ty::F32 => Self::F32,
            Ty::F64 => Self::F64,
            _ => Self::int(ty.bits()),
        }
    }

    /// The integer of this width.
    pub(crate) const fn int(bits: u32) -> Self {
        match bits {
            1 => Self::Bool,
            8 => Self::I8,
            16 => Self::I16,
            32 => Self::I32,
            _ => Self::I64,
        }
    }

    /// A `Bool` takes a byte.
    pub(crate) const fn in_memory(self) -> Self {
        if matches!(self, Self::Bool) {
            Self::I8
        } else {
            self
        }
    }

    /// Its width.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 | Self::Ptr => 64,
        }
    }

    /// Its size in memory.
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Whether it is an integer; `Bool` is not.
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is a float.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The type of one.
    pub const fn scalar(self) -> Type {
        self.times(0)
    }

    /// The type of a vector.
    pub const fn times(self, lanes: u32) -> Type {
        Type { elem: self, lanes }
    }
}

/// A scalar or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// What each lane holds.
    pub elem: Elem,
    /// 0 for a scalar.
    pub lanes: u32,
}

impl Type {
    /// The same bits in every lane.
    pub const fn constant(self, bits: u64) -> Reg {
        Reg {
            ty: self,
            name: Name::Const(bits & (u64::MAX >> (64 - self.elem.bits()))),
        }
    }

    /// `stride * lane`.
    pub(crate) const fn ramp(self, stride: i64) -> Reg {
        Reg {
            ty: self,
            name: Name::Ramp(stride),
        }
    }
}

/// Which value an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// A parameter, or the result of an instruction.
    Temp(u32),
    /// These bits in every lane.
    Const(u64),
    /// This many times the lane's number, wrapping.
    Ramp(i64),
    /// True in this many first lanes.
    FirstLanes(u32),
    /// The address of one of the module's tables.
    Table(u32),
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Reg {
    pub ty: Type,
    pub name: Name,
}

pub(crate) const TRUE: Reg = Elem::Bool.scalar().constant(1);
pub(crate) const FALSE: Reg = Elem::Bool.scalar().constant(0);

pub(crate) const fn int64(number: u64) -> Reg {
    Elem::I64.scalar().constant(number)
}

impl Reg {
    /// Those of a constant that is the same in every lane.
    pub const fn bits(self) -> Option<u64> {
        if let Name::Const(bits) = self.name {
            Some(bits)
        } else {
            None
        }
    }

    /// Those of one lane of any constant.
    pub const fn lane_bits(self, lane: u32) -> Option<u64> {
        match self.name {
            Name::Ramp(stride) => self.like(stride.wrapping_mul(lane as i64) as u64).bits(),
            Name::FirstLanes(count) => Some((lane < count) as u64),
            _ => self.bits(),
        }
    }

    /// A constant of the same type.
    pub const fn like(self, bits: u64) -> Self {
        self.ty.constant(bits)
    }
}
