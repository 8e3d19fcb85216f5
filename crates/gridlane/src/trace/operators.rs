//! Operators and conversions, built in or the user's.

use gridlane_ir::{BinaryOp, CompareOp, UnaryOp};
use gridlane_syntax::{At, Expr, Kind, Operator, Slot, Type};

use super::place::Place;
use super::ty::Shape;
use super::value::{Form, Value};
use super::{Flow, Id, Tracer};
use crate::support::{Item, scalar_named};

impl Tracer {
    /// `value op number`, with the number in the value's type.
    pub(super) fn offset(&mut self, op: BinaryOp, value: Id, number: u64) -> Id {
        let number = self.ir.constant(self.ir.ty(value), number);
        self.ir.binary(op, value, number)
    }

    /// Compares `value` with a number in its type.
    pub(super) fn is(&mut self, value: Id, op: CompareOp, number: u64) -> Id {
        let number = self.ir.constant(self.ir.ty(value), number);
        self.ir.compare(op, value, number)
    }

    /// The user's `#[device] impl` for an operator, if there is one.
    fn overload(&mut self, slot: Option<Slot>) -> Flow<Option<Item>> {
        Ok(slot
            .map(|slot| self.item(slot))
            .transpose()?
            .filter(|item| matches!(item, Item::Device(_))))
    }

    pub(super) fn no_operator<T>(&mut self) -> Flow<T> {
        self.refuse("device code has no such operator for this type; put `#[device]` on its `impl`, and in generic code call a method of a `#[device]` trait")
    }

    pub(super) fn unary_expression(
        &mut self,
        at: At,
        negate: bool,
        operand: &Expr,
        overload: Option<Slot>,
    ) -> Flow {
        let operand = self.expr(operand)?;
        self.locate(at);
        if let Some(function) = self.overload(overload)? {
            return self.call(function, "", vec![operand]);
        }
        let op = if negate { UnaryOp::Neg } else { UnaryOp::Not };
        match self.referent(operand)? {
            number @ (Value::Scalar(_) | Value::Group(Form::Vector, _)) => {
                self.map_numbers(&number, &mut |this, id| this.ir.unary(op, id))
            }
            _ => self.no_operator(),
        }
    }

    pub(super) fn binary_expression(
        &mut self,
        at: At,
        operator: Operator,
        left: &Expr,
        right: &Expr,
        overload: Option<Slot>,
    ) -> Flow {
        if overload.is_some() && operator.compares() {
            return self.comparison(at, operator, left, right, overload);
        }
        let (left, right) = if matches!(
            *left.kind,
            Kind::Literal {
                ty: Type::Adopted,
                ..
            }
        ) {
            let right = self.expr(right).and_then(|right| self.referent(right))?;
            (self.beside(left, &right)?, right)
        } else {
            let mut left = self.expr(left)?;
            if matches!(
                *right.kind,
                Kind::Literal {
                    ty: Type::Adopted,
                    ..
                }
            ) {
                left = self.referent(left)?;
            }
            let right = self.beside(right, &left)?;
            (left, right)
        };
        self.locate(at);
        match self.overload(overload)? {
            Some(function) => self.call(function, "", vec![left, right]),
            None => self.operate(operator, left, right),
        }
    }

    /// A comparison of what may not be numbers. Rust borrows those, so they may be unsized.
    fn comparison(
        &mut self,
        at: At,
        operator: Operator,
        left: &Expr,
        right: &Expr,
        overload: Option<Slot>,
    ) -> Flow {
        let mut left = self.place(left, false)?;
        if left.form().is_none() {
            left = self.read(&left)?.into();
        }
        let right = self.place(right, false)?;
        self.locate(at);
        // A derived comparison is between values of one type, but types that differ can share a shape.
        if let Some(Item::Plain(first, second)) =
            overload.map(|slot| self.item(slot)).transpose()?
            && first.replace("&mut ", "&") != second.replace("&mut ", "&")
            && matches!(self.base(left.clone())?.form(), Some((Form::Shaped(_), _)))
        {
            return self.no_operator();
        }
        let equal = match (self.overload(overload)?, operator) {
            (Some(function), _) => self
                .call(
                    function,
                    "",
                    vec![Value::Reference(left), Value::Reference(right)],
                )
                .and_then(|equal| self.scalar(equal))?,
            (None, Operator::Eq | Operator::Ne) => self.equal(&left, &right, false)?,
            (None, _) if self.base(left.clone())?.form().is_none() => {
                return self.operate(operator, Value::Reference(left), Value::Reference(right));
            }
            (None, _) => self.order(operator, &left, &right)?,
        };
        Ok(Value::Scalar(if operator == Operator::Ne {
            self.ir.unary(UnaryOp::Not, equal)
        } else {
            equal
        }))
    }

