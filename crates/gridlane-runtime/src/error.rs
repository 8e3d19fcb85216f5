//! Everything that can go wrong.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::string::ToString;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use gridlane_ir::{Fault, KernelError, SourceLoc};

use crate::memory::MemoryError;
use crate::size::Size;

/// The result of a call that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a call, or the work that it queued, failed. `Debug` prints the message too, so that it is
/// what a `main` that returns this error shows.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "each field is explained by its variant's message"
)]
pub enum Error {
    /// A setting has a value that it cannot take.
    #[error("{variable} is `{value}`, but it takes {expected}")]
    #[non_exhaustive]
    Setting {
        variable: &'static str,
        value: String,
        expected: String,
    },

    /// There is no such device, or it cannot be opened.
    #[error("cannot open the device `{device}`: {reason}")]
    #[non_exhaustive]
    Unavailable { device: String, reason: String },

    /// A buffer does not fit, even after relocation and spill. If it is the driver that lacks room,
    /// for a kernel's code or local arrays, the figures are 0.
    #[error("{message}")]
    #[non_exhaustive]
    OutOfMemory {
        requested: u64,
        live: u64,
        reserved: u64,
        budget: u64,
        message: String,
    },

    /// The host has no room for data on its way to or from the device, or for compiling a kernel.
    #[error("out of host memory: cannot allocate {}; free some, or move the data in smaller parts", Size(*requested))]
    #[non_exhaustive]
    OutOfHostMemory { requested: u64 },

    /// A buffer is larger than the device allows.
    #[error(
        "a buffer of {requested} bytes is too large: this device allows {} in one buffer; split the \
         data", Size(*limit)
    )]
    #[non_exhaustive]
    BufferSize { requested: u128, limit: u64 },

    /// A cube is empty, or larger than the device allows.
    #[error(
        "a cube of {units:?} units cannot run: this device takes from 1 to {max_units} units in a \
         cube, and at most {max_dim:?} on the axes; change the grid's second argument"
    )]
    #[non_exhaustive]
    CubeSize {
        units: [u64; 3],
        max_dim: [u32; 3],
        max_units: u32,
    },

    /// A grid has more cubes than the device allows.
    #[error(
        "a grid of {cubes:?} cubes is too large: this device takes at most {max_count:?} on the \
         axes, and {max_total} in all; give each unit more work, or split the launch"
    )]
    #[non_exhaustive]
    GridSize {
        cubes: [u64; 3],
        max_count: [u32; 3],
        max_total: u64,
    },

    /// A buffer was given to a client of another device.
    #[error(
        "this buffer belongs to another device (`{owner}`) than the client's (`{device}`); use a \
         client of its own device, or bring it here with `fetch` or `transfer`"
    )]
    #[non_exhaustive]
    WrongDevice { owner: String, device: String },

    /// One command would write bytes that it also reaches through another argument.
    #[error(
        "`{operation}` was given the same bytes twice, once mutably (buffer arguments {first} and \
         {second}, counted from 0); use separate buffers, or views that do not overlap"
    )]
    #[non_exhaustive]
    Aliased {
        operation: &'static str,
        first: usize,
        second: usize,
    },

    /// A range does not lie inside its buffer.
    #[error("the range {start}..{end} does not lie in a buffer of {len} elements")]
    #[non_exhaustive]
    Range {
        start: usize,
        end: usize,
        len: usize,
    },

    /// The two sides of a write or a copy differ in length.
    #[error(
        "cannot put {given} elements into a buffer of {expected}; use `slice` to make the lengths \
         equal"
    )]
    #[non_exhaustive]
    Length { given: usize, expected: usize },

    /// An argument is wrong in a way that has no variant of its own.
    #[error("{0}")]
    Invalid(String),

    /// The kernel's code was refused.
    #[error(transparent)]
    Kernel(Arc<KernelError>),

    /// Code that runs while a kernel is traced, such as a `comptime` expression, panicked.
    #[error("kernel `{kernel}` panicked while it was being traced: {message}")]
    #[non_exhaustive]
    TracePanic {
        kernel: &'static str,
        message: String,
    },

    /// The device cannot do what the kernel asks, even by emulation.
    #[error("kernel `{kernel}` cannot run on this device: {reason}")]
    #[non_exhaustive]
    Unsupported { kernel: String, reason: String },

    /// The device's compiler failed.
    #[error("kernel `{kernel}` failed to compile: {reason}")]
    #[non_exhaustive]
    Compile { kernel: String, reason: String },

    /// A running kernel indexed out of range, or divided by zero.
    #[cfg_attr(feature = "std", error("{0}{quoted}", quoted = crate::diagnostic::quote_kept(.0.location)))]
    #[cfg_attr(not(feature = "std"), error("{0}"))]
    Fault(Arc<Fault>),

    /// The call would have to wait for a device that nobody may wait for, as in a browser.
    #[error("`{call}` would block, which nothing may do in a browser; await {instead}")]
    #[non_exhaustive]
    WouldBlock {
        call: &'static str,
        instead: &'static str,
    },

    /// A launch was stopped by [`cancel`](crate::Client::cancel), or had not started by then.
    #[error("kernel `{kernel}` was cancelled{}", note(*is_old))]
    #[non_exhaustive]
    Cancelled { kernel: String, is_old: bool },

    /// A launch ran for longer than [`Settings::time_limit`](crate::Settings::time_limit).
    #[error(
        "kernel `{kernel}` was stopped at the time limit of {limit:?}; look for a loop that never \
         ends, or raise GRIDLANE_TIME_LIMIT{}", note(*is_old)
    )]
    #[non_exhaustive]
    TimeLimit {
        kernel: String,
        limit: Duration,
        is_old: bool,
    },

    /// The sanitizer found a race, or a read of memory that was never written.
    #[error("{0}")]
    Sanitizer(Arc<str>),

    /// The device or its driver refused an operation. It can still be used.
    #[error("the device failed: {0}")]
    Device(String),

    /// The device is gone, and so is all that was on it.
    #[error("the device was lost: {0}")]
    DeviceLost(String),

    /// A file that a setting names cannot be written.
    #[error("cannot write `{path}`, as {variable} asks: {reason}")]
    #[non_exhaustive]
    File {
        variable: &'static str,
        path: String,
        reason: String,
    },
}

