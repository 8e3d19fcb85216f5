//! Needleman-Wunsch in tiles of 16, one launch for each diagonal of tiles (Rodinia).

use crate::case::prelude::*;

#[kernel]
fn nw(
    similar: &[i32],
    score: &mut [i32],
    cols: usize,
    penalty: i32,
    diagonal: usize,
    first: usize,
) {
    let mut tile = Shared::<i32>::new(17 * 17);
    let mut near = Shared::<i32>::new(16 * 16);
    let (t, bx) = (UNIT_POS, CUBE_POS + first);
    let base = cols * 16 * (diagonal - bx) + 16 * bx;
    if t == 0 {
        tile[0] = score[base];
    }
    for r in 0..16 {
        near[r * 16 + t] = similar[base + cols * (r + 1) + t + 1];
    }
    tile[(t + 1) * 17] = score[base + cols * (t + 1)];
    tile[t + 1] = score[base + t + 1];
    sync_cube();
    for m in 0..31 {
        if t <= m && m - t < 16 {
            let (x, y) = (t + 1, m - t + 1);
            let matched = tile[(y - 1) * 17 + x - 1] + near[(y - 1) * 16 + x - 1];
            tile[y * 17 + x] = matched
                .max(tile[y * 17 + x - 1] - penalty)
                .max(tile[(y - 1) * 17 + x] - penalty);
        }
        sync_cube();
    }
    for r in 0..16 {
        score[base + cols * (r + 1) + t + 1] = tile[(r + 1) * 17 + t + 1];
    }
}

/// Each launch's grid, diagonal and first tile.
fn diagonals(tiles: usize) -> impl Iterator<Item = (Grid, usize, usize)> {
    (0..2 * tiles - 1).map(move |diagonal| {
        let first = diagonal.saturating_sub(tiles - 1);
        let count = diagonal.min(tiles - 1) + 1 - first;
        (Grid::new(count, 16), diagonal, first)
    })
}

pub fn run(trial: &Trial) -> Result<()> {
    let (tiles, penalty) = std::hint::black_box((96usize, 10));
    let cols = 16 * tiles + 1;
    let table: Vec<i32> = (0..cols * cols)
        .map(|i| (hash(i, 7) % 16) as i32 - 6)
        .collect();
    let border = |i: usize| {
        if i < cols || i.is_multiple_of(cols) {
            -penalty * (i / cols + i % cols) as i32
        } else {
            0
        }
    };
    let initial: Vec<i32> = (0..cols * cols).map(border).collect();
    let mut want = initial.clone();
    // Safe Rust cannot easily lend out a wavefront, so this is the plain loop, on one thread.
    trial.rayon(|| {
        for y in 1..cols {
            let (above, line) = want[(y - 1) * cols..][..2 * cols].split_at_mut(cols);
            let mut left = line[0];
            for ((out, up), near) in line[1..]
                .iter_mut()
                .zip(above.windows(2))
                .zip(&table[y * cols + 1..])
            {
                left = (up[0] + near).max(up[1] - penalty).max(left - penalty);
                *out = left;
            }
        }
    })?;

    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (similar, mut score) = (client.create(&table)?, client.create(&initial)?);
            trial.time(|| {
                for (grid, diagonal, first) in diagonals(tiles) {
                    launch!(nw(
                        client, grid, &similar, &mut score, cols, penalty, diagonal, first
                    ))?;
                }
                Ok(())
            })?;
            client.read(&score)?
        }
        Peer(peer) => {
            let (similar, score) = (peer.create(&table)?, peer.create(&initial)?);
            trial.time(|| {
                for (grid, diagonal, first) in diagonals(tiles) {
                    let (diagonal, first) = (diagonal as i32, first as i32);
                    peer.launch(
                        grid,
                        &(similar, score, cols as i32, penalty, diagonal, first),
                    )?;
                }
                Ok(())
            })?;
            peer.read(score)?
        }
    };
    Tolerance::EXACT.check::<i32>(&got, &want)
}
