//! Takes checks out of the rounds of inner loops, on a target where each is a branch that stops unrolling.
//!
//! Such a loop gets a *quick* form beside its own. One test before it covers every index that only grows with
//! its counter. If the loop changes no memory, its other checks merely skip the round's remaining loads, and
//! latch. Where the test fails or a check has latched, the loop runs from its start as it was written. So the
//! fault is always the one that it would have been.

use std::mem;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    BinaryOp, CompareOp, Exit, Expr, Inst, Kernel, Label, Loc, Op, Region, Site, Space, Ty, Value,
    Values,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// A longer loop hides its branches behind its work, and would be slow to compile twice.
const MOST_INSTRUCTIONS: usize = 200;
/// A loop that latches goes on after its fault, so it must be sure to end within about a second.
const LONGEST_LATCHED: u64 = 1 << 24;
/// A compiler takes a clamp for more work than it is, and so unrolls a loop that is this short too little.
const MOST_TO_UNROLL: usize = 24;
/// How far an index is taken apart.
const LEVELS: u32 = 12;

/// The quick form of one loop.
pub struct QuickLoop {
    /// A `Bool` from before the loop: whether that form may run.
    pub is_safe: Value,
    /// The checks that then cannot fail.
    pub covered: Vec<Site>,
    /// Whether the others latch, and do not branch.
    pub latches: bool,
    /// Those of them that latch at less cost.
    pub clamps: Vec<Clamp>,
    /// Whether so many rounds of it are best written as one.
    pub unroll: Option<u32>,
}

/// A check of an index against a buffer that is not empty, and the load that follows it. That load is never
/// skipped: it stops at the last element, and the greatest index is tested after the loop.
#[derive(Clone, Copy)]
pub struct Clamp {
    /// The check.
    pub site: Site,
    /// What it tests.
    pub index: Value,
    /// The buffer's length, from before the loop.
    pub len: Value,
    /// The load's result.
    pub loaded: Value,
}

/// Adds the tests, and gives the loops that have a quick form.
pub(crate) fn find_quick_loops(kernel: &mut Kernel) -> FxHashMap<Label, QuickLoop> {
    let (definitions, mut found) = (Definitions::of(kernel), FxHashMap::default());
    let mut body = mem::take(&mut kernel.body);
    body.for_each_region_mut(|region| {
        for inst in mem::take(&mut region.insts) {
            if let Op::Loop {
                label,
                params,
                body,
                ..
            } = &inst.op
                && is_simple(*label, body)
            {
                let inside = body.walk().flat_map(|inst| &inst.results).chain(params);
                let mut test = Test {
                    kernel,
                    definitions: &definitions,
                    inside: inside.copied().collect(),
                    loc: inst.loc,
                    known: FxHashMap::default(),
                    insts: Vec::new(),
                    conditions: Vec::new(),
                };
                if let Some(quick) = test.cover(body) {
                    region.insts.append(&mut test.insts);
                    found.insert(*label, quick);
                }
            }
            region.insts.push(inst);
        }
    });
    kernel.body = body;
    found
}

const fn site_of(inst: &Inst) -> Option<Site> {
    match inst.op {
        Op::CheckIndex { site, .. } | Op::Require { site, .. } => Some(site),
        _ => None,
    }
}

const fn only_reads(inst: &Inst) -> bool {
    site_of(inst).is_some() || matches!(inst.op, Op::Pure(_) | Op::Load { .. } | Op::If { .. })
}

/// Whether it is a short inner loop with a check, in which a unit needs no other, and which ends at its own end.
fn is_simple(label: Label, body: &Region) -> bool {
    let stays = |region: &Region| !matches!(region.exit, Exit::Break(to, _) if to != label);
    let is_simple = |inst: &Inst| {
        (only_reads(inst) || matches!(inst.op, Op::Store { .. } | Op::Atomic { .. }))
            && inst.op.regions().all(stays)
    };
    body.exit.yields()
        && body.walk().nth(MOST_INSTRUCTIONS).is_none()
        && body.walk().all(is_simple)
        && body.walk().any(|inst| site_of(inst).is_some())
}

