//! Finds the loops that Debian 12's lavapipe gets wrong.
//!
//! When units leave a loop in different rounds, it gives those that left early the values of the
//! last round, in which their loads gave zeros. It keeps each unit's own only where two exits
//! disagree on a value, so such a loop needs one more exit, which is never taken.

use gridlane_ir::{Exit, Inst, Op, Region};
use gridlane_lower::{may_break, with_inner};

/// Whether a unit may leave this loop's body with something that it read in the same round.
pub(crate) fn leaves_after_reading(body: &Region) -> bool {
    let is_read = |inst: &Inst| inst.op.access().is_some() || matches!(inst.op, Op::Plane(_));
    let reads = |inst: &Inst| with_inner(inst).any(is_read);
    body.insts.iter().position(reads).is_some_and(|first| {
        matches!(body.exit, Exit::Break(..)) || body.insts[first..].iter().any(may_break)
    })
}
