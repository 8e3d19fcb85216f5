//! Writes the file that `GRIDLANE_PROFILE` names, in Chrome's trace event format.
//!
//! A process may end at any time without closing its devices. So each save ends the file properly,
//! and the next one writes over that ending.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use web_time::Instant;

use rustc_hash::FxHashSet;

use crate::backend::{Clock, DeviceProperties};
use crate::device::Listener;
use crate::json::quoted;
use crate::process::TraceFile;
use crate::server::{Activity, Timed};
use crate::{Error, MemoryUsage, Result};

const VARIABLE: &str = "GRIDLANE_PROFILE";
const VERSION: u32 = 1;
const ENDING: &str = "\n]}\n";
/// Events are saved once there are this many bytes of them, if no wait comes first.
const BUFFER_BYTES: usize = 64 << 10;
/// About the most that viewers open.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The trace's two processes.
const DEVICE: u32 = 1;
const HOST: u32 = 2;

pub(super) struct Trace {
    /// Given up once it is full or has failed.
    output: TraceFile,
    /// The bytes in the file before its ending.
    saved: u64,
    unsaved: String,
    opened: Instant,
    /// The nanoseconds to add to a time of the device's.
    device_offset: Option<i128>,
    named_tracks: FxHashSet<(u32, u64)>,
    memory: Option<[u64; 3]>,
}

impl Trace {
    pub(super) fn create(path: &Path, properties: &DeviceProperties) -> Result<Self> {
        let output =
            TraceFile::open(path, false).map_err(|error| Error::file(VARIABLE, path, &error))?;
        let clock = match properties.clock {
            Clock::Device => "device",
            Clock::Host => "host",
        };
        let (id, name, engine) = (&properties.id, &properties.name, &properties.engine);
        let about = format!(
            r#"{{"version":{VERSION},"device":{},"clock":"{clock}"}}"#,
            quoted(id)
        );
        let process = |pid: u32, name: &str| {
            let name = quoted(name);
            format!(r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":{name}}}}}"#)
        };
        let mut trace = Self {
            output,
            saved: 0,
            unsaved: format!(
                "{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{},\n{}",
                process(DEVICE, &format!("{id}: {name}, {engine}")),
                process(HOST, "host"),
            ),
            opened: Instant::now(),
            device_offset: None,
            named_tracks: FxHashSet::default(),
            memory: None,
        };
        let written = trace.write();
        written.map_err(|error| Error::file(VARIABLE, trace.output.path(), &error))?;
        Ok(trace)
    }

    /// The device's clock showed `time` a moment ago. The shortest such moment is the truest.
    pub(super) fn saw_device_time(&mut self, time: Duration) {
        let offset = self.opened.elapsed().as_nanos() as i128 - time.as_nanos() as i128;
        self.device_offset = Some(self.device_offset.map_or(offset, |old| old.min(offset)));
    }

    fn command(&mut self, command: &Timed) {
        let (category, name, details) = match &command.activity {
            Activity::Launch(kernel, None) => ("launch", &**kernel, "{}".into()),
            Activity::Launch(kernel, Some(cubes)) => {
                ("launch", &**kernel, format!(r#"{{"cubes":{cubes:?}}}"#))
            }
            Activity::Move(name, bytes) => ("copy", *name, format!(r#"{{"bytes":{bytes}}}"#)),
        };
        let track = (DEVICE, command.stream);
        self.name_track(track, || match command.stream {
            0 => "relocation".into(),
            stream => format!("stream {stream}"),
        });
        let start = command.start.as_nanos() as i128 + self.device_offset.unwrap_or(0);
        let start = Duration::from_nanos(u64::try_from(start).unwrap_or(0));
        self.slice(track, [category, name], [start, command.duration], &details);
    }

    fn memory(&mut self, usage: &MemoryUsage) {
        let now = [usage.live_bytes, usage.reserved_bytes, usage.spilled_bytes];
        if self.memory.replace(now) != Some(now) {
            let [live, reserved, spilled] = now;
            let at = Micros(self.opened.elapsed());
            let _ = write!(
                self.unsaved,
                ",\n{{\"ph\":\"C\",\"name\":\"memory\",\"pid\":{DEVICE},\"ts\":{at},\"args\":\
                 {{\"live\":{live},\"reserved\":{reserved},\"spilled\":{spilled}}}}}"
            );
        }
    }

    fn name_track(&mut self, (pid, tid): (u32, u64), name: impl FnOnce() -> String) {
        if self.named_tracks.insert((pid, tid)) {
            let _ = write!(
                self.unsaved,
                ",\n{{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":{pid},\"tid\":{tid},\
                 \"args\":{{\"name\":{}}}}}",
                quoted(&name())
            );
        }
    }

    fn slice(
        &mut self,
        (pid, tid): (u32, u64),
        [category, name]: [&str; 2],
        times: [Duration; 2],
        details: impl Display,
    ) {
        let (name, [start, duration]) = (quoted(name), times.map(Micros));
        let _ = write!(
            self.unsaved,
            ",\n{{\"ph\":\"X\",\"cat\":\"{category}\",\"name\":{name},\"pid\":{pid},\"tid\":{tid},\
             \"ts\":{start},\"dur\":{duration},\"args\":{details}}}"
        );
    }

    /// A trace that cannot go on is worth a warning, but not a failed launch.
    fn save(&mut self) {
        if let Err(error) = self.write() {
            let error = Error::file(VARIABLE, self.output.path(), &error);
            crate::warn(&format!("{error}; the trace ends here"));
            if let Some(mut file) = self.output.give_up() {
                // A full disk may have taken half of the last events.
                let _ = (file.set_len(self.saved))
                    .and_then(|()| file.seek(SeekFrom::End(0)))
                    .and_then(|_| file.write_all(ENDING.as_bytes()));
            }
        }
        self.unsaved.clear();
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(file) = self.output.file().filter(|_| !self.unsaved.is_empty()) else {
            return Ok(());
        };
        let bytes = self.unsaved.len() as u64;
        if self.saved + bytes > MAX_FILE_BYTES {
            return Err(io::Error::other("it has reached 1 GiB"));
        }
        self.unsaved.push_str(ENDING);
        file.seek(SeekFrom::Start(self.saved))?;
        file.write_all(self.unsaved.as_bytes())?;
        self.saved += bytes;
        self.unsaved.clear();
        Ok(())
    }
}

impl Listener for Trace {
    fn settled(&mut self, commands: &[Timed], usage: &MemoryUsage, save: bool) {
        commands.iter().for_each(|command| self.command(command));
        self.memory(usage);
        if save || self.unsaved.len() >= BUFFER_BYTES {
            self.save();
        }
    }

    fn host_work(
        &mut self,
        (category, name): (&str, &str),
        at: Instant,
        details: fmt::Arguments<'_>,
    ) {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        // Viewers take equal numbers for one thread, so these keep clear of the streams'.
        thread_local!(static THREAD: u64 = (1 << 30) + THREADS.fetch_add(1, Ordering::Relaxed));
        let track = (HOST, THREAD.with(|number| *number));
        self.name_track(track, || {
            std::thread::current().name().unwrap_or("thread").into()
        });
        let times = [at.saturating_duration_since(self.opened), at.elapsed()];
        self.slice(track, [category, name], times, details);
        self.save();
    }
}

/// A time in microseconds, to the nanosecond.
struct Micros(Duration);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.as_nanos() % 1000)
    }
}
