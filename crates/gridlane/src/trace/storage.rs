//! Making, reading and writing places.

use std::cell::RefCell;
use std::rc::Rc;

use gridlane_ir::{self as ir, CompareOp, FragmentOp};
use gridlane_syntax::Label;

use super::gather::Gather;
use super::place::{Array, Leaf, Place};
use super::ty::{TAG, Ty};
use super::value::{Form, Value};
use super::{Flow, Id, Stop, Tracer};

/// An array of up to this many numbers is copied one by one, which lets it live in registers.
pub(super) const MAX_EXPANDED: usize = 256;
/// The longest array of references or closures.
const MAX_HANDLES: usize = 4096;

/// A variable that takes its shape from what is written to it.
pub(super) struct Cell {
    depth: ir::Depth,
    /// The loops that were open when it was made.
    loops: usize,
    /// The outermost later loop in which it was last read. If a new kind of value is written further
    /// down that loop, it must be traced again.
    read_in: Option<Label>,
    held: Held,
    /// For a closure's copy of a reference: the variable that gets every write too.
    original: Option<Place>,
}

enum Held {
    Nothing,
    Data(Place),
    /// Each thing that it has pointed to, and the variable that numbers the current one.
    Handles(ir::Variable, Vec<Handle>),
}

/// A reference, with variables for those of its parts that can change at run time.
#[derive(Clone)]
struct Handle {
    value: Value,
    variables: Vec<ir::Variable>,
}

impl Cell {
    pub(super) fn data(&self) -> Option<Place> {
        if let Held::Data(place) = &self.held {
            Some(place.clone())
        } else {
            None
        }
    }

    /// The reference or `Shared` that it was first given.
    pub(super) fn first_handle(&self) -> Option<Value> {
        match &self.held {
            Held::Handles(_, handles) => Some(handles.first()?.value.clone()),
            _ => None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self.held, Held::Nothing)
    }
}

impl Tracer {
    /// A variable in the current region.
    pub(super) fn cell(&self) -> Place {
        new_cell(self.ir.depth(), self.loops.len())
    }

    /// A mutable variable that starts as `value`.
    pub(super) fn own(&mut self, value: Value) -> Flow<Place> {
        if let Value::Group(Form::Closure(code), captures) = &value {
            let parts = captures
                .iter()
                .zip(&code.changes)
                .map(|(capture, &changes)| {
                    if changes {
                        self.own(capture.clone())
                    } else {
                        Ok(capture.clone().into())
                    }
                });
            return Ok(Place::Group(Form::Closure(code.clone()), parts.gather()?));
        }
        let place = self.allocate(&value, self.ir.depth(), self.loops.len());
        self.write(&place, value)?;
        Ok(place)
    }

    /// An immutable variable. Its arrays go to memory once, here, in case a loop indexes them.
    pub(super) fn keep(&mut self, value: Value) -> Place {
        if let Value::Group(form @ (Form::Tuple | Form::Shaped(_)), parts) = &value {
            let kept: Rc<[_]> = parts.iter().map(|part| self.keep(part.clone())).collect();
            if !kept.iter().all(|part| matches!(part, Place::Value(_))) {
                return Place::Group(form.clone(), kept);
            }
        }
        let is_stored = matches!(value, Value::Group(Form::Array, _)) && !self.is_constant(&value);
        let place = Place::from(value);
        if is_stored {
            self.in_memory(&place).unwrap_or(place)
        } else {
            place
        }
    }

    /// `&place` or `&mut place`.
    pub(super) fn borrow(&mut self, place: Place, mutable: bool) -> Flow {
        Ok(Value::Reference(match place {
            Place::Value(value) => self.keep((*value).clone()),
            _ if mutable => place,
            _ => self.frozen(&place)?,
        }))
    }

    /// The place, with the references in it fixed as they are now. A coercion may look through one
    /// unseen, and Rust then lets the variable that held it change.
    pub(super) fn frozen(&mut self, place: &Place) -> Flow<Place> {
        Ok(match place {
            Place::Cell(cell) => {
                let data = cell.borrow().data();
                match data {
                    Some(data) => self.frozen(&data)?,
                    None => self.read(place)?.into(),
                }
            }
            Place::Group(form, parts) => {
                let parts = parts.iter().map(|part| self.frozen(part));
                Place::Group(form.clone(), parts.gather()?)
            }
            Place::Choice(condition, both) => {
                let (then, otherwise) = (self.frozen(&both[0])?, self.frozen(&both[1])?);
                self.choice(*condition, then, otherwise)
            }
            _ => place.clone(),
        })
    }

