//! How the units of a cube are laid on lanes.

use gridlane_ir::Kernel;

use super::Machine;

/// A cube is `rows` rows of `row_len` consecutive units. Each row is cut into planes of `width`
/// lanes, the last of which may be partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The lanes of a plane.
    pub width: u32,
    pub(crate) row_len: u32,
    pub(crate) rows: u32,
    /// Whether a row is one line along X, so that Y and Z are the same in all lanes of a plane.
    pub along_x: bool,
}

impl Layout {
    fn new(kernel: &Kernel, width: u32, along_x: bool) -> Self {
        let (units, dim_x) = (kernel.units(), kernel.options.cube_dim[0]);
        let row_len = if along_x { dim_x } else { units };
        let width = width.min(row_len.next_power_of_two());
        Self {
            width,
            row_len,
            rows: units / row_len,
            along_x: row_len == dim_x,
        }
    }

    /// The layouts that `kernel` may have, best first where they cost alike. A kernel that can
    /// tell its planes apart must have those of the device; others may have any of its widths.
    pub(crate) fn candidates(kernel: &Kernel, machine: &Machine) -> Vec<Self> {
        let plane_dim = machine.plane_dim;
        if machine.is_seen {
            let along_x = kernel.options.cube_dim[0].is_multiple_of(plane_dim);
            return vec![Self::new(kernel, plane_dim, along_x)];
        }
        let mut all = Vec::new();
        for along_x in [true, false] {
            for &width in &machine.widths {
                let layout = Self::new(kernel, width, along_x);
                all.extend((!all.contains(&layout)).then_some(layout));
            }
        }
        all
    }

    pub(crate) const fn planes_in_row(self) -> u32 {
        self.row_len.div_ceil(self.width)
    }

    /// The planes of a cube.
    pub const fn planes(self) -> u32 {
        self.planes_in_row() * self.rows
    }
}
