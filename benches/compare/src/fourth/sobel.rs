//! Sobel's edge detector on 8-bit pixels, with clamped borders (the CUDA SDK's `SobelFilter`).

use crate::case::prelude::*;

#[device]
fn pixel(image: &[u8], x: i32, y: i32, width: i32, height: i32) -> i32 {
    i32::from(image[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize])
}

#[kernel]
fn sobel(image: &[u8], edges: &mut [u8], width: i32, height: i32) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    if x >= width || y >= height {
        return;
    }
    let at = |dx: i32, dy: i32| pixel(image, x + dx, y + dy, width, height);
    let (ul, um, ur) = (at(-1, -1), at(0, -1), at(1, -1));
    let (ml, mr) = (at(-1, 0), at(1, 0));
    let (ll, lm, lr) = (at(-1, 1), at(0, 1), at(1, 1));
    let across = ur + 2 * mr + lr - ul - 2 * ml - ll;
    let down = ul + 2 * um + ur - ll - 2 * lm - lr;
    edges[(y * width + x) as usize] = (across.abs() + down.abs()).min(255) as u8;
}

#[inline(always)]
fn edge([up, mid, low]: [&[u8]; 3], l: usize, m: usize, r: usize) -> u8 {
    let weigh = |a: u8, b: u8, c: u8| a as i16 + 2 * b as i16 + c as i16;
    let across = weigh(up[r], mid[r], low[r]) - weigh(up[l], mid[l], low[l]);
    let down = weigh(up[l], up[m], up[r]) - weigh(low[l], low[m], low[r]);
    (across.abs() + down.abs()).min(255) as u8
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height) = std::hint::black_box((3840usize, 2160usize));
    let shade = |i: usize| (i % width / 24 + i / width / 16 * 40) as u8 ^ (hash(i, 41) as u8 % 16);
    let picture: Vec<u8> = (0..width * height).map(shade).collect();
    let mut want = vec![0u8; width * height];
    trial.rayon(|| {
        want.par_chunks_mut(width).enumerate().for_each(|(y, out)| {
            let rows = [y.saturating_sub(1), y, (y + 1).min(height - 1)]
                .map(|row| &picture[row * width..][..width]);
            out[0] = edge(rows, 0, 0, 1);
            let [up, mid, low] = rows.map(|row| row.windows(3));
            for (out, ((up, mid), low)) in out[1..].iter_mut().zip(up.zip(mid).zip(low)) {
                *out = edge([up, mid, low], 0, 1, 2);
            }
            out[width - 1] = edge(rows, width - 2, width - 1, width - 1);
        });
    })?;

    let grid = Grid::new((width.div_ceil(16), height.div_ceil(16)), (16, 16));
    let (w, h) = (width as i32, height as i32);
    let got: Vec<u8> = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (image, mut edges) = (client.create(&picture)?, client.zeros(want.len())?);
            trial.time(|| launch!(sobel(client, grid, &image, &mut edges, w, h)))?;
            client.read(&edges)?
        }
        Peer(peer) => {
            let (image, edges) = (peer.create(&picture)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(image, edges, w, h)))?;
            peer.read(edges)?
        }
    };
    // Four pixels at a time, which keeps a debug build quick.
    Tolerance::EXACT.check::<u32>(&got, &want)
}
