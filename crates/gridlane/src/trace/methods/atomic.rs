//! The methods of `Atomic`.

use gridlane_ir::{AtomicOp, BinaryOp, CompareOp, Space};

use super::unsigned;
use crate::language::device_type::RESULT;
use crate::trace::gather::Gather;
use crate::trace::place::{Leaf, Place};
use crate::trace::ty::TAG;
use crate::trace::value::{Form, Value};
use crate::trace::{Flow, Tracer};

pub(super) fn is_atomic(name: &str) -> bool {
    name.starts_with("fetch_") || matches!(name, "load" | "store" | "swap" | "compare_exchange")
}

impl Tracer {
    /// The number at `place`, if atomic operations can reach it.
    pub(in crate::trace) fn atomic_leaf<'p>(&mut self, place: &'p Place) -> Flow<&'p Leaf> {
        const ELSEWHERE: &str = "an atomic lives in a buffer or in shared memory; take \
            `&[Atomic<T>]`, or use `Shared::<Atomic<T>>::new`";
        let Place::Memory(leaf) = place else {
            return self.refuse(ELSEWHERE);
        };
        match self.ir.space(leaf.memory) {
            Space::Local { .. } | Space::Table { .. } => self.refuse(ELSEWHERE),
            Space::Buffer {
                writable: false, ..
            } => self.refuse("an atomic cannot be in a read-only buffer; declare it as mutable"),
            _ if leaf.ty.is_half() => {
                self.refuse("there are no atomics on 16-bit floats; use `f32`")
            }
            _ => Ok(leaf),
        }
    }

    pub(super) fn atomic(&mut self, name: &str, place: &Place, arguments: &[Value]) -> Flow {
        if let Place::Choice(condition, both) = place {
            return self.branch(*condition, &mut |this, then| {
                this.atomic(name, &both[usize::from(!then)], arguments)
            });
        }
        let leaf = self.atomic_leaf(place)?;
        let operands: Vec<_> = arguments
            .iter()
            .map(|argument| self.scalar(argument.clone()))
            .gather()?;
        let op = match (name, &operands[..]) {
            ("load", []) => AtomicOp::Load,
            ("store", &[value]) => AtomicOp::Store(value),
            ("swap", &[value]) => AtomicOp::Swap(value),
            ("compare_exchange", &[expected, new]) => AtomicOp::CompareExchange { expected, new },
            ("fetch_add", &[value]) => AtomicOp::Update(BinaryOp::Add, value),
            ("fetch_sub", &[value]) => AtomicOp::Update(BinaryOp::Sub, value),
            ("fetch_min", &[value]) => AtomicOp::Update(BinaryOp::Min, value),
            ("fetch_max", &[value]) => AtomicOp::Update(BinaryOp::Max, value),
            ("fetch_and", &[value]) => AtomicOp::Update(BinaryOp::And, value),
            ("fetch_or", &[value]) => AtomicOp::Update(BinaryOp::Or, value),
            ("fetch_xor", &[value]) => AtomicOp::Update(BinaryOp::Xor, value),
            _ => return self.no_method(name),
        };
        let old = self.ir.atomic(leaf.memory, leaf.index, leaf.ty, op);
        Ok(match op {
            AtomicOp::Store(_) => Value::unit(),
            AtomicOp::CompareExchange { expected, .. } => {
                let [found, expected] =
                    [old, expected].map(|value| self.ir.bitcast(value, unsigned(leaf.ty)));
                let failed = self.ir.compare(CompareOp::Ne, found, expected);
                Value::Group(
                    Form::Shaped(RESULT),
                    [self.ir.cast(failed, TAG), old, old]
                        .map(Value::Scalar)
                        .into(),
                )
            }
            _ => Value::Scalar(old),
        })
    }
}
