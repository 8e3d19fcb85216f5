//! Faults: what a running kernel reports, and where in the user's source.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::panic::Location;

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
        Self::of(Location::caller())
    }

    /// The same place.
    #[doc(hidden)]
    pub const fn of(place: &'static Location<'static>) -> Self {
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
    /// An `assert!` failed or a `panic!` was reached. The text has its values filled in.
    /// Unchecked launches keep these.
    Assertion(Arc<str>),
    /// The driver ended one of the kernel's loops early. The place is that of its first loop.
    LoopCutShort,
}

/// A fault in a launch.
///
/// Two are equal if their `kernel`, `location`, `kind` and `details` are, whichever launch and unit
/// met them.
#[derive(Clone, Debug, Eq)]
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
    /// The calls that led to `location`, innermost first. The last is in the kernel's own function.
    pub callers: Vec<SourceLoc>,
    /// The line that launched the kernel, or that called the library which did.
    pub launch: Option<SourceLoc>,
    /// The faulting unit's X, Y and Z in its cube, if the device tells.
    pub unit: Option<[u32; 3]>,
    /// That cube's X, Y and Z in the grid, if the device tells.
    pub cube: Option<[u32; 3]>,
    /// The name of the buffer, tensor or array that was indexed.
    pub indexed: Option<Arc<str>>,
}

impl PartialEq for Fault {
    fn eq(&self, other: &Self) -> bool {
        (&self.kernel, self.location, &self.kind, self.details)
            == (&other.kernel, other.location, &other.kind, other.details)
    }
}

/// Coordinates, without the zeros at their end.
struct Coordinates([u32; 3]);

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [x, 0, 0] => write!(f, "{x}"),
            [x, y, 0] => write!(f, "({x}, {y})"),
            [x, y, z] => write!(f, "({x}, {y}, {z})"),
        }
    }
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
        }?;
        if let Some(name) = &self.indexed {
            write!(f, ", in `{name}`")?;
        }
        if let Some((unit, cube)) = self.unit.zip(self.cube) {
            let (unit, cube) = (Coordinates(unit), Coordinates(cube));
            write!(f, "\n  in unit {unit} of cube {cube}")?;
        }
        for caller in &self.callers {
            write!(f, "\n  called from {caller}")?;
        }
        self.launch
            .map_or(Ok(()), |launch| write!(f, "\n  launched from {launch}"))
    }
}

impl core::error::Error for Fault {}
