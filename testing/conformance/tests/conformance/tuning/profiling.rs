//! Profiles, the summary by kernel, the trace, spans, and names for `perf`.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gridlane::prelude::*;
use gridlane::{Clock, Result, Tuner};
use gridlane_conformance::{on_every_device, on_host_devices, open, reopen};
use gridlane_ir::{Builder, Ty};
use gridlane_runtime::launch::Launch;
use tinyjson::JsonValue;
use tracing::span;

use super::{add_to, dawdle, doubled, field, gather, over, read_json, rounds_for};
use crate::runtime::{assert_fails, scratch_path};
use gridlane_conformance::process::{is_child, run_child};

on_every_device!(
    a_hundred_times_the_launches_take_about_a_hundred_times_as_long,
    profiles_nest_and_span_flushes_and_threads,
    the_summary_counts_each_kernel,
    the_trace_has_every_kind_of_event,
    a_trace_is_whole_though_its_device_is_never_closed,
);
on_host_devices!(host_devices_stamp_their_own_work);

fn a_hundred_times_the_launches_take_about_a_hundred_times_as_long(client: &Client) -> Result<()> {
    let mut rounds = rounds_for(client, Duration::from_micros(50))?;
    let mut out = client.empty(64)?;
    let mut time = |launches, rounds| -> Result<f64> {
        let mut launch = |_| super::spin::launch(client, Grid::new(64, 1), &mut out, rounds);
        let ((), profile) = client.profile(|| (0..launches).try_for_each(&mut launch))?;
        Ok(profile.duration.as_secs_f64())
    };
    // Other processes only ever lengthen a time, so each is the shortest so far.
    let (mut few, mut many) = (f64::MAX, f64::MAX);
    for _ in 0..20 {
        // A driver may tidy up after a long burst during the next few short ones.
        for _ in 0..10 {
            few = few.min(time(10, rounds)?);
        }
        many = many.min(time(1000, rounds)?);
        if (25.0..400.0).contains(&(many / few)) {
            return Ok(());
        }
        // A submission under a validation layer costs more than ten short launches do.
        if many / few < 25.0 && rounds < 15_000 {
            (rounds, few, many) = (4 * rounds, f64::MAX, f64::MAX);
        }
    }
    panic!("10 launches took {few} s, and 1000 took {many} s");
}

fn profiles_nest_and_span_flushes_and_threads(client: &Client) -> Result<()> {
    dawdle(client, 1).and(client.sync())?;
    let (wall, outer) = (Instant::now(), client.start_profile());
    drop(client.start_profile());
    let mut parts = Vec::new();
    for _ in 0..3 {
        let start = client.start_profile();
        dawdle(client, 50)?;
        client.flush();
        dawdle(client, 50)?;
        parts.push(client.end_profile_async(start));
    }
    let end = || client.end_profile(outer);
    let whole = std::thread::scope(|scope| scope.spawn(end).join().unwrap())?;
    let (mut sum, wall) = (Duration::ZERO, wall.elapsed());
    for part in parts {
        let part = part.wait()?;
        assert!(!part.duration.is_zero() && part.clock == client.properties().clock);
        sum += part.duration;
    }
    // A GPU's clock rounds, and runs a little apart from the host's.
    assert!(sum <= whole.duration.mul_f64(1.01), "{sum:?} in {whole:?}");
    assert!(
        whole.duration <= wall.mul_f64(1.01),
        "{whole:?} in {wall:?}"
    );
    let elsewhere = client.stream().end_profile(client.start_profile());
    assert_fails(elsewhere, &["another stream"]);
    Ok(())
}

fn host_devices_stamp_their_own_work(client: &Client) -> Result<()> {
    assert_eq!(client.profile(|| Ok(()))?.1.clock, Clock::Device);
    Ok(())
}

