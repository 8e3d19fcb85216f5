//! What the example programs share: model files, downloads and the terminal.

#![forbid(unsafe_code)]

#[cfg(feature = "command")]
pub mod command;
mod error;
#[cfg(feature = "command")]
pub mod hub;
mod safetensors;
mod stored;

use std::path::Path;

pub use error::{Error, Result};
pub use safetensors::Safetensors;
use serde_json::Value;
pub use stored::{Format, Stored};

/// The most of any size in a model, so that products of two fit.
const LARGEST: usize = 1 << 24;

/// A text file, without the byte order mark that an editor may have added.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|cause| Error::in_file(path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A JSON file.
pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_str(&read_text(path)?).map_err(|cause| Error::in_file(path, cause))
}

/// Refuses a configuration in which one of these fields has another value.
pub fn check_fixed(fields: &Value, fixed: &[(&str, Value)]) -> Result<()> {
    for (name, wanted) in fixed {
        if let Some(found) = fields.get(name).filter(|&found| found != wanted) {
            let message = format!("its `{name}` is {found}, and only {wanted} is supported");
            return Err(Error::new(message));
        }
    }
    Ok(())
}

/// Refuses a size that is 0, or beyond any real model's.
pub fn check_sizes(sizes: &[(&str, usize)]) -> Result<()> {
    match sizes.iter().find(|(_, size)| !(1..=LARGEST).contains(size)) {
        Some((name, size)) => Err(Error::new(format!(
            "its `{name}` is {size}, not from 1 to {LARGEST}"
        ))),
        None => Ok(()),
    }
}

/// Checks that a model knows these tokens, and has room for `others` beside them.
pub fn check_tokens(
    tokens: &[u32],
    others: usize,
    vocabulary: usize,
    positions: usize,
) -> Result<()> {
    if tokens.is_empty() {
        return Err(Error::new("the prompt has no tokens; give it some text"));
    }
    if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocabulary) {
        return Err(Error::new(format!(
            "the prompt has token {token}, but the model knows only {vocabulary}; use the model's own tokenizer"
        )));
    }
    if tokens.len().saturating_add(others) > positions {
        return Err(Error::new(format!(
            "a prompt of {} tokens and {others} more do not fit the model's {positions} positions; shorten \
             the prompt, or ask for fewer tokens",
            tokens.len()
        )));
    }
    Ok(())
}

/// Refuses logits that have this sum.
pub fn check_logits(sum: f32) -> Result<()> {
    let damaged =
        "the model's logits are not all finite, so its weights are damaged; download it again";
    sum.is_finite()
        .then_some(())
        .ok_or_else(|| Error::new(damaged))
}
