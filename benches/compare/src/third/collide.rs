//! Collisions of spheres, one unit a particle over a cell list (the CUDA SDK's `particles`).

use std::ops::{Add, Mul, Sub};

use crate::case::prelude::*;

const EMPTY: u32 = u32::MAX;
const SPRING: f32 = 0.5;
const DAMPING: f32 = 0.02;
const SHEAR: f32 = 0.1;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Vec3 {
    x: f32,
    y: f32,
    z: f32,
}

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
impl Sub for Vec3 {
    type Output = Vec3;

    fn sub(self, other: Vec3) -> Vec3 {
        Vec3 {
            x: self.x - other.x,
            y: self.y - other.y,
            z: self.z - other.z,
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
fn dot(a: Vec3, b: Vec3) -> f32 {
    a.x * b.x + a.y * b.y + a.z * b.z
}

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: Vec3,
    velocity: Vec3,
}

#[device]
fn cell_of(position: Vec3, diameter: f32) -> [i32; 3] {
    [position.x, position.y, position.z].map(|along| (along / diameter).floor() as i32)
}

/// The grid wraps round, and `side` is a power of two.
#[device]
fn cell_index(x: i32, y: i32, z: i32, side: i32) -> usize {
    (((z & (side - 1)) * side + (y & (side - 1))) * side + (x & (side - 1))) as usize
}

#[device]
#[inline(always)]
fn contact(own: Particle, other: Particle, diameter: f32) -> Vec3 {
    let apart = other.position - own.position;
    let distance = dot(apart, apart).sqrt();
    let mut force = Vec3 {
        x: 0.0,
        y: 0.0,
        z: 0.0,
    };
    if distance < diameter {
        let normal = apart * (1.0 / distance);
        let relative = other.velocity - own.velocity;
        let tangential = relative - normal * dot(relative, normal);
        force =
            normal * (-SPRING * (diameter - distance)) + relative * DAMPING + tangential * SHEAR;
    }
    force
}

#[device]
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "line for line with the peers")]
fn next_velocity(
    particles: &[Particle],
    starts: &[u32],
    ends: &[u32],
    i: usize,
    side: i32,
    diameter: f32,
) -> Vec3 {
    let own = particles[i];
    let [x, y, z] = cell_of(own.position, diameter);
    let mut force = Vec3 {
        x: 0.0,
        y: 0.0,
        z: 0.0,
    };
    for dz in -1..=1 {
        for dy in -1..=1 {
            for dx in -1..=1 {
                let cell = cell_index(x + dx, y + dy, z + dz, side);
                let start = starts[cell];
                if start != EMPTY {
                    for j in start as usize..ends[cell] as usize {
                        if j != i {
                            force = force + contact(own, particles[j], diameter);
                        }
                    }
                }
            }
        }
    }
    own.velocity + force
}

#[kernel]
fn collide(
    particles: &[Particle],
    starts: &[u32],
    ends: &[u32],
    velocities: &mut [Vec3],
    side: i32,
    diameter: f32,
) {
    let i = ABSOLUTE_POS;
    if i < particles.len() {
        velocities[i] = next_velocity(particles, starts, ends, i, side, diameter);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, side, diameter) = std::hint::black_box((40_000usize, 32i32, 0.03125f32));
    let random = |i: usize, seed: u32| {
        let [x, y, z] = [0, 1, 2].map(|axis| unit(3 * i + axis, seed));
        Vec3 { x, y, z }
    };
    let particle = |i| Particle {
        position: random(i, 21),
        velocity: random(i, 22) * 0.02,
    };
    let home = |particle: &Particle| {
        let [x, y, z] = cell_of(particle.position, diameter);
        cell_index(x, y, z, side)
    };
    let mut sorted: Vec<Particle> = (0..n).map(particle).collect();
    sorted.sort_by_cached_key(home);
    let cells = side.pow(3) as usize;
    let (mut firsts, mut limits) = (vec![EMPTY; cells], vec![0; cells]);
    for (i, cell) in (0..).zip(sorted.iter().map(home)) {
        firsts[cell] = firsts[cell].min(i);
        limits[cell] = i + 1;
    }
    let mut want = vec![Vec3::zeroed(); n];
    trial.rayon(|| {
        want.par_iter_mut().enumerate().for_each(|(i, velocity)| {
            *velocity = next_velocity(&sorted, &firsts, &limits, i, side, diameter);
        });
    })?;

    let grid = Grid::new(n.div_ceil(64), 64);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (starts, ends) = (client.create(&firsts)?, client.create(&limits)?);
            let (particles, mut out) = (client.create(&sorted)?, client.zeros(n)?);
            trial.time(|| {
                launch!(collide(
                    client, grid, &particles, &starts, &ends, &mut out, side, diameter
                ))
            })?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (starts, ends) = (peer.create(&firsts)?, peer.create(&limits)?);
            let (particles, out) = (peer.create(&sorted)?, peer.zeros(n)?);
            trial.time(|| {
                peer.launch(
                    grid,
                    &(particles, starts, ends, out, n as i32, side, diameter),
                )
            })?;
            peer.read(out)?
        }
    };
    // Two spheres that just touch may collide or not.
    Tolerance::within(1e-6)
        .but_for(12)
        .check::<f32>(&got, &want)
}
