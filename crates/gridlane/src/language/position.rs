//! The position built-ins.
//!
//! The tracer knows each by its address. They are `extern` statics so that a `const` or an array's
//! length cannot read one, and so capture the value that it has outside a kernel.

use gridlane_ir::{Axis, Builtin, Position};

/// What a built-in stands for.
#[derive(Clone, Copy)]
pub(crate) enum BuiltIn {
    Grid(Position, Option<Axis>),
    Plane(Builtin),
}

macro_rules! built_ins {
    ($($(#[$doc:meta])* $name:ident = $outside:literal, $meaning:expr;)*) => {
        pub(crate) mod built_ins {
            // SAFETY: each is defined just below, with this type, and never written.
            unsafe extern "Rust" {$(
                $(#[$doc])*
                #[link_name = concat!("gridlane_", env!("CARGO_PKG_VERSION_MAJOR"), "_", env!("CARGO_PKG_VERSION_MINOR"), "_", stringify!($name))]
                pub safe static $name: usize;
            )*}
        }

        $(
            // SAFETY: the name carries this crate's name and version, so nothing else defines it.
            #[unsafe(export_name = concat!("gridlane_", env!("CARGO_PKG_VERSION_MAJOR"), "_", env!("CARGO_PKG_VERSION_MINOR"), "_", stringify!($name)))]
            static $name: Distinct = Distinct($outside, stringify!($name));
        )*

        /// The built-in that lives at `address`.
        pub(crate) fn built_in_at(address: *const ()) -> Option<BuiltIn> {
            use {Axis::*, BuiltIn::*, Position::*};
            let all = [$((&raw const $name, $meaning)),*];
            all.into_iter().find(|(at, _)| at.cast() == address).map(|(_, meaning)| meaning)
        }
    };
}

/// A built-in's value outside a kernel. The name keeps a linker from folding equal ones together.
#[repr(C)]
struct Distinct(usize, &'static str);

built_ins! {
    /// The unit's number in its cube, with X varying fastest.
    UNIT_POS = 0, Grid(UnitPos, None);
    /// The unit's place in its cube along X.
    UNIT_POS_X = 0, Grid(UnitPos, Some(X));
    /// The unit's place in its cube along Y.
    UNIT_POS_Y = 0, Grid(UnitPos, Some(Y));
    /// The unit's place in its cube along Z.
    UNIT_POS_Z = 0, Grid(UnitPos, Some(Z));
    /// The cube's number in the grid, with X varying fastest.
    CUBE_POS = 0, Grid(CubePos, None);
    /// The cube's place in the grid along X.
    CUBE_POS_X = 0, Grid(CubePos, Some(X));
    /// The cube's place in the grid along Y.
    CUBE_POS_Y = 0, Grid(CubePos, Some(Y));
    /// The cube's place in the grid along Z.
    CUBE_POS_Z = 0, Grid(CubePos, Some(Z));
    /// The units in a cube. A comptime value.
    CUBE_DIM = 1, Grid(CubeDim, None);
    /// The units in a cube along X. A comptime value.
    CUBE_DIM_X = 1, Grid(CubeDim, Some(X));
    /// The units in a cube along Y. A comptime value.
    CUBE_DIM_Y = 1, Grid(CubeDim, Some(Y));
    /// The units in a cube along Z. A comptime value.
    CUBE_DIM_Z = 1, Grid(CubeDim, Some(Z));
    /// The cubes in the grid.
    CUBE_COUNT = 1, Grid(CubeCount, None);
    /// The cubes in the grid along X.
    CUBE_COUNT_X = 1, Grid(CubeCount, Some(X));
    /// The cubes in the grid along Y.
    CUBE_COUNT_Y = 1, Grid(CubeCount, Some(Y));
    /// The cubes in the grid along Z.
    CUBE_COUNT_Z = 1, Grid(CubeCount, Some(Z));
    /// The unit's number in the whole grid, with X varying fastest.
    ABSOLUTE_POS = 0, Grid(AbsolutePos, None);
    /// The unit's place in the whole grid along X.
    ABSOLUTE_POS_X = 0, Grid(AbsolutePos, Some(X));
    /// The unit's place in the whole grid along Y.
    ABSOLUTE_POS_Y = 0, Grid(AbsolutePos, Some(Y));
    /// The unit's place in the whole grid along Z.
    ABSOLUTE_POS_Z = 0, Grid(AbsolutePos, Some(Z));
    /// The units in a full plane: a power of two, at most 64.
    PLANE_DIM = 1, Plane(Builtin::PlaneDim);
    /// The plane's number in its cube: `UNIT_POS / PLANE_DIM`.
    PLANE_POS = 0, Plane(Builtin::PlanePos);
    /// The unit's number in its plane: `UNIT_POS % PLANE_DIM`.
    UNIT_POS_PLANE = 0, Plane(Builtin::Lane);
}
