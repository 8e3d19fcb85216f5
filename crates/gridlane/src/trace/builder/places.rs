//! Parameters, arrays and variables, and the checked ways into them.

use std::sync::Arc;

use gridlane_ir::{self as ir, AtomicOp, BinaryOp, MAX_LOCAL_BYTES};

use super::types::Parts;
use super::{Builder, Handle, Named, Place, State, Type, Value};
use crate::trace::gather::Gather;
use crate::trace::place::Place as TracedPlace;
use crate::trace::value::Value as Traced;
use crate::trace::{Flow, Id};

const MAX_PARAMETERS: usize = 1024;
/// As for a `TensorBuffer`.
const MAX_RANK: usize = 32;

/// What a launch must give for one parameter.
pub(crate) struct Parameter {
    pub(crate) name: Arc<str>,
    /// Its own type, or that of its elements.
    pub(crate) ty: Type,
    pub(crate) passing: Passing,
    pub(crate) writable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Scalar,
    Buffer,
    Tensor { rank: usize },
}

impl std::fmt::Display for Passing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scalar => f.write_str("a scalar"),
            Self::Buffer => f.write_str("a buffer"),
            Self::Tensor { rank } => write!(f, "a tensor of rank {rank}"),
        }
    }
}

/// A place of the tracer, with what rustc would have known of it.
#[derive(Clone)]
pub(super) struct Located {
    pub(super) place: TracedPlace,
    contents: Contents,
    /// Of the whole that it is a part of.
    name: Arc<str>,
    writable: bool,
}

#[derive(Clone)]
enum Contents {
    One(Type),
    /// The elements of a buffer, and its rank if it is a tensor.
    Elements(Type, Option<usize>),
}

impl Located {
    /// Whether the two lie in one buffer, array or variable, each of which has a name of its own.
    pub(super) fn shares_whole_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.name, &other.name)
    }

    fn part(&self, place: TracedPlace, ty: &Type) -> Named {
        Named::Place(Self {
            place,
            contents: Contents::One(ty.clone()),
            name: self.name.clone(),
            writable: self.writable,
        })
    }
}

/// Parameters. A launch gives its arguments in the order in which these are called. What they
/// return can be used anywhere in the kernel.
impl Builder {
    /// Declares a number or a `bool` that each launch gives.
    #[track_caller]
    pub fn scalar(&self, name: &str, ty: &Type) -> Value {
        Value(self.make(|state| {
            let Some(scalar) = ty.as_scalar() else {
                return state.refuse(format!(
                    "a scalar cannot be `{ty}`; declare one for each of its numbers"
                ));
            };
            state.declare(name, ty, Passing::Scalar, false)?;
            let value = Traced::Scalar(state.tracer.ir.scalar_arg(scalar));
            Ok(state.add_everywhere(Named::Value(value, ty.clone())))
        }))
    }

    /// Declares a buffer that the kernel only reads.
    #[track_caller]
    pub fn buffer(&self, name: &str, element: &Type) -> Place {
        Place(self.make(|state| state.buffer(name, element, None, false)))
    }

    /// Declares a buffer that the kernel may read and write.
    #[track_caller]
    pub fn buffer_mut(&self, name: &str, element: &Type) -> Place {
        Place(self.make(|state| state.buffer(name, element, None, true)))
    }

    /// Declares a tensor of `rank` axes that the kernel only reads. Each launch gives its shape and
    /// its strides.
    #[track_caller]
    pub fn tensor(&self, name: &str, element: &Type, rank: usize) -> Place {
        Place(self.make(|state| state.buffer(name, element, Some(rank), false)))
    }

    /// Declares a tensor of `rank` axes that the kernel may read and write.
    #[track_caller]
    pub fn tensor_mut(&self, name: &str, element: &Type, rank: usize) -> Place {
        Place(self.make(|state| state.buffer(name, element, Some(rank), true)))
    }
}

