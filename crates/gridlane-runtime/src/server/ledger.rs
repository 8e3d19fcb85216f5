//! The batches that have not settled, and the bytes that those which have settled left spoiled.
//!
//! The server follows failures when a batch settles, which is too late to stop a launch from running
//! on spoiled bytes. So a back end asks before each launch, and is answered from a *forecast*: a copy
//! of the spoiled bytes that is carried forward to that launch. The ledger has a lock of its own, since
//! back ends ask from their own threads and from inside `submit`. It is taken after the server's.
//!
//! Invariants:
//! 1. Unless `has_failures` is set, nothing is spoiled and no unsettled command has failed.
//! 2. The forecast has taken in a command only after all that it depends on, and with the failures
//!    reported so far. A later report about such a command drops the forecast.
//! 3. More failures never make fewer bytes spoiled. So the outputs of a launch that the forecast
//!    stopped are spoiled when it settles.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};

use super::follow::Verdict;
use super::queue::Flight;
use super::spoiled::Spoiled;
use super::{Bytes, Cause, StreamId};
use crate::backend::{Brake, Fence, Held, MAX_QUEUES};
use crate::process::Mutex;

#[derive(Default)]
pub(crate) struct Ledger {
    has_failures: AtomicBool,
    books: Mutex<Books>,
}

type Flights = [VecDeque<Flight>; MAX_QUEUES];

#[derive(Default)]
struct Books {
    flights: Flights,
    spoiled: Spoiled,
    forecast: Option<Forecast>,
}

struct Forecast {
    spoiled: Spoiled,
    /// For each queue, the unsettled batches that it has taken in, and the commands of the next.
    batches: [usize; MAX_QUEUES],
    commands: [usize; MAX_QUEUES],
}

/// The batch to take next on the way to `goal`, once each queue's first `taken` have been taken.
fn next_before<'a>(flights: &'a Flights, taken: &[usize], goal: Fence) -> Option<&'a Flight> {
    let first = |fence: &Fence| {
        let first = flights[fence.queue.index()].get(taken[fence.queue.index()]);
        first.filter(|flight| flight.batch.fence().tick <= fence.tick)
    };
    // A batch waits only for older ones, so this ends.
    core::iter::successors(first(&goal), |it| it.batch.after().iter().find_map(first)).last()
}

impl Forecast {
    fn has_passed(&self, flights: &Flights, fence: Fence, command: usize) -> bool {
        let queue = fence.queue.index();
        flights[queue].get(self.batches[queue]).is_none_or(|next| {
            (next.batch.fence().tick, self.commands[queue]) > (fence.tick, command)
        })
    }

    /// Takes in all that comes before a command, and gives that command's batch.
    fn advance<'a>(
        &mut self,
        flights: &'a Flights,
        fence: Fence,
        command: usize,
    ) -> Option<&'a Flight> {
        loop {
            let flight = next_before(flights, &self.batches, fence)?;
            let (queue, is_last) = (
                flight.batch.fence().queue.index(),
                flight.batch.fence() == fence,
            );
            let end = if is_last { command } else { flight.batch.len() };
            flight.follow(self.commands[queue]..end, &mut self.spoiled);
            if is_last {
                self.commands[queue] = end;
                return Some(flight);
            }
            (self.batches[queue], self.commands[queue]) = (self.batches[queue] + 1, 0);
        }
    }

    /// Keeps up with a batch that is settling.
    fn settle(&mut self, flight: &Flight) {
        let queue = flight.batch.fence().queue.index();
        if let Some(left) = self.batches[queue].checked_sub(1) {
            self.batches[queue] = left;
        } else {
            let start = core::mem::take(&mut self.commands[queue]);
            flight.follow(start..flight.batch.len(), &mut self.spoiled);
        }
    }
}

impl Books {
    fn drop_forecast_past(&mut self, fence: Fence, command: usize) {
        (self.forecast).take_if(|it| it.has_passed(&self.flights, fence, command));
    }
}

