//! Between images and the matrices that make a convolution a product. Such a matrix has a row for each
//! channel and tap, and a column for each place of the window.

use std::ops::Range;

use gridlane::Result;
use gridlane::prelude::*;

use super::Slide;
use super::taps::{CHANNELS_AT_ONCE, UNITS, channels_at_once, coordinates, each_tap};
use crate::Number;
use crate::team::BLOCK;

/// A part of a dense batch of images, which has three spatial axes.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Part {
    slides: [Slide; 3],
    /// All the channels of an image, and those of this part.
    channels: usize,
    own_channels: (usize, usize),
    first_image: usize,
    /// The places of the window, when unfolding.
    places: (usize, usize),
    /// The taps that the matrices have, when folding.
    own_taps: (usize, usize),
    at_once: usize,
}

/// The strides of the matrices, whose rows are dense.
#[derive(Clone, Copy, DeviceType)]
pub(super) struct Unfolded {
    pub(super) image: usize,
    pub(super) group: usize,
    pub(super) row: usize,
    /// The channels in a group.
    pub(super) together: usize,
}

#[device]
impl Part {
    /// The start and the end of this cube's channels.
    fn channels(self) -> (usize, usize) {
        let first = self.own_channels.0 + CUBE_POS_Y * self.at_once;
        (first, self.own_channels.1.min(first + self.at_once))
    }

    fn taps(self) -> usize {
        self.slides[0].taps * self.slides[1].taps * self.slides[2].taps
    }

    fn image_len(self) -> usize {
        self.slides[0].len * self.slides[1].len * self.slides[2].len
    }
}

/// X counts the places, Y the runs of channels, and Z the images.
#[kernel]
fn unfold_windows<T: Number>(x: &[T], out: &mut [T], part: Part, to: Unfolded) {
    let place = part.places.0 + ABSOLUTE_POS_X;
    if place >= part.places.1 {
        return;
    }
    let ((first, end), len, taps) = (part.channels(), part.image_len(), part.taps());
    let from = ((part.first_image + CUBE_POS_Z) * part.channels + first) * len;
    let column = CUBE_POS_Z * to.image + ABSOLUTE_POS_X;
    let (first_group, first_row) = (first / to.together, first % to.together);
    each_tap(part.slides, place, true, |tap| {
        let (mut group, mut row) = (first_group, first_row);
        for channel in 0..end - first {
            out[column + group * to.group + (row * taps + tap.nth) * to.row] =
                tap.load(x, from + channel * len, T::ZERO);
            (group, row) = if row + 1 == to.together {
                (group + 1, 0)
            } else {
                (group, row + 1)
            };
        }
    });
}

