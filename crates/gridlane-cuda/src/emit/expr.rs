//! Values and expressions.
//!
//! A `usize` that is known to fit is held in a `u32`. Reading it by [`Function::name`] is right
//! wherever C++ converts it by itself; [`Function::whole`] is for the other places.

use std::fmt;

use gridlane_ir::{
    Axis, BinaryOp, Builtin, CompareOp, Expr, MathFn, MathFn2, Space, Ty, UnaryOp, Value,
};

use super::{Function, type_name};
use crate::PLANE_DIM;

/// A constant of exactly this type.
pub(super) fn literal(ty: Ty, bits: u64) -> String {
    let (name, signed) = (type_name(ty), ty.sign_extend(bits));
    match ty {
        Ty::Bool => (bits != 0).to_string(),
        Ty::U32 => format!("{bits}u"),
        Ty::U64 | Ty::Usize => format!("{bits}ull"),
        Ty::I32 if signed >= 0 => signed.to_string(),
        _ if ty.is_signed() && signed == i64::MIN => format!("(i64){bits:#x}ull"),
        _ if ty.is_signed() => format!("({name}){signed}"),
        _ if ty.is_unsigned() => format!("({name}){bits}"),
        _ => {
            let number = ty.decode_float(bits);
            // Only these are spelt in decimal, since no compiler can round them wrongly.
            let is_short = number.abs() < 16384.0 && (number * 256.0).fract() == 0.0;
            match ty {
                Ty::F32 | Ty::F64 if is_short && number.is_sign_negative() => {
                    format!("(-{})", literal(ty, ty.encode_float(-number)))
                }
                Ty::F32 if is_short => format!("{number:?}f"),
                Ty::F64 if is_short => format!("{number:?}"),
                Ty::F64 => format!("gl::from_bits<f64>({bits:#x} /* {number:?} */)"),
                _ => format!("gl::from_bits<{name}>({bits:#x} /* {:?} */)", number as f32),
            }
        }
    }
}

