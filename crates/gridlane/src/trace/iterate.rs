//! `for` loops, and the iterators that they run over.
//!
//! An iterator is a description, consumed whole by one loop. Most have a known number of items and
//! can give any of them, which is how `rev`, `zip` and `step_by` work. `filter`, `take_while` and
//! `chain` cannot, and wrap the loop's body instead.

use gridlane_ir::{self as ir, BinaryOp, CompareOp, UnaryOp};
use gridlane_syntax::{At, Expr, Label, Pattern};

use super::control::Counter;
use super::gather::Gather;
use super::place::Place;
use super::value::{Form, Value};
use super::{Flow, Id, Tracer};

const MAX_UNROLLED: u64 = 65_536;
/// A loop with this many rounds to go before its counter wraps never gets there.
const ENDLESS: u128 = 1 << 52;

/// A kind of iterator. Its parts are what it iterates over, then its argument if it has one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Adaptor {
    /// References to the items of a sequence.
    Items,
    Chunks,
    ChunksExact,
    Windows,
    Copied,
    Cloned,
    Rev,
    StepBy,
    Skip,
    Take,
    Enumerate,
    Zip,
    Map,
    Filter,
    TakeWhile,
    Chain,
}

impl Adaptor {
    pub(super) fn of(self, parts: impl IntoIterator<Item = Value>) -> Value {
        Value::Group(Form::Iterator(self), parts.into_iter().collect())
    }
}

/// How many items an iterator has.
#[derive(Clone, Copy)]
struct Extent {
    /// Stops at the greatest `usize`, one short of the longest range.
    count: Id,
    /// The last item's number, or 0 if there is none.
    last: Id,
}

pub(super) type Body<'a> = dyn FnMut(&mut Tracer, Value) -> Flow<()> + 'a;

/// Whether the iterator or one inside it is of a kind that `wanted` accepts.
fn involves(iterator: &Value, wanted: fn(Adaptor) -> bool) -> bool {
    matches!(iterator, Value::Group(Form::Iterator(adaptor), parts) if wanted(*adaptor) || parts.iter().any(|part| involves(part, wanted)))
}

fn is_countable(iterator: &Value) -> bool {
    !involves(iterator, |adaptor| {
        matches!(
            adaptor,
            Adaptor::Filter | Adaptor::TakeWhile | Adaptor::Chain
        )
    })
}

impl Tracer {
    pub(super) fn for_loop(
        &mut self,
        at: At,
        label: Label,
        pattern: &Pattern,
        items: &Expr,
        unroll: Option<&Expr>,
        body: &Expr,
    ) -> Flow {
        let unroll = unroll.map(|condition| self.number(condition)).transpose()?;
        let items = self.expr(items)?;
        self.locate(at);
        let Some(unroll) = unroll.map_or(Some(0), |condition| self.ir.as_const(condition)) else {
            return self.refuse("the condition of `#[unroll]` is known only when the kernel runs; use a comptime value");
        };
        let items = self.iterator(items)?;
        self.each(&items, label, unroll != 0, &mut |this, item| {
            this.destructure(pattern, &item.into(), false)?;
            this.expr(body).map(drop)
        })?;
        Ok(Value::unit())
    }

    /// `IntoIterator::into_iter`.
    pub(super) fn iterator(&mut self, value: Value) -> Flow {
        match value {
            Value::Group(Form::Range { .. } | Form::Iterator(_), _) => Ok(value),
            Value::Group(Form::Array, _) | Value::Stored(_) => {
                let items = Adaptor::Items.of([Value::Reference(self.keep(value))]);
                Ok(Adaptor::Copied.of([items]))
            }
            Value::Reference(place) if self.base(place.clone())?.is_sequence() => Ok(Adaptor::Items.of([Value::Reference(self.sequence(place)?)])),
            _ => self.refuse("device code iterates over a range, an array or a slice, and uses an iterator up in one go; pass it by value, or count with an index"),
        }
    }

    /// Makes an adaptor, refusing those that would not call a closure just as Rust does.
    pub(super) fn adapt(&mut self, adaptor: Adaptor, mut parts: Vec<Value>) -> Flow {
        use Adaptor::*;
        if matches!(adaptor, Zip | Chain) {
            parts = parts.into_iter().map(|part| self.iterator(part)).gather()?;
        }
        if matches!(adaptor, Rev | StepBy | Skip | Take | Zip) && !parts.iter().all(is_countable) {
            return self.refuse("in device code this must come before `filter`, `take_while` and `chain`; move it, or write a `for` with an `if`");
        }
        let mut inner = &parts[0];
        while let (Rev, Value::Group(Form::Iterator(Map), mapped)) = (adaptor, inner) {
            inner = &mapped[0];
        }
        if matches!(adaptor, Rev | StepBy | Skip) && involves(inner, |adaptor| adaptor == Map) {
            return self.refuse("in device code this must come before `map`; move it");
        }
        if matches!(adaptor, StepBy | Chunks | ChunksExact | Windows) {
            let size = self.scalar(parts[1].clone())?;
            let positive = self.is(size, CompareOp::Ne, 0);
            self.assert(positive, "a step or a chunk's size is zero");
        }
        Ok(adaptor.of(parts))
    }