/// Each unit sums, for one element of an image and several channels, the entries that stand for it. The
/// matrices are dense, and have the part's channels and taps. `carried` has the sums of earlier taps.
#[kernel]
fn fold_windows<A: Number, T: Number>(
    matrices: &[A],
    bias: &[T],
    out: &mut [T],
    carried: &mut [A],
    part: Part,
) {
    let ([deep, down, across], len) = (part.slides, part.image_len());
    if ABSOLUTE_POS_X >= len {
        return;
    }
    let at = coordinates(ABSOLUTE_POS_X, part.slides.map(|slide| slide.len));
    // The place of the window that has this element at a tap, or one beyond the last.
    let window = |axis: usize, slide: Slide, tap: usize| {
        let start = at[axis] + (slide.before - tap * slide.dilation) as u32;
        match slide.stride {
            1 => start,
            2 => start.rotate_right(1),
            stride if (start as i32) >= 0 && start.is_multiple_of(stride as u32) => {
                start / stride as u32
            }
            _ => u32::MAX,
        }
    };
    let (first_tap, end_tap) = part.own_taps;
    let ((first, end), taps, places) = (
        part.channels(),
        end_tap - first_tap,
        deep.count * down.count * across.count,
    );
    let (own_first, own_end) = part.own_channels;
    let from = (CUBE_POS_Z * (own_end - own_first) + first - own_first) * taps * places;
    let (mut sums, mut chains, mut tap) =
        ([A::ZERO; CHANNELS_AT_ONCE], [A::ZERO; CHANNELS_AT_ONCE], 0);
    for layer in 0..deep.taps {
        for row in 0..down.taps {
            let (z, y) = (window(0, deep, layer), window(1, down, row));
            for step in 0..across.taps {
                let along = window(2, across, step);
                if (first_tap..end_tap).contains(&tap)
                    && (z < deep.count as u32)
                        & (y < down.count as u32)
                        & (along < across.count as u32)
                {
                    let place =
                        ((z * down.count as u32 + y) * across.count as u32 + along) as usize;
                    // Unrolled, like the loops below, so that the sums stay in registers.
                    #[unroll]
                    for (channel, chain) in chains.iter_mut().enumerate() {
                        if channel < end - first {
                            *chain += matrices
                                [from + (channel * taps + tap - first_tap) * places + place];
                        }
                    }
                }
                tap += 1;
                if tap % (4 * BLOCK) == 0 {
                    #[unroll]
                    for (sum, chain) in sums.iter_mut().zip(&mut chains) {
                        *sum += std::mem::replace(chain, A::ZERO);
                    }
                }
            }
        }
    }
    #[unroll]
    for (sum, chain) in sums.iter_mut().zip(chains) {
        *sum += chain;
    }
    for channel in first..end {
        let mut sum = sums[0];
        #[unroll]
        for nth in 1..CHANNELS_AT_ONCE {
            sums[nth - 1] = sums[nth];
        }
        let shift = if bias.is_empty() {
            A::ZERO
        } else {
            bias[channel].cast::<A>()
        };
        let to = ((part.first_image + CUBE_POS_Z) * part.channels + channel) * len + ABSOLUTE_POS_X;
        if first_tap > 0 {
            sum += carried[ABSOLUTE_POS_X];
        }
        if end_tap < part.taps() {
            carried[ABSOLUTE_POS_X] = sum;
        } else {
            out[to] = (sum + shift).cast::<T>();
        }
    }
}

impl Part {
    pub(super) fn new(slides: [Slide; 3], channels: usize, first_image: usize) -> Self {
        let taps: usize = slides.iter().map(|slide| slide.taps).product();
        Self {
            slides,
            channels,
            own_channels: (0, channels),
            first_image,
            places: (0, 0),
            own_taps: (0, taps),
            at_once: channels_at_once(taps),
        }
    }

    fn grid(&self, len: usize, images: usize) -> Grid {
        let channels = self.own_channels.1 - self.own_channels.0;
        Grid::new(
            (len.div_ceil(UNITS), channels.div_ceil(self.at_once), images),
            UNITS,
        )
    }

    /// Unfolds some places of so many images.
    pub(super) fn unfold<T: Number>(
        mut self,
        client: &Client,
        (x, images, places): (&TensorBuffer<T>, usize, Range<usize>),
        (out, strides): (&TensorBuffer<T>, Unfolded),
    ) -> Result<()> {
        self.places = (places.start, places.end);
        let (grid, out) = (self.grid(places.len(), images), &mut out.buffer().clone());
        unfold_windows::launch(client, grid, x, out, self, strides)
    }

    /// Folds some channels of so many images. `bias` may be empty. If these are not all the taps, there is
    /// one channel of one image, and `carried` is as large.
    pub(super) fn fold<T: Number>(
        mut self,
        client: &Client,
        (matrices, images): (&TensorBuffer<T::Wide>, usize),
        [channels, taps]: [Range<usize>; 2],
        bias: &TensorBuffer<T>,
        (out, carried): (&mut TensorBuffer<T>, &mut Buffer<T::Wide>),
    ) -> Result<()> {
        self.own_channels = (channels.start, channels.end);
        self.own_taps = (taps.start, taps.end);
        fold_windows::launch(
            client,
            self.grid(self.image_len(), images),
            matrices,
            bias,
            out,
            carried,
            self,
        )
    }
}
