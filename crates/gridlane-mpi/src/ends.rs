//! A buffer's elements at an address that MPI can use: its own memory, pinned, if the host can
//! reach that, and else a copy.

use std::ops::Range;

use gridlane::{Buffer, Client, Element, Error, Resource, Result};

/// One end of a transfer.
pub(crate) enum End<T> {
    Pinned(Resource<T>),
    Staged(Vec<T>),
}

impl<T: Element> End<T> {
    /// The elements of `buffer`, once its work is done, or the failure that has spoiled them.
    pub fn holding(client: &Client, buffer: &Buffer<T>) -> Result<Self> {
        check_usable(client, buffer)?;
        if client.properties().host_addressable {
            client.resource(buffer).map(Self::Pinned)
        } else {
            client.read(buffer).map(Self::Staged)
        }
    }

    /// Room for new elements of `buffer`, which keeps its old ones until MPI writes there.
    pub fn replacing(client: &Client, buffer: &Buffer<T>) -> Result<Self> {
        check_usable(client, buffer)?;
        // A buffer that is spoiled, or does not fit beside the source, cannot be pinned. It is
        // staged, and the write clears its failure.
        if client.properties().host_addressable
            && let Ok(pinned) = client.resource(buffer)
        {
            return Ok(Self::Pinned(pinned));
        }
        let mut room = Vec::new();
        room.try_reserve_exact(buffer.len()).map_err(|_| {
            let bytes = buffer.byte_len();
            Error::Invalid(format!(
                "out of host memory: cannot stage {bytes} bytes; move the data in smaller parts"
            ))
        })?;
        // SAFETY: there is room for this many elements, and zeros are an element.
        unsafe {
            std::ptr::write_bytes(room.as_mut_ptr(), 0, buffer.len());
            room.set_len(buffer.len());
        }
        Ok(Self::Staged(room))
    }

    /// A source and a target that do not overlap, as MPI needs, even if the buffers do.
    pub fn pair(client: &Client, from: &Buffer<T>, to: &Buffer<T>) -> Result<(Self, Self)> {
        let (mut source, mut target) = (Self::holding(client, from)?, Self::replacing(client, to)?);
        let (a, b) = (source.bytes(), target.bytes());
        if a.start < b.end && b.start < a.end {
            source = Self::Staged(client.read(from)?);
        }
        Ok((source, target))
    }

    /// The addresses of the elements, which stay good while this lives.
    pub fn bytes(&mut self) -> Range<*mut u8> {
        let (first, len) = match self {
            Self::Pinned(pinned) => {
                let elements = pinned.as_ptr().expect("the host can address this device");
                (elements.as_ptr().cast::<T>(), elements.len())
            }
            Self::Staged(elements) => (elements.as_mut_ptr(), elements.len()),
        };
        first.cast()..first.wrapping_add(len).cast()
    }

    /// Makes what MPI has written here the contents of `buffer`. The source must be gone by now,
    /// since `buffer` may need the room that it has pinned.
    pub fn deliver(self, client: &Client, buffer: &mut Buffer<T>) -> Result<()> {
        match self {
            Self::Pinned(_) => Ok(()),
            Self::Staged(elements) => client.write(buffer, elements),
        }
    }
}

/// Refuses a buffer of another device, and a call inside a recording, which would keep the data of
/// this one call for every replay. The other ranks can still be told.
fn check_usable<T: Element>(client: &Client, buffer: &Buffer<T>) -> Result<()> {
    client.resource(&buffer.slice(..0)?).map(drop)
}

/// Cuts `len` items into parts of at most `most`, each as its start and its count.
pub(crate) fn parts(len: usize, most: usize) -> impl Iterator<Item = (usize, std::ffi::c_int)> {
    (0..len)
        .step_by(most)
        .map(move |start| (start, most.min(len - start) as _))
}
