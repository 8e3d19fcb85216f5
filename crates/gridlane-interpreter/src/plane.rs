//! What the units of a plane get from a plane operation, once it is known which of them take part.

use gridlane_ir::{Reduction, Ty};

use crate::code::Slot;
use crate::scalar;

pub(crate) const MAX_LANES: usize = 64;

pub(crate) struct Combine {
    f: scalar::Binary,
    identity: u64,
}

impl Combine {
    pub(crate) fn new(how: Reduction, ty: Ty) -> Combine {
        Combine {
            f: scalar::binary(how.op(), ty),
            identity: how.identity(ty),
        }
    }

    fn reduce(&self, lanes: &mut [u64]) {
        let mut half = lanes.len() / 2;
        while half > 0 {
            for lane in 0..half {
                lanes[lane] = (self.f)(lanes[lane], lanes[lane + half]);
            }
            half /= 2;
        }
        lanes.fill(lanes[0]);
    }

    fn scan(&self, lanes: &mut [u64]) {
        let mut gap = 1;
        while gap < lanes.len() {
            // Downwards, so that each lane sees the values from before this round.
            for lane in (gap..lanes.len()).rev() {
                lanes[lane] = (self.f)(lanes[lane - gap], lanes[lane]);
            }
            gap *= 2;
        }
    }
}

pub(crate) enum Exchange {
    Reduce(Combine, Slot),
    InclusiveScan(Combine, Slot),
    ExclusiveScan(Combine, Slot),
    Ballot(Slot),
    Shuffle { value: Slot, lane: Slot },
}

impl Exchange {
    /// Sets each lane's result. `read` gives a slot of the unit in a lane, or `None` if there is none that takes part.
    pub(crate) fn apply(&self, lanes: &mut [u64], read: impl Fn(usize, Slot) -> Option<u64>) {
        let gather = |lanes: &mut [u64], slot: Slot, absent: u64| {
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = read(lane, slot).unwrap_or(absent);
            }
        };
        match *self {
            Exchange::Reduce(ref combine, value) => {
                gather(lanes, value, combine.identity);
                combine.reduce(lanes);
            }
            Exchange::InclusiveScan(ref combine, value) => {
                gather(lanes, value, combine.identity);
                combine.scan(lanes);
            }
            Exchange::ExclusiveScan(ref combine, value) => {
                gather(lanes, value, combine.identity);
                combine.scan(lanes);
                lanes.rotate_right(1);
                lanes[0] = combine.identity;
            }
            Exchange::Ballot(vote) => {
                let ayes = (0..lanes.len()).filter(|&lane| read(lane, vote) == Some(1));
                lanes.fill(ayes.map(|lane| 1 << lane).sum());
            }
            Exchange::Shuffle {
                value,
                lane: source,
            } => {
                gather(lanes, value, 0);
                for (lane, result) in lanes.iter_mut().enumerate() {
                    let source = read(lane, source).and_then(|source| usize::try_from(source).ok());
                    *result = source
                        .and_then(|source| read(source, value))
                        .unwrap_or(*result);
                }
            }
        }
    }
}