    /// Runs `body` for each item. A break to `label` ends it.
    pub(super) fn each(
        &mut self,
        iterator: &Value,
        label: Label,
        unroll: bool,
        body: &mut Body,
    ) -> Flow<()> {
        let iterator = &self.ready(iterator)?;
        if !is_countable(iterator) {
            return self.each_uncounted(iterator, label, unroll, body);
        }
        if !unroll && let Some(counter) = self.counter(iterator)? {
            return self.counted_loop(label, counter, &mut |this, index| {
                body(this, Value::Scalar(index))
            });
        }
        let (Extent { count, .. }, location) = (self.extent(iterator)?, self.ir.location());
        let round = &mut |this: &mut Self, index| {
            this.ir.set_location(location);
            this.nth(iterator, index).and_then(|item| body(this, item))
        };
        if !unroll {
            let (start, step) = (self.ir.usize(0), self.ir.usize(1));
            return self.counted_loop(
                label,
                Counter {
                    start,
                    end: Some((CompareOp::Lt, count)),
                    step,
                    last: None,
                },
                round,
            );
        }
        let count = match self.ir.as_const(count) {
            Some(count) if count <= MAX_UNROLLED => count,
            Some(count) => return self.refuse(format!("this loop has {count} rounds, and at most {MAX_UNROLLED} can be unrolled; remove `#[unroll]`")),
            None => return self.refuse("this loop's bounds are known only when the kernel runs; use comptime values, or remove `#[unroll]`"),
        };
        let rounds = &mut |this: &mut Self| {
            for index in 0..count {
                let index = this.ir.usize(index);
                round(this, index)?;
            }
            Ok(Value::unit())
        };
        self.scope(label, rounds).map(drop)
    }

    /// Gives closures their variables, and arrays their memory, before the loop starts.
    fn ready(&mut self, iterator: &Value) -> Flow {
        let Value::Group(form @ Form::Iterator(_), parts) = iterator else {
            return Ok(iterator.clone());
        };
        let parts = parts.iter().map(|part| match part {
            Value::Group(Form::Closure(_), _) => self.callable(part.clone()).map(Value::Reference),
            Value::Reference(place @ Place::Value(_)) => self.borrow(place.clone(), false),
            _ => self.ready(part),
        });
        Ok(Value::Group(form.clone(), parts.gather()?))
    }

    fn each_uncounted(
        &mut self,
        iterator: &Value,
        label: Label,
        unroll: bool,
        body: &mut Body,
    ) -> Flow<()> {
        let Value::Group(Form::Iterator(adaptor), parts) = iterator else {
            return self.mismatched();
        };
        let apply = |this: &mut Self, item: Value| {
            this.call_value(&parts[parts.len() - 1].clone().into(), vec![item])
        };
        let accepts = |this: &mut Self, item: &Value| {
            apply(this, item.clone().borrowed()).and_then(|verdict| this.scalar(verdict))
        };
        match adaptor {
            Adaptor::Map => self.each(&parts[0], label, unroll, &mut |this, item| {
                apply(this, item).and_then(|item| body(this, item))
            }),
            Adaptor::Copied => self.each(&parts[0], label, unroll, &mut |this, item| {
                this.copied(item).and_then(|item| body(this, item))
            }),
            Adaptor::Cloned => self.each(&parts[0], label, unroll, &mut |this, item| {
                let copy = this.copied(item)?;
                this.cloned(copy).and_then(|item| body(this, item))
            }),
            Adaptor::Filter => self.each(&parts[0], label, unroll, &mut |this, item| {
                let keep = accepts(this, &item)?;
                this.when(keep, &mut |this| body(this, item.clone()))
            }),
            Adaptor::Enumerate => {
                let zero = self.ir.usize(0);
                let counter = self.ir.variable_from(zero);
                self.each(&parts[0], label, unroll, &mut |this, item| {
                    let index = this.ir.get(counter);
                    let next = this.offset(BinaryOp::Add, index, 1);
                    this.ir.set(counter, next);
                    body(this, Value::tuple([Value::Scalar(index), item]))
                })
            }
            Adaptor::TakeWhile => self.each(&parts[0], label, unroll, &mut |this, item| {
                let keep = accepts(this, &item)?;
                let stop = this.ir.unary(UnaryOp::Not, keep);
                this.leave_if(stop, label).and_then(|()| body(this, item))
            }),
            Adaptor::Chain => {
                let halves = &mut |this: &mut Self| {
                    for half in parts.iter() {
                        let inner = this.fresh_label();
                        this.each(half, inner, unroll, body)?;
                    }
                    Ok(Value::unit())
                };
                self.scope(label, halves).map(drop)
            }
            _ => self.mismatched(),
        }
    }

