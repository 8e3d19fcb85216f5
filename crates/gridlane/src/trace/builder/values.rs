//! Constants, arithmetic, aggregates and exchanges within a plane.

use gridlane_ir::{self as ir, BinaryOp, CompareOp, MathFn, MathFn2, PlaneOp, Reduction, UnaryOp};

use super::types::Parts;
use super::{Builder, Handle, Named, State, Type, Value};
use crate::language::position::built_in_at;
use crate::trace::storage::MAX_EXPANDED;
use crate::trace::ty::{Kind, Ty};
use crate::trace::value::{Form, Value as Traced};
use crate::trace::{Flow, Id};
use crate::{DeviceType, Result};

/// Values.
impl Builder {
    /// A constant, which can be used anywhere in the kernel. For a constant whose type is known only
    /// at run time, [`cast`](Self::cast) one: that costs the kernel nothing.
    #[track_caller]
    pub fn constant<T: DeviceType>(&self, value: T) -> Value {
        Value(self.make(|state| {
            let ty = state.value_type(Type::of::<T>())?;
            let mut bits = Vec::new();
            value.__flatten(&mut |number| bits.push(number));
            let value = state.constant(&ty.traced(), &bits)?;
            Ok(state.add_everywhere(Named::Value(value, ty)))
        }))
    }

    /// One of the language's positions and sizes, as in `built_in(&ABSOLUTE_POS)`. It is a `usize`.
    #[track_caller]
    pub fn built_in(&self, built_in: &'static usize) -> Value {
        self.compute(
            |state| match built_in_at(std::ptr::from_ref(built_in).cast()) {
                Some(built_in) => Ok(state.tracer.built_in(built_in)),
                None => state.refuse(
                    "this is not a built-in such as `&ABSOLUTE_POS`; for a number, use `constant`",
                ),
            },
        )
    }

    /// The type of a value. Once the kernel has an error, every value is said to be a `bool`.
    #[track_caller]
    pub fn type_of(&self, value: Value) -> Type {
        let found = self.attempt(|state| state.value(value));
        found.map_or(Type::BOOL, |(_, ty)| ty)
    }

    /// An operation on one value. The result has the operand's type.
    #[track_caller]
    pub fn unary(&self, op: UnaryOp, value: Value) -> Value {
        self.compute(|state| {
            let ([number], ty) = state.operands(&op, [value], |ty| op.takes(ty))?;
            if matches!(op, UnaryOp::Neg | UnaryOp::Abs) {
                return Ok(state.tracer.ir.unary(op, number));
            }
            Ok(state.in_full_width([number], ty, |ir, [number]| ir.unary(op, number)))
        })
    }

    /// An operation on two values of one type. A shift's amount may be any integer, and `Rem` also
    /// takes floats. Integers wrap, but dividing one by zero, or `MIN` by -1, is a fault.
    #[track_caller]
    pub fn binary(&self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.compute(|state| {
            let takes = |ty: ir::Ty| op.takes(ty) || (op == BinaryOp::Rem && ty.is_float());
            let [left, right] = if matches!(op, BinaryOp::Shl | BinaryOp::Shr) {
                let ([left], _) = state.operands(&op, [left], takes)?;
                let ([right], _) = state.operands(&op, [right], takes)?;
                [left, right]
            } else {
                state.operands(&op, [left, right], takes)?.0
            };
            Ok(state.tracer.ir.checked_binary(op, left, right))
        })
    }

    /// Compares two numbers of one type, or two `bool`s, and gives a `bool`.
    #[track_caller]
    pub fn compare(&self, op: CompareOp, left: Value, right: Value) -> Value {
        self.compute(|state| {
            let ([left, right], _) = state.operands(&op, [left, right], |_| true)?;
            Ok(state.tracer.ir.compare(op, left, right))
        })
    }

