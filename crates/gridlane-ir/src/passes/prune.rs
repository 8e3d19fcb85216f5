//! Removes what no effect depends on: instructions, results and loop parameters.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use crate::{Exit, FragmentOp, Inst, Kernel, Op, Region, Space, Value, Values};

struct Pruner<'a> {
    kernel: &'a Kernel,
    /// Pairs of a value and one that it is made from.
    needs: Vec<(Value, Value)>,
    pending: Vec<Value>,
    live: Vec<bool>,
    results: Vec<Values>,
    /// For each label, whether its construct stays even if no result is used.
    essential: Vec<bool>,
}

pub(super) fn prune(kernel: &mut Kernel) {
    kernel.record_accesses();
    let mut body = mem::take(&mut kernel.body);
    let mut pruner = Pruner {
        needs: Vec::new(),
        pending: Vec::new(),
        live: vec![false; kernel.values.len()],
        results: vec![Values::new(); kernel.label_count()],
        essential: vec![false; kernel.label_count()],
        kernel,
    };
    pruner.scan(&body, &[]);
    pruner.mark();
    pruner.sweep(&mut body, &[]);
    kernel.body = body;
    kernel.record_accesses();
}

impl Pruner<'_> {
    fn is_essential(&self, op: &Op) -> bool {
        match op {
            Op::Pure(_) | Op::Load { .. } | Op::Plane(_) => false,
            Op::Declare(memory) | Op::Store { memory, .. } => {
                let info = &self.kernel[*memory];
                info.access.reads || !matches!(info.space, Space::Local { .. })
            }
            Op::Fragment(FragmentOp::Store { .. }) => true,
            Op::Fragment(_) => {
                (op.touched()).any(|(memory, how)| how.writes && self.kernel[memory].access.reads)
            }
            Op::If { label, .. } | Op::Scope { label, .. } => self.essential[label.index()],
            _ => true,
        }
    }

    fn pass(&mut self, to: &[Value], from: &[Value]) {
        self.needs
            .extend(to.iter().copied().zip(from.iter().copied()));
    }

    /// Records what needs what, and says whether the region has an effect or leaves early.
    fn scan(&mut self, region: &Region, yields: &[Value]) -> bool {
        let mut essential = !region.exit.yields();
        for inst in &region.insts {
            if let Some(label) = inst.op.label() {
                self.results[label.index()] = inst.results.clone();
            }
            if let Op::Loop {
                params,
                inits,
                body,
                ..
            } = &inst.op
            {
                self.pass(params, inits);
                self.scan(body, params);
                essential = true;
                continue;
            }
            if let Some(label) = inst.op.label() {
                for inner in inst.op.regions() {
                    self.essential[label.index()] |= self.scan(inner, &inst.results);
                }
            }
            let operands = inst.op.operands();
            if self.is_essential(&inst.op) {
                essential = true;
                self.pending.extend(operands);
            } else {
                for &result in &inst.results {
                    self.needs
                        .extend(operands.iter().map(|&operand| (result, operand)));
                }
            }
        }
        match &region.exit {
            Exit::Break(label, values) => self.pass(&self.results[label.index()].clone(), values),
            exit => self.pass(yields, exit.values()),
        }
        essential
    }

    fn mark(&mut self) {
        self.needs.sort_unstable();
        while let Some(value) = self.pending.pop() {
            if !mem::replace(&mut self.live[value.index()], true) {
                let first = self.needs.partition_point(|pair| pair.0 < value);
                let pairs = self.needs[first..]
                    .iter()
                    .take_while(|pair| pair.0 == value);
                self.pending.extend(pairs.map(|pair| pair.1));
            }
        }
    }

    /// Keeps the values whose counterpart in `targets` is live.
    fn narrow(&self, values: &mut Values, targets: &[Value]) {
        let mut targets = targets.iter();
        values.retain(|_| {
            targets
                .next()
                .is_some_and(|target| self.live[target.index()])
        });
    }

    fn sweep(&self, region: &mut Region, yields: &[Value]) {
        region.insts.retain_mut(|inst| self.keep(inst));
        match &mut region.exit {
            Exit::Yield(values) => self.narrow(values, yields),
            Exit::Break(label, values) => self.narrow(values, &self.results[label.index()]),
            Exit::Unreachable => {}
        }
    }

    fn keep(&self, inst: &mut Inst) -> bool {
        let is_live = |value: &Value| self.live[value.index()];
        if !self.is_essential(&inst.op) && !inst.results.iter().any(is_live) {
            return false;
        }
        if let Op::Loop {
            params,
            inits,
            body,
            ..
        } = &mut inst.op
        {
            self.sweep(body, params);
            self.narrow(inits, params);
            params.retain(|value| is_live(value));
        } else {
            inst.op
                .regions_mut()
                .for_each(|region| self.sweep(region, &inst.results));
        }
        if inst.op.label().is_some() {
            inst.results.retain(|value| is_live(value));
        }
        true
    }
}
