//! `gridlane profile`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::output::{self, Failure, Output, plain};

const VERSION: u64 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file that GRIDLANE_PROFILE named
    trace: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    other_data: About,
    trace_events: Vec<Event>,
}

#[derive(Deserialize)]
struct About {
    version: u64,
    device: String,
    clock: String,
}

/// Only a slice of time has a category and a duration, which is in microseconds.
#[derive(Deserialize)]
struct Event {
    name: String,
    cat: Option<String>,
    dur: Option<f64>,
}

struct Times {
    count: u64,
    total: f64,
    min: f64,
    max: f64,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    let path = arguments.trace.display();
    let failed = |why: String| Failure::Failed(format!("cannot read the trace `{path}`: {why}"));
    let file = File::open(&arguments.trace).map_err(|error| failed(error.to_string()))?;
    let trace: Trace = serde_json::from_reader(BufReader::new(file))
        .map_err(|error| failed(format!("{error}; GRIDLANE_PROFILE=FILE.json writes one")))?;
    let About {
        version,
        device,
        clock,
    } = trace.other_data;
    if version != VERSION {
        return Err(failed(format!(
            "it has version {version}, and this command reads {VERSION}"
        )));
    }

    let mut sums = BTreeMap::new();
    for event in trace.trace_events {
        if let Some((kind, time)) = event.cat.zip(event.dur) {
            let times = sums.entry((kind, event.name)).or_insert(Times {
                count: 0,
                total: 0.0,
                min: time,
                max: time,
            });
            (times.count, times.total) = (times.count + 1, times.total + time);
            (times.min, times.max) = (times.min.min(time), times.max.max(time));
        }
    }
    let mut sums = Vec::from_iter(sums);
    let is_other = |(kind, _): &(String, String)| kind != "launch";
    sums.sort_by(|a, b| {
        (is_other(&a.0).cmp(&is_other(&b.0))).then(b.1.total.total_cmp(&a.1.total))
    });

    let heads = [
        "kind",
        "name",
        "count",
        "total, ms",
        "mean, µs",
        "min, µs",
        "max, µs",
    ];
    let (mut rows, mut entries) = (vec![heads.map(String::from)], Vec::<Value>::new());
    for ((kind, name), times) in sums {
        let Times {
            count,
            total,
            min,
            max,
        } = times;
        entries.push(json!({
            "kind": kind, "name": name, "count": count,
            "total_us": total, "min_us": min, "max_us": max,
        }));
        rows.push([
            plain(&kind),
            plain(&name),
            count.to_string(),
            format!("{:.3}", total / 1e3),
            format!("{:.2}", total / count as f64),
            format!("{min:.2}"),
            format!("{max:.2}"),
        ]);
    }
    let (table, title) = (
        output::table(&rows, 2),
        format!("{device}, by the {clock}'s clock"),
    );
    let json = json!({"device": device, "clock": clock, "rows": entries});
    output.report(&json, &format!("{}\n\n{table}", plain(&title)))
}
