//! Kernels that some release of LLVM gets wrong unless the printer works around it.

use gridlane::prelude::*;
use gridlane::{Result, f16};
use gridlane_conformance::{on_host_devices, reopen};

on_host_devices!(unfused_min_and_max_keep_the_first_of_two_zeros);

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
