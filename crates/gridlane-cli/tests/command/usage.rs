use crate::{finish, gridlane, text};

#[test]
fn wrong_usage_exits_with_2_and_says_what_is_right() {
    for (arguments, hint) in [
        ("", "Usage"),
        ("bnech", "bench"),
        ("bench saxpi", "saxpy"),
        ("emit saxpy", "--target"),
        ("emit ops.matmul --target ir", "--list"),
        ("emit ops.map.f32 --target ir --unchecked", "always checks"),
        ("emit saxpy --target spirv", "llvm"),
        ("emit saxpy --target ir --json", "--json"),
    ] {
        let (out, err) = finish(&mut gridlane(arguments), 2);
        assert!(out.is_empty() && err.contains(hint), "{arguments}: {err}");
    }
    assert!(text("--version").contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_wrong_setting_exits_with_1_and_names_itself() {
    let (_, err) = finish(gridlane("devices").env("GRIDLANE_CPU_THREADS", "many"), 1);
    assert!(err.contains("GRIDLANE_CPU_THREADS"), "{err}");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for arguments in [
        "devices",
        "emit softmax --target ir",
        "bench --small saxpy --json",
        "--help",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let (_, err) = finish(gridlane(arguments).stdout(writer), 0);
        assert_eq!(err, "");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let (_, err) = finish(gridlane("devices").stdout(full), 1);
    assert!(err.contains("cannot write"), "{err}");
}
