//! Propagates facts about how values differ between the units of a group, such as a cube or a
//! plane, through control flow that may part those units.
//!
//! A fact holds among the units that compute the value together. So a loop's counter is uniform
//! inside the loop even if units leave in different rounds; the loop's results then are not.

use alloc::vec;
use alloc::vec::Vec;

use smallvec::SmallVec;

use crate::{Exit, Inst, Kernel, Label, Loc, Op, Region, Value};

/// A lattice of facts, and what each instruction makes of them.
pub trait Domain {
    /// What is known about one value.
    type Fact: Copy + PartialEq;

    /// The fact about a constant.
    fn constant(&self, value: Value) -> Self::Fact;

    /// The fact about a value that all units take from the same one of two sources.
    fn join(a: Self::Fact, b: Self::Fact) -> Self::Fact;

    /// If a branch on this condition may part the units, the fact to join into the values that
    /// are merged where they meet again.
    fn parts(cond: Self::Fact) -> Option<Self::Fact>;

    /// The fact to join into a result of a construct whose end units may reach apart, if any.
    /// `parted` is the worst that [`Self::parts`] gave for the branches that part them.
    fn merged(
        &self,
        _result: Value,
        parted: Self::Fact,
        _fact: &dyn Fn(Value) -> Self::Fact,
    ) -> Option<Self::Fact> {
        Some(parted)
    }

    /// The fact about the result, if it has one, of an instruction with no regions. `split` says
    /// why some units may not be here. Called again whenever its inputs may have changed.
    fn inst(
        &mut self,
        inst: &Inst,
        fact: &dyn Fn(Value) -> Self::Fact,
        split: Option<Split<Self::Fact>>,
    ) -> Self::Fact;
}

/// A branch at which units may have parted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split<Fact> {
    /// What [`Domain::parts`] gave for its condition.
    pub fact: Fact,
    /// Where it is.
    pub loc: Loc,
}

/// The fixed point of a [`Domain`] over a kernel.
pub struct Flow<Fact> {
    facts: Vec<Option<Fact>>,
    fallback: Fact,
    left_apart: Vec<bool>,
    loses_units: Vec<bool>,
}

impl<Fact: Copy + PartialEq> Flow<Fact> {
    /// Runs the analysis. Values that no path defines get `fallback`.
    pub fn new<D: Domain<Fact = Fact>>(kernel: &Kernel, domain: &mut D, fallback: Fact) -> Self {
        let constant = |value| kernel.as_const(value).map(|_| domain.constant(value));
        let flow = Self {
            facts: kernel.values().map(constant).collect(),
            fallback,
            left_apart: vec![false; kernel.label_count()],
            loses_units: vec![false; kernel.label_count()],
        };
        let heads = vec![Waiting::<D>::new(); kernel.label_count()];
        let mut solver = Solver {
            domain,
            flow,
            open: Vec::new(),
            heads,
        };
        solver.region(&kernel.body, &mut Waiting::<D>::new());
        solver.flow
    }

    /// The fact about a value.
    pub fn fact(&self, value: Value) -> Fact {
        self.facts[value.index()].unwrap_or(self.fallback)
    }

    /// Whether some units may break out of this loop or scope while others go on in it.
    pub fn is_left_apart(&self, label: Label) -> bool {
        self.left_apart[label.index()]
    }

    /// Whether, just after this construct, some units may be waiting at the end of an outer one.
    pub fn loses_units(&self, label: Label) -> bool {
        self.loses_units[label.index()]
    }
}

/// The open constructs at whose end units may be waiting, by depth, and why.
type Waiting<D> = SmallVec<[(usize, Split<<D as Domain>::Fact>); 2]>;

struct Open<'a, D: Domain> {
    label: Label,
    results: &'a [Value],
    /// Set for an `If` that may part the units.
    split: Option<Split<D::Fact>>,
    /// The worst `split` of this construct and those around it.
    enclosing: Option<Split<D::Fact>>,
    /// The worst reason why units may reach its end apart.
    apart: Option<Split<D::Fact>>,
    /// Who may be waiting once this construct is over.
    after: Waiting<D>,
}

struct Solver<'a, D: Domain> {
    domain: &'a mut D,
    flow: Flow<D::Fact>,
    open: Vec<Open<'a, D>>,
    /// Who may be waiting at the start of each loop's round. Like the facts, it only grows, so a
    /// settled inner loop costs one pass however often its outer loop is revisited.
    heads: Vec<Waiting<D>>,
}

impl<'a, D: Domain> Solver<'a, D> {
    fn worst(splits: impl Iterator<Item = Split<D::Fact>>) -> Option<Split<D::Fact>> {
        splits.reduce(|a, b| {
            if D::join(a.fact, b.fact) == a.fact {
                a
            } else {
                b
            }
        })
    }