    pub(super) fn compound(
        &mut self,
        operator: Operator,
        place: &Expr,
        value: &Expr,
        overload: Option<Slot>,
        at: At,
    ) -> Flow {
        let item = overload.map(|slot| self.item(slot)).transpose()?;
        let adopts = matches!(
            *value.kind,
            Kind::Literal {
                ty: Type::Adopted,
                ..
            }
        );
        // Rust evaluates the right side first for primitives only.
        let early = if !adopts && matches!(item, None | Some(Item::Primitive(_))) {
            Some(self.expr(value)?)
        } else {
            None
        };
        let target = self.place(place, true)?;
        let operand = match early {
            None if !adopts => Some(self.expr(value)?),
            early => early,
        };
        if let (Some(function @ Item::Device(_)), Some(operand)) = (item, &operand) {
            self.locate(at);
            return self.call(
                function,
                "",
                vec![Value::Reference(target), operand.clone()],
            );
        }
        self.locate(place.at);
        let old = self.read(&target)?;
        let operand = operand.map_or_else(|| self.beside(value, &old), Ok)?;
        self.locate(at);
        let new = self.operate(operator, old, operand)?;
        self.locate(place.at);
        self.write(&target, new).map(|()| Value::unit())
    }

    /// A built-in operator. A number beside a vector stands for each of its components.
    pub(super) fn operate(&mut self, operator: Operator, left: Value, right: Value) -> Flow {
        let (left, right) = (self.referent(left)?, self.referent(right)?);
        match (&left, &right) {
            (&Value::Scalar(left), &Value::Scalar(right)) => {
                Ok(Value::Scalar(self.on_scalars(operator, left, right)))
            }
            (Value::Group(..), Value::Group(..)) if operator.compares() => self
                .order(operator, &left.into(), &right.into())
                .map(Value::Scalar),
            (Value::Group(Form::Vector, _), _) | (_, Value::Group(Form::Vector, _)) => self
                .each_component(&[left, right], &mut |this, pair| match *pair {
                    [Value::Scalar(left), Value::Scalar(right)] => {
                        Ok(Value::Scalar(this.on_scalars(operator, left, right)))
                    }
                    _ => this.no_operator(),
                }),
            _ => self.no_operator(),
        }
    }

    fn on_scalars(&mut self, operator: Operator, left: Id, right: Id) -> Id {
        let op = match operator {
            Operator::Add => BinaryOp::Add,
            Operator::Sub => BinaryOp::Sub,
            Operator::Mul => BinaryOp::Mul,
            Operator::Div => BinaryOp::Div,
            Operator::Rem => BinaryOp::Rem,
            Operator::And => BinaryOp::And,
            Operator::Or => BinaryOp::Or,
            Operator::Xor => BinaryOp::Xor,
            Operator::Shl => BinaryOp::Shl,
            Operator::Shr => BinaryOp::Shr,
            Operator::Eq => return self.ir.compare(CompareOp::Eq, left, right),
            Operator::Ne => return self.ir.compare(CompareOp::Ne, left, right),
            Operator::Lt => return self.ir.compare(CompareOp::Lt, left, right),
            Operator::Le => return self.ir.compare(CompareOp::Le, left, right),
            Operator::Gt => return self.ir.compare(CompareOp::Gt, left, right),
            Operator::Ge => return self.ir.compare(CompareOp::Ge, left, right),
        };
        self.ir.checked_binary(op, left, right)
    }

