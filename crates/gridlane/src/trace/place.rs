//! Places: what variables name and references point to, and the ways from one to another.

use std::cell::RefCell;
use std::rc::Rc;

use gridlane_ir::{self as ir, BinaryOp, CompareOp, FaultKind};

use super::gather::Gather;
use super::storage::Cell;
use super::ty::{Kind, Ty};
use super::value::{Form, Value};
use super::{Flow, Id, Stop, Tracer};

#[derive(Clone)]
pub(super) enum Place {
    /// An immutable variable or a temporary.
    Value(Rc<Value>),
    Variable(ir::Variable),
    /// A mutable fragment.
    Fragment(ir::Memory),
    Group(Form, Rc<[Place]>),
    /// A variable that holds a reference, or that has had no value yet.
    Cell(Rc<RefCell<Cell>>),
    Memory(Leaf),
    Array(Rc<Array>),
    /// The first place if the condition holds, else the second.
    Choice(Id, Rc<[Place; 2]>),
}

/// One number in memory.
#[derive(Clone)]
pub(super) struct Leaf {
    pub(super) memory: ir::Memory,
    pub(super) ty: ir::Ty,
    pub(super) index: Id,
    /// How far `index` moves for one item of each array around it, outermost first.
    pub(super) strides: Rc<[u64]>,
}

/// An array, a slice or a vector in memory.
pub(super) struct Array {
    pub(super) form: Form,
    /// Where its first item is, or would be.
    pub(super) first: Place,
    pub(super) length: Id,
    /// The length in its type, if it was declared as an array.
    pub(super) declared: Option<usize>,
}

impl From<Value> for Place {
    fn from(value: Value) -> Self {
        Self::Value(Rc::new(value))
    }
}

impl Array {
    pub(super) fn ty(&self) -> Option<Ty> {
        fn of(place: &Place) -> Option<Ty> {
            match place {
                Place::Memory(leaf) => Some(Ty::scalar(leaf.ty)),
                Place::Array(array) => array.ty(),
                Place::Group(form, parts) => {
                    let parts: Option<_> = parts.iter().map(|part| Some((0, of(part)?))).collect();
                    Some(Ty {
                        bytes: 0,
                        kind: Kind::Record(form.clone(), parts?),
                    })
                }
                _ => None,
            }
        }
        Some(Ty::repeated(
            self.form.clone(),
            of(&self.first)?,
            self.declared?,
        ))
    }
}

impl Place {
    /// What its parts make up, and how many it has, if it is a group or a declared array.
    pub(super) fn form(&self) -> Option<(Form, Option<usize>)> {
        match self {
            Self::Value(value) => match &**value {
                Value::Group(form, parts) => Some((form.clone(), Some(parts.len()))),
                Value::Stored(array) => Some((array.form.clone(), array.declared)),
                _ => None,
            },
            Self::Group(form, parts) => Some((form.clone(), Some(parts.len()))),
            Self::Array(array) => Some((array.form.clone(), array.declared)),
            Self::Choice(_, both) => match (both[0].form(), both[1].form()) {
                (Some((form, count)), Some((_, other))) => {
                    Some((form, count.filter(|_| count == other)))
                }
                (first, second) => first.or(second),
            },
            Self::Cell(cell) => cell.borrow().data()?.form(),
            Self::Variable(_) | Self::Fragment(_) | Self::Memory(_) => None,
        }
    }

    pub(super) fn is_sequence(&self) -> bool {
        matches!(self.form(), Some((Form::Array | Form::Tensor, _)))
    }

    pub(super) fn is_absent(&self) -> bool {
        match self {
            Self::Value(value) => matches!(**value, Value::Absent),
            Self::Cell(cell) => cell.borrow().is_empty(),
            _ => false,
        }
    }

    /// Rebuilds a place in memory with `change` applied to each of its numbers.
    pub(super) fn map_leaves(&self, change: &mut dyn FnMut(&Leaf) -> Leaf) -> Self {
        match self {
            Self::Memory(leaf) => Self::Memory(change(leaf)),
            Self::Group(form, parts) => Self::Group(
                form.clone(),
                parts.iter().map(|part| part.map_leaves(change)).collect(),
            ),
            Self::Array(array) => Self::Array(Rc::new(Array {
                form: array.form.clone(),
                first: array.first.map_leaves(change),
                ..**array
            })),
            other => other.clone(),
        }
    }
}

