//! Fetches ahead of accesses to buffers. A core follows only a few streams by itself, and not past a page's end.
//!
//! - An access that moves on from cube to cube fetches what a later cube will want.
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
/// The bytes that a core streams while one fetch from memory is on its way, with some to spare.
const STREAM_AHEAD: u32 = 3072;
/// A cube that touches so many lines of a buffer is taken to have a tile of it.
const MANY_LINES: u32 = 16;
/// How many operations of an index are looked through.
const LEVELS: u32 = 8;

impl Emitter<'_> {
    /// For an access to so many bytes from `first` on.
    pub(super) fn prefetch(&mut self, memory: Memory, record: &Record, first: Reg, bytes: u32) {
        if self.places[memory.index()] != Place::Buffer || self.plane.width == 1 || self.is_spare {
            return;
        }
        let Some((ahead, bytes, end)) = self.ahead(memory, record, bytes) else {
            return;
        };
        self.remark(Choice::Prefetch);
        let start = self.code.element(I8, first, ahead);
        for offset in (0..bytes).step_by(CACHE_LINE as usize).chain(end) {
            let address = self.code.past(start, offset.into());
            self.code.effect(Op::Prefetch { address });
        }
    }

    /// How many bytes ahead to fetch, how many from there, and the last byte of the piece if no later fetch would cover it.
    fn ahead(
        &mut self,
        memory: Memory,
        record: &Record,
        bytes: u32,
    ) -> Option<(Reg, u32, Option<u32>)> {
        let (unit, rows) = (u64::from(record.unit), self.facts.layout.rows);
        let inside =
            (self.loops.last()).map(|&(label, params)| (self.facts.contents[label], params));
        // The rows of a cube mostly share what such a loop reads, so it is near already.
        if rows > 1 && inside.is_some_and(|(inside, _)| !inside.barrier) {
            return None;
        }
        let step = inside.and_then(|(_, params)| self.step(record.index, params, LEVELS));
        let is_far = |step: &Reg| step.bits().is_none_or(|it| it.saturating_mul(unit) >= NEAR);
        let is_long = inside.is_some_and(|(inside, _)| inside.size >= LONG_ROUND);
        let is_tile = self.only_row.is_none() && self.facts.lines(memory) >= MANY_LINES;
        let ahead = match step.filter(is_far) {
            Some(step) if is_long => self.code.op_const(Binary::Mul, step, ROUNDS_AHEAD * unit),
            _ if is_tile && record.is_store => int64(0),
            _ if is_tile => int64(bytes.max(CACHE_LINE).into()),
            None if let Some(reach) = self.facts.streams.reach(memory, record)
                && self.moves_in_every_loop(record.index) =>
            {
                let share = self.only_row.map_or(rows, |_| 1);
                // A round that takes several lines of the stream fetches as many.
                let round = step.and_then(Reg::bits).map_or(0, |it| it * unit);
                let all = (round.min(reach * unit + u64::from(bytes)) as u32).max(bytes);
                return Some((int64((STREAM_AHEAD / share).max(bytes).into()), all, None));
            }
            _ => return None,
        };
        Some((ahead, bytes, Some(bytes - 1)))
    }

    /// Whether an index goes on from round to round, in a loop or in one that is cut into blocks.
    fn moves_in_every_loop(&mut self, index: Value) -> bool {
        let loops = self.loops.clone();
        loops.len() <= 3
            && (loops.iter()).all(|(_, params)| self.step(index, params, LEVELS).is_some())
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
            Expr::Cast(a) | Expr::Bitcast(a) if self.kernel.ty(a).is_int() => {
                self.step(a, params, levels - 1)
            }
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
