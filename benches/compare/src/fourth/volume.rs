//! Rays marched through 8-bit voxels until they leave or turn opaque, with trilinear sampling (the
//! CUDA SDK's `volumeRender`).

use crate::case::prelude::*;

type Colour = Vector<f32, 4>;

const EYE: [f32; 3] = [0.4, 0.3, 3.0];
const STEP: f32 = 0.03;
const MAX_STEPS: u32 = 500;
const OPAQUE: f32 = 0.95;

#[device]
#[inline(always)]
fn lerp(a: f32, b: f32, t: f32) -> f32 {
    a + (b - a) * t
}

/// The voxel below a coordinate from -1 to 1, and the way from it to the next.
#[device]
#[inline(always)]
fn locate(along: f32, side: i32) -> (i32, f32) {
    let scaled = (along * 0.5 + 0.5) * (side - 1) as f32;
    let voxel = (scaled as i32).clamp(0, side - 2);
    (voxel, scaled - voxel as f32)
}

#[device]
#[inline(always)]
fn density(voxels: &[u8], side: i32, px: f32, py: f32, pz: f32) -> f32 {
    let ((x, fx), (y, fy), (z, fz)) = (locate(px, side), locate(py, side), locate(pz, side));
    let line = |y: i32, z: i32| {
        let at = ((z * side + y) * side + x) as usize;
        lerp(f32::from(voxels[at]), f32::from(voxels[at + 1]), fx)
    };
    let front = lerp(line(y, z), line(y + 1, z), fy);
    let back = lerp(line(y, z + 1), line(y + 1, z + 1), fy);
    lerp(front, back, fz)
}

/// The colours of `transfer` are already multiplied by their opacity.
#[device]
#[inline(always)]
fn march(voxels: &[u8], transfer: &[Colour], side: i32, u: f32, v: f32) -> Vector<u8, 4> {
    let scale = 1.0 / (u * u + v * v + 4.0).sqrt();
    let ray = [u * scale, v * scale, -2.0 * scale];
    let (mut near, mut far) = (0.0f32, f32::MAX);
    for axis in 0..3 {
        let (a, b) = (
            (-1.0 - EYE[axis]) / ray[axis],
            (1.0 - EYE[axis]) / ray[axis],
        );
        near = near.max(a.min(b));
        far = far.min(a.max(b));
    }
    let (mut sum, mut t) = (Colour::splat(0.0), near);
    for _ in 0..MAX_STEPS {
        if t > far {
            break;
        }
        let sample = density(
            voxels,
            side,
            EYE[0] + ray[0] * t,
            EYE[1] + ray[1] * t,
            EYE[2] + ray[2] * t,
        );
        sum += transfer[sample as usize] * (1.0 - sum[3]);
        if sum[3] > OPAQUE {
            break;
        }
        t += STEP;
    }
    (sum * 255.0).cast::<u8>()
}

#[device]
fn on_screen(pixel: u32, pixels: u32) -> f32 {
    (pixel as f32 + 0.5) / pixels as f32 * 2.0 - 1.0
}

#[kernel]
fn volume(
    voxels: &[u8],
    transfer: &[Colour],
    image: &mut [Vector<u8, 4>],
    side: i32,
    width: u32,
    height: u32,
) {
    let (x, y) = (ABSOLUTE_POS_X as u32, ABSOLUTE_POS_Y as u32);
    if x < width && y < height {
        let (u, v) = (on_screen(x, width), on_screen(y, height));
        image[(y * width + x) as usize] = march(voxels, transfer, side, u, v);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (side, width, height) = std::hint::black_box((64usize, 192usize, 192usize));
    // A lumpy ball, so that some rays stop early and others pass through.
    let voxel = |i: usize| {
        let [x, y, z] = [i % side, i / side % side, i / side / side]
            .map(|along| along as f32 / (side - 1) as f32 * 2.0 - 1.0);
        let lumps = 0.5 + 0.5 * (7.0 * x).sin() * (6.0 * y).cos() * (5.0 * z).sin();
        (255.0 * lumps * (1.0 - (x * x + y * y + z * z).powi(2))) as u8
    };
    let ball: Vec<u8> = (0..side.pow(3)).map(voxel).collect();
    let colour = |level: u8| {
        let d = f32::from(level) / 255.0;
        [d, 4.0 * d * (1.0 - d), 1.0 - d, 1.0].map(|channel| channel * 0.3 * d * d)
    };
    let table: Vec<[f32; 4]> = (0..=255).map(colour).collect();
    let colours: Vec<Colour> = table.iter().copied().map(Colour::new).collect();
    let (side, w, h) = (side as i32, width as u32, height as u32);
    let mut want = vec![[0u8; 4]; width * height];
    trial.rayon(|| {
        want.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            let v = on_screen(y as u32, h);
            for (x, pixel) in (0..).zip(row) {
                *pixel = march(&ball, &colours, side, on_screen(x, w), v).to_array();
            }
        });
    })?;

    let grid = Grid::new((width.div_ceil(16), height.div_ceil(16)), (16, 16));
    let got: Vec<u8> = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (voxels, transfer) = (client.create(&ball)?, client.create(&colours)?);
            let bytes = client.zeros(4 * want.len())?;
            let mut image = bytes.cast()?;
            trial.time(|| {
                launch!(volume(
                    client, grid, &voxels, &transfer, &mut image, side, w, h
                ))
            })?;
            client.read(&bytes)?
        }
        Peer(peer) => {
            let (voxels, transfer) = (peer.create(&ball)?, peer.create(&table)?);
            let image = peer.zeros(4 * want.len())?;
            trial.time(|| peer.launch(grid, &(voxels, transfer, image, side, w, h)))?;
            peer.read(image)?
        }
    };
    // A ray that is just opaque may take one more step.
    Tolerance::within(1.0).but_for(40).check::<u8>(&got, &want)
}
