//! A bilateral filter on a 16-bit depth map with holes, with clamped borders (KinectFusion).

use crate::case::prelude::*;

const RADIUS: i32 = 2;
const SPACE: f32 = 0.5 / (2.5 * 2.5);
const RANGE: f32 = 0.5 / (30.0 * 30.0);

#[device]
#[inline(always)]
fn smooth(depth: &[u16], x: i32, y: i32, width: i32, height: i32) -> u16 {
    let centre = depth[(y * width + x) as usize];
    if centre == 0 {
        return 0;
    }
    let (mut sum, mut weights) = (0.0f32, 0.0f32);
    for dy in -RADIUS..=RADIUS {
        for dx in -RADIUS..=RADIUS {
            let (column, row) = ((x + dx).clamp(0, width - 1), (y + dy).clamp(0, height - 1));
            let other = depth[(row * width + column) as usize];
            if other != 0 {
                let gap = f32::from(other) - f32::from(centre);
                let weight = (-((dx * dx + dy * dy) as f32 * SPACE + gap * gap * RANGE)).exp();
                sum += weight * f32::from(other);
                weights += weight;
            }
        }
    }
    (sum / weights + 0.5) as u16
}

#[kernel]
fn bilateral(depth: &[u16], filtered: &mut [u16], width: i32, height: i32) {
    let (x, y) = (ABSOLUTE_POS_X as i32, ABSOLUTE_POS_Y as i32);
    if x < width && y < height {
        filtered[(y * width + x) as usize] = smooth(depth, x, y, width, height);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (width, height) = std::hint::black_box((512usize, 424usize));
    // A sloping wall with steps, in millimetres. Zero is a pixel with no reading.
    let reading = |i: usize| {
        let (x, y) = (i % width, i / width);
        let hole = hash(y / 4 * width + x / 4, 62).is_multiple_of(25);
        let distance = 1500 + x + 150 * ((x / 70 + y / 50) % 2) + hash(i, 63) as usize % 40;
        if hole { 0 } else { distance as u16 }
    };
    let frame: Vec<u16> = (0..width * height).map(reading).collect();
    let (w, h) = (width as i32, height as i32);
    let mut want = vec![0u16; frame.len()];
    trial.rayon(|| {
        want.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            for (x, out) in (0..).zip(row) {
                *out = smooth(&frame, x, y as i32, w, h);
            }
        });
    })?;

    let grid = Grid::new((width.div_ceil(32), height.div_ceil(8)), (32, 8));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (depth, mut filtered) = (client.create(&frame)?, client.zeros(want.len())?);
            trial.time(|| launch!(bilateral(client, grid, &depth, &mut filtered, w, h)))?;
            client.read(&filtered)?
        }
        Peer(peer) => {
            let (depth, filtered) = (peer.create(&frame)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(depth, filtered, w, h)))?;
            peer.read(filtered)?
        }
    };
    Tolerance::within(1.0).check::<u16>(&got, &want)
}
