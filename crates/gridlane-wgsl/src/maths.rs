//! The built-in functions of numbers, vectors and matrices.

use gridlane_ir::BinaryOp::{Add, Div, Max, Min, Mul, Sub};
use gridlane_ir::{Builder, CompareOp, MathFn, MathFn2, Ty, UnaryOp, Value};
use naga::MathFunction as F;

use crate::bits;
use crate::value::{Term, binary, by, is, like, zip};

pub(crate) fn call(b: &mut Builder, function: F, arguments: &[Term]) -> Option<Term> {
    let x = &arguments[0];
    let two = |b: &mut Builder, each: &dyn Fn(&mut Builder, [Value; 2]) -> Value| {
        zip(b, [x, &arguments[1]], &each)
    };
    let three = |b: &mut Builder, each: &dyn Fn(&mut Builder, [Value; 3]) -> Value| {
        zip(b, [x, &arguments[1], &arguments[2]], &each)
    };
    let one = |b: &mut Builder, each: &dyn Fn(&mut Builder, Value) -> Value| {
        x.map(&mut |value| each(b, value))
    };
    if let Some(op) = unary(function) {
        return Some(one(b, &|b, x| b.unary(op, x)));
    }
    if let Some(function) = transcendental(function) {
        return Some(one(b, &|b, x| b.math(function, x)));
    }
    Some(match function {
        F::Min => binary(b, Min, x, &arguments[1]),
        F::Max => binary(b, Max, x, &arguments[1]),
        F::Clamp => three(b, &|b, [x, low, high]| {
            let raised = b.binary(Max, x, low);
            b.binary(Min, raised, high)
        }),
        F::Saturate => one(b, &|b, x| clamp(b, x, [0.0, 1.0])),
        F::Atan2 => two(b, &|b, [y, x]| b.math2(MathFn2::Atan2, y, x)),
        F::Pow => two(b, &|b, [x, y]| b.math2(MathFn2::Powf, x, y)),
        F::Radians => one(b, &|b, x| by(b, Mul, x, 1_f64.to_radians())),
        F::Degrees => one(b, &|b, x| by(b, Mul, x, 1_f64.to_degrees())),
        F::Fract => one(b, &|b, x| {
            let floor = b.unary(UnaryOp::Floor, x);
            b.binary(Sub, x, floor)
        }),
        F::Modf => {
            let whole = one(b, &|b, x| b.unary(UnaryOp::Trunc, x));
            Term::from_iter([binary(b, Sub, x, &whole), whole])
        }
        F::Frexp => [0, 1]
            .into_iter()
            .map(|part| one(b, &|b, x| bits::frexp(b, x)[part]))
            .collect(),
        F::Ldexp => two(b, &|b, [x, exponent]| bits::ldexp(b, x, exponent)),
        F::InverseSqrt => one(b, &|b, x| {
            let (root, one) = (b.unary(UnaryOp::Sqrt, x), like(b, x, 1.0));
            b.binary(Div, one, root)
        }),
        F::Sign => one(b, &|b, x| {
            [(CompareOp::Gt, 1.0), (CompareOp::Lt, -1.0)]
                .into_iter()
                .fold(x, |rest, (op, sign)| {
                    let (has_it, sign) = (is(b, x, op, 0), like(b, x, sign));
                    b.select(has_it, sign, rest)
                })
        }),
        F::Fma => three(b, &|b, [x, y, z]| match b.options().fuse {
            // WGSL allows either, and a processor with no such instruction is slow to round once.
            true => {
                let product = b.binary(Mul, x, y);
                b.binary(Add, product, z)
            }
            false => b.fma(x, y, z),
        }),
        F::Mix => three(b, &|b, [x, y, t]| {
            let one = like(b, t, 1.0);
            let rest = b.binary(Sub, one, t);
            sum_of_products(b, &[x, y], &[rest, t])
        }),
        F::Step => two(b, &|b, [edge, x]| {
            let is_past = b.compare(CompareOp::Le, edge, x);
            b.cast(is_past, b.ty(x))
        }),
        F::SmoothStep => three(b, &|b, [low, high, x]| {
            let (part, whole) = (b.binary(Sub, x, low), b.binary(Sub, high, low));
            let t = b.binary(Div, part, whole);
            let t = clamp(b, t, [0.0, 1.0]);
            let (square, falling) = (b.binary(Mul, t, t), by(b, Mul, t, -2));
            let factor = by(b, Add, falling, 3);
            b.binary(Mul, square, factor)
        }),
        F::QuantizeToF16 => one(b, &|b, x| {
            let half = b.cast(x, Ty::F16);
            b.cast(half, Ty::F32)
        }),
        F::Dot
        | F::Cross
        | F::Distance
        | F::Length
        | F::Normalize
        | F::FaceForward
        | F::Reflect
        | F::Refract => geometry(b, function, arguments),
        F::Transpose => transpose(x),
        F::Determinant => Term::Number(determinant(
            b,
            &Vec::from_iter(x.parts().iter().map(Term::numbers)),
        )),
        _ => return bits::call(b, function, arguments),
    })
}

