//! The maths functions, written out as plain arithmetic so that a device can run them on all the
//! lanes of a plane at once.
//!
//! Each is one algorithm for `F32` and `F64`, with its own polynomials for each. None reads memory.
//! Only `%`, and the sine, cosine and tangent of huge angles, branch.
//!
//! The error bounds count on every operation being rounded just as it is written: a device must not
//! fuse these multiplications and additions.

mod algebraic;
mod constants;
mod exponential;
mod hyperbolic;
mod logarithm;
mod number;
mod trigonometric;

use gridlane_ir::{Builder, Expr, MathFn, MathFn2, Ty, Value};
use number::{Number, Workspace};

/// Builds the code for an [`Expr::Math`] or [`Expr::Math2`] of type `F32` or `F64`, and gives its
/// result. Leaves anything else alone. Made for [`Kernel::expand`](gridlane_ir::Kernel::expand).
pub fn expand(builder: &mut Builder, expr: Expr, ty: Ty) -> Option<Value> {
    if !matches!(ty, Ty::F32 | Ty::F64) {
        return None;
    }
    let workspace = Workspace::new(builder);
    let number = |value| Number::new(&workspace, value);
    let result = match expr {
        Expr::Math(function, x) => of_one(function, number(x)),
        Expr::Math2(function, x, y) => of_two(function, number(x), number(y)),
        _ => return None,
    };
    Some(result.value())
}

fn of_one(function: MathFn, x: Number) -> Number {
    match function {
        MathFn::Exp => exponential::exp(x),
        MathFn::Exp2 => exponential::exp2(x),
        MathFn::ExpM1 => exponential::exp_m1(x),
        MathFn::Erf => exponential::erf(x),
        MathFn::Ln => logarithm::ln(x),
        MathFn::Ln1p => logarithm::ln_1p(x),
        MathFn::Log2 => logarithm::log2(x),
        MathFn::Log10 => logarithm::log10(x),
        MathFn::Cbrt => algebraic::cbrt(x),
        MathFn::Sin => trigonometric::sin(x),
        MathFn::Cos => trigonometric::cos(x),
        MathFn::Tan => trigonometric::tan(x),
        MathFn::Asin => trigonometric::asin(x),
        MathFn::Acos => trigonometric::acos(x),
        MathFn::Atan => trigonometric::atan(x),
        MathFn::Sinh => hyperbolic::sinh(x),
        MathFn::Cosh => hyperbolic::cosh(x),
        MathFn::Tanh => hyperbolic::tanh(x),
        MathFn::Asinh => hyperbolic::asinh(x),
        MathFn::Acosh => hyperbolic::acosh(x),
        MathFn::Atanh => hyperbolic::atanh(x),
    }
}

fn of_two<'a>(function: MathFn2, x: Number<'a>, y: Number<'a>) -> Number<'a> {
    match function {
        MathFn2::Powf => exponential::powf(x, y),
        MathFn2::Atan2 => trigonometric::atan2(x, y),
        MathFn2::Hypot => algebraic::hypot(x, y),
        MathFn2::Rem => algebraic::rem(x, y),
    }
}
