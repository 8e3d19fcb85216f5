//! What each integer operation makes of its operands' patterns.

use gridlane_ir::analysis::{Interval, evaluate};
use gridlane_ir::{BinaryOp, Expr, Ty, UnaryOp, Value};
use smallvec::SmallVec;

use super::low::{Low, ones};
use super::{MOST_BOUNDED, Pattern, Shape, Solver, hull};

/// How far the condition of a select is taken apart at `&&`, `||` and `!`.
const CONDITION_LEVELS: u32 = 3;

/// Something about a plane that scalar code can find out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Test {
    /// The value does not wrap between its lanes.
    InOrder(Value),
    /// Nor is any of them negative.
    Natural(Value),
    /// The bits of the base under `mask` are `bits`.
    Bits { of: Value, mask: u64, bits: u64 },
    /// No lane of the first is above any of the second.
    AtMost(Value, Value),
    /// `Shr`, `Div`, `Rem` or `And` by the second finds all lanes of the first in one block.
    OneBlock(BinaryOp, Value, Value),
    /// A condition has this truth in all lanes or, for `None`, either truth.
    Agreed(Value, Option<bool>),
}

pub(super) type Tests = SmallVec<[Test; 1]>;

pub(super) struct Outcome {
    pub(super) pattern: Pattern,
    pub(super) tests: Tests,
    /// Set if the result is just one of the operands.
    pub(super) low: Option<Low>,
}

impl Outcome {
    fn new(pattern: Pattern, tests: impl IntoIterator<Item = Test>) -> Self {
        let (tests, low) = (tests.into_iter().collect(), None);
        Self {
            pattern,
            tests,
            low,
        }
    }

    fn same_as(operand: Operand, test: Test) -> Self {
        Self {
            low: Some(operand.low),
            ..Self::new(operand.pattern, [test])
        }
    }
}

#[derive(Clone, Copy)]
struct Operand {
    value: Value,
    pattern: Pattern,
    low: Low,
}

impl Operand {
    fn of(value: Value, shape: Shape) -> Option<Self> {
        let (pattern, low) = (shape.pattern()?, shape.low());
        Some(Self {
            value,
            pattern,
            low,
        })
    }

    const fn is_bounded(self) -> bool {
        matches!(self.pattern, Pattern::Bounded(_))
    }

    /// Makes sure of its lowest `count` bits, which must at least be hoped for.
    fn vouch_for(self, count: u32) -> Option<Test> {
        (count > self.low.known).then_some(Test::Bits {
            of: self.value,
            mask: ones(count),
            bits: self.low.bits & ones(count),
        })
    }
}

/// Whether a value in this range cannot wrap around between the lanes of existing units, if no two
/// neighbouring lanes differ by more than `step`.
pub(crate) fn cannot_wrap(range: Interval, ty: Ty, step: u64) -> bool {
    let room = (range.hi - range.lo).checked_add(step);
    step == 0 || range.is_natural(ty) && room.is_some_and(|room| room <= ty.mask())
}

