//! The real client, channel, server and pool, under many schedules of their threads.

mod device;

use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker};

use gridlane_schedules::launch::Launch;
use gridlane_schedules::{Buffer, Client, Grid, Pending, Settings};
use shuttle::future::block_on;
use shuttle::thread::{self, JoinHandle};

use crate::device::{Completion, explore, explore_with};

fn on_new_stream<T: Send + 'static>(
    client: &Client,
    work: impl FnOnce(Client) -> T + Send + 'static,
) -> JoinHandle<T> {
    let stream = client.stream();
    thread::spawn(move || work(stream))
}

fn poll_once<T>(pending: &mut Pending<T>) -> Poll<gridlane_schedules::Result<T>> {
    Pin::new(pending).poll(&mut Context::from_waker(Waker::noop()))
}

fn filled(client: &Client, byte: u8, len: usize) -> Buffer<u8> {
    client.create(vec![byte; len]).unwrap()
}

fn launch_empty(client: &Client) {
    let launch = Launch::new(client, Grid::new(1, 1), true);
    // SAFETY: the kernel is empty.
    unsafe { launch.submit("empty", (), |(), builder, _| builder) }.unwrap();
}

#[test]
fn a_reader_on_another_stream_sees_one_whole_write_or_the_other() {
    explore(Settings::default(), |client, _| {
        let mut shared = filled(&client, 1, 8);
        let theirs = shared.clone();
        let reader = on_new_stream(&client, move |stream| {
            let mut copy = stream.empty(8).unwrap();
            stream.copy(&theirs, &mut copy).unwrap();
            drop(theirs);
            stream.read(&copy).unwrap()
        });
        client.write(&mut shared, &[2; 8]).unwrap();
        assert_eq!(client.read(&shared).unwrap(), [2; 8]);
        drop(shared);
        let reuse = filled(&client, 3, 8);
        let seen = reader.join().unwrap();
        assert!(seen == [1; 8] || seen == [2; 8], "{seen:?}");
        assert_eq!(client.read(&reuse).unwrap(), [3; 8]);
    });
}

#[test]
fn relocation_loses_neither_queued_nor_direct_writes() {
    explore(Settings::default().with_memory_budget(8192), |client, _| {
        let [gap, mut direct, other_gap, mut queued] =
            [0, 1, 2, 3].map(|byte| filled(&client, byte, 2048));
        drop((gap, other_gap));
        let writer = on_new_stream(&client, move |stream| {
            stream.write(&mut direct, &[5; 2048]).unwrap();
            stream.read(&direct).map(|bytes| (direct, bytes)).unwrap()
        });
        let mover = on_new_stream(&client, |stream| filled(&stream, 7, 4096));
        client
            .write(&mut queued.slice(..4).unwrap(), &[6; 4])
            .unwrap();
        client.write_zeros(&mut queued).unwrap();
        let (large, (direct, seen)) = (mover.join().unwrap(), writer.join().unwrap());
        assert_eq!(seen, [5; 2048]);
        let all = client.read_many([&direct, &queued, &large]).unwrap();
        assert_eq!(all, [vec![5; 2048], vec![0; 2048], vec![7; 4096]]);
        assert!(client.memory_usage().moved_bytes > 0);
    });
}

#[test]
fn spill_waits_for_a_direct_write() {
    explore(
        Settings::default()
            .with_memory_budget(2048)
            .with_spill(true),
        |client, _| {
            let mut direct = filled(&client, 1, 2048);
            let rival = on_new_stream(&client, |stream| filled(&stream, 2, 2048));
            client.write(&mut direct, &[5; 2048]).unwrap();
            let rival = rival.join().unwrap();
            assert_eq!(
                client.read_many([&direct, &rival]).unwrap(),
                [[5; 2048], [2; 2048]]
            );
        },
    );
}

#[test]
fn threads_that_spill_each_other_keep_their_data() {
    explore(
        Settings::default()
            .with_memory_budget(4096)
            .with_spill(true),
        |client, _| {
            let bystander = filled(&client, 9, 2048);
            let threads = [1, 2].map(|byte| {
                on_new_stream(&client, move |stream| {
                    let (from, mut to) = (filled(&stream, byte, 2048), stream.empty(2048).unwrap());
                    stream.copy(&from, &mut to).unwrap();
                    assert_eq!(stream.read(&to).unwrap(), [byte; 2048]);
                })
            });
            client.memory_cleanup().unwrap();
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
            assert_eq!(client.read(&bystander).unwrap(), [9; 2048]);
            assert!(client.memory_usage().total_spilled_bytes > 0);
        },
    );
}