const fn unary(function: F) -> Option<UnaryOp> {
    Some(match function {
        F::Abs => UnaryOp::Abs,
        F::Ceil => UnaryOp::Ceil,
        F::Floor => UnaryOp::Floor,
        F::Round => UnaryOp::RoundEven,
        F::Trunc => UnaryOp::Trunc,
        F::Sqrt => UnaryOp::Sqrt,
        F::CountTrailingZeros => UnaryOp::TrailingZeros,
        F::CountLeadingZeros => UnaryOp::LeadingZeros,
        F::CountOneBits => UnaryOp::CountOnes,
        F::ReverseBits => UnaryOp::ReverseBits,
        _ => return None,
    })
}

const fn transcendental(function: F) -> Option<MathFn> {
    Some(match function {
        F::Cos => MathFn::Cos,
        F::Cosh => MathFn::Cosh,
        F::Sin => MathFn::Sin,
        F::Sinh => MathFn::Sinh,
        F::Tan => MathFn::Tan,
        F::Tanh => MathFn::Tanh,
        F::Acos => MathFn::Acos,
        F::Asin => MathFn::Asin,
        F::Atan => MathFn::Atan,
        F::Asinh => MathFn::Asinh,
        F::Acosh => MathFn::Acosh,
        F::Atanh => MathFn::Atanh,
        F::Exp => MathFn::Exp,
        F::Exp2 => MathFn::Exp2,
        F::Log => MathFn::Ln,
        F::Log2 => MathFn::Log2,
        _ => return None,
    })
}

pub(crate) fn clamp(b: &mut Builder, value: Value, [low, high]: [f64; 2]) -> Value {
    let raised = by(b, Max, value, low);
    by(b, Min, raised, high)
}

fn sum_of_products(b: &mut Builder, xs: &[Value], ys: &[Value]) -> Value {
    xs.iter()
        .zip(ys)
        .skip(1)
        .fold(b.binary(Mul, xs[0], ys[0]), |sum, (&x, &y)| {
            let product = b.binary(Mul, x, y);
            b.binary(Add, sum, product)
        })
}

fn dot(b: &mut Builder, x: &Term, y: &Term) -> Value {
    sum_of_products(b, &x.numbers(), &y.numbers())
}

fn length(b: &mut Builder, x: &Term) -> Term {
    Term::Number(match *x {
        Term::Number(lone) => b.unary(UnaryOp::Abs, lone),
        _ => {
            let square = dot(b, x, x);
            b.unary(UnaryOp::Sqrt, square)
        }
    })
}

