//! Runs host code: constants and `comptime!`.

use std::rc::Rc;

use gridlane_syntax::{At, Expr, Slot};

use super::place::Place;
use super::value::{Fixed, Value};
use super::{Flow, Id, Tracer};
use crate::language::position::BuiltIn;
use crate::support::{Constant, Io, Item, Output};

impl Tracer {
    pub(super) fn host_expression(
        &mut self,
        at: At,
        slot: Slot,
        inputs: &[(String, Expr)],
    ) -> Flow {
        let unit = self.frames.last().map(|frame| frame.unit.clone());
        let (Item::Host(code), Some(unit)) = (self.item(slot)?, unit) else {
            return self.mismatched();
        };
        if let Some(known) = unit.constants.borrow().get(&slot) {
            return Ok(known.clone());
        }
        let mut constants = Vec::new();
        for (name, input) in inputs {
            let value = self.expr(input)?;
            self.locate(at);
            let Some(constant) = self.constant(&value) else {
                let remedy = match name.as_str() {
                    "PLANE_DIM" => "use `device_properties().plane_dim`",
                    _ => {
                        "make it a `#[comptime]` parameter, the counter of an `#[unroll]` loop, or a `let` without `mut` of those"
                    }
                };
                return self.refuse(format!("`{name}` is known only when the kernel runs, so comptime code cannot read it; {remedy}"));
            };
            constants.push(constant);
        }
        let value = self.run_host(&code, constants)?;
        if inputs.is_empty() && self.is_constant(&value) {
            unit.constants.borrow_mut().insert(slot, value.clone());
        }
        Ok(value)
    }

    pub(super) fn run_host(
        &mut self,
        code: &dyn Fn(&mut Io) -> bool,
        inputs: Vec<Constant>,
    ) -> Flow {
        let mut io = Io {
            inputs: inputs.into_iter(),
            output: None,
        };
        match code(&mut io).then_some(io.output).flatten() {
            Some(Output::Data(ty, bits)) => {
                let mut bits = bits.into_iter();
                self.assemble(&ty, &mut |ir, ty| ir.constant(ty, bits.next().unwrap_or(0)))
            }
            Some(Output::Host(value)) => Ok(Value::Fixed(Rc::new(Fixed::Host(value)))),
            Some(Output::BuiltIn(built_in)) => Ok(Value::Scalar(self.built_in(built_in))),
            None => self.refuse("comptime code cannot read a value of this type here; in a generic function, bound the type by `DeviceType`, or pass its fields"),
        }
    }

    pub(super) fn built_in(&mut self, built_in: BuiltIn) -> Id {
        let id = match built_in {
            BuiltIn::Grid(position, axis) => self.ir.position(position, axis),
            BuiltIn::Plane(builtin) => self.ir.builtin(builtin),
        };
        self.fits_i64.insert(id);
        id
    }

    pub(super) fn constant(&self, value: &Value) -> Option<Constant> {
        Some(match value {
            Value::Scalar(id) => Constant::Bits(self.ir.as_const(*id)?),
            Value::Group(_, parts) => Constant::Group(
                parts
                    .iter()
                    .map(|part| self.constant(part))
                    .collect::<Option<_>>()?,
            ),
            Value::Reference(Place::Value(referent)) => self.constant(referent)?,
            Value::Fixed(fixed) => match &**fixed {
                Fixed::Host(value) => Constant::Host(value.clone()),
                Fixed::Function(..) | Fixed::Built(_) => return None,
            },
            Value::Absent => Constant::Absent,
            _ => return None,
        })
    }
}
