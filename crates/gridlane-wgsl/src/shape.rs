//! The types that hold data, as trees of numbers.

use std::sync::Arc;

use gridlane_ir::Ty;
use naga::proc::IndexableLength;
use naga::{Module, Scalar, ScalarKind, TypeInner};

/// WGSL promises 15.
const MAX_DEPTH: u32 = 64;

#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) form: Form,
    /// How many numbers it has, with one element in an array that has no fixed length.
    pub(crate) count: u64,
    /// The size of the largest of them.
    pub(crate) align: u32,
    /// Their type, if they have one.
    pub(crate) number: Option<Ty>,
    depth: u32,
}

#[derive(Debug)]
pub(crate) enum Form {
    Number {
        ty: Ty,
        is_atomic: bool,
    },
    /// An array, a vector, or the columns of a matrix.
    Items {
        item: Arc<Shape>,
        len: Option<u32>,
        stride: u32,
        is_vector: bool,
    },
    /// Each with its offset.
    Fields(Vec<(u32, Arc<Shape>)>),
}

pub(crate) fn number_type(scalar: Scalar) -> Option<Ty> {
    use ScalarKind::{Bool, Float, Sint, Uint};
    Some(match (scalar.kind, scalar.width) {
        (Bool, _) => Ty::Bool,
        (Uint, 2) => Ty::U16,
        (Uint, 4) => Ty::U32,
        (Uint, 8) => Ty::U64,
        (Sint, 2) => Ty::I16,
        (Sint, 4) => Ty::I32,
        (Sint, 8) => Ty::I64,
        (Float, 2) => Ty::F16,
        (Float, 4) => Ty::F32,
        (Float, 8) => Ty::F64,
        _ => return None,
    })
}

impl Shape {
    fn of(form: Form) -> Option<Arc<Self>> {
        let (count, align, number, depth) = match &form {
            Form::Number { ty, .. } => (1, ty.bytes(), Some(*ty), 0),
            Form::Items { item, len, .. } => (
                item.count.saturating_mul(len.unwrap_or(1).into()),
                item.align,
                item.number,
                item.depth + 1,
            ),
            Form::Fields(fields) => {
                let parts = || fields.iter().map(|(_, part)| part);
                let first = parts().next()?.number;
                (
                    parts().map(|it| it.count).fold(0, u64::saturating_add),
                    parts().map(|it| it.align).max()?,
                    first.filter(|_| parts().all(|it| it.number == first)),
                    parts().map(|it| it.depth).max()? + 1,
                )
            }
        };
        (depth <= MAX_DEPTH).then(|| {
            Arc::new(Self {
                form,
                count,
                align,
                number,
                depth,
            })
        })
    }

    /// The same, unless it is an atomic: then the plain number.
    pub(crate) fn without_atomic(self: &Arc<Self>) -> Arc<Self> {
        match self.form {
            Form::Number { ty, .. } => Arc::new(Self {
                form: Form::Number {
                    ty,
                    is_atomic: false,
                },
                ..**self
            }),
            _ => Arc::clone(self),
        }
    }

    /// The offset and the type of each, if it starts at `start`.
    pub(crate) fn numbers(&self, start: u64) -> Box<dyn Iterator<Item = (u64, Ty)> + '_> {
        match &self.form {
            Form::Number { ty, .. } => Box::new([(start, *ty)].into_iter()),
            Form::Items {
                item, len, stride, ..
            } => Box::new(
                (0..len.unwrap_or(u32::MAX))
                    .flat_map(move |nth| item.numbers(start + u64::from(nth) * u64::from(*stride))),
            ),
            Form::Fields(fields) => Box::new(
                fields
                    .iter()
                    .flat_map(move |(offset, field)| field.numbers(start + u64::from(*offset))),
            ),
        }
    }

    /// Whether it has an array or a matrix, or is very large.
    pub(crate) fn has_arrays(&self) -> bool {
        match &self.form {
            Form::Number { .. } => false,
            Form::Items { is_vector, .. } => !is_vector,
            Form::Fields(fields) => {
                self.count > 256 || fields.iter().any(|(_, field)| field.has_arrays())
            }
        }
    }

    /// How many parts it has, if that is fixed and it is no number.
    pub(crate) fn parts(&self) -> Option<u32> {
        match &self.form {
            Form::Number { .. } => None,
            Form::Items { len, .. } => *len,
            Form::Fields(fields) => Some(fields.len() as u32),
        }
    }
}

/// By the index of each type. One that holds no data, or is nested too deeply, has none.
pub(crate) fn shapes(module: &Module) -> Vec<Option<Arc<Shape>>> {
    let mut shapes = Vec::new();
    for (_, ty) in module.types.iter() {
        shapes.push(shape(module, &ty.inner, &shapes));
    }
    shapes
}

fn shape(module: &Module, ty: &TypeInner, earlier: &[Option<Arc<Shape>>]) -> Option<Arc<Shape>> {
    let number = |scalar, is_atomic| {
        Shape::of(Form::Number {
            ty: number_type(scalar)?,
            is_atomic,
        })
    };
    let items = |item, len, stride, is_vector| {
        Shape::of(Form::Items {
            item,
            len,
            stride,
            is_vector,
        })
    };
    let vector = |len: u32, scalar: Scalar| {
        items(number(scalar, false)?, Some(len), scalar.width.into(), true)
    };
    match *ty {
        TypeInner::Scalar(scalar) => number(scalar, false),
        TypeInner::Atomic(scalar) => number(scalar, true),
        TypeInner::Vector { size, scalar } => vector(size.into(), scalar),
        TypeInner::Matrix {
            columns,
            rows,
            scalar,
        } => {
            let stride = u32::from(rows).next_power_of_two() * u32::from(scalar.width);
            items(
                vector(rows.into(), scalar)?,
                Some(columns.into()),
                stride,
                false,
            )
        }
        TypeInner::Array { base, size, stride } => {
            let len = match size.resolve(module.to_ctx()).ok()? {
                IndexableLength::Known(len) => Some(len),
                IndexableLength::Dynamic => None,
            };
            items(earlier[base.index()].clone()?, len, stride, false)
        }
        TypeInner::Struct { ref members, .. } => {
            let fields = members
                .iter()
                .map(|it| Some((it.offset, earlier[it.ty.index()].clone()?)));
            Shape::of(Form::Fields(fields.collect::<Option<_>>()?))
        }
        _ => None,
    }
}
