//! Counter-based random numbers: Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw's
//! "Parallel random numbers: as easy as 1, 2, 3". It needs only 32-bit adds, rotations and xors,
//! which every device has in every lane.

use gridlane::prelude::*;
use gridlane::{CallSite, Result};

use crate::Real;
use crate::view::empty;

const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
const KEY_PARITY: u32 = 0x1BD1_1BDA;
/// Within a launch, positions fit 32 bits.
const LONGEST_LAUNCH: usize = 1 << 30;

/// Two words that look independent of those for any other key or counter.
#[device]
fn threefry(key: [u32; 2], counter: [u32; 2]) -> (u32, u32) {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ KEY_PARITY];
    let (mut a, mut b) = (
        counter[0].wrapping_add(keys[0]),
        counter[1].wrapping_add(keys[1]),
    );
    #[unroll]
    for group in 1..6 {
        #[unroll]
        for round in 0..4 {
            a = a.wrapping_add(b);
            b = b.rotate_left(ROTATIONS[(group - 1) % 2 * 4 + round]) ^ a;
        }
        a = a.wrapping_add(keys[group % 3]);
        b = b
            .wrapping_add(keys[(group + 1) % 3])
            .wrapping_add(group as u32);
    }
    (a, b)
}

#[kernel]
fn draw<T>(out: &mut [T], key: [u32; 2], first: [u32; 2], convert: impl Fn(u32, u32) -> T) {
    if ABSOLUTE_POS < out.len() {
        let low = first[0].wrapping_add(ABSOLUTE_POS as u32);
        let (a, b) = threefry(key, [low, first[1].wrapping_add((low < first[0]) as u32)]);
        out[ABSOLUTE_POS] = convert(a, b);
    }
}

/// The first `digits` bits of two words, as a fraction in `[0, 1)`.
#[device]
fn fraction<A: Float>(a: u32, b: u32, #[comptime] digits: u32) -> A {
    let unit = A::from_f64(comptime!(0.5f64.powi(digits as i32)));
    if digits <= 32 {
        A::from_u32(a >> (32 - digits)) * unit
    } else {
        let whole = A::from_u32(a) * A::from_u32(1 << (digits - 32));
        (whole + A::from_u32(b >> (64 - digits))) * unit
    }
}

/// A stream of random numbers. Each element is a function of the seed and of its position in the
/// stream alone, so it does not depend on the device or on how the stream is cut into tensors.
///
/// It is not for secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Random {
    seed: u64,
    position: u64,
}

impl Random {
    /// The start of the stream with this seed.
    pub fn new(seed: u64) -> Self {
        Self::at(seed, 0)
    }

    /// The stream with this seed, as it is after giving `position` elements.
    pub fn at(seed: u64, position: u64) -> Self {
        Self { seed, position }
    }

    /// How many elements of the stream lie before the next, modulo 2⁶⁴.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Words in which every bit is random.
    #[track_caller]
    pub fn bits(&mut self, client: &Client, shape: &[usize]) -> Result<TensorBuffer<u32>> {
        let _call = CallSite::enter();
        self.fill(client, shape, device_fn!(|a: u32, _b: u32| a))
    }

    /// Floats spread evenly over `[0, 1)`.
    #[track_caller]
    pub fn uniform<T: Real>(
        &mut self,
        client: &Client,
        shape: &[usize],
    ) -> Result<TensorBuffer<T>> {
        let _call = CallSite::enter();
        let convert = device_fn!(|a: u32, b: u32| fraction::<T::Wide>(a, b, T::DIGITS).cast::<T>());
        self.fill(client, shape, convert)
    }

    /// Normally distributed floats with mean 0 and variance 1, by the Box-Muller transform. Devices
    /// may differ in the last bits of these.
    #[track_caller]
    pub fn normal<T: Real>(&mut self, client: &Client, shape: &[usize]) -> Result<TensorBuffer<T>> {
        let _call = CallSite::enter();
        let convert = device_fn!(|a: u32, b: u32| normal::<T::Wide>(a, b).cast::<T>());
        self.fill(client, shape, convert)
    }

    fn fill<T: Element + DeviceType>(
        &mut self,
        client: &Client,
        shape: &[usize],
        convert: DeviceFn<fn(u32, u32) -> T>,
    ) -> Result<TensorBuffer<T>> {
        let words = |number: u64| [number as u32, (number >> 32) as u32];
        let out = empty(client, shape)?;
        for first in (0..out.len()).step_by(LONGEST_LAUNCH) {
            let len = LONGEST_LAUNCH.min(out.len() - first);
            let mut part = out.buffer().slice(first..first + len)?;
            let counter = words(self.position.wrapping_add(first as u64));
            draw::launch(
                client,
                Grid::cover(len),
                &mut part,
                words(self.seed),
                counter,
                convert,
            )?;
        }
        self.position = self.position.wrapping_add(out.len() as u64);
        Ok(out)
    }
}

#[device]
fn normal<A: Float>(a: u32, b: u32) -> A {
    // In (0, 1], so that its logarithm is finite.
    let inside = (A::from_u32(a) + A::ONE) * A::from_f32(1.0 / 4_294_967_296.0);
    // Within ±π, where every device's cosine is accurate.
    let angle = A::from_i32(b as i32) * (A::PI * A::from_f32(1.0 / 2_147_483_648.0));
    (A::from_f32(2.0) * inside.ln().abs()).sqrt() * angle.cos()
}
