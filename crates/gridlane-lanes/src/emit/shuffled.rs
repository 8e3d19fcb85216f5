//! Accesses whose lanes lie close together: whole vectors of memory, and shuffles.

use super::Emitter;
use super::scattered::Words;
use crate::Choice;
use crate::plan::{Bounds, Record, Span, hull};
use crate::vector::Elem::{I8, I32};
use crate::vector::{Binary, Code, Compare, Elem, Op, Reg, int64};

impl Code {
    /// The lanes of these vectors, of one type, one after another.
    pub(super) fn join(&mut self, parts: &[Reg]) -> Reg {
        let (lanes, mut parts) = (parts.len() as u32 * parts[0].ty.lanes, parts.to_vec());
        parts.resize(parts.len().next_power_of_two(), parts[0]);
        while parts.len() > 1 {
            let both = |pair: &[Reg]| self.shuffle(pair[0], pair[1], 0..2 * pair[0].ty.lanes);
            parts = parts.chunks(2).map(both).collect();
        }
        self.part(parts[0], 0, lanes)
    }

    /// So many lanes from `first` on.
    pub(super) fn part(&mut self, vector: Reg, first: u32, lanes: u32) -> Reg {
        if lanes == vector.ty.lanes {
            return vector;
        }
        self.shuffle(vector, vector, first..first + lanes)
    }

    /// The address that is so many bytes on.
    pub(super) fn past(&mut self, address: Reg, bytes: i64) -> Reg {
        match bytes {
            0 => address,
            _ => self.element(I8, address, int64(bytes as u64)),
        }
    }
}

