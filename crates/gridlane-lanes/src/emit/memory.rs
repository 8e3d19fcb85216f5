//! Loads and stores: one scalar, one vector or a gather, by the shape of the index.

use gridlane_ir::{Memory, Value};

use super::Emitter;
use super::scattered::Indexed;
use super::values::Form;
use crate::plan::Place;
use crate::vector::Elem::{I32, I64};
use crate::vector::{Binary, Elem, FALSE, Op, Reg, Type, Unary, int64};

/// The widest stride at which loading everything and dropping most of it beats a gather.
const WIDEST_SHUFFLED: i64 = 4;

/// Where the lanes of an access go.
#[derive(Clone, Copy)]
enum Address {
    /// Lane 0's address, and the elements from one lane to the next.
    Line(Reg, i64),
    /// The same, with a stride that is known only at run time.
    Slope(Reg, Reg),
    /// A line's address, and the bits by which each lane's place in it differs from its number.
    Crossed(Reg, Reg),
    Scattered(Indexed),
}

impl Emitter<'_> {
    /// Whether only this thread can see the memory, and it has room for a whole plane around any
    /// element. Blending there is faster than masked instructions, unless masks have registers.
    fn blends(&self, memory: Memory) -> bool {
        let private = !matches!(self.places[memory.index()], Place::Buffer | Place::Table);
        private && !self.machine.mask_registers
    }

    /// The lanes of an index, in 32 bits if that is enough for those that are in range.
    pub(super) fn index_lanes(&mut self, memory: Memory, index: Value) -> Reg {
        let lanes = self.lanes_off_line(index);
        let small = self.places[memory.index()] != Place::Buffer
            || self.facts.range(index).hi <= u32::MAX.into();
        self.code
            .resize(lanes, if small { I32 } else { I64 }, false)
    }

    /// Writes `access` for each way that the lanes may lie, and merges what it gives.
    fn addressed(
        &mut self,
        memory: Memory,
        index: Value,
        elem: Elem,
        access: impl Fn(&mut Self, Address) -> Reg,
    ) -> Reg {
        let (mut start, width) = (self.frame.memories[memory.index()], self.facts.layout.width);
        let mut stride = self.facts.shape(index).stride();
        let mut scale = 1;
        if let Place::Local {
            len, each_plane, ..
        } = self.places[memory.index()]
        {
            let plane = if each_plane {
                self.plane.index
            } else {
                int64(0)
            };
            let before = self
                .code
                .op_const(Binary::Mul, plane, u64::from(len) * u64::from(width));
            start = self.code.element(elem, start, before);
            (stride, scale) = (
                stride.filter(|&stride| stride == 0).map(|_| 1),
                width.into(),
            );
        }
        let own = matches!(self.places[memory.index()], Place::Local { .. });
        let rare = stride.is_some() && !self.facts.is_scaled(index);
        let scattered = |this: &mut Self| {
            if !own && let Some(slope) = this.slope(index) {
                let first = this.base(index);
                let first = this.code.element(elem, start, first);
                return access(this, Address::Slope(first, slope));
            }
            if !own && let Some(bits) = this.crossing(index) {
                let first = this.base(index);
                let least = this.code.op(Binary::Sub, first, bits);
                let least = this.code.element(elem, start, least);
                return access(this, Address::Crossed(least, bits));
            }
            let lanes = this.index_lanes(memory, index);
            let mut lanes = this.code.op_const(Binary::Mul, lanes, scale);
            if own {
                lanes = this.code.op(Binary::Add, lanes, lanes.ty.ramp(1));
            }
            access(
                this,
                Address::Scattered(Indexed {
                    start,
                    indices: lanes,
                    rare,
                }),
            )
        };
        let Some(stride) = stride else {
            return scattered(self);
        };
        let line = |this: &mut Self| {
            let base = this.base(index);
            let first = this.code.op_const(Binary::Mul, base, scale);
            let address = this.code.element(elem, start, first);
            access(this, Address::Line(address, stride))
        };
        let holds = self.get(index, Form::Holds);
        self.either(holds, line, scattered)
    }

    fn reverse(&mut self, lanes: Reg) -> Reg {
        self.code.shuffle(lanes, lanes, (0..lanes.ty.lanes).rev())
    }

    /// The lowest address and the mask, in memory's order, of a line with a stride of 1 or -1.
    fn ascending(&mut self, elem: Elem, first: Reg, stride: i64) -> (Reg, Option<Reg>) {
        if stride == 1 {
            return (first, self.mask);
        }
        let lowest =
            self.code
                .element(elem, first, int64((1 - i64::from(self.plane.width)) as u64));
        (lowest, self.mask.map(|mask| self.reverse(mask)))
    }

    pub(super) fn load(&mut self, result: Value, memory: Memory, index: Value) {
        let (ty, form) = (self.kernel.ty(result), self.form_of(result));
        let stored = Elem::of(ty)
            .in_memory()
            .times(self.type_of(result, form).lanes);
        let open = self.window_for(memory, index, ty.bytes());
        let mut value = self.addressed(memory, index, stored.elem, |this, address| {
            let direct = |this: &mut Self| this.read(memory, stored, address);
            match (open, address) {
                (None, _) | (_, Address::Line(_, -1..=1)) => direct(this),
                (Some(open), _) => this.read_through(open, stored, direct),
            }
        });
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

    fn read(&mut self, memory: Memory, ty: Type, address: Address) -> Reg {
        match address {
            Address::Line(first, _) if ty.lanes == 0 => self.code.load(ty, first),
            Address::Line(first, 0) => {
                let one = self.code.load(ty.elem.scalar(), first);
                self.spread(one, 0)
            }
            Address::Line(first, stride @ (1 | -1)) => {
                let lanes = match self.ascending(ty.elem, first, stride) {
                    (address, Some(mask)) if !self.blends(memory) => {
                        let is_constant = !self.kernel[memory].access.writes;
                        self.code.define(
                            ty,
                            Op::MaskedLoad {
                                address,
                                mask,
                                is_constant,
                            },
                        )
                    }
                    (lowest, _) => self.code.load(ty, lowest),
                };
                if stride == 1 {
                    lanes
                } else {
                    self.reverse(lanes)
                }
            }
            Address::Line(first, stride @ 2..=WIDEST_SHUFFLED)
                if self.mask.is_none() && ty.lanes > 1 =>
            {
                // Two halves that meet in the middle, so that nothing past the last lane is read.
                let (half, stride) = (ty.lanes / 2, stride as u32);
                let second =
                    self.code
                        .element(ty.elem, first, int64(((half - 1) * stride + 1).into()));
                let [low, high] =
                    [first, second].map(|at| self.code.load(ty.elem.times(half * stride), at));
                let pick = |lane: u32| lane * stride + if lane < half { 0 } else { stride - 1 };
                self.code.shuffle(low, high, (0..ty.lanes).map(pick))
            }
            Address::Line(first, stride) => {
                self.read(memory, ty, Address::Slope(first, int64(stride as u64)))
            }
            Address::Slope(first, slope) if self.spend_on_lanes() => {
                self.load_each(ty, |this, lane| this.step(ty.elem, first, slope, lane))
            }
            Address::Slope(first, slope) => {
                let indexed = self.along(first, slope);
                self.gather(memory, ty, indexed)
            }
            Address::Crossed(least, bits) => self.aside(|this| {
                this.cross_mask(bits);
                let line = this.read(memory, ty, Address::Line(least, 1));
                this.code.butterfly(line, bits)
            }),
            Address::Scattered(indexed) => self.gather(memory, ty, indexed),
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

    /// Stores each lane's `values` side by side, starting at its `lowest` index.
    pub(super) fn store_interleaved(&mut self, memory: Memory, lowest: Value, values: &[Value]) {
        let (width, count) = (self.plane.width, values.len() as u32);
        let mut parts: Vec<Reg> = values.iter().map(|&value| self.lanes(value)).collect();
        parts.resize(values.len().next_power_of_two(), parts[0]);
        while parts.len() > 1 {
            let join = |pair: &[Reg]| self.code.shuffle(pair[0], pair[1], 0..2 * pair[0].ty.lanes);
            parts = parts.chunks(2).map(join).collect();
        }
        let picks = (0..width * count).map(|at| at % count * width + at / count);
        let interleaved = self.code.shuffle(parts[0], parts[0], picks);
        let (interleaved, lowest) = (self.stored(interleaved), self.base(lowest));
        let first = self.code.element(
            interleaved.ty.elem,
            self.frame.memories[memory.index()],
            lowest,
        );
        self.aside(|this| {
            let each = (0..width * count).map(|at| at / count);
            this.mask = this.mask.map(|mask| this.code.shuffle(mask, mask, each));
            this.write(interleaved, Address::Line(first, 1), false);
        });
    }

    /// `value` may be a scalar only if the lanes share one address.
    pub(super) fn store_register(&mut self, memory: Memory, index: Value, value: Reg) {
        let (value, blends) = (self.stored(value), self.blends(memory));
        self.addressed(memory, index, value.ty.elem, |this, address| {
            this.write(value, address, blends);
            FALSE
        });
    }

    fn write(&mut self, value: Reg, address: Address, blends: bool) {
        let ty = value.ty;
        match address {
            Address::Line(first, _) if ty.lanes == 0 => self.code.store(value, first),
            Address::Line(first, 0) => {
                let bits = self.code.mask_bits(self.active());
                let zeros = self.code.apply(Unary::LeadingZeros, bits);
                let lane = self.code.op(Binary::Sub, int64(63), zeros);
                let last = self.code.extract(value, lane);
                self.code.store(last, first);
            }
            Address::Line(first, stride @ (1 | -1)) => {
                let value = if stride == 1 {
                    value
                } else {
                    self.reverse(value)
                };
                match self.ascending(ty.elem, first, stride) {
                    (lowest, None) => self.code.store(value, lowest),
                    (address, Some(mask)) => self.code.effect(match blends {
                        true => Op::BlendedStore {
                            address,
                            value,
                            mask,
                        },
                        false => Op::MaskedStore {
                            address,
                            value,
                            mask,
                        },
                    }),
                }
            }
            Address::Line(first, stride) => {
                self.write(value, Address::Slope(first, int64(stride as u64)), blends);
            }
            Address::Slope(first, slope) if self.spend_on_lanes() => {
                for lane in 0..ty.lanes {
                    let element = self.code.extract(value, int64(lane.into()));
                    let address = self.step(ty.elem, first, slope, lane);
                    self.code.store(element, address);
                }
            }
            Address::Slope(first, slope) => {
                let indexed = self.along(first, slope);
                self.scatter(value, indexed);
            }
            Address::Crossed(least, bits) => self.aside(|this| {
                this.cross_mask(bits);
                let line = this.code.butterfly(value, bits);
                this.write(line, Address::Line(least, 1), blends);
            }),
            Address::Scattered(indexed) => self.scatter(value, indexed),
        }
    }

    /// Loads the lanes at `index`, whatever its shape.
    pub(super) fn load_register(&mut self, memory: Memory, index: Value, elem: Elem) -> Reg {
        let ty = elem.times(self.plane.width);
        self.addressed(memory, index, elem, |this, address| {
            this.read(memory, ty, address)
        })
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
