//! Keeps the soak working. The long run is not part of the tests.

use std::process::Command;

#[test]
fn a_short_soak_takes_every_kind_of_step_under_pressure() {
    let output = Command::new(env!("CARGO_BIN_EXE_gridlane-soak"))
        .args(["--seconds=0", "--rounds=2"])
        .env("GRIDLANE_DEVICE", "cpu")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    assert!(stderr.contains("spill to host memory"), "{stderr}");
    assert!(
        !stdout.lines().any(|line| line.trim().starts_with("0 ")),
        "{stdout}"
    );
}
