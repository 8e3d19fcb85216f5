//! Checks the rules of the IR, so that passes and devices need not:
//!
//! 1. Each value and label is defined once; values and local arrays are used only in scope.
//! 2. Operands and results have the types that their operation takes.
//! 3. A break names an enclosing loop or scope, and every exit passes the types that it should.
//! 4. Only writable buffers are written, and arrays are accessed as their own type.
//! 5. Fragments have shapes that fit one another.

use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use crate::{
    AtomicOp, BinaryOp, CopyOp, Exit, Expr, FragmentOp, FragmentType, Inst, Kernel, KernelError,
    Label, Loc, MAX_COPY_BYTES, Memory, Op, PlaneOp, Region, Role, Space, Ty, UnaryOp, Value,
    with_stack_for,
};

impl Kernel {
    /// Checks scopes, types and exits.
    ///
    /// # Errors
    /// [`KernelError::Malformed`], for the first broken rule.
    #[doc(hidden)]
    pub fn verify(&self) -> Result<(), KernelError> {
        let mut verifier = Verifier {
            kernel: self,
            defined: vec![false; self.values.len()],
            visible: self
                .values()
                .map(|value| self.as_const(value).is_some())
                .collect(),
            declared: vec![false; self.memories.len()],
            labelled: vec![false; self.label_count()],
            open: Vec::new(),
            loc: Loc::UNKNOWN,
        };
        with_stack_for(self.body.depth(), || verifier.region(&self.body, &[], &[])).map_err(
            |message| KernelError::Malformed {
                location: self[verifier.loc],
                message,
            },
        )
    }
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    defined: Vec<bool>,
    visible: Vec<bool>,
    declared: Vec<bool>,
    labelled: Vec<bool>,
    open: Vec<(Label, &'a [Value])>,
    loc: Loc,
}

type Verdict = Result<(), String>;

fn ensure(holds: bool, message: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(message()) }
}

impl<'a> Verifier<'a> {
    fn region(&mut self, region: &'a Region, params: &[Value], yields: &[Value]) -> Verdict {
        self.define(params)?;
        for inst in &region.insts {
            self.inst(inst)?;
        }
        self.exit(&region.exit, yields)?;
        for value in region
            .insts
            .iter()
            .flat_map(|inst| &inst.results)
            .chain(params)
        {
            self.visible[value.index()] = false;
        }
        for inst in &region.insts {
            if let Op::Declare(memory) = inst.op {
                self.declared[memory.index()] = false;
            }
        }
        Ok(())
    }

    fn exit(&self, exit: &Exit, yields: &[Value]) -> Verdict {
        self.uses(exit.values())?;
        match exit {
            Exit::Yield(values) => self.same_types(values, yields),
            Exit::Break(label, values) => match self.open.iter().rfind(|open| open.0 == *label) {
                Some((_, results)) => self.same_types(values, results),
                None => Err(format!(
                    "a break names @{}, which does not enclose it",
                    label.0
                )),
            },
            Exit::Unreachable => Ok(()),
        }
    }

    fn define(&mut self, values: &[Value]) -> Verdict {
        values.iter().try_for_each(|value| {
            let at = value.index();
            let fresh = self.defined.get(at) == Some(&false) && !self.visible[at];
            ensure(fresh, || format!("%{at} is defined twice"))?;
            (self.defined[at], self.visible[at]) = (true, true);
            Ok(())
        })
    }

    fn uses(&self, values: &[Value]) -> Verdict {
        match values
            .iter()
            .find(|value| self.visible.get(value.index()) != Some(&true))
        {
            Some(value) => Err(format!("%{} is used outside its scope", value.0)),
            None => Ok(()),
        }
    }

    fn same_types(&self, given: &[Value], wanted: &[Value]) -> Verdict {
        let types = |values: &[Value]| {
            values
                .iter()
                .map(|&v| self.kernel.ty(v))
                .collect::<Vec<_>>()
        };
        let (given, wanted) = (types(given), types(wanted));
        ensure(given == wanted, || {
            format!("{given:?} is passed where {wanted:?} is wanted")
        })
    }

