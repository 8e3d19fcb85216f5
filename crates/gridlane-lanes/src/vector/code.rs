//! Builds one function, an instruction at a time.

use super::{
    Binary, Block, Cell, CellKind, Compare, Convert, Elem, End, Function, Inst, Label, Name, Odds,
    Op, Param, Reg, Type, Unary,
};

/// Shorter code fits in what the runtime has made room for.
const LONG_CODE: usize = 4096;
/// Enough to hold twice the instructions and to print them. A code generator will need far more.
const ROOM_AN_INSTRUCTION: u64 = 1 << 10;

pub(crate) struct Code {
    pub(crate) params: Vec<Param>,
    /// The functions that it calls.
    pub(crate) callees: Vec<Function>,
    /// The memory that was found lacking, after which no more is kept.
    pub(crate) lacked: Option<u64>,
    pub(crate) has_room: fn(u64) -> bool,
    cells: Vec<CellKind>,
    blocks: Vec<Block>,
    /// `None` between the end of one block and the start of the next.
    open: Option<Label>,
    insts: Vec<Inst>,
    len: usize,
    /// The length up to which there is known to be room.
    room_to: usize,
    names: u32,
}

// Each method has many callers, and copies of them would only slow our own build.
impl Code {
    pub(crate) const fn new(has_room: fn(u64) -> bool) -> Self {
        Self {
            params: Vec::new(),
            callees: Vec::new(),
            lacked: None,
            has_room,
            cells: Vec::new(),
            blocks: Vec::new(),
            open: Some(Label(0)),
            insts: Vec::new(),
            len: 0,
            room_to: LONG_CODE,
            names: 1,
        }
    }

    /// The last block must have ended.
    pub(crate) fn finish(self, name: String, result: Type, is_pure: bool) -> Function {
        assert!(self.open.is_none(), "the last block has not ended");
        Function {
            name,
            params: self.params,
            result,
            is_pure,
            cells: self.cells,
            blocks: self.blocks,
            names: self.names,
        }
    }

    const fn fresh(&mut self, ty: Type) -> Reg {
        let name = Name::Temp(self.label().0);
        Reg { ty, name }
    }

    pub(crate) fn param(&mut self, ty: Type, is_exclusive: bool, align: u32) -> Reg {
        let reg = self.fresh(ty);
        self.params.push(Param {
            reg,
            is_exclusive,
            align,
        });
        reg
    }

    #[inline(never)]
    fn push(&mut self, result: Option<Reg>, op: Op) {
        assert!(self.open.is_some(), "{op:?} is in no block");
        self.len += 1;
        if self.len > self.room_to {
            self.room_to = 2 * self.len;
            let bytes = self.len as u64 * ROOM_AN_INSTRUCTION;
            self.lacked = self.lacked.or((!(self.has_room)(bytes)).then_some(bytes));
        }
        if self.lacked.is_none() {
            self.insts.push(Inst { result, op });
        }
    }

    pub(crate) fn effect(&mut self, op: Op) {
        self.push(None, op);
    }

    #[inline(never)]
    pub(crate) fn define(&mut self, ty: Type, op: Op) -> Reg {
        let result = self.fresh(ty);
        self.push(Some(result), op);
        result
    }

