//! The shape of a launch.

use crate::Buffer;
use crate::server::Region;

/// A size on one, two or three axes: a `usize`, or a pair or triple of them.
pub trait Extent: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// The cube that [`Grid::cover`](super::Grid::cover) takes for this many axes.
        const CUBE: [u64; 3];
        fn axes(self) -> [u64; 3];
    }
}

macro_rules! extents {
    ($($type:ty, $cube:expr, $pattern:pat => $axes:expr;)*) => {$(
        impl Extent for $type {}
        impl sealed::Sealed for $type {
            const CUBE: [u64; 3] = $cube;
            #[inline]
            fn axes(self) -> [u64; 3] {
                let $pattern = self;
                $axes.map(|size: usize| size as u64)
            }
        }
    )*};
}

extents! {
    usize, [256, 1, 1], x => [x, 1, 1];
    (usize, usize), [32, 8, 1], (x, y) => [x, y, 1];
    [usize; 2], [32, 8, 1], [x, y] => [x, y, 1];
    (usize, usize, usize), [16, 4, 4], (x, y, z) => [x, y, z];
    [usize; 3], [16, 4, 4], axes => axes;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Known([u64; 3]),
    /// The buffer's region, and how many elements it has.
    InBuffer(Option<Region>, usize),
}

/// How many cubes a launch runs, and how many units each has. The launch checks both against the
/// device's limits. A grid with no cubes is fine, and runs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub(crate) cubes: Count,
    pub(crate) units: [u64; 3],
}

impl Grid {
    /// `cubes` cubes of `units` units each.
    #[inline]
    pub fn new(cubes: impl Extent, units: impl Extent) -> Self {
        Self {
            cubes: Count::Known(cubes.axes()),
            units: units.axes(),
        }
    }

    /// At least `units` units on each axis, in cubes of 256, 32 × 8 or 16 × 4 × 4 on every device.
    /// The kernel must skip the spare ones.
    #[inline]
    pub fn cover<E: Extent>(units: E) -> Self {
        let units = units.axes();
        let cubes = std::array::from_fn(|axis| units[axis].div_ceil(E::CUBE[axis]));
        Self {
            cubes: Count::Known(cubes),
            units: E::CUBE,
        }
    }

    /// As many cubes as the three elements of `cubes` say when the launch starts, so that one kernel
    /// can size the next with no read in between. The grid does not keep the buffer alive: it must
    /// still exist when `launch` is called.
    pub fn from_buffer(cubes: &Buffer<u32>, units: impl Extent) -> Self {
        Self {
            cubes: Count::InBuffer(cubes.view.region_for_grid(), cubes.len()),
            units: units.axes(),
        }
    }

    /// The cubes on each axis, unless they are in a buffer.
    pub fn cubes(&self) -> Option<[usize; 3]> {
        match self.cubes {
            Count::Known(cubes) => Some(cubes.map(|cubes| cubes as usize)),
            Count::InBuffer(..) => None,
        }
    }

    /// The units on each axis of a cube.
    pub fn units(&self) -> [usize; 3] {
        self.units.map(|units| units as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_axes_are_one() {
        let grid = Grid::new(4, (8, 2));
        assert_eq!((grid.cubes(), grid.units()), (Some([4, 1, 1]), [8, 2, 1]));
        assert_eq!(
            Grid::new([2, 3, 4], [5, 6]),
            Grid::new((2, 3, 4), (5, 6, 1))
        );
    }

    #[test]
    fn cover_gives_the_fewest_cubes_that_are_enough() {
        for (units, cubes) in [
            (0, 0),
            (1, 1),
            (256, 1),
            (257, 2),
            (usize::MAX, usize::MAX / 256 + 1),
        ] {
            assert_eq!(Grid::cover(units), Grid::new(cubes, 256));
        }
        assert_eq!(Grid::cover((33, 8)), Grid::new((2, 1), (32, 8)));
        assert_eq!(Grid::cover((1, 5, 9)), Grid::new((1, 2, 3), (16, 4, 4)));
    }
}
