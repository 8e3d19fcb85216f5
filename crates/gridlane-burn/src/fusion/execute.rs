//! Turns each part of a group into a formula of the tensors and scalars that it has this time, and runs that.

use burn_backend::Scalar;
use burn_fusion::Optimization;
use burn_fusion::stream::{Context, OrderedExecution, ScalarId};
use burn_ir::{ScalarIr, TensorId, TensorIr, TensorStatus};
use rustc_hash::FxHashMap;

use super::Runtime;
use super::fuser::Group;
use super::meaning::{Meaning, meaning};
use super::part::{Lines, Part, Role};
use crate::formula::{Formula, Output, Product, Term};
use crate::function::{Operand, Operands};
use crate::norm::BatchNorm;
use crate::tensor::{Axes, count};
use crate::{Device, Tensor};

/// The number that a relative scalar stands for.
fn value(context: &Context<Tensor>, scalar: ScalarIr) -> Scalar {
    match scalar {
        ScalarIr::UInt(value) => context.scalars[&ScalarId { value }].into(),
        _ => unreachable!("a relative scalar is a number in the context"),
    }
}

fn handle(context: &mut Context<Tensor>, x: &TensorIr) -> Tensor {
    let id = context.tensors[&x.id].id;
    context.handles.get_handle(&id, &TensorStatus::ReadOnly)
}

struct Writer<'f> {
    formula: &'f Formula,
    space: &'f [usize],
    results: FxHashMap<TensorId, Term<'f>>,
    /// The inputs, by the shapes that they have been broadcast to.
    inputs: FxHashMap<(TensorId, Axes), Term<'f>>,
}

impl<'f> Writer<'f> {
    fn new(formula: &'f Formula, space: &'f [usize]) -> Self {
        Self {
            formula,
            space,
            results: FxHashMap::default(),
            inputs: FxHashMap::default(),
        }
    }

    /// `x`, for an operation that broadcasts it to the shape of `like`.
    fn term(
        &mut self,
        context: &mut Context<Tensor>,
        x: &TensorIr,
        like: &TensorIr,
        role: Role,
    ) -> Term<'f> {
        if let Some(&term) = self.results.get(&x.id) {
            return term;
        }
        let key = (x.id, Axes::from(&context.tensors[&like.id].shape[..]));
        if !self.inputs.contains_key(&key) {
            self.inputs
                .insert(key.clone(), self.input(handle(context, x), &key.1, role));
        }
        self.inputs[&key]
    }

    fn input(&self, x: Tensor, shape: &[usize], role: Role) -> Term<'f> {
        let x = x.expand(shape);
        self.formula.input(if role == Role::Whole {
            x.reshape(self.space)
        } else {
            x
        })
    }
}

