//! Operations on tensors, for every Gridlane device.
//!
//! Each takes tensors of any shape and strides, queues its kernels on the client's stream, and
//! gives a new dense tensor.
//!
//! ```
//! use gridlane::prelude::*;
//! use gridlane_ops as ops;
//!
//! let client = Client::open_default()?;
//! let x = client.create_tensor(&[2, 2], &[1.0f32, -2.0, 3.0, 4.0])?;
//! let product = ops::matmul(&client, &x, &x)?;
//! let rectified = ops::map(&client, &product, device_fn!(|x: f32| x.max(0.0)))?;
//! assert_eq!(client.read_tensor(&ops::sum(&client, &rectified, 1)?)?, [0.0, 25.0]);
//! # Ok::<(), gridlane::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arg;
mod copy;
mod gather;
mod map;
mod matmul;
mod normalise;
mod number;
mod random;
mod reduce;
mod scaled;
mod scan;
mod sort;
mod team;
#[cfg(test)]
mod tests;
mod view;

pub use arg::{argmax, argmin};
pub use copy::{copy, to_dense, transpose};
pub use gather::gather;
pub use map::{cast, map, map2, map3};
pub use matmul::{matmul, matmul_into, matvec};
pub use normalise::{layer_norm, softmax};
pub use number::{Number, Real};
pub use random::Random;
pub use reduce::{max, mean, min, product, reduce, sum};
pub use scan::{exclusive_prefix_sum, prefix_sum};
pub use sort::{Order, argsort, sort};
pub use view::{broadcast, empty, reshape};
