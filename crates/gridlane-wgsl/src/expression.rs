//! Expressions, other than the built-in functions.

use gridlane_ir::{BinaryOp, Builder, CompareOp, Ty, UnaryOp, Value};
use naga::{
    BinaryOperator, Expression, Handle, ImageQuery, Literal, RelationalFunction, UnaryOperator,
};

use crate::bits::reinterpret;
use crate::function::{Flow, Frame, Translator};
use crate::maths::{call, matrix_product};
use crate::memory::{Scope, clamp_index};
use crate::shape::{Form, number_type};
use crate::value::{MOST_HELD, Term, as_index, binary, is, zip};

impl<'a> Translator<'a> {
    /// One that no statement has given a value is the same wherever it is evaluated.
    pub(crate) fn term(&mut self, frame: &mut Frame<'a>, handle: Handle<Expression>) -> Flow<Term> {
        match frame.terms.get(&handle) {
            Some(term) => Ok(term.clone()),
            None => {
                let place = self.b.location();
                let term = self.nested(|this| this.evaluate_in(frame, handle))?;
                self.b.set_location(place);
                Ok(term)
            }
        }
    }

    pub(crate) fn terms<const N: usize>(
        &mut self,
        frame: &mut Frame<'a>,
        handles: [Handle<Expression>; N],
    ) -> Flow<[Term; N]> {
        let terms = handles
            .map(|handle| self.term(frame, handle))
            .into_iter()
            .collect::<Flow<Vec<_>>>()?;
        Ok(std::array::from_fn(|nth| terms[nth].clone()))
    }

    /// An expression of the module's own.
    pub(crate) fn constant(&mut self, handle: Handle<Expression>) -> Flow<Term> {
        if let Some(term) = self.constants.get(&handle) {
            return Ok(term.clone());
        }
        let expression = &self.shader.module.global_expressions[handle];
        let term = self.nested(|this| {
            this.evaluate(expression, &mut |this, operand| this.constant(operand))
        })?;
        self.constants.insert(handle, term.clone());
        Ok(term)
    }

    pub(crate) fn evaluate_in(
        &mut self,
        frame: &mut Frame<'a>,
        handle: Handle<Expression>,
    ) -> Flow<Term> {
        let expressions = &frame.function.expressions;
        // naga gives a variable the place of its declaration, which says less than that of its use.
        if !matches!(expressions[handle], Expression::GlobalVariable(_)) {
            self.locate(expressions.get_span(handle));
        }
        match expressions[handle] {
            Expression::FunctionArgument(nth) => Ok(frame.arguments[nth as usize].clone()),
            Expression::LocalVariable(variable) => {
                Ok(Term::Pointer(frame.locals[variable.index()].clone()))
            }
            Expression::ZeroValue(ty)
                if let shape = self.shape(ty)?
                    && shape.count > MOST_HELD =>
            {
                let zeros = self.room_for(&shape)?;
                self.clear_arrays(&zeros, Scope::Round)?;
                Ok(Term::Stored(zeros))
            }
            ref other => self.evaluate(other, &mut |this, operand| this.term(frame, operand)),
        }
    }

