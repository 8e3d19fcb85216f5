//! What becomes of an open device in a forked child.
//!
//! The server is held across the fork, so the calls that cannot fail find it whole. If the back end
//! cannot go on in the child, the server is cut off from it, and every other call gives an error.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Device;
use crate::backend::Held;
use crate::process::fork::Inherited;
use crate::process::heritage::{LOST, UNTRIED};

/// A fork waits a millisecond, so many times, for a thread that is adding pages or moving buffers.
const LOOKS_AT_THE_POOL: usize = 200;

impl Inherited for Device {
    fn hold(&self) -> Held<'_> {
        let heritage = &self.channel.heritage;
        let turn = (0..LOOKS_AT_THE_POOL).find_map(|look| {
            if look > 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
            self.manager.try_hold()
        });
        heritage.was_at_rest.store(turn.is_some(), Relaxed);
        let server = self.channel.hold();
        let is_lost = heritage.state.load(Relaxed) == LOST;
        let backend = (!is_lost).then(|| self.backend.hold_for_fork());
        Box::new((backend, server, turn))
    }

    fn inherit(&self) {
        let heritage = &self.channel.heritage;
        let goes_on = heritage.state.load(Relaxed) != LOST
            && heritage.was_at_rest.load(Relaxed)
            && !self.loans.has_taken_over()
            && self.backend.resume_after_fork();
        (heritage.state).store(if goes_on { UNTRIED } else { LOST }, Relaxed);
        self.watches.forget_other_threads();
        self.timer.forget_its_thread();
        self.channel.forget_its_threads();
        self.channel.call(|server| server.inherit(goes_on));
    }
}
