//! What a user can choose about the pool.

/// How buffers are placed on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Buffers are cut from shared pages.
    #[default]
    Pooled,
    /// Each buffer has an allocation of its own, of its exact size, and no bytes are reused.
    /// Slow, but tools such as Valgrind and compute-sanitizer then see each buffer's bounds.
    Dedicated,
}

/// The settings of a pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct Config {
    /// The most bytes of pages to hold. The device's capacity if `None`, or if that is less.
    pub budget: Option<u64>,
    /// The most bytes to spill to the host. `None` switches spill off.
    pub spill_limit: Option<u64>,
    /// How buffers are placed.
    pub strategy: Strategy,
    /// Whether to keep events for the manager's trace file.
    pub record: bool,
}
