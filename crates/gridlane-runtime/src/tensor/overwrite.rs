//! Saying that some work writes all the elements of a tensor.

use std::sync::Arc;

use super::TensorBuffer;
use crate::server::{Bytes, Footprint};
use crate::{Client, Result};

impl Client {
    /// As [`overwrite`](Self::overwrite), for the elements of a tensor. Launches on the tensor that
    /// `work` is given must touch nothing between its elements: their failures leave those bytes good.
    pub fn overwrite_tensor<T, R>(
        &self,
        out: &mut TensorBuffer<T>,
        work: impl FnOnce(&mut TensorBuffer<T>) -> Result<R>,
    ) -> Result<R> {
        let region = out.buffer().view.region_on(self.device())?;
        let Some(region) = region.filter(|_| !out.is_empty()) else {
            return work(out);
        };
        let (start, element) = (region.bytes.start, size_of::<T>() as u64);
        let footprint = Arc::new(Footprint::new(start, element, out.shape(), out.strides()));
        let mut buffer = out.buffer().clone();
        let span = buffer.view.part(Bytes::new(0, footprint.span()));
        if footprint.run < region.bytes.len() {
            buffer.view.confine(Arc::clone(&footprint));
        }
        let mut confined = TensorBuffer::new(buffer, out.shape(), out.strides())?;
        self.replacing(&span, footprint, || work(&mut confined))
    }
}
