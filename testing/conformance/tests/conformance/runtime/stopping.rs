//! Kernels that never end: cancelling them, the time limit, and what goes on meanwhile.

use std::thread;
use std::time::Duration;

use gridlane::prelude::*;
use gridlane::{Error, Result, Tuner};
use gridlane_conformance::{on_every_device, on_host_devices, reopen};

use super::assert_fails;
use super::kernels::{hash, hashed, mix, mixed};

on_every_device!(a_device_that_cannot_stop_a_kernel_says_so);
on_host_devices!(
    cancelling_stops_a_running_launch_and_spoils_its_outputs,
    cancelling_drops_the_queued_launches_and_leaves_all_else,
    cancelling_leaves_alone_the_streams_that_share_its_queue,
    cancelling_reaches_a_tuners_trials,
    every_kind_of_endless_work_meets_the_time_limit,
    the_time_limit_is_for_each_launch,
    endless_kernels_do_not_block_other_streams,
    a_private_device_closes_under_an_endless_kernel
);

const MOMENT: Duration = Duration::from_millis(30);

/// Every `zero` is 0, so that no kind ends.
#[kernel]
#[allow(
    clippy::while_immutable_condition,
    clippy::needless_range_loop,
    reason = "these loops are the test"
)]
fn endless(out: &mut [u32], table: &[u32], zero: usize, #[comptime] kind: u32) {
    let mut sum = 1u32;
    if kind == 0 {
        while sum != zero as u32 {
            sum = sum.wrapping_mul(3);
        }
    } else if kind == 1 {
        let mut at = zero;
        while at < table.len() {
            at = table[at] as usize;
        }
    } else if kind == 2 {
        let mut at = UNIT_POS_X;
        while at < table.len() {
            sum += table[at];
            at += zero;
        }
    } else if kind == 3 {
        for k in 0..zero.wrapping_sub(1) {
            sum += table[k * zero];
        }
    } else if kind == 4 {
        let mut at = 0u8;
        while at < 255 {
            sum += table[at as usize];
            at = at.wrapping_add(2);
        }
    } else if kind == 5 {
        while zero == 0 {
            for at in 0..table.len() {
                sum += table[at];
            }
        }
    } else if kind == 6 {
        while zero == 0 {
            sync_cube();
        }
    } else if kind == 7 {
        while plane_sum(zero as u32) == 0 {}
    } else if kind == 8 {
        let mut at = 0u8;
        while zero == 0 {
            sum += table[at as usize];
            at = at.wrapping_add(1);
        }
    } else if kind == 9 {
        while UNIT_POS_X == 3 + zero {}
    }
    if ABSOLUTE_POS_X == 0 {
        out[0] = sum;
    }
}

fn launch_kind(client: &Client, grid: Grid, kind: u32) -> Result<Buffer<u32>> {
    let (mut out, table) = (client.zeros(1)?, client.zeros(256)?);
    endless::launch(client, grid, &mut out, &table, 0, kind)?;
    client.flush();
    Ok(out)
}

/// Starts so many cubes that never end, and gives their output.
pub fn spin(client: &Client, cubes: usize) -> Result<Buffer<u32>> {
    launch_kind(client, Grid::new(cubes, 8), 0)
}

#[track_caller]
fn assert_cancelled<T: std::fmt::Debug>(result: Result<T>, name: &str) {
    assert!(
        matches!(&result, Err(Error::Cancelled { kernel, .. }) if kernel == name),
        "{result:?}"
    );
}

/// Runs a kernel with a loop, on several cubes, and reads its result in both ways.
fn assert_works(client: &Client) -> Result<()> {
    let mut words = client.create(&[7; 5])?;
    hash(client, None, &mut words, 100)?;
    assert_eq!(client.read(&words)?, [hashed(7, 100); 5]);
    hash(client, None, &mut words, 1)?;
    let read = gridlane_conformance::block_on(client.read_async(&words))?;
    assert_eq!(read, [hashed(hashed(7, 100), 1); 5]);
    Ok(())
}

fn a_device_that_cannot_stop_a_kernel_says_so(client: &Client) -> Result<()> {
    if client.properties().kind == gridlane::DeviceKind::Gpu {
        assert_fails(client.cancel(), &["cannot stop a kernel"]);
        let limited = client.settings().clone().with_time_limit(MOMENT);
        let parts = ["GRIDLANE_TIME_LIMIT", "cannot stop a kernel"];
        assert_fails(Client::open_with(&limited), &parts);
    } else {
        client.cancel()?;
    }
    assert_works(client)
}

fn cancelling_stops_a_running_launch_and_spoils_its_outputs(client: &Client) -> Result<()> {
    let mut out = spin(client, 3)?;
    thread::scope(|scope| {
        // The thread that waits may itself be running the kernel.
        let reader = scope.spawn(|| client.read(&out));
        thread::sleep(MOMENT);
        client.cancel()?;
        assert_cancelled(reader.join().unwrap(), "endless");
        Ok::<_, Error>(())
    })?;
    assert_cancelled(client.sync(), "endless");
    client.sync()?;
    let mut derived = client.empty(1)?;
    mix(client, [&out, &out], &mut derived)?;
    assert_fails(client.read(&derived), &["`endless` was cancelled"]);
    super::kernels::hash(client, None, &mut derived, 1)?;
    assert_fails(client.read(&derived), &["was cancelled", "old failure"]);
    client.write(&mut out, &[4])?;
    assert_eq!(client.read(&out)?, [4]);
    assert_works(client)
}

