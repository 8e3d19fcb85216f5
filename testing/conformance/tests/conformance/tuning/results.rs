//! Autotune results outlast the process, and bad ones cost nothing but time.

use std::fs;
use std::path::Path;

use gridlane::prelude::*;
use gridlane::{Error, Result, Settings, Tuner};
use gridlane_conformance::{on_every_device, reopen};

use super::mock_clock::{open, winner};
use super::{add_constant, field, files, read_json};
use crate::runtime::scratch_path;
use gridlane_conformance::process::{is_child, run_child};

on_every_device!(
    results_are_kept_for_as_long_as_the_code_is_the_same,
    the_kernels_of_a_replayed_graph_are_a_candidates_code,
);

fn results_are_kept_for_as_long_as_the_code_is_the_same(client: &Client) -> Result<()> {
    let folder = scratch_path();
    // Gives how many keys a new server tunes and loads.
    let run = |amount: u32, len: usize, change: fn(Settings) -> Settings| -> Result<_> {
        let client = &reopen(client, |settings| change(settings.with_cache(&folder)));
        let mut x = client.zeros(len)?;
        Tuner::new("kept", &[8usize, 4, 2]).run(client, "key", |&units| {
            if units == 2 && len % 2 == 1 {
                return Err(Error::Invalid("the length is odd".into()));
            }
            add_constant::launch(
                client,
                Grid::new(len.div_ceil(units), units),
                &mut x,
                amount,
            )
        })?;
        assert_eq!(client.read(&x)?, vec![amount; len]);
        Ok((
            client.cache_stats().keys_tuned,
            client.cache_stats().keys_loaded,
        ))
    };
    assert_eq!(run(1, 3, |same| same)?, (1, 0));
    assert_eq!(run(1, 3, |same| same)?, (0, 1));
    // A candidate that was never timed gets its chance, and the new result serves both lengths.
    assert_eq!(run(1, 4, |same| same)?, (1, 0));
    assert_eq!(run(1, 5, |settings| settings.with_autotune(false))?, (0, 1));
    assert_eq!(run(2, 4, |same| same)?, (1, 0));
    assert_eq!(run(1, 4, |same| same)?, (0, 1));
    Ok(())
}

fn the_kernels_of_a_replayed_graph_are_a_candidates_code(client: &Client) -> Result<()> {
    let folder = scratch_path();
    for (amount, keys_tuned) in [(1, 1), (1, 0), (2, 1)] {
        let client = &reopen(client, |settings| settings.with_cache(&folder));
        let mut x = client.zeros(1)?;
        let graph =
            client.record(|| add_constant::launch(client, Grid::new(1, 1), &mut x, amount))?;
        Tuner::new("replays", &[1, 2]).run(client, (), |_| client.replay(&graph))?;
        assert_eq!(client.read(&x)?, [amount]);
        assert_eq!(client.cache_stats().keys_tuned, keys_tuned);
    }
    Ok(())
}

/// The winner among 30, 10 and 20, and how many keys were tuned to find it.
fn pick(settings: Settings) -> (u32, u64) {
    let (client, _) = open(settings).unwrap();
    let winner = winner(&client, &[30, 10, 20]).unwrap();
    (winner, client.cache_stats().keys_tuned)
}

fn shipping(file: &Path) -> Settings {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    Settings::default().with_tuning_file(file)
}

#[test]
fn a_file_can_be_made_from_a_warm_cache_and_shipped() {
    let folder = scratch_path();
    let (cache, file) = (folder.join("cache"), folder.join("app.jsonl"));
    assert_eq!(pick(Settings::default().with_cache(&cache)), (10, 1));
    assert_eq!(pick(shipping(&file).with_cache(&cache)), (10, 0));
    assert_eq!(pick(shipping(&file)), (10, 0));
    assert_eq!(fs::read_to_string(&file).unwrap().lines().count(), 1);
    // Another device has results of its own.
    assert_eq!(pick(shipping(&file).with_plane_dim(4)), (10, 1));
    assert_eq!(pick(Settings::default().with_tuning_file(&folder)), (10, 1));
}

/// The fixture makes the slowest candidate win, which timing never would.
#[test]
fn version_1_is_still_read() {
    let file = scratch_path().join("app.jsonl");
    assert_eq!(pick(shipping(&file)), (10, 1));
    let now = read_json(&file);
    let fixture = include_str!("results-version-1.jsonl")
        .replace("DEVICE", &field(&now, "device"))
        .replace("CODE", &field(&now["candidates"][0], "code"));
    fs::write(&file, fixture).unwrap();
    assert_eq!(pick(shipping(&file)), (30, 0));
}

