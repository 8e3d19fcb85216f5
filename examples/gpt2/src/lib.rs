//! GPT-2, with all its arithmetic in Gridlane kernels.

#![forbid(unsafe_code)]

mod config;
mod generate;
mod model;
mod weights;

pub use config::Config;
pub use examples_common::{Error, Result};
pub use generate::Generation;
pub use model::{Model, Sequence};
