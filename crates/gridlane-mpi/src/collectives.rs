//! The calls that every rank makes together. Each prepares its ends, agrees, and only then moves
//! data, so MPI never sees counts that differ.

use std::ffi::c_int;

use gridlane::{Buffer, Client, Element};
use mpi::ffi;

use crate::ends::{End, parts};
use crate::handshake::describe;
use crate::reduction::Reduction;
use crate::{Op, Reducible, Result, World};

impl World {
    /// Waits until every rank is here. It does not wait for queued work.
    pub fn barrier(&self) -> Result<()> {
        self.agree("`barrier`".into(), Ok(()))
    }

    /// Combines the ranks' `input`s, element by element, into every rank's `output`.
    pub fn all_reduce<T: Reducible>(
        &self,
        client: &Client,
        input: &Buffer<T>,
        output: &mut Buffer<T>,
        op: Op,
    ) -> Result<()> {
        let call = format!("`all_reduce` ({op:?}) of {}", describe::<T>(input.len()));
        let ends = check_lengths(input, 1, output).and_then(|()| End::pair(client, input, output));
        let (mut from, mut to) = self.agree(call, ends)?;
        // SAFETY: the ends are apart and of one length, which the ranks have agreed on.
        unsafe { self.all_reduce_raw(Some(&mut from), &mut to, input.len(), op) };
        drop(from);
        Ok(to.deliver(client, output)?)
    }

    /// As [`all_reduce`](Self::all_reduce), with one buffer as both input and output.
    pub fn all_reduce_in_place<T: Reducible>(
        &self,
        client: &Client,
        buffer: &mut Buffer<T>,
        op: Op,
    ) -> Result<()> {
        if self.in_place.is_none() {
            return self.all_reduce(client, &buffer.clone(), buffer, op);
        }
        let elements = describe::<T>(buffer.len());
        let call = format!("`all_reduce_in_place` ({op:?}) of {elements}");
        let mut end = self.agree(call, End::holding(client, buffer))?;
        // SAFETY: `in_place` is known, and the ranks have agreed on the length.
        unsafe { self.all_reduce_raw(None, &mut end, buffer.len(), op) };
        Ok(end.deliver(client, buffer)?)
    }

    /// Replaces `buffer` on every other rank with that of the rank `root`.
    pub fn broadcast<T: Element>(
        &self,
        client: &Client,
        buffer: &mut Buffer<T>,
        root: usize,
    ) -> Result<()> {
        let elements = describe::<T>(buffer.len());
        let call = format!("`broadcast` from rank {root} of {elements}");
        let is_root = self.rank() == root;
        let prepare = if is_root {
            End::holding
        } else {
            End::replacing
        };
        let end = self.check_rank(root).and_then(|_| prepare(client, buffer));
        let mut end = self.agree(call, end)?;
        // SAFETY: the end has the buffer's bytes, and the ranks have agreed on their number.
        unsafe { self.broadcast_raw(end.bytes().start, buffer.byte_len() as usize, root) };
        if !is_root {
            end.deliver(client, buffer)?;
        }
        Ok(())
    }

    /// Puts the ranks' `part`s side by side, in the order of the ranks, in every rank's `whole`.
    pub fn all_gather<T: Element>(
        &self,
        client: &Client,
        part: &Buffer<T>,
        whole: &mut Buffer<T>,
    ) -> Result<()> {
        let call = format!("`all_gather` of {}", describe::<T>(part.len()));
        let ends = check_lengths(part, self.size(), whole);
        let ends = ends.and_then(|()| End::pair(client, part, whole));
        let (mut source, mut target) = self.agree(call, ends)?;
        let (from, to) = (source.bytes().start, target.bytes().start);
        let bytes = part.byte_len() as usize;
        // SAFETY: the ends are apart, `from` has `bytes`, which the ranks have agreed on, and `to`
        // has as many for each rank.
        unsafe {
            if bytes * self.size() > self.max_message_bytes {
                to.add(self.rank() * bytes).copy_from(from, bytes);
                for rank in 0..self.size() {
                    self.broadcast_raw(to.add(rank * bytes), bytes, rank);
                }
            } else if bytes > 0 {
                let (len, byte) = (bytes as c_int, ffi::RSMPI_UINT8_T);
                ffi::MPI_Allgather(from.cast(), len, byte, to.cast(), len, byte, self.raw());
            }
        }
        drop(source);
        Ok(target.deliver(client, whole)?)
    }

