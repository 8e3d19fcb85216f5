//! Right-looking Cholesky factorisation of a batch of small column-major matrices: a cube for each
//! matrix, which it holds in shared memory, and a unit for each row.

use crate::case::prelude::*;

/// The largest order.
const UNITS: usize = 32;

#[kernel]
fn cholesky(matrices: &[f32], factors: &mut [f32], n: usize) {
    let mut tile = Shared::<f32>::new(UNITS * UNITS);
    let (row, base) = (UNIT_POS, CUBE_POS * n * n);
    if row < n {
        for column in 0..n {
            tile[column * UNITS + row] = matrices[base + column * n + row];
        }
    }
    sync_cube();
    for k in 0..n {
        let pivot = tile[k * UNITS + k].sqrt();
        sync_cube();
        if row >= k && row < n {
            tile[k * UNITS + row] /= pivot;
        }
        sync_cube();
        if row > k && row < n {
            let own = tile[k * UNITS + row];
            for column in k + 1..=row {
                tile[column * UNITS + row] -= own * tile[k * UNITS + column];
            }
        }
        sync_cube();
    }
    if row < n {
        for column in 0..n {
            factors[base + column * n + row] = if column <= row {
                tile[column * UNITS + row]
            } else {
                0.0
            };
        }
    }
}

fn factorise(matrix: &mut [f32], n: usize) {
    for k in 0..n {
        let (current, later) = matrix[k * n..].split_at_mut(n);
        let pivot = current[k].sqrt();
        current[..k].fill(0.0);
        for value in &mut current[k..] {
            *value /= pivot;
        }
        for (j, column) in (k + 1..).zip(later.chunks_exact_mut(n)) {
            let scale = current[j];
            for (value, own) in column[j..].iter_mut().zip(&current[j..]) {
                *value -= own * scale;
            }
        }
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (batch, n) = std::hint::black_box((1536usize, 32usize));
    // Symmetric with a dominant diagonal, and so positive definite.
    let entry = |i: usize| {
        let (base, column, row) = (i - i % (n * n), i / n % n, i % n);
        let noise = unit(base + row.min(column) * n + row.max(column), 96) - 0.5;
        if row == column {
            noise + 0.5 * n as f32
        } else {
            noise
        }
    };
    let input: Vec<f32> = (0..batch * n * n).map(entry).collect();
    let mut want = vec![0f32; input.len()];
    trial.rayon(|| {
        want.par_chunks_mut(n * n)
            .zip(input.par_chunks(n * n))
            .for_each(|(factor, matrix)| {
                factor.copy_from_slice(matrix);
                factorise(factor, n);
            });
    })?;

    let grid = Grid::new(batch, UNITS);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (matrices, mut factors) = (client.create(&input)?, client.zeros(want.len())?);
            trial.time(|| launch!(cholesky(client, grid, &matrices, &mut factors, n)))?;
            client.read(&factors)?
        }
        Peer(peer) => {
            let (matrices, factors) = (peer.create(&input)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(matrices, factors, n as i32, batch as i32)))?;
            peer.read(factors)?
        }
    };
    Tolerance::within(2e-6).check::<f32>(&got, &want)
}
