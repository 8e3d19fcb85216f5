//! Commands that are kept to be run later, and how the server runs many of them as one batch.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::panic::Location;

use crate::maps::FxHashMap;
use crate::process::Mutex;
use smallvec::SmallVec;

use super::{Access, Confined, Effect, Server, Spans, StreamId};
use crate::backend::{Batch, Compiled, Cubes, Replay, Span};

#[derive(Clone)]
pub(crate) enum Action {
    Launch {
        kernel: Arc<str>,
        /// A digest of its IR or source.
        code: u128,
        program: Arc<dyn Compiled>,
        caller: &'static Location<'static>,
        /// With none, they are in the last access.
        cubes: Option<Cubes>,
        /// The kernel's buffers that have no access, by rising number.
        empty: SmallVec<[usize; 2]>,
        scalars: SmallVec<[u64; 4]>,
        confined: Box<[Confined]>,
        /// By access, whether it writes the same bytes whatever the buffers hold.
        has_fixed_writes: SmallVec<[bool; 16]>,
    },
    Write {
        data: Arc<Vec<u8>>,
        /// Whether this is what a new buffer was created with, and so is there already.
        initial: bool,
    },
    Copy,
    Zero,
    /// Starts a new life of a graph's temporary, with none of the last one's failures.
    Discard,
    /// Moves no data, and only has this effect on the failures of a footprint.
    Mark(Effect, Confined),
}

/// A command on buffers, wherever those may be when it runs. It does not keep them alive.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) accesses: SmallVec<[Access; 4]>,
    pub(crate) nanos: u64,
}

impl Step {
    pub(crate) fn effect(&self) -> Effect {
        match self.action {
            Action::Launch { .. } => Effect::Compute,
            Action::Copy => Effect::Copy,
            Action::Write { .. } | Action::Zero | Action::Discard => Effect::Overwrite,
            Action::Mark(effect, _) => effect,
        }
    }

    pub(crate) fn confined(&self) -> &[Confined] {
        match &self.action {
            Action::Launch { confined, .. } => confined,
            Action::Mark(_, confined) => core::slice::from_ref(confined),
            _ => &[],
        }
    }

    pub(crate) fn code(&self) -> Option<u128> {
        match self.action {
            Action::Launch { code, .. } => Some(code),
            _ => None,
        }
    }

    /// Adds the command to a batch, given the places of its accesses.
    ///
    /// # Safety
    ///
    /// The data of a write stays alive until the batch's fence passes.
    pub(crate) unsafe fn push(&self, batch: &mut Batch, spans: &mut Spans) {
        match &self.action {
            Action::Launch {
                program,
                caller,
                cubes,
                empty,
                scalars,
                ..
            } => {
                let cubes = cubes.unwrap_or_else(|| Cubes::Indirect(spans.remove(spans.len() - 1)));
                (empty.iter()).for_each(|&index| spans.insert(index, Span::empty()));
                batch.push_launch(program, cubes, spans, scalars, caller);
            }
            Action::Write { data, .. } => {
                assert_eq!(data.len() as u64, spans[0].bytes);
                // SAFETY: the caller keeps the data, which never changes.
                unsafe { batch.push_write(data.as_ptr(), spans[0]) }
            }
            Action::Copy => batch.push_copy(spans[0], spans[1]),
            Action::Zero => batch.push_zero(spans[0]),
            Action::Discard => batch.push_discard(spans[0]),
            // The bytes between the runs keep their values.
            Action::Mark(_, confined) => batch.push_discard(Span {
                bytes: confined.footprint.run,
                ..spans[0]
            }),
        }
    }
}

/// Steps that are ordered with other work as if they were one command.
pub(crate) struct Script {
    pub(crate) steps: Vec<Step>,
    /// Each region once, with all that the steps do to it.
    pub(crate) accesses: Vec<Access>,
    /// For each access of each step in turn, its place in `accesses`.
    merged: Vec<usize>,
    /// Where the regions were at the last replay, and the commands that were made for that.
    placed: Mutex<Option<(Spans, Arc<Replay>)>>,
}

impl Script {
    pub(crate) fn new(steps: Vec<Step>) -> Self {
        let (mut accesses, mut known) = (Vec::<Access>::new(), FxHashMap::default());
        let merge = |access: &Access| {
            let (buffer, bytes) = (access.region.buffer, access.region.bytes);
            let index = *known
                .entry((buffer.serial, bytes.start, bytes.end))
                .or_insert(accesses.len());
            if index == accesses.len() {
                accesses.push(*access);
            }
            accesses[index].reads |= access.reads;
            accesses[index].writes |= access.writes;
            accesses[index].replaces |= access.replaces;
            index
        };
        let all = steps.iter().flat_map(|step| &step.accesses);
        let merged = all.map(merge).collect();
        Self {
            steps,
            accesses,
            merged,
            placed: Mutex::new(None),
        }
    }

    /// The commands for buffers that are at `spans`. They must not outlive the script.
    fn commands_at(&self, spans: &Spans) -> Arc<Replay> {
        let mut placed = self.placed.lock();
        if let Some((_, replay)) = placed.as_ref().filter(|(old, _)| old == spans) {
            return Arc::clone(replay);
        }
        let (mut batch, mut merged) = (Batch::default(), self.merged.iter());
        for step in &self.steps {
            let own = merged.by_ref().take(step.accesses.len());
            // SAFETY: a queue's log keeps the script until its replay has settled.
            unsafe { step.push(&mut batch, &mut own.map(|&index| spans[index]).collect()) };
        }
        let replay = Arc::new(Replay::new(batch));
        *placed = Some((spans.clone(), Arc::clone(&replay)));
        replay
    }
}

impl Server {
    /// Submits a script that is not empty, and whose accesses were located under this same lock.
    pub(crate) fn replay(&mut self, stream: StreamId, script: &Arc<Script>, spans: &Spans) {
        let id = stream.queue;
        self.flush(id);
        self.order(id, &script.accesses);
        let queue = &mut self.queues[id.index()];
        let records = &mut self.records;
        let slot = |access: &Access| access.region.buffer.slot.index();
        for access in script.accesses.iter().filter(|it| it.replaces) {
            if records[slot(access)].is_state() {
                queue.log.states.push(access.region.buffer.serial);
            }
        }
        if (script.accesses.iter()).any(|access| records[slot(access)].refusal().is_some()) {
            // Which steps read bad data depends on their order.
            for (index, step) in script.steps.iter().enumerate() {
                for access in &step.accesses {
                    let record = &mut records[slot(access)];
                    if access.writes {
                        record.mark_written();
                    } else if let Some(cause) = record.refusal().filter(|_| access.reads) {
                        queue.log.doomed.push((index, cause.clone()));
                    }
                }
            }
        }
        let fence = queue.open_fence();
        for access in &script.accesses {
            let record = &mut records[slot(access)];
            (record.history).record(access.region.bytes, access.writes, fence, &self.settled);
            if access.writes {
                record.mark_written();
            }
        }
        queue.batch.set_replay(script.commands_at(spans));
        queue.log.script = Some((Arc::clone(script), stream.serial));
        self.flush(id);
    }
}
