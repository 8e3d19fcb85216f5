//! A particle-in-cell code's push: the fields are interpolated from the corners of a particle's
//! cell, and Boris's rotation advances it. One unit a particle.

use std::ops::{Add, Mul};

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Vec3 {
    x: f32,
    y: f32,
    z: f32,
}

/// Lengths are in cells, and the ratio of charge to mass is 1.
#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: Vec3,
    velocity: Vec3,
}

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Node {
    electric: Vec3,
    magnetic: Vec3,
}

const ZERO: Vec3 = Vec3 {
    x: 0.0,
    y: 0.0,
    z: 0.0,
};

#[device]
impl Add for Vec3 {
    type Output = Vec3;

    fn add(self, other: Vec3) -> Vec3 {
        Vec3 {
            x: self.x + other.x,
            y: self.y + other.y,
            z: self.z + other.z,
        }
    }
}

#[device]
impl Mul<f32> for Vec3 {
    type Output = Vec3;

    fn mul(self, scale: f32) -> Vec3 {
        Vec3 {
            x: self.x * scale,
            y: self.y * scale,
            z: self.z * scale,
        }
    }
}

#[device]
impl Vec3 {
    fn square(self) -> f32 {
        self.x * self.x + self.y * self.y + self.z * self.z
    }

    fn cross(self, other: Vec3) -> Vec3 {
        Vec3 {
            x: self.y * other.z - self.z * other.y,
            y: self.z * other.x - self.x * other.z,
            z: self.x * other.y - self.y * other.x,
        }
    }
}

#[device]
#[inline(always)]
fn pushed(particle: Particle, nodes: &[Node], side: usize, dt: f32) -> Particle {
    let p = particle.position;
    let (i, j, k) = (p.x as i32, p.y as i32, p.z as i32);
    let (u, v, w) = (p.x - i as f32, p.y - j as f32, p.z - k as f32);
    let (wx, wy, wz) = ([1.0 - u, u], [1.0 - v, v], [1.0 - w, w]);
    let base = (k as usize * side + j as usize) * side + i as usize;
    let (mut e, mut b) = (ZERO, ZERO);
    for corner in 0..8usize {
        let (dx, dy, dz) = (corner & 1, (corner >> 1) & 1, corner >> 2);
        let node = nodes[base + (dz * side + dy) * side + dx];
        let weight = wx[dx] * wy[dy] * wz[dz];
        e = e + node.electric * weight;
        b = b + node.magnetic * weight;
    }
    let (kick, t) = (e * (0.5 * dt), b * (0.5 * dt));
    let s = t * (2.0 / (1.0 + t.square()));
    let before = particle.velocity + kick;
    let after = before + (before + before.cross(t)).cross(s);
    let velocity = after + kick;
    Particle {
        position: p + velocity * dt,
        velocity,
    }
}

#[kernel]
fn boris(particles: &[Particle], nodes: &[Node], next: &mut [Particle], side: usize, dt: f32) {
    let i = ABSOLUTE_POS;
    if i < particles.len() {
        next[i] = pushed(particles[i], nodes, side, dt);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (cells, each, dt) = std::hint::black_box((32usize, 12usize, 0.25f32));
    let (side, n) = (cells + 1, cells.pow(3) * each);
    let noise = |i: usize, seed: u32| Vec3 {
        x: unit(3 * i, seed) - 0.5,
        y: unit(3 * i + 1, seed) - 0.5,
        z: unit(3 * i + 2, seed) - 0.5,
    };
    // Sorted by cell some steps ago, so that many have since crossed into a neighbour.
    let particle = |i: usize| {
        let (cell, drift) = (i / each, noise(i, 92) * 2.0);
        let along =
            |cell: usize, drift: f32| (cell as f32 + 0.5 + drift).clamp(0.0, cells as f32 - 0.01);
        let position = Vec3 {
            x: along(cell % cells, drift.x),
            y: along(cell / cells % cells, drift.y),
            z: along(cell / cells / cells, drift.z),
        };
        Particle {
            position,
            velocity: noise(i, 93),
        }
    };
    let node = |i: usize| Node {
        electric: noise(i, 94),
        magnetic: noise(i, 95) * 4.0,
    };
    let plasma: Vec<Particle> = (0..n).map(particle).collect();
    let fields: Vec<Node> = (0..side.pow(3)).map(node).collect();
    let mut want = vec![Particle::zeroed(); n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&plasma)
            .for_each(|(out, &particle)| *out = pushed(particle, &fields, side, dt));
    })?;

    let grid = Grid::new(n.div_ceil(256), 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (particles, nodes) = (client.create(&plasma)?, client.create(&fields)?);
            let mut next = client.zeros(n)?;
            trial.time(|| launch!(boris(client, grid, &particles, &nodes, &mut next, side, dt)))?;
            client.read(&next)?
        }
        Peer(peer) => {
            let (particles, nodes) = (peer.create(&plasma)?, peer.create(&fields)?);
            let next = peer.zeros(n)?;
            let arguments = (particles, nodes, next, side as i32, dt, n as i32);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(next)?
        }
    };
    // One unit in the last place of the furthest position.
    Tolerance::within(4e-6).check::<f32>(&got, &want)
}
