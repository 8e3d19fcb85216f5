//! Reading a tensor. One that is not dense is read by copying little more than its elements.
//!
//! A few copies do if the elements lie in a few ranges. Otherwise a kernel first packs them side by
//! side. Either way, only a failure in the elements themselves fails the read.

use std::sync::Arc;

use gridlane_ir::{BinaryOp, Builder, CompareOp, Position, Ty};

use super::{Layout, Parts};
use crate::backend::Span;
use crate::client::{Client, Finish, Readable, Sealed, delivery};
use crate::device::recording;
use crate::launch::Launch;
use crate::server::{Bytes, Confined, Effect, Footprint, Region, Work};
use crate::{Buffer, Element, Grid, Result, TensorBuffer};

/// If the device lacks room for all the packed elements, a sixteenth is tried, and so on down to this.
const LEAST_STAGING_BYTES: usize = 64 << 10;

impl<T: Element> Readable for &TensorBuffer<T> {
    type Output = Vec<T>;
}

impl<T: Element> Sealed<Vec<T>> for &TensorBuffer<T> {
    fn start(self, client: &Client) -> Result<Finish<Vec<T>>> {
        if let Some(region) = self.buffer().view.region_on(client.device())?
            && !self.is_dense()
        {
            return client.start_strided(self, region);
        }
        let layout = self.layout().clone();
        let spanned = self.buffer().slice(..layout.span())?.start(client)?;
        Ok(Box::new(move || layout.gather(spanned()?)))
    }
}

impl Client {
    /// `region` is that of the tensor's buffer.
    fn start_strided<T: Element>(
        &self,
        tensor: &TensorBuffer<T>,
        region: Region,
    ) -> Result<Finish<Vec<T>>> {
        recording::forbid()?;
        let (parts, is_economical) = Parts::of(tensor.layout(), size_of::<T>() as u64)?;
        // A sanitizer would blame the kernel for elements that nothing has written.
        let packs = !is_economical && !self.properties().tracks_contents;
        // Copies need no memory on the device and no compiler, so they may work where packing fails.
        let (elements, layout) = match packs.then(|| self.pack(tensor, region)) {
            Some(Ok(packed)) => packed,
            _ => (self.copy_parts(&parts, region)?, parts.copied),
        };
        Ok(Box::new(move || layout.gather(elements()?)))
    }

    fn copy_parts<T: Element>(&self, parts: &Parts, region: Region) -> Result<Finish<Vec<T>>> {
        let (size, len) = (size_of::<T>() as u64, parts.copied.span());
        let receipt = self.destination::<T>(len)?;
        let mut to = receipt.payload.lock().as_mut_ptr().cast::<u8>();
        let footprint = Footprint::new(0, size, parts.inner.shape(), parts.inner.strides());
        let bytes = footprint.span();
        let confined = &[Confined {
            access: 0,
            offset: 0,
            footprint: Arc::new(footprint),
        }];
        // All under one lock, so that no other thread's write comes between them.
        (self.device()).with_resident(self.stream_id(), &[region.read()], |server, spans| {
            let mut copy = |start: usize| {
                let skipped = start as u64 * size;
                let first = region.bytes.start + skipped;
                let part = Region {
                    bytes: Bytes::new(first, first + bytes),
                    ..region
                };
                let from = Span {
                    offset: spans[0].offset + skipped,
                    bytes,
                    ..spans[0]
                };
                let work = Work {
                    accesses: &[part.read()],
                    confined,
                    receipt: Some((receipt.clone() as _, bytes)),
                    ..self.work(Effect::Observe, 0)
                };
                // SAFETY: the vector has room for every part. The server keeps the receipt until the
                // read has settled, and nothing looks at the vector before then.
                server.record(work, |batch| unsafe { batch.push_read(from, to) });
                to = to.wrapping_add(bytes as usize);
            };
            parts
                .starts
                .for_each_run(|starts| starts.for_each(&mut copy));
        })?;
        // SAFETY: the parts fill the vector, end to end.
        Ok(unsafe { delivery(receipt, len) })
    }

