//! The functions and methods that the tracer implements itself, found by name.

mod atomic;
mod float;
mod int;
mod iterator;
mod matrix;
mod option;
mod ordering;
mod plane;
mod slice;
mod sorting;

use gridlane_ir::{self as ir, BinaryOp, CompareOp, CopyOp, UnaryOp};
use gridlane_syntax::{Expr, Operator};

use super::iterate::Adaptor;
use super::place::Place;
use super::ty::{Kind, Ty};
use super::value::{Form, Value};
use super::{Flow, Id, Tracer};
use crate::language::device_type::ORDERING;
use crate::support::Io;
use crate::trace::gather::Gather;

/// The methods that give shared references into their receiver.
const LENDERS: [&str; 10] = [
    "first",
    "last",
    "get",
    "iter",
    "split_at",
    "chunks",
    "chunks_exact",
    "windows",
    "as_slice",
    "as_ref",
];

/// The unsigned integer of the same width.
pub(super) fn unsigned(ty: ir::Ty) -> ir::Ty {
    match (ty, ty.bits()) {
        (ir::Ty::Usize | ir::Ty::Isize, _) => ir::Ty::Usize,
        (_, 64) => ir::Ty::U64,
        (_, 32) => ir::Ty::U32,
        (_, 16) => ir::Ty::U16,
        _ => ir::Ty::U8,
    }
}

impl Tracer {
    /// A method's receiver: its value if the method takes that, else a reference to it.
    pub(super) fn builtin_receiver(&mut self, name: &str, receiver: &Expr) -> Flow {
        let written = self.place(receiver, false)?;
        let place = self.base(written.clone())?;
        let by_value = match place.form() {
            Some((Form::Array | Form::Tensor, _)) => {
                name == "map" || (name == "into_iter" && self.follow(&written)?.is_none())
            }
            Some((Form::Range { .. } | Form::Iterator(_), _)) => {
                let borrows = matches!(name, "any" | "all" | "position" | "find")
                    || self.follow(&written)?.is_some();
                if borrows
                    && !matches!(name, "contains" | "clone")
                    && !matches!(place, Place::Value(_))
                {
                    return self.refuse(
                        "device code uses an iterator up in one go; make a new one here, or count \
                         with an index",
                    );
                }
                true
            }
            Some(_) => !matches!(name, "take" | "as_ref" | "as_mut"),
            None => !atomic::is_atomic(name) && !place.is_fragment(),
        };
        if by_value {
            self.read(&place)
        } else if LENDERS.contains(&name) {
            self.frozen(&place).map(Value::Reference)
        } else {
            Ok(Value::Reference(place))
        }
    }

    /// A method, with its receiver first. `ty` is the type of its result, where that is needed.
    pub(super) fn method(&mut self, name: &str, ty: Option<Ty>, arguments: Vec<Value>) -> Flow {
        let Some(first) = arguments.first().cloned() else {
            return self.no_method(name);
        };
        let place = self.base(first.clone().into())?;
        match (name, ty.as_ref().map(|ty| &ty.kind), &arguments[1..]) {
            // Receivers of every kind have these.
            ("clone", ..) => self.read(&place).and_then(|value| self.cloned(value)),
            ("cmp" | "partial_cmp" | "total_cmp", _, [other]) => {
                self.comparing_method(name, &place, other.clone())
            }
            ("into_iter", ..) => self.iterator(first),
            // These have no receiver, so their first argument says nothing of whose they are.
            ("splat" | "load" | "load_columns", Some(&Kind::Fragment(of)), _) => {
                self.new_fragment(name, of, &arguments)
            }
            ("new", ..) if let (Some(item), None) = (&ty, place.form()) => {
                self.new_shared(item.clone(), first)
            }
            ("new" | "splat", Some(&Kind::Array(_, _, length)), _) => {
                self.new_vector(&place, length)
            }
            ("from_le_bytes" | "from_be_bytes", Some(&Kind::Scalar(ty)), _) => {
                self.join_bytes(&place, ty, name == "from_be_bytes")
            }
            _ => self.method_of_receiver(name, ty, place, arguments),
        }
    }

