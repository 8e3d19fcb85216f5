//! Replays, as native graphs.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_cuda_double::{Double, OUT_OF_MEMORY};

use crate::{add, add_to, assert_fails, eventually, open, settings};

fn counts(gpu: Double) -> [u64; 3] {
    [
        "cuGraphInstantiateWithFlags",
        "cuGraphLaunch",
        "cuLaunchKernel",
    ]
    .map(|name| gpu.calls(name))
}

#[test]
fn a_graph_is_built_once_and_launched_whole() -> Result<()> {
    let (gpu, client) = open();
    let (mut x, mut sum, mut out) = (client.empty(4)?, client.empty(4)?, client.empty(4)?);
    let graph = client.record(|| {
        client.write_zeros(&mut sum)?;
        (0..1100).try_for_each(|_| add_to(&client, &x, &mut sum))?;
        client.copy(&sum, &mut out)
    })?;
    for value in 1..=3 {
        client.write(&mut x, &[value; 4])?;
        client.replay(&graph)?;
        assert_eq!(client.read(&out)?, [value * 1100; 4]);
    }
    // So many commands make two.
    assert_eq!(counts(gpu), [2, 6, 0]);
    drop((graph, client, x, sum, out));
    eventually(|| gpu.live_objects() == 0);
    Ok(())
}

#[test]
fn it_is_rebuilt_when_a_buffer_has_moved() -> Result<()> {
    let gpu = Double::sm_90();
    let client = Client::open_with(&settings(gpu).with_memory_budget(4 << 20))?;
    let spacer = client.zeros::<u8>(1 << 20)?;
    let (x, mut sum) = (client.create(&[1; 4])?, client.zeros(4)?);
    let graph = client.record(|| (0..3).try_for_each(|_| add_to(&client, &x, &mut sum)))?;
    client.replay(&graph)?;
    drop(spacer);
    // This takes the whole budget, so all else goes to the host and comes back elsewhere.
    drop(client.zeros::<u8>(4 << 20)?);
    client.replay(&graph)?;
    client.replay(&graph)?;
    assert_eq!(client.read(&sum)?, [9; 4]);
    assert_eq!(counts(gpu), [2, 3, 0]);
    Ok(())
}

#[kernel]
fn pick(x: &[u32], at: &[u32], out: &mut [u32]) {
    out[0] = x[at[0] as usize];
}

#[test]
fn a_fault_belongs_to_one_launch_of_one_replay() -> Result<()> {
    let (gpu, client) = open();
    let (x, mut places) = (client.create(&[5, 6])?, client.zeros(3)?);
    let mut outs = [client.zeros(1)?, client.zeros(1)?, client.zeros(1)?];
    let graph = client.record(|| {
        outs.iter_mut().enumerate().try_for_each(|(at, out)| {
            pick::launch(&client, Grid::new(1, 1), &x, &places.slice(at..)?, out)
        })
    })?;
    for (client, index) in [(&client, 77), (&client, 88), (&client.stream(), 99)] {
        client.write(&mut places, &[0, index, 1])?;
        client.replay(&graph)?;
        assert_fails(client.read(&outs[1]), &[&format!("index {index}")]);
        assert_eq!(client.read_many([&outs[0], &outs[2]])?, [[5], [6]]);

        client.write_zeros(&mut outs[1])?;
        client.write(&mut places, &[1, 0, 0])?;
        client.replay(&graph)?;
        assert_eq!(client.read_many([&outs[0], &outs[1]])?, [[6], [5]]);
    }
    assert_eq!(counts(gpu)[1..], [6, 0]);
    Ok(())
}

#[test]
fn what_cannot_be_a_node_still_runs_in_its_place() -> Result<()> {
    for has_room in [true, false] {
        let (gpu, client) = open();
        let (mut a, mut b) = (client.create(&[1; 4])?, client.zeros(4)?);
        let cubes = client.create(&[1, 1, 1])?;
        let graph = client.record(|| {
            (0..3).try_for_each(|_| add_to(&client, &a, &mut b))?;
            add::launch(&client, Grid::from_buffer(&cubes, 4), &b, &mut a)?;
            (0..3).try_for_each(|_| add_to(&client, &a, &mut b))
        })?;
        if !has_room {
            gpu.fail("cuGraphInstantiateWithFlags", 0, OUT_OF_MEMORY);
        }
        client.replay(&graph)?;
        assert_eq!(client.read(&b)?, [15; 4]);
        assert_eq!(counts(gpu)[1..], if has_room { [2, 1] } else { [1, 4] });
    }
    Ok(())
}
