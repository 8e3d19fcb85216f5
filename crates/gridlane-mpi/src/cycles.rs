//! Finds ranks that wait for each other in a cycle of sends and receives, by chasing its edges.
//!
//! A rank that has waited a while sends a probe to each peer that it waits for, with the number of
//! header swaps that it has begun with that peer. A peer that has begun fewer knows that the sender
//! waits for it, and cannot stop before it acts. If it is waiting too, it passes the probe on. So a
//! probe that comes back, while the call that sent it still waits, proves that none of the ranks on its
//! way can go on. No time limit is involved: a rank that is only slow never causes an error.
//!
//! The finder then answers the header of the rank that waits for it with an error, and each rank that
//! gets that answer does the same for the one that it had the probe from.

use std::collections::HashMap;
use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpi::ffi;

use crate::World;
use crate::handshake::{Header, PROBE_TAG, has_ended, poll};

/// The wait before a call's first probe. It doubles before each further one.
const FIRST_WAIT: Duration = Duration::from_millis(100);

/// The rank that started it, how many that rank had started before, and the sender's count of swaps.
type Probe = [u64; 3];

/// What a rank has exchanged with each other rank since the job began.
pub(crate) struct Tally {
    swaps: Vec<u64>,
    probes_sent: Vec<u64>,
    probes_received: u64,
    probes_started: u64,
    /// Boxed, since MPI reads each until its request has ended.
    sending: Vec<(Box<Probe>, ffi::MPI_Request)>,
}

impl Tally {
    pub fn new(ranks: usize) -> Self {
        Self {
            swaps: vec![0; ranks],
            probes_sent: vec![0; ranks],
            probes_received: 0,
            probes_started: 0,
            sending: Vec::new(),
        }
    }

    pub fn count_swap(&mut self, peer: usize) {
        self.swaps[peer] += 1;
    }

    /// Whether every probe has left.
    fn finish_sending(&mut self) -> bool {
        self.sending.retain_mut(|(_, request)| !has_ended(request));
        self.sending.is_empty()
    }
}

/// A probe as it arrived.
#[derive(Clone, Copy)]
struct Arrival {
    finder: usize,
    serial: u64,
    sender: usize,
    swaps: u64,
}

/// One call's part in the search.
pub(crate) struct Watch<'a> {
    world: &'a World,
    /// The serial number of this call's first probe.
    first: u64,
    began: Instant,
    next_probe: Duration,
    /// The newest probe of each finder that this call has passed on.
    passed: HashMap<usize, Arrival>,
}

impl<'a> Watch<'a> {
    pub fn new(world: &'a World) -> Self {
        Self {
            world,
            first: world.tally.borrow().probes_started,
            began: Instant::now(),
            next_probe: FIRST_WAIT,
            passed: HashMap::new(),
        }
    }

    /// Starts and passes on probes, for a call that waits for the headers of these ranks.
    pub fn look(&mut self, awaited: impl Iterator<Item = usize> + Clone) {
        let world = self.world;
        let send = |finder, serial| {
            awaited
                .clone()
                .for_each(|to| world.send_probe(to, finder, serial))
        };
        while let Some(sender) = world.sender_of(PROBE_TAG) {
            let probe = world.receive_probe(sender);
            let is_new = |known: &Arrival| known.serial < probe.serial;
            if !self.holds_up(probe) {
                continue;
            } else if probe.finder == world.rank() {
                if probe.serial >= self.first && awaited.clone().next().is_some() {
                    self.refuse(probe);
                }
            } else if self.passed.get(&probe.finder).is_none_or(is_new) {
                self.passed.insert(probe.finder, probe);
                send(probe.finder, probe.serial);
            }
        }
        let waited = self.began.elapsed();
        if waited >= self.next_probe {
            self.next_probe = 2 * waited;
            let serial = world.tally.borrow().probes_started;
            world.tally.borrow_mut().probes_started += 1;
            send(world.rank(), serial);
        }
    }

    /// Tells the next rank of a cycle that this one has just been told of.
    pub fn pass_on_cycle(&self, finder: usize) {
        if let Some(&probe) = self.passed.get(&finder).filter(|it| self.holds_up(**it)) {
            self.refuse(probe);
        }
    }

    /// Whether the probe's sender still waits for this rank.
    fn holds_up(&self, probe: Arrival) -> bool {
        self.world.tally.borrow().swaps[probe.sender] < probe.swaps
    }

    fn refuse(&self, Arrival { finder, sender, .. }: Arrival) {
        let tag = self.world.header_tag();
        self.world.answer(sender, tag, &Header::of_cycle(finder));
    }
}

impl World {
    fn send_probe(&self, to: usize, finder: usize, serial: u64) {
        let tally = &mut *self.tally.borrow_mut();
        tally.finish_sending();
        tally.probes_sent[to] += 1;
        let probe = Box::new([finder as u64, serial, tally.swaps[to]]);
        // SAFETY: the probe has three words, and the tally keeps it until the request has ended.
        unsafe {
            tally.sending.push((probe, ffi::RSMPI_REQUEST_NULL));
            let (probe, request) = tally.sending.last_mut().expect("it was just added");
            let (from, word) = (probe.as_ptr().cast(), ffi::RSMPI_UINT64_T);
            ffi::MPI_Isend(from, 3, word, to as c_int, PROBE_TAG, self.raw(), request);
        }
    }

    /// `sender` has sent one.
    fn receive_probe(&self, sender: usize) -> Arrival {
        let mut probe = Probe::default();
        // SAFETY: the probe has three words.
        unsafe {
            let (to, word) = (probe.as_mut_ptr().cast(), ffi::RSMPI_UINT64_T);
            let status = ffi::RSMPI_STATUS_IGNORE;
            ffi::MPI_Recv(to, 3, word, sender as c_int, PROBE_TAG, self.raw(), status);
        }
        self.tally.borrow_mut().probes_received += 1;
        let [finder, serial, swaps] = probe;
        Arrival {
            finder: finder as usize,
            serial,
            sender,
            swaps,
        }
    }

    /// Receives the probes that are still on their way, since MPI must not end with any. Every rank
    /// calls this once all have left.
    pub(crate) fn collect_probes(&self) {
        let mut due = 0u64;
        // SAFETY: there is a count for each rank, and room for this rank's sum.
        unsafe {
            let sent = &self.tally.borrow().probes_sent;
            let (from, to) = (sent.as_ptr().cast(), (&raw mut due).cast());
            let (word, sum) = (ffi::RSMPI_UINT64_T, ffi::RSMPI_SUM);
            ffi::MPI_Reduce_scatter_block(from, to, 1, word, sum, self.raw());
        }
        poll(|| {
            while let Some(sender) = self.sender_of(PROBE_TAG) {
                self.receive_probe(sender);
            }
            let tally = &mut *self.tally.borrow_mut();
            tally.finish_sending() && tally.probes_received == due
        });
    }
}
