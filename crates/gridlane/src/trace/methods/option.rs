//! The methods of `Option` and `Result`.

use gridlane_ir::UnaryOp;

use crate::trace::place::Place;
use crate::trace::ty::Shape;
use crate::trace::value::Value;
use crate::trace::{Flow, Stop, Tracer};

impl Tracer {
    pub(super) fn option_method(
        &mut self,
        name: &str,
        shape: &Shape,
        place: &Place,
        arguments: &[Value],
    ) -> Flow {
        let (whole, variant) = (
            self.read(place)?,
            shape.variant_named("Some").or(shape.variant_named("Ok")),
        );
        let (Value::Group(_, parts), Some(variant), true) = (&whole, variant, shape.is_standard)
        else {
            return self.no_method(name);
        };
        let held = parts[shape.parts_of(variant).start].clone();
        let present = match held {
            Value::Absent => self.ir.bool(false),
            _ => self.holds(parts[0].clone(), variant)?,
        };
        let last = || arguments.last().cloned().unwrap_or(Value::Absent);
        let apply = |this: &mut Self, arguments: &[Value]| {
            this.call_value(&last().into(), arguments.to_vec())
        };
        match name {
            "is_some" | "is_ok" => return Ok(Value::Scalar(present)),
            "is_none" | "is_err" => return Ok(Value::Scalar(self.ir.unary(UnaryOp::Not, present))),
            "ok" => return Ok(self.option(present, held)),
            "as_ref" | "as_mut" => {
                let field = self.part(place, shape.parts_of(variant).start)?;
                return Ok(match held {
                    Value::Absent => self.none(),
                    _ => self.option(present, Value::Reference(field)),
                });
            }
            "take" => {
                let none = self.none();
                return self.write(place, none).map(|()| whole.clone());
            }
            "unwrap" | "expect" => {
                let error = shape
                    .variant_named("Err")
                    .map(|it| &parts[shape.parts_of(it).start]);
                self.unwrap_check(present, shape.name, &last(), error);
                return if matches!(held, Value::Absent) {
                    Err(Stop::Diverged)
                } else {
                    Ok(held)
                };
            }
            _ => {}
        }
        // Only the side that has the value may touch it, since it may be a reference.
        self.branch(present, &mut |this, present| match (name, present) {
            ("unwrap_or" | "unwrap_or_else", true) => Ok(held.clone()),
            ("unwrap_or" | "map_or" | "or", false) => Ok(arguments[0].clone()),
            ("unwrap_or_else" | "or_else" | "map_or_else", false) => {
                this.call_value(&arguments[0].clone().into(), Vec::new())
            }
            ("and", true) => Ok(last()),
            ("or" | "or_else", true) => Ok(whole.clone()),
            ("is_some_and" | "is_none_or", false) => {
                Ok(Value::Scalar(this.ir.bool(name == "is_none_or")))
            }
            ("is_some_and" | "is_none_or" | "map_or" | "map_or_else" | "and_then", true) => {
                apply(this, std::slice::from_ref(&held))
            }
            ("map", true) => {
                apply(this, std::slice::from_ref(&held)).map(|mapped| this.some(mapped))
            }
            ("copied", true) => this.copied(held.clone()).map(|copy| this.some(copy)),
            ("cloned", true) => {
                let copy = this.copied(held.clone())?;
                this.cloned(copy).map(|copy| this.some(copy))
            }
            ("filter", true) => {
                let keep =
                    apply(this, &[held.clone().borrowed()]).and_then(|keep| this.scalar(keep))?;
                Ok(this.option(keep, held.clone()))
            }
            ("map" | "and" | "and_then" | "copied" | "cloned" | "filter", false) => Ok(this.none()),
            _ => this.no_method(name),
        })
    }
}