    pub(crate) const fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names - 1)
    }

    /// Starts a block. The one before must have ended.
    pub(crate) fn start(&mut self, label: Label) {
        assert!(self.open.replace(label).is_none(), "a block has not ended");
    }

    #[inline(never)]
    pub(crate) fn end(&mut self, end: End) {
        let label = self.open.take().expect("a block has been started");
        let insts = self.insts.drain(..).collect();
        if self.lacked.is_none() {
            self.blocks.push(Block { label, insts, end });
        }
    }

    pub(crate) fn jump(&mut self, to: Label) {
        self.end(End::Jump(to));
    }

    /// Ends this block by going on in `label`.
    pub(crate) fn fall_into(&mut self, label: Label) {
        self.jump(label);
        self.start(label);
    }

    pub(crate) fn branch(&mut self, cond: Reg, then: Label, otherwise: Label, odds: Odds) {
        self.end(End::Branch(cond, [then, otherwise], odds));
    }

    /// Goes on if `cond`, and else to `otherwise`.
    #[inline(never)]
    pub(crate) fn proceed_if(&mut self, cond: Reg, otherwise: Label, odds: Odds) {
        let next = self.label();
        self.branch(cond, next, otherwise, odds);
        self.start(next);
    }

    #[inline(never)]
    pub(crate) fn cell_of(&mut self, kind: CellKind) -> Cell {
        self.cells.push(kind);
        Cell {
            number: self.cells.len() as u32 - 1,
            ty: kind.ty(),
        }
    }

    pub(crate) fn cell(&mut self, ty: Type) -> Cell {
        self.cell_of(CellKind::Value(ty))
    }

    #[inline(never)]
    pub(crate) fn cell_from(&mut self, value: Reg) -> Cell {
        let cell = self.cell(value.ty);
        self.set(cell, value);
        cell
    }

    pub(crate) fn get(&mut self, cell: Cell) -> Reg {
        self.define(cell.ty, Op::Get(cell))
    }

    pub(crate) fn set(&mut self, cell: Cell, value: Reg) {
        self.effect(Op::Set(cell, value));
    }

    pub(crate) fn load(&mut self, ty: Type, address: Reg) -> Reg {
        self.define(ty, Op::Load { address })
    }

    pub(crate) fn store(&mut self, value: Reg, address: Reg) {
        self.effect(Op::Store { address, value });
    }

    /// The address of element `index`.
    pub(crate) fn element(&mut self, elem: Elem, address: Reg, index: Reg) -> Reg {
        self.define(
            address.ty,
            Op::Element {
                elem,
                address,
                index,
            },
        )
    }

    pub(crate) fn apply(&mut self, op: Unary, a: Reg) -> Reg {
        self.define(a.ty, Op::Unary(op, a))
    }

    #[inline(never)]
    pub(crate) fn op(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        use Binary::{Add, And, Mul, Or, Shl, Sub, UDiv, UShr, Xor};
        let ones = b.like(u64::MAX).bits();
        match (op, a.bits(), b.bits()) {
            (Add | Sub | Or | Xor | Shl | UShr, _, Some(0)) | (Mul | UDiv, _, Some(1)) => a,
            (And, _, bits) if bits == ones => a,
            (And, bits, _) if bits == ones => b,
            (Add | Or, Some(0), _) => b,
            (And, Some(0), _) | (And, _, Some(0)) => a.like(0),
            _ => self.define(a.ty, Op::Binary(op, a, b)),
        }
    }

    pub(crate) fn op_const(&mut self, op: Binary, a: Reg, bits: u64) -> Reg {
        self.op(op, a, a.like(bits))
    }

    pub(crate) fn not(&mut self, a: Reg) -> Reg {
        self.op_const(Binary::Xor, a, u64::MAX)
    }

    pub(crate) fn compare(&mut self, how: Compare, a: Reg, b: Reg) -> Reg {
        self.define(Elem::Bool.times(a.ty.lanes), Op::Compare(how, a, b))
    }

    pub(crate) fn select(&mut self, cond: Reg, then: Reg, otherwise: Reg) -> Reg {
        self.define(
            then.ty,
            Op::Select {
                cond,
                then,
                otherwise,
            },
        )
    }

    #[inline(never)]
    pub(crate) fn convert(&mut self, how: Convert, a: Reg, to: Elem) -> Reg {
        if to == a.ty.elem {
            return a;
        }
        self.define(to.times(a.ty.lanes), Op::Convert(how, a))
    }

    /// Truncates or extends an integer.
    #[inline(never)]
    pub(crate) fn resize(&mut self, a: Reg, to: Elem, signed: bool) -> Reg {
        let how = match signed {
            _ if to.bits() < a.ty.elem.bits() => Convert::Truncate,
            true => Convert::SignExtend,
            false => Convert::ZeroExtend,
        };
        self.convert(how, a, to)
    }

    /// The low bits of a number as another element, with zeros for any that it lacks.
    #[inline(never)]
    pub(crate) fn fit(&mut self, a: Reg, to: Elem) -> Reg {
        if a.ty.elem == to {
            return a;
        }
        let bits = self.convert(Convert::Bitcast, a, Elem::int(a.ty.elem.bits()));
        let resized = self.resize(bits, Elem::int(to.bits()), false);
        self.convert(Convert::Bitcast, resized, to)
    }

    pub(crate) fn recast(&mut self, a: Reg, to: Elem) -> Reg {
        let lanes = a.ty.lanes * a.ty.elem.bits() / to.bits();
        self.define(to.times(lanes), Op::Recast(a))
    }

    pub(crate) fn constants(&mut self, elem: Elem, lanes: impl Iterator<Item = u64>) -> Reg {
        let lanes: Box<[u64]> = lanes.collect();
        self.define(elem.times(lanes.len() as u32), Op::Constants(lanes))
    }

    #[inline(never)]
    pub(crate) fn splat(&mut self, a: Reg, lanes: u32) -> Reg {
        let ty = a.ty.elem.times(lanes);
        match a.bits() {
            Some(bits) => ty.constant(bits),
            None => self.define(ty, Op::Splat(a)),
        }
    }

    pub(crate) fn extract(&mut self, vector: Reg, lane: Reg) -> Reg {
        self.define(vector.ty.elem.scalar(), Op::Extract { vector, lane })
    }

    pub(crate) fn insert(&mut self, vector: Reg, value: Reg, lane: Reg) -> Reg {
        self.define(
            vector.ty,
            Op::Insert {
                vector,
                value,
                lane,
            },
        )
    }

    /// Picks lanes of `a`, and of `b` numbered after those.
    pub(crate) fn shuffle(&mut self, a: Reg, b: Reg, picks: impl Iterator<Item = u32>) -> Reg {
        let picks: Box<[u32]> = picks.collect();
        self.define(
            a.ty.elem.times(picks.len() as u32),
            Op::Shuffle([a, b], picks),
        )
    }

    pub(crate) fn butterfly(&mut self, vector: Reg, bits: Reg) -> Reg {
        self.define(vector.ty, Op::Butterfly { vector, bits })
    }

    pub(crate) fn any(&mut self, mask: Reg) -> Reg {
        self.define(Elem::Bool.scalar(), Op::Any(mask))
    }

    pub(crate) fn all(&mut self, mask: Reg) -> Reg {
        self.define(Elem::Bool.scalar(), Op::All(mask))
    }

    pub(crate) fn mask_bits(&mut self, mask: Reg) -> Reg {
        self.define(Elem::I64.scalar(), Op::MaskBits(mask))
    }
}

impl CellKind {
    /// What [`Op::Get`] gives.
    pub const fn ty(self) -> Type {
        match self {
            Self::Value(ty) => ty,
            Self::Mask(lanes) => Elem::Bool.times(lanes),
            Self::Array(..) => Elem::Ptr.scalar(),
        }
    }
}