fn the_summary_counts_each_kernel(client: &Client) -> Result<()> {
    let (mut x, far) = (client.zeros(1)?, client.create(&[9])?);
    let graph = client.record(|| add_to(client, &mut x, 1))?;
    client.replay(&graph)?;
    let mut spoiled = client.empty(1)?;
    let (inner, outer) = client.profile_kernels(|| {
        (0..300).try_for_each(|_| add_to(client, &mut x, 1))?;
        gather::launch(client, over(&far), &far, &far, &mut spoiled)?;
        let both = || client.replay(&graph).and(dawdle(&client.stream(), 10));
        Ok(client.profile_kernels(both)?.1)
    })?;
    let counts = |summary: &gridlane::KernelSummary| {
        assert!(summary.kernels.is_sorted_by(|a, b| a.total >= b.total));
        let rows = summary
            .kernels
            .iter()
            .inspect(|it| assert!(it.min <= it.max));
        let mut rows: Vec<_> = rows
            .map(|it| format!("{} {}", it.name, it.launches))
            .collect();
        rows.sort();
        rows
    };
    assert_eq!(counts(&inner), ["add 1", "spin 1"]);
    assert_eq!(counts(&outer), ["add 301", "gather 1", "spin 1"]);
    let table = outer.to_string();
    let is_add = |line: &str| line.split_whitespace().take(2).eq(["add", "301"]);
    assert!(
        table.starts_with("kernel") && table.lines().any(is_add),
        "{table}"
    );
    // Timing changes neither results nor failures.
    assert_eq!(client.read(&x)?, [302]);
    assert_fails(client.read(&spoiled), &["index 9"]);
    Ok(())
}

const AWKWARD: &str = "say \"hi\" \\ \n</script> \u{1}é";

fn launch_awkward(client: &Client) -> Result<()> {
    let trace = |(): &(), mut b: Builder, _: &_| {
        let out = b.buffer_arg("out", 4, 4, true);
        let (index, value) = (b.constant(Ty::Usize, 0), b.constant(Ty::U32, 1));
        b.store(out, index, value);
        b
    };
    let (out, mut launch) = (
        client.empty::<u32>(1)?,
        Launch::new(client, Grid::new(1, 1), true),
    );
    // SAFETY: no other test gives its server a kernel with this key, and the buffer has an element.
    unsafe { launch.buffer_mut(&out).submit(AWKWARD, (), trace) }
}

fn events(path: &Path) -> Vec<JsonValue> {
    let trace = read_json(path);
    assert_eq!(field(&trace["otherData"], "version"), "1");
    trace["traceEvents"].get::<Vec<_>>().unwrap().clone()
}

fn slices<'a>(events: &'a [JsonValue], category: &str, name: &str) -> Vec<&'a JsonValue> {
    let is_it = |it: &&JsonValue| {
        field(it, "ph") == "X" && field(it, "cat") == category && field(it, "name") == name
    };
    events.iter().filter(is_it).collect()
}

