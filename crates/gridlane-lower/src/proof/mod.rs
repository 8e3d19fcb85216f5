//! Proves, for one launch, that checks cannot fail and that 64-bit integers fit in 32 bits.
//!
//! Most indices are arithmetic on positions, scalars and lengths, all of which the host knows when
//! it launches. A kernel is walked once, to write that arithmetic down as a list of [`Node`]s. A launch
//! only evaluates the list. Each [`Goal`] that then fails adds one risk.
//!
//! Soundness rests on one rule: a node covers every value that a unit which has not faulted can hold
//! at the place for which the node was made, in any round of any loop.

mod derive;
mod node;

use gridlane_ir::{Axis, Kernel, Space, Ty};

use crate::ranges::Range;
use crate::risks::Risk;
use crate::{Capabilities, Risks, fits_one_dispatch};
use node::{Facts, Node, NodeId, Rule};

/// What the host knows of one launch.
#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    /// `None` if the counts are in a buffer.
    pub cubes: Option<[u32; 3]>,
    /// For each buffer, where it starts from some multiple of 256 bytes, and its bytes.
    pub buffers: &'a [(u64, u64)],
    /// The bits of each scalar.
    pub scalars: &'a [u64],
}

impl Facts for Sizes<'_> {
    fn cubes(&self, axis: Axis) -> Range {
        (self.cubes).map_or(ANY_COUNT, |it| Range::exactly(it[axis as usize].into()))
    }

    fn scalar(&self, number: u32, ty: Ty) -> Range {
        Range::exactly(self.scalars[number as usize] & ty.mask())
    }

    fn bytes(&self, binding: u32) -> Range {
        Range::exactly(self.buffers[binding as usize].1)
    }
}

const ANY_COUNT: Range = Range::between(1, u32::MAX as u64);

/// Any launch on a target.
impl Facts for Capabilities {
    fn cubes(&self, _: Axis) -> Range {
        ANY_COUNT
    }

    fn scalar(&self, _: u32, ty: Ty) -> Range {
        Range::all(ty)
    }

    fn bytes(&self, _: u32) -> Range {
        Range::between(0, self.max_buffer_bytes)
    }
}

/// It holds if all of the first range is below all of the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Goal {
    less: [NodeId; 2],
    otherwise: Risk,
}

impl Goal {
    fn holds(self, ranges: &[Range]) -> bool {
        ranges[self.less[0].index()].hi < ranges[self.less[1].index()].lo
    }
}

/// Tells the risks of each launch of one kernel.
pub struct Proof {
    kernel: Kernel,
    target: Capabilities,
    nodes: Vec<Node>,
    /// Only those that some launches may meet and others miss.
    goals: Vec<Goal>,
    /// The numbers of the scalars that the nodes read.
    scalars: Vec<u32>,
    certain: Risks,
    likely: Risks,
    general: Risks,
}

impl Proof {
    /// Walks a kernel. It recurses: see [`with_stack_for`](gridlane_ir::with_stack_for).
    pub fn derive(kernel: Kernel, target: &Capabilities) -> Self {
        Self::of(kernel, target, |_| true)
    }

    /// The same, for a target that asks only which checks may fail.
    pub fn of_checks(kernel: Kernel, target: &Capabilities) -> Self {
        Self::of(kernel, target, |risk| matches!(risk, Risk::Failure(_)))
    }

