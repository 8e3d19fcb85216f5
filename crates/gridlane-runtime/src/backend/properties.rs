//! What a device is, and its limits.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::MAX_QUEUES;
use crate::{Error, Result};

/// What takes a device's timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The device itself, as it reaches them.
    Device,
    /// The host, when it learns that the device has got there. Its delays are included.
    Host,
}

/// How a device runs kernels, which decides what shape of kernel is fast on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A cube runs on one core, and a plane on its SIMD lanes.
    Cpu,
    /// A GPU, or a driver that imitates one.
    Gpu,
    /// Units are interpreted one by one.
    Interpreter,
    /// None of these, or the back end has not said.
    Other,
}

/// The type of the factors in a product of fragments. `i8` is summed in `i32`, and the others in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Factor {
    /// `f16`.
    F16,
    /// `bf16`.
    BF16,
    /// `f32`, rounded to 11 significant bits.
    Tf32,
    /// `f32`, with all its bits.
    F32,
    /// `i8`.
    I8,
}

/// A product that a device's matrix units make in one step. Fragments are fastest in multiples of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MatrixShape {
    /// What it multiplies.
    pub factor: Factor,
    /// The rows of the left factor and of the sums.
    pub m: u32,
    /// The columns of the right factor and of the sums.
    pub n: u32,
    /// The depth.
    pub k: u32,
}

impl MatrixShape {
    /// For a back end to list.
    pub const fn new(factor: Factor, [m, n, k]: [u32; 3]) -> Self {
        Self { factor, m, n, k }
    }
}

/// What a device is, and its limits. A back end starts from [`new`](Self::new) and sets the fields
/// that differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceProperties {
    /// The id that opens the device, such as `cpu`.
    pub id: String,
    /// The hardware's name.
    pub name: String,
    /// What runs the kernels, such as `llvm 22`.
    pub engine: String,
    /// How it runs them.
    pub kind: DeviceKind,
    /// The units in a plane.
    pub plane_dim: u32,
    /// The cores or multiprocessors that run cubes side by side.
    pub compute_units: u32,
    /// The most units in a cube, all axes together.
    pub max_cube_units: u32,
    /// The most units on each axis of a cube.
    pub max_cube_dim: [u32; 3],
    /// The most cubes on each axis of a grid.
    pub max_cube_count: [u32; 3],
    /// The most shared memory in a cube, in bytes.
    pub max_shared_bytes: u64,
    /// What its matrix units multiply. Other products of fragments are made by plain arithmetic.
    pub matrix_shapes: Vec<MatrixShape>,
    /// The largest buffer, in bytes.
    pub max_buffer_bytes: u64,
    /// The device's capacity in bytes, which is the default memory budget. The server fills it in
    /// from the storage.
    pub memory_bytes: u64,
    /// Whether that memory is apart from the host's. If so, spill is on by default.
    pub own_memory: bool,
    /// Whether the host can read and write the device's memory through pointers.
    pub host_addressable: bool,
    /// Whether the device keeps a record of which bytes have been written, as a sanitizer does. It
    /// then sees every change as a command, and is told of each new buffer.
    pub tracks_contents: bool,
    /// Whether a copy inside one page is as cheap as any other. If not, relocation avoids them.
    pub copies_within_page: bool,
    /// Rows of a tensor gain by starting on a multiple of this many bytes; 1 if they do not.
    pub row_alignment: u64,
    /// How many queues can make progress side by side.
    pub queues: usize,
    /// In a long burst of launches, a queue gets about one batch in this time, or whenever one is
    /// full. Some 20 times what a submission costs is right. Zero holds no large work back.
    pub submit_interval: Duration,
    /// What takes its timestamps.
    pub clock: Clock,
}

impl DeviceProperties {
    /// A device in host memory, with the limits that most GPUs have on the shape of a cube.
    pub fn new(id: impl Into<String>, name: impl Into<String>, engine: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            engine: engine.into(),
            kind: DeviceKind::Other,
            plane_dim: 1,
            compute_units: 1,
            max_cube_units: 1024,
            max_cube_dim: [1024; 3],
            max_cube_count: [u32::MAX; 3],
            max_shared_bytes: 48 << 10,
            matrix_shapes: Vec::new(),
            max_buffer_bytes: isize::MAX as u64,
            memory_bytes: isize::MAX as u64,
            own_memory: false,
            host_addressable: true,
            tracks_contents: false,
            copies_within_page: true,
            row_alignment: 1,
            queues: MAX_QUEUES,
            submit_interval: Duration::from_micros(25),
            clock: Clock::Host,
        }
    }

    /// Checks the units on each axis of a cube against the device's limits.
    #[inline]
    pub fn check_cube_dim(&self, units: [u64; 3]) -> Result<[u32; 3]> {
        let fits = |axis: usize| (1..=u64::from(self.max_cube_dim[axis])).contains(&units[axis]);
        let total = units[0].saturating_mul(units[1]).saturating_mul(units[2]);
        if (0..3).all(fits) && total <= u64::from(self.max_cube_units) {
            return Ok(units.map(|units| units as u32));
        }
        Err(Error::CubeSize {
            units,
            max_dim: self.max_cube_dim,
            max_units: self.max_cube_units,
        })
    }

    /// Checks the cubes on each axis of a grid against the device's limits. With at most
    /// [`max_cube_units`](Self::max_cube_units) in each, every unit's position fits an `i64`.
    #[inline]
    pub fn check_cube_count(&self, cubes: [u64; 3]) -> Result<[u32; 3]> {
        let fits = |axis: usize| cubes[axis] <= u64::from(self.max_cube_count[axis]);
        let total = cubes[0].saturating_mul(cubes[1]).saturating_mul(cubes[2]);
        let units = total.saturating_mul(u64::from(self.max_cube_units));
        if (0..3).all(fits) && units <= i64::MAX as u64 {
            return Ok(cubes.map(|cubes| cubes as u32));
        }
        let max_total = i64::MAX as u64 / u64::from(self.max_cube_units.max(1));
        Err(Error::GridSize {
            cubes,
            max_count: self.max_cube_count,
            max_total,
        })
    }
}
