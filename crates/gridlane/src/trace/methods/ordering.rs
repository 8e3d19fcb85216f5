//! Orders values as `PartialOrd` and `Ord` do, and the methods that are built on that.

use std::cmp::Ordering;

use gridlane_ir::{BinaryOp, CompareOp, UnaryOp};
use gridlane_syntax::Operator;

use crate::language::device_type::{ORDERING, REVERSE};
use crate::trace::place::Place;
use crate::trace::ty::{Shape, TAG};
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Id, Tracer};

/// How one value stands to another. With a NaN, none of these holds.
#[derive(Clone, Copy)]
pub(in crate::trace) struct Relation {
    pub(super) less: Id,
    pub(super) equal: Id,
    pub(super) greater: Id,
}

/// The trait whose order is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::trace) enum By {
    PartialOrd,
    Ord,
}

impl Relation {
    fn value(self) -> Value {
        Value::tuple([self.less, self.equal, self.greater].map(Value::Scalar))
    }

    fn reversed(self) -> Self {
        let (less, greater) = (self.greater, self.less);
        Self {
            less,
            greater,
            ..self
        }
    }
}

/// A number for each variant, in the order that the type's own `impl` gives them.
fn ranks(shape: &Shape, by: By) -> Option<Vec<usize>> {
    let variants = 0..shape.variants.len();
    let is_derived = shape.fieldwise.partial_cmp && (by == By::PartialOrd || shape.fieldwise.cmp);
    let order = |a: usize, b: usize| {
        if is_derived {
            return Some(
                shape.variants[a]
                    .discriminant
                    .cmp(&shape.variants[b].discriminant),
            );
        }
        // Only an enum without fields has been compared on the host.
        let host = (shape.compare)(a, b);
        host.partial
            .filter(|_| by == By::PartialOrd || host.total == host.partial)
    };
    let below = |a| {
        variants
            .clone()
            .filter(|&b| order(b, a) == Some(Ordering::Less))
            .count()
    };
    let ranks: Vec<_> = variants.clone().map(below).collect();
    let agrees = |a: usize| {
        variants
            .clone()
            .all(|b| order(a, b) == Some(ranks[a].cmp(&ranks[b])))
    };
    variants.clone().all(agrees).then_some(ranks)
}

impl Tracer {
    /// `<`, `<=`, `>` or `>=` on what is not a number.
    pub(in crate::trace) fn order(
        &mut self,
        operator: Operator,
        left: &Place,
        right: &Place,
    ) -> Flow<Id> {
        let Relation {
            less,
            equal,
            greater,
        } = self.relate(left, right, By::PartialOrd)?;
        match operator {
            Operator::Lt => Ok(less),
            Operator::Gt => Ok(greater),
            Operator::Le => Ok(self.ir.binary(BinaryOp::Or, less, equal)),
            Operator::Ge => Ok(self.ir.binary(BinaryOp::Or, greater, equal)),
            _ => self.no_operator(),
        }
    }

    pub(super) fn relate(&mut self, left: &Place, right: &Place, by: By) -> Flow<Relation> {
        let (left, right) = (self.base(left.clone())?, self.base(right.clone())?);
        if left.is_absent() || right.is_absent() {
            // At least one never holds this variant, so the tags decide.
            self.read(if left.is_absent() { &left } else { &right })?;
            return Ok(self.tie());
        }
        match (left.form(), right.form()) {
            (Some((Form::Array | Form::Tensor, _)), Some((Form::Array | Form::Tensor, _))) => {
                self.relate_sequences(left, right, by)
            }
            (Some((Form::Tuple, Some(count))), Some((Form::Tuple, _))) => {
                self.relate_parts(&left, &right, 0..count, by)
            }
            (Some((form @ Form::Shaped(shape), _)), Some((other, _))) if form == other => {
                self.relate_shaped(shape, &left, &right, by)
            }
            (None, None) => match (self.read(&left)?, self.read(&right)?) {
                (Value::Scalar(left), Value::Scalar(right)) => Ok(self.relate_numbers(left, right)),
                _ => self.refuse("device code cannot order these; add `#[derive(DeviceType)]` to their type, or compare them in `comptime!`"),
            },
            _ => self.refuse("device code cannot order values of these types; compare their fields"),
        }
    }

    fn tie(&mut self) -> Relation {
        let (less, equal) = (self.ir.bool(false), self.ir.bool(true));
        Relation {
            less,
            equal,
            greater: less,
        }
    }

    fn relate_numbers(&mut self, left: Id, right: Id) -> Relation {
        let ops = [CompareOp::Lt, CompareOp::Eq, CompareOp::Gt];
        let [less, equal, greater] = ops.map(|op| self.ir.compare(op, left, right));
        Relation {
            less,
            equal,
            greater,
        }
    }

    /// `first`, unless that is a tie.
    fn or_else(&mut self, first: Relation, second: Relation) -> Relation {
        let mut decide = |first_holds, second_holds| {
            let later = self.ir.binary(BinaryOp::And, first.equal, second_holds);
            self.ir.binary(BinaryOp::Or, first_holds, later)
        };
        Relation {
            less: decide(first.less, second.less),
            greater: decide(first.greater, second.greater),
            equal: self.ir.binary(BinaryOp::And, first.equal, second.equal),
        }
    }

