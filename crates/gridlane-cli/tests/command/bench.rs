use crate::{SUITE, finish, gridlane, json, text};

fn assert_whole_suite(report: &serde_json::Value) {
    let kernels = report["kernels"].as_object().unwrap();
    assert!(kernels.keys().eq(SUITE));
    for times in kernels.values() {
        let [first, min, median] =
            ["first", "min", "median"].map(|key| times[key].as_f64().unwrap());
        assert!(first > 0.0 && min > 0.0 && min <= median, "{times}");
    }
    assert!(report["launch_us"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_suite_is_right_on_the_cpu_with_and_without_checks() {
    for (flag, checked) in [("", true), ("--unchecked", false)] {
        let report = json(&format!("bench --device cpu --small {flag}"));
        assert_whole_suite(&report);
        assert_eq!(report["checked"], checked);
        let engine = std::env::var("GRIDLANE_CPU_ENGINE").unwrap_or("llvm".into());
        assert!(
            report["device"]["engine"]
                .as_str()
                .unwrap()
                .starts_with(&engine)
        );
    }
}

#[test]
fn the_further_kernels_are_right_on_the_cpu_and_pass_the_sanitizer() {
    for sanitize in ["0", "1"] {
        let mut command = gridlane("bench --device cpu --more --small --json");
        let (out, err) = finish(command.env("GRIDLANE_SANITIZE", sanitize), 0);
        assert_eq!(err, "");
        let report: serde_json::Value = serde_json::from_str(&out).unwrap();
        let names = report["kernels"].as_object().unwrap().keys();
        assert_eq!(
            names.filter(|name| !SUITE.contains(&name.as_str())).count(),
            12
        );
    }
}

#[test]
fn the_sanitizer_finds_nothing_in_the_suite() {
    let mut command = gridlane("bench --small --json");
    let (out, err) = finish(command.env("GRIDLANE_SANITIZE", "1"), 0);
    assert_eq!(err, "");
    assert_whole_suite(&serde_json::from_str(&out).unwrap());
}

#[test]
fn names_choose_the_rows_of_the_table() {
    let table = text("bench --device cpu --small stencil saxpy stencil");
    let rows = table.lines().filter_map(|line| line.split(' ').next());
    assert!(
        rows.filter(|name| SUITE.contains(name))
            .eq(["saxpy", "stencil"]),
        "{table}"
    );
    assert!(
        table.contains("median, ms") && table.contains("small inputs"),
        "{table}"
    );
}

#[test]
fn the_default_is_the_full_size() {
    let report = json("bench --device cpu stencil");
    assert_eq!(report["small"], false);
    assert!(
        report["kernels"]
            .as_object()
            .unwrap()
            .keys()
            .eq(["stencil"])
    );
}

#[test]
fn a_failure_names_its_cause_and_prints_no_figures() {
    let (out, err) = finish(&mut gridlane("bench --json --device abacus"), 1);
    assert!(
        out.is_empty() && err.contains("abacus") && err.contains("interpreter"),
        "{err}"
    );

    let mut command = gridlane("bench --json --device cpu transpose");
    let (out, err) = finish(command.env("GRIDLANE_MEMORY_BUDGET", "1MiB"), 1);
    assert!(
        out.is_empty() && err.starts_with("error: transpose: "),
        "{err}"
    );
}
