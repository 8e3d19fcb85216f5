//! all-MiniLM-L6-v2, a BERT encoder that gives a sentence's embedding.

use std::path::Path;

use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig};
use burn::prelude::*;
use burn::store::{ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore, SafetensorsStoreError};

/// Its name on the Hugging Face hub.
pub const NAME: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The most tokens that it was made to read.
pub const MOST_TOKENS: usize = 256;
/// The numbers in an embedding.
pub const WIDTH: usize = 384;
const EPSILON: f64 = 1e-12;

/// From the names in its file to those of Burn's modules.
const RENAMES: [(&str, &str); 8] = [
    (r"^embeddings\.LayerNorm", "norm"),
    (r"^embeddings\.(\w+)_embeddings", "$1"),
    (r"\.layer\.", ".layers."),
    (r"attention\.self", "mha"),
    (r"attention\.output\.dense", "mha.output"),
    (r"attention\.output\.LayerNorm", "norm_1"),
    (r"intermediate\.dense", "pwff.linear_inner"),
    (r"output\.LayerNorm", "norm_2"),
];

/// The model.
#[derive(Module, Debug)]
pub struct MiniLm {
    word: Embedding,
    position: Embedding,
    token_type: Embedding,
    norm: LayerNorm,
    encoder: TransformerEncoder,
}

/// An encoder of its shape, with random weights.
pub fn encoder(device: &Device) -> TransformerEncoder {
    (TransformerEncoderConfig::new(WIDTH, 4 * WIDTH, 12, 6)
        .with_dropout(0.0)
        .with_layer_norm_eps(EPSILON))
    .init(device)
}

impl MiniLm {
    /// Reads its `model.safetensors`.
    pub fn load(file: &Path, device: &Device) -> Result<Self, SafetensorsStoreError> {
        let table = |rows| EmbeddingConfig::new(rows, WIDTH).init(device);
        let mut model = Self {
            word: table(30_522),
            position: table(512),
            token_type: table(2),
            norm: LayerNormConfig::new(WIDTH)
                .with_epsilon(EPSILON)
                .init(device),
            encoder: encoder(device),
        };
        let store = SafetensorsStore::from_file(file).with_from_adapter(PyTorchToBurnAdapter);
        let store = (RENAMES.into_iter()).fold(store, |store, (from, to)| {
            store.with_key_remapping(from, to)
        });
        model.load_from(&mut store.with_key_remapping(r"output\.dense", "pwff.linear_outer"))?;
        Ok(model)
    }

    /// Each token's state, for `[sentences, tokens]`. `is_padding` marks the tokens after a sentence's end.
    pub fn forward(&self, ids: Tensor<2, Int>, is_padding: Tensor<2, Bool>) -> Tensor<3> {
        let (tokens, device) = (ids.dims()[1], ids.device());
        let places = self
            .position
            .forward(Tensor::arange(0..tokens as i64, &device).unsqueeze());
        let kind = self.token_type.forward(Tensor::zeros([1, 1], &device));
        let x = self.norm.forward(self.word.forward(ids) + kind + places);
        self.encoder
            .forward(TransformerEncoderInput::new(x).mask_pad(is_padding))
    }

    /// Each sentence's embedding: the mean of its tokens' states, scaled to a length of 1.
    pub fn embed(&self, ids: Tensor<2, Int>, is_padding: Tensor<2, Bool>) -> Tensor<2> {
        let states = self.forward(ids, is_padding.clone());
        let sums: Tensor<2> = (states * is_padding.bool_not().float().unsqueeze_dim(2))
            .sum_dim(1)
            .squeeze_dim(1);
        sums.clone() / sums.square().sum_dim(1).sqrt()
    }
}
