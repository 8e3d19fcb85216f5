//! What can be told of a type from spelling alone.
//!
//! Hints only save work: an operator between known numbers needs no slot to look for a user's
//! `impl`, and a literal beside one needs no slot for its type.

use syn::{Generics, Type, TypeParamBound};

use super::Lowerer;
use crate::types::{bare_type, bounds_of, is_primitive, last_name, plain_type_name, wrapped};

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Hint {
    /// A number, a `bool` or a vector.
    Number,
    Reference(Box<Hint>),
    /// An array, a slice, a tensor or shared memory.
    List(Box<Hint>),
    /// A range, or an iterator over one.
    Counter,
    #[default]
    Unknown,
}

impl Hint {
    pub(super) fn referent(&self) -> &Self {
        match self {
            Self::Reference(inner) => inner.referent(),
            other => other,
        }
    }

    pub(super) fn is_number(&self) -> bool {
        *self.referent() == Self::Number
    }

    pub(super) fn number_if(known: bool) -> Self {
        if known { Self::Number } else { Self::Unknown }
    }

    pub(super) fn list(self) -> Self {
        Self::List(Box::new(self))
    }

    /// What a method of the language gives when it is called on this.
    pub(super) fn after(&self, method: &str) -> Self {
        const KEEP_NUMBERS: [&str; 24] = [
            "min",
            "max",
            "clamp",
            "abs",
            "sqrt",
            "exp",
            "ln",
            "sin",
            "cos",
            "tanh",
            "erf",
            "powf",
            "powi",
            "pow",
            "floor",
            "ceil",
            "round",
            "recip",
            "mul_add",
            "wrapping_add",
            "wrapping_sub",
            "wrapping_mul",
            "rotate_left",
            "div_ceil",
        ];
        match (self.referent(), method) {
            (Self::Number, _) => Self::number_if(KEEP_NUMBERS.contains(&method)),
            (Self::List(_), "len" | "shape" | "stride" | "rank") => Self::Number,
            (Self::Counter, "rev" | "step_by") => Self::Counter,
            _ => Self::Unknown,
        }
    }
}

pub(crate) fn number_parameters(generics: &Generics) -> impl Iterator<Item = String> {
    let is_number = |bound: &TypeParamBound| {
        matches!(bound, TypeParamBound::Trait(bound)
            if matches!(last_name(&bound.path).as_str(), "Float" | "Int" | "Numeric"))
    };
    let names = generics
        .type_params()
        .map(|parameter| parameter.ident.to_string());
    names.filter(move |name| bounds_of(generics, name).into_iter().any(is_number))
}

impl Lowerer {
    pub(super) fn is_number_type(&self, name: &str) -> bool {
        is_primitive(name) || self.numbers.iter().any(|number| number == name)
    }

    pub(super) fn hint_of(&self, ty: &Type) -> Hint {
        match bare_type(ty) {
            Type::Reference(reference) => Hint::Reference(Box::new(self.hint_of(&reference.elem))),
            Type::Slice(slice) => self.hint_of(&slice.elem).list(),
            Type::Array(array) => self.hint_of(&array.elem).list(),
            _ => match wrapped(ty, "Shared").or(wrapped(ty, "Tensor")) {
                Some(item) => self.hint_of(item).list(),
                None => Hint::number_if(
                    plain_type_name(ty).is_some_and(|name| self.is_number_type(&name)),
                ),
            },
        }
    }
}
