//! Mask R-CNN's RoIAlign: each region of a feature map is cut into bins, and a unit averages the
//! bilinear samples of one bin in one channel. A larger region takes more samples.

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Region {
    image: u32,
    /// In the image's pixels, as are the rest.
    left: f32,
    top: f32,
    right: f32,
    bottom: f32,
}

#[device]
#[inline(always)]
fn bilinear(map: &[f32], width: usize, height: usize, x: f32, y: f32) -> f32 {
    if x < -1.0 || x > width as f32 || y < -1.0 || y > height as f32 {
        return 0.0;
    }
    let (x, y) = (x.max(0.0), y.max(0.0));
    let (x0, y0) = ((x as usize).min(width - 1), (y as usize).min(height - 1));
    let (x1, y1) = ((x0 + 1).min(width - 1), (y0 + 1).min(height - 1));
    let (u, v) = (x - x0 as f32, y - y0 as f32);
    let upper = (1.0 - u) * map[y0 * width + x0] + u * map[y0 * width + x1];
    let lower = (1.0 - u) * map[y1 * width + x0] + u * map[y1 * width + x1];
    (1.0 - v) * upper + v * lower
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "line for line with the peers")]
fn roialign(
    features: &[f32],
    regions: &[Region],
    out: &mut [f32],
    channels: usize,
    width: usize,
    height: usize,
    bins: usize,
    scale: f32,
) {
    let i = ABSOLUTE_POS;
    if i >= out.len() {
        return;
    }
    let (column, row) = (i % bins, i / bins % bins);
    let channel = i / bins / bins % channels;
    let region = regions[i / bins / bins / channels];
    let map = &features[(region.image as usize * channels + channel) * width * height..];
    let (left, top) = (region.left * scale - 0.5, region.top * scale - 0.5);
    let bin_width = (region.right - region.left) * scale / bins as f32;
    let bin_height = (region.bottom - region.top) * scale / bins as f32;
    let (across, down) = (bin_width.ceil() as i32, bin_height.ceil() as i32);
    let mut sum = 0.0f32;
    for j in 0..down {
        let y = top + (row as f32 + (j as f32 + 0.5) / down as f32) * bin_height;
        for k in 0..across {
            let x = left + (column as f32 + (k as f32 + 0.5) / across as f32) * bin_width;
            sum += bilinear(map, width, height, x, y);
        }
    }
    out[i] = sum / (across * down).max(1) as f32;
}

/// The samples in a bin along one axis, and their places in all the bins.
fn places(from: f32, to: f32, bins: usize, scale: f32) -> (usize, Vec<f32>) {
    let (start, size) = (from * scale - 0.5, (to - from) * scale / bins as f32);
    let each = size.ceil() as usize;
    let place =
        |i: usize| start + ((i / each) as f32 + ((i % each) as f32 + 0.5) / each as f32) * size;
    (each, (0..bins * each).map(place).collect())
}

pub fn run(trial: &Trial) -> Result<()> {
    let (images, channels, width, height) =
        std::hint::black_box((2usize, 32usize, 68usize, 50usize));
    let (n, bins, scale) = std::hint::black_box((128usize, 7usize, 0.0625f32));
    let maps = centred(images * channels * width * height, 114);
    // Odd sizes are no multiple of a bin's, so no rounding can change the number of samples.
    let proposal = |i: usize| {
        let span = |k: usize, cells: usize| {
            let size = 33 + 2 * (hash(4 * i + k, 115) % 180);
            let start = hash(4 * i + k + 1, 115) % ((cells as f32 / scale) as u32 - size);
            (start as f32, (start + size) as f32)
        };
        let ((left, right), (top, bottom)) = (span(0, width), span(2, height));
        Region {
            image: (i * images / n) as u32,
            left,
            top,
            right,
            bottom,
        }
    };
    let proposals: Vec<Region> = (0..n).map(proposal).collect();
    let mut want = vec![0f32; n * channels * bins * bins];
    trial.rayon(|| {
        let pooled = want.par_chunks_mut(channels * bins * bins);
        pooled.zip(&proposals).for_each(|(pooled, region)| {
            let (across, xs) = places(region.left, region.right, bins, scale);
            let (down, ys) = places(region.top, region.bottom, bins, scale);
            let own = maps
                .chunks(width * height)
                .skip(region.image as usize * channels);
            for (pooled, map) in pooled.chunks_mut(bins * bins).zip(own) {
                for (row, ys) in pooled.chunks_mut(bins).zip(ys.chunks(down)) {
                    for (bin, xs) in row.iter_mut().zip(xs.chunks(across)) {
                        let mut sum = 0.0;
                        for &y in ys {
                            for &x in xs {
                                sum += bilinear(map, width, height, x, y);
                            }
                        }
                        *bin = sum / (across * down) as f32;
                    }
                }
            }
        });
    })?;

    let grid = Grid::new(want.len().div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (features, regions) = (client.create(&maps)?, client.create(&proposals)?);
            let mut out = client.zeros(want.len())?;
            trial.time(|| {
                launch!(roialign(
                    client, grid, &features, &regions, &mut out, channels, width, height, bins,
                    scale
                ))
            })?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (features, regions) = (peer.create(&maps)?, peer.create(&proposals)?);
            let out = peer.zeros(want.len())?;
            let [channels, width, height, bins, n] =
                [channels, width, height, bins, n].map(|size| size as i32);
            let arguments = (
                features, regions, out, channels, width, height, bins, scale, n,
            );
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(out)?
        }
    };
    // A fused multiply can move a sample by the last bit of a coordinate.
    Tolerance::within(8e-6).check::<f32>(&got, &want)
}
