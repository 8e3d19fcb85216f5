//! The types of host values, as the tracer sees them.

use std::cmp::Ordering;
use std::ops::Range;

use gridlane_ir as ir;

use super::value::Form;
use crate::rules::Shaped;
use crate::support::Constant;

/// The names in a struct or an enum. A struct has one variant.
pub struct Shape {
    pub name: &'static str,
    pub is_enum: bool,
    pub is_standard: bool,
    pub variants: &'static [Variant],
    pub fieldwise: Fieldwise,
    /// What the host makes of two variants without fields, where it can compare them.
    pub compare: fn(usize, usize) -> Comparison,
}

/// Which of a type's methods are known to work field by field, as derived ones do.
pub struct Fieldwise {
    pub eq: bool,
    pub partial_cmp: bool,
    pub cmp: bool,
    pub clone: bool,
}

/// The results of `eq`, `partial_cmp` and `cmp`.
pub struct Comparison {
    pub equal: Option<bool>,
    pub partial: Option<Ordering>,
    pub total: Option<Ordering>,
}

impl Comparison {
    pub const NONE: Self = Self {
        equal: None,
        partial: None,
        total: None,
    };
}

pub struct Variant {
    pub name: &'static str,
    pub fields: &'static [&'static str],
    pub discriminant: i128,
}

/// The type of an enum's first part, which numbers its variant from 0.
pub(super) const TAG: ir::Ty = ir::Ty::U32;

impl Shape {
    /// Whether it is this type of the standard library, rather than a user's of the same name.
    pub(super) fn is(&self, standard: &Self) -> bool {
        self.is_standard && self.name == standard.name
    }

    /// Where a variant's fields are among a value's parts: after the tag, and those of the
    /// variants before it.
    pub(super) fn parts_of(&self, variant: usize) -> Range<usize> {
        let before: usize = self.variants[..variant]
            .iter()
            .map(|earlier| earlier.fields.len())
            .sum();
        let start = usize::from(self.is_enum) + before;
        start..start + self.variants[variant].fields.len()
    }

    /// A struct answers to any name, since it may be `Self` or an alias.
    pub(super) fn variant_named(&self, name: &str) -> Option<usize> {
        self.variants
            .iter()
            .position(|variant| !self.is_enum || variant.name == name)
    }
}

/// A type, with its layout on the host.
#[derive(Clone)]
pub struct Ty {
    pub(super) bytes: usize,
    pub(super) kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Scalar(ir::Ty),
    /// Parts, each with its offset.
    Record(Form, Vec<(usize, Ty)>),
    /// An array or a vector.
    Array(Form, Box<Ty>, usize),
    /// Items whose number comes before them.
    List(Box<Ty>),
    Reference(Box<Ty>),
    Fragment(ir::FragmentType),
}

impl Ty {
    pub(crate) fn scalar(ty: ir::Ty) -> Self {
        Self {
            bytes: ty.bytes() as usize,
            kind: Kind::Scalar(ty),
        }
    }

    pub(crate) fn array(item: Self, length: usize) -> Self {
        Self::repeated(Form::Array, item, length)
    }

    pub(crate) fn vector(item: Self, length: usize) -> Self {
        Self::repeated(Form::Vector, item, length)
    }

    pub(super) fn repeated(form: Form, item: Self, length: usize) -> Self {
        Self {
            bytes: item.bytes.saturating_mul(length),
            kind: Kind::Array(form, Box::new(item), length),
        }
    }

    pub(crate) fn list(item: Self) -> Self {
        Self {
            bytes: 0,
            kind: Kind::List(Box::new(item)),
        }
    }

    pub(crate) fn reference(referent: Self) -> Self {
        Self {
            bytes: 0,
            kind: Kind::Reference(Box::new(referent)),
        }
    }

    pub(crate) const fn fragment(of: ir::FragmentType) -> Self {
        Self {
            bytes: 0,
            kind: Kind::Fragment(of),
        }
    }

    pub(crate) fn tuple(bytes: usize, parts: Vec<(usize, Self)>) -> Self {
        Self {
            bytes,
            kind: Kind::Record(Form::Tuple, parts),
        }
    }

    pub fn shaped<T: Shaped>(mut fields: Vec<(usize, Self)>) -> Self {
        if T::SHAPE.is_enum {
            fields.insert(0, (0, Self::scalar(TAG)));
        }
        Self {
            bytes: size_of::<T>(),
            kind: Kind::Record(Form::Shaped(T::SHAPE), fields),
        }
    }

    /// The numbers in a value; for a list, in an empty one.
    pub(super) fn scalars(&self) -> usize {
        match &self.kind {
            Kind::Scalar(_) | Kind::List(_) => 1,
            Kind::Record(_, parts) => parts
                .iter()
                .map(|(_, part)| part.scalars())
                .fold(0, usize::saturating_add),
            Kind::Array(_, item, length) => item.scalars().saturating_mul(*length),
            Kind::Reference(referent) => referent.scalars(),
            Kind::Fragment(_) => 0,
        }
    }

    /// Whether its numbers depend on the length of a list.
    pub(super) fn has_list(&self) -> bool {
        match &self.kind {
            Kind::Scalar(_) | Kind::Fragment(_) => false,
            Kind::List(_) => true,
            Kind::Record(_, parts) => parts.iter().any(|(_, part)| part.has_list()),
            Kind::Array(_, inner, _) | Kind::Reference(inner) => inner.has_list(),
        }
    }

    /// The type of a number, or of a vector's components.
    pub(super) fn component(&self) -> Option<ir::Ty> {
        match &self.kind {
            Kind::Scalar(ty) => Some(*ty),
            Kind::Array(_, item, _) => item.component(),
            _ => None,
        }
    }

    /// The bits that `DeviceType::__flatten` would give for `constant`, if it has this type.
    pub(crate) fn flatten(&self, constant: &Constant, out: &mut Vec<u64>) -> Option<()> {
        match (&self.kind, constant) {
            (_, Constant::Absent) => out.extend(std::iter::repeat_n(0, self.scalars())),
            (Kind::Reference(referent), _) => referent.flatten(constant, out)?,
            (Kind::Scalar(_), Constant::Bits(bits)) => out.push(*bits),
            (Kind::Record(_, types), Constant::Group(parts)) if types.len() == parts.len() => {
                types
                    .iter()
                    .zip(parts)
                    .try_for_each(|((_, ty), part)| ty.flatten(part, out))?;
            }
            (Kind::Array(_, ty, _) | Kind::List(ty), Constant::Group(items)) => {
                if matches!(self.kind, Kind::List(_)) {
                    out.push(items.len() as u64);
                }
                items.iter().try_for_each(|item| ty.flatten(item, out))?;
            }
            _ => return None,
        }
        Some(())
    }
}
