//! Fetches ahead for kernels that touch many rows of a buffer at once, which is more streams than a core
//! follows by itself.
//!
//! - A loop that reads `a[k * n + i]` takes one piece of a new row in each round. If the rounds are too long
//!   for the core to see the next, the piece of a later round is fetched.
//! - A cube that loads a tile fetches the next piece of each row, which the next plane or cube will want.
//! - Stores wait for their lines one after another. Fetching a tile's lines first lets the waits overlap.

use gridlane_ir::{BinaryOp, Expr, Memory, Value};

use super::Emitter;
use crate::Choice;
use crate::plan::{Home, Place, Record};
use crate::vector::Elem::{I8, I64};
use crate::vector::{Binary, Op, Reg, int64};

const CACHE_LINE: u32 = 64;
/// A core follows steps of fewer bytes than this.
const NEAR: u64 = 2048;
/// The fewest instructions in a long round, and how many such rounds a fetch from memory takes.
const LONG_ROUND: usize = 14;
const ROUNDS_AHEAD: u64 = 3;
/// A cube that touches so many lines of a buffer is taken to have a tile of it.
const MANY_LINES: u32 = 16;
/// How many operations of an index are looked through.
const LEVELS: u32 = 6;

impl Emitter<'_> {
    /// For an access to the line that starts at `first`.
    pub(super) fn prefetch(&mut self, memory: Memory, record: &Record, first: Reg) {
        if self.places[memory.index()] != Place::Buffer {
            return;
        }
        let (bytes, unit) = (record.unit * self.plane.width, u64::from(record.unit));
        let inside = self
            .loops
            .last()
            .map(|&(label, params)| (self.facts.contents[label], params));
        let step = match inside {
            // The rows of a cube mostly share what such a loop reads, so it is near already.
            Some((inside, _)) if !inside.barrier && self.facts.layout.rows > 1 => return,
            Some((inside, params)) if inside.size >= LONG_ROUND => {
                self.step(record.index, params, LEVELS)
            }
            _ => None,
        };
        let is_far = |step: &Reg| step.bits().is_none_or(|it| it.saturating_mul(unit) >= NEAR);
        let ahead = match step.filter(is_far) {
            Some(step) => self.code.op_const(Binary::Mul, step, ROUNDS_AHEAD * unit),
            None if self.only_row.is_some() || self.facts.lines(memory) < MANY_LINES => return,
            None if record.is_store => int64(0),
            None => int64(bytes.max(CACHE_LINE).into()),
        };
        self.remark(Choice::Prefetch);
        let start = self.code.element(I8, first, ahead);
        for offset in (0..bytes).step_by(CACHE_LINE as usize).chain([bytes - 1]) {
            let address = self.code.past(start, offset.into());
            self.code.effect(Op::Prefetch { address });
        }
    }

    /// About how far a value moves in a round of the loop with these parameters, if it does.
    fn step(&mut self, value: Value, params: &[Value], levels: u32) -> Option<Reg> {
        // The operands of a value from another segment may not have come with it.
        let is_here = self.homes[value.index()] != Some(Home::Saved);
        if params.contains(&value) {
            let counter = self
                .facts
                .counter(value)
                .filter(|it| it.op == BinaryOp::Add)?;
            return self.at_hand(counter.step);
        }
        match self
            .facts
            .definition(value)
            .filter(|_| levels > 0 && is_here)?
        {
            Expr::Binary(BinaryOp::Add, a, b) => {
                match [a, b].map(|it| self.step(it, params, levels - 1)) {
                    [Some(a), Some(b)] => Some(self.code.op(Binary::Add, a, b)),
                    [a, b] => a.or(b),
                }
            }
            Expr::Binary(BinaryOp::Mul, a, b) => {
                [(a, b), (b, a)].into_iter().find_map(|(moving, by)| {
                    let (step, by) = (self.step(moving, params, levels - 1)?, self.at_hand(by)?);
                    Some(match (step.bits(), by.bits()) {
                        (Some(step), Some(by)) => int64(step.wrapping_mul(by)),
                        _ => self.code.op(Binary::Mul, step, by),
                    })
                })
            }
            Expr::Cast(a) if self.kernel.ty(a).is_int() => self.step(a, params, levels - 1),
            _ => None,
        }
    }

    /// A uniform value in 64 bits, if it has been computed already.
    fn at_hand(&mut self, value: Value) -> Option<Reg> {
        if let Some(bits) = self.kernel.as_const(value) {
            return Some(int64(self.kernel.ty(value).sign_extend(bits) as u64));
        }
        let base = self.bound_base(value).filter(|_| self.is_uniform(value))?;
        Some(self.code.resize(base, I64, true))
    }
}
