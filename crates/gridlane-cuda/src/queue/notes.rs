//! What is left for the host to do once the device has run a command.

use std::io::Write;
use std::sync::Arc;

use gridlane_ir::{Kernel, MAX_FAULT_VALUES};
use gridlane_runtime::Error;
use gridlane_runtime::backend::Batch;

use super::Shared;
use super::replay::{Checks, RECORD_BYTES};
use super::ring::Piece;
use crate::driver::Event;

pub(super) const FAULT_BYTES: usize = 8 * (5 + MAX_FAULT_VALUES);

/// `command` is a place in the batch.
pub(super) enum Note {
    Read {
        from: Piece,
        to: *mut u8,
    },
    Fault {
        command: usize,
        kernel: Arc<Kernel>,
        record: Piece,
    },
    /// Those of a native graph.
    Faults {
        checks: Checks,
        records: Piece,
    },
    Print {
        kernel: Arc<Kernel>,
        log: Piece,
    },
    Time {
        command: usize,
        event: Event,
    },
}

// SAFETY: a read's target is lent to its batch, on whichever thread that is finished.
unsafe impl Send for Note {}

impl Note {
    /// # Safety
    /// The device is done with the command, the ring has not reused its piece, and the batch's fence
    /// has not passed.
    pub(super) unsafe fn carry_out(self, shared: &Shared, batch: &Batch) {
        // SAFETY: pieces are aligned, these were written whole, and the caller keeps them unchanged.
        let words = |piece: Piece| unsafe {
            std::slice::from_raw_parts(piece.host.cast::<u64>(), piece.bytes / 8)
        };
        match self {
            // SAFETY: the command lends room for all its pieces until the fence passes.
            Self::Read { from, to } => unsafe {
                to.copy_from_nonoverlapping(from.host, from.bytes)
            },
            Self::Fault {
                command,
                kernel,
                record,
            } => report(batch, command, &kernel, words(record)),
            Self::Faults { checks, records } => {
                for ((command, kernel), record) in
                    checks.iter().zip(words(records).chunks(RECORD_BYTES / 8))
                {
                    report(batch, *command, kernel, &record[1..]);
                }
            }
            Self::Print { kernel, log } => {
                let (text, dropped) = lines(&kernel, words(log));
                // A closed pipe is no fault of the kernel's.
                let _ = std::io::stdout().write_all(text.as_bytes());
                if dropped {
                    gridlane_runtime::warn(&format!(
                        "kernel `{}` printed more than one launch has room for, so lines are missing",
                        kernel.name
                    ));
                }
            }
            Self::Time { command, event } => {
                match shared.context.with(|bound| shared.clock.read(bound, event)) {
                    Ok(time) => batch.stamp(command, time),
                    Err(error) => batch.fail(command, error),
                }
            }
        }
    }
}

/// Fails the command if `gl::fault` has written this record.
fn report(batch: &Batch, command: usize, kernel: &Kernel, record: &[u64]) {
    if let &[site @ (1..), a, b, unit_and_x, y_and_z, ref values @ ..] = record {
        let cube = [unit_and_x >> 32, y_and_z, y_and_z >> 32].map(|at| at as u32);
        let error = match kernel.site(site as usize - 1) {
            Some(site) => kernel
                .fault_in(site, [a, b], values, unit_and_x as u32, cube)
                .into(),
            None => Error::Device(format!(
                "something overwrote the fault record of kernel `{}`",
                kernel.name
            )),
        };
        batch.fail(command, error);
    }
}

/// The text of what `gl::print` wrote, and whether it dropped any.
fn lines(kernel: &Kernel, log: &[u64]) -> (String, bool) {
    let (mut text, mut rest) = (String::new(), &log[1..]);
    while let [header, after @ ..] = rest
        && let Some(format) = (*header as u32)
            .checked_sub(1)
            .and_then(|number| kernel.formats().get(number as usize))
        && let Some((arguments, after)) = after.split_at_checked((header >> 32) as usize)
    {
        text += &format(arguments);
        rest = after;
    }
    (text, log[0] != 0)
}
