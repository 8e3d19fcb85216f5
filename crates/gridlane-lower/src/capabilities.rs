//! What a target can do.

/// All that the lowering knows of a target.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Units in a plane.
    pub plane_dim: u32,
    /// The most bytes in one buffer.
    pub max_buffer_bytes: u64,
    /// The most cubes on each axis of one dispatch.
    pub max_grid: [u32; 3],
    /// Code is faster for a buffer that starts on a multiple of this, which divides 256.
    pub buffer_alignment: u64,
    /// The most rounds that the driver gives all of a unit's loops together, if it has a limit.
    pub max_rounds: Option<u64>,
    /// Whether all 64-bit integers are worth narrowing, and not just `usize`.
    pub narrows_every_long: bool,
    /// Whether its own compiler unrolls short loops.
    pub unrolls: bool,
    /// Whether multiplies are to be fused with adds here, in the kernels that allow it.
    pub wants_fusing: bool,
    /// Whether it has maths functions.
    pub has_maths: bool,
    /// Whether a break can leave more than the innermost loop.
    pub has_labels: bool,
    /// The depth from which branches must be flattened, if there is one.
    pub max_branch_depth: Option<usize>,
    /// Whether a unit that faults can end at once, while others go on to a barrier.
    pub units_can_exit: bool,
    /// Whether a launch may get a variant that suits only some launches.
    pub specialises: bool,
}

impl Capabilities {
    /// A target that takes every kernel as it is. Others say how they differ from it.
    pub const COMPLETE: Self = Self {
        plane_dim: 32,
        max_buffer_bytes: i64::MAX as u64,
        max_grid: [u32::MAX; 3],
        buffer_alignment: 1,
        max_rounds: None,
        narrows_every_long: false,
        unrolls: true,
        wants_fusing: false,
        has_maths: true,
        has_labels: true,
        max_branch_depth: None,
        units_can_exit: true,
        specialises: true,
    };
}
