//! `packed_dot` at the extremes of each sign, where the instructions that it becomes would saturate.

use gridlane::prelude::*;
use gridlane::{PackedBytes, Result};
use gridlane_conformance::on_every_device;

on_every_device!(packed_dots_are_exact);

const UNITS: usize = 64;
const TERMS: usize = 10;
const MASKS: [u32; 5] = [!0, 0x7f7f_7f7f, 0x3f3f_3f3f, 0x0f0f_0f0f, 0x8080_8080];

/// A chain for each mask, and one with all of them, which may be longer than 16 bits can hold.
#[device]
fn chains<A: PackedBytes, B: PackedBytes>(a: [u32; TERMS], b: [u32; TERMS]) -> [i32; 6] {
    let mut sums = [i32::MAX - 5; 6];
    #[unroll]
    for term in 0..TERMS {
        let b = b[term].cast::<B>();
        #[unroll]
        for nth in 0..5 {
            sums[nth] = packed_dot((a[term] & MASKS[nth]).cast::<A>(), b, sums[nth]);
        }
        sums[5] = packed_dot(b, (a[term] & MASKS[term % 5]).cast::<A>(), sums[5]);
    }
    sums
}

#[device]
fn of_every_sign(a: [u32; TERMS], b: [u32; TERMS]) -> [[i32; 6]; 4] {
    [
        chains::<u32, u32>(a, b),
        chains::<u32, i32>(a, b),
        chains::<i32, u32>(a, b),
        chains::<i32, i32>(a, b),
    ]
}

#[kernel]
fn multiply(words: &[[u32; TERMS]], out: &mut [[[i32; 6]; 4]]) {
    out[ABSOLUTE_POS] = of_every_sign(words[UNIT_POS], words[CUBE_POS]);
}

fn packed_dots_are_exact(client: &Client) -> Result<()> {
    assert_eq!(packed_dot(0xff01_0203u32, 0x80ff_0207u32 as i32, 5), -32611);
    let mut random = fastrand::Rng::with_seed(8);
    let edges = [0, !0, 0x8080_8080, 0x7f7f_7f7f, 0x8181_8181, 0x807f_ff01];
    let row = |nth: usize| [(); TERMS].map(|()| *edges.get(nth).unwrap_or(&random.u32(..)));
    let words: Vec<_> = (0..UNITS).map(row).collect();
    let mut out = client.empty(8 * UNITS)?;
    multiply::launch(
        client,
        Grid::new(8, UNITS),
        &client.create(&words)?,
        &mut out,
    )?;
    for (at, got) in client.read(&out)?.into_iter().enumerate() {
        assert_eq!(
            got,
            of_every_sign(words[at % UNITS], words[at / UNITS]),
            "{at}"
        );
    }
    Ok(())
}
