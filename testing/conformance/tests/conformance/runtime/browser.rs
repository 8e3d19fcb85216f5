//! All that a page needs works with no call that blocks. In a browser these also run in a worker.

use gridlane::prelude::*;
use gridlane::{Result, Tuner};
use gridlane_conformance::{block_on, on_every_device};

use super::assert_fails;

on_every_device!(
    streams_graphs_profiles_and_faults_can_be_awaited,
    buffers_move_and_spill_while_nothing_waits,
    tuning_goes_on_while_nothing_waits,
    a_tuner_blames_no_call_for_the_input_of_another,
    views_of_one_buffer_can_be_given_together,
    a_barrier_can_be_steered_by_a_buffer,
    a_call_that_would_block_names_its_other_form,
);

#[cfg(target_family = "wasm")]
on_every_device!(
    a_time_limit_is_refused_on_opening,
    the_interpreter_prints_to_the_console
);

#[kernel]
fn add(from: &[u32], to: &mut [u32]) {
    to[ABSOLUTE_POS] += from[ABSOLUTE_POS]; // the faulting line
}

/// A client like a program's own, on which nothing is suspended for it.
async fn plain(client: &Client, budget: u64) -> Result<Client> {
    let settings = client.settings().clone().with_memory_budget(budget);
    Client::open_async(&settings.with_spill(true)).await
}

fn streams_graphs_profiles_and_faults_can_be_awaited(client: &Client) -> Result<()> {
    block_on(async {
        let client = &plain(client, 64 << 20).await?;
        let (ones, mut sum) = (client.create(&[1_u32; 64])?, client.zeros::<u32>(64)?);
        let graph = client.record(|| add::launch(client, Grid::new(2, 32), &ones, &mut sum))?;
        let start = client.start_profile();
        (0..100).try_for_each(|_| client.replay(&graph))?;
        assert!(!client.end_profile_async(start).await?.duration.is_zero());
        let once_more = || add::launch(client, Grid::new(2, 32), &ones, &mut sum);
        let ((), summary) = client.profile_kernels_async(once_more).await?;
        assert!(summary.to_string().contains("add"), "{summary}");
        assert_eq!(client.stream().read_async(&sum).await?, [101; 64]);
        client.resource_async(&sum).await?;

        add::launch(client, Grid::new(3, 32), &ones, &mut sum)?;
        let line = include_str!("browser.rs")
            .lines()
            .position(|it| it.ends_with("faulting line"));
        let place = format!("browser.rs:{}:", line.unwrap_or(0) + 1);
        assert_fails(client.sync_async().await, &["out of range", &place]);
        assert_fails(client.resource_async(&sum).await, &["out of range"]);
        Ok(())
    })
}

fn buffers_move_and_spill_while_nothing_waits(client: &Client) -> Result<()> {
    block_on(async {
        let client = &plain(client, 8 << 20).await?;
        let len = |nth: u32| (100_000 + 30_000 * nth) as usize;
        let mut buffers = Vec::new();
        for nth in 0..14 {
            buffers.push(client.create(vec![nth; len(nth)])?);
        }
        for nth in 1..14 {
            let earlier = buffers[nth - 1].clone();
            add::launch(client, Grid::new(1, 8), &earlier, &mut buffers[nth])?;
        }
        let reads = Vec::from_iter(buffers.iter().map(|it| client.read_async(it)));
        for (nth, read) in (0..).zip(reads) {
            let mut wanted = vec![nth; len(nth)];
            wanted[..8].fill((0..=nth).sum());
            assert!(read.await? == wanted, "{nth}");
        }
        let usage = client.memory_usage();
        assert!(
            usage.total_spilled_bytes > 0 && usage.reserved_bytes <= 8 << 20,
            "{usage:?}"
        );
        Ok(())
    })
}

fn tuning_goes_on_while_nothing_waits(client: &Client) -> Result<()> {
    block_on(async {
        let client = &plain(client, 64 << 20).await?;
        let (ones, mut sum) = (client.create(&[1_u32; 64])?, client.zeros::<u32>(64)?);
        let (mut spare, checked) = (client.zeros::<u32>(64)?, sum.clone());
        let mut work = |&wasted: &u32| {
            (0..wasted)
                .try_for_each(|_| add::launch(client, Grid::new(2, 32), &ones, &mut spare))?;
            add::launch(client, Grid::new(2, 32), &ones, &mut sum).map(|()| wasted)
        };
        let tuner = Tuner::new("wasteful", &[200, 0]);
        tuner.run(client, (), &mut work)?;
        client.sync_async().await?;
        tuner.run(client, (), &mut work)?;
        assert_eq!(client.cache_stats().keys_tuned, 1);
        let tuner = tuner.with_check(&checked, |a, b| a == b);
        tuner.run_async(client, (), &mut work).await?;
        assert_eq!(client.read_async(&checked).await?, [3; 64]);

        let tuner = Tuner::new("wrong", &[1, 2]).with_check(&checked, |a, b| a == b);
        let work = |&cubes: &usize| add::launch(client, Grid::new(cubes, 32), &ones, &mut sum);
        assert_fails(tuner.run_async(client, (), work).await, &["disagree"]);
        Ok(())
    })
}

