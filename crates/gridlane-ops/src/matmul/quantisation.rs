//! GGUF's formats for quantised weights, on the host.

use gridlane::{Error, Result, f16};

/// The weights that share a scale, or in Q6_K two scales.
pub(super) const BLOCK: usize = 32;
/// The blocks that share the scales of their scales, in the K formats.
pub(super) const BLOCKS_TOGETHER: usize = 8;

/// A way to store a row of weights as small integers, in blocks that each have a scale. These are the
/// formats of the same names in GGUF files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(non_camel_case_types, reason = "they are GGUF's names")]
#[non_exhaustive]
pub enum Quantisation {
    /// 8.5 bits a weight, in blocks of 32.
    Q8_0,
    /// 4.5 bits a weight, in blocks of 32.
    Q4_0,
    /// 4.5 bits a weight, in blocks of 256 whose parts each have a scale and a minimum.
    Q4_K,
    /// 6.5625 bits a weight, in blocks of 256.
    Q6_K,
}

/// 32 weights as unsigned numbers, with what turns those back into floats.
#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub(super) numbers: [u8; BLOCK],
    /// An `f16`; or in the K formats two bytes, which are a scale and a minimum, or two scales.
    pub(super) scales: u16,
    /// In the K formats, the `f16`s that those bytes are multiplied by.
    pub(super) factors: u32,
}

fn half(x: f32) -> [u8; 2] {
    f16::from_f32(x).to_le_bytes()
}

/// The value that is furthest from 0.
fn extreme(values: &[f32]) -> f32 {
    let further = |most: f32, &next: &f32| if next.abs() > most.abs() { next } else { most };
    values.iter().fold(0.0, further)
}

fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

/// The nearest whole number to `x` from 0 to `most`.
fn nearest(x: f32, most: u8) -> u8 {
    ((x + 0.5) as u8).min(most)
}

impl Quantisation {
    /// The weights in one of the format's blocks. A row holds a whole number of them.
    pub const fn block_len(self) -> usize {
        match self {
            Self::Q8_0 | Self::Q4_0 => BLOCK,
            Self::Q4_K | Self::Q6_K => BLOCK * BLOCKS_TOGETHER,
        }
    }

    /// The bytes of one of the format's blocks.
    pub const fn block_bytes(self) -> usize {
        match self {
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
            Self::Q4_K => 144,
            Self::Q6_K => 210,
        }
    }

    /// Rounds weights to the nearest that the format holds, and gives its bytes. They must be finite,
    /// and fill a whole number of blocks.
    pub fn encode(self, weights: &[f32]) -> Result<Vec<u8>> {
        if !weights.len().is_multiple_of(self.block_len()) {
            return Err(Error::Invalid(format!(
                "{self:?} takes weights in blocks of {}, but was given {}",
                self.block_len(),
                weights.len()
            )));
        }
        if let Some(at) = weights
            .iter()
            .position(|x| x.is_nan() || x.abs() > f16::MAX.to_f32())
        {
            let (weight, most) = (weights[at], f16::MAX);
            let message =
                format!("weight {at} is {weight}, but {self:?} takes only numbers within ±{most}");
            return Err(Error::Invalid(message));
        }
        let mut bytes = vec![0; weights.len() / self.block_len() * self.block_bytes()];
        let encode = match self {
            Self::Q8_0 => encode_q8_0,
            Self::Q4_0 => encode_q4_0,
            Self::Q4_K => encode_q4_k,
            Self::Q6_K => encode_q6_k,
        };
        let blocks = weights
            .chunks(self.block_len())
            .zip(bytes.chunks_mut(self.block_bytes()));
        blocks.for_each(|(weights, bytes)| encode(weights, bytes));
        Ok(bytes)
    }

