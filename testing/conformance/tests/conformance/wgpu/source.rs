//! The user's own WGSL.

use gridlane::prelude::*;
use gridlane::{Error, Result, Source};

use super::{add, assert_fails, assert_works};

on_wgpu!(
    own_wgsl_is_ordered_with_kernels_on_any_view,
    bad_source_is_an_error_that_says_why,
    a_long_chain_is_compiled_or_refused,
    a_bad_launch_spoils_only_its_own_output,
    a_long_loop_is_whole_or_an_error,
    mutated_source_never_panics,
);

const SCALE: &str = "
struct Scalars { factor: u32, offset: f32 }

@group(0) @binding(0) var<storage> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> out: array<u32>;
@group(0) @binding(2) var<uniform> scalars: Scalars;

@compute @workgroup_size(64)
fn scale(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&out) {
        out[id.x] = x[id.x] * scalars.factor + u32(scalars.offset) + arrayLength(&x);
    }
}";

fn scale(client: &Client, cubes: usize, x: &Buffer<u32>, out: &mut Buffer<u32>) -> Result<()> {
    let kernel = client.compile_source(Source::wgsl(SCALE, "scale"))?;
    let launch = kernel.launch(client, cubes).buffer(x).buffer_mut(out);
    // SAFETY: those are its types, and no caller's `x` is shorter than `out` in a launch that runs.
    unsafe { launch.scalar(3u32).scalar(5.0f32).submit() }
}

fn own_wgsl_is_ordered_with_kernels_on_any_view(client: &Client) -> Result<()> {
    for (from, to, len) in [(0, 128, 101), (1, 103, 101), (128, 3, 1), (64, 0, 1)] {
        let mut wanted: Vec<u32> = (0..256).collect();
        let whole = client.create(&wanted[..])?;
        let (mut x, mut out) = (whole.slice(from..from + len)?, whole.slice(to..to + len)?);
        add::launch(client, Grid::cover(len), &mut x, 1)?;
        scale(&client.stream(), 2, &x, &mut out)?;
        add::launch(client, Grid::cover(len), &mut out, 1000)?;
        for at in 0..len {
            wanted[from + at] += 1;
            wanted[to + at] = wanted[from + at] * 3 + 5 + len as u32 + 1000;
        }
        assert_eq!(client.read(&whole)?, wanted, "from {from} to {to}");
    }
    Ok(())
}

const COUNT: &str = "
@group(0) @binding(0) var<storage, read_write> out: array<u32>;
@group(0) @binding(1) var<uniform> rounds: u32;

@compute @workgroup_size(64)
fn count(@builtin(local_invocation_index) unit: u32) {
    var total = unit;
    for (var round = 0u; round < rounds; round++) { total = total * 3u + round; }
    if unit == 1u { out[0] = total; return; }
} // and no new line";

fn a_long_loop_is_whole_or_an_error(client: &Client) -> Result<()> {
    let kernel = client.compile_source(Source::wgsl(COUNT, "count"))?;
    for rounds in [100_000u32, 1000] {
        let mut out = client.zeros::<u32>(1)?;
        // SAFETY: those are its types, and it writes one element.
        unsafe {
            kernel
                .launch(client, 1)
                .buffer_mut(&mut out)
                .scalar(rounds)
                .submit()?
        };
        if rounds > 65_535 && gridlane_conformance::wgpu::cuts_loops() {
            assert_fails(client.read(&out), &["`count`", "cut a loop short"]);
        } else {
            let total = (0..rounds).fold(1u32, |total, round| {
                total.wrapping_mul(3).wrapping_add(round)
            });
            assert_eq!(client.read(&out)?, [total]);
        }
    }
    Ok(())
}

fn bad_source_is_an_error_that_says_why(client: &Client) {
    let changed = |from, to| Source::wgsl(SCALE.replace(from, to), "scale");
    let nested = format!("fn f() {{ {} }}", "{".repeat(100_000));
    for (source, part) in [
        (changed("id.x < ", "id.x <<< "), "id.x <<<"),
        (changed("out[id.x] = ", "x[id.x] = "), "x[id.x] = "),
        (
            changed("binding(2)", "binding(7)"),
            "`scalars` must be `@group(0) @binding(2)`",
        ),
        (
            changed("offset: f32", "offset: f32, more: vec2f"),
            "32- or 64-bit",
        ),
        (changed("size(64)", "size(100000)"), "Workgroup size"),
        (Source::wgsl(SCALE, "main"), "no `@compute` function"),
        (Source::wgsl(SCALE, "scale").with_cube_dim(32), "[64, 1, 1]"),
        (Source::wgsl(nested, "scale"), "nest"),
        (Source::wgsl(" ".repeat(17 << 20), "scale"), "the limit"),
        (Source::cuda("", "scale"), "CUDA"),
    ] {
        assert_fails(client.compile_source(source), &[part]);
    }
    assert_works(client);
}

fn a_long_chain_is_compiled_or_refused(client: &Client) -> Result<()> {
    for (start, link, end, links) in [
        ("a = a", "+a", ";", 2000),
        ("a = a", "+/* ; /* é */ , */a // ;\n", ";", 2000),
        ("if a < 0 {}", " else if b { a = 1; }", "", 500),
    ] {
        // The driver drops a function that is never called, which saves its time.
        let compile = |links: usize| {
            let (chain, others) = (link.repeat(links), "if a < 0 {}".repeat(100));
            let text = format!(
                "fn long(b: bool) {{ var a = 1; {others} {start}{chain}{end} }}
                 @compute @workgroup_size(1) fn main() {{}}"
            );
            client.compile_source(Source::wgsl(text, "main"))
        };
        compile(links)?;
        assert_fails(compile(50_000), &["more than 2048"]);
    }
    Ok(())
}

fn a_bad_launch_spoils_only_its_own_output(client: &Client) -> Result<()> {
    let (x, empty) = (client.create(vec![1])?, client.empty(0)?);
    for (cubes, x, part) in [(1, &empty, "0 bytes for `x`"), (1 << 31, &x, "on an axis")] {
        let (mut out, mut beside) = (client.zeros(1)?, client.zeros(1)?);
        add::launch(client, Grid::new(1, 1), &mut beside, 1)?;
        scale(client, cubes, x, &mut out)?;
        add::launch(client, Grid::new(1, 1), &mut beside, 1)?;
        assert_fails(client.read(&out), &["scale", part]);
        assert_eq!(client.read(&beside)?, [2]);
    }
    let kernel = client.compile_source(Source::wgsl(SCALE, "scale"))?;
    // SAFETY: it is refused.
    let too_few = unsafe { kernel.launch(client, 1).buffer(&x).submit() };
    assert_fails(too_few, &["2 buffers and 2 scalars", "1 and 0"]);
    Ok(())
}

fn mutated_source_never_panics(client: &Client) {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut compiled = 0;
    for _ in 0..150 {
        let mut words: Vec<_> = SCALE.split_inclusive([' ', '(', '<', '>', ')']).collect();
        let (at, other) = (rng.usize(..words.len()), rng.usize(..words.len()));
        words[at] = if rng.bool() { words[other] } else { "" };
        match client.compile_source(Source::wgsl(words.concat(), "scale")) {
            Ok(_) => compiled += 1,
            Err(error) => assert!(matches!(error, Error::Compile { .. }), "{error}"),
        }
    }
    assert!((1..150).contains(&compiled), "{compiled}");
    assert_works(client);
}
