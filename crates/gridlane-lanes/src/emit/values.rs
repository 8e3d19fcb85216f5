//! Finds or computes the register that holds a value.

use gridlane_ir::{Axis, Builtin, Expr, Space, Ty, Value};
use rustc_hash::FxHashMap;

use super::Emitter;
use crate::plan::{Home, Shape};
use crate::vector::Elem::{I8, I32, I64};
use crate::vector::{Binary, Compare, Convert, Elem, Reg, TRUE, Type, int64};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// The scalar of a value that has a pattern.
    Base,
    /// One element for each lane.
    Lanes,
    /// The low bits of each lane.
    Low(Elem),
    /// Each lane less the base, in 16 bits.
    Offsets,
    /// Whether a likely value has its pattern in this plane.
    Holds,
}

/// The registers that the current block can use.
#[derive(Default)]
pub(super) struct Bindings {
    registers: FxHashMap<(Value, Form), Reg>,
    order: Vec<(Value, Form)>,
}

impl Bindings {
    pub(super) fn bind(&mut self, value: Value, form: Form, register: Reg) {
        self.registers.insert((value, form), register);
        self.order.push((value, form));
    }
}

impl Emitter<'_> {
    pub(super) fn bind(&mut self, value: Value, form: Form, register: Reg) {
        self.bindings.bind(value, form, register);
    }

    /// Writes code whose registers are not available after it.
    pub(super) fn aside<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, mask) = (self.bindings.order.len(), self.mask);
        let result = write(self);
        self.forget_registers_since(mark);
        self.mask = mask;
        result
    }

    #[inline(never)]
    fn forget_registers_since(&mut self, mark: usize) {
        for key in self.bindings.order.drain(mark..) {
            self.bindings.registers.remove(&key);
        }
    }

    /// The form in which a value passes through memory or a merge.
    pub(super) fn form_of(&self, value: Value) -> Form {
        if self.facts.shape(value).is_exact() {
            return Form::Base;
        }
        (self.facts.narrow(value)).map_or(Form::Lanes, |narrow| Form::Low(Elem::of(narrow)))
    }

    pub(super) fn type_of(&self, value: Value, form: Form) -> Type {
        let own = Elem::of(self.kernel.ty(value));
        match form {
            Form::Lanes => own.times(self.plane.width),
            Form::Low(elem) => elem.times(self.plane.width),
            _ => own.scalar(),
        }
    }

    pub(super) fn is_uniform(&self, value: Value) -> bool {
        self.facts.shape(value).is_uniform()
    }

    /// The base of a value, if it has been computed.
    pub(super) fn bound_base(&self, value: Value) -> Option<Reg> {
        self.bindings.registers.get(&(value, Form::Base)).copied()
    }

    pub(super) fn has_pattern(&self, value: Value) -> bool {
        self.facts.shape(value) != Shape::Varying
    }

    /// Whether the value has its pattern, if it has one.
    pub(super) fn holds(&mut self, value: Value) -> Reg {
        self.get(value, Form::Holds)
    }

    pub(super) fn base(&mut self, value: Value) -> Reg {
        self.get(value, Form::Base)
    }

    pub(super) fn lanes(&mut self, value: Value) -> Reg {
        self.get(value, Form::Lanes)
    }

    /// A scalar if the value is uniform, else its lanes.
    pub(super) fn compact(&mut self, value: Value) -> Reg {
        self.get(
            value,
            if self.is_uniform(value) {
                Form::Base
            } else {
                Form::Lanes
            },
        )
    }

    pub(super) fn get(&mut self, value: Value, form: Form) -> Reg {
        let shape = self.facts.shape(value);
        if form == Form::Holds && (shape.is_exact() || shape == Shape::Varying) {
            return TRUE;
        }
        if let Some(bits) = self
            .kernel
            .as_const(value)
            .filter(|_| form != Form::Offsets)
        {
            return self.type_of(value, form).constant(bits);
        }
        if let Some(&register) = self.bindings.registers.get(&(value, form)) {
            return register;
        }
        let register = match (form, shape, self.facts.definition(value)) {
            (Form::Offsets, ..) => self.offsets(value),
            (Form::Lanes, Shape::Exact { .. }, _) => self.patterned(value),
            (Form::Low(elem), ..) if form != self.form_of(value) => self.resized(value, elem),
            (Form::Lanes, ..) if self.facts.narrow(value).is_some() => {
                self.resized(value, Elem::of(self.kernel.ty(value)))
            }
            _ if self.homes[value.index()] == Some(Home::Saved) => self.restore(value),
            // From the base, so that no vector work of a rare path can be hoisted into each plane.
            (Form::Lanes, Shape::Likely { .. }, _)
                if Elem::of(self.kernel.ty(value)) == I64
                    && let Some(slope) = self.slope(value) =>
            {
                let (base, steps) = (self.base(value), self.steps(slope));
                let first = self.spread(base, 0);
                self.code.op(Binary::Add, first, steps)
            }
            (_, _, Some(expr)) => self.compute(value, expr, form),
            _ => unreachable!("a value from another segment is saved or can be recomputed"),
        };
        self.bind(value, form, register);
        register
    }

    /// The lanes of an index that has been found not to be linear.
    pub(super) fn lanes_off_line(&mut self, index: Value, elem: Elem) -> Reg {
        self.off_line = true;
        let lanes = self.resized(index, elem);
        self.off_line = false;
        lanes
    }

    /// Whether half of each lane's bits, and so half the registers, hold a 64-bit value.
    pub(super) fn is_narrow(&self, value: Value) -> bool {
        Elem::of(self.kernel.ty(value)) == I64 && self.facts.range(value).hi <= i32::MAX as u64
    }

    /// The lanes `base + stride * lane`.
    pub(super) fn spread(&mut self, base: Reg, stride: i64) -> Reg {
        let all = self.code.splat(base, self.plane.width);
        if stride == 0 {
            all
        } else {
            self.code.op(Binary::Add, all, all.ty.ramp(stride))
        }
    }

    /// Computes the forms of a value that are likely to be needed. The rest are computed on
    /// demand, which keeps them off the paths that do without.
    pub(super) fn pure(&mut self, result: Value, expr: Expr) {
        let forms: &[Form] = match self.facts.shape(result) {
            Shape::Exact { .. } => &[Form::Base],
            Shape::Likely { .. } => &[Form::Base, Form::Holds],
            Shape::Varying if self.facts.recomputable(result).is_some() => &[],
            Shape::Varying => &[self.form_of(result)],
        };
        for &form in forms {
            // It may have been computed early, for a check.
            if !self.bindings.registers.contains_key(&(result, form)) {
                let register = self.compute(result, expr, form);
                self.bind(result, form, register);
            }
        }
    }

    pub(super) fn compute(&mut self, result: Value, expr: Expr, form: Form) -> Reg {
        use gridlane_ir::BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Sub, Xor};
        let ty = self.kernel.ty(result);
        if form == Form::Holds {
            return self.follows_pattern(result, expr);
        } else if form == Form::Base
            && let Some(base) = self.likely_base(result, expr)
        {
            return base;
        } else if let (Form::Low(_), Some(narrow)) = (form, self.facts.narrow(result)) {
            return self.compute_narrow(expr, narrow);
        }
        match expr {
            Expr::Builtin(builtin) => self.builtin(builtin, form),
            Expr::Scalar(number) => self.frame.scalars[number as usize],
            Expr::BufferLen(memory) => {
                let Space::Buffer { element_bytes, .. } = self.kernel[memory].space else {
                    unreachable!()
                };
                self.code.op_const(
                    Binary::UDiv,
                    self.frame.buffers[memory.index()][1],
                    element_bytes.into(),
                )
            }
            Expr::Unary(op, a) => {
                let a = self.get(a, form);
                self.code.unary(op, ty, a)
            }
            Expr::Binary(op @ (Add | Sub | Mul | And | Or | Xor), a, b)
                if form == Form::Lanes && self.is_narrow(result) =>
            {
                let [a, b] = [a, b].map(|operand| self.resized(operand, I32));
                let low = self.code.binary(op, Ty::U32, a, b);
                self.code.resize(low, I64, false)
            }
            Expr::Binary(op @ (Div | Rem), a, b)
                if form == Form::Lanes
                    && !self.off_line
                    && matches!(self.facts.shape(result), Shape::Likely { .. })
                    && (self.kernel.as_const(b))
                        .is_none_or(|by| ty.bits() == 64 && !by.is_power_of_two()) =>
            {
                let holds = self.holds(result);
                let divide = |this: &mut Self| {
                    let [a, b] = [a, b].map(|operand| this.lanes(operand));
                    this.code.binary(op, ty, a, b)
                };
                self.either(holds, |this| this.patterned(result), divide)
            }
            Expr::Binary(op @ (Min | Max), a, b)
                if matches!(ty, Ty::F32 | Ty::F64)
                    && let Some(operands) = self.number_first(a, b) =>
            {
                let [a, b] = operands.map(|operand| self.get(operand, form));
                (self.code).op(
                    if op == Min {
                        Binary::FLesser
                    } else {
                        Binary::FGreater
                    },
                    a,
                    b,
                )
            }
            Expr::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|operand| self.get(operand, form));
                self.code.binary(op, ty, a, b)
            }
            Expr::Compare(op, a, b)
                if form == Form::Lanes
                    && let Some(narrow) = self.facts.narrowing.of_pair(self.kernel, a, b) =>
            {
                let [x, y] = [a, b].map(|operand| self.resized(operand, Elem::of(narrow)));
                self.code.comparison(op, narrow, x, y)
            }
            Expr::Compare(op, a, b) => {
                let [x, y] = [a, b].map(|operand| self.get(operand, form));
                self.code.comparison(op, self.kernel.ty(a), x, y)
            }
            Expr::Select(cond, a, b) => {
                let (cond, [a, b]) = (self.compact(cond), [a, b].map(|arm| self.get(arm, form)));
                self.code.select(cond, a, b)
            }
            Expr::Fma(a, b, c) => {
                let args = [a, b, c].map(|operand| self.get(operand, form));
                self.code.fma(ty, args)
            }
            Expr::Dot(a, b, sum) => self.dot([a, b, sum], form),
            Expr::Cast(a) => {
                let from = self.kernel.ty(a);
                let is_short = from.is_int() && self.facts.narrowing.limits(a).fit(Ty::I32);
                if form == Form::Lanes && is_short && matches!(ty, Ty::F32 | Ty::F64) {
                    let a = self.resized(a, I32);
                    return self.code.cast(Ty::I32, ty, a);
                }
                let slow = !self.machine.mask_registers && self.plane.width > 2;
                if slow && form == Form::Lanes && Elem::of(from) == I64 && ty.is_float() {
                    return self.long_to_float(a, ty);
                }
                let a = self.get(a, form);
                if form == Form::Lanes && ty.is_int() && matches!(from, Ty::F32 | Ty::F64) {
                    return self.float_to_int(from, ty, a);
                }
                self.code.cast(from, ty, a)
            }
            Expr::Bitcast(a) => {
                let a = self.get(a, form);
                self.code.convert(Convert::Bitcast, a, Elem::of(ty))
            }
            Expr::Math(..) | Expr::Math2(..) => unreachable!("maths functions have been inlined"),
        }
    }

    /// The operands of a minimum or a maximum, if they can be put so that the first is not NaN. Their order
    /// matters only between two zeros.
    fn number_first(&self, a: Value, b: Value) -> Option<[Value; 2]> {
        let is_zero = |bits| self.kernel.ty(b).decode_float(bits) == 0.0;
        let commutes =
            self.kernel.options.fuse || self.kernel.as_const(b).is_some_and(|it| !is_zero(it));
        match (self.facts.is_number(a), self.facts.is_number(b) && commutes) {
            (true, _) => Some([a, b]),
            (_, true) => Some([b, a]),
            _ => None,
        }
    }

    /// In the form that its shape has.
    fn builtin(&mut self, builtin: Builtin, form: Form) -> Reg {
        let (layout, plane) = (self.facts.layout, self.plane);
        let [dim_x, dim_y, _] = self.kernel.options.cube_dim.map(u64::from);
        let (axis, line) = match builtin {
            Builtin::CubePos(axis) => return self.cube_pos[axis as usize],
            Builtin::CubeCount(axis) => return self.frame.cube_count[axis as usize],
            Builtin::PlaneDim => return int64(self.machine.plane_dim.into()),
            Builtin::PlanePos => return plane.index,
            Builtin::Lane => return int64(0),
            Builtin::UnitIndex => {
                let before = self
                    .code
                    .op_const(Binary::Mul, plane.row, layout.row_len.into());
                return self.code.op(Binary::Add, before, plane.start);
            }
            Builtin::UnitPos(Axis::X) if layout.along_x => return plane.start,
            Builtin::UnitPos(axis) if layout.along_x => (axis, plane.row),
            Builtin::UnitPos(axis) => {
                let start = self.code.resize(plane.start, I32, false);
                let units = match form {
                    Form::Base => start,
                    _ => self.spread(start, 1),
                };
                (
                    axis,
                    if axis == Axis::X {
                        units
                    } else {
                        self.code.op_const(Binary::UDiv, units, dim_x)
                    },
                )
            }
        };
        let position = match axis {
            Axis::X => self.code.op_const(Binary::URem, line, dim_x),
            Axis::Y if self.kernel.options.cube_dim[2] == 1 => line,
            Axis::Y => self.code.op_const(Binary::URem, line, dim_y),
            Axis::Z => self.code.op_const(Binary::UDiv, line, dim_y),
        };
        self.code.resize(position, I64, false)
    }

    /// This plane's place for a saved value.
    fn slot(&mut self, value: Value) -> Reg {
        let layout = self.facts.layout;
        let ty = self.type_of(value, self.form_of(value));
        let bytes = u64::from(ty.elem.bytes() * if ty.lanes > 0 { layout.width } else { 1 });
        let start = *self
            .slots
            .entry(value)
            .or_insert_with(|| self.frame.reserve(bytes * u64::from(layout.planes())));
        let within = self.code.op_const(Binary::Mul, self.plane.index, bytes);
        let offset = self.code.op_const(Binary::Add, within, start);
        self.code.element(I8, self.frame.spare, offset)
    }

    pub(super) fn save(&mut self, value: Value, register: Reg) {
        let (address, stored) = (self.slot(value), self.stored(register));
        self.code.store(stored, address);
    }

    pub(super) fn restore(&mut self, value: Value) -> Reg {
        let (address, ty) = (self.slot(value), self.type_of(value, self.form_of(value)));
        let stored = self.code.load(ty.elem.in_memory().times(ty.lanes), address);
        self.loaded(self.kernel.ty(value), stored)
    }

    /// A register as memory holds it.
    pub(super) fn stored(&mut self, register: Reg) -> Reg {
        if register.ty.elem == Elem::Bool {
            self.code.resize(register, I8, false)
        } else {
            register
        }
    }

    /// A register from what memory held.
    pub(super) fn loaded(&mut self, ty: Ty, stored: Reg) -> Reg {
        if ty == Ty::Bool {
            self.code.compare(Compare::Ne, stored, stored.like(0))
        } else {
            stored
        }
    }
}