    /// `then` if `condition` is true, else `otherwise`: two numbers of one type, or two `bool`s.
    /// Both have been computed already, so it guards no access; [`if_else`](Self::if_else) does.
    #[track_caller]
    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.compute(|state| {
            let condition = state.condition(condition)?;
            let ([then, otherwise], _) =
                state.operands(&format_args!("select"), [then, otherwise], |_| true)?;
            Ok(state.tracer.ir.select(condition, then, otherwise))
        })
    }

    /// A function of one float.
    #[track_caller]
    pub fn math(&self, function: MathFn, x: Value) -> Value {
        self.compute(|state| {
            let (floats, ty) = state.operands(&function, [x], ir::Ty::is_float)?;
            Ok(state.in_full_width(floats, ty, |ir, [x]| ir.math(function, x)))
        })
    }

    /// A function of two floats of one type.
    #[track_caller]
    pub fn math2(&self, function: MathFn2, x: Value, y: Value) -> Value {
        self.compute(|state| {
            let (floats, ty) = state.operands(&function, [x, y], ir::Ty::is_float)?;
            Ok(state.in_full_width(floats, ty, |ir, [x, y]| ir.math2(function, x, y)))
        })
    }

    /// `a * b + c` on floats of one type, as Rust's `mul_add`.
    #[track_caller]
    pub fn mul_add(&self, a: Value, b: Value, c: Value) -> Value {
        self.compute(|state| {
            let (floats, ty) =
                state.operands(&format_args!("mul_add"), [a, b, c], ir::Ty::is_float)?;
            Ok(state.in_full_width(floats, ty, |ir, [a, b, c]| ir.fma(a, b, c)))
        })
    }

    /// As [`packed_dot`](crate::packed_dot): `a` and `b` are each a `u32` or an `i32`, and `sum` an `i32`.
    #[track_caller]
    pub fn packed_dot(&self, a: Value, b: Value, sum: Value) -> Value {
        self.compute(|state| {
            let name = format_args!("packed_dot");
            let is_word = |ty| matches!(ty, ir::Ty::U32 | ir::Ty::I32);
            let ([a], _) = state.operands(&name, [a], is_word)?;
            let ([b], _) = state.operands(&name, [b], is_word)?;
            let (sum, ty) = state.operands(&name, [sum], |ty| ty == ir::Ty::I32)?;
            Ok(state.in_full_width(sum, ty, |ir, [sum]| ir.dot(a, b, sum)))
        })
    }

    /// Converts a number or a `bool` to a number, as Rust's `as` does.
    #[track_caller]
    pub fn cast(&self, value: Value, to: &Type) -> Value {
        self.compute(|state| {
            let ([number], from) = state.operands(&format_args!("cast"), [value], |_| true)?;
            match to.as_scalar() {
                Some(to) if to != ir::Ty::Bool || from == to => {
                    Ok(state.tracer.cast_number(number, to))
                }
                _ => state.refuse(format!(
                    "cannot cast `{from}` to `{to}`: a cast gives a number; for a `bool`, compare"
                )),
            }
        })
    }

    /// The bits of a number, as a number of another type of the same width.
    #[track_caller]
    pub fn bitcast(&self, value: Value, to: &Type) -> Value {
        self.compute(|state| {
            let ([number], from) = state.operands(&format_args!("bitcast"), [value], |_| true)?;
            match to.as_scalar() {
                Some(to) if to.bits() == from.bits() => Ok(state.tracer.ir.bitcast(number, to)),
                _ => state.refuse(format!(
                    "cannot view the bits of `{from}` as `{to}`; choose a number of the same width"
                )),
            }
        })
    }

    /// An array or a struct, made of a value for each of its parts. It has at most 256 numbers.
    #[track_caller]
    pub fn compose(&self, ty: &Type, parts: &[Value]) -> Value {
        Value(self.make(|state| {
            let ty = state.value_type(Ok(ty.clone()))?;
            let Some(wanted) = ty.parts().filter(|wanted| wanted.len() == parts.len()) else {
                let given = parts.len();
                return state.refuse(format!("`{ty}` is not made of {given} parts"));
            };
            let mut values = Vec::new();
            for (&part, wanted) in parts.iter().zip((0..).map_while(|at| wanted.get(at))) {
                values.push(state.value_of(part, wanted, "this part")?);
            }
            let form = match wanted {
                Parts::Items(..) => Form::Array,
                Parts::Fields(_) => Form::Tuple,
            };
            Ok(state.add(Named::Value(Traced::Group(form, values.into()), ty)))
        }))
    }

    /// The item of an array, or the field of a struct, at this position.
    #[track_caller]
    pub fn extract(&self, aggregate: Value, position: usize) -> Value {
        Value(self.make(|state| {
            let (value, ty) = state.value(aggregate)?;
            match (value, ty.parts().and_then(|parts| parts.get(position))) {
                (Traced::Group(_, parts), Some(part)) => {
                    Ok(state.add(Named::Value(parts[position].clone(), part.clone())))
                }
                _ => state.refuse(format!("`{ty}` has no part {position}")),
            }
        }))
    }

    /// Combines a number over the active units of the plane, as `plane_sum` and its kin do.
    #[track_caller]
    pub fn plane_reduce(&self, how: Reduction, value: Value) -> Value {
        self.across_plane(PlaneOp::Reduce, how, value)
    }

    /// Combines a number over the active units of the plane up to and including this one.
    #[track_caller]
    pub fn plane_inclusive_scan(&self, how: Reduction, value: Value) -> Value {
        self.across_plane(PlaneOp::InclusiveScan, how, value)
    }

    /// Combines a number over the active units of the plane before this one.
    #[track_caller]
    pub fn plane_exclusive_scan(&self, how: Reduction, value: Value) -> Value {
        self.across_plane(PlaneOp::ExclusiveScan, how, value)
    }

    /// A `u64` with bit `i` set if unit `i` of the plane is active and its `condition` holds.
    #[track_caller]
    pub fn plane_ballot(&self, condition: Value) -> Value {
        self.compute(|state| {
            let condition = state.condition(condition)?;
            Ok(state.tracer.ir.plane(PlaneOp::Ballot(condition)))
        })
    }

    /// The `value` of unit `lane` of the plane, or this unit's own if that one is not active or does
    /// not exist.
    #[track_caller]
    pub fn plane_shuffle(&self, value: Value, lane: Value) -> Value {
        Value(self.make(|state| {
            let (value, ty) = state.value(value)?;
            let lane = state.number_of(lane, ir::Ty::Usize, "a lane")?;
            let shuffled = state.tracer.map_numbers(&value, &mut |tracer, value| {
                tracer.ir.plane(PlaneOp::Shuffle { value, lane })
            })?;
            Ok(state.add(Named::Value(shuffled, ty)))
        }))
    }

    #[track_caller]
    fn across_plane(
        &self,
        op: fn(Reduction, Id) -> PlaneOp,
        how: Reduction,
        value: Value,
    ) -> Value {
        self.compute(|state| {
            let ([number], _) = state.operands(&how, [value], |ty| how.op().takes(ty))?;
            Ok(state.tracer.ir.plane(op(how, number)))
        })
    }

    /// The number or `bool` that `work` gives.
    #[track_caller]
    pub(super) fn compute(&self, work: impl FnOnce(&mut State) -> Flow<Id>) -> Value {
        Value(self.make(|state| work(state).map(|number| state.add_number(number))))
    }
}

