//! Copies between two devices.

use std::time::{Duration, Instant};

use gridlane::{Client, Error, Result, Settings};
use gridlane_conformance::{on_every_device, open, reopen};

use super::assert_fails;
use super::kernels::{fault, hash, hashed};
use super::shuffled::{self, INJECTED, Step};

/// The runtime's.
const CHUNK: usize = 4 << 20;

on_every_device!(
    any_length_and_offset_arrives_in_both_directions,
    a_transfer_is_ordered_with_the_work_on_both_sides,
    a_failure_crosses_with_the_data_and_good_data_clears_it,
    wrong_lengths_and_targets_and_recording_are_refused,
    a_spilled_buffer_can_be_either_end,
    a_source_that_cannot_come_back_fails_the_call_and_writes_nothing,
);

fn noise(len: usize) -> Vec<u8> {
    let mut period = vec![0; 4099];
    fastrand::Rng::with_seed(len as u64).fill(&mut period);
    period.repeat(len / period.len() + 1)[..len].to_vec()
}

fn any_length_and_offset_arrives_in_both_directions(client: &Client) -> Result<()> {
    let host = Client::open_with(&Settings::default().with_device("cpu"))?;
    for other in [reopen(client, |it| it), host, client.stream()] {
        for len in [0, 1, 1025, CHUNK, 4 * CHUNK + 3] {
            let data = noise(len + 3);
            let there = other.fetch(&client.create(&data)?.slice(3..)?)?;
            let back = client.zeros::<u8>(len + 2)?;
            client.transfer(&there, &mut back.slice(1..=len)?)?;
            let expected = [&[0], &data[3..], &[0]].concat();
            assert!(client.read(&back)? == expected, "{len} bytes by {other:?}");
        }
    }
    Ok(())
}

fn ordering_holds(source: &Client, target: &Client) -> Result<()> {
    let (mut from, mut to) = (source.create(&[1, 2])?, target.create(&[3, 4])?);
    let (mut before, mut after) = (target.empty(2)?, target.empty(2)?);
    hash(source, None, &mut from, 20_000)?;
    hash(&target.stream(), None, &mut to, 30_000)?;
    hash(&target.stream(), Some(&to), &mut before, 1)?;
    target.transfer(&from, &mut to)?;
    source.write_zeros(&mut from)?;
    hash(&target.stream(), Some(&to), &mut after, 1)?;
    assert_eq!(
        target.read_many([&before, &after])?,
        [([3, 4], 30_000), ([1, 2], 20_000)]
            .map(|(words, rounds)| words.map(|word| hashed(hashed(word, rounds), 1)))
    );
    Ok(())
}

fn a_transfer_is_ordered_with_the_work_on_both_sides(client: &Client) -> Result<()> {
    let others = [
        reopen(client, |settings| settings),
        shuffled::open(&Settings::default()).0,
    ];
    others
        .iter()
        .try_for_each(|other| ordering_holds(client, other).and(ordering_holds(other, client)))
}

fn failures_cross(source: &Client, target: &Client) -> Result<()> {
    let from = source.zeros::<u32>(CHUNK / 2)?;
    fault(source, &mut from.slice(from.len() - 8..)?)?;
    let mut to = target.fetch(&from)?;
    let mut derived = target.empty(1)?;
    hash(target, Some(&to.slice(to.len() - 1..)?), &mut derived, 1)?;
    assert!(matches!(target.read(&derived), Err(Error::Fault(_))));
    assert_eq!(target.read(&to.slice(..2)?)?, [0, 0]);
    // The stream that faulted reports it, and no other.
    target.sync()?;
    assert!(source.sync().is_err());

    target.transfer(&source.create(vec![7; from.len()])?, &mut to)?;
    assert!(target.read(&to)? == vec![7; from.len()]);
    Ok(())
}

fn a_failure_crosses_with_the_data_and_good_data_clears_it(client: &Client) -> Result<()> {
    failures_cross(client, &reopen(client, |settings| settings))
}

fn wrong_lengths_and_targets_and_recording_are_refused(client: &Client) -> Result<()> {
    let other = reopen(client, |settings| settings);
    let (from, mut to) = (other.create(&[1, 2])?, client.create(&[3])?);
    assert_fails(client.transfer(&from, &mut to), &["2 elements", "of 1"]);
    let mut foreign = other.create(&[4, 5])?;
    assert_fails(client.transfer(&from, &mut foreign), &["another device"]);
    let recorded = client.record(|| client.transfer(&from.slice(..1)?, &mut to));
    assert_fails(recorded, &["inside the closure of `record`"]);
    assert_eq!(client.read(&to)?, [3]);
    assert_eq!(other.read(&foreign)?, [4, 5]);
    Ok(())
}

