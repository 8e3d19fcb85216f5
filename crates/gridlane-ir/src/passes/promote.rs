//! Turns local arrays whose every index is a constant, variables among them, into values.

use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use crate::maps::FxHashMap;

use crate::{Exit, Inst, Kernel, Label, Memory, Op, Region, Space, Ty, Value, Values};

/// One element of a promoted array.
struct Slot {
    memory: Memory,
    ty: Ty,
    /// What it holds at the point being rewritten; `None` until written.
    current: Option<Value>,
}

struct Promoter<'a> {
    kernel: &'a mut Kernel,
    promoted: Vec<bool>,
    slots: Vec<Slot>,
    slot_at: FxHashMap<(Memory, Value), usize>,
    slots_of: Vec<Vec<usize>>,
    /// For each label, the slots written inside it and declared outside.
    carried: Vec<Vec<usize>>,
    /// What each removed load gave.
    loaded: Vec<Option<Value>>,
}

pub(super) fn promote(kernel: &mut Kernel) {
    let is_local = |space| matches!(space, Space::Local { .. });
    let mut promoted: Vec<bool> = kernel.memories.iter().map(|m| is_local(m.space)).collect();
    let mut accesses = Vec::new();
    for (memory, index, _) in kernel.body.walk().filter_map(|inst| inst.op.access()) {
        promoted[memory.index()] &= kernel.as_const(index).is_some();
        accesses.push(memory);
    }
    if !accesses.iter().any(|memory| promoted[memory.index()]) {
        return;
    }
    let mut body = mem::take(&mut kernel.body);
    let mut promoter = Promoter {
        slots: Vec::new(),
        slot_at: FxHashMap::default(),
        slots_of: vec![Vec::new(); promoted.len()],
        carried: vec![Vec::new(); kernel.label_count()],
        loaded: vec![None; kernel.values.len()],
        promoted,
        kernel,
    };
    promoter.find_written(&body);
    promoter.region(&mut body, None);
    kernel.body = body;
}

impl Promoter<'_> {
    fn slot(&mut self, memory: Memory, index: Value) -> Option<usize> {
        let Space::Local { ty, .. } = self.kernel[memory].space else {
            return None;
        };
        self.promoted[memory.index()].then(|| {
            *self.slot_at.entry((memory, index)).or_insert_with(|| {
                self.slots_of[memory.index()].push(self.slots.len());
                self.slots.push(Slot {
                    memory,
                    ty,
                    current: None,
                });
                self.slots.len() - 1
            })
        })
    }

    /// Fills in `carried`, and gives the slots written in `region` and declared outside it.
    fn find_written(&mut self, region: &Region) -> Vec<usize> {
        let (mut written, mut declared) = (Vec::new(), Vec::new());
        for inst in &region.insts {
            match inst.op {
                Op::Declare(memory) => declared.push(memory),
                Op::Store { memory, index, .. } => written.extend(self.slot(memory, index)),
                _ => {}
            }
            if let Some(label) = inst.op.label() {
                let mut inner: Vec<_> = inst
                    .op
                    .regions()
                    .flat_map(|r| self.find_written(r))
                    .collect();
                inner.sort_unstable();
                inner.dedup();
                written.extend(&inner);
                self.carried[label.index()] = inner;
            }
        }
        declared.sort_unstable();
        written.retain(|&slot| declared.binary_search(&self.slots[slot].memory).is_err());
        written
    }

    fn read(&mut self, slot: usize) -> Value {
        let Slot { ty, current, .. } = self.slots[slot];
        current.unwrap_or_else(|| self.kernel.constant(ty, 0))
    }

    fn read_carried(&mut self, label: Label) -> Values {
        let count = self.carried[label.index()].len();
        (0..count)
            .map(|nth| self.read(self.carried[label.index()][nth]))
            .collect()
    }

    fn write_carried(&mut self, label: Label, values: &[Value]) {
        for (&slot, &value) in self.carried[label.index()].iter().zip(values) {
            self.slots[slot].current = Some(value);
        }
    }

    /// Gives each slot that `label` carries a new value.
    fn renew_carried(&mut self, label: Label) -> Values {
        let slots = self.carried[label.index()].iter();
        let values: Values = slots
            .map(|&slot| self.kernel.new_value(self.slots[slot].ty))
            .collect();
        self.write_carried(label, &values);
        values
    }

    fn resolve(&self, value: Value) -> Value {
        self.loaded[value.index()].unwrap_or(value)
    }

    fn region(&mut self, region: &mut Region, owner: Option<Label>) {
        region.insts.retain_mut(|inst| self.keep(inst));
        let (target, values) = match &mut region.exit {
            Exit::Yield(values) => (owner, values),
            Exit::Break(label, values) => (Some(*label), values),
            Exit::Unreachable => return,
        };
        values
            .iter_mut()
            .for_each(|value| *value = self.resolve(*value));
        values.extend(
            target
                .map(|label| self.read_carried(label))
                .unwrap_or_default(),
        );
    }

    /// Rewrites an instruction, and says whether it stays.
    fn keep(&mut self, inst: &mut Inst) -> bool {
        inst.op.map_operands(|value| self.resolve(value));
        match &mut inst.op {
            Op::Declare(memory) if self.promoted[memory.index()] => {
                for &slot in &self.slots_of[memory.index()] {
                    self.slots[slot].current = None;
                }
                return false;
            }
            Op::Load { memory, index } => {
                let Some(slot) = self.slot(*memory, *index) else {
                    return true;
                };
                self.loaded[inst.results[0].index()] = Some(self.read(slot));
                return false;
            }
            Op::Store {
                memory,
                index,
                value,
            } => {
                let Some(slot) = self.slot(*memory, *index) else {
                    return true;
                };
                self.slots[slot].current = Some(*value);
                return false;
            }
            Op::If {
                label,
                then,
                otherwise,
                ..
            } => {
                let before = self.read_carried(*label);
                self.region(then, Some(*label));
                self.write_carried(*label, &before);
                self.region(otherwise, Some(*label));
            }
            Op::Loop {
                label,
                params,
                inits,
                body,
            } => {
                inits.extend(self.read_carried(*label));
                params.extend(self.renew_carried(*label));
                self.region(body, Some(*label));
            }
            Op::Scope { label, body } => self.region(body, Some(*label)),
            _ => {}
        }
        if let Some(label) = inst.op.label() {
            inst.results.extend(self.renew_carried(label));
        }
        true
    }
}
