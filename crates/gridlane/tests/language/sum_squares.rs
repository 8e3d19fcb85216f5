//! The kernel that introduces Gridlane, made generic. Other crates' tests use it too.

use gridlane::prelude::*;

#[device]
fn square<F: Float>(x: F) -> F {
    x * x
}

#[kernel]
pub(crate) fn sum_squares<F: Float>(x: &[F], partial: &mut [F], #[comptime] width: usize) {
    let mut tile = Shared::<F>::new(width);
    tile[UNIT_POS] = if ABSOLUTE_POS < x.len() {
        square(x[ABSOLUTE_POS])
    } else {
        F::ZERO
    };
    sync_cube();
    let mut step = width / 2;
    while step > 0 {
        if UNIT_POS < step {
            tile[UNIT_POS] += tile[UNIT_POS + step];
        }
        sync_cube();
        step /= 2;
    }
    if UNIT_POS == 0 {
        partial[CUBE_POS] = tile[0];
    }
}
