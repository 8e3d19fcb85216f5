//! Convolution and its gradients, as matrix products on a part of the batch at a time.

use std::ops::Range;

use gridlane::prelude::*;
use gridlane::{AsTensor, CallSite, Error, Result};

use super::panels;
use super::taps::{CHANNELS_AT_ONCE, Channels, LONGEST_CHAIN, UNITS, each_tap};
use super::unfold::{Part, Unfolded};
use super::{LONGEST_AXIS, MOST_TAPS, Slide, Window, check_gradient, on_three_axes, spatial};
use crate::Number;
use crate::map::dense_as;
use crate::matmul::{Finish, Job, multiply, plain};
use crate::sparse::rounded;
use crate::team::is_cpu;
use crate::variants::either;
use crate::view::{broadcast, empty, reshape};

/// The taps that are folded together, however large a channel is.
const FEWEST_TAPS: usize = 32;

/// The sizes of a convolution.
struct Shapes {
    slides: [Slide; 3],
    images: usize,
    groups: usize,
    /// The input's and the output's channels in each group.
    inputs: usize,
    outputs: usize,
    taps: usize,
    /// The places of the window.
    places: usize,
    /// The output's spatial axes.
    counts: Vec<usize>,
}

impl Shapes {
    fn new<const D: usize>(
        x: &[usize],
        weights: &[usize],
        window: &Window<D>,
        groups: usize,
    ) -> Result<Self> {
        let (lens, taps) = (
            spatial("the input", x)?,
            spatial("a tensor of weights", weights)?,
        );
        let refuse = |why: String| {
            Err(Error::Invalid(format!(
                "cannot convolve {x:?} by weights {weights:?} in {groups} groups: {why}"
            )))
        };
        if groups == 0
            || weights[1].checked_mul(groups) != Some(x[1])
            || !weights[0].is_multiple_of(groups)
        {
            return refuse("the groups must share out the weights' first axis, and each have the channels of the second".into());
        }
        let own = window.slides(lens, taps)?;
        let slides = on_three_axes(&own, Slide::NONE);
        let all = |size: fn(&Slide) -> usize| own.iter().map(size).fold(1, usize::saturating_mul);
        let (taps, places) = (all(|it| it.taps), all(|it| it.count));
        if taps > MOST_TAPS || places.max(all(|it| it.len)) > LONGEST_AXIS {
            return refuse(format!(
                "a window has up to {MOST_TAPS} taps, and a channel up to {LONGEST_AXIS} elements"
            ));
        }
        let (inputs, outputs, counts) = (
            weights[1],
            weights[0] / groups,
            own.map(|it| it.count).into(),
        );
        Ok(Self {
            slides,
            images: x[0],
            groups,
            inputs,
            outputs,
            taps,
            places,
            counts,
        })
    }

    fn result(&self) -> Vec<usize> {
        [&[self.images, self.groups * self.outputs], &self.counts[..]].concat()
    }

    fn check_gradient<T>(&self, gradient: &TensorBuffer<T>) -> Result<()> {
        check_gradient(gradient.shape(), &self.result())
    }

    /// The input, the weights and the result, as [`convolve`] takes them.
    fn matrices<T: Number>(
        &self,
        client: &Client,
        [x, weights, out]: [&TensorBuffer<T>; 3],
    ) -> Result<[TensorBuffer<T>; 3]> {
        let weights = dense_as::<T, T>(client, weights)?;
        Ok([
            dense_as(client, x)?,
            reshape(&weights, &[self.groups, self.outputs, self.depth()])?,
            reshape(out, &[self.images, self.groups, self.outputs, self.places])?,
        ])
    }

    /// The terms of each sum.
    const fn depth(&self) -> usize {
        self.inputs * self.taps
    }

    fn part(&self, first_image: usize) -> Part {
        Part::new(self.slides, self.groups * self.inputs, first_image)
    }

