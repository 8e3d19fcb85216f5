//! Finds the branches that can make a construct's result differ between units.
//!
//! Units that part at a branch may still all bring the same value to the end of a construct around
//! it: they do if a variable was assigned before the branch, and on no path after it.

use alloc::vec;
use alloc::vec::Vec;

use crate::maps::{FxHashMap, FxHashSet};

use crate::{Exit, Inst, Kernel, Label, Op, Region, Value};

/// For each result of a construct, the conditions after which units may bring it different values.
pub(super) struct Partings(FxHashMap<Value, FxHashSet<Value>>);

impl Partings {
    /// Walks each construct once for each of its results.
    pub(super) fn of(kernel: &Kernel) -> Self {
        let (nesting, mut found) = (Nesting::of(kernel), FxHashMap::default());
        for inst in kernel.body.walk() {
            let Some(goal) = inst.op.label() else {
                continue;
            };
            for &result in &inst.results {
                let mut tracer = Tracer {
                    nesting: &nesting,
                    goal,
                    after: FxHashMap::default(),
                    heads: FxHashMap::default(),
                    conditions: FxHashSet::default(),
                };
                tracer.construct(inst, goal, Brings::Just(result));
                found.insert(result, tracer.conditions);
            }
        }
        Self(found)
    }

    pub(super) fn conditions(&self, result: Value) -> impl Iterator<Item = Value> {
        self.0[&result].iter().copied()
    }
}

/// Depths count the constructs around a construct.
struct Nesting {
    depths: Vec<usize>,
    /// For each construct, the least depth that a break inside it names.
    reaches: Vec<usize>,
    /// For each `If`, the depth of the construct after which the units that part there have met.
    reunions: Vec<usize>,
    /// The construct of each result, and its place among the results.
    origins: FxHashMap<Value, (Label, usize)>,
}

impl Nesting {
    fn of(kernel: &Kernel) -> Self {
        let mut nesting = Self {
            depths: vec![0; kernel.label_count()],
            reaches: vec![0; kernel.label_count()],
            reunions: vec![0; kernel.label_count()],
            origins: FxHashMap::default(),
        };
        nesting.measure(&kernel.body, 0);
        nesting.reunite(&kernel.body, usize::MAX, &mut Vec::new());
        nesting
    }

    fn reach_of(&self, exit: &Exit) -> usize {
        match exit {
            Exit::Break(label, _) => self.depths[label.index()],
            _ => usize::MAX,
        }
    }

    /// Gives the least depth that a break in the region names.
    fn measure(&mut self, region: &Region, depth: usize) -> usize {
        let mut least = self.reach_of(&region.exit);
        for inst in &region.insts {
            let Some(label) = inst.op.label() else {
                continue;
            };
            self.depths[label.index()] = depth;
            let places = inst.results.iter().zip(0..);
            (self.origins).extend(places.map(|(&result, nth)| (result, (label, nth))));
            let inner = inst.op.regions().map(|it| self.measure(it, depth + 1));
            let reach = inner.fold(usize::MAX, usize::min);
            self.reaches[label.index()] = reach;
            least = least.min(reach);
        }
        least
    }

    /// `ahead` has, for each construct around the region's own, the reach of the breaks that may
    /// still come in it. `again` is the reach of those that another round of the region may take.
    fn reunite(&mut self, region: &Region, again: usize, ahead: &mut Vec<usize>) {
        let mut later = again.min(self.reach_of(&region.exit));
        for inst in region.insts.iter().rev() {
            let Some(label) = inst.op.label() else {
                continue;
            };
            let (mut depth, own) = (self.depths[label.index()], self.reaches[label.index()]);
            let outer = ahead.len();
            ahead.extend((depth > 0).then_some(later));
            let mut reach = own;
            while reach < depth {
                depth -= 1;
                reach = reach.min(ahead[depth]);
            }
            self.reunions[label.index()] = depth;
            let again = match inst.op {
                Op::Loop { .. } => own,
                _ => usize::MAX,
            };
            for inner in inst.op.regions() {
                self.reunite(inner, again, ahead);
            }
            ahead.truncate(outer);
            later = later.min(own);
        }
    }
}

/// What the units at some point will bring to the result that is being traced.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Brings {
    /// They do not get there.
    Nothing,
    /// A value that they already have, whichever way they go.
    Just(Value),
    Anything,
}

impl Brings {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            _ if self == other => self,
            _ => Self::Anything,
        }
    }

    /// What it is just before these values are made.
    fn before(self, made: &[Value]) -> Self {
        match self {
            Self::Just(value) if made.contains(&value) => Self::Anything,
            _ => self,
        }
    }
}

/// Follows one result of `goal` backwards through it.
struct Tracer<'a> {
    nesting: &'a Nesting,
    goal: Label,
    /// At the end of each construct inside the goal, and of the goal.
    after: FxHashMap<Label, Brings>,
    /// At the start of each loop's round. It only grows, so a settled loop takes one pass.
    heads: FxHashMap<Label, Brings>,
    conditions: FxHashSet<Value>,
}

impl Tracer<'_> {
    fn arrival(&self, label: Label, values: &[Value]) -> Brings {
        let after = self.after.get(&label).copied().unwrap_or(Brings::Nothing);
        match after {
            Brings::Just(value) => match self.nesting.origins.get(&value) {
                Some(&(origin, nth)) if origin == label => Brings::Just(values[nth]),
                _ => after,
            },
            _ => after,
        }
    }

    fn region(&mut self, region: &Region, owner: Label) -> Brings {
        let last = match (&region.exit, self.heads.get(&owner)) {
            (Exit::Yield(_), Some(&head)) => head,
            (Exit::Yield(values), None) => self.arrival(owner, values),
            (Exit::Break(label, values), _) => self.arrival(*label, values),
            (Exit::Unreachable, _) => Brings::Nothing,
        };
        (region.insts.iter()).rfold(last, |after, inst| match inst.op.label() {
            Some(label) => self.construct(inst, label, after),
            None => after.before(&inst.results),
        })
    }

    fn construct(&mut self, inst: &Inst, label: Label, after: Brings) -> Brings {
        self.after.insert(label, after);
        if let Op::Loop { params, body, .. } = &inst.op {
            loop {
                let head = *self.heads.entry(label).or_insert(Brings::Nothing);
                let next = head.or(self.region(body, label).before(params));
                if next == head {
                    return head;
                }
                self.heads.insert(label, next);
            }
        }
        let each = inst.op.regions().map(|region| self.region(region, label));
        let brings = each.fold(Brings::Nothing, Brings::or);
        if let (Op::If { cond, .. }, Brings::Anything) = (&inst.op, brings)
            && self.nesting.reunions[label.index()] <= self.nesting.depths[self.goal.index()]
        {
            self.conditions.insert(*cond);
        }
        brings
    }
}
