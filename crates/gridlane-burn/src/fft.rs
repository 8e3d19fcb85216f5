//! Fourier transforms of real signals, which `burn-signal` asks a back end for.

use gridlane::{Result, TensorBuffer};
use gridlane_ops::{self as ops, Real};

use crate::function::Function;
use crate::tensor::{by_wide_float, resized};
use crate::{FusedTensor, Tensor};

/// The first `len` elements of an axis, and then zeros up to `padded`.
fn fitted(x: Tensor, axis: usize, len: usize, padded: usize) -> Tensor {
    let len = len.min(x.shape[axis]);
    let zeros = x.filled_like(&resized(&x.shape, axis, padded - len), 0.0);
    Tensor::concatenate(vec![x.narrow(axis, 0, len), zeros], axis)
}

fn as_pairs<T: Real>(pairs: &Tensor, shape: &[usize]) -> Result<TensorBuffer<[T; 2]>> {
    ops::view(&pairs.exact_bytes()?.cast::<[T; 2]>()?, shape)
}

/// The real and the imaginary parts of the transform of these.
fn transform(parts: [Tensor; 2], axis: usize, is_inverse: bool) -> [Tensor; 2] {
    let shape = parts[0].shape.clone();
    let column = [&shape[..], &[1]].concat();
    let pairs = Tensor::concatenate(parts.map(|x| x.reshape(&column)).into(), shape.len());
    let transformed = pairs.derive(&pairs.shape, |client| {
        by_wide_float!(pairs, T => match is_inverse {
            true => ops::inverse_fft(client, &as_pairs::<T>(&pairs, &shape)?, axis),
            false => ops::fft(client, &as_pairs::<T>(&pairs, &shape)?, axis),
        })
    });
    [0, 1].map(|part| {
        transformed
            .clone()
            .narrow(shape.len(), part, 1)
            .reshape(&shape)
    })
}

/// The real and the imaginary parts of a real signal's spectrum along an axis, up to the middle frequency.
/// The signal is first cut to `len` elements, and padded with zeros to a power of two.
pub fn rfft(signal: FusedTensor, axis: usize, len: Option<usize>) -> (FusedTensor, FusedTensor) {
    let signal = signal.resolved();
    let (dtype, len) = (signal.dtype, len.unwrap_or(signal.shape[axis]));
    let real = fitted(signal.widened(), axis, len, len.next_power_of_two());
    let (imaginary, bins) = (real.filled_like(&real.shape, 0.0), real.shape[axis] / 2 + 1);
    let spectrum = transform([real, imaginary], axis, false);
    spectrum
        .map(|part| part.narrow(axis, 0, bins).cast(dtype).dense().fused())
        .into()
}

/// Undoes [`rfft`], and gives the signal's first `len` elements.
pub fn irfft(
    real: FusedTensor,
    imaginary: FusedTensor,
    axis: usize,
    len: Option<usize>,
) -> FusedTensor {
    let [real, imaginary] = [real, imaginary].map(FusedTensor::resolved);
    let (dtype, len) = (
        real.dtype,
        len.unwrap_or(2 * real.shape[axis].saturating_sub(1)),
    );
    let bins = len.next_power_of_two() / 2 + 1;
    // The frequencies above the middle mirror those below it, with the other sign in their imaginary parts.
    let whole = |half: Tensor, mirror: Function| {
        let half = fitted(half.widened(), axis, bins, bins);
        let mirrored = half
            .clone()
            .narrow(axis, 1, bins.saturating_sub(2))
            .flip(&[axis]);
        Tensor::concatenate(vec![half, mirror.apply(mirrored, [], None)], axis)
    };
    let negate = Function::Unary(gridlane::build::UnaryOp::Neg);
    let [signal, _] = transform(
        [whole(real, Function::Same), whole(imaginary, negate)],
        axis,
        true,
    );
    signal.narrow(axis, 0, len).cast(dtype).dense().fused()
}