impl State {
    pub(super) fn add_number(&mut self, number: Id) -> Handle {
        let ty = Type::scalar(self.tracer.ir.ty(number));
        self.add(Named::Value(Traced::Scalar(number), ty))
    }

    /// A value of type `ty` whose numbers have these bits. Any that are missing are zero.
    pub(super) fn constant(&mut self, ty: &Ty, bits: &[u64]) -> Flow {
        let mut bits = bits.iter().copied();
        (self.tracer).assemble(ty, &mut |ir, ty| ir.constant(ty, bits.next().unwrap_or(0)))
    }

    /// The type, if it could be made.
    pub(super) fn made(&mut self, ty: Result<Type>) -> Flow<Type> {
        ty.or_else(|cause| self.refuse(cause.to_string()))
    }

    /// The type, if it could be made and a value can have it.
    pub(super) fn value_type(&mut self, ty: Result<Type>) -> Flow<Type> {
        let ty = self.made(ty)?;
        if ty.numbers() > MAX_EXPANDED {
            return self.refuse(format!(
                "a value has at most {MAX_EXPANDED} numbers, and `{ty}` has more; keep it in an \
                 array, and handle its parts one by one"
            ));
        }
        Ok(ty)
    }

    pub(super) fn value(&mut self, value: Value) -> Flow<(Traced, Type)> {
        match self.look_up(value.0, "value")? {
            Named::Value(value, ty) => Ok((value, ty)),
            _ => self.refuse("what `borrow` gives can only be an argument of `call`; use `load`"),
        }
    }

