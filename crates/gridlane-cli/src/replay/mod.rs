//! `gridlane replay`: runs an allocation trace through the memory pool.

mod picture;
mod targets;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gridlane::MemoryUsage;
use gridlane_runtime::replay::{Event, Trace};
use serde_json::json;

use self::picture::Timeline;
use self::targets::{Counting, Real, Stop, Target};
use crate::output::{self, Failure, Output};

/// Events between two updates of the progress bar.
const PROGRESS_STEP: usize = 1024;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file that GRIDLANE_MEMORY_TRACE recorded, or `-` for standard input
    trace: PathBuf,
    /// The most memory to reserve: a size (900MiB), or a multiple of the trace's peak live bytes
    /// (1.02x)
    #[arg(long, value_parser = Budget::parse, allow_negative_numbers = true)]
    budget: Option<Budget>,
    /// Fail where live data exceeds the budget, instead of spilling idle buffers to the host
    #[arg(long)]
    no_spill: bool,
    /// Use this device's real memory, and check every byte of every buffer
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// Draw live and reserved bytes over time
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Budget {
    Bytes(u64),
    TimesPeak(f64),
}

impl Budget {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let budget = match text.trim().strip_suffix(['x', 'X', '×']) {
            Some(times) => (times.trim().parse().ok())
                .filter(|times: &f64| times.is_finite() && *times > 0.0)
                .map(Self::TimesPeak),
            None => gridlane_runtime::parse_size(text)
                .filter(|&bytes| bytes > 0)
                .map(Self::Bytes),
        };
        budget.ok_or("expected a size such as 900MiB, or a multiple of peak live bytes such as 1.02x, above 0")
    }

    fn bytes(self, trace: &Trace) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::TimesPeak(times) => (times * trace.peak_live() as f64) as u64,
        }
    }
}

struct Outcome {
    /// Events that succeeded.
    replayed: usize,
    time: Duration,
    usage: MemoryUsage,
    stop: Option<Stop>,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<(), Failure> {
    let Arguments {
        trace: path,
        budget,
        no_spill,
        device,
        svg,
    } = arguments;
    if let (Some(Ok(svg)), Ok(path)) = (svg.as_deref().map(Path::canonicalize), path.canonicalize())
        && svg == path
    {
        return Err(Failure::Usage(
            "--svg names the trace itself; give another file".into(),
        ));
    }
    let trace = read(&path)?;
    if trace.events().is_empty() {
        gridlane_runtime::warn("the trace has no events, so it fits any budget");
    }
    let budget = budget.map(|budget| budget.bytes(&trace));
    let mut timeline = svg.is_some().then(|| Timeline::new(trace.events().len()));
    let outcome = match &device {
        None => replay(&trace, Counting::new(budget, !no_spill), timeline.as_mut()),
        Some(id) => replay(
            &trace,
            Real::open(id, budget, !no_spill)?,
            timeline.as_mut(),
        ),
    };
    report(&trace, budget, &outcome, output)?;
    if let (Some(file), Some(timeline)) = (svg, timeline) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        std::fs::write(&file, timeline.draw(&name, budget)?).map_err(|error| {
            Failure::Failed(format!("cannot write {}: {error}", file.display()))
        })?;
    }
    let (at, of) = (outcome.replayed + 1, trace.events().len());
    Err(Failure::Failed(match outcome.stop {
        None => return Ok(()),
        Some(Stop::Full(why)) => format!("the trace does not fit, at event {at} of {of}: {why}"),
        Some(Stop::Broken(why)) => format!("after {} of {of} events: {why}", outcome.replayed),
    }))
}

fn read(path: &Path) -> Result<Trace, Failure> {
    let trace = if path == Path::new("-") {
        Trace::read(io::stdin().lock())
    } else {
        let file = File::open(path)
            .map_err(|error| Failure::Failed(format!("cannot open {}: {error}", path.display())))?;
        Trace::read(BufReader::new(file))
    };
    trace.map_err(|error| Failure::Failed(format!("{}: {error}", path.display())))
}

