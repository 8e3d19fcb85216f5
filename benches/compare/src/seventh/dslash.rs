//! The staggered Dirac operator of lattice QCD on a periodic 4-D lattice, one unit a site. Each
//! site has a 3 by 3 complex link for each axis, into which the staggered phases are folded.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Complex {
    re: f32,
    im: f32,
}

type Colour = [Complex; 3];
type Link = [Colour; 3];

const ZERO: Complex = Complex { re: 0.0, im: 0.0 };

#[device]
impl Add for Complex {
    type Output = Complex;

    fn add(self, other: Complex) -> Complex {
        Complex {
            re: self.re + other.re,
            im: self.im + other.im,
        }
    }
}

#[device]
impl Sub for Complex {
    type Output = Complex;

    fn sub(self, other: Complex) -> Complex {
        Complex {
            re: self.re - other.re,
            im: self.im - other.im,
        }
    }
}

#[device]
impl Mul for Complex {
    type Output = Complex;

    fn mul(self, other: Complex) -> Complex {
        Complex {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

#[device]
impl Complex {
    fn conjugate(self) -> Complex {
        Complex {
            re: self.re,
            im: -self.im,
        }
    }
}

#[device]
#[inline(always)]
fn hops(links: &[Link], quarks: &[Colour], site: usize, side: usize) -> Colour {
    let (mut sum, mut stride) = ([ZERO; 3], 1usize);
    for axis in 0..4usize {
        let (at, wrap) = (site / stride % side, (side - 1) * stride);
        let ahead = if at == side - 1 {
            site - wrap
        } else {
            site + stride
        };
        let behind = if at == 0 { site + wrap } else { site - stride };
        let (forward, backward) = (&links[4 * site + axis], &links[4 * behind + axis]);
        let (p, q) = (quarks[ahead], quarks[behind]);
        for i in 0..3 {
            for j in 0..3 {
                sum[i] = sum[i] + forward[i][j] * p[j] - backward[j][i].conjugate() * q[j];
            }
        }
        stride *= side;
    }
    sum
}

#[kernel]
fn dslash(links: &[Link], quarks: &[Colour], out: &mut [Colour], side: usize) {
    let site = ABSOLUTE_POS;
    if site < out.len() {
        out[site] = hops(links, quarks, site, side);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let side = std::hint::black_box(16usize);
    let n = side.pow(4);
    let colour = |i: usize, seed: u32| -> Colour {
        from_fn(|k| Complex {
            re: unit(6 * i + 2 * k, seed) - 0.5,
            im: unit(6 * i + 2 * k + 1, seed) - 0.5,
        })
    };
    // Real links are unitary, but the work is the same.
    let gauge: Vec<Link> = (0..4 * n)
        .map(|i| from_fn(|row| colour(3 * i + row, 118)))
        .collect();
    let field: Vec<Colour> = (0..n).map(|i| colour(i, 119)).collect();
    let mut want = vec![[ZERO; 3]; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .enumerate()
            .for_each(|(site, out)| *out = hops(&gauge, &field, site, side));
    })?;

    let grid = Grid::new(n.div_ceil(128), 128);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (links, quarks) = (client.create(&gauge)?, client.create(&field)?);
            let mut out = client.zeros(n)?;
            trial.time(|| launch!(dslash(client, grid, &links, &quarks, &mut out, side)))?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (links, quarks) = (peer.create(&gauge)?, peer.create(&field)?);
            let out = peer.zeros(n)?;
            trial.time(|| peer.launch(grid, &(links, quarks, out, side as i32, n as i32)))?;
            peer.read(out)?
        }
    };
    Tolerance::within(1e-6).check::<f32>(&got, &want)
}
