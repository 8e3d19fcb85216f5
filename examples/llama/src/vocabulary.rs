//! The tokenizer that a GGUF file describes, in the terms of the `tokenizers` crate.

use std::collections::HashMap;

use examples_common::command::parse_tokenizer;
use gguf_rs_lib::format::metadata::MetadataValue;
use serde_json::{Value, json};

use crate::gguf::{Fields, whole};
use crate::{Error, Result, Text};

/// The kinds of token that are matched whole, before any splitting.
const UNKNOWN: u32 = 2;
const CONTROL: u32 = 3;
const USER_DEFINED: u32 = 4;
/// How Llama 3 splits a text into words.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

fn key(name: &str) -> String {
    format!("tokenizer.ggml.{name}")
}

/// Pairs of bytes, merged in a listed order. It also says whether a text usually starts with a token for that.
fn byte_pairs(fields: Fields<'_>) -> Result<(Value, bool)> {
    let bytes = |use_regex: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex});
    let split = json!({"type": "Split", "pattern": {"Regex": LLAMA_3_WORDS}, "behavior": "Isolated", "invert": false});
    let (steps, is_llama_3) = match fields.optional(&key("pre"), MetadataValue::as_str)? {
        None | Some("default" | "gpt-2") => (json!([bytes(true)]), false),
        Some("smollm") => (
            json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
            false,
        ),
        Some("llama-bpe" | "llama3" | "llama-v3") => (json!([split, bytes(false)]), true),
        Some(other) => {
            let message =
                format!("its pre-tokenizer is `{other}`, not `gpt-2`, `smollm` or `llama-bpe`");
            return Err(Error::new(message));
        }
    };
    let merges = fields.list(&key("merges"), |merge| merge.as_str()?.split_once(' '))?;
    let parts = json!({
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": bytes(true),
        "model": {"type": "BPE", "merges": merges, "ignore_merges": is_llama_3},
    });
    Ok((parts, is_llama_3))
}

/// SentencePiece merges whichever two pieces make the token with the best score.
fn sentence_pieces(
    fields: Fields<'_>,
    ids: &HashMap<&str, usize>,
    tokens: &[&str],
) -> Result<(Value, bool)> {
    let mut scored = Vec::from_iter(
        tokens
            .iter()
            .zip(fields.list(&key("scores"), MetadataValue::as_f64)?),
    );
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    let halves = scored.iter().flat_map(|(token, _)| {
        token
            .char_indices()
            .skip(1)
            .map(|(at, _)| token.split_at(at))
    });
    let merges = Vec::from_iter(
        halves.filter(|(first, second)| ids.contains_key(first) && ids.contains_key(second)),
    );
    let replace = |from: &str, to: &str| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let spaces = usize::from(
        fields
            .optional(&key("add_space_prefix"), MetadataValue::as_bool)?
            .unwrap_or(true),
    );
    let strip = json!({"type": "Strip", "content": " ", "start": spaces, "stop": 0});
    let normalizers = [
        replace(" ", "▁"),
        json!({"type": "Prepend", "prepend": "▁"}),
    ];
    let parts = json!({
        "normalizer": {"type": "Sequence", "normalizers": normalizers[..=spaces]},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
        "model": {"type": "BPE", "merges": merges, "byte_fallback": true},
    });
    Ok((parts, true))
}

pub(crate) fn read(fields: Fields<'_>, tokens: &[&str]) -> Result<Text> {
    let ids: HashMap<&str, usize> = tokens.iter().copied().zip(0..).collect();
    let (mut parts, usually_starts) = match fields.needed(&key("model"), MetadataValue::as_str)? {
        "gpt2" => byte_pairs(fields)?,
        "llama" => sentence_pieces(fields, &ids, tokens)?,
        other => {
            return Err(Error::new(format!(
                "its tokenizer is `{other}`, not `gpt2` or `llama`"
            )));
        }
    };
    let kinds = fields
        .list(&key("token_type"), whole::<u32>)?
        .into_iter()
        .zip(tokens)
        .enumerate();
    let added = kinds.filter(|(_, (kind, _))| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    parts["added_tokens"] = Value::from_iter(added.map(|(id, (kind, content))| {
        json!({
            "id": id, "content": content, "special": kind != USER_DEFINED,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    }));
    parts["model"]["vocab"] = json!(ids);
    let damaged = |cause| Error::new(format!("its tokenizer is damaged: {cause}"));
    let id = |name: &str| fields.optional(&key(&format!("{name}_token_id")), whole::<u32>);
    Ok(Text {
        tokenizer: parse_tokenizer(&parts.to_string()).map_err(damaged)?,
        template: fields
            .optional("tokenizer.chat_template", MetadataValue::as_str)?
            .map(String::from),
        start: id("bos")?,
        adds_start: fields
            .optional(&key("add_bos_token"), MetadataValue::as_bool)?
            .unwrap_or(usually_starts),
        ends: [id("eos")?, id("eot")?, id("eom")?]
            .into_iter()
            .flatten()
            .collect(),
    })
}
