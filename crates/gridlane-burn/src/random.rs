//! Random tensors, from the library's counter-based generator.

use burn_backend::{DType, Distribution, Scalar};

use crate::formula::map;
use crate::tensor::{by_type, bytes_of};
use crate::{Device, Tensor};

/// `Distribution::Default` gives integers below this.
const DEFAULT_END: u64 = 255;

impl Tensor {
    pub(crate) fn random(
        device: Device,
        shape: &[usize],
        distribution: Distribution,
        dtype: DType,
    ) -> Self {
        let float = if dtype == DType::F64 {
            dtype
        } else {
            DType::F32
        };
        let floats = |is_normal: bool| {
            Self::new(device, shape, float, |client| {
                let open = device.open()?;
                let random = &mut open.random.lock();
                by_type!(float, { DType::F64 => f64, _ => f32 }, T => match is_normal {
                    true => random.normal::<T>(client, shape),
                    false => random.uniform::<T>(client, shape),
                })
            })
        };
        let (low, high) = match distribution {
            Distribution::Bernoulli(chance) => {
                return map([floats(false)], dtype, |[x]| x.below(Scalar::Float(chance)));
            }
            Distribution::Normal(mean, deviation) => {
                return map([floats(true)], dtype, |[x]| {
                    x * Scalar::Float(deviation) + Scalar::Float(mean)
                });
            }
            Distribution::Uniform(low, high) => (low, high),
            Distribution::Default if dtype.is_float() => (0.0, 1.0),
            Distribution::Default => (0.0, DEFAULT_END as f64),
        };
        if dtype.is_float() {
            return map([floats(false)], dtype, |[x]| {
                let (low, high) = (x.like(Scalar::Float(low)), x.like(Scalar::Float(high)));
                let value = (x * (high - low) + low).cast(dtype);
                // Rounding may reach the end, which the range leaves out.
                value.unless(!value.below(high), low)
            });
        }
        let words = [shape, &[2]].concat();
        let bits = Self::new(device, shape, DType::U64, |client| {
            bytes_of(device.open()?.random.lock().bits(client, &words))
        });
        let (low, high) = (low as i128, high as i128);
        let span = u64::try_from((high - low).max(1)).unwrap_or(u64::MAX);
        map([bits], dtype, |[bits]| {
            bits.binary(gridlane::build::BinaryOp::Rem, Scalar::UInt(span))
                + Scalar::UInt(low as u64)
        })
    }
}
