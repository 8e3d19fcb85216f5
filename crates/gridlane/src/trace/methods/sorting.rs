//! Sorts a slice, and searches a sorted one.

use gridlane_ir::{BinaryOp, CompareOp, UnaryOp};

use super::ordering::{By, Relation};
use crate::language::device_type::RESULT;
use crate::trace::place::Place;
use crate::trace::ty::TAG;
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Id, Tracer};

/// Up to this comptime length every index is a constant, so that an array can stay in registers.
const MAX_NETWORK: u64 = 12;

/// Up to this length the standard library keeps equal items in order, though it does not promise to.
const MAX_STABLE: u64 = 20;

/// Whether the first item goes before the second.
type Precedes<'a> = dyn FnMut(&mut Tracer, &Place, &Place) -> Flow<Id> + 'a;

impl Tracer {
    /// `sort_unstable`, `sort_unstable_by` and `sort_unstable_by_key`.
    pub(super) fn sort(
        &mut self,
        name: &str,
        sequence: &Place,
        length: Id,
        function: Option<&Value>,
    ) -> Flow<()> {
        let function = function.map(|it| self.callable(it.clone())).transpose()?;
        let precedes = &mut |this: &mut Self, first: &Place, second: &Place| {
            let [left, right] = [first, second].map(|item| Value::Reference(item.clone()));
            let relation = match &function {
                None => this.relate(first, second, By::Ord)?,
                Some(key) if name.ends_with("_key") => {
                    let (left, right) = (
                        this.call_value(key, vec![left])?,
                        this.call_value(key, vec![right])?,
                    );
                    this.relate(&left.into(), &right.into(), By::Ord)?
                }
                Some(compare) => this.relate_by(compare, vec![left, right])?,
            };
            Ok(relation.less)
        };
        let Some(length) = self.ir.as_const(length).filter(|&it| it <= MAX_NETWORK) else {
            return self.shell_sort(sequence, length, precedes);
        };
        for index in (1..length).flat_map(|last| (1..=last).rev()) {
            let (before, index) = (self.ir.usize(index - 1), self.ir.usize(index));
            let (before, item) = (
                self.item_at(sequence, before)?,
                self.item_at(sequence, index)?,
            );
            let descends = precedes(self, &item, &before)?;
            self.when(descends, &mut |this| this.exchange(&before, &item))?;
        }
        Ok(())
    }

    /// Insertion sorts over items that are ever closer together. It needs no stack and no memory.
    fn shell_sort(&mut self, sequence: &Place, length: Id, precedes: &mut Precedes) -> Flow<()> {
        let (one, is_long) = (self.ir.usize(1), self.is(length, CompareOp::Gt, MAX_STABLE));
        let quarter = self.offset(BinaryOp::Shr, length, 2);
        let first_gap = self.ir.select(is_long, quarter, one);
        let (gaps, label) = (self.ir.variable_from(first_gap), self.fresh_label());
        let pass = &mut |this: &mut Self| {
            let gap = this.ir.get(gaps);
            let count = this.excess(length, gap);
            this.count_to(count, &mut |this, index| {
                let start = this.ir.binary(BinaryOp::Add, index, gap);
                this.sink(sequence, start, gap, precedes)
            })?;
            let is_last = this.is(gap, CompareOp::Eq, 1);
            this.leave_if(is_last, label)?;
            // An odd gap of about 3/8 of the last, so that passes do not keep to the same items.
            let (quarter, eighth) = (
                this.offset(BinaryOp::Shr, gap, 2),
                this.offset(BinaryOp::Shr, gap, 3),
            );
            let next = this.ir.binary(BinaryOp::Add, quarter, eighth);
            let next = this.offset(BinaryOp::Or, next, 1);
            this.ir.set(gaps, next);
            Ok(())
        };
        self.repeating(label, pass).map(drop)
    }

