//! Puts operations of our own choice in `burn-fusion`'s queue.

use std::fmt;

use burn_backend::{DType, ExecutionError, Shape, StreamId, TensorMetadata};
use burn_fusion::stream::Operation;
use burn_fusion::{NoOp, get_client};
use burn_ir::{HandleContainer, InitOperationIr, OperationIr, OperationOutput, TensorIr};

use super::FusedTensor;
use crate::fusion::Runtime;
use crate::{Gridlane, Tensor};

/// What runs if an operation is in no fused group.
struct Alone<F>(F);

impl<F> fmt::Debug for Alone<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Alone")
    }
}

impl<F: Fn(&mut HandleContainer<Tensor>) + Send + Sync> Operation<Runtime> for Alone<F> {
    fn execute(&self, handles: &mut HandleContainer<Tensor>) -> Result<(), ExecutionError> {
        self.0(handles);
        Ok(())
    }
}

/// Queues the operation that `describe` makes of the inputs and the results. All results have one shape.
pub(super) fn queue<const N: usize, const M: usize>(
    (inputs, optional): ([FusedTensor; N], Option<FusedTensor>),
    (shape, dtypes): (Shape, [DType; M]),
    describe: impl FnOnce([TensorIr; N], Option<TensorIr>, [TensorIr; M]) -> OperationIr,
    work: impl Fn([Tensor; N], Option<Tensor>) -> [Tensor; M] + Send + Sync + 'static,
) -> [FusedTensor; M] {
    let client = inputs[0].0.client.clone();
    let (inputs, optional) = (
        inputs.map(|x| x.0.into_ir()),
        optional.map(|x| x.0.into_ir()),
    );
    let results =
        dtypes.map(|dtype| TensorIr::uninit(client.create_empty_handle(), shape.clone(), dtype));
    let ids = results.each_ref().map(|result| result.id);
    let operation = describe(inputs.clone(), optional.clone(), results);
    let alone = Alone(move |handles: &mut HandleContainer<Tensor>| {
        let mut take = |x: &TensorIr| handles.get_handle(&x.id, &x.status);
        let results = work(
            inputs.each_ref().map(&mut take),
            optional.as_ref().map(take),
        );
        for (id, result) in ids.into_iter().zip(results) {
            handles.register_handle(id, result);
        }
    });
    client
        .register(StreamId::current(), operation, alone)
        .outputs()
        .map(FusedTensor)
}

/// As [`queue`], for one result that is like the first input.
pub(super) fn queue_like<const N: usize>(
    inputs: [FusedTensor; N],
    describe: impl FnOnce([TensorIr; N], TensorIr) -> OperationIr,
    work: impl Fn([Tensor; N]) -> Tensor + Send + Sync + 'static,
) -> FusedTensor {
    let like = (inputs[0].shape(), [inputs[0].dtype()]);
    let [result] = queue(
        (inputs, None),
        like,
        |inputs, _, [out]| describe(inputs, out),
        move |inputs, _| [work(inputs)],
    );
    result
}

impl FusedTensor {
    /// The tensor, once all that it waits for has been queued on the device.
    pub(crate) fn resolved(self) -> Tensor {
        self.0
            .client
            .clone()
            .resolve_tensor_float::<Gridlane>(self.0)
    }
}

impl Tensor {
    /// Undoes [`FusedTensor::resolved`].
    pub(crate) fn fused(self) -> FusedTensor {
        let client = get_client::<Gridlane>(&self.device);
        let made = InitOperationIr::create(self.shape(), self.dtype, || {
            client.register_tensor_handle(self)
        });
        FusedTensor(
            client
                .register(
                    StreamId::current(),
                    OperationIr::Init(made),
                    NoOp::<Gridlane>::new(),
                )
                .output(),
        )
    }
}
