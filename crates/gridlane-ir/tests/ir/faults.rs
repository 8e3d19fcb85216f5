//! What a kernel knows of its checks, and what that costs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use gridlane_ir::{BinaryOp, Builder, FaultKind, Kernel, Op, Ty, Value};

use crate::{at_line, below, checked_store, start, unit};

/// Stores twice at line 1, from lines `first` and `first + 1`.
fn storing_twice(first: u32, in_calls: bool) -> Kernel {
    let (mut b, out) = start();
    for line in [first, first + 1] {
        at_line(&mut b, line);
        let index = b.scalar_arg(Ty::Usize);
        if in_calls {
            b.enter_call();
        }
        at_line(&mut b, 1);
        checked_store(&mut b, out, index, index);
        b.leave_call();
    }
    b.finish().unwrap()
}

/// Tuning results and the kernel cache are keyed by the hash.
#[test]
fn calls_and_lines_leave_the_hash_alone() {
    let hash = |kernel: &Kernel| BuildHasherDefault::<DefaultHasher>::new().hash_one(kernel);
    let kernels =
        [(10, false), (10, true), (20, true)].map(|(line, calls)| storing_twice(line, calls));
    assert_eq!(kernels.each_ref().map(hash), [hash(&kernels[0]); 3]);
    let callers = kernels.map(|kernel| {
        let fault = kernel.fault(kernel.site(1).unwrap(), [0; 2]);
        Vec::from_iter(fault.callers.iter().map(|place| place.line))
    });
    assert_eq!(callers, [vec![], vec![11], vec![21]]);
}

/// Asserts that the unit is below 8, and shows what `value` builds.
fn asserting(value: impl FnOnce(&mut Builder, Value) -> Value) -> Kernel {
    let (mut b, _) = start();
    let unit = unit(&mut b);
    let holds = below(&mut b, unit, 8);
    b.begin_assertion(holds);
    let value = value(&mut b, unit);
    b.end_assertion(
        holds,
        "got {}",
        Arc::new(|bits| format!("got {}", bits[0])),
        &[value],
    );
    b.finish().unwrap()
}

#[test]
fn only_a_failed_assertion_reads_memory_for_its_message() {
    let outermost = |kernel: &Kernel, wanted: fn(&Op) -> bool| {
        kernel.body.insts.iter().any(|inst| wanted(&inst.op))
    };
    let computed = asserting(|b, unit| b.binary(BinaryOp::Mul, unit, unit));
    assert!(!outermost(&computed, |op| matches!(op, Op::If { .. })));
    let loaded = asserting(|b, unit| {
        let tile = b.shared("tile", Ty::U32, 64);
        b.load(tile, unit, Ty::U32)
    });
    assert!(loaded.body.walk().any(|inst| inst.op.access().is_some()));
    assert!(!outermost(&loaded, |op| op.access().is_some()));
    assert!(outermost(&loaded, |op| matches!(op, Op::Require { .. })));
}

#[test]
fn a_device_that_reports_no_values_gets_the_message_as_written() {
    let kernel = asserting(|_, unit| unit);
    let site = kernel.site(0).unwrap();
    let (bare, full) = (
        kernel.fault(site, [0; 2]),
        kernel.fault_in(site, [0; 2], &[9], 9, [1, 2, 3]),
    );
    assert_eq!(
        (bare.kind, bare.unit),
        (FaultKind::Assertion("got {}".into()), None)
    );
    assert_eq!(
        (full.kind, full.unit),
        (FaultKind::Assertion("got 9".into()), Some([9, 0, 0]))
    );
}