    /// Moves the item at `start` down by `gap` at a time, until the one before it is not greater.
    fn sink(&mut self, sequence: &Place, start: Id, gap: Id, precedes: &mut Precedes) -> Flow<()> {
        let (position, label) = (self.ir.variable_from(start), self.fresh_label());
        let round = &mut |this: &mut Self| {
            let index = this.ir.get(position);
            let is_first = this.ir.compare(CompareOp::Lt, index, gap);
            this.leave_if(is_first, label)?;
            let earlier = this.ir.binary(BinaryOp::Sub, index, gap);
            let (before, item) = (
                this.item_at(sequence, earlier)?,
                this.item_at(sequence, index)?,
            );
            let descends = precedes(this, &item, &before)?;
            let is_settled = this.ir.unary(UnaryOp::Not, descends);
            this.leave_if(is_settled, label)?;
            this.ir.set(position, earlier);
            this.exchange(&before, &item)
        };
        self.repeating(label, round).map(drop)
    }

    /// `partition_point`, and `binary_search` with its `_by` and `_by_key` forms.
    pub(super) fn bisect(
        &mut self,
        name: &str,
        sequence: &Place,
        length: Id,
        arguments: &[Value],
    ) -> Flow {
        let Some(last) = arguments.last() else {
            return self.mismatched();
        };
        let function = match name {
            "binary_search" => last.clone().into(),
            _ => self.callable(last.clone())?,
        };
        let wanted = Place::from(arguments[0].clone());
        let probe = &mut |this: &mut Self, index| {
            let item = this.item_at(sequence, index)?;
            let borrowed = vec![Value::Reference(item.clone())];
            match name {
                "binary_search" => this.relate(&item, &wanted, By::Ord),
                "binary_search_by" => this.relate_by(&function, borrowed),
                "binary_search_by_key" => {
                    let key = this.call_value(&function, borrowed)?;
                    this.relate(&key.into(), &wanted, By::Ord)
                }
                _ => {
                    let less = this
                        .call_value(&function, borrowed)
                        .and_then(|it| this.scalar(it))?;
                    let (equal, greater) = (this.ir.bool(false), this.ir.unary(UnaryOp::Not, less));
                    Ok(Relation {
                        less,
                        equal,
                        greater,
                    })
                }
            }
        };
        let (zero, no, any) = (
            self.ir.usize(0),
            self.ir.bool(false),
            self.is(length, CompareOp::Ne, 0),
        );
        let [low, size, found] = [zero, length, no].map(|it| self.ir.variable_from(it));
        // The answer stays within `size` items of `low`. The rounds depend on the length alone, so
        // units do not part ways.
        self.when(any, &mut |this| {
            let label = this.fresh_label();
            this.repeating(label, &mut |this| {
                let (start, count) = (this.ir.get(low), this.ir.get(size));
                let is_one = this.is(count, CompareOp::Le, 1);
                this.leave_if(is_one, label)?;
                let half = this.offset(BinaryOp::Shr, count, 1);
                let middle = this.ir.binary(BinaryOp::Add, start, half);
                let is_beyond = probe(this, middle)?.greater;
                let (start, count) = (
                    this.ir.select(is_beyond, start, middle),
                    this.ir.binary(BinaryOp::Sub, count, half),
                );
                this.ir.set(low, start);
                this.ir.set(size, count);
                Ok(())
            })?;
            let index = this.ir.get(low);
            let (relation, next) = (probe(this, index)?, this.offset(BinaryOp::Add, index, 1));
            let index = this.ir.select(relation.less, next, index);
            this.ir.set(low, index);
            this.ir.set(found, relation.equal);
            Ok(())
        })?;
        let (index, found) = (Value::Scalar(self.ir.get(low)), self.ir.get(found));
        if name == "partition_point" {
            return Ok(index);
        }
        let missing = self.ir.unary(UnaryOp::Not, found);
        let tag = Value::Scalar(self.ir.cast(missing, TAG));
        Ok(Value::Group(
            Form::Shaped(RESULT),
            [tag, index.clone(), index].into(),
        ))
    }
}