    /// The `nth` 32 weights of a row.
    pub(super) fn block(self, row: &[u8], nth: usize) -> Block {
        let together = self.block_len() / BLOCK;
        let (bytes, part) = (&row[nth / together * self.block_bytes()..], nth % together);
        let pair = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let mut block = Block::default();
        match self {
            Self::Q8_0 => {
                block.scales = pair(0);
                block.numbers = std::array::from_fn(|at| bytes[2 + at] ^ 0x80);
            }
            Self::Q4_0 => {
                block.scales = pair(0);
                block.numbers = std::array::from_fn(|at| bytes[2 + at % 16] >> (at / 16 * 4) & 15);
            }
            Self::Q4_K => {
                // Six bits each. The last four keep their top bits above those of the first four.
                let six_bits = |which: usize| match part {
                    0..4 => bytes[4 + 4 * which + part] & 63,
                    _ => bytes[8 + part] >> (4 * which) & 15 | bytes[4 * which + part] >> 6 << 4,
                };
                block.scales = u16::from_le_bytes([six_bits(0), six_bits(1)]);
                block.factors = u32::from(pair(0)) | u32::from(pair(2)) << 16;
                block.numbers =
                    std::array::from_fn(|at| bytes[16 + part / 2 * 32 + at] >> (part % 2 * 4) & 15);
            }
            Self::Q6_K => {
                (block.scales, block.factors) = (pair(192 + 2 * part), pair(208).into());
                let [(low, low_shift), (high, high_shift)] = q6_k_places(part);
                block.numbers = std::array::from_fn(|at| {
                    bytes[low + at] >> low_shift & 15 | (bytes[high + at] >> high_shift & 3) << 4
                });
            }
        }
        block
    }
}

/// Where a part of a Q6_K block has its low four bits and its high two: the first byte, and the shift.
const fn q6_k_places(part: usize) -> [(usize, usize); 2] {
    let (half, quarter) = (part / 4, part % 4);
    [
        (half * 64 + quarter % 2 * 32, quarter / 2 * 4),
        (128 + half * 32, quarter * 2),
    ]
}

fn encode_q8_0(weights: &[f32], bytes: &mut [u8]) {
    let scale = extreme(weights).abs() / 127.0;
    bytes[..2].copy_from_slice(&half(scale));
    for (byte, weight) in bytes[2..].iter_mut().zip(weights) {
        *byte = nearest(weight * inverse(scale) + 128.0, 255) ^ 0x80;
    }
}

fn encode_q4_0(weights: &[f32], bytes: &mut [u8]) {
    let scale = extreme(weights) / -8.0;
    bytes[..2].copy_from_slice(&half(scale));
    for (at, weight) in weights.iter().enumerate() {
        bytes[2 + at % 16] |= nearest(weight * inverse(scale) + 8.0, 15) << (at / 16 * 4);
    }
}

fn encode_q4_k(weights: &[f32], bytes: &mut [u8]) {
    let part = |nth: usize| weights[nth * BLOCK..][..BLOCK].iter().copied();
    // Rounding these up leaves no weight out of range.
    let mut in_six_bits = |which: usize, values: [f32; 8]| {
        let factor = f16::from_f32(extreme(&values) / 62.9).to_f32();
        bytes[2 * which..][..2].copy_from_slice(&half(factor));
        let numbers = values.map(|value| nearest(value * inverse(factor) + 0.499, 63));
        for nth in 0..4 {
            bytes[4 + 4 * which + nth] = numbers[nth] | numbers[nth + 4] >> 4 << 6;
            bytes[12 + nth] |= (numbers[nth + 4] & 15) << (4 * which);
        }
        numbers.map(|number| factor * f32::from(number))
    };
    let floors = in_six_bits(1, std::array::from_fn(|nth| -part(nth).fold(0.0, f32::min)));
    let step = |nth: usize| (part(nth).fold(-floors[nth], f32::max) + floors[nth]) / 15.0;
    let steps = in_six_bits(0, std::array::from_fn(step));
    for (at, weight) in weights.iter().enumerate() {
        let nth = at / BLOCK;
        let number = nearest((weight + floors[nth]) * inverse(steps[nth]), 15);
        bytes[16 + nth / 2 * 32 + at % BLOCK] |= number << (nth % 2 * 4);
    }
}

fn encode_q6_k(weights: &[f32], bytes: &mut [u8]) {
    let scales: [f32; 16] = std::array::from_fn(|nth| extreme(&weights[nth * 16..][..16]) / -32.0);
    let factor = f16::from_f32(extreme(&scales).abs() / 127.0).to_f32();
    bytes[208..].copy_from_slice(&half(factor));
    for (at, weight) in weights.iter().enumerate() {
        let scale = (scales[at / 16] * inverse(factor)).round() as i8;
        bytes[192 + at / 16] = scale.cast_unsigned();
        let number = nearest(weight * inverse(factor * f32::from(scale)) + 32.0, 63);
        let [(low, low_shift), (high, high_shift)] = q6_k_places(at / BLOCK);
        bytes[low + at % BLOCK] |= (number & 15) << low_shift;
        bytes[high + at % BLOCK] |= number >> 4 << high_shift;
    }
}
