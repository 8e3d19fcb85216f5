//! What one lane reads or writes in one go, and the pieces that it is moved in.

use gridlane_ir::Value;
use smallvec::{SmallVec, smallvec};

use super::{Bounds, Machine};

/// The bytes of a *row*, which one lane loads or stores with one instruction on every processor.
pub(crate) const ROW_BYTES: u32 = 16;
/// Beyond so many registers of memory for each register of lanes, shuffling is slower than loading
/// lane by lane.
const MOST_SHUFFLED: u32 = 4;

/// Some bytes, counted from the element at a record's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub(crate) start: i32,
    pub(crate) bytes: u32,
}

pub(crate) type Spans = SmallVec<[Span; 4]>;

impl Span {
    pub(crate) const fn end(self) -> i32 {
        self.start + self.bytes as i32
    }

    pub(crate) const fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end() <= self.end()
    }

    pub(super) fn with(self, other: Self) -> Self {
        let start = self.start.min(other.start);
        let bytes = self.end().max(other.end()).abs_diff(start);
        Self { start, bytes }
    }

    /// The `bytes` inside this span that start nearest to `start`, if it has so many.
    fn part_at(self, start: i32, bytes: u32) -> Option<Self> {
        let start = start.min(self.end() - bytes as i32);
        (start >= self.start).then_some(Self { start, bytes })
    }
}

/// Neighbouring accesses of one lane, such as the fields of a struct. A lone access has one field.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// That of one of the accesses,
    pub(crate) index: Value,
    /// and the bytes that it counts in.
    pub(crate) unit: u32,
    /// In order of address. Those of a store do not overlap.
    pub(crate) fields: Spans,
    /// What is in range if the fields are. A load may read all of it.
    pub(crate) room: Span,
    pub(crate) is_store: bool,
}

/// Words that a lane moves with one instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub(crate) span: Span,
    pub(crate) word: u32,
}

impl Record {
    pub(crate) fn single(index: Value, bytes: u32, is_store: bool) -> Self {
        let room = Span { start: 0, bytes };
        Self {
            index,
            unit: bytes,
            fields: smallvec![room],
            room,
            is_store,
        }
    }

    /// The offsets of the elements that may be touched, given those of the index.
    pub(crate) fn around(&self, (lo, hi): Bounds) -> Bounds {
        let element = |byte: i32| i64::from(byte).div_euclid(self.unit.into());
        (
            lo + element(self.room.start),
            hi + element(self.room.end() - 1),
        )
    }

    /// The offsets in bytes of so many lanes that are `stride` elements apart.
    pub(crate) fn strided(&self, stride: i64, lanes: u32) -> Vec<i64> {
        (0..lanes.into())
            .map(|lane| lane * stride * i64::from(self.unit))
            .collect()
    }

    /// The fields, with those of one or two bytes joined into words of four where that can be done.
    pub(crate) fn words(&self) -> Spans {
        let mut words = Spans::new();
        for (nth, &field) in self.fields.iter().enumerate() {
            if words.last().is_some_and(|word| word.covers(field)) {
                continue;
            }
            let word = self.room.part_at(field.start, 4).filter(|&word| {
                let inside = self.fields[nth..].iter().filter(|&&it| word.covers(it));
                let is_filled = inside.map(|it| it.bytes).sum::<u32>() == 4;
                field.bytes < 4 && (is_filled || !self.is_store)
            });
            words.push(word.unwrap_or(field));
        }
        words
    }

    /// What to take from whole vectors of memory, or put in them, given each lane's offset in bytes.
    /// `None` if the lanes are too far apart for that.
    pub(crate) fn shuffled(&self, machine: &Machine, offsets: &[i64]) -> Option<Spans> {
        let is_regular = |spans: &Spans| {
            let Span { start, bytes } = spans[0];
            let on_grid = |offset: i64| offset % i64::from(bytes) == 0;
            offsets.iter().copied().all(on_grid)
                && (spans.iter()).all(|it| it.bytes == bytes && on_grid((it.start - start).into()))
        };
        let spans = [self.words(), self.fields.clone()]
            .into_iter()
            .find(is_regular)?;
        let register = machine.shuffle_bytes(spans[0].bytes);
        let is_near = |lanes: &[i64]| {
            let (lo, hi) = super::hull(lanes.iter().map(|&offset| (offset, offset)));
            hi - lo < i64::from(MOST_SHUFFLED * register)
        };
        let chunks = || offsets.chunks((register / spans[0].bytes) as usize);
        // A store writes everything between its lanes, if only under a mask.
        let whole = super::hull(offsets.iter().map(|&offset| (offset, offset)));
        let most = i64::from(MOST_SHUFFLED * spans[0].bytes) * offsets.len() as i64;
        (chunks().all(is_near) && (!self.is_store || whole.1 - whole.0 < most)).then_some(spans)
    }

    /// How to move it if each lane has an address of its own. Rows need at least four lanes.
    pub(crate) fn pieces(&self, has_rows: bool) -> SmallVec<[Piece; 4]> {
        let (words, mut pieces) = (self.words(), SmallVec::<[Piece; 4]>::new());
        for (nth, &word) in words.iter().enumerate() {
            if pieces.last().is_some_and(|piece| piece.span.covers(word)) {
                continue;
            }
            let room = if self.is_store {
                run_around(&words, nth)
            } else {
                self.room
            };
            // It must hold this many of the words that are still to be moved.
            let holding = |bytes: u32, least: usize| {
                let span = room.part_at(word.start, bytes)?;
                let mut inside = words[nth..].iter().filter(|&&it| span.covers(it));
                let fits = |it: &Span| {
                    it.bytes == word.bytes && it.start.abs_diff(span.start) % word.bytes == 0
                };
                (word.bytes >= 4 && inside.clone().count() >= least && inside.all(fits))
                    .then_some(span)
            };
            // Once the addresses are in scalar registers, a row costs no more than a gather.
            let is_second = pieces.iter().any(|piece| piece.span.bytes == ROW_BYTES);
            let least = (if word.bytes == 8 { 2 } else { 3 }) - usize::from(is_second);
            let row = holding(ROW_BYTES, least).filter(|_| has_rows);
            let span = row.or_else(|| holding(8, 2)).unwrap_or(word);
            let word = word.bytes;
            pieces.push(Piece { span, word });
        }
        pieces
    }
}

/// The bytes of a word and of all of its size that follow it or lead up to it without a gap.
fn run_around(words: &[Span], nth: usize) -> Span {
    let joins = |run: Span, other: &Span| {
        let touches = other.end() == run.start || other.start == run.end();
        if touches && other.bytes == words[nth].bytes {
            run.with(*other)
        } else {
            run
        }
    };
    let before = words[..nth].iter().rev().fold(words[nth], joins);
    words[nth + 1..].iter().fold(before, joins)
}
