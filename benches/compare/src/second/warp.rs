//! An affine warp of RGBA bytes, with bilinear sampling.

use crate::case::prelude::*;

#[kernel]
fn warp(src: &[Vector<u8, 4>], dst: &mut [Vector<u8, 4>], w: i32, h: i32, cos: f32, sin: f32) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    let (dx, dy) = ((x - w / 2) as f32, (y - h / 2) as f32);
    let (u, v) = (
        cos * dx - sin * dy + (w / 2) as f32,
        sin * dx + cos * dy + (h / 2) as f32,
    );
    let (x0, y0) = (u.floor() as i32, v.floor() as i32);
    let mut colour = Vector::<f32, 4>::splat(0.0);
    if x0 >= 0 && y0 >= 0 && x0 < w - 1 && y0 < h - 1 {
        let (fx, fy, at) = (u - x0 as f32, v - y0 as f32, (y0 * w + x0) as usize);
        let top = src[at].cast::<f32>() * (1.0 - fx) + src[at + 1].cast::<f32>() * fx;
        let bottom = src[at + w as usize].cast::<f32>() * (1.0 - fx)
            + src[at + w as usize + 1].cast::<f32>() * fx;
        colour = top * (1.0 - fy) + bottom * fy;
    }
    dst[(y * w + x) as usize] = (colour + 0.5).cast::<u8>();
}

pub fn run(trial: &Trial) -> Result<()> {
    let (w, h, cos, sin) = std::hint::black_box((1920, 1080, 0.859375f32, 0.265625f32));
    let bytes: Vec<u8> = (0..4 * (w * h) as usize)
        .map(|i| hash(i, 10) as u8)
        .collect();
    let (pixels, mut want) = (bytes.as_chunks::<4>().0, vec![[0u8; 4]; (w * h) as usize]);
    trial.rayon(|| {
        want.par_chunks_mut(w as usize)
            .enumerate()
            .for_each(|(y, line)| {
                for (x, out) in line.iter_mut().enumerate() {
                    let (dx, dy) = ((x as i32 - w / 2) as f32, (y as i32 - h / 2) as f32);
                    let (u, v) = (
                        cos * dx - sin * dy + (w / 2) as f32,
                        sin * dx + cos * dy + (h / 2) as f32,
                    );
                    let (x0, y0) = (u.floor() as i32, v.floor() as i32);
                    *out = [0; 4];
                    if x0 >= 0 && y0 >= 0 && x0 < w - 1 && y0 < h - 1 {
                        let (fx, fy, at) = (u - x0 as f32, v - y0 as f32, (y0 * w + x0) as usize);
                        let [a, b, c, d] = [0, 1, w as usize, w as usize + 1]
                            .map(|step| pixels[at + step].map(f32::from));
                        *out = std::array::from_fn(|k| {
                            let (top, bottom) =
                                (a[k] * (1.0 - fx) + b[k] * fx, c[k] * (1.0 - fx) + d[k] * fx);
                            (top * (1.0 - fy) + bottom * fy + 0.5) as u8
                        });
                    }
                }
            });
    })?;

    let grid = Grid::new((60, 135), (32, 8));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (src, out) = (client.create(&bytes)?.cast()?, client.create(&bytes)?);
            let mut dst = out.cast()?;
            trial.time(|| launch!(warp(client, grid, &src, &mut dst, w, h, cos, sin)))?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (src, dst) = (peer.create(&bytes)?, peer.create(&bytes)?);
            trial.time(|| peer.launch(grid, &(src, dst, w, h, cos, sin)))?;
            peer.read(dst)?
        }
    };
    // The weights are multiples of 1/64, so nothing is rounded.
    Tolerance::EXACT.check::<u8>(&got, &want)
}
