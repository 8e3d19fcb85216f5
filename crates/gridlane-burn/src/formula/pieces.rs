//! Runs a formula in one launch, or in several if its lines are too long for that.
//!
//! A long line is cut into pieces. One launch then reduces each piece, a small formula combines their
//! results, and those become an input of what is left.

use super::node::{Node, Op, levels, needed};
use super::{Formula, Graph, Output};
use crate::Tensor;

impl Graph {
    pub(super) fn run(self, outputs: &[Output]) -> Vec<Tensor> {
        if outputs.is_empty() {
            return Vec::new();
        }
        let (graph, outputs) = self.pruned(outputs);
        match graph.axis {
            Some(axis) if graph.pieces() > 1 => graph.run_by_levels(axis, &outputs),
            _ => graph.launch(&outputs),
        }
    }

    /// Without the nodes, inputs and scalars that no output needs.
    pub(super) fn pruned(mut self, outputs: &[Output]) -> (Self, Vec<Output>) {
        let mut outputs = outputs.to_vec();
        let needed = needed(&self.nodes, outputs.iter().map(|it| it.node), |_| false);
        if needed.contains(&false) {
            let scalars = std::mem::take(&mut self.scalars);
            let mut inputs: Vec<_> = self.inputs.drain(..).map(Some).collect();
            let mut numbers = vec![0; needed.len()];
            for (nth, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
                if !needed[nth] {
                    continue;
                }
                match &mut node.op {
                    Op::Input(input) => {
                        self.inputs.extend(inputs[*input].take());
                        *input = self.inputs.len() - 1;
                    }
                    Op::Scalar(scalar) => {
                        self.scalars.push(scalars[*scalar]);
                        *scalar = self.scalars.len() - 1;
                    }
                    _ => {}
                }
                node.arguments.iter_mut().for_each(|it| *it = numbers[*it]);
                numbers[nth] = self.nodes.len();
                self.nodes.push(node);
            }
            outputs.iter_mut().for_each(|it| it.node = numbers[it.node]);
        }
        if !self.nodes.iter().any(|it| matches!(it.op, Op::Reduce(_))) {
            if let Some(axis) = self
                .axis
                .take_if(|_| outputs.iter().all(|it| it.is_reduced))
            {
                self.space[axis] = 1;
                self.inputs.iter_mut().for_each(|x| x.shape[axis] = 1);
                outputs.iter_mut().for_each(|it| it.is_reduced = false);
            }
            self.axis
                .take_if(|_| outputs.iter().all(|it| !it.is_reduced));
        }
        (self, outputs)
    }

    fn run_by_levels(mut self, axis: usize, outputs: &[Output]) -> Vec<Tensor> {
        let levels = levels(&self.nodes);
        let mut results: Vec<Option<Tensor>> = vec![None; outputs.len()];
        let deepest = levels.iter().copied().max().unwrap_or(0);
        for level in 0..deepest {
            let folds: Vec<_> = (self.nodes.iter().enumerate())
                .filter_map(|(nth, node)| match node.op {
                    Op::Reduce(fold) if levels[nth] == level + 1 => Some((nth, fold, node.dtype)),
                    _ => None,
                })
                .collect();
            // A whole output that is ready is stored by the same pass.
            let is_ready =
                |nth: &usize| !outputs[*nth].is_reduced && levels[outputs[*nth].node] == level;
            let ready: Vec<usize> = (0..outputs.len()).filter(is_ready).collect();
            let partials = folds.iter().map(|&(node, _, dtype)| Output {
                node,
                dtype,
                is_reduced: true,
            });
            let wanted: Vec<_> = partials
                .chain(ready.iter().map(|&nth| outputs[nth]))
                .collect();
            let (pass, wanted) = self.clone().pruned(&wanted);
            let mut tensors = pass.launch(&wanted).into_iter();
            for ((node, fold, dtype), partials) in folds.into_iter().zip(&mut tensors) {
                let rest = Formula::new(self.device, &partials.shape, Some(axis));
                let total = rest.input(partials).reduce(fold).reduced(dtype);
                self.nodes[node] = Node {
                    op: Op::Input(self.add_input(rest.run(&[total]).remove(0))),
                    dtype,
                    arguments: Default::default(),
                };
            }
            for (nth, tensor) in ready.into_iter().zip(tensors) {
                results[nth] = Some(tensor);
            }
        }
        // The whole outputs come last, when they may take an input's memory.
        for (graph, is_reduced) in [(self.clone(), true), (self, false)] {
            let is_left =
                |nth: &usize| results[*nth].is_none() && outputs[*nth].is_reduced == is_reduced;
            let left: Vec<usize> = (0..outputs.len()).filter(is_left).collect();
            let wanted: Vec<_> = left.iter().map(|&nth| outputs[nth]).collect();
            for (nth, tensor) in left.into_iter().zip(graph.run(&wanted)) {
                results[nth] = Some(tensor);
            }
        }
        results.into_iter().flatten().collect()
    }
}