    /// Gives the elements without their repeats, and where each of the tensor's is among those.
    fn pack<T: Element>(
        &self,
        tensor: &TensorBuffer<T>,
        region: Region,
    ) -> Result<(Finish<Vec<T>>, Layout)> {
        let (layout, size) = (tensor.layout(), size_of::<T>());
        let packed = layout.closed_up(layout.moving_axes().rev(), 1)?;
        let len = packed.span();
        let receipt = self.destination::<T>(len)?;
        let to = receipt.payload.lock().as_mut_ptr();

        let mut source = tensor.buffer().slice(..layout.span())?;
        let start = region.bytes.start;
        let footprint = Footprint::new(start, size as u64, layout.shape(), layout.strides());
        source.view.confine(Arc::new(footprint));
        let packer = Packer::new(layout, size, start);
        let mut room = len;
        // Where buffers can be spilled, only the launch finds out that the two do not fit together.
        let start_packing = |room| {
            let staging = self.empty::<T>(room)?;
            packer.launch(self, &source, 0, &staging).map(|()| staging)
        };
        let staging = loop {
            match start_packing(room) {
                Err(_) if room / 16 * size >= LEAST_STAGING_BYTES => room /= 16,
                outcome => break outcome?,
            }
        };
        for first in (0..len).step_by(room) {
            let part = staging.slice(..room.min(len - first))?;
            if first > 0 {
                packer.launch(self, &source, first, &part)?;
            }
            // SAFETY: the vector has room for `len` elements, and no other part goes to these.
            unsafe { self.read_into(&part, &receipt, to.add(first))? };
        }
        // SAFETY: the parts fill the vector, end to end.
        Ok((unsafe { delivery(receipt, len) }, packed))
    }
}

/// The kernel that packs. Each unit moves one word, of up to four bytes.
struct Packer {
    word: Ty,
    words_in_element: usize,
    /// Sizes and strides in words, fastest first.
    axes: Vec<(usize, usize)>,
}

impl Packer {
    /// For elements of `size` bytes, of which the first is at the byte `start` of its allocation.
    fn new(layout: &Layout, size: usize, start: u64) -> Self {
        let word = match (size as u64 | start).trailing_zeros() {
            0 => Ty::U8,
            1 => Ty::U16,
            _ => Ty::U32,
        };
        let words_in_element = size / word.bytes() as usize;
        let outer = (layout.moving_axes().rev()).map(|axis| {
            (
                layout.shape()[axis],
                layout.strides()[axis] * words_in_element,
            )
        });
        let within = (words_in_element > 1).then_some((words_in_element, 1));
        let mut axes: Vec<_> = within.into_iter().chain(outer).collect();
        axes.dedup_by(|next, kept| {
            let follows = next.1 == kept.0 * kept.1;
            kept.0 *= if follows { next.0 } else { 1 };
            follows
        });
        Self {
            word,
            words_in_element,
            axes,
        }
    }

    /// Fills `to` with the elements from the `first` on.
    fn launch<T: Element>(
        &self,
        client: &Client,
        from: &Buffer<T>,
        first: usize,
        to: &Buffer<T>,
    ) -> Result<()> {
        let mut launch = Launch::new(client, Grid::cover(to.len() * self.words_in_element), false);
        launch.buffer(from).buffer_mut(to);
        launch.scalar((first * self.words_in_element) as u64);
        for &(size, stride) in &self.axes {
            launch.scalar(size as u64).scalar(stride as u64);
        }
        let key = Key(self.word, self.axes.len());
        // SAFETY: the key decides the kernel. It writes only inside `to`, and reads only words of the
        // tensor's elements, which are inside `from`. Both start on a multiple of the word.
        unsafe { launch.submit("read_tensor", key, |key, builder, _| key.trace(builder)) }
    }
}

/// The word, and the number of axes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key(Ty, usize);

impl Key {
    fn trace(&self, mut b: Builder) -> Builder {
        let Self(word, rank) = *self;
        let from = b.buffer_arg("tensor", word.bytes(), word.bytes(), false);
        let to = b.buffer_arg("packed", word.bytes(), word.bytes(), true);
        let first = b.scalar_arg(Ty::Usize);
        let axes: Vec<_> = (0..rank)
            .map(|_| [(); 2].map(|()| b.scalar_arg(Ty::Usize)))
            .collect();
        let (at, len) = (b.position(Position::AbsolutePos, None), b.len(to));
        let is_inside = b.compare(CompareOp::Lt, at, len);
        b.begin_if(is_inside);
        let (mut rest, mut place) = (b.binary(BinaryOp::Add, first, at), b.usize(0));
        for (nth, [size, stride]) in axes.into_iter().enumerate() {
            let mut index = rest;
            if nth + 1 < rank {
                index = b.binary(BinaryOp::Rem, rest, size);
                rest = b.binary(BinaryOp::Div, rest, size);
            }
            let step = b.binary(BinaryOp::Mul, index, stride);
            place = b.binary(BinaryOp::Add, place, step);
        }
        let value = b.load(from, place, word);
        b.store(to, at, value);
        b.end_if();
        b
    }
}
