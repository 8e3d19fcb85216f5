//! The suite in CubeCL's language, line for line after `benches/compare/kernels.cl`.
//!
//! CubeCL passes a grid to wgpu as it is, and an axis has at most 65,535 cubes. So the kernels on
//! one long row take their place from `CUBE_POS`, which counts through all axes.

use cubecl::prelude::*;

#[cube(launch)]
pub fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = CUBE_POS * 256 + UNIT_POS_X as usize;
    y[i] += a * x[i];
}

#[cube(launch)]
pub fn gelu(x: &[f32], y: &mut [f32]) {
    let i = CUBE_POS * 256 + UNIT_POS_X as usize;
    let v = x[i];
    y[i] = 0.5f32 * v * (1.0f32 + (0.797_884_6f32 * (v + 0.044_715f32 * v * v * v)).tanh());
}

#[cube(launch)]
pub fn reduce(x: &[f32], partial: &mut [f32]) {
    let mut tile = Shared::<[f32]>::new_slice(256usize);
    let t = UNIT_POS_X as usize;
    tile[t] = x[CUBE_POS * 256 + t];
    sync_cube();
    let mut step = 128usize.runtime();
    while step > 0 {
        if t < step {
            let other = tile[t + step];
            tile[t] += other;
        }
        sync_cube();
        step >>= 1;
    }
    if t == 0 {
        partial[CUBE_POS] = tile[0];
    }
}

#[cube(launch)]
pub fn matmul(a: &[f32], b: &[f32], c: &mut [f32], n: usize) {
    let mut ta = Shared::<[f32]>::new_slice(256usize);
    let mut tb = Shared::<[f32]>::new_slice(256usize);
    let (x, y) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);
    let (col, row) = (ABSOLUTE_POS_X as usize, ABSOLUTE_POS_Y as usize);
    let mut sum = 0.0f32;
    for base in range_stepped(0usize, n, 16usize) {
        ta[y * 16 + x] = a[row * n + base + x];
        tb[y * 16 + x] = b[(base + y) * n + col];
        sync_cube();
        for k in 0..16usize {
            sum = fma(ta[y * 16 + k], tb[k * 16 + x], sum);
        }
        sync_cube();
    }
    c[row * n + col] = sum;
}

#[cube(launch)]
pub fn mandelbrot(out: &mut [u32], n: usize) {
    let (px, py) = (ABSOLUTE_POS_X as usize, ABSOLUTE_POS_Y as usize);
    let cx = 3.0f32 * px as f32 / n as f32 - 2.0f32;
    let cy = 3.0f32 * py as f32 / n as f32 - 1.5f32;
    let mut x = 0.0f32;
    let mut y = 0.0f32;
    let mut i = 0u32;
    while i < 256 && x * x + y * y <= 4.0f32 {
        let t = x * x - y * y + cx;
        y = 2.0f32 * x * y + cy;
        x = t;
        i += 1;
    }
    out[py * n + px] = i;
}

#[cube(launch)]
pub fn stencil(u: &[f32], v: &mut [f32], n: usize) {
    let (x, y) = (ABSOLUTE_POS_X as usize, ABSOLUTE_POS_Y as usize);
    let i = y * n + x;
    if x > 0 && y > 0 && x < n - 1 && y < n - 1 {
        v[i] = 0.25f32 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]);
    }
}

#[cube(launch)]
pub fn histogram(x: &[u32], bins: &mut [Atomic<u32>]) {
    let counts = Shared::<[Atomic<u32>]>::new_slice(256usize);
    let (t, base) = (UNIT_POS_X as usize, CUBE_POS_X as usize * 4096);
    counts[t].store(0);
    sync_cube();
    for k in 0..16usize {
        counts[(x[base + k * 256 + t] & 255) as usize].fetch_add(1);
    }
    sync_cube();
    bins[t].fetch_add(counts[t].load());
}

#[cube(launch)]
pub fn softmax(x: &[f32], y: &mut [f32], cols: usize) {
    let mut tile = Shared::<[f32]>::new_slice(256usize);
    let (t, row) = (UNIT_POS_X as usize, CUBE_POS_X as usize * cols);
    let mut top = f32::min_value();
    let mut sum = 0.0f32;
    for i in range_stepped(t, cols, 256usize) {
        top = max(top, x[row + i]);
    }
    tile[t] = top;
    sync_cube();
    let mut step = 128usize.runtime();
    while step > 0 {
        if t < step {
            tile[t] = max(tile[t], tile[t + step]);
        }
        sync_cube();
        step >>= 1;
    }
    top = tile[0];
    sync_cube();
    for i in range_stepped(t, cols, 256usize) {
        let e = (x[row + i] - top).exp();
        y[row + i] = e;
        sum += e;
    }
    tile[t] = sum;
    sync_cube();
    let mut step = 128usize.runtime();
    while step > 0 {
        if t < step {
            let other = tile[t + step];
            tile[t] += other;
        }
        sync_cube();
        step >>= 1;
    }
    for i in range_stepped(t, cols, 256usize) {
        y[row + i] /= tile[0];
    }
}

#[cube(launch)]
pub fn nbody(p: &[f32], acc: &mut [f32], n: usize) {
    let i = ABSOLUTE_POS_X as usize;
    let (x, y, z) = (p[i], p[n + i], p[2 * n + i]);
    let mut ax = 0.0f32;
    let mut ay = 0.0f32;
    let mut az = 0.0f32;
    for j in 0..n {
        let (dx, dy, dz) = (p[j] - x, p[n + j] - y, p[2 * n + j] - z);
        let r = 1.0f32 / (dx * dx + dy * dy + dz * dz + 0.01f32).sqrt();
        let w = r * r * r;
        ax += dx * w;
        ay += dy * w;
        az += dz * w;
    }
    acc[i] = ax;
    acc[n + i] = ay;
    acc[2 * n + i] = az;
}

#[cube(launch)]
pub fn transpose(x: &[f32], y: &mut [f32], n: usize) {
    let mut tile = Shared::<[f32]>::new_slice(272usize);
    let (tx, ty) = (UNIT_POS_X as usize, UNIT_POS_Y as usize);
    let (bx, by) = (CUBE_POS_X as usize * 16, CUBE_POS_Y as usize * 16);
    tile[ty * 17 + tx] = x[(by + ty) * n + bx + tx];
    sync_cube();
    y[(bx + ty) * n + by + tx] = tile[tx * 17 + ty];
}

#[cube(launch)]
pub fn bump(x: &mut [u32]) {
    x[ABSOLUTE_POS_X as usize] += 1;
}
