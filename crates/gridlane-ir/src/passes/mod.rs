//! Rewrites that keep a kernel's meaning. Each recurses through its regions: see
//! [`with_stack_for`](crate::with_stack_for).

mod facts;
mod promote;
mod prune;
mod simplify;
#[cfg(test)]
mod tests;
mod trips;

use crate::{Kernel, Region};

/// Turns variables into values, folds and merges expressions, drops checks that cannot fail,
/// straightens early exits and removes dead code.
pub fn optimise(kernel: &mut Kernel) {
    // The first round makes indices constant and arms small; the second profits from it.
    for _ in 0..2 {
        round(kernel, Rules::All, &mut |_, _| false);
    }
}

/// The same for a kernel that has just been built.
pub(crate) fn optimise_as_keyed(kernel: &mut Kernel) {
    for _ in 0..2 {
        round(kernel, Rules::Keyed, &mut |_, _| false);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rules {
    /// Stored tuning results are keyed by the kernel that these leave, so no rule may join them.
    Keyed,
    All,
}

/// Unrolls the innermost loops that run a known number of times, at most 64, and that `approve`
/// accepts, given the body and that number. Says whether there were any.
pub fn unroll(kernel: &mut Kernel, mut approve: impl FnMut(&Region, usize) -> bool) -> bool {
    let mut any = false;
    round(kernel, Rules::All, &mut |body, trips| {
        let approved = approve(body, trips);
        any |= approved;
        approved
    });
    any
}

fn round(kernel: &mut Kernel, rules: Rules, unroll: &mut dyn FnMut(&Region, usize) -> bool) {
    promote::promote(kernel);
    simplify::simplify(kernel, rules, unroll);
    prune::prune(kernel);
}
