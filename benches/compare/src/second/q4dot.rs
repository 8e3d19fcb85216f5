//! 4-bit weights times a vector, 32 units to a row (ggml's dequantize_mul_mat_vec).

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Block {
    scale: f32,
    nibbles: [u8; 16],
}

#[kernel]
fn q4dot(weights: &[Block], x: &[f32], y: &mut [f32], cols: usize) {
    let mut partial = Shared::<f32>::new(32);
    let (line, t) = (CUBE_POS, UNIT_POS);
    let mut sum = 0.0f32;
    for i in (0..cols).step_by(64) {
        let col = i + 2 * t;
        let block = &weights[(line * cols + col) / 32];
        let (at, start) = (col % 32 / 2, col - col % 32);
        let byte = block.nibbles[at] as i32;
        sum += ((byte & 15) - 8) as f32 * block.scale * x[start + at];
        sum += ((byte >> 4) - 8) as f32 * block.scale * x[start + at + 16];
    }
    partial[t] = sum;
    sync_cube();
    let mut step = 16;
    while step > 0 {
        if t < step {
            partial[t] += partial[t + step];
        }
        sync_cube();
        step /= 2;
    }
    if t == 0 {
        y[line] = partial[0];
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (rows, cols) = std::hint::black_box((4096, 4096));
    let block = |b: usize| Block {
        scale: unit(b, 16),
        nibbles: std::array::from_fn(|j| hash(16 * b + j, 17) as u8),
    };
    let (blocks, xs): (Vec<Block>, _) = (
        (0..rows * cols / 32).map(block).collect(),
        centred(cols, 18),
    );
    let mut want = vec![0.0f32; rows];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(blocks.par_chunks(cols / 32))
            .for_each(|(y, line)| {
                // Sixteen partial sums, so that the product vectorises.
                let mut parts = [0.0f32; 16];
                for (block, x) in line.iter().zip(xs.as_chunks::<32>().0) {
                    for j in 0..16 {
                        let byte = i32::from(block.nibbles[j]);
                        parts[j] += block.scale
                            * (((byte & 15) - 8) as f32 * x[j]
                                + ((byte >> 4) - 8) as f32 * x[j + 16]);
                    }
                }
                *y = parts.iter().sum();
            });
    })?;

    let grid = Grid::new(4096, 32);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (weights, x) = (client.create(&blocks)?, client.create(&xs)?);
            let mut y = client.zeros(rows)?;
            trial.time(|| launch!(q4dot(client, grid, &weights, &x, &mut y, cols)))?;
            client.read(&y)?
        }
        Peer(peer) => {
            let (weights, x) = (peer.create(&blocks)?, peer.create(&xs)?);
            let y = peer.zeros(rows)?;
            trial.time(|| peer.launch(grid, &(weights, x, y, cols as u32)))?;
            peer.read(y)?
        }
    };
    Tolerance::within(1e-3).check::<f32>(&got, &want)
}
