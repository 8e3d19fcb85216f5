//! Keeps queues going while every seat is held by a run that does not end.
//!
//! A queue is *starved* if it is open, has no thread, and every seat is taken. Each queue has a relief
//! thread, which starts when the queue is first starved. Whenever the mutex is free, this holds:
//!
//! > A starved queue's relief thread is awake, signalled or in a timed nap.
//!
//! [`Shared::call_relief`] establishes that at every dispatch. Threads give up their seats at least
//! once a turn, so the relief thread naps first, and runs the queue only if nobody has sat down
//! meanwhile. It needs no seat. Since it serves one queue, a run that never ends holds up no other.

use std::mem::{replace, take};

use super::state::{Seat, State};
use super::{Shared, Work};
use crate::host::sync::{nap, thread};

/// Many turns.
const STUCK: u64 = 20_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relief {
    Unstarted,
    Asleep,
    Awake,
}

impl<W: Work> Shared<W> {
    #[cold]
    pub(super) fn call_relief(&self, state: &mut State<W>) {
        for index in 0..state.queues.len() {
            if !state.is_starved(index) {
                continue;
            }
            let relief = &mut state.queues[index].relief;
            match replace(relief, Relief::Awake) {
                Relief::Awake => {}
                Relief::Asleep => self.starved[index].notify_one(),
                Relief::Unstarted => {
                    let thread = thread::Builder::new().name("gridlane-relief".into());
                    let start =
                        |own: std::sync::Arc<Self>| thread.spawn(move || own.relieve(index));
                    if !matches!(self.own.upgrade().map(start), Some(Ok(_detached))) {
                        *relief = Relief::Unstarted;
                    }
                }
            }
        }
    }

    /// The life of a relief thread.
    fn relieve(&self, index: usize) {
        let mut scratch = Box::<W::Scratch>::default();
        let mut state = self.lock();
        while !state.closed {
            let sittings = state.sittings;
            if !state.is_starved(index) {
                *scratch = W::Scratch::default();
                state.queues[index].relief = Relief::Asleep;
                state = self.sleep(state, &self.starved[index]);
                state.queues[index].relief = Relief::Awake;
            } else if state.stuck_at == Some(sittings) {
                let mut seat = Seat {
                    index: self.seats,
                    scratch: take(&mut scratch),
                };
                let turn;
                (state, turn) = self.take_turn(state, index, &mut seat);
                scratch = seat.scratch;
                state = self.announce(state, index, &turn);
            } else {
                self.signal(self.dispatch(&mut state));
                state = nap(&self.starved[index], &self.state.0, state, STUCK);
                if state.sittings == sittings {
                    state.stuck_at = Some(sittings);
                }
            }
        }
    }
}