fn note(is_old: bool) -> String {
    if is_old {
        format!("\n{}", Fault::OLD)
    } else {
        String::new()
    }
}

/// The errors that a back end makes.
impl Error {
    /// Whether it follows from a kernel's code, and so is sure to come again.
    pub(crate) const fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::Kernel(_) | Self::Unsupported { .. } | Self::Compile { .. }
        )
    }

    /// An [`Error::Unavailable`]. The reason should say what to install or change.
    pub fn unavailable(device: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self::Unavailable {
            device: device.into(),
            reason: reason.to_string(),
        }
    }

    /// An [`Error::Unsupported`]. The reason should name the limit and the remedy.
    pub fn unsupported(kernel: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self::Unsupported {
            kernel: kernel.into(),
            reason: reason.to_string(),
        }
    }

    /// An [`Error::Compile`].
    pub fn compile(kernel: impl Into<String>, reason: impl fmt::Display) -> Self {
        Self::Compile {
            kernel: kernel.into(),
            reason: reason.to_string(),
        }
    }

    /// An [`Error::OutOfMemory`] for the driver's own needs, whose size is not known. If a compile
    /// gives it, the pool gives memory back and the compile is tried again.
    #[doc(hidden)]
    pub fn out_of_driver_memory(message: String) -> Self {
        Self::OutOfMemory {
            requested: 0,
            live: 0,
            reserved: 0,
            budget: 0,
            message,
        }
    }

    /// For a compile that failed for lack of something that may be there later, and so is tried again
    /// at the next launch.
    #[doc(hidden)]
    pub fn compile_later(kernel: &str, reason: impl fmt::Display) -> Self {
        Self::Device(format!(
            "kernel `{kernel}` cannot be compiled now: {reason}"
        ))
    }

    /// An [`Error::OutOfHostMemory`].
    #[doc(hidden)]
    pub fn out_of_host_memory(requested: u64) -> Self {
        Self::OutOfHostMemory { requested }
    }

    /// An [`Error::Setting`], for a value that one device cannot take.
    pub fn setting(
        variable: &'static str,
        value: impl fmt::Display,
        expected: impl Into<String>,
    ) -> Self {
        Self::Setting {
            variable,
            value: value.to_string(),
            expected: expected.into(),
        }
    }
}

