//! A replay does what the recorded calls would do.

use gridlane::prelude::*;
use gridlane::{Result, Settings};
use gridlane_conformance::{on_every_device, reopen};

use super::{add_to, dawdle, double, doubled, gather, over};
use crate::runtime::{assert_fails, shuffled};

on_every_device!(
    each_replay_sees_new_contents,
    copies_writes_and_grids_from_buffers_are_replayed,
    a_graph_stays_right_across_relocation,
    a_graph_stays_right_across_spill,
    a_failed_recording_leaves_the_next_one_alone,
    a_fault_spoils_only_what_follows_from_it,
    temporaries_share_memory,
    replays_are_ordered_with_other_streams,
    graphs_nest_and_may_be_long,
);

fn each_replay_sees_new_contents(client: &Client) -> Result<()> {
    let (mut x, mut total) = (client.create(&[1, 2])?, client.zeros(2)?);
    let graph = client.record(|| {
        // Another client of the device is recorded too.
        add_to(&client.stream(), &mut total, 1)?;
        doubled(client, &doubled(client, &x)?)
    })?;
    assert_eq!(client.read(&total)?, [0, 0]);
    assert_fails(client.read(graph.output()), &["`replay`"]);
    for round in 1..4 {
        client.write(&mut x, &[round, 10 * round])?;
        client.replay(&graph)?;
        assert_eq!(client.read(graph.output())?, [4 * round, 40 * round]);
    }
    assert!(!x.can_mut());
    client.replay(&graph)?;
    drop(graph);
    assert!(x.can_mut());
    assert_eq!(client.read(&total)?, [4, 4]);
    Ok(())
}

fn copies_writes_and_grids_from_buffers_are_replayed(client: &Client) -> Result<()> {
    let (mut cubes, mut out) = (client.create(&[1, 1, 1])?, client.empty(4)?);
    let mut graph = client.record(|| {
        let (mut counter, table) = (client.create(&[5u32; 2])?, client.create(&[1u32; 2])?);
        add_to(client, &mut counter, 1)?;
        client.write_zeros(&mut out)?;
        client.copy(&counter, &mut out.slice(..2)?)?;
        client.write(&mut out.slice(3..)?, vec![9])?;
        super::add::launch(client, Grid::from_buffer(&cubes, 1), &mut out, 100)?;
        double::launch(
            client,
            Grid::new(1, 1),
            &client.empty(0)?,
            &mut client.empty(0)?,
        )?;
        Ok((doubled(client, &table)?, table))
    })?;
    assert!(!cubes.can_mut());
    client.replay(&graph)?;
    assert_eq!(client.read(&out)?, [106, 6, 0, 9]);
    assert_eq!(client.read(&graph.output().0)?, [2, 2]);

    client.write(&mut cubes, &[3, 1, 1])?;
    client.write(&mut graph.output_mut().1, &[3, 4])?;
    drop(cubes);
    client.replay(&graph)?;
    assert_eq!(client.read(&out)?, [106, 106, 100, 9]);
    assert_eq!(client.read(&graph.output().0)?, [6, 8]);
    Ok(())
}

const MIB: usize = (1 << 20) / size_of::<u32>();

fn a_graph_stays_right_across_relocation(client: &Client) -> Result<()> {
    let client = &reopen(client, |settings| settings.with_spill(false));
    let mut gaps = vec![client.empty::<u32>(3 * MIB)?];
    let x = client.create(&[1, 2, 3])?;
    gaps.push(client.empty(3 * MIB)?);
    let graph = client.record(|| doubled(client, &doubled(client, &x)?))?;
    drop(x);
    for round in 0..4 {
        client.replay(&graph)?;
        let bystander = client.create(&[round; 64])?;
        gaps.clear();
        client.memory_cleanup()?;
        gaps.push(client.zeros((round as usize + 1) * MIB)?);
        client.write_zeros(&mut graph.output().clone())?;
        client.replay(&graph)?;
        assert_eq!(client.read(graph.output())?, [4, 8, 12]);
        assert_eq!(client.read(&bystander)?, [round; 64]);
    }
    assert!(client.memory_usage().moved_bytes > 0);
    Ok(())
}

