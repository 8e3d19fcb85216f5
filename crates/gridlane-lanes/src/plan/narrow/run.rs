//! Runs a kernel on [`Limits`] in place of numbers, to find those of each value in the units that compute it.
//!
//! Branches and checks narrow the limits of what they compare. A loop is run round by round for as long
//! as it is sure to go on, which bounds the sums of a short one. After that its parameters are widened
//! until they hold for every round.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{CompareOp, Exit, Expr, Inst, Kernel, Label, Op, Region, Space, Ty, Value};

use super::Limits;

/// How many instructions may be run more than once, so that the time stays in proportion to the kernel.
const SPARE_STEPS: usize = 20_000;
/// The most rounds that are run one by one, and the rounds after which a limit that still moves is let go.
const MOST_ROUNDS: usize = 64;
const PATIENCE: usize = 3;
/// How far a condition is taken apart at `&&`, `||` and `!`.
const CONDITION_LEVELS: u32 = 4;

/// The limits of some values where control gets to, or `None` if it never does.
type Arrival = Option<Vec<Limits>>;

/// One launch, or some of its cubes.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    /// The limits of a position, a scalar or a length of some type, if they are known.
    pub(crate) leaf: &'a dyn Fn(Expr, Ty) -> Option<Limits>,
    /// Whether a check must be shown never to fail.
    pub(crate) is_claim: &'a dyn Fn(&Inst) -> bool,
}

struct Runner<'a> {
    launch: Option<Launch<'a>>,
    /// Whether some claim may be false.
    has_doubts: bool,
    kernel: &'a Kernel,
    definitions: &'a Definitions,
    /// By value, its limits at this point.
    now: Vec<Limits>,
    /// What `now` held before each condition that is being assumed.
    undo: Vec<(Value, Limits)>,
    /// By value, its limits wherever it has been defined.
    found: Vec<Option<Limits>>,
    /// Unset while the limits of some loop's parameters are only on trial.
    is_settled: bool,
    /// By label, what has broken out of it.
    breaks: Vec<Arrival>,
    spare: usize,
}

/// By value, in any launch.
pub(super) fn limits(kernel: &Kernel, definitions: &Definitions) -> Vec<Limits> {
    let found = Runner::run(kernel, definitions, None)
        .found
        .into_iter()
        .zip(kernel.values());
    found
        .map(|(found, value)| found.unwrap_or_else(|| start(kernel, value)))
        .collect()
}

/// By value, for those that some unit computes. `None` if a claim may be false.
pub(crate) fn limits_in(
    kernel: &Kernel,
    definitions: &Definitions,
    launch: Launch<'_>,
) -> Option<Vec<Option<Limits>>> {
    let runner = Runner::run(kernel, definitions, Some(launch));
    (!runner.has_doubts).then_some(runner.found)
}

fn start(kernel: &Kernel, value: Value) -> Limits {
    let ty = kernel.ty(value);
    (kernel.as_const(value)).map_or(Limits::all(ty), |bits| Limits::exactly(bits, ty))
}

fn join(a: Arrival, b: Arrival) -> Arrival {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.iter().zip(b).map(|(a, b)| a.join(b)).collect()),
        (a, b) => a.or(b),
    }
}

impl<'a> Runner<'a> {
    fn run(kernel: &'a Kernel, definitions: &'a Definitions, launch: Option<Launch<'a>>) -> Self {
        let mut runner = Runner {
            launch,
            has_doubts: false,
            kernel,
            definitions,
            now: kernel.values().map(|value| start(kernel, value)).collect(),
            undo: Vec::new(),
            found: vec![None; kernel.values().len()],
            is_settled: true,
            breaks: vec![None; kernel.label_count()],
            spare: SPARE_STEPS + kernel.values().len(),
        };
        runner.region(&kernel.body);
        runner
    }

    fn may_fail(&mut self, check: &Inst) -> bool {
        match check.op {
            Op::CheckIndex { index, len, .. } => {
                self.now[index.index()].hi >= self.now[len.index()].lo
            }
            Op::Require { cond, .. } => self.assuming(|this| this.assume(cond, false)).is_some(),
            _ => false,
        }
    }

    fn all(&self, values: &[Value]) -> Vec<Limits> {
        values.iter().map(|value| self.now[value.index()]).collect()
    }

    fn define(&mut self, values: &[Value], limits: &[Limits]) {
        for (value, &limits) in values.iter().zip(limits) {
            self.now[value.index()] = limits;
            if self.is_settled {
                let found = &mut self.found[value.index()];
                *found = Some(found.map_or(limits, |found| found.join(limits)));
            }
        }
    }

