//! Evaluates expressions, in Rust's order.

use std::rc::Rc;

use gridlane_ir::{self as ir, BinaryOp};
use gridlane_syntax::{Expr, Kind, Literal, Slot, Type};

use super::gather::Gather;
use super::place::Place;
use super::ty::{self, TAG};
use super::value::{Fixed, Form, Value};
use super::{Flow, Id, Tracer};
use crate::support::{Item, scalar_named};

/// As many bytes as a unit's local arrays can hold.
const MAX_PROMOTED: usize = ir::MAX_LOCAL_BYTES as usize;

impl Tracer {
    pub(super) fn expr(&mut self, expr: &Expr) -> Flow {
        self.locate(expr.at);
        self.step()?;
        let at = expr.at;
        match &*expr.kind {
            Kind::Local { .. } | Kind::Field { .. } | Kind::Index { .. } | Kind::Deref { .. } => {
                let place = self.place(expr, false)?;
                self.read(&place)
            }
            Kind::Literal { value, ty } => self.literal(value, ty, None),
            Kind::Host { slot, inputs } => self.host_expression(at, *slot, inputs),
            Kind::Function { slot, name } => Ok(Value::Fixed(Rc::new(Fixed::Function(
                self.item(*slot)?,
                name.clone(),
            )))),
            Kind::Closure { closure } => {
                let value = self.closure(closure)?;
                self.with_own_references(value)
            }
            Kind::Tuple { items } => Ok(Value::Group(Form::Tuple, self.exprs(items)?.into())),
            Kind::Array { items } => self.exprs(items).map(Value::array),
            Kind::Repeat { item, length } => match (self.expr(item)?, self.item(*length)?) {
                (item, Item::Length(length)) => self.repeat(item, length),
                _ => self.mismatched(),
            },
            Kind::Range {
                start,
                end,
                inclusive,
            } => {
                let ends = [
                    self.optional(start, Value::Absent)?,
                    self.optional(end, Value::Absent)?,
                ];
                Ok(Value::Group(
                    Form::Range {
                        inclusive: *inclusive,
                    },
                    ends.into(),
                ))
            }
            Kind::Construct {
                slot,
                variant,
                fields,
                rest,
            } => self.construct(*slot, variant, fields, rest),
            Kind::Borrow {
                place,
                mutable: false,
            } if let Kind::Repeat { item, length } = &*place.kind => {
                self.borrowed_repeat(item, *length)
            }
            Kind::Borrow { place, mutable } => self
                .place(place, *mutable)
                .and_then(|place| self.borrow(place, *mutable)),
            Kind::Unary {
                negate,
                operand,
                overload,
            } => self.unary_expression(at, *negate, operand, *overload),
            Kind::Binary {
                operator,
                left,
                right,
                overload,
            } => self.binary_expression(at, *operator, left, right, *overload),
            Kind::Compound {
                operator,
                place,
                value,
                overload,
            } => self.compound(*operator, place, value, *overload, at),
            Kind::Convert {
                value,
                overload,
                method,
            } => self.convert(at, value, *overload, *method),
            Kind::Logic {
                and,
                eager,
                left,
                right,
            } => self.logic(*and, *eager, left, right),
            Kind::Cast { value, to } => {
                let (value, to) = (self.expr(value)?, self.scalar_type(to)?);
                self.cast(value, to)
            }
            Kind::Assign {
                place,
                value,
                copies,
            } => {
                let (value, target) = (self.expr(value)?, self.place(place, true)?);
                self.note_assignment(place, &value, *copies)?;
                self.write(&target, value).map(|()| Value::unit())
            }
            Kind::Call {
                slot,
                name,
                method,
                arguments,
            } => self.call_expression(at, *slot, name, *method, arguments),
            Kind::CallValue { callee, arguments } => {
                let (callee, arguments) = (self.place(callee, false)?, self.exprs(arguments)?);
                self.locate(at);
                self.call_value(&callee, arguments)
            }
            Kind::Block {
                label: None,
                statements,
                tail,
            } => self.block(statements, tail.as_ref()),
            Kind::Block {
                label: Some(label),
                statements,
                tail,
            } => self.scope(*label, &mut |this| this.block(statements, tail.as_ref())),
            Kind::If {
                conditions,
                then,
                otherwise,
            } => self.if_expression(conditions, then, otherwise.as_ref()),
            Kind::Loop { label, body } => {
                self.repeating(*label, &mut |this| this.expr(body).map(drop))
            }
            Kind::For {
                label,
                pattern,
                items,
                unroll,
                body,
            } => self.for_loop(at, *label, pattern, items, unroll.as_ref(), body),
            Kind::Break { label, value } => {
                let value = self.optional(value, Value::unit())?;
                self.leave(*label, value)
            }
            Kind::Assert {
                condition,
                compares,
                message,
            } => self.assertion(at, condition, *compares, message),
            Kind::Panic { message } => self.panic_expression(at, message),
            Kind::Print {
                pieces,
                arguments,
                types,
            } => {
                let arguments = self.exprs(arguments)?;
                self.locate(at);
                self.print(pieces, &arguments, types)
            }
        }
    }

