//! What the core has in the place of the standard library's locks, when the feature `std` is off.
//!
//! They rest on the `critical-section` crate, whose one lock the program supplies for its own platform.

pub(crate) mod sync {
    use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

    pub(crate) use once_cell::sync::OnceCell as OnceLock;

    /// A flag that is taken and given back in critical sections. Nothing is held up in between but other takers.
    pub(crate) struct Flag(AtomicBool);

    // SAFETY: only one taker finds the flag clear, and critical sections order each holder after the last.
    unsafe impl lock_api::RawMutex for Flag {
        const INIT: Self = Self(AtomicBool::new(false));
        type GuardMarker = lock_api::GuardSend;

        fn lock(&self) {
            while !self.try_lock() {
                core::hint::spin_loop();
            }
        }

        fn try_lock(&self) -> bool {
            critical_section::with(|_| !self.0.swap(true, Relaxed))
        }

        unsafe fn unlock(&self) {
            critical_section::with(|_| self.0.store(false, Relaxed));
        }
    }

    pub(crate) type MutexGuard<'a, T> = lock_api::MutexGuard<'a, Flag, T>;

    #[derive(Default)]
    pub(crate) struct Mutex<T>(lock_api::Mutex<Flag, T>);

    impl<T> Mutex<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(lock_api::Mutex::new(value))
        }

        /// Nothing forks here, so all locks are alike.
        pub(crate) const fn lasting(value: T) -> Self {
            Self::new(value)
        }
    }

    impl<T> core::ops::Deref for Mutex<T> {
        type Target = lock_api::Mutex<Flag, T>;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl<T> core::ops::DerefMut for Mutex<T> {
        fn deref_mut(&mut self) -> &mut Self::Target {
            &mut self.0
        }
    }
}

pub(crate) mod process {
    pub(crate) use super::sync::Mutex;
}

/// There is nowhere to write it.
pub(crate) fn warn(_: &str) {}
