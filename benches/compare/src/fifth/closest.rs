//! The distance from each point to a mesh, by Ericson's closest point on a triangle, one unit a
//! point.

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Point {
    x: f32,
    y: f32,
    z: f32,
}

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Triangle {
    a: Point,
    b: Point,
    c: Point,
}

#[device]
impl Point {
    fn minus(self, other: Point) -> Point {
        Point {
            x: self.x - other.x,
            y: self.y - other.y,
            z: self.z - other.z,
        }
    }

    fn along(self, way: Point, t: f32) -> Point {
        Point {
            x: self.x + way.x * t,
            y: self.y + way.y * t,
            z: self.z + way.z * t,
        }
    }

    fn dot(self, other: Point) -> f32 {
        self.x * other.x + self.y * other.y + self.z * other.z
    }
}

#[device]
#[inline(always)]
fn closest_on(triangle: &Triangle, p: Point) -> Point {
    let Triangle { a, b, c } = *triangle;
    let (ab, ac, ap) = (b.minus(a), c.minus(a), p.minus(a));
    let (d1, d2) = (ab.dot(ap), ac.dot(ap));
    if d1 <= 0.0 && d2 <= 0.0 {
        return a;
    }
    let bp = p.minus(b);
    let (d3, d4) = (ab.dot(bp), ac.dot(bp));
    if d3 >= 0.0 && d4 <= d3 {
        return b;
    }
    let vc = d1 * d4 - d3 * d2;
    if vc <= 0.0 && d1 >= 0.0 && d3 <= 0.0 {
        return a.along(ab, d1 / (d1 - d3));
    }
    let cp = p.minus(c);
    let (d5, d6) = (ab.dot(cp), ac.dot(cp));
    if d6 >= 0.0 && d5 <= d6 {
        return c;
    }
    let vb = d5 * d2 - d1 * d6;
    if vb <= 0.0 && d2 >= 0.0 && d6 <= 0.0 {
        return a.along(ac, d2 / (d2 - d6));
    }
    let va = d3 * d6 - d5 * d4;
    if va <= 0.0 && d4 >= d3 && d5 >= d6 {
        return b.along(c.minus(b), (d4 - d3) / ((d4 - d3) + (d5 - d6)));
    }
    let scale = 1.0 / (va + vb + vc);
    a.along(ab, vb * scale).along(ac, vc * scale)
}

#[device]
#[inline(always)]
fn distance_to(mesh: &[Triangle], p: Point) -> f32 {
    let mut least = f32::MAX;
    for triangle in mesh {
        let gap = closest_on(triangle, p).minus(p);
        least = least.min(gap.dot(gap));
    }
    least.sqrt()
}

#[kernel]
fn closest(mesh: &[Triangle], points: &[Point], distances: &mut [f32]) {
    let i = ABSOLUTE_POS;
    if i < points.len() {
        distances[i] = distance_to(mesh, points[i]);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (side, rings) = std::hint::black_box((24usize, 8usize));
    let (n, faces) = (side.pow(3), 2 * rings * rings);
    // The distance field of a torus, on a regular grid.
    let corner = |i: usize, j: usize| {
        let [(s, c), (t, d)] =
            [i, j].map(|k| (k as f32 / rings as f32 * std::f32::consts::TAU).sin_cos());
        Point {
            x: (0.6 + 0.25 * d) * c,
            y: (0.6 + 0.25 * d) * s,
            z: 0.25 * t,
        }
    };
    let face = |k: usize| {
        let (i, j, half) = (k / 2 / rings, k / 2 % rings, k % 2);
        Triangle {
            a: corner(i + half, j + half),
            b: corner(i + 1, j),
            c: corner(i, j + 1),
        }
    };
    let point = |i: usize| {
        let [x, y, z] = [i % side, i / side % side, i / side / side]
            .map(|k| (k as f32 + 0.5) / side as f32 * 2.0 - 1.0);
        Point { x, y, z }
    };
    let torus: Vec<Triangle> = (0..faces).map(face).collect();
    let samples: Vec<Point> = (0..n).map(point).collect();
    let mut want = vec![0f32; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&samples)
            .for_each(|(distance, &p)| *distance = distance_to(&torus, p));
    })?;

    let grid = Grid::new(n.div_ceil(128), 128);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (mesh, points) = (client.create(&torus)?, client.create(&samples)?);
            let mut distances = client.zeros(n)?;
            trial.time(|| launch!(closest(client, grid, &mesh, &points, &mut distances)))?;
            client.read(&distances)?
        }
        Peer(peer) => {
            let (mesh, points) = (peer.create(&torus)?, peer.create(&samples)?);
            let distances = peer.zeros(n)?;
            trial.time(|| peer.launch(grid, &(mesh, points, distances, faces as i32, n as i32)))?;
            peer.read(distances)?
        }
    };
    Tolerance::within(1e-5).check::<f32>(&got, &want)
}
