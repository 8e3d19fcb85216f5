//! The steps of a proof. Each computes one range from those before it.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{Axis, BinaryOp, Expr, Kernel, Ty};
use smallvec::SmallVec;

use crate::ranges::{Range, gcd};

/// What is known about a launch before it runs.
pub(super) trait Facts {
    fn cubes(&self, axis: Axis) -> Range;
    fn scalar(&self, number: u32, ty: Ty) -> Range;
    fn bytes(&self, binding: u32) -> Range;
}

/// The place of a [`Node`] in its list. Operands come before their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeId(pub(super) u32);

impl NodeId {
    pub(super) const fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) rule: Rule,
    pub(super) ty: Ty,
    pub(super) operands: SmallVec<[NodeId; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Fixed {
        range: Range,
        /// Whether it is only the width of some loaded number.
        is_data: bool,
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
    /// Both operands cover the value, and the second knows its factor.
    Both,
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
    /// How often a loop can start, if each round but the last ends with a counter in the first operand
    /// and moves it by the second.
    Rounds(BinaryOp),
    /// The lesser of two counts of rounds.
    Fewer,
    /// The rounds of a loop, with the second operand in each of them and the third before it.
    Nested,
}

impl Node {
    pub(super) fn evaluate(&self, kernel: &Kernel, facts: &impl Facts, ranges: &[Range]) -> Range {
        let ty = self.ty;
        let operand = |at: usize| ranges[self.operands[at].index()];
        let natural = || (0..self.operands.len()).all(|at| operand(at).is_natural(ty));
        let ordered =
            |a: Range, b: Range, gap| Interval::ordered(a.interval(), b.interval(), gap, ty);
        match self.rule {
            Rule::Fixed { range, .. } => range,
            Rule::CubePos(axis) => Range::below(facts.cubes(axis).hi),
            Rule::CubeCount(axis) => facts.cubes(axis),
            Rule::Scalar(number) => facts.scalar(number, ty),
            Rule::Len {
                binding,
                element_bytes,
            } => {
                let (bytes, each) = (facts.bytes(binding), u64::from(element_bytes));
                Range::between(bytes.lo / each, bytes.hi / each)
            }
            Rule::Apply(expr) => Range::of(kernel, expr, ty, operand),
            Rule::Either => operand(0).join(operand(1)),
            Rule::Both => operand(1).within(operand(0).interval()),
            Rule::Below { gap } => operand(0).within(ordered(operand(0), operand(1), gap)[0]),
            Rule::Above { gap } => operand(0).within(ordered(operand(1), operand(0), gap)[1]),
            Rule::Rising { gap } if natural() => rising(
                ty,
                operand(0),
                operand(1),
                operand(2).hi.saturating_sub(gap),
            ),
            Rule::Falling if natural() => Range::between(0, operand(0).hi),
            Rule::Rising { .. } | Rule::Falling => Range::all(ty),
            Rule::Rounds(op) => {
                Range::exactly(rounds(op, ty, operand(0), operand(1)).unwrap_or(u64::MAX))
            }
            Rule::Fewer => Range::exactly(operand(0).hi.min(operand(1).hi)),
            Rule::Nested => {
                let all = (operand(0).hi).saturating_mul(operand(1).hi.saturating_add(1));
                Range::exactly(all.saturating_add(operand(2).hi))
            }
        }
    }
}

/// The values of a counter that are at most `top`.
fn rising(ty: Ty, init: Range, step: Range, top: u64) -> Range {
    let most = Interval::natural(ty).hi;
    let wraps = top.checked_add(step.hi).is_none_or(|next| next > most);
    let hi = match (init.single(), step.single()) {
        _ if wraps && ty.is_signed() => return Range::all(ty),
        _ if wraps => return Range::between(0, top),
        (Some(first), Some(step @ 2..)) if first <= top => top - (top - first) % step,
        _ => top,
    };
    let factor = gcd(init.factor, step.factor);
    Range {
        factor,
        ..Range::all(ty)
    }
    .within(Interval { lo: init.lo, hi })
}

fn rounds(op: BinaryOp, ty: Ty, now: Range, step: Range) -> Option<u64> {
    let strides = || Some((now.hi - now.lo).checked_div(step.lo)?.saturating_add(2));
    let shrinks = |least| {
        let is_small = step.lo >= least && step.hi < ty.bits().into();
        (is_small && now.lo > 0 && now.is_natural(ty)).then_some(u64::from(ty.bits()) + 1)
    };
    match op {
        BinaryOp::Add if step.hi <= ty.mask() - now.hi => strides(),
        BinaryOp::Sub if step.hi <= now.lo => strides(),
        BinaryOp::Shr => shrinks(1),
        BinaryOp::Div => shrinks(2),
        _ => None,
    }
}