    fn of(kernel: Kernel, target: &Capabilities, matters: fn(Risk) -> bool) -> Self {
        let (nodes, mut wanted) = derive::walk(&kernel, target);
        wanted.retain(|(goal, _)| matters(goal.otherwise));
        let anywhere = evaluate(&nodes, &kernel, target);
        let [mut certain, mut likely, mut general] = [(); 3].map(|()| Risks::none(&kernel));
        let (mut goals, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        for (goal, is_likely) in wanted.into_iter().filter(|it| !it.0.holds(&anywhere)) {
            let is_fixed = |id: NodeId| matches!(nodes[id.index()].rule, Rule::Fixed { .. });
            general.add(goal.otherwise);
            if goal.less.into_iter().all(is_fixed) {
                certain.add(goal.otherwise);
            } else if seen.insert(goal) {
                goals.push(goal);
            }
            if !is_likely {
                likely.add(goal.otherwise);
            }
        }
        likely.include(&certain);
        general.add(Risk::SplitGrid);
        for binding in bindings(&kernel) {
            general.add(Risk::Offset { binding });
        }
        if !target.specialises {
            (certain, likely, goals) = (general.clone(), general.clone(), Vec::new());
        }
        let nodes = keep_needed(nodes, &mut goals);
        let scalars = nodes.iter().filter_map(|node| match node.rule {
            Rule::Scalar(number) => Some(number),
            _ => None,
        });
        Self {
            scalars: scalars.collect(),
            kernel,
            target: *target,
            nodes,
            goals,
            certain,
            likely,
            general,
        }
    }

    /// The kernel that it is about.
    pub const fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// How many ranges it works out for a launch.
    pub const fn steps(&self) -> usize {
        self.nodes.len()
    }

    /// The risks of any launch.
    pub const fn general(&self) -> &Risks {
        &self.general
    }

    /// A guess at a set of risks that is small, and yet holds those of most launches.
    pub const fn likely(&self) -> &Risks {
        &self.likely
    }

    /// Numbers that are the same for two launches only if their risks are.
    pub fn key<'a>(&'a self, sizes: Sizes<'a>) -> impl Iterator<Item = u64> {
        let cubes = sizes.cubes.map_or([u64::MAX; 3], |it| it.map(u64::from));
        let buffers = (sizes.buffers.iter())
            .map(|&(start, bytes)| bytes << 1 | u64::from(self.is_offset(start)));
        let scalars = (self.scalars.iter()).map(move |&number| sizes.scalars[number as usize]);
        cubes.into_iter().chain(buffers).chain(scalars)
    }

    const fn is_offset(&self, start: u64) -> bool {
        start & (self.target.buffer_alignment - 1) != 0
    }

    /// The risks of one launch, which has all the kernel's arguments. They lie within the general ones.
    pub fn risks(&self, sizes: Sizes<'_>) -> Risks {
        let (ranges, mut risks) = (
            evaluate(&self.nodes, &self.kernel, &sizes),
            self.certain.clone(),
        );
        for goal in self.goals.iter().filter(|goal| !goal.holds(&ranges)) {
            risks.add(goal.otherwise);
        }
        if !(sizes.cubes).is_some_and(|cubes| fits_one_dispatch(cubes, self.target.max_grid)) {
            risks.add(Risk::SplitGrid);
        }
        for binding in bindings(&self.kernel) {
            if self.is_offset(sizes.buffers[binding as usize].0) {
                risks.add(Risk::Offset { binding });
            }
        }
        risks
    }
}

/// Those of the buffers that the kernel uses.
fn bindings(kernel: &Kernel) -> impl Iterator<Item = u32> {
    kernel.memories().filter_map(|(_, info)| match info.space {
        Space::Buffer { binding, .. } if info.access.is_used() => Some(binding),
        _ => None,
    })
}

fn evaluate(nodes: &[Node], kernel: &Kernel, facts: &impl Facts) -> Vec<Range> {
    let mut ranges = Vec::with_capacity(nodes.len());
    for node in nodes {
        ranges.push(node.evaluate(kernel, facts, &ranges));
    }
    ranges
}

/// Drops the nodes that no goal rests on, and renumbers the rest.
fn keep_needed(nodes: Vec<Node>, goals: &mut [Goal]) -> Vec<Node> {
    let mut needed = vec![false; nodes.len()];
    for id in goals.iter().flat_map(|goal| goal.less) {
        needed[id.index()] = true;
    }
    for (at, node) in nodes.iter().enumerate().rev() {
        for operand in &node.operands {
            needed[operand.index()] |= needed[at];
        }
    }
    let (mut kept, mut moved) = (Vec::new(), Vec::<NodeId>::new());
    for (mut node, needed) in nodes.into_iter().zip(needed) {
        moved.push(NodeId(kept.len() as u32));
        for operand in &mut node.operands {
            *operand = moved[operand.index()];
        }
        kept.extend(needed.then_some(node));
    }
    for goal in goals {
        goal.less = goal.less.map(|id| moved[id.index()]);
    }
    kept
}