/// Places.
impl Builder {
    /// An array that the units of a cube share. It holds arbitrary bits until it is written, and can
    /// be used anywhere in the kernel.
    #[track_caller]
    pub fn shared(&self, name: &str, item: &Type, len: usize) -> Place {
        Place(self.make(|state| {
            let ty = state.made(Type::array(item, len))?;
            let shared = state.tracer.shared(item.traced(), len)?;
            let array = state.tracer.base(shared.into())?;
            let named = state.whole(name, array, ty)?;
            Ok(state.add_everywhere(named))
        }))
    }

    /// An array for each unit, that starts as `len` copies of `item`.
    #[track_caller]
    pub fn local(&self, name: &str, item: Value, len: usize) -> Place {
        Place(self.make(|state| {
            let (item, ty) = state.value(item)?;
            let ty = state.made(Type::array(&ty, len))?;
            if ty.size() as u64 > MAX_LOCAL_BYTES {
                return state.refuse(format!(
                    "a unit has at most {MAX_LOCAL_BYTES} bytes of local arrays, and `{ty}` needs \
                     more; keep large data in a buffer"
                ));
            }
            let depth = state.tracer.ir.depth();
            let Some(array) = state.tracer.local_array(&ty.traced(), depth) else {
                return state.tracer.mismatched();
            };
            state.tracer.fill(&array, &item)?;
            let named = state.whole(name, array, ty)?;
            Ok(state.add(named))
        }))
    }

    /// A variable for each unit, that starts as `value`.
    #[track_caller]
    pub fn variable(&self, value: Value) -> Place {
        Place(self.make(|state| {
            let (value, ty) = state.value(value)?;
            let place = state.tracer.own(value)?;
            let named = state.whole("variable", place, ty)?;
            Ok(state.add(named))
        }))
    }

    /// The items in a buffer or an array, as a `usize`. For a tensor, those in its buffer.
    #[track_caller]
    pub fn len(&self, place: Place) -> Value {
        self.compute(|state| {
            let (whole, _) = state.sequence(place)?;
            let sequence = state.tracer.sequence(whole.place)?;
            state.tracer.length(&sequence)
        })
    }

    /// The length of one axis of a tensor, as a `usize`.
    #[track_caller]
    pub fn shape(&self, tensor: Place, axis: usize) -> Value {
        self.compute(|state| state.of_axis(tensor, 1, axis))
    }

    /// The elements from one item to the next along one axis of a tensor, as a `usize`.
    #[track_caller]
    pub fn stride(&self, tensor: Place, axis: usize) -> Value {
        self.compute(|state| state.of_axis(tensor, 2, axis))
    }

    /// An item of a buffer or an array, or of a tensor's buffer as it lies in memory. `index` is a
    /// `usize`. If it is out of range, the kernel faults here.
    #[track_caller]
    pub fn index(&self, place: Place, index: Value) -> Place {
        Place(self.make(|state| {
            let index = state.value_of(index, &Type::USIZE, "an index")?;
            state.item(place, index)
        }))
    }

    /// The element of a tensor at a `usize` coordinate for each axis. If one is outside the shape,
    /// the kernel faults here.
    #[track_caller]
    pub fn element(&self, tensor: Place, coordinates: &[Value]) -> Place {
        Place(self.make(|state| {
            state.tensor(tensor)?;
            let each = |&at: &Value| state.value_of(at, &Type::USIZE, "a coordinate");
            let coordinates: Vec<_> = coordinates.iter().map(each).gather()?;
            state.item(tensor, Traced::array(coordinates))
        }))
    }

    /// The field of a struct at this position.
    #[track_caller]
    pub fn field(&self, place: Place, position: usize) -> Place {
        Place(self.make(|state| {
            let (whole, ty) = state.single(place)?;
            let fields = ty.parts().filter(|it| matches!(it, Parts::Fields(_)));
            let Some(field) = fields.and_then(|fields| fields.get(position)) else {
                return state.refuse(format!("`{ty}` has no field {position}"));
            };
            let part = state.tracer.part(&whole.place, position)?;
            Ok(state.add(whole.part(part, field)))
        }))
    }

