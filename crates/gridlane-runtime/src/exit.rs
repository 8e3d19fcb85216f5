//! Gets a back end's exit handler run before the destructors of the library that it drives.
//!
//! `exit` runs handlers newest first while other threads go on, and a library adds one whenever it
//! first uses a part of itself. So ours is registered again and again, to stay the newest.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Each takes a little memory for good. After so many, a library has nothing left to add.
const MAX_RENEWALS: u32 = 4096;

/// A function for `exit` to call. It may be called many times.
#[derive(Debug)]
pub struct ExitHandler {
    handler: extern "C" fn(),
    renewals_left: AtomicU32,
}

struct RenewedOnDrop(Vec<&'static ExitHandler>);

impl Drop for RenewedOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|handler| handler.renew());
    }
}

impl ExitHandler {
    /// It is not registered yet.
    pub const fn new(handler: extern "C" fn()) -> Self {
        Self {
            handler,
            renewals_left: AtomicU32::new(MAX_RENEWALS),
        }
    }

    /// Has it run before all that is registered so far.
    pub fn renew(&self) {
        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> c_int;
        }
        let take_one = |left: u32| left.checked_sub(1);
        let taken = self.renewals_left.fetch_update(Relaxed, Relaxed, take_one);
        if taken.is_ok() {
            atexit(self.handler);
        }
    }

    /// Has it run first if this thread is the one that exits: that thread's own destructors come
    /// before every handler.
    pub fn watch_this_thread(&'static self) {
        thread_local! {
            static WATCHERS: RefCell<RenewedOnDrop> = const { RefCell::new(RenewedOnDrop(Vec::new())) };
        }
        let _ = WATCHERS.try_with(|watchers| {
            let watchers = &mut watchers.borrow_mut().0;
            if !watchers.iter().any(|&known| std::ptr::eq(known, self)) {
                watchers.push(self);
            }
        });
    }
}