    /// Gives a closure copies of the references in the fields of what it borrows. Rust captures what
    /// `cursor.rest` points to, and lets the field change while the closure lives.
    pub(super) fn with_own_references(&mut self, closure: Value) -> Flow {
        let Value::Group(form @ Form::Closure(code), captures) = &closure else {
            return self.mismatched();
        };
        let captures = captures.iter().zip(&code.closure.captures);
        let captures = captures.map(|(capture, local)| match capture {
            Value::Reference(place)
                if !code.closure.moves && !code.closure.assigned.contains(local) =>
            {
                self.mirrored(place).map(Value::Reference)
            }
            _ => Ok(capture.clone()),
        });
        Ok(Value::Group(form.clone(), captures.gather()?))
    }

    /// The place, with a copy of each reference in it. Writing to a copy also writes the original.
    fn mirrored(&mut self, place: &Place) -> Flow<Place> {
        Ok(match place {
            Place::Cell(cell) if !place.is_absent() => {
                let (data, depth) = (cell.borrow().data(), cell.borrow().depth);
                if let Some(data) = data {
                    return self.mirrored(&data);
                }
                let copy = Rc::new(RefCell::new(Cell {
                    depth,
                    loops: self.loops.len(),
                    read_in: None,
                    held: Held::Nothing,
                    original: Some(place.clone()),
                }));
                let value = self.read(place)?;
                let value = self.with_mirrors(&value)?;
                self.write_cell(&copy, value)?;
                Place::Cell(copy)
            }
            Place::Group(form, parts) if form.is_captured_by_field() => {
                let parts = parts.iter().map(|part| self.mirrored(part));
                Place::Group(form.clone(), parts.gather()?)
            }
            Place::Choice(condition, both) => {
                let (then, otherwise) = (self.mirrored(&both[0])?, self.mirrored(&both[1])?);
                self.choice(*condition, then, otherwise)
            }
            Place::Value(value) => self.with_mirrors(value)?.into(),
            _ => place.clone(),
        })
    }

    /// The value, with what its references point to [mirrored](Self::mirrored).
    fn with_mirrors(&mut self, value: &Value) -> Flow {
        self.step()?;
        Ok(match value {
            Value::Reference(target) => Value::Reference(self.mirrored(target)?),
            Value::Group(form, parts) if form.is_captured_by_field() => {
                let parts = parts.iter().map(|part| self.with_mirrors(part));
                Value::Group(form.clone(), parts.gather()?)
            }
            _ => value.clone(),
        })
    }

    fn allocate(&mut self, value: &Value, depth: ir::Depth, loops: usize) -> Place {
        if matches!(value, Value::Group(Form::Array, _) | Value::Stored(_))
            && let Some(array) = self
                .type_of(value)
                .and_then(|ty| self.local_array(&ty, depth))
        {
            return array;
        }
        match value {
            Value::Scalar(id) => Place::Variable(self.ir.variable_at(depth, self.ir.ty(*id))),
            Value::Fragment(like) => {
                Place::Fragment(self.ir.fragment(self.ir.fragment_type(*like)))
            }
            Value::Group(form, parts) => Place::Group(
                form.clone(),
                parts
                    .iter()
                    .map(|part| self.allocate(part, depth, loops))
                    .collect(),
            ),
            _ => new_cell(depth, loops),
        }
    }

    /// `[item; length]`.
    pub(super) fn repeat(&mut self, item: Value, length: usize) -> Flow {
        let ty = self.type_of(&item).map(|ty| Ty::array(ty, length));
        let Some(ty) = ty.filter(|ty| ty.scalars() > MAX_EXPANDED) else {
            if length > MAX_HANDLES {
                return self.refuse(format!("an array of such items has at most {MAX_HANDLES} of them; store numbers instead"));
            }
            return Ok(Value::array(std::iter::repeat_n(item, length)));
        };
        let Some(Place::Array(array)) = self.local_array(&ty, self.ir.depth()) else {
            return self.mismatched();
        };
        self.fill(&Place::Array(array.clone()), &item)?;
        Ok(Value::Stored(array))
    }

    pub(super) fn fill(&mut self, sequence: &Place, item: &Value) -> Flow<()> {
        let length = self.length(sequence)?;
        self.count_to(length, &mut |this, index| {
            let target = this.item_at(sequence, index)?;
            this.write(&target, item.clone())
        })
    }

    /// Copies between sequences of one length.
    pub(super) fn copy(&mut self, target: &Place, source: &Place) -> Flow<()> {
        let length = self.length(target)?;
        self.count_to(length, &mut |this, index| {
            let (to, from) = (this.item_at(target, index)?, this.item_at(source, index)?);
            let item = this.read(&from)?;
            this.write(&to, item)
        })
    }

