//! Operations on `[batch, channels, ..]`.

mod convolve;
mod deform;
mod pool;
mod sample;

pub(crate) use convolve::{Convolution, conv_transpose};
pub(crate) use deform::Deformation;
pub(crate) use pool::{Pooling, resize, resize_gradient};
pub(crate) use sample::grid_sample;
