//! The barrier, and exchanges among the units of a plane that reach them together.

use gridlane_ir::Reduction;
use gridlane_macros::builtin;

use crate::DeviceType;
use crate::language::number::Lanes;

/// Waits for every unit of the cube, and makes what each has written visible to the others. A
/// launch is refused if only some units could get here.
#[builtin]
pub fn sync_cube() {}

macro_rules! reductions {
    ($($reduction:ident $what:literal: $all:ident, $inclusive:ident, $exclusive:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of `value` over the active units of the plane.")]
        #[builtin]
        pub fn $all<T: Lanes>(value: T) -> T {
            value
        }

        #[doc = concat!("The ", $what, " of `value` over the active units up to and including this one.")]
        #[builtin]
        pub fn $inclusive<T: Lanes>(value: T) -> T {
            value
        }

        #[doc = concat!("The ", $what, " of `value` over the active units before this one.")]
        #[builtin]
        pub fn $exclusive<T: Lanes>(value: T) -> T {
            value.__identity(Reduction::$reduction)
        }
    )*};
}

reductions! {
    Sum "sum": plane_sum, plane_inclusive_sum, plane_exclusive_sum;
    Product "product": plane_product, plane_inclusive_product, plane_exclusive_product;
    Min "minimum": plane_min, plane_inclusive_min, plane_exclusive_min;
    Max "maximum": plane_max, plane_inclusive_max, plane_exclusive_max;
}

/// Whether `condition` holds for any active unit of the plane.
#[builtin]
pub fn plane_any(condition: bool) -> bool {
    condition
}

/// Whether `condition` holds for every active unit of the plane.
#[builtin]
pub fn plane_all(condition: bool) -> bool {
    condition
}

/// A mask with bit `i` set if unit `i` of the plane is active and its `condition` holds.
#[builtin]
pub fn plane_ballot(condition: bool) -> u64 {
    condition.into()
}

/// True for the first active unit of the plane only.
#[builtin]
pub fn plane_elect() -> bool {
    true
}

macro_rules! shuffles {
    ($($name:ident($operand:ident) $source:literal;)*) => {$(
        #[doc = concat!("The `value` of unit ", $source, " of the plane, or this unit's own if that")]
        /// one is not active or does not exist.
        #[builtin]
        pub fn $name<T: DeviceType + Copy>(value: T, $operand: usize) -> T {
            let _ = $operand;
            value
        }
    )*};
}

shuffles! {
    plane_broadcast(lane) "`lane`";
    plane_shuffle(lane) "`lane`";
    plane_shuffle_up(delta) "`UNIT_POS_PLANE - delta`";
    plane_shuffle_down(delta) "`UNIT_POS_PLANE + delta`";
    plane_shuffle_xor(mask) "`UNIT_POS_PLANE ^ mask`";
}
