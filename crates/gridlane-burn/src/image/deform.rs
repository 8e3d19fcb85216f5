//! Deformable convolution: each tap is sampled at an offset of its own, and the samples are multiplied.

use burn_backend::DType;
use burn_backend::ops::{DeformConv2dBackward, DeformConvOptions};
use gridlane::build::BinaryOp;

use super::sample::Corners;
use crate::formula::{map, map_many};
use crate::lines::Reduction;
use crate::{Gridlane, Tensor};

/// The sampled input of one convolution. Each group of offsets counts as an image.
pub(crate) struct Deformation {
    dtype: DType,
    shapes: Shapes,
    corners: Corners,
    /// The corners' elements, as `[images, channels, taps × places]`.
    around: [Tensor; 4],
    mask: Option<Tensor>,
    /// `[groups, outputs, depth]`.
    weights: Tensor,
}

struct Shapes {
    x: Vec<usize>,
    offsets: Vec<usize>,
    weights: Vec<usize>,
    taps: usize,
    places: usize,
}

impl Deformation {
    pub(crate) fn new(
        [x, offsets, weights]: [Tensor; 3],
        mask: Option<Tensor>,
        options: DeformConvOptions<2>,
    ) -> Self {
        let shapes = Shapes {
            x: x.shape.to_vec(),
            offsets: offsets.shape.to_vec(),
            weights: weights.shape.to_vec(),
            taps: weights.shape[2] * weights.shape[3],
            places: offsets.shape[2] * offsets.shape[3],
        };
        let (dtype, x, Shapes { taps, places, .. }) = (x.dtype, x.widened(), &shapes);
        let (images, size) = (x.shape[0] * options.offset_groups, [x.shape[2], x.shape[3]]);
        let offsets = offsets.cast(x.dtype).reshape(&[images, *taps, 2, *places]);
        let counting = |len: usize| Tensor::arange(x.device, 0, 1, len, DType::U32);
        let points = [0, 1].map(|axis| {
            let own = offsets.clone().narrow(2, axis, 1);
            let inputs = [
                own,
                counting(*taps).reshape(&[*taps, 1, 1]),
                counting(*places),
            ];
            let point = map(inputs, x.dtype, |[offset, tap, place]| {
                let op = [BinaryOp::Div, BinaryOp::Rem][axis];
                let (tap, place) = (
                    tap.binary(op, shapes.weights[3]),
                    place.binary(op, shapes.offsets[3]),
                );
                offset.like(place * options.stride[axis] + tap * options.dilation[axis])
                    - options.padding[axis]
                    + offset
            });
            point.reshape(&[images, 1, taps * places])
        });
        let corners = Corners::new(points, size);
        let (groups, channels) = (options.weight_groups, x.shape[1] / options.offset_groups);
        let matrices = [groups, shapes.weights[0] / groups, shapes.weights[1] * taps];
        Self {
            dtype,
            mask: mask.map(|mask| mask.cast(x.dtype).reshape(&[images, 1, taps * places])),
            weights: weights.cast(x.dtype).reshape(&matrices),
            around: corners.of(&x.reshape(&[images, channels, size[0] * size[1]])),
            corners,
            shapes,
        }
    }

    fn masked(&self, x: Tensor) -> Tensor {
        match self.mask.clone() {
            Some(mask) => map([x, mask], self.weights.dtype, |[x, mask]| x * mask),
            None => x,
        }
    }

    /// `[batch, groups, rows, places]`, with the rows of the weights' first or second axis.
    fn by_groups(&self, x: Tensor, axis: usize) -> Tensor {
        x.reshape(&[
            self.shapes.x[0],
            self.weights.shape[0],
            self.weights.shape[axis],
            self.shapes.places,
        ])
    }

    pub(crate) fn convolve(self, bias: Option<Tensor>) -> Tensor {
        let columns = self.by_groups(self.masked(self.corners.mix(self.around.clone())), 2);
        let (outputs, offsets) = (self.shapes.weights[0], &self.shapes.offsets);
        let sums = self
            .weights
            .matmul(columns)
            .reshape(&[offsets[0], outputs, offsets[2], offsets[3]]);
        match bias {
            Some(bias) => map(
                [sums, bias.reshape(&[outputs, 1, 1])],
                self.dtype,
                |[sum, bias]| sum + bias,
            ),
            None => sums.cast(self.dtype),
        }
    }

    pub(crate) fn gradients(
        self,
        gradient: Tensor,
        has_bias: bool,
    ) -> DeformConv2dBackward<Gridlane> {
        let (
            Self {
                shapes, corners, ..
            },
            wide,
        ) = (&self, self.weights.dtype);
        let sum = |x: Tensor, axis: usize| Reduction::Sum.apply(x, Some(axis), None);
        let finish = |x: Tensor, shape: &[usize]| x.reshape(shape).cast(self.dtype);
        let (gradient, samples) = (
            self.by_groups(gradient.cast(wide), 1),
            corners.mix(self.around.clone()),
        );
        let columns = self.by_groups(self.masked(samples.clone()), 2);
        let by_weights = sum(gradient.clone().matmul(columns.swap_axes(2, 3)), 0);
        let by_columns = (self
            .weights
            .clone()
            .swap_axes(1, 2)
            .matmul(gradient.clone()))
        .reshape(&samples.shape);
        let by_samples = self.masked(by_columns.clone());

        let ([a, b, c, d], [down, across]) = (self.around.clone(), corners.fractions.clone());
        let inputs = [by_samples.clone(), a, b, c, d, down, across];
        let slopes = map_many(inputs, [wide; 2], |[gradient, a, b, c, d, down, across]| {
            let twist = (d - c) - (b - a);
            [
                gradient * (c - a + twist * across),
                gradient * (b - a + twist * down),
            ]
        });
        let (images, channels) = (samples.shape[0], samples.shape[1]);
        let by_offsets =
            slopes.map(|slope| sum(slope, 1).reshape(&[images, shapes.taps, 1, shapes.places]));
        let by_mask = self.mask.as_ref().map(|_| {
            let offsets = &shapes.offsets;
            let products = map([by_columns, samples], wide, |[gradient, sample]| {
                gradient * sample
            });
            finish(
                sum(products, 1),
                &[offsets[0], offsets[1] / 2, offsets[2], offsets[3]],
            )
        });
        let by_x = corners.spread(&[images, channels, shapes.x[2] * shapes.x[3]], &by_samples);
        DeformConv2dBackward {
            x_grad: finish(by_x, &shapes.x),
            offset_grad: finish(Tensor::concatenate(by_offsets.into(), 2), &shapes.offsets),
            weight_grad: finish(by_weights, &shapes.weights),
            mask_grad: by_mask,
            bias_grad: has_bias.then(|| finish(sum(sum(gradient, 3), 0), &shapes.weights[..1])),
        }
    }
}