    fn as_relation(&mut self, value: Value) -> Flow<Relation> {
        match value {
            Value::Group(_, parts)
                if let [
                    Value::Scalar(less),
                    Value::Scalar(equal),
                    Value::Scalar(greater),
                ] = *parts =>
            {
                Ok(Relation {
                    less,
                    equal,
                    greater,
                })
            }
            _ => self.mismatched(),
        }
    }

    fn relate_parts(
        &mut self,
        left: &Place,
        right: &Place,
        mut parts: std::ops::Range<usize>,
        by: By,
    ) -> Flow<Relation> {
        let tie = self.tie();
        parts.try_fold(tie, |so_far, index| {
            let (left, right) = (self.part(left, index)?, self.part(right, index)?);
            let next = self.relate(&left, &right, by)?;
            Ok(self.or_else(so_far, next))
        })
    }

    fn relate_shaped(
        &mut self,
        shape: &Shape,
        left: &Place,
        right: &Place,
        by: By,
    ) -> Flow<Relation> {
        let Some(ranks) = ranks(shape, by) else {
            let traits = if by == By::Ord {
                "both `PartialOrd` and `Ord`"
            } else {
                "`PartialOrd`"
            };
            return self.refuse(format!(
                "device code cannot tell how `{}` is ordered; derive {traits} beside `DeviceType`, or compare its fields",
                shape.name
            ));
        };
        if !shape.is_enum {
            let relation = self.relate_parts(left, right, shape.parts_of(0), by)?;
            return Ok(if shape.is(REVERSE) {
                relation.reversed()
            } else {
                relation
            });
        }
        let (left_tag, right_tag) = (self.part(left, 0)?, self.part(right, 0)?);
        let (left_rank, right_rank) = (
            self.rank(&left_tag, &ranks)?,
            self.rank(&right_tag, &ranks)?,
        );
        let mut relation = self.relate_numbers(left_rank, right_rank);
        let same = relation.equal;
        for variant in (0..ranks.len()).filter(|&variant| !shape.parts_of(variant).is_empty()) {
            let holds = self.holds(Value::Reference(left_tag.clone()), variant)?;
            let both = self.ir.binary(BinaryOp::And, same, holds);
            // Only the variant that is held may be touched, since it may have references.
            let next = self.branch(both, &mut |this, both| match both {
                true => this
                    .relate_parts(left, right, shape.parts_of(variant), by)
                    .map(Relation::value),
                false => Ok(relation.value()),
            })?;
            relation = self.as_relation(next)?;
        }
        Ok(relation)
    }

    fn rank(&mut self, tag: &Place, ranks: &[usize]) -> Flow<Id> {
        let tag = self.scalar(Value::Reference(tag.clone()))?;
        let moved = ranks
            .iter()
            .enumerate()
            .filter(|&(variant, &rank)| variant != rank);
        Ok(moved.fold(tag, |so_far, (variant, &rank)| {
            let holds = self.is(tag, CompareOp::Eq, variant as u64);
            let rank = self.ir.constant(TAG, rank as u64);
            self.ir.select(holds, rank, so_far)
        }))
    }

    fn relate_sequences(&mut self, left: Place, right: Place, by: By) -> Flow<Relation> {
        let (left, right) = (self.sequence(left)?, self.sequence(right)?);
        let (left_length, right_length) = (self.length(&left)?, self.length(&right)?);
        let (common, tie) = (
            self.ir.binary(BinaryOp::Min, left_length, right_length),
            self.tie(),
        );
        let state = self.own(tie.value())?;
        self.count_to(common, &mut |this, index| {
            let (left, right) = (this.item_at(&left, index)?, this.item_at(&right, index)?);
            let next = this.relate(&left, &right, by)?;
            let so_far = this.read(&state).and_then(|it| this.as_relation(it))?;
            let both = this.or_else(so_far, next);
            this.write(&state, both.value())
        })?;
        let items = self.read(&state).and_then(|it| self.as_relation(it))?;
        let lengths = self.relate_numbers(left_length, right_length);
        Ok(self.or_else(items, lengths))
    }

    /// The `Ordering` that a relation is.
    fn ordering(&mut self, relation: Relation) -> Value {
        let [less, equal, greater] = [0, 1, 2].map(|tag| self.ir.constant(TAG, tag));
        let not_less = self.ir.select(relation.greater, greater, equal);
        let tag = self.ir.select(relation.less, less, not_less);
        Value::Group(Form::Shaped(ORDERING), [Value::Scalar(tag)].into())
    }

    /// The relation that an `Ordering` is.
    fn relation(&mut self, ordering: Value) -> Flow<Relation> {
        let tag = self
            .base(ordering.into())
            .and_then(|place| self.part(&place, 0))?;
        let (tag, equal) = (
            self.scalar(Value::Reference(tag))?,
            self.ir.constant(TAG, 1),
        );
        Ok(self.relate_numbers(tag, equal))
    }

