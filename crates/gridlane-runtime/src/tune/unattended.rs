//! Trials on a device that nobody may wait for, as in a browser.
//!
//! The first call for a key queues a trial of every candidate, and gives up. Once they have all ended, a later call
//! holds its contest as usual, with what they found in the place of new trials.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use rustc_hash::FxHashMap;

use super::trial::{Setback, Trial};
use crate::buffer::View;
use crate::device::recording::Recording;
use crate::{Buffer, Client, Pending, Result};

/// The first is cold.
const RUNS: usize = 3;

pub(super) type Finding = Arc<OnceLock<Result<Trial, Setback>>>;

/// By candidate.
pub(super) type Findings = FxHashMap<usize, Finding>;

pub(super) fn are_awaited(findings: &Findings) -> bool {
    findings.values().any(|it| it.get().is_none())
}

/// Whether they have all ended, and none has worked. The input of the call that queued them may be to blame.
pub(super) fn have_all_failed(findings: &Findings) -> bool {
    !findings.is_empty()
        && findings
            .values()
            .all(|it| it.get().is_some_and(Result::is_err))
}

/// Queues the runs of one candidate, and a read of its outputs after the first.
pub(super) fn start(stream: &Client, recording: &Recording, outputs: &[View]) -> Result<Finding> {
    let (mut profiles, mut reads) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        let start = stream.start_profile();
        recording.queue(stream)?;
        profiles.push(stream.end_profile_async(start));
        let read = |output: &View| stream.read_async(&Buffer::<u8>::of_bytes(output.clone()));
        reads.extend(outputs.iter().filter(|_| run == 0).map(read));
    }
    let (synced, finding) = (stream.sync_async(), Finding::default());
    let (fence, place) = (synced.fence(), Arc::clone(&finding));
    let trial = move || {
        settled(synced)?;
        let times = profiles
            .into_iter()
            .filter_map(|it| Some(settled(it).ok()?.duration));
        let time = times.filter(|time| !time.is_zero()).min();
        let outputs = reads.into_iter().map(settled).collect::<Result<_>>()?;
        Ok(Trial { time, outputs })
    };
    (stream.device().channel).then(fence, move || {
        _ = place.set(trial().map_err(Setback::Failed))
    });
    Ok(finding)
}

fn settled<T>(mut pending: Pending<T>) -> Result<T> {
    match Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a later fence of its queue has settled"),
    }
}
