//! What an expression evaluates to.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use gridlane_ir as ir;
use gridlane_syntax::{Closure, Label};

use super::gather::Gather;
use super::iterate::Adaptor;
use super::place::{Array, Place};
use super::ty::{Kind, Shape, TAG, Ty};
use super::{Flow, Id, Tracer, Unit};
use crate::language::device_type::OPTION;
use crate::support::Item;

#[derive(Clone)]
pub(super) enum Value {
    Scalar(Id),
    Group(Form, Rc<[Value]>),
    /// An array too large to take apart, in local memory that nothing else writes.
    Stored(Rc<Array>),
    /// A fragment that nothing else writes.
    Fragment(ir::Memory),
    Reference(Place),
    /// Acts as a reference to the whole array.
    Shared(Place),
    Fixed(Rc<Fixed>),
    /// The missing end of a range, or a field of a variant that was never built.
    Absent,
}

/// A value that exists only while tracing.
pub(super) enum Fixed {
    Host(Rc<dyn Any>),
    Function(Item, String),
    Built(super::builder::Built),
}

/// What the parts of a group make up.
#[derive(Clone)]
pub(super) enum Form {
    Tuple,
    Array,
    Vector,
    /// A struct's fields, or an enum's tag and the fields of all its variants.
    Shaped(&'static Shape),
    /// A reference to the data, the shape and the strides.
    Tensor,
    /// The start and the end.
    Range {
        inclusive: bool,
    },
    Iterator(Adaptor),
    /// What it captured, or references to that.
    Closure(Rc<Code>),
}

pub(super) struct Code {
    pub(super) closure: Rc<Closure>,
    pub(super) unit: Rc<Unit>,
    /// For each capture, whether it is a copy that the closure can change.
    pub(super) changes: Vec<bool>,
    /// The loops that were open when it was made.
    pub(super) loops: usize,
    /// The outermost later loop in which it was last called.
    pub(super) called_in: Cell<Option<Label>>,
    /// Whether something that it may have consumed has been assigned since it was made.
    pub(super) outdated: Cell<bool>,
}

impl Form {
    /// Whether a closure can capture one part and leave the others free.
    pub(super) fn is_captured_by_field(&self) -> bool {
        match self {
            Self::Shaped(shape) => shape.variants.len() == 1,
            _ => matches!(self, Self::Tuple | Self::Range { .. }),
        }
    }
}

impl PartialEq for Form {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Shaped(left), Self::Shaped(right)) => {
                (left.name, left.is_standard) == (right.name, right.is_standard)
            }
            (Self::Range { inclusive: left }, Self::Range { inclusive: right }) => left == right,
            (Self::Iterator(left), Self::Iterator(right)) => left == right,
            (Self::Closure(left), Self::Closure(right)) => {
                Rc::ptr_eq(&left.closure, &right.closure)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Value {
    pub(super) fn unit() -> Self {
        Self::tuple([])
    }

    pub(super) fn tuple<const N: usize>(parts: [Self; N]) -> Self {
        Self::Group(Form::Tuple, parts.into())
    }

    pub(super) fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Group(Form::Array, items.into_iter().collect())
    }

    /// A reference to a temporary that holds this.
    pub(super) fn borrowed(self) -> Self {
        Self::Reference(self.into())
    }

    pub(super) fn host<T: Any>(&self) -> Option<&T> {
        let Self::Fixed(fixed) = self else {
            return None;
        };
        let Fixed::Host(value) = &**fixed else {
            return None;
        };
        value.downcast_ref()
    }
}

impl Tracer {
    /// The number that `value` is or refers to.
    pub(super) fn scalar(&mut self, value: Value) -> Flow<Id> {
        match self.referent(value)? {
            Value::Scalar(id) => Ok(id),
            _ => self.unsupported("use this as a number"),
        }
    }

    /// The value behind any number of references.
    pub(super) fn referent(&mut self, value: Value) -> Flow {
        let Value::Reference(place) = value else {
            return Ok(value);
        };
        let place = self.base(place)?;
        self.read(&place)
    }

    /// `Some(value)` if `present`, else `None`.
    pub(super) fn option(&mut self, present: Id, value: Value) -> Value {
        Value::Group(
            Form::Shaped(OPTION),
            [Value::Scalar(self.ir.cast(present, TAG)), value].into(),
        )
    }

    pub(super) fn some(&mut self, value: Value) -> Value {
        let present = self.ir.bool(true);
        self.option(present, value)
    }

