//! Sending and receiving between two ranks.

use std::ffi::c_int;

use gridlane::{Buffer, Client, Element};
use mpi::ffi;

use crate::cycles::Watch;
use crate::ends::{End, parts};
use crate::handshake::{DATA_TAG, HEADER_BYTES, Header, describe, failure_of, has_ended, poll};
use crate::{Error, Result, World};

/// A buffer, and the rank at the other end.
type Side<'a, T> = Option<(&'a Buffer<T>, usize)>;

/// The swap of headers with one peer.
struct Swap {
    peer: usize,
    sent: [u8; HEADER_BYTES],
    received: [u8; HEADER_BYTES],
    requests: [ffi::MPI_Request; 2],
    /// Whether the calls go together, once the peer's header is here.
    verdict: Option<Result<()>>,
}

impl World {
    /// Sends `buffer` to the rank `to`, and blocks until that rank is receiving it.
    pub fn send<T: Element>(&self, client: &Client, buffer: &Buffer<T>, to: usize) -> Result<()> {
        self.send_receive(client, Some((buffer, to)), None)
    }

    /// Replaces `buffer` with what the rank `from` sends.
    pub fn receive<T: Element>(
        &self,
        client: &Client,
        buffer: &mut Buffer<T>,
        from: usize,
    ) -> Result<()> {
        self.send_receive(client, None, Some((buffer, from)))
    }

