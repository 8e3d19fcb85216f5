//! Fetches ahead for kernels that walk across many lines of memory at once.
//!
//! Where a GPU's units read `a[k * n + i]` in a loop over `k`, a plane takes one piece of each of many
//! rows. That is more streams than a core follows by itself, so each round would wait for memory. The next
//! plane wants the next piece of each row, and there is a whole loop's time to fetch those.
//!
//! Stores to such rows wait for their lines one after another. Fetching each line first lets the waits overlap.

use gridlane_ir::{BinaryOp, Expr, Memory, Value};

use super::Emitter;
use crate::Choice;
use crate::plan::{Place, Record};
use crate::vector::{Op, Reg};

const CACHE_LINE: u32 = 64;
/// A core follows steps that are shorter than this many elements.
const NEAR: u64 = 512;
/// A cube that touches so many lines of a buffer is taken to have a tile of it.
const MANY_LINES: u32 = 16;
/// How many operations of an index are looked through.
const LEVELS: u32 = 6;

impl Emitter<'_> {
    /// For an access to the line that starts at `first`.
    pub(super) fn prefetch(&mut self, memory: Memory, record: &Record, first: Reg) {
        let is_buffer = self.places[memory.index()] == Place::Buffer;
        let has_tile = self.only_row.is_none() && self.facts.lines(memory) >= MANY_LINES;
        if !is_buffer
            || !has_tile && self.step(record.index, LEVELS) < NEAR
            || std::env::var_os("NOPF").is_some()
        {
            return;
        }
        self.remark(Choice::Prefetch);
        let bytes = (record.unit * self.plane.width).max(CACHE_LINE);
        let pieces = if record.is_store {
            CACHE_LINE..=bytes + CACHE_LINE
        } else {
            bytes + 2 * CACHE_LINE..=2 * bytes + CACHE_LINE
        };
        for end in pieces.step_by(CACHE_LINE as usize) {
            let address = self
                .code
                .past(first, end.saturating_sub(CACHE_LINE + 1).into());
            self.code.effect(Op::Prefetch { address });
        }
    }

    /// About how far a value moves in a round of the innermost loop.
    fn step(&self, value: Value, levels: u32) -> u64 {
        let size = |value| {
            self.kernel
                .as_const(value)
                .map_or(u64::MAX, |bits| bits.max(1))
        };
        if self
            .loops
            .last()
            .is_some_and(|params| params.contains(&value))
        {
            let counter = self
                .facts
                .counter(value)
                .filter(|it| it.op == BinaryOp::Add);
            return counter.map_or(0, |counter| size(counter.step));
        }
        let step = |value| self.step(value, levels - 1);
        match self.facts.definition(value).filter(|_| levels > 0) {
            Some(Expr::Binary(BinaryOp::Add | BinaryOp::Sub, a, b)) => step(a).max(step(b)),
            Some(Expr::Binary(BinaryOp::Mul, a, b)) => {
                (step(a).saturating_mul(size(b))).max(step(b).saturating_mul(size(a)))
            }
            Some(Expr::Cast(a)) => step(a),
            _ => 0,
        }
    }
}
