//! A process that never forks, and has no limits.

#![allow(missing_docs, reason = "the runtime's own module has them")]

#[path = "../../../crates/gridlane-runtime/src/process/heritage.rs"]
pub(crate) mod heritage;
#[path = "../../../crates/gridlane-runtime/src/process/trace_file.rs"]
mod trace_file;

pub(crate) use trace_file::TraceFile;

pub mod fork {
    pub(crate) const fn generation() -> u32 {
        0
    }

    pub trait Inherited: Send + Sync {
        fn hold(&self) -> crate::backend::Held<'_>;
        fn inherit(&self);
    }

    pub(crate) fn watch(_: std::sync::Weak<dyn Inherited>) {}
}

pub(crate) mod room {
    pub(crate) fn require(_: u64) -> crate::Result<()> {
        Ok(())
    }

    pub(crate) use require as require_for_data;

    pub(crate) fn is_tight() -> bool {
        false
    }

    pub(crate) fn take_shortage() -> bool {
        false
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("forked")]
    Forked,
}

pub(crate) fn check_threads() -> Result<(), Refusal> {
    Ok(())
}

/// For locks under which no thread is ever rescheduled.
#[derive(Default)]
pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub(crate) const fn lasting(value: T) -> Self {
        Self::new(value)
    }

    pub(crate) fn lock(&self) -> parking_lot::MutexGuard<'_, T> {
        self.0.lock()
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}