    /// Combines the ranks' `whole`s, element by element, cuts the result into equal parts, and puts
    /// each rank's in its `part`.
    pub fn reduce_scatter<T: Reducible>(
        &self,
        client: &Client,
        whole: &Buffer<T>,
        part: &mut Buffer<T>,
        op: Op,
    ) -> Result<()> {
        let call = format!(
            "`reduce_scatter` ({op:?}) of {}",
            describe::<T>(whole.len())
        );
        let ends = check_lengths(part, self.size(), whole);
        let ends = ends.and_then(|()| End::pair(client, whole, part));
        let (mut source, mut target) = self.agree(call, ends)?;
        let [from, to] = [&mut source, &mut target].map(|end| end.bytes().start.cast::<T>());
        let (reduction, len) = (Reduction::new::<T>(op), part.len());
        let (datatype, op, most) = (reduction.datatype, reduction.op, self.most_elements::<T>());
        // SAFETY: the ends are apart, `to` has `len` elements, which the ranks have agreed on, and
        // `from` has as many for each rank.
        unsafe {
            if whole.len() > most {
                for rank in 0..self.size() {
                    for (start, count) in parts(len, most) {
                        let (from, to) = (from.add(rank * len + start), to.add(start));
                        let (from, to, root) = (from.cast(), to.cast(), rank as c_int);
                        ffi::MPI_Reduce(from, to, count, datatype, op, root, self.raw());
                    }
                }
            } else if len > 0 {
                let (from, to, count) = (from.cast(), to.cast(), len as c_int);
                ffi::MPI_Reduce_scatter_block(from, to, count, datatype, op, self.raw());
            }
        }
        drop(source);
        Ok(target.deliver(client, part)?)
    }

    fn most_elements<T>(&self) -> usize {
        self.max_message_bytes / size_of::<T>()
    }

    /// # Safety
    ///
    /// Every rank gives the same `len`, and ends of that many elements that do not overlap. With no
    /// source, `in_place` is known.
    unsafe fn all_reduce_raw<T: Reducible>(
        &self,
        source: Option<&mut End<T>>,
        target: &mut End<T>,
        len: usize,
        op: Op,
    ) {
        let reduction = Reduction::new::<T>(op);
        let from = source.map(|end| end.bytes().start.cast::<T>());
        let to = target.bytes().start.cast::<T>();
        for (start, count) in parts(len, self.most_elements::<T>()) {
            // SAFETY: the caller's promise.
            unsafe {
                let from = from.map(|from| from.add(start).cast_const().cast());
                let from = from.or(self.in_place).expect("there is a source");
                let (to, datatype) = (to.add(start).cast(), reduction.datatype);
                ffi::MPI_Allreduce(from, to, count, datatype, reduction.op, self.raw());
            }
        }
    }

    /// # Safety
    ///
    /// Every rank gives the same `bytes` and `root`, and has that many bytes at `at`.
    unsafe fn broadcast_raw(&self, at: *mut u8, bytes: usize, root: usize) {
        for (start, count) in parts(bytes, self.max_message_bytes) {
            // SAFETY: the caller's promise.
            unsafe {
                let (at, byte) = (at.add(start).cast(), ffi::RSMPI_UINT8_T);
                ffi::MPI_Bcast(at, count, byte, root as c_int, self.raw());
            }
        }
    }
}

/// Checks that `whole` is `times` as long as `part`.
fn check_lengths<T>(part: &Buffer<T>, times: usize, whole: &Buffer<T>) -> gridlane::Result<()> {
    let (part, whole) = (part.len(), whole.len());
    if part.checked_mul(times) == Some(whole) {
        return Ok(());
    }
    Err(gridlane::Error::Invalid(match times {
        1 => format!("the buffers have {part} and {whole} elements, but must be of one length"),
        _ => format!("the whole has {whole} elements, but must hold {times} parts of {part}"),
    }))
}
