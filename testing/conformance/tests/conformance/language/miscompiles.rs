//! Kernels that some release of LLVM gets wrong, or refuses, unless the printer works around it.

use gridlane::prelude::*;
use gridlane::{Result, f16};
use gridlane_conformance::{on_host_devices, reopen};

on_host_devices!(
    unfused_min_and_max_keep_the_first_of_two_zeros,
    one_short_lane_can_be_picked_from_zeros,
);

#[kernel]
fn clamp_zeros(halves: &mut [f16], counts: &[u32], singles: &mut [f32]) {
    halves[UNIT_POS] = f16::ONE.min(halves[UNIT_POS]).max(f16::ZERO);
    singles[UNIT_POS] = (counts[UNIT_POS] as f32).max(-0.0);
}

fn unfused_min_and_max_keep_the_first_of_two_zeros(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| settings.with_fuse(false));
    let (mut halves, mut singles) = (client.create(&[f16::NEG_ZERO; 32])?, client.zeros(32)?);
    let counts = client.zeros(32)?;
    clamp_zeros::launch(
        &client,
        Grid::new(1, 32),
        &mut halves,
        &counts,
        &mut singles,
    )?;
    let halves = client.read(&halves)?.into_iter().map(f16::to_bits);
    assert_eq!(Vec::from_iter(halves), [0x8000; 32]);
    let singles = client.read(&singles)?.into_iter().map(f32::to_bits);
    assert_eq!(Vec::from_iter(singles), [0; 32]);
    Ok(())
}

#[kernel]
fn first_only(out: &mut [f32], value: u16) {
    out[UNIT_POS] = if UNIT_POS < 1 { value } else { 0 } as f32;
}

fn one_short_lane_can_be_picked_from_zeros(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| settings.with_plane_dim(32));
    let mut out = client.create(&[1.0; 32])?;
    first_only::launch(&client, Grid::new(1, 32), &mut out, 7)?;
    let wanted: [f32; 32] = std::array::from_fn(|unit| if unit == 0 { 7.0 } else { 0.0 });
    assert_eq!(client.read(&out)?, wanted);
    Ok(())
}
