//! One step of lattice Boltzmann D2Q9, array of structs (Bristol's d2q9-bgk).

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Cell {
    f: [f32; 9],
}

const CX: [f32; 9] = [0.0, 1.0, 0.0, -1.0, 0.0, 1.0, -1.0, -1.0, 1.0];
const CY: [f32; 9] = [0.0, 0.0, 1.0, 0.0, -1.0, 1.0, 1.0, -1.0, -1.0];
const WEIGHT: [f32; 9] = [
    4. / 9.,
    1. / 9.,
    1. / 9.,
    1. / 9.,
    1. / 9.,
    1. / 36.,
    1. / 36.,
    1. / 36.,
    1. / 36.,
];

#[device]
#[inline(always)]
fn lbm_cell(
    src: &[Cell],
    solid: &[u8],
    x: usize,
    y: usize,
    nx: usize,
    ny: usize,
    omega: f32,
) -> Cell {
    let east = if x + 1 == nx { 0 } else { x + 1 };
    let west = if x == 0 { nx - 1 } else { x - 1 };
    let north = if y + 1 == ny { 0 } else { y + 1 };
    let south = if y == 0 { ny - 1 } else { y - 1 };
    let mut f = [
        src[y * nx + x].f[0],
        src[y * nx + west].f[1],
        src[south * nx + x].f[2],
        src[y * nx + east].f[3],
        src[north * nx + x].f[4],
        src[south * nx + west].f[5],
        src[south * nx + east].f[6],
        src[north * nx + east].f[7],
        src[north * nx + west].f[8],
    ];
    if solid[y * nx + x] != 0 {
        f = [f[0], f[3], f[4], f[1], f[2], f[7], f[8], f[5], f[6]];
    } else {
        let rho = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
        let ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho;
        let uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho;
        let rest = 1.0 - 1.5 * (ux * ux + uy * uy);
        for q in 0..9 {
            let u = CX[q] * ux + CY[q] * uy;
            f[q] += omega * (WEIGHT[q] * rho * (rest + 3.0 * u + 4.5 * u * u) - f[q]);
        }
    }
    Cell { f }
}

#[kernel]
fn lbm(src: &[Cell], solid: &[u8], dst: &mut [Cell], nx: usize, ny: usize, omega: f32) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    dst[y * nx + x] = lbm_cell(src, solid, x, y, nx, ny, omega);
}

pub fn run(trial: &Trial) -> Result<()> {
    let (nx, ny, omega) = std::hint::black_box((1024, 512, 1.7));
    let cell = |i: usize| Cell {
        f: std::array::from_fn(|q| 0.1 + 0.02 * unit(9 * i + q, 2)),
    };
    let cells: Vec<Cell> = (0..nx * ny).map(cell).collect();
    let walls: Vec<u8> = (0..nx * ny)
        .map(|i| u8::from(hash(i / 8, 3).is_multiple_of(32)))
        .collect();
    let mut want = cells.clone();
    trial.rayon(|| {
        want.par_chunks_mut(nx).enumerate().for_each(|(y, line)| {
            for (x, cell) in line.iter_mut().enumerate() {
                *cell = lbm_cell(&cells, &walls, x, y, nx, ny, omega);
            }
        });
    })?;

    let grid = Grid::new((16, 128), (64, 4));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (src, solid) = (client.create(&cells)?, client.create(&walls)?);
            let mut dst = client.create(&cells)?;
            trial.time(|| launch!(lbm(client, grid, &src, &solid, &mut dst, nx, ny, omega)))?;
            client.read(&dst)?
        }
        Peer(peer) => {
            let (src, solid) = (peer.create(&cells)?, peer.create(&walls)?);
            let dst = peer.create(&cells)?;
            trial.time(|| peer.launch(grid, &(src, solid, dst, nx as i32, ny as i32, omega)))?;
            peer.read(dst)?
        }
    };
    Tolerance::within(2e-6).check::<f32>(&got, &want)
}