    /// Hands a method to the module for its kind of receiver, which is at `place`.
    fn method_of_receiver(
        &mut self,
        name: &str,
        ty: Option<Ty>,
        place: Place,
        mut arguments: Vec<Value>,
    ) -> Flow {
        let rest = &arguments[1..];
        match place.form().map(|(form, _)| form) {
            Some(Form::Array | Form::Tensor) => self.slice_method(name, place, rest),
            Some(Form::Range { .. } | Form::Iterator(_)) => {
                arguments[0] = self.read(&place)?;
                self.iterator_method(name, ty, arguments)
            }
            Some(Form::Shaped(shape)) if shape.is(ORDERING) => {
                self.ordering_method(name, &place, rest)
            }
            Some(Form::Shaped(shape)) => self.option_method(name, shape, &place, rest),
            Some(Form::Vector) => self.vector_method(name, ty, arguments),
            _ if place.is_fragment() => self.fragment_method(name, place, rest),
            _ if atomic::is_atomic(name) => self.atomic(name, &place, rest),
            _ if matches!(name, "then" | "then_some") => self.bool_method(name, &arguments),
            _ => self.number_method(name, ty.and_then(|ty| ty.component()), &arguments),
        }
    }

    /// `Shared::new`.
    fn new_shared(&mut self, item: Ty, length: Value) -> Flow {
        let length = self.scalar(length)?;
        match self.ir.as_const(length) {
            Some(length) => self.shared(item, length as usize),
            None => self.refuse(
                "the length of shared memory is known only when the kernel runs; use a constant, \
                 `CUBE_DIM` or a `#[comptime]` parameter",
            ),
        }
    }

    /// `Vector::new` of an array, or `Vector::splat` of a number.
    fn new_vector(&mut self, source: &Place, length: usize) -> Flow {
        let components = match self.read(source)? {
            Value::Group(_, items) => items,
            item @ Value::Scalar(_) => std::iter::repeat_n(item, length).collect(),
            _ => return self.unsupported("make a vector this long"),
        };
        Ok(Value::Group(Form::Vector, components))
    }

    /// `then` and `then_some`.
    fn bool_method(&mut self, name: &str, arguments: &[Value]) -> Flow {
        let (condition, given) = (self.scalar(arguments[0].clone())?, &arguments[1]);
        let value = match name {
            "then_some" => given.clone(),
            _ => self.branch(condition, &mut |this, then| match then {
                true => this.call_value(&given.clone().into(), Vec::new()),
                false => Ok(Value::Absent),
            })?,
        };
        Ok(self.option(condition, value))
    }

