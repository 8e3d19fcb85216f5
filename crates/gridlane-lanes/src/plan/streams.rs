//! Sorts a kernel's accesses into the rows of memory that they go along, to tell which to fetch ahead for.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{Kernel, Memory, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sum::Sum;
use super::{Origins, Record};

/// Accesses that are fewer elements apart than this are in one stream.
const NEAR: u64 = 128;
/// Fetches for more streams than this would only wait for each other.
const MOST_STREAMS: usize = 32;

pub(crate) struct Streams {
    /// By memory, how many of its accesses are more than a constant apart from each other.
    pub(super) rows: Vec<u32>,
    /// The first access of each stream that moves on from cube to cube, and whether it is a store.
    leaders: FxHashSet<(Memory, Value, bool)>,
}

impl Streams {
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions) -> Self {
        let origins = Origins::of(kernel, definitions);
        let (mut rows, mut leaders) = (vec![0; kernel.memories().len()], FxHashSet::default());
        let mut seen = FxHashMap::<_, Vec<i64>>::default();
        for (memory, index, how) in kernel.body.walk().filter_map(|inst| inst.op.access()) {
            let Sum { terms, offset, .. } = Sum::of(kernel, definitions, index, 1);
            let offsets = seen.entry((memory, terms)).or_default();
            rows[memory.index()] += u32::from(offsets.is_empty());
            if offsets.len() < MOST_STREAMS && offsets.iter().all(|it| it.abs_diff(offset) >= NEAR)
            {
                offsets.push(offset);
                if origins[index].cube && leaders.len() < MOST_STREAMS {
                    leaders.insert((memory, index, how.writes));
                }
            }
        }
        Self { rows, leaders }
    }

    /// Whether this is the access that fetches ahead for a stream.
    pub(crate) fn leads(&self, memory: Memory, record: &Record) -> bool {
        (self.leaders).contains(&(memory, record.index, record.is_store))
    }
}
