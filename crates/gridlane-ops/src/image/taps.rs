//! Visits the elements under a window. A unit has one place of the window, in several channels.

use gridlane::DeviceKind;
use gridlane::prelude::*;

use super::{MOST_TAPS, Slide};

pub(super) const UNITS: usize = 64;
/// The most channels that share a unit's arithmetic on places.
pub(super) const CHANNELS_AT_ONCE: usize = 16;
/// The most taps that may be summed one after another.
pub(super) const LONGEST_CHAIN: usize = 128;

/// Fewer for a large window, so that a unit's loops stay short.
pub(super) fn channels_at_once(taps: usize) -> usize {
    (MOST_TAPS / taps / 2).clamp(1, CHANNELS_AT_ONCE)
}

/// A flat place among these sizes, on each axis.
#[device]
pub(super) fn coordinates(place: usize, sizes: [usize; 3]) -> [u32; 3] {
    let row = place / sizes[2];
    [row / sizes[1], row % sizes[1], place % sizes[2]].map(|at| at as u32)
}

/// On the CPU, a few vector loads are much faster than a gather. So a plane takes its elements in *runs*, one
/// for each row of its places, or one for all if the rows join up. Unit `u` of run `r` has the element
/// `start + r × jump + u × stride`, in wrapping arithmetic.
#[derive(Clone, Copy, DeviceType)]
struct Runs {
    /// It is 0 if the plane gathers.
    count: u32,
    own: u32,
    start: usize,
    jump: usize,
    stride: usize,
}

#[device]
impl Runs {
    /// For the first tap of the window at a flat place, which has these coordinates.
    fn new([deep, down, across]: [Slide; 3], (place, at): (usize, [u32; 3]), exists: bool) -> Self {
        let (stride, jump) = (
            across.stride,
            down.stride * across.len - across.stride * across.count,
        );
        let (mut count, mut own, mut start) = (0, 0, 0);
        if comptime!(matches!(
            device_properties().kind,
            DeviceKind::Cpu | DeviceKind::Interpreter
        )) {
            let first = plane_min(place as u32) as usize;
            let [z, y, x] = coordinates(first, [deep.count, down.count, across.count]);
            let origin = |at: u32, slide: Slide| at as usize * slide.stride - slide.before;
            start = (origin(z, deep) * down.len + origin(y, down)) * across.len + origin(x, across);
            own = if exists & (jump != 0) { at[1] - y } else { 0 };
            let last = plane_max(if exists & (at[0] != z) { u32::MAX } else { own });
            if stride <= 2 && last as usize <= PLANE_DIM / 4 {
                count = last + 1;
            }
        }
        Self {
            count,
            own,
            start,
            jump,
            stride,
        }
    }

    fn load<T: Copy>(self, x: &[T], first: usize, mut value: T, #[comptime] stride: usize) -> T {
        for run in 0..self.count {
            if self.own == run {
                value = x[first + self.start + run as usize * self.jump + stride * UNIT_POS_PLANE];
            }
        }
        value
    }
}

/// Where one tap of a unit's window lies in a dense channel.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Tap {
    pub(super) nth: usize,
    pub(super) is_inside: bool,
    /// It is 0 in the padding.
    pub(super) offset: u32,
    runs: Runs,
}

#[device]
impl Tap {
    /// The element of the channel that starts at `first`, or else `padding`.
    pub(super) fn load<T: Copy>(self, x: &[T], first: usize, padding: T) -> T {
        let Runs { count, stride, .. } = self.runs;
        let if_inside = |at: usize| {
            if self.is_inside {
                x[first + at]
            } else {
                padding
            }
        };
        if count == 0 {
            if_inside(self.offset as usize)
        } else if stride == 2 {
            self.runs.load(x, first, padding, 2)
        } else if count > 1 {
            self.runs.load(x, first, padding, 1)
        } else {
            if_inside(self.runs.start + UNIT_POS_PLANE)
        }
    }
}

/// Visits the taps of the window at a flat place, in order. Unless that `exists`, none is inside. A plane's
/// places follow each other.
#[device]
pub(super) fn each_tap(slides: [Slide; 3], place: usize, exists: bool, mut visit: impl FnMut(Tap)) {
    let ([deep, down, across], mut nth) = (slides, 0);
    let at = coordinates(place, slides.map(|slide| slide.count));
    let runs = Runs::new(slides, (place, at), exists);
    // Before the start of an axis, this wraps to beyond its end.
    let tapped = |axis: usize, slide: Slide, tap: usize| {
        at[axis] * slide.stride as u32 + (tap * slide.dilation - slide.before) as u32
    };
    for layer in 0..deep.taps {
        for row in 0..down.taps {
            let (z, y) = (tapped(0, deep, layer), tapped(1, down, row));
            let above = (layer * deep.dilation * down.len + row * down.dilation) * across.len;
            for step in 0..across.taps {
                let along = tapped(2, across, step);
                let is_inside = (z < deep.len as u32)
                    & (y < down.len as u32)
                    & (along < across.len as u32)
                    & exists;
                let offset = (z * down.len as u32 + y) * across.len as u32 + along;
                visit(Tap {
                    nth,
                    is_inside,
                    offset: if is_inside { offset } else { 0 },
                    runs: Runs {
                        own: if is_inside { runs.own } else { u32::MAX },
                        start: runs.start + above + step * across.dilation,
                        ..runs
                    },
                });
                nth += 1;
            }
        }
    }
}

/// All the channels of a dense batch, each of which gives one channel of a result. The grid's X counts the
/// result's places, and its Y the runs of channels.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Channels {
    count: usize,
    at_once: usize,
    /// The elements of a channel, and of its result.
    pub(super) len: usize,
    pub(super) places: usize,
}

#[device]
impl Channels {
    /// The first of this cube's channels, and how many they are.
    pub(super) fn own(self) -> (usize, usize) {
        let first = CUBE_POS_Y * self.at_once;
        (
            first,
            self.at_once.min(self.count - first).min(CHANNELS_AT_ONCE),
        )
    }
}

impl Channels {
    /// For an input and a result of these shapes, and a window of so many taps.
    pub(super) fn new([from, to]: [&[usize]; 2], taps: usize) -> (Self, Grid) {
        let (count, at_once) = (from[0] * from[1], channels_at_once(taps));
        let [len, places] = [from, to].map(|shape| shape[2..].iter().product::<usize>());
        let grid = Grid::new((places.div_ceil(UNITS), count.div_ceil(at_once)), UNITS);
        (
            Self {
                count,
                at_once,
                len,
                places,
            },
            grid,
        )
    }
}
