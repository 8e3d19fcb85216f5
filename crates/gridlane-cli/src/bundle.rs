//! `gridlane bundle`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gridlane_runtime::bundle::{self, Contents};
use serde_json::{Value, json};

use crate::output::{self, Failure, Output, plain};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file that GRIDLANE_BUNDLE named
    file: PathBuf,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result<(), Failure> {
    let path = arguments.file.display();
    let failed = |why: String| Failure::Failed(format!("cannot read the bundle `{path}`: {why}"));
    let bytes = bundle::read(&arguments.file).map_err(|error| failed(error.to_string()))?;
    let contents = Contents::read(&bytes).map_err(|flaw| failed(flaw.to_string()))?;

    // A later entry takes the place of an earlier one.
    let newest: BTreeMap<_, _> = (contents.entries.iter())
        .map(|(it, place)| ((&it.kernel, it.key, &it.target), (it, place.len())))
        .collect();
    let mut rows = vec![["kernel", "target", "compiler", "bytes"].map(String::from)];
    let (mut entries, mut targets) = (Vec::<Value>::new(), BTreeMap::<_, u64>::new());
    for (label, bytes) in newest.into_values() {
        *targets.entry(&label.target).or_default() += 1;
        entries.push(json!({
            "name": label.kernel, "target": label.target, "compiler": label.compiler,
            "bytes": bytes,
        }));
        let [kernel, target, compiler] =
            [&label.kernel, &label.target, &label.compiler].map(|it| plain(it));
        rows.push([kernel, target, compiler, bytes.to_string()]);
    }
    let counts = (targets.iter()).map(|(target, count)| format!("{count} for {}", plain(target)));
    let mut text = match &counts.collect::<Vec<_>>()[..] {
        [] => "It holds no kernels.".to_owned(),
        counts => format!(
            "{}\nKernels: {}.",
            output::table(&rows, 3),
            counts.join(", ")
        ),
    };
    let is_ours = gridlane_cpu::family().check(&contents).is_ok();
    if !is_ours {
        text += "\nIts CPU kernels are for another build of Gridlane than this command's, which would not run them.";
    }
    let json = json!({"bytes": bytes.len(), "same_build": is_ours, "targets": targets, "kernels": entries});
    output.report(&json, &text)
}
