//! Compiles CUDA C++ files as a CUDA device would, with no GPU: for NVRTC's oldest architecture, and
//! for sm_90, or for the one that an option such as `--sm_80` names. Beside `NAME.cu` it leaves `NAME.sm_90.ptx`, `NAME.sm_90.cubin` and so on.
//!
//! ```text
//! gridlane emit matmul --target cuda > matmul.cu
//! cargo run -p gridlane-cuda --example compile matmul.cu
//! ```

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gridlane_cuda::{Nvrtc, Target};
use gridlane_runtime::Settings;

fn compile(nvrtc: &Nvrtc, file: &Path, architecture: u32) -> Result<(), Box<dyn Error>> {
    let binary = nvrtc.compile(&std::fs::read_to_string(file)?, Target::Cubin(architecture))?;
    if !binary.image.starts_with(b"\x7fELF") {
        return Err("the result is no cubin".into());
    }
    let beside = |kind: &str| file.with_extension(format!("sm_{architecture}.{kind}"));
    std::fs::write(beside("ptx"), binary.ptx)?;
    Ok(std::fs::write(beside("cubin"), binary.image)?)
}

/// Gives the number of failures.
fn run() -> Result<usize, Box<dyn Error>> {
    let mut files: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let named = files
        .first()
        .and_then(|it| it.to_str()?.strip_prefix("--sm_")?.parse().ok());
    files.drain(..usize::from(named.is_some()));
    if files.is_empty() {
        return Err("name one or more .cu files".into());
    }
    let (nvrtc, oldest) = Nvrtc::find(Settings::from_env()?.nvrtc.as_deref(), |nvrtc| {
        let known = &nvrtc.architectures;
        let oldest = known.first().filter(|_| known.contains(&90));
        oldest.copied().ok_or("it does not know sm_90".into())
    })?;
    let (mut failures, architectures) = (0, named.map_or(vec![oldest, 90], |it| vec![it]));
    for (file, architecture) in files
        .iter()
        .flat_map(|file| architectures.iter().map(move |&it| (file, it)))
    {
        if let Err(error) = compile(&nvrtc, file, architecture) {
            eprintln!("error: {}, sm_{architecture}: {error}", file.display());
            failures += 1;
        }
    }
    let (major, minor) = nvrtc.version;
    println!(
        "NVRTC {major}.{minor}, for sm {architectures:?}: {} files, {failures} failures",
        files.len()
    );
    Ok(failures)
}

fn main() -> ExitCode {
    match run().inspect_err(|error| eprintln!("error: {error}")) {
        Ok(0) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
