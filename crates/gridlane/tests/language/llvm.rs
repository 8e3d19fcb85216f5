//! Kernels that LLVM 22 compiles wrongly unless the emitter steers it clear. It gives both lanes of
//! a stored pair to a load that widens the first, and with AVX-512 it does not narrow a value that
//! one lane alone stores.

use gridlane::prelude::*;
use gridlane::{Result, Settings};

/// The CPU device for each target that this processor can run.
fn clients(change: impl Fn(Settings) -> Settings) -> Vec<Client> {
    let targets = [
        ("native", true),
        #[cfg(target_arch = "x86_64")]
        ("sse2", true),
        #[cfg(target_arch = "x86_64")]
        (
            "avx2",
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
        ),
    ];
    let open = |(target, _)| {
        let settings = Settings::from_env()
            .unwrap()
            .with_device("cpu")
            .without_cache();
        let client = Client::open_with(&change(settings.with_cpu_target(target))).unwrap();
        assert_eq!(client.properties().id, "cpu");
        client
    };
    targets
        .into_iter()
        .filter(|(_, runs)| *runs)
        .map(open)
        .collect()
}

#[kernel]
fn differences(x: &[i16], odd_one: u32, out: &mut [u32]) {
    let at = if UNIT_POS_X != odd_one as usize {
        UNIT_POS_X
    } else {
        UNIT_POS_X * 2
    } % 64;
    let first = x[at] + 20_717;
    out[ABSOLUTE_POS] = (x[at + 1] - first) as u32;
}

#[test]
fn planes_of_two_gather_neighbours() -> Result<()> {
    let data: Vec<i16> = (0..65).map(|at| at * at).collect();
    let expected = |unit| (if unit == 5 { 21 } else { 2 * unit + 1 } - 20_717) as u32;
    for client in clients(|settings| settings.with_plane_dim(2)) {
        let (x, mut out) = (client.create(&data)?, client.empty(17)?);
        // SAFETY: every index is at most 64, and there is an element for each unit.
        unsafe { differences::launch_unchecked(&client, Grid::new(1, 17), &x, 5, &mut out) }?;
        assert_eq!(client.read(&out)?, Vec::from_iter((0..17i32).map(expected)));
    }
    Ok(())
}

#[kernel]
fn scatter_pairs(out: &mut [u32]) {
    let mut tile = Shared::<u32>::new(16);
    let at = UNIT_POS * 5 % 8 * 2;
    tile[at] = 1;
    tile[at + 1] = 2;
    out[ABSOLUTE_POS] = tile[at] + tile[at + 1];
}

#[test]
fn a_small_cube_scatters_neighbours() -> Result<()> {
    for client in clients(|settings| settings) {
        let mut out = client.empty(8)?;
        scatter_pairs::launch(&client, Grid::new(1, (2, 4)), &mut out)?;
        assert_eq!(client.read(&out)?, [3; 8]);
    }
    Ok(())
}

#[kernel]
fn narrow<From: Int, To: Int>(x: &[From], out: &mut [To]) {
    // Only LLVM works out that this is unit 2.
    if UNIT_POS * UNIT_POS == 4 {
        out[UNIT_POS] = (x[UNIT_POS] / 3u32.cast::<From>()).cast();
    }
}

#[test]
fn a_lone_lane_stores_no_more_than_its_element() -> Result<()> {
    fn check<From: Int + Element, To: Int + Element>(client: &Client) -> Result<()> {
        let wide: From = 0x0807_0605_0403_0201u64.cast();
        let (x, mut expected) = (client.create(&[wide * 3u32.cast(); 16])?, [To::ZERO; 16]);
        let mut out = client.create(&expected)?;
        let units = client.properties().plane_dim as usize;
        // SAFETY: both buffers have an element 2.
        unsafe { narrow::launch_unchecked(client, Grid::new(1, units), &x, &mut out) }?;
        expected[2] = wide.cast();
        assert_eq!(client.read(&out)?, expected);
        Ok(())
    }
    let planes = [4, 8, 16].map(|lanes| clients(|settings| settings.with_plane_dim(lanes)));
    for client in planes.into_iter().flatten() {
        check::<u32, u8>(&client)?;
        check::<u32, u16>(&client)?;
        check::<u64, u32>(&client)?;
    }
    Ok(())
}
