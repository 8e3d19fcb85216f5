//! Writes the kernel of a formula.
//!
//! The space is *lines* along one axis. A unit makes a pass over its part of a line for each level of
//! reductions, and a last one that stores. What does not vary along the line is computed between passes.

use burn_backend::DType;
use gridlane::build::{BinaryOp, Builder, CompareOp, Place, Reduction, Type, Value};
use gridlane::prelude::{ABSOLUTE_POS_X, CUBE_POS_X, CUBE_POS_Y, CUBE_POS_Z, UNIT_POS};

use super::node::{Node, Op, convert, levels, needed, number, stored, to_stored};
use super::{Fold, Output};

/// How units share the lines.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Sharing {
    /// A unit has one element.
    Each,
    /// A cube of at most a plane has one piece of several lines. X counts the pieces.
    Together,
    /// A unit has one piece of a line. X counts the lines of the innermost other axis, and Z the pieces.
    Apart,
}

/// What a kernel knows of a stride. On the CPU, these give a broadcast, a vector load and a gather.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Zero,
    One,
    Any,
}

impl Step {
    pub(super) fn of(stride: usize) -> Self {
        match stride {
            0 => Self::Zero,
            1 => Self::One,
            _ => Self::Any,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Operand {
    pub(super) dtype: DType,
    /// Along a line, and along the innermost other axis.
    pub(super) along: Step,
    pub(super) across: Step,
}

/// All that decides a kernel's code.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kernel {
    pub(super) nodes: Vec<Node>,
    /// The inputs, and then the outputs that have memory of their own.
    pub(super) operands: Vec<Operand>,
    /// Each with the operand that it is stored in.
    pub(super) outputs: Vec<(Output, usize)>,
    pub(super) sharing: Sharing,
    pub(super) units: usize,
    /// Those that count the lines.
    pub(super) axes: usize,
    /// The elements of a costly node that are kept from one pass to the next, if any are.
    pub(super) kept: usize,
}

/// The size of an axis, and each operand's stride.
struct Axis {
    size: Value,
    strides: Vec<Value>,
}

struct Writer<'a> {
    b: &'a Builder,
    kernel: &'a Kernel,
    buffers: Vec<Place>,
    inner: Axis,
    outer: Vec<Axis>,
    piece: Value,
    levels: Vec<usize>,
    varies: Vec<bool>,
    /// The values of the scalars.
    given: Vec<Option<Value>>,
    /// A node that several passes need, and where the first leaves it.
    kept: Option<(usize, Place)>,
}

/// A unit's part of a line.
struct Part {
    /// Where each operand has the line.
    starts: Vec<Value>,
    /// Which piece it is in, or with [`Sharing::Each`] its element.
    nth: Value,
}

impl Kernel {
    pub(super) fn name(&self) -> &'static str {
        match self.nodes.iter().any(|it| matches!(it.op, Op::Reduce(_))) {
            true => "burn_reduce",
            false => "burn_map",
        }
    }

    pub(super) fn writes(&self, operand: usize) -> bool {
        self.outputs.iter().any(|&(_, home)| home == operand)
    }