    pub(super) fn read(&mut self, place: &Place) -> Flow {
        match place {
            Place::Value(value) => Ok((**value).clone()),
            Place::Variable(variable) => Ok(Value::Scalar(self.ir.get(*variable))),
            Place::Fragment(from) => Ok(Value::Fragment(self.copy_of(*from))),
            Place::Memory(leaf) => Ok(Value::Scalar(self.ir.load(
                leaf.memory,
                leaf.index,
                leaf.ty,
            ))),
            Place::Group(form, parts) => Ok(Value::Group(
                form.clone(),
                parts.iter().map(|part| self.read(part)).gather()?,
            )),
            Place::Cell(cell) => self.read_cell(cell),
            Place::Array(array) => self.read_array(array),
            Place::Choice(condition, both) if is_register(place) => {
                let (then, otherwise) = (self.read(&both[0])?, self.read(&both[1])?);
                let (then, otherwise) = (self.scalar(then)?, self.scalar(otherwise)?);
                Ok(Value::Scalar(self.ir.select(*condition, then, otherwise)))
            }
            Place::Choice(condition, both) => self.branch(*condition, &mut |this, then| {
                this.read(&both[usize::from(!then)])
            }),
        }
    }

    fn read_array(&mut self, array: &Rc<Array>) -> Flow {
        let (source, Some(ty), Some(length)) =
            (Place::Array(array.clone()), array.ty(), array.declared)
        else {
            return self.unsupported("copy a whole slice");
        };
        if ty.scalars() > MAX_EXPANDED && array.form == Form::Array {
            let Some(Place::Array(copy)) = self.local_array(&ty, self.ir.depth()) else {
                return self.mismatched();
            };
            self.copy(&Place::Array(copy.clone()), &source)?;
            return Ok(Value::Stored(copy));
        }
        let items = (0..length as u64).map(|index| {
            self.step()?;
            let index = self.ir.usize(index);
            self.item_at(&source, index)
                .and_then(|item| self.read(&item))
        });
        Ok(Value::Group(array.form.clone(), items.gather()?))
    }

    fn read_cell(&mut self, cell: &RefCell<Cell>) -> Flow {
        let inner = self.loops.get(cell.borrow().loops).copied();
        cell.borrow_mut().read_in = inner;
        let (selector, handles) = match &cell.borrow().held {
            Held::Nothing => return Ok(Value::Absent),
            Held::Data(place) => return self.read(&place.clone()),
            Held::Handles(selector, handles) => (*selector, handles.clone()),
        };
        let mut chosen: Option<Value> = None;
        for (number, Handle { value, variables }) in handles.into_iter().enumerate() {
            let mut variables = variables.into_iter();
            let value = map_value(&value, &mut |id| {
                variables
                    .next()
                    .map_or(id, |variable| self.ir.get(variable))
            });
            let Some(earlier) = chosen.take() else {
                chosen = Some(value);
                continue;
            };
            let (current, number) = (self.ir.get(selector), self.ir.constant(TAG, number as u64));
            let is_this = self.ir.compare(CompareOp::Eq, current, number);
            chosen = Some(match (value, earlier) {
                (Value::Shared(then), Value::Shared(otherwise)) => Value::Shared(self.choice(is_this, then, otherwise)),
                (Value::Reference(then), Value::Reference(otherwise)) => {
                    let (then, otherwise) = self.equally_deep(then, otherwise)?;
                    Value::Reference(self.choice(is_this, then, otherwise))
                }
                _ => return self.refuse("a function or a comptime value cannot be chosen while the kernel runs; move its use into the branches"),
            });
        }
        Ok(chosen.unwrap_or(Value::Absent))
    }

    /// Undoes a coercion such as `&Shared<T>` to `&[T]` that only one of two references has had.
    fn equally_deep(&mut self, first: Place, second: Place) -> Flow<(Place, Place)> {
        Ok(match (self.follow(&first)?, self.follow(&second)?) {
            (Some(_), None) | (None, Some(_)) => (self.base(first)?, self.base(second)?),
            _ => (first, second),
        })
    }

