//! A second version of a kernel, for the cubes that are away from the edges of its grid.
//!
//! Clamps, bounds guards and checks act only at the edges, but their tests would run in every plane, and
//! cost more than the work of a small stencil. So we *claim* that they are idle, and simplify the kernel as
//! if they were. The host then looks, for each launch, for a box of cubes in which it can prove every claim.
//! Those cubes run this version and the others the general one, so a wrong claim costs only speed.
//!
//! If its units need nothing of each other, this version may also run several cubes side by side as one.

mod claims;
mod merge;

use std::ops::Range;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{BinaryOp, Builtin, Expr, Inst, Kernel, Op, Site, Space, Ty, Value, passes};
use gridlane_lower::Sizes;

use crate::plan::{Launch, Limits, Origins, limits_in};
pub(crate) use merge::{can_merge, merged};

/// The most instructions in a kernel that gets a second version, since that takes time to compile.
const MOST_INSTRUCTIONS: usize = 600;
/// A 32-bit index that is claimed to be this near to zero cannot wrap between any two lanes.
const FARTHEST_INDEX: i128 = (1 << 30) - 1;

/// The cubes along each axis.
pub type Cubes = [Range<u32>; 3];

/// A kernel with its claims still in it, to be proved.
pub(crate) struct Interior {
    kernel: Kernel,
    definitions: Definitions,
    origins: Origins,
    /// The site of every claimed condition.
    site: Site,
    /// The widening casts in indices that are claimed not to wrap.
    casts: Vec<Value>,
}

/// A kernel that is right only where the claims hold.
#[derive(Clone)]
pub(crate) struct Version {
    pub(crate) kernel: Kernel,
    /// Casts whose lanes are as far apart as those of their operand.
    pub(crate) exact_casts: Vec<Value>,
    /// How many cubes along X one of its own stands for.
    pub(crate) merged: u32,
}

