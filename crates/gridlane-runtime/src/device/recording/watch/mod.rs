//! Finds work that a recorded closure has handed to other threads, where it cannot be captured.
//!
//! Nothing in a call says whom it is made for. But a closure that has handed out work waits for it,
//! and one that has not ends by itself. So a *watch* holds back what other threads would write until
//! the closure ends, which costs them a moment and proves that they are no part of it. If the
//! closure stands still instead, they go on, and [`Evidence`] keeps what they do for the verdict.
//!
//! Every wait here has a limit and holds no other lock, so none can be part of a deadlock. Limits are
//! counted in ticks that the waiter has seen pass, so that a stopped process uses up none.

mod evidence;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use evidence::{Command, Evidence, Stray};
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{Purpose, is_recording, is_suspended};
use crate::buffer::View;
use crate::device::{Device, loans};
use crate::process;
use crate::server::{Access, BufferId, Step, StreamId, Thread};

const TICK: Duration = Duration::from_millis(10);
/// The ticks for which a closure may stand still, and for which a thread may take to clear itself.
const PATIENCE: u32 = 25;
/// The most ticks for which a thread is held back while the runtime compiles or tunes for a closure.
const LONGEST_HOLD: u32 = 1000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Running,
    /// The closure may be waiting for another thread, so none is held back.
    Stalled,
    Ended,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// Threads that have been held back for long enough.
    let_go: Vec<Thread>,
    evidence: Evidence,
}

struct Shared {
    thread: Thread,
    stream: StreamId,
    purpose: Purpose,
    /// Whether the closure's thread is at work inside the runtime, and so is not standing still.
    is_busy: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

/// The watches of one device's open recordings.
#[derive(Default)]
pub(crate) struct Watches {
    count: AtomicUsize,
    open: process::Mutex<Vec<Arc<Shared>>>,
}

impl Watches {
    /// For a forked child, in which other threads' closures never end.
    pub(crate) fn forget_other_threads(&self) {
        let mut open = self.open.lock();
        let others = open.extract_if(.., |it| it.thread != Thread::current());
        others.for_each(std::mem::forget);
        self.count.store(open.len(), Relaxed);
    }

    /// Shows a command that is about to be queued to other threads' recordings, which may hold it
    /// back if it writes. Whatever hands work to this thread also shows it the count.
    #[inline]
    pub(crate) fn admit(&self, device: &Device, stream: StreamId, accesses: &[Access]) {
        if self.count.load(Relaxed) > 0 {
            self.admit_watched(device, stream, accesses);
        }
    }

    #[cold]
    fn admit_watched(&self, device: &Device, stream: StreamId, accesses: &[Access]) {
        if is_recording() || is_suspended() || loans::is_inside() {
            return;
        }
        let watches = self
            .open
            .lock()
            .iter()
            .cloned()
            .collect::<SmallVec<[_; 8]>>();
        let makers = device.channel.call(|server| {
            let maker = |access: &Access| server.maker(access.region.buffer).unwrap_or_default();
            accesses.iter().map(maker).collect::<SmallVec<[_; 16]>>()
        });
        let command = Command {
            thread: Thread::current(),
            stream,
            accesses,
            makers: &makers,
        };
        for watch in watches {
            watch.admit(&command);
        }
    }

    /// Notes a buffer that a thread which is not recording has made with data.
    #[inline]
    pub(crate) fn note_created(&self, view: &View) {
        if let Some(region) = view.region().filter(|_| self.count.load(Relaxed) > 0) {
            for watch in (self.open.lock().iter()).filter(|it| it.purpose == Purpose::Graph) {
                watch.state.lock().evidence.note_created(region.buffer);
            }
        }
    }
}

impl Shared {
    fn admit(&self, command: &Command<'_>) {
        let mut state = self.state.lock();
        if command.written().next().is_none() {
            let has_ended = state.phase == Phase::Ended;
            return state.evidence.note_read(command, has_ended);
        }
        if state.phase != Phase::Ended && !self.minds(&state.evidence, command) {
            return;
        }
        self.hold_back(&mut state, command);
        if state.phase == Phase::Ended {
            state.evidence.note_going_on(command);
        } else {
            state.evidence.note_write(command, self.stream);
        }
    }

