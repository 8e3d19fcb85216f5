//! Data on the host, on its way to a buffer.

use std::sync::Arc;

use crate::{Element, Error, Result};

/// Elements that can be written to a buffer: a reference to a slice, array or `Vec`, which may have
/// to be copied to be queued, or an owned `Vec`, `Box<[T]>` or `Arc<[T]>`, which never is.
pub trait HostData<T: Element>: sealed::Sealed<T> {}

pub type Owned<T> = Box<dyn AsRef<[T]> + Send + Sync>;

mod sealed {
    pub trait Sealed<T> {
        fn elements(&self) -> &[T];
        fn into_owned(self) -> crate::Result<super::Owned<T>>;
    }
}

impl<T: Element, S: AsRef<[T]> + ?Sized> HostData<T> for &S {}

impl<T: Element, S: AsRef<[T]> + ?Sized> sealed::Sealed<T> for &S {
    fn elements(&self) -> &[T] {
        (**self).as_ref()
    }

    fn into_owned(self) -> Result<Owned<T>> {
        let elements = self.as_ref();
        let mut copy = with_room(elements.len())?;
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

            fn into_owned(self) -> Result<Owned<T>> {
                Ok(Box::new(self))
            }
        }
    )*};
}

// With arrays here, Clippy would tell users to drop the `&` from `create(&[1, 2])`.
owned!(Vec<T>, Box<[T]>, Arc<[T]>);

/// An empty vector with room for `len` elements, or an error where `Vec` would abort.
pub(crate) fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let requested = (len as u64).saturating_mul(size_of::<T>() as u64);
    vector
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfHostMemory { requested })?;
    Ok(vector)
}