    fn evaluate(
        &mut self,
        expression: &Expression,
        of: &mut dyn FnMut(&mut Self, Handle<Expression>) -> Flow<Term>,
    ) -> Flow<Term> {
        self.step(1)?;
        let module = &self.shader.module;
        Ok(match *expression {
            Expression::Literal(number) => Term::Number(literal(&mut self.b, number)),
            Expression::Constant(constant) => self.constant(module.constants[constant].init)?,
            Expression::ZeroValue(ty) => {
                let shape = self.shape(ty)?;
                self.check_value(&shape)?;
                self.zero(&shape)
            }
            Expression::Compose { ty, ref components } => {
                let shape = self.shape(ty)?;
                self.check_value(&shape)?;
                let parts = components
                    .iter()
                    .map(|&it| of(self, it))
                    .collect::<Flow<Term>>()?;
                match shape.form {
                    Form::Items {
                        is_vector: true, ..
                    } => parts.parts().iter().flat_map(Term::numbers).collect(),
                    _ => parts,
                }
            }
            Expression::Access { base, index } => {
                match (of(self, base)?, of(self, index)?.number()) {
                    (Term::Pointer(pointer), index) => Term::Pointer(self.item(&pointer, index)),
                    (Term::Stored(whole), index) => {
                        let item = self.item(&whole, index);
                        self.stored(item)?
                    }
                    (whole, index) => {
                        let (index, len) = (
                            as_index(&mut self.b, index),
                            self.b.usize(whole.parts().len() as u64),
                        );
                        self.report_range("value", index, len);
                        let index = clamp_index(&mut self.b, index, len);
                        self.pick(&Vec::from_iter(whole.parts()), index)?
                    }
                }
            }
            Expression::AccessIndex { base, index } => match of(self, base)? {
                Term::Pointer(pointer) => Term::Pointer(self.part(&pointer, index)),
                Term::Stored(whole) => {
                    let part = self.part(&whole, index);
                    self.stored(part)?
                }
                whole => whole.parts()[index as usize].clone(),
            },
            Expression::Splat { size, value } => {
                std::iter::repeat_n(of(self, value)?, size as usize).collect()
            }
            Expression::Swizzle {
                size,
                vector,
                pattern,
            } => {
                let numbers = of(self, vector)?.numbers();
                pattern[..size as usize]
                    .iter()
                    .map(|&it| numbers[it as usize])
                    .collect()
            }
            Expression::GlobalVariable(variable) => match self.globals.get(&variable) {
                Some(term) => term.clone(),
                None => {
                    let name = module.global_variables[variable]
                        .name
                        .as_deref()
                        .unwrap_or_default();
                    return self.refuse(format!(
                        "the type of `{name}` is not supported; only buffers, `texture_2d` and `texture_storage_2d` can be bound, and no samplers"
                    ));
                }
            },
            Expression::Load { pointer } => {
                let pointer = of(self, pointer)?;
                self.value_at(pointer.pointer())?
            }
            Expression::ArrayLength(array) => {
                let array = of(self, array)?;
                Term::Number(self.length(array.pointer()))
            }
            Expression::ImageLoad {
                image, coordinate, ..
            } => {
                let (image, coordinate) = (of(self, image)?, of(self, coordinate)?);
                self.load_texel(&image, &coordinate)
            }
            Expression::ImageQuery { image, query } => match (of(self, image)?, query) {
                (image, ImageQuery::Size { .. }) => image.texture().size.into_iter().collect(),
                _ => Term::Number(self.b.constant(Ty::U32, 1)),
            },
            Expression::ImageSample { .. } => {
                return self.refuse("samplers are not supported; read texels with `textureLoad`");
            }
            Expression::Unary { op, expr } => {
                let op = if op == UnaryOperator::Negate {
                    UnaryOp::Neg
                } else {
                    UnaryOp::Not
                };
                of(self, expr)?.map(&mut |value| self.b.unary(op, value))
            }
            Expression::Binary { op, left, right } => {
                let (left, right) = (of(self, left)?, of(self, right)?);
                operate(&mut self.b, op, &left, &right)
            }
            Expression::Select {
                condition,
                accept,
                reject,
            } => {
                let operands = [
                    &of(self, condition)?,
                    &of(self, accept)?,
                    &of(self, reject)?,
                ];
                zip(&mut self.b, operands, &|b, [condition, yes, no]| {
                    b.select(condition, yes, no)
                })
            }
            Expression::Relational {
                fun: fun @ (RelationalFunction::All | RelationalFunction::Any),
                argument,
            } => {
                let op = if fun == RelationalFunction::All {
                    BinaryOp::And
                } else {
                    BinaryOp::Or
                };
                let truths = of(self, argument)?.numbers();
                Term::Number(
                    truths[1..]
                        .iter()
                        .fold(truths[0], |all, &it| self.b.binary(op, all, it)),
                )
            }
            Expression::Math {
                fun,
                arg,
                arg1,
                arg2,
                arg3,
            } => {
                let arguments = [Some(arg), arg1, arg2, arg3]
                    .into_iter()
                    .flatten()
                    .map(|it| of(self, it));
                let arguments = arguments.collect::<Flow<Vec<_>>>()?;
                match call(&mut self.b, fun, &arguments) {
                    Some(term) => term,
                    None => {
                        return self.refuse(format!("the function {fun:?} is not part of WGSL"));
                    }
                }
            }
            Expression::As { expr, target } => {
                let to = number_type(target).expect("no abstract type is left");
                of(self, expr)?.map(&mut |value| convert(&mut self.b, value, to))
            }
            Expression::Bitcast { expr, ty } => {
                let (from, to) = (of(self, expr)?, self.shape(ty)?);
                let numbers = reinterpret(
                    &mut self.b,
                    &from.numbers(),
                    to.number.expect("numbers were validated"),
                );
                match to.parts() {
                    Some(_) => numbers.into_iter().collect(),
                    None => Term::Number(numbers[0]),
                }
            }
            _ => return self.refuse("this is not part of compute WGSL, and is not supported"),
        })
    }
}

