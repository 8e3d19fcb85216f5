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
mod attention;
mod copy;
mod fft;
mod gather;
mod image;
mod index_add;
mod join;
mod map;
mod matmul;
mod normalise;
mod number;
mod random;
mod reduce;
mod scaled;
mod scan;
mod scatter;
mod sort;
mod sparse;
mod team;
#[cfg(test)]
mod tests;
mod variants;
mod view;
mod walk;

pub use arg::{argmax, argmin};
pub use attention::{Attention, Cursor, KeyValueCache, Pairing, Rotary, attention};
pub use copy::{copy, to_dense, transpose};
pub use fft::{fft, inverse_fft};
pub use gather::{gather, gather_elements};
pub use image::{
    Interpolation, Window, average_pool, average_pool_gradient, conv, conv_input_gradient,
    conv_then, conv_transpose, conv_weight_gradient, interpolate, interpolate_gradient, max_pool,
    max_pool_gradient, max_pool_with_indices,
};
pub use index_add::index_add;
pub use join::{Padding, concatenate, pad};
pub use map::{cast, map, map_in_place, map2, map2_in_place, map3};
pub use matmul::{
    Quantisation, Weights, linear, linear_then, matmul, matmul_into, matmul_mixed, matmul_then,
    matvec,
};
pub use normalise::{layer_norm, log_softmax, rms_norm, softmax};
pub use number::{Number, Real};
pub use random::Random;
pub use reduce::{dot, map_reduce, max, mean, min, product, reduce, sum};
pub use scan::{exclusive_prefix_sum, prefix_sum, scan};
pub use scatter::{scatter, scatter_add, scatter_with};
pub use sort::{Order, argsort, sort, top_k};
pub use sparse::{Csr, sparse_matmul};
pub use view::{broadcast, empty, reshape, view};
