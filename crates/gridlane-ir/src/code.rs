//! The tree of regions and instructions.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};
use core::ops::Deref;

use crate::{
    Access, AtomicOp, CopyOp, Expr, FormatId, FragmentOp, Label, Loc, Memory, PlaneOp, Site, Value,
    Values,
};

/// Instructions that run in order, and where control goes after them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Region {
    /// The instructions.
    pub insts: Vec<Inst>,
    /// What follows them.
    pub exit: Exit,
}

/// How a region ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    /// Gives the results of its `If` or `Scope`, or the next round's parameters of its `Loop`.
    Yield(Values),
    /// Leaves the enclosing `Loop` or `Scope` with this label, giving its results.
    Break(Label, Values),
    /// Control never gets here: every path through the last instruction leaves or never ends.
    Unreachable,
}

impl Default for Exit {
    fn default() -> Self {
        Self::Yield(Values::new())
    }
}

impl Exit {
    /// The values that it passes on.
    pub fn values(&self) -> &[Value] {
        match self {
            Self::Yield(values) | Self::Break(_, values) => values,
            Self::Unreachable => &[],
        }
    }

    /// Whether it is a `Yield`.
    pub const fn yields(&self) -> bool {
        matches!(self, Self::Yield(_))
    }
}

/// An operation and the values that it defines.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    /// The operation.
    pub op: Op,
    /// Any number for `If`, `Loop` and `Scope`; else at most one.
    pub results: Values,
    /// The user's code that it came from.
    pub loc: Loc,
}

/// The values in an assertion's message: at most [`MAX_FAULT_VALUES`](crate::MAX_FAULT_VALUES), of any
/// types. A device needs them only once the assertion has failed, and may ignore them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FaultValues(pub(crate) Values);

impl Deref for FaultValues {
    type Target = [Value];
    fn deref(&self) -> &[Value] {
        &self.0
    }
}

/// Adds nothing if there are none. Stored tuning results are keyed by a kernel's hash.
impl Hash for FaultValues {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if !self.is_empty() {
            self.0.hash(state);
        }
    }
}

/// An operation. An `index` is a `Usize` that counts in units of the type accessed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Op {
    /// Computes its result.
    Pure(Expr),
    /// Starts the life of a local array.
    Declare(Memory),
    /// Reads its result.
    Load { memory: Memory, index: Value },
    /// A barrier, then one read whose result every unit of the cube gets, before any unit goes
    /// on. It stands in for a plain or `atomic` load of written memory that steers a barrier.
    CubeLoad {
        memory: Memory,
        index: Value,
        atomic: bool,
    },
    /// Writes `value`.
    Store {
        memory: Memory,
        index: Value,
        value: Value,
    },
    /// Accesses a buffer or a shared array atomically.
    Atomic {
        memory: Memory,
        index: Value,
        op: AtomicOp,
    },
    /// Faults, with both as its details, unless `index < len`.
    CheckIndex {
        site: Site,
        index: Value,
        len: Value,
    },
    /// Faults, with these `Usize` details and these values, unless `cond` is true.
    Require {
        site: Site,
        cond: Value,
        details: [Value; 2],
        values: FaultValues,
    },
    /// Waits for every unit of the cube, and orders their accesses to shared memory and buffers.
    Barrier,
    /// Exchanges values within a plane.
    Plane(PlaneOp),
    /// Writes a line to standard output, on devices that can.
    Print { format: FormatId, args: Values },
    /// Runs one of two regions.
    If {
        label: Label,
        cond: Value,
        then: Box<Region>,
        otherwise: Box<Region>,
    },
    /// Runs `body` until a break leaves it; `params` are `inits` in the first round.
    Loop {
        label: Label,
        params: Values,
        inits: Values,
        body: Box<Region>,
    },
    /// Runs `body` once; a break leaves it early.
    Scope { label: Label, body: Box<Region> },
    /// Works on matrices that a plane holds.
    Fragment(FragmentOp),
    /// Starts or awaits copies to shared memory.
    Copy(CopyOp),
}

impl Op {
    /// The label of an `If`, `Loop` or `Scope`.
    pub const fn label(&self) -> Option<Label> {
        match self {
            Self::If { label, .. } | Self::Loop { label, .. } | Self::Scope { label, .. } => {
                Some(*label)
            }
            _ => None,
        }
    }

