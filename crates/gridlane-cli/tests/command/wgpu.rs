use gridlane::{Client, Error, Source};

use crate::{SUITE, finish, gridlane, json};

#[test]
fn the_suite_is_right_on_wgpu_with_and_without_checks() {
    for flag in ["", "--unchecked"] {
        let report = json(&format!("bench --device wgpu --small {flag}"));
        assert_eq!(report["device"]["id"], "wgpu:0");
        assert!(report["kernels"].as_object().unwrap().keys().eq(SUITE));
    }
}

#[test]
fn every_kernel_has_wgsl_with_no_adapter() {
    let client = Client::open("wgpu").unwrap();
    for name in SUITE {
        let mut command = gridlane(&format!("emit {name} --target wgsl"));
        let (wgsl, _) = finish(command.env("WGPU_BACKEND", "noop"), 0);
        assert!(
            wgsl.starts_with(&format!("// The kernel `{name}`")),
            "{wgsl}"
        );
        // Only valid WGSL gets as far as the search for its entry point.
        let refusal = client.compile_source(Source::wgsl(wgsl, "absent"));
        assert!(
            matches!(&refusal, Err(Error::Compile { reason, .. }) if reason.contains("no `@compute`")),
            "{refusal:?}"
        );
    }
}