fn literal(b: &mut Builder, literal: Literal) -> Value {
    let (ty, bits) = match literal {
        Literal::F64(number) | Literal::AbstractFloat(number) => (Ty::F64, number.to_bits()),
        Literal::F32(number) => (Ty::F32, number.to_bits().into()),
        Literal::F16(number) => (Ty::F16, number.to_bits().into()),
        Literal::U16(number) => (Ty::U16, number.into()),
        Literal::I16(number) => (Ty::I16, number as u64),
        Literal::U32(number) => (Ty::U32, number.into()),
        Literal::I32(number) => (Ty::I32, number as u64),
        Literal::U64(number) => (Ty::U64, number),
        Literal::I64(number) | Literal::AbstractInt(number) => (Ty::I64, number as u64),
        Literal::Bool(truth) => (Ty::Bool, truth.into()),
    };
    b.constant(ty, bits)
}

/// The IR's division by zero and its shifts are WGSL's already.
fn operate(b: &mut Builder, op: BinaryOperator, left: &Term, right: &Term) -> Term {
    use BinaryOperator as Wgsl;
    let compare = |b: &mut Builder, op| zip(b, [left, right], &|b, [x, y]| b.compare(op, x, y));
    let both_have_parts = matches!((left, right), (Term::Parts(_), Term::Parts(_)));
    let op = match op {
        Wgsl::Multiply if both_have_parts && (left.is_matrix() || right.is_matrix()) => {
            return matrix_product(b, left, right);
        }
        Wgsl::Modulo => return zip(b, [left, right], &|b, [x, y]| remainder(b, x, y)),
        Wgsl::Equal => return compare(b, CompareOp::Eq),
        Wgsl::NotEqual => return compare(b, CompareOp::Ne),
        Wgsl::Less => return compare(b, CompareOp::Lt),
        Wgsl::LessEqual => return compare(b, CompareOp::Le),
        Wgsl::Greater => return compare(b, CompareOp::Gt),
        Wgsl::GreaterEqual => return compare(b, CompareOp::Ge),
        Wgsl::Add => BinaryOp::Add,
        Wgsl::Subtract => BinaryOp::Sub,
        Wgsl::Multiply => BinaryOp::Mul,
        Wgsl::Divide => BinaryOp::Div,
        Wgsl::And | Wgsl::LogicalAnd => BinaryOp::And,
        Wgsl::InclusiveOr | Wgsl::LogicalOr => BinaryOp::Or,
        Wgsl::ExclusiveOr => BinaryOp::Xor,
        Wgsl::ShiftLeft => BinaryOp::Shl,
        Wgsl::ShiftRight => BinaryOp::Shr,
    };
    binary(b, op, left, right)
}

fn remainder(b: &mut Builder, x: Value, y: Value) -> Value {
    if b.ty(x).is_int() {
        return b.binary(BinaryOp::Rem, x, y);
    }
    let quotient = b.binary(BinaryOp::Div, x, y);
    let times = b.unary(UnaryOp::Trunc, quotient);
    let whole = b.binary(BinaryOp::Mul, y, times);
    b.binary(BinaryOp::Sub, x, whole)
}

fn convert(b: &mut Builder, value: Value, to: Ty) -> Value {
    let from = b.ty(value);
    if to == Ty::Bool {
        return if from == Ty::Bool {
            value
        } else {
            is(b, value, CompareOp::Ne, 0)
        };
    }
    let (converted, top) = (b.cast(value, to), to.mask() >> u32::from(to.is_signed()));
    // A float that is too large gives the greatest integer that its own type can hold.
    let digits = match from {
        Ty::F32 => f32::MANTISSA_DIGITS,
        Ty::F64 => f64::MANTISSA_DIGITS,
        _ => u64::BITS,
    };
    match top.count_ones().saturating_sub(digits) {
        lost @ 1.. if to.is_int() => {
            let most = b.constant(to, top >> lost << lost);
            b.binary(BinaryOp::Min, converted, most)
        }
        _ => converted,
    }
}
