//! Reads and syncs as futures.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::thread;

use gridlane::{Client, Result, Settings};
use gridlane_conformance::block_on;
use gridlane_conformance::on_every_device;

use super::kernels::{fault, hash, hashed};
use super::{assert_fails, shuffled};

on_every_device!(
    a_read_sees_what_was_queued_before_it,
    futures_finish_on_another_thread_with_no_other_help,
    timestamps_follow_their_stream,
);

fn a_read_sees_what_was_queued_before_it(client: &Client) -> Result<()> {
    let (other, mut buffer) = (client.stream(), client.zeros(2000)?);
    let mut reads = Vec::new();
    for value in 0..4u32 {
        other.write(&mut buffer, &[value; 2000])?;
        reads.push((value, client.read_async(&buffer)));
    }
    drop(buffer);
    for (value, read) in reads.into_iter().rev() {
        assert_eq!(block_on(read)?, [value; 2000]);
    }
    Ok(())
}

fn futures_finish_on_another_thread_with_no_other_help(client: &Client) -> Result<()> {
    let (mut slow, small) = (client.create(&[1])?, client.create(&[2.5f32])?);
    hash(client, None, &mut slow, 30_000)?;
    let read = client.read_many_async((&slow, vec![&small, &small]));
    fault(client, &mut client.zeros(1)?)?;
    let synced = client.sync_async();
    let task = thread::spawn(|| block_on(async { (synced.await, read.await) }));
    let (synced, read) = task.join().unwrap();
    assert_fails(synced, &["out of range"]);
    assert_eq!(read?, (vec![hashed(1, 30_000)], vec![vec![2.5]; 2]));
    Ok(())
}

fn timestamps_follow_their_stream(client: &Client) -> Result<()> {
    let before = client.timestamp();
    hash(client, None, &mut client.zeros(1)?, 30_000)?;
    assert!(client.timestamp().wait()? > before.wait()?);
    Ok(())
}

#[test]
fn a_poll_never_blocks_and_a_future_can_be_dropped_midway() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    control.state().paused[0] = true;
    let buffer = client.create(vec![3u8; 5000])?;
    let mut reads = [(); 2].map(|()| client.read_async(&buffer));
    for read in &mut reads {
        assert!(
            Pin::new(read)
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );
    }
    // The pending futures hold no lock.
    let other = client.stream();
    assert_eq!(other.read(&other.create(&[4u8])?)?, [4]);

    let [dropped, mut kept] = reads;
    drop((dropped, buffer));
    control.resume();
    assert_eq!(block_on(&mut kept)?, [3; 5000]);
    assert_fails(block_on(kept), &["already"]);
    Ok(())
}