    /// The runs of images, and of places, that are unfolded together.
    fn parts(&self, client: &Client) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let columns = (room(client) / (self.groups * self.depth()).max(1))
            .max(256)
            .next_multiple_of(UNITS);
        let places = self
            .places
            .div_ceil(self.places.div_ceil(columns))
            .next_multiple_of(UNITS);
        let images = runs(self.images, (columns / self.places).max(1));
        images.flat_map(move |images| {
            runs(self.places, places).map(move |places| (images.clone(), places))
        })
    }
}

/// The elements of the matrices that are made at once. On the CPU, they should stay in cache.
fn room(client: &Client) -> usize {
    if is_cpu(client) {
        (client.properties().compute_units as usize) << 18
    } else {
        1 << 24
    }
}

fn runs(len: usize, each: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(each)
        .map(move |first| first..len.min(first + each))
}

fn check_bias<T: Number>(
    client: &Client,
    bias: Option<&dyn AsTensor<T>>,
    channels: usize,
) -> Result<TensorBuffer<T>> {
    match bias.map(AsTensor::as_tensor) {
        Some(bias) if bias.shape() == [channels] => dense_as(client, &bias),
        Some(bias) => Err(Error::Invalid(format!(
            "a convolution into {channels} channels needs a bias of shape [{channels}], not {:?}",
            bias.shape()
        ))),
        None => empty(client, &[0]),
    }
}

/// Multiplies `[groups, outputs, depth]` by the unfolded `x`, into `[images, groups, outputs, places]`.
fn convolve<T: Number, const N: usize>(
    client: &Client,
    shapes: &Shapes,
    [x, weights, out]: [&TensorBuffer<T>; 3],
    finish: &Finish<T::Wide, T, N>,
) -> Result<()> {
    let (&Shapes { groups, inputs, .. }, depth) = (shapes, shapes.depth());
    if is_cpu(client) {
        // It has no elements, and gives the job the strides of the images, their groups and their channels.
        let len = shapes.slides.iter().map(|slide| slide.len).product();
        let strides = [groups * inputs * len, inputs * len, len, 0];
        let channels =
            TensorBuffer::new(x.buffer().clone(), &[shapes.images, groups, 0, 0], &strides)?;
        return Job::each(weights, &channels, out, finish, &mut |job, images| {
            panels::convolve(client, job, images, shapes.slides)
        });
    }
    let whole = out.shape().to_vec();
    for (images, places) in shapes.parts(client) {
        let out = out.slice(0, images.clone())?.slice(3, places.clone())?;
        let finish = &finish.viewed(|operand| {
            let operand = broadcast(operand, &whole)?;
            let [image, _, _, place] = [0, 1, 2, 3].map(|axis| operand.strides()[axis]);
            let own = operand
                .buffer()
                .slice(images.start * image + places.start * place..)?;
            TensorBuffer::new(own, out.shape(), operand.strides())
        })?;
        let matrices = empty(client, &[images.len(), groups, depth, places.len()])?;
        let strides = Unfolded {
            image: groups * depth * places.len(),
            group: depth * places.len(),
            row: places.len(),
            together: inputs,
        };
        shapes.part(images.start).unfold(
            client,
            (x, images.len(), places),
            (&matrices, strides),
        )?;
        multiply(client, (weights, &matrices), &out, finish)?;
    }
    Ok(())
}

/// Where each channel has its own window, unfolding would cost more than the sums. `bias` may be empty.
#[kernel]
fn convolve_depthwise<T: Number, A: Number>(
    x: &[T],
    weights: &Tensor<T>,
    bias: &[T],
    out: &mut [T],
    slides: [Slide; 3],
    channels: Channels,
) {
    let ((first, count), place, groups) = (channels.own(), ABSOLUTE_POS_X, weights.shape(0));
    if place >= channels.places {
        return;
    }
    let (mut sums, first_group) = ([A::ZERO; CHANNELS_AT_ONCE], first % groups);
    let next = |group: usize| if group + 1 == groups { 0 } else { group + 1 };
    each_tap(slides, place, true, |tap| {
        let mut group = first_group;
        for (nth, sum) in sums[..count].iter_mut().enumerate() {
            let value = tap.load(x, (first + nth) * channels.len, T::ZERO);
            *sum += value.cast::<A>() * weights[group * weights.shape(2) + tap.nth].cast::<A>();
            group = next(group);
        }
    });
    let mut group = first_group;
    for (nth, &sum) in sums[..count].iter().enumerate() {
        let shift = if bias.is_empty() {
            A::ZERO
        } else {
            bias[group].cast::<A>()
        };
        out[(first + nth) * channels.places + place] = (sum + shift).cast::<T>();
        group = next(group);
    }
}