fn a_spilled_buffer_can_be_either_end(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(8 << 20).with_spill(true);
    let (source, target) = (reopen(client, tight), reopen(client, tight));
    let data = noise(6 << 20);
    let (from, mut to) = (source.create(&data)?, target.zeros(data.len())?);
    let _others = [source.zeros::<u8>(6 << 20)?, target.zeros(6 << 20)?];
    assert_eq!(
        [&source, &target].map(|end| end.memory_usage().spilled_buffers),
        [1, 1]
    );
    target.transfer(&from, &mut to)?;
    assert!(target.read(&to)? == data);
    Ok(())
}

fn a_source_that_cannot_come_back_fails_the_call_and_writes_nothing(client: &Client) -> Result<()> {
    let source = reopen(client, |it| it.with_memory_budget(8 << 20).with_spill(true));
    let data = noise(6 << 20);
    let (from, mut to) = (source.create(&data)?, client.zeros(data.len())?);
    let in_its_place = source.resource(&source.zeros::<u8>(6 << 20)?)?;
    let refusal = client.transfer(&from, &mut to);
    assert!(matches!(refusal, Err(Error::OutOfMemory { .. })));
    assert!(client.read(&to)? == vec![0; data.len()]);

    drop(in_its_place);
    client.transfer(&from, &mut to)?;
    assert!(client.read(&to)? == data);
    Ok(())
}

#[test]
fn the_target_starts_while_the_source_still_has_chunks_to_give() -> Result<()> {
    let (source, from_control) = shuffled::open(&Settings::default());
    let (target, to_control) = shuffled::open(&Settings::default());
    let data = noise(3 * CHUNK);
    let from = source.create(&data)?;
    source.sync()?;
    // Work on the last chunk that cannot run yet.
    source.write_zeros(&mut from.slice(3 * CHUNK - 1..)?)?;
    from_control.state().paused[0] = true;
    let to = std::thread::scope(|scope| {
        let fetching = scope.spawn(|| target.fetch(&from));
        let patience = Instant::now() + Duration::from_secs(50);
        while to_control.state().submitted.len() < 2 && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(1));
        }
        let progress = (to_control.state().submitted.len(), fetching.is_finished());
        from_control.resume();
        assert_eq!(progress, (2, false));
        fetching.join().unwrap()
    })?;
    assert!(target.read(&to)? == [&data[..3 * CHUNK - 1], &[0]].concat());
    Ok(())
}

#[test]
fn a_failed_read_spoils_its_own_chunk_of_the_target() -> Result<()> {
    let (source, control) = shuffled::open(&Settings::default());
    let (target, from) = (open("interpreter"), source.zeros::<u8>(CHUNK + 1)?);
    source.sync()?;
    control.state().fail_next(Step::Command);
    let to = target.fetch(&from)?;
    assert_fails(target.read(&to.slice(..1)?), &[INJECTED]);
    assert_eq!(target.read(&to.slice(CHUNK..)?)?, [0]);
    Ok(())
}

#[test]
fn devices_with_a_link_keep_the_host_out_of_it() -> Result<()> {
    let (source, from_control) = shuffled::open(&Settings::default());
    let (target, control) = shuffled::open(&Settings::default());
    control.state().reaches_peers = true;
    ordering_holds(&source, &target)?;
    assert_eq!(control.state().steps[&Step::PeerCopy], 1);

    let (data, writes) = (noise(5000), control.state().write_sources.len());
    let from = source.create(&data)?;
    let mut to = target.fetch(&from)?;
    assert!(target.read(&to)? == data);
    assert_eq!(control.state().write_sources.len(), writes);

    control.state().fail_next(Step::PeerCopy);
    assert_fails(target.transfer(&from, &mut to), &[INJECTED]);
    assert_fails(target.read(&to), &[INJECTED]);
    failures_cross(&source, &target)?;

    assert_eq!(
        [&source, &target].map(|end| end.memory_usage().pinned_buffers),
        [0, 0]
    );
    drop((source, target, from, to));
    from_control.assert_closed_cleanly();
    control.assert_closed_cleanly();
    Ok(())
}
