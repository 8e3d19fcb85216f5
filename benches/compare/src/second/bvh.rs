//! Primary rays through a hierarchy of spheres, with a stack for each unit.

use crate::case::prelude::*;

/// A leaf has `right == 0`, and its sphere in `left`.
#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Node {
    lo: [f32; 3],
    hi: [f32; 3],
    left: u32,
    right: u32,
}

#[device]
#[inline(always)]
fn trace(nodes: &[Node], spheres: &[[f32; 4]], x: usize, y: usize, n: usize) -> f32 {
    let origin = [16.0f32, 16.0, -32.0];
    let d = [
        (x as f32 + 0.5) / n as f32 - 0.5,
        (y as f32 + 0.5) / n as f32 - 0.5,
        1.0,
    ];
    let inverse = [1.0 / d[0], 1.0 / d[1], 1.0 / d[2]];
    let a = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
    let mut best = 100.0f32;
    let mut stack = [0u32; 32];
    let mut top = 1;
    while top > 0 {
        top -= 1;
        let node = nodes[stack[top] as usize];
        let (mut near, mut far) = (0.0f32, best);
        for axis in 0..3 {
            let t0 = (node.lo[axis] - origin[axis]) * inverse[axis];
            let t1 = (node.hi[axis] - origin[axis]) * inverse[axis];
            near = near.max(t0.min(t1));
            far = far.min(t0.max(t1));
        }
        if near > far {
            continue;
        }
        if node.right == 0 {
            let s = spheres[node.left as usize];
            let c = [s[0] - origin[0], s[1] - origin[1], s[2] - origin[2]];
            let t = (c[0] * d[0] + c[1] * d[1] + c[2] * d[2]) / a;
            let e = [c[0] - t * d[0], c[1] - t * d[1], c[2] - t * d[2]];
            let gap = s[3] * s[3] - (e[0] * e[0] + e[1] * e[1] + e[2] * e[2]);
            if gap > 0.0 {
                best = best.min(t - (gap / a).sqrt());
            }
        } else {
            stack[top] = node.right;
            stack[top + 1] = node.left;
            top += 2;
        }
    }
    best
}

#[kernel]
fn bvh(nodes: &[Node], spheres: &[[f32; 4]], depth: &mut [f32], n: usize) {
    let (x, y) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    depth[y * n + x] = trace(nodes, spheres, x, y, n);
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, leaves) = std::hint::black_box((192, 32768));
    let place = |i: usize, axis: usize| {
        (0..5)
            .map(|bit| (i >> (3 * bit + axis) & 1) << bit)
            .sum::<usize>() as f32
    };
    let sphere = |i: usize| {
        std::array::from_fn(|axis| {
            if axis == 3 {
                0.25
            } else {
                place(i, axis) + unit(3 * i + axis, 4)
            }
        })
    };
    let balls: Vec<[f32; 4]> = (0..leaves).map(sphere).collect();
    let mut tree = vec![
        Node {
            lo: [0.0; 3],
            hi: [0.0; 3],
            left: 0,
            right: 0
        };
        2 * leaves - 1
    ];
    for i in (0..tree.len()).rev() {
        tree[i] = if i >= leaves - 1 {
            let (left, s) = ((i + 1 - leaves) as u32, balls[i + 1 - leaves]);
            Node {
                lo: [0, 1, 2].map(|k| s[k] - s[3]),
                hi: [0, 1, 2].map(|k| s[k] + s[3]),
                left,
                right: 0,
            }
        } else {
            let (a, b) = (tree[2 * i + 1], tree[2 * i + 2]);
            let (lo, hi) = (
                [0, 1, 2].map(|k| a.lo[k].min(b.lo[k])),
                [0, 1, 2].map(|k| a.hi[k].max(b.hi[k])),
            );
            Node {
                lo,
                hi,
                left: 2 * i as u32 + 1,
                right: 2 * i as u32 + 2,
            }
        };
    }
    let mut want = vec![0.0; n * n];
    trial.rayon(|| {
        want.par_chunks_mut(n).enumerate().for_each(|(y, line)| {
            for (x, depth) in line.iter_mut().enumerate() {
                *depth = trace(&tree, &balls, x, y, n);
            }
        });
    })?;

    let grid = Grid::new((12, 12), (16, 16));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (nodes, spheres) = (client.create(&tree)?, client.create(&balls)?);
            let mut depth = client.zeros(n * n)?;
            trial.time(|| launch!(bvh(client, grid, &nodes, &spheres, &mut depth, n)))?;
            client.read(&depth)?
        }
        Peer(peer) => {
            let (nodes, spheres) = (peer.create(&tree)?, peer.create(&balls)?);
            let depth = peer.zeros(n * n)?;
            trial.time(|| peer.launch(grid, &(nodes, spheres, depth, n as i32)))?;
            peer.read(depth)?
        }
    };
    // A ray that grazes a sphere may hit it or miss it.
    Tolerance::within(1e-3).but_for(4).check::<f32>(&got, &want)
}
