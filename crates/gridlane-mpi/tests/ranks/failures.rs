//! Whatever goes wrong on one rank is an error on the others, and never a hang.

use gridlane::prelude::*;
use gridlane_mpi::{Error, Op, Result, World};

use crate::DEVICES;
use crate::launcher::{exit, in_job, launch, on_ranks, open};

#[track_caller]
fn assert_fails(result: Result<()>, parts: &[&str]) {
    let message = result.expect_err("the call should fail").to_string();
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

#[test]
fn a_mistake_on_one_rank_is_an_error_on_all_and_changes_nothing() {
    on_ranks(&[2, 4], |world| {
        for &device in DEVICES {
            let client = open(world, device)?;
            collectives_must_agree(world, &client)?;
            messages_must_agree(world, &client)?;
            failed_buffers_are_not_sent(world, &client)?;
            calls_cannot_be_recorded(world, &client)?;
            assert_eq!(client.memory_usage().pinned_buffers, 0);
        }
        Ok(())
    });
}

fn collectives_must_agree(world: &World, client: &Client) -> Result<()> {
    let (size, is_odd_one) = (world.size(), world.rank() == 1);
    let (input, mut output) = (client.create(vec![1u32; 8])?, client.create(vec![7u32; 8])?);

    let len = if is_odd_one { 4 } else { 8 };
    let unequal = world.all_reduce(
        client,
        &input.slice(..len)?,
        &mut output.slice(..len)?,
        Op::Sum,
    );
    assert!(matches!(
        unequal,
        Err(Error::Mismatch { other_rank: 1, .. })
    ));
    assert_fails(unequal, &["of 8 4-byte", "of 4 4-byte"]);

    let types = match is_odd_one {
        true => world.broadcast(client, &mut output.cast::<f32>()?, 0),
        false => world.broadcast(client, &mut output, 0),
    };
    assert_fails(types, &["`u32`", "`f32`"]);

    let op = if is_odd_one { Op::Max } else { Op::Sum };
    assert_fails(
        world.all_reduce(client, &input, &mut output, op),
        &["Max", "Sum"],
    );
    let root = usize::from(is_odd_one);
    assert_fails(
        world.broadcast(client, &mut output, root),
        &["from rank 0", "from rank 1"],
    );
    assert_fails(
        world.broadcast(client, &mut output, size),
        &["there is no rank"],
    );

    let calls = match is_odd_one {
        true => world.barrier(),
        false => world.all_gather(client, &input.slice(..8 / size)?, &mut output),
    };
    assert_fails(calls, &["`barrier`", "`all_gather`"]);

    let mut part = output.slice(..8 / size - usize::from(is_odd_one))?;
    let short = world.reduce_scatter(client, &input, &mut part, Op::Sum);
    assert_eq!(
        matches!(short, Err(Error::Remote { rank: 1, .. })),
        !is_odd_one
    );
    assert_fails(short, &["the whole has 8 elements"]);

    let mut target = match is_odd_one {
        true => world.open("interpreter")?.zeros(8)?,
        false => output.clone(),
    };
    assert_fails(
        world.all_reduce(client, &input, &mut target, Op::Sum),
        &["another device"],
    );

    assert_eq!(client.read(&output)?, [7; 8]);
    world.all_reduce(client, &input, &mut output, Op::Sum)?;
    assert_eq!(client.read(&output)?, [size as u32; 8]);
    Ok(())
}

fn messages_must_agree(world: &World, client: &Client) -> Result<()> {
    let (rank, mut buffer) = (world.rank(), client.create(&[7u32; 2])?);
    let lengths = match rank % 2 {
        0 => world.send(client, &client.zeros::<u32>(3)?, rank ^ 1),
        _ => world.receive(client, &mut buffer, rank ^ 1),
    };
    assert_fails(lengths, &["a send of 3", "a receive of 2"]);
    assert_fails(world.send(client, &buffer, rank ^ 1), &["ranks disagree"]);
    assert_fails(
        world.receive(client, &mut buffer, rank ^ 1),
        &["ranks disagree"],
    );
    assert_fails(world.send(client, &buffer, rank), &["ranks disagree"]);
    assert_fails(
        world.send(client, &buffer, usize::MAX),
        &["there is no rank"],
    );

    // Twice, since the tag of a header alternates.
    for _ in 0..2 {
        if rank == 0 {
            assert_fails(
                world.receive(client, &mut buffer, 1),
                &["rank 1 is in `barrier`"],
            );
        }
        world.barrier()?;
    }
    assert_eq!(client.read(&buffer)?, [7; 2]);
    Ok(())
}

fn calls_cannot_be_recorded(world: &World, client: &Client) -> Result<()> {
    let (rank, mut buffer) = (world.rank(), client.create(&[world.rank() as u32])?);
    let mut calls = || {
        let passed = match rank % 2 {
            0 => world.send(client, &buffer, rank ^ 1),
            _ => world.receive(client, &mut buffer, rank ^ 1),
        };
        Ok([passed, world.broadcast(client, &mut buffer, 0)])
    };
    let results = match rank % 2 {
        0 => calls()?,
        _ => client.record(calls)?.output().clone(),
    };
    for result in results {
        assert_fails(result, &["inside the closure of `record`"]);
    }
    assert_eq!(client.read(&buffer)?, [rank as u32]);
    Ok(())
}

#[kernel]
fn store_at(out: &mut [u32], at: usize) {
    out[at] = 1;
}

fn failed_buffers_are_not_sent(world: &World, client: &Client) -> Result<()> {
    let (rank, mut buffer) = (world.rank(), client.zeros::<u32>(4)?);
    store_at::launch(
        client,
        Grid::new(1, 1),
        &mut buffer,
        if rank == 1 { 4 } else { 0 },
    )?;
    let reduced = world.all_reduce_in_place(client, &mut buffer, Op::Sum);
    assert_eq!(
        matches!(reduced, Err(Error::Local(gridlane::Error::Fault(_)))),
        rank == 1
    );
    assert_fails(reduced, &["store_at"]);
    match rank {
        0 => assert_fails(
            world.receive(client, &mut buffer, 1),
            &["rank 1 failed", "store_at"],
        ),
        1 => assert_fails(world.send(client, &buffer, 0), &["store_at"]),
        _ => {}
    }

    // A call that is refused leaves the failure, and one that succeeds clears it.
    assert_fails(
        world.broadcast(client, &mut buffer, usize::from(rank == 0)),
        &["disagree"],
    );
    assert_eq!(client.read(&buffer).is_err(), rank == 1);
    world.broadcast(client, &mut buffer, 0)?;
    assert_eq!(client.read(&buffer)?, [1, 0, 0, 0]);
    Ok(())
}

#[test]
fn a_rank_that_returns_early_or_panics_hangs_no_other() -> Result<()> {
    if !in_job() {
        let job = launch(4, &[]);
        assert!(!job.succeeded && job.stderr.contains("a mistake of the program's"));
        assert_eq!(job.stdout.matches("told of both").count(), 2);
        return Ok(());
    }
    let world = World::init()?;
    let client = world.open("interpreter")?;
    match world.rank() {
        2 => return Ok(()),
        3 => panic!("a mistake of the program's"),
        _ => {}
    }
    let mut buffer = client.zeros::<f32>(1)?;
    let reduced = world.all_reduce_in_place(&client, &mut buffer, Op::Sum);
    assert!(matches!(reduced, Err(Error::Left { rank: 2, .. })));
    assert_fails(world.receive(&client, &mut buffer, 3), &["rank 3 has left"]);
    assert_fails(world.send(&client, &buffer, 2), &["rank 2 has left"]);
    println!("told of both");
    Ok(())
}

#[cfg(unix)]
#[test]
fn killing_a_rank_ends_the_job_with_an_error() -> Result<()> {
    if !in_job() {
        let job = launch(4, &[]);
        assert!(!job.succeeded && job.stdout.contains("about to be killed"));
        assert!(!job.stdout.contains("reduced without it"));
        return Ok(());
    }
    let world = World::init()?;
    let client = open(&world, "cpu")?;
    let mut buffer = client.zeros::<f32>(1 << 16)?;
    world.all_reduce_in_place(&client, &mut buffer, Op::Sum)?;
    if world.rank() == 2 {
        println!("about to be killed");
        // SAFETY: the signal goes to this process, which runs nothing more.
        unsafe { libc::raise(libc::SIGKILL) };
    }
    world.all_reduce_in_place(&client, &mut buffer, Op::Sum)?;
    println!("reduced without it");
    exit(0)
}
