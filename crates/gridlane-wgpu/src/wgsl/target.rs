//! What a device offers to shaders.

use gridlane_lower::{Capabilities, Matrices, TileUnit};

/// Safely below the 65,535 rounds that Debian 12's lavapipe gives all of a unit's loops.
const SOFTWARE_ROUNDS: u64 = 60_000;
/// Shader compilers limit nesting, and some miscompile beyond their limit.
const MAX_BRANCH_DEPTH: usize = 24;

/// The features and limits that a shader is written for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub int16: bool,
    /// Without it, 64-bit integers are pairs of words.
    pub int64: bool,
    pub int64_atomics: bool,
    /// Implies `int64`, which gives the only way to a double's bits.
    pub float64: bool,
    pub float_atomics: bool,
    /// Units in a plane: 1 on a device with no subgroups.
    pub plane_dim: u32,
    /// Whether a plane is always a whole subgroup, and not a part of one.
    pub plane_is_subgroup: bool,
    /// Its cooperative matrices.
    pub tiles: Option<TileUnit>,
    pub max_cube_dim: [u32; 3],
    pub shared_bytes: u32,
    pub storage_bindings: u32,
    pub immediate_bytes: u32,
    /// Whether the driver runs on the CPU. Such a one may end a long loop early, or lose the values
    /// of units that leave a loop before the others.
    pub is_software: bool,
    /// That one also fills a row of units up to a whole vector, with lanes that run its loops.
    pub is_lavapipe: bool,
    /// Its compiler is stricter than naga.
    pub is_browser: bool,
}

impl Target {
    /// Every shader can run a part of a grid, so there is no limit on that.
    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities {
            plane_dim: self.plane_dim,
            max_buffer_bytes: u32::MAX.into(),
            buffer_alignment: 256,
            max_rounds: self.is_software.then_some(SOFTWARE_ROUNDS),
            narrows_every_long: true,
            wants_fusing: true,
            has_labels: false,
            max_branch_depth: Some(MAX_BRANCH_DEPTH),
            units_can_exit: false,
            matrices: self.tiles.map_or(Matrices::Plain, Matrices::Tiles),
            ..Capabilities::COMPLETE
        }
    }

    /// A desktop GPU, for listings that no device will run.
    pub(crate) const TYPICAL: Self = Self {
        int16: true,
        int64: true,
        int64_atomics: true,
        float64: true,
        float_atomics: false,
        plane_dim: 32,
        plane_is_subgroup: true,
        tiles: Some(TileUnit {
            side: 16,
            f16: true,
            f32: false,
            shared_bytes: (48 << 10) - super::RESERVED_SHARED_BYTES as u64,
        }),
        max_cube_dim: [1024, 1024, 64],
        shared_bytes: 48 << 10,
        storage_bindings: 64,
        immediate_bytes: 128,
        is_software: false,
        is_lavapipe: false,
        is_browser: false,
    };
}
