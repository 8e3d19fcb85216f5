//! The command, on the tiny model.

use std::fs;
use std::path::Path;
use std::process::Command;

use safetensors::Dtype;
use serde_json::json;

use crate::reference::{POSITIONS, Tiny};
use crate::{fails, gpt2, report, succeeds};

fn on(folder: &Path, prompt: &str, tokens: usize) -> Command {
    let mut command = gpt2();
    command
        .args([
            "--prompt",
            prompt,
            "--tokens",
            &tokens.to_string(),
            "--model",
        ])
        .arg(folder);
    command
}

#[test]
fn the_text_is_streamed_and_ends_at_the_end_of_text() {
    let mut tiny = Tiny::new();
    let wanted = tiny.greedy(&[2, 0, 19], 5);
    let text: String = wanted
        .iter()
        .map(|&id| b"abcdefghijklmnopqrstuvwxyz!"[id as usize] as char)
        .collect();
    let (stdout, stderr) = succeeds(&mut on(tiny.folder().path(), "cat", 5));
    assert_eq!(stdout, format!("cat{text}\n"));
    assert!(
        stderr.contains("5 tokens on cpu") && stderr.contains("0 B spilled"),
        "{stderr}"
    );

    let first = tiny.greedy(&[26], 1);
    (tiny.config["bos_token_id"], tiny.config["eos_token_id"]) = (json!(26), json!(first[0]));
    assert_eq!(
        report(&mut on(tiny.folder().path(), "", 5))["new_ids"],
        json!(first)
    );
    let nothing = json!({"new_ids": [], "tokens_per_second": 0.0, "moved": 0, "spilled": 0});
    assert_eq!(report(&mut on(tiny.folder().path(), "a", 0)), nothing);
}

#[test]
fn bad_arguments_are_refused() {
    let mut tiny = Tiny::new();
    let folder = tiny.folder();
    let (folder, long) = (folder.path(), "a".repeat(POSITIONS));
    fails(
        &mut on(folder, &long, 1),
        1,
        "a prompt of 300 tokens and 1 more do not fit the model's 300 positions",
    );
    fails(&mut on(folder, "a", usize::MAX), 1, "do not fit");
    fails(&mut on(folder, "", 1), 1, "the prompt has no tokens");
    fails(
        on(folder, "a", 1).args(["--budget", "lots"]),
        2,
        "expected a size",
    );
    fails(on(folder, "a", 1).args(["--budget", "1KiB"]), 1, "budget");
    fails(
        &mut on(&folder.join("absent"), "a", 1),
        1,
        "neither a folder nor a name",
    );
    fails(
        &mut on(&folder.join("config.json"), "a", 1),
        1,
        "neither a folder nor a name",
    );
    tiny.config["vocab_size"] = json!(20);
    fails(
        &mut on(tiny.folder().path(), "z", 1),
        1,
        "has token 25, but the model knows only 20",
    );
}

#[test]
fn bad_files_are_refused() {
    let weights = Tiny::new().weights_file(Dtype::F32, "");
    let files: [(_, &[u8], _); 7] = [
        ("config.json", b"{", "config.json`: EOF while parsing"),
        ("config.json", b"{}", "missing field `vocab_size`"),
        ("tokenizer.json", b"[]", "tokenizer.json`"),
        (
            "model.safetensors",
            b"",
            "does not start with a safetensors header",
        ),
        (
            "model.safetensors",
            b"version https://git-lfs.github.com/spec/v1",
            "does not start with a safetensors header",
        ),
        (
            "model.safetensors",
            &weights[..weights.len() - 1],
            "download it again",
        ),
        (
            "model.safetensors",
            &Tiny::new().weights_file(Dtype::I32, ""),
            "is I32, not F32",
        ),
    ];
    for (name, content, cause) in files {
        let folder = Tiny::new().folder();
        fs::write(folder.path().join(name), content).unwrap();
        fails(&mut on(folder.path(), "a", 1), 1, cause);
        fs::remove_file(folder.path().join(name)).unwrap();
        fails(&mut on(folder.path(), "a", 1), 1, name);
    }

    let fields = [
        ("model_type", json!("bert"), "`model_type` is \"bert\""),
        ("scale_attn_weights", json!(false), "only true is supported"),
        ("n_head", json!(0), "`n_head` is 0"),
        ("n_head", json!(4), "not a multiple"),
        ("n_embd", json!(u64::MAX), "not from 1 to"),
        (
            "n_embd",
            json!(18),
            "has shape [27, 15], but config.json calls for [27, 18]",
        ),
        ("n_layer", json!(1 << 24), "`h.2.ln_1.weight` is missing"),
        ("n_layer", json!(1), "more blocks than the 1 of config.json"),
    ];
    for (name, value, cause) in fields {
        let mut tiny = Tiny::new();
        tiny.config[name] = value;
        fails(&mut on(tiny.folder().path(), "a", 1), 1, cause);
    }

    let mut tiny = Tiny::new();
    tiny.tensors.get_mut("h.1.mlp.c_fc.bias").unwrap().1[3] = f32::NAN;
    fails(
        &mut on(tiny.folder().path(), "a", 1),
        1,
        "weights are damaged",
    );
}