fn a_tuner_blames_no_call_for_the_input_of_another(client: &Client) -> Result<()> {
    block_on(async {
        let client = &plain(client, 64 << 20).await?;
        let tuned = |len: usize| {
            let (ones, mut sum) = (client.create(vec![1_u32; len])?, client.zeros::<u32>(4)?);
            let work =
                |&units: &usize| add::launch(client, Grid::new(4 / units, units), &ones, &mut sum);
            Tuner::new("units", &[1, 2])
                .run(client, (), work)
                .map(|()| client.read_async(&sum))
        };
        assert_fails(async { tuned(3)?.await }.await, &["out of range"]);
        assert_eq!(tuned(4)?.await?, [1; 4]);
        Ok(())
    })
}

#[kernel]
fn multiply(a: &[u32], b: &[u32], none: &[u32], nor_this: &[u32], out: &mut [u32]) {
    let i = ABSOLUTE_POS;
    out[i] = a[i] * b[i] + none.iter().sum::<u32>() + nor_this.iter().sum::<u32>();
}

fn views_of_one_buffer_can_be_given_together(client: &Client) -> Result<()> {
    let (all, none) = (
        client.create(&[1_u32, 2, 3, 0, 0, 0, 9])?,
        client.empty::<u32>(0)?,
    );
    let (from, mut to) = (all.slice(..3)?, all.slice(3..6)?);
    multiply::launch(client, Grid::new(1, 3), &from, &from, &none, &none, &mut to)?;
    let bytes = all.cast::<u8>()?;
    client.copy(&bytes.slice(16..17)?, &mut bytes.slice(1..2)?)?;
    assert_eq!(client.read(&all)?, [1025, 2, 3, 1, 4, 9, 9]);
    Ok(())
}

#[kernel]
fn rotate(rounds: &[u32], out: &mut [u32]) {
    let mut ring = Shared::<u32>::new(4);
    let mut own = UNIT_POS as u32;
    for _ in 0..rounds[CUBE_POS] {
        ring[UNIT_POS] = own;
        sync_cube();
        own = ring[(UNIT_POS + 1) % 4];
        sync_cube();
    }
    if own != 0 {
        out[ABSOLUTE_POS] = own;
    }
}

fn a_barrier_can_be_steered_by_a_buffer(client: &Client) -> Result<()> {
    let (rounds, mut out) = (client.create(&[1_u32, 3])?, client.zeros::<u32>(8)?);
    rotate::launch(client, Grid::new(2, 4), &rounds, &mut out)?;
    assert_eq!(client.read(&out)?, [1, 2, 3, 0, 3, 0, 1, 2]);
    Ok(())
}

fn a_call_that_would_block_names_its_other_form(client: &Client) -> Result<()> {
    let client = &block_on(plain(client, 64 << 20))?;
    let is_refused = cfg!(target_family = "wasm") && client.properties().id.starts_with("wgpu");
    let x = client.zeros::<u32>(4)?;
    for (outcome, instead) in [
        (client.read(&x).map(drop), "`read_async`"),
        (client.read_many([&x]).map(drop), "`read_many_async`"),
        (client.read_tensor(&x).map(drop), "`read_tensor_async`"),
        (client.sync(), "`sync_async`"),
        (client.sync_async().wait(), "await the future"),
        (client.resource(&x).map(drop), "`resource_async`"),
        (client.profile(|| Ok(())).map(drop), "`end_profile_async`"),
        (
            client.profile_kernels(|| Ok(())).map(drop),
            "`profile_kernels_async`",
        ),
        (
            Client::open_with(client.settings()).map(drop),
            "`Client::open_async`",
        ),
    ] {
        match is_refused {
            true => assert_fails(outcome, &["would block", instead]),
            false => outcome?,
        }
    }
    Ok(())
}

#[cfg(target_family = "wasm")]
fn a_time_limit_is_refused_on_opening(client: &Client) {
    let settings = (client.settings().clone()).with_time_limit(std::time::Duration::from_secs(1));
    assert_fails(block_on(Client::open_async(&settings)), &["in a browser"]);
}

#[cfg(target_family = "wasm")]
fn the_interpreter_prints_to_the_console(_: &Client) {
    #[kernel]
    fn greet() {
        println!("unit {}", UNIT_POS);
    }
    let client = gridlane_conformance::open("interpreter");
    let lines = gridlane_conformance::browser::logged(&mut || {
        greet::launch(&client, Grid::new(1, 1)).unwrap();
        client.sync().unwrap();
    });
    assert_eq!(lines, ["unit 0"]);
}
