//! WGSL shaders, translated into kernels.

mod bugs;
mod functions;
mod meaning;
mod mistakes;

use gridlane::{Client, Result, Source};

/// A shader whose `main` has this body, and writes to `out`.
fn wrapped(declarations: &str, units: usize, body: &str) -> String {
    format!(
        "{declarations}
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@compute @workgroup_size({units})
fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u) {{
{body}
}}"
    )
}

fn run(client: &Client, source: Source, cubes: usize, len: usize) -> Result<Vec<u32>> {
    let (shader, mut out) = (client.compile_shader(source)?, client.zeros(len)?);
    shader
        .launch(client, cubes)
        .buffer_mut("out", &mut out)
        .submit()?;
    client.read(&out)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.expect_err(parts[0]).to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{parts:?} are not all in: {message}"
    );
}
