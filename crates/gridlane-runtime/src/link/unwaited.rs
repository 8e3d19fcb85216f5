//! Relocation on a device that nobody may wait for, as in a browser.
//!
//! Such a device has one queue, so a copy comes after all earlier work and before all later work. The pool can
//! therefore take it as done at once. What is left is to keep old memory until the queue has got that far, and to
//! notice if a copy fails after all.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::Channel;
use crate::backend::{Backend, Page, Storage, StorageError, StorageLimits};
use crate::server::{Receipt, Server};
use crate::sync::Mutex;
use crate::{Error, Result};

pub(super) struct Unwaited {
    backend: Arc<dyn Backend>,
    channel: Arc<Channel>,
    /// Those of the copies that have not settled, or have failed.
    receipts: Mutex<Vec<Arc<Receipt<()>>>>,
    /// Host memory that waits to be freed. A later copy may have it at once, since that comes after its last.
    spare: Mutex<Vec<Arc<Mutex<Option<Page>>>>>,
}

impl Unwaited {
    pub(super) fn new(backend: &Arc<dyn Backend>, channel: &Arc<Channel>) -> Self {
        Self {
            backend: Arc::clone(backend),
            channel: Arc::clone(channel),
            receipts: Mutex::default(),
            spare: Mutex::default(),
        }
    }

    pub(super) fn expect(&self, receipt: Arc<Receipt<()>>) {
        self.receipts.lock().push(receipt);
    }

    pub(super) fn forget_copies(&self) {
        self.receipts.lock().clear();
    }

    /// Fails for good once a copy has, since nobody knows any more which buffers are whole.
    pub(super) fn check(&self) -> Result<()> {
        let mut receipts = self.receipts.lock();
        receipts.retain(|it| Arc::strong_count(it) > 1 || it.check().is_err());
        let outcome = receipts.iter().try_for_each(|it| it.check());
        outcome.map_err(|cause| match cause {
            Error::DeviceLost(_) => cause,
            _ => Error::DeviceLost(format!("it could not move its buffers: {cause}")),
        })
    }

    /// Keeps the server, and with it the host memory of its commands, until then too.
    pub(super) fn after_queued_work(&self, action: impl FnOnce(&dyn Storage) + Send + 'static) {
        let (backend, fence) = (
            Arc::clone(&self.backend),
            self.channel.call(Server::flush_only_queue),
        );
        self.channel.then(fence, move || action(backend.storage()));
    }
}

impl Storage for Unwaited {
    fn limits(&self) -> StorageLimits {
        self.backend.storage().limits()
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        self.backend.storage().allocate(bytes)
    }

    unsafe fn free(&self, page: Page) {
        // SAFETY: the pool has given it up, and all the work that had its place has ended by then.
        self.after_queued_work(move |storage| unsafe { storage.free(page) });
    }

    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        let take =
            |place: &Arc<Mutex<Option<Page>>>| place.lock().take_if(|it| it.bytes() == bytes);
        let spare = self.spare.lock().iter().find_map(take);
        spare.map_or_else(|| self.backend.storage().allocate_host(bytes), Ok)
    }

    unsafe fn free_host(&self, page: Page) {
        let (place, mut spare) = (Arc::new(Mutex::new(Some(page))), self.spare.lock());
        spare.retain(|it| it.lock().is_some());
        spare.push(Arc::clone(&place));
        drop(spare);
        self.after_queued_work(move |storage| {
            if let Some(page) = { place.lock().take() } {
                // SAFETY: as above.
                unsafe { storage.free_host(page) };
            }
        });
    }
}
