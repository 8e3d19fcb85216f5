//! Products by packed dot products of bytes: quantised weights, and `i8` into `i32`.
//!
//! The right side is unsigned, and lies in panels: for each block of 32 terms, a few words for each column.
//! The left side becomes blocks of signed bytes. As in `rows`, a unit has a column and several rows.
//! On a GPU, the units along a cube's Y share that column's blocks.

use gridlane::Result;
use gridlane::prelude::*;

use super::job::{Job, Output, Side, Sizes, Strides, launch};
use super::quantisation::{BLOCK, BLOCKS_TOGETHER, Block, Quantisation};
use super::rows::Groups;
use crate::Number;
use crate::team::{is_cpu, plane_dim};
use crate::variants::each;
use crate::view::empty;

/// The deepest slab: 128 blocks, which are summed one after another.
const DEEPEST: usize = 128 * BLOCK;
const NIBBLES: u32 = 0x0f0f_0f0f;
const PACKING_UNITS: usize = 64;
/// The units that share a column on a GPU. Each of the first stores one row.
const SHARERS: usize = 8;
/// The words of a block of signed bytes.
const WORDS: usize = BLOCK / 4;

/// How a column's words hold a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash, DeviceType)]
pub(super) enum Format {
    /// Bytes with no scale.
    Exact,
    Q8,
    Q4,
    Q4K,
    Q6K,
}

#[device]
impl Format {
    fn words(self) -> usize {
        match self {
            Self::Exact | Self::Q8 => 8,
            Self::Q4 | Self::Q4K => 4,
            Self::Q6K => 6,
        }
    }

    /// The number that stands for a weight of 0.
    fn zero(self) -> i32 {
        match self {
            Self::Exact | Self::Q8 => 128,
            Self::Q4 => 8,
            Self::Q4K => 0,
            Self::Q6K => 32,
        }
    }

    fn has_factors(self) -> bool {
        matches!(self, Self::Q4K | Self::Q6K)
    }

    /// The `nth` four numbers of a block, given its words.
    fn numbers(self, word: impl Fn(usize) -> u32, nth: usize) -> u32 {
        let low = || (word(nth % 4) >> (nth / 4 * 4)) & NIBBLES;
        match self {
            Self::Exact | Self::Q8 => word(nth),
            Self::Q4 | Self::Q4K => low(),
            Self::Q6K => {
                low() | (word(4 + nth / 4).rotate_right((2 * (nth % 4)) as u32 + 28) & 0x3030_3030)
            }
        }
    }

    /// The scales of a block's two halves; for Q4_K, its scale and its minimum.
    fn scales(self, scales: u16, factors: u32) -> [f32; 2] {
        let float = |bits: u32| f16::from_bits(bits as u16).to_f32();
        let (low, high) = (scales as u8, (scales >> 8) as u8);
        match self {
            Self::Q4K => [
                float(factors) * low as f32,
                float(factors >> 16) * high as f32,
            ],
            Self::Q6K => [
                float(factors) * low as i8 as f32,
                float(factors) * high as i8 as f32,
            ],
            _ => [float(scales as u32); 2],
        }
    }
}

impl From<Quantisation> for Format {
    fn from(quantisation: Quantisation) -> Self {
        match quantisation {
            Quantisation::Q8_0 => Self::Q8,
            Quantisation::Q4_0 => Self::Q4,
            Quantisation::Q4_K => Self::Q4K,
            Quantisation::Q6_K => Self::Q6K,
        }
    }
}

impl Format {
    /// Undoes [`numbers`](Self::numbers).
    fn word(self, block: &Block, nth: usize) -> u32 {
        let four = |nth: usize| u32::from_le_bytes(block.numbers.as_chunks().0[nth]);
        match self {
            Self::Exact | Self::Q8 => four(nth),
            _ if nth < 4 => four(nth) & NIBBLES | (four(nth + 4) & NIBBLES) << 4,
            _ => (0..4)
                .map(|at| (four(4 * (nth - 4) + at) >> 4 & 0x0303_0303) << (2 * at))
                .sum(),
        }
    }
}

