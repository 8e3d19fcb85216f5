//! What the contents of a kernel's buffers can decide: how long it runs, and where it writes.

use alloc::vec;
use alloc::vec::Vec;

use crate::maps::FxHashSet;

use super::{Domain, Flow, Split};
use crate::{FragmentOp, Inst, Kernel, Memory, Op, Region, Space, Value, with_stack_for};

/// The fact about a value is whether it depends on what a buffer holds.
struct FromData {
    /// By memory.
    holds_data: Vec<bool>,
    changed: bool,
}

impl Domain for FromData {
    type Fact = bool;

    fn constant(&self, _: Value) -> bool {
        false
    }

    fn join(a: bool, b: bool) -> bool {
        a | b
    }

    fn parts(cond: bool) -> Option<bool> {
        cond.then_some(true)
    }

    fn inst(
        &mut self,
        inst: &Inst,
        fact: &dyn Fn(Value) -> bool,
        split: Option<Split<bool>>,
    ) -> bool {
        let operands = inst.op.operands().into_iter().any(fact);
        let holds_data = |(memory, _): (Memory, _)| self.holds_data[memory.index()];
        let is_data = operands || inst.op.touched().any(holds_data);
        for (memory, _) in inst.op.touched().filter(|(_, access)| access.writes) {
            if is_data || split.is_some() {
                self.changed |= !core::mem::replace(&mut self.holds_data[memory.index()], true);
            }
        }
        is_data || (split.is_some() && matches!(inst.op, Op::Plane(_)))
    }
}

/// What depends on the contents of a kernel's buffers, beyond the values that it computes.
pub struct Steering<'a> {
    kernel: &'a Kernel,
    flow: Flow<bool>,
}

type Places = FxHashSet<(Memory, Value)>;

impl<'a> Steering<'a> {
    /// Analyses a kernel.
    pub fn of(kernel: &'a Kernel) -> Self {
        let is_buffer = |it: &crate::MemoryInfo| matches!(it.space, Space::Buffer { .. });
        let mut domain = FromData {
            holds_data: kernel.memories.iter().map(is_buffer).collect(),
            changed: false,
        };
        let flow = with_stack_for(kernel.body.depth(), || {
            loop {
                let flow = Flow::new(kernel, &mut domain, false);
                if !core::mem::take(&mut domain.changed) {
                    return flow;
                }
            }
        });
        Self { kernel, flow }
    }

    /// Whether running on garbage could show in more than the kernel's outputs: it prints, or data
    /// can keep one of its loops going.
    pub fn needs_good_input(&self) -> bool {
        self.kernel.body.walk().any(|inst| match inst.op {
            Op::Loop { label, .. } => {
                self.flow.is_left_apart(label) || self.flow.loses_units(label)
            }
            Op::Print { .. } => true,
            _ => false,
        })
    }

    /// For each buffer, whether the grid and the scalars alone decide which of its bytes are written.
    pub fn has_fixed_writes(&self) -> Vec<bool> {
        let (mut is_fixed, body) = (vec![true; self.kernel.memories.len()], &self.kernel.body);
        with_stack_for(body.depth(), || self.check(body, None, &mut is_fixed));
        let buffers = self.kernel.buffers();
        buffers
            .map(|(memory, _)| is_fixed[memory.index()])
            .collect()
    }

    /// Where data decides whether `region` runs, `sure` has the places that are written either way.
    fn check(&self, region: &Region, sure: Option<&Places>, is_fixed: &mut [bool]) {
        for inst in &region.insts {
            if let Some((memory, index, _)) = inst.op.access().filter(|it| it.2.writes) {
                is_fixed[memory.index()] &=
                    !self.flow.fact(index) && sure.is_none_or(|it| it.contains(&(memory, index)));
            }
            if let Op::Fragment(FragmentOp::Store { tile, .. }) = inst.op {
                let moves = self.flow.fact(tile.index) || self.flow.fact(tile.stride);
                is_fixed[tile.memory.index()] &= !moves && sure.is_none();
            }
            let is_steered = match inst.op {
                Op::If { cond, .. } => self.flow.fact(cond),
                _ => (inst.op.label()).is_some_and(|label| self.flow.is_left_apart(label)),
            };
            let own = (is_steered && sure.is_none()).then(|| always_written(inst).0);
            for inner in inst.op.regions() {
                self.check(inner, sure.or(own.as_ref()), is_fixed);
            }
        }
    }
}

/// The places that every path through `inst` writes, and whether none of those paths breaks.
fn always_written(inst: &Inst) -> (Places, bool) {
    if let Op::Store { memory, index, .. } = inst.op {
        return (Places::from_iter([(memory, index)]), true);
    }
    let of_region = |region: &Region| {
        let mut places = Places::default();
        for (more, goes_on) in region.insts.iter().map(always_written) {
            places.extend(more);
            if !goes_on {
                return (places, false);
            }
        }
        (places, region.exit.yields())
    };
    let paths = inst.op.regions().map(of_region);
    let both = paths.reduce(|a, b| (&a.0 & &b.0, a.1 && b.1));
    both.unwrap_or((Places::default(), true))
}
