//! A transformer's layer normalisation: a cube for each token, with its sums in shared memory.

use crate::case::prelude::*;

const UNITS: usize = 128;
const EPSILON: f32 = 1e-5;

#[kernel]
fn layernorm(x: &[f32], gain: &[f32], bias: &[f32], y: &mut [f32], width: usize) {
    let mut sums = Shared::<f32>::new(UNITS);
    let mut squares = Shared::<f32>::new(UNITS);
    let (t, row) = (UNIT_POS, CUBE_POS * width);
    let (mut sum, mut square) = (0.0f32, 0.0f32);
    for i in (t..width).step_by(UNITS) {
        let value = x[row + i];
        sum += value;
        square += value * value;
    }
    sums[t] = sum;
    squares[t] = square;
    sync_cube();
    let mut stride = UNITS / 2;
    while stride > 0 {
        if t < stride {
            sums[t] += sums[t + stride];
            squares[t] += squares[t + stride];
        }
        sync_cube();
        stride /= 2;
    }
    let mean = sums[0] / width as f32;
    let scale = 1.0 / (squares[0] / width as f32 - mean * mean + EPSILON).sqrt();
    for i in (t..width).step_by(UNITS) {
        y[row + i] = (x[row + i] - mean) * scale * gain[i] + bias[i];
    }
}

/// The sums of a row and of its squares, each in 16 parts so that they vectorise.
fn moments(row: &[f32]) -> (f32, f32) {
    let (mut sums, mut squares) = ([0f32; 16], [0f32; 16]);
    let (chunks, rest) = row.as_chunks::<16>();
    for chunk in chunks {
        for k in 0..16 {
            sums[k] += chunk[k];
            squares[k] += chunk[k] * chunk[k];
        }
    }
    let square = squares.iter().sum::<f32>() + rest.iter().map(|x| x * x).sum::<f32>();
    (sums.iter().chain(rest).sum(), square)
}

pub fn run(trial: &Trial) -> Result<()> {
    let (tokens, width) = std::hint::black_box((4096usize, 768usize));
    let (input, gains, biases) = (
        centred(tokens * width, 71),
        centred(width, 72),
        centred(width, 73),
    );
    let mut want = vec![0f32; input.len()];
    trial.rayon(|| {
        want.par_chunks_mut(width)
            .zip(input.par_chunks(width))
            .for_each(|(out, row)| {
                let (sum, square) = moments(row);
                let mean = sum / width as f32;
                let scale = 1.0 / (square / width as f32 - mean * mean + EPSILON).sqrt();
                for (((y, x), gain), bias) in out.iter_mut().zip(row).zip(&gains).zip(&biases) {
                    *y = (x - mean) * scale * gain + bias;
                }
            });
    })?;

    let grid = Grid::new(tokens, UNITS);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (gain, bias) = (client.create(&gains)?, client.create(&biases)?);
            let (x, mut y) = (client.create(&input)?, client.zeros(want.len())?);
            trial.time(|| launch!(layernorm(client, grid, &x, &gain, &bias, &mut y, width)))?;
            client.read(&y)?
        }
        Peer(peer) => {
            let (gain, bias) = (peer.create(&gains)?, peer.create(&biases)?);
            let (x, y) = (peer.create(&input)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(x, gain, bias, y, width as i32, tokens as i32)))?;
            peer.read(y)?
        }
    };
    Tolerance::within(1e-5).check::<f32>(&got, &want)
}
