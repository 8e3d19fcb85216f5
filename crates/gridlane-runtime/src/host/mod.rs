//! The back end of devices that run on the host's cores: storage, queues and a thread pool, over an [`Engine`] that
//! compiles kernels.

mod backend;
mod commands;
mod engine;
mod machine;
mod pages;
mod pool;
mod scratch;
mod storage;
mod sync;
#[cfg(test)]
mod tests;
mod watch;

pub use backend::HostBackend;
pub use engine::{Call, Contents, Engine, HostSlice, Program, Proved};
pub use machine::processor_name;
