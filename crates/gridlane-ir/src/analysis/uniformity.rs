//! Which values are the same for all units of a cube, and whether all reach each barrier. Likewise for
//! a plane and its fragments.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;

use crate::maps::FxHashSet;

use super::partings::Partings;
use super::{Domain, Flow, Split};
use crate::{
    AtomicOp, Builtin, Expr, Inst, Kernel, KernelError, Label, Loc, Op, PlaneOp, Space, Value,
};

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    Uniform,
    /// Would be uniform, or nearer to it, if this load were made once for the cube.
    After(Value),
    Varying,
}

/// The units that are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Cube,
    Plane,
}

struct GroupDomain<'a> {
    kernel: &'a Kernel,
    group: Group,
    /// Without them, every result differs that units reach apart. They are slow to find, so they
    /// are looked for only if a barrier would otherwise be refused.
    partings: Option<&'a Partings>,
    /// The worst that is stored in each local array.
    locals: Vec<Spread>,
    locals_changed: bool,
    /// Barriers that some units may skip: whether the user wrote it, where, and why.
    skipped: Vec<(bool, Loc, Split<Spread>)>,
    /// Loads that could be made once for the cube.
    loads: Vec<Value>,
    /// An operation on fragments that a plane may not make as one, and the branch that parts it, if one does.
    torn: Option<(Loc, Option<Loc>)>,
}

impl Domain for GroupDomain<'_> {
    type Fact = Spread;

    fn constant(&self, _: Value) -> Spread {
        Spread::Uniform
    }

    fn join(a: Spread, b: Spread) -> Spread {
        a.max(b)
    }

    fn parts(cond: Spread) -> Option<Spread> {
        (cond != Spread::Uniform).then_some(cond)
    }

    fn merged(
        &self,
        result: Value,
        parted: Spread,
        fact: &dyn Fn(Value) -> Spread,
    ) -> Option<Spread> {
        match self.partings {
            Some(partings) => partings.conditions(result).map(fact).max(),
            None => Some(parted),
        }
    }

    fn inst(
        &mut self,
        inst: &Inst,
        fact: &dyn Fn(Value) -> Spread,
        split: Option<Split<Spread>>,
    ) -> Spread {
        let operands = inst
            .op
            .operands()
            .into_iter()
            .map(fact)
            .fold(Spread::Uniform, Spread::max);
        let of_planes = self.group == Group::Plane;
        match inst.op {
            Op::Pure(Expr::Builtin(Builtin::PlanePos))
            | Op::Plane(PlaneOp::Reduce(..) | PlaneOp::Ballot(_))
                if of_planes =>
            {
                Spread::Uniform
            }
            Op::Plane(PlaneOp::Shuffle { lane, .. })
                if of_planes && split.is_none() && self.kernel.as_const(lane) == Some(0) =>
            {
                Spread::Uniform
            }
            Op::Fragment(op) if of_planes && op.is_collective() => {
                if split.is_some() || operands != Spread::Uniform {
                    self.torn.get_or_insert((inst.loc, split.map(|it| it.loc)));
                }
                Spread::Uniform
            }
            Op::Pure(Expr::Builtin(
                Builtin::UnitIndex | Builtin::UnitPos(_) | Builtin::PlanePos | Builtin::Lane,
            )) => Spread::Varying,
            Op::Pure(_) => operands,
            Op::Barrier | Op::CubeLoad { .. } => {
                self.skipped
                    .extend(split.map(|split| (inst.op == Op::Barrier, inst.loc, split)));
                Spread::Uniform
            }
            Op::Load { memory, .. }
            | Op::Atomic {
                memory,
                op: AtomicOp::Load,
                ..
            } => match self.kernel[memory].space {
                Space::Local { .. } => operands.max(self.locals[memory.index()]),
                _ if operands != Spread::Uniform || !self.kernel[memory].access.writes => operands,
                _ => {
                    self.loads
                        .extend(split.is_none().then_some(inst.results[0]));
                    Spread::After(inst.results[0])
                }
            },
            Op::Store { memory, .. }
                if matches!(self.kernel[memory].space, Space::Local { .. }) =>
            {
                let stored = split.map_or(operands, |split| split.fact.max(operands));
                let held = &mut self.locals[memory.index()];
                self.locals_changed |= stored > *held;
                *held = stored.max(*held);
                Spread::Varying
            }
            _ => Spread::Varying,
        }
    }
}

