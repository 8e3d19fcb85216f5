//! Finds the loops that could wait for ever on a unit that has faulted and exited.

use gridlane_ir::analysis::{Definitions, Domain, Flow, Split};
use gridlane_ir::{Expr, Inst, Kernel, Op, Value};

/// By label: whether it is a loop that does not plainly end by itself, whatever other units do. Such a
/// loop must look now and then whether its launch has faulted.
pub fn watched_loops(kernel: &Kernel, definitions: &Definitions) -> Vec<bool> {
    let exposure = Flow::new(kernel, &mut Exposure(kernel), false);
    let mut watched = vec![false; kernel.label_count()];
    for inst in kernel.body.walk() {
        let Op::Loop {
            label,
            params,
            body,
            ..
        } = &inst.op
        else {
            continue;
        };
        let counts = |value: Value| params.contains(&value) && definitions.counter(value).is_some();
        let is_counted = body.insts.iter().any(|inst| match inst.op {
            Op::Pure(Expr::Compare(_, a, b)) => kernel.ty(a).is_int() && (counts(a) || counts(b)),
            _ => false,
        });
        watched[label.index()] =
            !is_counted || exposure.is_left_apart(*label) || exposure.loses_units(*label);
    }
    watched
}

/// Which values another unit's fault could change.
struct Exposure<'a>(&'a Kernel);

impl Domain for Exposure<'_> {
    type Fact = bool;

    fn constant(&self, _: Value) -> bool {
        false
    }

    fn join(a: bool, b: bool) -> bool {
        a || b
    }

    fn parts(cond: bool) -> Option<bool> {
        cond.then_some(true)
    }

    fn inst(&mut self, inst: &Inst, fact: &dyn Fn(Value) -> bool, _: Option<Split<bool>>) -> bool {
        let written = inst
            .op
            .access()
            .is_some_and(|(memory, ..)| self.0[memory].access.writes);
        written
            || matches!(inst.op, Op::Plane(_) | Op::Fragment(_))
            || inst.op.operands().into_iter().any(fact)
    }
}
