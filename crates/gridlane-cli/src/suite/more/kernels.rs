//! Kernels of other shapes than the suite's, as textbooks give them. They follow
//! `benches/compare/more.cl` line for line.

use gridlane::prelude::*;

/// Hillis and Steele's inclusive scan of each 256 values.
#[kernel]
pub fn scan(x: &[u32], y: &mut [u32]) {
    let mut tile = Shared::<u32>::new(256);
    let t = UNIT_POS_X;
    tile[t] = x[ABSOLUTE_POS_X];
    sync_cube();
    let mut gap = 1;
    while gap < CUBE_DIM_X {
        let earlier = if t >= gap { tile[t - gap] } else { 0 };
        sync_cube();
        tile[t] += earlier;
        sync_cube();
        gap *= 2;
    }
    y[ABSOLUTE_POS_X] = tile[t];
}

/// Blelloch's exclusive scan of each 512 values: up a tree, then down.
#[kernel]
pub fn blelloch(x: &[u32], y: &mut [u32]) {
    let mut tile = Shared::<u32>::new(512);
    let (t, i) = (UNIT_POS_X, 2 * ABSOLUTE_POS_X);
    tile[2 * t] = x[i];
    tile[2 * t + 1] = x[i + 1];
    let (mut gap, mut pairs) = (1, 256);
    while pairs > 0 {
        sync_cube();
        if t < pairs {
            tile[gap * (2 * t + 2) - 1] += tile[gap * (2 * t + 1) - 1];
        }
        gap *= 2;
        pairs /= 2;
    }
    if t == 0 {
        tile[511] = 0;
    }
    pairs = 1;
    while pairs < 512 {
        gap /= 2;
        sync_cube();
        if t < pairs {
            let (left, right) = (gap * (2 * t + 1) - 1, gap * (2 * t + 2) - 1);
            (tile[left], tile[right]) = (tile[right], tile[right] + tile[left]);
        }
        pairs *= 2;
    }
    sync_cube();
    y[i] = tile[2 * t];
    y[i + 1] = tile[2 * t + 1];
}

/// A bitonic sort of each 256 values.
#[kernel]
pub fn sort(x: &[f32], y: &mut [f32]) {
    let mut tile = Shared::<f32>::new(256);
    let t = UNIT_POS_X;
    tile[t] = x[ABSOLUTE_POS_X];
    sync_cube();
    let mut run = 2;
    while run <= 256 {
        let mut gap = run / 2;
        while gap > 0 {
            let other = t ^ gap;
            if other > t {
                let (a, b) = (tile[t], tile[other]);
                if (a > b) == (t & run == 0) {
                    tile[t] = b;
                    tile[other] = a;
                }
            }
            sync_cube();
            gap /= 2;
        }
        run *= 2;
    }
    y[ABSOLUTE_POS_X] = tile[t];
}

/// A matrix in compressed rows times a vector, one unit a row.
#[kernel]
pub fn sparse(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], y: &mut [f32]) {
    let row = ABSOLUTE_POS_X;
    let mut sum = 0.0f32;
    for at in starts[row]..starts[row + 1] {
        sum += values[at as usize] * x[columns[at as usize] as usize];
    }
    y[row] = sum;
}

/// A square filter, with the picture's edges repeated.
#[kernel]
pub fn convolve(u: &[f32], weights: &[f32], v: &mut [f32], n: i32, radius: i32) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    let mut sum = 0.0f32;
    for dy in -radius..=radius {
        for dx in -radius..=radius {
            let (col, row) = ((x + dx).max(0).min(n - 1), (y + dy).max(0).min(n - 1));
            let weight = weights[((dy + radius) * (2 * radius + 1) + dx + radius) as usize];
            sum += weight * u[(row * n + col) as usize];
        }
    }
    v[(y * n + x) as usize] = sum;
}

