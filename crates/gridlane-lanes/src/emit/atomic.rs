//! Atomics. One thread runs a whole cube, so only buffers need atomic instructions.

use gridlane_ir::{AtomicOp, BinaryOp, Memory, PlaneOp, Reduction, Ty, Value};

use super::Emitter;
use super::values::Form;
use crate::Choice;
use crate::plan::Place;
use crate::vector::{Binary, Compare, Convert, Elem, Odds, Op, Reg};

impl Emitter<'_> {
    pub(super) fn atomic(
        &mut self,
        result: Option<Value>,
        memory: Memory,
        index: Value,
        op: AtomicOp,
    ) {
        let operands = match op {
            AtomicOp::Load => vec![],
            AtomicOp::Store(value) | AtomicOp::Swap(value) | AtomicOp::Update(_, value) => {
                vec![value]
            }
            AtomicOp::CompareExchange { expected, new } => vec![expected, new],
        };
        let ty = self.kernel.ty(result.unwrap_or_else(|| operands[0]));
        let (elem, wanted) = (
            Elem::of(ty),
            result.filter(|&result| self.facts.is_used(result)),
        );
        let (start, contended) = (
            self.frame.memories[memory.index()],
            self.places[memory.index()] == Place::Buffer,
        );
        let one = move |this: &mut Self, inputs: &[Reg]| {
            let address = this.address_of(elem, start, inputs[0]);
            if contended {
                this.contended(op, ty, address, &inputs[1..])
            } else {
                this.private(op, ty, address, &inputs[1..])
            }
        };
        let old = match (op, self.facts.shape(index)) {
            (AtomicOp::Load, shape) if shape.is_uniform() => {
                let index = self.base(index);
                one(self, &[index])
            }
            (AtomicOp::Update(how @ (BinaryOp::Add | BinaryOp::Sub), value), shape)
                if shape.is_uniform() && ty.is_int() =>
            {
                let (index, total) = (
                    self.base(index),
                    self.plane_value(PlaneOp::Reduce(Reduction::Sum, value)),
                );
                let old = one(self, &[index, total]);
                let (old, before) = (
                    self.spread(old, 0),
                    self.plane_value(PlaneOp::ExclusiveScan(Reduction::Sum, value)),
                );
                self.code.binary(how, ty, old, before)
            }
            (AtomicOp::Update(how @ (BinaryOp::Min | BinaryOp::Max), value), shape)
                if shape.is_uniform() && wanted.is_none() =>
            {
                let reduction = if how == BinaryOp::Min {
                    Reduction::Min
                } else {
                    Reduction::Max
                };
                let (index, best) = (
                    self.base(index),
                    self.plane_value(PlaneOp::Reduce(reduction, value)),
                );
                one(self, &[index, best])
            }
            (AtomicOp::Load, _) if !contended => self.load_register(memory, index, elem),
            (AtomicOp::Store(value), _) if !contended => return self.store(memory, index, value),
            // No two lanes share an element.
            (AtomicOp::Update(how, value), shape)
                if !contended && matches!(shape.exact_stride(), Some(1 | -1)) =>
            {
                let (old, value) = (self.load_register(memory, index, elem), self.lanes(value));
                let new = self.code.binary(how, ty, old, value);
                self.store_register(memory, index, new);
                old
            }
            _ => {
                self.remark(Choice::SerialAtomic);
                let mut inputs = vec![self.index_lanes(memory, index)];
                inputs.extend(operands.iter().map(|&operand| self.compact(operand)));
                self.each_lane(&inputs, wanted.map(|_| elem), !contended, one)
            }
        };
        if let Some(result) = wanted {
            let form = self.form_of(result);
            let old = if form == Form::Lanes && old.ty.lanes == 0 {
                self.spread(old, 0)
            } else {
                old
            };
            self.bind(result, form, old);
        }
    }

    pub(super) fn address_of(&mut self, elem: Elem, start: Reg, index: Reg) -> Reg {
        let index = self.code.resize(index, Elem::I64, false);
        self.code.element(elem, start, index)
    }

    pub(super) fn bits_of(&mut self, value: Reg) -> Reg {
        self.code
            .convert(Convert::Bitcast, value, Elem::int(value.ty.elem.bits()))
    }

    fn private(&mut self, op: AtomicOp, ty: Ty, address: Reg, operands: &[Reg]) -> Reg {
        let old = self.code.load(Elem::of(ty).scalar(), address);
        let new = match op {
            AtomicOp::Load => return old,
            AtomicOp::Store(_) | AtomicOp::Swap(_) => operands[0],
            AtomicOp::Update(how, _) => self.code.binary(how, ty, old, operands[0]),
            AtomicOp::CompareExchange { .. } => {
                let [found, expected] = [old, operands[0]].map(|value| self.bits_of(value));
                let same = self.code.compare(Compare::Eq, found, expected);
                self.code.select(same, operands[1], old)
            }
        };
        self.code.store(new, address);
        old
    }

    pub(super) fn load_atomically(&mut self, elem: Elem, address: Reg) -> Reg {
        self.code.define(elem.scalar(), Op::AtomicLoad { address })
    }

    /// Gives the old bits or, for a `result` of `Bool`, whether they were the expected ones.
    fn exchange(&mut self, result: Elem, address: Reg, expected: Reg, new: Reg) -> Reg {
        let [expected, new] = [expected, new].map(|value| self.bits_of(value));
        (self.code).define(
            result.scalar(),
            Op::CompareExchange {
                address,
                expected,
                new,
            },
        )
    }

    fn contended(&mut self, op: AtomicOp, ty: Ty, address: Reg, operands: &[Reg]) -> Reg {
        let elem = Elem::of(ty);
        let op = match op {
            AtomicOp::Load => return self.load_atomically(elem, address),
            AtomicOp::Store(_) => {
                let value = operands[0];
                self.code.effect(Op::AtomicStore { address, value });
                return operands[0];
            }
            AtomicOp::CompareExchange { .. } => {
                let old = self.exchange(Elem::int(ty.bits()), address, operands[0], operands[1]);
                return self.code.convert(Convert::Bitcast, old, elem);
            }
            AtomicOp::Update(how, _) if ty.is_float() => {
                let (again, done) = (self.code.label(), self.code.label());
                self.code.fall_into(again);
                let old = self.load_atomically(elem, address);
                let new = self.code.binary(how, ty, old, operands[0]);
                let stored = self.exchange(Elem::Bool, address, old, new);
                self.code.branch(stored, done, again, Odds::Likely);
                self.code.start(done);
                return old;
            }
            AtomicOp::Swap(_) => None,
            AtomicOp::Update(how, _) => Some(match how {
                BinaryOp::Add => Binary::Add,
                BinaryOp::Sub => Binary::Sub,
                BinaryOp::And => Binary::And,
                BinaryOp::Or => Binary::Or,
                BinaryOp::Xor => Binary::Xor,
                BinaryOp::Min if ty.is_signed() => Binary::SMin,
                BinaryOp::Max if ty.is_signed() => Binary::SMax,
                BinaryOp::Min => Binary::UMin,
                BinaryOp::Max => Binary::UMax,
                _ => unreachable!("the verifier allows no other update"),
            }),
        };
        let value = self.bits_of(operands[0]);
        let old = self
            .code
            .define(value.ty, Op::AtomicUpdate { op, address, value });
        self.code.convert(Convert::Bitcast, old, elem)
    }
}