fn a_graph_stays_right_across_spill(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(8 << 20).with_spill(true);
    let client = &reopen(client, tight);
    // The first graph fits the device, and the second does so only a part at a time.
    for count in [2, 5] {
        let buffers = (0..count).map(|_| client.zeros::<u32>(2 * MIB));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;
        let graph = client.record(|| {
            let tail = |buffer: &Buffer<u32>| buffer.slice(2 * MIB - 1..);
            (buffers.iter()).try_for_each(|buffer| add_to(client, &mut tail(buffer)?, 3))
        })?;
        for _ in 0..2 {
            client.replay(&graph)?;
            drop(client.zeros::<u32>(7 * MIB)?);
            assert!(client.memory_usage().spilled_bytes > 0);
        }
        for buffer in &buffers {
            assert_eq!(client.read(&buffer.slice(2 * MIB - 2..)?)?, [0, 6]);
        }
    }
    Ok(())
}

fn a_failed_recording_leaves_the_next_one_alone(client: &Client) -> Result<()> {
    let (mut x, other) = (client.create(&[1])?, reopen(client, |settings| settings));
    let mut foreign = other.create(&[1])?;
    let mut attempt = |misstep: &mut dyn FnMut(&mut Buffer<u32>) -> Result<()>| {
        client.record(|| add_to(client, &mut x, 100).and_then(|()| misstep(&mut x)))
    };
    let waits = ["cannot read, wait"];
    assert_fails(attempt(&mut |x| client.read(x).map(drop)), &waits);
    assert_fails(attempt(&mut |x| client.resource(x).map(drop)), &waits);
    assert_fails(attempt(&mut |_| client.sync()), &waits);
    assert_fails(
        attempt(&mut |_| client.profile(|| Ok(())).map(drop)),
        &waits,
    );
    assert_fails(
        attempt(&mut |_| add_to(&other, &mut foreign, 1)),
        &["another"],
    );
    assert_fails(
        attempt(&mut |x| double::launch(client, over(x), &x.clone(), x)),
        &["same bytes"],
    );
    let panics = std::panic::AssertUnwindSafe(|| attempt(&mut |_| panic!("in a recording")));
    assert!(std::panic::catch_unwind(panics).is_err());

    let graph = client.record(|| add_to(client, &mut x, 1))?;
    assert_fails(other.replay(&graph), &["another device"]);
    client.replay(&graph)?;
    client.replay(&client.record(|| Ok(()))?)?;
    assert_eq!(
        (client.read(&x)?, other.read(&foreign)?),
        (vec![2], vec![1])
    );
    Ok(())
}

fn a_fault_spoils_only_what_follows_from_it(client: &Client) -> Result<()> {
    let (table, mut indices) = (client.create(&[10, 20])?, client.create(&[2])?);
    let mut graph = client.record(|| {
        let mut picked = client.empty(1)?;
        gather::launch(client, over(&picked), &table, &indices, &mut picked)?;
        let derived = doubled(client, &picked)?;
        // This temporary takes the place of `picked`.
        let apart = doubled(client, &doubled(client, &table.slice(..1)?)?)?;
        Ok((derived, apart))
    })?;
    client.replay(&graph)?;
    assert_fails(client.read(&graph.output().0), &["`gather`", "index 2"]);
    assert_eq!(client.read(&graph.output().1)?, [40]);
    assert_fails(client.sync(), &["`gather`"]);

    client.write(&mut indices, &[1])?;
    client.write_zeros(&mut graph.output_mut().0)?;
    client.replay(&graph)?;
    assert_eq!(client.read(&graph.output().0)?, [40]);

    let mut unwritten = client.empty(1)?;
    assert!(double::launch(client, Grid::new(1, 0), &table, &mut unwritten).is_err());
    let graph = client.record(|| doubled(client, &unwritten))?;
    client.replay(&graph)?;
    assert_fails(client.read(graph.output()), &["a cube of"]);
    Ok(())
}

