//! Loads and stores. Those of one line are written here, and the others where their [`Address`] leads.

use gridlane_ir::{Inst, Memory, Op as IrOp, Value};
use smallvec::smallvec;

use super::Emitter;
use super::address::Address;
use super::control::Regs;
use super::values::Form;
use crate::Choice;
use crate::plan::{Group, MOST_WIDENED, Place, Record, Span};
use crate::vector::{Binary, Compare, Convert, Elem, FALSE, Op, Reg, TRUE, Type, Unary, int64};

impl<'a> Emitter<'a> {
    fn reverse(&mut self, lanes: Reg) -> Reg {
        self.code.shuffle(lanes, lanes, (0..lanes.ty.lanes).rev())
    }

    /// The lowest address and the mask, in memory's order, of a line with a stride of 1 or -1.
    fn ascending(&mut self, elem: Elem, first: Reg, stride: i64) -> (Reg, Option<Reg>) {
        if stride == 1 {
            return (first, self.mask);
        }
        let before = int64((1 - i64::from(self.plane.width)) as u64);
        let lowest = self.code.element(elem, first, before);
        (lowest, self.mask.map(|mask| self.reverse(mask)))
    }

    pub(super) fn load(&mut self, result: Value, memory: Memory, index: Value) {
        let stored = self.stored_type(result, self.form_of(result));
        let record = Record::single(index, stored.elem.bytes(), false);
        let open = self.window_for(memory, index, record.unit);
        let loaded = self.addressed(memory, &record, |this, address| {
            let is_line = matches!(address, Address::Line(..));
            let direct = |this: &mut Self| this.read(memory, &record, &[stored], address)[0];
            smallvec![match open.filter(|_| !is_line) {
                Some(open) => this.read_through(open, stored, direct),
                None => direct(this),
            }]
        });
        self.bind_loaded(result, memory, loaded[0]);
    }

    fn stored_type(&self, value: Value, form: Form) -> Type {
        let ty = self.type_of(value, form);
        ty.elem.in_memory().times(ty.lanes)
    }

    /// `loaded` may be wider than the result, with anything in its other bits.
    fn bind_loaded(&mut self, result: Value, memory: Memory, loaded: Reg) {
        let (ty, form) = (self.kernel.ty(result), self.form_of(result));
        let mut value = self.code.fit(loaded, Elem::of(ty).in_memory());
        if ty.is_int()
            && self.places[memory.index()] == Place::Buffer
            && self.kernel[memory].access.writes
        {
            // It may have been raced, and may become an index: every use must see the same bits.
            value = self.code.apply(Unary::Freeze, value);
        }
        let value = self.loaded(ty, value);
        self.bind(result, form, value);
    }

    /// The accesses of a group: together, unless its memory is too long for that to be right.
    pub(super) fn group(&mut self, group: &Group<'a>) {
        let (memory, record) = (group.memory, &group.record);
        let mut is_short = TRUE;
        if group.is_widened {
            let len = self.length(memory, 1);
            is_short = (self.code).compare(Compare::ULt, len, int64((1 << 32) - 4 * MOST_WIDENED));
        }
        if record.is_store {
            let together = |this: &mut Self| {
                let stored = |member: &&Inst| {
                    let lanes = this.lanes(member.op.operands()[1]);
                    this.stored(lanes)
                };
                let values: Regs = group.members.iter().map(stored).collect();
                this.write_record(memory, record, &values);
                FALSE
            };
            let apart = |this: &mut Self| {
                group
                    .members
                    .iter()
                    .for_each(|member| this.rare_store(member));
                FALSE
            };
            self.either(is_short, together, apart);
            return;
        }
        let results = || group.members.iter().map(|member| member.results[0]);
        let types: Vec<Type> = results()
            .map(|it| self.stored_type(it, Form::Lanes))
            .collect();
        let together = |this: &mut Self| {
            this.addressed(memory, record, |this, at| {
                this.read(memory, record, &types, at)
            })
        };
        let apart = |this: &mut Self| {
            let members = group.members.iter().zip(&types);
            members
                .map(|(member, &ty)| this.rare_load(member, ty))
                .collect()
        };
        let loaded = self.either_of(is_short, together, apart);
        for (result, loaded) in results().zip(loaded) {
            self.bind_loaded(result, memory, loaded);
        }
    }

    fn rare_load(&mut self, inst: &Inst, ty: Type) -> Reg {
        let IrOp::Load { memory, index } = inst.op else {
            unreachable!("a group has loads or stores")
        };
        let (start, indices) = (
            self.frame.memories[memory.index()],
            self.lanes_off_line(index, Elem::I64),
        );
        self.each_lane(&[indices], Some(ty.elem), false, |this, index| {
            let address = this.code.element(ty.elem, start, index[0]);
            this.code.load(ty.elem.scalar(), address)
        })
    }