    pub(super) fn write(&mut self, place: &Place, value: Value) -> Flow<()> {
        match (place, value) {
            // Memory gets zeros, since a later copy reads every field.
            (Place::Memory(leaf), Value::Absent) => {
                let zero = self.ir.constant(leaf.ty, 0);
                self.ir.store(leaf.memory, leaf.index, zero);
            }
            (Place::Group(_, parts), Value::Absent) => parts.iter().try_for_each(|part| self.write(part, Value::Absent))?,
            (Place::Array(_), Value::Absent) => self.fill(place, &Value::Absent)?,
            (Place::Value(_) | Place::Variable(_) | Place::Fragment(_) | Place::Cell(_), Value::Absent) => {}
            (Place::Cell(cell), value) => {
                let original = cell.borrow().original.clone();
                if let Some(original) = original {
                    self.write(&original, value.clone())?;
                }
                self.write_cell(cell, value)?;
            }
            (Place::Choice(condition, both), value) => {
                self.branch(*condition, &mut |this, then| this.write(&both[usize::from(!then)], value.clone()).map(|()| Value::unit()))?;
            }
            (Place::Variable(variable), Value::Scalar(id)) => self.ir.set(*variable, id),
            (&Place::Fragment(to), Value::Fragment(from)) => self.ir.on_fragments(FragmentOp::Copy { to, from }),
            (Place::Memory(leaf), Value::Scalar(id)) => self.ir.store(leaf.memory, leaf.index, id),
            (Place::Group(form, parts), Value::Group(other, values)) if *form == other && parts.len() == values.len() => {
                parts.iter().zip(&*values).try_for_each(|(part, value)| self.write(part, value.clone()))?;
            }
            (Place::Array(array), Value::Group(_, items)) if array.declared == Some(items.len()) => {
                for (index, item) in items.iter().enumerate() {
                    let index = self.ir.usize(index as u64);
                    self.item_at(place, index).and_then(|target| self.write(&target, item.clone()))?;
                }
            }
            (Place::Array(array), Value::Stored(source)) if array.declared == source.declared => self.copy(place, &Place::Array(source))?,
            // One side of a choice that holds nothing, and so is never taken.
            _ if place.is_absent() => return Err(Stop::Diverged),
            _ => return self.refuse("device code cannot change this while the kernel runs; put the new value in a `let` of its own"),
        }
        Ok(())
    }

    fn write_cell(&mut self, cell: &RefCell<Cell>, value: Value) -> Flow<()> {
        let Cell {
            depth,
            loops,
            read_in,
            ..
        } = *cell.borrow();
        let data = cell.borrow().data();
        if let Some(place) = data {
            return self.write(&place, value);
        }
        let value = self.settle(value);
        // Sides are held one by one, so that a loop which swaps two variables soon has them all.
        if let Value::Reference(Place::Choice(condition, both))
        | Value::Shared(Place::Choice(condition, both)) = &value
        {
            let handle = if matches!(value, Value::Shared(_)) {
                Value::Shared
            } else {
                Value::Reference
            };
            let side = &mut |this: &mut Self, then: bool| {
                this.write_cell(cell, handle(both[usize::from(!then)].clone()))
                    .map(|()| Value::unit())
            };
            return self.branch(*condition, side).map(drop);
        }
        let known = match &cell.borrow().held {
            Held::Handles(_, handles) => handles
                .iter()
                .position(|handle| same_value(&handle.value, &value)),
            _ => None,
        };
        if known.is_none() {
            self.stale
                .extend(read_in.filter(|read_in| self.loops.contains(read_in)));
        }
        if matches!(
            value,
            Value::Scalar(_) | Value::Group(..) | Value::Stored(_) | Value::Fragment(_)
        ) {
            if !cell.borrow().is_empty() {
                return self.unsupported("mix values and references in one variable");
            }
            let place = self.allocate(&value, depth, loops);
            cell.borrow_mut().held = Held::Data(place.clone());
            return self.write(&place, value);
        }
        let mut parts = Vec::new();
        map_value(&value, &mut |id| *parts.push_mut(id));
        let held = &mut cell.borrow_mut().held;
        if matches!(held, Held::Nothing) {
            *held = Held::Handles(self.ir.variable_at(depth, TAG), Vec::new());
        }
        let Held::Handles(selector, handles) = held else {
            return self.mismatched();
        };
        let number = known.unwrap_or_else(|| {
            let variables = parts
                .iter()
                .map(|&id| self.ir.variable_at(depth, self.ir.ty(id)))
                .collect();
            handles.push(Handle { value, variables });
            handles.len() - 1
        });
        handles[number]
            .variables
            .iter()
            .zip(parts)
            .for_each(|(&variable, id)| self.ir.set(variable, id));
        let number = self.ir.constant(TAG, number as u64);
        self.ir.set(*selector, number);
        Ok(())
    }

