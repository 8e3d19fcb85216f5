//! What shows only in a process of its own.

#[cfg(target_os = "linux")]
use std::process::Command;
use std::thread;

use gridlane_conformance::open;
use gridlane_conformance::wgpu::assert_refusable_tests_exist;

use super::{assert_fails, assert_works};
use gridlane_conformance::process::{is_child, run_child};

const ORDER: &str = "GRIDLANE_TEST_ORDER";

/// The current test, in a process that may be expected to fail.
#[cfg(target_os = "linux")]
fn child() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env("GRIDLANE_TEST_CHILD", "1");
    command
}

/// Lavapipe brings an LLVM of its own, which may or may not be the one that the CPU device loads.
#[test]
fn wgpu_and_the_cpu_share_a_process_in_any_order() {
    if !is_child() {
        for order in ["cpu wgpu", "wgpu cpu", "at once"] {
            assert_eq!(run_child(&[(ORDER, order)]), "", "{order}");
        }
        return;
    }
    let order = std::env::var(ORDER).unwrap();
    if order == "at once" {
        return thread::scope(|scope| {
            for id in ["cpu", "wgpu"] {
                scope.spawn(move || (0..5).for_each(|_| assert_works(&open(id))));
            }
        });
    }
    let mut clients = Vec::new();
    for id in order.split(' ').cycle().take(4) {
        clients.push(open(id));
        clients.iter().for_each(assert_works);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn no_driver_is_an_error_and_no_session_is_no_noise() {
    if !is_child() {
        let nowhere = "/no/such/driver.json";
        let noise = run_child(&[("VK_ICD_FILENAMES", nowhere), ("VK_DRIVER_FILES", nowhere)]);
        assert_eq!(noise, "");
        let output = child()
            .env_remove("XDG_RUNTIME_DIR")
            .env(ORDER, "wgpu")
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    } else if let Ok(id) = std::env::var(ORDER) {
        assert_works(&open(&id));
    } else {
        assert_fails(gridlane::Client::open("wgpu"), &["no Vulkan", "install"]);
        assert_works(&open("cpu"));
    }
}

/// Lavapipe's memory is the process's own, so a limit on that stands for a GPU that is full.
#[test]
#[cfg(target_os = "linux")]
fn a_pool_that_the_driver_refuses_leaves_room_for_staging_and_scratch() -> gridlane::Result<()> {
    const ROOM: u64 = 256 << 20;
    if !is_child() {
        // Under the limit, the validation layer could not start its thread.
        run_child(&[("WGPU_VALIDATION", "0")]);
        return Ok(());
    }
    let client = open(&format!("wgpu:{}", gridlane_wgpu::adapter_count() - 1));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let mut words = status.split_whitespace().skip_while(|&it| it != "VmData:");
    let bytes = (words.nth(1).unwrap().parse::<u64>().unwrap() << 10) + ROOM;
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: the limit is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);

    let mut held = Vec::new();
    for len in [16 << 20, 1 << 20] {
        held.extend(std::iter::from_fn(|| client.empty::<u8>(len).ok()));
    }
    let reserved = client.memory_usage().reserved_bytes;
    assert!((ROOM / 2..2 * ROOM).contains(&reserved), "{reserved}");
    let (mut from, mut to) = (held[0].slice(..8)?, held[0].slice(8..16)?);
    client.write(&mut from, vec![7; 8])?;
    client.copy(&from, &mut to)?;
    assert_eq!(client.read(&to)?, [7; 8]);
    Ok(())
}

/// With the settings that `scripts/test` gives every test, so that its silence there means something.
#[test]
#[cfg(target_os = "linux")]
fn the_validation_layer_ends_a_process_that_breaks_a_rule() {
    use gridlane_wgpu::{Demands, request_device, wgpu};
    use std::os::unix::process::ExitStatusExt;

    if !is_child() {
        let settings = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../scripts/vk_layer_settings.txt"
        );
        let variables = [
            ("WGPU_VALIDATION", "1"),
            ("VK_LAYER_SETTINGS_PATH", settings),
        ];
        let output = child().envs(variables).output().unwrap();
        return assert_eq!(output.status.signal(), Some(libc::SIGTRAP), "{output:?}");
    }
    let (device, _) = request_device(0, Demands::Most).unwrap();
    let loaded = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(loaded.contains("khronos_validation"), "install the layer");
    // SAFETY: the fences are this test's own, and the layer stands before the driver.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        let vulkan = device.as_hal::<wgpu::hal::api::Vulkan>().unwrap();
        let mut description = Default::default();
        vulkan
            .raw_device()
            .create_fence(&description, None)
            .unwrap();
        description.flags = !description.flags;
        let _ = vulkan.raw_device().create_fence(&description, None);
    }
}

#[test]
fn the_list_of_refusals_names_real_tests() {
    assert_refusable_tests_exist(false);
}