    pub(super) fn none(&mut self) -> Value {
        let present = self.ir.bool(false);
        self.option(present, Value::Absent)
    }

    /// Whether an enum with this tag holds the variant.
    pub(super) fn holds(&mut self, tag: Value, variant: usize) -> Flow<Id> {
        let (tag, variant) = (self.scalar(tag)?, self.ir.constant(TAG, variant as u64));
        Ok(self.ir.compare(ir::CompareOp::Eq, tag, variant))
    }

    /// A value of type `ty`, whose numbers `next` gives in order.
    pub(super) fn assemble(
        &mut self,
        ty: &Ty,
        next: &mut dyn FnMut(&mut ir::Builder, ir::Ty) -> Id,
    ) -> Flow {
        let mut repeat = |this: &mut Self, form: &Form, item: &Ty, length: usize| {
            let items: Flow<_> = (0..length)
                .map(|_| this.step().and_then(|()| this.assemble(item, next)))
                .gather();
            Ok(Value::Group(form.clone(), items?))
        };
        match &ty.kind {
            Kind::Array(form, item, length) => repeat(self, form, item, *length),
            Kind::Scalar(ty) => Ok(Value::Scalar(next(&mut self.ir, *ty))),
            Kind::Record(form, parts) => {
                let parts: Flow<_> = parts
                    .iter()
                    .map(|(_, part)| self.assemble(part, next))
                    .gather();
                Ok(Value::Group(form.clone(), parts?))
            }
            Kind::List(item) => {
                let length = next(&mut self.ir, ir::Ty::Usize);
                match self.ir.as_const(length) {
                    Some(length) => self.assemble(&Ty::array((**item).clone(), length as usize), next),
                    None => self.refuse("a list cannot be passed at launch; put it in a buffer, or mark it `#[comptime]`"),
                }
            }
            Kind::Reference(referent) => self.assemble(referent, next).map(Value::borrowed),
            Kind::Fragment(_) => {
                self.refuse("a fragment cannot come from the host; `load` it from a buffer")
            }
        }
    }

    /// What stands in for a field of a variant that an enum does not hold.
    pub(super) fn filler(&mut self, ty: &Ty) -> Flow {
        match &ty.kind {
            Kind::List(_) | Kind::Reference(_) | Kind::Fragment(_) => Ok(Value::Absent),
            _ => self.assemble(ty, &mut |ir, ty| ir.constant(ty, 0)),
        }
    }

    /// The value's type, if it is plain data that an array in memory could hold.
    pub(super) fn type_of(&self, value: &Value) -> Option<Ty> {
        match value {
            Value::Scalar(id) => Some(Ty::scalar(self.ir.ty(*id))),
            Value::Group(form @ (Form::Array | Form::Vector), items) => {
                let item = self.type_of(items.first()?)?;
                // Items of one type differ only if some have absent fields.
                let plain = matches!(item.kind, Kind::Scalar(_))
                    || items[1..].iter().all(|item| self.type_of(item).is_some());
                plain.then(|| Ty::repeated(form.clone(), item, items.len()))
            }
            Value::Group(Form::Closure(_), _) => None,
            Value::Group(form, parts) => {
                let parts: Option<_> = parts
                    .iter()
                    .map(|part| Some((0, self.type_of(part)?)))
                    .collect();
                Some(Ty {
                    bytes: 0,
                    kind: Kind::Record(form.clone(), parts?),
                })
            }
            Value::Stored(array) => array.ty(),
            _ => None,
        }
    }

    /// Whether it is made of constants alone.
    pub(super) fn is_constant(&self, value: &Value) -> bool {
        match value {
            Value::Scalar(id) => self.ir.as_const(*id).is_some(),
            Value::Group(_, parts) => parts.iter().all(|part| self.is_constant(part)),
            Value::Reference(Place::Value(referent)) => self.is_constant(referent),
            Value::Fixed(_) | Value::Absent => true,
            _ => false,
        }
    }

    /// Applies `change` to each number in plain data.
    pub(super) fn map_numbers(
        &mut self,
        value: &Value,
        change: &mut dyn FnMut(&mut Self, Id) -> Id,
    ) -> Flow {
        match value {
            Value::Scalar(id) => Ok(Value::Scalar(change(self, *id))),
            Value::Group(form, parts) => {
                let parts: Flow<_> = parts
                    .iter()
                    .map(|part| self.map_numbers(part, change))
                    .gather();
                Ok(Value::Group(form.clone(), parts?))
            }
            _ => self.unsupported("do this to a reference, a fragment or a large array"),
        }
    }
}