    /// `&[item; length]`. Rust lets that outlive its block if it is constant, so it is then a table.
    fn borrowed_repeat(&mut self, item: &Expr, length: Slot) -> Flow {
        let (item, Item::Length(length)) = (self.expr(item)?, self.item(length)?) else {
            return self.mismatched();
        };
        let scalars = self
            .type_of(&item)
            .map(|ty| ty.scalars().saturating_mul(length));
        let array = if self.is_constant(&item)
            && scalars.is_some_and(|count| (1..=MAX_PROMOTED).contains(&count))
        {
            Value::array(std::iter::repeat_n(item, length))
        } else {
            self.repeat(item, length)?
        };
        self.borrow(array.into(), false)
    }

    pub(super) fn exprs(&mut self, exprs: &[Expr]) -> Flow<Vec<Value>> {
        exprs.iter().map(|expr| self.expr(expr)).gather()
    }

    fn optional(&mut self, expr: &Option<Expr>, missing: Value) -> Flow {
        expr.as_ref().map_or(Ok(missing), |expr| self.expr(expr))
    }

    pub(super) fn number(&mut self, expr: &Expr) -> Flow<Id> {
        self.expr(expr).and_then(|value| self.scalar(value))
    }

    /// The place that `expr` names, or a temporary that holds its value. Leaves the location there.
    pub(super) fn place(&mut self, expr: &Expr, mutable: bool) -> Flow<Place> {
        self.step()?;
        match &*expr.kind {
            Kind::Local { local } => {
                self.locate(expr.at);
                self.local(*local)
            }
            Kind::Field { base, name } => {
                let base = self.place(base, mutable)?;
                self.field(base, name)
            }
            Kind::Index { base, index, name } => {
                let (base, index) = (self.place(base, mutable)?, self.expr(index)?);
                self.locate(expr.at);
                self.named_index(base, index, name)
            }
            Kind::Deref { operand, slot } => {
                let operand = self.place(operand, false)?;
                self.locate(expr.at);
                self.dereference(operand, *slot)
            }
            _ => match self.expr(expr)? {
                value @ (Value::Scalar(_)
                | Value::Group(..)
                | Value::Stored(_)
                | Value::Fragment(_))
                    if mutable =>
                {
                    self.own(value)
                }
                value => Ok(value.into()),
            },
        }
    }

    /// Coercions leave no trace in the syntax, so a reference here may lead through more others
    /// than its type says. The count from its type tells how many the result still holds.
    fn dereference(&mut self, operand: Place, slot: Option<Slot>) -> Flow<Place> {
        let remaining = match slot.map(|slot| self.item(slot)).transpose()? {
            Some(Item::References(count)) => count.saturating_sub(1),
            _ => 0,
        };
        let mut chain = vec![operand];
        while let Some(next) = self.follow(&chain[chain.len() - 1])? {
            chain.push(next);
        }
        let last = chain.len() - 1;
        Ok(chain.swap_remove(last.saturating_sub(remaining).max(last.min(1))))
    }

    fn scalar_type(&mut self, ty: &Type) -> Flow<ir::Ty> {
        let found = match ty {
            Type::Named { name } => scalar_named(name),
            Type::Slot { slot } => match self.item(*slot)? {
                Item::Scalar(ty) => Some(ty),
                _ => None,
            },
            Type::Adopted | Type::UnderCast { .. } => None,
        };
        found.map_or_else(|| self.mismatched(), Ok)
    }

    /// An operand, which takes the type of the `other` if it is a literal that has none.
    pub(super) fn beside(&mut self, expr: &Expr, other: &Value) -> Flow {
        let Kind::Literal {
            value,
            ty: ty @ Type::Adopted,
        } = &*expr.kind
        else {
            return self.expr(expr);
        };
        let other = self.type_of(other).and_then(|ty| ty.component());
        self.literal(value, ty, other)
    }

