//! The eigenvalues of a symmetric tridiagonal matrix, by bisection on the count of a Sturm
//! sequence's negative terms. One unit an eigenvalue.

use crate::case::prelude::*;

/// The smallest pivot, which keeps the next division finite.
const TINY: f32 = 1e-30;

/// `squares[i]` is the square of the entry left of `diagonal[i]`, and is zero for the first.
#[device]
#[inline(always)]
fn count_below(diagonal: &[f32], squares: &[f32], x: f32) -> u32 {
    let (mut count, mut pivot) = (0u32, 1.0f32);
    for i in 0..diagonal.len() {
        pivot = diagonal[i] - x - squares[i] / pivot;
        if pivot.abs() < TINY {
            pivot = -TINY;
        }
        if pivot < 0.0 {
            count += 1;
        }
    }
    count
}

#[device]
#[inline(always)]
fn eigenvalue(diagonal: &[f32], squares: &[f32], rank: u32, bound: f32, precision: f32) -> f32 {
    let (mut low, mut high) = (-bound, bound);
    while high - low > precision {
        let middle = 0.5 * (low + high);
        if count_below(diagonal, squares, middle) > rank {
            high = middle;
        } else {
            low = middle;
        }
    }
    0.5 * (low + high)
}

#[kernel]
fn sturm(diagonal: &[f32], squares: &[f32], out: &mut [f32], bound: f32, precision: f32) {
    let rank = ABSOLUTE_POS;
    if rank < diagonal.len() {
        out[rank] = eigenvalue(diagonal, squares, rank as u32, bound, precision);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    // No entry is above a half, so Gershgorin's discs lie within the bound.
    let (n, bound, precision) = std::hint::black_box((512usize, 1.5f32, 1e-6f32));
    let middle = centred(n, 128);
    let mut beside: Vec<f32> = centred(n, 129).iter().map(|x| x * x).collect();
    beside[0] = 0.0;
    let mut want = vec![0f32; n];
    trial.rayon(|| {
        want.par_iter_mut().enumerate().for_each(|(rank, out)| {
            *out = eigenvalue(&middle, &beside, rank as u32, bound, precision);
        });
    })?;

    let grid = Grid::new(n.div_ceil(64), 64);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (diagonal, squares) = (client.create(&middle)?, client.create(&beside)?);
            let mut out = client.zeros(n)?;
            trial.time(|| {
                launch!(sturm(
                    client, grid, &diagonal, &squares, &mut out, bound, precision
                ))
            })?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (diagonal, squares) = (peer.create(&middle)?, peer.create(&beside)?);
            let out = peer.zeros(n)?;
            let arguments = (diagonal, squares, out, bound, precision, n as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(out)?
        }
    };
    // OpenCL need not round a division correctly, which can turn the last bisection.
    Tolerance::within(precision.into()).check::<f32>(&got, &want)
}