/// What back ends call, through their batches.
impl Ledger {
    #[inline]
    pub(crate) fn has_failures(&self) -> bool {
        self.has_failures.load(Ordering::Acquire)
    }

    /// Takes note of a command whose failure is in its batch.
    pub(crate) fn fail(&self, fence: Fence, command: usize) {
        let mut books = self.books.lock();
        books.drop_forecast_past(fence, command);
        self.has_failures.store(true, Ordering::Release);
    }

    #[cold]
    pub(crate) fn has_failed_input(&self, fence: Fence, command: usize) -> bool {
        let books = &mut *self.books.lock();
        if !self.has_failures() {
            return false;
        }
        books.drop_forecast_past(fence, command);
        let forecast = books.forecast.get_or_insert_with(|| Forecast {
            spoiled: books.spoiled.clone(),
            batches: [0; MAX_QUEUES],
            commands: [0; MAX_QUEUES],
        });
        let flight = forecast.advance(&books.flights, fence, command);
        flight.is_some_and(|it| {
            it.log
                .command(command)
                .inherited(&forecast.spoiled)
                .is_some()
        })
    }
}

/// What the server calls.
impl Ledger {
    pub(super) fn submit(&self, flight: Flight) {
        let mut books = self.books.lock();
        if flight.log.brings_failures() {
            self.has_failures.store(true, Ordering::Release);
        }
        books.flights[flight.batch.fence().queue.index()].push_back(flight);
    }

    /// Settles the next batch on the way to a fence that has passed. Gives it with its bad commands.
    pub(super) fn settle_next(&self, passed: Fence) -> Option<(Flight, Vec<(usize, Verdict)>)> {
        let books = &mut *self.books.lock();
        let next = next_before(&books.flights, &[0; MAX_QUEUES], passed)?
            .batch
            .fence();
        let flight = books.flights[next.queue.index()].pop_front()?;
        if !self.has_failures() {
            return Some((flight, Vec::new()));
        }
        if let Some(forecast) = &mut books.forecast {
            forecast.settle(&flight);
        }
        let verdicts = flight.follow(0..flight.batch.len(), &mut books.spoiled);
        self.calm_down(books);
        Some((flight, verdicts))
    }

    fn calm_down(&self, books: &mut Books) {
        let is_good = |it: &Flight| !it.log.brings_failures() && !it.batch.has_failed();
        if books.spoiled.is_empty() && books.flights.iter().flatten().all(is_good) {
            books.forecast = None;
            self.has_failures.store(false, Ordering::Release);
        }
    }

    /// Why some of these bytes were spoiled by the work that has settled, if any were.
    #[inline]
    pub(super) fn cause(&self, serial: u64, bytes: Bytes) -> Option<Cause> {
        let books = self.has_failures().then(|| self.books.lock())?;
        books.spoiled.cause(serial, bytes).cloned()
    }

    /// Makes bytes good that no unsettled command uses.
    pub(super) fn clear(&self, serial: u64, bytes: Bytes) {
        if self.has_failures() {
            let books = &mut *self.books.lock();
            books.spoiled.clear(serial, bytes);
            if let Some(forecast) = &mut books.forecast {
                forecast.spoiled.clear(serial, bytes);
            }
            self.calm_down(books);
        }
    }

    /// Cancels a stream's submitted launches.
    pub(super) fn cancel(&self, stream: StreamId, brake: &dyn Brake) {
        // Newest first, so that a launch that is stopped is followed by none that escapes.
        for Flight { batch, log } in self.books.lock().flights[stream.queue.index()].iter().rev() {
            batch.cancel(|index| log.command(index).stream == stream.serial);
            brake.interrupt(batch);
        }
    }

    /// Holds it across a fork.
    pub(crate) fn hold(&self) -> Held<'_> {
        Box::new(self.books.lock())
    }

    /// Leaks what the device may still be using.
    pub(super) fn abandon(&self) {
        let mut books = self.books.lock();
        books.forecast = None;
        core::mem::forget(core::mem::take(&mut books.flights));
    }
}
