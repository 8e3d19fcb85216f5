//! A tensor's data as a file has it, on its way to a device.

use bytemuck::{Pod, pod_collect_to_vec};
use gridlane::prelude::*;
use gridlane_ops::{self as ops, Quantisation, Real, Weights};

use crate::{Error, Result};

/// What a tensor's bytes hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named for its type")]
pub enum Format {
    F32,
    F16,
    BF16,
    Quantised(Quantisation),
}

/// The data of a tensor.
pub struct Stored {
    /// What the bytes hold.
    pub format: Format,
    /// The elements in order.
    pub bytes: Vec<u8>,
}

impl Stored {
    fn upload<T: Real + Pod>(&self, client: &Client, shape: &[usize]) -> Result<TensorBuffer<T>> {
        Ok(ops::reshape(
            &client.create(pod_collect_to_vec::<u8, T>(&self.bytes))?,
            shape,
        )?)
    }

    /// The elements, which must not be quantised.
    pub fn floats(&self) -> Result<Vec<f32>> {
        let halves = self.bytes.as_chunks().0.iter();
        match self.format {
            Format::F32 => Ok(pod_collect_to_vec(&self.bytes)),
            Format::F16 => Ok(halves
                .map(|&bytes| f16::from_le_bytes(bytes).to_f32())
                .collect()),
            Format::BF16 => Ok(halves
                .map(|&bytes| bf16::from_le_bytes(bytes).to_f32())
                .collect()),
            Format::Quantised(other) => Err(Error::new(format!(
                "a tensor is {other:?} where floats are needed"
            ))),
        }
    }

    /// The elements on a device, as `f32`.
    pub fn tensor(&self, client: &Client, shape: &[usize]) -> Result<TensorBuffer<f32>> {
        Ok(ops::reshape(&client.create(self.floats()?)?, shape)?)
    }

    /// The elements as the weights of a linear layer.
    pub fn weights(&self, client: &Client, shape: [usize; 2]) -> Result<Weights> {
        Ok(match self.format {
            Format::F32 => Weights::pack(client, &self.upload::<f32>(client, &shape)?),
            Format::F16 => Weights::pack(client, &self.upload::<f16>(client, &shape)?),
            Format::BF16 => Weights::pack(client, &self.upload::<bf16>(client, &shape)?),
            Format::Quantised(quantisation) => {
                Weights::quantised(client, quantisation, shape, &self.bytes)
            }
        }?)
    }
}
