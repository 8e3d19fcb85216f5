//! Bounds a kernel's integers, given the sizes of one launch or of any.
//!
//! The bounds hold for units that have not faulted, which are the only ones that write memory.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{
    BinaryOp, Builtin, CompareOp, Exit, Expr, Inst, Kernel, Label, Op, Region, Site, Space, Ty,
    UnaryOp, Value,
};
use smallvec::SmallVec;

use super::{Risks, is_long};

/// How many definitions are looked through, to use or to apply what a condition says.
const LOOK_THROUGH: u32 = 6;
/// After this many instructions, loops are no longer iterated to find bounds for their variables.
const PATIENCE: u32 = 100_000;
/// Safely below the 65,535 rounds that Debian 12's lavapipe gives all of a unit's loops.
const FEW_ROUNDS: u64 = 60_000;

/// What the host knows of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Sizes<'a> {
    pub cubes: [u32; 3],
    pub buffer_bytes: &'a [u64],
    pub scalars: &'a [u64],
    pub has_offsets: bool,
}

/// The risks of the launch with these sizes or, with none, of every launch.
pub(crate) fn assess(kernel: &Kernel, plane_dim: u32, sizes: Option<Sizes>) -> Risks {
    let start = |value| {
        kernel
            .as_const(value)
            .map_or(Range::all(kernel.ty(value)), Range::exactly)
    };
    let mut analysis = Analysis {
        kernel,
        plane_dim: plane_dim.into(),
        sizes,
        ranges: kernel.values().map(start).collect(),
        definitions: vec![None; kernel.values().len()],
        undo: Vec::new(),
        leaving: vec![None; kernel.label_count()],
        steps: 0,
        rounds: 0,
        settled: true,
        risks: Risks::none(kernel),
    };
    analysis.region(&kernel.body, None);
    // A driver that masks lanes gives a round even to a loop that no unit enters.
    let is_loop = |inst: &&Inst| matches!(inst.op, Op::Loop { .. } | Op::Scope { .. });
    let loops = kernel.body.walk().filter(is_loop).count() as u64;
    analysis.risks.long_loops =
        analysis.rounds.saturating_add(1).saturating_mul(loops) > FEW_ROUNDS;
    analysis.risks.offsets = sizes.is_none_or(|sizes| sizes.has_offsets);
    analysis.risks
}

/// The multiples of `factor` from `lo` to `hi`, as unsigned bits. Zero alone has the factor 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Range {
    lo: u64,
    hi: u64,
    factor: u64,
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

impl Range {
    const fn between(lo: u64, hi: u64) -> Self {
        Self { lo, hi, factor: 1 }
    }

    const fn all(ty: Ty) -> Self {
        Self::between(0, ty.mask())
    }

    const fn exactly(bits: u64) -> Self {
        Self {
            lo: bits,
            hi: bits,
            factor: bits,
        }
    }

    const fn interval(self) -> Interval {
        Interval {
            lo: self.lo,
            hi: self.hi,
        }
    }

    fn join(self, other: Self) -> Self {
        let factor = gcd(self.factor, other.factor);
        Self {
            lo: self.lo.min(other.lo),
            hi: self.hi.max(other.hi),
            factor,
        }
    }

    /// The part from `lo` to `hi`, unless that is empty.
    fn within(self, lo: u64, hi: u64) -> Option<Self> {
        let step = self.factor.max(1);
        let lo = self.lo.max(lo).checked_next_multiple_of(step)?;
        let hi = self.hi.min(hi) / step * step;
        (lo <= hi).then_some(Self { lo, hi, ..self })
    }

    /// A range that holds both, and that can grow only a few more times.
    fn widen(self, next: Self, ty: Ty) -> Self {
        let (joined, natural) = (self.join(next), Interval::natural(ty).hi);
        let hi = match joined.hi {
            hi if hi == self.hi => hi,
            hi if hi <= natural => natural,
            _ => ty.mask(),
        };
        Self {
            lo: if joined.lo < self.lo { 0 } else { self.lo },
            hi,
            ..joined
        }
    }
}

type Ranges = SmallVec<[Range; 4]>;