/// A grid-stride loop, then a tree in each cube.
#[kernel]
pub fn dot(x: &[f32], y: &[f32], partial: &mut [f32]) {
    let mut tile = Shared::<f32>::new(256);
    let (t, mut i, mut sum) = (UNIT_POS_X, ABSOLUTE_POS_X, 0.0f32);
    while i < x.len() {
        sum += x[i] * y[i];
        i += CUBE_DIM_X * CUBE_COUNT_X;
    }
    tile[t] = sum;
    sync_cube();
    let mut step = CUBE_DIM_X / 2;
    while step > 0 {
        if t < step {
            tile[t] += tile[t + step];
        }
        sync_cube();
        step /= 2;
    }
    if t == 0 {
        partial[CUBE_POS_X] = tile[0];
    }
}

/// A matrix product with no tiles.
#[kernel]
pub fn product(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let (col, row) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if col >= n || row >= n {
        return;
    }
    let mut sum = 0.0f32;
    for k in 0..n {
        sum += a[row * n + k] * b[k * n + col];
    }
    c[row * n + col] = sum;
}

/// A dense matrix times a vector, one unit a row.
#[kernel]
pub fn gemv(a: &[f32], x: &[f32], y: &mut [f32]) {
    let (row, n) = (ABSOLUTE_POS_X, x.len());
    let mut sum = 0.0f32;
    for k in 0..n {
        sum += a[row * n + k] * x[k];
    }
    y[row] = sum;
}

/// A step of Conway's game on a torus of bytes, from a flat index.
#[kernel]
pub fn life(cells: &[u8], next: &mut [u8], n: usize) {
    let i = ABSOLUTE_POS_X;
    let (x, y) = (i % n, i / n);
    let mut alive = 0;
    for dy in 0..3 {
        for dx in 0..3 {
            alive += cells[(y + n + dy - 1) % n * n + (x + n + dx - 1) % n];
        }
    }
    next[i] = (alive == 3 || (alive == 4 && cells[i] == 1)) as u8;
}

/// Black and Scholes' price of a call at 2% interest and 30% volatility.
#[kernel]
pub fn options(spot: &[f32], strike: &[f32], years: &[f32], call: &mut [f32]) {
    let i = ABSOLUTE_POS_X;
    let (s, k, t) = (spot[i], strike[i], years[i]);
    let spread = 0.3 * t.sqrt();
    let d = ((s / k).ln() + 0.065 * t) / spread;
    call[i] = s * normal_below(d) - k * (-0.02 * t).exp() * normal_below(d - spread);
}

/// Abramowitz and Stegun's formula 26.2.17.
#[device]
pub fn normal_below(d: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
    let series = 1.781_477_9 + k * (-1.821_256 + k * 1.330_274_5);
    let series = k * (0.319_381_53 + k * (-0.356_563_78 + k * series));
    let tail = 0.398_942_3 * (-0.5 * d * d).exp() * series;
    if d > 0.0 { 1.0 - tail } else { tail }
}

/// Brightness from interleaved red, green and blue bytes.
#[kernel]
pub fn gray(rgb: &[u8], out: &mut [u8]) {
    let i = ABSOLUTE_POS_X;
    if i < out.len() {
        let (r, g, b) = (rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
        out[i] = ((77 * r as u32 + 150 * g as u32 + 29 * b as u32) >> 8) as u8;
    }
}

/// The assignment step of k-means, with each point's coordinates side by side.
#[kernel]
pub fn nearest(points: &[f32], centres: &[f32], labels: &mut [u32], dims: usize) {
    let i = ABSOLUTE_POS_X;
    let (mut least, mut label) = (f32::INFINITY, 0);
    for centre in 0..centres.len() / dims {
        let mut distance = 0.0f32;
        for axis in 0..dims {
            let gap = points[i * dims + axis] - centres[centre * dims + axis];
            distance += gap * gap;
        }
        if distance < least {
            (least, label) = (distance, centre);
        }
    }
    labels[i] = label as u32;
}