fn solve<'a>(
    kernel: &'a Kernel,
    group: Group,
    partings: Option<&'a Partings>,
) -> (Flow<Spread>, GroupDomain<'a>) {
    let mut locals = vec![Spread::Uniform; kernel.memories.len()];
    loop {
        let (skipped, loads) = (Vec::new(), Vec::new());
        let mut domain = GroupDomain {
            kernel,
            group,
            torn: None,
            partings,
            locals,
            locals_changed: false,
            skipped,
            loads,
        };
        let flow = Flow::new(kernel, &mut domain, Spread::Uniform);
        if !domain.locals_changed {
            return (flow, domain);
        }
        locals = domain.locals;
    }
}

/// Which values of a kernel are the same for all units of a cube that compute them.
pub struct Uniformity(Flow<Spread>);

impl Uniformity {
    /// Analyses a kernel.
    pub fn of(kernel: &Kernel) -> Self {
        Self(solve(kernel, Group::Cube, None).0)
    }

    /// As [`Self::of`], but looks as closely as it takes to see that all units reach each barrier.
    pub fn for_barriers(kernel: &Kernel) -> Self {
        let (flow, found) = solve(kernel, Group::Cube, None);
        if found.skipped.is_empty() {
            return Self(flow);
        }
        Self(solve(kernel, Group::Cube, Some(&Partings::of(kernel))).0)
    }

    /// Whether all units that compute `value` together get the same bits, races or not.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.0.fact(value) == Spread::Uniform
    }

    /// See [`Flow::loses_units`].
    pub fn loses_units(&self, label: Label) -> bool {
        self.0.loses_units(label)
    }
}

/// After this many rounds of single loads, all that could be are made once for the cube.
const CHOOSY_ROUNDS: usize = 8;

/// Makes the loads that steer barriers into [`Op::CubeLoad`]s, and refuses a barrier that only
/// some units could reach even so.
pub fn settle_barriers(kernel: &mut Kernel) -> Result<(), KernelError> {
    if !kernel.body.walk().any(|inst| inst.op.is_barrier()) {
        return Ok(());
    }
    let mut partings = None;
    for round in 0.. {
        let (_, found) = solve(kernel, Group::Cube, partings.as_ref());
        let hopeless = found
            .skipped
            .iter()
            .filter(|(.., split)| split.fact == Spread::Varying);
        if let Some(&(_, barrier, split)) = hopeless.min_by_key(|(explicit, ..)| !explicit) {
            if partings.is_none() {
                partings = Some(Partings::of(kernel));
                continue;
            }
            let (barrier, branch) = (kernel[barrier], kernel[split.loc]);
            return Err(KernelError::DivergentBarrier { barrier, branch });
        }
        let causes = found
            .skipped
            .iter()
            .filter_map(|(.., split)| match split.fact {
                Spread::After(load) => Some(load),
                _ => None,
            });
        let mut loads: FxHashSet<Value> = causes.collect();
        if loads.is_empty() {
            break;
        }
        if round >= CHOOSY_ROUNDS {
            loads.extend(found.loads);
        }
        kernel.body.for_each_region_mut(|region| {
            for inst in &mut region.insts {
                if let (Some((memory, index, access)), [result]) =
                    (inst.op.access(), &*inst.results)
                    && loads.contains(result)
                {
                    inst.op = Op::CubeLoad {
                        memory,
                        index,
                        atomic: access.atomic,
                    };
                }
            }
        });
    }
    Ok(())
}

/// Refuses an operation on fragments that the units of a plane might not make together and alike.
pub(crate) fn check_fragments(kernel: &Kernel) -> Result<(), KernelError> {
    let torn = |partings| solve(kernel, Group::Plane, partings).1.torn;
    if !kernel.has_fragments() || torn(None).is_none() {
        return Ok(());
    }
    let partings = Partings::of(kernel);
    let Some((loc, branch)) = solve(kernel, Group::Plane, Some(&partings)).1.torn else {
        return Ok(());
    };
    let cause = match branch {
        Some(branch) => format!("the condition at {}", kernel[branch]),
        None => "its slice, stride or value".into(),
    };
    Err(KernelError::Refused {
        location: kernel[loc],
        message: format!(
            "a whole plane works on a fragment, but {cause} may differ between the plane's units; compute that \
             from `PLANE_POS` and not from the unit's position, or take `plane_broadcast(it, 0)`"
        ),
    })
}
