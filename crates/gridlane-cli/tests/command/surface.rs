//! The subcommands, options and JSON fields are those that `api/command.txt` lists.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{finish, gridlane, json, text};

const LISTING: &str = include_str!("../../../../api/command.txt");

/// The lines under a heading of the help, trimmed.
fn section<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != heading);
    let lines = lines.skip(1).take_while(|line| !line.is_empty());
    lines.map(str::trim)
}

fn fields(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => {
            (items.iter()).for_each(|it| fields(it, &format!("{path}[]"), found))
        }
        Value::Object(object) => {
            (object.iter()).for_each(|(name, it)| fields(it, &format!("{path}.{name}"), found));
        }
        _ => drop(found.insert(path.into())),
    }
}

#[test]
fn the_command_is_as_listed() {
    let mut found = BTreeSet::new();
    for line in section(&text("-h"), "Commands:").filter(|line| !line.starts_with("help")) {
        let name = line.split(' ').next().unwrap();
        let help = text(&format!("{name} -h"));
        for line in section(&help, "Arguments:").chain(section(&help, "Options:")) {
            found.insert(format!("{name} {}", line.split("  ").next().unwrap()));
        }
    }
    for arguments in [
        "devices",
        "bench --device cpu --small saxpy",
        "cache info",
        "run src/suite/wgsl/saxpy.wgsl --device cpu",
        "profile tests/command/profile-version-1.json",
        "replay ../gridlane-runtime/tests/traces/version-1.trace",
    ] {
        let name = arguments.split(' ').next().unwrap();
        fields(&json(arguments), &format!("{name} gives "), &mut found);
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.kernels");
    let mut bench = gridlane("bench --device cpu --small saxpy");
    finish(bench.env("GRIDLANE_BUNDLE", &file), 0);
    let mut listed = crate::bundle::list(&file);
    listed["targets"] = serde_json::json!({"TARGET": 0});
    fields(&listed, "bundle gives ", &mut found);
    let found: String = found.into_iter().map(|line| line + "\n").collect();
    assert!(
        found.lines().eq(LISTING.lines()),
        "if the change is meant, make api/command.txt read:\n{found}"
    );
}