impl Function<'_> {
    fn is_narrow(&self, value: Value) -> bool {
        match self.kernel.as_const(value) {
            Some(bits) => self.kernel.ty(value) == Ty::Usize && bits <= u32::MAX.into(),
            None => self.kernel.ty(value) == Ty::Usize && !self.risks.may_have_high_bits(value),
        }
    }

    /// The type that holds the value.
    fn held_as(&self, value: Value) -> Ty {
        if self.is_narrow(value) {
            Ty::U32
        } else {
            self.kernel.ty(value)
        }
    }

    pub(super) fn type_of(&self, value: Value) -> &'static str {
        type_name(self.held_as(value))
    }

    pub(super) fn name(&self, value: Value) -> String {
        match self.kernel.as_const(value) {
            Some(bits) => literal(self.held_as(value), bits),
            None => format!("v{}", value.index()),
        }
    }

    /// The value in its own type.
    pub(super) fn whole(&self, value: Value) -> String {
        match self.kernel.as_const(value) {
            Some(bits) => literal(self.kernel.ty(value), bits),
            None if self.is_narrow(value) => format!("(u64){}", self.name(value)),
            None => self.name(value),
        }
    }

    /// The value in a type that has arithmetic.
    fn widened(&self, value: Value) -> String {
        if self.kernel.ty(value).is_half() {
            format!("gl::widen({})", self.name(value))
        } else {
            self.name(value)
        }
    }

    /// Not as a `const`: NVRTC tries to evaluate each of those, in time that grows as their square.
    pub(super) fn define(&mut self, result: Value, code: impl fmt::Display) {
        self.line(format_args!(
            "{} {} = {code};",
            self.type_of(result),
            self.name(result)
        ));
    }

    pub(super) fn pure(&mut self, result: Value, expr: Expr) {
        let ty = self.kernel.ty(result);
        let code = match expr {
            Expr::Builtin(builtin) => self.builtin(builtin),
            Expr::Scalar(number) => format!("scalar{number}"),
            Expr::BufferLen(memory) => match self.kernel[memory].space {
                Space::Buffer { element_bytes, .. } => format!(
                    "{}_bytes / {element_bytes}",
                    self.module.layout.name(memory)
                ),
                Space::Shared { len, .. } | Space::Local { len, .. } | Space::Table { len, .. } => {
                    len.to_string()
                }
                Space::Fragment(of) => of.elements().to_string(),
            },
            Expr::Unary(op, a) => self.unary(op, a, result),
            Expr::Binary(op, a, b) if ty.is_float() => self.float_binary(op, a, b),
            Expr::Binary(op, a, b) => self.int_binary(op, a, b, result),
            Expr::Compare(op, a, b) => {
                let operator = match op {
                    CompareOp::Eq => "==",
                    CompareOp::Ne => "!=",
                    CompareOp::Lt => "<",
                    CompareOp::Le => "<=",
                    CompareOp::Gt => ">",
                    CompareOp::Ge => ">=",
                };
                format!("{} {operator} {}", self.widened(a), self.widened(b))
            }
            Expr::Select(cond, a, b) => {
                format!("{} ? {} : {}", self.name(cond), self.name(a), self.name(b))
            }
            Expr::Fma(a, b, c) => self.library("fma", &[a, b, c]),
            Expr::Dot(a, b, sum) => {
                let [a, b, sum] =
                    [a, b, sum].map(|it| format!("({}){}", self.type_of(it), self.name(it)));
                format!("ptx::dot({a}, {b}, {sum})")
            }
            Expr::Cast(a) if self.kernel.ty(a).is_float() && ty.is_int() => {
                format!("gl::saturate<{}>({})", type_name(ty), self.widened(a))
            }
            Expr::Cast(a) if ty.is_half() => rounded(ty, self.widened(a)),
            Expr::Cast(a) => format!("({}){}", self.type_of(result), self.widened(a)),
            Expr::Bitcast(a) => format!(
                "gl::from_bits<{}>(gl::bits({}))",
                type_name(ty),
                self.whole(a)
            ),
            Expr::Math(function, a) => self.library(math_name(function), &[a]),
            Expr::Math2(MathFn2::Powf, a, b) => self.library("pow", &[a, b]),
            Expr::Math2(MathFn2::Atan2, a, b) => self.library("atan2", &[a, b]),
            Expr::Math2(MathFn2::Hypot, a, b) => self.library("hypot", &[a, b]),
            Expr::Math2(MathFn2::Rem, a, b) => self.library("fmod", &[a, b]),
        };
        self.define(result, code);
    }

    fn builtin(&self, builtin: Builtin) -> String {
        let letter = |axis: Axis| ["x", "y", "z"][axis as usize];
        let dim = self.kernel.options.cube_dim;
        match builtin {
            Builtin::UnitIndex => "unit".to_owned(),
            Builtin::UnitPos(axis) if self.module.block == dim => {
                format!("threadIdx.{}", letter(axis))
            }
            Builtin::UnitPos(axis) => format!(
                "unit / {} % {}",
                dim[..axis as usize].iter().product::<u32>(),
                dim[axis as usize]
            ),
            Builtin::CubePos(axis) if !self.risks.may_split_grid() => {
                format!("blockIdx.{}", letter(axis))
            }
            Builtin::CubePos(axis) => format!(
                "launch.first[{}] + blockIdx.{}",
                axis as usize,
                letter(axis)
            ),
            Builtin::CubeCount(axis) => format!("launch.cubes[{}]", axis as usize),
            Builtin::PlaneDim => PLANE_DIM.to_string(),
            Builtin::PlanePos => format!("unit / {PLANE_DIM}"),
            Builtin::Lane => format!("unit % {PLANE_DIM}"),
        }
    }

    /// Calls the function of CUDA's maths library whose `f64` form has this name.
    fn library(&self, function: &str, operands: &[Value]) -> String {
        let ty = self.kernel.ty(operands[0]);
        let operands: Vec<_> = operands
            .iter()
            .map(|&operand| self.widened(operand))
            .collect();
        rounded(
            ty,
            format!(
                "{function}{}({})",
                if ty == Ty::F64 { "" } else { "f" },
                operands.join(", ")
            ),
        )
    }

    fn unary(&self, op: UnaryOp, a: Value, result: Value) -> String {
        let (ty, whole) = (self.kernel.ty(a), self.whole(a));
        let on_bits = ty.is_half() || (ty.is_float() && self.module.shape.bits_matter(result));
        match op {
            UnaryOp::Neg if on_bits => format!("gl::flip_sign({whole})"),
            UnaryOp::Abs if on_bits => format!("gl::clear_sign({whole})"),
            UnaryOp::Neg if ty.is_float() => format!("-{whole}"),
            UnaryOp::Abs if ty.is_float() => self.library("fabs", &[a]),
            UnaryOp::Neg => format!("gl::neg({whole})"),
            UnaryOp::Abs if ty.is_unsigned() => whole,
            UnaryOp::Abs => format!("gl::abs({whole})"),
            UnaryOp::Not if ty == Ty::Bool => format!("!{whole}"),
            UnaryOp::Not => format!("~{whole}"),
            UnaryOp::CountOnes => format!("gl::count_ones({whole})"),
            UnaryOp::LeadingZeros => format!("gl::leading_zeros({whole})"),
            UnaryOp::TrailingZeros => format!("gl::trailing_zeros({whole})"),
            UnaryOp::ReverseBits => format!("gl::reverse_bits({whole})"),
            UnaryOp::Sqrt => self.library("sqrt", &[a]),
            UnaryOp::Floor => self.library("floor", &[a]),
            UnaryOp::Ceil => self.library("ceil", &[a]),
            UnaryOp::Trunc => self.library("trunc", &[a]),
            UnaryOp::Round => self.library("round", &[a]),
            UnaryOp::RoundEven => self.library("rint", &[a]),
        }
    }

    fn float_binary(&self, op: BinaryOp, a: Value, b: Value) -> String {
        let ty = self.kernel.ty(a);
        // The hardware's `min` and `max` differ from ours only on two zeros, of which Rust too may
        // give either. A kernel that may not fuse is one whose results are compared exactly.
        let is_nonzero = |value| {
            self.kernel
                .as_const(value)
                .is_some_and(|bits| ty.decode_float(bits) != 0.0)
        };
        let one_instruction =
            !ty.is_half() && (self.kernel.options.fuse || is_nonzero(a) || is_nonzero(b));
        match op {
            BinaryOp::Div => rounded(ty, format!("{} / {}", self.widened(a), self.widened(b))),
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul
                if self.kernel.options.fuse && !ty.is_half() =>
            {
                format!("{} {} {}", self.name(a), spelling(op).0, self.name(b))
            }
            BinaryOp::Min if one_instruction => self.library("fmin", &[a, b]),
            BinaryOp::Max if one_instruction => self.library("fmax", &[a, b]),
            _ => format!("gl::{}({}, {})", spelling(op).1, self.name(a), self.name(b)),
        }
    }

    fn int_binary(&self, op: BinaryOp, a: Value, b: Value, result: Value) -> String {
        use BinaryOp::{Add, And, Div, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        let width = u64::from(self.kernel.ty(a).bits());
        let shifts = matches!(op, Shl | Shr);
        let constant = self
            .kernel
            .as_const(b)
            .map(|bits| if shifts { bits % width } else { bits });
        let shifts_far = shifts && constant.is_none_or(|amount| amount >= 32);
        let may_grow = matches!(op, Add | Sub | Mul | Shl) && !self.is_narrow(result);
        let (ty, x, y) = if self.is_narrow(a) && self.is_narrow(b) && !shifts_far && !may_grow {
            (Ty::U32, self.name(a), self.name(b))
        } else {
            (self.kernel.ty(a), self.whole(a), self.whole(b))
        };
        let is_word = ty.is_unsigned() && ty.bits() >= 32;
        let operator_is_right = match op {
            And | Or | Xor => true,
            Add | Sub | Mul => is_word,
            Div | Rem => constant.is_some_and(|divisor| divisor != 0 && divisor != ty.mask()),
            Shl => is_word && constant.is_some(),
            Shr => constant.is_some(),
            BinaryOp::Min | BinaryOp::Max => false,
        };
        let (operator, function) = spelling(op);
        match constant {
            Some(amount) if operator_is_right && shifts => format!("{x} {operator} {amount}"),
            _ if operator_is_right => format!("{x} {operator} {y}"),
            _ => format!("gl::{function}({x}, {y})"),
        }
    }
}

