//! The locks and threads of the client and the server, in one place so that a model checker can
//! stand in for them.

pub(crate) use std::sync::{MutexGuard, OnceLock};
pub(crate) use std::thread;

pub(crate) use crate::process::{Mutex, RwLock};