/// The convolution of `x`, `[batch, channels, ..]`, by `weights`, `[outputs, channels / groups, ..]`, plus
/// a bias for each output. The result is `[batch, outputs, ..]`. As in every deep learning library, the
/// window is not flipped. Padding counts as zeros.
#[track_caller]
pub fn conv<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    weights: &impl AsTensor<T>,
    bias: Option<&dyn AsTensor<T>>,
    window: Window<D>,
    groups: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x, weights) = (CallSite::enter(), x.as_tensor(), weights.as_tensor());
    let shapes = Shapes::new(x.shape(), weights.shape(), &window, groups)?;
    let outputs = shapes.outputs;
    let bias = check_bias(client, bias, groups * outputs)?;
    let out = empty(client, &shapes.result())?;
    if out.is_empty() {
        return Ok(out);
    }
    let tensors = shapes.matrices(client, [&x, &weights, &out])?;
    let tensors @ [x, weights, _] = tensors.each_ref();
    let is_depthwise = (shapes.inputs, outputs) == (1, 1) && shapes.taps <= LONGEST_CHAIN;
    either(client, is_depthwise, |is_depthwise| {
        if is_depthwise {
            let (channels, grid) = Channels::new([x.shape(), out.shape()], shapes.taps);
            let (out, slides) = (&mut out.clone(), shapes.slides);
            convolve_depthwise::launch::<T, T::Wide>(
                client, grid, x, weights, &bias, out, slides, channels,
            )
        } else if bias.is_empty() {
            convolve(client, &shapes, tensors, &plain())
        } else {
            let function = device_fn!(|sum: T::Wide, bias: [T; 1]| (sum
                + bias[0].cast::<T::Wide>())
            .cast::<T>());
            let operands = [&reshape(&bias, &[groups, outputs, 1])? as &dyn AsTensor<T>];
            convolve(
                client,
                &shapes,
                tensors,
                &Finish::new(client, operands, function)?,
            )
        }
    })?;
    Ok(out)
}

/// As [`conv`], with `operands` and a `function` as in [`matmul_then`](crate::matmul_then) in place of a bias.
/// It always unfolds its input, so `conv` is faster where each channel has its own window.
#[track_caller]
#[allow(clippy::type_complexity)]
pub fn conv_then<T: Number, const D: usize, const N: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    weights: &impl AsTensor<T>,
    window: Window<D>,
    groups: usize,
    operands: [&dyn AsTensor<T>; N],
    function: DeviceFn<fn(T::Wide, [T; N]) -> T>,
) -> Result<TensorBuffer<T>> {
    let (_call, x, weights) = (CallSite::enter(), x.as_tensor(), weights.as_tensor());
    let shapes = Shapes::new(x.shape(), weights.shape(), &window, groups)?;
    let out = empty(client, &shapes.result())?;
    let tensors = shapes.matrices(client, [&x, &weights, &out])?;
    // What an operand repeats stays one element, so that it is cheap to copy.
    let as_matrices = |operand: &dyn AsTensor<T>| {
        let mut own = reshape(
            &broadcast(&*operand.as_tensor(), out.shape())?,
            tensors[2].shape(),
        )?;
        for axis in 0..4 {
            if own.strides()[axis] == 0 && !own.is_empty() {
                own = own.slice(axis, ..1)?;
            }
        }
        Ok(own)
    };
    let operands = operands
        .into_iter()
        .map(as_matrices)
        .collect::<Result<Vec<_>>>()?;
    if !out.is_empty() {
        let finish = Finish::new(
            client,
            std::array::from_fn(|nth| &operands[nth] as _),
            function,
        )?;
        convolve(client, &shapes, tensors.each_ref(), &finish)?;
    }
    Ok(out)
}

