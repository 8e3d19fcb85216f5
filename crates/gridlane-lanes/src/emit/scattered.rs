//! Accesses in which each lane has an address of its own.

use gridlane_ir::Memory;
use smallvec::SmallVec;

use super::Emitter;
use super::address::Indexed;
use super::control::Regs;
use crate::Choice;
use crate::plan::{Piece, Place, ROW_BYTES, Record, Span};
use crate::vector::Elem::{I8, I32, I64};
use crate::vector::{Binary, Code, Convert, Elem, FALSE, Op, Reg, Unary, int64};

/// Integers that were loaded, and the bytes that each has in its low bits.
pub(super) type Words = SmallVec<[(Span, Reg); 4]>;

impl Code {
    /// Turns the `k` words of each lane's row into `k` vectors of one word a lane, and back. Vector `j`
    /// holds the rows of lanes `j`, `j + k` and so on, so no shuffle leaves its 16 bytes.
    pub(super) fn transpose(&mut self, vectors: &[Reg]) -> Regs {
        let (count, lanes) = (vectors.len() as u32, vectors[0].ty.lanes);
        let mut vectors = Regs::from_slice(vectors);
        for _ in 0..count.ilog2() {
            let zipped = |nth: u32| {
                let [a, b] = [0, count / 2].map(|skip| vectors[(nth / 2 + skip) as usize]);
                let pick = |at: u32| at / count * count + (nth % 2 * count + at % count) / 2;
                self.shuffle(a, b, (0..lanes).map(|at| pick(at) + at % 2 * lanes))
            };
            vectors = (0..count).map(zipped).collect();
        }
        vectors
    }
}

