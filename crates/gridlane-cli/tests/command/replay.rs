use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

const MIB: u64 = 1 << 20;

struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr))
    }

    fn number(&self, field: &str) -> u64 {
        self.json()[field].as_u64().unwrap()
    }
}

fn command(trace: &Path, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gridlane"));
    command
        .arg("replay")
        .arg(trace)
        .args(options.split_whitespace());
    command
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Ran {
        status: output.status.code().unwrap(),
        stdout,
        stderr,
    }
}

fn replay(trace: &Path, options: &str) -> Ran {
    run(&mut command(trace, options))
}

fn file(name: &str, text: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path
}

fn recorded() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../gridlane-runtime/tests/traces/gpt2-decode.trace")
}

/// Fills 16 MiB, frees every other buffer, and asks for a quarter.
fn checkerboard(name: &str) -> PathBuf {
    let mut text = String::new();
    (0..16).for_each(|id| writeln!(text, "a {id} {}", MIB - id).unwrap());
    (0..16)
        .step_by(2)
        .for_each(|id| writeln!(text, "f {id}").unwrap());
    file(name, &(text + "a 16 4194304\n"))
}

#[test]
fn a_recorded_trace_completes_at_1_02_and_reports_its_figures() {
    let ran = replay(&recorded(), "--budget 1.02x --no-spill --json");
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!(ran.json()["completed"], true);
    assert_eq!((ran.number("events"), ran.number("spilled")), (56_288, 0));
    assert_eq!(
        (ran.number("peak_live") / MIB, ran.number("allocated") / MIB),
        (946, 25_024)
    );
    assert!(ran.number("peak_reserved") * 100 <= ran.number("peak_live") * 102);
    assert!((1..ran.number("allocated") / 20).contains(&ran.number("moved")));
    assert!(
        ran.number("page_allocations") > 0 && ran.json()["ns_per_event"].as_f64().unwrap() > 0.0
    );

    let table = replay(&recorded(), "--budget 1GiB").stdout;
    assert!(
        table.contains("1024.0 MiB") && table.contains("of peak live"),
        "{table}"
    );
}

#[test]
fn a_trace_that_does_not_fit_exits_1_unless_it_may_spill() {
    let ran = replay(&recorded(), "--budget 0.6x --no-spill --json");
    assert_eq!(
        (ran.status, &ran.json()["completed"]),
        (1, &Value::Bool(false))
    );
    assert!(
        ran.stderr.contains("does not fit, at event"),
        "{}",
        ran.stderr
    );
    let ran = replay(&recorded(), "--budget 0.6x --json");
    assert!(ran.status == 0 && ran.number("spilled") > 0);
}

#[test]
fn the_checkerboard_keeps_every_byte_in_real_memory() {
    let trace = checkerboard("real.trace");
    for device in ["", "--device cpu", "--device interpreter"] {
        let ran = replay(
            &trace,
            &format!("--budget 16MiB --no-spill --json {device}"),
        );
        assert_eq!(ran.status, 0, "{}", ran.stderr);
        assert!(ran.number("moved") > 0 && ran.number("peak_reserved") == 16 * MIB);
        let ran = replay(&trace, &format!("--budget 6MiB --json {device}"));
        assert!(
            ran.status == 0 && ran.number("spilled") >= 9 * MIB,
            "{}",
            ran.stderr
        );
        assert_eq!(
            replay(&trace, &format!("--budget 15MiB --no-spill {device}")).status,
            1
        );
    }
}

#[test]
fn replaying_a_trace_does_not_record_over_it() {
    let trace = file("kept.trace", "a 0 5\na 1 0\nf 1\n");
    let ran = run(command(&trace, "--device interpreter").env("GRIDLANE_MEMORY_TRACE", &trace));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    assert_eq!(run(command(&trace, "--svg").arg(&trace)).status, 2);
    assert_eq!(
        std::fs::read_to_string(trace).unwrap(),
        "a 0 5\na 1 0\nf 1\n"
    );
}

#[test]
fn the_picture_marks_relocations_and_keeps_the_name_as_text() {
    let picture = file("picture.svg", "");
    let trace = checkerboard(if cfg!(unix) {
        "<b>&\u{1}.trace"
    } else {
        "&.trace"
    });
    assert_eq!(
        run(command(&trace, "--budget 16MiB --svg").arg(&picture)).status,
        0
    );
    let svg = std::fs::read_to_string(&picture).unwrap();
    assert!(svg.starts_with("<svg") && svg.trim_end().ends_with("</svg>"));
    assert!(svg.contains("&amp;") && !svg.contains("<b>") && !svg.contains('\u{1}'));
    assert!(
        ["live", "reserved", "budget", "relocations (1)"]
            .iter()
            .all(|label| svg.contains(label))
    );
    // One mark, and its like in the legend.
    assert_eq!(svg.matches("<circle").count(), 2);
}

#[test]
fn an_empty_trace_completes() {
    let picture = file("empty.svg", "");
    let trace = file("empty.trace", "# nothing\n");
    let ran = run(command(&trace, "--budget 1.02x --json --svg").arg(&picture));
    assert_eq!((ran.status, ran.number("events")), (0, 0));
    assert!(ran.stderr.contains("no events"), "{}", ran.stderr);
    assert!(!std::fs::read_to_string(picture).unwrap().contains("NaN"));
}

#[test]
fn a_budget_below_one_page_is_named_as_the_cause() {
    let ran = replay(&file("small.trace", "a 1 1000\n"), "--budget 2x");
    assert_eq!(ran.status, 1);
    assert!(ran.stderr.contains("whole pages"), "{}", ran.stderr);
}

#[test]
fn a_trace_can_come_from_standard_input() {
    let mut command = command(Path::new("-"), "--json");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(b"a 1 300\r\n")
        .unwrap();
    let json: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(json["peak_live"], 300);
}

#[test]
fn bad_input_exits_1_and_wrong_usage_exits_2() {
    let good = file("good.trace", "a 1 8\n");
    let cases = [
        (
            file("bad.trace", "a 1 8\nf 1\n\nf 1\n"),
            "",
            1,
            "line 4: double free",
        ),
        ("missing.trace".into(), "", 1, "cannot open missing.trace"),
        (env!("CARGO_TARGET_TMPDIR").into(), "", 1, "cannot"),
        (good.clone(), "--device abacus", 1, "abacus"),
        (good.clone(), "--budget lots", 2, "900MiB"),
        (good.clone(), "--budget NaNx", 2, "1.02x"),
        (good.clone(), "--budget=-1x", 2, "above 0"),
        (good.clone(), "--budget 0", 2, "above 0"),
    ];
    for (trace, options, status, message) in cases {
        let ran = replay(&trace, &format!("--json {options}"));
        assert_eq!((ran.status, ran.stdout.as_str()), (status, ""), "{options}");
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
    let ran = replay(&good, "--svg no/such/folder.svg");
    assert!(ran.status == 1 && ran.stderr.contains("cannot write no/such/folder.svg"));
}
