//! What the server gives a device, and when.

use std::time::{Duration, Instant};

use gridlane::backend::{Fence, QueueId};
use gridlane::{DeviceProperties, Grid, Result, Settings};

use super::kernels::{hash, mix, mix_on};
use super::shuffled::{self, QUEUES};

#[test]
fn a_stream_waits_only_for_the_bytes_that_it_needs() -> Result<()> {
    let (stuck, control) = shuffled::open(&Settings::default());
    let (free, shared, whole) = (stuck.stream(), stuck.create(&[1; 2])?, stuck.zeros(4)?);
    stuck.sync()?;
    control.state().paused[0] = true;

    // Both streams read one input, and each writes its own half of one buffer.
    let (mut front, mut back) = (whole.slice(..2)?, whole.slice(2..)?);
    mix(&stuck, [&shared, &shared], &mut front)?;
    stuck.flush();
    mix(&free, [&shared, &shared], &mut back)?;
    assert_eq!(free.read(&back)?, [4; 2]);
    free.sync()?;

    // Work that was queued before a dependent command is not held up with it.
    free.write(&mut back, &[5; 2])?;
    let all = free.read_async(&whole);
    assert_eq!(free.stream().read(&back)?, [5; 2]);
    let waits: Vec<_> = control
        .state()
        .submitted
        .iter()
        .flat_map(|batch| batch.2.clone())
        .collect();
    assert!(
        waits.contains(&Fence {
            queue: QueueId(0),
            tick: 2
        }),
        "{waits:?}"
    );
    control.resume();
    assert_eq!(all.wait()?, [4, 4, 5, 5]);
    Ok(())
}

#[test]
fn small_work_is_batched_and_large_work_starts_by_itself() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    let lengths = || -> Vec<_> {
        control
            .state()
            .submitted
            .drain(..)
            .map(|batch| batch.1)
            .collect()
    };
    let (x, mut out) = (client.create(&[1])?, client.empty(1)?);
    for _ in 0..20 {
        mix_on(&client, Grid::new(1, 1), [&x, &x], &mut out)?;
    }
    assert_eq!(lengths(), []);
    client.flush();
    assert_eq!(lengths(), [21]);

    mix_on(&client, Grid::new(100, 64), [&x, &x], &mut out)?;
    hash(&client, None, &mut out, 1)?;
    client.zeros::<u8>(4 << 20)?;
    assert_eq!(lengths(), [1, 1, 1]);
    Ok(())
}

#[test]
fn a_burst_of_large_work_is_batched_and_still_starts_by_itself() -> Result<()> {
    let hourly = |device: &mut DeviceProperties| device.submit_interval = Duration::from_secs(3600);
    let (client, control) = shuffled::open_as(&Settings::default(), hourly);
    let mut out = client.empty(1)?;
    let submitted = || {
        control
            .state()
            .submitted
            .iter()
            .map(|batch| batch.1)
            .sum::<usize>()
    };
    for burst in 1..=3 {
        (0..1000).try_for_each(|_| hash(&client, None, &mut out, 0))?;
        let start = Instant::now();
        while submitted() < 1000 * burst {
            assert!(
                start.elapsed().as_secs() < 60,
                "the end of a burst never started"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    let batches = &control.state().submitted;
    assert!(batches[..8].iter().all(|batch| batch.1 == 1) && batches.len() < 1500);
    Ok(())
}

#[test]
fn a_caller_cannot_run_ahead_of_the_device_without_limit() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    let mut out = client.zeros(1)?;
    let mut deepest = 0;
    for _ in 0..3000 {
        hash(&client, None, &mut out, 0)?;
        deepest = deepest.max(control.state().unfinished_batches());
    }
    assert!((500..=1100).contains(&deepest), "{deepest} batches");
    Ok(())
}

#[test]
fn owned_data_goes_to_the_device_from_where_it_is() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    let data = vec![6u32; 10_000];
    let address = data.as_ptr().addr();
    assert_eq!(client.read(&client.create(data)?)?, [6; 10_000]);
    assert_eq!(control.state().write_sources, [address]);
    Ok(())
}

#[test]
fn streams_beyond_the_queues_share_them_evenly() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    let streams: Vec<_> = (1..QUEUES * 100).map(|_| client.stream()).collect();
    let mut sum = client.zeros(1)?;
    let mut expected = 0;
    for stream in streams.iter().chain([&client]) {
        hash(stream, None, &mut sum, 2)?;
        expected = super::kernels::hashed(expected, 2);
    }
    assert_eq!(client.read(&sum)?, [expected]);
    for queue in 1..QUEUES {
        assert_eq!(
            control
                .state()
                .submitted
                .iter()
                .filter(|batch| batch.0 == queue)
                .count(),
            100
        );
    }
    Ok(())
}