impl Emitter<'_> {
    /// Whether to write so many accesses out for each lane, which is fast to run and slow to compile.
    fn spend_on_lanes(&mut self, at: Indexed, accesses: u32) -> bool {
        let left = self.lane_budget.checked_sub(accesses * self.plane.width);
        let left = left.filter(|_| !at.is_rare);
        self.lane_budget = left.unwrap_or(self.lane_budget);
        left.is_some()
    }

    fn pieces(&mut self, record: &Record, at: Indexed) -> SmallVec<[Piece; 4]> {
        let pieces = record.pieces(self.plane.width >= 4);
        let rows = pieces
            .iter()
            .filter(|it| it.span.bytes == ROW_BYTES)
            .count();
        if rows == 0 || self.spend_on_lanes(at, rows as u32) {
            pieces
        } else {
            record.pieces(false)
        }
    }

    /// Gives the inactive lanes the value of the last active one. If they do just what it does, none
    /// needs a branch.
    fn mirror(&mut self, lanes: Reg) -> Reg {
        let Some(mask) = self.mask else {
            return lanes;
        };
        let (last, spilled) = (self.last_lane(mask), self.spill(lanes));
        let active = self.unspill(lanes.ty.elem, spilled, last);
        let active = self.spread(active, 0);
        self.code.select(mask, lanes, active)
    }

    fn address_at(&mut self, at: Indexed, index: Reg) -> Reg {
        let index = self.code.resize(index, I64, at.is_signed);
        let offset = self.code.op_const(Binary::Mul, index, at.scale);
        self.code.element(I8, at.start, offset)
    }

    /// The address of each lane. Those of inactive lanes are [mirrored](Self::mirror).
    fn addresses(&mut self, at: Indexed) -> Vec<Reg> {
        let indices = self.mirror(at.indices);
        let slope = at.slope.filter(|_| self.mask.is_none());
        let are_constant = at.are_constant && self.mask.is_none();
        let spilled = (slope.is_none() && !are_constant).then(|| self.spill(indices));
        let width = self.plane.width;
        let address = |lane: u32| {
            let index = match (slope, spilled) {
                (Some(slope), _) => self.code.op_const(Binary::Mul, slope, lane.into()),
                (_, Some(spilled)) => self.unspill(indices.ty.elem, spilled, int64(lane.into())),
                _ => self.code.extract(indices, int64(lane.into())),
            };
            self.address_at(at, index)
        };
        (0..width).map(address).collect()
    }

    /// The start, and signed indices in steps of one element, as the processor's own gathers take them.
    fn in_steps(&mut self, at: Indexed, offset: i32) -> (Reg, Reg, Elem) {
        let step = 1 << at.scale.trailing_zeros().min(3);
        let (factor, mut indices) = (at.scale / step, at.indices);
        let mut offset = i64::from(offset);
        if factor > 1 && at.most.saturating_mul(factor) >= 1 << 31 {
            indices = self.code.resize(indices, I64, at.is_signed);
        } else if !at.is_signed {
            // Unsigned ones count from their middle.
            indices = self.code.op_const(Binary::Xor, indices, 1 << 31);
            offset += (step as i64) << 31;
        }
        let indices = self.code.op_const(Binary::Mul, indices, factor);
        (
            self.code.past(at.start, offset),
            indices,
            Elem::int(step as u32 * 8),
        )
    }

    pub(super) fn read_scattered(&mut self, memory: Memory, record: &Record, at: Indexed) -> Words {
        let (mut words, mut addresses) = (Words::new(), None);
        for Piece { span, word } in self.pieces(record, at) {
            let (count, elem) = (span.bytes / word, Elem::int(word * 8));
            let parts: Regs = if span.bytes == ROW_BYTES {
                self.remark(Choice::RowLoad);
                let addresses = addresses.get_or_insert_with(|| self.addresses(at));
                self.read_rows(elem, addresses, span.start)
            } else {
                let whole = self.gather(memory, at, span, &mut addresses);
                let lanes = self.plane.width;
                match count {
                    1 => Regs::from_slice(&[whole]),
                    _ => {
                        let pairs = self.code.recast(whole, elem);
                        let half = |nth| {
                            (self.code).shuffle(pairs, pairs, (0..lanes).map(|it| 2 * it + nth))
                        };
                        (0..count).map(half).collect()
                    }
                }
            };
            let starts = (span.start..).step_by(word as usize);
            words.extend(starts.map(|start| Span { start, bytes: word }).zip(parts));
        }
        words
    }

    /// The words of the row that starts so many bytes after each address.
    pub(super) fn read_rows(&mut self, elem: Elem, addresses: &[Reg], offset: i32) -> Regs {
        let count = ROW_BYTES / elem.bytes();
        let vector = |nth: u32| {
            let row = |&address: &Reg| {
                let address = self.code.past(address, offset.into());
                self.code.load(elem.times(count), address)
            };
            let lanes = addresses.iter().skip(nth as usize).step_by(count as usize);
            let rows: Vec<Reg> = lanes.map(row).collect();
            self.code.join(&rows)
        };
        let vectors: Regs = (0..count).map(vector).collect();
        self.code.transpose(&vectors)
    }

    /// `addresses` are those of the lanes, once they have been worked out.
    fn gather(
        &mut self,
        memory: Memory,
        at: Indexed,
        span: Span,
        addresses: &mut Option<Vec<Reg>>,
    ) -> Reg {
        let (ty, gathers) = (
            Elem::int(span.bytes * 8).times(self.plane.width),
            self.machine.gathers,
        );
        if !at.is_rare {
            self.remark(Choice::Gather);
        }
        let is_cheap = at.slope.is_some() && self.mask.is_none();
        if (!gathers || is_cheap || ty.lanes < 4) && self.spend_on_lanes(at, 1) {
            let addresses = addresses.get_or_insert_with(|| self.addresses(at));
            return (addresses.iter().zip(0..)).fold(ty.constant(0), |lanes, (&address, lane)| {
                let address = self.code.past(address, span.start.into());
                let element = self.code.load(ty.elem.scalar(), address);
                self.code.insert(lanes, element, int64(lane))
            });
        } else if !gathers {
            return self.each_lane(&[at.indices], Some(ty.elem), false, |this, index| {
                let address = this.address_at(at, index[0]);
                let address = this.code.past(address, span.start.into());
                this.code.load(ty.elem.scalar(), address)
            });
        }
        let (mut address, mut indices, mut step) = self.in_steps(at, span.start);
        let mut shifts = None;
        if span.bytes < 4 {
            self.remark(Choice::WordGather);
            // Other memories have some bytes to spare at their ends.
            if self.places[memory.index()] == Place::Buffer {
                let (start, words, bits) = self.aligned_words(at, span.start);
                (address, indices, step, shifts) = (start, words, I32, Some(bits));
            }
        }
        let gather = Op::Gather {
            address,
            indices,
            step,
            mask: self.active(),
            is_constant: !self.kernel[memory].access.writes,
        };
        let words = self
            .code
            .define(Elem::int(span.bytes.max(4) * 8).times(ty.lanes), gather);
        shifts.map_or(words, |bits| self.code.op(Binary::UShr, words, bits))
    }

    /// The aligned word that holds each lane's first byte, as a start and indices, and the bits before
    /// that byte. Such a word may stick out of the buffer, but never out of its page.
    fn aligned_words(&mut self, at: Indexed, offset: i32) -> (Reg, Reg, Reg) {
        let mut indices = at.indices;
        if at.most.saturating_mul(at.scale) >= (1 << 31) - 4 {
            indices = self.code.resize(indices, I64, at.is_signed);
        }
        let start = self.code.past(at.start, offset.into());
        let number = self.code.convert(Convert::Address, start, I64);
        let excess = self.code.op_const(Binary::And, number, 3);
        let back = self.code.op(Binary::Sub, int64(0), excess);
        let (start, excess) = (
            self.code.element(I8, start, back),
            self.code.fit(excess, indices.ty.elem),
        );
        let (bytes, excess) = (
            self.code.op_const(Binary::Mul, indices, at.scale),
            self.spread(excess, 0),
        );
        let bytes = self.code.op(Binary::Add, bytes, excess);
        let low = self.code.fit(bytes, I32);
        let within = self.code.op_const(Binary::And, low, 3);
        let bits = self.code.op_const(Binary::Shl, within, 3);
        (start, self.code.op_const(Binary::SShr, bytes, 2), bits)
    }

    pub(super) fn write_scattered(&mut self, record: &Record, values: &[Reg], at: Indexed) {
        let mut addresses = None;
        for Piece { span, word } in self.pieces(record, at) {
            if span.bytes < ROW_BYTES {
                let value = self.pack(record, values, &[span])[0];
                self.scatter(value, at, span.start, &mut addresses);
                continue;
            }
            self.remark(Choice::RowStore);
            let starts = (span.start..span.end()).step_by(word as usize);
            let spans: Vec<Span> = starts.map(|start| Span { start, bytes: word }).collect();
            let words = self.pack(record, values, &spans).into_iter();
            let words: Regs = words.map(|word| self.mirror(word)).collect();
            let (vectors, count) = (self.code.transpose(&words), spans.len());
            let addresses = addresses.get_or_insert_with(|| self.addresses(at));
            for (lane, &address) in addresses.iter().enumerate() {
                let first = lane / count * count;
                let row = self
                    .code
                    .part(vectors[lane % count], first as u32, count as u32);
                let address = self.code.past(address, span.start.into());
                self.code.store(row, address);
            }
        }
    }

    fn scatter(&mut self, value: Reg, at: Indexed, offset: i32, addresses: &mut Option<Vec<Reg>>) {
        if !at.is_rare {
            self.remark(Choice::Scatter);
        }
        let (elem, width) = (value.ty.elem, self.plane.width);
        let scatters = self.machine.mask_registers && elem.bytes() >= 4 && width >= 4;
        // With a mask, a wide plane is likely to have fewer active lanes than it takes to pay.
        let is_dense = self.mask.is_none() || width <= 16;
        if (!scatters || at.slope.is_some()) && is_dense && self.spend_on_lanes(at, 1) {
            let value = self.mirror(value);
            let addresses = addresses.get_or_insert_with(|| self.addresses(at));
            for (&address, lane) in addresses.iter().zip(0..) {
                let element = self.code.extract(value, int64(lane));
                let address = self.code.past(address, offset.into());
                self.code.store(element, address);
            }
        } else if scatters {
            let (address, indices, step) = self.in_steps(at, offset);
            let mask = self.active();
            self.code.effect(Op::Scatter {
                address,
                indices,
                step,
                value,
                mask,
            });
        } else {
            self.each_lane(&[at.indices, value], None, false, |this, lane| {
                let address = this.address_at(at, lane[0]);
                let address = this.code.past(address, offset.into());
                this.code.store(lane[1], address);
                FALSE
            });
        }
    }

    /// The number of the first lane that is true, of which there must be one.
    pub(super) fn first_lane(&mut self, mask: Reg) -> Reg {
        let bits = self.code.mask_bits(mask);
        self.code.apply(Unary::TrailingZeros, bits)
    }

    /// The same for the last.
    pub(super) fn last_lane(&mut self, mask: Reg) -> Reg {
        let bits = self.code.mask_bits(mask);
        let zeros = self.code.apply(Unary::LeadingZeros, bits);
        self.code.op(Binary::Sub, int64(63), zeros)
    }
}
