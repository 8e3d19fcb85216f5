//! The benchmark's kernels, written the way GPU programmers write them. They follow
//! `benches/compare/kernels.cl` line for line.

use gridlane::prelude::*;

#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = ABSOLUTE_POS_X;
    y[i] += a * x[i];
}

#[kernel]
pub fn gelu(x: &[f32], y: &mut [f32]) {
    let i = ABSOLUTE_POS_X;
    let v = x[i];
    y[i] = 0.5 * v * (1.0 + (0.797_884_6 * (v + 0.044_715 * v * v * v)).tanh());
}

#[kernel]
pub fn reduce(x: &[f32], partial: &mut [f32]) {
    let mut tile = Shared::<f32>::new(256);
    let t = UNIT_POS_X;
    tile[t] = x[ABSOLUTE_POS_X];
    sync_cube();
    let mut step = 128;
    while step > 0 {
        if t < step {
            tile[t] += tile[t + step];
        }
        sync_cube();
        step >>= 1;
    }
    if t == 0 {
        partial[CUBE_POS_X] = tile[0];
    }
}

#[kernel]
pub fn matmul(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let mut ta = Shared::<[f32; 16]>::new(16);
    let mut tb = Shared::<[f32; 16]>::new(16);
    let (x, y) = (UNIT_POS_X, UNIT_POS_Y);
    let (col, row) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let mut sum = 0.0f32;
    for base in (0..n).step_by(16) {
        ta[y][x] = a[row * n + base + x];
        tb[y][x] = b[(base + y) * n + col];
        sync_cube();
        for k in 0..16 {
            sum = ta[y][k].mul_add(tb[k][x], sum);
        }
        sync_cube();
    }
    c[row * n + col] = sum;
}

#[kernel]
pub fn mandelbrot(out: &mut [u32], n: usize) {
    let (px, py) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let cx = -2.0 + 3.0 * px as f32 / n as f32;
    let cy = -1.5 + 3.0 * py as f32 / n as f32;
    let (mut x, mut y) = (0.0f32, 0.0f32);
    let mut i = 0;
    while i < 256 && x * x + y * y <= 4.0 {
        let t = x * x - y * y + cx;
        y = 2.0 * x * y + cy;
        x = t;
        i += 1;
    }
    out[py * n + px] = i;
}

#[kernel]
pub fn stencil(u: &[f32], v: &mut [f32], n: usize) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let i = y * n + x;
    if x > 0 && y > 0 && x < n - 1 && y < n - 1 {
        v[i] = 0.25 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]);
    }
}

/// Each cube counts 4,096 values.
#[kernel]
pub fn histogram(x: &[u32], bins: &[Atomic<u32>]) {
    let counts = Shared::<Atomic<u32>>::new(256);
    let (t, base) = (UNIT_POS_X, CUBE_POS_X * 4096);
    counts[t].store(0);
    sync_cube();
    for k in 0..16 {
        counts[(x[base + k * 256 + t] & 255) as usize].fetch_add(1);
    }
    sync_cube();
    bins[t].fetch_add(counts[t].load());
}

/// One cube a row.
#[kernel]
pub fn softmax(x: &[f32], y: &mut [f32], cols: usize) {
    let mut tile = Shared::<f32>::new(256);
    let (t, row) = (UNIT_POS_X, CUBE_POS_X * cols);
    let (mut top, mut sum) = (f32::NEG_INFINITY, 0.0f32);
    for i in (t..cols).step_by(256) {
        top = top.max(x[row + i]);
    }
    tile[t] = top;
    sync_cube();
    let mut step = 128;
    while step > 0 {
        if t < step {
            tile[t] = tile[t].max(tile[t + step]);
        }
        sync_cube();
        step >>= 1;
    }
    top = tile[0];
    sync_cube();
    for i in (t..cols).step_by(256) {
        let e = (x[row + i] - top).exp();
        y[row + i] = e;
        sum += e;
    }
    tile[t] = sum;
    sync_cube();
    let mut step = 128;
    while step > 0 {
        if t < step {
            tile[t] += tile[t + step];
        }
        sync_cube();
        step >>= 1;
    }
    for i in (t..cols).step_by(256) {
        y[row + i] /= tile[0];
    }
}

/// Positions and accelerations are three runs of `n` values: x, then y, then z.
#[kernel]
pub fn nbody(p: &[f32], acc: &mut [f32], n: usize) {
    let i = ABSOLUTE_POS_X;
    let (x, y, z) = (p[i], p[n + i], p[2 * n + i]);
    let (mut ax, mut ay, mut az) = (0.0f32, 0.0f32, 0.0f32);
    for j in 0..n {
        let (dx, dy, dz) = (p[j] - x, p[n + j] - y, p[2 * n + j] - z);
        let r = 1.0 / (dx * dx + dy * dy + dz * dz + 0.01).sqrt();
        let w = r * r * r;
        ax += dx * w;
        ay += dy * w;
        az += dz * w;
    }
    acc[i] = ax;
    acc[n + i] = ay;
    acc[2 * n + i] = az;
}

#[kernel]
pub fn transpose(x: &[f32], y: &mut [f32], n: usize) {
    let mut tile = Shared::<[f32; 17]>::new(16);
    let (tx, ty) = (UNIT_POS_X, UNIT_POS_Y);
    let (bx, by) = (CUBE_POS_X * 16, CUBE_POS_Y * 16);
    tile[ty][tx] = x[(by + ty) * n + bx + tx];
    sync_cube();
    y[(bx + ty) * n + by + tx] = tile[tx][ty];
}

/// Next to no work, for timing a launch.
#[kernel]
pub fn bump(x: &mut [u32]) {
    x[ABSOLUTE_POS_X] += 1;
}
