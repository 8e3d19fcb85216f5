//! Finds the branches that decide whether a barrier is reached, by a condition that a browser cannot see to be the
//! same in all units. It trusts no writable buffer, and ours are all bound for writing.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{Builtin, Exit, Expr, Inst, Kernel, Label, Op, Region};
use gridlane_lower::with_inner;
use rustc_hash::FxHashSet;

struct Finder<'a> {
    definitions: &'a Definitions,
    /// By value, whether a browser sees that it is uniform.
    is_evident: Vec<bool>,
    /// The constructs around here, of which a break would skip a barrier.
    with_barriers: Vec<Label>,
    found: FxHashSet<Label>,
}

pub(super) fn doubted_branches(kernel: &Kernel, definitions: &Definitions) -> FxHashSet<Label> {
    let mut finder = Finder {
        definitions,
        is_evident: kernel
            .values()
            .map(|it| kernel.as_const(it).is_some())
            .collect(),
        with_barriers: Vec::new(),
        found: FxHashSet::default(),
    };
    finder.region(&kernel.body, &[]);
    finder.found
}

fn has_barrier(inst: &Inst) -> bool {
    with_inner(inst).any(|it| it.op.is_barrier())
}

impl Finder<'_> {
    /// `scopes` are those around the region, of which nothing but the region's own barriers is left.
    fn region(&mut self, region: &Region, scopes: &[Label]) {
        let last_barrier = region.insts.iter().rposition(has_barrier);
        for (at, inst) in region.insts.iter().enumerate() {
            let known = self.with_barriers.len();
            match last_barrier.is_some_and(|last| at < last) {
                true => {
                    self.with_barriers.extend(scopes);
                    self.inst(inst, &[]);
                }
                false => self.inst(inst, scopes),
            }
            self.with_barriers.truncate(known);
        }
    }

    fn inst(&mut self, inst: &Inst, scopes: &[Label]) {
        match &inst.op {
            Op::Pure(expr) => {
                self.is_evident[inst.results[0].index()] = match expr {
                    Expr::Builtin(it) => matches!(
                        it,
                        Builtin::CubePos(_) | Builtin::CubeCount(_) | Builtin::PlaneDim
                    ),
                    _ => expr.operands().all(|it| self.is_evident[it.index()]),
                };
            }
            Op::If { label, cond, .. } => {
                let mut regions = with_inner(inst).flat_map(|it| it.op.regions());
                let skips = |region: &Region| matches!(region.exit, Exit::Break(to, _) if self.with_barriers.contains(&to));
                if !self.is_evident[cond.index()] && (has_barrier(inst) || regions.any(skips)) {
                    self.found.insert(*label);
                }
                inst.op.regions().for_each(|arm| self.region(arm, scopes));
            }
            Op::Loop {
                label,
                params,
                body,
                ..
            } if has_barrier(inst) => {
                for &param in params {
                    let counter = self.definitions.counter(param);
                    self.is_evident[param.index()] = counter.is_some_and(|it| {
                        self.is_evident[it.init.index()] && self.is_evident[it.step.index()]
                    });
                }
                self.with_barriers.extend(scopes.iter().chain([label]));
                self.region(body, &[]);
            }
            Op::Loop { body, .. } => self.region(body, scopes),
            Op::Scope { label, body } => self.region(body, &[scopes, &[*label]].concat()),
            _ => {}
        }
    }
}