/// 32 terms of a row of the left side.
#[derive(Clone, Copy, DeviceType, Element)]
#[repr(C)]
struct Terms {
    words: [i32; 8],
    notes: [Notes; 2],
}

/// What is known of the terms. There is one for each half, and only Q6_K needs the second.
#[derive(Clone, Copy, DeviceType, Element)]
#[repr(C)]
struct Notes {
    /// What the products gain because the weights are unsigned, negated: in all, or for Q6_K in this half.
    offset: i32,
    scale: f32,
    /// The sum of the rounded terms.
    total: f32,
    unused: f32,
}

/// A right side, of one matrix or of one for each product.
#[derive(Clone)]
pub(super) struct Packed {
    words: Buffer<u32>,
    scales: Buffer<u16>,
    factors: Buffer<u32>,
    format: Format,
    /// The panels from one product to the next.
    stride: usize,
}

/// The columns in a panel.
fn panel_width(client: &Client) -> usize {
    if is_cpu(client) {
        plane_dim(client)
    } else {
        32
    }
}

/// Combines `item` of each word in the run of `words` that this unit's is in.
#[device]
fn over_run<V: DeviceType + Copy>(
    own: V,
    #[comptime] words: usize,
    item: impl Fn(usize) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    let mut total = own;
    if comptime!(device_properties().plane_dim as usize >= words) {
        #[unroll]
        for level in 0..comptime!(words.ilog2()) {
            total = combine(total, plane_shuffle_xor(total, 1 << level));
        }
    } else {
        for other in 1..words {
            total = combine(total, item(ABSOLUTE_POS_X ^ other));
        }
    }
    total
}

/// Each unit rounds four terms to a word. X counts those, Y the rows and Z the products, and `packed`
/// has the [`Terms`] in the same order.
#[kernel]
fn pack_terms<A: Number>(
    a: &[A],
    packed: &mut [i32],
    left: Strides,
    sizes: Sizes,
    #[comptime] format: Format,
) {
    let (words, own) = (sizes.k.div_ceil(BLOCK) * WORDS, ABSOLUTE_POS_X);
    if own >= words {
        return;
    }
    let first = left.at(sizes.member(CUBE_POS_Z), CUBE_POS_Y, 0);
    let load = |word: usize| -> [f32; 4] {
        let term = |at: usize| 4 * word + at;
        if format != Format::Exact && left.across == 1 {
            std::array::from_fn(|at| a[first + term(at)].to_f32())
        } else {
            std::array::from_fn(|at| {
                if term(at) < sizes.k {
                    a[first + term(at) * left.across].to_f32()
                } else {
                    0.0
                }
            })
        }
    };
    // By their bits, a NaN is the largest of all, and reaches the results through the scale.
    let largest =
        |values: [f32; 4]| Vector::new(values.map(|value| value.abs().to_bits())).reduce_max();
    let values = load(own);
    let most = f32::from_bits(over_run(
        largest(values),
        WORDS,
        |word| largest(load(word)),
        |a: u32, b: u32| a.max(b),
    ));
    let (scale, inverse) = match format {
        Format::Exact => (1.0, 1.0),
        _ => (most * (1.0 / 127.0), 127.0 / most.max(1e-36)),
    };
    // Adding this leaves the nearest integer in the low bits.
    let round = |values: [f32; 4]| {
        values.map(|value| (value * inverse + 12_582_912.0).to_bits() as i32 - 0x4b40_0000)
    };
    let (numbers, sum_of) = (round(values), |numbers: [i32; 4]| {
        Vector::new(numbers).reduce_sum()
    });
    let run = if format == Format::Q6K {
        WORDS / 2
    } else {
        WORDS
    };
    let sum = over_run(
        sum_of(numbers),
        run,
        |word| sum_of(round(load(word))),
        |a: i32, b: i32| a + b,
    );

    let nth = (own % WORDS) as u32;
    let total = if nth == 2 { scale * sum as f32 } else { scale };
    let note = if nth.is_multiple_of(4) {
        -sum * format.zero()
    } else {
        total.to_bits() as i32
    };
    let at = 2 * (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) * words
        + own / WORDS * 2 * WORDS
        + own % WORDS;
    packed[at] = i32::from_le_bytes(numbers.map(|number| number as u8));
    packed[at + WORDS] = note;
}