fn replay<T: Target>(trace: &Trace, mut target: T, mut timeline: Option<&mut Timeline>) -> Outcome {
    let mut buffers: Vec<_> = (0..trace.peak_buffers()).map(|_| None).collect();
    let progress = output::progress(trace.events().len() as u64);
    let mut replayed = 0;
    let start = Instant::now();
    let result = trace.events().iter().try_for_each(|event| {
        match *event {
            Event::Allocate { buffer, bytes } => {
                buffers[buffer as usize] = Some(target.allocate(bytes)?);
            }
            Event::Free { buffer } => {
                if let Some(buffer) = buffers[buffer as usize].take() {
                    target.consume(buffer)?;
                }
            }
        }
        if let Some(timeline) = &mut timeline {
            timeline.record(replayed, &target.usage());
        }
        replayed += 1;
        if replayed % PROGRESS_STEP == 0 {
            progress.set_position(replayed as u64);
        }
        Ok(())
    });
    let (time, usage) = (start.elapsed(), target.usage());
    // What is left is checked too, also after running out of memory, which must lose nothing.
    let checked = buffers
        .into_iter()
        .flatten()
        .try_for_each(|buffer| target.check_and_free(buffer));
    Outcome {
        replayed,
        time,
        usage,
        stop: checked.and(result).err(),
    }
}

fn report(
    trace: &Trace,
    budget: Option<u64>,
    outcome: &Outcome,
    output: &Output,
) -> Result<(), Failure> {
    let Outcome {
        replayed,
        time,
        usage,
        stop,
    } = outcome;
    let events = trace.events().len();
    let ns_per_event = (time.as_nanos() as f64 / (*replayed).max(1) as f64 * 10.0).round() / 10.0;
    let json = json!({
        "completed": stop.is_none(),
        "events": events,
        "peak_live": trace.peak_live(),
        "peak_reserved": usage.peak_reserved_bytes,
        "allocated": usage.allocated_bytes,
        "moved": usage.moved_bytes,
        "spilled": usage.total_spilled_bytes,
        "page_allocations": usage.page_allocations,
        "ns_per_event": ns_per_event,
        "budget": budget,
        "replayed": replayed,
        "allocations": usage.allocations,
        "relocations": usage.relocations,
    });

    let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
    let of_peak = |bytes| format!("{:.3} of peak live", share(bytes, trace.peak_live()));
    let of_allocated = |bytes| {
        format!(
            "{:.2}% of allocated",
            100.0 * share(bytes, usage.allocated_bytes)
        )
    };
    let of_allocations = format!(
        "{:.2}% of allocations",
        100.0 * share(usage.page_allocations, usage.allocations)
    );
    let row = |name: &str, value: String, note: String| [name.to_owned(), value, note];
    let plain = |name, value| row(name, value, String::new());
    let rows = [
        plain(
            "completed",
            if stop.is_none() { "yes" } else { "no" }.to_owned(),
        ),
        plain("events", format!("{replayed} of {events}")),
        row(
            "budget",
            budget.map_or("none".to_owned(), size),
            budget.map(of_peak).unwrap_or_default(),
        ),
        plain("peak live", size(trace.peak_live())),
        row(
            "peak reserved",
            size(usage.peak_reserved_bytes),
            of_peak(usage.peak_reserved_bytes),
        ),
        plain("allocated", size(usage.allocated_bytes)),
        row(
            "moved",
            size(usage.moved_bytes),
            of_allocated(usage.moved_bytes),
        ),
        row(
            "spilled",
            size(usage.total_spilled_bytes),
            of_allocated(usage.total_spilled_bytes),
        ),
        plain("relocations", usage.relocations.to_string()),
        row(
            "page allocations",
            usage.page_allocations.to_string(),
            of_allocations,
        ),
        plain("time an event", format!("{ns_per_event:.0} ns")),
    ];
    output.report(&json, &output::table(&rows, 3))
}

fn size(bytes: u64) -> String {
    match unit_for(bytes) {
        (name, 1) => format!("{bytes} {name}"),
        (name, unit) => format!("{:.1} {name}", bytes as f64 / unit as f64),
    }
}

/// The largest unit of which `bytes` are at least ten.
fn unit_for(bytes: u64) -> (&'static str, u64) {
    let units = [
        ("TiB", 1 << 40),
        ("GiB", 1 << 30),
        ("MiB", 1 << 20),
        ("KiB", 1 << 10),
    ];
    units
        .into_iter()
        .find(|(_, unit)| bytes / unit >= 10)
        .unwrap_or(("bytes", 1))
}
