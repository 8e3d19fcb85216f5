//! Kernels written in the language and launched as a user would. The module `oracle` holds the
//! comparisons with plain Rust.

#![allow(
    clippy::manual_is_multiple_of,
    clippy::manual_checked_ops,
    clippy::needless_range_loop,
    reason = "the kernels test these very spellings"
)]

mod arguments;
mod atomics;
mod barriers;
mod copies;
mod dots;
mod example;
mod explain;
mod faults;
mod field;
mod fragments;
mod interiors;
mod limits;
mod loops;
mod miscompiles;
mod output;
mod overwritten;
mod planes;
mod reports;
mod shapes;
mod tensors;

use std::fmt::Debug;

use gridlane::prelude::*;
use gridlane::{Error, Fault, Result, SourceLoc};

/// The line of source at a location, without its indent.
fn text_at(location: SourceLoc) -> String {
    let source = gridlane_conformance::source_of(location.file);
    let line = source.lines().nth(location.line as usize - 1);
    line.expect("the file has that line").trim().to_owned()
}

#[track_caller]
fn fault_of<T: Debug>(result: Result<T>) -> Fault {
    match result {
        Err(Error::Fault(fault)) => Fault::clone(&fault),
        other => panic!("expected a fault, but got {other:?}"),
    }
}

#[track_caller]
fn assert_mentions(error: &impl ToString, parts: &[&str]) {
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

#[kernel]
fn double(x: &[u32], out: &mut [u32]) {
    if ABSOLUTE_POS < out.len() {
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS] * 2;
    }
}

/// Buffers on both sides of the one that a failing launch is given.
struct Neighbours {
    before: Buffer<u32>,
    after: Buffer<u32>,
}

impl Neighbours {
    const PATTERN: [u32; 64] = [0x1234_5678; 64];

    /// The neighbours, and `len` zeros between them in one allocation.
    fn around(client: &Client, len: usize) -> Result<(Self, Buffer<u32>)> {
        let whole = client.create([&Self::PATTERN[..], &vec![0; len], &Self::PATTERN].concat())?;
        let neighbours = Self {
            before: whole.slice(..64)?,
            after: whole.slice(64 + len..)?,
        };
        Ok((neighbours, whole.slice(64..64 + len)?))
    }

    /// Checks that they are unchanged, and that the client can still compute with them.
    #[track_caller]
    fn assert_intact(&self, client: &Client) -> Result<()> {
        for buffer in [&self.before, &self.after] {
            assert_eq!(client.read(buffer)?, Self::PATTERN);
            let mut out = client.empty(64)?;
            double::launch(client, Grid::cover(64), buffer, &mut out)?;
            assert_eq!(client.read(&out)?, Self::PATTERN.map(|word| word * 2));
        }
        Ok(())
    }
}
