//! Writes the IR's pure expressions.

use gridlane_ir::{BinaryOp, Builder, Builtin, Expr, Op, Options, Space, Ty, UnaryOp, Value};
use gridlane_lower::expand::{lower_breaks, maths};
use gridlane_lower::{Proof, Widths, is_long};

use super::body::{Body, Role};
use super::scalar::{cast, exact, from_bits, from_words, tight, to_bits, type_name};
use super::{Param, Refusal, identifier, library};

impl Body<'_, '_> {
    /// The text of `expr`, in the type in which `result` is held.
    pub(super) fn expression(&mut self, expr: Expr, result: Value) -> Result<String, Refusal> {
        let (ty, held) = (self.kernel.ty(result), self.widths.ty(result));
        let working = |operand| self.widths.working_ty(expr, result, operand);
        let operand = |operand: Value| self.value_as(operand, working(operand));
        let (text, made) = match expr {
            Expr::Builtin(builtin) => (self.builtin(builtin), Ty::U32),
            Expr::Scalar(number) => (self.scalar(number, held), held),
            Expr::BufferLen(memory) => {
                let info = &self.kernel[memory];
                let Space::Buffer {
                    binding: buffer,
                    element_bytes,
                    ..
                } = info.space
                else {
                    unreachable!("the verifier allows only buffers here");
                };
                let name = format!("{}_{}_len", identifier(&info.name), memory.index());
                (
                    self.module.param(
                        Param::Len {
                            buffer,
                            element_bytes,
                        },
                        &name,
                    ),
                    Ty::U32,
                )
            }
            Expr::Unary(op, a) => (
                self.arithmetic.unary(op, working(a), &operand(a)),
                working(a),
            ),
            Expr::Binary(op @ (BinaryOp::Shl | BinaryOp::Shr), a, b) => {
                let most = u64::from(working(a).bits() - 1);
                let amount = match self.kernel.as_const(b) {
                    Some(bits) => format!("{}u", bits & most),
                    None => format!("{} & {most}u", tight(&self.value_as(b, Ty::U32))),
                };
                (
                    self.arithmetic.shift(op, working(a), &operand(a), &amount),
                    working(a),
                )
            }
            Expr::Binary(op, a, b) => (
                self.arithmetic
                    .binary(op, working(a), &operand(a), &operand(b)),
                working(a),
            ),
            Expr::Compare(op, a, b) => (
                self.arithmetic
                    .compare(op, working(a), &operand(a), &operand(b)),
                ty,
            ),
            Expr::Select(cond, a, b) => {
                let [cond, a, b] =
                    [(cond, Ty::Bool), (a, held), (b, held)].map(|(it, ty)| self.value_as(it, ty));
                (format!("select({b}, {a}, {cond})"), held)
            }
            Expr::Cast(a) | Expr::Bitcast(a) if is_long(ty) && self.kernel.ty(a).is_int() => {
                (operand(a), working(a))
            }
            Expr::Cast(a) => (cast(working(a), ty, &operand(a)), ty),
            Expr::Bitcast(a) => {
                let text = from_bits(ty, &to_bits(working(a), &operand(a)));
                let is_float = matches!(ty, Ty::F32 | Ty::F64);
                (if is_float { exact(ty, &text) } else { text }, ty)
            }
            Expr::Dot(a, b, sum) => {
                let [first, second] = [a, b].map(|it| self.kernel.ty(it));
                let [a, b, sum] = [a, b, sum].map(operand);
                let products = match (first, second) {
                    (Ty::I32, Ty::I32) => format!("dot4I8Packed(u32({a}), u32({b}))"),
                    (Ty::I32, _) => format!("mixed_dot({b}, {a})"),
                    (_, Ty::I32) => format!("mixed_dot({a}, {b})"),
                    _ => format!("i32(dot4U8Packed({a}, {b}))"),
                };
                (format!("wrapping_sum({sum}, {products})"), ty)
            }
            Expr::Fma(a, b, c) if self.may_expose(result) && !self.must_fuse(a, b, c) => {
                let [a, b, c] = [operand(a), operand(b), self.as_it_is(c, ty)];
                self.exposed[result.index()] = true;
                (format!("fma({a}, {b}, {c})"), ty)
            }
            Expr::Fma(..) | Expr::Math(..) | Expr::Math2(..) => {
                let wide = if ty.is_half() { Ty::F32 } else { ty };
                let arguments: Vec<_> = expr
                    .operands()
                    .map(|it| cast(ty, wide, &operand(it)))
                    .collect();
                let call = self.call(expr, wide, &arguments.join(", "))?;
                (exact(wide, &call), wide)
            }
        };
        Ok(cast(made, held, &text))
    }

