//! All-pairs shortest paths, one launch for each k (AMD SDK).

use crate::case::prelude::*;

#[kernel]
fn floyd(d: &mut [u32], n: usize, k: usize) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    let through = d[y * n + k] + d[k * n + x];
    if through < d[y * n + x] {
        d[y * n + x] = through;
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let n = 384;
    let edges: Vec<u32> = (0..n * n)
        .map(|i| {
            if i / n == i % n {
                0
            } else {
                1 + hash(i, 1) % 1000
            }
        })
        .collect();
    let mut want = edges.clone();
    trial.rayon(|| {
        want.copy_from_slice(&edges);
        rayon::scope(|_| {
            for k in 0..n {
                let pivot = want[k * n..][..n].to_vec();
                want.par_chunks_mut(n).for_each(|row| {
                    let to_k = row[k];
                    for (d, from_k) in row.iter_mut().zip(&pivot) {
                        *d = (*d).min(to_k + from_k);
                    }
                });
            }
        });
    })?;

    let grid = Grid::new((24, 24), (16, 16));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (start, mut d) = (client.create(&edges)?, client.create(&edges)?);
            trial.time(|| {
                client.copy(&start, &mut d)?;
                (0..n).try_for_each(|k| launch!(floyd(client, grid, &mut d, n, k)))
            })?;
            client.read(&d)?
        }
        Peer(peer) => {
            let (start, d) = (peer.create(&edges)?, peer.create(&edges)?);
            trial.time(|| {
                peer.copy(start, d)?;
                (0..n).try_for_each(|k| peer.launch(grid, &(d, n as i32, k as i32)))
            })?;
            peer.read(d)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
