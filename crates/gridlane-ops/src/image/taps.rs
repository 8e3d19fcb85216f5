//! Visits the elements under a window. A unit has one place of the window, in several channels.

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

/// Where one tap of a unit's window lies in a dense channel.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Tap {
    pub(super) nth: usize,
    pub(super) is_inside: bool,
    /// It is 0 in the padding, so that a gather needs no mask.
    pub(super) offset: u32,
    /// If the plane's elements are side by side, the offset again, in a form that needs no gather.
    is_run: bool,
    beside: usize,
}

#[device]
impl Tap {
    /// The element of the channel that starts at `first`, or else `padding`.
    pub(super) fn load<T: Copy>(self, x: &[T], first: usize, padding: T) -> T {
        if self.is_run {
            return if self.is_inside {
                x[first + self.beside]
            } else {
                padding
            };
        }
        let value = x[first..][self.offset as usize];
        if self.is_inside { value } else { padding }
    }
}

/// Visits the taps of the window at a flat place, in order. Unless that `exists`, none is inside.
#[device]
pub(super) fn each_tap(slides: [Slide; 3], place: usize, exists: bool, mut visit: impl FnMut(Tap)) {
    let ([deep, down, across], mut nth) = (slides, 0);
    let at = coordinates(place, slides.map(|slide| slide.count));
    // Before the start of an axis, this wraps to beyond its end.
    let tapped = |axis: usize, slide: Slide, tap: usize| {
        at[axis] * slide.stride as u32 + (tap * slide.dilation - slide.before) as u32
    };
    for layer in 0..deep.taps {
        for row in 0..down.taps {
            let (z, y) = (tapped(0, deep, layer), tapped(1, down, row));
            for step in 0..across.taps {
                let along = tapped(2, across, step);
                let is_inside = (z < deep.len as u32)
                    & (y < down.len as u32)
                    & (along < across.len as u32)
                    & exists;
                let offset = (z * down.len as u32 + y) * across.len as u32 + along;
                let start = plane_max(if is_inside {
                    offset + (PLANE_DIM - UNIT_POS_PLANE) as u32
                } else {
                    0
                });
                let beside = start as usize + UNIT_POS_PLANE - PLANE_DIM;
                let is_run = plane_all(!is_inside | (beside as u32 == offset));
                visit(Tap {
                    nth,
                    is_inside,
                    offset: if is_inside { offset } else { 0 },
                    is_run,
                    beside,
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
