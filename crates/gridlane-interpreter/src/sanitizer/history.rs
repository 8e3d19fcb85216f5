//! The earlier accesses to a memory that a later one could race with.
//!
//! Cubes run one after another, and so do the *phases* between a cube's barriers. An earlier access is unordered with
//! the present one if it is another cube's, or another unit's in the same phase. So for each element and kind of access
//! it is enough to keep one from an earlier cube if there is any, and otherwise two different units of the last phase.

use gridlane_ir::Loc;
use gridlane_runtime::{Error, Result};

use crate::memory::Kind;

/// Elements whose marks are allocated together, when the first of them is touched.
const BLOCK: usize = 256;

/// Who acts, and when. The counts wrap, far beyond what an interpreter reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Actor {
    pub(super) cube: u32,
    pub(super) phase: u32,
    pub(super) unit: u16,
    /// 0 for the unit by itself. Otherwise it acts for its plane, on a fragment that is laid out in this way.
    /// Devices differ in which unit holds an element, so only accesses in one way are by one unit.
    pub(super) way: u8,
}

impl Actor {
    fn is_unordered_with(self, later: Actor) -> bool {
        self.cube != later.cube
            || (self.phase == later.phase && (self.unit, self.way) != (later.unit, later.way))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) actor: Actor,
    pub(super) kind: Kind,
    pub(super) loc: Loc,
}

/// Up to `N` marks for each element.
#[derive(Default)]
struct Marks<const N: usize>(Vec<Vec<[Option<Mark>; N]>>);

impl<const N: usize> Marks<N> {
    fn unordered_with(&self, element: usize, actor: Actor) -> Option<Mark> {
        let marks = self.0.get(element / BLOCK)?.get(element % BLOCK)?;
        marks
            .iter()
            .flatten()
            .copied()
            .find(|mark| mark.actor.is_unordered_with(actor))
    }

    fn add(&mut self, element: usize, new: Mark) -> Result<()> {
        grow(&mut self.0, element / BLOCK + 1, Vec::new())?;
        let block = &mut self.0[element / BLOCK];
        grow(block, BLOCK, [None; N])?;
        let marks = &mut block[element % BLOCK];
        match marks[0] {
            Some(old) if old.actor.cube != new.actor.cube => {}
            Some(old) if old.actor.is_unordered_with(new.actor) => marks[N - 1] = Some(new),
            _ => marks[0] = Some(new),
        }
        Ok(())
    }
}

fn grow<T: Clone>(items: &mut Vec<T>, len: usize, item: T) -> Result<()> {
    if let Some(more @ 1..) = len.checked_sub(items.len()) {
        items.try_reserve(more).map_err(|_| {
            Error::Device("out of host memory for the sanitizer's records; try smaller data".into())
        })?;
        items.resize(len, item);
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct History {
    /// Two unordered writes are a race already, so one is enough.
    writes: Marks<1>,
    reads: Marks<2>,
    atomic_writes: Marks<2>,
    atomic_reads: Marks<2>,
}

impl History {
    /// Records an access, or gives an earlier one that it races with.
    pub(super) fn record(&mut self, element: usize, mark: Mark) -> Result<Option<Mark>> {
        let find = |marks: &Marks<2>| marks.unordered_with(element, mark.actor);
        let rival = self
            .writes
            .unordered_with(element, mark.actor)
            .or_else(|| match mark.kind {
                Kind::Write => find(&self.reads)
                    .or_else(|| find(&self.atomic_writes))
                    .or_else(|| find(&self.atomic_reads)),
                Kind::Read => find(&self.atomic_writes),
                Kind::AtomicWrite | Kind::AtomicUpdate => find(&self.reads),
                Kind::AtomicRead => None,
            });
        match mark.kind {
            Kind::Write => self.writes.add(element, mark)?,
            Kind::Read => self.reads.add(element, mark)?,
            Kind::AtomicWrite | Kind::AtomicUpdate => self.atomic_writes.add(element, mark)?,
            Kind::AtomicRead => self.atomic_reads.add(element, mark)?,
        }
        Ok(rival)
    }
}

#[cfg(test)]
mod tests {
    use gridlane_ir::{Builder, Options};

    use super::*;

    #[test]
    fn finds_a_race_exactly_when_comparing_all_pairs_does() {
        let mut builder = Builder::new(
            "",
            Options {
                cube_dim: [1; 3],
                checked: true,
                fuse: false,
            },
        );
        builder.barrier();
        let loc = builder.finish_as_built().unwrap().body.insts[0].loc;
        let kinds = [
            Kind::Read,
            Kind::Write,
            Kind::AtomicRead,
            Kind::AtomicWrite,
            Kind::AtomicUpdate,
        ];
        let writes = |kind| !matches!(kind, Kind::Read | Kind::AtomicRead);
        let plain = |kind| matches!(kind, Kind::Read | Kind::Write);
        let mut rng = fastrand::Rng::with_seed(2);
        let mut races = 0;
        for _ in 0..20_000 {
            let (mut history, mut all, mut actor) =
                (History::default(), Vec::<Mark>::new(), Actor::default());
            let usual = kinds[rng.usize(..5)];
            for _ in 0..10 {
                actor.unit = rng.u16(..3);
                actor.phase += u32::from(rng.usize(..3) == 0);
                actor.cube += u32::from(rng.usize(..12) == 0);
                let kind = if rng.usize(..4) == 0 {
                    kinds[rng.usize(..5)]
                } else {
                    usual
                };
                let clashes = |old: &Mark| {
                    old.actor.is_unordered_with(actor)
                        && (writes(old.kind) || writes(kind))
                        && (plain(old.kind) || plain(kind))
                };
                let rival = history.record(0, Mark { actor, kind, loc }).unwrap();
                assert_eq!(rival.is_some(), all.iter().any(clashes));
                if let Some(rival) = rival {
                    assert!(clashes(&rival));
                    races += 1;
                    break;
                }
                all.push(Mark { actor, kind, loc });
            }
        }
        assert!((2000..18_000).contains(&races), "{races}");
    }
}