    fn literal(&mut self, literal: &Literal, ty: &Type, adopted: Option<ir::Ty>) -> Flow {
        let is_float = matches!(literal, Literal::Float { .. });
        let ty = match (ty, adopted) {
            (Type::Adopted, Some(ty)) => ty,
            (Type::UnderCast { to }, _) => match self.scalar_type(to)? {
                to if to.is_float() == is_float => to,
                _ if is_float => ir::Ty::F64,
                _ => ir::Ty::I32,
            },
            _ => self.scalar_type(ty)?,
        };
        let bits = match (literal, ty) {
            (Literal::Int { value }, _) if !ty.is_float() => Some(*value),
            (Literal::Float { digits }, ir::Ty::F32) => digits
                .parse::<f32>()
                .ok()
                .map(|value| value.to_bits().into()),
            (Literal::Float { digits }, ir::Ty::F64) => digits.parse().ok().map(f64::to_bits),
            _ => None,
        };
        match bits {
            Some(bits) => Ok(Value::Scalar(self.ir.constant(ty, bits))),
            None => self.refuse(format!(
                "this literal cannot be a `{ty}`; write `F::from_f32(..)`"
            )),
        }
    }

    fn logic(&mut self, and: bool, eager: bool, left: &Expr, right: &Expr) -> Flow {
        let first = self.number(left)?;
        if eager && self.ir.as_const(first).is_none() {
            let second = self.number(right)?;
            return Ok(Value::Scalar(self.ir.binary(
                if and { BinaryOp::And } else { BinaryOp::Or },
                first,
                second,
            )));
        }
        self.locate(left.at);
        self.branch(first, &mut |this, holds| {
            if holds == and {
                this.expr(right)
            } else {
                Ok(Value::Scalar(this.ir.bool(holds)))
            }
        })
    }

    pub(super) fn cast_number(&mut self, id: ir::Value, to: ir::Ty) -> ir::Value {
        let (from, cast) = (self.ir.ty(id), self.ir.cast(id, to));
        if from.is_unsigned() && from.bits() < 64 {
            self.fits_i64.insert(cast);
        }
        cast
    }

    pub(super) fn cast(&mut self, value: Value, to: ir::Ty) -> Flow {
        match value {
            Value::Scalar(id) => Ok(Value::Scalar(self.cast_number(id, to))),
            Value::Group(Form::Shaped(shape), parts) if shape.is_enum && parts.len() == 1 => {
                let tag = self.scalar(parts[0].clone())?;
                let mut number = self.ir.cast(tag, to);
                for (index, variant) in shape.variants.iter().enumerate() {
                    if variant.discriminant != index as i128 {
                        let (holds, own) = (self.holds(parts[0].clone(), index)?, self.ir.constant(to, variant.discriminant as u64));
                        number = self.ir.select(holds, own, number);
                    }
                }
                Ok(Value::Scalar(number))
            }
            _ => self.refuse("device code cannot cast this; add `#[derive(DeviceType)]` to its enum, or cast it in `comptime!`"),
        }
    }

    fn construct(
        &mut self,
        slot: Slot,
        name: &str,
        fields: &[(String, Expr)],
        rest: &Option<Expr>,
    ) -> Flow {
        let Item::Shape(shape, ty) = self.item(slot)? else {
            return self.mismatched();
        };
        let Some(variant) = shape.variant_named(name) else {
            return self.refuse(format!(
                "`{}` has no variant `{name}`; spell it as it is declared",
                shape.name
            ));
        };
        let given: Vec<_> = fields
            .iter()
            .map(|(name, value)| Ok((name, self.expr(value)?)))
            .gather()?;
        let own = shape.parts_of(variant);
        let mut parts = match (
            self.optional(rest, Value::Absent)?,
            ty.filter(|_| shape.is_enum).map(|ty| ty().kind),
        ) {
            (Value::Group(_, parts), _) => parts.to_vec(),
            (_, Some(ty::Kind::Record(_, types))) => {
                let fillers = types.iter().enumerate().map(|(index, (_, ty))| {
                    if own.contains(&index) {
                        Ok(Value::Absent)
                    } else {
                        self.filler(ty)
                    }
                });
                fillers.gather()?
            }
            _ => vec![Value::Absent; shape.parts_of(shape.variants.len() - 1).end],
        };
        if shape.is_enum {
            parts[0] = Value::Scalar(self.ir.constant(TAG, variant as u64));
        }
        for (name, value) in given {
            match shape.variants[variant]
                .fields
                .iter()
                .position(|field| field == name)
            {
                Some(index) => parts[own.start + index] = value,
                None => return self.mismatched(),
            }
        }
        Ok(Value::Group(Form::Shaped(shape), parts.into()))
    }
}
