//! File tests. Each folder here is named for a pass. Each file in it has a kernel, a line that says
//! `// becomes`, and the kernel that the pass must make of it. With no such line, it must not change.

use std::path::Path;

use super::{fuse, lower_breaks, promote::promote, prune::prune, simplify::simplify, unroll};
use crate::Kernel;
use crate::analysis::settle_barriers;

fn check(pass: &str, run: impl Fn(&mut Kernel)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/passes/tests")
        .join(pass);
    let (mut files, mut wrong) = (0, String::new());
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (before, after) = text.split_once("// becomes").unwrap_or((&text, &text));
        let [mut kernel, wanted] = [before, after].map(|text| {
            (text.parse::<Kernel>()).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        });
        run(&mut kernel);
        kernel.verify().unwrap();
        if kernel.to_string() != wanted.to_string() {
            wrong += &format!("{} became\n{kernel}\n", path.display());
        }
        files += 1;
    }
    assert!(files > 0 && wrong.is_empty(), "{wrong}");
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
    check("simplify", |kernel| simplify(kernel, &mut |_, _| false));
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
fn lowering_breaks() {
    check("lower_breaks", lower_breaks);
}

#[test]
fn fusing() {
    check("fuse", |kernel| {
        *kernel = fuse(kernel.clone()).unwrap();
        super::optimise(kernel);
    });
}

#[test]
fn settling_barriers() {
    check("settle_barriers", |kernel| settle_barriers(kernel).unwrap());
}
