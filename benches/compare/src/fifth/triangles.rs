//! The triangles of a graph: one unit an edge, merging the sorted neighbours of its two ends.

use crate::case::prelude::*;

/// Each edge is stored once, at its lower vertex, so each triangle is counted once.
#[kernel]
fn triangles(starts: &[u32], sources: &[u32], targets: &[u32], counts: &mut [u32]) {
    let edge = ABSOLUTE_POS;
    if edge >= targets.len() {
        return;
    }
    let (u, v) = (sources[edge] as usize, targets[edge] as usize);
    let (mut i, i_end) = (starts[u], starts[u + 1]);
    let (mut j, j_end) = (starts[v], starts[v + 1]);
    let mut count = 0;
    while i < i_end && j < j_end {
        let (a, b) = (targets[i as usize], targets[j as usize]);
        if a == b {
            count += 1;
        }
        if a <= b {
            i += 1;
        }
        if a >= b {
            j += 1;
        }
    }
    counts[edge] = count;
}

fn common(ours: &[u32], theirs: &[u32]) -> u32 {
    let (mut i, mut j, mut count) = (0, 0, 0);
    while i < ours.len() && j < theirs.len() {
        let (a, b) = (ours[i], theirs[j]);
        count += u32::from(a == b);
        i += usize::from(a <= b);
        j += usize::from(a >= b);
    }
    count
}

pub fn run(trial: &Trial) -> Result<()> {
    let vertices = std::hint::black_box(12_000usize);
    let (mut offsets, mut from, mut to) = (vec![0u32], Vec::new(), Vec::new());
    // Degrees are skewed, and most edges are short, so that they close triangles.
    for u in 0..vertices {
        let degree = 3 + (48.0 * unit(u, 66).powi(4)) as usize;
        let pick = |k: usize| u + 1 + (400.0 * unit(64 * u + k, 67).powi(3)) as usize;
        let mut neighbours: Vec<usize> = (0..degree).map(pick).filter(|&v| v < vertices).collect();
        neighbours.sort_unstable();
        neighbours.dedup();
        to.extend(neighbours.iter().map(|&v| v as u32));
        from.resize(to.len(), u as u32);
        offsets.push(to.len() as u32);
    }
    let n = to.len();
    let mut want = vec![0u32; n];
    trial.rayon(|| {
        let around = |v: u32| &to[offsets[v as usize] as usize..offsets[v as usize + 1] as usize];
        let edges = want.par_iter_mut().zip(&from).zip(&to);
        edges.for_each(|((count, &u), &v)| *count = common(around(u), around(v)));
    })?;

    let grid = Grid::new(n.div_ceil(128), 128);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (sources, targets) = (client.create(&from)?, client.create(&to)?);
            let (starts, mut counts) = (client.create(&offsets)?, client.zeros(n)?);
            trial.time(|| {
                launch!(triangles(
                    client,
                    grid,
                    &starts,
                    &sources,
                    &targets,
                    &mut counts
                ))
            })?;
            client.read(&counts)?
        }
        Peer(peer) => {
            let (sources, targets) = (peer.create(&from)?, peer.create(&to)?);
            let (starts, counts) = (peer.create(&offsets)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(starts, sources, targets, counts, n as i32)))?;
            peer.read(counts)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
