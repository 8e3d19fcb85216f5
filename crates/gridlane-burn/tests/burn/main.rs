//! The back end against Burn's own Flex, and what it promises beyond results.

mod case;
mod chains;
mod elements;
mod gradients;
mod images;
mod layouts;
mod lines;
mod resources;

use std::sync::LazyLock;

use gridlane_burn::Device;

/// Burn never closes a device, so the tests share one of each kind.
macro_rules! devices {
    ($($name:ident = $id:literal),*) => {$(
        #[allow(dead_code)]
        static $name: LazyLock<Device> = LazyLock::new(|| Device::new(&gridlane_conformance::open($id)).unwrap());
    )*};
}

devices!(CPU = "cpu", SANITIZER = "sanitizer", WGPU = "wgpu");

/// Runs each of these generic functions on Flex, and on Gridlane with and without fusion.
macro_rules! against_flex {
    ($($test:ident: $seeds:literal),*) => {$(
        mod $test {
            fn run(device: gridlane_burn::Device, seeds: std::ops::Range<u64>) {
                $crate::case::compare(device, seeds, super::$test, super::$test, super::$test);
            }

            // Not named `cpu`, which `scripts/test` would repeat on each engine.
            #[test]
            fn host() {
                run(*$crate::CPU, 0..$seeds * $crate::case::effort());
            }

            #[test]
            fn sanitizer() {
                run(*$crate::SANITIZER, 1000..1000 + $crate::case::effort());
            }

            #[cfg(feature = "wgpu")]
            #[test]
            fn wgpu() {
                run(*$crate::WGPU, 2000..2000 + ($seeds as u64).div_ceil(4) * $crate::case::effort());
            }
        }
    )*};
}
use against_flex;

/// Each of a back end's methods, with its name.
macro_rules! named {
    ($($method:ident),* $(,)?; $signature:ty) => {
        [$((stringify!($method), B::$method as $signature)),*]
    };
}
use named;
