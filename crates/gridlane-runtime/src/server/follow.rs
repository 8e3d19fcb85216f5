//! How one command passes failures from what it reads to what it writes.

use super::spoiled::Spoiled;
use super::{Access, Bytes, Cause, Confined, Effect, Region};
use crate::Error;

/// What the server has noted of one command.
#[derive(Clone, Copy)]
pub(super) struct Noted<'a> {
    pub(super) stream: u64,
    pub(super) effect: Effect,
    pub(super) accesses: &'a [Access],
    pub(super) confined: &'a [Confined],
    pub(super) states: &'a [u64],
    /// Set if it was known to read bad data when it was recorded.
    pub(super) doomed: Option<&'a Error>,
}

/// Why a command's result is bad.
pub(super) struct Verdict {
    pub(super) cause: Cause,
    /// Whether the command failed on good input. If not, its cause has been reported already.
    pub(super) is_root: bool,
}

impl Noted<'_> {
    /// The runs of bytes that one of its accesses touches.
    fn runs(&self, access: usize) -> impl Iterator<Item = Bytes> {
        let bytes = self.accesses[access].region.bytes;
        let confined = self.confined.iter().find(|it| it.access == access);
        let whole = confined.is_none().then_some(bytes);
        (confined.into_iter().flat_map(move |it| it.runs(bytes))).chain(whole)
    }

    /// As [`runs`](Self::runs), but quickly none if nothing among them is spoiled.
    fn doubtful_runs(
        &self,
        access: usize,
        spoiled: &Spoiled,
    ) -> impl Iterator<Item = Bytes> + use<'_> {
        let Region { buffer, bytes } = self.accesses[access].region;
        let hit = spoiled.cause(buffer.serial, bytes);
        hit.map(|_| self.runs(access)).into_iter().flatten()
    }

    fn cause_in(&self, access: usize, spoiled: &Spoiled) -> Option<Cause> {
        let serial = self.accesses[access].region.buffer.serial;
        (self.doubtful_runs(access, spoiled)).find_map(|run| spoiled.cause(serial, run).cloned())
    }

    /// Why its input is bad, if it is.
    pub(super) fn inherited(&self, spoiled: &Spoiled) -> Option<Cause> {
        let mut inputs = (0..self.accesses.len()).filter(|&it| self.accesses[it].reads);
        (self.doomed.cloned().map(Cause::new))
            .or_else(|| inputs.find_map(|it| self.cause_in(it, spoiled)))
    }

    /// Applies the command, which met `failure` of its own, to the spoiled bytes.
    pub(super) fn follow(&self, failure: Option<&Error>, spoiled: &mut Spoiled) -> Option<Verdict> {
        let place = |region: Region| (region.buffer.serial, region.bytes);
        if let (Effect::Copy, [from, to], None) =
            (self.effect, self.accesses, self.doomed.or(failure))
        {
            spoiled.copy(place(from.region), place(to.region));
            return None;
        }
        let inherited = match (self.effect, self.confined) {
            (Effect::Restore, [only]) => only.footprint.cleared.get().cloned(),
            _ => self.inherited(spoiled),
        };
        let is_root = inherited.is_none();
        let cause = inherited.or_else(|| failure.cloned().map(Cause::new));
        let outputs = self.accesses.iter().enumerate().filter(|(_, it)| it.writes);
        for (at, access) in outputs.filter(|_| self.effect != Effect::Observe) {
            let serial = access.region.buffer.serial;
            if let Some(cause) = cause.as_ref().map(Cause::passed_on) {
                (self.runs(at)).for_each(|run| spoiled.spoil(serial, run, cause.clone()));
                continue;
            }
            if let (Effect::Forget, [only]) = (self.effect, self.confined)
                && let Some(cause) = self.cause_in(at, spoiled)
            {
                only.footprint.cleared.get_or_init(|| cause);
            }
            let replaces = (access.replaces && !self.states.contains(&serial))
                || matches!(self.effect, Effect::Overwrite | Effect::Forget);
            for run in self.doubtful_runs(at, spoiled) {
                if replaces {
                    spoiled.clear(serial, run);
                } else {
                    spoiled.age(serial, run);
                }
            }
        }
        cause.map(|cause| Verdict { cause, is_root })
    }
}
