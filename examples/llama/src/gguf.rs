//! A model in a GGUF file.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use examples_common::{Format, Stored};
use gguf_rs_lib::error::GGUFError;
use gguf_rs_lib::format::metadata::{Metadata, MetadataValue};
use gguf_rs_lib::format::types::GGUFTensorType;
use gguf_rs_lib::reader::GGUFFileReader;
use gridlane_ops::{Pairing, Quantisation};

use crate::checkpoint::{Name, Tensors};
use crate::{Checkpoint, Config, Error, Result, Text, vocabulary};

struct Gguf {
    path: PathBuf,
    reader: GGUFFileReader<BufReader<File>>,
}

/// A file's metadata. Errors speak of the file as "it".
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Metadata);

impl<'a> Fields<'a> {
    pub(crate) fn optional<T>(
        self,
        key: &str,
        read: impl Fn(&'a MetadataValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let wrong = || Error::new(format!("its `{key}` has the wrong type"));
        self.0
            .get(key)
            .map(|value| read(value).ok_or_else(wrong))
            .transpose()
    }

    pub(crate) fn needed<T>(
        self,
        key: &str,
        read: impl Fn(&'a MetadataValue) -> Option<T>,
    ) -> Result<T> {
        self.optional(key, read)?
            .ok_or_else(|| Error::new(format!("it has no `{key}`")))
    }

    pub(crate) fn list<T>(
        self,
        key: &str,
        read: impl Fn(&'a MetadataValue) -> Option<T>,
    ) -> Result<Vec<T>> {
        self.needed(key, |value| match value {
            MetadataValue::Array(array) => array.values.iter().map(&read).collect(),
            _ => None,
        })
    }

    /// Refuses any value but this one.
    fn check_fixed(self, key: &str, wanted: &str) -> Result<()> {
        match self.optional(key, MetadataValue::as_str)? {
            Some(found) if found != wanted => Err(Error::new(format!(
                "its `{key}` is `{found}`, and only `{wanted}` is supported"
            ))),
            _ => Ok(()),
        }
    }
}

pub(crate) fn whole<T: TryFrom<u64>>(value: &MetadataValue) -> Option<T> {
    value
        .as_u64()
        .or_else(|| value.as_i64()?.try_into().ok())?
        .try_into()
        .ok()
}

fn cause(error: GGUFError) -> String {
    match error {
        GGUFError::UnexpectedEof => "it is cut off; download it again".into(),
        GGUFError::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            cause(GGUFError::UnexpectedEof)
        }
        other => format!("it is not a whole GGUF file of version 3: {other}"),
    }
}

fn config(fields: Fields<'_>, vocabulary: usize) -> Result<Config> {
    fields.check_fixed("general.architecture", "llama")?;
    let size = |key: &str| fields.needed(&format!("llama.{key}"), whole::<usize>);
    let size_or =
        |key: &str, usual: usize| Ok::<_, Error>(fields.optional(key, whole)?.unwrap_or(usual));
    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let head_width = size_or("llama.attention.key_length", width / heads.max(1))?;
    let fixed = [
        ("llama.attention.value_length", head_width),
        ("llama.rope.dimension_count", head_width),
        ("llama.expert_count", 0),
    ];
    if let parts @ 2.. = size_or("split.count", 1)? {
        return Err(Error::new(format!(
            "it is one of {parts} parts; merge them with `llama-gguf-split`"
        )));
    }
    for (key, wanted) in fixed {
        let found = size_or(key, wanted)?;
        if found != wanted {
            return Err(Error::new(format!(
                "its `{key}` is {found}, and only {wanted} is supported"
            )));
        }
    }
    let mut config = Config {
        vocabulary,
        positions: size("context_length")?,
        width,
        inner_width: size("feed_forward_length")?,
        layers: size("block_count")?,
        heads,
        groups: size_or("llama.attention.head_count_kv", heads)?,
        head_width,
        epsilon: fields.needed(
            "llama.attention.layer_norm_rms_epsilon",
            MetadataValue::as_f64,
        )?,
        rotary_base: fields
            .optional("llama.rope.freq_base", MetadataValue::as_f64)?
            .unwrap_or(1e4),
        rotary_divisors: Vec::new(),
        pairing: Pairing::Neighbours,
    };
    config.check()?;
    config.rotary_divisors = vec![rotary_factor(fields)?; head_width / 2];
    Ok(config)
}

/// What linear scaling divides positions by. A factor with no type is linear, and one of 0 is none.
fn rotary_factor(fields: Fields<'_>) -> Result<f64> {
    let kind = "llama.rope.scaling.type";
    if fields.optional(kind, MetadataValue::as_str)? == Some("none") {
        return Ok(1.0);
    }
    fields.check_fixed(kind, "linear")?;
    let [factor, older] = ["llama.rope.scaling.factor", "llama.rope.scale_linear"]
        .map(|key| fields.optional(key, MetadataValue::as_f64));
    Ok(factor?
        .or(older?)
        .filter(|&factor| factor != 0.0)
        .unwrap_or(1.0))
}

pub(crate) fn open(path: &Path) -> Result<(Checkpoint, Text)> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    let reader = GGUFFileReader::new(BufReader::new(file))
        .map_err(|error| Error::in_file(path, cause(error)))?;
    let (fields, unusable) = (Fields(reader.metadata()), |cause| {
        Error::in_file(path, cause)
    });
    let tokens = fields
        .list("tokenizer.ggml.tokens", MetadataValue::as_str)
        .map_err(unusable)?;
    let mut config = config(fields, tokens.len()).map_err(unusable)?;
    let text = vocabulary::read(fields, &tokens).map_err(unusable)?;
    if let Some(bias) = reader
        .tensor_names()
        .into_iter()
        .find(|name| name.ends_with(".bias"))
    {
        return Err(Error::in_file(
            path,
            format!("it has a tensor `{bias}`, and biases are not supported"),
        ));
    }

    let (mut tensors, divisors) = (
        Gguf {
            path: path.into(),
            reader,
        },
        Name::new("rope_freqs", ""),
    );
    if tensors.has(&divisors) {
        let divisors = tensors
            .read(&divisors, &[config.head_width / 2])?
            .floats()?;
        for (factor, divisor) in config.rotary_divisors.iter_mut().zip(divisors) {
            *factor *= f64::from(divisor);
        }
    }
    Ok((
        Checkpoint {
            config,
            tensors: Box::new(tensors),
        },
        text,
    ))
}

impl Tensors for Gguf {
    fn data_len(&self) -> u64 {
        self.reader
            .tensor_infos()
            .iter()
            .map(|info| info.expected_data_size())
            .sum()
    }

