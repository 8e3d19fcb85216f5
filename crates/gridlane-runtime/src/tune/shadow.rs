//! Scratch copies that take the place of real buffers while work is tried out.

use crate::buffer::View;
use crate::server::{Access, Action, Bytes, Region, Step};
use crate::sort::{pair, sort_by_number};
use crate::{Client, Result};

/// A copy starts at the same offset from a multiple of this, since kernels may depend on that.
const ALIGNMENT: u64 = 256;

#[derive(Default)]
pub(super) struct Shadow {
    /// Regions that do not overlap, in order, each with its copy.
    copies: Vec<(Region, View)>,
}

fn position(region: Region) -> u128 {
    pair(region.buffer.serial, region.bytes.start)
}

/// What `accesses` write, together with whatever else of theirs overlaps that: in order, and apart.
pub(super) fn at_stake(mut accesses: Vec<Access>) -> Vec<Region> {
    sort_by_number(&mut accesses, |access| position(access.region));
    accesses.dedup_by(|next, kept| {
        let overlaps = next.region.overlaps(kept.region);
        if overlaps {
            kept.region.bytes = kept.region.bytes.hull(next.region.bytes);
            kept.writes |= next.writes;
        }
        overlaps
    });
    let written = accesses.into_iter().filter(|access| access.writes);
    written.map(|access| access.region).collect()
}

impl Shadow {
    /// Copies the regions that are [`at_stake`].
    pub(super) fn of(client: &Client, regions: &[Region]) -> Result<Self> {
        let mut shadow = Self::default();
        for &region in regions {
            let lead = (region.bytes.start % ALIGNMENT) as usize;
            let copy = client.empty::<u8>(lead.saturating_add(region.bytes.len() as usize))?;
            let copy = copy.slice(lead..)?.view;
            let to = copy.region().expect("a region is never empty").written();
            let channel = &client.device().channel;
            let (action, accesses) = if channel.call(|it| it.is_written(region.buffer)) {
                (Action::Copy, [region.read(), to][..].into())
            } else {
                (Action::Zero, [to][..].into())
            };
            let fill = Step {
                action,
                accesses,
                nanos: 0,
            };
            client.run_steps(&[fill])?;
            shadow.copies.push((region, copy));
        }
        Ok(shadow)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.copies.is_empty()
    }

    /// The copy that holds these bytes, and where they are in it.
    fn find(&self, region: Region) -> Option<(&View, Bytes)> {
        let after = (self.copies).partition_point(|(real, _)| position(*real) <= position(region));
        let (real, copy) = &self.copies[after.checked_sub(1)?];
        let start = region.bytes.start.checked_sub(real.bytes.start)?;
        (real.buffer == region.buffer && real.bytes.covers(region.bytes))
            .then(|| (copy, Bytes::new(start, start + region.bytes.len())))
    }

    /// What stands for a view: its part of a copy, or else the view itself.
    pub(super) fn view(&self, view: &View) -> View {
        match view.region().and_then(|region| self.find(region)) {
            Some((copy, bytes)) => copy.part(bytes),
            None => view.clone(),
        }
    }

    pub(super) fn redirect(&self, steps: &mut [Step]) {
        for access in steps.iter_mut().flat_map(|step| &mut step.accesses) {
            let copy = self.find(access.region);
            if let Some(region) = copy.and_then(|(copy, bytes)| copy.part(bytes).region()) {
                access.region = region;
            }
        }
    }
}
