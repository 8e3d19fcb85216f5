//! The vector IR: blocks of typed instructions on scalars and on vectors of any length.
//!
//! 1. A [`Name::Temp`] is defined once, before its uses in the order of the blocks, and on every path
//!    to them. Values that merge go through a [`Cell`], so there are no phi nodes.
//! 2. An operation on vectors works lane by lane. No lane's value can trap or spoil another's, so
//!    inactive lanes may hold anything. The one exception is integer division, by zero or overflowing.
//! 3. Some results are *unsettled*: each use may see other bits, until [`Unary::Freeze`] picks some.
//!    They are a load that races, and a float that does not fit the integer it is converted to.
//! 4. Only the addresses of atomics are aligned.
//!
//! [`Module::verify`] checks the first rule, and all types.

mod code;
mod ops;
#[cfg(test)]
mod tests;
mod types;
mod verify;

pub(crate) use code::Code;
pub use ops::{Binary, Compare, Convert, Dot, Unary};
pub use types::{Elem, Name, Reg, Type};
pub(crate) use types::{FALSE, TRUE, int64};

/// A kernel as vector code, and what running it takes.
#[derive(Clone, Debug)]
pub struct Module {
    /// How the units lie on lanes.
    pub layout: crate::Layout,
    /// The same in the version for the interior of a grid, with how many cubes that runs as one.
    pub interior: Option<(crate::Layout, u32)>,
    /// The choices that were made for most cubes, in order.
    pub remarks: Vec<crate::Remark>,
    /// Read-only arrays, by the number in their [`Name::Table`].
    pub tables: Vec<Table>,
    /// Each comes after those that it calls. The last is the [`Entry`](crate::abi::Entry).
    pub functions: Vec<Function>,
    /// Whether [`Binary::FMin`] and [`Binary::FMax`] must tell the two zeros apart as they say.
    pub orders_zeros: bool,
    /// What each worker must be given.
    pub scratch_bytes: u64,
    /// `None` if it has loops.
    pub cycles_per_cube: Option<f64>,
}

/// A read-only array.
#[derive(Clone, Debug)]
pub struct Table {
    /// Never `Bool`.
    pub elem: Elem,
    /// The bits of each element.
    pub contents: Vec<u64>,
}

/// A function, which is best not inlined.
#[derive(Clone, Debug)]
pub struct Function {
    /// Letters, digits, dots and underscores.
    pub name: String,
    /// What it takes.
    pub params: Vec<Param>,
    /// What it returns.
    pub result: Type,
    /// Whether it always returns, and touches no memory but its cells.
    pub is_pure: bool,
    /// By the number in their [`Cell`].
    pub cells: Vec<CellKind>,
    /// Control starts in the first, to which nothing jumps.
    pub blocks: Vec<Block>,
    /// Every temporary and label has a number below this.
    pub names: u32,
}

/// A function's parameter.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// The temporary that it defines.
    pub reg: Reg,
    /// For a pointer: whether no other reaches its memory during the call, or nothing writes it.
    pub is_exclusive: bool,
    /// For a pointer: a number of bytes that it is a multiple of.
    pub align: u32,
}

/// A variable of a function. It is arbitrary until set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Its place in [`Function::cells`].
    pub number: u32,
    /// What it holds, or for an array its address's type.
    pub ty: Type,
}

/// What a [`Cell`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    /// Any value.
    Value(Type),
    /// Which of so many lanes are active. It is read and combined far more often than a vector of
    /// `Bool` usually is, so a printer may keep it in another form.
    Mask(u32),
    /// So many elements on the stack. [`Op::Get`] gives their address.
    Array(Elem, u32),
}

/// Names a [`Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

/// Instructions that run in order.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the types say it")]
pub struct Block {
    pub label: Label,
    pub insts: Vec<Inst>,
    pub end: End,
}

/// Where control goes after a block.
#[derive(Clone, Copy, Debug)]
pub enum End {
    /// To that block.
    Jump(Label),
    /// To the first block if the scalar is true, and else to the second.
    Branch(Reg, [Label; 2], Odds),
    /// Out of the function.
    Return(Reg),
    /// It never gets here.
    Unreachable,
}

/// Which way a branch usually goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    /// Either.
    Even,
    /// To its first block.
    Likely,
}

/// An operation, and the temporary that it defines if it has a result.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the sentence above names each")]
pub struct Inst {
    pub result: Option<Reg>,
    pub op: Op,
}

