//! The steps of a formula, and the code for each.

use burn_backend::{BoolStore, DType};
use gridlane::build::{BinaryOp, Builder, CompareOp, MathFn, MathFn2, Type, UnaryOp, Value};
use gridlane::device_fn;
use smallvec::SmallVec;

use crate::tensor::BOOL;

/// How a reduction combines its terms. `Min` and `Max` skip NaNs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Input(usize),
    Scalar(usize),
    /// The bits of an `f64`.
    Constant(u64),
    Place,
    Product,
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(CompareOp),
    Math(MathFn),
    Math2(MathFn2),
    /// Of a `u64` to a `u32`.
    Power,
    Select,
    Cast,
    Bitcast,
    Reduce(Fold),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) op: Op,
    pub(super) dtype: DType,
    pub(super) arguments: SmallVec<[usize; 3]>,
}

/// The type that a formula computes in, for tensors of this type.
pub(crate) fn working(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 | DType::Flex32 => DType::F32,
        DType::Bool(_) => BOOL,
        _ => dtype,
    }
}

/// The narrowest type of at least 32 bits that holds each value of this one.
pub(crate) fn wide(dtype: DType) -> DType {
    match working(dtype) {
        DType::I8 | DType::I16 => DType::I32,
        DType::U8 | DType::U16 | BOOL => DType::U32,
        wide => wide,
    }
}

/// The type of an element in memory.
pub(super) fn stored(dtype: DType) -> Type {
    match dtype {
        DType::F64 => Type::F64,
        DType::F32 | DType::Flex32 => Type::F32,
        DType::F16 => Type::F16,
        DType::BF16 => Type::BF16,
        DType::I64 => Type::I64,
        DType::I32 => Type::I32,
        DType::I16 => Type::I16,
        DType::I8 | DType::QFloat(_) => Type::I8,
        DType::U64 => Type::U64,
        DType::U32 | DType::Bool(BoolStore::U32) => Type::U32,
        DType::U16 => Type::U16,
        DType::U8 | DType::Bool(_) => Type::U8,
    }
}

pub(super) fn number(b: &Builder, value: f64, dtype: DType) -> Value {
    match dtype {
        DType::F64 => b.constant(value),
        DType::F32 => b.constant(value as f32),
        DType::U64 => b.constant(value as u64),
        DType::I64 => b.constant(value as i64),
        DType::I32 => b.constant(value as i32),
        DType::U32 => b.constant(value as u32),
        BOOL => b.constant(value != 0.0),
        _ => b.cast(b.constant(value as i32), &stored(dtype)),
    }
}

/// As Rust's `as`. A number is true unless it is zero.
pub(super) fn convert(b: &Builder, value: Value, dtype: DType) -> Value {
    let from = b.type_of(value);
    match dtype {
        BOOL if from == Type::BOOL => value,
        BOOL => b.compare(CompareOp::Ne, value, b.cast(b.constant(0u32), &from)),
        _ => to_stored(b, value, dtype),
    }
}

pub(super) fn to_stored(b: &Builder, value: Value, dtype: DType) -> Value {
    let is_bool = b.type_of(value) == Type::BOOL;
    b.cast(
        if is_bool {
            b.cast(value, &Type::U32)
        } else {
            value
        },
        &stored(dtype),
    )
}

impl Node {
    /// Computes it from the values of earlier nodes. It is a constant, or has arguments and is no reduction.
    pub(super) fn compute(&self, b: &Builder, values: &[Option<Value>]) -> Value {
        let of = |nth: usize| values[self.arguments[nth]].expect("arguments are computed first");
        match self.op {
            Op::Constant(bits) => number(b, f64::from_bits(bits), self.dtype),
            Op::Unary(op) => b.unary(op, of(0)),
            Op::Binary(op) => b.binary(op, of(0), of(1)),
            Op::Compare(op) => b.compare(op, of(0), of(1)),
            Op::Math(function) => b.math(function, of(0)),
            Op::Math2(function) => b.math2(function, of(0), of(1)),
            Op::Power => b.call(
                device_fn!(|x: u64, n: u32| x.wrapping_pow(n)),
                &[of(0), of(1)],
            ),
            Op::Select => b.select(of(0), of(1), of(2)),
            Op::Cast => convert(b, of(0), self.dtype),
            Op::Bitcast => b.bitcast(of(0), &stored(self.dtype)),
            Op::Input(_) | Op::Scalar(_) | Op::Place | Op::Product | Op::Reduce(_) => {
                unreachable!("the kernel gives these their values")
            }
        }
    }
}

/// For each node, the longest chain of reductions that ends in it.
pub(super) fn levels(nodes: &[Node]) -> Vec<usize> {
    let mut levels: Vec<usize> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let below = node.arguments.iter().map(|&it| levels[it]).max();
        levels.push(below.unwrap_or(0) + usize::from(matches!(node.op, Op::Reduce(_))));
    }
    levels
}

/// Which nodes `wanted` are computed from, looking no further than those that are `known`.
pub(super) fn needed(
    nodes: &[Node],
    wanted: impl IntoIterator<Item = usize>,
    is_known: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut needed = vec![false; nodes.len()];
    wanted.into_iter().for_each(|node| needed[node] = true);
    for (nth, node) in nodes.iter().enumerate().rev() {
        if needed[nth] && !is_known(nth) {
            node.arguments.iter().for_each(|&it| needed[it] = true);
        }
    }
    needed
}
