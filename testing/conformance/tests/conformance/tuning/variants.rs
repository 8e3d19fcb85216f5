//! The variants of a kernel that launches of different sizes get. Each compile leaves a dump.

use std::path::Path;

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, reopen};

on_every_device!(
    nothing_is_compiled_after_warming_whatever_the_sizes,
    changing_sizes_soon_stop_causing_compiles,
);

#[kernel]
fn add_three(a: &[u32], b: &[u32], c: &[u32], out: &mut [u32]) {
    let i = ABSOLUTE_POS;
    if i < out.len() && a[0] > 0 {
        out[i] = a[i] + b[i] + c[i];
    }
}

fn compiles(dumps: &Path) -> usize {
    let is_ir = |file: &std::fs::DirEntry| file.path().extension().is_some_and(|it| it == "ir");
    dumps.read_dir().unwrap().flatten().filter(is_ir).count()
}

/// Launches in which each set of the three inputs in turn is too short, and starts off alignment.
fn launch_many(client: &Client) -> Result<()> {
    const LEN: usize = 1 << 16;
    let ones = client.create(vec![1; LEN])?;
    for short in 0..8 {
        let input = |nth: usize| ones.slice(short >> nth & 1..);
        let (mut out, grid) = (client.zeros(LEN)?, Grid::new(LEN / 256, 256));
        add_three::launch(client, grid, &input(0)?, &input(1)?, &input(2)?, &mut out)?;
        match (short, client.read(&out)) {
            (0, sums) => assert_eq!(sums?, vec![3; LEN]),
            (_, sums) => assert!(sums.unwrap_err().to_string().contains("index 65535")),
        }
    }
    Ok(())
}

fn nothing_is_compiled_after_warming_whatever_the_sizes(client: &Client) -> Result<()> {
    let dumps = tempfile::tempdir().unwrap();
    let client = &reopen(client, |settings| settings.with_dump(dumps.path()));
    let (none, mut out) = (client.empty(0)?, client.empty(0)?);
    client.warm(|| add_three::launch(client, Grid::new(0, 256), &none, &none, &none, &mut out))?;
    let warmed = compiles(dumps.path());
    assert!((1..=2).contains(&warmed), "{warmed}");
    launch_many(client)?;
    assert_eq!(compiles(dumps.path()), warmed);
    Ok(())
}

fn changing_sizes_soon_stop_causing_compiles(client: &Client) -> Result<()> {
    let dumps = tempfile::tempdir().unwrap();
    launch_many(&reopen(client, |settings| settings.with_dump(dumps.path())))?;
    let made = compiles(dumps.path());
    assert!((1..=5).contains(&made), "{made}");
    Ok(())
}
