//! Clients and buffers on several threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, reopen};

use super::kernels::{hash, hashed, mix, mixed};

on_every_device!(
    a_queued_kernel_keeps_its_dropped_input,
    a_buffer_is_right_on_the_thread_that_it_is_handed_to,
    sixteen_threads_share_a_client_and_its_buffers,
    a_waiting_thread_does_not_hold_up_a_launch,
);

const SLOW: u32 = 30_000;

fn a_queued_kernel_keeps_its_dropped_input(client: &Client) -> Result<()> {
    for uploader in [client.clone(), client.stream()] {
        let (mut delay, mut out) = (client.zeros(1)?, client.empty(2)?);
        let input = client.create(&[1; 1024])?;
        hash(client, None, &mut delay, SLOW)?;
        hash(client, Some(&input), &mut out, SLOW)?;
        drop(input);
        let other = uploader.create(&[2u32; 1024])?;
        assert_eq!(uploader.read(&other)?, [2; 1024]);
        assert_eq!(client.read(&out)?, [hashed(1, SLOW); 2]);
    }
    Ok(())
}

fn a_buffer_is_right_on_the_thread_that_it_is_handed_to(client: &Client) -> Result<()> {
    for rounds in [1, SLOW] {
        let stream = client.stream();
        let filler = thread::spawn(move || -> Result<_> {
            let mut filled = stream.create(&[1, 2])?;
            hash(&stream, None, &mut filled, rounds)?;
            Ok((stream, filled))
        });
        let ((_stream, filled), mut out) = (filler.join().unwrap()?, client.empty(2)?);
        mix(client, [&filled, &filled], &mut out)?;
        assert_eq!(
            client.read(&out)?,
            [1, 2].map(|word| hashed(word, rounds).wrapping_mul(4))
        );
    }
    Ok(())
}

fn sixteen_threads_share_a_client_and_its_buffers(client: &Client) -> Result<()> {
    const THREADS: usize = 16;
    const ROUNDS: u32 = 40;
    // The threads' temporaries are more than the budget, so buffers move under their feet.
    let client = &reopen(client, |settings| {
        settings.with_memory_budget(2 << 20).with_spill(true)
    });
    let input = &client.create(&[5; 4])?;
    let (results, counter) = (&client.zeros(4 * THREADS)?, &client.create(&[1])?);
    let work = |index: usize| -> Result<()> {
        let client = if index.is_multiple_of(2) {
            client.clone()
        } else {
            client.stream()
        };
        let (mut own, mut expected) = (results.slice(4 * index..4 * index + 4)?, 0);
        for round in 0..ROUNDS {
            let temporary = client.empty(4 + (index * 7 + round as usize) % 13 * 8192)?;
            let mut tail = temporary.slice(temporary.len() - 4..)?;
            mix(&client, [&own, input], &mut tail)?;
            hash(&client, None, &mut counter.clone(), 2)?;
            expected = mixed(expected, 5);
            match (round as usize + index) % 8 {
                0 => client.memory_cleanup()?,
                1..4 => assert_eq!(client.read(&tail)?, [expected; 4]),
                _ => thread::yield_now(),
            }
            client.copy(&tail, &mut own)?;
        }
        client.sync()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|index| scope.spawn(move || work(index)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    let expected = (0..ROUNDS).fold(0, |word, _| mixed(word, 5));
    assert_eq!(client.read(results)?, [expected; 4 * THREADS]);
    let expected = (0..THREADS as u32 * ROUNDS).fold(1, |word, _| hashed(word, 2));
    assert_eq!(client.read(counter)?, [expected]);
    Ok(())
}

#[kernel]
fn grind(word: &mut [u32], rounds: u32) {
    let mut value = word[0];
    for round in 0..rounds {
        #[unroll]
        for _ in 0..128 {
            value = (value ^ round).wrapping_mul(747_796_405);
        }
    }
    word[0] = value;
}

/// Queues work that keeps one unit busy for about `time`. It is one launch, except on wgpu, where a
/// driver may cut a long loop short.
pub fn keep_busy(client: &Client, time: Duration) -> Result<()> {
    let is_wgpu = client.properties().id.starts_with("wgpu");
    let (mut word, most) = (client.zeros(1)?, if is_wgpu { SLOW } else { u32::MAX });
    let mut queue = |rounds: u32| {
        (0..rounds).step_by(most as usize).try_for_each(|done| {
            grind::launch(client, Grid::new(1, 1), &mut word, most.min(rounds - done))
        })
    };
    let mut rounds = 8;
    loop {
        let mut quickest = Duration::MAX;
        for _ in 0..3 {
            let start = Instant::now();
            queue(rounds)?;
            client.sync()?;
            quickest = quickest.min(start.elapsed());
        }
        if quickest > time / 30 {
            return queue((f64::from(rounds) * time.div_duration_f64(quickest)) as u32);
        }
        rounds *= 2;
    }
}

fn a_waiting_thread_does_not_hold_up_a_launch(client: &Client) -> Result<()> {
    let (x, mut out) = (client.create(&[1])?, client.empty(1)?);
    mix(client, [&x, &x], &mut out)?;
    keep_busy(client, Duration::from_millis(400))?;
    let waited = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            client.sync().unwrap();
            waited.store(true, Ordering::SeqCst);
        });
        // However the threads are scheduled, some launches fall well inside the other's wait.
        let mut launches = 0;
        while !waited.load(Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(2));
            mix(client, [&x, &x], &mut out)?;
            launches += 1;
        }
        assert!(
            launches >= 5,
            "only {launches} launches returned during the wait"
        );
        Ok(())
    })
}
