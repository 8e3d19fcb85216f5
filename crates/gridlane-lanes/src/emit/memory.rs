//! Loads, and groups of accesses. Lines are read here, and the rest where their [`Address`] leads.

use gridlane_ir::{Inst, Memory, Op as IrOp, Value};
use smallvec::smallvec;

use super::Emitter;
use super::address::Address;
use super::control::Regs;
use super::values::Form;
use crate::plan::{Group, MOST_WIDENED, Place, Record};
use crate::vector::{Binary, Compare, Elem, FALSE, Op, Reg, TRUE, Type, Unary, int64};

impl<'a> Emitter<'a> {
    pub(super) fn reverse(&mut self, lanes: Reg) -> Reg {
        self.code.shuffle(lanes, lanes, (0..lanes.ty.lanes).rev())
    }

    /// The lowest address and the mask, in memory's order, of a line with a stride of 1 or -1.
    pub(super) fn ascending(&mut self, elem: Elem, first: Reg, stride: i64) -> (Reg, Option<Reg>) {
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

    pub(super) fn in_run(&self, record: &Record, first: Reg, stride: i64) -> Address {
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
}
