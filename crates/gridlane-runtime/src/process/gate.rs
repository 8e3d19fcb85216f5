//! Counts the threads that are inside a foreign library, so that `exit` and `fork` can wait for them.
//!
//! A thread announces itself in `arriving`, and then looks whether the gate is open. Whoever closes
//! it does so first, and then looks at `arriving` and `passes`, in that order. All of this is
//! sequentially consistent, so one of the two sees the other. Nothing here takes a lock, since
//! `exit` may come from a signal handler, and a forked child may find any lock held.

use std::cell::Cell;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use web_time::Instant;

use super::{exit, fork};

/// How long a thread waits for an exiting process to end, in case a handler is waiting for the thread.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// The gates that have been used.
static GATES: [AtomicPtr<Gate>; 8] = [const { AtomicPtr::new(null_mut()) }; 8];

thread_local! {
    /// The passes that this thread holds.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static HAS_WAITED: Cell<bool> = const { Cell::new(false) };
}

/// Why a library can no longer be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// Its destructors may have run.
    #[error("the process is exiting")]
    Exiting,
    /// Its threads, and the locks that they held, stayed in the parent.
    #[error(
        "this process was forked from one that was using the device; fork before opening it, or \
         start a new program in the child"
    )]
    Forked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Compiler,
    Driver,
}

/// Stands before all calls into one library.
#[derive(Debug)]
pub struct Gate {
    kind: Kind,
    arriving: AtomicUsize,
    passes: AtomicUsize,
    is_torn: AtomicBool,
}

impl Gate {
    /// For loading and compiling: work that ends by itself, and may register destructors. A forked
    /// child can use the library, unless a thread was still inside.
    pub const fn for_compiler() -> Self {
        Self::new(Kind::Compiler)
    }

    /// For a library with threads of its own, which a forked child can never use.
    pub const fn for_driver() -> Self {
        Self::new(Kind::Driver)
    }

    const fn new(kind: Kind) -> Self {
        Self {
            kind,
            arriving: AtomicUsize::new(0),
            passes: AtomicUsize::new(0),
            is_torn: AtomicBool::new(false),
        }
    }

    /// Notes that this process uses the library, and refuses if a fork has made that impossible.
    pub fn check(&'static self) -> Result<(), Refusal> {
        fork::install_handlers();
        let own = ptr::from_ref(self).cast_mut();
        let is_own = |slot: &AtomicPtr<Self>| {
            if slot.load(SeqCst).is_null() {
                let _ = slot.compare_exchange(null_mut(), own, SeqCst, SeqCst);
            }
            slot.load(SeqCst) == own
        };
        assert!(GATES.iter().any(is_own), "there are more gates than slots");
        match self.is_torn.load(SeqCst) {
            true => Err(Refusal::Forked),
            false => Ok(()),
        }
    }

    /// A pass. While the process exits, it first lets it end, since nobody is left to act on an error.
    pub fn enter(&'static self) -> Result<Pass, Refusal> {
        self.wait_for(Self::try_enter)
    }

    /// As [`enter`](Self::enter), for work that the holder of another pass may be waiting for.
    pub fn join(&'static self) -> Result<Pass, Refusal> {
        self.wait_for(|gate| {
            let one_more = |passes| (passes > 0).then_some(passes + 1);
            match gate.passes.fetch_update(SeqCst, SeqCst, one_more) {
                Ok(_) => Some(Pass::new(gate)),
                Err(_) => gate.try_enter(),
            }
        })
    }

    /// A pass, if one can be had at once.
    pub fn try_enter(&'static self) -> Option<Pass> {
        let is_open = || DEPTH.get() > 0 || exit::admits(self.kind) && fork::admits(self.kind);
        if self.check().is_err() || !is_open() {
            return None;
        }
        if exit::is_this_thread_exiting() {
            // Others could join a pass that counted, and nobody would wait for them.
            let mut pass = Pass::new(self);
            pass.is_counted = false;
            return Some(pass);
        }
        self.arriving.fetch_add(1, SeqCst);
        let pass = is_open().then(|| {
            self.passes.fetch_add(1, SeqCst);
            Pass::new(self)
        });
        self.arriving.fetch_sub(1, SeqCst);
        pass
    }

    fn wait_for(&'static self, admit: fn(&'static Self) -> Option<Pass>) -> Result<Pass, Refusal> {
        exit::watch_this_thread();
        let mut refused_at = None;
        loop {
            self.check()?;
            if let Some(pass) = admit(self) {
                return Ok(pass);
            }
            if exit::has_closed_the_gates() {
                let waited = refused_at.get_or_insert_with(Instant::now).elapsed();
                if exit::is_this_thread_exiting() || HAS_WAITED.get() || waited > PATIENCE {
                    HAS_WAITED.set(true);
                    return Err(Refusal::Exiting);
                }
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    fn is_empty(&self) -> bool {
        self.arriving.load(SeqCst) == 0 && self.passes.load(SeqCst) == 0
    }
}

/// Permission to call a library.
#[derive(Debug)]
#[must_use]
pub struct Pass {
    gate: &'static Gate,
    /// Whether it counts in its thread's `DEPTH`.
    is_attached: bool,
    /// Whether it counts in its gate's `passes`.
    is_counted: bool,
}

impl Pass {
    fn new(gate: &'static Gate) -> Self {
        DEPTH.set(DEPTH.get() + 1);
        Self {
            gate,
            is_attached: true,
            is_counted: true,
        }
    }

    /// Call it before the pass goes to another thread.
    pub fn detached(mut self) -> Self {
        self.detach();
        self
    }

    fn detach(&mut self) {
        if std::mem::take(&mut self.is_attached) {
            DEPTH.set(DEPTH.get().saturating_sub(1));
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if self.gate.kind == Kind::Compiler {
            exit::renew();
        }
        self.detach();
        if self.is_counted {
            // A fork forgets the passes that there are.
            let _ = (self.gate.passes).fetch_update(SeqCst, SeqCst, |passes| passes.checked_sub(1));
        }
    }
}

fn gates() -> impl Iterator<Item = &'static Gate> {
    // SAFETY: each slot is null, or came from a `&'static Gate`.
    (GATES.iter()).filter_map(|slot| unsafe { slot.load(SeqCst).as_ref() })
}

/// Waits for the passes of closed gates to end, and says whether they did in time.
pub(super) fn drain(kind: Kind, patience: Duration) -> bool {
    // A signal handler may have interrupted this very thread inside a library.
    let patience = if DEPTH.get() > 0 {
        patience.min(Duration::from_secs(1))
    } else {
        patience
    };
    let start = Instant::now();
    while gates().any(|gate| gate.kind == kind && !gate.is_empty()) {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    true
}

/// In a forked child, shuts for good the gates of libraries that it cannot use, and says whether there
/// are any.
pub(super) fn inherit() -> bool {
    for gate in gates() {
        gate.arriving.store(0, SeqCst);
        if gate.passes.swap(0, SeqCst) > 0 || gate.kind == Kind::Driver {
            gate.is_torn.store(true, SeqCst);
        }
    }
    gates().any(|gate| gate.is_torn.load(SeqCst))
}
