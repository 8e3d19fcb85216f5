//! File tests. Each folder here is named for a pass.

use std::path::Path;

use super::{Rules, promote::promote, prune::prune, simplify::simplify, unroll};
use crate::Kernel;
use crate::analysis::settle_barriers;

fn check(pass: &str, run: impl Fn(&mut Kernel)) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    crate::check_pass(&root.join("src/passes/tests").join(pass), run);
}

#[test]
fn promoting() {
    check("promote", |kernel| {
        promote(kernel);
        kernel.record_accesses();
    });
}

#[test]
fn simplifying() {
    check("simplify", |kernel| {
        simplify(kernel, Rules::All, &mut |_, _| false)
    });
}

#[test]
fn pruning() {
    check("prune", prune);
}

#[test]
fn unrolling() {
    check("unroll", |kernel| _ = unroll(kernel, |_, _| true));
}

#[test]
fn settling_barriers() {
    check("settle_barriers", |kernel| settle_barriers(kernel).unwrap());
}
