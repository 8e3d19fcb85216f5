//! The command, on the stand-in for the driver. Its times mean nothing there.

#![cfg(target_os = "linux")]

use std::process::Command;

#[test]
fn each_result_is_right_and_each_ratio_is_judged() {
    let names = "saxpy gelu reduce matmul mandelbrot stencil histogram softmax nbody transpose";
    let report = |time: f64| {
        let each = |name: &str| (name.to_owned(), serde_json::json!({"median": time}));
        let kernels: serde_json::Map<_, _> = names.split(' ').map(each).collect();
        serde_json::json!({"kernels": kernels, "launch_us": time})
    };
    // `sh bench ARGUMENTS` stands in for a Gridlane that is fast unchecked and slow checked.
    let folder = tempfile::tempdir().unwrap();
    let (fast, slow) = (report(1e-6), report(1e9));
    let script = format!("case \"$*\" in *--unchecked) echo '{fast}';; *) echo '{slow}';; esac");
    std::fs::write(folder.path().join("bench"), script).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_plain-cuda"));
    command
        .args(["--small", "--beside", "sh"])
        .current_dir(&folder);
    let output = command
        .envs(gridlane_cuda_double::variables())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let table = String::from_utf8(output.stdout).unwrap();
    for name in names.split(' ').chain(["one launch"]) {
        let row = table.lines().find(|row| row.starts_with(name)).unwrap();
        assert!(
            row.contains(" 0.00") && row.matches("over").count() == 1,
            "{table}"
        );
    }
}

#[test]
fn a_missing_gpu_is_an_error() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plain-cuda"));
    let output = command.args(["--gpu", "999"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("has no GPU 999"));
}

#[test]
fn the_library_is_checked_and_timed_beside_cublas() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cublas.cpp"),
        folder.path().join("cublas.so"),
    );
    let built = Command::new("g++")
        .args(["-shared", "-fPIC", source, "-o"])
        .arg(&library)
        .status();
    assert!(built.unwrap().success());

    let mut command = Command::new(env!("CARGO_BIN_EXE_library-on-cuda"));
    command.args(["--small", "--cublas"]).arg(library);
    let output = command
        .envs(gridlane_cuda_double::variables())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let table = String::from_utf8(output.stdout).unwrap();
    assert_eq!(table.matches("and cuBLAS").count(), 2, "{table}");
    assert_eq!(
        table.matches("GB/s of 3352: 0.00, UNDER").count(),
        8,
        "{table}"
    );
}