    /// What one reference points to.
    pub(super) fn copied(&mut self, item: Value) -> Flow {
        let Value::Reference(place) = item else {
            return Ok(item);
        };
        self.read(&place)
    }

    /// A range, or one with a step, as a loop on its own numbers.
    fn counter(&mut self, iterator: &Value) -> Flow<Option<Counter>> {
        let (range, step) = match iterator {
            Value::Group(Form::Iterator(Adaptor::StepBy), parts) => {
                (&parts[0], self.scalar(parts[1].clone())?)
            }
            _ => (iterator, self.ir.usize(1)),
        };
        let Value::Group(Form::Range { inclusive }, ends) = range else {
            return Ok(None);
        };
        let start = self.scalar(ends[0].clone())?;
        let ty = self.ir.ty(start);
        let greatest = ty.mask() >> u32::from(ty.is_signed());
        let step_bound = self.upper_bound(step, u64::MAX);
        if step_bound > greatest {
            return Ok(None);
        }
        let mut step = self.ir.cast(step, ty);
        if matches!(ends[1], Value::Absent) {
            return Ok(Some(Counter {
                start,
                end: None,
                step,
                last: None,
            }));
        }
        let end = self.scalar(ends[1].clone())?;
        let highest = u128::from(self.upper_bound(end, greatest)) + u128::from(*inclusive);
        let (room, stride) = (u128::from(greatest) + 1, u128::from(step_bound));
        let mut may_wrap = highest + stride > room
            && u128::from(self.upper_bound(start, greatest)) + ENDLESS * stride > room;
        if may_wrap && ty.is_unsigned() && !inclusive && highest * 2 <= room {
            // Any step as long as the whole range ends it.
            (step, may_wrap) = (self.ir.binary(BinaryOp::Min, step, end), false);
        }
        let last = may_wrap.then(|| {
            let greatest = self.ir.constant(ty, greatest);
            self.ir.binary(BinaryOp::Sub, greatest, step)
        });
        let comparison = if *inclusive {
            CompareOp::Le
        } else {
            CompareOp::Lt
        };
        Ok(Some(Counter {
            start,
            end: Some((comparison, end)),
            step,
            last,
        }))
    }

    /// A number that `value` does not exceed, given the `greatest` of its type.
    fn upper_bound(&self, value: Id, greatest: u64) -> u64 {
        match self.ir.as_const(value) {
            // Only a negative number has more bits.
            Some(bits) => {
                if bits > greatest {
                    0
                } else {
                    bits
                }
            }
            None if self.fits_i64.contains(&value) => greatest.min(i64::MAX as u64),
            None => greatest,
        }
    }

    /// `a - b`, or 0 if that is less.
    pub(super) fn excess(&mut self, a: Id, b: Id) -> Id {
        if self.ir.ty(a).is_unsigned() && self.ir.as_const(b) == Some(0) {
            return a;
        }
        let larger = self.ir.binary(BinaryOp::Max, a, b);
        self.ir.binary(BinaryOp::Sub, larger, b)
    }

    fn extent_of_count(&mut self, count: Id) -> Extent {
        let one = self.ir.usize(1);
        Extent {
            count,
            last: self.excess(count, one),
        }
    }

    fn extent_of_last(&mut self, any: Id, last: Id) -> Extent {
        let (one, zero) = (self.ir.usize(1), self.ir.usize(0));
        let next = self.ir.binary(BinaryOp::Add, last, one);
        let count = self.ir.binary(BinaryOp::Max, next, last);
        Extent {
            count: self.ir.select(any, count, zero),
            last,
        }
    }

