//! A kernel for one target, and the variants that launches may need of it.

use std::sync::Arc;

use gridlane_ir::analysis::Steering;
use gridlane_ir::{Kernel, KernelError, Label, Op, with_stack_for};
use rustc_hash::FxHashMap;

use crate::contain::contain_faults;
use crate::expand::{expand, flatten_deep_branches, lower_breaks};
use crate::quick::find_quick_loops;
use crate::{Capabilities, Proof, QuickLoop, Risks, Signals};

/// What all variants of a kernel have in common.
pub struct Lowered {
    target: Capabilities,
    needs_good_input: bool,
    proof: Proof,
}

/// A kernel that is right for every launch whose risks lie within `risks`.
pub struct Variant {
    /// It has only the checks that may fail, and each of those must be made.
    pub kernel: Arc<Kernel>,
    /// What it allows for.
    pub risks: Risks,
    /// Whether it allows for every launch.
    pub is_general: bool,
    /// Set if it may fault on a target whose units cannot exit.
    pub signals: Option<Signals>,
    /// The loops that may be written a second time. A back end need not.
    pub quick_loops: FxHashMap<Label, QuickLoop>,
    /// Whether it must not start while its input may yet turn out to have failed.
    pub needs_good_input: bool,
}

impl Lowered {
    /// Expands a kernel, and derives its proof.
    ///
    /// # Errors
    /// If the kernel grows too large.
    pub fn new(kernel: &Kernel, target: &Capabilities) -> Result<Self, KernelError> {
        with_stack_for(kernel.body.depth(), || {
            Ok(Self {
                target: *target,
                needs_good_input: Steering::of(kernel).needs_good_input(),
                proof: Proof::derive(expand(kernel, target)?, target),
            })
        })
    }

    /// What tells the risks of a launch.
    pub const fn proof(&self) -> &Proof {
        &self.proof
    }

    /// The variant for any launch.
    pub fn general(&self) -> Variant {
        self.variant(self.proof.general().clone())
    }

    /// The variant for these risks, which came from its proof.
    pub fn variant(&self, risks: Risks) -> Variant {
        let (expanded, target) = (self.proof.kernel(), &self.target);
        with_stack_for(expanded.body.depth(), || {
            let mut kernel = expanded.clone();
            kernel.body.for_each_region_mut(|region| {
                region.insts.retain(|inst| match inst.op {
                    Op::CheckIndex { site, .. } | Op::Require { site, .. } => risks.may_fail(site),
                    _ => true,
                });
            });
            let quick_loops = match target.wants_quick_loops {
                true => find_quick_loops(&mut kernel),
                false => FxHashMap::default(),
            };
            let signals = match target.units_can_exit {
                true => None,
                false => contain_faults(&mut kernel),
            };
            if !target.has_labels {
                lower_breaks(&mut kernel);
            }
            if let Some(depth) = target.max_branch_depth {
                flatten_deep_branches(&mut kernel, depth);
            }
            Variant {
                kernel: Arc::new(kernel),
                is_general: risks.includes(self.proof.general()),
                risks,
                signals,
                quick_loops,
                needs_good_input: self.needs_good_input,
            }
        })
    }
}