    fn rare_store(&mut self, inst: &Inst) {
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

    /// A register for each field, with the field in its low bits.
    fn read(&mut self, memory: Memory, record: &Record, types: &[Type], at: Address) -> Regs {
        let ty = types[0];
        let words = match at {
            Address::Line(first, stride) => {
                return smallvec![self.read_line(memory, ty, first, stride)];
            }
            Address::Crossed(least, bits) => {
                return self.aside(|this| {
                    this.cross_mask(bits);
                    this.mask = this.mask.filter(|_| !this.has_margin(memory, record));
                    let line = this.read_line(memory, ty, least, 1);
                    smallvec![this.code.butterfly(line, bits)]
                });
            }
            Address::Runs(firsts, stride) => {
                let runs = self.each_run(firsts.len(), &[], |this, nth, _| {
                    let types =
                        Vec::from_iter(types.iter().map(|ty| ty.elem.times(this.plane.width)));
                    let at = this.in_run(record, firsts[nth], stride);
                    this.read(memory, record, &types, at)
                });
                let field = |nth: usize| {
                    // The budget for long code may have run out between two runs.
                    let elem = runs[0][nth].ty.elem;
                    let parts =
                        Vec::from_iter(runs.iter().map(|run| self.code.fit(run[nth], elem)));
                    self.code.join(&parts)
                };
                return (0..types.len()).map(field).collect();
            }
            Address::Near(first, offsets, bounds) => {
                return smallvec![self.read_near(ty.elem, first, offsets, &bounds)];
            }
            Address::Known(first, offsets) => match record.shuffled(self.machine, &offsets) {
                Some(spans) => self.read_shuffled(first, &offsets, &spans),
                None => {
                    let at = self.listed(first, &offsets);
                    self.read_scattered(memory, record, at)
                }
            },
            Address::Scattered(at) => self.read_scattered(memory, record, at),
        };
        let field = |(&field, ty): (_, &Type)| {
            let holder = words.iter().find(|(span, _)| span.covers(field));
            let (span, word) = *holder.expect("the words cover the fields");
            let bits = u64::from(field.start.abs_diff(span.start)) * 8;
            let word = self.code.op_const(Binary::UShr, word, bits);
            if ty.elem.is_float() {
                self.code.fit(word, ty.elem)
            } else {
                word
            }
        };
        record.fields.iter().zip(types).map(field).collect()
    }

    fn in_run(&self, record: &Record, first: Reg, stride: i64) -> Address {
        match stride {
            -1..=1 if record.fields.len() == 1 && !record.is_store => Address::Line(first, stride),
            _ => Address::Known(first, record.strided(stride, self.plane.width)),
        }
    }

    fn read_line(&mut self, memory: Memory, ty: Type, first: Reg, stride: i64) -> Reg {
        if ty.lanes == 0 {
            return self.code.load(ty, first);
        } else if stride == 0 {
            let one = self.code.load(ty.elem.scalar(), first);
            return self.spread(one, 0);
        }
        let is_local = matches!(self.places[memory.index()], Place::Local { .. });
        let lanes = match self.ascending(ty.elem, first, stride) {
            (address, Some(mask)) if !is_local => {
                let is_constant = !self.kernel[memory].access.writes;
                let load = Op::MaskedLoad {
                    address,
                    mask,
                    is_constant,
                };
                self.code.define(ty, load)
            }
            (lowest, _) => self.code.load(ty, lowest),
        };
        if stride == 1 {
            lanes
        } else {
            self.reverse(lanes)
        }
    }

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

    fn write_record(&mut self, memory: Memory, record: &Record, values: &[Reg]) {
        self.addressed(memory, record, |this, at| {
            this.write(memory, record, values, at);
            Regs::new()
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

    /// Loads the lanes at `index`, whatever its shape.
    pub(super) fn load_register(&mut self, memory: Memory, index: Value, elem: Elem) -> Reg {
        let (ty, record) = (
            elem.times(self.plane.width),
            Record::single(index, elem.bytes(), false),
        );
        let loaded = self.addressed(memory, &record, |this, at| {
            this.read(memory, &record, &[ty], at)
        });
        self.code.fit(loaded[0], elem)
    }

    pub(super) fn cube_load(&mut self, result: Value, memory: Memory, index: Value) {
        let (ty, index) = (self.kernel.ty(result), self.for_the_cube(index));
        let elem = Elem::of(ty).in_memory();
        let address = self
            .code
            .element(elem, self.frame.memories[memory.index()], index);
        let stored = match self.places[memory.index()] {
            Place::Buffer if self.kernel[memory].access.atomic => {
                self.load_atomically(elem, address)
            }
            _ => self.code.load(elem.scalar(), address),
        };
        let stored = self.code.apply(Unary::Freeze, stored);
        let value = self.loaded(ty, stored);
        self.bind(result, Form::Base, value);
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
