//! A formula of a product, which the product's kernel applies to each sum before storing it.

use std::sync::LazyLock;

use burn_backend::DType;
use gridlane::build::{Builder, Value};
use gridlane::prelude::*;
use gridlane::{AsTensor, Result};
use gridlane_ops as ops;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::node::{Node, Op};
use super::{Graph, Output};
use crate::Tensor;
use crate::image::Convolution;
use crate::product::product_shape;
use crate::tensor::{Axes, bytes_of};

const MOST_OPERANDS: usize = 6;
const MOST_SCALARS: usize = 16;
/// A closure's writer is never freed, so formulas beyond this many get a kernel of their own.
const MOST_WRITERS: usize = 1024;

type Writer = Box<dyn Fn(&Builder, &[Value], Value) -> Value + Send + Sync>;

static WRITERS: LazyLock<Mutex<FxHashMap<Vec<Node>, &'static Writer>>> =
    LazyLock::new(Default::default);

/// A product that has not been queued yet.
pub(crate) enum Product {
    /// With the right side packed, if that has been kept.
    Matrices([Tensor; 2], Option<ops::Weights>),
    /// With the input, the weights and the bias.
    Convolution(Convolution, [Tensor; 2], Option<Tensor>),
}

impl Product {
    pub(crate) fn matrices([a, b]: [Tensor; 2]) -> Self {
        let weights = (a.dtype == b.dtype).then(|| b.packed()).flatten();
        Self::Matrices([a, b], weights)
    }

    fn shape(&self) -> Axes {
        match self {
            Self::Matrices([a, b], _) => product_shape(&a.shape, &b.shape),
            Self::Convolution(how, [x, weights], _) => how.result_shape(x, weights),
        }
    }

    fn alone(self) -> Tensor {
        match self {
            Self::Matrices([a, b], None) => a.matmul(b),
            Self::Matrices([a, b], Some(weights)) => a
                .derive(&product_shape(&a.shape, &b.shape), |client| {
                    bytes_of(ops::linear(client, &a.typed::<f32>()?, &weights))
                }),
            Self::Convolution(how, [x, weights], bias) => how.apply(x, weights, bias),
        }
    }

    fn takes_a_closure(&self) -> bool {
        match self {
            Self::Matrices(sides, _) => sides.iter().all(|x| x.dtype == DType::F32),
            // A depthwise convolution is faster by a kernel of its own.
            Self::Convolution(_, sides @ [_, weights], _) => {
                sides.iter().all(|x| x.dtype == DType::F32) && weights.shape[1] > 1
            }
        }
    }

    /// The last of `operands` is the one that is not copied. Any that are lacking repeat the first.
    fn then<const N: usize>(
        &self,
        client: &Client,
        operands: &[TensorBuffer<f32>],
        (writer, scalars): (&'static Writer, [f32; MOST_SCALARS]),
    ) -> Result<TensorBuffer<f32>> {
        let operands: [&dyn AsTensor<f32>; N] =
            std::array::from_fn(|nth| &operands[(nth + operands.len()).saturating_sub(N)] as _);
        let function = DeviceFn::<fn(f32, [f32; N]) -> f32>::built(writer, scalars);
        match self {
            Self::Matrices([a, _], Some(weights)) => {
                ops::linear_then(client, &a.typed::<f32>()?, weights, operands, function)
            }
            Self::Matrices([a, b], None) => ops::matmul_then(
                client,
                &a.typed::<f32>()?,
                &b.typed::<f32>()?,
                operands,
                function,
            ),
            Self::Convolution(how, sides, _) => how.then(client, sides, operands, function),
        }
    }
}

/// The last node is the result. An input's number is its place among the closure's operands.
fn writer(nodes: Vec<Node>) -> Option<&'static Writer> {
    let mut writers = WRITERS.lock();
    if !writers.contains_key(&nodes) && writers.len() == MOST_WRITERS {
        return None;
    }
    Some(writers.entry(nodes).or_insert_with_key(|nodes| {
        let nodes = nodes.clone();
        Box::leak(Box::new(
            Box::new(move |b: &Builder, arguments: &[Value], scalars| {
                let mut values = Vec::new();
                for node in &nodes {
                    values.push(Some(match node.op {
                        Op::Product => arguments[0],
                        Op::Input(nth) => b.extract(arguments[1], nth),
                        Op::Scalar(nth) => b.extract(scalars, nth),
                        _ => node.compute(b, &values),
                    }));
                }
                values.pop().flatten().expect("a formula has a result")
            }) as Writer,
        ))
    }))
}

/// The elements that a view has, without those that it repeats.
fn distinct(x: &Tensor) -> Tensor {
    let repeated = (0..x.shape.len()).filter(|&axis| x.strides[axis] == 0 && x.shape[axis] > 1);
    repeated.fold(x.clone(), |x, axis| x.narrow(axis, 0, 1))
}