    /// Gives a reference to an array the form that its sub-slices will have.
    fn settle(&mut self, value: Value) -> Value {
        let Value::Reference(place @ Place::Value(referent)) = &value else {
            return value;
        };
        match &**referent {
            Value::Stored(array) => Value::Reference(Place::Array(array.clone())),
            Value::Shared(array) => Value::Reference(array.clone()),
            constant if self.is_constant(constant) => {
                self.in_memory(place).map_or(value, Value::Reference)
            }
            _ => value,
        }
    }
}

fn new_cell(depth: ir::Depth, loops: usize) -> Place {
    Place::Cell(Rc::new(RefCell::new(Cell {
        depth,
        loops,
        read_in: None,
        held: Held::Nothing,
        original: None,
    })))
}

/// Whether it is one number that can be read even if it is not wanted.
fn is_register(place: &Place) -> bool {
    match place {
        Place::Variable(_) => true,
        Place::Value(value) => matches!(**value, Value::Scalar(_)),
        Place::Choice(_, both) => both.iter().all(is_register),
        _ => false,
    }
}

/// Replaces the run-time parts of a value, in a fixed order.
fn map_value(value: &Value, change: &mut dyn FnMut(Id) -> Id) -> Value {
    match value {
        Value::Scalar(id) => Value::Scalar(change(*id)),
        Value::Group(form, parts) => Value::Group(
            form.clone(),
            parts.iter().map(|part| map_value(part, change)).collect(),
        ),
        Value::Reference(place) => Value::Reference(map_place(place, change)),
        // A whole shared array is always in the same place.
        Value::Shared(place @ Place::Choice(..)) => Value::Shared(map_place(place, change)),
        other => other.clone(),
    }
}

fn map_place(place: &Place, change: &mut dyn FnMut(Id) -> Id) -> Place {
    match place {
        Place::Value(value) => map_value(value, change).into(),
        Place::Memory(leaf) => Place::Memory(Leaf {
            index: change(leaf.index),
            ..leaf.clone()
        }),
        Place::Group(form, parts) => Place::Group(
            form.clone(),
            parts.iter().map(|part| map_place(part, change)).collect(),
        ),
        Place::Array(array) => {
            let (length, first) = (
                change(array.length),
                array.first.map_leaves(&mut |leaf| Leaf {
                    index: change(leaf.index),
                    ..leaf.clone()
                }),
            );
            Place::Array(Rc::new(Array {
                form: array.form.clone(),
                first,
                length,
                declared: array.declared,
            }))
        }
        Place::Choice(condition, both) => Place::Choice(
            change(*condition),
            Rc::new(both.each_ref().map(|side| map_place(side, change))),
        ),
        Place::Variable(_) | Place::Fragment(_) | Place::Cell(_) => place.clone(),
    }
}

/// Whether two values differ only in what [`map_value`] visits.
fn same_value(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Scalar(_), Value::Scalar(_)) | (Value::Absent, Value::Absent) => true,
        (Value::Group(form, left), Value::Group(other, right)) => {
            form == other && pairwise(left, right, same_value)
        }
        (Value::Reference(left), Value::Reference(right))
        | (Value::Shared(left), Value::Shared(right)) => same_place(left, right),
        (Value::Stored(left), Value::Stored(right)) => Rc::ptr_eq(left, right),
        (Value::Fragment(left), Value::Fragment(right)) => left == right,
        (Value::Fixed(left), Value::Fixed(right)) => Rc::ptr_eq(left, right),
        _ => false,
    }
}

fn same_place(left: &Place, right: &Place) -> bool {
    match (left, right) {
        (Place::Value(left), Place::Value(right)) => same_value(left, right),
        (Place::Variable(left), Place::Variable(right)) => left == right,
        (Place::Fragment(left), Place::Fragment(right)) => left == right,
        (Place::Cell(left), Place::Cell(right)) => Rc::ptr_eq(left, right),
        (Place::Memory(left), Place::Memory(right)) => {
            (left.memory, left.ty, &left.strides) == (right.memory, right.ty, &right.strides)
        }
        (Place::Group(form, left), Place::Group(other, right)) => {
            form == other && pairwise(left, right, same_place)
        }
        (Place::Array(left), Place::Array(right)) => {
            left.form == right.form
                && left.declared == right.declared
                && same_place(&left.first, &right.first)
        }
        (Place::Choice(_, left), Place::Choice(_, right)) => {
            pairwise(&**left, &**right, same_place)
        }
        _ => false,
    }
}

fn pairwise<T>(left: &[T], right: &[T], same: fn(&T, &T) -> bool) -> bool {
    left.len() == right.len()
        && left
            .iter()
            .zip(right)
            .all(|(left, right)| same(left, right))
}