    /// For each node, whether it differs along a line.
    fn varies(&self) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::new();
        for node in &self.nodes {
            varies.push(match node.op {
                Op::Input(nth) => self.operands[nth].along != Step::Zero,
                Op::Place => true,
                Op::Reduce(_) => false,
                _ => node.arguments.iter().any(|&it| varies[it]),
            });
        }
        varies
    }

    /// The reductions of a level.
    fn folds(&self, levels: &[usize], level: usize) -> Vec<(usize, Fold)> {
        let fold = |(nth, node): (usize, &Node)| match node.op {
            Op::Reduce(fold) if levels[nth] == level => Some((nth, fold)),
            _ => None,
        };
        self.nodes.iter().enumerate().filter_map(fold).collect()
    }

    /// The last maths function that both a reduction and an output need, such as the `exp` of a softmax.
    fn worth_keeping(&self, varies: &[bool]) -> Option<usize> {
        let reduced = self
            .nodes
            .iter()
            .filter(|it| matches!(it.op, Op::Reduce(_)));
        let [first, last] = [
            needed(&self.nodes, reduced.map(|it| it.arguments[0]), |nth| {
                !varies[nth]
            }),
            needed(
                &self.nodes,
                self.outputs.iter().map(|it| it.0.node),
                |nth| !varies[nth],
            ),
        ];
        let is_costly = |nth: usize| matches!(self.nodes[nth].op, Op::Math(_) | Op::Math2(_));
        (0..self.nodes.len())
            .rfind(|&nth| varies[nth] && first[nth] && last[nth] && is_costly(nth))
            .filter(|_| self.sharing == Sharing::Together && self.kept > 0)
    }

    pub(super) fn write(&self, b: &Builder) {
        let buffer = |(nth, operand): (usize, &Operand)| match self.writes(nth) {
            true => b.buffer_mut("result", &stored(operand.dtype)),
            false => b.buffer("tensor", &stored(operand.dtype)),
        };
        let buffers = self.operands.iter().enumerate().map(buffer).collect();
        let scalar = |node: &Node| {
            matches!(node.op, Op::Scalar(_)).then(|| b.scalar("scalar", &stored(node.dtype)))
        };
        let given = self.nodes.iter().map(scalar).collect();
        let size = || b.scalar("size", &Type::USIZE);
        let axis = || Axis {
            size: size(),
            strides: self.operands.iter().map(|_| size()).collect(),
        };
        let (lines, piece, own_lines) = (size(), size(), size());
        let (inner, varies) = (axis(), self.varies());
        let keep = |nth: usize| {
            (
                nth,
                b.shared("kept", &stored(self.nodes[nth].dtype), self.kept),
            )
        };
        let writer = Writer {
            b,
            kernel: self,
            buffers,
            inner,
            outer: (0..self.axes).map(|_| axis()).collect(),
            piece,
            levels: levels(&self.nodes),
            kept: self.worth_keeping(&varies).map(keep),
            varies,
            given,
        };
        writer.each_part(lines, own_lines);
    }
}

