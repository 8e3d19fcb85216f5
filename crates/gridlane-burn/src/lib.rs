//! A back end for [Burn](https://burn.dev), on every Gridlane device.
//!
//! A Burn program does not use this crate by name. It patches `burn-flex` with a crate that exports
//! [`Fused`] in its place, as the manual's page on Burn explains. Code that is generic over a back end
//! can use either type directly:
//!
//! ```
//! use burn_backend::{TensorData, ops::FloatTensorOps};
//! use gridlane_burn::{Device, Fused};
//!
//! let x = Fused::float_from_data(TensorData::from([1.0f32, 2.0]), &Device::default());
//! let y = Fused::float_add_scalar(Fused::float_mul(x.clone(), x), 1.0.into());
//! let data = pollster::block_on(Fused::float_into_data(y))?;
//! assert_eq!(data, TensorData::from([2.0f32, 5.0]));
//! # Ok::<(), burn_backend::ExecutionError>(())
//! ```

#![forbid(unsafe_code)]

mod backend;
mod data;
mod device;
mod fft;
mod formula;
mod function;
mod fused;
mod fusion;
mod image;
mod indexing;
mod layout;
mod lines;
mod norm;
mod packing;
mod product;
mod quantised;
mod random;
mod sort;
mod tensor;
mod traits;

pub use backend::Gridlane;
pub use device::Device;
pub use fft::{irfft, rfft};
pub use fused::{Fused, FusedTensor};
pub use tensor::Tensor;
