//! `println!`: the device passes numbers, and the host formats them.

use std::fmt::{Binary, Debug, Display, LowerExp, LowerHex, Octal};
use std::sync::Arc;

use gridlane_ir::Ty;
use gridlane_syntax::{Piece, Slot};

use super::gather::Gather;
use super::ty::Shape;
use super::value::{Form, Value};
use super::{Flow, Id, Tracer};
use crate::support::Item;

/// Text with holes for a print's arguments.
pub(super) enum Shown {
    Text(String),
    Number(Ty, usize, Spec),
    Row(Vec<Shown>),
    /// The argument that holds an enum's tag, and each variant.
    Variants(usize, Vec<Shown>),
}

/// What follows the colon in `{:>+8.3}`.
#[derive(Clone, Copy)]
pub(super) struct Spec {
    fill: char,
    align: Option<char>,
    plus: bool,
    alternate: bool,
    zeros: bool,
    width: usize,
    precision: Option<usize>,
    style: Option<char>,
}

impl Spec {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_align = |mark: &char| "<^>".contains(*mark);
        let (fill, align, skip) = match (text.chars().next(), text.chars().nth(1).filter(is_align))
        {
            (Some(fill), Some(align)) => (fill, Some(align), fill.len_utf8() + 1),
            (Some(align), None) if is_align(&align) => (' ', Some(align), 1),
            _ => (' ', None, 0),
        };
        let mut rest = &text[skip..];
        let [plus, alternate, zeros] =
            ['+', '#', '0'].map(|flag| rest.strip_prefix(flag).map(|after| rest = after).is_some());
        let (numbers, style) = rest.split_at(
            rest.trim_end_matches(|mark: char| !mark.is_ascii_digit())
                .len(),
        );
        let (width, precision) = numbers
            .split_once('.')
            .map_or((numbers, None), |(width, precision)| {
                (width, Some(precision))
            });
        let number = |digits: &str| {
            if digits.is_empty() {
                Some(0)
            } else {
                digits.parse::<u16>().ok().map(usize::from)
            }
        };
        let precision = match precision {
            Some(digits) => Some(number(digits)?),
            None => None,
        };
        let known =
            ["", "?", "x", "X", "b", "o", "e"].contains(&style) && !(alternate && style == "?");
        known.then_some(Self {
            fill,
            align,
            plus,
            alternate,
            zeros,
            width: number(width)?,
            precision,
            style: style.chars().next(),
        })
    }

    fn int(self, value: impl Display + LowerHex + Binary + Octal + LowerExp) -> String {
        let (prefix, digits) = match self.style {
            Some('x') => ("0x", format!("{value:x}")),
            Some('X') => ("0x", format!("{value:x}").to_uppercase()),
            Some('b') => ("0b", format!("{value:b}")),
            Some('o') => ("0o", format!("{value:o}")),
            Some('e') => (
                "",
                self.precision.map_or_else(
                    || format!("{value:e}"),
                    |digits| format!("{value:.digits$e}"),
                ),
            ),
            _ => ("", value.to_string()),
        };
        self.number(if self.alternate { prefix } else { "" }, &digits)
    }

    fn float(self, value: impl Display + Debug + LowerExp) -> String {
        self.number(
            "",
            &match (self.style, self.precision) {
                (Some('e'), Some(digits)) => format!("{value:.digits$e}"),
                (Some('e'), None) => format!("{value:e}"),
                (_, Some(digits)) => format!("{value:.digits$}"),
                (Some('?'), None) => format!("{value:?}"),
                (_, None) => value.to_string(),
            },
        )
    }

    fn number(self, prefix: &str, text: &str) -> String {
        let (sign, digits) = match text.strip_prefix('-') {
            Some(digits) => ("-", digits),
            None => (if self.plus && text != "NaN" { "+" } else { "" }, text),
        };
        if self.zeros {
            return format!(
                "{sign}{prefix}{digits:0>width$}",
                width = self.width.saturating_sub(sign.len() + prefix.len())
            );
        }
        self.pad(&format!("{sign}{prefix}{digits}"), '>')
    }

    fn pad(self, text: &str, usual: char) -> String {
        let gap = self.width.saturating_sub(text.chars().count());
        let before = match self.align.unwrap_or(usual) {
            '<' => 0,
            '^' => gap / 2,
            _ => gap,
        };
        let fill = |count| self.fill.to_string().repeat(count);
        format!("{}{text}{}", fill(before), fill(gap - before))
    }

    fn show(self, ty: Ty, bits: u64) -> String {
        match ty {
            Ty::Bool => self.pad(if bits == 0 { "false" } else { "true" }, '<'),
            Ty::F64 => self.float(ty.decode_float(bits)),
            _ if ty.is_float() => self.float(ty.decode_float(bits) as f32),
            _ if ty.is_signed() && matches!(self.style, None | Some('?' | 'e')) => {
                self.int(ty.sign_extend(bits))
            }
            _ => self.int(bits),
        }
    }
}