    /// A value that must have the parts of `wanted`. Errors call it `role`.
    pub(super) fn value_of(&mut self, value: Value, wanted: &Type, role: &str) -> Flow {
        let (value, ty) = self.value(value)?;
        if ty.is_like(wanted) {
            return Ok(value);
        }
        self.refuse(format!("{role} must be `{wanted}`, but is `{ty}`"))
    }

    pub(super) fn number_of(&mut self, value: Value, wanted: ir::Ty, role: &str) -> Flow<Id> {
        let value = self.value_of(value, &Type::scalar(wanted), role)?;
        self.tracer.scalar(value)
    }

    pub(super) fn condition(&mut self, value: Value) -> Flow<Id> {
        self.number_of(value, ir::Ty::Bool, "a condition")
    }

    /// The operands of `op`, which must have one type that it `takes`.
    pub(super) fn operands<const N: usize>(
        &mut self,
        op: &dyn std::fmt::Debug,
        values: [Value; N],
        takes: impl Fn(ir::Ty) -> bool,
    ) -> Flow<([Id; N], ir::Ty)> {
        let (first, ty) = self.value(values[0])?;
        let (Traced::Scalar(first), Some(scalar)) = (first, ty.as_scalar().filter(|&it| takes(it)))
        else {
            return self.refuse(format!("`{op:?}` does not take `{ty}`"));
        };
        let mut numbers = [first; N];
        for (number, value) in numbers.iter_mut().zip(values).skip(1) {
            *number = match self.value(value)? {
                (Traced::Scalar(number), other) if other == ty => number,
                (_, other) => {
                    return self.refuse(format!(
                        "`{op:?}` takes operands of one type, but was given `{ty}` and `{other}`; \
                         cast one of them"
                    ));
                }
            };
        }
        Ok((numbers, scalar))
    }

    /// Applies a function to numbers of type `ty`, in `f32` if those are 16-bit floats.
    fn in_full_width<const N: usize>(
        &mut self,
        numbers: [Id; N],
        ty: ir::Ty,
        function: impl FnOnce(&mut ir::Builder, [Id; N]) -> Id,
    ) -> Id {
        let numbers = numbers.map(|number| self.tracer.widened(number));
        let result = function(&mut self.tracer.ir, numbers);
        self.tracer.ir.cast(result, ty)
    }

    /// The same numbers, grouped as `ty` says. A struct is a tuple here, and has its names in Rust.
    pub(super) fn regrouped(&mut self, value: Traced, ty: &Ty) -> Flow {
        if ty.scalars() == 0 || matches!(value, Traced::Absent) {
            return self.tracer.filler(ty);
        }
        let (form, parts, types) = match (self.tracer.referent(value)?, &ty.kind) {
            (Traced::Scalar(id), Kind::Scalar(ty)) if self.tracer.ir.ty(id) == *ty => {
                return Ok(Traced::Scalar(id));
            }
            (Traced::Group(_, items), Kind::Array(form, item, len)) if items.len() == *len => {
                (form, items, vec![&**item; *len])
            }
            (Traced::Group(_, parts), Kind::Record(form, types)) if parts.len() == types.len() => {
                (form, parts, types.iter().map(|(_, ty)| ty).collect())
            }
            _ => return self.tracer.mismatched(),
        };
        let parts = (parts.iter().zip(types)).map(|(part, ty)| self.regrouped(part.clone(), ty));
        Ok(Traced::Group(form.clone(), parts.collect::<Flow<_>>()?))
    }
}
