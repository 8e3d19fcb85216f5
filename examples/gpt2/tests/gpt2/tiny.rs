//! The tiny model against plain Rust.

use std::path::Path;

use gpt2::{Config, Model, Result};
use gridlane::Client;
use gridlane_conformance::{on_every_device, open};
use safetensors::Dtype;

use crate::reference::{POSITIONS, Tiny, VOCABULARY};

on_every_device!(the_tiny_model_matches_plain_rust);

fn load(client: &Client, folder: &Path) -> Result<Model> {
    Model::load(
        client,
        &folder.join("model.safetensors"),
        Config::read(&folder.join("config.json"))?,
        &|_, _| {},
    )
}

/// Feeds random tokens in runs of these lengths, and compares the logits after each run.
fn check_logits(client: &Client, tiny: &Tiny, model: &Model, runs: &[usize]) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let tokens: Vec<u32> = (0..runs.iter().sum())
        .map(|_: usize| rng.u32(..VOCABULARY as u32))
        .collect();
    let (wanted, mut sequence, mut len) = (tiny.logits(&tokens), model.sequence(), 0);
    for &run in runs {
        let got = client.read_tensor(&sequence.feed(&tokens[len..len + run])?)?;
        len += run;
        assert_eq!(got.len(), VOCABULARY);
        for (&got, wanted) in got.iter().zip(&wanted[len - 1]) {
            assert!(
                (f64::from(got) - wanted).abs() < 1e-3,
                "{got} is not {wanted}, after {len} tokens"
            );
        }
    }
    Ok(())
}

fn the_tiny_model_matches_plain_rust(client: &Client) -> Result<()> {
    let tiny = Tiny::new();
    let model = load(client, tiny.folder().path())?;
    check_logits(client, &tiny, &model, &[11, 1, 4, 1])?;
    let tokens: Result<Vec<u32>> = model.generate(&[3], 4)?.collect();
    assert_eq!(tokens?, tiny.greedy(&[3], 4));
    Ok(())
}

#[test]
fn a_long_prompt_and_prefixed_half_weights_give_the_same_logits() -> Result<()> {
    let (client, tiny) = (open("cpu"), Tiny::new());
    let folder = tiny.folder();
    std::fs::write(
        folder.path().join("model.safetensors"),
        tiny.weights_file(Dtype::F16, "transformer."),
    )
    .unwrap();
    check_logits(
        &client,
        &tiny,
        &load(&client, folder.path())?,
        &[POSITIONS - 1, 1],
    )
}

#[test]
fn a_damaged_header_is_an_error_and_never_a_panic() {
    let (client, tiny, mut rng) = (
        open("interpreter"),
        Tiny::new(),
        fastrand::Rng::with_seed(2),
    );
    let (folder, file) = (tiny.folder(), tiny.weights_file(Dtype::F32, ""));
    let header = 8 + u64::from_le_bytes(*file.first_chunk().unwrap()) as usize;
    let mut refused = 0;
    for round in 0..200 {
        let mut damaged = file.clone();
        match round % 4 {
            0 => damaged.truncate(rng.usize(..[16, header, file.len()][round % 3])),
            1 => damaged[rng.usize(..8)] ^= 1 << rng.u32(..8),
            _ => damaged[rng.usize(8..header)] = *rng.choice(b"0123456789,[]{}\"F-").unwrap(),
        }
        std::fs::write(folder.path().join("model.safetensors"), &damaged).unwrap();
        if let Err(error) = load(&client, folder.path()) {
            assert!(error.to_string().contains("model.safetensors"), "{error}");
            refused += 1;
        }
    }
    // Some changes put back the byte that was there.
    assert!(refused > 180, "{refused}");
}
