//! Between the host and a device.

use burn_backend::{ExecutionError, TensorData};
use gridlane::{DeviceKind, Error, Pending, Result};

use crate::{Device, Tensor};

pub(crate) fn to_burn(error: Error) -> ExecutionError {
    match error {
        Error::DeviceLost(_) => ExecutionError::device_poisoned(error.to_string()),
        _ => ExecutionError::with_context(error.to_string()),
    }
}

enum Read {
    Done(Vec<u8>),
    Queued(Pending<Vec<u8>>),
}

impl Tensor {
    pub(crate) fn upload(data: &TensorData, device: Device) -> Self {
        Self::new(device, data.shape(), data.dtype(), |client| {
            client.create(data.as_bytes())
        })
    }

    /// The read is queued at once, and has the work that was queued before it.
    pub(crate) fn download(
        self,
    ) -> impl Future<Output = std::result::Result<TensorData, ExecutionError>> + Send + use<> {
        let dense = self.dense();
        let (shape, dtype) = (dense.shape.to_vec(), dense.dtype);
        let read = dense.device.open().and_then(|open| {
            let bytes = dense.exact_bytes();
            if let Err(error) = &bytes {
                (open.failure.lock()).take_if(|first| first.to_string() == error.to_string());
            }
            // When idle, Burn's queue wakes every 150 µs and takes a worker's core. In a read, it is a worker.
            Ok(match open.client.properties().kind {
                DeviceKind::Cpu => Read::Done(open.client.read(&bytes?)?),
                _ => Read::Queued(open.client.read_async(&bytes?)),
            })
        });
        async move {
            let bytes = match read.map_err(to_burn)? {
                Read::Done(bytes) => bytes,
                Read::Queued(pending) => pending.await.map_err(to_burn)?,
            };
            Ok(TensorData::from_bytes_vec(bytes, shape, dtype))
        }
    }

    pub(crate) fn moved_to(self, device: Device) -> Self {
        if self.device == device {
            return self;
        }
        let scales = (self.scales.as_ref()).map(|scales| scales.moved_to(device).into());
        let dense = self.dense();
        let moved = Self::new(device, &dense.shape, dense.dtype, |client| {
            client.fetch(&dense.exact_bytes()?)
        });
        Self { scales, ..moved }
    }

    /// Those of a dense tensor, without any that follow its last element.
    pub(crate) fn exact_bytes(&self) -> Result<gridlane::Buffer<u8>> {
        self.buffer()?.slice(..self.len() * self.dtype.size())
    }
}