    fn has(&self, name: &Name) -> bool {
        self.reader.get_tensor_info(&name.gguf).is_some()
    }

    fn read(&mut self, name: &Name, shape: &[usize]) -> Result<Stored> {
        let name = &name.gguf;
        let refuse = |why: String| Error::in_file(&self.path, format!("its tensor `{name}` {why}"));
        let info = self
            .reader
            .get_tensor_info(name)
            .ok_or_else(|| refuse("is missing".into()))?;
        // The format lists the fastest axis first.
        let found = Vec::from_iter(info.shape().dims().iter().rev().map(|&size| size as usize));
        if found != shape {
            return Err(refuse(format!(
                "has shape {found:?}, but the model's sizes call for {shape:?}"
            )));
        }
        let format = match info.tensor_type() {
            GGUFTensorType::F32 => Format::F32,
            GGUFTensorType::F16 => Format::F16,
            GGUFTensorType::BF16 => Format::BF16,
            GGUFTensorType::Q8_0 => Format::Quantised(Quantisation::Q8_0),
            GGUFTensorType::Q4_0 => Format::Quantised(Quantisation::Q4_0),
            GGUFTensorType::Q4_K => Format::Quantised(Quantisation::Q4_K),
            GGUFTensorType::Q6_K => Format::Quantised(Quantisation::Q6_K),
            other => {
                return Err(refuse(format!(
                    "is {other:?}, not F32, F16, BF16, Q8_0, Q4_0, Q4_K or Q6_K"
                )));
            }
        };
        let data = self
            .reader
            .load_tensor_data(name)
            .map_err(|error| Error::in_file(&self.path, cause(error)))?;
        let bytes = data
            .ok_or_else(|| refuse("has no data".into()))?
            .as_slice()
            .to_vec();
        Ok(Stored { format, bytes })
    }
}
