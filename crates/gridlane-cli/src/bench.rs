//! `gridlane bench`.

use clap::ValueEnum;
use gridlane::Settings;
use serde_json::{Map, json};

use crate::output::{self, Failure, Output};
use crate::suite::{self, Case, Sizes, Stopwatch};

#[derive(clap::Args)]
pub struct Arguments {
    /// The kernels to run [default: the ten of the suite]
    #[arg(value_name = "NAME")]
    names: Vec<Case>,
    /// Run the twelve further kernels in place of the suite
    #[arg(long, conflicts_with = "names")]
    more: bool,
    /// An id from `gridlane devices` [default: GRIDLANE_DEVICE, or the best device]
    #[arg(long, value_name = "ID")]
    device: Option<String>,
    /// Launch without bounds checks, to see what they cost
    #[arg(long)]
    unchecked: bool,
    /// Run the suite as it is written in WGSL
    #[arg(long, conflicts_with_all = ["more", "unchecked"])]
    wgsl: bool,
    /// Use tiny inputs: a quick check of a device, not a benchmark
    #[arg(long)]
    small: bool,
    /// Use your own kernel cache and not an empty one, to see what a second run costs
    #[arg(long)]
    cached: bool,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    let mut settings = Settings::from_env()?;
    // `first` pays for the miss and for storing the kernel, as a new user's first launch does.
    let empty_cache = (!arguments.cached)
        .then(tempfile::tempdir)
        .and_then(Result::ok);
    if !arguments.cached {
        settings.cache = empty_cache.as_ref().map(|folder| folder.path().into());
    }
    let client = crate::devices::open(settings, arguments.device.as_deref())?;
    let device = client.properties();
    if device.kind == gridlane::DeviceKind::Interpreter && !arguments.small {
        output::note("the interpreter needs many minutes at full size; --small takes seconds");
    }
    let sizes = if arguments.small {
        Sizes::SMALL
    } else {
        Sizes::FULL
    };
    let watch = Stopwatch {
        client: &client,
        checked: !arguments.unchecked,
        is_wgsl: arguments.wgsl,
        shader: Default::default(),
    };
    let mut cases = Case::value_variants().to_vec();
    cases.retain(|case| match arguments.names.as_slice() {
        [] => case.is_in_suite() != arguments.more,
        names => names.contains(case),
    });

    if let Some(case) = cases
        .iter()
        .find(|case| arguments.wgsl && !case.is_in_suite())
    {
        return Err(Failure::Usage(format!(
            "`{}` has no WGSL form",
            case.name()
        )));
    }

    let mut kernels = Map::new();
    let mut rows = vec![["kernel", "first, ms", "min, ms", "median, ms"].map(String::from)];
    let progress = output::progress(cases.len() as u64 + 1);
    for case in cases {
        let name = case.name();
        progress.set_message(name.clone());
        let times = case
            .run(&watch, &sizes)
            .map_err(|failure| failure.within(&name))?;
        let (first, min, median) = (times.first, times.min, times.median);
        kernels.insert(
            name.clone(),
            json!({"first": first, "min": min, "median": median}),
        );
        rows.push([
            name,
            format!("{first:.2}"),
            format!("{min:.2}"),
            format!("{median:.2}"),
        ]);
        progress.inc(1);
    }
    progress.set_message("launch");
    let launch_us =
        suite::launch_cost(&watch, &sizes).map_err(|failure| failure.within("launch"))?;
    drop(progress);

    let json = json!({
        "device": crate::devices::json(device),
        "checked": watch.checked,
        "small": arguments.small,
        "kernels": kernels,
        "launch_us": launch_us,
        "compiled": client.cache_stats().kernels_compiled,
        "loaded": client.cache_stats().kernels_loaded,
    });
    let text = format!(
        "{}: {}, {}; {} launches{}\n\n{}\nA launch costs {launch_us:.2} µs. Every result was checked.",
        device.id,
        device.name,
        device.engine,
        if watch.checked {
            "checked"
        } else {
            "unchecked"
        },
        if arguments.small {
            ", small inputs"
        } else {
            ""
        },
        output::table(&rows, 1),
    );
    output.report(&json, &text)
}
