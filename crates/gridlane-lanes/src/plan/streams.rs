//! Sorts a kernel's accesses into the rows of memory that they go along, to tell which to fetch ahead for.

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{Kernel, Memory, Value};
use rustc_hash::FxHashMap;

use super::sum::Sum;
use super::{Origins, Record};

/// Accesses that are fewer elements apart than this are in one stream.
const NEAR: u64 = 128;
/// Fetches for more streams than this would only wait for each other.
const MOST_STREAMS: usize = 32;

pub(crate) struct Streams {
    /// By memory, how many of its accesses are more than a constant apart from each other.
    pub(super) rows: Vec<u32>,
    /// The first access of each stream that moves on from cube to cube, and whether it is a store; with
    /// how many elements further the stream's last access is.
    leaders: FxHashMap<(Memory, Value, bool), u64>,
}

impl Streams {
    pub(super) fn of(kernel: &Kernel, definitions: &Definitions) -> Self {
        let origins = Origins::of(kernel, definitions);
        let (mut rows, mut leaders) = (vec![0; kernel.memories().len()], FxHashMap::default());
        let mut seen = FxHashMap::<_, Vec<(i64, _)>>::default();
        for (memory, index, how) in kernel.body.walk().filter_map(|inst| inst.op.access()) {
            let Sum { terms, offset, .. } = Sum::of(kernel, definitions, index, 1);
            let offsets = seen.entry((memory, terms)).or_default();
            rows[memory.index()] += u32::from(offsets.is_empty());
            let own = (memory, index, how.writes);
            match offsets
                .iter()
                .find(|(it, _): &&(i64, _)| it.abs_diff(offset) < NEAR)
            {
                Some((first, leader)) if offset > *first => {
                    if let Some(reach) = leaders.get_mut(leader) {
                        *reach = offset.abs_diff(*first).max(*reach);
                    }
                }
                None if offsets.len() < MOST_STREAMS => {
                    offsets.push((offset, own));
                    if origins[index].cube && leaders.len() < MOST_STREAMS {
                        leaders.insert(own, 0);
                    }
                }
                _ => {}
            }
        }
        Self { rows, leaders }
    }

    /// If this is the access that fetches ahead for a stream, how many elements further its last one is.
    pub(crate) fn reach(&self, memory: Memory, record: &Record) -> Option<u64> {
        self.leaders
            .get(&(memory, record.index, record.is_store))
            .copied()
    }
}
