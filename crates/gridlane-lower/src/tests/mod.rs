//! Each folder here has the file tests of one pass.

use std::path::Path;

use gridlane_ir::{Kernel, passes};

use crate::expand::{flatten_deep_branches, fuse, lower_breaks};
use crate::{Capabilities, Lowered, Sizes, split_grid};

fn check(pass: &str, run: impl Fn(&mut Kernel)) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    gridlane_ir::check_pass(&root.join("src/tests").join(pass), run);
}

#[test]
fn lowering_breaks() {
    check("lower_breaks", lower_breaks);
}

#[test]
fn fusing() {
    check("fuse", |kernel| {
        *kernel = fuse(kernel.clone()).unwrap();
        passes::optimise(kernel);
    });
}

#[test]
fn flattening() {
    check("flatten", |kernel| flatten_deep_branches(kernel, 0));
}

/// Each launch has 4 cubes, buffers of 256 words, and 64 for every scalar.
#[test]
fn proving() {
    check("prove", |kernel| {
        let lowered = Lowered::new(kernel, &Capabilities::COMPLETE).unwrap();
        let risks = lowered.proof().risks(Sizes {
            cubes: Some([4, 1, 1]),
            buffers: &[(0, 1024); 4],
            scalars: &[64; 4],
        });
        *kernel = Kernel::clone(&lowered.variant(risks).kernel);
    });
}

#[test]
fn containing_faults() {
    let target = Capabilities {
        units_can_exit: false,
        ..Capabilities::COMPLETE
    };
    check("contain", |kernel| {
        let variant = Lowered::new(kernel, &target).unwrap().general();
        *kernel = Kernel::clone(&variant.kernel);
        // The flags are stand-ins, which nothing declares.
        let signals = variant.signals.unwrap();
        let (loc, results) = (kernel.body.insts[0].loc, Default::default());
        let op = gridlane_ir::Op::Declare(signals.faulted);
        (kernel.body.insts).insert(0, gridlane_ir::Inst { op, results, loc });
        kernel.record_accesses();
    });
}

#[test]
fn a_split_grid_has_each_cube_once() {
    let parts = Vec::from_iter(split_grid([5, 1, 3], [2, 9, 2]));
    let cubes = |(_, counts): &(_, [u32; 3])| counts.iter().product::<u32>();
    assert_eq!((parts.len(), parts.iter().map(cubes).sum()), (6, 15));
    assert_eq!(parts[5], ([4, 0, 2], [1, 1, 1]));
}
