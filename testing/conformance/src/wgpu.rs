//! Running the suite on wgpu, where an adapter may lack what a test needs.
//!
//! Each test runs twice. `wgpu` is the best adapter with all its features. `wgpu_bare` is the same
//! adapter with WebGPU's default limits and no features, and with no shader specialised on a launch's
//! sizes: it takes every path that stands in for something missing, and has each submission confirmed
//! as on Metal. What either may refuse is listed
//! in `refused-on-wgpu.txt`.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;

use gridlane::Client;
use gridlane_runtime::Settings;
use gridlane_wgpu::{Demands, WgpuBackend, request_device, wgpu};

const REFUSED: &str = include_str!("../refused-on-wgpu.txt");
/// In the list, what a driver lacks if it cuts loops short.
const LONG_LOOPS: &str = "LONG_LOOPS";

/// What a test returns.
pub trait Outcome {
    /// The text of its error.
    fn failure(self) -> Option<String>;
}

impl Outcome for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: Debug> Outcome for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}

/// Whether this client is on the bare device.
pub fn is_bare(client: &Client) -> bool {
    client.properties().id == "wgpu"
}

/// Opens a private server on the bare device.
///
/// # Panics
///
/// If there is no adapter.
pub fn open_bare(settings: &Settings) -> Client {
    let open = || {
        let (device, queue) = request_device(0, Demands::Least)?;
        let backend = WgpuBackend::share(device, queue, settings)?;
        Client::from_backend(backend.without_specialising().confirming()?, settings)
    };
    open().unwrap_or_else(|error| panic!("{error}"))
}

static ADAPTER: LazyLock<(wgpu::AdapterInfo, wgpu::Features)> = LazyLock::new(|| {
    let (device, _) = request_device(0, Demands::Most).unwrap_or_else(|error| panic!("{error}"));
    (device.adapter_info(), device.features())
});

/// Whether the driver is one that is known to end long loops early.
pub fn cuts_loops() -> bool {
    let (info, _) = &*ADAPTER;
    info.driver == "llvmpipe" && info.driver_info.starts_with("Mesa 22.")
}

fn lacks(feature: &str, bare: bool) -> bool {
    if feature == LONG_LOOPS {
        return cuts_loops();
    }
    let feature = wgpu::Features::from_name(feature).expect("the list names a feature of wgpu");
    bare || !ADAPTER.1.contains(feature)
}

/// Each listed test, with the features that it needs.
fn refusable() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let lines = REFUSED.lines().filter(|line| !line.starts_with('#'));
    lines
        .map(str::split_whitespace)
        .filter_map(|mut words| Some((words.next()?, words.collect())))
}

/// Checks this program's part of the list: the names under `tests::` if it is `gridlane-ops`, and
/// else the others.
///
/// # Panics
///
/// If one is not a test of this program, or has no feature as its reason.
pub fn assert_refusable_tests_exist(is_ops: bool) {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let tests = String::from_utf8(command.arg("--list").output().unwrap().stdout).unwrap();
    for (name, features) in refusable().filter(|entry| entry.0.starts_with("tests::") == is_ops) {
        let line = format!("{name}::wgpu: test");
        assert!(tests.lines().any(|it| it == line), "there is no `{name}`");
        assert!(!features.is_empty(), "`{name}` has no reason");
    }
}

/// Runs the test whose module is `path`. It must pass, or be refused for just what the list says.
///
/// # Panics
///
/// If it does neither, or if it passes on a device that lacks what the list says it needs.
pub fn run<T: Outcome>(path: &str, bare: bool, test: impl FnOnce(&Client) -> T) {
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    let listed = refusable().filter(|entry| entry.0 == name);
    let lacking: Vec<_> = listed
        .flat_map(|entry| entry.1)
        .filter(|feature| lacks(feature, bare))
        .collect();

    let client = if bare {
        open_bare(&crate::settings("wgpu"))
    } else {
        crate::open("wgpu")
    };
    let outcome = catch_unwind(AssertUnwindSafe(move || test(&client).failure()));

    let (failure, panic) = match outcome {
        Ok(None) => {
            return assert!(
                lacking.is_empty(),
                "`{name}` passes without {lacking:?}; mend refused-on-wgpu.txt"
            );
        }
        Ok(Some(error)) => (error, None),
        Err(panic) => (
            panic.downcast_ref::<String>().cloned().unwrap_or_default(),
            Some(panic),
        ),
    };
    let is_cause = |&feature: &&str| match feature {
        LONG_LOOPS => failure.contains("cut a loop short"),
        _ => failure.contains(&format!("lacks wgpu's {feature}")),
    };
    if !lacking.iter().any(is_cause) {
        resume_unwind(panic.unwrap_or_else(|| panic!("{failure}")));
    }
}
