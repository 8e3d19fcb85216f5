//! Checks the rules of the vector IR, so that printers need not:
//!
//! 1. Each label names one block, and nothing jumps to the first.
//! 2. Each temporary is defined once, has one type, and is defined on every path to each use.
//! 3. Operands and results have the types that their operation takes.

use super::{
    Binary, Cell, CellKind, Convert, Elem, End, Function, Inst, Module, Name, Op, Reg, Type, Unary,
};

type Verdict = Result<(), String>;

const POINTER: Type = Elem::Ptr.scalar();
const BOOL: Type = Elem::Bool.scalar();
const LONG: Type = Elem::I64.scalar();

fn ensure(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

impl Module {
    /// Checks labels, definitions and types.
    ///
    /// # Errors
    /// The first rule that is broken.
    pub fn verify(&self) -> Verdict {
        (self.functions.iter().enumerate()).try_for_each(|(number, function)| {
            let checked = Dominators::of(function).and_then(|dominators| {
                let mut verifier = Verifier {
                    tables: self.tables.len(),
                    callees: &self.functions[..number],
                    function,
                    dominators,
                    defined: vec![None; function.names as usize],
                };
                verifier.run()
            });
            checked.map_err(|message| format!("in `{}`, {message}", function.name))
        })
    }
}

/// For each block that control can reach, the nearest that is on every path to it.
struct Dominators {
    parents: Vec<Option<usize>>,
    /// Each block's place in a postorder, where its dominators all come later.
    ranks: Vec<usize>,
}

impl Dominators {
    fn of(function: &Function) -> Result<Self, String> {
        let successors = successors(function)?;
        let (mut order, mut seen) = (Vec::new(), vec![false; successors.len()]);
        let mut path = vec![(0, successors[0].iter())];
        while let Some((block, rest)) = path.last_mut() {
            match rest.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                Some(&next) => path.push((next, successors[next].iter())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        let mut tree = Self {
            parents: vec![None; successors.len()],
            ranks: vec![0; successors.len()],
        };
        tree.parents[0] = Some(0);
        for (rank, &block) in order.iter().enumerate() {
            tree.ranks[block] = rank;
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in order.iter().rev() {
                for &next in &successors[block] {
                    let parent = tree.parents[next].map_or(block, |old| tree.common(old, block));
                    has_changed |= tree.parents[next].replace(parent) != Some(parent);
                }
            }
        }
        Ok(tree)
    }

    fn common(&self, mut a: usize, mut b: usize) -> usize {
        while a != b {
            let deeper = if self.ranks[a] < self.ranks[b] {
                &mut a
            } else {
                &mut b
            };
            *deeper = self.parents[*deeper].unwrap_or(0);
        }
        a
    }

    /// Whether every path to `block` passes `other`. It holds if there is no path.
    fn passes(&self, block: usize, other: usize) -> bool {
        self.parents[block].is_none()
            || other == 0
            || (self.parents[other].is_some() && self.common(block, other) == other)
    }
}

/// By the places of the blocks.
fn successors(function: &Function) -> Result<Vec<Vec<usize>>, String> {
    ensure(!function.blocks.is_empty(), || "there is no block".into())?;
    let mut places = vec![None; function.names as usize];
    for (place, block) in function.blocks.iter().enumerate() {
        let slot = places.get_mut(block.label.0 as usize);
        ensure(
            slot.is_some_and(|slot| slot.replace(place).is_none()),
            || format!("{:?} does not name one block", block.label),
        )?;
    }
    let place = |to: &super::Label| match places.get(to.0 as usize) {
        Some(&Some(place @ 1..)) => Ok(place),
        _ => Err(format!("nothing can jump to {to:?}")),
    };
    (function.blocks.iter())
        .map(|block| block.end.targets().iter().map(place).collect())
        .collect()
}

struct Verifier<'a> {
    tables: usize,
    callees: &'a [Function],
    function: &'a Function,
    dominators: Dominators,
    /// The type and the block of each temporary so far.
    defined: Vec<Option<(Type, usize)>>,
}

impl Verifier<'_> {
    fn run(&mut self) -> Verdict {
        let function = self.function;
        (function.params.iter()).try_for_each(|param| self.define(param.reg, 0))?;
        for (place, block) in function.blocks.iter().enumerate() {
            for inst in &block.insts {
                (inst.op.operands().into_iter()).try_for_each(|reg| self.uses(reg, place))?;
                ensure(self.is_well_typed(inst), || {
                    format!("{inst:?} has wrong types")
                })?;
                (inst.result).map_or(Ok(()), |result| self.define(result, place))?;
            }
            let (reg, wanted) = match block.end {
                End::Branch(cond, ..) => (cond, BOOL),
                End::Return(value) => (value, function.result),
                End::Jump(_) | End::Unreachable => continue,
            };
            self.uses(reg, place)?;
            ensure(reg.ty == wanted, || {
                format!("{:?} has a wrong type", block.end)
            })?;
        }
        Ok(())
    }

    fn define(&mut self, reg: Reg, place: usize) -> Verdict {
        let slot = match reg.name {
            Name::Temp(number) => self.defined.get_mut(number as usize),
            _ => None,
        };
        ensure(
            slot.is_some_and(|slot| slot.replace((reg.ty, place)).is_none()),
            || format!("{reg:?} is no new temporary"),
        )
    }

    fn uses(&self, reg: Reg, place: usize) -> Verdict {
        let is_vector = reg.ty.lanes > 0;
        let is_known = match reg.name {
            Name::Temp(number) => (self.defined.get(number as usize).copied().flatten())
                .is_some_and(|(ty, home)| ty == reg.ty && self.dominators.passes(place, home)),
            Name::Const(_) => reg.ty.elem != Elem::Ptr,
            Name::Ramp(_) => is_vector && reg.ty.elem.is_int(),
            Name::FirstLanes(_) => is_vector && reg.ty.elem == Elem::Bool,
            Name::Table(number) => reg.ty == POINTER && (number as usize) < self.tables,
        };
        ensure(is_known, || {
            format!("{reg:?} is not defined on every path to its use")
        })
    }

    fn kind(&self, cell: Cell) -> Option<CellKind> {
        let kind = self.function.cells.get(cell.number as usize);
        kind.copied().filter(|kind| kind.ty() == cell.ty)
    }

    fn is_well_typed(&self, inst: &Inst) -> bool {
        match inst.result {
            Some(result) => self.gives(&inst.op, result.ty),
            None => self.is_effect(&inst.op),
        }
    }

    fn gives(&self, op: &Op, ty: Type) -> bool {
        let is_number = |float: bool, ty: Type| {
            if float {
                ty.elem.is_float()
            } else {
                ty.elem.is_int()
            }
        };
        let is_mask = |reg: Reg| reg.ty.elem == Elem::Bool && (1..=64).contains(&reg.ty.lanes);
        match *op {
            Op::Unary(Unary::Freeze, a) => a.ty == ty,
            Op::Unary(op, a) => a.ty == ty && is_number(op.takes_floats(), ty),
            Op::Binary(op, a, b) => {
                let is_logic = op.is_bitwise() && ty.elem == Elem::Bool;
                [a.ty, b.ty] == [ty; 2] && (is_logic || is_number(op.takes_floats(), ty))
            }
            Op::Fma(args) => args.map(|arg| arg.ty) == [ty; 3] && ty.elem.is_float(),
            Op::Dot(_, args) => {
                let fills_registers = ty.lanes >= 4 && ty.lanes.is_power_of_two();
                args.map(|arg| arg.ty) == [ty; 3] && ty.elem == Elem::I32 && fills_registers
            }
            Op::Compare(how, a, b) => {
                a.ty == b.ty
                    && how.takes_floats() == a.ty.elem.is_float()
                    && ty == Elem::Bool.times(a.ty.lanes)
            }
            Op::Select {
                cond,
                then,
                otherwise,
            } => [then.ty, otherwise.ty] == [ty; 2] && (cond.ty == BOOL || masks(cond, ty)),
            Op::Convert(how, a) => a.ty.lanes == ty.lanes && converts(how, a.ty.elem, ty.elem),
            Op::Recast(a) => {
                let bits = |ty: Type| ty.elem.is_int().then(|| ty.elem.bits() * ty.lanes);
                ty.lanes > 0 && bits(ty).is_some() && bits(a.ty) == bits(ty)
            }
            Op::Constants(ref lanes) => ty.elem.is_int() && lanes.len() == ty.lanes as usize,
            Op::Splat(a) => a.ty == ty.elem.scalar() && ty.lanes > 0,
            Op::Extract { vector, lane } => ty == vector.ty.elem.scalar() && picks(lane, vector),
            Op::Insert {
                vector,
                value,
                lane,
            } => vector.ty == ty && value.ty == ty.elem.scalar() && picks(lane, vector),
            Op::Shuffle([a, b], ref picks) => {
                a.ty == b.ty
                    && ty == a.ty.elem.times(picks.len() as u32)
                    && picks
                        .iter()
                        .max()
                        .is_some_and(|&most| most < 2 * a.ty.lanes)
            }
            Op::Permute { vector, sources } => vector.ty == ty && indexes(sources, ty),
            Op::Butterfly { vector, bits } => {
                vector.ty == ty && ty.lanes.is_power_of_two() && bits.ty == LONG
            }
            Op::Any(mask) | Op::All(mask) => is_mask(mask) && ty == BOOL,
            Op::MaskBits(mask) => is_mask(mask) && ty == LONG,
            Op::Get(cell) => self.kind(cell).is_some() && cell.ty == ty,
            Op::Element { address, index, .. } => {
                [address.ty, index.ty, ty] == [POINTER, LONG, POINTER]
            }
            Op::Load { address } => holds(address, ty),
            Op::Poll { address } | Op::AtomicLoad { address } => {
                holds(address, ty) && ty.lanes == 0
            }
            Op::MaskedLoad { address, mask, .. } => holds(address, ty) && masks(mask, ty),
            Op::Gather {
                address,
                indices,
                mask,
                ..
            } => holds(address, ty) && indexes(indices, ty) && masks(mask, ty),
            Op::AtomicUpdate { op, address, value } => {
                use Binary::{Add, SMax, SMin, Sub, UMax, UMin};
                let exists = |op: Binary| {
                    op.is_bitwise() || matches!(op, Add | Sub | SMin | SMax | UMin | UMax)
                };
                op.is_none_or(exists)
                    && address.ty == POINTER
                    && is_integer(value)
                    && value.ty == ty
            }
            Op::CompareExchange {
                address,
                expected,
                new,
            } => {
                address.ty == POINTER
                    && is_integer(new)
                    && expected.ty == new.ty
                    && [new.ty, BOOL].contains(&ty)
            }
            Op::Call(number, ref args) => self.callees.get(number as usize).is_some_and(|callee| {
                let params = callee.params.iter().map(|param| param.reg.ty);
                callee.result == ty && params.eq(args.iter().map(|arg| arg.ty))
            }),
            _ => false,
        }
    }

    fn is_effect(&self, op: &Op) -> bool {
        match *op {
            Op::Set(cell, value) => {
                let kind = self.kind(cell);
                kind.is_some_and(|kind| !matches!(kind, CellKind::Array(..))) && value.ty == cell.ty
            }
            Op::Store { address, value } | Op::Spill { address, value } => holds(address, value.ty),
            Op::Prefetch { address } => address.ty == POINTER,
            Op::AtomicStore { address, value } => holds(address, value.ty) && value.ty.lanes == 0,
            Op::MaskedStore {
                address,
                value,
                mask,
            }
            | Op::BlendedStore {
                address,
                value,
                mask,
            } => holds(address, value.ty) && masks(mask, value.ty),
            Op::Scatter {
                address,
                indices,
                value,
                mask,
                ..
            } => holds(address, value.ty) && indexes(indices, value.ty) && masks(mask, value.ty),
            Op::CallHost(function, ref args) => {
                function.ty == POINTER && args.iter().all(|arg| arg.ty.lanes == 0)
            }
            _ => false,
        }
    }
}

fn holds(address: Reg, ty: Type) -> bool {
    address.ty == POINTER && ty.elem != Elem::Bool
}

fn masks(mask: Reg, ty: Type) -> bool {
    ty.lanes > 0 && mask.ty == Elem::Bool.times(ty.lanes)
}

fn indexes(indices: Reg, ty: Type) -> bool {
    ty.lanes > 0 && indices.ty.lanes == ty.lanes && matches!(indices.ty.elem, Elem::I32 | Elem::I64)
}

const fn is_integer(reg: Reg) -> bool {
    reg.ty.lanes == 0 && reg.ty.elem.is_int()
}

fn picks(lane: Reg, vector: Reg) -> bool {
    is_integer(lane) && lane.bits().unwrap_or(0) < vector.ty.lanes.into()
}

fn converts(how: Convert, from: Elem, to: Elem) -> bool {
    let are_bits = [from, to].iter().all(|&it| it.is_int() || it == Elem::Bool);
    match how {
        Convert::Bitcast => from.bits() == to.bits() && from.is_float() != to.is_float(),
        Convert::Address => (from, to) == (Elem::Ptr, Elem::I64),
        Convert::Truncate => are_bits && to.bits() < from.bits(),
        Convert::ZeroExtend | Convert::SignExtend => are_bits && to.bits() > from.bits(),
        Convert::Promote => (from, to) == (Elem::F32, Elem::F64),
        Convert::Demote => (from, to) == (Elem::F64, Elem::F32),
        Convert::FromHalf => (from, to) == (Elem::I16, Elem::F32),
        Convert::ToHalf => (from, to) == (Elem::F32, Elem::I16),
        Convert::FromSigned | Convert::FromUnsigned => from.is_int() && to.is_float(),
        Convert::ToSigned | Convert::ToUnsigned => from.is_float() && to.is_int(),
    }
}
