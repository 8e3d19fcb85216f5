//! Finds loops in which each unit walks along a row of its own, as in `a[row * n + k]`.
//!
//! Each round's load is a gather, but the next rounds want the neighbouring elements. So a block
//! of the rows is read with vector loads and transposed into a *window*, which serves those rounds.

use gridlane_ir::{BinaryOp, Expr, Inst, Kernel, Label, Memory, Op, Region, Space, Ty, Value};

use super::{Facts, Pattern, Shape};

/// The most windows in a kernel, so that they stay in the nearest cache.
const MOST_WINDOWS: usize = 8;
const MOST_TERMS: usize = 12;

pub(crate) struct Window {
    /// A buffer that the kernel does not write.
    pub(crate) memory: Memory,
    pub(crate) index: Value,
    pub(crate) ty: Ty,
    /// The loop through which the index changes only by the sum of `terms`, which are uniform.
    pub(crate) owner: Label,
    pub(crate) terms: Vec<Value>,
}

struct Open<'k> {
    label: Label,
    params: &'k [Value],
}

struct Finder<'a, 'k> {
    kernel: &'k Kernel,
    facts: &'a Facts<'k>,
    /// For each value, how many of the loops around it can change it.
    levels: Vec<usize>,
    loops: Vec<Open<'k>>,
    found: Vec<Window>,
}

pub(super) fn windows(facts: &Facts<'_>) -> Vec<Window> {
    let kernel = facts.kernel;
    let mut finder = Finder {
        kernel,
        facts,
        levels: vec![0; kernel.values().len()],
        loops: Vec::new(),
        found: Vec::new(),
    };
    finder.region(&kernel.body);
    finder.found
}

impl<'k> Finder<'_, 'k> {
    fn region(&mut self, region: &'k Region) {
        for inst in &region.insts {
            let depth = self.loops.len();
            if let Op::Loop { label, params, .. } = &inst.op {
                params
                    .iter()
                    .for_each(|param| self.levels[param.index()] = depth + 1);
                self.loops.push(Open {
                    label: *label,
                    params,
                });
            }
            inst.op.regions().for_each(|inner| self.region(inner));
            self.loops.truncate(depth);
            let level = match inst.op {
                Op::Pure(expr) => expr.operands().map(|v| self.levels[v.index()]).max(),
                _ => Some(depth),
            };
            for result in &inst.results {
                self.levels[result.index()] = level.unwrap_or(0);
            }
            if self.found.len() < MOST_WINDOWS {
                self.found.extend(self.window(inst));
            }
        }
    }

    fn window(&self, inst: &Inst) -> Option<Window> {
        let Op::Load { memory, index } = inst.op else {
            return None;
        };
        let far_apart = match self.facts.shape(index) {
            Shape::Varying => self.facts.run_stride(index).is_none(),
            Shape::Exact { pattern, .. } => matches!(pattern, Pattern::Stride(..-4 | 5..)),
            Shape::Likely { .. } => self.facts.is_scaled(index),
        };
        let info = &self.kernel[memory];
        let known = |other: &Window| (other.memory, other.index) == (memory, index);
        if !far_apart
            || info.access.writes
            || !matches!(info.space, Space::Buffer { .. })
            || self.found.iter().any(known)
        {
            return None;
        }
        let sum = match self.facts.definition(index) {
            Some(Expr::Cast(narrow)) if matches!(self.kernel.ty(narrow), Ty::U32 | Ty::I32) => {
                narrow
            }
            _ => index,
        };
        let runs_in_a_plane = |open: &Open<'_>| {
            let inside = self.facts.contents[open.label];
            !inside.barrier && !inside.escapes
        };
        let mut owners = self.loops.iter().enumerate();
        let (owner, terms) = owners.find_map(|(depth, open)| {
            let terms = self.terms(sum, depth).filter(|_| runs_in_a_plane(open))?;
            Some((open.label, terms))
        })?;
        let depth = self.loops.len();
        let mut moving = terms.iter().filter(|v| self.levels[v.index()] == depth);
        let walks = moving.next().is_some_and(|&term| self.counts(term)) && moving.next().is_none();
        walks.then(|| Window {
            memory,
            index,
            ty: self.kernel.ty(inst.results[0]),
            owner,
            terms,
        })
    }

    /// The terms of a sum that change inside `depth` loops, if all of those are uniform.
    fn terms(&self, sum: Value, depth: usize) -> Option<Vec<Value>> {
        let (mut pending, mut terms) = (vec![sum], Vec::new());
        for _ in 0..MOST_TERMS {
            let Some(value) = pending.pop() else {
                return Some(terms);
            };
            match self.facts.definition(value) {
                _ if self.levels[value.index()] <= depth => {}
                Some(Expr::Binary(BinaryOp::Add, a, b)) => pending.extend([a, b]),
                Some(Expr::Bitcast(same)) if self.kernel.ty(same).is_int() => pending.push(same),
                _ if self.facts.shape(value).is_uniform() => terms.push(value),
                _ => return None,
            }
        }
        None
    }

    /// Whether a value rises by one in each round of the innermost loop.
    fn counts(&self, value: Value) -> bool {
        let counter = match self.facts.definition(value) {
            Some(Expr::Cast(counter)) => counter,
            _ => value,
        };
        let rises = (self.facts.definitions.counter(counter))
            .is_some_and(|it| it.op == BinaryOp::Add && self.kernel.as_const(it.step) == Some(1));
        rises && (self.loops.last()).is_some_and(|open| open.params.contains(&counter))
    }
}
