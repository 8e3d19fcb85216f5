//! Each function's kernel, reference and promised bound.

use std::marker::PhantomData;

use gridlane::{Client, Grid};
use gridlane_ir::{Builder, CompareOp, MathFn, MathFn2, Position};
use gridlane_runtime::launch::Launch;

use crate::real::Real;
use Operation::{One, Two};

/// A function, and a reference that is correctly rounded to `f64`.
#[derive(Clone, Copy)]
enum Operation {
    One(MathFn, fn(f64) -> f64),
    Two(MathFn2, fn(f64, f64) -> f64),
}

/// The bounds are in ULP, for `f32` and for `f64`.
const TABLE: &[(&str, Operation, [f64; 2])] = &[
    ("exp", One(MathFn::Exp, pxfm::f_exp), [4.0, 1.0]),
    ("exp2", One(MathFn::Exp2, pxfm::f_exp2), [1.0, 1.0]),
    ("exp_m1", One(MathFn::ExpM1, pxfm::f_expm1), [2.0, 2.0]),
    ("ln", One(MathFn::Ln, pxfm::f_log), [2.0, 2.0]),
    ("ln_1p", One(MathFn::Ln1p, pxfm::f_log1p), [2.0, 2.0]),
    ("log2", One(MathFn::Log2, pxfm::f_log2), [2.0, 2.0]),
    ("log10", One(MathFn::Log10, pxfm::f_log10), [2.0, 2.0]),
    ("cbrt", One(MathFn::Cbrt, pxfm::f_cbrt), [1.0, 1.0]),
    ("sin", One(MathFn::Sin, pxfm::f_sin), [2.0, 2.0]),
    ("cos", One(MathFn::Cos, pxfm::f_cos), [2.0, 2.0]),
    ("tan", One(MathFn::Tan, pxfm::f_tan), [4.0, 4.0]),
    ("asin", One(MathFn::Asin, pxfm::f_asin), [3.0, 3.0]),
    ("acos", One(MathFn::Acos, pxfm::f_acos), [2.0, 2.0]),
    ("atan", One(MathFn::Atan, pxfm::f_atan), [2.0, 2.0]),
    ("sinh", One(MathFn::Sinh, pxfm::f_sinh), [2.0, 2.0]),
    ("cosh", One(MathFn::Cosh, pxfm::f_cosh), [2.0, 2.0]),
    ("tanh", One(MathFn::Tanh, pxfm::f_tanh), [3.0, 3.0]),
    ("asinh", One(MathFn::Asinh, pxfm::f_asinh), [3.0, 3.0]),
    ("acosh", One(MathFn::Acosh, pxfm::f_acosh), [3.0, 3.0]),
    ("atanh", One(MathFn::Atanh, pxfm::f_atanh), [3.0, 3.0]),
    ("erf", One(MathFn::Erf, pxfm::f_erf), [2.0, 2.0]),
    ("powf", Two(MathFn2::Powf, pxfm::f_pow), [1.0, 1.0]),
    ("atan2", Two(MathFn2::Atan2, pxfm::f_atan2), [2.0, 2.0]),
    ("hypot", Two(MathFn2::Hypot, pxfm::f_hypot), [2.0, 2.0]),
    ("rem", Two(MathFn2::Rem, |x, y| x % y), [0.0, 0.0]),
];

pub struct Function<F> {
    pub name: &'static str,
    pub arguments: usize,
    pub bound: f64,
    operation: Operation,
    float: PhantomData<F>,
}

pub fn all<F: Real>() -> Vec<Function<F>> {
    let function = |&(name, operation, bounds): &(_, _, [f64; 2])| Function {
        name,
        arguments: if matches!(operation, One(..)) { 1 } else { 2 },
        bound: bounds[usize::from(F::TY.bits() == 64)],
        operation,
        float: PhantomData,
    };
    TABLE.iter().map(function).collect()
}

impl<F: Real> Function<F> {
    pub fn wanted(&self, (x, y): (F, F)) -> f64 {
        // Rust does not tell a signalling NaN from a quiet one, but the reference does.
        let quiet = |x: F| {
            if x.widen().is_nan() {
                f64::NAN
            } else {
                x.widen()
            }
        };
        match self.operation {
            One(_, reference) => reference(quiet(x)),
            Two(_, reference) => reference(quiet(x), quiet(y)),
        }
    }

    pub fn evaluate(&self, client: &Client, points: &[(F, F)]) -> gridlane::Result<Vec<F>> {
        let (xs, ys): (Vec<F>, Vec<F>) = points.iter().copied().unzip();
        let (xs, ys) = (client.create(xs)?, client.create(ys)?);
        let mut launch = Launch::new(client, Grid::cover(points.len()), true);
        launch.buffer_mut(&xs).buffer(&ys);
        // SAFETY: the key fixes the kernel, which stays within the length that both buffers have.
        unsafe {
            launch.submit(self.name, (self.name, F::TY), |_, builder, _| {
                self.kernel(builder)
            })?
        };
        client.read(&xs)
    }

    /// `xs[i] = function(xs[i], ys[i])`.
    fn kernel(&self, mut builder: Builder) -> Builder {
        let bytes = F::TY.bytes();
        let xs = builder.buffer_arg("xs", bytes, bytes, true);
        let ys = builder.buffer_arg("ys", bytes, bytes, false);
        let (at, len) = (
            builder.position(Position::AbsolutePos, None),
            builder.len(xs),
        );
        let inside = builder.compare(CompareOp::Lt, at, len);
        builder.begin_if(inside);
        let [x, y] = [xs, ys].map(|memory| builder.load(memory, at, F::TY));
        let result = match self.operation {
            One(function, _) => builder.math(function, x),
            Two(function, _) => builder.math2(function, x, y),
        };
        builder.store(xs, at, result);
        builder.end_if();
        builder
    }
}
