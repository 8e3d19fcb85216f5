//! The program, as it is run.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use gguf_rs_lib::format::metadata::MetadataValue;
use serde_json::{Value, json};

use crate::files::{self, text};
use crate::reference::Tiny;

fn run(model: Option<&Path>, arguments: &[&str], input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    command.args(["--device", "cpu"]).args(arguments);
    command.args(
        model
            .iter()
            .flat_map(|model| ["--model".as_ref(), model.as_os_str()]),
    );
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
fn printed(model: Option<&Path>, arguments: &[&str], input: &str) -> String {
    let output = run(model, arguments, input);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn reports(model: Option<&Path>, arguments: &[&str], input: &str) -> Vec<Value> {
    let printed = printed(model, &[arguments, &["--json"]].concat(), input);
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn fails(model: &Path, arguments: &[&str], status: i32, cause: &str) {
    let output = run(Some(model), arguments, "");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains(cause),
        "`{message}` does not say `{cause}`"
    );
    assert_eq!(output.status.code(), Some(status), "{message}");
}

/// One test, so that the model is downloaded once. The text is what llama.cpp gives from an F16 file.
#[test]
fn the_real_model_continues_a_text_and_chats() {
    let prompt = "The river had frozen overnight, and";
    let wanted =
        " the town was in dire need of a new source of water. The local water company, a small,";
    assert_eq!(
        printed(None, &["--prompt", prompt, "--tokens", "21"], ""),
        format!("{prompt}{wanted}\n")
    );
    let reply = printed(
        None,
        &["--tokens", "12"],
        "What is the capital of France?\r\n",
    );
    assert!(reply.contains("Paris"), "{reply}");
}

#[test]
fn a_gguf_file_brings_its_tokenizer_and_its_template() {
    let (tiny, mut ids) = (Tiny::new(), vec![1, 11, 10, 5, 3, 4]);
    let folder = files::folder(&tiny);
    let path = folder.path().join("tiny.gguf");
    let file = Some(&*path);
    let report = &reports(file, &["--prompt", "abc é", "--tokens", "3"], "")[0];
    assert_eq!(report["prompt_ids"], json!(ids));
    let logits = tiny.logits(&ids);
    let logs = logits
        .iter()
        .zip(&ids[1..])
        .map(|(all, &next)| all[next as usize] - all.iter().map(|x| x.exp()).sum::<f64>().ln());
    let perplexity = reports(file, &["--prompt", "abc é", "--perplexity"], "")[0]["perplexity"]
        .as_f64()
        .unwrap();
    assert!(
        (perplexity / (-logs.sum::<f64>() / 5.0).exp() - 1.0).abs() < 0.01,
        "{perplexity}"
    );
    while ids.len() < 9 && ids.last() != Some(&2) {
        let logits = tiny.logits(&ids).pop().unwrap();
        ids.push(
            (0..)
                .zip(logits)
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .unwrap()
                .0,
        );
    }
    assert_eq!(report["new_ids"], json!(ids[6..]));

    // A later turn has the earlier ones before it.
    let turns = reports(file, &["--tokens", "0"], "\u{feff}a \r\n\r\nb\n");
    assert_eq!(
        [&turns[0]["prompt_ids"], &turns[1]["prompt_ids"]],
        [&json!([1, 11, 2]), &json!([1, 11, 2, 2, 5, 7, 2])]
    );
    let drawn = |seed| {
        reports(file, &["--prompt=a", "--temperature=9", "--seed", seed], "")[0]["new_ids"].clone()
    };
    assert!(drawn("1") == drawn("1") && drawn("1") != drawn("2"));
    let speeds = &reports(file, &["--bench"], "")[0];
    assert!(
        ["prompt_tokens_per_second", "tokens_per_second"]
            .iter()
            .all(|name| speeds[name].as_f64() > Some(0.0))
    );
}

#[test]
fn unusable_files_and_requests_name_their_cause() {
    let (mut tiny, prompt) = (Tiny::new(), &["--prompt", "a"][..]);
    let folder = files::folder(&tiny);
    let path = &folder.path().join("tiny.gguf");
    fails(
        path,
        &["--prompt=a", "--tokens=299"],
        1,
        "do not fit the model's 300 positions",
    );
    fails(path, &["--prompt=a", "--temperature=-1"], 2, "0 or more");
    fails(path, &["--prompt=a", "--quantise=q3"], 2, "expected q8_0");
    fails(
        &path.with_file_name("absent.gguf"),
        prompt,
        1,
        "absent.gguf",
    );
    fails(
        &path.with_file_name("config.json"),
        prompt,
        1,
        "not a whole GGUF file",
    );
    fails(folder.path(), &[], 1, "has no chat template");

    let changes = [
        (
            "general.architecture",
            text("mamba"),
            "is `mamba`, and only `llama`",
        ),
        (
            "llama.expert_count",
            MetadataValue::U32(8),
            "`llama.expert_count` is 8",
        ),
        (
            "llama.block_count",
            MetadataValue::U32(1),
            "more blocks than the 1",
        ),
        (
            "llama.block_count",
            MetadataValue::U32(3),
            "`blk.2.attn_norm.weight` is missing",
        ),
        (
            "llama.feed_forward_length",
            MetadataValue::U32(41),
            "has shape [40, 32]",
        ),
        (
            "llama.attention.head_count",
            MetadataValue::U32(0),
            "`number of heads` is 0",
        ),
        ("llama.context_length", text("long"), "has the wrong type"),
        (
            "tokenizer.ggml.model",
            text("bert"),
            "its tokenizer is `bert`",
        ),
        (
            "tokenizer.chat_template",
            text("{{ raise_exception('no users') }}"),
            "no users",
        ),
    ];
    for (key, value, cause) in changes {
        std::fs::write(path, files::gguf(&tiny, &[(key, value)])).unwrap();
        fails(path, &["--chat", "--prompt=a"], 1, cause);
    }
    let merges = [
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.merges", files::list([text("</s> </s>")])),
    ];
    std::fs::write(path, files::gguf(&tiny, &merges)).unwrap();
    fails(path, prompt, 1, "makes no token");
    let whole = files::gguf(&tiny, &[]);
    for len in [100, whole.len() - 100] {
        std::fs::write(path, &whole[..len]).unwrap();
        fails(path, prompt, 1, "cut off");
    }
    tiny.tensors.get_mut("blk.1.ffn_up").unwrap().1[3] = f32::NAN;
    std::fs::write(path, files::gguf(&tiny, &[])).unwrap();
    fails(path, prompt, 1, "weights are damaged");
}

#[test]
fn a_generated_model_needs_no_files() {
    let report = &reports(None, &["--bench", "--generated", "1"], "")[0];
    assert!(
        report["tokens_per_second"].as_f64().unwrap() > 0.0,
        "{report}"
    );
}
