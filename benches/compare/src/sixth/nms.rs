//! The overlap masks of an object detector's non-maximum suppression. Boxes are in order of score,
//! and a unit finds which later boxes of a shared block of 64 its own box suppresses.

use crate::case::prelude::*;

/// The bits in a word of the mask.
const UNITS: usize = 64;

#[derive(Clone, Copy, DeviceType, Element, Pod, Zeroable)]
#[repr(C)]
struct Rect {
    left: f32,
    top: f32,
    right: f32,
    bottom: f32,
}

/// Whether the intersection is more than `threshold` of the union.
#[device]
#[inline(always)]
fn overlaps(a: Rect, b: Rect, threshold: f32) -> bool {
    let width = (a.right.min(b.right) - a.left.max(b.left)).max(0.0);
    let height = (a.bottom.min(b.bottom) - a.top.max(b.top)).max(0.0);
    let both = width * height;
    let areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
    both > threshold * (areas - both)
}

#[kernel]
fn nms(boxes: &[Rect], masks: &mut [u64], threshold: f32) {
    let mut block = Shared::<Rect>::new(UNITS);
    let (t, column, row, n) = (UNIT_POS, CUBE_POS_X, CUBE_POS_Y, boxes.len());
    if column < row {
        return;
    }
    let count = (n - column * UNITS).min(UNITS);
    if t < count {
        block[t] = boxes[column * UNITS + t];
    }
    sync_cube();
    let i = row * UNITS + t;
    if i < n {
        let own = boxes[i];
        let start = if row == column { t + 1 } else { 0 };
        let mut bits = 0u64;
        for k in start..count {
            if overlaps(own, block[k], threshold) {
                bits |= 1u64 << k;
            }
        }
        masks[i * CUBE_COUNT_X + column] = bits;
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, threshold) = std::hint::black_box((4000usize, 0.5f32));
    let words = n.div_ceil(UNITS);
    // Proposals crowd round 50 objects. Whole pixels keep the arithmetic exact.
    let proposal = |i: usize| {
        let object = hash(i, 97) as usize % 50;
        let edge = |k: usize, range: u32| {
            (hash(4 * object + k, 98) % range + hash(4 * i + k, 99) % 40) as f32
        };
        let (left, top) = (edge(0, 1000), edge(1, 600));
        Rect {
            left,
            top,
            right: left + 30.0 + edge(2, 200),
            bottom: top + 30.0 + edge(3, 200),
        }
    };
    let proposals: Vec<Rect> = (0..n).map(proposal).collect();
    let mut want = vec![0u64; n * words];
    trial.rayon(|| {
        let rows = want.par_chunks_mut(words).zip(&proposals);
        rows.enumerate().for_each(|(i, (mask, &own))| {
            let first = i / UNITS;
            for (word, block) in mask.iter_mut().zip(proposals.chunks(UNITS)).skip(first) {
                *word = block.iter().enumerate().fold(0, |bits, (k, &other)| {
                    bits | (u64::from(overlaps(own, other, threshold)) << k)
                });
            }
            mask[first] &= !1 << (i % UNITS);
        });
    })?;

    let grid = Grid::new((words, words), UNITS);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (boxes, mut masks) = (client.create(&proposals)?, client.zeros(want.len())?);
            trial.time(|| launch!(nms(client, grid, &boxes, &mut masks, threshold)))?;
            client.read(&masks)?
        }
        Peer(peer) => {
            let (boxes, masks) = (peer.create(&proposals)?, peer.zeros(want.len())?);
            trial.time(|| peer.launch(grid, &(boxes, masks, threshold, n as i32)))?;
            peer.read(masks)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
