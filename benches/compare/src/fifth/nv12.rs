//! A frame of NV12 video converted to RGBA in fixed point (BT.601), one unit a pixel.

use crate::case::prelude::*;

#[device]
#[inline(always)]
fn channel(fixed: i32) -> u32 {
    ((fixed + 128) >> 8).clamp(0, 255) as u32
}

#[device]
#[inline(always)]
fn rgba(y: u8, u: u8, v: u8) -> u32 {
    let (c, d, e) = (298 * (y as i32 - 16), u as i32 - 128, v as i32 - 128);
    let (red, green, blue) = (
        channel(c + 409 * e),
        channel(c - 100 * d - 208 * e),
        channel(c + 516 * d),
    );
    red | (green << 8) | (blue << 16) | 0xff00_0000
}

#[kernel]
fn nv12(luma: &[u8], chroma: &[u8], pixels: &mut [u32], width: u32, height: u32) {
    let (x, y) = (ABSOLUTE_POS_X as u32, ABSOLUTE_POS_Y as u32);
    if x >= width || y >= height {
        return;
    }
    let (at, pair) = (
        (y * width + x) as usize,
        (y / 2 * width + (x & !1)) as usize,
    );
    pixels[at] = rgba(luma[at], chroma[pair], chroma[pair + 1]);
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height) = std::hint::black_box((2560usize, 1440usize));
    let n = width * height;
    let frame: Vec<u8> = (0..n + n / 2).map(|i| hash(i, 64) as u8).collect();
    let (brightness, colour) = frame.split_at(n);
    let mut want = vec![0u32; n];
    trial.rayon(|| {
        want.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            let luma = brightness[y * width..][..width].as_chunks::<2>().0;
            let chroma = colour[y / 2 * width..][..width].as_chunks::<2>().0;
            let pairs = row.as_chunks_mut::<2>().0.iter_mut().zip(luma).zip(chroma);
            for ((out, &[left, right]), &[u, v]) in pairs {
                *out = [rgba(left, u, v), rgba(right, u, v)];
            }
        });
    })?;

    let grid = Grid::new((width.div_ceil(32), height.div_ceil(8)), (32, 8));
    let (w, h) = (width as u32, height as u32);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (luma, chroma) = (client.create(brightness)?, client.create(colour)?);
            let mut pixels = client.zeros(n)?;
            trial.time(|| launch!(nv12(client, grid, &luma, &chroma, &mut pixels, w, h)))?;
            client.read(&pixels)?
        }
        Peer(peer) => {
            let (luma, chroma) = (peer.create(brightness)?, peer.create(colour)?);
            let pixels = peer.zeros(n)?;
            trial.time(|| peer.launch(grid, &(luma, chroma, pixels, w, h)))?;
            peer.read(pixels)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