/// The gradient of a convolution by its input, which has this shape, plus `bias`.
fn spread<T: Number, const D: usize>(
    client: &Client,
    [gradient, weights]: [&TensorBuffer<T>; 2],
    bias: Option<&dyn AsTensor<T>>,
    shape: &[usize],
    (window, groups): (Window<D>, usize),
) -> Result<TensorBuffer<T>> {
    let shapes = Shapes::new(shape, weights.shape(), &window, groups)?;
    shapes.check_gradient(gradient)?;
    let Shapes {
        images,
        inputs,
        outputs,
        taps,
        places,
        ..
    } = shapes;
    let (bias, mut out) = (check_bias(client, bias, shape[1])?, empty(client, shape)?);
    if out.is_empty() {
        return Ok(out);
    }
    let gradient = reshape(
        &dense_as::<T, T>(client, gradient)?,
        &[images, groups, outputs, places],
    )?;
    let weights = reshape(
        &dense_as::<T, T>(client, weights)?,
        &[groups, outputs, inputs * taps],
    )?;
    let weights = crate::transpose(client, &weights, 1, 2)?;
    // A part has whole images, whole groups, or enough channels of one group to be worth reading its gradient for.
    let channels = (room(client) / (taps * places))
        .max(outputs.div_ceil(taps))
        .max(1);
    // Where even one channel is too much, its taps are taken a few at a time.
    let together = match channels {
        1 => (room(client) / places).max(FEWEST_TAPS).min(taps),
        _ => taps,
    };
    let carried = &mut client.empty(if together < taps { out.strides()[1] } else { 0 })?;
    let parts = || {
        runs(inputs, channels)
            .flat_map(|own| runs(taps, together).map(move |taps| (own.clone(), taps)))
    };
    for images in runs(images, (channels / shape[1]).max(1)) {
        for groups in runs(groups, (channels / inputs).max(1)) {
            for (own, own_taps) in parts() {
                let rows = own.start * taps + own_taps.start..(own.end - 1) * taps + own_taps.end;
                let left = weights.slice(0, groups.clone())?.slice(1, rows.clone())?;
                let right = gradient
                    .slice(0, images.clone())?
                    .slice(1, groups.clone())?;
                let matrices = empty(client, &[images.len(), groups.len(), rows.len(), places])?;
                multiply(
                    client,
                    (&left, &right),
                    &matrices,
                    &plain::<T::Wide, T::Wide>(),
                )?;
                let channels =
                    groups.start * inputs + own.start..(groups.end - 1) * inputs + own.end;
                shapes.part(images.start).fold(
                    client,
                    (&matrices, images.len()),
                    [channels, own_taps],
                    &bias,
                    (&mut out, carried),
                )?;
            }
        }
    }
    Ok(out)
}

/// The gradient of [`conv`] by its input, which has the shape `input_shape`, given that by its result.
#[track_caller]
pub fn conv_input_gradient<T: Number, const D: usize>(
    client: &Client,
    gradient: &impl AsTensor<T>,
    weights: &impl AsTensor<T>,
    input_shape: &[usize],
    window: Window<D>,
    groups: usize,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    spread(
        client,
        [&gradient.as_tensor(), &weights.as_tensor()],
        None,
        input_shape,
        (window, groups),
    )
}

