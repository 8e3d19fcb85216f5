//! A failure sticks to the bytes that the work should have written, and to nothing else.

use gridlane::{Client, Error, Result, Settings};
use gridlane_conformance::on_every_device;

use super::assert_fails;
use super::kernels::{fault, hash, mix, refused};
use super::shuffled::{self, INJECTED, Step};

on_every_device!(
    a_fault_follows_the_data_through_dropped_buffers_and_streams,
    sync_reports_a_fault_once_to_its_own_stream,
    each_sync_answers_for_its_own_work_whenever_it_is_awaited,
    a_dropped_sync_leaves_its_failure_to_the_next,
    good_data_clears_the_bytes_that_it_covers,
    a_new_buffer_does_not_inherit_a_fault,
    a_refused_launch_leaves_no_stale_result,
);

const ROOT: &[&str] = &["`mix`", "index 3", "length 3"];

fn a_fault_follows_the_data_through_dropped_buffers_and_streams(client: &Client) -> Result<()> {
    let (other, good) = (client.stream(), client.create(&[1; 4])?);
    let [mut first, mut second, mut third, mut beside] = [(); 4].map(|()| client.zeros(4).unwrap());
    fault(client, &mut first)?;
    mix(client, [&good, &good], &mut beside)?;
    other.copy(&first, &mut second)?;
    drop(first);
    // This one faults too, but only the cause of its bad input is worth reporting.
    mix(client, [&second, &good.slice(..1)?], &mut third)?;
    drop(second);
    hash(&other, None, &mut third, 1)?;

    for _ in 0..2 {
        assert_fails(client.read(&third), ROOT);
    }
    assert_fails(client.resource(&third), ROOT);
    assert_fails(client.read_many((&beside, &third)), ROOT);
    assert!(third.can_mut());
    assert_eq!(other.read_many([&good, &beside])?, [[1; 4], [4; 4]]);
    Ok(())
}

fn sync_reports_a_fault_once_to_its_own_stream(client: &Client) -> Result<()> {
    let (other, mut out) = (client.stream(), client.zeros(4)?);
    fault(client, &mut out)?;
    fault(client, &mut client.zeros(9)?)?;
    other.copy(&out, &mut other.empty(4)?)?;
    other.sync()?;
    assert_fails(client.clone().sync(), ROOT);
    client.sync()?;
    assert!(matches!(client.read(&out), Err(Error::Fault(_))));
    Ok(())
}

fn each_sync_answers_for_its_own_work_whenever_it_is_awaited(client: &Client) -> Result<()> {
    let good = client.create(&[1])?;
    for backwards in [false, true] {
        let mut steps = Vec::new();
        for faulty_len in [None, Some(4), None, Some(9), Some(6)] {
            match faulty_len {
                Some(len) => fault(client, &mut client.zeros(len)?)?,
                None => mix(client, [&good, &good], &mut client.empty(1)?)?,
            }
            steps.push((client.sync_async(), faulty_len));
        }
        // Every failure is known before any future is asked.
        client.read(&good)?;
        if backwards {
            steps.reverse();
        }
        for (synced, faulty_len) in steps {
            match faulty_len {
                Some(len) => assert_fails(synced.wait(), &[&format!("index {}", len - 1)]),
                None => synced.wait()?,
            }
        }
    }
    client.sync()
}

fn a_dropped_sync_leaves_its_failure_to_the_next(client: &Client) -> Result<()> {
    let good = client.create(&[1])?;
    for (settle_first, next_has_begun) in [(false, false), (true, false), (true, true)] {
        fault(client, &mut client.zeros(4)?)?;
        let dropped = client.sync_async();
        fault(client, &mut client.zeros(9)?)?;
        let next = next_has_begun.then(|| client.sync_async());
        if settle_first {
            client.read(&good)?;
        }
        drop(dropped);
        assert_fails(next.unwrap_or_else(|| client.sync_async()).wait(), ROOT);
        client.sync()?;
    }
    Ok(())
}

fn good_data_clears_the_bytes_that_it_covers(client: &Client) -> Result<()> {
    let (whole, good) = (client.zeros(6)?, client.create(&[5])?);
    let part = |at: usize| whole.slice(at..=at).unwrap();
    fault(client, &mut whole.slice(1..5)?)?;
    let before = client.read_async(&part(1));
    client.write(&mut part(1), &[7])?;
    client.copy(&good, &mut part(2))?;
    client.write_zeros(&mut part(3))?;
    // A kernel may leave any byte as it was, so it clears nothing.
    mix(client, [&good, &good], &mut part(4))?;
    assert_eq!(
        client.read_many([&whole.slice(..4)?, &part(5)])?,
        [vec![0, 7, 5, 0], vec![0]]
    );
    assert_fails(before.wait(), ROOT);

    let mut copy = client.empty(6)?;
    client.copy(&whole, &mut copy)?;
    assert_eq!(client.read(&copy.slice(..4)?)?, [0, 7, 5, 0]);
    assert_fails(client.read(&copy.slice(4..5)?), ROOT);

    // A large write to an idle buffer takes another path.
    let mut large = client.zeros(4096)?;
    fault(client, &mut large.slice(..4)?)?;
    assert_fails(client.read(&large), ROOT);
    client.write(&mut large, &[3; 4096])?;
    assert_eq!(client.read(&large)?, [3; 4096]);
    Ok(())
}

fn a_new_buffer_does_not_inherit_a_fault(client: &Client) -> Result<()> {
    let good = client.create(&[1; 4])?;
    for settle_first in [false, true] {
        let mut spoiled = client.empty(4)?;
        fault(client, &mut spoiled)?;
        if settle_first {
            assert_fails(client.read(&spoiled), ROOT);
        }
        drop(spoiled);
        let mut fresh = client.empty(4)?;
        mix(client, [&good, &good], &mut fresh)?;
        assert_eq!(client.read(&fresh)?, [4; 4]);
    }
    Ok(())
}

fn a_refused_launch_leaves_no_stale_result(client: &Client) -> Result<()> {
    drop(client.create(&[42u32; 4])?);
    let (mut out, good, mut beside) = (client.empty(4)?, client.create(&[1; 4])?, client.empty(4)?);
    assert_fails(refused(client, &mut out, || ()), &["shared memory"]);
    mix(client, [&good, &good], &mut beside)?;
    assert_fails(client.read(&out), &["shared memory"]);
    assert_eq!(client.read(&beside)?, [4; 4]);

    client.copy(&out, &mut beside)?;
    assert_fails(client.read(&beside), &["shared memory"]);
    mix(client, [&good, &good], &mut out)?;
    assert_eq!(client.read(&out)?, [4; 4]);
    client.sync()
}

#[test]
fn a_failed_write_spoils_its_bytes_and_a_failed_read_spoils_none() -> Result<()> {
    let (client, control) = shuffled::open(&Settings::default());
    control.state().fail_next(Step::Command);
    let (lost, kept) = (client.create(&[1u8])?, client.create(&[2u8])?);
    assert_fails(client.sync(), &[INJECTED]);
    assert_fails(client.read(&lost), &[INJECTED]);

    control.state().fail_next(Step::Command);
    assert_fails(client.read(&kept), &[INJECTED]);
    assert_eq!(client.read(&kept)?, [2]);
    client.sync()
}
