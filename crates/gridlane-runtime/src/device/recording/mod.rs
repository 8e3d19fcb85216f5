//! Captures what a thread queues, so that it can be run later, run elsewhere or only compiled.
//!
//! A recording belongs to a thread and not to a client, so it also catches the work of code that
//! keeps a client of its own. Whatever cannot be captured is refused: nothing runs by mistake.
//! What the closure has other threads queue is beyond its reach, and a [`Watch`] makes that an error.

mod watch;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use watch::Watch;
pub(crate) use watch::{Help, Watches};

use crate::buffer::{Hold, View};
use crate::device::{Device, Entry};
use crate::server::{BufferId, Region, Step, StreamId};
use crate::{Error, Result};

/// The most commands in one recording.
const MAX_STEPS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Graph,
    /// The work of an autotune candidate, to be timed or checked.
    Trial,
    /// The work of the candidate that will run, unless it refuses.
    Candidate {
        /// Whether another is called if it does.
        has_fallback: bool,
    },
    /// Kernels are traced, to be compiled together later. No step is kept.
    Warm,
    /// As `Warm`, to learn what a candidate's code is.
    Survey,
}

impl Purpose {
    fn only_traces(self) -> bool {
        matches!(self, Self::Warm | Self::Survey)
    }
}

/// A launch that has only been traced.
pub(crate) struct Traced {
    pub(crate) entry: Arc<Entry>,
    pub(crate) cubes: Option<[u32; 3]>,
    pub(crate) buffers: Vec<(u64, u64)>,
    pub(crate) scalars: Vec<u64>,
}

pub(crate) struct Recording {
    pub(crate) device: Arc<Device>,
    purpose: Purpose,
    /// Whether its buffers must take turns in memory.
    pub(crate) takes_turns: bool,
    pub(crate) steps: Vec<Step>,
    /// Keeps the steps' buffers alive. One may be here many times.
    pub(crate) holds: Vec<Arc<Hold>>,
    /// The buffers that were allocated meanwhile.
    pub(crate) allocated: Vec<View>,
    /// If the purpose is only to trace: the kernels to compile, and the code of each launch.
    pub(crate) kernels: Vec<Traced>,
    pub(crate) codes: Vec<u128>,
    /// What other threads have done for the closure, once it has returned.
    pub(crate) help: Help,
    watch: Option<Watch>,
    outer: Option<Box<Recording>>,
}

thread_local! {
    /// Empty whenever a thread ends. With no destructor, it also serves inside other destructors.
    static CURRENT: ManuallyDrop<RefCell<Option<Box<Recording>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
    static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) };
}

fn replace(recording: Option<Box<Recording>>) -> Option<Box<Recording>> {
    CURRENT.with(|current| current.replace(recording))
}

/// The purpose of this thread's innermost recording.
#[inline]
pub(crate) fn purpose() -> Option<Purpose> {
    CURRENT.with(|current| current.borrow().as_ref().map(|it| it.purpose))
}

#[inline]
pub(crate) fn is_recording() -> bool {
    purpose().is_some()
}

#[inline]
pub(crate) fn only_traces() -> bool {
    purpose().is_some_and(Purpose::only_traces)
}

/// Guards a call that needs the device to have done the work before it.
#[inline]
pub(crate) fn forbid() -> Result<()> {
    #[cold]
    fn refusal() -> Error {
        Error::Invalid(
            "cannot read, wait or profile inside the closure of `record`, `warm` or a tuner, since \
             its work has not run; do that after the closure"
                .into(),
        )
    }
    if is_recording() {
        Err(refusal())
    } else {
        Ok(())
    }
}

/// Whether what this thread queues is the runtime's own doing, inside [`suspend`].
pub(super) fn is_suspended() -> bool {
    IS_SUSPENDED.get()
}

/// Until it is dropped, tells this thread's watches whether the runtime or a closure has the thread.
#[must_use]
pub(crate) struct Busy {
    before: bool,
}