    /// Reads a place of at most 256 numbers.
    #[track_caller]
    pub fn load(&self, place: Place) -> Value {
        Value(self.make(|state| {
            let (source, ty) = state.single(place)?;
            let ty = state.value_type(Ok(ty))?;
            let value = state.tracer.read(&source.place)?;
            Ok(state.add(Named::Value(value, ty)))
        }))
    }

    /// Writes a value to a place of its type.
    #[track_caller]
    pub fn store(&self, place: Place, value: Value) {
        self.attempt(|state| {
            let (target, ty) = state.single(place)?;
            state.check_writable(&target)?;
            let role = format!("a value stored in `{}`", target.name);
            let value = state.value_of(value, &ty, &role)?;
            state.tracer.write(&target.place, value)
        });
    }
}

/// Atomics. Each is a relaxed access to a number in a mutable buffer or in shared memory, as for
/// [`Atomic`](crate::Atomic).
impl Builder {
    /// Reads.
    #[track_caller]
    pub fn atomic_load(&self, place: Place) -> Value {
        self.compute(|state| state.atomic(place, &[], |_| AtomicOp::Load))
    }

    /// Writes.
    #[track_caller]
    pub fn atomic_store(&self, place: Place, value: Value) {
        self.attempt(|state| state.atomic(place, &[value], |it| AtomicOp::Store(it[0])));
    }

    /// Writes, and gives the old value.
    #[track_caller]
    pub fn atomic_swap(&self, place: Place, value: Value) -> Value {
        self.compute(|state| state.atomic(place, &[value], |it| AtomicOp::Swap(it[0])))
    }

    /// Writes `op(old, value)`, and gives the old value. `op` is `Add`, `Sub`, `Min` or `Max`, or for
    /// integers `And`, `Or` or `Xor`.
    #[track_caller]
    pub fn atomic_update(&self, op: BinaryOp, place: Place, value: Value) -> Value {
        self.compute(|state| state.atomic(place, &[value], |it| AtomicOp::Update(op, it[0])))
    }

    /// Writes `new` if the old bits are those of `expected`, and gives the old value.
    #[track_caller]
    pub fn atomic_compare_exchange(&self, place: Place, expected: Value, new: Value) -> Value {
        self.compute(|state| {
            state.atomic(place, &[expected, new], |it| AtomicOp::CompareExchange {
                expected: it[0],
                new: it[1],
            })
        })
    }
}

impl State {
    fn declare(&mut self, name: &str, ty: &Type, passing: Passing, writable: bool) -> Flow<()> {
        self.check_name(name)?;
        if self.is_closure {
            return self.refuse(format!(
                "a closure cannot declare the parameter `{name}`; capture its numbers"
            ));
        }
        if self.declared.parameters.len() == MAX_PARAMETERS {
            return self.refuse(format!(
                "a kernel has at most {MAX_PARAMETERS} parameters; put some together in a buffer"
            ));
        }
        self.declared.parameters.push(Parameter {
            name: name.into(),
            ty: ty.clone(),
            passing,
            writable,
        });
        Ok(())
    }

    fn buffer(
        &mut self,
        name: &str,
        element: &Type,
        rank: Option<usize>,
        writable: bool,
    ) -> Flow<Handle> {
        let passing = rank.map_or(Passing::Buffer, |rank| Passing::Tensor { rank });
        self.declare(name, element, passing, writable)?;
        if !element.fits_buffers() {
            return self.refuse(format!(
                "`{element}` cannot be an element of `{name}`; use `u32` or `u64` in place of \
                 `bool`, `usize` and `isize`"
            ));
        }
        if let Some(rank) = rank.filter(|&rank| rank > MAX_RANK) {
            return self.refuse(format!(
                "a tensor has at most {MAX_RANK} axes, not {rank}; merge some of them"
            ));
        }
        let tracer = &mut self.tracer;
        let mut value =
            tracer.slice_parameter(name, &element.traced(), element.align(), writable)?;
        if let Some(rank) = rank {
            value = tracer.tensor_parameter(value, rank);
        }
        let located = Located {
            place: tracer.base(value.into())?,
            contents: Contents::Elements(element.clone(), rank),
            name: name.into(),
            writable,
        };
        Ok(self.add_everywhere(Named::Place(located)))
    }