impl Interior {
    /// For a prepared kernel, unless it is too large. Atomics on buffers may be summed for each run of
    /// cubes, and an interior cuts runs short.
    pub(crate) fn of(prepared: &Kernel) -> Option<Self> {
        let has_atomics = prepared.buffers().any(|(_, info)| info.access.atomic);
        if has_atomics || prepared.body.walk().nth(MOST_INSTRUCTIONS).is_some() {
            return None;
        }
        let mut kernel = prepared.clone();
        let site = claims::insert(&mut kernel);
        passes::optimise(&mut kernel);
        let definitions = Definitions::of(&kernel);
        let origins = Origins::of(&kernel, &definitions);
        let accesses = kernel.body.walk().filter_map(|inst| inst.op.access());
        let (mut pending, mut casts) = (
            Vec::from_iter(accesses.map(|(_, index, _)| index)),
            Vec::new(),
        );
        let mut seen = vec![false; kernel.values().len()];
        while let Some(value) = pending.pop() {
            match definitions.expr(value) {
                _ if std::mem::replace(&mut seen[value.index()], true) => {}
                Some(Expr::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, a, b)) => {
                    pending.extend([a, b]);
                }
                Some(Expr::Cast(a)) if matches!(kernel.ty(a), Ty::I32 | Ty::U32) => {
                    casts.extend(origins[a].is_plain().then_some(value));
                }
                _ => {}
            }
        }
        Some(Self {
            kernel,
            definitions,
            origins,
            site,
            casts,
        })
    }

    /// Whether an instruction is a check that must be proved, and is then left out.
    fn is_claim(&self, inst: &Inst) -> bool {
        match inst.op {
            Op::Require { site, .. } => site == self.site,
            Op::CheckIndex { site, index, len } => {
                let is_buffer = matches!(self.definitions.expr(len), Some(Expr::BufferLen(_)));
                is_buffer && self.kernel.enforces(site) && self.origins[index].is_plain()
            }
            _ => false,
        }
    }

    /// The kernel without its claims.
    pub(crate) fn version(&self) -> Version {
        let (mut kernel, mut body) = (self.kernel.clone(), self.kernel.body.clone());
        body.for_each_region_mut(|region| {
            for mut inst in std::mem::take(&mut region.insts) {
                if let Op::Pure(Expr::Cast(narrow)) = &mut inst.op
                    && self.casts.contains(&inst.results[0])
                {
                    // An inactive lane 0 may be below zero, and the base must then be too.
                    let (op, loc) = (Op::Pure(Expr::Bitcast(*narrow)), inst.loc);
                    *narrow = kernel.new_value(Ty::I32);
                    let results = [*narrow][..].into();
                    region.insts.push(Inst { op, results, loc });
                }
                region.insts.extend((!self.is_claim(&inst)).then_some(inst));
            }
        });
        kernel.body = body;
        merge::drop_unused(&mut kernel);
        Version {
            kernel,
            exact_casts: self.casts.clone(),
            merged: 1,
        }
    }

    /// About how many steps [`cubes`](Self::cubes) takes.
    pub(crate) fn steps(&self) -> usize {
        // Some ten boxes are tried, and a step of each is two of a launch's proof.
        20 * self.kernel.values().len()
    }

    /// A box around the middle of a launch's grid in which all claims hold. It may be empty.
    pub(crate) fn cubes(&self, sizes: Sizes<'_>) -> Cubes {
        let counts = sizes.cubes.unwrap_or_default();
        let (whole, mut found) = (
            counts.map(|count| 0..count),
            counts.map(|count| count / 2..count / 2 + 1),
        );
        if counts.contains(&0) || self.holds(sizes, &whole) {
            return whole;
        } else if !self.holds(sizes, &found) {
            return Cubes::default();
        }
        for (axis, is_up) in (0..3).flat_map(|axis| [(axis, false), (axis, true)]) {
            let grown = |by: u32| {
                let (mut cubes, Range { start, end }) = (found.clone(), found[axis].clone());
                cubes[axis] = if is_up {
                    start..end + by
                } else {
                    start - by..end
                };
                cubes
            };
            let room = if is_up {
                counts[axis] - found[axis].end
            } else {
                found[axis].start
            };
            // Most edges are one cube thick, or none.
            let (mut good, mut most) = (0, room);
            while good < most {
                let by = if room - most < 2 {
                    most
                } else {
                    good + (most - good).div_ceil(2)
                };
                match self.holds(sizes, &grown(by)) {
                    true => good = by,
                    false => most = by - 1,
                }
            }
            found = grown(good);
        }
        found
    }

    fn holds(&self, sizes: Sizes<'_>, cubes: &Cubes) -> bool {
        let exactly = |number: u64| Limits::exactly(number, Ty::U64);
        let leaf = |expr, ty: Ty| match expr {
            Expr::Builtin(Builtin::CubePos(axis)) => {
                let Range { start, end } = cubes[axis as usize];
                Some(Limits::between(start.into(), (end - 1).into()))
            }
            Expr::Builtin(Builtin::CubeCount(axis)) => {
                Some(exactly(sizes.cubes?[axis as usize].into()))
            }
            Expr::Scalar(nth) => Some(Limits::exactly(sizes.scalars[nth as usize] & ty.mask(), ty)),
            Expr::BufferLen(memory) => match self.kernel[memory].space {
                Space::Buffer {
                    binding,
                    element_bytes,
                    ..
                } => Some(exactly(
                    sizes.buffers[binding as usize].1 / u64::from(element_bytes),
                )),
                _ => None,
            },
            _ => None,
        };
        let launch = Launch {
            leaf: &leaf,
            is_claim: &|inst| self.is_claim(inst),
        };
        limits_in(&self.kernel, &self.definitions, launch).is_some_and(|limits| {
            let operands = self
                .casts
                .iter()
                .filter_map(|&cast| self.definitions.expr(cast));
            let mut found = operands
                .flat_map(Expr::operands)
                .filter_map(|it| limits[it.index()]);
            found.all(|Limits { lo, hi }| lo.abs().max(hi) <= FARTHEST_INDEX)
        })
    }
}
