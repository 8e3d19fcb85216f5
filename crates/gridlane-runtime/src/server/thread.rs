//! Tells threads apart.

/// Unlike the standard library's id, it costs one load, and can be had while a thread is ending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Thread(u64);

#[cfg(feature = "std")]
impl Thread {
    #[inline]
    pub(crate) fn current() -> Self {
        use core::cell::Cell;
        use core::sync::atomic::{AtomicU64, Ordering};

        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static ID: Cell<u64> = const { Cell::new(0) });
        if ID.get() == 0 {
            ID.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        Self(ID.get())
    }
}
