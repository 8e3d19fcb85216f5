//! Launches that are refused at the call.

use gridlane::prelude::*;
use gridlane::{Error, Result};
use gridlane_conformance::{on_every_device, reopen};

use super::{Neighbours, assert_mentions, double};

on_every_device!(
    an_oversized_or_empty_cube_is_refused,
    too_much_shared_memory_is_refused,
    an_oversized_allocation_is_refused,
    a_buffer_from_another_device_is_refused,
    the_same_bytes_bound_twice_are_refused,
    a_buffer_too_short_for_a_vector_is_refused,
);

fn an_oversized_or_empty_cube_is_refused(client: &Client) -> Result<()> {
    let (neighbours, mut out) = Neighbours::around(client, 8)?;
    let most = client.properties().max_cube_units as usize;
    for units in [
        [most + 1, 1, 1],
        [most, 2, 1],
        [1 << 32, 1 << 32, 1],
        [0, 1, 1],
    ] {
        let error =
            double::launch(client, Grid::new(1, units), &neighbours.after, &mut out).unwrap_err();
        assert!(matches!(error, Error::CubeSize { .. }), "{error}");
        assert_mentions(&error, &[&format!("{units:?}"), &most.to_string()]);
        neighbours.assert_intact(client)?;
    }
    let error = double::launch(
        client,
        Grid::new(usize::MAX, 1),
        &neighbours.after,
        &mut out,
    )
    .unwrap_err();
    assert!(matches!(error, Error::GridSize { .. }), "{error}");
    neighbours.assert_intact(client)
}

#[kernel]
fn through_shared(out: &mut [u32], #[comptime] len: usize) {
    let mut tile = Shared::<u32>::new(len);
    tile[len - 1 - UNIT_POS] = UNIT_POS as u32;
    sync_cube();
    out[UNIT_POS] = tile[len - 2 + UNIT_POS];
}

fn too_much_shared_memory_is_refused(client: &Client) -> Result<()> {
    let (neighbours, mut out) = Neighbours::around(client, 2)?;
    let most = client.properties().max_shared_bytes as usize / 4;
    let beyond_any_device =
        [1 << 32, 1 << 62, usize::MAX].map(|len| (len, "elements in one array"));
    for (len, cause) in [(most + 1, "shared")].into_iter().chain(beyond_any_device) {
        let error = through_shared::launch(client, Grid::new(1, 2), &mut out, len).unwrap_err();
        assert_mentions(&error, &[cause]);
        neighbours.assert_intact(client)?;
    }
    let mut out = client.empty(2)?;
    through_shared::launch(client, Grid::new(1, 2), &mut out, most)?;
    assert_eq!(client.read(&out)?, [1, 0]);
    Ok(())
}

fn an_oversized_allocation_is_refused(client: &Client) -> Result<()> {
    let (neighbours, _) = Neighbours::around(client, 2)?;
    for len in [1 << 50, usize::MAX] {
        let error = client.empty::<u32>(len).unwrap_err();
        assert!(
            matches!(error, Error::BufferSize { .. } | Error::OutOfMemory { .. }),
            "{error}"
        );
        neighbours.assert_intact(client)?;
    }
    Ok(())
}

fn a_buffer_from_another_device_is_refused(client: &Client) -> Result<()> {
    let (neighbours, mut out) = Neighbours::around(client, 8)?;
    let other = reopen(client, |settings| settings);
    let mut foreign = other.create(&[5; 8])?;
    for result in [
        double::launch(client, Grid::cover(8), &foreign, &mut out),
        double::launch(client, Grid::cover(8), &neighbours.after, &mut foreign),
    ] {
        assert_mentions(&result.unwrap_err(), &["another device"]);
    }
    assert_eq!(other.read(&foreign)?, [5; 8]);
    neighbours.assert_intact(client)
}

fn the_same_bytes_bound_twice_are_refused(client: &Client) -> Result<()> {
    let (neighbours, out) = Neighbours::around(client, 8)?;
    for (x, mut out) in [
        (out.clone(), out.clone()),
        (out.slice(..5)?, out.slice(4..)?),
    ] {
        let error = double::launch(client, Grid::cover(8), &x, &mut out).unwrap_err();
        assert_mentions(&error, &["`double`", "same bytes twice"]);
        neighbours.assert_intact(client)?;
    }
    Ok(())
}

#[kernel]
fn halve(x: &mut [Vector<f32, 4>]) {
    x[ABSOLUTE_POS] *= 0.5;
}

fn a_buffer_too_short_for_a_vector_is_refused(client: &Client) -> Result<()> {
    let floats = client.create(&[2.0f32; 5])?;
    assert!(floats.slice(..1)?.cast::<Vector<f32, 4>>().is_err());
    assert!(floats.cast::<Vector<f32, 4>>().is_err());
    halve::launch(client, Grid::new(1, 1), &mut floats.slice(1..)?.cast()?)?;
    assert_eq!(client.read(&floats)?, [2.0, 1.0, 1.0, 1.0, 1.0]);
    Ok(())
}