fn join_all(a: &[Range], b: &[Range]) -> Ranges {
    a.iter().zip(b).map(|(a, b)| a.join(*b)).collect()
}

fn merge(a: Option<Ranges>, b: Option<Ranges>) -> Option<Ranges> {
    match (a, b) {
        (Some(a), Some(b)) => Some(join_all(&a, &b)),
        (a, b) => a.or(b),
    }
}

/// Methods that give an `Option` give `None` where control cannot get any further.
struct Analysis<'a> {
    kernel: &'a Kernel,
    plane_dim: u64,
    sizes: Option<Sizes<'a>>,
    ranges: Vec<Range>,
    definitions: Vec<Option<Expr>>,
    /// What the ranges were before conditions narrowed them.
    undo: Vec<(Value, Range)>,
    /// For each label, what its breaks have passed so far.
    leaving: Vec<Option<Ranges>>,
    steps: u32,
    /// The most rounds that the loops so far have, in one round of the loop around them.
    rounds: u64,
    /// False while the ranges of an enclosing loop's variables are still guesses.
    settled: bool,
    risks: Risks,
}

impl Analysis<'_> {
    fn range(&self, value: Value) -> Range {
        self.ranges[value.index()]
    }

    fn ranges_of(&self, values: &[Value]) -> Ranges {
        values.iter().map(|&value| self.range(value)).collect()
    }

    fn define(&mut self, values: &[Value], ranges: &[Range]) {
        for (&value, &range) in values.iter().zip(ranges) {
            self.ranges[value.index()] = range;
            if self.settled && range.hi > u32::MAX.into() && is_long(self.kernel.ty(value)) {
                self.risks.add_high_bits(value);
            }
        }
    }

    /// What the region yields, given the truth of the condition that leads to it.
    fn region(&mut self, region: &Region, given: Option<(Value, bool)>) -> Option<Ranges> {
        let mark = self.undo.len();
        let yielded = self.run(region, given);
        self.undo_to(mark);
        yielded
    }

    fn undo_to(&mut self, mark: usize) {
        for (value, range) in self.undo.drain(mark..).rev() {
            self.ranges[value.index()] = range;
        }
    }

    fn run(&mut self, region: &Region, given: Option<(Value, bool)>) -> Option<Ranges> {
        if let Some((cond, truth)) = given {
            self.assume(cond, truth, LOOK_THROUGH)?;
        }
        region.insts.iter().try_for_each(|inst| self.inst(inst))?;
        let passed = self.ranges_of(region.exit.values());
        if let Exit::Break(label, _) = region.exit {
            let leaving = &mut self.leaving[label.index()];
            *leaving = merge(leaving.take(), Some(passed));
            return None;
        }
        region.exit.yields().then_some(passed)
    }

    fn inst(&mut self, inst: &Inst) -> Option<()> {
        self.steps = self.steps.saturating_add(1);
        let results = match inst.op {
            Op::Pure(expr) => {
                self.pure(expr, inst.results[0]);
                return Some(());
            }
            Op::CheckIndex { site, index, len } => {
                let len_at_least = self.range(len).lo;
                self.check(site, |it, levels| {
                    it.refreshed(index, levels).hi < len_at_least
                });
                return self.assume_order(index, len, 1, LOOK_THROUGH);
            }
            Op::Require { site, cond, .. } => {
                self.check(site, |it, levels| it.refreshed(cond, levels).lo == 1);
                return self.assume(cond, true, LOOK_THROUGH);
            }
            Op::If {
                cond,
                ref then,
                ref otherwise,
                ..
            } => {
                let then = self.region(then, Some((cond, true)));
                let otherwise = self.region(otherwise, Some((cond, false)));
                if then.is_some() != otherwise.is_some() {
                    self.assume(cond, then.is_some(), LOOK_THROUGH)?;
                }
                merge(then, otherwise)?
            }
            Op::Scope { label, ref body } => {
                self.rounds = self.rounds.saturating_add(1);
                let yielded = self.region(body, None);
                merge(yielded, self.leaving[label.index()].take())?
            }
            Op::Loop {
                label,
                ref params,
                ref inits,
                ref body,
            } => self.repeat(label, params, &self.ranges_of(inits), body)?,
            _ => inst
                .results
                .iter()
                .map(|&result| Range::all(self.kernel.ty(result)))
                .collect(),
        };
        self.define(&inst.results, &results);
        Some(())
    }

    fn pure(&mut self, expr: Expr, result: Value) {
        let ty = self.kernel.ty(result);
        self.definitions[result.index()] = Some(expr);
        self.define(
            &[result],
            &[self.evaluate(expr, ty, &|value| self.range(value))],
        );
        if let Expr::Binary(BinaryOp::Shl | BinaryOp::Shr, _, amount) = expr
            && self.settled
            && is_long(ty)
            && self.range(amount).hi >= 32
        {
            self.risks.add_far_shift(result);
        }
    }

    fn check(&mut self, site: Site, passes: impl Fn(&Self, u32) -> bool) {
        if self.settled
            && self.kernel.enforces(site)
            && !passes(self, 0)
            && !passes(self, LOOK_THROUGH)
        {
            self.risks.add_failure(site);
        }
    }

    /// Finds ranges for a loop's variables that hold in every round, and gives its results.
    fn repeat(
        &mut self,
        label: Label,
        params: &[Value],
        inits: &[Range],
        body: &Region,
    ) -> Option<Ranges> {
        let kernel = self.kernel;
        let round = |it: &mut Self, guess: &[Range]| {
            it.leaving[label.index()] = None;
            it.define(params, guess);
            it.region(body, None)
                .map_or(inits.into(), |next| join_all(inits, &next))
        };
        let holds = |guess: &Ranges, reached: &Ranges| join_all(guess, reached) == *guess;

        let rounds_before = self.rounds;
        let settled = std::mem::replace(&mut self.settled, false);
        let mut sure: Ranges = params
            .iter()
            .map(|&param| Range::all(kernel.ty(param)))
            .collect();
        let mut guess = Ranges::from_slice(inits);
        while self.steps < PATIENCE {
            let reached = round(self, &guess);
            if holds(&guess, &reached) {
                // Every round starts within `guess`, so every round starts within what it leads to.
                sure = reached;
                break;
            }
            for ((guess, reached), &param) in guess.iter_mut().zip(reached).zip(params) {
                *guess = guess.widen(reached, kernel.ty(param));
            }
        }
        (self.settled, self.rounds, self.leaving[label.index()]) = (settled, 0, None);
        self.define(params, &sure);
        let mark = self.undo.len();
        let own_rounds = self.run(body, None).map_or(1, |_| {
            let variables = params.iter().zip(body.exit.values());
            let bounds = variables.filter_map(|(&param, &next)| self.most_rounds(param, next));
            bounds.min().unwrap_or(u64::MAX)
        });
        self.undo_to(mark);
        self.rounds = (own_rounds.saturating_mul(self.rounds.saturating_add(1)))
            .saturating_add(rounds_before);
        self.leaving[label.index()].take()
    }

    /// How often a loop can start if this variable of it moves one way. The ranges are those at the
    /// end of a round that is not the last.
    fn most_rounds(&self, param: Value, next: Value) -> Option<u64> {
        let (ty, now) = (self.kernel.ty(param), self.range(param));
        let (op, step) = match self.definitions[next.index()]? {
            Expr::Binary(op, a, step) if a == param && ty.is_int() => (op, self.range(step)),
            Expr::Binary(BinaryOp::Add, step, b) if b == param && ty.is_int() => {
                (BinaryOp::Add, self.range(step))
            }
            _ => return None,
        };
        let strides = || Some((now.hi - now.lo).checked_div(step.lo)?.saturating_add(2));
        let shrinks = |least| {
            let is_small = step.lo >= least && step.hi < ty.bits().into();
            (is_small && now.lo > 0 && self.is_natural(param)).then_some(u64::from(ty.bits()) + 1)
        };
        match op {
            BinaryOp::Add if step.hi <= ty.mask() - now.hi => strides(),
            BinaryOp::Sub if step.hi <= now.lo => strides(),
            BinaryOp::Shr => shrinks(1),
            BinaryOp::Div => shrinks(2),
            _ => None,
        }
    }

    /// The range of `value`, given what has been learnt of its operands since it was defined.
    fn refreshed(&self, value: Value, levels: u32) -> Range {
        let known = self.range(value);
        let (Some(expr), Some(levels)) = (self.definitions[value.index()], levels.checked_sub(1))
        else {
            return known;
        };
        let ty = self.kernel.ty(value);
        let operands: SmallVec<[_; 3]> = expr
            .operands()
            .map(|operand| (operand, self.refreshed(operand, levels)))
            .collect();
        let range = |value| {
            operands
                .iter()
                .find(|it| it.0 == value)
                .map_or(known, |it| it.1)
        };
        self.evaluate(expr, ty, &range)
            .within(known.lo, known.hi)
            .unwrap_or(known)
    }

    fn argument(&self, expr: Expr) -> Option<Range> {
        let below = |count: u64| Range::between(0, count.saturating_sub(1));
        let units = u64::from(self.kernel.units());
        Some(match expr {
            Expr::Builtin(Builtin::PlaneDim) => Range::exactly(self.plane_dim),
            Expr::Builtin(Builtin::Lane) => below(self.plane_dim.min(units)),
            Expr::Builtin(Builtin::PlanePos) => below(units.div_ceil(self.plane_dim)),
            Expr::Builtin(Builtin::CubePos(axis)) => below(self.sizes?.cubes[axis as usize].into()),
            Expr::Builtin(Builtin::CubeCount(axis)) => {
                Range::exactly(self.sizes?.cubes[axis as usize].into())
            }
            Expr::Scalar(number) if self.kernel.scalars()[number as usize].is_float() => {
                return None;
            }
            Expr::Scalar(number) => Range::exactly(self.sizes?.scalars[number as usize]),
            Expr::BufferLen(memory) => {
                let Space::Buffer {
                    binding,
                    element_bytes,
                    ..
                } = self.kernel[memory].space
                else {
                    return None;
                };
                let elements = |bytes: u64| bytes / u64::from(element_bytes);
                match self.sizes {
                    Some(sizes) => Range::exactly(elements(sizes.buffer_bytes[binding as usize])),
                    None => Range::between(0, elements(u32::MAX.into())),
                }
            }
            _ => return None,
        })
    }

    fn evaluate(&self, expr: Expr, ty: Ty, range: &dyn Fn(Value) -> Range) -> Range {
        if let Some(range) = self.argument(expr) {
            return range;
        }
        let logic = |a: Value, b: Value, op: fn(u64, u64) -> u64| {
            Range::between(op(range(a).lo, range(b).lo), op(range(a).hi, range(b).hi))
        };
        match expr {
            _ if ty.is_float() => return Range::all(ty),
            Expr::Unary(UnaryOp::Not, a) => {
                return Range::between(ty.mask() - range(a).hi, ty.mask() - range(a).lo);
            }
            Expr::Binary(BinaryOp::And, a, b) if ty == Ty::Bool => return logic(a, b, u64::min),
            Expr::Binary(BinaryOp::Or, a, b) if ty == Ty::Bool => return logic(a, b, u64::max),
            Expr::Compare(op @ (CompareOp::Eq | CompareOp::Ne), a, b)
                if self.kernel.ty(a).is_int()
                    && (range(a).hi < range(b).lo || range(b).hi < range(a).lo) =>
            {
                return Range::exactly((op == CompareOp::Ne).into());
            }
            Expr::Select(cond, a, b) if range(cond).lo == range(cond).hi => {
                return range(if range(cond).lo == 1 { a } else { b });
            }
            _ => {}
        }
        let interval = Interval::of(self.kernel, expr, ty, |value| range(value).interval());
        if let Some(bits) = interval.single() {
            return Range::exactly(bits);
        }
        let factor = match expr {
            // It may have wrapped.
            _ if interval == Interval::all(ty) => 1,
            Expr::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max, a, b)
            | Expr::Select(_, a, b) => gcd(range(a).factor, range(b).factor),
            Expr::Binary(BinaryOp::Mul, a, b) => {
                range(a).factor.checked_mul(range(b).factor).unwrap_or(1)
            }
            Expr::Cast(a) => range(a).factor,
            _ => 1,
        };
        Range {
            lo: interval.lo,
            hi: interval.hi,
            factor,
        }
    }

    /// Takes `value` to lie from `lo` to `hi`, and passes that back to what it was made from.
    fn narrow(&mut self, value: Value, lo: u64, hi: u64, levels: u32) -> Option<()> {
        let old = self.range(value);
        let new = old.within(lo, hi)?;
        if new == old {
            return Some(());
        }
        self.undo.push((value, old));
        self.ranges[value.index()] = new;
        let (Some(expr), Some(levels)) = (self.definitions[value.index()], levels.checked_sub(1))
        else {
            return Some(());
        };
        let most = self.kernel.ty(value).mask();
        match expr {
            Expr::Cast(a) if self.is_natural(a) && self.range(a).hi <= most => {
                self.narrow(a, new.lo, new.hi, levels)
            }
            Expr::Binary(BinaryOp::Add, a, b)
                if self
                    .range(a)
                    .hi
                    .checked_add(self.range(b).hi)
                    .is_some_and(|sum| sum <= most) =>
            {
                self.narrow(a, 0, new.hi.checked_sub(self.range(b).lo)?, levels)?;
                self.narrow(b, 0, new.hi.checked_sub(self.range(a).lo)?, levels)
            }
            _ => Some(()),
        }
    }

    fn is_natural(&self, value: Value) -> bool {
        let ty = self.kernel.ty(value);
        ty.is_int() && self.range(value).interval().is_natural(ty)
    }

    fn assume(&mut self, cond: Value, truth: bool, levels: u32) -> Option<()> {
        self.narrow(cond, truth.into(), truth.into(), 0)?;
        let (Some(expr), Some(levels)) = (self.definitions[cond.index()], levels.checked_sub(1))
        else {
            return Some(());
        };
        match (expr, truth) {
            (Expr::Unary(UnaryOp::Not, a), _) => self.assume(a, !truth, levels),
            (Expr::Binary(BinaryOp::And, a, b), true)
            | (Expr::Binary(BinaryOp::Or, a, b), false) => {
                self.assume(a, truth, levels)?;
                self.assume(b, truth, levels)
            }
            (Expr::Compare(op, a, b), _) if self.kernel.ty(a).is_int() => match (op, truth) {
                (CompareOp::Lt, true) | (CompareOp::Ge, false) => {
                    self.assume_order(a, b, 1, levels)
                }
                (CompareOp::Le, true) | (CompareOp::Gt, false) => {
                    self.assume_order(a, b, 0, levels)
                }
                (CompareOp::Gt, true) | (CompareOp::Le, false) => {
                    self.assume_order(b, a, 1, levels)
                }
                (CompareOp::Ge, true) | (CompareOp::Lt, false) => {
                    self.assume_order(b, a, 0, levels)
                }
                (CompareOp::Eq, true) | (CompareOp::Ne, false) => {
                    self.narrow(a, self.range(b).lo, self.range(b).hi, levels)?;
                    self.narrow(b, self.range(a).lo, self.range(a).hi, levels)
                }
                (CompareOp::Ne, true) | (CompareOp::Eq, false) => self.assume_unequal(a, b, levels),
            },
            _ => Some(()),
        }
    }

    /// Takes it that `a + gap <= b`.
    fn assume_order(&mut self, a: Value, b: Value, gap: u64, levels: u32) -> Option<()> {
        if !self.is_natural(a) {
            return Some(());
        }
        let most = Interval::natural(self.kernel.ty(a)).hi;
        self.narrow(b, self.range(a).lo.checked_add(gap)?, most, levels)?;
        self.narrow(a, 0, self.range(b).hi.checked_sub(gap)?, levels)
    }

    fn assume_unequal(&mut self, a: Value, b: Value, levels: u32) -> Option<()> {
        let Range { lo, hi, .. } = self.range(a);
        match self.range(b).interval().single() {
            Some(bits) if bits == lo => self.narrow(a, lo.checked_add(1)?, hi, levels),
            Some(bits) if bits == hi => self.narrow(a, lo, hi - 1, levels),
            _ => Some(()),
        }
    }
}
