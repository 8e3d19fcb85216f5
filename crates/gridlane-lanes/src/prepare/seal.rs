//! Keeps divergent breaks out of the control flow that the whole cube follows.
//!
//! After its last barrier, a unit may `return` from a region that holds barriers. That region is
//! compiled as scalar code around loops over planes, so it has no mask to take the unit out of.
//! This pass wraps the rest of such a region in a scope of its own, which every unit leaves
//! together, and remembers in variables where each unit was going.

use std::mem;

use gridlane_ir::analysis::Uniformity;
use gridlane_ir::{Exit, Inst, Kernel, Label, Loc, Memory, Op, Region, Space, Ty, Value, Values};
use gridlane_lower::Contents;
use rustc_hash::FxHashMap;

/// The variables of units on their way to a label: whether they are, and its results.
#[derive(Clone)]
struct PendingBreak {
    flag: Memory,
    results: Vec<Memory>,
}

struct Sealer<'a> {
    kernel: &'a mut Kernel,
    uniformity: Uniformity,
    contents: Contents,
    /// The enclosing constructs, outermost first.
    open: Vec<Label>,
    pending_breaks: FxHashMap<Label, PendingBreak>,
    /// For a construct, the labels that some units must go on to after it.
    onward: FxHashMap<Label, Vec<Label>>,
    changed: bool,
}

/// Says whether it changed anything; if so, the kernel has variables to promote.
pub(super) fn seal(kernel: &mut Kernel) -> bool {
    if !kernel.body.walk().any(|inst| inst.op.is_barrier()) {
        return false;
    }
    let (uniformity, contents) = (Uniformity::for_barriers(kernel), Contents::of(kernel));
    let mut body = mem::take(&mut kernel.body);
    let (open, pending_breaks, onward) = Default::default();
    let mut sealer = Sealer {
        kernel,
        uniformity,
        contents,
        open,
        pending_breaks,
        onward,
        changed: false,
    };
    sealer.region(&mut body);
    let changed = sealer.changed;
    kernel.body = body;
    changed
}

