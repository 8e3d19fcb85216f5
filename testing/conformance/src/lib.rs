//! One suite of tests that every device must pass.
//!
//! The tests are the modules of one binary, `tests/conformance`. Each is a function of a `&Client`
//! that returns `()` or a `Result`; [`on_every_device!`] makes it one test for each device, so
//! `cargo test -p gridlane-conformance ::cpu` runs the suite on the CPU.

#![cfg_attr(not(target_family = "wasm"), forbid(unsafe_code))]

#[cfg(target_family = "wasm")]
pub mod browser;
pub mod elsewhere;
pub mod process;
#[cfg(target_family = "wasm")]
pub mod spy;
#[cfg(feature = "wgpu")]
pub mod wgpu;

#[cfg(target_family = "wasm")]
pub use browser::{block_on, source_of};
use gridlane::Client;
use gridlane_runtime::Settings;
#[cfg(not(target_family = "wasm"))]
pub use pollster::block_on;

/// Makes each named `fn(&Client)` into the tests `name::interpreter`, `name::cpu` and so on.
#[macro_export]
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::host_tests!($test);
            #[cfg(feature = "cuda")]
            $crate::device_test!($test, cuda);
            $crate::wgpu_tests!($test);
        }
    )*};
}

/// As [`on_every_device!`], but only for the devices that run on the host's own cores and memory.
#[macro_export]
macro_rules! on_host_devices {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::host_tests!($test);
        }
    )*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! host_tests {
    ($test:ident) => {
        $crate::device_test!($test, interpreter);
        $crate::device_test!($test, sanitizer);
        $crate::device_test!($test, cpu);
    };
}

#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! wgpu_tests {
    ($test:ident) => {
        #[cfg(feature = "wgpu")]
        #[test]
        fn wgpu() {
            $crate::wgpu::run(module_path!(), false, super::$test);
        }

        #[cfg(feature = "wgpu")]
        #[test]
        fn wgpu_bare() {
            $crate::wgpu::run(module_path!(), true, super::$test);
        }
    };
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! wgpu_tests {
    ($test:ident) => {
        $crate::device_test!($test, wgpu);
        $crate::device_test!($test, wgpu_bare);
    };
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! device_test {
    ($test:ident, $device:ident) => {
        $crate::browser::submit!($crate::browser::Test {
            path: module_path!(),
            device: stringify!($device),
            run: |client| $crate::wgpu::Outcome::failure(super::$test(client)),
        });
    };
}

#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! device_test {
    ($test:ident, $device:ident) => {
        #[test]
        fn $device() -> impl ::std::process::Termination {
            super::$test(&$crate::open(stringify!($device)))
        }
    };
}

/// Opens a private server on the device with this id, or on `"sanitizer"`. No multiply fuses with an
/// add, so that results can be compared exactly, and nothing is cached on disk.
///
/// # Panics
///
/// If that very device cannot be opened. A test is never skipped, or run on another device. With the
/// `cuda-double` feature, `cuda` is the stand-in for the driver.
pub fn open(device: &str) -> Client {
    open_with(&settings(device))
}

fn settings(device: &str) -> Settings {
    let settings = Settings::from_env().unwrap_or_else(|error| panic!("{error}"));
    #[cfg(feature = "cuda-double")]
    let settings = settings.with_nvrtc(gridlane_cuda_double::install());
    let sanitize = device == "sanitizer";
    let id = if sanitize { "interpreter" } else { device };
    settings
        .with_device(id)
        .with_sanitize(sanitize)
        .with_fuse(false)
        .without_cache()
}

/// Opens another private server on the device of `client`, with some settings changed.
///
/// # Panics
///
/// As [`open`] does.
pub fn reopen(client: &Client, change: impl FnOnce(Settings) -> Settings) -> Client {
    let settings = change(client.settings().clone());
    #[cfg(feature = "wgpu")]
    if wgpu::is_bare(client) {
        return wgpu::open_bare(&settings);
    }
    open_with(&settings)
}

/// An interpreter with the plane width of `client`, to compare its results with.
///
/// # Panics
///
/// If the interpreter cannot take that width.
pub fn oracle(client: &Client) -> Client {
    let settings = Settings::default()
        .with_device("interpreter")
        .with_fuse(false);
    open_with(&settings.with_plane_dim(client.properties().plane_dim))
}

/// Whether the device is held only to wgpu's tolerances for floats. Lavapipe needs none of them.
pub fn has_loose_floats(client: &Client) -> bool {
    let device = client.properties();
    device.id.starts_with("wgpu") && !device.name.starts_with("llvmpipe")
}

/// The text of one of the suite's own files, by its path in the checkout.
///
/// # Panics
///
/// If it cannot be read.
#[cfg(not(target_family = "wasm"))]
pub fn source_of(file: &str) -> String {
    // `scripts/gpu-check` runs these tests far from where they were built.
    let own = std::env::var("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    std::fs::read_to_string(format!("{own}/../../{file}")).unwrap()
}

fn open_with(settings: &Settings) -> Client {
    #[cfg(target_family = "wasm")]
    if settings.device.as_deref() == Some("wgpu") {
        return browser::open(settings).unwrap_or_else(|error| panic!("{error}"));
    }
    Client::open_with(settings).unwrap_or_else(|error| panic!("{error}"))
}
