//! Decides what becomes of the buffers that were allocated during a recording.
//!
//! One that was created with data and is never written again is a constant, and is not uploaded
//! again. One that is written, and that only the graph holds, is a *temporary*: it starts afresh in
//! each replay, and shares memory with others whose uses do not overlap its own. One that
//! the program keeps is an *output*: each replay mends what an earlier one has spoiled of it.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::buffer::{Hold, View};
use crate::device::recording::Recording;
use crate::server::{Action, BufferId, Bytes, Region, Step};
use crate::sort::sort_by_number;

struct Temporary {
    whole: Region,
    last_step: usize,
    /// Where it lives, from its first step on.
    home: Option<Region>,
}

/// The graph's steps, and what keeps their buffers alive.
pub(super) fn settle(recording: &mut Recording) -> (Vec<Step>, Vec<Arc<Hold>>) {
    let (mut steps, mut holds) = (take(&mut recording.steps), take(&mut recording.holds));
    sort_by_number(&mut holds, |hold| Arc::as_ptr(hold).addr() as u64);
    holds.dedup_by(|a, b| Arc::ptr_eq(a, b));

    let is_initial = |step: &Step| matches!(step.action, Action::Write { initial: true, .. });
    let changes = steps.iter().filter(|step| !is_initial(step));
    let writes = changes.flat_map(|it| &it.accesses).filter(|it| it.writes);
    let changed: FxHashSet<u64> = writes.map(|it| it.region.buffer.serial).collect();
    steps.retain(|it| !is_initial(it) || changed.contains(&it.accesses[0].region.buffer.serial));

    let mut temporaries = FxHashMap::default();
    for view in &recording.allocated {
        // The two handles are this view and the one in `holds`.
        if let Some(whole) = view.region().filter(|_| view.handles() == 2)
            && changed.contains(&whole.buffer.serial)
        {
            let (last_step, home) = (0, None);
            let temporary = Temporary {
                whole,
                last_step,
                home,
            };
            temporaries.insert(whole.buffer.serial, temporary);
        }
    }
    for (index, step) in steps.iter().enumerate() {
        for access in &step.accesses {
            if let Some(temporary) = temporaries.get_mut(&access.region.buffer.serial) {
                temporary.last_step = index;
            }
        }
    }
    mend_outputs(&mut steps, recording);
    let steps = share(steps, &mut temporaries);
    let has_moved = |buffer: BufferId| {
        let temporary = temporaries.get(&buffer.serial);
        temporary.is_some_and(|it| it.home != Some(it.whole))
    };
    holds.retain(|hold| !hold.buffer().is_some_and(has_moved));
    (steps, holds)
}

/// Lets a launch that is the first to use some bytes of a new buffer clear their failures, if it
/// writes the same ones in each replay. One whose places depend on data may be updating a state.
fn mend_outputs(steps: &mut [Step], recording: &Recording) {
    let new = recording.allocated.iter().filter_map(View::region);
    // The hull of each one's bytes that have been used so far.
    let mut used: FxHashMap<u64, Option<Bytes>> = new.map(|it| (it.buffer.serial, None)).collect();
    for Step {
        action, accesses, ..
    } in steps
    {
        for (at, access) in accesses.iter_mut().enumerate() {
            let Region { buffer, bytes } = access.region;
            let Some(used) = used.get_mut(&buffer.serial) else {
                continue;
            };
            if let Action::Launch {
                has_fixed_writes, ..
            } = action
            {
                let is_first = used.is_none_or(|used| !used.overlaps(bytes));
                access.replaces |=
                    is_first && !access.reads && has_fixed_writes.get(at) == Some(&true);
            }
            *used = Some(used.map_or(bytes, |used| used.hull(bytes)));
        }
    }
}

/// Gives each temporary the smallest idle home that is large enough, or else its own allocation.
fn share(steps: Vec<Step>, temporaries: &mut FxHashMap<u64, Temporary>) -> Vec<Step> {
    let mut shared = Vec::with_capacity(steps.len() + temporaries.len());
    // The size and serial number of each home whose last tenant is done.
    let mut idle = BTreeSet::<(u64, u64)>::new();
    for (index, mut step) in steps.into_iter().enumerate() {
        let mut vacated = Vec::new();
        for access in &mut step.accesses {
            let serial = access.region.buffer.serial;
            let Some(&Temporary {
                whole,
                last_step,
                home,
            }) = temporaries.get(&serial)
            else {
                continue;
            };
            let home = home.unwrap_or_else(|| {
                let fit = idle.range((whole.bytes.len(), 0)..).next().copied();
                let home = fit.map_or(whole, |fit| {
                    idle.remove(&fit);
                    temporaries[&fit.1].whole
                });
                shared.push(Step {
                    action: Action::Discard,
                    accesses: smallvec![home.written()],
                    nanos: 0,
                });
                (temporaries.entry(serial)).and_modify(|it| it.home = Some(home));
                home
            });
            access.region.buffer = home.buffer;
            if last_step == index {
                vacated.push((home.bytes.len(), home.buffer.serial));
            }
        }
        idle.extend(vacated);
        shared.push(step);
    }
    shared
}
