//! The CUDA back end, with no GPU.

use crate::{SUITE, finish, gridlane, text};

#[test]
fn every_kernel_has_cuda_source() {
    for name in SUITE {
        let checked = text(&format!("emit {name} --target cuda"));
        let entry = format!("__launch_bounds__(256) {name}_general(");
        assert!(checked.contains(&entry), "{checked}");
        assert!(checked.contains("gl::fault(launch"), "{checked}");
        let unchecked = text(&format!("emit {name} --target cuda --unchecked"));
        assert!(!unchecked.contains("gl::fault(launch"), "{unchecked}");
    }
}

#[test]
fn a_missing_gpu_is_an_error() {
    let mut command = gridlane("bench --device cuda");
    let (_, error) = finish(command.env("CUDA_VISIBLE_DEVICES", "-1"), 1);
    assert!(error.contains("`cuda:0`"), "{error}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_suite_is_right_on_the_stand_in_for_the_driver() {
    for flag in ["", "--unchecked"] {
        let mut command = gridlane(&format!("bench --small --json {flag}"));
        command.envs(gridlane_cuda_double::variables());
        let (report, launched) = finish(command.env("GRIDLANE_DOUBLE_VERBOSE", "1"), 0);
        // Only the proven entries are as short as plain CUDA.
        assert!(launched.contains("launched softmax_proven"), "{launched}");
        assert!(!launched.contains("_general"), "{launched}");
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["device"]["id"], "cuda:0");
        assert!(report["kernels"].as_object().unwrap().keys().eq(SUITE));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_gpu_that_cannot_be_used_is_not_passed_over_in_silence() {
    let mut command = gridlane("bench --small saxpy");
    command.envs(gridlane_cuda_double::variables());
    let (report, warning) = finish(command.env("GRIDLANE_NVRTC", "/no/such/folder"), 0);
    assert!(!report.starts_with("cuda"), "{report}");
    assert!(warning.contains("no usable NVRTC"), "{warning}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_bundle_of_cubins_needs_no_nvrtc() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.kernels");
    let bench = |names: &str, more: [(&str, &str); 1], status| {
        let mut command = gridlane(&format!("bench --small --json {names}"));
        command.envs(gridlane_cuda_double::variables()).envs(more);
        finish(command.env("GRIDLANE_BUNDLE", &file), status)
    };
    let targets = [("GRIDLANE_BUNDLE_TARGETS", "sm_75,sm_80,sm_90,sse2")];
    bench("--device cuda saxpy", targets, 0);
    bench("--device cpu saxpy", targets, 0);
    let listed = crate::bundle::list(&file);
    assert_eq!(listed["targets"].as_object().unwrap().len(), 4, "{listed}");

    let no_nvrtc = [("GRIDLANE_NVRTC", "/no/such/folder")];
    let (report, warnings) = bench("saxpy", no_nvrtc, 0);
    assert!(
        report.contains(r#""id":"cuda:0""#) && report.contains(r#""compiled":0"#),
        "{report}"
    );
    assert_eq!(warnings, "");
    assert!(bench("gelu", no_nvrtc, 1).1.contains("no usable NVRTC"));
    assert!(
        bench("gelu", [("GRIDLANE_BUNDLE_STRICT", "1")], 1)
            .1
            .contains("lacks it for sm_")
    );
}