    pub(super) fn builtin(&mut self, builtin: Builtin) -> String {
        let (width, [dim_x, dim_y, _]) =
            (self.module.target.plane_dim, self.kernel.options.cube_dim);
        let letter = |axis| ["x", "y", "z"][axis as usize];
        match builtin {
            Builtin::UnitIndex => "unit".to_owned(),
            Builtin::UnitPos(axis) if self.module.is_flat => match axis as usize {
                0 => format!("unit % {dim_x}u"),
                1 => format!("unit / {dim_x}u % {dim_y}u"),
                _ => format!("unit / {}u", dim_x * dim_y),
            },
            Builtin::UnitPos(axis) => format!("unit_pos.{}", letter(axis)),
            Builtin::CubePos(axis) => {
                let first = self.module.param(
                    Param::FirstCube(axis),
                    &format!("first_cube_{}", letter(axis)),
                );
                format!("{first} + cube_pos.{}", letter(axis))
            }
            Builtin::CubeCount(axis) => self.module.param(
                Param::CubeCount(axis),
                &format!("cube_count_{}", letter(axis)),
            ),
            Builtin::PlaneDim => format!("{width}u"),
            Builtin::PlanePos => format!("unit / {width}u"),
            Builtin::Lane => format!("unit % {width}u"),
        }
    }

    fn scalar(&mut self, number: u32, held: Ty) -> String {
        if self.role == Role::Function {
            return ["x", "y"][number as usize].to_owned();
        }
        let mut word = |is_high, suffix| {
            self.module.param(
                Param::Scalar { number, is_high },
                &format!("scalar_{number}{suffix}"),
            )
        };
        let low = word(false, "");
        let high = if held.bytes() == 8 {
            word(true, "_high")
        } else {
            String::new()
        };
        from_words(held, &low, &high)
    }

    /// Whether this multiply-add would be wrong, and not just a little off, if rounded twice.
    fn must_fuse(&self, a: Value, b: Value, c: Value) -> bool {
        let definition = |value: Value| self.definitions.expr(value);
        match (self.role, definition(c)) {
            // A step of a polynomial.
            (Role::Function, _) => self.kernel.as_const(c).is_none(),
            // The error of a product.
            (_, Some(Expr::Unary(UnaryOp::Neg, product))) if self.kernel.options.fuse => {
                [(a, b), (b, a)]
                    .into_iter()
                    .any(|(a, b)| definition(product) == Some(Expr::Binary(BinaryOp::Mul, a, b)))
            }
            _ => !self.kernel.options.fuse,
        }
    }

    /// A call of the float function that `expr` is.
    fn call(&mut self, expr: Expr, ty: Ty, arguments: &str) -> Result<String, Refusal> {
        let name = match expr {
            Expr::Fma(a, b, c) if self.must_fuse(a, b, c) => format!("fused_{ty}"),
            Expr::Fma(..) => return Ok(format!("fma({arguments})")),
            Expr::Math(function, _) => format!("{function:?}_{ty}")
                .replace("M1", "_m1")
                .to_lowercase(),
            Expr::Math2(function, ..) => format!("{function:?}_{ty}").to_lowercase(),
            _ => unreachable!("only float functions are called"),
        };
        if !library::has(&name) && !self.module.functions.contains_key(&name) {
            let text = self.expand(&name, expr, ty)?;
            self.module.define(&name, || text);
        }
        Ok(format!("{name}({arguments})"))
    }

    /// The IR's own algorithm for a maths function, as a WGSL function.
    fn expand(&mut self, name: &str, expr: Expr, ty: Ty) -> Result<String, Refusal> {
        let mut builder = Builder::new(
            name,
            Options {
                cube_dim: [1; 3],
                checked: false,
                fuse: false,
            },
        );
        let call = expr.map(|_| builder.scalar_arg(ty));
        let out = builder.buffer_arg("out", ty.bytes(), ty.bytes(), true);
        let (first, value) = (builder.usize(0), maths::expand(&mut builder, call, ty));
        builder.store(
            out,
            first,
            value.ok_or_else(|| Refusal(format!("there is no `{name}`")))?,
        );
        let mut kernel = builder
            .finish()
            .map_err(|error| Refusal(error.to_string()))?;
        let Some(Op::Store { value, .. }) = kernel.body.insts.pop().map(|inst| inst.op) else {
            unreachable!("the store was built last");
        };
        lower_breaks(&mut kernel);

        let proof = Proof::derive(kernel, &self.module.target.capabilities());
        let kernel = proof.kernel();
        let widths = Widths::of(kernel, proof.general(), &[value]);
        let mut body = Body::new(kernel, &widths, self.module, Role::Function);
        body.region(&kernel.body, &[])?;
        body.line(&format!("return {};", body.value_as(value, ty)));
        let held = type_name(ty);
        let parameters =
            ["x", "y"].map(|it| format!("{it}: {held}"))[..kernel.scalars().len()].join(", ");
        Ok(format!(
            "fn {name}({parameters}) -> {held} {{\n{}}}",
            body.text
        ))
    }
}
