//! Each call against the same worked out on the host.

use std::fmt::Debug;
use std::path::Path;

use gridlane::prelude::*;
use gridlane::{Settings, f16};
use gridlane_mpi::{Op, Reducible, Result, World};

use crate::DEVICES;
use crate::launcher::{in_job, launch, on_ranks, open};

#[test]
fn each_call_matches_the_host_on_1_2_and_4_ranks() {
    on_ranks(&[1, 2, 4], |world| {
        for &device in DEVICES {
            let client = open(world, device)?;
            every_type_reduces(world, &client)?;
            calls_are_ordered_with_kernels(world, &client)?;
            buffers_may_overlap(world, &client)?;
            // The last length is beyond what MPI sends without waiting for the receiver.
            for (len, message_bytes) in [(0, usize::MAX), (1, 8), (37, 40), (20_001, usize::MAX)] {
                world.limit_message_bytes(message_bytes);
                data_moves(world, &client, len)?;
                reduces(
                    world,
                    &client,
                    len,
                    Op::Sum,
                    |n| n as u32,
                    u32::wrapping_add,
                )?;
            }
            assert_eq!(client.memory_usage().pinned_buffers, 0);
        }
        // Ranks need not be on devices of one kind.
        data_moves(
            world,
            &open(
                world,
                [DEVICES[DEVICES.len() - 1], "interpreter"][world.rank() % 2],
            )?,
            100,
        )
    });
}

