//! How much work each kernel gets.

pub struct Sizes {
    pub elements: usize,
    pub matrix_side: usize,
    pub picture_side: usize,
    pub field_side: usize,
    pub rows: usize,
    pub bodies: usize,
    pub launches: u32,
}

impl Sizes {
    /// The sizes that define the suite.
    pub const FULL: Self = Self {
        elements: 1 << 24,
        matrix_side: 512,
        picture_side: 1024,
        field_side: 2048,
        rows: 4096,
        bodies: 4096,
        launches: 10_000,
    };

    /// Enough to check a device, even the interpreter, in a moment.
    pub const SMALL: Self = Self {
        elements: 1 << 13,
        matrix_side: 32,
        picture_side: 48,
        field_side: 48,
        rows: 3,
        bodies: 256,
        launches: 100,
    };
}
