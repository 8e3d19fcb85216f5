//! Where the numbers of an array lie in the IR's memories.
//!
//! A buffer has the host's layout. Any other array has one memory for each number in its items.

use std::rc::Rc;

use gridlane_ir as ir;

use super::place::{Array, Leaf, Place};
use super::ty::{Kind, Ty};
use super::value::{Form, Value};
use super::{Flow, Tracer};

/// Gives the memory for a number's type and count.
type Allocate<'a> = dyn FnMut(&mut Tracer, ir::Ty, u64) -> ir::Memory + 'a;

impl Tracer {
    pub(super) fn buffer(&mut self, memory: ir::Memory, item: &Ty) -> Flow<Place> {
        let Some(first) = self.in_buffer(memory, item, 0, &[item.bytes]) else {
            return self.refuse("a buffer's elements must have each field at a multiple of its size; reorder or pad them");
        };
        let length = self.ir.len(memory);
        self.fits_i64.insert(length);
        Ok(Place::Array(Rc::new(Array {
            form: Form::Array,
            first,
            length,
            declared: None,
        })))
    }

    fn in_buffer(
        &mut self,
        memory: ir::Memory,
        ty: &Ty,
        offset: usize,
        strides: &[usize],
    ) -> Option<Place> {
        Some(match &ty.kind {
            &Kind::Scalar(ty) => {
                let size = ty.bytes() as usize;
                let in_units =
                    |bytes: usize| bytes.is_multiple_of(size).then_some((bytes / size) as u64);
                let strides = strides
                    .iter()
                    .copied()
                    .map(in_units)
                    .collect::<Option<_>>()?;
                Place::Memory(Leaf {
                    memory,
                    ty,
                    index: self.ir.usize(in_units(offset)?),
                    strides,
                })
            }
            Kind::Record(form, parts) => {
                let parts = parts
                    .iter()
                    .map(|(at, part)| self.in_buffer(memory, part, offset + at, strides));
                Place::Group(form.clone(), parts.collect::<Option<_>>()?)
            }
            Kind::Array(form, item, length) => {
                let first =
                    self.in_buffer(memory, item, offset, &[strides, &[item.bytes]].concat())?;
                self.declared_array(form, first, *length)
            }
            Kind::List(_) | Kind::Reference(_) | Kind::Fragment(_) => return None,
        })
    }

    fn declared_array(&mut self, form: &Form, first: Place, length: usize) -> Place {
        let (length, declared) = (self.ir.usize(length as u64), Some(length));
        Place::Array(Rc::new(Array {
            form: form.clone(),
            first,
            length,
            declared,
        }))
    }

    /// Lays out a value inside arrays of these lengths; `None` if it is not plain data.
    fn spread(&mut self, ty: &Ty, lengths: &[u64], allocate: &mut Allocate) -> Option<Place> {
        let product = |lengths: &[u64]| lengths.iter().copied().fold(1, u64::saturating_mul);
        Some(match &ty.kind {
            &Kind::Scalar(ty) => {
                let strides = (1..=lengths.len())
                    .map(|inner| product(&lengths[inner..]))
                    .collect();
                Place::Memory(Leaf {
                    memory: allocate(self, ty, product(lengths)),
                    ty,
                    index: self.ir.usize(0),
                    strides,
                })
            }
            Kind::Record(form, parts) => {
                let parts = parts
                    .iter()
                    .map(|(_, part)| self.spread(part, lengths, allocate));
                Place::Group(form.clone(), parts.collect::<Option<_>>()?)
            }
            Kind::Array(form, item, length) => {
                let first = self.spread(item, &[lengths, &[*length as u64]].concat(), allocate)?;
                self.declared_array(form, first, *length)
            }
            Kind::List(_) | Kind::Reference(_) | Kind::Fragment(_) => return None,
        })
    }

    pub(super) fn shared(&mut self, item: Ty, length: usize) -> Flow {
        match self.spread(&Ty::array(item, length), &[], &mut |this, ty, count| {
            this.ir.shared("shared", ty, count)
        }) {
            Some(array) => Ok(Value::Shared(array)),
            None => self.refuse("shared memory cannot hold references or fragments; store indices or numbers instead"),
        }
    }

    /// An array of type `ty` for each unit, not yet written.
    pub(super) fn local_array(&mut self, ty: &Ty, depth: ir::Depth) -> Option<Place> {
        self.spread(ty, &[], &mut |this, ty, count| {
            this.ir.local_at(depth, "local", ty, count)
        })
    }

    /// A read-only copy in memory of an immutable array of plain data.
    pub(super) fn in_memory(&mut self, place: &Place) -> Option<Place> {
        let Place::Value(value) = place else {
            return None;
        };
        let ty = self
            .type_of(value)
            .filter(|_| matches!(**value, Value::Group(Form::Array, _)))?;
        if !self.is_constant(value) {
            let copy = self.local_array(&ty, self.ir.depth())?;
            return self.write(&copy, (**value).clone()).ok().map(|()| copy);
        }
        let mut columns = Vec::new();
        self.gather(value, 0, &mut columns);
        let mut columns = columns.into_iter();
        self.spread(&ty, &[], &mut |this, ty, _| {
            let entry = this.tables.entry((ty, columns.next().unwrap_or_default()));
            *entry.or_insert_with_key(|(_, contents)| this.ir.table("constants", ty, contents))
        })
    }

    /// Adds a constant's numbers to the columns from `column` on, and gives the next free one.
    fn gather(&self, value: &Value, column: usize, columns: &mut Vec<Vec<u64>>) -> usize {
        match value {
            Value::Scalar(id) => {
                if column == columns.len() {
                    columns.push(Vec::new());
                }
                columns[column].extend(self.ir.as_const(*id));
                column + 1
            }
            Value::Group(Form::Array | Form::Vector, items) => items
                .iter()
                .fold(column, |_, item| self.gather(item, column, columns)),
            Value::Group(_, parts) => parts
                .iter()
                .fold(column, |next, part| self.gather(part, next, columns)),
            _ => column,
        }
    }
}