/// Differs from rank to rank and from place to place.
fn noise(rank: usize, at: usize) -> u64 {
    let stirred = ((rank as u64 + 1) << 32 | at as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (stirred ^ (stirred >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 1
}

fn reduces<T: Reducible + Debug>(
    world: &World,
    client: &Client,
    len: usize,
    op: Op,
    make: impl Fn(u64) -> T,
    combine: impl Fn(T, T) -> T,
) -> Result<()> {
    let whole_len = len * world.size();
    let own = Vec::from_iter((0..whole_len).map(|at| make(noise(world.rank(), at))));
    let reduced = |at| {
        (0..world.size())
            .map(|rank| make(noise(rank, at)))
            .reduce(&combine)
    };
    let expected = Vec::from_iter((0..whole_len).filter_map(reduced));
    // As text, so that NaN equals NaN.
    let check = |found: Vec<T>, expected: &[T]| {
        let name = std::any::type_name::<T>();
        assert_eq!(
            format!("{found:?}"),
            format!("{expected:?}"),
            "{op:?} of {name}, {client:?}"
        );
    };

    let mut input = client.create(&own)?;
    let (mut output, mut part) = (client.empty(whole_len)?, client.empty(len)?);
    world.all_reduce(client, &input, &mut output, op)?;
    check(client.read(&output)?, &expected);
    world.reduce_scatter(client, &input, &mut part, op)?;
    check(client.read(&part)?, &expected[world.rank() * len..][..len]);
    check(client.read(&input)?, &own);
    world.all_reduce_in_place(client, &mut input, op)?;
    check(client.read(&input)?, &expected);
    Ok(())
}

fn every_type_reduces(world: &World, client: &Client) -> Result<()> {
    // Long enough for a library's vector code.
    const LEN: usize = 67;
    macro_rules! integers {
        ($($type:ty),*) => {$(
            let make = |n: u64| n.rotate_right(20) as $type;
            reduces(world, client, LEN, Op::Sum, make, <$type>::wrapping_add)?;
            reduces(world, client, LEN, Op::Product, make, <$type>::wrapping_mul)?;
            reduces(world, client, LEN, Op::Min, make, <$type>::min)?;
            reduces(world, client, LEN, Op::Max, make, <$type>::max)?;
        )*};
    }
    macro_rules! floats {
        ($($type:ty: $from:expr),*) => {$(
            // Sums and products of four of these are exact, in any order.
            let values = [-3.0, -1.5, -0.5, 1.0, 2.0, 3.0, f32::NAN];
            let make = |n: u64| -> $type { $from(values[(n >> 20) as usize % values.len()]) };
            reduces(world, client, LEN, Op::Sum, make, |a, b| a + b)?;
            reduces(world, client, LEN, Op::Product, make, |a, b| a * b)?;
            reduces(world, client, LEN, Op::Min, make, |a, b| if b < a || a.is_nan() { b } else { a })?;
            reduces(world, client, LEN, Op::Max, make, |a, b| if b > a || a.is_nan() { b } else { a })?;
        )*};
    }
    integers!(u8, i8, u16, i16, u32, i32, u64, i64);
    floats!(f16: f16::from_f32, bf16: bf16::from_f32, f32: f32::from, f64: f64::from);
    Ok(())
}

fn data_moves(world: &World, client: &Client, len: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    // Elements of an odd size.
    let of = |rank: usize| {
        let element = |at| {
            *noise(rank, at).to_be_bytes()[1..]
                .first_chunk::<3>()
                .unwrap()
        };
        Vec::from_iter((0..len).map(element))
    };
    let own = client.create(of(rank))?;

    for root in 0..size {
        let mut buffer = client.create(of(rank))?;
        world.broadcast(client, &mut buffer, root)?;
        assert!(client.read(&buffer)? == of(root));
    }

    let mut whole = client.empty(len * size)?;
    world.all_gather(client, &own, &mut whole)?;
    assert!(client.read(&whole)? == Vec::from_iter((0..size).flat_map(of)));

    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let mut passed = client.empty(len)?;
    world.send_receive(client, Some((&own, next)), Some((&mut passed, previous)))?;
    assert!(client.read(&passed)? == of(previous));

    // A relay, in which each rank's send waits for its receive.
    let mut baton = client.create(of(rank))?;
    if rank > 0 {
        world.receive(client, &mut baton, previous)?;
    }
    if next > 0 {
        world.send(client, &baton, next)?;
    }
    assert!(client.read(&baton)? == of(0));

    // Rank 1 is asked to receive only after rank 2 has had what rank 0 sends at the same time.
    match rank {
        _ if size < 3 => {}
        0 => world.send_receive(client, Some((&own, 2)), Some((&mut passed, 1)))?,
        1 => {
            world.receive(client, &mut baton, 2)?;
            world.send(client, &baton, 0)?;
        }
        2 => {
            world.receive(client, &mut baton, 0)?;
            world.send(client, &baton, 1)?;
        }
        _ => {}
    }
    assert!(size < 3 || rank > 0 || client.read(&passed)? == of(0));
    Ok(())
}

fn buffers_may_overlap(world: &World, client: &Client) -> Result<()> {
    let (rank, size) = (world.rank(), world.size() as u32);
    let mut whole = client.create(vec![rank as u32; world.size()])?;
    world.all_gather(client, &whole.slice(rank..=rank)?, &mut whole)?;
    world.all_reduce(client, &whole.clone(), &mut whole, Op::Sum)?;
    assert_eq!(
        client.read(&whole)?,
        Vec::from_iter((0..size).map(|n| n * size))
    );
    Ok(())
}

#[kernel]
fn stir(from: &[u32], to: &mut [u32], rounds: u32) {
    let mut value = from[0];
    for round in 0..rounds {
        value = (value ^ round).wrapping_mul(747_796_405);
    }
    to[0] = value;
}

fn calls_are_ordered_with_kernels(world: &World, client: &Client) -> Result<()> {
    const ROUNDS: u32 = 30_000;
    let stirred = |value| (0..ROUNDS).fold(value, |it: u32, n| (it ^ n).wrapping_mul(747_796_405));
    let run = |from: &Buffer<u32>| -> Result<Buffer<u32>> {
        let mut to = client.empty(1)?;
        stir::launch(&client.stream(), Grid::new(1, 1), from, &mut to, ROUNDS)?;
        Ok(to)
    };
    let (input, mut output) = (
        run(&client.create(&[world.rank() as u32])?)?,
        client.create(&[5])?,
    );
    let before = run(&output)?;
    world.all_reduce(client, &input, &mut output, Op::Sum)?;
    let after = run(&output)?;
    let sum = (0..world.size() as u32)
        .map(stirred)
        .fold(0, u32::wrapping_add);
    assert_eq!(
        client.read_many([&before, &after])?,
        [[stirred(5)], [stirred(sum)]]
    );
    Ok(())
}

#[test]
fn ranks_share_out_the_machine() {
    on_ranks(&[2], |world| {
        assert_eq!((world.local_rank(), world.local_size()), (world.rank(), 2));
        let client = world.open_with(&Settings::default().with_device("cpu"))?;
        let mut threads = client.create(&[client.properties().compute_units])?;
        world.all_reduce_in_place(&client, &mut threads, Op::Sum)?;
        let cores = std::thread::available_parallelism().unwrap().get() as u32;
        assert_eq!(client.read(&threads)?, [cores.max(2)]);
        Ok(())
    });
}

#[test]
fn each_rank_writes_files_of_its_own() {
    on_ranks(&[2], |world| {
        let path = |name: &str| Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let own = ["ranks.json", "ranks.trace"].map(|it| format!("{it}.rank-{}", world.rank()));
        let _ = own.each_ref().map(|name| std::fs::remove_file(path(name)));
        let settings = (Settings::default().with_device("interpreter"))
            .with_profile(path("ranks.json"))
            .with_memory_trace(path("ranks.trace"));
        let client = world.open_with(&settings)?;
        client.read(&client.zeros::<u8>(1)?)?;
        drop(client);
        for name in own {
            assert!(path(&name).is_file(), "{name}");
        }
        Ok(())
    });
}

#[test]
fn the_two_ends_need_not_fit_the_budget_together() {
    on_ranks(&[2], |world| {
        const LEN: usize = 3 << 18;
        let (rank, settings) = (world.rank(), Settings::default().with_device("cpu"));
        let client = &world.open_with(&settings.with_memory_budget(4 << 20).with_spill(true))?;
        let input = client.create(vec![rank as u32 + 1; LEN])?;
        let mut output = client.zeros::<u32>(LEN)?;
        assert_eq!(client.memory_usage().spilled_buffers, 1);
        let half = |of: &Buffer<u32>| of.slice(..LEN / 2);
        let holds = |output: &Buffer<u32>, halves: [u32; 2]| -> Result<bool> {
            Ok(client.read(output)? == halves.map(|it| vec![it; LEN / 2]).concat())
        };

        world.reduce_scatter(client, &input, &mut half(&output)?, Op::Max)?;
        assert!(holds(&output, [2, 0])?);
        world.all_reduce(client, &input, &mut output, Op::Sum)?;
        assert!(holds(&output, [3, 3])?);
        world.all_gather(client, &half(&input)?, &mut output)?;
        assert!(holds(&output, [1, 2])?);
        world.send_receive(
            client,
            Some((&input, 1 - rank)),
            Some((&mut output, 1 - rank)),
        )?;
        assert!(holds(&output, [2 - rank as u32; 2])?);
        Ok(())
    });
}

#[test]
fn a_program_may_start_and_end_mpi_itself() {
    if !in_job() {
        let job = launch(2, &[]);
        assert!(job.succeeded && job.stdout.matches("1 passed").count() == 2);
        return;
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let refusal = || World::init().unwrap_err().to_string();
    assert!(
        std::thread::spawn(refusal)
            .join()
            .unwrap()
            .contains("another thread")
    );
    drop(World::init().unwrap());
    let world = World::init().unwrap();
    assert!(refusal().contains("already has"));
    world.barrier().unwrap();
    drop(universe);
    assert!(
        world
            .barrier()
            .unwrap_err()
            .to_string()
            .contains("has ended")
    );
    drop(world);
    assert!(refusal().contains("has ended"));
}

#[test]
fn mpi_without_threads_is_refused() {
    if !in_job() {
        let job = launch(2, &[]);
        assert!(job.succeeded && job.stdout.matches("1 passed").count() == 2);
        return;
    }
    let (_universe, provided) = mpi::initialize_with_threading(mpi::Threading::Single).unwrap();
    assert_eq!(provided, mpi::Threading::Single);
    let refusal = World::init().unwrap_err().to_string();
    assert!(
        refusal.contains("only `MPI_THREAD_SINGLE`") && refusal.contains("MPI_THREAD_FUNNELED")
    );
}
