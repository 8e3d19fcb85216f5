//! Faults: what a running kernel reports, and where in the user's source.

use std::{fmt, sync::Arc};

/// A place in the user's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLoc {
    /// As `file!()` gives it.
    pub file: &'static str,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1.
    pub column: u32,
}

impl SourceLoc {
    /// For code that has no source.
    pub const UNKNOWN: Self = Self {
        file: "<unknown>",
        line: 0,
        column: 0,
    };

    /// Where the enclosing `#[track_caller]` function was called.
    #[track_caller]
    pub const fn caller() -> Self {
        let place = std::panic::Location::caller();
        Self {
            file: place.file(),
            line: place.line(),
            column: place.column(),
        }
    }
}

impl fmt::Display for SourceLoc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What went wrong in a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// The details are the index and the length.
    IndexOutOfRange,
    /// The details are the end of a sub-slice and the length.
    RangeEndOutOfRange,
    /// The details are the start and the end of a sub-slice.
    RangeStartAfterEnd,
    /// An integer was divided by zero.
    DivisionByZero,
    /// The least value of a signed type was divided by -1.
    DivisionOverflow,
    /// An `assert!` failed or a `panic!` was reached. Unchecked launches keep these.
    Assertion(Arc<str>),
    /// The driver ended one of the kernel's loops early. The place is that of its first loop.
    LoopCutShort,
}

/// A fault in a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The kernel's name.
    pub kernel: Arc<str>,
    /// The line that faulted.
    pub location: SourceLoc,
    /// What went wrong.
    pub kind: FaultKind,
    /// Two numbers, whose meaning depends on the kind.
    pub details: [u64; 2],
    /// Whether it is left over from earlier work, and the work just before the read met none.
    pub is_old: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f)?;
        if self.is_old {
            write!(f, "\n{}", Self::OLD)?;
        }
        Ok(())
    }
}

impl Fault {
    /// What an old failure of any kind says of itself.
    #[doc(hidden)]
    pub const OLD: &str = "note: this is an old failure, from earlier work. It stays on the bytes that \
        it spoiled, and passes to what is computed from them, until they are replaced: clear it with \
        `write` or `write_zeros`, or put a launch that rewrites them all inside `overwrite`";

    fn describe(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.details;
        write!(f, "kernel `{}` faulted at {}: ", self.kernel, self.location)?;
        match &self.kind {
            FaultKind::IndexOutOfRange => write!(f, "index {a} is out of range for length {b}"),
            FaultKind::RangeEndOutOfRange => {
                write!(f, "range end {a} is out of range for length {b}")
            }
            FaultKind::RangeStartAfterEnd => write!(f, "range starts at {a} but ends at {b}"),
            FaultKind::DivisionByZero => f.write_str("integer division by zero"),
            FaultKind::DivisionOverflow => f.write_str("integer division overflows (MIN / -1)"),
            FaultKind::Assertion(message) => f.write_str(message),
            FaultKind::LoopCutShort => f.write_str(
                "the driver cut a loop short, as older versions of lavapipe do after 65535 rounds \
                 of all a unit's loops together; give each unit less work, or update the driver",
            ),
        }
    }
}

impl std::error::Error for Fault {}
