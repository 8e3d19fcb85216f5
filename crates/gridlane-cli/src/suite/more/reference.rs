//! Inputs for the further kernels, and what each must make of them.

use super::kernels::normal_below;

/// Seeded samples of `0..end`.
pub fn below<T>(end: usize, len: usize, seed: u64, convert: fn(usize) -> T) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| convert(rng.usize(..end))).collect()
}

pub fn running_sums(x: &[u32], tile: usize, inclusive: bool) -> Vec<u32> {
    let step = |sum: &mut u32, &value: &u32| {
        *sum += value;
        Some(if inclusive { *sum } else { *sum - value })
    };
    x.chunks(tile)
        .flat_map(|tile| tile.iter().scan(0, step))
        .collect()
}

pub fn sort(x: &[f32]) -> Vec<f32> {
    let mut y = x.to_vec();
    y.chunks_mut(256)
        .for_each(|tile| tile.sort_by(f32::total_cmp));
    y
}

pub fn sparse(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32]) -> Vec<f32> {
    let term = |at: u32| values[at as usize] * x[columns[at as usize] as usize];
    let row = |ends: &[u32]| (ends[0]..ends[1]).map(term).sum();
    starts.windows(2).map(row).collect()
}

/// With a filter of 5 by 5.
pub fn convolve(u: &[f32], weights: &[f32], n: usize) -> Vec<f32> {
    let near = |at: usize, step: usize| (at + step).saturating_sub(2).min(n - 1);
    let pixel = |i: usize| {
        let term = |k: usize| weights[k] * u[near(i / n, k / 5) * n + near(i % n, k % 5)];
        (0..25).map(term).sum()
    };
    (0..n * n).map(pixel).collect()
}

pub fn dot(x: &[f32], y: &[f32], cubes: usize) -> Vec<f32> {
    let mut partial = vec![0.0; cubes];
    for (nth, (x, y)) in x.chunks(256).zip(y.chunks(256)).enumerate() {
        partial[nth % cubes] += gemv(x, y)[0];
    }
    partial
}

pub fn gemv(a: &[f32], x: &[f32]) -> Vec<f32> {
    let row = |row: &[f32]| row.iter().zip(x).map(|(a, x)| a * x).sum();
    a.chunks(x.len()).map(row).collect()
}

pub fn life(cells: &[u8], n: usize) -> Vec<u8> {
    let around = |at: usize| [(at + n - 1) % n, at, (at + 1) % n];
    let next = |i: usize| {
        let row = |y: usize| around(i % n).map(|x| cells[y * n + x]);
        let all: u8 = around(i / n).into_iter().flat_map(row).sum();
        u8::from(matches!((cells[i], all - cells[i]), (1, 2) | (_, 3)))
    };
    (0..n * n).map(next).collect()
}

pub fn options(spot: &[f32], strike: &[f32], years: &[f32]) -> Vec<f32> {
    let price = |((&s, &k), &t): ((&f32, &f32), &f32)| {
        let (now, spread) = (k * (-0.02 * t).exp(), 0.3 * t.sqrt());
        let middle = (s / now).ln() / spread;
        s * normal_below(middle + spread / 2.0) - now * normal_below(middle - spread / 2.0)
    };
    spot.iter().zip(strike).zip(years).map(price).collect()
}

pub fn gray(rgb: &[u8]) -> Vec<u8> {
    let mix = |pixel: &[u8; 3]| {
        let [r, g, b] = pixel.map(u32::from);
        ((77 * r + 150 * g + 29 * b) / 256) as u8
    };
    rgb.as_chunks().0.iter().map(mix).collect()
}

/// For whole coordinates, whose distances are exact.
pub fn nearest(points: &[f32], centres: &[f32], dims: usize) -> Vec<u32> {
    let label = |point: &[f32]| {
        let distance = |centre: &[f32]| {
            let squares = point.iter().zip(centre).map(|(a, b)| (a - b).powi(2));
            squares.sum::<f32>() as u32
        };
        let distances = centres.chunks(dims).map(distance).zip(0..);
        distances.min().map_or(0, |(_, label)| label)
    };
    points.chunks(dims).map(label).collect()
}
