//! How ranks learn, before any data moves, that their calls go together.
//!
//! Each rank describes its call in a [`Header`]. A collective call reduces a hash of all headers;
//! a send or receive swaps headers with its peer. A rank that waits in a collective call also
//! answers headers from ranks that have not entered it, since they would wait for each other for
//! ever. Leaving the job is one more collective call, repeated until all ranks are in it.
//!
//! A header's tag is the parity of the number of collective calls that its sender has entered. No
//! rank gets more than one ahead of another, so that tells a rank that is stuck before this call
//! from one that has finished it and moved on.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use mpi::ffi;

use crate::{Error, Result, World};

/// The tags that are not those of headers.
pub(crate) const DATA_TAG: c_int = 2;
pub(crate) const PROBE_TAG: c_int = 3;

const FIELD_BYTES: usize = 320;
const FIELDS: usize = 4;
pub(crate) const HEADER_BYTES: usize = FIELDS * FIELD_BYTES;
const LEAVING: &str = "the end of the job";
/// How the call starts in the answer that breaks a cycle.
const CYCLE: &str = "a cycle that was found by rank ";

/// A rank that has waited this long gives its core to the work that it is waiting for...
const SPIN: Duration = Duration::from_millis(2);
/// ...and looks again after this long.
const NAP: Duration = Duration::from_micros(100);

/// What one rank is doing. Fields that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    /// In words for the user. Collective calls go together if this is the same.
    pub call: String,
    /// What it sends to the rank that gets this header, and what it receives from that rank.
    pub sends: String,
    pub receives: String,
    /// Why it cannot go on.
    pub failure: String,
}

impl Header {
    /// Fields that are too long are cut.
    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let fields = [&self.call, &self.sends, &self.receives, &self.failure];
        for (room, text) in bytes.chunks_mut(FIELD_BYTES).zip(fields) {
            let len = text.floor_char_boundary(FIELD_BYTES);
            room[..len].copy_from_slice(&text.as_bytes()[..len]);
        }
        bytes
    }

    pub fn decode(bytes: &[u8; HEADER_BYTES]) -> Self {
        let [call, sends, receives, failure] = std::array::from_fn(|field| {
            let text = String::from_utf8_lossy(&bytes[field * FIELD_BYTES..][..FIELD_BYTES]);
            text.trim_end_matches('\0').to_owned()
        });
        Self {
            call,
            sends,
            receives,
            failure,
        }
    }

    /// The answer to a rank that is in the cycle which `finder` has found.
    pub fn of_cycle(finder: usize) -> Self {
        Self {
            call: format!("{CYCLE}{finder}"),
            ..Self::default()
        }
    }

    /// Undoes [`of_cycle`](Self::of_cycle).
    pub fn finder_of_cycle(&self) -> Option<usize> {
        self.call.strip_prefix(CYCLE)?.parse().ok()
    }

    /// The error that another rank gets if this header's rank has failed, left or given up.
    pub fn check(&self, rank: usize) -> Result<()> {
        if self.finder_of_cycle().is_some() {
            return Err(Error::Cycle { rank });
        }
        if self.call == LEAVING {
            return Err(Error::Left { rank });
        }
        match self.failure.as_str() {
            "" => Ok(()),
            message => Err(Error::Remote {
                rank,
                message: message.into(),
            }),
        }
    }
}

/// Names `len` elements of `T`. The sizes come first, where they are never cut.
pub(crate) fn describe<T>(len: usize) -> String {
    let (size, name) = (size_of::<T>(), std::any::type_name::<T>());
    format!("{len} {size}-byte elements of `{name}`")
}

/// Never empty.
pub(crate) fn failure_of<T>(result: &gridlane::Result<T>) -> String {
    match result.as_ref().err().map(ToString::to_string) {
        Some(message) if message.trim_matches('\0').is_empty() => "no reason given".into(),
        message => message.unwrap_or_default(),
    }
}

/// FNV-1a, which is the same in every build.
fn hash(text: &str) -> i64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    text.bytes().fold(0xCBF2_9CE4_8422_2325, step) as i64
}

/// Calls `done` until it says so.
pub(crate) fn poll(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        if start.elapsed() < SPIN {
            std::thread::yield_now();
        } else {
            std::thread::sleep(NAP);
        }
    }
}

/// Whether a request that MPI gave has ended. One that has becomes the null request.
pub(crate) fn has_ended(request: &mut ffi::MPI_Request) -> bool {
    let mut ended = 0;
    // SAFETY: the request is live or null, and no status is asked for.
    unsafe { ffi::MPI_Test(request, &mut ended, ffi::RSMPI_STATUS_IGNORE) };
    ended != 0
}

