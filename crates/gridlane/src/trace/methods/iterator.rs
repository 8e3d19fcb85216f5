//! The methods of ranges and iterators.

use gridlane_ir::{self as ir, BinaryOp, Reduction, UnaryOp};
use gridlane_syntax::Operator;

use super::ordering::By;
use crate::trace::iterate::Adaptor;
use crate::trace::ty::Ty;
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Id, Tracer};

const ADAPTORS: [(&str, Adaptor); 12] = [
    ("rev", Adaptor::Rev),
    ("step_by", Adaptor::StepBy),
    ("skip", Adaptor::Skip),
    ("take", Adaptor::Take),
    ("enumerate", Adaptor::Enumerate),
    ("copied", Adaptor::Copied),
    ("cloned", Adaptor::Cloned),
    ("zip", Adaptor::Zip),
    ("chain", Adaptor::Chain),
    ("map", Adaptor::Map),
    ("filter", Adaptor::Filter),
    ("take_while", Adaptor::TakeWhile),
];

impl Tracer {
    pub(super) fn iterator_method(
        &mut self,
        name: &str,
        ty: Option<Ty>,
        arguments: Vec<Value>,
    ) -> Flow {
        if let Some((_, adaptor)) = ADAPTORS.iter().find(|(known, _)| *known == name) {
            return self.adapt(*adaptor, arguments);
        }
        match (name, &arguments[..], ty.and_then(|ty| ty.component())) {
            ("contains", [Value::Group(Form::Range { inclusive }, ends), value], _) => {
                let mut inside = self.ir.bool(true);
                for (end, operator) in ends.iter().zip([
                    Operator::Ge,
                    if *inclusive {
                        Operator::Le
                    } else {
                        Operator::Lt
                    },
                ]) {
                    if !matches!(end, Value::Absent) {
                        let holds = self
                            .operate(operator, value.clone(), end.clone())
                            .and_then(|holds| self.scalar(holds))?;
                        inside = self.ir.binary(BinaryOp::And, inside, holds);
                    }
                }
                Ok(Value::Scalar(inside))
            }
            ("sum" | "product", [items], Some(ty)) => {
                let reduction = if name == "sum" {
                    Reduction::Sum
                } else {
                    Reduction::Product
                };
                // As the `half` crate does.
                let wide = if ty.is_half() { ir::Ty::F32 } else { ty };
                let start = Value::Scalar(self.ir.constant(wide, reduction.identity(wide)));
                let total = self.fold(items, start, &mut |this, total, item| {
                    let (total, item) = (this.scalar(total)?, this.scalar(item)?);
                    let item = this.ir.cast(item, wide);
                    Ok(Value::Scalar(this.ir.binary(reduction.op(), total, item)))
                })?;
                self.cast(total, ty)
            }
            ("count", [items], _) => {
                let zero = Value::Scalar(self.ir.usize(0));
                self.fold(items, zero, &mut |this, count, _| {
                    this.scalar(count)
                        .map(|count| Value::Scalar(this.offset(BinaryOp::Add, count, 1)))
                })
            }
            ("fold", [items, start, function], _) => {
                let function = self.callable(function.clone())?;
                self.fold(items, start.clone(), &mut |this, so_far, item| {
                    this.call_value(&function, vec![so_far, item])
                })
            }
            ("for_each", [items, function], _) => {
                let function = self.callable(function.clone())?;
                self.fold(items, Value::unit(), &mut |this, _, item| {
                    this.call_value(&function, vec![item])
                })
            }
            ("reduce", [items, function], _) => {
                let function = self.callable(function.clone())?;
                self.reduce(items, &mut |this, so_far, item| {
                    this.call_value(&function, vec![so_far, item])
                })
            }
            ("min" | "max", [items], _) => self.reduce(items, &mut |this, best, item| {
                this.extreme(name, [&best, &item], None)
            }),
            ("min_by" | "max_by", [items, compare], _) => {
                let compare = self.callable(compare.clone())?;
                self.reduce(items, &mut |this, best, item| {
                    this.extreme(name, [&best, &item], Some(&compare))
                })
            }
            ("min_by_key" | "max_by_key", [items, key], _) => {
                self.extreme_by_key(name == "min_by_key", items, key)
            }
            ("any" | "all" | "position" | "find", [items, predicate], _) => {
                self.search(name, items, predicate)
            }
            _ => self.no_method(name),
        }
    }