impl Tracer {
    pub(super) fn choice(&mut self, condition: Id, then: Place, otherwise: Place) -> Place {
        match self.ir.as_const(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None => Place::Choice(condition, Rc::new([then, otherwise])),
        }
    }

    fn on_both(
        &mut self,
        condition: Id,
        both: &[Place; 2],
        mut go: impl FnMut(&mut Self, &Place) -> Flow<Place>,
    ) -> Flow<Place> {
        let (then, otherwise) = (go(self, &both[0])?, go(self, &both[1])?);
        Ok(self.choice(condition, then, otherwise))
    }

    /// What the reference in `place` points to, if it holds one. Reads no memory.
    pub(super) fn follow(&mut self, place: &Place) -> Flow<Option<Place>> {
        let held = match place {
            Place::Value(value) => (**value).clone(),
            Place::Cell(cell) if cell.borrow().data().is_none() => self.read(place)?,
            Place::Choice(condition, both) => {
                return Ok(match (self.follow(&both[0])?, self.follow(&both[1])?) {
                    (Some(then), Some(otherwise)) => Some(self.choice(*condition, then, otherwise)),
                    (then, otherwise) => then.or(otherwise),
                });
            }
            _ => return Ok(None),
        };
        Ok(match held {
            Value::Reference(target) | Value::Shared(target) => Some(target),
            _ => None,
        })
    }

    /// The place behind any number of references.
    pub(super) fn base(&mut self, mut place: Place) -> Flow<Place> {
        while let Some(target) = self.follow(&place)? {
            place = target;
        }
        Ok(place)
    }

    /// A field of a group, by its position.
    pub(super) fn part(&mut self, place: &Place, index: usize) -> Flow<Place> {
        let found = match place {
            Place::Value(value) => match &**value {
                Value::Group(_, parts) => parts.get(index).cloned().map(Place::from),
                Value::Absent => Some(place.clone()),
                _ => None,
            },
            Place::Group(_, parts) => parts.get(index).cloned(),
            Place::Choice(condition, both) => {
                Some(self.on_both(*condition, both, |this, side| this.part(side, index))?)
            }
            Place::Cell(cell) => {
                let data = cell.borrow().data();
                data.map(|data| self.part(&data, index)).transpose()?
            }
            _ => None,
        };
        found.map_or_else(|| self.mismatched(), Ok)
    }

    pub(super) fn field(&mut self, place: Place, name: &str) -> Flow<Place> {
        let place = self.base(place)?;
        let index = match place.form() {
            Some((Form::Tuple, _)) => name.parse().ok(),
            Some((Form::Shaped(shape), _)) if !shape.is_enum => shape.variants[0]
                .fields
                .iter()
                .position(|field| *field == name),
            Some((Form::Range { .. }, _)) => {
                ["start", "end"].iter().position(|field| *field == name)
            }
            _ => None,
        };
        match index {
            Some(index) => self.part(&place, index),
            None => self.refuse(format!("device code cannot see the field `{name}`; add `#[derive(DeviceType)]` to its type, or read it in `comptime!`")),
        }
    }

    /// The array, slice or vector behind references, or a tensor's data.
    pub(super) fn sequence(&mut self, place: Place) -> Flow<Place> {
        let place = self.base(place)?;
        match (place.form(), &place) {
            (Some((Form::Tensor, _)), _) => self.part(&place, 0).and_then(|data| self.base(data)),
            (Some((Form::Array | Form::Vector, _)), Place::Cell(cell)) => Ok(cell.borrow().data().unwrap_or_else(|| place.clone())),
            (Some((Form::Array | Form::Vector, _)), Place::Value(value)) => Ok(match &**value {
                Value::Stored(array) => Place::Array(array.clone()),
                _ => place.clone(),
            }),
            (Some((Form::Array | Form::Vector, _)), Place::Choice(condition, both)) => {
                self.on_both(*condition, both, |this, side| this.sequence(side.clone()))
            }
            (Some((Form::Array | Form::Vector, _)), _) => Ok(place),
            _ if place.is_absent() => Err(Stop::Diverged),
            _ => self.refuse("device code can index only arrays, slices, vectors, tensors and shared memory; write a method, or use `comptime!`"),
        }
    }