    fn unite(into: &mut Waiting<D>, from: &[(usize, Split<D::Fact>)]) -> bool {
        let mut changed = false;
        for &(depth, split) in from {
            match into.iter_mut().find(|entry| entry.0 == depth) {
                Some((_, old)) if D::join(old.fact, split.fact) == old.fact => continue,
                Some((_, old)) => {
                    *old = Split {
                        fact: D::join(old.fact, split.fact),
                        ..split
                    }
                }
                None => into.push((depth, split)),
            }
            changed = true;
        }
        changed
    }

    fn raise(&mut self, value: Value, fact: D::Fact) -> bool {
        let slot = &mut self.flow.facts[value.index()];
        let joined = Some(D::join(slot.unwrap_or(fact), fact));
        core::mem::replace(slot, joined) != joined
    }

    fn pass(&mut self, to: &[Value], from: &[Value]) -> bool {
        let pairs = to.iter().zip(from);
        pairs.fold(false, |changed, (&to, &from)| {
            self.raise(to, self.flow.fact(from)) | changed
        })
    }

    fn merge(&mut self, results: &[Value], parted: D::Fact) {
        for &result in results {
            let known = |value| self.flow.fact(value);
            if let Some(fact) = self.domain.merged(result, parted, &known) {
                self.raise(result, fact);
            }
        }
    }

    /// Says whether the region yields.
    fn region(&mut self, region: &'a Region, waiting: &mut Waiting<D>) -> bool {
        for inst in &region.insts {
            if let Some(label) = inst.op.label() {
                self.construct(inst, label, waiting);
                continue;
            }
            let enclosing = self.open.last().and_then(|open| open.enclosing);
            let split = Self::worst(enclosing.into_iter().chain(waiting.iter().map(|w| w.1)));
            let fact = self
                .domain
                .inst(inst, &|value| self.flow.fact(value), split);
            if let Some(result) = inst.results.first() {
                self.flow.facts[result.index()] = Some(fact);
            }
        }
        if let Exit::Break(label, values) = &region.exit {
            self.leave(*label, values, waiting);
        }
        region.exit.yields()
    }

    fn construct(&mut self, inst: &'a Inst, label: Label, waiting: &mut Waiting<D>) {
        let split = match inst.op {
            Op::If { cond, .. } => D::parts(self.flow.fact(cond)),
            _ => None,
        }
        .map(|fact| Split {
            fact,
            loc: inst.loc,
        });
        let outer = self.open.last().and_then(|open| open.enclosing);
        let enclosing = Self::worst(outer.into_iter().chain(split));
        let (depth, after) = (self.open.len(), Waiting::<D>::new());
        self.open.push(Open {
            label,
            results: &inst.results,
            split,
            enclosing,
            apart: split,
            after,
        });
        if let Op::Loop {
            params,
            inits,
            body,
            ..
        } = &inst.op
        {
            self.pass(params, inits);
            Self::unite(&mut self.heads[label.index()], waiting);
            loop {
                let mut inside = self.heads[label.index()].clone();
                if !self.region(body, &mut inside) {
                    break;
                }
                let rose = self.pass(params, body.exit.values());
                if !(Self::unite(&mut self.heads[label.index()], &inside) | rose) {
                    break;
                }
            }
        } else {
            for region in inst.op.regions() {
                let mut inside = waiting.clone();
                if self.region(region, &mut inside) {
                    self.pass(&inst.results, region.exit.values());
                    Self::unite(&mut self.open[depth].after, &inside);
                }
            }
        }
        if let Some(split) = self.open[depth].apart {
            self.merge(&inst.results, split.fact);
        }
        *waiting = self.open.swap_remove(depth).after;
        waiting.retain(|entry| entry.0 < depth);
        self.flow.loses_units[label.index()] |= !waiting.is_empty();
    }

    fn leave(&mut self, label: Label, values: &[Value], waiting: &Waiting<D>) {
        let Some(target) = self.open.iter().rposition(|open| open.label == label) else {
            return;
        };
        let results = self.open[target].results;
        self.pass(results, values);
        Self::unite(&mut self.open[target].after, waiting);
        let branches = self.open[target..].iter().filter_map(|open| open.split);
        let earlier = waiting
            .iter()
            .filter(|entry| entry.0 >= target)
            .map(|entry| entry.1);
        let Some(split) = Self::worst(branches.chain(earlier)) else {
            return;
        };
        self.flow.left_apart[label.index()] = true;
        let apart = &mut self.open[target].apart;
        *apart = Self::worst(apart.iter().copied().chain([split]));
        for (depth, open) in self.open.iter_mut().enumerate().skip(target + 1) {
            // Those who go on after this construct parted from these at it, whatever else has
            // parted these since.
            let here = waiting.iter().filter(|entry| entry.0 == depth);
            let parted = open.split.into_iter().chain(here.map(|entry| entry.1));
            if let Some(split) = Self::worst(parted) {
                Self::unite(&mut open.after, &[(target, split)]);
            }
        }
    }
}
