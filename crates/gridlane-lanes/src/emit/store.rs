//! Stores. Lines are written here, and the rest where their [`Address`] leads.

use gridlane_ir::{Inst, Memory, Op as IrOp, Value};

use super::Emitter;
use super::address::Address;
use super::control::Regs;
use crate::Choice;
use crate::plan::{Place, Record, Span};
use crate::vector::{Binary, Convert, Elem, FALSE, Op, Reg, TRUE};

impl Emitter<'_> {
    pub(super) fn store(&mut self, memory: Memory, index: Value, value: Value) {
        let own = matches!(self.places[memory.index()], Place::Local { .. });
        let value = if self.is_uniform(index) && !own {
            self.compact(value)
        } else {
            self.lanes(value)
        };
        self.store_register(memory, index, value);
    }

    /// `value` may be a scalar only if the lanes share one address.
    pub(super) fn store_register(&mut self, memory: Memory, index: Value, value: Reg) {
        let value = self.stored(value);
        let record = Record::single(index, value.ty.elem.bytes(), true);
        self.write_record(memory, &record, &[value]);
    }

    pub(super) fn write_record(&mut self, memory: Memory, record: &Record, values: &[Reg]) {
        self.addressed(memory, record, |this, at| {
            this.write(memory, record, values, at);
            Regs::new()
        });
    }

    pub(super) fn rare_store(&mut self, inst: &Inst) {
        let IrOp::Store {
            memory,
            index,
            value,
        } = inst.op
        else {
            unreachable!("a group has loads or stores")
        };
        let (start, indices) = (
            self.frame.memories[memory.index()],
            self.lanes_off_line(index, Elem::I64),
        );
        let values = self.lanes(value);
        self.each_lane(&[indices, values], None, false, |this, lane| {
            let address = this.code.element(values.ty.elem, start, lane[0]);
            this.code.store(lane[1], address);
            FALSE
        });
    }

    fn write(&mut self, memory: Memory, record: &Record, values: &[Reg], at: Address) {
        let is_buffer = self.places[memory.index()] == Place::Buffer;
        if is_buffer
            && self.mask.is_some()
            && !matches!(at, Address::Line(..) | Address::Scattered(_))
        {
            self.remark(Choice::MaskedStore);
        }
        match at {
            Address::Line(first, stride) => {
                self.write_line(memory, record, values[0], first, stride);
            }
            Address::Crossed(least, bits) => self.aside(|this| {
                this.cross_mask(bits);
                let line = this.code.butterfly(values[0], bits);
                let blends = this.blends(memory, record);
                this.write_under(this.mask, line, least, blends);
            }),
            Address::Known(first, offsets) => {
                let blends = self.blends(memory, record);
                if !self.write_shuffled(record, values, first, &offsets, blends) {
                    let at = self.listed(first, &offsets);
                    self.write_scattered(record, values, at);
                }
            }
            Address::Runs(firsts, stride) => {
                self.each_run(firsts.len(), values, |this, nth, values| {
                    match (stride, values) {
                        (1, &[line]) => this.write_under(this.mask, line, firsts[nth], false),
                        _ => this.write(
                            memory,
                            record,
                            values,
                            this.in_run(record, firsts[nth], stride),
                        ),
                    }
                });
            }
            Address::Scattered(at) => self.write_scattered(record, values, at),
            Address::Near(..) => unreachable!("only loads pick their lanes"),
        }
    }

    /// Whether to store a whole plane and leave the inactive lanes as they were, which is faster than
    /// a masked store unless masks have registers.
    fn blends(&self, memory: Memory, record: &Record) -> bool {
        !self.machine.mask_registers && self.has_margin(memory, record)
    }

    /// The bit that a launch clears if each lane's element of this buffer is that lane's alone to write.
    pub(super) fn sharing_bit(&self, memory: Memory) -> Option<u32> {
        // A lane with no unit would have the index of some other unit.
        let layout = self.facts.layout;
        (self.prover.sharing_bit(memory)).filter(|_| layout.row_len.is_multiple_of(layout.width))
    }

    fn write_line(&mut self, memory: Memory, record: &Record, value: Reg, first: Reg, stride: i64) {
        if value.ty.lanes == 0 {
            return self.code.store(value, first);
        } else if stride == 0 {
            let last = self.last_lane(self.active());
            let last = self.code.extract(value, last);
            return self.code.store(last, first);
        }
        let value = if stride == 1 {
            value
        } else {
            self.reverse(value)
        };
        let (address, mask) = self.ascending(value.ty.elem, first, stride);
        let blends = self.blends(memory, record);
        let is_private = self.places[memory.index()] != Place::Buffer;
        let is_owned = match mask {
            Some(_) if blends || self.machine.mask_registers => None,
            Some(_) if is_private => Some(TRUE),
            Some(_) => self.sharing_bit(memory).map(|bit| self.is_proved(bit)),
            None => None,
        };
        if mask.is_some() && !is_private {
            self.remark(is_owned.map_or(Choice::MaskedStore, |_| Choice::BlendedStore));
        }
        let Some(is_owned) = is_owned else {
            return self.write_under(mask, value, address, blends);
        };
        let inside = self.is_inside(memory, record, self.reach(record.index));
        let may_blend = self.code.op(Binary::And, is_owned, inside);
        let write = |blends| {
            move |this: &mut Self| {
                this.write_under(mask, value, address, blends);
                FALSE
            }
        };
        self.either(may_blend, write(true), write(false));
    }

    /// Stores neighbouring elements.
    pub(super) fn write_under(
        &mut self,
        mask: Option<Reg>,
        value: Reg,
        address: Reg,
        blends: bool,
    ) {
        let is_slow = !blends && !self.machine.mask_registers && value.ty.lanes <= 64;
        if let Some(mask) = mask.filter(|_| is_slow && self.copy_budget == 0) {
            // There is no copy of this code for when all lanes are active, which they mostly are.
            let all = self.code.all(mask);
            let write = |mask| {
                move |this: &mut Self| {
                    this.write_masked(mask, value, address, false);
                    FALSE
                }
            };
            self.either(all, write(None), write(Some(mask)));
        } else {
            self.write_masked(mask, value, address, blends);
        }
    }

    fn write_masked(&mut self, mask: Option<Reg>, value: Reg, address: Reg, blends: bool) {
        let (Some(mask), elem) = (mask, value.ty.elem) else {
            return self.code.store(value, address);
        };
        if blends {
            self.code.effect(Op::BlendedStore {
                address,
                value,
                mask,
            });
        } else if self.machine.masks(elem.bytes()) {
            self.code.effect(Op::MaskedStore {
                address,
                value,
                mask,
            });
        } else {
            let lanes = Elem::I64.times(value.ty.lanes).ramp(1);
            self.aside(|this| {
                this.mask = Some(mask);
                this.each_lane(&[lanes, value], None, false, |this, lane| {
                    let address = this.code.element(elem, address, lane[0]);
                    this.code.store(lane[1], address);
                    FALSE
                });
            });
        }
    }

    /// The values of some fields, as one integer for each of these spans.
    pub(super) fn pack(&mut self, record: &Record, values: &[Reg], spans: &[Span]) -> Regs {
        let word = |span: &Span| {
            let elem = Elem::int(span.bytes * 8);
            let inside =
                (record.fields.iter().zip(values)).filter(|(field, _)| span.covers(**field));
            inside.fold(
                elem.times(self.plane.width).constant(0),
                |word, (field, &value)| {
                    let bits =
                        self.code
                            .convert(Convert::Bitcast, value, Elem::int(field.bytes * 8));
                    let wide = self.code.resize(bits, elem, false);
                    let before = u64::from(field.start.abs_diff(span.start)) * 8;
                    let moved = self.code.op_const(Binary::Shl, wide, before);
                    self.code.op(Binary::Or, word, moved)
                },
            )
        };
        spans.iter().map(word).collect()
    }
}