#[kernel]
#[allow(clippy::too_many_arguments)]
fn multiply_bytes<S: Number, O: Number, const N: usize, const ROWS: usize>(
    terms: &[Terms],
    words: &[u32],
    scales: &[u16],
    factors: &[u32],
    stride: usize,
    groups: Groups,
    #[comptime] format: Format,
    c: &mut [O],
    x: &[O],
    y: &[O],
    carried: &mut [S],
    output: Output,
    finish: impl Fn(S, [O; N]) -> O,
) {
    let ((nth, panel), sizes, slab) = (groups.own(), output.sizes, output.slab);
    if panel * CUBE_DIM_X >= sizes.n {
        return;
    }
    let mut unit = PLANE_POS * PLANE_DIM + UNIT_POS_PLANE;
    let (blocks, mut skipped, mut count) = (
        sizes.k.div_ceil(BLOCK),
        slab.first / BLOCK,
        slab.depth.div_ceil(BLOCK),
    );
    if CUBE_DIM_Y > 1 {
        let each = count.div_ceil(CUBE_DIM_Y);
        let before = count.min(UNIT_POS_Y * each);
        (unit, skipped, count) = (UNIT_POS_X, skipped + before, each.min(count - before));
    }
    let (first, pitch) = (
        (nth * stride + panel) * blocks + skipped,
        format.words() * CUBE_DIM_X,
    );
    let words = &words[first * pitch..][..count * pitch];
    // Rows past the edge repeat the last, and are never stored.
    let rows: [&[Terms]; ROWS] = std::array::from_fn(|row| {
        let row = nth * sizes.m + (CUBE_POS_Y * ROWS + row).min(sizes.m - 1);
        &terms[row * blocks + skipped..][..words.len() / pitch]
    });
    let mut sums = [S::ZERO; ROWS];
    for (block, words) in words.chunks_exact(pitch).enumerate() {
        let terms = rows.map(|row| &row[block]);
        let mut dots = terms.map(|terms| terms.notes.map(|notes| notes.offset));
        #[unroll]
        for step in 0..8 {
            // A word's two sets of nibbles follow each other, unless they have different scales.
            let (nth, half) = match format {
                Format::Q4 | Format::Q4K => (step / 2 + step % 2 * 4, 0),
                Format::Q6K => (step, step / 4),
                _ => (step, 0),
            };
            let numbers = format.numbers(|word| words[word * CUBE_DIM_X + unit], nth);
            #[unroll]
            for row in 0..ROWS {
                dots[row][half] = packed_dot(numbers, terms[row].words[nth], dots[row][half]);
            }
        }
        let at = first + block;
        let [scale, other] = match format {
            Format::Exact => [1.0; 2],
            Format::Q8 | Format::Q4 => format.scales(scales[at * CUBE_DIM_X + unit], 0),
            _ => format.scales(
                scales[at * CUBE_DIM_X + unit],
                factors[at / BLOCKS_TOGETHER * CUBE_DIM_X + unit],
            ),
        };
        #[unroll]
        for row in 0..ROWS {
            let ([dot, second], own) = (dots[row], terms[row].notes[0].scale);
            sums[row] += match format {
                Format::Exact => dot.cast::<S>(),
                Format::Q4K => {
                    (dot as f32 * scale * own - other * terms[row].notes[0].total).cast::<S>()
                }
                Format::Q6K => ((dot as f32 * scale + second as f32 * other) * own).cast::<S>(),
                _ => (dot as f32 * scale * own).cast::<S>(),
            };
        }
    }
    let (member, top, column) = (
        sizes.member(nth),
        CUBE_POS_Y * ROWS,
        panel * CUBE_DIM_X + unit,
    );
    if CUBE_DIM_Y > 1 {
        let mut all = Shared::<S>::new(ROWS * CUBE_DIM);
        #[unroll]
        for row in 0..ROWS {
            all[row * CUBE_DIM + UNIT_POS] = sums[row];
        }
        sync_cube();
        let row = UNIT_POS_Y;
        if row < ROWS && top + row < sizes.m && column < sizes.n {
            let sum = (0..CUBE_DIM_Y).fold(S::ZERO, |sum, nth| {
                sum + all[row * CUBE_DIM + nth * CUBE_DIM_X + unit]
            });
            output.store((c, x, y, carried), (member, top + row, column), sum, finish);
        }
    } else if column < sizes.n {
        output.store_column((c, x, y, carried), (member, top, column), &sums, finish);
    }
}