    fn whole(&mut self, name: &str, place: TracedPlace, ty: Type) -> Flow<Named> {
        self.check_name(name)?;
        Ok(Named::Place(Located {
            place,
            contents: Contents::One(ty),
            name: name.into(),
            writable: true,
        }))
    }

    fn place(&mut self, place: Place) -> Flow<Located> {
        match self.look_up(place.0, "place")? {
            Named::Place(located) => Ok(located),
            _ => self.refuse("a slice is needed here, not a value; pass what `borrow` gives"),
        }
    }

    /// A place that is not a whole buffer, and its type.
    fn single(&mut self, place: Place) -> Flow<(Located, Type)> {
        let located = self.place(place)?;
        match located.contents.clone() {
            Contents::One(ty) => Ok((located, ty)),
            Contents::Elements(..) => self.refuse(format!(
                "`{}` is a whole buffer; choose an element with `index`",
                located.name
            )),
        }
    }

    /// A place that has items, and their type.
    pub(super) fn sequence(&mut self, place: Place) -> Flow<(Located, Type)> {
        let located = self.place(place)?;
        let item = match &located.contents {
            Contents::Elements(item, _) => item.clone(),
            Contents::One(ty) => match ty.parts() {
                Some(Parts::Items(item, _)) => item.clone(),
                _ => return self.refuse(format!("`{ty}` is not a buffer, a tensor or an array")),
            },
        };
        Ok((located, item))
    }

    /// A place that is a tensor, and its rank.
    fn tensor(&mut self, place: Place) -> Flow<(Located, usize)> {
        let located = self.place(place)?;
        match located.contents {
            Contents::Elements(_, Some(rank)) => Ok((located, rank)),
            _ => self.refuse(format!(
                "this place in `{}` is not a tensor, so it has no axes; use `len` and `index`",
                located.name
            )),
        }
    }

    pub(super) fn check_writable(&mut self, located: &Located) -> Flow<()> {
        if located.writable {
            return Ok(());
        }
        self.refuse(format!(
            "`{}` is read-only; declare it with `buffer_mut` or `tensor_mut`",
            located.name
        ))
    }

    fn item(&mut self, place: Place, index: Traced) -> Flow<Handle> {
        let (whole, ty) = self.sequence(place)?;
        let item = (self.tracer).named_index(whole.place.clone(), index, &whole.name)?;
        Ok(self.add(whole.part(item, &ty)))
    }

    /// A number from the shape or the strides, which are parts 1 and 2 of a tensor.
    fn of_axis(&mut self, tensor: Place, part: usize, axis: usize) -> Flow<Id> {
        let (tensor, rank) = self.tensor(tensor)?;
        if axis >= rank {
            let name = tensor.name;
            return self.refuse(format!(
                "`{name}` has {rank} axes, so it has no axis {axis}"
            ));
        }
        let axes = self.tracer.part(&tensor.place, part)?;
        let number = self.tracer.part(&axes, axis)?;
        self.tracer.scalar(Traced::Reference(number))
    }

    fn atomic(
        &mut self,
        place: Place,
        operands: &[Value],
        op: impl FnOnce(&[Id]) -> AtomicOp,
    ) -> Flow<Id> {
        let (target, ty) = self.single(place)?;
        self.check_writable(&target)?;
        if ty.as_scalar().is_none_or(|ty| ty == ir::Ty::Bool) {
            return self.refuse(format!("an atomic must be a number, but this is `{ty}`"));
        }
        let leaf = self.tracer.atomic_leaf(&target.place)?;
        let each = |&value: &Value| self.number_of(value, leaf.ty, "this atomic's operand");
        match op(&operands.iter().map(each).gather::<Vec<_>>()?) {
            AtomicOp::Update(op, _) if !op.updates(leaf.ty) => self.refuse(format!(
                "there is no atomic `{op:?}` on `{ty}`; loop on `atomic_compare_exchange`"
            )),
            op => Ok(self.tracer.ir.atomic(leaf.memory, leaf.index, leaf.ty, op)),
        }
    }
}