fn geometry(b: &mut Builder, function: F, arguments: &[Term]) -> Term {
    let (x, y) = (&arguments[0], &arguments[1.min(arguments.len() - 1)]);
    match function {
        F::Dot => Term::Number(dot(b, x, y)),
        F::Length => length(b, x),
        F::Distance => {
            let difference = binary(b, Sub, x, y);
            length(b, &difference)
        }
        F::Normalize => {
            let length = length(b, x);
            binary(b, Div, x, &length)
        }
        F::Cross => {
            let (x, y) = (x.numbers(), y.numbers());
            let minor = |[i, j]: [usize; 2]| determinant(b, &[vec![x[i], x[j]], vec![y[i], y[j]]]);
            [[1, 2], [2, 0], [0, 1]].into_iter().map(minor).collect()
        }
        F::FaceForward => {
            let along = dot(b, y, &arguments[2]);
            let is_facing = is(b, along, CompareOp::Lt, 0);
            x.map(&mut |own| {
                let turned = b.unary(UnaryOp::Neg, own);
                b.select(is_facing, own, turned)
            })
        }
        F::Reflect => {
            let along = dot(b, x, y);
            let twice = Term::Number(by(b, Mul, along, 2));
            let change = binary(b, Mul, y, &twice);
            binary(b, Sub, x, &change)
        }
        _ => refract(b, x, y, arguments[2].number()),
    }
}

fn refract(b: &mut Builder, ray: &Term, normal: &Term, ratio: Value) -> Term {
    let rest_of_one = |b: &mut Builder, x: Value, y: Value| {
        let (one, product) = (like(b, x, 1.0), b.binary(Mul, x, y));
        b.binary(Sub, one, product)
    };
    let (cosine, ratio_squared) = (dot(b, normal, ray), b.binary(Mul, ratio, ratio));
    let sine_squared = rest_of_one(b, cosine, cosine);
    let k = rest_of_one(b, ratio_squared, sine_squared);
    let (scaled, root) = (b.binary(Mul, ratio, cosine), b.unary(UnaryOp::Sqrt, k));
    let (factor, is_reflected) = (b.binary(Add, scaled, root), is(b, k, CompareOp::Lt, 0));
    zip(b, [ray, normal], &|b, [ray, normal]| {
        let (along, across) = (b.binary(Mul, ratio, ray), b.binary(Mul, factor, normal));
        let (bent, zero) = (b.binary(Sub, along, across), like(b, ray, 0.0));
        b.select(is_reflected, zero, bent)
    })
}

fn transpose(matrix: &Term) -> Term {
    let row = |nth: usize| {
        matrix
            .parts()
            .iter()
            .map(|column| column.parts()[nth].clone())
            .collect::<Term>()
    };
    (0..matrix.parts()[0].parts().len()).map(row).collect()
}

fn determinant(b: &mut Builder, columns: &[Vec<Value>]) -> Value {
    let [first, rest @ ..] = columns else {
        unreachable!("a matrix has columns");
    };
    if rest.is_empty() {
        return first[0];
    }
    let terms = Vec::from_iter(first.iter().enumerate().map(|(row, &element)| {
        let minor = Vec::from_iter(
            rest.iter()
                .map(|column| [&column[..row], &column[row + 1..]].concat()),
        );
        let minor = determinant(b, &minor);
        b.binary(Mul, element, minor)
    }));
    terms[1..]
        .iter()
        .zip([Sub, Add, Sub])
        .fold(terms[0], |sum, (&term, op)| b.binary(op, sum, term))
}

/// At least one of the two is a matrix, and the other is that or a vector.
pub(crate) fn matrix_product(b: &mut Builder, left: &Term, right: &Term) -> Term {
    match (left.is_matrix(), right.is_matrix()) {
        (true, true) => right
            .parts()
            .iter()
            .map(|column| matrix_product(b, left, column))
            .collect(),
        (true, false) => matrix_product(b, right, &transpose(left)),
        (false, _) => right
            .parts()
            .iter()
            .map(|column| dot(b, left, column))
            .collect(),
    }
}