impl Error {
    /// The same error, saying that it is left over from earlier work.
    pub(crate) fn aged(mut self) -> Self {
        let noted = |text: &str| match text.ends_with(Fault::OLD) {
            true => text.to_owned(),
            false => text.to_owned() + &note(true),
        };
        match &mut self {
            Self::Fault(fault) => Arc::make_mut(fault).is_old = true,
            Self::Cancelled { is_old, .. } | Self::TimeLimit { is_old, .. } => *is_old = true,
            Self::Sanitizer(text) => *text = noted(text).into(),
            Self::Invalid(text)
            | Self::Device(text)
            | Self::OutOfMemory { message: text, .. }
            | Self::Unsupported { reason: text, .. }
            | Self::Compile { reason: text, .. } => *text = noted(text),
            _ => {}
        }
        self
    }

    /// Says what memory was lacking for. A lack of the device's keeps its figures.
    pub(crate) fn explained(mut self, what: fmt::Arguments<'_>) -> Self {
        match &mut self {
            Self::OutOfMemory { message, .. } => *message = format!("{what}: {message}"),
            other => *other = Self::Invalid(format!("{what}: {other}")),
        }
        self
    }

    /// An [`Error::WouldBlock`].
    #[doc(hidden)]
    pub const fn would_block(call: &'static str, instead: &'static str) -> Self {
        Self::WouldBlock { call, instead }
    }

    /// An [`Error::Cancelled`].
    #[doc(hidden)]
    pub fn cancelled(kernel: &str) -> Self {
        Self::Cancelled {
            kernel: kernel.to_owned(),
            is_old: false,
        }
    }

    #[cfg(feature = "std")]
    pub(crate) fn file(
        variable: &'static str,
        path: &std::path::Path,
        reason: &std::io::Error,
    ) -> Self {
        Self::File {
            variable,
            path: path.display().to_string(),
            reason: reason.to_string(),
        }
    }
}

impl From<MemoryError> for Error {
    fn from(error: MemoryError) -> Self {
        match error {
            MemoryError::OutOfMemory {
                requested,
                live,
                reserved,
                budget,
                ..
            } => Self::OutOfMemory {
                requested,
                live,
                reserved,
                budget,
                message: error.to_string(),
            },
            MemoryError::TooLarge { requested, limit } => Self::BufferSize {
                requested: requested.into(),
                limit,
            },
            MemoryError::OutOfHostMemory { requested } => Self::OutOfHostMemory { requested },
            MemoryError::Device(crate::memory::StorageError::Lost(cause)) => {
                Self::DeviceLost(cause)
            }
            MemoryError::Device(cause) => Self::Device(format!(
                "{cause}; it was making room, and every buffer keeps its contents, so try again"
            )),
        }
    }
}

impl Error {
    /// Adds the line of the launch to what a kernel did wrong.
    #[cold]
    pub(crate) fn launched_from(self, caller: &'static core::panic::Location<'static>) -> Self {
        let caller = SourceLoc::of(caller);
        match self {
            Self::Fault(mut fault) => {
                Arc::make_mut(&mut fault).launch = Some(caller);
                Self::Fault(fault)
            }
            // A report that points into the caller's file has shown the user's own line already.
            Self::Sanitizer(report) if !report.contains(caller.file) => {
                Self::Sanitizer(format!("{report}\n  launched from {caller}").into())
            }
            other => other,
        }
    }
}

impl From<KernelError> for Error {
    fn from(error: KernelError) -> Self {
        Self::Kernel(Arc::new(error))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fault(Arc::new(fault))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
