//! Why some bytes are spoiled, and whether that is news to the program.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Error;

struct Root {
    error: Error,
    was_reported: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Cause {
    root: Arc<Root>,
    /// Whether work has come since that the program may expect to have mended these bytes.
    is_old: bool,
}

impl Cause {
    pub(super) fn new(error: Error) -> Self {
        let was_reported = AtomicBool::new(false);
        Self {
            root: Arc::new(Root {
                error,
                was_reported,
            }),
            is_old: false,
        }
    }

    pub(super) fn aged(&self) -> Self {
        Self {
            is_old: true,
            ..self.clone()
        }
    }

    /// The cause for what is computed from these bytes.
    pub(super) fn passed_on(&self) -> Self {
        Self {
            is_old: self.is_old || self.root.was_reported.load(Relaxed),
            ..self.clone()
        }
    }

    /// The error to give the program.
    pub(super) fn report(&self) -> Error {
        self.root.was_reported.store(true, Relaxed);
        let error = self.root.error.clone();
        if self.is_old { error.aged() } else { error }
    }
}
