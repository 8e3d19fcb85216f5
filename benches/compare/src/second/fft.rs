//! 512-point radix-2 Stockham transforms in shared memory, one for each cube.

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Complex {
    re: f32,
    im: f32,
}

#[device]
#[inline(always)]
fn butterfly(a: Complex, b: Complex, w: Complex) -> (Complex, Complex) {
    let (re, im) = (b.re * w.re - b.im * w.im, b.re * w.im + b.im * w.re);
    (
        Complex {
            re: a.re + re,
            im: a.im + im,
        },
        Complex {
            re: a.re - re,
            im: a.im - im,
        },
    )
}

#[kernel]
fn fft(x: &[Complex], twiddle: &[Complex], y: &mut [Complex]) {
    let mut s = Shared::<Complex>::new(512);
    let (t, base) = (UNIT_POS, CUBE_POS * 512);
    s[t] = x[base + t];
    s[t + 256] = x[base + t + 256];
    sync_cube();
    for stage in 0..9 {
        let p = 1usize << stage;
        let k = t & (p - 1);
        let (sum, difference) = butterfly(s[t], s[t + 256], twiddle[k << (8 - stage)]);
        sync_cube();
        s[2 * t - k] = sum;
        s[2 * t - k + p] = difference;
        sync_cube();
    }
    y[base + t] = s[t];
    y[base + t + 256] = s[t + 256];
}

pub fn run(trial: &Trial) -> Result<()> {
    let input: Vec<Complex> = centred(2048 * 1024, 8)
        .chunks(2)
        .map(|c| Complex { re: c[0], im: c[1] })
        .collect();
    let turn = |k: i32| (-std::f64::consts::PI * f64::from(k) / 256.0).sin_cos();
    let roots: Vec<Complex> = (0..256)
        .map(turn)
        .map(|(im, re)| Complex {
            re: re as f32,
            im: im as f32,
        })
        .collect();
    let mut want = input.clone();
    trial.rayon(|| {
        want.par_chunks_mut(512)
            .zip(input.par_chunks(512))
            .for_each(|(out, x)| {
                let mut spare: [Complex; 512] = x.try_into().unwrap();
                let (mut from, mut to) = (&mut spare[..], out);
                for stage in 0..9 {
                    let p = 1 << stage;
                    let (low, high) = from.split_at(256);
                    for ((out, a), b) in to
                        .chunks_exact_mut(2 * p)
                        .zip(low.chunks_exact(p))
                        .zip(high.chunks_exact(p))
                    {
                        let (sums, differences) = out.split_at_mut(p);
                        for k in 0..p {
                            (sums[k], differences[k]) =
                                butterfly(a[k], b[k], roots[k << (8 - stage)]);
                        }
                    }
                    std::mem::swap(&mut from, &mut to);
                }
            });
    })?;

    let grid = Grid::new(2048, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (x, twiddle) = (client.create(&input)?, client.create(&roots)?);
            let mut y = client.create(&input)?;
            trial.time(|| launch!(fft(client, grid, &x, &twiddle, &mut y)))?;
            client.read(&y)?
        }
        Peer(peer) => {
            let (x, twiddle) = (peer.create(&input)?, peer.create(&roots)?);
            let y = peer.create(&input)?;
            trial.time(|| peer.launch(grid, &(x, twiddle, y)))?;
            peer.read(y)?
        }
    };
    Tolerance::within(5e-5).check::<f32>(&got, &want)
}