/// Rounds an `f32` to `ty`, if that is narrower.
fn rounded(ty: Ty, code: String) -> String {
    if ty.is_half() {
        format!("gl::to_{ty}({code})")
    } else {
        code
    }
}

/// As an operator, and as a function of `core.cuh`, where there is one.
const fn spelling(op: BinaryOp) -> (&'static str, &'static str) {
    match op {
        BinaryOp::Add => ("+", "add"),
        BinaryOp::Sub => ("-", "sub"),
        BinaryOp::Mul => ("*", "mul"),
        BinaryOp::Div => ("/", "div"),
        BinaryOp::Rem => ("%", "rem"),
        BinaryOp::And => ("&", ""),
        BinaryOp::Or => ("|", ""),
        BinaryOp::Xor => ("^", ""),
        BinaryOp::Shl => ("<<", "shl"),
        BinaryOp::Shr => (">>", "shr"),
        BinaryOp::Min => ("", "min"),
        BinaryOp::Max => ("", "max"),
    }
}

const fn math_name(function: MathFn) -> &'static str {
    match function {
        MathFn::Exp => "exp",
        MathFn::Exp2 => "exp2",
        MathFn::ExpM1 => "expm1",
        MathFn::Ln => "log",
        MathFn::Ln1p => "log1p",
        MathFn::Log2 => "log2",
        MathFn::Log10 => "log10",
        MathFn::Cbrt => "cbrt",
        MathFn::Sin => "sin",
        MathFn::Cos => "cos",
        MathFn::Tan => "tan",
        MathFn::Asin => "asin",
        MathFn::Acos => "acos",
        MathFn::Atan => "atan",
        MathFn::Sinh => "sinh",
        MathFn::Cosh => "cosh",
        MathFn::Tanh => "tanh",
        MathFn::Asinh => "asinh",
        MathFn::Acosh => "acosh",
        MathFn::Atanh => "atanh",
        MathFn::Erf => "erf",
    }
}
