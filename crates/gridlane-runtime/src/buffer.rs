//! Handles to device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::device::Device;
use crate::element::check_alignment;
use crate::server::{BufferId, Bytes, Confined, Footprint, Region};
use crate::{Element, Error, Result};

/// Keeps one allocation alive. An empty one takes no memory, and has no id.
pub(crate) struct Hold {
    device: Arc<Device>,
    buffer: Option<BufferId>,
    /// The allocation's size, if this hold is that of its views.
    bytes: u64,
    /// Whether a grid has been made from it. A grid reaches the bytes without being a handle.
    sizes_grids: AtomicBool,
}

impl Hold {
    /// Takes over one of the holders that the server has counted for `buffer`.
    pub(crate) fn new(device: &Arc<Device>, buffer: Option<BufferId>) -> Self {
        Self {
            device: Arc::clone(device),
            buffer,
            bytes: 0,
            sizes_grids: AtomicBool::new(false),
        }
    }

    pub(crate) fn buffer(&self) -> Option<BufferId> {
        self.buffer
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer {
            self.device
                .call_and_collect(|server| server.release(buffer));
        }
    }
}

/// A buffer without its type.
#[derive(Clone)]
pub(crate) struct View {
    hold: Arc<Hold>,
    start: u64,
    bytes: u64,
    /// Set if launches on it touch only these of its bytes.
    footprint: Option<Arc<Footprint>>,
}

impl View {
    pub(crate) fn new(mut hold: Hold, bytes: u64) -> Self {
        hold.bytes = bytes;
        Self {
            hold: Arc::new(hold),
            start: 0,
            bytes,
            footprint: None,
        }
    }

    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.hold.device
    }

    pub(crate) fn hold(&self) -> Arc<Hold> {
        Arc::clone(&self.hold)
    }

    /// How many views and recordings share its hold.
    pub(crate) fn handles(&self) -> usize {
        Arc::strong_count(&self.hold)
    }

    /// A view of some of its bytes.
    pub(crate) fn part(&self, bytes: Bytes) -> Self {
        assert!(bytes.end <= self.bytes);
        Self {
            hold: self.hold(),
            start: self.start + bytes.start,
            bytes: bytes.len(),
            footprint: self.footprint.clone(),
        }
    }

    /// Says that launches on it, and on its parts, touch only a footprint that starts where it does.
    pub(crate) fn confine(&mut self, footprint: Arc<Footprint>) {
        self.footprint = Some(footprint);
    }

    /// How it confines the access of a launch that has this place, if it does.
    #[inline]
    pub(crate) fn confined(&self, access: usize) -> Option<Confined> {
        self.footprint.as_ref().map(|footprint| Confined {
            access,
            offset: self.start - footprint.start,
            footprint: Arc::clone(footprint),
        })
    }

    /// Its bytes, unless there are none.
    #[inline]
    pub(crate) fn region(&self) -> Option<Region> {
        let buffer = self.hold.buffer.filter(|_| self.bytes > 0)?;
        Some(Region {
            buffer,
            bytes: Bytes::new(self.start, self.start + self.bytes),
        })
    }

    /// As [`region`](Self::region), after checking that it is on `device`.
    #[inline]
    pub(crate) fn region_on(&self, device: &Arc<Device>) -> Result<Option<Region>> {
        if !Arc::ptr_eq(self.device(), device) {
            let owner = self.device().properties.id.clone();
            return Err(Error::WrongDevice {
                owner,
                device: device.properties.id.clone(),
            });
        }
        Ok(self.region())
    }

    /// As [`region`](Self::region), for a grid to keep.
    pub(crate) fn region_for_grid(&self) -> Option<Region> {
        self.hold.sizes_grids.store(true, Ordering::Relaxed);
        self.region()
    }

    /// Whether a grid has been made from it, which `handles` does not count.
    pub(crate) fn sizes_grids(&self) -> bool {
        self.hold.sizes_grids.load(Ordering::Relaxed)
    }

    /// Whether no other thread can queue work on these bytes.
    pub(crate) fn is_exclusive(&mut self) -> bool {
        Arc::get_mut(&mut self.hold).is_some_and(|hold| !*hold.sizes_grids.get_mut())
    }
}