    /// The length of what [`sequence`](Self::sequence) gave.
    pub(super) fn length(&mut self, sequence: &Place) -> Flow<Id> {
        match (sequence, sequence.form()) {
            (Place::Array(array), _) => Ok(array.length),
            (Place::Choice(condition, both), _) => {
                let (then, otherwise) = (self.length(&both[0])?, self.length(&both[1])?);
                Ok(self.ir.select(*condition, then, otherwise))
            }
            (_, Some((_, Some(length)))) => Ok(self.ir.usize(length as u64)),
            _ => self.mismatched(),
        }
    }

    /// An item, with no check.
    pub(super) fn item_at(&mut self, sequence: &Place, index: Id) -> Flow<Place> {
        match (sequence, sequence.form(), self.ir.as_const(index)) {
            (Place::Array(array), ..) => Ok(self.advance(&array.first, index, 1)),
            (Place::Choice(condition, both), ..) => {
                self.on_both(*condition, both, |this, side| this.item_at(side, index))
            }
            (_, Some((_, Some(0))), _) => Ok(Value::Absent.into()),
            // An index out of range is never used, so any item will do.
            (_, Some((_, Some(length))), Some(index)) => {
                self.part(sequence, (index as usize).min(length - 1))
            }
            (_, Some((form, Some(length))), None) => {
                if let Some(stored) = self.in_memory(sequence).filter(|_| form != Form::Vector) {
                    return self.item_at(&stored, index);
                }
                self.pick(sequence, 0..length, index)
            }
            _ => self.mismatched(),
        }
    }

    /// Chooses among parts that are not in memory.
    fn pick(&mut self, group: &Place, among: std::ops::Range<usize>, index: Id) -> Flow<Place> {
        if among.len() == 1 {
            return self.part(group, among.start);
        }
        let middle = among.start.midpoint(among.end);
        let (low, high) = (
            self.pick(group, among.start..middle, index)?,
            self.pick(group, middle..among.end, index)?,
        );
        let middle = self.ir.usize(middle as u64);
        let is_low = self.ir.compare(CompareOp::Lt, index, middle);
        Ok(self.choice(is_low, low, high))
    }

    /// Moves an array's first item on by `count`, and forgets `drop` of its strides.
    fn advance(&mut self, first: &Place, count: Id, drop: usize) -> Place {
        first.map_leaves(&mut |leaf| {
            let stride = self.ir.usize(leaf.strides[0]);
            let distance = self.ir.binary(BinaryOp::Mul, count, stride);
            let index = self.ir.binary(BinaryOp::Add, leaf.index, distance);
            Leaf {
                index,
                strides: leaf.strides[drop..].into(),
                ..*leaf
            }
        })
    }

    /// `length` items from `start` on, with no check.
    pub(super) fn window(&mut self, sequence: &Place, start: Id, length: Id) -> Flow<Place> {
        match sequence {
            Place::Array(array) => {
                let first = self.advance(&array.first, start, 0);
                let declared = self.ir.as_const(length).map(|length| length as usize);
                Ok(Place::Array(Rc::new(Array { form: Form::Array, first, length, declared })))
            }
            Place::Choice(condition, both) => self.on_both(*condition, both, |this, side| this.window(side, start, length)),
            _ => match (self.ir.as_const(start), self.ir.as_const(length), sequence.form()) {
                (Some(start), Some(length), Some((_, Some(whole)))) => {
                    let range = (start as usize..whole).take(length as usize);
                    let parts: Vec<_> = range.map(|index| self.part(sequence, index)).gather()?;
                    let group = Place::Group(Form::Array, parts.into());
                    if matches!(sequence, Place::Value(_)) { self.read(&group).map(Place::from) } else { Ok(group) }
                }
                (_, _, Some((_, Some(0)))) => Ok(sequence.clone()),
                _ => match self.in_memory(sequence) {
                    Some(stored) => self.window(&stored, start, length),
                    None => self.refuse("an array of references or closures can be sliced only at comptime bounds; index it instead"),
                },
            },
        }
    }