impl Part {
    /// Writes the formula, and runs what comes before it. Gives the product that it starts with.
    fn write(
        &self,
        writer: &mut Writer<'_>,
        context: &mut Context<Tensor>,
        execution: &OrderedExecution<Runtime>,
    ) -> Option<Product> {
        let (mut product, formula) = (None, writer.formula);
        for (nth, operation, role) in &self.operations {
            if *role == Role::Before {
                execution
                    .operation_within_optimization(*nth)
                    .execute(&mut context.handles);
                continue;
            }
            if let Some(out) = operation.outputs().next() {
                let term = match meaning(operation, &|scalar| value(context, scalar)) {
                    Meaning::Map(function, operands) => {
                        let term = |operand| match operand {
                            Operand::Tensor(x) => {
                                Operand::Tensor(writer.term(context, x, out, *role))
                            }
                            Operand::Scalar(value) => Operand::Scalar(value),
                        };
                        let operands: Operands<_> = operands.into_iter().map(term).collect();
                        let stored = operation.inputs().next().unwrap_or(out).dtype;
                        function.of(formula, &operands, [stored, out.dtype])
                    }
                    Meaning::Reduce(reduction, x, axis) => {
                        let len = writer.space[axis.unwrap_or(0)];
                        reduction.of(writer.term(context, x, x, Role::Whole), len, out.dtype)
                    }
                    Meaning::Reshape(x) => writer.results[&x.id],
                    Meaning::Normalise(norm, x, axis, parameters) => {
                        let mut term = |x| writer.term(context, x, out, Role::Whole);
                        let (x, parameters) = (term(x), parameters.map(|it| it.map(&mut term)));
                        norm.of(x, writer.space[axis], parameters).cast(out.dtype)
                    }
                    Meaning::BatchNorm(x, parameters, epsilon) => {
                        let x = writer.term(context, x, out, *role);
                        let norm = BatchNorm::new(
                            parameters.map(|it| handle(context, it)),
                            epsilon,
                            out.shape.len(),
                        );
                        let input = |it| writer.input(it, &context.tensors[&out.id].shape, *role);
                        let normal = match product {
                            Some(_) => {
                                let [factor, shift] = norm.folded().map(input);
                                x * factor + shift
                            }
                            None => norm.of(x, norm.parameters.clone().map(input)),
                        };
                        normal.cast(out.dtype)
                    }
                    Meaning::Matmul(sides, bias) => {
                        product = Some(Product::matrices(sides.map(|x| handle(context, x))));
                        let sum = formula.product(out.dtype);
                        bias.map_or(sum, |bias| {
                            (sum + writer.term(context, bias, out, *role)).cast(out.dtype)
                        })
                    }
                    Meaning::Convolve(how, sides, bias) => {
                        let (sides, bias) = (
                            sides.map(|x| handle(context, x)),
                            bias.map(|x| handle(context, x)),
                        );
                        product = Some(Product::Convolution(how, sides, bias));
                        formula.product(out.dtype)
                    }
                    Meaning::View | Meaning::Drop | Meaning::Other => {
                        unreachable!("it has no result in the part")
                    }
                };
                writer.results.insert(out.id, term);
            }
            // The formula is then the only holder of an input that is not used again.
            for x in operation
                .inputs()
                .filter(|x| x.status == TensorStatus::ReadWrite)
            {
                context.handles.remove_handle(context.tensors[&x.id].id);
            }
        }
        product
    }

    fn run(
        &self,
        device: Device,
        context: &mut Context<Tensor>,
        execution: &OrderedExecution<Runtime>,
    ) {
        let Some(space) = &self.space else {
            let formula = &Formula::new(device, &[], None);
            self.write(&mut Writer::new(formula, &[]), context, execution);
            return;
        };
        let shape = &context.tensors[&space.id].shape;
        let (space, axis): (Axes, _) = match self.lines {
            Some(Lines::All) => ([count(shape)][..].into(), Some(0)),
            Some(Lines::Along(axis)) => (shape[..].into(), Some(axis)),
            None => (shape[..].into(), None),
        };
        let formula = Formula::new(device, &space, axis);
        let mut writer = Writer::new(&formula, &space);
        let product = self.write(&mut writer, context, execution);

        // A result and its reshapes are one output.
        let mut outputs: Vec<Output> = Vec::new();
        let place = |&(id, role): &(TensorId, Role)| {
            let (term, dtype) = (writer.results[&id], context.tensors[&id].dtype);
            let output = if role == Role::Whole {
                term.whole(dtype)
            } else {
                term.reduced(dtype)
            };
            outputs
                .iter()
                .position(|&it| it == output)
                .unwrap_or_else(|| {
                    outputs.push(output);
                    outputs.len() - 1
                })
        };
        let places: Vec<usize> = self.kept.iter().map(place).collect();
        let tensors = match product {
            Some(product) => formula.run_after(product, &outputs),
            None => formula.run(&outputs),
        };
        for ((id, _), place) in self.kept.iter().zip(places) {
            let out = &context.tensors[id];
            context
                .handles
                .register_handle(out.id, tensors[place].clone().reshape(&out.shape));
        }
    }
}

impl Optimization<Runtime> for Group {
    fn execute(&mut self, context: &mut Context<Tensor>, execution: &OrderedExecution<Runtime>) {
        for part in &self.parts {
            part.run(self.device, context, execution);
        }
    }

    fn to_state(&self) -> Self {
        self.clone()
    }

    fn from_state(device: &Device, state: Self) -> Self {
        Self {
            device: *device,
            ..state
        }
    }
}
