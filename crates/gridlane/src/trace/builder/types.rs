//! Types that are chosen at run time, with their layout in a buffer.

use std::fmt;
use std::sync::Arc;

use gridlane_ir as ir;

use crate::trace::ty::{Kind, Ty};
use crate::trace::value::Form;
use crate::{DeviceType, Error, Result};

const MAX_NESTING: usize = 32;
/// Counts the fields of nested structs too, and those of an array's item once.
const MAX_FIELDS: usize = 4096;
const MAX_BYTES: usize = u32::MAX as usize;
/// No buffer starts on a larger multiple.
const MAX_ALIGN: usize = 256;

/// The type of a value or of a buffer's elements: a number, `bool`, an array or a struct.
///
/// A struct's fields have positions and no names. Offsets matter only in buffers: elsewhere, two
/// structs with the same fields can stand for each other. A type nests at most 32 deep, has at most
/// 4,096 fields in all, and is smaller than 4 GiB.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Type(Repr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Scalar(ir::Ty),
    Aggregate(Arc<Aggregate>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Aggregate {
    parts: Parts,
    size: usize,
    align: usize,
    nesting: usize,
    fields: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Parts {
    Items(Type, usize),
    /// Each with its offset.
    Fields(Vec<(usize, Type)>),
}

macro_rules! scalars {
    ($($name:ident $ty:ident $text:literal,)*) => {$(
        #[doc = concat!("`", $text, "`.")]
        pub const $name: Self = Self::scalar(ir::Ty::$ty);
    )*};
}

impl Type {
    scalars! {
        BOOL Bool "bool",
        I8 I8 "i8", I16 I16 "i16", I32 I32 "i32", I64 I64 "i64", ISIZE Isize "isize",
        U8 U8 "u8", U16 U16 "u16", U32 U32 "u32", U64 U64 "u64", USIZE Usize "usize",
        F16 F16 "f16", BF16 BF16 "bf16", F32 F32 "f32", F64 F64 "f64",
    }

    /// The type and layout of a Rust type. A [`Vector`](crate::Vector) is an array, and a tuple is
    /// a struct. Enums and references are refused.
    pub fn of<T: DeviceType>() -> Result<Self> {
        let mut ty = Self::from_traced(&T::__type()).map_err(|cause| {
            let name = std::any::type_name::<T>();
            Error::Invalid(format!("a built kernel cannot hold a `{name}`: {cause}"))
        })?;
        if let Repr::Aggregate(aggregate) = &mut ty.0 {
            let align = &mut Arc::make_mut(aggregate).align;
            *align = align_of::<T>().clamp(*align, MAX_ALIGN);
        }
        Ok(ty)
    }

    /// `len` items, one after another. There must be at least one, and it must have a size.
    pub fn array(item: &Self, len: usize) -> Result<Self> {
        match item.size().saturating_mul(len) {
            0 => Err(Error::Invalid(format!(
                "an array of {len} items of `{item}` has no size; give it at least one number"
            ))),
            size => Self::aggregate(Parts::Items(item.clone(), len), size),
        }
    }

    /// A struct with these fields, laid out as `#[repr(C)]` would.
    pub fn structure(fields: &[Self]) -> Result<Self> {
        let (mut end, mut align) = (0usize, 1);
        let round_up = |at: usize, align| at.checked_next_multiple_of(align).unwrap_or(usize::MAX);
        let place = |field: &Self| {
            let offset = round_up(end, field.align());
            (end, align) = (
                offset.saturating_add(field.size()),
                field.align().max(align),
            );
            (offset, field.clone())
        };
        let fields = fields.iter().map(place).collect();
        Self::aggregate(Parts::Fields(fields), round_up(end, align))
    }

    /// A struct of `size` bytes, with each field at the offset given. Fields must be aligned and
    /// must not overlap, and `size` must be a multiple of each one's alignment.
    pub fn structure_at(fields: &[(usize, Self)], size: usize) -> Result<Self> {
        let mut in_order = Vec::from_iter(fields.iter().filter(|(_, field)| field.size() > 0));
        in_order.sort_by_key(|(offset, _)| *offset);
        let mut end = 0;
        for (offset, field) in in_order {
            let align = field.align();
            let mistake = if *offset < end {
                "overlaps another field".into()
            } else if !offset.is_multiple_of(align) || !size.is_multiple_of(align) {
                format!("needs its offset and that size to be multiples of {align}")
            } else if size.saturating_sub(*offset) < field.size() {
                "runs past its end".into()
            } else {
                end = offset + field.size();
                continue;
            };
            return Err(Error::Invalid(format!(
                "the field `{field}` at offset {offset} of a struct of {size} bytes {mistake}"
            )));
        }
        // An empty field has no bytes, so its offset means nothing.
        let placed = |(offset, field): &(usize, Self)| (*offset.min(&size), field.clone());
        Self::aggregate(Parts::Fields(fields.iter().map(placed).collect()), size)
    }

    /// The bytes that one element of this type takes in a buffer.
    pub fn size(&self) -> usize {
        match &self.0 {
            Repr::Scalar(ty) => ty.bytes() as usize,
            Repr::Aggregate(aggregate) => aggregate.size,
        }
    }

    pub(crate) fn align(&self) -> usize {
        match &self.0 {
            Repr::Scalar(_) => self.size(),
            Repr::Aggregate(aggregate) => aggregate.align,
        }
    }

    pub(super) const fn scalar(ty: ir::Ty) -> Self {
        Self(Repr::Scalar(ty))
    }

    fn aggregate(parts: Parts, size: usize) -> Result<Self> {
        let (mut align, mut nesting) = (1, 1);
        let mut fields = match &parts {
            Parts::Items(..) => 0,
            Parts::Fields(fields) => fields.len(),
        };
        for part in parts.types() {
            align = align.max(if part.size() > 0 { part.align() } else { 1 });
            if let Repr::Aggregate(inner) = &part.0 {
                nesting = nesting.max(inner.nesting + 1);
                fields = fields.saturating_add(inner.fields);
            }
        }
        let limits = [
            (size, MAX_BYTES, "bytes"),
            (nesting, MAX_NESTING, "levels of nesting"),
            (fields, MAX_FIELDS, "fields in all"),
        ];
        if let Some((_, limit, what)) = limits.iter().find(|(count, limit, _)| count > limit) {
            return Err(Error::Invalid(format!(
                "a type has at most {limit} {what}; split this one"
            )));
        }
        Ok(Self(Repr::Aggregate(Arc::new(Aggregate {
            parts,
            size,
            align,
            nesting,
            fields,
        }))))
    }

    pub(super) fn from_traced(ty: &Ty) -> Result<Self> {
        match &ty.kind {
            Kind::Scalar(ty) => Ok(Self::scalar(*ty)),
            Kind::Array(_, item, len) => Self::array(&Self::from_traced(item)?, *len),
            Kind::Record(Form::Shaped(shape), _) if shape.is_enum => Err(Error::Invalid(format!(
                "`{}` is an enum; use numbers, arrays and structs",
                shape.name
            ))),
            Kind::Record(_, parts) => {
                let field = |(offset, part): &(usize, Ty)| Ok((*offset, Self::from_traced(part)?));
                let fields: Result<Vec<_>> = parts.iter().map(field).collect();
                Self::structure_at(&fields?, ty.bytes)
            }
            Kind::List(_) | Kind::Reference(_) | Kind::Fragment(_) => Err(Error::Invalid(
                "it has a reference, a fragment or a list; use numbers, arrays and structs".into(),
            )),
        }
    }

    /// The type as the tracer knows it, where a struct is a tuple.
    pub(super) fn traced(&self) -> Ty {
        match &self.0 {
            Repr::Scalar(ty) => Ty::scalar(*ty),
            Repr::Aggregate(aggregate) => match &aggregate.parts {
                Parts::Items(item, len) => Ty::array(item.traced(), *len),
                Parts::Fields(fields) => {
                    let fields = fields.iter().map(|(at, field)| (*at, field.traced()));
                    Ty::tuple(aggregate.size, fields.collect())
                }
            },
        }
    }

    pub(crate) fn as_scalar(&self) -> Option<ir::Ty> {
        match self.0 {
            Repr::Scalar(ty) => Some(ty),
            Repr::Aggregate(_) => None,
        }
    }

    pub(super) fn parts(&self) -> Option<&Parts> {
        match &self.0 {
            Repr::Scalar(_) => None,
            Repr::Aggregate(aggregate) => Some(&aggregate.parts),
        }
    }

    /// The numbers in a value of this type. An empty struct counts as one, since it costs as much.
    pub(super) fn numbers(&self) -> usize {
        match self.parts() {
            None => 1,
            Some(Parts::Items(item, len)) => item.numbers().saturating_mul(*len),
            Some(fields) => (fields.types().map(Self::numbers))
                .fold(0, usize::saturating_add)
                .max(1),
        }
    }

    /// Whether a buffer can have such elements, by the rules of [`Element`](crate::Element).
    pub(super) fn fits_buffers(&self) -> bool {
        match &self.0 {
            Repr::Scalar(ty) => !matches!(ty, ir::Ty::Bool | ir::Ty::Usize | ir::Ty::Isize),
            Repr::Aggregate(aggregate) => aggregate.parts.types().all(Self::fits_buffers),
        }
    }

    /// Whether the two have the same parts, wherever those lie.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.matches(other, false)
    }

    /// Whether the two have the same parts in the same bytes.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        self.matches(other, true)
    }

    fn matches(&self, other: &Self, in_bytes: bool) -> bool {
        let same_parts = match (self.parts(), other.parts()) {
            (None, None) => self == other,
            (Some(Parts::Items(own, len)), Some(Parts::Items(item, other_len))) => {
                len == other_len && own.matches(item, in_bytes)
            }
            (Some(Parts::Fields(own)), Some(Parts::Fields(fields))) => {
                own.len() == fields.len()
                    && (own.iter().zip(fields))
                        .all(|(a, b)| (!in_bytes || a.0 == b.0) && a.1.matches(&b.1, in_bytes))
            }
            _ => false,
        };
        same_parts && (!in_bytes || self.size() == other.size())
    }
}

impl Parts {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Items(_, len) => *len,
            Self::Fields(fields) => fields.len(),
        }
    }

    pub(super) fn get(&self, position: usize) -> Option<&Type> {
        match self {
            Self::Items(item, len) => (position < *len).then_some(item),
            Self::Fields(fields) => fields.get(position).map(|(_, field)| field),
        }
    }

    /// Each field's type, or the items' type once.
    fn types(&self) -> impl Iterator<Item = &Type> {
        let count = if let Self::Items(..) = self {
            1
        } else {
            self.len()
        };
        (0..count).filter_map(|position| self.get(position))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Scalar(ty) => ty.fmt(f),
            Repr::Aggregate(aggregate) => match &aggregate.parts {
                Parts::Items(item, len) => write!(f, "[{item}; {len}]"),
                Parts::Fields(fields) => {
                    f.write_str("{ ")?;
                    for (offset, field) in fields {
                        write!(f, "{field} at {offset}, ")?;
                    }
                    write!(f, "{} bytes }}", aggregate.size)
                }
            },
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
