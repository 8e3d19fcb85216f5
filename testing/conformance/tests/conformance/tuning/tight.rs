//! With little memory, a tuner's checks are still made, and its copies give way.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use gridlane::prelude::*;
use gridlane::{Error, Result, Tuner};
use gridlane_conformance::{on_every_device, open, reopen};

use super::{add, gather};
use crate::runtime::{assert_fails, scratch_path};

on_every_device!(
    with_no_room_for_copies_candidates_are_checked_in_place,
    a_trial_in_place_leaves_no_fault_and_no_result_behind,
);

const MIB: usize = (1 << 20) / size_of::<u32>();

fn with_mib(client: &Client, budget: u64) -> Client {
    reopen(client, |it| {
        it.with_memory_budget(budget << 20).with_spill(false)
    })
}

/// Adds to the first element, with all of the buffer at stake.
fn bump(client: &Client, x: &Buffer<u32>, amount: u32) -> Result<()> {
    add::launch(client, Grid::new(1, 1), &mut x.clone(), amount)
}

fn head(client: &Client, x: &Buffer<u32>) -> Result<u32> {
    Ok(client.read(&x.slice(..1)?)?[0])
}

/// A tuner whose candidates are a name and the amount that they add. It checks the first element.
fn checked<'a>(ways: &'a [(char, u32)], x: &Buffer<u32>) -> Result<Tuner<'a, (char, u32)>> {
    Ok(Tuner::new("checked", ways).with_check(&x.slice(..1)?, |a, b| a == b))
}

fn with_no_room_for_copies_candidates_are_checked_in_place(client: &Client) -> Result<()> {
    let client = &with_mib(client, 4);
    let x = client.zeros(3 * MIB)?;
    let run = |ways| checked(ways, &x)?.run(client, (), |way| bump(client, &x, way.1));
    assert_fails(run(&[('a', 9), ('b', 1)]), &["disagree"]);
    assert_eq!(head(client, &x)?, 0);
    run(&[('a', 1), ('b', 1)])?;
    assert_eq!(head(client, &x)?, 1);
    client.sync()
}

fn a_trial_in_place_leaves_no_fault_and_no_result_behind(client: &Client) -> Result<()> {
    let client = &with_mib(client, 4);
    let (table, far) = (client.create(&[7])?, client.create(&[5])?);
    let x = client.zeros(3 * MIB)?;
    checked(&[('f', 1), ('a', 1)], &x)?.run(client, (), |way| match way.0 {
        'f' => gather::launch(client, Grid::new(1, 1), &table, &far, &mut x.clone()),
        _ => bump(client, &x, way.1),
    })?;
    assert_eq!(head(client, &x)?, 1);
    drop(x);

    let out = client.empty(3 * MIB)?;
    let outcome = checked(&[('a', 0), ('b', 1)], &out)?.run(client, (), |way| {
        client.write_zeros(&mut out.clone())?;
        bump(client, &out, way.1)
    });
    assert_fails(outcome, &["disagree"]);
    assert_fails(head(client, &out), &["disagree"]);
    client.sync()
}

#[test]
fn a_candidate_that_memory_keeps_from_its_check_is_not_passed_over() -> Result<()> {
    let client = &with_mib(&open("interpreter"), 4);
    let x = client.zeros(MIB)?;
    let run = |key: usize| {
        checked(&[('w', 9), ('r', 1)], &x)?.run(client, key, |way| {
            if way.0 == 'r' {
                client.zeros::<u32>(key)?;
            }
            bump(client, &x, way.1)
        })
    };
    // The right one fits beside `x` but not beside a copy, and then not at all.
    assert_fails(run(5 * MIB / 2), &["disagree"]);
    let outcome = run(4 * MIB);
    assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
    assert_fails(outcome, &["cannot check", "('r', 1)"]);
    assert_eq!(head(client, &x)?, 0);

    // In a graph, the inputs that earlier steps make need copies too.
    let large = client.zeros(2 * MIB)?;
    let graph = client.record(|| {
        bump(client, &large, 1)?;
        checked(&[('a', 9), ('b', 1)], &x)?.run(client, (), |way| bump(client, &x, way.1))
    });
    assert_fails(graph, &["cannot check"]);
    Ok(())
}

