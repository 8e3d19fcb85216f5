//! The tiny model in both formats.

use std::collections::BTreeMap;

use gguf_rs_lib::builder::GGUFBuilder;
use gguf_rs_lib::format::metadata::{MetadataArray, MetadataValue};
use gguf_rs_lib::format::types::GGUFTensorType;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::TempDir;

use crate::reference::{
    BASE, EPSILON, GROUPS, HEAD, HEADS, INNER, LAYERS, Tiny, VOCABULARY, WIDTH,
};

pub const TOKENS: [&str; VOCABULARY] = [
    "<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "c", "ab", "bc", "▁a",
];
const TEMPLATE: &str = "{{ bos_token }}{% for message in messages %}\n{{ message.content.strip() + eos_token }}{% endfor %}";

fn bytes(data: &[f32]) -> Vec<u8> {
    data.iter().flat_map(|x| x.to_le_bytes()).collect()
}

pub fn text(text: &str) -> MetadataValue {
    MetadataValue::String(text.into())
}

pub fn list(values: impl IntoIterator<Item = MetadataValue>) -> MetadataValue {
    let values = Vec::from_iter(values);
    MetadataValue::Array(
        MetadataArray::new(values[0].value_type(), values)
            .unwrap()
            .into(),
    )
}

/// With some fields changed.
pub fn gguf(tiny: &Tiny, changes: &[(&str, MetadataValue)]) -> Vec<u8> {
    let whole = |size: usize| MetadataValue::U32(size as u32);
    let fields = [
        ("general.architecture", text("llama")),
        ("llama.context_length", whole(300)),
        ("llama.embedding_length", whole(WIDTH)),
        ("llama.feed_forward_length", whole(INNER)),
        ("llama.block_count", whole(LAYERS)),
        ("llama.attention.head_count", whole(HEADS)),
        ("llama.attention.head_count_kv", whole(GROUPS)),
        ("llama.attention.key_length", whole(HEAD)),
        (
            "llama.attention.layer_norm_rms_epsilon",
            MetadataValue::F32(EPSILON as f32),
        ),
        ("llama.rope.freq_base", MetadataValue::F32(BASE as f32)),
        ("tokenizer.chat_template", text(TEMPLATE)),
        ("tokenizer.ggml.model", text("llama")),
        ("tokenizer.ggml.tokens", list(TOKENS.map(text))),
        // `bc` merges before `▁a`, and that before `ab`.
        (
            "tokenizer.ggml.scores",
            list([0, 0, 0, 0, 0, 9, 9, 9, 9, 3, 1, 2].map(|rank| MetadataValue::F32(-rank as f32))),
        ),
        (
            "tokenizer.ggml.token_type",
            list([2, 3, 3, 6, 6, 1, 1, 1, 1, 1, 1, 1].map(MetadataValue::I32)),
        ),
        ("tokenizer.ggml.bos_token_id", whole(1)),
        ("tokenizer.ggml.eos_token_id", whole(2)),
    ];
    let add = |file: GGUFBuilder, (key, value): &(&str, MetadataValue)| {
        file.add_metadata(*key, value.clone())
    };
    let mut file = fields.iter().chain(changes).fold(GGUFBuilder::new(), add);
    for (name, (shape, data)) in &tiny.tensors {
        let source = |row: usize| row / HEAD * HEAD + row % 2 * HEAD / 2 + row % HEAD / 2;
        let data = match name.ends_with("_q") || name.ends_with("_k") {
            true => (0..data.len())
                .map(|at| data[source(at / WIDTH) * WIDTH + at % WIDTH])
                .collect(),
            false => data.clone(),
        };
        let shape = shape.iter().rev().map(|&size| size as u64).collect();
        file = file
            .add_tensor(
                format!("{name}.weight"),
                shape,
                GGUFTensorType::F32,
                bytes(&data),
            )
            .unwrap();
    }
    file.build_to_bytes().unwrap().0
}

fn transformers_name(name: &str) -> String {
    let parts = [
        ("token_embd", "model.embed_tokens"),
        ("output_norm", "model.norm"),
        ("attn_norm", "input_layernorm"),
        ("attn_output", "self_attn.o_proj"),
        ("attn_q", "self_attn.q_proj"),
        ("attn_k", "self_attn.k_proj"),
        ("attn_v", "self_attn.v_proj"),
        ("ffn_norm", "post_attention_layernorm"),
        ("ffn_gate", "mlp.gate_proj"),
        ("ffn_up", "mlp.up_proj"),
        ("ffn_down", "mlp.down_proj"),
        ("output", "lm_head"),
        ("blk", "model.layers"),
    ];
    parts
        .iter()
        .fold(format!("{name}.weight"), |name, (from, to)| {
            name.replace(from, to)
        })
}

/// The files of `transformers`, with the weights in two shards, and `tiny.gguf`.
pub fn folder(tiny: &Tiny) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let config = json!({
        "model_type": "llama", "vocab_size": VOCABULARY, "max_position_embeddings": 300, "hidden_size": WIDTH,
        "intermediate_size": INNER, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS,
        "num_key_value_heads": GROUPS, "head_dim": HEAD, "rms_norm_eps": EPSILON, "rope_theta": BASE,
    });
    write(
        "config.json",
        format!("\u{feff}{config:#}")
            .replace('\n', "\r\n")
            .as_bytes(),
    );
    let vocabulary: BTreeMap<_, u32> = TOKENS.into_iter().zip(0..).collect();
    write(
        "tokenizer.json",
        json!({"model": {"type": "BPE", "vocab": vocabulary, "merges": []}})
            .to_string()
            .as_bytes(),
    );
    let mut map = BTreeMap::new();
    for (nth, shard) in ["one.safetensors", "two.safetensors"]
        .into_iter()
        .enumerate()
    {
        let own = Vec::from_iter(
            tiny.tensors
                .iter()
                .skip(nth)
                .step_by(2)
                .map(|(name, (shape, data))| (transformers_name(name), shape, bytes(data))),
        );
        let views = own.iter().map(|(name, shape, data)| {
            (
                name,
                TensorView::new(Dtype::F32, shape.to_vec(), data).unwrap(),
            )
        });
        write(shard, &safetensors::serialize(views, None).unwrap());
        map.extend(own.into_iter().map(|(name, ..)| (name, shard)));
    }
    write(
        "model.safetensors.index.json",
        json!({"weight_map": map}).to_string().as_bytes(),
    );
    write("tiny.gguf", &gguf(tiny, &[]));
    folder
}