fn cancelling_drops_the_queued_launches_and_leaves_all_else(client: &Client) -> Result<()> {
    let one = client.create(&[1])?;
    let [mut before, mut queued, mut copied, mut after] =
        [(); 4].map(|()| client.zeros(1).unwrap());
    mix(client, [&one, &one], &mut before)?;
    client.sync()?;
    let endless = [spin(client, 2)?, spin(client, 2)?];
    mix(client, [&one, &one], &mut queued)?;
    client.copy(&one, &mut copied)?;
    let graph = client.record(|| spin(client, 1))?;
    client.replay(&graph)?;
    client.cancel()?;
    mix(client, [&one, &one], &mut after)?;
    for out in endless.iter().chain([graph.output()]) {
        assert_cancelled(client.read(out), "endless");
    }
    assert_cancelled(client.read(&queued), "mix");
    let read = client.read_many([&before, &copied, &after])?;
    assert_eq!(read, [[mixed(1, 1)], [1], [mixed(1, 1)]]);
    Ok(())
}

fn cancelling_leaves_alone_the_streams_that_share_its_queue(client: &Client) -> Result<()> {
    let others: Vec<_> = (0..16).map(|_| client.stream()).collect();
    let mut words = (others.iter().map(|other| other.create(&[7]))).collect::<Result<Vec<_>>>()?;
    let out = spin(client, 1)?;
    for (other, word) in others.iter().zip(&mut words) {
        other.cancel()?;
        hash(other, None, word, 100)?;
    }
    thread::sleep(MOMENT);
    let mut sync = std::pin::pin!(client.sync_async());
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(sync.as_mut().poll(&mut context).is_pending());
    client.cancel()?;
    assert_cancelled(client.read(&out), "endless");
    for (other, word) in others.iter().zip(&words) {
        assert_eq!(other.read(word)?, [hashed(7, 100)]);
        other.sync()?;
    }
    Ok(())
}

fn every_kind_of_endless_work_meets_the_time_limit(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| settings.with_time_limit(MOMENT));
    let loops = (0..10).map(|kind| (Grid::new(3, 8), kind));
    let many = client.properties().max_cube_count[0] as usize;
    for (grid, kind) in loops.chain([(Grid::new((many, 1 << 20), 8), 10)]) {
        let (mut out, table) = (client.zeros(1)?, client.zeros(256)?);
        if kind == 10 {
            nothing::launch(&client, grid, &mut out, 0)?;
        } else {
            endless::launch(&client, grid, &mut out, &table, 0, kind)?;
        }
        let result = client.read(&out);
        assert!(
            matches!(result, Err(Error::TimeLimit { .. })),
            "{kind}: {result:?}"
        );
        let name = if kind == 10 { "`nothing`" } else { "`endless`" };
        assert_fails(client.sync(), &[name, "30ms", "GRIDLANE_TIME_LIMIT"]);
    }
    Ok(())
}

#[kernel]
fn nothing(out: &mut [u32], zero: usize) {
    if CUBE_POS * CUBE_POS == zero.wrapping_sub(1) {
        out[0] = 1;
    }
}

fn the_time_limit_is_for_each_launch(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| settings.with_time_limit(10 * MOMENT));
    assert_works(&client)?;
    let out = spin(&client, 1)?;
    // This waits for longer than the limit.
    assert_works(&client)?;
    assert_fails(client.read(&out), &["time limit"]);
    Ok(())
}

fn endless_kernels_do_not_block_other_streams(client: &Client) -> Result<()> {
    for (threads, cubes) in [(1, 1), (2, 2), (3, 1000)] {
        let client = reopen(client, |settings| settings.with_cpu_threads(threads));
        let (mut stuck, early) = (Vec::new(), client.stream());
        for stream in [(); 3].map(|()| client.stream()) {
            stuck.push((spin(&stream, cubes)?, stream));
            thread::sleep(MOMENT);
            assert_works(&early)?;
        }
        thread::sleep(4 * MOMENT);
        // More than there are queues.
        for late in &[(); 12].map(|()| client.stream()) {
            assert_works(late)?;
        }
        for (out, stream) in stuck.iter().rev() {
            stream.cancel()?;
            assert_cancelled(stream.read(out), "endless");
        }
    }
    Ok(())
}

fn a_private_device_closes_under_an_endless_kernel(client: &Client) -> Result<()> {
    let private = reopen(client, |settings| settings);
    let (tell, hear) = std::sync::mpsc::channel();
    for stream in [&private, &private.stream()] {
        (0..100).try_for_each(|_| spin(stream, 2).map(drop))?;
    }
    thread::spawn(move || {
        drop(private);
        tell.send(())
    });
    hear.recv_timeout(Duration::from_secs(60)).unwrap();
    Ok(())
}

fn cancelling_reaches_a_tuners_trials(client: &Client) -> Result<()> {
    thread::scope(|scope| {
        let tuning =
            scope.spawn(|| Tuner::new("endless", &[1, 2]).run(client, (), |&it| spin(client, it)));
        while !tuning.is_finished() {
            thread::sleep(MOMENT);
            client.cancel()?;
        }
        assert_cancelled(tuning.join().unwrap(), "endless");
        assert_works(client)
    })
}