impl Solver<'_> {
    pub(super) fn outcome(
        &mut self,
        expr: Expr,
        ty: Ty,
        shape: &dyn Fn(Value) -> Shape,
    ) -> Option<Outcome> {
        let operand = |value| Operand::of(value, shape(value));
        match expr {
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not, a) => self.scaled(operand(a)?, -1, ty),
            Expr::Unary(UnaryOp::Abs, a) => {
                let a = operand(a).filter(|a| !a.is_bounded())?;
                Some(Outcome::same_as(a, Test::Natural(a.value)))
            }
            Expr::Cast(a) | Expr::Bitcast(a) if self.kernel.ty(a).is_int() => {
                let (a, widens) = (operand(a)?, ty.bits() > self.kernel.ty(a).bits());
                let pattern = self.scaled(a, 1, ty)?.pattern;
                let may_wrap = widens && !self.is_in_order(a);
                Some(Outcome::new(
                    pattern,
                    may_wrap.then_some(Test::InOrder(a.value)),
                ))
            }
            Expr::Select(cond, a, b) => self.select(cond, [a, b].map(operand), shape),
            Expr::Binary(op, a, b) => {
                let (a, b) = (operand(a)?, operand(b)?);
                (self.evaluated(expr, ty, [a, b])).or_else(|| self.binary(op, ty, a, b))
            }
            _ => None,
        }
    }

    fn scaled(&mut self, a: Operand, factor: i64, ty: Ty) -> Option<Outcome> {
        let pattern = (self.patterns).combined((a.pattern, factor), (Pattern::SAME, 0), ty)?;
        Some(Outcome::new(pattern, []))
    }

    /// Each lane of a value, with all but the lowest `count` bits of its base taken as zeros.
    fn within(&self, a: Operand, count: u32) -> impl Iterator<Item = i64> + Clone {
        let first = (a.low.bits & ones(count)) as i64;
        (self.patterns.lanes(a.pattern)).map(move |(offset, _)| first.wrapping_add(offset))
    }

    /// The fewest low bits, of at most `most`, in which the lanes differ.
    fn differing_bits(&self, a: Operand, most: u32) -> Option<u32> {
        let (lo, hi) = hull(self.patterns.lanes(a.pattern));
        let holds_all = |&count: &u32| {
            let first = (a.low.bits & ones(count)) as i64;
            first + lo >= 0 && first + hi <= ones(count) as i64
        };
        (0..=most.min(32))
            .find(holds_all)
            .filter(|_| !a.is_bounded())
    }

    fn is_in_order(&self, a: Operand) -> bool {
        let ty = self.kernel.ty(a.value);
        let (lo, hi) = hull(self.patterns.lanes(a.pattern));
        let step = match a.pattern {
            Pattern::Stride(stride) => stride.unsigned_abs(),
            Pattern::Listed(_) => lo.abs_diff(hi),
            Pattern::Bounded(_) => return false,
        };
        cannot_wrap(self.ranges[a.value.index()], ty, step)
            || (self.differing_bits(a, a.low.known.min(ty.bits() - 1))).is_some()
    }

    fn select(
        &self,
        cond: Value,
        arms: [Option<Operand>; 2],
        shape: &dyn Fn(Value) -> Shape,
    ) -> Option<Outcome> {
        let [a, b] = arms.map(|arm| arm.filter(|arm| !arm.is_bounded()));
        let (a, b) = (a?, b?);
        if shape(cond).is_uniform() {
            return (a.pattern == b.pattern).then(|| Outcome::new(a.pattern, []));
        } else if !self.is_testable(cond, CONDITION_LEVELS, shape) {
            return None;
        }
        // The other arm is for the edges: a clamp, a wrap or a mirror.
        let rises = |arm: Operand| matches!(arm.pattern, Pattern::Stride(1..));
        match (rises(a), rises(b)) {
            (true, true) if a.pattern == b.pattern => {
                Some(Outcome::new(a.pattern, [Test::Agreed(cond, None)]))
            }
            (true, false) => Some(Outcome::same_as(a, Test::Agreed(cond, Some(true)))),
            (false, true) => Some(Outcome::same_as(b, Test::Agreed(cond, Some(false)))),
            _ => None,
        }
    }

    /// Whether a condition is mostly the same across a plane, and scalars can tell.
    fn is_testable(&self, cond: Value, levels: u32, shape: &dyn Fn(Value) -> Shape) -> bool {
        let expr = self.definitions.expr(cond).filter(|_| levels > 0);
        match expr {
            _ if shape(cond).is_uniform() => true,
            Some(Expr::Compare(_, a, b)) => {
                self.kernel.ty(a).is_int() && [a, b].iter().all(|&it| shape(it).stride().is_some())
            }
            Some(expr @ (Expr::Unary(..) | Expr::Binary(BinaryOp::And | BinaryOp::Or, ..))) => {
                (expr.operands()).all(|part| self.is_testable(part, levels - 1, shape))
            }
            _ => false,
        }
    }

    /// If every lane of both operands is a constant, so is every lane of the result.
    fn evaluated(&mut self, expr: Expr, ty: Ty, [a, b]: [Operand; 2]) -> Option<Outcome> {
        if [a, b]
            .iter()
            .any(|it| it.low.known < ty.bits() || it.is_bounded())
        {
            return None;
        }
        let lane = |(x, y): (i64, i64)| {
            let bits = |value| Some(if value == a.value { x } else { y } as u64 & ty.mask());
            evaluate(expr, ty, |_| ty, bits).map(|bits| bits as i64)
        };
        let lanes = self.within(a, 64).zip(self.within(b, 64)).map(lane);
        let lanes: Vec<i64> = lanes.collect::<Option<_>>()?;
        Some(Outcome::new(
            self.patterns.listed(lanes.into_iter(), ty)?,
            [],
        ))
    }

    fn binary(&mut self, op: BinaryOp, ty: Ty, a: Operand, b: Operand) -> Option<Outcome> {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let constant = self.kernel.as_const(b.value);
        let amount = constant.map(|bits| (bits % u64::from(ty.bits())) as u32);
        let is_line = matches!(a.pattern, Pattern::Stride(_));
        let is_exactly = |bits| Test::Bits {
            of: b.value,
            mask: ty.mask(),
            bits,
        };
        match (op, constant) {
            _ if [a.pattern, b.pattern] == [Pattern::SAME; 2] => {
                Some(Outcome::new(Pattern::SAME, []))
            }
            (Add | Sub, _) => {
                let sign = if op == Add { 1 } else { -1 };
                let pattern = (self.patterns).combined((a.pattern, 1), (b.pattern, sign), ty)?;
                Some(Outcome::new(pattern, []))
            }
            (Mul, Some(factor)) => self.scaled(a, ty.sign_extend(factor), ty),
            (Shl, Some(_)) => self.scaled(a, 1 << amount?, ty),
            (Mul | And | Or | Xor | Min | Max, _) if a.pattern == Pattern::SAME => {
                self.binary(op, ty, b, a)
            }
            (And | Or | Xor, _) => self.bitwise(op, ty, a, b),
            _ if b.pattern != Pattern::SAME => None,
            (Shr, Some(_)) => self.divided(op, ty, a, b, 1 << amount?),
            (Div | Rem, Some(divisor)) => self.divided(op, ty, a, b, divisor),
            _ if !is_line => None,
            // A stride that is known only at run time is most often 1, and a clamp most often idle.
            (Mul, _) => Some(Outcome::new(a.pattern, [is_exactly(1)])),
            (Shl, _) => Some(Outcome::new(a.pattern, [is_exactly(0)])),
            (Min, _) => Some(Outcome::same_as(a, Test::AtMost(a.value, b.value))),
            (Max, _) => Some(Outcome::same_as(a, Test::AtMost(b.value, a.value))),
            (Div | Rem, _) => self.in_one_block(op, a, b, u64::MAX),
            (Shr, _) => None,
        }
    }

    /// The guess that a plane lies within one block, if blocks are long enough for it to be good.
    fn in_one_block(&self, op: BinaryOp, a: Operand, b: Operand, block: u64) -> Option<Outcome> {
        let Pattern::Stride(stride @ 1..) = a.pattern else {
            return None;
        };
        let span = stride.unsigned_abs() * u64::from(self.layout.width - 1);
        let pattern = match op {
            BinaryOp::Shr | BinaryOp::Div => Pattern::SAME,
            _ => a.pattern,
        };
        (block / 3 > span).then(|| Outcome::new(pattern, [Test::OneBlock(op, a.value, b.value)]))
    }

    fn bitwise(&mut self, op: BinaryOp, ty: Ty, a: Operand, b: Operand) -> Option<Outcome> {
        if let Some(exact) = self.bit_by_bit(op, ty, [a, b], |low| low.known) {
            return Some(exact);
        } else if b.pattern != Pattern::SAME {
            return None;
        }
        let constant = self.kernel.as_const(b.value);
        if op == BinaryOp::And {
            let block = constant.map_or(u64::MAX, |mask| mask & !mask.wrapping_add(1));
            let length = constant.and_then(|mask| mask.checked_add(1));
            return (self.in_one_block(op, a, b, block))
                .or_else(|| self.bit_by_bit(op, ty, [a, b], |low| low.hoped))
                .or_else(|| self.phased(false, ty, a, length.filter(|it| it.is_power_of_two())?))
                .map(Self::never_negative);
        }
        // A gap or a flag that is known only at run time is most often wider than a plane.
        match self.differing_bits(a, a.low.known) {
            Some(count) if matches!(a.pattern, Pattern::Stride(1..)) => {
                let (of, mask) = (b.value, ones(count));
                Some(Outcome::new(a.pattern, [Test::Bits { of, mask, bits: 0 }]))
            }
            _ => self.bit_by_bit(op, ty, [a, b], |low| low.hoped),
        }
    }

    /// A mask takes the same bits whether or not its operand wraps or is negative.
    fn never_negative(mut outcome: Outcome) -> Outcome {
        (outcome.tests).retain(|test| !matches!(test, Test::Natural(_)));
        outcome
    }

    /// A bitwise operation that does the same to all lanes above some low bits, which are `sure`.
    fn bit_by_bit(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        [a, b]: [Operand; 2],
        sure: fn(Low) -> u32,
    ) -> Option<Outcome> {
        let most = sure(a.low).min(sure(b.low));
        let fits = |count| [a, b].iter().all(|&it| self.is_confined(it, count));
        let confined = (0..=most.min(32)).find(|&count| fits(count));
        // Above these a constant is all zeros or all ones, so carries into those bits do no harm.
        let constant = self.kernel.as_const(b.value).map(|it| ty.sign_extend(it));
        let mixed = constant.map(|bits| 64 - (bits ^ bits >> 63).leading_zeros());
        let count = confined.or(mixed.filter(|&count| count <= most.min(32) && !a.is_bounded()))?;
        let lanes = self.within(a, count).zip(self.within(b, count));
        let lanes = lanes.map(|(x, y)| match (op, constant.unwrap_or(y)) {
            (BinaryOp::And, y) => x & y,
            (BinaryOp::Or, y) => x | y,
            (_, y) => x ^ y,
        });
        let pattern = (self.patterns).listed(lanes.collect::<Vec<_>>().into_iter(), ty)?;
        let tests = [a, b].map(|operand| operand.vouch_for(count));
        Some(Outcome::new(pattern, tests.into_iter().flatten()))
    }

    /// Whether the lanes differ only in their lowest `count` bits, if those of the base are as hoped.
    fn is_confined(&self, a: Operand, count: u32) -> bool {
        !a.is_bounded() && (self.within(a, count)).all(|lane| lane as u64 <= ones(count))
    }

    /// `Shr`, `Div` or `Rem` by a constant, which is or amounts to `divisor`.
    fn divided(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        a: Operand,
        b: Operand,
        divisor: u64,
    ) -> Option<Outcome> {
        if !(1..=Interval::natural(ty).hi.min(1 << 62)).contains(&divisor) {
            return None;
        }
        let is_quotient = op != BinaryOp::Rem;
        let needs_sign = op != BinaryOp::Shr && !self.is_natural(a.value);
        let wraps_alike = !is_quotient && divisor.is_power_of_two();
        let order = match needs_sign {
            true => Some(Test::Natural(a.value)),
            false => (!wraps_alike && !self.is_in_order(a)).then_some(Test::InOrder(a.value)),
        };
        let by_lanes = |this: &mut Self, count: u32| {
            let part = |lane: i64| match is_quotient {
                true => lane.div_euclid(divisor as i64),
                false => lane.rem_euclid(divisor as i64),
            };
            let lanes: Vec<i64> = this.within(a, count).map(part).collect();
            let pattern = this.patterns.listed(lanes.into_iter(), ty)?;
            Some(Outcome::new(
                pattern,
                order.into_iter().chain(a.vouch_for(count)),
            ))
        };
        // How many low bits of the base decide where each lane falls.
        let deciding = |this: &Self, sure: u32| match a.is_bounded() {
            true => None,
            _ if this.within(a, 0).all(|lane| lane % divisor as i64 == 0) => Some(0),
            _ if !divisor.is_power_of_two() => None,
            _ if divisor.ilog2() <= sure => Some(divisor.ilog2()),
            _ => this.differing_bits(a, sure),
        };
        if let Some(count) = deciding(self, a.low.known) {
            return by_lanes(self, count);
        }
        (self.in_one_block(op, a, b, divisor))
            .or_else(|| deciding(self, a.low.hoped).and_then(|count| by_lanes(self, count)))
            .or_else(|| self.phased(is_quotient, ty, a, divisor))
    }

    /// A quotient or a remainder whose offsets depend on where in a block the base falls.
    fn phased(&mut self, is_quotient: bool, ty: Ty, a: Operand, divisor: u64) -> Option<Outcome> {
        let (lo, hi) = hull(self.patterns.lanes(a.pattern));
        if lo < -MOST_BOUNDED || hi > MOST_BOUNDED || divisor > MOST_BOUNDED as u64 {
            return None;
        }
        let divisor = divisor as i64;
        let lanes = self
            .patterns
            .lanes(a.pattern)
            .map(|(lo, hi)| match is_quotient {
                true => (
                    lo.div_euclid(divisor),
                    (hi + divisor - 1).div_euclid(divisor),
                ),
                false => (0, divisor - 1),
            });
        let pattern = self.patterns.bounded(lanes.collect(), ty)?;
        Some(Outcome::new(pattern, [Test::Natural(a.value)]))
    }
}