/// The transposed convolution of `x`, `[batch, channels, ..]`, by `weights`, `[channels, outputs / groups, ..]`,
/// plus a bias for each output. The window's padding is cut from the result, and `output_padding`, which is
/// less than the stride, is added after each axis.
#[track_caller]
pub fn conv_transpose<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    weights: &impl AsTensor<T>,
    bias: Option<&dyn AsTensor<T>>,
    window: Window<D>,
    output_padding: [usize; D],
    groups: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x, weights) = (CallSite::enter(), x.as_tensor(), weights.as_tensor());
    let (lens, taps) = (
        spatial::<D>("the input", x.shape())?,
        spatial::<D>("a tensor of weights", weights.shape())?,
    );
    let size = |axis: usize| {
        let reach = taps[axis]
            .checked_sub(1)?
            .checked_mul(window.dilation[axis])?
            .checked_add(1)?;
        let whole = lens[axis]
            .checked_sub(1)?
            .checked_mul(window.stride[axis])?
            .checked_add(reach)?;
        let ([before, after], more) = (window.padding[axis], output_padding[axis]);
        let size = whole
            .checked_add(more)?
            .checked_sub(before)?
            .checked_sub(after);
        size.filter(|_| more < window.stride[axis] && x.shape()[1] == weights.shape()[0])
    };
    let leading = [Some(x.shape()[0]), weights.shape()[1].checked_mul(groups)];
    let Some(shape) = leading
        .into_iter()
        .chain((0..D).map(size))
        .collect::<Option<Vec<_>>>()
    else {
        return Err(Error::Invalid(format!(
            "`conv_transpose` cannot take {:?} and weights {:?} with {window:?} and {output_padding:?}: the weights' \
             first axis must be the channels, no spatial axis may be empty or cut to less than nothing, and the \
             output's padding must be less than the stride",
            x.shape(),
            weights.shape()
        )));
    };
    spread(client, [&x, &weights], bias, &shape, (window, groups))
}

/// The gradient of [`conv`] by its weights, which have the shape `weight_shape`, given that by its result.
#[track_caller]
pub fn conv_weight_gradient<T: Number, const D: usize>(
    client: &Client,
    x: &impl AsTensor<T>,
    gradient: &impl AsTensor<T>,
    weight_shape: &[usize],
    window: Window<D>,
    groups: usize,
) -> Result<TensorBuffer<T>> {
    let (_call, x, gradient) = (CallSite::enter(), x.as_tensor(), gradient.as_tensor());
    let shapes = Shapes::new(x.shape(), weight_shape, &window, groups)?;
    shapes.check_gradient(&gradient)?;
    let (
        Shapes {
            images,
            inputs,
            outputs,
            places,
            ..
        },
        depth,
    ) = (&shapes, shapes.depth());
    if weight_shape.contains(&0) || *images == 0 {
        let zero = TensorBuffer::new(client.zeros(1)?, &[], &[])?;
        return crate::to_dense(client, &broadcast(&zero, weight_shape)?);
    }
    let x = dense_as::<T, T>(client, &x)?;
    let gradient = reshape(
        &dense_as::<T, T>(client, &gradient)?,
        &[*images, groups, *outputs, *places],
    )?;
    let plus = device_fn!(|a: T::Wide, b: T::Wide| a + b);
    // As in a binary counter, sums of equally many parts are added, so that no chain of additions is long.
    let mut sums: Vec<TensorBuffer<T::Wide>> = Vec::new();
    for (nth, (images, places)) in shapes.parts(client).enumerate() {
        let columns = images.len() * places.len();
        let matrices = empty(client, &[groups, depth, columns])?;
        let strides = Unfolded {
            image: places.len(),
            group: depth * columns,
            row: columns,
            together: *inputs,
        };
        shapes.part(images.start).unfold(
            client,
            (&x, images.len(), places.clone()),
            (&matrices, strides),
        )?;
        let own = gradient
            .slice(0, images)?
            .slice(3, places)?
            .permute(&[1, 2, 0, 3])?;
        let own = reshape(
            &crate::to_dense(client, &own)?,
            &[groups, *outputs, columns],
        )?;
        let mut sum = empty(client, &[groups, depth, *outputs])?;
        multiply(
            client,
            (&matrices, &own.permute(&[0, 2, 1])?),
            &sum,
            &plain::<T::Wide, T::Wide>(),
        )?;
        for earlier in sums
            .drain(sums.len() - nth.trailing_ones() as usize..)
            .rev()
        {
            crate::map2_in_place(client, &mut sum, &earlier, plus)?;
        }
        if client.is_warming() {
            crate::map2_in_place(client, &mut empty(client, sum.shape())?, &sum, plus)?;
        }
        sums.push(sum);
    }
    let mut total = sums.pop().expect("there is a part");
    for earlier in sums.iter().rev() {
        crate::map2_in_place(client, &mut total, earlier, plus)?;
    }
    reshape(
        &rounded(client, &crate::transpose(client, &total, 1, 2)?)?,
        weight_shape,
    )
}