    /// Sends one buffer to a rank and receives another from a rank at the same time, so that a ring
    /// or a row of ranks can all call it at once. A rank at the end of a row leaves one side out.
    ///
    /// If both sides name the same rank, that rank must name this one on both of its sides too.
    /// Otherwise the sides are separate: one may succeed while the other gives the error.
    pub fn send_receive<T: Element>(
        &self,
        client: &Client,
        send: Option<(&Buffer<T>, usize)>,
        receive: Option<(&mut Buffer<T>, usize)>,
    ) -> Result<()> {
        self.check_running()?;
        let incoming = receive.as_ref().map(|(buffer, from)| (&**buffer, *from));
        let mut ends = self.prepare(client, send, incoming);
        let mut swaps = self.swaps(send, incoming, &failure_of(&ends));
        let (mut transfers, mut watch) = (Vec::new(), Watch::new(self));
        // SAFETY: `swaps` and `ends` stay where they are until every request has ended, and data
        // moves only between ends whose descriptions, which give their sizes, are the same.
        unsafe {
            swaps.iter_mut().for_each(|swap| self.start_swap(swap));
            // Each side starts as soon as it can, since the other's peer may be waiting for that.
            poll(|| {
                for swap in swaps.iter_mut().filter(|swap| swap.verdict.is_none()) {
                    if !swap.requests.iter_mut().all(has_ended) {
                        continue;
                    }
                    let other = Header::decode(&swap.received);
                    if let Some(finder) = other.finder_of_cycle() {
                        watch.pass_on_cycle(finder);
                    }
                    swap.verdict = Some(swap.judge(self.rank(), other));
                    let (Some(Ok(())), Ok([source, target])) = (&swap.verdict, &mut ends) else {
                        continue;
                    };
                    for (end, side, sends) in [(source, send, true), (target, incoming, false)] {
                        if let Some(end) = end.as_mut().filter(|_| is_with(side, swap.peer)) {
                            self.start_data(end, swap.peer, sends, &mut transfers);
                        }
                    }
                }
                let open = swaps.iter().filter(|swap| swap.verdict.is_none());
                watch.look(open.clone().map(|swap| swap.peer));
                open.count() == 0
            });
            for request in &mut transfers {
                ffi::MPI_Wait(request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
        let [_, target] = ends?;
        if let Some((target, (buffer, from))) = target.zip(receive)
            && (swaps.iter()).any(|swap| swap.peer == from && matches!(swap.verdict, Some(Ok(()))))
        {
            target.deliver(client, buffer)?;
        }
        swaps.into_iter().filter_map(|swap| swap.verdict).collect()
    }

    /// The end to send and the end to receive into.
    fn prepare<T: Element>(
        &self,
        client: &Client,
        send: Side<'_, T>,
        receive: Side<'_, T>,
    ) -> gridlane::Result<[Option<End<T>>; 2]> {
        for (_, peer) in send.into_iter().chain(receive) {
            self.check_rank(peer)?;
        }
        Ok(match (send, receive) {
            (Some((from, _)), Some((to, _))) => {
                <[_; 2]>::from(End::pair(client, from, to)?).map(Some)
            }
            (Some((from, _)), None) => [Some(End::holding(client, from)?), None],
            (None, Some((to, _))) => [None, Some(End::replacing(client, to)?)],
            (None, None) => [None, None],
        })
    }

    /// A swap for each peer that exists.
    fn swaps<T>(&self, send: Side<'_, T>, receive: Side<'_, T>, failure: &str) -> Vec<Swap> {
        let mut peers: Vec<_> = send.iter().chain(&receive).map(|side| side.1).collect();
        peers.dedup();
        peers.retain(|&peer| peer < self.size());
        let swap = |peer| {
            let [sends, receives] = [send, receive].map(|side| {
                let side = side.filter(|_| is_with(side, peer));
                side.map_or(String::new(), |(buffer, _)| describe::<T>(buffer.len()))
            });
            let call = match (sends.as_str(), receives.as_str()) {
                (_, "") => format!("a send of {sends}"),
                ("", _) => format!("a receive of {receives}"),
                _ => format!("a send of {sends} and a receive of {receives}"),
            };
            let header = Header {
                call,
                sends,
                receives,
                failure: failure.into(),
            };
            Swap {
                peer,
                sent: header.encode(),
                received: [0; HEADER_BYTES],
                // SAFETY: the handle is a constant.
                requests: [unsafe { ffi::RSMPI_REQUEST_NULL }; 2],
                verdict: None,
            }
        };
        peers.into_iter().map(swap).collect()
    }

    /// # Safety
    ///
    /// `swap` stays where it is until its requests have ended.
    unsafe fn start_swap(&self, swap: &mut Swap) {
        let (len, peer, tag) = (HEADER_BYTES as c_int, swap.peer as c_int, self.header_tag());
        let (from, to) = (swap.sent.as_ptr().cast(), swap.received.as_mut_ptr().cast());
        let [receiving, sending] = &mut swap.requests;
        self.tally.borrow_mut().count_swap(swap.peer);
        // SAFETY: both arrays have `len` bytes, and the caller keeps them.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            ffi::MPI_Irecv(to, len, byte, peer, tag, self.raw(), receiving);
            ffi::MPI_Isend(from, len, byte, peer, tag, self.raw(), sending);
        }
    }

    /// # Safety
    ///
    /// `end` lives until the requests that this adds have ended.
    unsafe fn start_data<T: Element>(
        &self,
        end: &mut End<T>,
        peer: usize,
        sends: bool,
        requests: &mut Vec<ffi::MPI_Request>,
    ) {
        let (bytes, peer) = (end.bytes(), peer as c_int);
        let len = bytes.end.addr() - bytes.start.addr();
        for (start, count) in parts(len, self.max_message_bytes) {
            // SAFETY: the part lies within the end, which the caller keeps.
            unsafe {
                let (at, byte) = (bytes.start.add(start).cast(), ffi::RSMPI_UINT8_T);
                let mut request = ffi::RSMPI_REQUEST_NULL;
                if sends {
                    ffi::MPI_Isend(at, count, byte, peer, DATA_TAG, self.raw(), &mut request);
                } else {
                    ffi::MPI_Irecv(at, count, byte, peer, DATA_TAG, self.raw(), &mut request);
                }
                requests.push(request);
            }
        }
    }
}

fn is_with<T>(side: Side<'_, T>, peer: usize) -> bool {
    side.is_some_and(|(_, rank)| rank == peer)
}

impl Swap {
    fn judge(&self, rank: usize, other: Header) -> Result<()> {
        let own = Header::decode(&self.sent);
        other.check(self.peer)?;
        if own.sends == other.receives && own.receives == other.sends {
            return Ok(());
        }
        Err(Error::Mismatch {
            rank,
            call: own.call,
            other_rank: self.peer,
            other_call: other.call,
        })
    }
}
