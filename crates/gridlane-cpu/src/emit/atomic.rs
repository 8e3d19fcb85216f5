//! Atomics and printing: work that is done one lane at a time.
//!
//! One thread runs a whole cube, so only buffers need atomic instructions.

use gridlane_ir::{AtomicOp, BinaryOp, FormatId, Memory, PlaneOp, Reduction, Ty, Value};

use super::Emitter;
use super::text::{Elem, FALSE, I1, I8, I64, Odds, Reg, TRUE, int64};
use super::values::Form;
use crate::plan::{Place, Shape};

impl Emitter<'_> {
    pub(super) fn spare(&mut self, bytes: u32) -> Reg {
        let offset = self.frame.reserve(bytes.into());
        self.text.element(I8, self.frame.spare, int64(offset))
    }

    /// Puts lanes in memory, from where single ones are cheaper to have than from a register.
    pub(super) fn spill(&mut self, lanes: Reg) -> Reg {
        let address = self.spare(lanes.ty.elem.bytes() * lanes.ty.lanes);
        self.text.store(lanes, address);
        address
    }

    pub(super) fn unspill(&mut self, elem: Elem, spilled: Reg, lane: Reg) -> Reg {
        let address = self.text.element(elem, spilled, lane);
        self.text.load(elem.scalar(), address)
    }

    /// Writes `body` for each active lane in order, with that lane's element of each vector in
    /// `inputs`. Gives the lanes of what it returns, if `output` is their type.
    pub(super) fn each_lane(
        &mut self,
        inputs: &[Reg],
        output: Option<Elem>,
        unrolled: bool,
        body: impl Fn(&mut Self, &[Reg]) -> Reg,
    ) -> Reg {
        let width = self.plane.width;
        let spill = |&input: &Reg| (input.ty.lanes > 0).then(|| self.spill(input));
        let spilled: Vec<Option<Reg>> = inputs.iter().map(spill).collect();
        let output = output.map(|elem| (elem, self.spare(elem.bytes() * width)));
        let one_lane = |this: &mut Self, lane: Reg| {
            let element = |(&input, spilled): (&Reg, &Option<Reg>)| {
                spilled.map_or(input, |start| this.unspill(input.ty.elem, start, lane))
            };
            let elements: Vec<Reg> = inputs.iter().zip(&spilled).map(element).collect();
            let result = body(this, &elements);
            if let Some((elem, start)) = output {
                let address = this.text.element(elem, start, lane);
                this.text.store(result, address);
            }
        };
        if unrolled && self.mask.is_none() && width <= 32 {
            (0..width).for_each(|lane| one_lane(self, int64(lane.into())));
        } else {
            let bits = self.text.mask_bits(self.active());
            let bits = self.text.resize(bits, I64, false);
            let (pending, head, end) = (
                self.text.cell_from(bits),
                self.text.label(),
                self.text.label(),
            );
            self.text.fall_into(head);
            let bits = self.text.get(pending);
            let any = self.text.compare("ne", bits, int64(0));
            self.text.proceed_if(any, end, Odds::Even);
            let (lane, less) = (
                self.text.call("cttz", &[bits, TRUE]),
                self.text.op_const("sub", bits, 1),
            );
            let rest = self.text.op("and", bits, less);
            self.text.set(pending, rest);
            one_lane(self, lane);
            self.text.jump(head);
            self.text.start(end);
        }
        output.map_or(FALSE, |(elem, start)| {
            self.text.load(elem.times(width), start)
        })
    }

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
                self.text.binary(how, ty, old, before)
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
            // No two lanes share an element.
            (AtomicOp::Update(how, value), Shape::Linear { stride: 1 | -1, .. }) if !contended => {
                let (old, value) = (self.load_register(memory, index, elem), self.lanes(value));
                let new = self.text.binary(how, ty, old, value);
                self.store_register(memory, index, new);
                old
            }
            _ => {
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

    pub(super) fn bits_of(&mut self, value: Reg) -> Reg {
        self.text
            .convert("bitcast", value, Elem::Int(value.ty.elem.bits()))
    }

    fn private(&mut self, op: AtomicOp, ty: Ty, address: Reg, operands: &[Reg]) -> Reg {
        let old = self.text.load(Elem::of(ty).scalar(), address);
        let new = match op {
            AtomicOp::Load => return old,
            AtomicOp::Store(_) | AtomicOp::Swap(_) => operands[0],
            AtomicOp::Update(how, _) => self.text.binary(how, ty, old, operands[0]),
            AtomicOp::CompareExchange { .. } => {
                let [found, expected] = [old, operands[0]].map(|value| self.bits_of(value));
                let same = self.text.compare("eq", found, expected);
                self.text.select(same, operands[1], old)
            }
        };
        self.text.store(new, address);
        old
    }

    pub(super) fn load_atomically(&mut self, elem: Elem, address: Reg) -> Reg {
        self.text.define(
            elem.scalar(),
            format_args!(
                "load atomic {elem}, {address} monotonic, align {}",
                elem.bytes()
            ),
        )
    }

    /// Gives the old bits, and whether they were the expected ones.
    fn exchange(&mut self, address: Reg, expected: Reg, new: Reg) -> (Reg, Reg) {
        let [expected, new] = [expected, new].map(|value| self.bits_of(value));
        let pair = self
            .text
            .define(
                new.ty,
                format_args!("cmpxchg {address}, {expected}, {new} monotonic monotonic"),
            )
            .bare();
        let mut part = |ty, nth| {
            self.text.define(
                ty,
                format_args!("extractvalue {{ {}, i1 }} {pair}, {nth}", new.ty),
            )
        };
        (part(new.ty, 0), part(I1.scalar(), 1))
    }

    fn contended(&mut self, op: AtomicOp, ty: Ty, address: Reg, operands: &[Reg]) -> Reg {
        let elem = Elem::of(ty);
        let name = match op {
            AtomicOp::Load => return self.load_atomically(elem, address),
            AtomicOp::Store(_) => {
                self.text.line(format_args!(
                    "store atomic {}, {address} monotonic, align {}",
                    operands[0],
                    elem.bytes()
                ));
                return operands[0];
            }
            AtomicOp::CompareExchange { .. } => {
                let (old, _) = self.exchange(address, operands[0], operands[1]);
                return self.text.convert("bitcast", old, elem);
            }
            AtomicOp::Update(how, _) if ty.is_float() => {
                let (again, done) = (self.text.label(), self.text.label());
                self.text.fall_into(again);
                let old = self.load_atomically(elem, address);
                let new = self.text.binary(how, ty, old, operands[0]);
                let (_, stored) = self.exchange(address, old, new);
                self.text.branch(stored, done, again, Odds::Likely);
                self.text.start(done);
                return old;
            }
            AtomicOp::Swap(_) => "xchg".into(),
            AtomicOp::Update(how @ (BinaryOp::Min | BinaryOp::Max), _) if ty.is_unsigned() => {
                format!("u{how:?}")
            }
            AtomicOp::Update(how, _) => format!("{how:?}"),
        };
        let (name, bits) = (name.to_lowercase(), self.bits_of(operands[0]));
        let old = self.text.define(
            bits.ty,
            format_args!("atomicrmw {name} {address}, {bits} monotonic"),
        );
        self.text.convert("bitcast", old, elem)
    }

    /// Writes `body` for each element of each tally, with its type, its index and its memory.
    fn each_tally(&mut self, body: impl Fn(&mut Self, Elem, Reg, usize)) {
        for memory in 0..self.places.len() {
            if let Place::Tally { ty, len } = self.places[memory] {
                self.count_to(int64(len.into()), |this, index| {
                    body(this, Elem::of(ty), index, memory)
                });
            }
        }
    }

    pub(super) fn clear_tallies(&mut self) {
        self.each_tally(|this, elem, index, memory| {
            let sum = this.text.element(elem, this.frame.memories[memory], index);
            this.text.store(elem.scalar().constant(0), sum);
        });
    }

    /// A sum that is not zero passed a bounds check, so its element exists.
    pub(super) fn flush_tallies(&mut self) {
        self.each_tally(|this, elem, index, memory| {
            let sum = this.text.element(elem, this.frame.memories[memory], index);
            let sum = this.text.load(elem.scalar(), sum);
            let matters = this.text.compare("ne", sum, sum.like(0));
            this.when(matters, |this| {
                let address = this
                    .text
                    .element(elem, this.frame.buffers[memory][0], index);
                this.text.define(
                    sum.ty,
                    format_args!("atomicrmw add {address}, {sum} monotonic"),
                );
            });
        });
    }

    pub(super) fn print(&mut self, format: FormatId, args: &[Value]) {
        let widen = |&arg: &Value| {
            let value = self.compact(arg);
            let bits = self.bits_of(value);
            self.text.resize(bits, I64, false)
        };
        let inputs: Vec<Reg> = args.iter().map(widen).collect();
        // Not in `spare`, which no other pointer may reach while the kernel runs.
        let list = self.text.array_cell(I64, args.len());
        self.each_lane(&inputs, None, false, |this, values| {
            for (nth, &value) in values.iter().enumerate() {
                let address = this.text.element(I64, list, int64(nth as u64));
                this.text.store(value, address);
            }
            let (print, formats) = (this.frame.print.bare(), this.frame.formats);
            this.text.line(format_args!(
                "call void {print}({formats}, i64 {}, {list}, i64 {})",
                format.index(),
                values.len()
            ));
            FALSE
        });
    }
}