impl Graph {
    pub(super) fn run_after(self, product: Product, outputs: &[Output]) -> Vec<Tensor> {
        let (mut graph, outputs) = self.pruned(outputs);
        let Some(node) = graph.nodes.iter().position(|it| it.op == Op::Product) else {
            return graph.run(&outputs);
        };
        if let [output] = outputs[..]
            && let Some(result) = graph.in_one_kernel(&product, output)
        {
            return vec![result];
        }
        let product = product.alone().reshape(&graph.space);
        if let [output] = outputs[..]
            && (output.node, output.dtype, output.is_reduced) == (node, product.dtype, false)
        {
            return vec![product];
        }
        graph.nodes[node].op = Op::Input(graph.add_input(product));
        graph.run(&outputs)
    }

    fn in_one_kernel(&self, product: &Product, output: Output) -> Option<Tensor> {
        if self.space != product.shape() {
            return None;
        }
        let bias = match product {
            Product::Convolution(.., Some(bias)) => {
                let shape = [&bias.shape[..], &[1; 3][..self.space.len() - 2]].concat();
                Some(bias.clone().reshape(&shape).expand(&self.space))
            }
            _ => None,
        };
        let is_simple = |node: &Node| match node.op {
            Op::Input(nth) => self.inputs[nth].dtype == DType::F32,
            Op::Scalar(_) => node.dtype == DType::F32,
            _ => true,
        };
        let fits = product.takes_a_closure()
            && (output.dtype, self.axis) == (DType::F32, None)
            && self.nodes.len() > 1
            && self.nodes.iter().all(is_simple)
            && bias.iter().all(|bias| bias.dtype == DType::F32)
            && self.scalars.len() <= MOST_SCALARS;
        let mut operands: Vec<(usize, Tensor)> = self
            .inputs
            .iter()
            .chain(&bias)
            .map(distinct)
            .enumerate()
            .collect();
        operands.sort_by_key(|(_, x)| x.len());
        // Of more than two operands, the library copies all but the last.
        let copies_much = operands.len() > 2 && {
            let copied = operands[..operands.len() - 1].iter().map(|(_, x)| &x.shape);
            let shape = copied.fold(Axes::new(), |shape, own| {
                crate::tensor::common_shape(&shape, own)
            });
            shape.iter().filter(|&&size| size > 1).count() > 1
        };
        if !fits || copies_much {
            return None;
        }
        let count = [1, 2, 3, MOST_OPERANDS]
            .into_iter()
            .find(|&count| count >= operands.len())?;
        let place = |input: usize| {
            let nth = operands.iter().position(|&(own, _)| own == input);
            count - operands.len() + nth.expect("each input is an operand")
        };
        let writer = writer(self.closure(place, bias.is_some()))?;
        let scalars = std::array::from_fn(|nth| {
            f32::from_bits(self.scalars.get(nth).map_or(0, |&bits| bits as u32))
        });
        Some(Tensor::new(
            self.device,
            &self.space,
            DType::F32,
            |client| {
                let mut typed = operands
                    .iter()
                    .map(|(_, x)| x.typed())
                    .collect::<Result<Vec<_>>>()?;
                if typed.is_empty() {
                    typed.push(ops::view(&client.zeros(1)?, &vec![1; self.space.len()])?);
                }
                bytes_of(match count {
                    1 => product.then::<1>(client, &typed, (writer, scalars)),
                    2 => product.then::<2>(client, &typed, (writer, scalars)),
                    3 => product.then::<3>(client, &typed, (writer, scalars)),
                    _ => product.then::<MOST_OPERANDS>(client, &typed, (writer, scalars)),
                })
            },
        ))
    }

    /// The nodes with their inputs in the places of a closure's operands. A bias comes after the inputs.
    fn closure(&self, place: impl Fn(usize) -> usize, has_bias: bool) -> Vec<Node> {
        let node = |op, arguments: &[usize]| Node {
            op,
            dtype: DType::F32,
            arguments: arguments.into(),
        };
        let mut nodes = Vec::with_capacity(self.nodes.len() + 2);
        if has_bias {
            nodes.extend([
                node(Op::Product, &[]),
                node(Op::Input(place(self.inputs.len())), &[]),
            ]);
        }
        let added = nodes.len();
        nodes.extend(self.nodes.iter().map(|old| match old.op {
            Op::Product if has_bias => node(Op::Binary(gridlane::build::BinaryOp::Add), &[0, 1]),
            Op::Input(nth) => node(Op::Input(place(nth)), &[]),
            _ => Node {
                arguments: old.arguments.iter().map(|it| it + added).collect(),
                ..old.clone()
            },
        }));
        nodes
    }
}
