//! Level by level, with the host reading a flag (Rodinia, Harish and Narayanan).

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::case::prelude::*;

const UNSEEN: u32 = u32::MAX;

#[kernel]
fn bfs(starts: &[u32], edges: &[u32], cost: &mut [u32], changed: &mut [u32], level: u32) {
    let v = ABSOLUTE_POS;
    if v < cost.len() && cost[v] == level {
        for e in starts[v]..starts[v + 1] {
            let to = edges[e as usize] as usize;
            if cost[to] == UNSEEN {
                cost[to] = level + 1;
                changed[0] = 1;
            }
        }
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let n = 1 << 18;
    let mut offsets = vec![0u32];
    (0..n).for_each(|v| offsets.push(offsets[v] + 2 + hash(v, 5) % 8));
    let targets: Vec<u32> = (0..offsets[n] as usize)
        .map(|e| hash(e, 6) % n as u32)
        .collect();
    let initial: Vec<u32> = (0..n).map(|v| if v == 0 { 0 } else { UNSEEN }).collect();
    let costs: Vec<AtomicU32> = initial.iter().map(|&c| AtomicU32::new(c)).collect();
    trial.rayon(|| {
        costs
            .iter()
            .zip(&initial)
            .for_each(|(cost, &c)| cost.store(c, Relaxed));
        for level in 0.. {
            let changed = AtomicBool::new(false);
            costs
                .par_chunks(4096)
                .enumerate()
                .for_each(|(chunk, part)| {
                    let mut any = false;
                    for (i, _) in part
                        .iter()
                        .enumerate()
                        .filter(|(_, cost)| cost.load(Relaxed) == level)
                    {
                        let v = chunk * 4096 + i;
                        for &to in &targets[offsets[v] as usize..offsets[v + 1] as usize] {
                            if costs[to as usize].load(Relaxed) == UNSEEN {
                                costs[to as usize].store(level + 1, Relaxed);
                                any = true;
                            }
                        }
                    }
                    changed.fetch_or(any, Relaxed);
                });
            if !changed.into_inner() {
                break;
            }
        }
    })?;

    let grid = Grid::new(1024, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (starts, edges) = (client.create(&offsets)?, client.create(&targets)?);
            let (start, mut cost) = (client.create(&initial)?, client.create(&initial)?);
            let mut changed = client.zeros::<u32>(1)?;
            trial.time(|| {
                client.copy(&start, &mut cost)?;
                for level in 0.. {
                    client.write_zeros(&mut changed)?;
                    launch!(bfs(
                        client,
                        grid,
                        &starts,
                        &edges,
                        &mut cost,
                        &mut changed,
                        level
                    ))?;
                    if client.read(&changed)?[0] == 0 {
                        break;
                    }
                }
                Ok(())
            })?;
            client.read(&cost)?
        }
        Peer(peer) => {
            let (starts, edges) = (peer.create(&offsets)?, peer.create(&targets)?);
            let (start, cost) = (peer.create(&initial)?, peer.create(&initial)?);
            let (zero, changed) = (peer.zeros::<u32>(1)?, peer.zeros(1)?);
            trial.time(|| {
                peer.copy(start, cost)?;
                for level in 0u32.. {
                    peer.copy(zero, changed)?;
                    peer.launch(grid, &(starts, edges, cost, changed, n as u32, level))?;
                    if peer.read(changed)?[0] == 0 {
                        break;
                    }
                }
                Ok(())
            })?;
            peer.read(cost)?
        }
    };
    let want: Vec<u32> = costs.into_iter().map(AtomicU32::into_inner).collect();
    Tolerance::EXACT.check::<u32>(&got, &want)
}
