//! Proves, for one launch, that checks cannot fail and that `usize` values fit in 32 bits.
//!
//! Most indices are arithmetic on positions, scalars and lengths, all of which the host knows when
//! it launches. So a kernel is compiled twice: a *general* entry makes every check, and a *proven*
//! entry takes a set of goals for granted. A [`Proof`] is the interval arithmetic that decides, in
//! well under a microsecond, whether those goals hold.
//!
//! Soundness rests on one rule: a [`Node`] covers every value that the unit can hold at the place
//! for which the node was made, in any round of any loop. Which goals are worth having is only a
//! guess, and a wrong guess costs only speed.

mod derive;

use gridlane_ir::analysis::Interval;
use gridlane_ir::{Axis, BinaryOp, CompareOp, Expr, Kernel, Ty, UnaryOp};
use smallvec::SmallVec;

pub(crate) use derive::derive;

/// What the proven entry takes for granted. The default takes nothing.
#[derive(Default)]
pub(crate) struct Granted {
    /// By site.
    passing: Vec<bool>,
    /// By value.
    narrow: Vec<bool>,
}

impl Granted {
    pub(crate) fn passes(&self, site: gridlane_ir::Site) -> bool {
        self.passing.get(site.index()) == Some(&true)
    }

    pub(crate) fn is_narrow(&self, value: gridlane_ir::Value) -> bool {
        self.narrow.get(value.index()) == Some(&true)
    }
}

/// What is known about a launch before it runs.
pub(crate) trait Facts {
    fn cubes(&self, axis: Axis) -> u64;
    fn scalar(&self, number: u32) -> u64;
    fn len(&self, binding: u32, element_bytes: u32) -> u64;
}

/// The place of a [`Node`] in its list. Operands come before their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct NodeId(u32);

impl NodeId {
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// How to compute one range from those of its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Node {
    rule: Rule,
    ty: Ty,
    operands: SmallVec<[NodeId; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Fixed {
        lo: u64,
        hi: u64,
    },
    CubePos(Axis),
    CubeCount(Axis),
    Scalar(u32),
    Len {
        binding: u32,
        element_bytes: u32,
    },
    /// The operands are those of the expression, in order.
    Apply(Expr),
    /// One operand or the other.
    Either,
    /// The first operand, where it is at least `gap` below the second.
    Below {
        gap: u64,
    },
    /// The first operand, where it is at least `gap` above the second.
    Above {
        gap: u64,
    },
    /// Starts as the first operand and grows by the second, for as long as it is at least `gap`
    /// below the third.
    Rising {
        gap: u64,
    },
    /// Starts as the operand and only shrinks towards zero.
    Falling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Goal {
    Less(NodeId, NodeId),
    True(NodeId),
    Narrow(NodeId),
}

impl Goal {
    fn holds(self, ranges: &[Interval]) -> bool {
        match self {
            Self::Less(index, len) => ranges[index.index()].hi < ranges[len.index()].lo,
            Self::True(cond) => ranges[cond.index()].lo == 1,
            Self::Narrow(value) => ranges[value.index()].hi <= u32::MAX.into(),
        }
    }
}

/// Decides whether a launch meets the goals of a [`Granted`].
#[derive(Default)]
pub(crate) struct Proof {
    nodes: Vec<Node>,
    goals: Vec<Goal>,
}

impl Proof {
    pub(crate) fn is_empty(&self) -> bool {
        self.goals.is_empty()
    }

    /// `ranges` is only scratch, so that a launch allocates nothing.
    pub(crate) fn holds(
        &self,
        kernel: &Kernel,
        facts: &impl Facts,
        ranges: &mut Vec<Interval>,
    ) -> bool {
        ranges.clear();
        for node in &self.nodes {
            ranges.push(node.evaluate(kernel, facts, ranges));
        }
        self.goals.iter().all(|goal| goal.holds(ranges))
    }
}

/// Bounds that cross belong to code that never runs, for which any range is right.
fn between(lo: u64, hi: u64) -> Interval {
    Interval { lo: lo.min(hi), hi }
}

impl Node {
    fn evaluate(&self, kernel: &Kernel, facts: &impl Facts, ranges: &[Interval]) -> Interval {
        let ty = self.ty;
        let operand = |at: usize| ranges[self.operands[at].index()];
        let natural = || (0..self.operands.len()).all(|at| operand(at).is_natural(ty));
        let most = Interval::natural(ty).hi;
        match self.rule {
            Rule::Fixed { lo, hi } => Interval { lo, hi },
            Rule::CubePos(axis) => between(0, facts.cubes(axis).saturating_sub(1)),
            Rule::CubeCount(axis) => Interval::exactly(facts.cubes(axis)),
            Rule::Scalar(number) => Interval::exactly(facts.scalar(number) & ty.mask()),
            Rule::Len {
                binding,
                element_bytes,
            } => Interval::exactly(facts.len(binding, element_bytes)),
            Rule::Apply(expr) => apply(kernel, expr, ty, operand),
            Rule::Either => between(
                operand(0).lo.min(operand(1).lo),
                operand(0).hi.max(operand(1).hi),
            ),
            Rule::Below { gap } if natural() => between(
                operand(0).lo,
                operand(0).hi.min(operand(1).hi.saturating_sub(gap)),
            ),
            Rule::Above { gap } if operand(1).is_natural(ty) => between(
                operand(0).lo.max(operand(1).lo.saturating_add(gap)),
                operand(0).hi.min(most),
            ),
            Rule::Below { .. } | Rule::Above { .. } => operand(0),
            Rule::Rising { gap } if natural() => {
                let (init, step, top) = (operand(0), operand(1), operand(2).hi.saturating_sub(gap));
                let wraps = top.checked_add(step.hi).is_none_or(|next| next > most);
                match (init.single(), step.single()) {
                    _ if wraps && ty.is_signed() => Interval::all(ty),
                    _ if wraps => between(0, top),
                    (Some(first), Some(step @ 2..)) if first <= top => {
                        between(first, top - (top - first) % step)
                    }
                    _ => between(init.lo, top),
                }
            }
            Rule::Falling if natural() => between(0, operand(0).hi),
            Rule::Rising { .. } | Rule::Falling => Interval::all(ty),
        }
    }
}

/// [`Interval::of`], with the logic that the conditions of checks need.
fn apply(kernel: &Kernel, expr: Expr, ty: Ty, operand: impl Fn(usize) -> Interval) -> Interval {
    let both = |pick: fn(u64, u64) -> u64| {
        between(
            pick(operand(0).lo, operand(1).lo),
            pick(operand(0).hi, operand(1).hi),
        )
    };
    let apart = || operand(0).hi < operand(1).lo || operand(1).hi < operand(0).lo;
    match expr {
        Expr::Binary(BinaryOp::And, ..) if ty == Ty::Bool => both(u64::min),
        Expr::Binary(BinaryOp::Or, ..) if ty == Ty::Bool => both(u64::max),
        Expr::Unary(UnaryOp::Not, _) if ty == Ty::Bool => {
            between(1 - operand(0).hi, 1 - operand(0).lo)
        }
        Expr::Compare(CompareOp::Ne, a, _) if kernel.ty(a).is_int() && apart() => {
            Interval::exactly(1)
        }
        _ => {
            let values: SmallVec<[_; 3]> = expr.operands().collect();
            Interval::of(kernel, expr, ty, |value| {
                let at = values.iter().position(|&known| known == value);
                at.map_or(Interval::all(kernel.ty(value)), &operand)
            })
        }
    }
}