    /// What `run` gives, with all that it has assumed forgotten again.
    fn assuming<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.undo.len();
        let result = run(self);
        for (value, limits) in self.undo.drain(mark..).rev() {
            self.now[value.index()] = limits;
        }
        result
    }

    /// `None` if it cannot be.
    fn assume(&mut self, cond: Value, truth: bool) -> Option<()> {
        let parts = (self.definitions).implied(self.kernel, cond, truth, CONDITION_LEVELS);
        let mut comparisons = parts.into_iter().filter_map(|part| part.holds);
        comparisons.try_for_each(|(op, a, b)| self.assume_that(op, a, b))
    }

    fn assume_that(&mut self, op: CompareOp, a: Value, b: Value) -> Option<()> {
        let (x, y) = (self.now[a.index()], self.now[b.index()]);
        let gap = i128::from(op == CompareOp::Lt);
        let (x, y) = match op {
            CompareOp::Eq => (x.meet(y)?, x.meet(y)?),
            CompareOp::Ne if y.lo == y.hi => {
                let [lo, hi] = [x.lo, x.hi].map(|end| i128::from(end == y.lo));
                (x.meet(Limits::between(x.lo + lo, x.hi - hi))?, y)
            }
            CompareOp::Lt | CompareOp::Le => (
                x.meet(Limits::between(x.lo, y.hi - gap))?,
                y.meet(Limits::between(x.lo + gap, y.hi))?,
            ),
            _ => (x, y),
        };
        for (value, limits) in [(a, x), (b, y)] {
            let before = std::mem::replace(&mut self.now[value.index()], limits);
            self.undo.push((value, before));
        }
        Some(())
    }

    /// What the region yields.
    fn region(&mut self, region: &Region) -> Arrival {
        self.assuming(|this| {
            region.insts.iter().try_for_each(|inst| this.inst(inst))?;
            let values = Some(this.all(region.exit.values()));
            match region.exit {
                Exit::Yield(_) => return values,
                Exit::Break(label, _) => {
                    this.breaks[label.index()] = join(this.breaks[label.index()].take(), values);
                }
                Exit::Unreachable => {}
            }
            None
        })
    }

    /// `None` if control does not get past it.
    fn inst(&mut self, inst: &Inst) -> Option<()> {
        self.spare = self.spare.saturating_sub(1);
        let (kernel, result) = (self.kernel, inst.results.first());
        if self.is_settled && self.launch.is_some_and(|launch| (launch.is_claim)(inst)) {
            self.has_doubts |= self.may_fail(inst);
        }
        let results = match &inst.op {
            Op::Pure(expr) => {
                let ty = kernel.ty(*result?);
                let known = self.launch.and_then(|launch| (launch.leaf)(*expr, ty));
                let limits = known
                    .unwrap_or_else(|| Limits::of(kernel, *expr, ty, |it| self.now[it.index()]));
                self.define(&inst.results, &[limits]);
                return Some(());
            }
            Op::CheckIndex { index, len, .. } => {
                return self.assume_that(CompareOp::Lt, *index, *len);
            }
            Op::Require { cond, .. } => return self.assume(*cond, true),
            Op::Load { memory, .. } if let Space::Table { ty, .. } = kernel[*memory].space => {
                self.spare = self
                    .spare
                    .saturating_sub(kernel[*memory].contents.len() / 16);
                let contents = kernel[*memory].contents.iter().filter(|_| self.spare > 0);
                let all = contents
                    .map(|&bits| Limits::exactly(bits, ty))
                    .reduce(Limits::join);
                vec![all.unwrap_or(Limits::all(ty))]
            }
            Op::If { cond, .. } => {
                let mut arms = inst.op.regions().zip([true, false]).map(|(arm, truth)| {
                    self.assuming(|this| this.assume(*cond, truth).and_then(|()| this.region(arm)))
                });
                let (then, otherwise) = (arms.next()?, arms.next()?);
                drop(arms);
                if then.is_some() != otherwise.is_some() {
                    self.assume(*cond, then.is_some())?;
                }
                join(then, otherwise)?
            }
            Op::Scope { label, body } => {
                join(self.region(body), self.breaks[label.index()].take())?
            }
            Op::Loop {
                label,
                params,
                inits,
                body,
            } => {
                self.repeat(*label, params, self.all(inits), body);
                self.breaks[label.index()].take()?
            }
            _ => (inst.results.iter().map(|&it| Limits::all(kernel.ty(it)))).collect(),
        };
        self.define(&inst.results, &results);
        Some(())
    }

    fn round(&mut self, params: &[Value], limits: &[Limits], body: &Region) -> Arrival {
        self.define(params, limits);
        self.region(body)
    }

    fn repeat(&mut self, label: Label, params: &[Value], mut first: Vec<Limits>, body: &Region) {
        // A launch is waiting, and needs no bounds on sums.
        for _ in 0..self.launch.map_or(MOST_ROUNDS, |_| 0) {
            if self.spare < SPARE_STEPS / 2 || self.breaks[label.index()].is_some() {
                break;
            }
            let Some(next) = self.round(params, &first, body) else {
                return;
            };
            first = next;
        }
        let every = self.in_every_round(params, &first, body);
        self.round(params, &every, body);
    }

    /// Limits that hold for the parameters in every round from the one with `first` on.
    fn in_every_round(&mut self, params: &[Value], first: &[Limits], body: &Region) -> Vec<Limits> {
        let widest: Vec<Limits> =
            (params.iter().map(|&it| Limits::all(self.kernel.ty(it)))).collect();
        if self.spare == 0 {
            return widest;
        }
        // What breaks out of a trial is more than really can.
        let breaks = self.breaks.clone();
        let was_settled = std::mem::replace(&mut self.is_settled, false);
        let mut trial = first.to_vec();
        for attempt in 0.. {
            self.spare = self.spare.saturating_sub(breaks.len());
            let next = join(Some(first.to_vec()), self.round(params, &trial, body));
            let next = next.expect("the first round arrives");
            if trial
                .iter()
                .zip(&next)
                .all(|(trial, &next)| trial.join(next) == *trial)
            {
                trial = next;
                break;
            } else if self.spare == 0 {
                trial = widest;
                break;
            }
            for ((trial, next), widest) in trial.iter_mut().zip(next).zip(&widest) {
                let end = if attempt < PATIENCE { next } else { *widest };
                trial.lo = if next.lo < trial.lo { end.lo } else { trial.lo };
                trial.hi = if next.hi > trial.hi { end.hi } else { trial.hi };
            }
        }
        (self.breaks, self.is_settled) = (breaks, was_settled);
        trial
    }
}
