//! The temperature of a chip: a cube takes several steps on a shared tile, whose valid part shrinks
//! with each (Rodinia's `hotspot`).

use crate::case::prelude::*;

const BLOCK: i32 = 16;
const CELLS: usize = (BLOCK * BLOCK) as usize;
const RATE: f32 = 0.34;
const ACROSS: f32 = 0.1;
const DOWN: f32 = 0.12;
const UPWARD: f32 = 0.005;
const AMBIENT: f32 = 80.0;

#[device]
#[inline(always)]
fn advance(own: f32, north: f32, south: f32, west: f32, east: f32, power: f32) -> f32 {
    let flow = (south + north - 2.0 * own) * DOWN + (east + west - 2.0 * own) * ACROSS;
    own + RATE * (power + flow + (AMBIENT - own) * UPWARD)
}

#[device]
fn between(x: i32, low: i32, high: i32) -> bool {
    x >= low && x <= high
}

#[device]
fn cell(y: i32, x: i32) -> usize {
    (y * BLOCK + x) as usize
}

#[kernel]
fn hotspot(power: &[f32], before: &[f32], after: &mut [f32], columns: i32, rows: i32, steps: i32) {
    let mut heat = Shared::<f32>::new(CELLS);
    let mut source = Shared::<f32>::new(CELLS);
    let mut next = Shared::<f32>::new(CELLS);
    let (tx, ty) = (UNIT_POS_X as i32, UNIT_POS_Y as i32);
    let inner = BLOCK - 2 * steps;
    let (left, top) = (
        inner * CUBE_POS_X as i32 - steps,
        inner * CUBE_POS_Y as i32 - steps,
    );
    let (x, y, own) = (left + tx, top + ty, cell(ty, tx));
    let inside = between(x, 0, columns - 1) && between(y, 0, rows - 1);
    if inside {
        heat[own] = before[(y * columns + x) as usize];
        source[own] = power[(y * columns + x) as usize];
    }
    sync_cube();
    let (north, south) = ((ty - 1).max(-top), (ty + 1).min(rows - 1 - top));
    let (west, east) = ((tx - 1).max(-left), (tx + 1).min(columns - 1 - left));
    let mut computed = false;
    for i in 0..steps {
        computed = inside && between(tx, i + 1, BLOCK - i - 2) && between(ty, i + 1, BLOCK - i - 2);
        if computed {
            next[own] = advance(
                heat[own],
                heat[cell(north, tx)],
                heat[cell(south, tx)],
                heat[cell(ty, west)],
                heat[cell(ty, east)],
                source[own],
            );
        }
        sync_cube();
        if i == steps - 1 {
            break;
        }
        if computed {
            heat[own] = next[own];
        }
        sync_cube();
    }
    if computed {
        after[(y * columns + x) as usize] = next[own];
    }
}

fn sweep(power: &[f32], before: &[f32], after: &mut [f32], columns: usize) {
    let (rows, last) = (before.len() / columns, columns - 1);
    after
        .par_chunks_mut(columns)
        .enumerate()
        .for_each(|(y, out)| {
            let [up, mid, low] = [y.saturating_sub(1), y, (y + 1).min(rows - 1)]
                .map(|row| &before[row * columns..][..columns]);
            let (power, out) = (&power[y * columns..][..columns], &mut out[..columns]);
            out[0] = advance(mid[0], up[0], low[0], mid[0], mid[1], power[0]);
            for x in 1..last {
                out[x] = advance(mid[x], up[x], low[x], mid[x - 1], mid[x + 1], power[x]);
            }
            out[last] = advance(
                mid[last],
                up[last],
                low[last],
                mid[last - 1],
                mid[last],
                power[last],
            );
        });
}

pub fn run(trial: &Trial) -> Result<()> {
    let (side, steps) = std::hint::black_box((1536usize, 2i32));
    let n = side * side;
    let watts: Vec<f32> = (0..n).map(|i| unit(i, 43)).collect();
    let start: Vec<f32> = (0..n).map(|i| 320.0 + 20.0 * unit(i, 44)).collect();
    let (mut want, mut spare) = (vec![0f32; n], vec![0f32; n]);
    trial.rayon(|| {
        sweep(&watts, &start, &mut want, side);
        for _ in 1..steps {
            sweep(&watts, &want, &mut spare, side);
            std::mem::swap(&mut want, &mut spare);
        }
    })?;

    let cubes = side.div_ceil((BLOCK - 2 * steps) as usize);
    let (grid, side) = (
        Grid::new((cubes, cubes), (BLOCK as usize, BLOCK as usize)),
        side as i32,
    );
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (power, before) = (client.create(&watts)?, client.create(&start)?);
            let mut after = client.zeros(n)?;
            trial.time(|| {
                launch!(hotspot(
                    client, grid, &power, &before, &mut after, side, side, steps
                ))
            })?;
            client.read(&after)?
        }
        Peer(peer) => {
            let (power, before) = (peer.create(&watts)?, peer.create(&start)?);
            let (after, spare) = (peer.zeros(n)?, peer.zeros::<f32>(n)?);
            trial.time(|| peer.launch(grid, &(power, before, after, spare, side, side, steps)))?;
            peer.read(after)?
        }
    };
    Tolerance::within(5e-4).check::<f32>(&got, &want)
}
