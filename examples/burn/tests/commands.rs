//! The programs, as a user runs them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use burn::prelude::*;
use burn::remote::RemoteHost;

fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(arguments).output().unwrap();
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
fn the_network_learns_the_shapes() {
    let said = run(env!("CARGO_BIN_EXE_train"), &["--steps=150", "--batch=32"]).unwrap();
    let right: usize = said
        .lines()
        .last()
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(said.contains("Gridlane") && right > 400, "{said}");
}

#[test]
fn embeddings_are_those_of_onnx_runtime() {
    let sentences = [
        "A cat sleeps on the sofa.",
        "The kitten is having a nap on the couch, next to the window.",
        "Interest rates rose.",
    ];
    // From the model's ONNX export, one sentence at a time, so with no padding.
    let starts: [[f64; 4]; 3] = [
        [0.164547, -0.069705, -0.050108, 0.051221],
        [0.046194, 0.012717, -0.048826, 0.056241],
        [0.035953, -0.046319, -0.026499, 0.024884],
    ];
    let said = run(
        env!("CARGO_BIN_EXE_embed"),
        &[&["--json"], &sentences[..]].concat(),
    )
    .unwrap();
    let said: serde_json::Value = serde_json::from_str(&said).unwrap();
    for (nth, start) in starts.iter().enumerate() {
        for (at, wanted) in start.iter().enumerate() {
            let got = said["embeddings"][nth][at].as_f64().unwrap();
            assert!((got - wanted).abs() < 1e-5, "{got} for {wanted}");
        }
    }

    let empty = tempfile::tempdir().unwrap();
    let error = run(
        env!("CARGO_BIN_EXE_embed"),
        &["--model", empty.path().to_str().unwrap(), "a"],
    )
    .unwrap_err();
    assert!(error.contains("tokenizer.json"), "{error}");
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn a_served_device_computes() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_serve"));
    let mut server = Server(
        command
            .arg("--address=127.0.0.1:0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut output = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let said = output.next().unwrap().unwrap();
    let host = RemoteHost::websocket(said.rsplit(' ').next().unwrap());
    let device = Device::remote_options(&host).init().unwrap();
    let x = Tensor::<2>::from_data([[1.0, 2.0], [3.0, 4.0]], &device);
    let sorted = (x.clone().matmul(x) - 1.0).sort_descending(1);
    assert_eq!(
        sorted.into_data(),
        TensorData::from([[9.0f32, 6.0], [21.0, 14.0]])
    );
}
