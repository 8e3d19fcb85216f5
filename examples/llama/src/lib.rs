//! Language models of the Llama architecture, with all their arithmetic in `gridlane-ops`.

#![forbid(unsafe_code)]

mod checkpoint;
mod generate;
mod generated;
mod gguf;
mod model;
mod text;
mod transformers;
mod vocabulary;

pub use checkpoint::{Checkpoint, Config};
pub use examples_common::{Error, Result};
pub use generate::Sampler;
pub use model::{Model, Sequence};
pub use text::{Message, Text};
