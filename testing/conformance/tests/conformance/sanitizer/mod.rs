//! Bugs planted in kernels. Each line that a report must quote ends in a comment with the bug's name.

mod innocent;
mod matrices;
mod program;
mod races;
mod traffic;
mod unwritten;

use gridlane::{Client, Error, Result};

fn sanitizer() -> Client {
    gridlane_conformance::open("sanitizer")
}

/// Checks that the work queued so far is reported with exactly the lines of `source` that are marked as `bug`, and with
/// all of `words`.
#[track_caller]
fn assert_reported(client: &Client, source: &str, bug: &str, words: &[&str]) -> Result<()> {
    let report = match client.sync() {
        Err(Error::Sanitizer(report)) => report,
        other => panic!("`{bug}` gave {other:?}"),
    };
    let mark = format!("// {bug}");
    let marked: Vec<_> = (1..)
        .zip(source.lines())
        .filter(|(_, line)| line.ends_with(&mark))
        .collect();
    let mut quoted: Vec<(u32, &str)> = report
        .lines()
        .filter_map(|line| {
            line.split_once(" | ")
                .and_then(|(number, code)| Some((number.trim().parse().ok()?, code)))
        })
        .collect();
    quoted.sort_unstable();
    quoted.dedup();
    assert!(
        !marked.is_empty() && quoted == marked,
        "`{bug}` is at {marked:?}, but:\n{report}"
    );
    assert!(
        words.iter().all(|word| report.contains(word)),
        "{words:?} are not all in:\n{report}"
    );
    client.sync()
}