#[test]
fn threads_that_launch_one_kernel_compile_it_once() {
    explore(Settings::default(), |client, control| {
        let launch = |stream: Client| {
            launch_empty(&stream);
            stream.sync().unwrap();
        };
        let threads = [(); 3].map(|()| on_new_stream(&client, launch));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(control.compiles.load(Ordering::Relaxed), 1);
        assert_eq!(control.launches.load(Ordering::Relaxed), 3);
    });
}

#[test]
fn work_that_is_held_back_in_a_burst_always_starts() {
    explore(Settings::default(), |client, control| {
        (0..10).for_each(|_| launch_empty(&client));
        let clone = client.clone();
        let other = thread::spawn(move || launch_empty(&clone));
        other.join().unwrap();
        for launches in 11..14 {
            control.await_launches(launches);
            launch_empty(&client);
        }
    });
}

#[test]
fn every_future_is_woken_whoever_else_waits() {
    explore(Settings::default(), |client, _| {
        let mut buffer = filled(&client, 0, 4);
        let threads = [1, 2, 3].map(|byte| {
            client.write(&mut buffer, &[byte; 4]).unwrap();
            let pending = client.read_async(&buffer);
            thread::spawn(move || assert_eq!(block_on(pending).unwrap(), [byte; 4]))
        });
        client.sync().unwrap();
        block_on(client.sync_async()).unwrap();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_future_does_not_wait_for_a_later_one_that_was_polled_first() {
    explore(Settings::default(), |client, control| {
        control.change(|state| state.last_tick = Some(1));
        let buffer = filled(&client, 4, 4);
        let (early, mut late) = (client.read_async(&buffer), client.read_async(&buffer));
        assert!(poll_once(&mut late).is_pending());
        assert_eq!(block_on(early).unwrap(), [4; 4]);
        control.change(|state| state.last_tick = None);
        // This also moves `late` from one waker to another.
        assert_eq!(block_on(late).unwrap(), [4; 4]);
    });
}

#[test]
fn a_dropped_future_strands_no_other() {
    explore(Settings::default(), |client, _| {
        let buffer = filled(&client, 8, 4);
        let mut dropped = client.read_async(&buffer);
        let quitter = thread::spawn(move || drop(poll_once(&mut dropped)));
        let kept = client.read_async(&buffer);
        drop((buffer, client));
        assert_eq!(block_on(kept).unwrap(), [8; 4]);
        quitter.join().unwrap();
    });
}

#[test]
fn a_failed_wait_fails_the_future_and_not_the_next() {
    explore(Settings::default(), |client, control| {
        control.change(|state| (state.last_tick, state.failing_waits) = (Some(0), 1));
        let buffer = filled(&client, 6, 4);
        let error = block_on(client.read_async(&buffer)).unwrap_err();
        assert!(error.to_string().contains("interrupted"), "{error}");
        control.change(|state| state.last_tick = None);
        assert_eq!(block_on(client.read_async(&buffer)).unwrap(), [6; 4]);
    });
}

#[test]
fn futures_that_the_device_wakes_see_their_data_through_relocation_and_spill() {
    for completion in [Completion::WaitsAndWakers, Completion::Wakers] {
        let settings = Settings::default()
            .with_memory_budget(4096)
            .with_spill(true);
        explore_with(completion, settings, |client, _| {
            let bystander = filled(&client, 9, 2048);
            let threads = [1, 2].map(|byte| {
                on_new_stream(&client, move |stream| {
                    let own = filled(&stream, byte, 2048);
                    drop(poll_once(&mut stream.read_async(&own)));
                    assert_eq!(block_on(stream.read_async(&own)).unwrap(), [byte; 2048]);
                })
            });
            assert_eq!(block_on(client.read_async(&bystander)).unwrap(), [9; 2048]);
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
    }
}

#[test]
fn with_no_clock_held_back_launches_start_when_the_device_is_free() {
    explore_with(
        Completion::Wakers,
        Settings::default(),
        |client, control| {
            let other = on_new_stream(&client, |stream| (0..3).for_each(|_| launch_empty(&stream)));
            (0..3).for_each(|_| launch_empty(&client));
            other.join().unwrap();
            launch_empty(&client);
            control.await_launches(7);
        },
    );
}