/// Each unit turns four weights of one of the chosen columns into floats.
#[kernel]
#[allow(clippy::too_many_arguments)]
fn unpack_columns(
    words: &[u32],
    scales: &[u16],
    factors: &[u32],
    indices: &[u32],
    out: &mut [[f32; 4]],
    [n, blocks]: [usize; 2],
    #[comptime] width: usize,
    #[comptime] format: Format,
) {
    let (block, nth, index) = (
        ABSOLUTE_POS_X / 8,
        ABSOLUTE_POS_X % 8,
        indices[CUBE_POS_Y] as usize,
    );
    assert!(index < n, "there is no row {index} in weights of {n} rows");
    if block < blocks {
        let (at, unit) = (index / width * blocks + block, index % width);
        let numbers = format.numbers(
            |word| words[(at * format.words() + word) * width + unit],
            nth,
        );
        let factors = if format.has_factors() {
            factors[at / BLOCKS_TOGETHER * width + unit]
        } else {
            0
        };
        let [scale, other] = format.scales(scales[at * width + unit], factors);
        out[CUBE_POS_Y * blocks * 8 + ABSOLUTE_POS_X] =
            numbers.to_le_bytes().map(|number| match format {
                Format::Q4K => number as f32 * scale - other,
                _ => (number as i32 - format.zero()) as f32 * if nth < 4 { scale } else { other },
            });
    }
}

/// Each unit packs one block of one column. Terms past the edge are multiplied by 0.
#[kernel]
fn pack_columns<B: Number>(b: &[B], words: &mut [u32], right: Strides, sizes: Sizes) {
    let (member, column) = (sizes.member(CUBE_POS_Z), ABSOLUTE_POS_X.min(sizes.n - 1));
    let first = ((CUBE_POS_Z * CUBE_COUNT_X + CUBE_POS_X) * CUBE_COUNT_Y + CUBE_POS_Y) * 8;
    for nth in 0..8 {
        let bytes = std::array::from_fn(|at| {
            let row = (CUBE_POS_Y * BLOCK + 4 * nth + at).min(sizes.k - 1);
            b[right.at(member, row, column)].cast::<u8>()
        });
        words[(first + nth) * CUBE_DIM + UNIT_POS] = u32::from_le_bytes(bytes) ^ 0x8080_8080;
    }
}

impl Packed {
    /// From the `n` rows of a GGUF tensor, each of which becomes a column.
    pub(super) fn from_gguf(
        client: &Client,
        quantisation: Quantisation,
        [n, k]: [usize; 2],
        bytes: &[u8],
    ) -> Result<Self> {
        let (format, width, blocks) = (Format::from(quantisation), panel_width(client), k / BLOCK);
        let all = n.next_multiple_of(width) * blocks;
        let (mut words, mut scales) = (vec![0; all * format.words()], vec![0; all]);
        let mut factors = vec![0; usize::from(format.has_factors()) * all / BLOCKS_TOGETHER];
        for (column, row) in bytes.chunks((bytes.len() / n.max(1)).max(1)).enumerate() {
            for nth in 0..blocks {
                let (block, at, unit) = (
                    quantisation.block(row, nth),
                    column / width * blocks + nth,
                    column % width,
                );
                for word in 0..format.words() {
                    words[(at * format.words() + word) * width + unit] = format.word(&block, word);
                }
                scales[at * width + unit] = block.scales;
                if format.has_factors() {
                    factors[at / BLOCKS_TOGETHER * width + unit] = block.factors;
                }
            }
        }
        Ok(Self {
            words: client.create(words)?,
            scales: client.create(scales)?,
            factors: client.create(factors)?,
            format,
            stride: 0,
        })
    }

