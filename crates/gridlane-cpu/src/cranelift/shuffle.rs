//! Moves between lanes.

use cranelift_codegen::ir::{InstBuilder, Value, types};
use gridlane_lanes::vector::{Binary, Elem};
use smallvec::SmallVec;

use super::function::Printer;
use super::pack::{PART_BYTES, Pack, lanes_in_part, vector_type};

impl Printer<'_> {
    /// Picks lanes of the first part, and of the second numbered after those.
    pub(super) fn pick(&mut self, parts: [Value; 2], elem: Elem, picks: &[u32]) -> Value {
        let len = elem.bytes() as usize;
        let bytes: [u8; 16] =
            std::array::from_fn(|at| (picks[at / len] as usize * len + at % len) as u8);
        let [a, b] = parts.map(|it| self.bitcast(it, types::I8X16));
        let picked = match (0..).zip(picks).all(|(lane, &pick)| lane == pick) {
            true => a,
            false => {
                let mask = self.out.func.dfg.immediates.push(bytes[..].into());
                self.out.ins().shuffle(a, b, mask)
            }
        };
        self.bitcast(picked, vector_type(elem))
    }

    pub(super) fn shuffle(&mut self, sources: [Pack; 2], picks: &[u32]) -> Pack {
        let (elem, lanes) = (sources[0].ty.elem, sources[0].ty.lanes);
        let each = lanes_in_part(elem);
        self.pack(elem.times(picks.len() as u32), |this, nth| {
            let wanted = picks[nth * each as usize..].iter().take(each as usize);
            let locate = |&pick: &u32| {
                let (source, lane) = (sources[(pick / lanes) as usize], pick % lanes);
                (this.part(source, (lane / each) as usize), lane % each)
            };
            let wanted: SmallVec<[(Value, u32); 16]> = wanted.map(locate).collect();
            this.collect(elem, &wanted)
        })
    }

    /// A part whose lanes come from these lanes of these parts. Each step brings in one more of those.
    fn collect(&mut self, elem: Elem, wanted: &[(Value, u32)]) -> Value {
        let each = lanes_in_part(elem);
        let mut parts = SmallVec::<[Value; 4]>::new();
        for (part, _) in wanted {
            parts.extend((!parts.contains(part)).then_some(*part));
        }
        let picks = |first: Option<Value>, second: Value| -> SmallVec<[u32; 16]> {
            let pick = |lane: u32| match wanted.get(lane as usize) {
                Some(&(part, from)) if Some(part) == first => from,
                Some(&(part, from)) if part == second => each + from,
                _ => lane,
            };
            (0..each).map(pick).collect()
        };
        let second = parts[1.min(parts.len() - 1)];
        let start = self.pick([parts[0], second], elem, &picks(Some(parts[0]), second));
        (parts.iter().skip(2)).fold(start, |so_far, &part| {
            self.pick([so_far, part], elem, &picks(None, part))
        })
    }

    /// The address of one lane of a vector that has been spilled.
    fn lane_address(&mut self, start: Value, elem: Elem, lane: Pack) -> Value {
        let lane = self.resize(lane, Elem::I64, false);
        self.element(start, self.part(lane, 0), elem)
    }

    pub(super) fn extract(&mut self, vector: Pack, lane: Pack) -> Pack {
        let ty = vector.ty.elem.scalar();
        if let Some(lane) = lane.bits.or(vector.same.map(|_| 0)) {
            return self.pack(ty, |this, _| this.lane(vector, lane as u32));
        }
        let start = self.spill(vector);
        let address = self.lane_address(start, ty.elem, lane);
        self.load(ty, address)
    }

    pub(super) fn insert(&mut self, vector: Pack, value: Pack, lane: Pack) -> Pack {
        let (ty, each) = (vector.ty, u64::from(lanes_in_part(vector.ty.elem)));
        let Some(lane) = lane.bits else {
            let start = self.spill(vector);
            let address = self.lane_address(start, ty.elem, lane);
            self.store(value, address);
            return self.load(ty, start);
        };
        self.pack(ty, |this, nth| {
            let (part, value) = (this.part(vector, nth), this.part(value, 0));
            match nth as u64 == lane / each {
                true => this.out.ins().insertlane(part, value, (lane % each) as u8),
                false => part,
            }
        })
    }

    pub(super) fn permute(&mut self, vector: Pack, sources: Pack) -> Pack {
        let (elem, start) = (vector.ty.elem, self.spill(vector));
        self.each_lane([sources], elem, |this, [source]| {
            let source = this.splat(source, sources.ty.elem.scalar());
            let address = this.lane_address(start, elem, source);
            let value = this.load(elem.scalar(), address);
            this.part(value, 0)
        })
    }

    pub(super) fn butterfly(&mut self, vector: Pack, bits: Pack) -> Pack {
        let ty = vector.ty;
        if let Some(bits) = bits.bits {
            let picks: Vec<u32> = (0..ty.lanes).map(|lane| lane ^ bits as u32).collect();
            return self.shuffle([vector; 2], &picks);
        }
        // The high bits of a byte's number choose its part, and the low ones its place there.
        let bytes = self.op_const(Binary::Shl, bits, ty.elem.bytes().ilog2().into());
        let across = self.op_const(Binary::And, bytes, !u64::from(PART_BYTES - 1));
        let within = self.op(Binary::Xor, bytes, across);
        let (within, part) = (
            self.resize(within, Elem::I8, false),
            Elem::I8.times(PART_BYTES),
        );
        let (within, places) = (
            self.splat(self.part(within, 0), part),
            self.constants(part, u64::from),
        );
        let (picks, start) = (self.op(Binary::Xor, places, within), self.spill(vector));
        self.pack(ty, |this, nth| {
            let offset = this.op_const(Binary::Xor, across, nth as u64 * u64::from(PART_BYTES));
            let address = this.lane_address(start, Elem::I8, offset);
            let source = this.load(part, address);
            let [source, picks] = [source, picks].map(|it| this.part(it, 0));
            let crossed = this.out.ins().swizzle(source, picks);
            this.bitcast(crossed, vector_type(ty.elem))
        })
    }
}