impl Writer<'_> {
    fn add(&self, a: Value, b: Value) -> Value {
        self.b.binary(BinaryOp::Add, a, b)
    }

    fn mul(&self, a: Value, b: Value) -> Value {
        self.b.binary(BinaryOp::Mul, a, b)
    }

    fn divide(&self, a: Value, by: Value) -> (Value, Value) {
        let [quotient, rest] = [BinaryOp::Div, BinaryOp::Rem].map(|op| self.b.binary(op, a, by));
        (quotient, rest)
    }

    fn if_below(&self, a: Value, end: Value, then: impl FnOnce()) {
        self.b.if_then(self.b.compare(CompareOp::Lt, a, end), then);
    }

    fn advance(&self, start: Value, at: Value, step: Step, stride: Value) -> Value {
        match step {
            Step::Zero => start,
            Step::One => self.add(start, at),
            Step::Any => self.add(start, self.mul(at, stride)),
        }
    }

    /// Where each operand has the line that these axes count as `line`.
    fn starts(&self, mut line: Value, axes: &[Axis]) -> Vec<Value> {
        let mut starts = vec![self.b.constant(0usize); self.buffers.len()];
        for (nth, axis) in axes.iter().enumerate() {
            let mut at = line;
            if nth + 1 < axes.len() {
                (line, at) = self.divide(line, axis.size);
            }
            for (start, &stride) in starts.iter_mut().zip(&axis.strides) {
                *start = self.advance(*start, at, Step::Any, stride);
            }
        }
        starts
    }

    fn each_part(&self, lines: Value, own_lines: Value) {
        let (b, len) = (self.b, self.inner.size);
        let part = |starts, nth| self.line(&Part { starts, nth });
        let (x, y) = (b.built_in(&ABSOLUTE_POS_X), b.built_in(&CUBE_POS_Y));
        match (self.kernel.sharing, &self.outer[..]) {
            (Sharing::Each, []) => self.if_below(x, len, || part(self.starts(x, &[]), x)),
            (Sharing::Each, axes) => self.if_below(x, self.mul(lines, len), || {
                let (line, at) = self.divide(x, len);
                part(self.starts(line, axes), at);
            }),
            (Sharing::Together, axes) => {
                let first = self.mul(y, own_lines);
                let end = b.binary(BinaryOp::Min, self.add(first, own_lines), lines);
                b.for_range(first, end, |line, _| {
                    part(self.starts(line, axes), b.built_in(&CUBE_POS_X));
                });
            }
            (Sharing::Apart, []) => {
                self.if_below(x, lines, || {
                    part(self.starts(x, &[]), b.built_in(&CUBE_POS_Z))
                });
            }
            (Sharing::Apart, [across, axes @ ..]) => self.if_below(x, across.size, || {
                let mut starts = self.starts(y, axes);
                for (nth, start) in starts.iter_mut().enumerate() {
                    let step = self.kernel.operands[nth].across;
                    *start = self.advance(*start, x, step, across.strides[nth]);
                }
                part(starts, b.built_in(&CUBE_POS_Z));
            }),
        }
    }

    /// Visits this unit's elements, by their place in the line and in the piece.
    fn pass(&self, part: &Part, visit: impl Fn(Value, Value)) {
        let (b, zero) = (self.b, self.b.constant(0usize));
        if self.kernel.sharing == Sharing::Each {
            return visit(part.nth, zero);
        }
        let first = self.mul(part.nth, self.piece);
        let len = b.binary(
            BinaryOp::Min,
            self.piece,
            b.binary(BinaryOp::Sub, self.inner.size, first),
        );
        let visit = |at: Value| visit(self.add(first, at), at);
        if self.kernel.sharing == Sharing::Apart {
            return b.for_range(zero, len, |at, _| visit(at));
        }
        let (units, unit) = (b.constant(self.kernel.units), b.built_in(&UNIT_POS));
        let (rounds, rest) = self.divide(len, units);
        b.for_range(zero, rounds, |round, _| {
            visit(self.add(self.mul(round, units), unit))
        });
        if self.kernel.units > 1 {
            b.if_then(b.compare(CompareOp::Gt, rest, zero), || {
                self.if_below(unit, rest, || {
                    visit(self.add(self.mul(rounds, units), unit))
                });
            });
        }
    }

    fn element(&self, part: &Part, operand: usize, at: Value) -> Place {
        let (step, stride) = (
            self.kernel.operands[operand].along,
            self.inner.strides[operand],
        );
        let index = self.advance(part.starts[operand], at, step, stride);
        self.b.index(self.buffers[operand], index)
    }

    /// Gives a value to each of `wanted`, and to the nodes that they need, for the element at a place.
    fn compute(&self, part: &Part, at: Value, values: &mut [Option<Value>], wanted: &[usize]) {
        let (b, nodes) = (self.b, &self.kernel.nodes);
        let needed = needed(nodes, wanted.iter().copied(), |nth| values[nth].is_some());
        for (nth, node) in nodes.iter().enumerate() {
            if needed[nth] && values[nth].is_none() {
                values[nth] = Some(match node.op {
                    Op::Input(input) => {
                        convert(b, b.load(self.element(part, input, at)), node.dtype)
                    }
                    Op::Place => b.cast(at, &stored(node.dtype)),
                    _ => node.compute(b, values),
                });
            }
        }
    }

    fn line(&self, part: &Part) {
        let (b, kernel, zero) = (self.b, self.kernel, self.b.constant(0usize));
        let (mut values, mut is_kept) = (self.given.clone(), false);
        for level in 0.. {
            let is_steady = |&nth: &usize| !self.varies[nth] && self.levels[nth] == level;
            let steady: Vec<usize> = (0..values.len()).filter(is_steady).collect();
            self.compute(part, zero, &mut values, &steady);
            let folds = kernel.folds(&self.levels, level + 1);
            if folds.is_empty() {
                break;
            }
            let terms: Vec<usize> = folds
                .iter()
                .map(|&(nth, _)| kernel.nodes[nth].arguments[0])
                .collect();
            let start = |&(nth, fold): &(usize, Fold)| {
                b.variable(number(b, fold.identity(), kernel.nodes[nth].dtype))
            };
            let totals: Vec<Place> = folds.iter().map(start).collect();
            let needed = needed(&kernel.nodes, terms.iter().copied(), |nth| {
                values[nth].is_some()
            });
            let keeps = self.kept.filter(|&(nth, _)| !is_kept && needed[nth]);
            self.pass(part, |at, within| {
                let mut values = self.with_kept(&values, is_kept, within);
                self.compute(part, at, &mut values, &terms);
                let value = |nth: usize| values[nth].expect("it has been computed");
                for ((&total, &term), &(_, fold)) in totals.iter().zip(&terms).zip(&folds) {
                    b.store(total, fold.combine(b, b.load(total), value(term)));
                }
                if let Some((nth, kept)) = keeps {
                    b.store(b.index(kept, within), value(nth));
                }
            });
            is_kept |= keeps.is_some();
            for (total, (nth, fold)) in totals.into_iter().zip(folds) {
                values[nth] = Some(match kernel.sharing {
                    Sharing::Together => b.plane_reduce(fold.on_plane(), b.load(total)),
                    _ => b.load(total),
                });
            }
        }

        let store = |is_reduced: bool, at: Value, mut values: Vec<Option<Value>>| {
            let outputs = kernel
                .outputs
                .iter()
                .filter(|it| it.0.is_reduced == is_reduced);
            // An output may lie over an input, so all are computed before any is stored.
            let wanted: Vec<usize> = outputs.clone().map(|it| it.0.node).collect();
            self.compute(
                part,
                if is_reduced { zero } else { at },
                &mut values,
                &wanted,
            );
            for &(output, home) in outputs {
                let value = values[output.node].expect("it has been computed");
                b.store(
                    self.element(part, home, at),
                    to_stored(b, value, output.dtype),
                );
            }
        };
        let store_reduced = || store(true, part.nth, values.clone());
        match kernel.sharing {
            _ if kernel.outputs.iter().all(|it| !it.0.is_reduced) => {}
            Sharing::Together => {
                self.if_below(b.built_in(&UNIT_POS), b.constant(1usize), store_reduced)
            }
            _ => store_reduced(),
        }
        if kernel.outputs.iter().any(|it| !it.0.is_reduced) {
            self.pass(part, |at, within| {
                store(false, at, self.with_kept(&values, is_kept, within))
            });
        }
    }

    fn with_kept(
        &self,
        values: &[Option<Value>],
        is_kept: bool,
        within: Value,
    ) -> Vec<Option<Value>> {
        let mut values = values.to_vec();
        if let Some((nth, kept)) = self.kept.filter(|_| is_kept) {
            values[nth] = Some(self.b.load(self.b.index(kept, within)));
        }
        values
    }
}

impl Fold {
    /// An integer takes the nearest that it has.
    fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Product => 1.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    fn combine(self, b: &Builder, total: Value, term: Value) -> Value {
        match self {
            Self::Sum => b.binary(BinaryOp::Add, total, term),
            Self::Product => b.binary(BinaryOp::Mul, total, term),
            Self::Min => b.select(b.compare(CompareOp::Lt, term, total), term, total),
            Self::Max => b.select(b.compare(CompareOp::Gt, term, total), term, total),
        }
    }

    fn on_plane(self) -> Reduction {
        match self {
            Self::Sum => Reduction::Sum,
            Self::Product => Reduction::Product,
            Self::Min => Reduction::Min,
            Self::Max => Reduction::Max,
        }
    }
}
