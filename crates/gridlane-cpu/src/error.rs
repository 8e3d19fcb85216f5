//! Why no machine code was made or loaded.

use gridlane_runtime::Error;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CodeError {
    #[error(
        "no usable LLVM ({} or later) was found: {tried}. {remedy}",
        crate::llvm::OLDEST
    )]
    NoLlvm { tried: String, remedy: &'static str },
    #[error("{what}: {message}")]
    Failed { what: &'static str, message: String },
    #[error("there is no room for the {} MiB that the compiler may need; free some memory, or raise the limit", .0 >> 20)]
    NoRoom(u64),
    /// Something else is lacking that may be there later.
    #[error("{0}")]
    Shortage(String),
}

pub(crate) type Result<T, E = CodeError> = std::result::Result<T, E>;

impl CodeError {
    pub(crate) fn failed(what: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self::Failed { what, message }
    }

    pub(crate) fn shortage(reason: impl ToString) -> Self {
        Self::Shortage(reason.to_string())
    }

    pub(crate) fn in_compiling(self, kernel: &str) -> Error {
        match self {
            Self::NoRoom(bytes) => Error::out_of_host_memory(bytes),
            Self::Shortage(reason) => Error::compile_later(kernel, reason),
            other => Error::compile(kernel, other),
        }
    }
}
