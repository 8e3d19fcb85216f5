//! The real model on the CPU, a tiny random one on every device, and the command's errors.

mod command;
mod files;
mod reference;

use gguf_rs_lib::format::metadata::MetadataValue;
use gridlane::Client;
use gridlane_conformance::{on_every_device, open};
use gridlane_ops::Quantisation;
use llama::{Checkpoint, Model, Result};

use reference::{Tiny, VOCABULARY};

on_every_device!(the_tiny_model_matches_plain_rust);

/// Feeds random tokens in runs of these lengths, and gives the greatest error in the logits after a run.
fn error(
    client: &Client,
    tiny: &Tiny,
    path: &std::path::Path,
    quantisation: Option<Quantisation>,
    runs: &[usize],
) -> Result<f64> {
    let model = Model::load(client, Checkpoint::open(path)?.0, quantisation, &|_, _| {})?;
    let mut rng = fastrand::Rng::with_seed(1);
    let tokens =
        Vec::from_iter((0..runs.iter().sum()).map(|_: usize| rng.u32(..VOCABULARY as u32)));
    let (wanted, mut sequence, mut len, mut most) =
        (tiny.logits(&tokens), model.sequence(), 0, 0.0);
    for &run in runs {
        let got = client.read(&sequence.feed(&tokens[len..len + run])?)?;
        len += run;
        assert_eq!(got.len(), VOCABULARY);
        let errors = got
            .iter()
            .zip(&wanted[len - 1])
            .map(|(&got, wanted)| (f64::from(got) - wanted).abs());
        most = errors.chain([most]).max_by(f64::total_cmp).unwrap();
    }
    Ok(most)
}

/// The cache holds `f16`.
const TOLERANCE: f64 = 5e-3;

fn the_tiny_model_matches_plain_rust(client: &Client) -> Result<()> {
    let tiny = Tiny::new();
    let error = error(
        client,
        &tiny,
        files::folder(&tiny).path(),
        None,
        &[7, 1, 1, 4, 1],
    )?;
    assert!(error < TOLERANCE, "{error}");
    Ok(())
}

#[test]
fn a_gguf_file_and_quantised_weights_give_the_same_logits() -> Result<()> {
    let (client, tiny) = (&open("cpu"), Tiny::new());
    let folder = files::folder(&tiny);
    let exact = error(
        client,
        &tiny,
        &folder.path().join("tiny.gguf"),
        None,
        &[260, 1, 30],
    )?;
    let rounded = error(
        client,
        &tiny,
        folder.path(),
        Some(Quantisation::Q6_K),
        &[9, 1],
    )?;
    assert!(
        exact < TOLERANCE && (TOLERANCE..0.2).contains(&rounded),
        "{exact}, {rounded}"
    );
    Ok(())
}

#[test]
fn linear_rotary_scaling_is_alike_in_both_kinds_of_file() -> Result<()> {
    let (client, tiny) = (&open("cpu"), Tiny::new());
    let folder = files::folder(&tiny);
    let (path, config) = (
        folder.path().join("tiny.gguf"),
        folder.path().join("config.json"),
    );
    let text = std::fs::read_to_string(&config).unwrap();
    let mut fields: serde_json::Value = text.trim_start_matches('\u{feff}').parse().unwrap();
    fields["rope_scaling"] = serde_json::json!({"type": "linear", "factor": 4.0});
    std::fs::write(config, fields.to_string()).unwrap();
    // How far the scaled model is from the plain one.
    let wanted = error(client, &tiny, folder.path(), None, &[30])?;
    assert!(wanted > 10.0 * TOLERANCE, "{wanted}");
    for key in ["llama.rope.scaling.factor", "llama.rope.scale_linear"] {
        let changes = [
            (key, MetadataValue::F32(4.0)),
            ("split.count", MetadataValue::U16(0)),
        ];
        std::fs::write(&path, files::gguf(&tiny, &changes)).unwrap();
        let got = error(client, &tiny, &path, None, &[30])?;
        assert!((got - wanted).abs() < TOLERANCE, "{key}: {got}, {wanted}");
    }
    Ok(())
}

#[test]
fn a_damaged_gguf_file_is_an_error_and_never_a_panic() {
    let (client, tiny, mut rng) = (
        open("interpreter"),
        Tiny::new(),
        fastrand::Rng::with_seed(2),
    );
    let (folder, file, mut refused) = (files::folder(&tiny), files::gguf(&tiny, &[]), 0);
    let path = folder.path().join("tiny.gguf");
    let header = file.len()
        - tiny
            .tensors
            .values()
            .map(|(_, data)| 4 * data.len())
            .sum::<usize>();
    for round in 0..300 {
        let mut damaged = file.clone();
        match round % 3 {
            0 => damaged.truncate(rng.usize(..[header, file.len()][round % 2])),
            _ => damaged[rng.usize(..header)] ^= 1 << rng.u32(..8),
        }
        std::fs::write(&path, damaged).unwrap();
        let loaded =
            Checkpoint::open(&path).and_then(|(it, _)| Model::load(&client, it, None, &|_, _| {}));
        assert!(loaded.is_err() || round % 3 > 0, "{round}");
        refused += usize::from(loaded.is_err());
    }
    // A change to a token's text or score is no damage.
    assert!(refused > 220, "{refused}");
}
