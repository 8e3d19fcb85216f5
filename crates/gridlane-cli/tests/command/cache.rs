use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{finish, gridlane};

fn run(arguments: &str, folder: &Path) -> Value {
    let mut command = gridlane(&format!("{arguments} --json"));
    serde_json::from_str(&finish(command.env("GRIDLANE_CACHE", folder), 0).0).unwrap()
}

#[test]
fn a_second_cpu_run_compiles_nothing_and_clear_removes_only_our_files() {
    let parent = tempfile::tempdir().unwrap();
    let folder = &parent.path().join("cache");
    let info = run("cache info", folder);
    assert_eq!(info["path"], folder.to_str().unwrap());
    assert!(info["entries"] == 0 && info["bytes"] == 0 && !folder.exists());

    let bench = |flag: &str| {
        let report = run(&format!("bench --device cpu --small saxpy {flag}"), folder);
        ["compiled", "loaded"].map(|count| report[count].as_u64().unwrap())
    };
    assert_eq!([bench("--cached"), bench("--cached")], [[2, 0], [0, 2]]);
    // Unless it is asked to, the benchmark uses no cache that has anything in it.
    assert_eq!(bench(""), [2, 0]);

    let theirs = [
        "notes.txt",
        "short.gridlane-kernel",
        "0123456789abcdef0123456789abcdef.o",
    ];
    (theirs.iter()).for_each(|name| fs::write(folder.join(name), "mine").unwrap());
    let their_folder = folder.join("0123456789abcdef0123456789abcdef.gridlane-kernel");
    fs::create_dir(&their_folder).unwrap();
    let info = run("cache info", folder);
    assert!(
        info["entries"] == 2 && info["bytes"].as_u64() > Some(500),
        "{info}"
    );

    let cleared = run("cache clear", folder);
    assert!(
        cleared["entries"] == 0 && cleared["bytes"] == 0,
        "{cleared}"
    );
    assert_eq!(cleared["removed"]["bytes"], info["bytes"]);
    assert_eq!(fs::read_dir(folder).unwrap().count(), theirs.len() + 1);
    assert!(their_folder.exists() && theirs.iter().all(|name| folder.join(name).exists()));
}

#[test]
fn a_cache_that_is_off_or_no_folder_is_said_to_be() {
    assert_eq!(run("cache clear", "off".as_ref())["path"], Value::Null);
    let file = tempfile::NamedTempFile::new().unwrap();
    let (_, err) = finish(gridlane("cache info").env("GRIDLANE_CACHE", file.path()), 1);
    assert!(err.contains("GRIDLANE_CACHE"), "{err}");
    assert!(finish(&mut gridlane("cache purge"), 2).1.contains("clear"));
}