impl World {
    pub(crate) fn header_tag(&self) -> c_int {
        (self.collectives.get() % 2) as c_int
    }

    /// Enters a collective call. Gives `prepared`'s value if every rank has one and is in the same
    /// call, and else an error on every rank.
    pub(crate) fn agree<T>(&self, call: String, prepared: gridlane::Result<T>) -> Result<T> {
        self.check_running()?;
        let header = Header {
            call,
            failure: failure_of(&prepared),
            ..Header::default()
        };
        let headers = self.compare(&header);
        let prepared = prepared?;
        let Some(headers) = headers else {
            return Ok(prepared);
        };
        for (rank, header) in headers.iter().enumerate() {
            header.check(rank)?;
        }
        // Calls that differ only beyond the cut have the same text here.
        let differs = |header: &Header| header.call != headers[0].call;
        let other_rank = headers.iter().position(differs).unwrap_or(self.size() - 1);
        Err(Error::Mismatch {
            rank: 0,
            call: headers[0].call.clone(),
            other_rank,
            other_call: headers[other_rank].call.clone(),
        })
    }

    /// Waits for every rank to leave, and fails whatever else they call.
    pub(crate) fn leave(&self) {
        let header = Header {
            call: LEAVING.into(),
            ..Header::default()
        };
        while self.compare(&header).is_some() {}
    }

    /// Every rank's header, unless all are alike and none has failed.
    fn compare(&self, header: &Header) -> Option<Vec<Header>> {
        let stuck_tag = self.header_tag();
        self.collectives.set(self.collectives.get() + 1);
        // The greatest of the complements is the complement of the least.
        let call = hash(&header.call);
        let own = [call, !call, i64::from(!header.failure.is_empty())];
        let mut greatest = [0i64; 3];
        // SAFETY: both arrays have three `i64`s, and outlive the request.
        let mut request = unsafe {
            let mut request = ffi::RSMPI_REQUEST_NULL;
            let (from, to) = (own.as_ptr().cast(), greatest.as_mut_ptr().cast());
            let (int, max) = (ffi::RSMPI_INT64_T, ffi::RSMPI_MAX);
            ffi::MPI_Iallreduce(from, to, 3, int, max, self.raw(), &mut request);
            request
        };
        poll(|| {
            if let Some(rank) = self.sender_of(stuck_tag) {
                self.answer(rank, stuck_tag, header);
            }
            has_ended(&mut request)
        });
        if greatest == [call, !call, 0] {
            return None;
        }
        let (own, mut all) = (header.encode(), vec![[0; HEADER_BYTES]; self.size()]);
        // SAFETY: `all` has room for a header from each rank.
        unsafe {
            let (from, to) = (own.as_ptr().cast(), all.as_mut_ptr().cast());
            let (len, byte) = (HEADER_BYTES as c_int, ffi::RSMPI_UINT8_T);
            ffi::MPI_Allgather(from, len, byte, to, len, byte, self.raw());
        }
        Some(all.iter().map(Header::decode).collect())
    }

    /// A rank that has sent a message with this tag which nothing is receiving, if any has.
    pub(crate) fn sender_of(&self, tag: c_int) -> Option<usize> {
        let (mut found, mut status) = (0, MaybeUninit::<ffi::MPI_Status>::zeroed());
        // SAFETY: zeros are a status.
        unsafe {
            let anyone = ffi::RSMPI_ANY_SOURCE;
            ffi::MPI_Iprobe(anyone, tag, self.raw(), &mut found, status.as_mut_ptr());
            (found != 0).then(|| status.assume_init().MPI_SOURCE as usize)
        }
    }

    /// Swaps headers with a rank that is waiting to send to this one or to receive from it.
    pub(crate) fn answer(&self, rank: usize, tag: c_int, header: &Header) {
        self.tally.borrow_mut().count_swap(rank);
        let mut swapped = header.encode();
        // SAFETY: the array has a header's bytes. The other rank posted its receive along with its
        // send, so the swap ends.
        unsafe {
            ffi::MPI_Sendrecv_replace(
                swapped.as_mut_ptr().cast(),
                HEADER_BYTES as c_int,
                ffi::RSMPI_UINT8_T,
                rank as c_int,
                tag,
                rank as c_int,
                tag,
                self.raw(),
                ffi::RSMPI_STATUS_IGNORE,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_survives_and_long_text_is_cut_between_characters() {
        let mut header = Header {
            call: "a call".into(),
            sends: String::new(),
            receives: "x".repeat(FIELD_BYTES),
            failure: "€".repeat(FIELD_BYTES),
        };
        let decoded = Header::decode(&header.encode());
        header.failure = "€".repeat(FIELD_BYTES / 3);
        assert_eq!(decoded, header);
    }
}