    fn inst(&mut self, inst: &'a Inst) -> Verdict {
        self.loc = inst.loc;
        self.uses(&inst.op.operands())?;
        if let Some(label) = inst.op.label() {
            let taken = core::mem::replace(&mut self.labelled[label.index()], true);
            ensure(!taken, || format!("@{} is defined twice", label.0))?;
        }
        match &inst.op {
            Op::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                ensure(self.kernel.ty(*cond) == Ty::Bool, || {
                    "a condition is not a bool".into()
                })?;
                self.region(then, &[], &inst.results)?;
                self.region(otherwise, &[], &inst.results)?;
            }
            Op::Loop {
                label,
                params,
                inits,
                body,
            } => {
                self.same_types(inits, params)?;
                self.open.push((*label, &inst.results));
                self.region(body, params, params)?;
                self.open.pop();
            }
            Op::Scope { label, body } => {
                self.open.push((*label, &inst.results));
                self.region(body, &[], &inst.results)?;
                self.open.pop();
            }
            Op::Declare(memory) => self.declared[memory.index()] = true,
            _ => self.simple(inst)?,
        }
        self.define(&inst.results)
    }

    fn simple(&self, inst: &Inst) -> Verdict {
        let ty = |value: Value| self.kernel.ty(value);
        let result = inst.results.first().map(|&value| ty(value));
        let operands = inst.op.operands();
        let well_typed = match (&inst.op, result) {
            (Op::Pure(expr), Some(result)) => self.expr(*expr, result),
            (Op::Load { memory, .. } | Op::CubeLoad { memory, .. }, Some(result)) => {
                self.holds(*memory, result)
            }
            (Op::Store { memory, value, .. }, None) => self.holds(*memory, ty(*value)),
            (
                Op::Atomic {
                    memory,
                    op: AtomicOp::Store(value),
                    ..
                },
                None,
            ) => self.atomic(*memory, ty(*value)),
            (Op::Atomic { memory, op, .. }, Some(result)) => {
                let allowed = match op {
                    AtomicOp::Update(op, _) => op.updates(result),
                    op => !matches!(op, AtomicOp::Store(_)),
                };
                let typed = operands[1..].iter().all(|&value| ty(value) == result);
                allowed && typed && self.atomic(*memory, result)
            }
            (Op::CheckIndex { index, len, .. }, None) => [ty(*index), ty(*len)] == [Ty::Usize; 2],
            (
                Op::Require {
                    cond,
                    details,
                    values,
                    ..
                },
                None,
            ) => {
                ty(*cond) == Ty::Bool
                    && details.map(ty) == [Ty::Usize; 2]
                    && values.len() <= crate::MAX_FAULT_VALUES
            }
            (Op::Plane(PlaneOp::Ballot(value)), Some(Ty::U64)) => ty(*value) == Ty::Bool,
            (Op::Plane(PlaneOp::Ballot(_)), _) => false,
            (Op::Plane(PlaneOp::Shuffle { value, lane }), Some(result)) => {
                ty(*value) == result && ty(*lane) == Ty::Usize
            }
            (Op::Plane(_), Some(result)) => ty(operands[0]) == result && result != Ty::Bool,
            (Op::Barrier | Op::Print { .. }, None) => true,
            (Op::Fragment(op), _) => self.on_fragments(*op, result) == Some(true),
            (Op::Copy(op), None) => self.copy(*op),
            _ => false,
        };
        ensure(well_typed && inst.results.len() <= 1, || {
            let types: Vec<Ty> = operands.iter().map(|&value| ty(value)).collect();
            format!("{:?} cannot take {types:?} and give {result:?}", inst.op)
        })?;
        let Some((memory, index, access)) = inst.op.access() else {
            return Ok(());
        };
        let name = &self.kernel[memory].name;
        ensure(ty(index) == Ty::Usize, || {
            format!("an index into `{name}` is not a usize")
        })?;
        match self.kernel[memory].space {
            Space::Buffer { writable, .. } => ensure(writable || !access.writes, || {
                format!("`{name}` is not writable")
            }),
            Space::Local { .. } => ensure(self.declared[memory.index()], || {
                format!("the local `{name}` is used outside its scope")
            }),
            Space::Table { .. } => ensure(!access.writes, || format!("`{name}` is a table")),
            Space::Shared { .. } | Space::Fragment(_) => Ok(()),
        }
    }

    fn fragment(&self, memory: Memory) -> Option<FragmentType> {
        match self.kernel[memory].space {
            Space::Fragment(of) if of.objection().is_none() => Some(of),
            _ => None,
        }
    }

    fn on_fragments(&self, op: FragmentOp, result: Option<Ty>) -> Option<bool> {
        let ty = |value: Value| self.kernel.ty(value);
        Some(match (op, result) {
            (FragmentOp::Fill { fragment, value }, None) => {
                self.fragment(fragment)?.ty == ty(value)
            }
            (FragmentOp::Copy { to, from }, None) => self.fragment(to)? == self.fragment(from)?,
            (FragmentOp::Load { fragment, tile } | FragmentOp::Store { fragment, tile }, None) => {
                let is_allowed = match self.kernel[tile.memory].space {
                    Space::Buffer { writable, .. } => {
                        writable || matches!(op, FragmentOp::Load { .. })
                    }
                    space => matches!(space, Space::Shared { .. }),
                };
                is_allowed
                    && self.holds(tile.memory, self.fragment(fragment)?.ty)
                    && [tile.index, tile.stride].map(ty) == [Ty::Usize; 2]
            }
            (
                FragmentOp::MultiplyAdd {
                    sums,
                    left,
                    right,
                    tf32,
                },
                None,
            ) => {
                let (c, a, b) = (
                    self.fragment(sums)?,
                    self.fragment(left)?,
                    self.fragment(right)?,
                );
                [c.role, a.role, b.role] == [Role::Sums, Role::Left, Role::Right]
                    && [c.rows, c.columns, a.columns] == [a.rows, b.columns, b.rows]
                    && a.ty == b.ty
                    && a.ty.is_float() == c.ty.is_float()
                    && (!tf32 || a.ty == Ty::F32)
            }
            (FragmentOp::Get { fragment, nth }, Some(result)) => {
                [ty(nth), result] == [Ty::Usize, self.fragment(fragment)?.ty]
            }
            (
                FragmentOp::Set {
                    fragment,
                    nth,
                    value,
                },
                None,
            ) => [ty(nth), ty(value)] == [Ty::Usize, self.fragment(fragment)?.ty],
            (
                FragmentOp::Row { fragment, nth } | FragmentOp::Column { fragment, nth },
                Some(Ty::Usize),
            ) => self.fragment(fragment).is_some() && ty(nth) == Ty::Usize,
            _ => false,
        })
    }

    fn copy(&self, op: CopyOp) -> bool {
        let CopyOp::Start {
            to,
            to_index,
            from,
            from_index,
            len,
        } = op
        else {
            return true;
        };
        let (
            Space::Shared { ty, .. },
            Space::Buffer {
                writable: false, ..
            },
        ) = (self.kernel[to].space, self.kernel[from].space)
        else {
            return false;
        };
        ty != Ty::Bool
            && (1..=MAX_COPY_BYTES / ty.bytes()).contains(&len)
            && [to_index, from_index].map(|index| self.kernel.ty(index)) == [Ty::Usize; 2]
    }

    fn holds(&self, memory: Memory, accessed: Ty) -> bool {
        match self.kernel[memory].space {
            Space::Buffer { .. } => accessed != Ty::Bool,
            Space::Shared { ty, .. } | Space::Local { ty, .. } | Space::Table { ty, .. } => {
                ty == accessed
            }
            Space::Fragment(_) => false,
        }
    }

    fn atomic(&self, memory: Memory, ty: Ty) -> bool {
        let local = matches!(
            self.kernel[memory].space,
            Space::Local { .. } | Space::Table { .. }
        );
        !local && ty != Ty::Bool && !ty.is_half() && self.holds(memory, ty)
    }

    fn expr(&self, expr: Expr, result: Ty) -> bool {
        let ty = |value: Value| self.kernel.ty(value);
        let uniform_types = expr.operands().all(|value| ty(value) == result);
        match expr {
            Expr::Builtin(_) => result == Ty::Usize,
            Expr::Scalar(number) => self.kernel.scalars.get(number as usize) == Some(&result),
            Expr::BufferLen(memory) => {
                result == Ty::Usize && matches!(self.kernel[memory].space, Space::Buffer { .. })
            }
            Expr::Unary(op, _) => uniform_types && op.takes(result),
            Expr::Binary(op, ..) => uniform_types && op.takes(result),
            Expr::Compare(_, a, b) => result == Ty::Bool && ty(a) == ty(b),
            Expr::Select(cond, a, b) => ty(cond) == Ty::Bool && [ty(a), ty(b)] == [result; 2],
            Expr::Fma(..) | Expr::Math(..) | Expr::Math2(..) => uniform_types && result.is_float(),
            Expr::Dot(a, b, sum) => {
                let is_word = |value| matches!(ty(value), Ty::U32 | Ty::I32);
                is_word(a) && is_word(b) && [ty(sum), result] == [Ty::I32; 2]
            }
            Expr::Cast(a) => match (ty(a), result) {
                (_, Ty::Bool) => false,
                (Ty::Bool, to) => to.is_int(),
                (from, to) if from.is_half() || to.is_half() => from == Ty::F32 || to == Ty::F32,
                _ => true,
            },
            Expr::Bitcast(a) => ty(a).bits() == result.bits(),
        }
    }
}

impl UnaryOp {
    /// Whether its operand may have this type.
    #[doc(hidden)]
    pub const fn takes(self, ty: Ty) -> bool {
        use UnaryOp::{Abs, CountOnes, LeadingZeros, Neg, Not, ReverseBits, TrailingZeros};
        match self {
            Neg | Abs => !matches!(ty, Ty::Bool),
            Not => !ty.is_float(),
            CountOnes | LeadingZeros | TrailingZeros | ReverseBits => ty.is_int(),
            _ => ty.is_float(),
        }
    }
}

impl BinaryOp {
    /// Whether its operands may have this type.
    #[doc(hidden)]
    pub const fn takes(self, ty: Ty) -> bool {
        match self {
            Self::And | Self::Or | Self::Xor => !ty.is_float(),
            Self::Rem | Self::Shl | Self::Shr => ty.is_int(),
            _ => !matches!(ty, Ty::Bool),
        }
    }

    /// Whether an [`AtomicOp::Update`] may apply it to a number of this type.
    #[doc(hidden)]
    pub const fn updates(self, ty: Ty) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Min | Self::Max => true,
            Self::And | Self::Or | Self::Xor => ty.is_int(),
            _ => false,
        }
    }
}
