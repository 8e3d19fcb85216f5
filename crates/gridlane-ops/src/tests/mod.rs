//! Every operation against plain Rust, on every device.
//!
//! Values are mostly small whole numbers, so that sums are exact in any order.

// The test whose size needs 64 bits is not run in a browser.
#![cfg_attr(target_family = "wasm", allow(arithmetic_overflow))]

mod accuracy;
mod attention;
mod elements;
mod failures;
mod images;
mod indexing;
mod layouts;
mod lines;
mod products;
mod random;
mod traffic;
mod transforms;
mod warming;
mod weights;

use std::fmt::Debug;

use gridlane::Result;
use gridlane::prelude::*;

use crate::Number;

#[derive(Clone, Copy, Debug)]
enum Layout {
    Dense,
    /// The first axis fastest, with a stride of 1.
    Turned,
    /// Gaps after every element and every axis, and before the first.
    Gapped,
}

const LAYOUTS: [Layout; 3] = [Layout::Dense, Layout::Turned, Layout::Gapped];

/// A dense tensor on the host.
#[derive(Clone, Debug)]
struct Host<T> {
    shape: Vec<usize>,
    data: Vec<T>,
}

/// The coordinates of each element of a dense tensor, in order.
fn coordinates(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut rest: usize| {
        let mut index = shape.to_vec();
        for size in index.iter_mut().rev() {
            (*size, rest) = (rest % *size, rest / *size);
        }
        index
    })
}

impl<T: Number> Host<T> {
    fn new(shape: &[usize], data: impl Into<Vec<T>>) -> Self {
        let (shape, data) = (shape.to_vec(), data.into());
        assert_eq!(shape.iter().product::<usize>(), data.len());
        Self { shape, data }
    }

    fn tabulate(shape: &[usize], mut element: impl FnMut(&[usize]) -> T) -> Self {
        Self::new(
            shape,
            Vec::from_iter(coordinates(shape).map(|index| element(&index))),
        )
    }

    /// Whole numbers from `-most` to `most`.
    fn random(shape: &[usize], most: i32, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let data = (0..shape.iter().product()).map(|_| T::from_i32(rng.i32(-most..=most)));
        Self::new(shape, data.collect::<Vec<T>>())
    }

    fn offset(&self, index: &[usize]) -> usize {
        let own = index[index.len() - self.shape.len()..]
            .iter()
            .zip(&self.shape);
        own.fold(0, |offset, (at, size)| offset * size + at % size)
    }

    /// The element that broadcasts to this index of a larger tensor.
    fn at(&self, index: &[usize]) -> T {
        self.data[self.offset(index)]
    }

    fn at_mut(&mut self, index: &[usize]) -> &mut T {
        let offset = self.offset(index);
        &mut self.data[offset]
    }

    /// The gaps hold a value that would show in any result that read it.
    fn upload(&self, client: &Client, layout: Layout) -> Result<TensorBuffer<T>> {
        let mut axes: Vec<usize> = (0..self.shape.len()).rev().collect();
        let gap = usize::from(matches!(layout, Layout::Gapped));
        if let Layout::Turned = layout {
            axes.reverse();
        }
        let (mut strides, mut span) = (vec![0; axes.len()], 1 + gap);
        for axis in axes {
            strides[axis] = span;
            span = span * self.shape[axis] + gap;
        }
        let mut spread = vec![T::MAX; gap + span];
        for (index, &value) in coordinates(&self.shape).zip(&self.data) {
            let terms = index.iter().zip(&strides).map(|(at, stride)| at * stride);
            spread[gap + terms.sum::<usize>()] = value;
        }
        TensorBuffer::new(client.create(spread)?.slice(gap..)?, &self.shape, &strides)
    }

    /// Replaces each line along an axis by what `function` makes of it, which has `len` elements.
    fn along<O: Number>(
        &self,
        axis: usize,
        len: usize,
        function: impl Fn(&[T]) -> Vec<O>,
    ) -> Host<O> {
        let outer: usize = self.shape[..axis].iter().product();
        let (size, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product());
        let mut data = vec![O::ZERO; outer * len * inner];
        for (before, after) in
            (0..outer).flat_map(|before| (0..inner).map(move |after| (before, after)))
        {
            let line: Vec<T> = (0..size)
                .map(|at| self.data[(before * size + at) * inner + after])
                .collect();
            for (at, value) in function(&line).into_iter().enumerate() {
                data[(before * len + at) * inner + after] = value;
            }
        }
        Host::new(
            &[&self.shape[..axis], &[len], &self.shape[axis + 1..]].concat(),
            data,
        )
    }

    fn mapped<O: Number>(&self, axis: usize, function: impl Fn(&[T]) -> Vec<O>) -> Host<O> {
        self.along(axis, self.shape[axis], function)
    }

    fn reduced<O: Number>(&self, axis: usize, function: impl Fn(&[T]) -> O) -> Host<O> {
        let mut result = self.along(axis, 1, |line| vec![function(line)]);
        result.shape.remove(axis);
        result
    }

    /// Each element must be within `tolerance` times the larger of 1 and its size, or NaN like ours.
    #[track_caller]
    fn check_within(
        &self,
        client: &Client,
        got: &TensorBuffer<T>,
        tolerance: f64,
        case: impl Debug,
    ) -> Result<()> {
        assert_eq!(got.shape(), self.shape, "{case:?}");
        for (nth, (got, wanted)) in client
            .read_tensor(got)?
            .into_iter()
            .zip(&self.data)
            .enumerate()
        {
            let (got, wanted) = (got.to_f64(), wanted.to_f64());
            let close = (got - wanted).abs() <= tolerance * wanted.abs().clamp(1.0, f64::MAX);
            assert!(
                got == wanted || close || (got.is_nan() && wanted.is_nan()),
                "{case:?}: element {nth} is {got}, not {wanted}"
            );
        }
        Ok(())
    }

    #[track_caller]
    fn check(&self, client: &Client, got: &TensorBuffer<T>, case: impl Debug) -> Result<()> {
        self.check_within(client, got, 0.0, case)
    }
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(
        message.contains(cause),
        "`{message}` does not say `{cause}`"
    );
}

#[cfg(feature = "wgpu")]
#[test]
fn the_list_of_refusals_names_real_tests() {
    gridlane_conformance::wgpu::assert_refusable_tests_exist(true);
}