fn temporaries_share_memory(client: &Client) -> Result<()> {
    let x = client.create(&[1; 64])?;
    let graph = client.record(|| {
        let early = doubled(client, &x)?;
        let late = (0..20).try_fold(x.clone(), |last, _| doubled(client, &last))?;
        Ok((doubled(client, &early)?, late))
    })?;
    // The input, two outputs, `early`, and two that take turns.
    assert_eq!(client.memory_usage().live_buffers, 6);
    client.replay(&graph)?;
    let (early, late) = graph.output();
    assert_eq!(
        client.read_many((early, late))?,
        (vec![4; 64], vec![1 << 20; 64])
    );
    Ok(())
}

fn replays_are_ordered_with_other_streams(client: &Client) -> Result<()> {
    let mut x = client.zeros(1)?;
    let graph = client.record(|| {
        dawdle(client, 20)?;
        add_to(client, &mut x, 1)
    })?;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let (stream, graph, mut x) = (client.stream(), &graph, x.clone());
            scope.spawn(move || {
                for _ in 0..10 {
                    stream.replay(graph).unwrap();
                    add_to(&stream, &mut x, 100).unwrap();
                }
            });
        }
    });
    assert_eq!(client.read(&x)?, [4040]);
    Ok(())
}

fn graphs_nest_and_may_be_long(client: &Client) -> Result<()> {
    let mut x = client.zeros(1)?;
    let inner = client.record(|| (0..100).try_for_each(|_| add_to(client, &mut x, 1)))?;
    let outer = client.record(|| (0..42).try_for_each(|_| client.replay(&inner)))?;
    drop(inner);
    client.replay(&outer)?;
    assert_eq!(client.read(&x)?, [4200]);
    Ok(())
}

/// On a device that runs its queues in any order that the fences allow.
#[test]
fn random_graphs_agree_with_the_same_calls_on_the_host() -> Result<()> {
    for seed in 0..30 {
        let (client, control) = shuffled::open_seeded(&Settings::default(), seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let streams = [(); 3].map(|()| client.stream());
        let mut model: Vec<u32> = (0..6).collect();
        let buffer = client.create(&model)?;
        let cell = |at: usize| buffer.slice(at..=at);
        // Each step doubles one cell into another, by way of some temporaries.
        let mut program = || -> Vec<_> {
            let step = |_| (rng.usize(..6), rng.u32(1..4), rng.usize(..6));
            (0..4).map(step).collect()
        };
        let programs = [(); 3].map(|()| program());
        let queue = |client: &Client, program: &[(usize, u32, usize)]| {
            program.iter().try_for_each(|&(from, times, to)| {
                let result = (0..times).try_fold(cell(from)?, |x, _| doubled(client, &x))?;
                client.copy(&result, &mut cell(to)?)?;
                add_to(client, &mut cell(to)?, 1)
            })
        };
        let record = |program: &Vec<_>| client.record(|| queue(&client, program));
        let graphs = programs.iter().map(record).collect::<Result<Vec<_>>>()?;
        for _ in 0..20 {
            let (which, stream) = (rng.usize(..3), &streams[rng.usize(..3)]);
            match rng.u8(..8) {
                0 => client.memory_cleanup().and(stream.replay(&graphs[which]))?,
                1 | 2 => queue(stream, &programs[which])?,
                _ => stream.replay(&graphs[which])?,
            }
            for &(from, times, to) in &programs[which] {
                model[to] = (model[from] << times).wrapping_add(1);
            }
        }
        assert_eq!(client.read(&buffer)?, model, "seed {seed}");
        drop((graphs, buffer, streams, client));
        control.assert_closed_cleanly();
    }
    Ok(())
}
