//! A recommender's embedding bags: each bag sums its rows of a table, one unit a feature of a bag.

use crate::case::prelude::*;

#[kernel]
fn embedding(
    table: &[f32],
    ids: &[u32],
    offsets: &[u32],
    pooled: &mut [f32],
    width: usize,
    bags: usize,
) {
    let (feature, bag) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if feature >= width || bag >= bags {
        return;
    }
    let mut sum = 0.0f32;
    for k in offsets[bag]..offsets[bag + 1] {
        sum += table[ids[k as usize] as usize * width + feature];
    }
    pooled[bag * width + feature] = sum;
}

pub fn run(trial: &Trial) -> Result<()> {
    let (rows, width, bags) = std::hint::black_box((65_536usize, 64usize, 8192usize));
    let weights = centred(rows * width, 81);
    let mut starts = vec![0u32];
    for bag in 0..bags {
        starts.push(starts[bag] + 1 + hash(bag, 82) % 64);
    }
    // Squaring makes some rows far more popular than others, as items are.
    let items: Vec<u32> = (0..starts[bags] as usize)
        .map(|k| (unit(k, 83).powi(2) * rows as f32) as u32)
        .collect();
    let mut want = vec![0f32; bags * width];
    trial.rayon(|| {
        want.par_chunks_mut(width)
            .zip(starts.par_windows(2))
            .for_each(|(sums, ends)| {
                sums.fill(0.0);
                for &id in &items[ends[0] as usize..ends[1] as usize] {
                    let row = &weights[id as usize * width..][..width];
                    for (sum, weight) in sums.iter_mut().zip(row) {
                        *sum += weight;
                    }
                }
            });
    })?;

    let grid = Grid::new((width.div_ceil(32), bags.div_ceil(8)), (32, 8));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (table, ids) = (client.create(&weights)?, client.create(&items)?);
            let (offsets, mut pooled) = (client.create(&starts)?, client.zeros(want.len())?);
            trial.time(|| {
                launch!(embedding(
                    client,
                    grid,
                    &table,
                    &ids,
                    &offsets,
                    &mut pooled,
                    width,
                    bags
                ))
            })?;
            client.read(&pooled)?
        }
        Peer(peer) => {
            let (table, ids) = (peer.create(&weights)?, peer.create(&items)?);
            let (offsets, pooled) = (peer.create(&starts)?, peer.zeros(want.len())?);
            let arguments = (table, ids, offsets, pooled, width as i32, bags as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(pooled)?
        }
    };
    Tolerance::EXACT.check::<f32>(&got, &want)
}