impl Shown {
    pub(super) fn write(&self, bits: &[u64], out: &mut String) {
        let argument = |index: usize| bits.get(index).copied().unwrap_or(0);
        match self {
            Self::Text(text) => out.push_str(text),
            Self::Number(ty, index, spec) => out.push_str(&spec.show(*ty, argument(*index))),
            Self::Row(parts) => parts.iter().for_each(|part| part.write(bits, out)),
            Self::Variants(tag, variants) => variants
                .get(argument(*tag) as usize)
                .iter()
                .for_each(|variant| variant.write(bits, out)),
        }
    }

    fn list(open: String, items: Vec<Self>, close: &str) -> Self {
        let mut row = vec![Self::Text(open)];
        for (index, item) in items.into_iter().enumerate() {
            row.extend([Self::Text(if index == 0 { "" } else { ", " }.into()), item]);
        }
        row.push(Self::Text(close.into()));
        Self::Row(row)
    }
}

impl Value {
    /// The string that it is, which only the host can have.
    pub(super) fn text(&self) -> Option<&str> {
        let owned = || self.host::<String>().map(String::as_str);
        self.host::<&str>().copied().or_else(owned)
    }
}

impl Tracer {
    pub(super) fn print(&mut self, pieces: &[Piece], values: &[Value], types: &[Slot]) -> Flow {
        // The IR cannot tell one from a `u32`.
        for &slot in types {
            if let Item::TypeName(name) = self.item(slot)?
                && name
                    .split(|mark| " &()[]<>,;".contains(mark))
                    .any(|word| word == "char")
            {
                return self.refuse("a kernel cannot print a `char`; print it `as u32`");
            }
        }
        let (mut row, mut arguments) = (Vec::new(), Vec::new());
        for piece in pieces {
            row.push(match piece {
                Piece::Text { text } => Shown::Text(text.clone()),
                Piece::Argument { index, spec } => match (Spec::parse(spec), values.get(*index as usize)) {
                    (Some(spec), Some(value)) => self.referent(value.clone()).and_then(|value| self.show(&value, spec, true, &mut arguments))?,
                    _ => return self.refuse(format!("a kernel cannot print with `{{:{spec}}}`; use `{{}}`, `{{:?}}`, or a width, precision or radix")),
                },
            });
        }
        let row = Shown::Row(row);
        let format = move |bits: &[u64]| {
            let mut text = String::new();
            row.write(bits, &mut text);
            text
        };
        self.ir.print(Arc::new(format), &arguments);
        Ok(Value::unit())
    }