    /// The regions directly inside it.
    pub fn regions(&self) -> impl DoubleEndedIterator<Item = &Region> {
        let regions = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(&**then), Some(&**otherwise)],
            Self::Loop { body, .. } | Self::Scope { body, .. } => [Some(&**body), None],
            _ => [None, None],
        };
        regions.into_iter().flatten()
    }

    /// The regions directly inside it.
    #[doc(hidden)]
    pub fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        let regions = match self {
            Self::If {
                then, otherwise, ..
            } => [Some(&mut **then), Some(&mut **otherwise)],
            Self::Loop { body, .. } | Self::Scope { body, .. } => [Some(&mut **body), None],
            _ => [None, None],
        };
        regions.into_iter().flatten()
    }

    /// The values that it reads, not counting what its regions read.
    pub fn operands(&self) -> Values {
        match self {
            Self::If { cond, .. } => Values::from_slice(&[*cond]),
            Self::Loop { inits, .. } => inits.clone(),
            Self::Scope { .. } => Values::new(),
            _ => {
                let mut all = Values::new();
                self.clone().map_operands(|value| {
                    all.push(value);
                    value
                });
                all
            }
        }
    }

    /// Replaces the values that it reads, but not those that its regions read.
    pub(crate) fn map_operands(&mut self, mut f: impl FnMut(Value) -> Value) {
        let mut each = |value: &mut Value| *value = f(*value);
        match self {
            Self::Pure(expr) => *expr = expr.map(f),
            Self::Declare(_) | Self::Barrier | Self::Scope { .. } => {}
            Self::Load { index, .. } | Self::CubeLoad { index, .. } => each(index),
            Self::Store { index, value, .. } => [index, value].into_iter().for_each(each),
            Self::Atomic { index, op, .. } => {
                each(index);
                match op {
                    AtomicOp::Load => {}
                    AtomicOp::Store(v) | AtomicOp::Swap(v) | AtomicOp::Update(_, v) => each(v),
                    AtomicOp::CompareExchange { expected, new } => {
                        [expected, new].into_iter().for_each(each);
                    }
                }
            }
            Self::CheckIndex { index, len, .. } => [index, len].into_iter().for_each(each),
            Self::Require {
                cond,
                details: [a, b],
                values,
                ..
            } => [cond, a, b].into_iter().chain(&mut values.0).for_each(each),
            Self::Plane(PlaneOp::Shuffle { value, lane }) => {
                [value, lane].into_iter().for_each(each);
            }
            Self::Plane(
                PlaneOp::Reduce(_, value)
                | PlaneOp::InclusiveScan(_, value)
                | PlaneOp::ExclusiveScan(_, value)
                | PlaneOp::Ballot(value),
            ) => each(value),
            Self::If { cond, .. } => each(cond),
            Self::Fragment(op) => op.values_mut().into_iter().flatten().for_each(each),
            Self::Copy(CopyOp::Start {
                to_index,
                from_index,
                ..
            }) => {
                [to_index, from_index].into_iter().for_each(each);
            }
            Self::Copy(CopyOp::Commit | CopyOp::Wait(_)) => {}
            Self::Print { args: values, .. } | Self::Loop { inits: values, .. } => {
                values.iter_mut().for_each(each);
            }
        }
    }

    /// The memory and index of the one number that it accesses, and how.
    pub const fn access(&self) -> Option<(Memory, Value, Access)> {
        let (memory, index, reads, writes, atomic) = match *self {
            Self::Load { memory, index } => (memory, index, true, false, false),
            Self::CubeLoad {
                memory,
                index,
                atomic,
            } => (memory, index, true, false, atomic),
            Self::Store { memory, index, .. } => (memory, index, false, true, false),
            Self::Atomic { memory, index, op } => {
                let reads = !matches!(op, AtomicOp::Store(_));
                (memory, index, reads, !matches!(op, AtomicOp::Load), true)
            }
            _ => return None,
        };
        Some((
            memory,
            index,
            Access {
                reads,
                writes,
                atomic,
            },
        ))
    }

    /// Every memory that it reads or writes, and how. One that it writes comes first.
    pub fn touched(&self) -> impl Iterator<Item = (Memory, Access)> + use<> {
        let all = match self {
            Self::Fragment(op) => op.touched(),
            Self::Copy(op) => op.touched(),
            _ => [
                self.access().map(|(memory, _, how)| (memory, how)),
                None,
                None,
            ],
        };
        all.into_iter().flatten()
    }

    /// Whether every unit of the cube must reach it together.
    pub const fn is_barrier(&self) -> bool {
        matches!(self, Self::Barrier | Self::CubeLoad { .. })
    }
}

impl Region {
    /// Every instruction at any depth, each before those inside it. Does not recurse.
    pub fn walk(&self) -> impl Iterator<Item = &Inst> {
        let mut pending = vec![self.insts.iter()];
        core::iter::from_fn(move || {
            loop {
                if let Some(inst) = pending.last_mut()?.next() {
                    pending.extend(inst.op.regions().rev().map(|region| region.insts.iter()));
                    return Some(inst);
                }
                pending.pop();
            }
        })
    }

    /// Calls `visit` on this region and then on those that are inside it afterwards.
    #[doc(hidden)]
    pub fn for_each_region_mut(&mut self, mut visit: impl FnMut(&mut Self)) {
        let mut pending = vec![self];
        while let Some(region) = pending.pop() {
            visit(region);
            pending.extend(
                region
                    .insts
                    .iter_mut()
                    .flat_map(|inst| inst.op.regions_mut()),
            );
        }
    }

    /// Levels of regions inside this one.
    pub fn depth(&self) -> usize {
        let (mut deepest, mut pending) = (0, vec![(self, 0)]);
        while let Some((region, depth)) = pending.pop() {
            deepest = deepest.max(depth);
            let inner = region.insts.iter().flat_map(|inst| inst.op.regions());
            pending.extend(inner.map(|region| (region, depth + 1)));
        }
        deepest
    }
}
