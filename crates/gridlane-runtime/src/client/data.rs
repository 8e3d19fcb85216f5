//! Data on the host, on its way to a buffer.

use std::sync::Arc;

use crate::memory::headroom::{self, Need};
use crate::process::room;
use crate::{Element, Error, Result};

/// Elements that can be written to a buffer: a reference to a slice, array or `Vec`, which may have
/// to be copied to be queued, or an owned `Vec`, `Box<[T]>` or `Arc<[T]>`, which never is.
pub trait HostData<T: Element>: sealed::Sealed<T> {}

pub type Owned<T> = Box<dyn AsRef<[T]> + Send + Sync>;

mod sealed {
    pub trait Sealed<T> {
        fn elements(&self) -> &[T];
        /// `room` gives an empty vector for so many elements.
        fn into_owned(
            self,
            room: &dyn Fn(usize) -> crate::Result<Vec<T>>,
        ) -> crate::Result<super::Owned<T>>;
    }
}

impl<T: Element, S: AsRef<[T]> + ?Sized> HostData<T> for &S {}

impl<T: Element, S: AsRef<[T]> + ?Sized> sealed::Sealed<T> for &S {
    fn elements(&self) -> &[T] {
        (**self).as_ref()
    }

    fn into_owned(self, room: &dyn Fn(usize) -> Result<Vec<T>>) -> Result<Owned<T>> {
        let elements = self.as_ref();
        let mut copy = room(elements.len())?;
        copy.extend_from_slice(elements);
        Ok(Box::new(copy))
    }
}

macro_rules! owned {
    ($($type:ty),*) => {$(
        impl<T: Element> HostData<T> for $type {}

        impl<T: Element> sealed::Sealed<T> for $type {
            fn elements(&self) -> &[T] {
                self
            }

            fn into_owned(self, _: &dyn Fn(usize) -> Result<Vec<T>>) -> Result<Owned<T>> {
                Ok(Box::new(self))
            }
        }
    )*};
}

// With arrays here, Clippy would tell users to drop the `&` from `create(&[1, 2])`.
owned!(Vec<T>, Box<[T]>, Arc<[T]>);

/// Smaller vectors come out of the margin that is left to the process.
const WORTH_ASKING: u64 = 256 << 10;

/// An empty vector with room that the system can supply. That stays set aside until it is taken.
pub(crate) struct Room<T>(Vec<T>);

impl<T> Room<T> {
    /// Room for `len` elements, or an error where `Vec` would abort or the process be killed.
    pub(crate) fn new(len: usize) -> Result<Self> {
        let mut vector = Vec::<T>::new();
        let requested = (len as u64).saturating_mul(size_of::<T>() as u64);
        room::require_for_data(requested)?;
        let mut reserve = || match vector.try_reserve_exact(len) {
            Ok(()) => vector.as_mut_ptr().cast::<u8>(),
            Err(_) => std::ptr::null_mut(),
        };
        let has_room = match requested {
            ..WORTH_ASKING => !reserve().is_null(),
            _ => headroom::grant(Need::Copy, requested, reserve).is_some(),
        };
        (has_room.then(|| Self(vector))).ok_or(Error::OutOfHostMemory { requested })
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_mut_ptr()
    }

    pub(crate) fn take(&mut self) -> Vec<T> {
        if (self.0.capacity() * size_of::<T>()) as u64 >= WORTH_ASKING {
            headroom::release(self.as_mut_ptr().cast());
        }
        std::mem::take(&mut self.0)
    }
}

impl<T> Drop for Room<T> {
    fn drop(&mut self) {
        self.take();
    }
}

/// An empty vector with [`Room`] for `len` elements, which the caller fills at once.
pub(crate) fn with_room<T>(len: usize) -> Result<Vec<T>> {
    Ok(Room::new(len)?.take())
}
