//! What a browser's WebGPU is asked for, and what happens when it refuses.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::block_on;
use gridlane_conformance::spy::Spy;

use super::{add, assert_fails};

on_wgpu!(
    relocations_between_two_awaits_stay_within_the_budget,
    a_refused_page_fails_only_its_launches,
    a_cleanup_whose_page_is_refused_loses_nothing,
    a_cleanup_moves_buffers_off_a_refused_page,
    a_buffer_that_nothing_has_written_can_be_lent,
    replays_of_a_small_graph_share_submissions,
);

const MIB: usize = 1 << 20;
const WORDS: usize = MIB / 4;

fn add_to_first(client: &Client, x: &mut Buffer<u32>) -> Result<()> {
    add::launch(client, Grid::new(1, 1), x, 1)
}

fn relocations_between_two_awaits_stay_within_the_budget(client: &Client) -> Result<()> {
    let settings = client.settings().clone().with_memory_budget(16 << 20);
    let (client, spy) = (block_on(Client::open_async(&settings))?, Spy::default());
    let mut kept = client.create(vec![0; WORDS])?;
    for _ in 0..12 {
        let others = [(); 8].map(|()| client.zeros::<u32>(WORDS));
        let mut moved = client.empty(WORDS)?;
        client.copy(&kept, &mut moved)?;
        add_to_first(&client, &mut moved)?;
        kept = moved;
        others.into_iter().try_for_each(|it| it.map(drop))?;
        client.memory_cleanup()?;
    }
    assert_eq!(block_on(client.read_async(&kept))?[..2], [12, 0]);
    let peak = spy.most_in_pages();
    assert!((10 * MIB..=16 * MIB).contains(&peak), "{peak}");
    Ok(())
}

fn a_refused_page_fails_only_its_launches(client: &Client) -> Result<()> {
    let spy = Spy::default();
    let mut small = client.create(&[1_u32, 2])?;
    client.sync()?;
    spy.leave(70 * MIB);
    let large = client.zeros::<u32>(8 * WORDS)?;
    let (mut across, mut other) = (large.slice(WORDS - 1..WORDS + 1)?, large.slice(..1)?);
    client.copy(&small, &mut across)?;
    add_to_first(client, &mut other)?;
    assert_fails(client.sync(), &["no more memory", "memory_cleanup"]);
    assert_fails(client.read(&other), &["no more memory"]);
    assert_fails(client.resource(&across), &["no more memory"]);

    add_to_first(client, &mut small)?;
    assert_eq!(client.read(&small)?, [2, 2]);
    assert_eq!(client.read(&across)?, [1, 2]);
    client.copy(&across, &mut small)?;
    assert_eq!(client.read(&small)?, [1, 2]);

    spy.leave(100 * MIB);
    client.resource(&across)?;
    add_to_first(client, &mut across)?;
    assert_eq!(
        client.read(&large.slice(WORDS - 2..WORDS + 2)?)?,
        [0, 2, 2, 0]
    );
    Ok(())
}

fn a_cleanup_whose_page_is_refused_loses_nothing(client: &Client) -> Result<()> {
    let spy = Spy::default();
    let made = (1..=16).map(|nth| client.create(vec![nth; WORDS]));
    let mut kept = Vec::from_iter(made.collect::<Result<Vec<_>>>()?.into_iter().step_by(4));
    client.sync()?;
    spy.leave(64 * MIB);
    client.memory_cleanup()?;
    for buffer in &mut kept {
        add_to_first(client, buffer)?;
    }
    for (nth, buffer) in (1..).step_by(4).zip(&kept) {
        let mut wanted = vec![nth; WORDS];
        wanted[0] += 1;
        assert!(client.read(buffer)? == wanted, "{nth}");
    }
    assert!(spy.refusals() > 0);
    Ok(())
}

fn a_cleanup_moves_buffers_off_a_refused_page(client: &Client) -> Result<()> {
    let spy = Spy::default();
    spy.leave(90 * MIB);
    drop(client.empty::<u32>(40 * WORDS)?);
    let mut x = client.create(&[1_u32, 2])?;
    assert_eq!(client.read(&x)?, [1, 2]);
    assert!(spy.refusals() > 0);
    client.memory_cleanup()?;
    add_to_first(client, &mut x)?;
    assert_eq!(client.read(&x)?, [2, 2]);
    Ok(())
}

fn a_buffer_that_nothing_has_written_can_be_lent(client: &Client) -> Result<()> {
    let mut x = client.empty::<u32>(1)?;
    assert!(client.resource(&x)?.native().is_some());
    client.write(&mut x, &[4])?;
    assert_eq!(client.read(&x)?, [4]);
    Ok(())
}

fn replays_of_a_small_graph_share_submissions(client: &Client) -> Result<()> {
    let mut x = client.zeros::<u32>(1)?;
    let graph = client.record(|| add_to_first(client, &mut x))?;
    let spy = Spy::default();
    (0..200).try_for_each(|_| client.replay(&graph))?;
    assert_eq!(client.read(&x)?, [200]);
    assert!(
        (1..10).contains(&spy.submissions()),
        "{}",
        spy.submissions()
    );
    Ok(())
}