    /// `held` is false inside an enum, where a reference may point nowhere.
    pub(super) fn show(
        &mut self,
        value: &Value,
        spec: Spec,
        held: bool,
        arguments: &mut Vec<Id>,
    ) -> Flow<Shown> {
        if let Some(text) = value.text() {
            let cut: String = text
                .chars()
                .take(spec.precision.unwrap_or(usize::MAX))
                .collect();
            return Ok(Shown::Text(if spec.style == Some('?') {
                format!("{text:?}")
            } else {
                spec.pad(&cut, '<')
            }));
        }
        let mut all = |this: &mut Self, parts: &[Value]| {
            parts
                .iter()
                .map(|part| this.show(part, spec, held, arguments))
                .gather()
        };
        Ok(match value {
            Value::Group(Form::Tuple, parts) => Shown::list("(".into(), all(self, parts)?, if parts.len() == 1 { ",)" } else { ")" }),
            Value::Group(Form::Array, items) => Shown::list("[".into(), all(self, items)?, "]"),
            Value::Group(Form::Vector, items) => Shown::list("Vector([".into(), all(self, items)?, "])"),
            Value::Group(Form::Shaped(shape), parts) if spec.style == Some('?') => self.show_shaped(shape, parts, spec, held, arguments)?,
            Value::Scalar(id) => {
                arguments.push(*id);
                Shown::Number(self.ir.ty(*id), arguments.len() - 1, spec)
            }
            Value::Reference(_) if held => self.referent(value.clone()).and_then(|value| self.show(&value, spec, held, arguments))?,
            Value::Absent => Shown::Row(Vec::new()),
            _ => return self.refuse("a kernel prints numbers, and with `{:?}` small arrays, tuples, structs and enums of them; print its parts"),
        })
    }

    fn show_shaped(
        &mut self,
        shape: &Shape,
        parts: &[Value],
        spec: Spec,
        held: bool,
        arguments: &mut Vec<Id>,
    ) -> Flow<Shown> {
        let mut variants = Vec::new();
        for (index, variant) in shape.variants.iter().enumerate() {
            let named = variant.fields.first().is_some_and(|first| *first != "0");
            let mut fields = Vec::new();
            for (name, part) in variant.fields.iter().zip(&parts[shape.parts_of(index)]) {
                let label = Shown::Text(if named {
                    format!("{name}: ")
                } else {
                    String::new()
                });
                fields.push(Shown::Row(vec![
                    label,
                    self.show(part, spec, held && !shape.is_enum, arguments)?,
                ]));
            }
            variants.push(match (fields.is_empty(), named) {
                (true, _) => Shown::Text(variant.name.into()),
                (_, true) => Shown::list(format!("{} {{ ", variant.name), fields, " }"),
                (_, false) => Shown::list(format!("{}(", variant.name), fields, ")"),
            });
        }
        if !shape.is_enum {
            return Ok(Shown::Row(variants));
        }
        arguments.push(self.scalar(parts[0].clone())?);
        Ok(Shown::Variants(arguments.len() - 1, variants))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! agree {
        ($ty:ident, $value:expr, $bits:expr; $($spec:literal)*) => {$(
            let shown = Spec::parse($spec).unwrap().show(Ty::$ty, $bits);
            assert_eq!(shown, format!(concat!("{:", $spec, "}"), $value), "{}", $spec);
        )*};
    }

    #[test]
    fn numbers_are_shown_as_rust_shows_them() {
        for value in [0i32, 7, -42, i32::MIN] {
            agree!(I32, value, u64::from(value as u32); "" "?" "6" "<6" "*^7" "+" "06" "+06" "x" "#X" "#012b" "o" "e");
        }
        for value in [
            0.0f32,
            -0.0,
            1.0,
            0.1,
            -2.5e-9,
            3e20,
            f32::INFINITY,
            f32::NAN,
        ] {
            agree!(F32, value, value.to_bits().into(); "" "?" ".3" "9.2" "<9.0" "+.1" "09.2" "e" ".2e" ".2?");
        }
        agree!(Bool, true, 1; "" "6" ">6");
    }

    #[test]
    fn any_spec_is_parsed_or_refused() {
        let (mut rng, marks) = (
            fastrand::Rng::with_seed(3),
            ['<', '^', '+', '#', '0', '9', '.', '?', 'x', 'e', 'é', ' '],
        );
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..6))
                .filter_map(|_| rng.choice(marks))
                .collect();
            if let Some(spec) = Spec::parse(&text) {
                assert!(spec.show(Ty::U8, 5).chars().count() >= spec.width, "{text}");
            }
        }
    }
}
