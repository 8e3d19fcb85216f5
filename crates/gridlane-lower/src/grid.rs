//! Grids that are too large for one dispatch.

/// Whether one dispatch of at most `most` cubes on each axis can run them all.
pub fn fits_one_dispatch(cubes: [u32; 3], most: [u32; 3]) -> bool {
    (0..3).all(|axis| cubes[axis] <= most[axis])
}

/// The first cube and the counts of each dispatch that a grid takes.
pub fn split_grid(cubes: [u32; 3], most: [u32; 3]) -> impl Iterator<Item = ([u32; 3], [u32; 3])> {
    let starts = move |axis: usize| (0..cubes[axis]).step_by(most[axis] as usize);
    starts(2)
        .flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])))
        .map(move |first| {
            let counts = [0, 1, 2].map(|axis| most[axis].min(cubes[axis] - first[axis]));
            (first, counts)
        })
}
