//! Decides whether a kernel gets a version for the [interior](crate::interior) of its grid, and which.

use gridlane_ir::Kernel;

use super::{Facts, Machine, Shape};
use crate::interior::{Interior, Version, can_merge, merged};

/// It takes about half as long again to compile, so it must take at most this share of the time to run.
const WORTH_A_VERSION: f64 = 0.75;
/// A shader's tests of its indices put its accesses under masks, which costs more than the estimate shows.
const WORTH_A_SHADERS_VERSION: f64 = 0.9;
/// Each doubling of the cubes that are merged must gain this much. It leaves more cubes to the edges.
const WORTH_MERGING: f64 = 0.9;

pub(crate) fn interior(general: &Facts<'_>) -> Option<(Interior, Version)> {
    let (kernel, machine) = (general.kernel, general.machine);
    let is_guess = |shape| match shape {
        Shape::Exact { .. } => false,
        Shape::Likely { .. } => true,
        // A clamp may be all that keeps it from having runs.
        Shape::Varying => !general.layout.along_x,
    };
    let mut indices = kernel.body.walk().filter_map(|inst| inst.op.access());
    let may_gain = indices.any(|(_, index, _)| is_guess(general.shape(index)));
    if !may_gain && mergers(kernel, machine).next().is_none() {
        return None;
    }
    let interior = Interior::of(kernel)?;
    let price = |version: Version| {
        let facts = Facts::of(&version.kernel, machine, &version.exact_casts);
        let cycles = facts.estimate.cycles / f64::from(version.merged);
        (
            cycles / WORTH_MERGING.powi(version.merged.ilog2() as i32),
            version,
        )
    };
    let alone = interior.version();
    let others = mergers(kernel, machine).map(|cubes| merged(&alone, cubes));
    let versions = [alone.clone()].into_iter().chain(others);
    let (cycles, best) = versions.map(price).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let is_shader = general.tested_indices().next().is_some();
    let share = if is_shader {
        WORTH_A_SHADERS_VERSION
    } else {
        WORTH_A_VERSION
    };
    (cycles <= general.estimate.cycles * share).then_some((interior, best))
}

/// The numbers of cubes whose rows together make one plane of some width. A cube with only one row is
/// mostly small for a reason: each unit has much to do, and there are few.
fn mergers(kernel: &Kernel, machine: &Machine) -> impl Iterator<Item = u32> {
    let [dim_x, dim_y, _] = kernel.options.cube_dim;
    let may_merge = dim_y > 1 && can_merge(kernel, machine);
    let widths = machine
        .widths
        .iter()
        .filter(move |&&width| may_merge && width > dim_x);
    widths.map(move |width| width / dim_x)
}