#[test]
fn a_candidate_that_was_never_compared_is_checked_before_it_runs() -> Result<()> {
    let folder = scratch_path();
    // The second server finds the first one's results.
    for (autotune, loaded) in [(true, 0), (true, 1), (false, 1)] {
        let client = &reopen(&open("interpreter"), |it| {
            it.with_cache(&folder).with_autotune(autotune)
        });
        let x = client.zeros(1)?;
        let ways = [('a', 1), ('b', 1), ('c', 1), ('d', 9)];
        let run = |willing: &str| {
            checked(&ways, &x)?.run(client, (), |way| match willing.contains(way.0) {
                true => bump(client, &x, way.1),
                false => Err(Error::Invalid("not this input".into())),
            })
        };
        run("ab")?;
        assert_eq!(client.cache_stats().keys_loaded, loaded);
        run("c")?;
        assert_fails(run("cd"), &["disagree"]);
        assert_eq!(head(client, &x)?, 2);
    }
    Ok(())
}

#[test]
fn checks_are_made_with_autotune_off_and_after_a_result_without_them() -> Result<()> {
    let (folder, ways) = (scratch_path(), [('w', 9), ('r', 1)]);
    for autotune in [true, false] {
        let client = &reopen(&open("interpreter"), |it| {
            it.with_cache(&folder).with_autotune(autotune)
        });
        let x = client.zeros(1)?;
        Tuner::new("checked", &ways).run(client, (), |way| bump(client, &x, way.1))?;
        let outcome = checked(&ways, &x)?.run(client, (), |way| bump(client, &x, way.1));
        assert_fails(outcome, &["disagree"]);
    }
    Ok(())
}

/// Calls `other` again and again on another thread, for as long as `work` takes.
fn beside(other: impl Fn() -> Result<()> + Sync, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let rounds = || (0..).take_while(|_| !done.load(Relaxed));
        let other = &other;
        let thread = scope.spawn(move || rounds().try_for_each(|_: u64| other()));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Relaxed);
        thread.join().unwrap().and(outcome.unwrap())
    })
}

#[test]
fn a_tuners_copies_give_way_to_another_threads_buffer() -> Result<()> {
    let client = &with_mib(&open("cpu"), 64);
    let x = client.zeros(24 * MIB)?;
    let allocate = || {
        drop(client.empty::<u32>(24 * MIB)?);
        thread::sleep(std::time::Duration::from_millis(1));
        Ok(())
    };
    let ways = [('a', 1), ('b', 1)];
    beside(allocate, || {
        for key in 0..3 {
            let tune =
                |key| Tuner::new("large", &ways).run(client, key, |way| bump(client, &x, way.1));
            tune((key, "alone"))?;
            checked(&ways, &x)?.run(client, key, |way| bump(client, &x, way.1))?;
            // Here it also keeps a copy between trials, of what the graph has written so far.
            let graph =
                client.record(|| bump(client, &x, 1).and_then(|()| tune((key, "graph"))))?;
            client.replay(&graph)?;
        }
        Ok(())
    })?;
    assert_eq!(head(client, &x)?, 12);
    assert_eq!(client.memory_usage().live_buffers, 1);
    Ok(())
}

#[test]
fn no_other_thread_sees_a_trial_in_place() -> Result<()> {
    let client = &with_mib(&open("cpu"), 4);
    let x = client.zeros(3 * MIB)?;
    let look = || head(client, &x).map(|found| assert_eq!(found, 0));
    beside(look, || {
        for key in 0..10 {
            let tuner = checked(&[('a', 9), ('b', 1)], &x)?;
            assert_fails(
                tuner.run(client, key, |way| bump(client, &x, way.1)),
                &["disagree"],
            );
        }
        Ok(())
    })
}
