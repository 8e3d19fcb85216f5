//! Autotune on a device whose clock says what the test wants, so that each decision is certain.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gridlane::backend::{
    Backend, Batch, Command, Compiled, Fence, Native, QueueId, Span, Storage, Waiting,
};
use gridlane::{Client, DeviceProperties, Error, Result, Settings, Tuner};
use gridlane_ir::Kernel;
use gridlane_runtime::host::HostBackend;

use super::add_to;

/// After a launch with this scalar, the next timestamp fails.
pub const SILENT: u32 = 7777;

/// The scalar of each launch so far, which is also the microseconds that it seems to take.
pub type Launches = Arc<Mutex<Vec<u32>>>;

struct MockClock {
    device: HostBackend,
    launches: Launches,
    silent: Mutex<bool>,
}

// SAFETY: the interpreter's back end does all the work.
unsafe impl Backend for MockClock {
    fn properties(&self) -> &DeviceProperties {
        self.device.properties()
    }

    fn storage(&self) -> &dyn Storage {
        self.device.storage()
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        self.device.compile(kernel)
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        let (mut launches, mut silent) =
            (self.launches.lock().unwrap(), self.silent.lock().unwrap());
        for (index, command) in batch.commands().enumerate() {
            match command {
                Command::Launch(launch) => {
                    launches.push(launch.scalars[0] as u32);
                    *silent = launch.scalars[0] == SILENT.into();
                }
                Command::Timestamp if std::mem::take(&mut *silent) => {
                    batch.fail(index, Error::Device("the clock is silent".into()));
                }
                // The first time that is reported counts.
                Command::Timestamp => {
                    let micros = launches.iter().map(|&micros| u64::from(micros)).sum();
                    batch.stamp(index, Duration::from_micros(micros));
                }
                _ => {}
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.device.submit(batch) }
    }

    fn completed(&self, queue: QueueId) -> u64 {
        self.device.completed(queue)
    }

    fn wait(&self, fence: Fence, waiting: Waiting) -> Result<()> {
        self.device.wait(fence, waiting)
    }

    fn native(&self, span: Span) -> Native {
        self.device.native(span)
    }
}

/// The device is described in the same way on every machine.
pub fn open(settings: Settings) -> Result<(Client, Launches)> {
    let (settings, launches) = (settings.with_cpu_threads(1), Launches::default());
    let backend = MockClock {
        device: HostBackend::new(gridlane_interpreter::engine(&settings)?, &settings)?,
        launches: Arc::clone(&launches),
        silent: Mutex::new(false),
    };
    Ok((Client::from_backend(backend, &settings)?, launches))
}

/// Tunes among candidates that take so many microseconds, and gives the winner.
pub fn winner(client: &Client, micros: &[u32]) -> Result<u32> {
    let mut x = client.zeros(1)?;
    let tuner = Tuner::new("mock \"quoted\"", micros);
    tuner.run(client, ("f32", 1024), |&micros| {
        add_to(client, &mut x, micros)
    })?;
    Ok(client.read(&x)?[0])
}

/// A time of zero is no timing either.
#[test]
fn a_candidate_with_no_timing_does_not_win() -> Result<()> {
    let (client, _) = open(Settings::default())?;
    assert_eq!(winner(&client, &[SILENT, 0, 30, 20])?, 20);
    assert_eq!(winner(&client, &[SILENT, 0])?, SILENT);
    client.sync()
}

#[test]
fn slow_candidates_are_dropped_early() -> Result<()> {
    let (client, launches) = open(Settings::default())?;
    let micros = [100_000, 5000, 1100, 1000];
    assert_eq!(winner(&client, &micros)?, 1000);
    let launches = launches.lock().unwrap();
    let runs = micros.map(|micros| launches.iter().filter(|&&it| it == micros).count());
    assert!(
        matches!(runs, [1, 2, close, best] if best == close + 1 && close >= 2),
        "{runs:?}"
    );
    Ok(())
}