impl Emitter<'_> {
    /// Each span of the records at these offsets. Nothing is read beyond the first and the last.
    pub(super) fn read_shuffled(&mut self, first: Reg, offsets: &[i64], spans: &[Span]) -> Words {
        self.remark(Choice::ShuffledLoad);
        let (bytes, elem) = (i64::from(spans[0].bytes), Elem::int(spans[0].bytes * 8));
        let each = self.machine.shuffle_bytes(spans[0].bytes) / spans[0].bytes;
        let (lowest, highest) = hull(spans.iter().map(|it| (it.start.into(), it.start.into())));
        let word = |&span: &Span| {
            let chunk = |lanes: &[i64]| {
                // All spans count from the same origin, so that they share their loads.
                let (lo, hi) = hull(lanes.iter().map(|&offset| (offset, offset)));
                let origin = lo + lowest;
                let place =
                    |offset: &i64| ((offset + i64::from(span.start) - origin) / bytes) as u32;
                let places: Vec<u32> = lanes.iter().map(place).collect();
                let len = ((hi + highest - origin) / bytes) as u32 + 1;
                let origin = self.code.past(first, origin);
                self.pick(elem, origin, len, each, &places)
            };
            let chunks: Vec<Reg> = offsets.chunks(each as usize).map(chunk).collect();
            (span, self.code.join(&chunks))
        };
        spans.iter().map(word).collect()
    }

    /// The elements at `places`, of `len` that may be read, with loads of at most `most` elements.
    fn pick(&mut self, elem: Elem, origin: Reg, len: u32, most: u32, places: &[u32]) -> Reg {
        let lanes = places.len() as u32;
        let mut load = |first: u32, lanes: u32| {
            let address = self.code.element(elem, origin, int64(first.into()));
            self.code.load(elem.times(lanes), address)
        };
        let is_run = |run: &[u32]| run.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let is_one = |run: &[u32]| run.windows(2).all(|pair| pair[1] == pair[0]);
        let halves = || places.chunks(places.len().div_ceil(2));
        if is_run(places) {
            return load(places[0], lanes);
        } else if is_one(places) {
            let one = load(places[0], 0);
            return self.code.splat(one, lanes);
        } else if lanes * elem.bytes() >= 32 && halves().all(is_run) {
            let runs: Vec<Reg> = halves().map(|run| load(run[0], lanes / 2)).collect();
            return self.code.join(&runs);
        }
        let size = most.min(1 << len.ilog2());
        let start_of = |place: u32| (place / size * size).min(len - size);
        let mut starts: Vec<u32> = places.iter().map(|&place| start_of(place)).collect();
        starts.sort_unstable();
        starts.dedup();
        let vectors: Vec<Reg> = starts.iter().map(|&start| load(start, size)).collect();
        let last = vectors.len().max(2) - 1;
        (1..=last).fold(vectors[0], |picked, nth| {
            let (start, vector) = (starts.get(nth), vectors.get(nth).copied());
            // What is picked on the way keeps the length of a load, to be shuffled with the next.
            let picks = (0..if nth == last { lanes } else { size }).map(|lane| {
                match places
                    .get(lane as usize)
                    .map(|&place| (place, start_of(place)))
                {
                    Some((place, from)) if Some(&from) == start => size + place - from,
                    Some((place, from)) if nth == 1 && from == starts[0] => place - from,
                    _ => lane % size,
                }
            });
            self.code.shuffle(picked, vector.unwrap_or(picked), picks)
        })
    }

    /// The elements at `offsets` from `origin`, given their bounds in each register of lanes.
    pub(super) fn read_near(
        &mut self,
        elem: Elem,
        origin: Reg,
        offsets: Reg,
        bounds: &[Bounds],
    ) -> Reg {
        self.remark(Choice::PermutedLoad);
        let each = offsets.ty.lanes / bounds.len() as u32;
        let chunk = |(&(lo, hi), nth): (&Bounds, u32)| {
            let len = lo.abs_diff(hi) as u32 + 1;
            let mut load = |first: u32, lanes: u32| {
                let address =
                    self.code
                        .element(elem, origin, int64((lo + i64::from(first)) as u64));
                let vector = self.code.load(elem.times(lanes), address);
                let vector =
                    (self.code).shuffle(vector, vector, (0..each).map(|it| it.min(lanes - 1)));
                self.code.fit(vector, I32)
            };
            // The second register ends where the elements do, and so may overlap the first.
            let second = len.saturating_sub(each);
            let vectors = [load(0, len.min(each)), load(second, len.min(each))];
            let places = self.code.part(offsets, nth * each, each);
            let places = self.code.op_const(Binary::Sub, places, lo as u64);
            let mut permute = |vector, first: u32| {
                let sources = self.code.op_const(Binary::Sub, places, first.into());
                let sources = self.code.op_const(Binary::And, sources, (each - 1).into());
                self.code.define(places.ty, Op::Permute { vector, sources })
            };
            let low = permute(vectors[0], 0);
            if second == 0 {
                return low;
            }
            let high = permute(vectors[1], second);
            let is_low = self
                .code
                .compare(Compare::SLt, places, places.like(each.into()));
            self.code.select(is_low, low, high)
        };
        let chunks: Vec<Reg> = bounds.iter().zip(0..).map(chunk).collect();
        let lanes = self.code.join(&chunks);
        if elem.is_float() {
            self.code.fit(lanes, elem)
        } else {
            lanes
        }
    }

    /// Stores the records at these offsets as one vector, and says so, if that is the faster way.
    pub(super) fn write_shuffled(
        &mut self,
        record: &Record,
        values: &[Reg],
        first: Reg,
        offsets: &[i64],
        blends: bool,
    ) -> bool {
        let Some(spans) = record.shuffled(self.machine, offsets) else {
            return false;
        };
        let (width, bytes) = (offsets.len(), i64::from(spans[0].bytes));
        let place = |nth: usize| offsets[nth % width] + i64::from(spans[nth / width].start);
        let count = width * spans.len();
        let (lo, hi) = hull((0..count).map(|nth| (place(nth), place(nth))));
        // For each element of memory, the lane of the joined words that goes there.
        let mut sources = vec![None; ((hi - lo) / bytes) as usize + 1];
        for nth in 0..count {
            if sources[((place(nth) - lo) / bytes) as usize]
                .replace(nth as u32)
                .is_some()
            {
                return false;
            }
        }
        let has_gaps = sources.len() > count;
        // Without mask registers, a masked store is slow enough to lose to a few single ones.
        let can_mask = blends || self.machine.mask_registers;
        let masks = self.machine.masks(spans[0].bytes);
        if !can_mask && (has_gaps || self.mask.is_some() && !masks) {
            return false;
        }
        self.remark(Choice::ShuffledStore);
        let words = self.pack(record, values, &spans);
        let joined = self.code.join(&words);
        let line = (self.code).shuffle(joined, joined, sources.iter().map(|it| it.unwrap_or(0)));
        let mask = (has_gaps || self.mask.is_some()).then(|| {
            let (active, width) = (self.active(), width as u32);
            let lanes = sources.iter().map(|it| it.map_or(width, |nth| nth % width));
            self.code.shuffle(active, active.like(0), lanes)
        });
        let lowest = self.code.past(first, lo);
        self.write_under(mask, line, lowest, blends);
        true
    }
}
