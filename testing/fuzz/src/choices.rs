//! What the lane compiler makes of a case, with no code generator: its choices, and its claims about owners.

use std::collections::BTreeSet;

use gridlane_ir::{Kernel, Space};
use gridlane_lanes::{Choice, Machine, Prover};
use gridlane_lower::Sizes;

use crate::{Case, Sample};

/// Of the processors that seeds take turns among, as its bits in a register.
const fn vector_bits(seed: u64) -> u32 {
    [512, 256, 256, 512, 128][seed as usize % 5]
}

/// The choices that are made for a case on its kind of processor.
///
/// # Errors
/// If the kernel is refused.
pub fn choices(case: &Case) -> Result<BTreeSet<Choice>, String> {
    let sample = case.generate();
    let machine = Machine::new(vector_bits(case.seed), true, true, sample.plane_dim);
    let kernel = sample.builder.finish().map_err(|error| error.to_string())?;
    let (module, _) =
        gridlane_lanes::lower(&kernel, &machine, |_| true).map_err(|error| format!("{error:?}"))?;
    Ok(module.remarks.iter().map(|remark| remark.choice).collect())
}

/// Checks that no buffer is taken for one in which each unit has its own element, if units share some.
/// No run on one thread could show that, since a blend writes back what it has just read.
pub(crate) fn check_owners(kernel: &Kernel, sample: &Sample) -> Result<(), String> {
    if sample.shared_buffers.is_empty() {
        return Ok(());
    }
    let machine = Machine::new(256, true, true, sample.plane_dim);
    let prover: Prover =
        gridlane_lanes::prover(kernel, &machine, |_| true).map_err(|error| format!("{error:?}"))?;
    let bytes = |data: &crate::Data| (0, data.elements.len() as u64 * u64::from(data.ty.bytes()));
    let sizes = Sizes {
        cubes: Some(sample.cube_count),
        buffers: &sample.buffers.iter().map(bytes).collect::<Vec<_>>(),
        scalars: &sample.scalars,
    };
    prover
        .owned(sizes)
        .try_for_each(|memory| match kernel[memory].space {
            Space::Buffer { binding, .. }
                if sample.shared_buffers.contains(&(binding as usize)) =>
            {
                Err(format!(
                    "buffer {binding} is taken for one whose elements no two units share"
                ))
            }
            _ => Ok(()),
        })
}
