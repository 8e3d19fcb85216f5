//! Finds the loops whose last few lanes are better finished one at a time.
//!
//! A round of a loop that gathers costs about the same however few lanes are still in it. When those could
//! all do their rounds as scalar code in less time, they are *stragglers*, and each runs the rest of the
//! loop by itself. The plan for that code is the kernel's own, in a layout of one lane.

use gridlane_ir::{Exit, Inst, Label, Op, Value};
use rustc_hash::FxHashSet;

use super::{Facts, Layout};

/// The cycles that a straggler's round takes beyond its instructions: a share of its start, and of the
/// mispredicted branch at its end.
const OVERHEAD: f64 = 6.0;
/// The share of a round's estimate that one lane runs, since it takes only one arm of each branch.
const SHARE_RUN: f64 = 0.5;

pub(crate) struct Stragglers<'k> {
    pub(crate) scalar: Facts<'k>,
    loops: Vec<(Label, Tail)>,
}

/// The end of one loop.
pub(crate) struct Tail {
    /// The most lanes that are finished one at a time.
    pub(crate) most: u32,
    /// The loop's parameters, and the values from outside that it reads.
    pub(crate) inputs: Vec<Value>,
    /// The constructs around the loop that it breaks out of.
    pub(crate) escapes: Vec<Label>,
}

impl<'k> Stragglers<'k> {
    pub(super) fn of(facts: &Facts<'k>) -> Option<Self> {
        let (kernel, layout) = (facts.kernel, facts.layout);
        // Lanes that exchange values must stay in step.
        if layout.width < 8 || facts.machine.is_seen || facts.estimate.divergent.is_empty() {
            return None;
        }
        let scalar = facts.in_layout(Layout { width: 1, ..layout });
        // So must those that may wait for each other, through the results of atomics.
        let is_awaited = |inst: &Inst| {
            let is_atomic = matches!(inst.op, Op::Atomic { .. });
            let mut used = inst.results.iter().filter(|&&it| facts.is_used(it));
            used.any(|&it| is_atomic || !scalar.shape(it).is_uniform())
        };
        if kernel.body.walk().any(is_awaited) {
            return None;
        }
        let tail = |inst: &Inst| {
            let label = inst.op.label()?;
            // Each brings results of its own.
            let has_lanes = |&result: &Value| !facts.shape(result).is_exact();
            if !facts.estimate.divergent.contains(&label) || !inst.results.iter().all(has_lanes) {
                return None;
            }
            let [together, alone] = [facts, &scalar].map(|it| it.estimate.rounds[&label]);
            let most = ((together / (alone * SHARE_RUN + OVERHEAD)) as u32).min(layout.width / 4);
            (most > 1).then(|| (label, Tail::of(facts, inst, most)))
        };
        let loops: Vec<_> = kernel.body.walk().filter_map(tail).collect();
        (!loops.is_empty()).then_some(Self { scalar, loops })
    }

    pub(crate) fn tail(&self, label: Label) -> Option<&Tail> {
        let mut loops = self.loops.iter();
        loops.find_map(|(it, tail)| (*it == label).then_some(tail))
    }
}

impl Tail {
    fn of(facts: &Facts<'_>, repeat: &Inst, most: u32) -> Self {
        let Op::Loop { params, body, .. } = &repeat.op else {
            unreachable!("only a loop has rounds")
        };
        let (mut known, mut labels) = (FxHashSet::default(), Vec::from_iter(repeat.op.label()));
        let (mut read, mut regions) = (params.to_vec(), vec![&**body]);
        for inst in body.walk() {
            known.extend(inst.results.iter().copied());
            if let Op::Loop { params, .. } = &inst.op {
                known.extend(params.iter().copied());
            }
            labels.extend(inst.op.label());
            read.extend(inst.op.operands());
            regions.extend(inst.op.regions());
        }
        let mut escapes = Vec::new();
        for region in regions {
            read.extend(region.exit.values());
            if let Exit::Break(label, _) = region.exit
                && !labels.contains(&label)
            {
                labels.push(label);
                escapes.push(label);
            }
        }
        read.retain(|&it| facts.kernel.as_const(it).is_none() && known.insert(it));
        Self {
            most,
            inputs: read,
            escapes,
        }
    }
}
