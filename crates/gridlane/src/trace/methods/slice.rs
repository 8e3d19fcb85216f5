//! The methods of slices, arrays and tensors.

use gridlane_ir::{BinaryOp, CompareOp, FaultKind};

use crate::language::device_type::RESULT;
use crate::trace::gather::Gather;
use crate::trace::iterate::Adaptor;
use crate::trace::place::Place;
use crate::trace::ty::TAG;
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Id, Tracer};

impl Tracer {
    pub(super) fn slice_method(&mut self, name: &str, place: Place, arguments: &[Value]) -> Flow {
        if let Some((Form::Tensor, _)) = place.form()
            && matches!(name, "rank" | "shape" | "stride")
        {
            let axes = self.part(&place, if name == "stride" { 2 } else { 1 })?;
            return match arguments {
                [axis] => self
                    .index(axes, axis.clone())
                    .and_then(|number| self.read(&number)),
                _ => self.length(&axes).map(Value::Scalar),
            };
        }
        let sequence = self.sequence(place)?;
        let (length, whole) = (self.length(&sequence)?, Value::Reference(sequence.clone()));
        let (zero, one) = (self.ir.usize(0), self.ir.usize(1));
        match (name.trim_end_matches("_mut"), arguments) {
            ("len", []) => Ok(Value::Scalar(length)),
            ("is_empty", []) => Ok(Value::Scalar(self.is(length, CompareOp::Eq, 0))),
            ("as_slice" | "as_mut_slice", []) => Ok(whole),
            ("iter", []) => self.iterator(whole),
            ("chunks", [size]) => self.adapt(Adaptor::Chunks, vec![whole, size.clone()]),
            ("chunks_exact", [size]) => self.adapt(Adaptor::ChunksExact, vec![whole, size.clone()]),
            ("windows", [size]) => self.adapt(Adaptor::Windows, vec![whole, size.clone()]),
            ("get", &[Value::Scalar(index)]) => self.get(&sequence, index, length),
            ("get", _) => self.refuse("in device code `get` takes one index; test the range with `if`, and slice with `[start..end]`"),
            ("first", []) => self.get(&sequence, zero, length),
            ("last", []) => {
                let last = self.excess(length, one);
                self.get(&sequence, last, length)
            }
            ("split_at", &[Value::Scalar(middle)]) => {
                let fits = self.ir.compare(CompareOp::Le, middle, length);
                let first = self.ir.check_count();
                self.ir.require(fits, FaultKind::RangeEndOutOfRange, Some([middle, length]));
                self.name_indexed(first, &sequence, "");
                let rest = self.ir.binary(BinaryOp::Sub, length, middle);
                Ok(Value::tuple([self.window(&sequence, zero, middle)?, self.window(&sequence, middle, rest)?].map(Value::Reference)))
            }
            ("contains", [wanted]) => {
                let (no, wanted) = (self.ir.bool(false), Place::from(wanted.clone()));
                let found = self.ir.variable_from(no);
                self.count_to(length, &mut |this, index| {
                    let (item, before) = (this.item_at(&sequence, index)?, this.ir.get(found));
                    let now = this.equal(&item, &wanted, false).map(|equal| this.ir.binary(BinaryOp::Or, before, equal))?;
                    this.ir.set(found, now);
                    Ok(())
                })?;
                Ok(Value::Scalar(self.ir.get(found)))
            }
            ("partition_point" | "binary_search" | "binary_search_by" | "binary_search_by_key", _) => self.bisect(name, &sequence, length, arguments),
            ("map", [function]) => {
                let (function, count) = (self.callable(function.clone())?, sequence.form().and_then(|(_, count)| count));
                let items = (0..count.unwrap_or(0) as u64).map(|index| {
                    let index = self.ir.usize(index);
                    let item = self.item_at(&sequence, index).and_then(|item| self.read(&item))?;
                    self.call_value(&function, vec![item])
                });
                items.gather::<Vec<_>>().map(Value::array)
            }
            _ => self.change_slice(name, &sequence, length, arguments).map(|()| Value::unit()),
        }
    }

    fn change_slice(
        &mut self,
        name: &str,
        sequence: &Place,
        length: Id,
        arguments: &[Value],
    ) -> Flow<()> {
        match (name, arguments) {
            ("fill", [item]) => self
                .cloned(item.clone())
                .and_then(|item| self.fill(sequence, &item)),
            ("sort_unstable" | "sort_unstable_by" | "sort_unstable_by_key", _) => {
                self.sort(name, sequence, length, arguments.first())
            }
            ("swap", [first, second]) => {
                let (first, second) = (
                    self.index(sequence.clone(), first.clone())?,
                    self.index(sequence.clone(), second.clone())?,
                );
                self.exchange(&first, &second)
            }
            ("reverse", []) => {
                let half = self.offset(BinaryOp::Shr, length, 1);
                self.count_to(half, &mut |this, index| {
                    let beyond = this.ir.binary(BinaryOp::Sub, length, index);
                    let mirrored = this.offset(BinaryOp::Sub, beyond, 1);
                    let (first, second) = (
                        this.item_at(sequence, index)?,
                        this.item_at(sequence, mirrored)?,
                    );
                    this.exchange(&first, &second)
                })
            }
            ("copy_from_slice", [source]) => {
                let source = self.sequence(source.clone().into())?;
                let equal = self
                    .length(&source)
                    .map(|other| self.ir.compare(CompareOp::Eq, length, other))?;
                self.assert(
                    equal,
                    "`copy_from_slice` was given a slice of another length",
                );
                self.copy(sequence, &source)
            }
            _ => self.no_method(name),
        }
    }

    /// `try_from` and `try_into`, from a slice to an array or a reference to one.
    pub(in crate::trace) fn as_array(
        &mut self,
        length: usize,
        borrowed: bool,
        arguments: Vec<Value>,
    ) -> Flow {
        let [slice] = &arguments[..] else {
            return self.mismatched();
        };
        let sequence = self.sequence(slice.clone().into())?;
        let (zero, wanted, given) = (
            self.ir.usize(0),
            self.ir.usize(length as u64),
            self.length(&sequence)?,
        );
        let differs = self.ir.compare(CompareOp::Ne, given, wanted);
        // The items may be read only if there are enough of them.
        let array = if self.ir.as_const(differs) == Some(1) {
            Value::Absent
        } else if borrowed {
            Value::Reference(self.window(&sequence, zero, wanted)?)
        } else {
            self.branch(differs, &mut |this, differs| match differs {
                true => Ok(Value::Absent),
                false => this
                    .window(&sequence, zero, wanted)
                    .and_then(|array| this.read(&array)),
            })?
        };
        let tag = Value::Scalar(self.ir.cast(differs, TAG));
        Ok(Value::Group(
            Form::Shaped(RESULT),
            [tag, array, Value::unit()].into(),
        ))
    }

    fn get(&mut self, sequence: &Place, index: Id, length: Id) -> Flow {
        let (inside, item) = (
            self.ir.compare(CompareOp::Lt, index, length),
            self.item_at(sequence, index)?,
        );
        Ok(self.option(inside, Value::Reference(item)))
    }
}
