//! Random numbers that depend only on an index and a seed, so that inputs never change.

pub fn hash(index: usize, seed: u32) -> u32 {
    let mut x = (index as u32).wrapping_add(seed.wrapping_mul(0x9E37_79B9));
    x = (x ^ (x >> 16)).wrapping_mul(0x7FEB_352D);
    x = (x ^ (x >> 15)).wrapping_mul(0x846C_A68B);
    x ^ (x >> 16)
}

/// From 0 up to 1.
pub fn unit(index: usize, seed: u32) -> f32 {
    (hash(index, seed) >> 8) as f32 / 16_777_216.0
}

/// From -0.5 up to 0.5.
pub fn centred(len: usize, seed: u32) -> Vec<f32> {
    (0..len).map(|i| unit(i, seed) - 0.5).collect()
}
