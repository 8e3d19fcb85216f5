//! Makes a kernel end, with no barrier missed, on a target whose units cannot exit.
//!
//! A unit that fails a check only sets its `faulted` flag and goes on. The emitter keeps it from
//! writing memory, and its values mean nothing from then on. This pass sees to the rest:
//!
//! 1. A faulted unit leaves every loop that has no barrier at the start of its next round.
//! 2. Where some unit may have faulted, the cube takes a *vote* at each barrier and before each
//!    branch that decides which barrier comes next. If any unit has faulted, all leave the kernel
//!    together. So meaningless values never steer a barrier, nor reach a unit through one.
//! 3. A loop that may be waiting for another unit's write also looks for faults in the whole launch.
//!
//! Every break must name the innermost loop or scope beforehand. Those of votes do not.

use std::mem;

use gridlane_ir::{Exit, Inst, Kernel, Label, Loc, Memory, Op, Region, Space, Ty, Value, Values};

use crate::walk::{may_break, when, with_inner};

/// Stand-in memories, whose accesses the emitter writes as calls of the fault library.
#[derive(Clone, Copy)]
pub struct Signals {
    /// A `Load` says whether this unit has faulted, and a `CubeLoad` takes a vote.
    pub faulted: Memory,
    /// A `Store` makes this unit count as faulted if any in the launch has.
    pub launch: Memory,
}

/// Does nothing to a kernel that has no checks.
pub(crate) fn contain_faults(kernel: &mut Kernel) -> Option<Signals> {
    let loc = kernel.body.walk().find(|inst| is_check(inst))?.loc;

    let mut is_read = vec![false; kernel.values().len()];
    kernel.body.for_each_region_mut(|region| {
        let operands = region.insts.iter().flat_map(|inst| inst.op.operands());
        for value in operands.chain(region.exit.values().iter().copied()) {
            is_read[value.index()] = true;
        }
    });
    let flag = Space::Local {
        ty: Ty::Bool,
        len: 1,
    };
    let signals = Signals {
        faulted: kernel.new_memory("faulted", flag),
        launch: kernel.new_memory("launch", flag),
    };
    let (mut body, whole) = (mem::take(&mut kernel.body), kernel.new_label());
    let mut pass = Pass {
        kernel,
        signals,
        is_read,
        whole,
        has_voted: false,
    };
    pass.region(&mut body, false, false);
    if pass.has_voted {
        let op = Op::Scope {
            label: whole,
            body: Box::new(body),
        };
        body = Region::default();
        body.insts.push(Inst {
            op,
            results: Values::new(),
            loc,
        });
    }
    kernel.body = body;
    Some(signals)
}

fn is_check(inst: &Inst) -> bool {
    matches!(inst.op, Op::CheckIndex { .. } | Op::Require { .. })
}

fn has_barrier(inst: &Inst) -> bool {
    with_inner(inst).any(|inst| inst.op.is_barrier())
}

struct Pass<'a> {
    kernel: &'a mut Kernel,
    signals: Signals,
    is_read: Vec<bool>,
    /// The scope around the whole kernel.
    whole: Label,
    has_voted: bool,
}

impl Pass<'_> {
    /// `doubt` says that some unit may have faulted since the last vote, and is returned as it
    /// stands at the region's end. `barrier_after` says that a yield leads on to a barrier that a
    /// break would skip.
    fn region(&mut self, region: &mut Region, mut doubt: bool, barrier_after: bool) -> bool {
        let insts = mem::take(&mut region.insts);
        let last_barrier = insts.iter().rposition(has_barrier);
        let barrier_after = barrier_after && region.exit.yields();
        for (at, mut inst) in insts.into_iter().enumerate() {
            let barrier_after = barrier_after || last_barrier.is_some_and(|last| at < last);
            let steers = has_barrier(&inst) || (barrier_after && may_break(&inst));
            if steers && mem::take(&mut doubt) {
                self.vote(&mut region.insts, inst.loc);
                if inst.op == Op::Barrier {
                    continue;
                }
            }
            let before = doubt;
            doubt |= self.may_raise_doubt(&inst);
            match &mut inst.op {
                Op::If {
                    then, otherwise, ..
                } => {
                    self.region(then, before, barrier_after);
                    self.region(otherwise, before, barrier_after);
                }
                Op::Scope { body, .. } => drop(self.region(body, before, false)),
                Op::Loop { .. } => self.repeat(&mut inst, steers, doubt),
                _ => {}
            }
            region.insts.push(inst);
        }
        doubt
    }

    /// Whether it reads what another unit may be about to write.
    fn listens(&self, inst: &Inst) -> bool {
        let is_read = |result: &Value| self.is_read[result.index()];
        matches!(inst.op, Op::Atomic { .. } | Op::CubeLoad { .. })
            && inst.results.iter().any(is_read)
    }

    fn may_wait(&self, inst: &Inst) -> bool {
        matches!(inst.op, Op::Loop { .. }) && with_inner(inst).any(|inner| self.listens(inner))
    }

    fn may_raise_doubt(&self, inst: &Inst) -> bool {
        with_inner(inst).any(|inner| is_check(inner) || self.may_wait(inner))
    }

    fn repeat(&mut self, inst: &mut Inst, has_barrier: bool, doubt: bool) {
        let (waits, loc) = (self.may_wait(inst), inst.loc);
        let Op::Loop { label, body, .. } = &mut inst.op else {
            return;
        };
        let mut head = Vec::new();
        if waits {
            let (index, value) = (self.zero(Ty::Usize), self.zero(Ty::Bool));
            let op = Op::Store {
                memory: self.signals.launch,
                index,
                value,
            };
            head.push(Inst {
                op,
                results: Values::new(),
                loc,
            });
        }
        if has_barrier {
            let mut tail = body
                .insts
                .iter()
                .rev()
                .take_while(|inst| !inst.op.is_barrier());
            let doubt = waits || tail.any(|inst| self.may_raise_doubt(inst));
            self.region(body, doubt, true);
        } else {
            self.region(body, doubt, false);
            if doubt {
                let op = Op::Load {
                    memory: self.signals.faulted,
                    index: self.zero(Ty::Usize),
                };
                let results = inst
                    .results
                    .iter()
                    .map(|&result| self.zero(self.kernel.ty(result)));
                let exit = Exit::Break(*label, results.collect());
                self.leave_if(&mut head, op, exit, loc);
            }
        }
        body.insts.splice(0..0, head);
    }

    fn vote(&mut self, out: &mut Vec<Inst>, loc: Loc) {
        self.has_voted = true;
        let index = self.zero(Ty::Usize);
        let op = Op::CubeLoad {
            memory: self.signals.faulted,
            index,
            atomic: false,
        };
        self.leave_if(out, op, Exit::Break(self.whole, Values::new()), loc);
    }

    fn leave_if(&mut self, out: &mut Vec<Inst>, op: Op, exit: Exit, loc: Loc) {
        let cond = self.kernel.new_value(Ty::Bool);
        out.push(Inst {
            op,
            results: Values::from_slice(&[cond]),
            loc,
        });
        out.push(when(
            self.kernel,
            cond,
            Region {
                insts: Vec::new(),
                exit,
            },
            loc,
        ));
    }

    fn zero(&mut self, ty: Ty) -> Value {
        self.kernel.constant(ty, 0)
    }
}