/// An operation. An `address` is a scalar pointer, and a `mask` a vector of `Bool`. Memory never holds
/// a `Bool`. `is_constant` says that nothing writes the memory while the kernel runs.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Op {
    /// The operand and the result have one type.
    Unary(Unary, Reg),
    /// The operands and the result have one type.
    Binary(Binary, Reg, Reg),
    /// `a * b + c` on floats, rounded once.
    Fma([Reg; 3]),
    /// On vectors of `I32` whose lanes are a power of two, and at least four.
    Dot(Dot, [Reg; 3]),
    /// Gives a `Bool` for each lane.
    Compare(Compare, Reg, Reg),
    /// `then` where `cond` is true, else `otherwise`. A scalar `cond` speaks for all lanes.
    Select {
        cond: Reg,
        then: Reg,
        otherwise: Reg,
    },
    /// To the result's element, with as many lanes.
    Convert(Convert, Reg),
    /// The same bytes as a vector of other elements, lowest first.
    Recast(Reg),
    /// A vector with these bits in its lanes.
    Constants(Box<[u64]>),
    /// A scalar in every lane.
    Splat(Reg),
    /// One lane, which must exist. `lane` is a scalar integer.
    Extract { vector: Reg, lane: Reg },
    /// The vector with one lane replaced.
    Insert { vector: Reg, value: Reg, lane: Reg },
    /// Picks lanes of the first vector, and of the second numbered after those.
    Shuffle([Reg; 2], Box<[u32]>),
    /// Lane `l` gets lane `sources[l]`, which must exist.
    Permute { vector: Reg, sources: Reg },
    /// Lane `l` gets lane `l ^ bits`. The lanes are a power of two, and the scalar `bits` is below it.
    Butterfly { vector: Reg, bits: Reg },
    /// Whether some lane of a mask is true.
    Any(Reg),
    /// Whether every lane of a mask is true.
    All(Reg),
    /// An `I64` with a bit for each lane of a mask, lowest first.
    MaskBits(Reg),
    /// Reads a variable.
    Get(Cell),
    /// Writes a variable.
    Set(Cell, Reg),
    /// The address that is `index` elements on. `index` is an `I64`, and may wrap.
    Element {
        elem: Elem,
        address: Reg,
        index: Reg,
    },
    /// Reads a scalar, or neighbouring elements.
    Load { address: Reg },
    /// Writes a scalar, or neighbouring elements.
    Store { address: Reg, value: Reg },
    /// The same for a vector from which single lanes will soon be read.
    Spill { address: Reg, value: Reg },
    /// Reads a flag that another thread may set. It is made each time, and orders nothing.
    Poll { address: Reg },
    /// Asks for some memory to be brought near. The address may be any.
    Prefetch { address: Reg },
    /// Reads only the lanes of `mask`, and gives zero in the others.
    MaskedLoad {
        address: Reg,
        mask: Reg,
        is_constant: bool,
    },
    /// Writes only the lanes of `mask`.
    MaskedStore { address: Reg, value: Reg, mask: Reg },
    /// The same, by reading the other lanes and writing them back.
    BlendedStore { address: Reg, value: Reg, mask: Reg },
    /// A `MaskedLoad` at `indices`, which count in `step`s. They are signed, of 32 or 64 bits.
    Gather {
        address: Reg,
        indices: Reg,
        step: Elem,
        mask: Reg,
        is_constant: bool,
    },
    /// A `MaskedStore` at such indices, in the order of the lanes.
    Scatter {
        address: Reg,
        indices: Reg,
        step: Elem,
        value: Reg,
        mask: Reg,
    },
    /// Reads a scalar. Like the other atomics, it is relaxed.
    AtomicLoad { address: Reg },
    /// Writes a scalar.
    AtomicStore { address: Reg, value: Reg },
    /// Writes `op(old, value)` or, with no `op`, the integer `value`. Gives the old one.
    AtomicUpdate {
        op: Option<Binary>,
        address: Reg,
        value: Reg,
    },
    /// Writes the integer `new` if `expected` is there. Gives what was there or, if the result is a
    /// `Bool`, whether it wrote.
    CompareExchange {
        address: Reg,
        expected: Reg,
        new: Reg,
    },
    /// Calls the module's function with this number.
    Call(u32, Box<[Reg]>),
    /// Calls the C function at an address. It has no result.
    CallHost(Reg, Box<[Reg]>),
}

impl Op {
    /// The values that it reads.
    pub fn operands(&self) -> smallvec::SmallVec<[Reg; 4]> {
        use smallvec::smallvec as all;
        match *self {
            Self::Get(_) | Self::Constants(_) => all![],
            Self::Unary(_, a)
            | Self::Convert(_, a)
            | Self::Recast(a)
            | Self::Splat(a)
            | Self::Any(a)
            | Self::All(a)
            | Self::MaskBits(a)
            | Self::Set(_, a)
            | Self::Load { address: a }
            | Self::Prefetch { address: a }
            | Self::Poll { address: a }
            | Self::AtomicLoad { address: a } => all![a],
            Self::Binary(_, a, b)
            | Self::Compare(_, a, b)
            | Self::Shuffle([a, b], _)
            | Self::Extract { vector: a, lane: b }
            | Self::Permute {
                vector: a,
                sources: b,
            }
            | Self::Butterfly { vector: a, bits: b }
            | Self::Element {
                address: a,
                index: b,
                ..
            }
            | Self::Store {
                address: a,
                value: b,
            }
            | Self::Spill {
                address: a,
                value: b,
            }
            | Self::MaskedLoad {
                address: a,
                mask: b,
                ..
            }
            | Self::AtomicStore {
                address: a,
                value: b,
            }
            | Self::AtomicUpdate {
                address: a,
                value: b,
                ..
            } => all![a, b],
            Self::Fma(args) | Self::Dot(_, args) => args[..].into(),
            Self::Select {
                cond,
                then,
                otherwise,
            } => all![cond, then, otherwise],
            Self::Insert {
                vector,
                value,
                lane,
            } => all![vector, value, lane],
            Self::MaskedStore {
                address,
                value,
                mask,
            }
            | Self::BlendedStore {
                address,
                value,
                mask,
            } => all![address, value, mask],
            Self::Gather {
                address,
                indices,
                mask,
                ..
            } => all![address, indices, mask],
            Self::Scatter {
                address,
                indices,
                value,
                mask,
                ..
            } => all![address, indices, value, mask],
            Self::CompareExchange {
                address,
                expected,
                new,
            } => all![address, expected, new],
            Self::Call(_, ref args) => args[..].into(),
            Self::CallHost(function, ref args) => [&[function], &args[..]].concat().into(),
        }
    }
}

impl End {
    /// The blocks that may follow.
    pub const fn targets(&self) -> &[Label] {
        match self {
            Self::Jump(to) => std::slice::from_ref(to),
            Self::Branch(_, targets, _) => targets,
            Self::Return(_) | Self::Unreachable => &[],
        }
    }
}