    /// The closure of a candidate that will run is called once, so work that it hands out is right
    /// unless it overtakes the recorded steps, or the next candidate repeats it.
    fn minds(&self, evidence: &Evidence, command: &Command<'_>) -> bool {
        let Purpose::Candidate { has_fallback } = self.purpose else {
            return true;
        };
        let is_the_closures = |(_, maker)| maker == self.thread;
        evidence.overtakes(command) || (has_fallback && command.written().any(is_the_closures))
    }

    fn hold_back(&self, state: &mut MutexGuard<'_, State>, command: &Command<'_>) {
        // These closures may take seconds, which a server's other threads must not wait out.
        let is_apart = command.written().all(|(_, maker)| maker == command.thread);
        let longest = match self.purpose {
            Purpose::Graph | Purpose::Warm if is_apart => PATIENCE,
            _ => LONGEST_HOLD,
        };
        let (mut ticks, mut idle) = (0, 0);
        while state.phase == Phase::Running && !state.let_go.contains(&command.thread) {
            if !self.changed.wait_for(state, TICK).timed_out() || state.phase != Phase::Running {
                continue;
            }
            ticks += 1;
            idle += u32::from(!self.is_busy.load(Relaxed));
            if idle >= PATIENCE {
                state.phase = Phase::Stalled;
                self.changed.notify_all();
            } else if ticks >= longest {
                state.let_go.push(command.thread);
            }
        }
    }
}

/// Whether other threads have worked for a closure.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Help {
    #[default]
    None,
    /// Perhaps, which does no harm if this call's steps run.
    Harmless,
    Harmful,
}

/// Watches the other threads for one recording, until it is dropped.
pub(super) struct Watch {
    device: Arc<Device>,
    shared: Arc<Shared>,
}

impl Watch {
    pub(super) fn start(device: &Arc<Device>, stream: StreamId, purpose: Purpose) -> Self {
        let shared = Arc::new(Shared {
            thread: Thread::current(),
            stream,
            purpose,
            is_busy: AtomicBool::new(false),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let device = Arc::clone(device);
        device.watches.open.lock().push(Arc::clone(&shared));
        device.watches.count.fetch_add(1, Relaxed);
        Self { device, shared }
    }

    /// Says whether the closure's thread is at work inside the runtime, and gives what it was.
    pub(super) fn set_busy(&self, is_busy: bool) -> bool {
        let was_busy = self.shared.is_busy.load(Relaxed);
        self.shared.is_busy.store(is_busy, Relaxed);
        was_busy
    }

    pub(super) fn note_recorded(&self, steps: &[Step], allocated: &[View]) {
        let evidence = &mut self.shared.state.lock().evidence;
        evidence.note_recorded(steps, allocated);
    }

    /// The verdict on a closure that has returned. `excused` holds the buffers that other threads
    /// wrote in its earlier calls, and gets those of this one: twice is no coincidence.
    pub(super) fn end(self, has_failed: bool, excused: &mut Vec<BufferId>) -> Help {
        let mut state = self.shared.state.lock();
        state.phase = Phase::Ended;
        self.shared.changed.notify_all();
        let is_graph = self.shared.purpose == Purpose::Graph && !has_failed;
        if state.evidence.is_misused() || (is_graph && state.evidence.is_all_elsewhere()) {
            return Help::Harmful;
        }
        let runs_once = matches!(self.shared.purpose, Purpose::Candidate { .. }) && !has_failed;
        if !runs_once {
            state.evidence.find_clashes();
        }
        let is_suspect = |it: &Stray| !it.is_excused || excused.contains(&it.buffer);
        let does_harm = |it: &Stray| it.clashes || (!runs_once && is_suspect(it));
        // Time for a thread to show that it goes on without the closure.
        for tick in 0.. {
            let is_alive = |buffer| self.device.channel.call(|it| it.maker(buffer).is_some());
            state.evidence.forget_unless(is_alive);
            if !state.evidence.strays().any(does_harm) {
                break;
            } else if tick == PATIENCE {
                return Help::Harmful;
            }
            self.shared.changed.wait_for(&mut state, TICK);
        }
        let may_have_helped = state.evidence.strays().any(is_suspect);
        excused.extend(state.evidence.strays().map(|it| it.buffer));
        if may_have_helped {
            Help::Harmless
        } else {
            Help::None
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // If the closure has panicked, there has been no verdict.
        self.shared.state.lock().phase = Phase::Ended;
        self.shared.changed.notify_all();
        let Watches { count, open } = &self.device.watches;
        open.lock().retain(|it| !Arc::ptr_eq(it, &self.shared));
        count.fetch_sub(1, Relaxed);
    }
}
