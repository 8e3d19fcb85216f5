//! Asynchronous copies land by the wait that covers them, whatever their alignment.

use std::fmt::Debug;

use gridlane::Result;
use gridlane::matrix::{commit_copies, copy_async, wait_for_copies};
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::{assert_mentions, fault_of};

on_every_device!(
    a_pipeline_of_copies_sees_every_tile,
    a_copy_is_checked_at_both_ends
);

const STAGES: usize = 3;
const UNITS: usize = 16;

/// Reverses each tile, while the next two are on their way.
#[kernel]
fn reverse_tiles<T: Numeric>(x: &[T], out: &mut [T], #[comptime] each: usize) {
    let (len, own) = (each * CUBE_DIM, each * UNIT_POS);
    let (mut stages, tiles) = (Shared::<T>::new(STAGES * len), x.len() / len);
    for tile in 0..tiles + STAGES - 1 {
        if tile < tiles {
            copy_async(
                &mut stages[tile % STAGES * len + own..],
                &x[tile * len + own..],
                each,
            );
        }
        commit_copies();
        wait_for_copies(STAGES - 1);
        sync_cube();
        if let Some(done) = tile.checked_sub(STAGES - 1) {
            for at in own..own + each {
                out[done * len + at] = stages[done % STAGES * len + len - 1 - at];
            }
        }
        sync_cube();
    }
}

fn check<T: Numeric + Element + Debug>(client: &Client, each: usize, offset: usize) -> Result<()> {
    let x = Vec::from_iter((0..offset + 5 * each * UNITS).map(|nth| T::from_i32(nth as i32 % 101)));
    let (on_device, mut out) = (
        client.create(&x)?.slice(offset..)?,
        client.empty(x.len() - offset)?,
    );
    reverse_tiles::launch(client, Grid::new(1, UNITS), &on_device, &mut out, each)?;
    let wanted = x[offset..]
        .chunks(each * UNITS)
        .flat_map(|tile| tile.iter().rev().copied());
    assert_eq!(
        client.read(&out)?,
        Vec::from_iter(wanted),
        "{each} from {offset}"
    );
    Ok(())
}

pub(super) fn a_pipeline_of_copies_sees_every_tile(client: &Client) -> Result<()> {
    check::<f16>(client, 8, 0)?;
    check::<f16>(client, 8, 1)?;
    check::<i8>(client, 12, 0)?;
    check::<f32>(client, 3, 1)
}

#[kernel]
fn one_copy(x: &[u32], out: &mut [u32], [to, from]: [usize; 2], #[comptime] mistake: u32) {
    let mut tile = Shared::<u32>::new(80);
    match mistake {
        0 => copy_async(&mut tile, x, from),
        1 => copy_async(&mut tile, x, 65),
        2 => copy_async(&mut tile, out, 4),
        3 => copy_async(out, x, 4),
        4 => wait_for_copies(to),
        _ => copy_async(&mut tile[to..], &x[from..], 4),
    }
    commit_copies();
    wait_for_copies(0);
    out[0] = tile[to + 3];
}

fn a_copy_is_checked_at_both_ends(client: &Client) -> Result<()> {
    let x = client.create(&[1, 2, 3, 4, 5])?;
    let run = |ends, mistake| {
        let mut out = client.zeros(4)?;
        one_copy::launch(client, Grid::new(1, 1), &x, &mut out, ends, mistake)?;
        client.read(&out)
    };
    assert_eq!(run([76, 1], 5)?[0], 5);
    assert_eq!(fault_of(run([77, 1], 5)).details, [3, 3]);
    assert_eq!(fault_of(run([0, 3], 5)).details, [3, 2]);
    let causes = [
        "known only when",
        "at most 256 bytes",
        "goes from a kernel's `&[T]`",
        "to shared memory",
        "comptime number",
    ];
    for (mistake, cause) in (0..).zip(causes) {
        assert_mentions(&run([0, 1], mistake).unwrap_err(), &[cause, "copies.rs"]);
    }
    Ok(())
}