#[test]
fn damaged_and_future_lines_are_passed_over_and_kept() {
    let file = scratch_path().join("app.jsonl");
    pick(shipping(&file));
    let line = fs::read_to_string(&file).unwrap();
    let future = line.replace("\"version\":1", "\"version\":2");
    let other_winner = line.replace("\"nanos\":30000", "\"nanos\":3000");
    let nested = line.replace("\"candidates\":", &format!("\"x\":{}", "[".repeat(100_000)));
    for bad in [
        &future,
        &other_winner,
        &nested,
        &line[..line.len() / 2],
        "\0\u{ff}",
    ] {
        fs::write(&file, bad).unwrap();
        assert_eq!(pick(shipping(&file)), (10, 1));
        assert_eq!(pick(shipping(&file)), (10, 0));
        assert!(fs::read_to_string(&file).unwrap().starts_with(bad));
    }

    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let mut bytes = line.clone().into_bytes();
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => drop(bytes.remove(at)),
            1 => bytes.insert(at, rng.u8(b'0'..=b'9')),
            2 => bytes[at] = rng.choice(*b"\"{}[],:\n").unwrap(),
            _ => bytes[at] = rng.u8(..),
        }
        fs::write(&file, &bytes).unwrap();
        assert_eq!(pick(shipping(&file)).0, 10, "{}", bytes.escape_ascii());
    }
}

/// A file with a line for each of two devices, in the forms that editors and shells give it.
fn as_people_save_it(first: &str, second: &str) -> Vec<Vec<u8>> {
    let spaced = |line: &str| line.replace("\":", "\": ").replace(",\"", ", \"");
    let windows = format!("\u{feff}{first}\r\n{second}\r\n");
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| windows.encode_utf16().flat_map(bytes).collect());
    let texts = [
        format!("\u{feff}{first}\n{second}\n"),
        format!("{first} \n{second}\t \r\n"),
        format!("\n\n  {first}\n \n\t{second}\u{a0}\n\n"),
        format!("{first}\r{second}\r"),
        format!("{first}\n{second}"),
        format!("{first}{second}"),
        format!("\u{feff}{first}\n\u{feff}{second}\n"),
        format!("\u{feff}{first}\u{feff}{second}"),
        format!("{}\n{}\n", spaced(first), spaced(second)),
        windows,
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain(utf16)
        .collect()
}

#[test]
fn a_file_is_read_and_added_to_however_it_was_saved() {
    if !is_child() {
        return assert_eq!(run_child(&[]), "");
    }
    let folder = scratch_path();
    let tuned = |file: &Path| [2, 4].map(|plane| pick(shipping(file).with_plane_dim(plane)).1);
    assert_eq!(tuned(&folder.join("clean")), [1, 1]);
    let clean = fs::read_to_string(folder.join("clean")).unwrap();
    let (first, second) = clean.trim().split_once('\n').unwrap();
    for (nth, bytes) in as_people_save_it(first, second).into_iter().enumerate() {
        let [saved, grown] = ["saved", "grown"].map(|name| folder.join(format!("{name}-{nth}")));
        fs::write(&saved, &bytes).unwrap();
        assert_eq!(tuned(&saved), [0, 0], "{}", bytes.escape_ascii());
        assert_eq!(fs::read(&saved).unwrap(), bytes);

        assert_eq!(pick(shipping(&saved).with_plane_dim(8)), (10, 1));
        // Under a new name, it is checked for damage again.
        fs::rename(&saved, &grown).unwrap();
        assert_eq!(pick(shipping(&grown).with_plane_dim(8)), (10, 0));
        assert_eq!(tuned(&grown), [0, 0], "{}", bytes.escape_ascii());
    }
}

#[test]
fn damage_to_a_shipped_file_gets_one_warning() {
    if !is_child() {
        let stderr = run_child(&[]);
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        let warning = "damaged.jsonl`, line 3 and 4 more are damaged or of another version";
        return assert!(stderr.contains(warning), "{stderr}");
    }
    let [clean, file] = {
        let folder = scratch_path();
        ["clean.jsonl", "damaged.jsonl"].map(|name| folder.join(name))
    };
    pick(shipping(&clean));
    let line = fs::read_to_string(&clean).unwrap();
    let changed = [
        ("\"version\":1", "\"version\":2"),
        ("\"nanos\":30000", "\"nanos\":3000"),
        ("\"device\"", "\"devise\""),
    ];
    let changed = changed.map(|(from, to)| line.replace(from, to)).concat();
    fs::write(
        &file,
        format!("{line}\n<<<<<<< HEAD\n{changed}{}", &line[..50]),
    )
    .unwrap();
    for _ in 0..2 {
        assert_eq!(pick(shipping(&file)), (10, 0));
    }
}

#[test]
fn the_caches_file_is_bounded() {
    let folder = scratch_path();
    let cached = || Settings::default().with_cache(&folder);
    pick(cached());
    let file = &files(&folder, "jsonl")[0];
    fs::write(file, format!("{}\n", "x".repeat(1023)).repeat(5 << 10)).unwrap();
    assert_eq!(pick(cached()), (10, 1));
    assert!(file.metadata().unwrap().len() <= 2 << 20);
    assert_eq!(pick(cached()), (10, 0));
}
