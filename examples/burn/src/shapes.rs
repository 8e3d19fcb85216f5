//! Generated images: a shape of any size and place, in noise.

use burn::prelude::*;

/// What an image may show. Its label is the place in this list.
pub const NAMES: [&str; 4] = ["disc", "ring", "square", "cross"];

/// Whether a shape covers a point, which is in radii from its centre.
fn covers(label: usize, x: f32, y: f32) -> bool {
    let (near, far) = (x.abs().min(y.abs()), x.abs().max(y.abs()));
    match label {
        0 => x.hypot(y) < 1.0,
        1 => (0.6..1.0).contains(&x.hypot(y)),
        2 => far < 1.0,
        _ => far < 1.0 && near < 0.3,
    }
}

/// So many new images, as `[count, 1, side, side]`, and their labels.
pub fn batch(
    rng: &mut fastrand::Rng,
    count: usize,
    side: usize,
    device: &Device,
) -> (Tensor<4>, Tensor<1, Int>) {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (label, radius) = (
            rng.usize(..NAMES.len()),
            side as f32 * (0.2 + 0.15 * rng.f32()),
        );
        let [left, top] = [(); 2].map(|()| radius + rng.f32() * (side as f32 - 2.0 * radius));
        pixels.extend((0..side * side).map(|at| {
            let (x, y) = ((at % side) as f32 - left, (at / side) as f32 - top);
            f32::from(covers(label, x / radius, y / radius)) + 0.5 * (rng.f32() - 0.5)
        }));
        labels.push(label as i32);
    }
    let images = Tensor::from_data(TensorData::new(pixels, [count, 1, side, side]), device);
    (
        images,
        Tensor::from_data(TensorData::new(labels, [count]), device),
    )
}
