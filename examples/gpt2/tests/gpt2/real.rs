//! `openai-community/gpt2`, downloaded once, against the tokens that `transformers` gives.

use serde_json::Value;

use crate::{gpt2, report, succeeds};

/// One test, so that the model is downloaded once.
#[test]
fn the_real_model_gives_the_recorded_tokens() {
    let recorded: Value = serde_json::from_str(include_str!("greedy.json")).unwrap();
    let cases = recorded["cases"].as_array().unwrap();
    let run = |case: &Value| {
        let mut command = gpt2();
        command.args([
            "--tokens",
            "40",
            "--prompt",
            case["prompt"].as_str().unwrap(),
        ]);
        command
    };
    assert_eq!(cases.len(), 3);
    for case in cases {
        let free = report(&mut run(case));
        assert_eq!(
            (&free["new_ids"], &free["spilled"]),
            (&case["new_ids"], &0.into())
        );
        assert!(free["tokens_per_second"].as_f64().unwrap() > 0.0);
    }

    // Each token now moves every weight, which is slow. This prompt has the closest logits.
    let tight = report(run(&cases[2]).args(["--budget", "300MiB"]));
    assert_eq!(tight["new_ids"], cases[2]["new_ids"]);
    assert!(tight["spilled"].as_u64().unwrap() > 170 << 20);

    let wanted = ["prompt", "new_text"].map(|part| cases[2][part].as_str().unwrap());
    assert_eq!(succeeds(&mut run(&cases[2])).0, wanted.concat() + "\n");
}