    fn fold(
        &mut self,
        items: &Value,
        start: Value,
        step: &mut dyn FnMut(&mut Self, Value, Value) -> Flow,
    ) -> Flow {
        let (state, label) = (self.own(start)?, self.fresh_label());
        self.each(items, label, false, &mut |this, item| {
            let next = this
                .read(&state)
                .and_then(|so_far| step(this, so_far, item))?;
            this.write(&state, next)
        })?;
        self.read(&state)
    }

    /// Takes the key of each item once, and keeps it beside the item.
    fn extreme_by_key(&mut self, is_min: bool, items: &Value, key: &Value) -> Flow {
        let key = self.callable(key.clone())?;
        let keyed = &mut |this: &mut Self, item: Value| {
            let key = this.call_value(&key, vec![item.clone().borrowed()])?;
            Ok(Value::tuple([key, item]))
        };
        let (any, best) = self.reduce_mapped(items, keyed, &mut |this, best, next| {
            let (old, new) = (
                this.part(&best.clone().into(), 0)?,
                this.part(&next.clone().into(), 0)?,
            );
            let descends = this.relate(&old, &new, By::Ord)?.greater;
            match is_min {
                true => this.either(descends, &next, &best),
                false => this.either(descends, &best, &next),
            }
        })?;
        let item = self
            .part(&best.into(), 1)
            .and_then(|item| self.read(&item))?;
        Ok(self.option(any, item))
    }

    /// A fold that starts from the first item, if there is one.
    fn reduce(
        &mut self,
        items: &Value,
        step: &mut dyn FnMut(&mut Self, Value, Value) -> Flow,
    ) -> Flow {
        let (any, result) = self.reduce_mapped(items, &mut |_, item| Ok(item), step)?;
        Ok(self.option(any, result))
    }

    /// Whether there is any item, and the result if so.
    fn reduce_mapped(
        &mut self,
        items: &Value,
        map: &mut dyn FnMut(&mut Self, Value) -> Flow,
        step: &mut dyn FnMut(&mut Self, Value, Value) -> Flow,
    ) -> Flow<(Id, Value)> {
        let (state, no, label) = (self.cell(), self.ir.bool(false), self.fresh_label());
        let any = self.ir.variable_from(no);
        self.each(items, label, false, &mut |this, item| {
            let item = map(this, item)?;
            let (seen, yes) = (this.ir.get(any), this.ir.bool(true));
            let is_first = this.ir.unary(UnaryOp::Not, seen);
            this.ir.set(any, yes);
            this.when(is_first, &mut |this| this.write(&state, item.clone()))?;
            this.when(seen, &mut |this| {
                let next = this
                    .read(&state)
                    .and_then(|so_far| step(this, so_far, item.clone()))?;
                this.write(&state, next)
            })
        })?;
        Ok((self.ir.get(any), self.read(&state)?))
    }

    /// Stops at the first item that `predicate` accepts or, for `all`, rejects.
    fn search(&mut self, name: &str, items: &Value, predicate: &Value) -> Flow {
        let (predicate, result, no, label) = (
            self.callable(predicate.clone())?,
            self.cell(),
            self.ir.bool(false),
            self.fresh_label(),
        );
        let found = self.ir.variable_from(no);
        self.each(
            &Adaptor::Enumerate.of([items.clone()]),
            label,
            false,
            &mut |this, pair| {
                let Value::Group(_, pair) = pair else {
                    return this.mismatched();
                };
                let argument = if name == "find" {
                    pair[1].clone().borrowed()
                } else {
                    pair[1].clone()
                };
                let verdict = this
                    .call_value(&predicate, vec![argument])
                    .and_then(|verdict| this.scalar(verdict))?;
                let stop = if name == "all" {
                    this.ir.unary(UnaryOp::Not, verdict)
                } else {
                    verdict
                };
                this.when(stop, &mut |this| {
                    let yes = this.ir.bool(true);
                    this.ir.set(found, yes);
                    this.write(&result, pair[usize::from(name == "find")].clone())?;
                    this.leave(label, Value::unit())
                })
            },
        )?;
        let found = self.ir.get(found);
        match name {
            "any" => Ok(Value::Scalar(found)),
            "all" => Ok(Value::Scalar(self.ir.unary(UnaryOp::Not, found))),
            _ => self.read(&result).map(|result| self.option(found, result)),
        }
    }
}
