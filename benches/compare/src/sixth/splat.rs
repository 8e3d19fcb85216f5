//! The rasteriser of Gaussian splatting: a cube for each tile of the image fetches the tile's
//! splats into shared memory in batches, and each unit blends them into a pixel, front to back.

use crate::case::prelude::*;

const TILE: usize = 16;
const UNITS: usize = TILE * TILE;
const FAINT: f32 = 1.0 / 255.0;
const OPAQUE: f32 = 1e-4;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Gaussian {
    x: f32,
    y: f32,
    /// The inverse of the covariance: xx, xy and yy.
    conic: [f32; 3],
    opacity: f32,
    colour: [f32; 3],
}

#[device]
#[inline(always)]
fn alpha_at(gaussian: &Gaussian, x: f32, y: f32) -> f32 {
    let (dx, dy) = (gaussian.x - x, gaussian.y - y);
    let [a, b, c] = gaussian.conic;
    let power = -0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy;
    (gaussian.opacity * power.exp()).min(0.99)
}

#[kernel]
fn splat(
    gaussians: &[Gaussian],
    ids: &[u32],
    offsets: &[u32],
    image: &mut [[f32; 3]],
    width: usize,
    height: usize,
) {
    let mut batch = Shared::<Gaussian>::new(UNITS);
    let (x, y, t) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y, UNIT_POS);
    let (start, end) = (offsets[CUBE_POS] as usize, offsets[CUBE_POS + 1] as usize);
    let inside = x < width && y < height;
    let mut done = !inside;
    let (mut colour, mut clear) = ([0.0f32; 3], 1.0f32);
    for first in (start..end).step_by(UNITS) {
        let count = (end - first).min(UNITS);
        sync_cube();
        if t < count {
            batch[t] = gaussians[ids[first + t] as usize];
        }
        sync_cube();
        let mut k = 0;
        while !done && k < count {
            let gaussian = batch[k];
            let alpha = alpha_at(&gaussian, x as f32, y as f32);
            if alpha >= FAINT {
                for (sum, channel) in colour.iter_mut().zip(gaussian.colour) {
                    *sum += channel * (alpha * clear);
                }
                clear *= 1.0 - alpha;
                done = clear < OPAQUE;
            }
            k += 1;
        }
    }
    if inside {
        image[y * width + x] = colour;
    }
}

fn blend(gaussians: &[Gaussian], ids: &[u32], x: f32, y: f32) -> [f32; 3] {
    let (mut colour, mut clear) = ([0f32; 3], 1f32);
    for &id in ids {
        let gaussian = &gaussians[id as usize];
        let alpha = alpha_at(gaussian, x, y);
        if alpha >= FAINT {
            for (sum, channel) in colour.iter_mut().zip(gaussian.colour) {
                *sum += channel * (alpha * clear);
            }
            clear *= 1.0 - alpha;
            if clear < OPAQUE {
                break;
            }
        }
    }
    colour
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height, n) = std::hint::black_box((160usize, 112usize, 1400usize));
    let (across, down) = (width.div_ceil(TILE), height.div_ceil(TILE));
    let (mut scene, mut tiles) = (Vec::new(), vec![Vec::new(); across * down]);
    for i in 0..n {
        let draw = |k: usize| unit(16 * i + k, 100);
        // Sums of two draws crowd the middle, where tiles need several batches and turn opaque.
        let x = (draw(0) + draw(1)) / 2.0 * width as f32;
        let y = (draw(2) + draw(3)) / 2.0 * height as f32;
        let (u, v) = (1.0 + 5.0 * draw(4), 1.0 + 5.0 * draw(5));
        let (p, q) = (u.powi(-2), v.powi(-2));
        let (sin, cos) = (draw(6) * std::f32::consts::PI).sin_cos();
        scene.push(Gaussian {
            x,
            y,
            conic: [
                p * cos * cos + q * sin * sin,
                (p - q) * sin * cos,
                p * sin * sin + q * cos * cos,
            ],
            opacity: 0.2 + 0.8 * draw(7),
            colour: [8, 9, 10].map(draw),
        });
        let reach = 3.0 * u.max(v);
        let span = |centre: f32, limit: usize| {
            (centre - reach) as usize / TILE..((centre + reach) as usize / TILE + 1).min(limit)
        };
        for row in span(y, down) {
            for column in span(x, across) {
                tiles[row * across + column].push(i as u32);
            }
        }
    }
    let (mut lists, mut starts) = (Vec::<u32>::new(), vec![0u32]);
    for tile in tiles {
        lists.extend(tile);
        starts.push(lists.len() as u32);
    }
    let mut want = vec![[0f32; 3]; width * height];
    trial.rayon(|| {
        want.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            for (x, pixel) in row.iter_mut().enumerate() {
                let tile = y / TILE * across + x / TILE;
                let ids = &lists[starts[tile] as usize..starts[tile + 1] as usize];
                *pixel = blend(&scene, ids, x as f32, y as f32);
            }
        });
    })?;

    let grid = Grid::new((across, down), (TILE, TILE));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (gaussians, ids) = (client.create(&scene)?, client.create(&lists)?);
            let (offsets, mut image) = (client.create(&starts)?, client.zeros(want.len())?);
            trial.time(|| {
                launch!(splat(
                    client, grid, &gaussians, &ids, &offsets, &mut image, width, height
                ))
            })?;
            client.read(&image)?
        }
        Peer(peer) => {
            let (gaussians, ids) = (peer.create(&scene)?, peer.create(&lists)?);
            let (offsets, image) = (peer.create(&starts)?, peer.zeros(want.len())?);
            let arguments = (gaussians, ids, offsets, image, width as i32, height as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(image)?
        }
    };
    // In a pixel or two, a rounding can take a splat across either threshold.
    Tolerance::within(2e-6).but_for(6).check::<f32>(&got, &want)
}
