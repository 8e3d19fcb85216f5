//! A model as the `transformers` library saves it: JSON files, and one or more of safetensors.

use std::collections::BTreeSet;
use std::f64::consts::TAU;

use examples_common::command::read_tokenizer;
use examples_common::hub::Location;
use examples_common::{Safetensors, Stored, check_fixed, read_json, read_text};
use gridlane_ops::Pairing;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::checkpoint::{Name, Tensors};
use crate::{Checkpoint, Config, Error, Result, Text};

#[derive(Deserialize)]
struct Fields {
    vocab_size: usize,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f64,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rotary>,
    rope_parameters: Option<Rotary>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rotary {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Rotary {
    fn divisor(&self, angle: f64) -> Result<f64> {
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Ok(1.0),
            Some("linear") => Ok(self.factor),
            // Pairs that turn seldom within the trained length are slowed, and those that turn often are not.
            Some("llama3") => {
                let turns = self.original_max_position_embeddings * angle / TAU;
                let often =
                    (turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor);
                let often = often.clamp(0.0, 1.0);
                Ok(((1.0 - often) / self.factor + often).recip())
            }
            Some(other) => Err(Error::new(format!(
                "its rotary scaling is `{other}`, not `linear` or `llama3`"
            ))),
        }
    }
}

fn config(fields: &Value) -> Result<Config> {
    let fixed = [
        ("model_type", json!("llama")),
        ("hidden_act", json!("silu")),
        ("attention_bias", json!(false)),
        ("mlp_bias", json!(false)),
    ];
    check_fixed(fields, &fixed)?;
    let fields = Fields::deserialize(fields).map_err(Error::new)?;
    let (rotary, heads) = (
        fields
            .rope_parameters
            .or(fields.rope_scaling)
            .unwrap_or_default(),
        fields.num_attention_heads,
    );
    let mut config = Config {
        vocabulary: fields.vocab_size,
        positions: fields.max_position_embeddings,
        width: fields.hidden_size,
        inner_width: fields.intermediate_size,
        layers: fields.num_hidden_layers,
        heads,
        groups: fields.num_key_value_heads.unwrap_or(heads),
        head_width: fields.head_dim.unwrap_or(fields.hidden_size / heads.max(1)),
        epsilon: fields.rms_norm_eps,
        rotary_base: rotary.rope_theta.or(fields.rope_theta).unwrap_or(1e4),
        rotary_divisors: Vec::new(),
        pairing: Pairing::Halves,
    };
    config.check()?;
    config.rotary_divisors = config
        .angles()
        .into_iter()
        .map(|angle| rotary.divisor(angle))
        .collect::<Result<_>>()?;
    Ok(config)
}

/// A field that is one token or a list of them.
fn ids(field: &Value) -> Vec<u32> {
    let all = field
        .as_array()
        .map_or(std::slice::from_ref(field), Vec::as_slice);
    all.iter()
        .filter_map(|id| id.as_u64()?.try_into().ok())
        .collect()
}

fn text(model: &Location, config: &Value) -> Result<Text> {
    let tokenizer = read_tokenizer(&model.file("tokenizer.json")?)?;
    let settings = model
        .optional_file("tokenizer_config.json")?
        .map(|path| read_json(&path));
    let settings = settings.transpose()?.unwrap_or_default();
    let template = match settings["chat_template"].as_str() {
        Some(template) => Some(template.to_owned()),
        None => model
            .optional_file("chat_template.jinja")?
            .map(|path| read_text(&path))
            .transpose()?,
    };
    let end = &settings["eos_token"];
    let end = end
        .as_str()
        .or(end["content"].as_str())
        .and_then(|end| tokenizer.token_to_id(end));
    let ends = end
        .into_iter()
        .chain(ids(&config["eos_token_id"]))
        .collect();
    // Where a text needs a start, the tokenizer adds it.
    Ok(Text {
        tokenizer,
        template,
        start: ids(&config["bos_token_id"]).pop(),
        adds_start: false,
        ends,
    })
}

fn shards(model: &Location) -> Result<Vec<Safetensors>> {
    let whole = "model.safetensors";
    let index = match model.optional_file(whole)? {
        Some(_) => None,
        None => model.optional_file("model.safetensors.index.json")?,
    };
    let Some(path) = index else {
        return Ok(vec![Safetensors::open(&model.file(whole)?)?]);
    };
    let index = read_json(&path)?;
    let is_plain = |name: &&str| name.ends_with(".safetensors") && !name.contains(['/', '\\', ':']);
    let names = index["weight_map"]
        .as_object()
        .filter(|map| !map.is_empty());
    let names: Option<BTreeSet<_>> = names.and_then(|map| {
        map.values()
            .map(|it| it.as_str().filter(is_plain))
            .collect()
    });
    let names = names.ok_or_else(|| {
        Error::in_file(
            &path,
            "its `weight_map` does not name safetensors files beside it",
        )
    })?;
    names
        .into_iter()
        .map(|name| Safetensors::open(&model.file(name)?))
        .collect()
}

pub(crate) fn open(model: &Location) -> Result<(Checkpoint, Text)> {
    let path = model.file("config.json")?;
    let fields = read_json(&path)?;
    let config = config(&fields).map_err(|cause| Error::in_file(&path, cause))?;
    let (text, shards) = (text(model, &fields)?, shards(model)?);
    if fields["tie_word_embeddings"] == false
        && !shards.iter().any(|file| file.has("lm_head.weight"))
    {
        return Err(shards[0].refusal("its tensor `lm_head.weight` is missing"));
    }
    Ok((
        Checkpoint {
            config,
            tensors: Box::new(shards),
        },
        text,
    ))
}

impl Tensors for Vec<Safetensors> {
    fn data_len(&self) -> u64 {
        self.iter().map(Safetensors::data_len).sum()
    }

    fn has(&self, name: &Name) -> bool {
        self.iter().any(|file| file.has(&name.transformers))
    }

    fn read(&mut self, name: &Name, shape: &[usize]) -> Result<Stored> {
        let file = self.iter().find(|file| file.has(&name.transformers));
        file.unwrap_or(&self[0])
            .read(&name.transformers, shape, 0..shape[0])
    }
}
