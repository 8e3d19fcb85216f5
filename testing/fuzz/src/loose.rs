//! Finds the cases that have one right result even where subnormals count as zero and `/` and
//! `sqrt` are a little off, as on a GPU through wgpu.

use std::sync::Arc;

use gridlane_ir::{BinaryOp, Builder, CompareOp, Expr, Kernel, Ty, UnaryOp, Value};

use crate::check::{run, settings};
use crate::{Case, Sample, compare};

/// The least normal number of the type that computes `ty`.
fn least_normal(ty: Ty) -> f64 {
    match ty {
        Ty::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    }
}

impl Sample {
    /// The same launch with zeros in place of its buffers' subnormals, which most buffers have.
    #[must_use]
    pub fn without_subnormals(mut self) -> Self {
        for data in self.buffers.iter_mut().filter(|data| data.ty.is_float()) {
            let ty = data.ty;
            for bits in &mut data.elements {
                let size = ty.decode_float(*bits).abs();
                if size > 0.0 && size < least_normal(ty) {
                    *bits = 0;
                }
            }
        }
        self
    }
}

/// Whether the interpreter's results for [`Sample::without_subnormals`] stay the same when it
/// flushes, and when it errs either way.
///
/// # Panics
///
/// If the interpreter cannot run the case.
pub fn bears_loose_floats(case: &Case, plane_dim: u32) -> bool {
    let mut sample = case.generate().without_subnormals();
    sample.plane_dim = Some(plane_dim);
    let kernel = case.generate().builder.finish().expect("it is valid");
    let outcome = |kernel: Kernel| {
        let engine = gridlane_interpreter::engine(&settings(&sample)?);
        run(engine, &Arc::new(kernel), std::slice::from_ref(&sample), 0)
            .map(|mut all| all.remove(0))
    };
    let exact = outcome(kernel.clone()).expect("the interpreter runs it");
    [-1.0, 0.0, 1.0].into_iter().all(|error| {
        let loose = kernel
            .clone()
            .expand(|builder, expr, ty| loosen(builder, expr, ty, error));
        outcome(loose.expect("it is valid")).is_ok_and(|loose| compare(&exact, &loose).is_ok())
    })
}

fn flush(builder: &mut Builder, x: Value) -> Value {
    let ty = builder.ty(x);
    if !ty.is_float() || ty == Ty::F16 {
        return x;
    }
    let (least, zero) = (builder.float(ty, least_normal(ty)), builder.float(ty, 0.0));
    let size = builder.unary(UnaryOp::Abs, x);
    let is_small = builder.compare(CompareOp::Lt, size, least);
    let signed_zero = builder.binary(BinaryOp::Mul, x, zero);
    builder.select(is_small, signed_zero, x)
}

/// `error` is the share of the greatest error that a quotient or a root gets.
fn loosen(builder: &mut Builder, expr: Expr, ty: Ty, error: f64) -> Option<Value> {
    if !expr.operands().any(|it| builder.ty(it).is_float()) {
        return None;
    }
    let approximate = |builder: &mut Builder, x| {
        let greatest = match ty {
            Ty::F64 => 8.0 * f64::EPSILON,
            Ty::F32 => 8.0 * f64::from(f32::EPSILON),
            _ => ty.decode_float(ty.encode_float(1.0) + 1) - 1.0,
        };
        let factor = builder.float(ty, 1.0 + error * greatest);
        builder.binary(BinaryOp::Mul, x, factor)
    };
    let result = match expr.map(|operand| flush(builder, operand)) {
        Expr::Binary(BinaryOp::Div, a, b) if error != 0.0 => {
            let one = builder.float(ty, 1.0);
            let reciprocal = builder.binary(BinaryOp::Div, one, b);
            let reciprocal = flush(builder, reciprocal);
            let quotient = builder.binary(BinaryOp::Mul, a, reciprocal);
            approximate(builder, quotient)
        }
        Expr::Unary(UnaryOp::Sqrt, a) => {
            let root = builder.unary(UnaryOp::Sqrt, a);
            approximate(builder, root)
        }
        Expr::Unary(op, a) => builder.unary(op, a),
        Expr::Binary(op, a, b) => builder.binary(op, a, b),
        Expr::Compare(op, a, b) => builder.compare(op, a, b),
        Expr::Fma(a, b, c) => builder.fma(a, b, c),
        Expr::Cast(a) => builder.cast(a, ty),
        _ => return None,
    };
    Some(flush(builder, result))
}

#[test]
fn most_cases_bear_loose_floats_and_some_do_not() {
    let bears = |&seed: &u64| bears_loose_floats(&Case::new(seed), 8);
    let count = (1000..1040).filter(bears).count();
    assert!((20..40).contains(&count), "{count}");
}