/// Elements of type `T` in a device's memory.
///
/// Clones and [views](Self::slice) share the bytes, which are freed when the last handle is dropped.
/// That is safe with work still queued. A handle may be used on any thread, and with any client of
/// its device.
pub struct Buffer<T> {
    pub(crate) view: View,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Buffer<T> {
    pub(crate) fn new(view: View, len: usize) -> Self {
        Self {
            view,
            len,
            element: PhantomData,
        }
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many bytes its elements take.
    pub fn byte_len(&self) -> u64 {
        self.view.bytes
    }

    /// Whether nothing else can see these bytes, so that they may be reused for a result: false
    /// while any clone, view, graph or guard of the same allocation exists. Queued work does not
    /// count.
    pub fn can_mut(&self) -> bool {
        let hold = &self.view.hold;
        // A graph that has a grid from it holds it through the server alone.
        let in_grid = hold
            .buffer
            .filter(|_| hold.sizes_grids.load(Ordering::Relaxed));
        let is_shared = |buffer| hold.device.channel.call(|server| server.is_shared(buffer));
        self.view.handles() == 1 && !in_grid.is_some_and(is_shared)
    }

    /// Whether the two share any bytes. A launch checks that by itself; an operation of several
    /// launches can ask before it overwrites its own input.
    pub fn overlaps<U>(&self, other: &Buffer<U>) -> bool {
        let regions = self.view.region().zip(other.view.region());
        Arc::ptr_eq(&self.view.hold, &other.view.hold)
            && regions.is_some_and(|(own, other)| own.overlaps(other))
    }

    /// A view of some of its elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let (start, end) = resolve(&range, self.len)?;
        let size = size_of::<T>() as u64;
        let view = self
            .view
            .part(Bytes::new(start as u64 * size, end as u64 * size));
        Ok(Self::new(view, end - start))
    }

    /// A view of the same bytes as elements of another type. They must be a whole number of `U`s,
    /// and start on a multiple of its alignment.
    pub fn cast<U: Element>(&self) -> Result<Buffer<U>> {
        check_alignment::<U>()?;
        let (size, align) = (size_of::<U>() as u64, align_of::<U>() as u64);
        let View { start, bytes, .. } = self.view;
        let whole = size > 0 && bytes.is_multiple_of(size) && start.is_multiple_of(align);
        match whole.then(|| usize::try_from(bytes / size)) {
            Some(Ok(len)) => Ok(Buffer::new(self.view.clone(), len)),
            _ => Err(Error::Invalid(format!(
                "cannot view {bytes} bytes at offset {start} as `{}`: the length must be a multiple \
                 of {size} and the offset of {align}; slice the buffer first",
                std::any::type_name::<U>()
            ))),
        }
    }
}

impl Buffer<u8> {
    pub(crate) fn of_bytes(view: View) -> Self {
        let len = view.bytes as usize;
        Self::new(view, len)
    }
}

/// The start and end of a range that lies within `len` elements.
pub(crate) fn resolve(range: &impl RangeBounds<usize>, len: usize) -> Result<(usize, usize)> {
    let start = match range.start_bound() {
        Bound::Included(&start) => Some(start),
        Bound::Excluded(&start) => start.checked_add(1),
        Bound::Unbounded => Some(0),
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.checked_add(1),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => Some(len),
    };
    start
        .zip(end)
        .filter(|&(start, end)| start <= end && end <= len)
        .ok_or(Error::Range {
            start: start.unwrap_or(usize::MAX),
            end: end.unwrap_or(usize::MAX),
            len,
        })
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self::new(self.view.clone(), self.len)
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, device) = (
            std::any::type_name::<T>(),
            &self.view.device().properties.id,
        );
        write!(f, "Buffer<{element}> of {} on {device}", self.len)
    }
}