    /// The relation that `function` gives for these arguments.
    pub(super) fn relate_by(&mut self, function: &Place, arguments: Vec<Value>) -> Flow<Relation> {
        let ordering = self.call_value(function, arguments)?;
        self.relation(ordering)
    }

    /// `cmp`, `partial_cmp` and `total_cmp`.
    pub(super) fn comparing_method(&mut self, name: &str, left: &Place, right: Value) -> Flow {
        let relation = match name {
            "cmp" => self.relate(left, &right.into(), By::Ord)?,
            "partial_cmp" => self.relate(left, &right.into(), By::PartialOrd)?,
            _ => {
                let (left, right) = (
                    self.scalar(Value::Reference(left.clone()))?,
                    self.scalar(right)?,
                );
                let (left, right) = (self.total_rank(left), self.total_rank(right));
                self.relate_numbers(left, right)
            }
        };
        let ordering = self.ordering(relation);
        if name != "partial_cmp" {
            return Ok(ordering);
        }
        let differ = self
            .ir
            .binary(BinaryOp::Or, relation.less, relation.greater);
        let ordered = self.ir.binary(BinaryOp::Or, differ, relation.equal);
        Ok(self.option(ordered, ordering))
    }

    /// An unsigned number that grows with a float, in IEEE 754's total order.
    fn total_rank(&mut self, float: Id) -> Id {
        let ty = super::unsigned(self.ir.ty(float));
        let (bits, sign) = (self.ir.bitcast(float, ty), 1 << (ty.bits() - 1));
        let is_negative = self.is(bits, CompareOp::Ge, sign);
        let (flipped, raised) = (
            self.ir.unary(UnaryOp::Not, bits),
            self.offset(BinaryOp::Or, bits, sign),
        );
        self.ir.select(is_negative, flipped, raised)
    }

    /// The methods of `Ordering`.
    pub(super) fn ordering_method(
        &mut self,
        name: &str,
        place: &Place,
        arguments: &[Value],
    ) -> Flow {
        let this = self.read(place)?;
        let relation = self.relation(this.clone())?;
        let (holds, negated) = match (name, arguments) {
            ("is_lt" | "is_ge", []) => (relation.less, name == "is_ge"),
            ("is_eq" | "is_ne", []) => (relation.equal, name == "is_ne"),
            ("is_gt" | "is_le", []) => (relation.greater, name == "is_le"),
            ("reverse", []) => return Ok(self.ordering(relation.reversed())),
            ("then", [other]) => return self.either(relation.equal, other, &this),
            ("then_with", [function]) => {
                return self.branch(relation.equal, &mut |tracer, tied| match tied {
                    true => tracer.call_value(&function.clone().into(), Vec::new()),
                    false => Ok(this.clone()),
                });
            }
            _ => return self.no_method(name),
        };
        Ok(Value::Scalar(if negated {
            self.ir.unary(UnaryOp::Not, holds)
        } else {
            holds
        }))
    }

    pub(super) fn either(&mut self, condition: Id, then: &Value, otherwise: &Value) -> Flow {
        let chosen = self.choice(condition, then.clone().into(), otherwise.clone().into());
        self.read(&chosen)
    }

    /// `min`, `max` and their `_by` and `_by_key` forms. Of two equal values, `min` gives the first
    /// and `max` the second.
    pub(super) fn extreme(
        &mut self,
        name: &str,
        [first, second]: [&Value; 2],
        function: Option<&Place>,
    ) -> Flow {
        let is_min = name.starts_with("min");
        let descending = match (function, first, second) {
            (None, &Value::Scalar(first), &Value::Scalar(second))
                if self.ir.ty(first) != gridlane_ir::Ty::Bool =>
            {
                let op = if is_min { BinaryOp::Min } else { BinaryOp::Max };
                return Ok(Value::Scalar(self.ir.binary(op, first, second)));
            }
            (None, ..) => {
                self.relate(&second.clone().into(), &first.clone().into(), By::Ord)?
                    .less
            }
            (Some(key), ..) if name.ends_with("_key") => {
                let second = self.call_value(key, vec![second.clone().borrowed()])?;
                let first = self.call_value(key, vec![first.clone().borrowed()])?;
                self.relate(&second.into(), &first.into(), By::Ord)?.less
            }
            (Some(compare), ..) => {
                let both = vec![first.clone().borrowed(), second.clone().borrowed()];
                self.relate_by(compare, both)?.greater
            }
        };
        match is_min {
            true => self.either(descending, second, first),
            false => self.either(descending, first, second),
        }
    }

    /// `Ord::clamp`.
    pub(super) fn clamp(&mut self, [value, low, high]: [&Value; 3]) -> Flow {
        let mut less = |left: &Value, right: &Value| {
            let relation = self.relate(&left.clone().into(), &right.clone().into(), By::Ord)?;
            Ok(relation.less)
        };
        let (crossed, below, above) = (less(high, low)?, less(value, low)?, less(high, value)?);
        let ordered = self.ir.unary(UnaryOp::Not, crossed);
        self.assert(ordered, "`clamp` was given a minimum above its maximum");
        let lowered = self.either(above, high, value)?;
        self.either(below, low, &lowered)
    }
}
