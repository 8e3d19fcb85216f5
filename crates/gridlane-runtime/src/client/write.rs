//! Making buffers, and changing them without a kernel.

use std::sync::Arc;

use super::{Client, HostData, with_room};
use crate::buffer::{Hold, View};
use crate::device::recording;
use crate::element::{bytes_of, check_alignment};
use crate::server::{Access, Action, BufferId, Effect, Receipt, Region, Step, Work};
use crate::{Buffer, Element, Error, Result};

/// Writes up to this size are copied into the batch, under the server's lock.
const INLINE_BYTES: usize = 1024;

impl Client {
    /// A buffer of `len` elements whose values are arbitrary until they are written.
    pub fn empty<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        check_alignment::<T>()?;
        Ok(Buffer::new(
            self.allocate(len as u128 * size_of::<T>() as u128)?,
            len,
        ))
    }

    /// A buffer of `len` elements with every byte 0.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.empty(len)?;
        self.write_zeros(&mut buffer)?;
        Ok(buffer)
    }

    /// A buffer that holds `data`.
    pub fn create<T: Element>(&self, data: impl HostData<T>) -> Result<Buffer<T>> {
        let mut buffer = self.empty(data.elements().len())?;
        self.initialise(&mut buffer, data)?;
        Ok(buffer)
    }

    /// Gives a new buffer its data. Even a recording does that at once, since the buffer may be a
    /// table that is kept for other work.
    pub(crate) fn initialise<T: Element>(
        &self,
        buffer: &mut Buffer<T>,
        data: impl HostData<T>,
    ) -> Result<()> {
        if !recording::is_recording() {
            // Data from the host is the same in a recording as outside one, so no watch holds it back.
            self.device().watches.note_created(&buffer.view);
            return recording::suspend(|_| self.write(buffer, data));
        }
        let elements = data.elements();
        let may_repeat = recording::suspend(|recording| {
            self.write(buffer, elements)?;
            Result::<_>::Ok(recording.is_some_and(recording::Recording::may_repeat))
        })?;
        match buffer.view.region().filter(|_| may_repeat) {
            Some(region) => self.record_write(&buffer.view, region, bytes_of(elements), true),
            None => Ok(()),
        }
    }

    #[cold]
    fn record_write(&self, view: &View, region: Region, from: &[u8], initial: bool) -> Result<()> {
        let mut data = with_room(from.len())?;
        data.extend_from_slice(from);
        let data = Arc::new(data);
        self.record_move(
            Action::Write { data, initial },
            &[region.written()],
            &[view],
        )
    }

    #[cold]
    fn record_move(&self, action: Action, accesses: &[Access], views: &[&View]) -> Result<()> {
        let bytes = accesses[0].region.bytes.len();
        let step = Step {
            action,
            accesses: accesses.into(),
            nanos: self.work(Effect::Overwrite, bytes).nanos,
        };
        recording::add(self.device(), step, views.iter().map(|view| view.hold()))
    }

    pub(crate) fn write_buffer<T: Element>(
        &self,
        buffer: &mut Buffer<T>,
        data: impl HostData<T>,
    ) -> Result<()> {
        let elements = data.elements();
        check_lengths(elements.len(), buffer.len())?;
        let Some(region) = buffer.view.region_on(self.device())? else {
            return Ok(());
        };
        if recording::is_recording() {
            return self.record_write(&buffer.view, region, bytes_of(elements), false);
        }
        if self.write_borrowed(&mut buffer.view, region, bytes_of(elements))? {
            return Ok(());
        }
        let room = |len| self.device().with_host_room(|| with_room(len));
        let receipt = Receipt::new(data.into_owned(&room)?);
        let elements = (*receipt.payload).as_ref();
        // The user's `AsRef` need not answer the same twice.
        check_lengths(elements.len(), buffer.len())?;
        let from = elements.as_ptr().cast();
        // SAFETY: the receipt owns as many bytes as the region has, and never changes them.
        unsafe { self.write_held(region, from, receipt) }
    }

    /// Sets every byte of `buffer` to 0, and clears any failure that had spoiled them.
    pub fn write_zeros<T: Element>(&self, buffer: &mut Buffer<T>) -> Result<()> {
        let Some(region) = buffer.view.region_on(self.device())? else {
            return Ok(());
        };
        let accesses = &[region.written()];
        if recording::is_recording() {
            return self.record_move(Action::Zero, accesses, &[&buffer.view]);
        }
        let work = Work {
            accesses,
            ..self.work(Effect::Overwrite, region.bytes.len())
        };
        self.device()
            .enqueue(work, |batch, spans| batch.push_zero(spans[0]))
    }

    /// Copies `from` to `to` on the device. They have the same length and do not overlap.
    pub fn copy<T: Element>(&self, from: &Buffer<T>, to: &mut Buffer<T>) -> Result<()> {
        check_lengths(from.len(), to.len())?;
        self.copy_bytes(&from.view, &to.view)
    }

    fn allocate(&self, bytes: u128) -> Result<View> {
        let device = self.device();
        let limit = device.properties.max_buffer_bytes;
        let fitting = u64::try_from(bytes).ok().filter(|&bytes| bytes <= limit);
        let bytes = fitting.ok_or(Error::BufferSize {
            requested: bytes,
            limit,
        })?;
        let allocate = || match device.allocate(bytes, self.stream_id()) {
            Err(Error::OutOfMemory { .. }) if recording::shed(device) => {
                device.allocate(bytes, self.stream_id())
            }
            allocated => allocated,
        };
        let buffer = (bytes > 0).then(allocate).transpose()?;
        let view = View::new(Hold::new(device, buffer), bytes);
        self.announce(view.region())?;
        if recording::is_recording() {
            recording::with(device, |recording| recording.allocated.push(view.clone()))?;
        }
        Ok(view)
    }

    /// Gives a buffer memory, if a recording has left it with none.
    pub(crate) fn place(&self, buffer: BufferId) -> Result<()> {
        self.announce(self.device().place(buffer, self.stream_id())?)
    }

    /// Tells a device that tracks contents of bytes that are new.
    #[inline]
    fn announce(&self, region: Option<Region>) -> Result<()> {
        let device = self.device();
        if let Some(region) = region.filter(|_| device.properties.tracks_contents) {
            let work = Work {
                accesses: &[region.written()],
                ..self.work(Effect::Observe, 0)
            };
            recording::suspend(|_| {
                device.enqueue(work, |batch, spans| batch.push_discard(spans[0]))
            })?;
        }
        Ok(())
    }

    /// Writes `data` if that can be done without keeping it past this call.
    fn write_borrowed(&self, view: &mut View, region: Region, data: &[u8]) -> Result<bool> {
        if data.len() > INLINE_BYTES {
            return Ok(
                view.is_exclusive() && self.device().write_directly(self.stream_id(), region, data)
            );
        }
        let accesses = &[region.written()];
        let work = Work {
            accesses,
            ..self.work(Effect::Overwrite, region.bytes.len())
        };
        self.device()
            .enqueue(work, |batch, spans| batch.push_write_inline(data, spans[0]))?;
        Ok(true)
    }

    /// # Safety
    ///
    /// `from` points at as many bytes as `region` has, which stay as they are while `owner` lives.
    unsafe fn write_held(
        &self,
        region: Region,
        from: *const u8,
        owner: Arc<Receipt>,
    ) -> Result<()> {
        let bytes = region.bytes.len();
        let (accesses, receipt) = (&[region.written()], Some((owner, bytes)));
        let work = Work {
            accesses,
            receipt,
            ..self.work(Effect::Overwrite, bytes)
        };
        // SAFETY: the server keeps the receipt until the write has settled.
        self.device().enqueue(work, |batch, spans| unsafe {
            batch.push_write(from, spans[0])
        })
    }

    fn copy_bytes(&self, from: &View, to: &View) -> Result<()> {
        let views = [from, to];
        let regions = from
            .region_on(self.device())?
            .zip(to.region_on(self.device())?);
        let Some((from, to)) = regions else {
            return Ok(());
        };
        if from.overlaps(to) {
            return Err(Error::Aliased {
                operation: "copy",
                first: 0,
                second: 1,
            });
        }
        let accesses = &[from.read(), to.written()];
        if recording::is_recording() {
            return self.record_move(Action::Copy, accesses, &views);
        }
        let work = Work {
            accesses,
            ..self.work(Effect::Copy, to.bytes.len())
        };
        self.device()
            .enqueue(work, |batch, spans| batch.push_copy(spans[0], spans[1]))
    }
}

pub(crate) fn check_lengths(given: usize, expected: usize) -> Result<()> {
    if given == expected {
        Ok(())
    } else {
        Err(Error::Length { given, expected })
    }
}
