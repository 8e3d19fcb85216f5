//! Real jobs: each test starts itself again under `mpirun`, on this machine.

mod collectives;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod cuda;
mod cycles;
mod failures;
mod heat;
mod launcher;

/// The devices that the jobs run on.
const DEVICES: &[&str] = &[
    "cpu",
    #[cfg(feature = "wgpu")]
    "wgpu",
];
