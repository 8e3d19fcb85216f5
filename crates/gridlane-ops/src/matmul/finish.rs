//! What is done to each sum of a product before it is stored.

use gridlane::prelude::*;
use gridlane::{AsTensor, Result};

use crate::Number;
use crate::view::{broadcast, common_shape, empty, with_axis};

/// A function and its `N` operands. A kernel has two buffers for those, so the first holds all but the last.
#[derive(Clone)]
pub(crate) struct Finish<S, O, const N: usize> {
    pub(super) operands: Vec<TensorBuffer<O>>,
    /// The elements from one operand in the first buffer to the next.
    pub(super) spacing: usize,
    pub(super) function: DeviceFn<fn(S, [O; N]) -> O>,
}

/// Only rounds the sums.
pub(crate) fn plain<S: Number, O: Number>() -> Finish<S, O, 0> {
    Finish {
        operands: Vec::new(),
        spacing: 0,
        function: device_fn!(|sum: S, _operands: [O; 0]| sum.cast::<O>()),
    }
}

impl<S, O: Number, const N: usize> Finish<S, O, N> {
    pub(crate) fn new(
        client: &Client,
        operands: [&dyn AsTensor<O>; N],
        function: DeviceFn<fn(S, [O; N]) -> O>,
    ) -> Result<Self> {
        let mut operands = Vec::from_iter(operands.map(|it| it.as_tensor().into_owned()));
        let mut spacing = 0;
        if N > 2 {
            let shape = common_shape(&Vec::from_iter(
                operands[..N - 1].iter().map(TensorBuffer::shape),
            ))?;
            let stack = empty(client, &[&[N - 1], &shape[..]].concat())?;
            for (nth, operand) in operands.drain(..N - 1).enumerate() {
                let operand = with_axis(&broadcast(&operand, &shape)?, 0)?;
                crate::copy(client, &operand, &mut stack.slice(0, nth..=nth)?)?;
            }
            spacing = stack.len() / (N - 1);
            operands.insert(
                0,
                TensorBuffer::new(stack.buffer().clone(), &shape, &stack.strides()[1..])?,
            );
        }
        Ok(Self {
            operands,
            spacing,
            function,
        })
    }

    /// The same with a view of each operand. That must keep what follows the operand in its buffer.
    pub(crate) fn viewed(
        &self,
        view: impl Fn(&TensorBuffer<O>) -> Result<TensorBuffer<O>>,
    ) -> Result<Self> {
        let operands = self.operands.iter().map(view).collect::<Result<_>>()?;
        Ok(Self { operands, ..*self })
    }
}
