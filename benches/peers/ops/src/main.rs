//! `gridlane-ops` and GPT-2 on the CPU, side by side with their peers.
//!
//! ```text
//! peers-ops [matmul] [lines] [gpt2 FOLDER] [sweep [PART OF A NAME]...]
//! ```
//!
//! With no argument it runs `matmul` and `lines`. Every peer's result is checked against ours.

#[cfg(feature = "candle")]
mod candle;
mod lines;
mod matmul;
mod race;
mod sweep;

use gridlane::Client;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let client = Client::open("cpu")?;
    let device = client.properties();
    println!(
        "{}, {} threads, {}\n",
        device.name, device.compute_units, device.engine
    );
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments.is_empty() {
        arguments = vec!["matmul".into(), "lines".into()];
    }
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "matmul" => matmul::run(&client)?,
            "lines" => lines::run(&client)?,
            "sweep" => return sweep::run(&client, arguments.as_slice()),
            #[cfg(feature = "candle")]
            "gpt2" => candle::run(
                &client,
                arguments.next().ok_or("`gpt2` takes a folder")?.as_ref(),
            )?,
            _ => {
                let rest: Vec<_> = [argument].into_iter().chain(arguments).collect();
                return Err(format!(
                    "expected `matmul`, `lines`, `sweep` or `gpt2 FOLDER`, not {rest:?}"
                )
                .into());
            }
        }
    }
    Ok(())
}
