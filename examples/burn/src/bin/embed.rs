//! Embeds sentences, and says how alike they are.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use burn::prelude::*;
use burn_examples::mini_lm::{self, MiniLm};
use clap::Parser;
use examples_common::command::{read_tokenizer, show};
use examples_common::hub::Location;
use tokenizers::{PaddingParams, TruncationParams};

/// Prints how alike each sentence is to the first, by all-MiniLM-L6-v2. GRIDLANE_DEVICE chooses the device.
#[derive(Parser)]
struct Options {
    /// The sentences. The model reads the first 256 tokens of each
    #[arg(required = true)]
    sentences: Vec<String>,
    /// The model's folder, or its name on the Hugging Face hub
    #[arg(long, default_value = mini_lm::NAME)]
    model: PathBuf,
    /// Print the embeddings as JSON
    #[arg(long)]
    json: bool,
}

fn embed(options: &Options) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (device, files) = (Device::flex(), Location::of(&options.model)?);
    device.sync()?;
    let mut tokenizer = read_tokenizer(&files.file("tokenizer.json")?)?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams {
        max_length: mini_lm::MOST_TOKENS,
        ..Default::default()
    }))?;
    let weights = files.file("model.safetensors")?;
    let model = MiniLm::load(&weights, &device)
        .map_err(|cause| examples_common::Error::in_file(&weights, cause))?;

    let encodings = tokenizer.encode_batch(options.sentences.clone(), true)?;
    let table = |row: fn(&tokenizers::Encoding) -> &[u32]| {
        let values = encodings.iter().flat_map(row).copied().collect();
        Tensor::<2, Int>::from_data(
            TensorData::new::<u32, _>(values, [encodings.len(), encodings[0].len()]),
            &device,
        )
    };
    let embeddings = model.embed(
        table(|it| it.get_ids()),
        table(|it| it.get_attention_mask()).equal_elem(0),
    );
    if options.json {
        let values = embeddings.try_into_data()?.try_into_vec::<f32>()?;
        let rows = Vec::from_iter(values.chunks(mini_lm::WIDTH));
        show(&format!("{}\n", serde_json::json!({ "embeddings": rows })))?;
        return Ok(());
    }
    let cosines = (embeddings.clone() * embeddings.narrow(0, 0, 1))
        .sum_dim(1)
        .try_into_data()?;
    for (cosine, sentence) in cosines.iter::<f32>().zip(&options.sentences) {
        show(&format!("{cosine:6.3}  {sentence}\n"))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    embed(&Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