fn set_busy(is_busy: bool) -> Busy {
    let before = CURRENT.with(|current| {
        let current = current.borrow();
        let watches = (current.iter().flat_map(|it| it.chain())).flat_map(|it| &it.watch);
        watches.fold(false, |before, watch| before | watch.set_busy(is_busy))
    });
    Busy { before }
}

impl Drop for Busy {
    fn drop(&mut self) {
        std::mem::forget(set_busy(self.before));
    }
}

/// Marks slow work of the runtime's, which must not be taken for a closure that stands still.
pub(crate) fn busy() -> Busy {
    set_busy(true)
}

/// The error of a closure for which other threads have worked.
pub(crate) fn helped() -> Error {
    Error::Invalid(
        "another thread queued work while the closure of `record`, `warm` or a tuner waited for it; \
         only the closure's own thread is recorded, so that work has run at once; queue all of it \
         from that thread, or do it before or after the closure; if that thread is unrelated, move \
         whatever keeps the closure waiting out of it"
            .into(),
    )
}

/// Runs `work`, and gives what it would have queued. `excused` is carried from each call of one
/// closure to the next.
pub(crate) fn record<R>(
    device: &Arc<Device>,
    stream: StreamId,
    purpose: Purpose,
    excused: &mut Vec<BufferId>,
    work: impl FnOnce() -> Result<R>,
) -> (Result<R>, Box<Recording>) {
    /// Ends the recording, also if `work` panics.
    struct End<'a>(&'a mut Option<Box<Recording>>);
    impl Drop for End<'_> {
        fn drop(&mut self) {
            *self.0 = replace(None);
            replace(self.0.as_mut().and_then(|ended| ended.outer.take()));
        }
    }
    let _in_a_closure = set_busy(false);
    replace(Some(Box::new(Recording {
        device: Arc::clone(device),
        purpose,
        takes_turns: false,
        steps: Vec::new(),
        holds: Vec::new(),
        allocated: Vec::new(),
        kernels: Vec::new(),
        codes: Vec::new(),
        help: Help::None,
        watch: Some(Watch::start(device, stream, purpose)),
        outer: replace(None),
    })));
    let mut ended = None;
    let end = End(&mut ended);
    let result = work();
    drop(end);
    let mut ended = ended.expect("recordings end in the order of calls");
    let _busy = busy();
    ended.help = (ended.watch.take()).map_or(Help::None, |it| it.end(result.is_err(), excused));
    match ended.help {
        Help::Harmful => (Err(helped()), ended),
        Help::None | Help::Harmless => (result, ended),
    }
}

/// Runs `work` for real. It is shown the recordings that it interrupts.
pub(crate) fn suspend<R>(work: impl FnOnce(Option<&Recording>) -> R) -> R {
    struct Resume(Option<Box<Recording>>, bool);
    impl Drop for Resume {
        fn drop(&mut self) {
            replace(self.0.take());
            IS_SUSPENDED.set(self.1);
        }
    }
    let _busy = busy();
    let resume = Resume(replace(None), IS_SUSPENDED.replace(true));
    work(resume.0.as_deref())
}

/// Adds to the current recording. `change` runs none of the user's code.
pub(crate) fn with(device: &Arc<Device>, change: impl FnOnce(&mut Recording)) -> Result<()> {
    CURRENT.with(|current| {
        let mut current = current.borrow_mut();
        let recording = current.as_mut().expect("the caller has seen a recording");
        if !Arc::ptr_eq(&recording.device, device) {
            return Err(Error::Invalid(format!(
                "this thread is recording work for one device (`{}`), and cannot queue any on \
                 another (`{}`); do that outside the closure",
                recording.device.properties.id, device.properties.id
            )));
        }
        let (steps, allocated) = (recording.steps.len(), recording.allocated.len());
        change(recording);
        if let Some(watch) = &recording.watch {
            watch.note_recorded(&recording.steps[steps..], &recording.allocated[allocated..]);
        }
        if recording.purpose.only_traces() {
            recording.steps.clear();
            recording.holds.clear();
            recording.allocated.retain(|view| view.handles() > 1);
        }
        if recording.steps.len().max(recording.codes.len()) > MAX_STEPS {
            return Err(Error::Invalid(format!(
                "a recording holds at most {MAX_STEPS} commands; record one round, and repeat it"
            )));
        }
        Ok(())
    })
}