    /// `place[index]`, for a number, a range or a tensor's coordinates, with its checks.
    pub(super) fn index(&mut self, place: Place, index: Value) -> Flow<Place> {
        self.named_index(place, index, "")
    }

    /// As [`index`](Self::index). A fault names it as `written`, if it has no name of its own.
    pub(super) fn named_index(&mut self, place: Place, index: Value, written: &str) -> Flow<Place> {
        let (sequence, first) = (self.sequence(place.clone())?, self.ir.check_count());
        let item = self.checked_item(place, &sequence, index);
        self.name_indexed(first, &sequence, written);
        item
    }

    /// The index to use for an item of a sequence of this length. This is the bounds policy, for
    /// every way of making a kernel: as in Rust, an index out of range is a fault.
    fn in_bounds(&mut self, index: Id, length: Id) -> Id {
        self.ir.check_index(index, length);
        index
    }

    fn checked_item(&mut self, place: Place, sequence: &Place, index: Value) -> Flow<Place> {
        let length = self.length(sequence)?;
        let index = match index {
            Value::Group(Form::Range { inclusive }, ends) => {
                let (start, end) = self.checked_range(&ends, inclusive, length)?;
                let count = self.ir.binary(BinaryOp::Sub, end, start);
                // `end` itself may also be used where no check has bounded it.
                if count != end {
                    self.fits_i64.insert(count);
                }
                return self.window(sequence, start, count);
            }
            // A `TensorBuffer` holds every element of its shape, so the offset needs no check.
            Value::Group(Form::Array, coordinates) => {
                let offset = self.tensor_offset(place, &coordinates)?;
                return self.item_at(sequence, offset);
            }
            other => self.scalar(other)?,
        };
        let index = self.in_bounds(index, length);
        let item = self.item_at(sequence, index)?;
        if self.ir.as_const(length) == Some(0) && item.is_absent() {
            return Err(Stop::Diverged);
        }
        Ok(item)
    }

    fn checked_range(&mut self, ends: &[Value], inclusive: bool, length: Id) -> Flow<(Id, Id)> {
        let zero = self.ir.usize(0);
        let mut bound = |value: &Value, missing| {
            if matches!(value, Value::Absent) {
                Ok(missing)
            } else {
                self.scalar(value.clone())
            }
        };
        let (start, mut end) = (bound(&ends[0], zero)?, bound(&ends[1], length)?);
        if end != length || inclusive {
            let fits = self.ir.compare(
                if inclusive {
                    CompareOp::Lt
                } else {
                    CompareOp::Le
                },
                end,
                length,
            );
            self.ir
                .require(fits, FaultKind::RangeEndOutOfRange, Some([end, length]));
        }
        if inclusive {
            end = self.offset(BinaryOp::Add, end, 1);
        }
        if start != zero {
            let ordered = self.ir.compare(CompareOp::Le, start, end);
            self.ir
                .require(ordered, FaultKind::RangeStartAfterEnd, Some([start, end]));
        }
        Ok((start, end))
    }

    fn tensor_offset(&mut self, tensor: Place, coordinates: &[Value]) -> Flow<Id> {
        let tensor = self.base(tensor)?;
        let (shape, strides) = (self.part(&tensor, 1)?, self.part(&tensor, 2)?);
        let rank = shape.form().and_then(|(_, rank)| rank).unwrap_or(0);
        if rank != coordinates.len() {
            return self.refuse(format!("the tensor has {rank} axes, but is indexed by {} coordinates; give one for each axis", coordinates.len()));
        }
        let mut offset = self.ir.usize(0);
        for (axis, coordinate) in coordinates.iter().enumerate() {
            let (at, axis) = (self.scalar(coordinate.clone())?, self.ir.usize(axis as u64));
            let (length, stride) = (self.item_at(&shape, axis)?, self.item_at(&strides, axis)?);
            let (length, stride) = (
                self.scalar(Value::Reference(length))?,
                self.scalar(Value::Reference(stride))?,
            );
            let at = self.in_bounds(at, length);
            let distance = self.ir.binary(BinaryOp::Mul, at, stride);
            offset = self.ir.binary(BinaryOp::Add, offset, distance);
        }
        Ok(offset)
    }
}