    /// What `clone` gives for this value: itself, unless a part has an `impl Clone` of its own.
    pub(super) fn cloned(&mut self, value: Value) -> Flow {
        fn in_type(ty: &Ty) -> Option<&'static str> {
            match &ty.kind {
                Kind::Record(Form::Shaped(shape), _) if !shape.fieldwise.clone => Some(shape.name),
                Kind::Record(_, parts) => parts.iter().find_map(|(_, part)| in_type(part)),
                Kind::Array(_, item, _) => in_type(item),
                _ => None,
            }
        }
        fn in_value(value: &Value) -> Option<&'static str> {
            match value {
                Value::Group(Form::Shaped(shape), _) if !shape.fieldwise.clone => Some(shape.name),
                Value::Group(_, parts) => parts.iter().find_map(in_value),
                Value::Stored(array) => in_type(&array.ty()?),
                _ => None,
            }
        }
        match in_value(&value) {
            Some(name) => self.refuse(format!(
                "device code cannot tell how `{name}` is cloned; derive `Clone` beside \
                 `DeviceType`, or write a method with a name of its own"
            )),
            None => Ok(value),
        }
    }

    /// `mem::take`.
    pub(super) fn take(&mut self, default: fn(&mut Io) -> bool, mut arguments: Vec<Value>) -> Flow {
        arguments.push(self.run_host(&default, Vec::new())?);
        self.standard_function("replace", None, arguments)
    }

    fn no_method<T>(&mut self, name: &str) -> Flow<T> {
        self.refuse(format!(
            "device code has no `{name}` for this value; write it as a `#[device]` function, or \
             call it in `comptime!`"
        ))
    }

    fn number_method(&mut self, name: &str, result: Option<ir::Ty>, arguments: &[Value]) -> Flow {
        let numbers: Vec<_> = arguments
            .iter()
            .map(|argument| self.scalar(argument.clone()))
            .gather()?;
        let id = match (name, &numbers[..], result) {
            ("from_bits", &[bits], Some(ty)) => self.ir.bitcast(bits, ty),
            ("try_from" | "try_into", &[x], Some(ty)) => return Ok(self.narrow(x, ty)),
            (_, &[x], Some(ty)) => return self.cast(Value::Scalar(x), ty),
            ("to_le_bytes" | "to_be_bytes", &[x], _) => {
                return Ok(self.split_bytes(x, name == "to_be_bytes"));
            }
            ("abs", &[x], _) => self.ir.unary(UnaryOp::Abs, x),
            ("min", &[x, y], _) => self.ir.binary(BinaryOp::Min, x, y),
            ("max", &[x, y], _) => self.ir.binary(BinaryOp::Max, x, y),
            ("clamp", &[x, low, high], _) => {
                let ordered = self.ir.compare(CompareOp::Le, low, high);
                self.assert(
                    ordered,
                    "`clamp` was given a minimum above its maximum, or a NaN",
                );
                // Selects, since a NaN must pass through.
                let (below, above) = (
                    self.ir.compare(CompareOp::Lt, x, low),
                    self.ir.compare(CompareOp::Gt, x, high),
                );
                let raised = self.ir.select(below, low, x);
                self.ir.select(above, high, raised)
            }
            _ if self.ir.ty(numbers[0]).is_float() => return self.float_method(name, &numbers),
            _ => return self.int_method(name, &numbers),
        };
        Ok(Value::Scalar(id))
    }

    fn split_bytes(&mut self, x: Id, big_endian: bool) -> Value {
        let ty = self.ir.ty(x);
        let bits = self.ir.bitcast(x, unsigned(ty));
        Value::array((0..ty.bytes()).map(|index| {
            let byte = if big_endian {
                ty.bytes() - 1 - index
            } else {
                index
            };
            let shifted = self.offset(BinaryOp::Shr, bits, u64::from(byte) * 8);
            Value::Scalar(self.ir.cast(shifted, ir::Ty::U8))
        }))
    }

    fn join_bytes(&mut self, bytes: &Place, ty: ir::Ty, big_endian: bool) -> Flow {
        let Value::Group(_, bytes) = self.read(bytes)? else {
            return self.mismatched();
        };
        let mut bits = self.ir.constant(unsigned(ty), 0);
        for (index, byte) in bytes.iter().enumerate() {
            let byte = self
                .scalar(byte.clone())
                .map(|byte| self.ir.cast(byte, unsigned(ty)))?;
            let shifted = self.offset(
                BinaryOp::Shl,
                byte,
                8 * if big_endian {
                    bytes.len() - 1 - index
                } else {
                    index
                } as u64,
            );
            bits = self.ir.binary(BinaryOp::Or, bits, shifted);
        }
        Ok(Value::Scalar(self.ir.bitcast(bits, ty)))
    }

    /// Applies `apply` to the first components of all the vectors, then to the second, and so on.
    pub(super) fn each_component(
        &mut self,
        operands: &[Value],
        apply: &mut dyn FnMut(&mut Self, &[Value]) -> Flow,
    ) -> Flow {
        let components = |operand: &Value| {
            if let Value::Group(Form::Vector, parts) = operand {
                Some(parts.clone())
            } else {
                None
            }
        };
        let length = operands
            .iter()
            .filter_map(components)
            .map(|parts| parts.len())
            .min()
            .unwrap_or(0);
        let results = (0..length).map(|index| {
            let row: Vec<_> = operands
                .iter()
                .map(|operand| {
                    components(operand)
                        .map_or_else(|| operand.clone(), |parts| parts[index].clone())
                })
                .collect();
            apply(self, &row)
        });
        Ok(Value::Group(Form::Vector, results.gather()?))
    }

    fn vector_method(&mut self, name: &str, ty: Option<Ty>, arguments: Vec<Value>) -> Flow {
        let Value::Group(_, components) = arguments[0].clone() else {
            return self.mismatched();
        };
        let combine = match name {
            "to_array" => return Ok(Value::Group(Form::Array, components)),
            "map" => {
                let function = self.callable(arguments[1].clone())?;
                return self.each_component(&arguments[..1], &mut |this, row| {
                    this.call_value(&function, row.to_vec())
                });
            }
            "dot" => {
                let products =
                    self.operate(Operator::Mul, arguments[0].clone(), arguments[1].clone())?;
                return self.vector_method("reduce_sum", None, vec![products]);
            }
            "reduce_sum" => BinaryOp::Add,
            "reduce_product" => BinaryOp::Mul,
            "reduce_min" => BinaryOp::Min,
            "reduce_max" => BinaryOp::Max,
            _ => {
                return self.each_component(&arguments, &mut |this, row| {
                    this.number_method(name, ty.as_ref().and_then(Ty::component), row)
                });
            }
        };
        let numbers: Vec<_> = components
            .iter()
            .map(|component| self.scalar(component.clone()))
            .gather()?;
        match numbers
            .into_iter()
            .reduce(|so_far, next| self.ir.binary(combine, so_far, next))
        {
            Some(result) => Ok(Value::Scalar(result)),
            None => self.refuse("this vector has no components to combine; give it at least one"),
        }
    }

    /// A free function of the language.
    pub(super) fn function(&mut self, name: &str, arguments: Vec<Value>) -> Flow {
        match name.strip_prefix("plane_") {
            Some(operation) => self.plane(operation, &arguments),
            None if name == "sync_cube" => {
                self.ir.barrier();
                Ok(Value::unit())
            }
            None => match (name, &arguments[..]) {
                ("packed_dot", &[Value::Scalar(a), Value::Scalar(b), Value::Scalar(sum)]) => {
                    Ok(Value::Scalar(self.ir.dot(a, b, sum)))
                }
                ("copy_async", [to, from, Value::Scalar(len)]) => self.copy_async(to, from, *len),
                ("commit_copies", []) => {
                    self.ir.copy_step(CopyOp::Commit);
                    Ok(Value::unit())
                }
                ("wait_for_copies", &[Value::Scalar(newest)]) => self.wait_for_copies(newest),
                _ => self.number_method(name, None, &arguments),
            },
        }
    }

    pub(super) fn standard_function(
        &mut self,
        name: &str,
        length: Option<usize>,
        arguments: Vec<Value>,
    ) -> Flow {
        match (name, &arguments[..], length) {
            ("drop", ..) => Ok(Value::unit()),
            ("zip", ..) => self.adapt(Adaptor::Zip, arguments),
            ("min" | "max", [first, second], _) => self.extreme(name, [first, second], None),
            ("min_by" | "max_by" | "min_by_key" | "max_by_key", [first, second, function], _) => {
                let function = self.callable(function.clone())?;
                self.extreme(name, [first, second], Some(&function))
            }
            ("clamp", [value, low, high], _) => self.clamp([value, low, high]),
            ("swap", [Value::Reference(first), Value::Reference(second)], _) => {
                self.exchange(first, second).map(|()| Value::unit())
            }
            ("replace", [Value::Reference(place), new], _) => {
                let old = self.read(place)?;
                self.write(place, new.clone()).map(|()| old)
            }
            ("from_fn", [function], Some(length)) => {
                let function = self.callable(function.clone())?;
                let items = (0..length as u64).map(|index| {
                    let index = Value::Scalar(self.ir.usize(index));
                    self.call_value(&function, vec![index])
                });
                items.gather::<Vec<_>>().map(Value::array)
            }
            _ => self.no_method(name),
        }
    }

    fn exchange(&mut self, first: &Place, second: &Place) -> Flow<()> {
        let (old_first, old_second) = (self.read(first)?, self.read(second)?);
        self.write(first, old_second)?;
        self.write(second, old_first)
    }
}
