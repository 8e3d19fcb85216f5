//! Locks that a forked child never finds held by a thread that it does not have.
//!
//! The first use of a lock in a child makes it anew. If it was held at the fork, its value may be half
//! changed, so that is leaked and the default takes its place. They wrap the standard library's
//! locks, which keep no table of waiting threads that could itself be inherited locked.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{self, MutexGuard, PoisonError, RwLockReadGuard, RwLockWriteGuard, TryLockError};

use super::fork;

/// A lock, and the generation of processes in which it was last used.
struct Renewed<L> {
    lock: UnsafeCell<L>,
    generation: AtomicU32,
}

// SAFETY: the cell is written only in `renew`, before any thread of this process can borrow it.
unsafe impl<L: Send + Sync> Sync for Renewed<L> {}

impl<L> Renewed<L> {
    const fn new(lock: L) -> Self {
        Self {
            lock: UnsafeCell::new(lock),
            generation: AtomicU32::new(0),
        }
    }

    #[inline]
    fn get(&self, remake: impl FnOnce(&L) -> Option<L>) -> &L {
        if self.generation.load(Ordering::Acquire) != fork::generation() {
            self.renew(remake);
        }
        // SAFETY: nothing writes the cell again in this process.
        unsafe { &*self.lock.get() }
    }

    #[cold]
    fn renew(&self, remake: impl FnOnce(&L) -> Option<L>) {
        fork::without_forks(|| {
            if self.generation.load(Ordering::Acquire) != fork::generation() {
                // SAFETY: the other threads of this process come here first, one at a time.
                if let Some(new) = remake(unsafe { &*self.lock.get() }) {
                    // SAFETY: as above. The threads that had the old one are gone.
                    unsafe { self.lock.get().write(new) };
                }
                self.generation.store(fork::generation(), Ordering::Release);
            }
        });
    }
}

fn is_held<G>(attempt: &sync::TryLockResult<G>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}

/// A mutex with no poisoning.
pub struct Mutex<T> {
    inner: Renewed<sync::Mutex<T>>,
    fresh: Option<fn() -> T>,
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default> Mutex<T> {
    /// For a value that a child can do without.
    pub const fn new(value: T) -> Self {
        Self {
            inner: Renewed::new(sync::Mutex::new(value)),
            fresh: Some(T::default),
        }
    }
}

impl<T> Drop for Mutex<T> {
    /// A value that is half changed must not be dropped either.
    fn drop(&mut self) {
        self.inner();
    }
}

impl<T> Mutex<T> {
    /// For a value that a child cannot do without. Its owner sees to it that it is free at a fork.
    pub const fn lasting(value: T) -> Self {
        Self {
            inner: Renewed::new(sync::Mutex::new(value)),
            fresh: None,
        }
    }

    #[inline]
    fn inner(&self) -> &sync::Mutex<T> {
        self.inner.get(|old| {
            let fresh = self.fresh.filter(|_| is_held(&old.try_lock()))?;
            Some(sync::Mutex::new(fresh()))
        })
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.inner().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.inner().try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// The value, with no locking.
    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.inner();
        (self.inner.lock.get_mut().get_mut()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// A reader-writer lock with no poisoning.
pub(crate) struct RwLock<T: Default>(Renewed<sync::RwLock<T>>);

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default> Drop for RwLock<T> {
    fn drop(&mut self) {
        self.inner();
    }
}

impl<T: Default> RwLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Renewed::new(sync::RwLock::new(value)))
    }

    #[inline]
    fn inner(&self) -> &sync::RwLock<T> {
        self.0.get(|old| {
            let value = match old.try_read() {
                // SAFETY: only readers had it, so it is whole, and the old lock is never dropped.
                Ok(value) => unsafe { std::ptr::read(&*value) },
                Err(_) => T::default(),
            };
            Some(sync::RwLock::new(value))
        })
    }

    #[inline]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        self.inner().read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.inner().write().unwrap_or_else(PoisonError::into_inner)
    }
}
