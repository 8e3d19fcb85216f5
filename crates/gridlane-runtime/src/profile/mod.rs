//! Timing a stream's work, and each kernel in it.

mod summary;
mod trace;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use summary::Totals;
pub use summary::{KernelSummary, KernelTimes};
use trace::Trace;

use crate::backend::{Clock, Waiting};
use crate::client::all_settled;
use crate::device::recording;
use crate::device::{Device, ListenerId};
use crate::server::{Effect, Receipt, Server, StreamId, Work};
use crate::{Client, Error, Pending, Result};

/// How long a stream took from one point to another. Time that it stood idle in between counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The time.
    pub duration: Duration,
    /// The clock that measured it.
    pub clock: Clock,
}

/// The point in a stream where a profile starts. Dropping it gives the profile up.
#[must_use = "pass it to `end_profile`"]
pub struct ProfileStart {
    client: Client,
    stamp: Result<Stamp>,
}

impl fmt::Debug for ProfileStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProfileStart").field(&self.client).finish()
    }
}

/// Keeps a listener for as long as it lives.
struct Listening<'a>(&'a Device, ListenerId);

impl<'a> Listening<'a> {
    fn start(device: &'a Device) -> Self {
        Self(
            device,
            device.timeline.add(&device.channel, Totals::default()),
        )
    }

    fn summary(self) -> KernelSummary {
        let Self(device, listener) = self;
        device.timeline.save(&device.channel);
        (device.timeline).with(listener, |it: &mut Totals| {
            it.summary(device.properties.clock)
        })
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.0.timeline.remove(&self.0.channel, self.1);
    }
}

struct Stamp(Arc<Receipt<()>>);

impl Stamp {
    /// The time on the device's clock, once the stamp has settled.
    fn time(&self) -> Result<Duration> {
        self.0.check()?;
        let time = self.0.time.get().copied();
        time.ok_or_else(|| Error::Device("its clock gave no time".into()))
    }
}

impl Client {
    /// Starts a profile after the work that is queued on this stream. It never waits. Profiles may
    /// nest and overlap, and one may end on another thread.
    pub fn start_profile(&self) -> ProfileStart {
        ProfileStart {
            client: self.clone(),
            stamp: self.stamp(),
        }
    }

    /// Waits for this stream's work, and gives the time that it took since `start`. If that work
    /// has failed, [`sync`](Self::sync) or a read says so.
    pub fn end_profile(&self, start: ProfileStart) -> Result<Profile> {
        (self.end_profile_async(start)).wait_as("end_profile", "`end_profile_async`")
    }

    /// As [`end_profile`](Self::end_profile), for the work queued so far, without blocking.
    pub fn end_profile_async(&self, start: ProfileStart) -> Pending<Profile> {
        let clock = self.properties().clock;
        let stream =
            |client: &Self| -> (_, StreamId) { (Arc::as_ptr(client.device()), client.stream_id()) };
        let stamps = if stream(self) == stream(&start.client) {
            start.stamp.and_then(|start| Ok((start, self.stamp()?)))
        } else {
            Err(Error::Invalid(
                "this profile was started on another stream; end it with the client that started \
                 it, or a clone"
                    .into(),
            ))
        };
        self.after_queued_work(stamps.map(|(start, end)| {
            Box::new(move || {
                let duration = end.time()?.saturating_sub(start.time()?);
                Ok(Profile { duration, clock })
            }) as _
        }))
    }

    /// Runs `work`, waits for what it queued on this stream, and gives the time that this took.
    pub fn profile<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<(R, Profile)> {
        let instead = "`end_profile_async`, after `start_profile`";
        (self.device().channel).check_wait(Waiting::MayWork, "profile", instead)?;
        let start = self.start_profile();
        let result = work()?;
        Ok((result, self.end_profile(start)?))
    }

    /// Runs `work`, and times each launch that is queued meanwhile on any stream of this device.
    /// It waits for the device before and after.
    pub fn profile_kernels<R>(
        &self,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(R, KernelSummary)> {
        recording::forbid()?;
        let device = self.device();
        let channel = &device.channel;
        channel.check_wait(
            Waiting::MayWork,
            "profile_kernels",
            "`profile_kernels_async`",
        )?;
        let wait = || channel.wait_all(channel.call(Server::flush_all), Waiting::MayWork);
        wait()?;
        let totals = Listening::start(device);
        let result = work()?;
        wait()?;
        Ok((result, totals.summary()))
    }

    /// As [`profile_kernels`](Self::profile_kernels), without blocking.
    pub async fn profile_kernels_async<R>(
        &self,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(R, KernelSummary)> {
        recording::forbid()?;
        let device = self.device();
        let wait = || all_settled(device, device.channel.call(Server::flush_all));
        wait().await?;
        let totals = Listening::start(device);
        let result = work()?;
        wait().await?;
        Ok((result, totals.summary()))
    }

    /// The time on the device's clock when this stream gets this far. Only differences have meaning.
    #[doc(hidden)]
    pub fn timestamp(&self) -> Pending<Duration> {
        self.after_queued_work(self.stamp().map(|it| Box::new(move || it.time()) as _))
    }

    fn stamp(&self) -> Result<Stamp> {
        let receipt = Receipt::new(());
        let work = Work {
            receipt: Some((receipt.clone(), 0)),
            ..self.work(Effect::Observe, 0)
        };
        // Not `enqueue`, which may wait for a backlog: the caller may be an asynchronous task.
        self.device().with_resident(work.stream, &[], |server, _| {
            server.record_timestamp(work);
        })?;
        Ok(Stamp(receipt))
    }

    /// Writes all of this device's work to a trace from now on.
    pub(crate) fn start_trace(&self, path: &Path) -> Result<()> {
        let device = self.device();
        let trace = (device.timeline).add(&device.channel, Trace::create(path, self.properties())?);
        // So that it can show the device's clock and the host's on one axis.
        for _ in 0..3 {
            if let Ok(time) = recording::suspend(|_| self.timestamp().wait()) {
                (device.timeline).with(trace, |it: &mut Trace| it.saw_device_time(time));
            }
        }
        Ok(())
    }
}
