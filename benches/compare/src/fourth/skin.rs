//! Linear blend skinning of a mesh with four bones to a vertex, one unit a vertex.

use crate::case::prelude::*;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Vertex {
    position: [f32; 3],
    normal: [f32; 3],
    weights: [f32; 4],
    joints: [u16; 4],
}

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Bone {
    rows: [[f32; 4]; 3],
}

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Posed {
    position: [f32; 3],
    normal: [f32; 3],
}

#[device]
#[inline(always)]
fn turn(row: [f32; 4], v: [f32; 3]) -> f32 {
    row[0] * v[0] + row[1] * v[1] + row[2] * v[2]
}

#[device]
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "line for line with the peers")]
fn pose(vertex: &Vertex, bones: &[Bone]) -> Posed {
    let mut blend = [[0.0f32; 4]; 3];
    for k in 0..4 {
        let bone = &bones[vertex.joints[k] as usize];
        for row in 0..3 {
            for column in 0..4 {
                blend[row][column] += vertex.weights[k] * bone.rows[row][column];
            }
        }
    }
    let position = blend.map(|row| turn(row, vertex.position) + row[3]);
    let [x, y, z] = blend.map(|row| turn(row, vertex.normal));
    let scale = 1.0 / (x * x + y * y + z * z).sqrt();
    Posed {
        position,
        normal: [x * scale, y * scale, z * scale],
    }
}

#[kernel]
fn skin(vertices: &[Vertex], bones: &[Bone], posed: &mut [Posed]) {
    let i = ABSOLUTE_POS;
    if i < vertices.len() {
        posed[i] = pose(&vertices[i], bones);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, joints) = std::hint::black_box((300_000usize, 64usize));
    let bone = |i: usize| {
        let ((s, c), (t, d)) = (unit(i, 45).sin_cos(), unit(i, 46).sin_cos());
        let [x, y, z] = [47, 48, 49].map(|seed| unit(i, seed));
        Bone {
            rows: [[c, -s * d, s * t, x], [s, c * d, -c * t, y], [0.0, t, d, z]],
        }
    };
    // Vertices that are near in the buffer hang on the same few bones, as in a real mesh.
    let vertex = |i: usize| {
        let (a, b) = (unit(i, 50), unit(i, 51));
        let (sin, cos) = (6.0 * a).sin_cos();
        Vertex {
            position: [a, b, unit(i, 52)],
            normal: [0.6 * cos, 0.6 * sin, 0.8],
            weights: [a * b, a * (1.0 - b), (1.0 - a) * b, (1.0 - a) * (1.0 - b)],
            joints: hash(i, 53)
                .to_le_bytes()
                .map(|pick| ((i / 500 + pick as usize % 6) % joints) as u16),
        }
    };
    let skeleton: Vec<Bone> = (0..joints).map(bone).collect();
    let mesh: Vec<Vertex> = (0..n).map(vertex).collect();
    let mut want = vec![Posed::zeroed(); n];
    trial.rayon(|| {
        want.par_iter_mut()
            .zip(&mesh)
            .for_each(|(posed, vertex)| *posed = pose(vertex, &skeleton));
    })?;

    let grid = Grid::new(n.div_ceil(128), 128);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (vertices, bones) = (client.create(&mesh)?, client.create(&skeleton)?);
            let mut posed = client.zeros(n)?;
            trial.time(|| launch!(skin(client, grid, &vertices, &bones, &mut posed)))?;
            client.read(&posed)?
        }
        Peer(peer) => {
            let (vertices, bones) = (peer.create(&mesh)?, peer.create(&skeleton)?);
            let posed = peer.zeros(n)?;
            trial.time(|| peer.launch(grid, &(vertices, bones, posed, n as i32)))?;
            peer.read(posed)?
        }
    };
    Tolerance::within(1e-5).check::<f32>(&got, &want)
}