    /// `==`. With `structural`, as a pattern compares: field by field, whatever the type's `eq`.
    pub(super) fn equal(&mut self, left: &Place, right: &Place, structural: bool) -> Flow<Id> {
        let (left, right) = (self.base(left.clone())?, self.base(right.clone())?);
        if left.is_absent() || right.is_absent() {
            // At least one never holds this variant, so the tags decide.
            self.read(if left.is_absent() { &left } else { &right })?;
            return Ok(self.ir.bool(true));
        }
        let fields = |this: &mut Self, range: std::ops::Range<usize>| {
            let all = this.ir.bool(true);
            range.into_iter().try_fold(all, |all, index| {
                let (left, right) = (this.part(&left, index)?, this.part(&right, index)?);
                this.equal(&left, &right, structural)
                    .map(|equal| this.ir.binary(BinaryOp::And, all, equal))
            })
        };
        let shape_of = |place: &Place| match place.form() {
            Some((form @ Form::Shaped(_), _)) => Some(form),
            _ => None,
        };
        if shape_of(&left) != shape_of(&right) {
            return self.no_operator();
        }
        match left.form() {
            Some((Form::Array | Form::Vector | Form::Tensor, _)) => self.equal_sequences(left, right, structural),
            Some((Form::Tuple | Form::Range { .. }, Some(count))) => fields(self, 0..count),
            Some((Form::Shaped(shape), Some(count))) => {
                let by_tag = shape.is_enum && count == 1 && compares_tags(shape);
                if !(structural || shape.fieldwise.eq || by_tag) {
                    return self.refuse(format!("device code cannot tell how `{}` is compared; derive `PartialEq` beside `DeviceType`, or `DeviceEq`, or put `#[device]` on its `impl PartialEq`", shape.name));
                }
                if !shape.is_enum {
                    return fields(self, 0..count);
                }
                let (mut equal, tag) = (fields(self, 0..1)?, self.part(&left, 0)?);
                for variant in (0..shape.variants.len()).filter(|&variant| !shape.parts_of(variant).is_empty()) {
                    let holds = self.holds(Value::Reference(tag.clone()), variant)?;
                    let both = self.ir.binary(BinaryOp::And, equal, holds);
                    let so_far = Value::Scalar(equal);
                    let next = self.branch(both, &mut |this, both| if both { fields(this, shape.parts_of(variant)).map(Value::Scalar) } else { Ok(so_far.clone()) })?;
                    equal = self.scalar(next)?;
                }
                Ok(equal)
            }
            _ => match (self.read(&left)?, self.read(&right)?) {
                (Value::Scalar(left), Value::Scalar(right)) => Ok(self.ir.compare(CompareOp::Eq, left, right)),
                _ => self.refuse("device code cannot compare these; add `#[derive(DeviceType)]` to their type, or compare them in `comptime!`"),
            },
        }
    }

    fn equal_sequences(&mut self, left: Place, right: Place, structural: bool) -> Flow<Id> {
        let (left, right) = (self.sequence(left)?, self.sequence(right)?);
        let (length, other) = (self.length(&left)?, self.length(&right)?);
        let same_length = self.ir.compare(CompareOp::Eq, length, other);
        let all = self.ir.variable_from(same_length);
        self.when(same_length, &mut |this| {
            this.count_to(length, &mut |this, index| {
                let (left, right) = (this.item_at(&left, index)?, this.item_at(&right, index)?);
                let (equal, so_far) = (this.equal(&left, &right, structural)?, this.ir.get(all));
                let both = this.ir.binary(BinaryOp::And, so_far, equal);
                this.ir.set(all, both);
                Ok(())
            })
        })?;
        Ok(self.ir.get(all))
    }

    /// `From::from` and `Into::into`.
    pub(super) fn convert(
        &mut self,
        at: At,
        value: &Expr,
        overload: Slot,
        method: Option<Slot>,
    ) -> Flow {
        self.locate(at);
        if let Some(slot) = method
            && let Item::Device(_) = self.item(slot)?
        {
            return self.call_expression(at, slot, "into", true, std::slice::from_ref(value));
        }
        let value = self.expr(value)?;
        self.locate(at);
        let to = match self.item(overload)? {
            Item::Primitive(to) => to,
            Item::Plain(to, from) if to == from => return Ok(value),
            Item::Plain(to, _) => to,
            function => return self.call(function, "", vec![value]),
        };
        let vector = std::any::type_name::<crate::Vector<u8, 1>>().trim_end_matches("u8, 1>");
        match (scalar_named(to), value) {
            (Some(to), value @ Value::Scalar(_)) => self.cast(value, to),
            (_, Value::Group(Form::Array, items)) if to.starts_with(vector) => Ok(Value::Group(Form::Vector, items)),
            (_, Value::Group(Form::Vector, items)) if to.starts_with('[') => Ok(Value::Group(Form::Array, items)),
            _ => self.refuse(format!("device code has no such conversion to `{to}`; put `#[device]` on its `impl From`, or write a method with a name of its own")),
        }
    }
}

/// Whether the host finds each variant equal to itself, and to no other.
fn compares_tags(shape: &Shape) -> bool {
    let variants = 0..shape.variants.len();
    let agrees = |a, b| (shape.compare)(a, b).equal == Some(a == b);
    variants
        .clone()
        .all(|a| variants.clone().all(|b| agrees(a, b)))
}