    /// Fills the rows of `out` with these of its `n` columns.
    pub(super) fn unpack(
        &self,
        client: &Client,
        [n, k]: [usize; 2],
        indices: &TensorBuffer<u32>,
        out: &Buffer<f32>,
    ) -> Result<()> {
        let Self {
            words,
            scales,
            factors,
            format,
            ..
        } = self;
        let (grid, out) = (
            Grid::new(((k / 4).div_ceil(32), indices.len()), 32),
            &mut out.cast()?,
        );
        let (sizes, width) = ([n, k / BLOCK], panel_width(client));
        unpack_columns::launch(
            client, grid, words, scales, factors, indices, out, sizes, width, *format,
        )
    }

    pub(super) fn multiply<A: Number, S: Number, O: Number, const N: usize>(
        &self,
        client: &Client,
        job: &Job<A, S, O, N>,
    ) -> Result<()> {
        let (
            Self {
                words,
                scales,
                factors,
                format,
                stride,
            },
            sizes,
        ) = (self, job.sizes);
        let (width, blocks) = (panel_width(client), sizes.k.div_ceil(BLOCK));
        let terms = &empty::<Terms>(client, &[sizes.batch(), sizes.m, blocks])?.into_buffer();
        let grid = Grid::new(
            (
                (blocks * WORDS).div_ceil(PACKING_UNITS),
                sizes.m,
                sizes.batch(),
            ),
            PACKING_UNITS,
        );
        pack_terms::launch(
            client,
            grid,
            &job.a.buffer,
            &mut terms.cast()?,
            job.a.strides,
            sizes,
            *format,
        )?;
        each(client, if sizes.m < 3 { 1 } else { 4 }, &[1, 4], |rows| {
            let depth = job.slab_depth(DEEPEST, BLOCK);
            let (groups, cubes) =
                Groups::new(sizes, [rows, width, 1], depth * width * format.words() / 8);
            let grid = Grid::new(cubes, (width, if is_cpu(client) { 1 } else { SHARERS }));
            job.in_slabs(client, depth, |output, carried| {
                let kernel = match rows {
                    1 => multiply_bytes::launch::<S, O, N, 1>,
                    _ => multiply_bytes::launch::<S, O, N, 4>,
                };
                launch!(
                    kernel,
                    client,
                    grid,
                    [terms, words, scales, factors, *stride, groups, *format],
                    job,
                    carried,
                    output
                )
            })
        })
    }
}

/// Both sides are `i8`, and the sums `i32`.
pub(super) fn multiply_exactly<A: Number, B: Number, S: Number, O: Number, const N: usize>(
    client: &Client,
    job: &Job<A, S, O, N>,
    b: &Side<B>,
) -> Result<()> {
    let (sizes, width) = (job.sizes, panel_width(client));
    let cubes = (
        sizes.n.div_ceil(width),
        sizes.k.div_ceil(BLOCK),
        sizes.batch(),
    );
    let mut words = empty(client, &[cubes.2, cubes.0, cubes.1, 8, width])?.into_buffer();
    pack_columns::launch(
        client,
        Grid::new(cubes, width),
        &b.buffer,
        &mut words,
        b.strides,
        sizes,
    )?;
    let packed = Packed {
        words,
        scales: client.empty(0)?,
        factors: client.empty(0)?,
        format: Format::Exact,
        stride: cubes.0,
    };
    packed.multiply(client, job)
}
