//! Formulas: element-wise arithmetic and reductions along one axis, which become one kernel.
//!
//! An operation that runs alone is a small formula, and a fused group a larger one. Sizes, strides and
//! scalars are a kernel's arguments, so they cause no compile.

mod epilogue;
mod kernel;
mod launch;
mod node;
mod pieces;
mod term;

use std::cell::RefCell;

use burn_backend::{DType, Scalar};

pub(crate) use epilogue::Product;
pub(crate) use launch::Programs;
pub(crate) use node::{Fold, wide, working};
use node::{Node, Op};
pub(crate) use term::Term;

use crate::tensor::{Axes, BOOL, common_shape, resized};
use crate::{Device, Tensor};

/// A formula that is being written.
pub(crate) struct Formula(RefCell<Graph>);

#[derive(Clone)]
struct Graph {
    device: Device,
    /// The shape that every input has.
    space: Axes,
    /// The axis that reductions are along.
    axis: Option<usize>,
    /// Each comes after its arguments.
    nodes: Vec<Node>,
    inputs: Vec<Tensor>,
    /// Their bits.
    scalars: Vec<u64>,
}

/// A tensor that a formula is to give.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    node: usize,
    dtype: DType,
    /// Whether it has one element for each line. Its term is then the same all along the axis.
    is_reduced: bool,
}

impl Formula {
    pub(crate) fn new(device: Device, space: &[usize], axis: Option<usize>) -> Self {
        Self(RefCell::new(Graph {
            device,
            space: space.into(),
            axis,
            nodes: Vec::with_capacity(16),
            inputs: Vec::new(),
            scalars: Vec::new(),
        }))
    }

    fn add(&self, op: Op, dtype: DType, arguments: &[Term<'_>]) -> Term<'_> {
        let nodes = &mut self.0.borrow_mut().nodes;
        let arguments = arguments.iter().map(|term| term.node).collect();
        nodes.push(Node {
            op,
            dtype,
            arguments,
        });
        Term {
            formula: self,
            node: nodes.len() - 1,
            dtype,
        }
    }

    /// The elements of a tensor, which is broadcast. If nothing else holds it, an output may take its memory.
    pub(crate) fn input(&self, x: Tensor) -> Term<'_> {
        let dtype = x.dtype;
        let nth = self.0.borrow_mut().add_input(x);
        self.add(Op::Input(nth), working(dtype), &[])
    }

    /// A number that may differ from one launch to the next.
    pub(crate) fn scalar(&self, value: Scalar, dtype: DType) -> Term<'_> {
        let dtype = working(dtype);
        let (passed, bits) = match (dtype, value) {
            (DType::F32, _) => (dtype, u64::from((value.elem::<f64>() as f32).to_bits())),
            (DType::F64, _) => (dtype, value.elem::<f64>().to_bits()),
            (BOOL, _) => (DType::U32, u64::from(value.elem::<f64>() != 0.0)),
            (_, Scalar::UInt(value)) => (DType::U64, value),
            (_, Scalar::Int(value)) => (DType::U64, value as u64),
            (_, _) => (DType::U64, value.elem::<f64>() as i64 as u64),
        };
        let nth = {
            let scalars = &mut self.0.borrow_mut().scalars;
            scalars.push(bits);
            scalars.len() - 1
        };
        self.add(Op::Scalar(nth), passed, &[]).cast(dtype)
    }

    /// An element's place along the axis. Without one, the space must have one axis.
    pub(crate) fn place(&self, dtype: DType) -> Term<'_> {
        self.add(Op::Place, dtype, &[])
    }

    /// Queues the work. The tensors are dense, and a reduced one has the axis with a size of 1.
    pub(crate) fn run(self, outputs: &[Output]) -> Vec<Tensor> {
        self.0.into_inner().run(outputs)
    }

    /// The elements of the product that [`run_after`](Self::run_after) is given.
    pub(crate) fn product(&self, dtype: DType) -> Term<'_> {
        self.add(Op::Product, working(dtype), &[])
    }

    /// As [`run`](Self::run), and in the product's own kernel if that can be done.
    pub(crate) fn run_after(self, product: Product, outputs: &[Output]) -> Vec<Tensor> {
        self.0.into_inner().run_after(product, outputs)
    }
}

impl Graph {
    fn add_input(&mut self, x: Tensor) -> usize {
        self.inputs.push(x.expand(&self.space));
        self.inputs.len() - 1
    }

    /// The shape of a reduced output, if lines are cut into so many pieces.
    fn reduced(&self, pieces: usize) -> Axes {
        (self.axis).map_or_else(
            || self.space.clone(),
            |axis| resized(&self.space, axis, pieces),
        )
    }
}

/// A formula of these tensors, after they are broadcast together.
pub(crate) fn map_many<const N: usize, const M: usize>(
    inputs: [Tensor; N],
    dtypes: [DType; M],
    write: impl for<'f> FnOnce([Term<'f>; N]) -> [Term<'f>; M],
) -> [Tensor; M] {
    let space = (inputs.iter()).fold(Axes::new(), |shape, x| common_shape(&shape, &x.shape));
    let formula = Formula::new(inputs[0].device, &space, None);
    let terms = write(inputs.map(|x| formula.input(x)));
    let outputs: [Output; M] = std::array::from_fn(|nth| terms[nth].whole(dtypes[nth]));
    let mut tensors = formula.run(&outputs).into_iter();
    outputs.map(|_| tensors.next().expect("each output has a tensor"))
}

/// As [`map_many`], for one result.
pub(crate) fn map<const N: usize>(
    inputs: [Tensor; N],
    dtype: DType,
    write: impl for<'f> FnOnce([Term<'f>; N]) -> Term<'f>,
) -> Tensor {
    let [result] = map_many(inputs, [dtype], |terms| [write(terms)]);
    result
}