impl Sealer<'_> {
    fn region(&mut self, region: &mut Region) {
        let mut rest = mem::take(&mut region.insts).into_iter();
        let mut tail = Vec::new();
        for mut inst in rest.by_ref() {
            let Some(label) = inst.op.label() else {
                region.insts.push(inst);
                continue;
            };
            let (inside, loc) = (self.contents[label], inst.loc);
            if !inside.barrier && self.uniformity.loses_units(label) {
                tail.push(inst);
                break;
            }
            if inside.barrier || inside.escapes {
                self.open.push(label);
                inst.op.regions_mut().for_each(|inner| self.region(inner));
                self.open.pop();
            }
            if let Some(PendingBreak { flag, results }) = self.pending_breaks.remove(&label) {
                self.declare(&mut region.insts, results.iter().chain([&flag]), loc);
                let no = self.kernel.constant(Ty::Bool, 0);
                self.store(&mut region.insts, &[flag], &[no], loc);
            }
            region.insts.push(inst);
            for target in self.onward.remove(&label).unwrap_or_default() {
                self.dispatch(&mut tail, target, loc);
            }
            if !tail.is_empty() {
                break;
            }
        }
        if !tail.is_empty() {
            tail.extend(rest);
            let exit = mem::take(&mut region.exit);
            region.exit = self.wrap(&mut region.insts, Region { insts: tail, exit });
        }
    }

    /// Appends `tail` to `out` as a scope with no way out but its end, and gives the exit that
    /// all units then take: the nearest that any of them wanted.
    fn wrap(&mut self, out: &mut Vec<Inst>, mut tail: Region) -> Exit {
        self.changed = true;
        let loc = tail.insts[0].loc;
        let yields = tail.exit.yields();
        if let (true, Some(&owner)) = (yields, self.open.last()) {
            tail.exit = Exit::Break(owner, tail.exit.values().into());
        }
        let mut wanted = FxHashMap::<Label, Values>::default();
        tail.for_each_region_mut(|region| {
            if let Exit::Break(label, values) = &region.exit {
                wanted.insert(*label, values.clone());
            }
        });
        let targets: Vec<Label> = self
            .open
            .iter()
            .copied()
            .filter(|l| wanted.contains_key(l))
            .collect();
        let Some((&nearest, further)) = targets.split_last() else {
            out.append(&mut tail.insts);
            return tail.exit;
        };
        let results = self.variables(&wanted[&nearest]);
        self.declare(out, &results, loc);
        for &target in further {
            if !self.pending_breaks.contains_key(&target) {
                let (flag, results) = (self.variable(Ty::Bool), self.variables(&wanted[&target]));
                self.pending_breaks
                    .insert(target, PendingBreak { flag, results });
            }
            let onward = self.onward.entry(nearest).or_default();
            onward.extend((!onward.contains(&target)).then_some(target));
        }
        let (label, yes) = (self.kernel.new_label(), self.kernel.constant(Ty::Bool, 1));
        tail.for_each_region_mut(|region| match &region.exit {
            Exit::Break(to, values) if targets.contains(to) => {
                if *to == nearest {
                    self.store(&mut region.insts, &results, values, loc);
                } else {
                    let pending = self.pending_breaks[to].clone();
                    self.store(&mut region.insts, &pending.results, values, loc);
                    self.store(&mut region.insts, &[pending.flag], &[yes], loc);
                }
                region.exit = Exit::Break(label, Values::new());
            }
            _ => {}
        });
        out.push(Inst {
            op: Op::Scope {
                label,
                body: Box::new(tail),
            },
            results: Values::new(),
            loc,
        });
        let values = self.load(out, &results, loc);
        if yields {
            Exit::Yield(values)
        } else {
            Exit::Break(nearest, values)
        }
    }

    /// Sends the units whose pending break is to `target` there.
    fn dispatch(&mut self, out: &mut Vec<Inst>, target: Label, loc: Loc) {
        let PendingBreak { flag, results } = self.pending_breaks[&target].clone();
        let cond = self.load(out, &[flag], loc)[0];
        let then = Region {
            insts: Vec::new(),
            exit: Exit::Break(target, self.load(out, &results, loc)),
        };
        let label = self.kernel.new_label();
        let op = Op::If {
            label,
            cond,
            then: Box::new(then),
            otherwise: Box::default(),
        };
        out.push(Inst {
            op,
            results: Values::new(),
            loc,
        });
    }

    fn variable(&mut self, ty: Ty) -> Memory {
        self.kernel.new_memory("", Space::Local { ty, len: 1 })
    }

    fn variables(&mut self, like: &[Value]) -> Vec<Memory> {
        like.iter()
            .map(|&value| self.variable(self.kernel.ty(value)))
            .collect()
    }

    fn declare<'m>(
        &self,
        out: &mut Vec<Inst>,
        all: impl IntoIterator<Item = &'m Memory>,
        loc: Loc,
    ) {
        let declare = |&memory| Inst {
            op: Op::Declare(memory),
            results: Values::new(),
            loc,
        };
        out.extend(all.into_iter().map(declare));
    }

    fn store(&mut self, out: &mut Vec<Inst>, variables: &[Memory], values: &[Value], loc: Loc) {
        let index = self.kernel.constant(Ty::Usize, 0);
        for (&memory, &value) in variables.iter().zip(values) {
            out.push(Inst {
                op: Op::Store {
                    memory,
                    index,
                    value,
                },
                results: Values::new(),
                loc,
            });
        }
    }

    fn load(&mut self, out: &mut Vec<Inst>, variables: &[Memory], loc: Loc) -> Values {
        let index = self.kernel.constant(Ty::Usize, 0);
        let load = |&memory: &Memory| {
            let Space::Local { ty, .. } = self.kernel[memory].space else {
                unreachable!()
            };
            let results = Values::from_slice(&[self.kernel.new_value(ty)]);
            out.push(Inst {
                op: Op::Load { memory, index },
                results: results.clone(),
                loc,
            });
            results[0]
        };
        variables.iter().map(load).collect()
    }
}
