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
    /// Whether inner loops with checks are to get a [quick form](crate::QuickLoop).
    pub wants_quick_loops: bool,
    /// What it can do with fragments.
    pub matrices: Matrices,
    /// Whether it has asynchronous copies.
    pub copies_ahead: bool,
}

/// What is left of a kernel's operations on fragments.
#[derive(Clone, Copy, Debug)]
pub enum Matrices {
    /// Nothing.
    Plain,
    /// All but `Store`, `Row` and `Column`, with the elements where NVIDIA's `mma` has them. A `Load` is
    /// of a factor, from shared memory, in rows that start on 16 bytes. Those run along the depth, unless
    /// the elements have two bytes.
    Registers,
    /// Nothing, or else the collective operations on square tiles. A `Fill` is with zero, and a `Load` or a
    /// `Store` is in shared memory, with rows that start on 16 bytes.
    Tiles(TileUnit),
}

/// Hardware that multiplies square tiles into sums of `f32`.
#[derive(Clone, Copy, Debug)]
pub struct TileUnit {
    /// Their rows and their columns: 8 or 16.
    pub side: u32,
    /// Whether the factors may be `f16`.
    pub f16: bool,
    /// Whether they may be `f32`.
    pub f32: bool,
    /// The shared memory of a cube.
    pub shared_bytes: u64,
}

impl Capabilities {
    /// A target that takes every kernel of scalars as it is. Others say how they differ from it.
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
        wants_quick_loops: false,
        matrices: Matrices::Plain,
        copies_ahead: false,
    };
}