/// The code that goes before one loop.
struct Test<'a> {
    kernel: &'a mut Kernel,
    definitions: &'a Definitions,
    /// The values that the loop defines.
    inside: FxHashSet<Value>,
    loc: Loc,
    /// For some of those, a value from before the loop, and whether it is the same or only no less.
    known: FxHashMap<Value, Option<(Value, bool)>>,
    insts: Vec<Inst>,
    conditions: Vec<Value>,
}

impl Test<'_> {
    fn cover(&mut self, body: &Region) -> Option<QuickLoop> {
        let guard = body
            .insts
            .iter()
            .find(|inst| !matches!(inst.op, Op::Pure(_)))?;
        let Op::If {
            cond,
            then,
            otherwise,
            ..
        } = &guard.op
        else {
            return None;
        };
        let stays = [then, otherwise].map(|arm| **arm == Region::default());
        let leaves = |arm: &Region| arm.insts.is_empty() && !arm.exit.yields();
        if !(stays[0] && leaves(otherwise) || stays[1] && leaves(then)) {
            return None;
        }
        let implied = self.definitions.implied(self.kernel, *cond, stays[0], 4);
        let (count, counter, end) = implied.iter().find_map(|part| match part.holds? {
            (CompareOp::Lt, count, end) if self.inside.contains(&count) => {
                Some((count, self.definitions.counter(count)?, end))
            }
            _ => None,
        })?;
        let (ty, end) = (self.kernel.ty(count), self.exactly(end)?);
        if !ty.is_unsigned() {
            return None;
        }
        let one = self.kernel.constant(ty, 1);
        let last = self.pure(Expr::Binary(BinaryOp::Sub, end, one), ty);
        self.known.insert(count, Some((last, false)));

        let covered = Vec::from_iter(
            body.insts
                .iter()
                .filter_map(|inst| site_of(inst).filter(|_| self.covers(inst))),
        );
        let step = self
            .kernel
            .as_const(counter.step)
            .filter(|&step| counter.op == BinaryOp::Add && (1..=ty.mask() / 2).contains(&step));
        let has_others = body
            .walk()
            .filter_map(site_of)
            .any(|site| !covered.contains(&site));
        let latches = has_others && body.walk().all(only_reads) && step.is_some();
        let mut clamps = Vec::new();
        if let (true, Some(step)) = (latches, step) {
            clamps.extend(
                body.insts
                    .windows(2)
                    .filter_map(|pair| self.clamp(&pair[0], &pair[1], &covered)),
            );
            let rounds = self.pure(Expr::Binary(BinaryOp::Sub, end, counter.init), ty);
            self.require_at_most(rounds, LONGEST_LATCHED.saturating_mul(step));
            self.require_at_most(end, ty.mask() - step + 1);
        }
        let (yes, conditions) = (
            self.kernel.constant(Ty::Bool, 1),
            mem::take(&mut self.conditions),
        );
        let both = |all, next| self.pure(Expr::Binary(BinaryOp::And, all, next), Ty::Bool);
        let is_safe = conditions.into_iter().fold(yes, both);
        (latches || !covered.is_empty()).then_some(QuickLoop {
            is_safe,
            covered,
            latches,
            unroll: (!clamps.is_empty() && body.walk().nth(MOST_TO_UNROLL).is_none()).then_some(8),
            clamps,
        })
    }

    fn clamp(&mut self, check: &Inst, load: &Inst, covered: &[Site]) -> Option<Clamp> {
        let (
            Op::CheckIndex { site, index, len },
            Op::Load {
                memory,
                index: read,
                ..
            },
        ) = (&check.op, &load.op)
        else {
            return None;
        };
        let (site, index, loaded) = (*site, *index, load.results[0]);
        let bytes = self.kernel.ty(loaded).bytes();
        let is_whole = self.definitions.expr(*len) == Some(Expr::BufferLen(*memory))
            && matches!(self.kernel[*memory].space, Space::Buffer { element_bytes, .. } if element_bytes == bytes);
        if !is_whole || *read != index || covered.contains(&site) {
            return None;
        }
        let len = self.exactly(*len)?;
        let zero = self.kernel.constant(self.kernel.ty(len), 0);
        self.require(CompareOp::Lt, zero, len);
        Some(Clamp {
            site,
            index,
            len,
            loaded,
        })
    }

    /// Adds the conditions under which a check passes in every round, if it can find them.
    fn covers(&mut self, check: &Inst) -> bool {
        let (op, low, high) = match check.op {
            Op::CheckIndex { index, len, .. } => (CompareOp::Lt, index, len),
            Op::Require { cond, .. } => match (self.exactly(cond), self.definitions.expr(cond)) {
                (Some(cond), _) => {
                    self.conditions.push(cond);
                    return true;
                }
                (_, Some(Expr::Compare(op @ (CompareOp::Lt | CompareOp::Le), low, high))) => {
                    (op, low, high)
                }
                _ => return false,
            },
            _ => return false,
        };
        let (Some(high), Some((low, _))) = (self.exactly(high), self.bound(low, LEVELS)) else {
            return false;
        };
        self.require(op, low, high);
        true
    }

    fn exactly(&mut self, value: Value) -> Option<Value> {
        let (value, is_exact) = self.bound(value, LEVELS)?;
        is_exact.then_some(value)
    }

    /// See [`known`](Self::known). Only an unsigned integer has a bound that is not exact.
    fn bound(&mut self, value: Value, levels: u32) -> Option<(Value, bool)> {
        if !self.inside.contains(&value) {
            return Some((value, true));
        }
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let found = self.work_out(value, levels.checked_sub(1)?);
        self.known.insert(value, found);
        found
    }

    fn work_out(&mut self, value: Value, levels: u32) -> Option<(Value, bool)> {
        use BinaryOp::{Add, Div, Max, Min, Mul, Shr};
        let (expr, ty) = (self.definitions.expr(value)?, self.kernel.ty(value));
        let operands: Vec<_> = expr
            .operands()
            .map(|it| self.bound(it, levels))
            .collect::<Option<_>>()?;
        let mut outside = operands.iter().map(|&(value, _)| value);
        let bound = expr.map(|own| outside.next().unwrap_or(own));
        if operands.iter().all(|&(_, is_exact)| is_exact) {
            return Some((self.pure(bound, ty), true));
        }
        // Adding a large constant subtracts, and would always count as wrapping.
        let is_large = |it: Value| {
            self.kernel
                .as_const(it)
                .is_some_and(|bits| bits > ty.mask() / 2)
        };
        let never_falls = match bound {
            Expr::Binary(Add | Mul | Min | Max, a, b) => !is_large(a) && !is_large(b),
            Expr::Binary(Shr | Div, ..) => operands[1].1,
            Expr::Cast(from) => self.kernel.ty(from).bits() <= ty.bits(),
            _ => false,
        };
        if !never_falls || !ty.is_unsigned() {
            return None;
        }
        let result = self.pure(bound, ty);
        match bound {
            Expr::Binary(Add, a, _) => self.require(CompareOp::Le, a, result),
            Expr::Binary(Mul, a, b) => {
                let most = self
                    .kernel
                    .as_const(b)
                    .map(|factor| [ty.mask() / factor.max(1), factor]);
                let most = most.unwrap_or([ty.mask() >> (ty.bits() / 2); 2]);
                self.require_at_most(a, most[0]);
                self.require_at_most(b, most[1]);
            }
            _ => {}
        }
        Some((result, false))
    }

    fn pure(&mut self, expr: Expr, ty: Ty) -> Value {
        let (value, loc) = (self.kernel.new_value(ty), self.loc);
        self.insts.push(Inst {
            op: Op::Pure(expr),
            results: Values::from_slice(&[value]),
            loc,
        });
        value
    }

    fn require(&mut self, op: CompareOp, a: Value, b: Value) {
        let holds = self.pure(Expr::Compare(op, a, b), Ty::Bool);
        self.conditions.push(holds);
    }

    fn require_at_most(&mut self, value: Value, most: u64) {
        let ty = self.kernel.ty(value);
        let most = self.kernel.constant(ty, most.min(ty.mask()));
        self.require(CompareOp::Le, value, most);
    }
}
