//! Tests places against patterns, and binds their parts.

use gridlane_ir::BinaryOp;
use gridlane_syntax::{Binding, Expr, Operator, Pattern};

use super::gather::Gather;
use super::place::Place;
use super::value::{Form, Value};
use super::{Flow, Id, Stop, Tracer};

/// A struct, tuple or array pattern, set against a place.
struct Opened<'a> {
    /// Whether the place has the variant or the length. Its parts may be read only if so.
    fits: Id,
    parts: Vec<(&'a Pattern, Place)>,
}

impl Tracer {
    /// The variables of a `let` that has no value.
    pub(super) fn declare(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Bind { local, .. } => self.bind(*local, self.cell()),
            Pattern::Sequence { before, after, .. } => before
                .iter()
                .chain(after)
                .for_each(|part| self.declare(part)),
            Pattern::Struct { fields, .. } => {
                fields.iter().for_each(|(_, part)| self.declare(part))
            }
            _ => {}
        }
    }

    pub(super) fn test(&mut self, pattern: &Pattern, place: &Place) -> Flow<Id> {
        match pattern {
            Pattern::Wild | Pattern::Bind { inner: None, .. } => Ok(self.ir.bool(true)),
            Pattern::Bind {
                inner: Some(inner), ..
            }
            | Pattern::Reference { inner } => self.test(inner, place),
            Pattern::Equal { value } => {
                let subject = self.referent(Value::Reference(place.clone()))?;
                let value = self.beside(value, &subject)?;
                self.equal(&subject.into(), &value.into(), true)
            }
            Pattern::Range {
                start,
                end,
                inclusive,
            } => {
                let subject = self.referent(Value::Reference(place.clone()))?;
                let above = self.within(&subject, Operator::Ge, start)?;
                let below = self.within(
                    &subject,
                    if *inclusive {
                        Operator::Le
                    } else {
                        Operator::Lt
                    },
                    end,
                )?;
                Ok(self.ir.binary(BinaryOp::And, above, below))
            }
            Pattern::Or { cases } => {
                let none = self.ir.bool(false);
                cases.iter().try_fold(none, |any, case| {
                    self.test(case, place)
                        .map(|this| self.ir.binary(BinaryOp::Or, any, this))
                })
            }
            Pattern::Sequence { .. } | Pattern::Struct { .. } => {
                let Opened { fits, parts } = self.open(pattern, place)?;
                if parts.iter().all(|(part, _)| {
                    matches!(part, Pattern::Wild | Pattern::Bind { inner: None, .. })
                }) {
                    return Ok(fits);
                }
                self.and_then(fits, &mut |this| {
                    let all = this.ir.bool(true);
                    parts.iter().try_fold(all, |all, (part, place)| {
                        this.test(part, place)
                            .map(|next| this.ir.binary(BinaryOp::And, all, next))
                    })
                })
            }
        }
    }

    fn within(&mut self, subject: &Value, operator: Operator, limit: &Option<Expr>) -> Flow<Id> {
        let Some(limit) = limit else {
            return Ok(self.ir.bool(true));
        };
        let limit = self.beside(limit, subject)?;
        self.operate(operator, subject.clone(), limit)
            .and_then(|holds| self.scalar(holds))
    }

    /// Binds the variables of a pattern that is known to match. `borrowed` is Rust's default
    /// binding mode: set once the pattern has looked through a reference.
    pub(super) fn destructure(
        &mut self,
        pattern: &Pattern,
        place: &Place,
        borrowed: bool,
    ) -> Flow<()> {
        match pattern {
            Pattern::Bind { local, mode, inner } => {
                let value = match mode {
                    _ if place.is_absent() => self.read(place).and(Err(Stop::Diverged))?,
                    Binding::Reference => Value::Reference(self.frozen(place)?),
                    Binding::MutableReference => Value::Reference(place.clone()),
                    Binding::Value if borrowed => Value::Reference(place.clone()),
                    _ => self.read(place)?,
                };
                let variable = match mode {
                    Binding::Mutable => self.own(value)?,
                    Binding::Comptime { name } if !self.is_constant(&value) => {
                        return self.refuse(format!("`{name}` is `#[comptime]`, but this argument is known only when the kernel runs; pass a constant"));
                    }
                    _ => self.keep(value),
                };
                self.bind(*local, variable);
                inner
                    .iter()
                    .try_for_each(|inner| self.destructure(inner, place, borrowed))
            }
            Pattern::Reference { inner } => {
                let referent = self.follow(place)?.unwrap_or_else(|| place.clone());
                self.destructure(inner, &referent, false)
            }
            Pattern::Sequence { .. } | Pattern::Struct { .. } => {
                let borrowed = borrowed || self.follow(place)?.is_some();
                let Opened { fits, parts } = self.open(pattern, place)?;
                if self.ir.as_const(fits) == Some(0) {
                    return Err(Stop::Diverged);
                }
                parts
                    .iter()
                    .try_for_each(|(part, place)| self.destructure(part, place, borrowed))
            }
            Pattern::Wild | Pattern::Equal { .. } | Pattern::Range { .. } | Pattern::Or { .. } => {
                Ok(())
            }
        }
    }

    fn open<'a>(&mut self, pattern: &'a Pattern, place: &Place) -> Flow<Opened<'a>> {
        let place = self.base(place.clone())?;
        let (name, form) = match pattern {
            Pattern::Sequence { variant, .. } => {
                (variant.as_deref().unwrap_or_default(), place.form())
            }
            Pattern::Struct { variant, .. } => (variant.as_str(), place.form()),
            _ => return self.mismatched(),
        };
        let (mut fits, range, names) = match form {
            Some((Form::Array | Form::Tensor, _)) => return self.open_array(pattern, place),
            Some((Form::Tuple, Some(count))) => (self.ir.bool(true), 0..count, &[][..]),
            Some((Form::Range { .. }, _)) => (self.ir.bool(true), 0..2, &["start", "end"][..]),
            Some((Form::Shaped(shape), _)) => {
                let Some(variant) = shape.variant_named(name) else {
                    return self.refuse(format!("`{}` has no variant `{name}`; spell it as it is declared, and name constants in capitals", shape.name));
                };
                let fits = match shape.is_enum {
                    true => self.part(&place, 0).and_then(|tag| self.holds(Value::Reference(tag), variant))?,
                    false => self.ir.bool(true),
                };
                (fits, shape.parts_of(variant), shape.variants[variant].fields)
            }
            _ => return self.refuse("device code cannot look into this value; add `#[derive(DeviceType)]` to its type, match it in `comptime!`, or name a constant in capitals"),
        };
        if let Pattern::Sequence {
            before, rest: None, ..
        } = pattern
            && before.len() != range.len()
        {
            return self.refuse(format!(
                "device code takes `{name}` for a variant; name constants in capitals"
            ));
        }
        let positions: Vec<_> = match pattern {
            Pattern::Sequence { before, after, .. } => {
                let last = range.end.saturating_sub(after.len())..;
                before
                    .iter()
                    .zip(range.clone())
                    .chain(after.iter().zip(last))
                    .collect()
            }
            Pattern::Struct { fields, .. } => {
                let position = |name: &str| {
                    names
                        .iter()
                        .position(|field| *field == name)
                        .map_or(usize::MAX, |index| range.start + index)
                };
                fields
                    .iter()
                    .map(|(name, field)| (field, position(name)))
                    .collect()
            }
            _ => Vec::new(),
        };
        let parts: Vec<_> = positions
            .into_iter()
            .map(|(part, index)| Ok((part, self.part(&place, index)?)))
            .gather()?;
        for index in range {
            // A variant whose fields were never given is not the one held.
            let part = self.part(&place, index)?;
            if part.is_absent() {
                self.read(&part)?;
                fits = self.ir.bool(false);
            }
        }
        Ok(Opened { fits, parts })
    }

    fn open_array<'a>(&mut self, pattern: &'a Pattern, place: Place) -> Flow<Opened<'a>> {
        let Pattern::Sequence {
            before,
            rest,
            after,
            ..
        } = pattern
        else {
            return self.mismatched();
        };
        let sequence = self.sequence(place)?;
        let (length, named) = (
            self.length(&sequence)?,
            self.ir.usize((before.len() + after.len()) as u64),
        );
        let operator = if rest.is_some() {
            Operator::Ge
        } else {
            Operator::Eq
        };
        let fits = self
            .operate(operator, Value::Scalar(length), Value::Scalar(named))
            .and_then(|fits| self.scalar(fits))?;
        let enough = self.ir.binary(BinaryOp::Max, length, named);
        let mut parts = Vec::new();
        for (index, part) in before.iter().enumerate() {
            let index = self.ir.usize(index as u64);
            parts.push((part, self.item_at(&sequence, index)?));
        }
        if let Some(rest) = rest.as_deref().filter(|rest| **rest != Pattern::Wild) {
            let (start, count) = (
                self.ir.usize(before.len() as u64),
                self.ir.binary(BinaryOp::Sub, enough, named),
            );
            parts.push((rest, self.window(&sequence, start, count)?));
        }
        for (index, part) in after.iter().enumerate() {
            let index = self.offset(BinaryOp::Sub, enough, (after.len() - index) as u64);
            parts.push((part, self.item_at(&sequence, index)?));
        }
        Ok(Opened { fits, parts })
    }
}