fn the_trace_has_every_kind_of_event(client: &Client) -> Result<()> {
    let path = scratch_path();
    let beneath_nothing = client.settings().clone().with_profile(path.join("a.json"));
    assert_fails(Client::open_with(&beneath_nothing), &["GRIDLANE_PROFILE"]);
    let opened = Instant::now();
    let client = &reopen(client, |settings| settings.with_profile(&path));
    assert!(events(&path).iter().all(|event| field(event, "ph") != "X"));

    let gap = client.empty::<u8>(8 << 20)?;
    let (x, mut y) = (client.create(&[1, 2])?, client.zeros(2)?);
    client.copy(&doubled(&client.stream(), &x)?, &mut y)?;
    launch_awkward(client)?;
    Tuner::new(AWKWARD, &[1, 2]).run(client, AWKWARD, |_| add_to(client, &mut y, 1))?;
    drop(gap);
    client.memory_cleanup()?;
    assert_eq!(client.read(&y)?, [3, 5]);

    let (events, elapsed) = (events(&path), opened.elapsed().as_secs_f64() * 1e6);
    let one = |category, name| {
        let found = slices(&events, category, name);
        assert!(!found.is_empty(), "no {category} `{name}` in {events:#?}");
        found[0]
    };
    let number = |event: &JsonValue, name: &str| *event[name].get::<f64>().unwrap();
    for category in ["launch", "compile", "tune"] {
        assert!(number(one(category, AWKWARD), "ts") < elapsed);
    }
    for name in ["write", "zero", "copy", "read"] {
        assert_eq!(number(&one("copy", name)["args"], "bytes"), 8.0);
    }
    assert!(number(&one("relocation", "relocation")["args"], "moved") > 0.0);
    let (launch, copy) = (one("launch", "double"), one("copy", "copy"));
    assert_eq!(field(&launch["args"], "cubes"), "[1,1,1]");
    assert!(number(launch, "ts") + number(launch, "dur") <= number(copy, "ts") + 2.0);
    assert!(number(one("compile", "double"), "ts") < number(launch, "ts"));
    assert_ne!(launch["tid"], copy["tid"]);
    for slice in events.iter().filter(|event| field(event, "ph") == "X") {
        let is_on_track = |it: &&JsonValue| {
            ["pid", "tid"]
                .iter()
                .all(|id| field(it, id) == field(slice, id))
        };
        assert_eq!(
            field(events.iter().find(is_on_track).unwrap(), "name"),
            "thread_name"
        );
    }
    let counters = events.iter().filter(|event| field(event, "ph") == "C");
    let live: Vec<_> = counters.map(|it| number(&it["args"], "live")).collect();
    assert!(
        live.contains(&f64::from(8 << 20)) && live.last() == Some(&16.0),
        "{live:?}"
    );
    Ok(())
}

fn a_trace_is_whole_though_its_device_is_never_closed(client: &Client) -> Result<()> {
    if is_child() {
        let mut x = client.zeros(1)?;
        (0..1000).try_for_each(|_| add_to(client, &mut x, 1))?;
        client.sync()?;
        std::process::exit(0);
    }
    let path = scratch_path();
    run_child(&[("GRIDLANE_PROFILE", path.to_str().unwrap())]);
    assert_eq!(slices(&events(&path), "launch", "add").len(), 1000);
    Ok(())
}

#[derive(Clone, Default)]
struct SpanNames(Arc<Mutex<Vec<&'static str>>>);

impl tracing::Subscriber for SpanNames {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
        self.0.lock().unwrap().push(span.metadata().name());
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn a_subscriber_sees_spans() -> Result<()> {
    if !is_child() {
        run_child(&[]);
        return Ok(());
    }
    let (names, client) = (SpanNames::default(), &open("interpreter"));
    tracing::subscriber::set_global_default(names.clone()).unwrap();
    let mut x = client.zeros(1)?;
    add_to(client, &mut x, 1)?;
    let tuned = || Tuner::new("spans", &[1, 2]).run(client, (), |_| add_to(client, &mut x, 1));
    client.replay(&client.record(tuned)?)?;
    let expected = ["trace", "compile", "launch", "record", "tune", "replay"];
    assert_eq!(*names.0.lock().unwrap(), expected);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn cpu_kernels_are_named_for_perf() -> Result<()> {
    let client = reopen(&open("cpu"), |settings| settings.with_perf_map(true));
    launch_awkward(&client)?;
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    let fields: Vec<_> = map.lines().last().unwrap().splitn(3, ' ').collect();
    assert_eq!(fields[2], "gridlane::say \"hi\" \\  </script>  é");

    let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let (start, end) = (hex(fields[0]), hex(fields[0]) + hex(fields[1]));
    let holds_it = |mapping: &str| {
        let (range, rest) = mapping.split_once(' ').unwrap();
        let (low, high) = range.split_once('-').unwrap();
        hex(low) <= start && start < end && end <= hex(high) && rest.starts_with("r-x")
    };
    assert!(
        fs::read_to_string("/proc/self/maps")
            .unwrap()
            .lines()
            .any(holds_it)
    );
    Ok(())
}
