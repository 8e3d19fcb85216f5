//! Leaves a forked child in a state where every call works or gives an error.
//!
//! A child has only the thread that forked. So before the fork, that thread waits for compiles to
//! end, and takes the locks whose data a child cannot do without. Every other lock
//! [starts afresh](super::Mutex) in the child if it was held. No handler starts a thread, since most
//! children only go on to run another program.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Duration;

use super::gate::{self, Kind};
use super::{Refusal, exit, room};
use crate::backend::Held;

/// A longer compile does not hold the fork up, and the child cannot use that compiler.
const COMPILER_PATIENCE: Duration = Duration::from_secs(2);
/// A thread that has not started by then never will.
const THREAD_PATIENCE: Duration = Duration::from_secs(3);

/// What a child takes over from its parent.
pub(crate) trait Inherited: Send + Sync {
    /// Takes the locks that must not be held by another thread at the fork.
    fn hold(&self) -> Held<'_>;

    /// Called in the child, once those locks are free again.
    fn inherit(&self);
}

type Heirlooms = Vec<Weak<dyn Inherited>>;

/// How many forks lie between the program's start and this process.
static GENERATION: AtomicU32 = AtomicU32::new(0);
static IS_FORKING: AtomicBool = AtomicBool::new(false);
/// A fork takes this lock first,
static HEIRLOOMS: Mutex<Heirlooms> = Mutex::new(Vec::new());
/// and this one last.
static NO_FORK: Mutex<()> = Mutex::new(());

/// In the order of their release.
struct Frozen {
    locks: (MutexGuard<'static, ()>, Vec<Held<'static>>),
    owners: Vec<Arc<dyn Inherited>>,
    list: MutexGuard<'static, Heirlooms>,
}

thread_local! {
    /// With no destructor, so that an exit handler may fork.
    static FROZEN: Cell<Option<ManuallyDrop<Frozen>>> = const { Cell::new(None) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

pub(super) fn admits(kind: Kind) -> bool {
    kind == Kind::Driver || !IS_FORKING.load(SeqCst)
}

/// Runs `step`, which is brief and takes none of our locks, so that no fork falls inside it.
pub(super) fn without_forks<R>(step: impl FnOnce() -> R) -> R {
    let _no_fork = lock(&NO_FORK);
    step()
}

/// Has `heirloom` told of each fork for as long as it lives.
pub(crate) fn watch(heirloom: Weak<dyn Inherited>) {
    install_handlers();
    let mut list = lock(&HEIRLOOMS);
    list.retain(|known| known.strong_count() > 0);
    list.push(heirloom);
}

pub(super) fn install_handlers() {
    static ARE_INSTALLED: AtomicBool = AtomicBool::new(false);
    let handlers: [unsafe extern "C" fn(); 3] = [before, in_the_parent, in_the_child];
    if cfg!(miri) || ARE_INSTALLED.load(Relaxed) || ARE_INSTALLED.swap(true, SeqCst) {
        return;
    }
    let [_before, _in_the_parent, _in_the_child] = handlers.map(Some);
    // SAFETY: the handlers are plain functions that live as long as this code is loaded.
    #[cfg(unix)]
    unsafe {
        libc::pthread_atfork(_before, _in_the_parent, _in_the_child)
    };
}

extern "C" fn before() {
    let list = lock(&HEIRLOOMS);
    IS_FORKING.store(true, SeqCst);
    gate::drain(Kind::Compiler, COMPILER_PATIENCE);
    let owners: Vec<_> = list.iter().filter_map(Weak::upgrade).collect();
    // SAFETY: the guards are dropped before the `Arc`s that they borrow from.
    let held = (owners.iter()).map(|owner| unsafe { &*Arc::as_ptr(owner) }.hold());
    let held = held.collect();
    let locks = (lock(&NO_FORK), held);
    FROZEN.set(Some(ManuallyDrop::new(Frozen {
        locks,
        owners,
        list,
    })));
}

/// Releases what [`before`] took.
fn thaw() -> Vec<Arc<dyn Inherited>> {
    let Some(frozen) = FROZEN.take().map(ManuallyDrop::into_inner) else {
        return Vec::new();
    };
    drop(frozen.locks);
    IS_FORKING.store(false, SeqCst);
    drop(frozen.list);
    frozen.owners
}

extern "C" fn in_the_parent() {
    thaw();
}

extern "C" fn in_the_child() {
    let owners = thaw();
    GENERATION.fetch_add(1, SeqCst);
    exit::inherit(gate::inherit());
    room::inherit();
    for owner in owners {
        owner.inherit();
        if Arc::strong_count(&owner) == 1 {
            // Closing a device waits for its work.
            std::mem::forget(owner);
        }
    }
}

/// Refuses in a child in which no thread can start. The standard library takes a lock of its own as
/// a thread starts and ends, and the fork may have found that held.
pub fn check_threads() -> Result<(), Refusal> {
    static LAST_GOOD: AtomicU32 = AtomicU32::new(0);
    static ARE_STUCK: AtomicBool = AtomicBool::new(false);
    if LAST_GOOD.load(Relaxed) == generation() {
        return Ok(());
    }
    if !ARE_STUCK.load(Relaxed) {
        let (tell, hear) = mpsc::channel::<()>();
        let probe = std::thread::Builder::new().spawn(move || drop(tell));
        // A thread that the system refuses is an error wherever one is needed.
        if hear.recv_timeout(THREAD_PATIENCE) != Err(mpsc::RecvTimeoutError::Timeout) {
            drop(probe.map(|thread| thread.join()));
            LAST_GOOD.store(generation(), Relaxed);
            return Ok(());
        }
        ARE_STUCK.store(true, Relaxed);
    }
    Err(Refusal::Forked)
}