    fn extent(&mut self, iterator: &Value) -> Flow<Extent> {
        let (adaptor, parts) = match iterator {
            Value::Group(Form::Iterator(adaptor), parts) => (*adaptor, parts),
            Value::Group(Form::Range { .. }, ends) if matches!(ends[1], Value::Absent) => {
                let endless = self.ir.usize(u64::MAX);
                return Ok(Extent {
                    count: endless,
                    last: endless,
                });
            }
            Value::Group(Form::Range { inclusive }, ends) => {
                let (start, end) = (self.scalar(ends[0].clone())?, self.scalar(ends[1].clone())?);
                let (distance, any) = (
                    self.excess(end, start),
                    self.ir.compare(CompareOp::Le, start, end),
                );
                let distance = self
                    .ir
                    .cast(distance, super::methods::unsigned(self.ir.ty(distance)));
                let distance = self.ir.cast(distance, ir::Ty::Usize);
                return Ok(if *inclusive {
                    self.extent_of_last(any, distance)
                } else {
                    self.extent_of_count(distance)
                });
            }
            _ => return self.mismatched(),
        };
        let inner = match &parts[0] {
            Value::Reference(sequence) => {
                let length = self
                    .sequence(sequence.clone())
                    .and_then(|sequence| self.length(&sequence))?;
                self.extent_of_count(length)
            }
            inner => self.extent(inner)?,
        };
        let argument = match (adaptor, parts.get(1)) {
            (Adaptor::Zip, Some(other)) => self.extent(other)?,
            (_, Some(&Value::Scalar(count))) => self.extent_of_count(count),
            _ => return Ok(inner),
        };
        Ok(match adaptor {
            Adaptor::StepBy | Adaptor::Chunks => {
                let (any, last) = (
                    self.is(inner.count, CompareOp::Ne, 0),
                    self.ir.binary(BinaryOp::Div, inner.last, argument.count),
                );
                self.extent_of_last(any, last)
            }
            Adaptor::ChunksExact => {
                let count = self.ir.binary(BinaryOp::Div, inner.count, argument.count);
                self.extent_of_count(count)
            }
            Adaptor::Windows => {
                let count = self.excess(inner.count, argument.last);
                self.extent_of_count(count)
            }
            Adaptor::Skip => Extent {
                count: self.excess(inner.count, argument.count),
                last: self.excess(inner.last, argument.count),
            },
            _ => Extent {
                count: self.ir.binary(BinaryOp::Min, inner.count, argument.count),
                last: self.ir.binary(BinaryOp::Min, inner.last, argument.last),
            },
        })
    }

    /// The item with this number, which is below the iterator's count.
    fn nth(&mut self, iterator: &Value, index: Id) -> Flow {
        let (adaptor, parts) = match iterator {
            Value::Group(Form::Iterator(adaptor), parts) => (*adaptor, parts),
            Value::Group(Form::Range { .. }, ends) => {
                let start = self.scalar(ends[0].clone())?;
                let distance = self.ir.cast(index, self.ir.ty(start));
                return Ok(Value::Scalar(self.ir.binary(
                    BinaryOp::Add,
                    start,
                    distance,
                )));
            }
            _ => return self.mismatched(),
        };
        match (adaptor, &parts[0], parts.get(1)) {
            (Adaptor::Items, Value::Reference(sequence), _) => {
                let sequence = self.sequence(sequence.clone())?;
                self.item_at(&sequence, index).map(Value::Reference)
            }
            (_, Value::Reference(sequence), Some(&Value::Scalar(size))) => {
                self.chunk(adaptor, sequence, size, index)
            }
            (Adaptor::Copied, inner, _) => {
                self.nth(inner, index).and_then(|item| self.copied(item))
            }
            (Adaptor::Cloned, inner, _) => {
                let copy = self.nth(inner, index).and_then(|item| self.copied(item))?;
                self.cloned(copy)
            }
            (Adaptor::Take, inner, _) => self.nth(inner, index),
            (Adaptor::Enumerate, inner, _) => Ok(Value::tuple([
                Value::Scalar(index),
                self.nth(inner, index)?,
            ])),
            (Adaptor::Zip, inner, Some(other)) => Ok(Value::tuple([
                self.nth(inner, index)?,
                self.nth(other, index)?,
            ])),
            (Adaptor::Map, inner, Some(function)) => self
                .nth(inner, index)
                .and_then(|item| self.call_value(&function.clone().into(), vec![item])),
            (Adaptor::Rev, inner, _) => {
                let last = self.extent(inner)?.last;
                let index = self.ir.binary(BinaryOp::Sub, last, index);
                self.nth(inner, index)
            }
            (Adaptor::StepBy | Adaptor::Skip, inner, Some(&Value::Scalar(amount))) => {
                let index = self.ir.binary(
                    if adaptor == Adaptor::Skip {
                        BinaryOp::Add
                    } else {
                        BinaryOp::Mul
                    },
                    index,
                    amount,
                );
                self.nth(inner, index)
            }
            _ => self.mismatched(),
        }
    }

    fn chunk(&mut self, adaptor: Adaptor, sequence: &Place, mut size: Id, index: Id) -> Flow {
        let sequence = self.sequence(sequence.clone())?;
        let start = if adaptor == Adaptor::Windows {
            index
        } else {
            self.ir.binary(BinaryOp::Mul, index, size)
        };
        if adaptor == Adaptor::Chunks {
            let length = self.length(&sequence)?;
            let left = self.ir.binary(BinaryOp::Sub, length, start);
            size = self.ir.binary(BinaryOp::Min, size, left);
        }
        self.window(&sequence, start, size).map(Value::Reference)
    }
}