/// Frees the memory of buffers that only this thread's recordings keep. False if there was none.
#[cold]
pub(crate) fn shed(device: &Arc<Device>) -> bool {
    CURRENT.with(|current| {
        let mut current = current.borrow_mut();
        let (mut next, mut has_shed) = (current.as_deref_mut(), false);
        while let Some(recording) = next {
            has_shed |= recording.is_for(device) && recording.shed();
            next = recording.outer.as_deref_mut();
        }
        has_shed
    })
}

/// Adds a step, and keeps its buffers alive.
pub(crate) fn add(
    device: &Arc<Device>,
    step: Step,
    holds: impl IntoIterator<Item = Arc<Hold>>,
) -> Result<()> {
    with(device, |recording| {
        recording.steps.push(step);
        recording.holds.extend(holds);
    })
}

impl Recording {
    /// This recording and those around it, from the inside out.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |recording| recording.outer.as_deref())
    }

    pub(crate) fn is_for(&self, device: &Arc<Device>) -> bool {
        Arc::ptr_eq(&self.device, device)
    }

    /// Whether its steps may run more than once.
    pub(crate) fn may_repeat(&self) -> bool {
        self.chain().any(|it| it.purpose == Purpose::Graph)
    }

    /// The buffers that were allocated meanwhile, and whether the closure has dropped each.
    pub(crate) fn own(&self) -> Vec<(BufferId, bool)> {
        let mut uses = FxHashMap::<u64, usize>::default();
        for buffer in self.holds.iter().filter_map(|hold| hold.buffer()) {
            *uses.entry(buffer.serial).or_default() += 1;
        }
        let own = self.allocated.iter().filter_map(|view| {
            let buffer = view.region()?.buffer;
            let ours = 1 + uses.get(&buffer.serial).unwrap_or(&0);
            Some((buffer, view.handles() == ours && !view.sizes_grids()))
        });
        own.collect()
    }

    /// Takes the memory of the buffers that the closure has dropped. False if there was none.
    fn shed(&mut self) -> bool {
        let mut has_shed = false;
        for (buffer, _) in self.own().into_iter().filter(|&(_, dropped)| dropped) {
            has_shed |= (self.device).call_and_collect(|it| it.unplace_unwritten(buffer));
        }
        self.takes_turns |= has_shed;
        has_shed
    }

    /// Gives up the steps. A new buffer that the closure has kept must not pass for a result.
    pub(crate) fn discard(&self) {
        if !self.allocated.is_empty() {
            let cause = Error::Invalid(
                "this buffer was allocated by a closure whose work was recorded but never run; \
                 allocate and fill it outside `warm` and tuners, or return it from the closure"
                    .into(),
            );
            let regions = self.allocated.iter().filter_map(View::region);
            refuse(&self.device, regions, &cause);
        }
    }
}

pub(crate) fn written(steps: &[Step]) -> impl Iterator<Item = Region> {
    let accesses = steps.iter().flat_map(|step| &step.accesses);
    accesses.filter(|it| it.writes).map(|it| it.region)
}

/// Makes those of these buffers that nothing has written give `cause` when they are read.
pub(crate) fn refuse(device: &Device, regions: impl Iterator<Item = Region>, cause: &Error) {
    for region in regions {
        (device.channel).call(|server| server.refuse(region.buffer, cause));
    }
}
