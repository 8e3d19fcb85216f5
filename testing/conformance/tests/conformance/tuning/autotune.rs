//! The fastest candidate that works runs, and runs once.

use std::sync::mpsc;
use std::time::Duration;

use gridlane::prelude::*;
use gridlane::{Error, Result, Settings, Tuner, bucket};
use gridlane_conformance::{on_every_device, reopen};

use super::{add_to, dawdle, doubled, gather, over, rounds_for};
use crate::runtime::assert_fails;

on_every_device!(
    the_fastest_wins_and_work_in_place_is_applied_once,
    a_candidate_that_fails_or_has_no_memory_never_wins,
    a_winner_that_refuses_an_input_falls_back,
    once_the_times_are_in_only_what_works_is_chosen,
    when_all_fail_the_output_says_why,
    a_check_finds_candidates_that_disagree,
    threads_tune_each_key_once,
    tuners_work_inside_graphs_and_each_other,
    with_no_room_for_copies_the_first_runs,
    a_candidate_that_leaves_no_room_does_not_end_the_contest,
    in_a_graph_a_fault_asks_for_filled_inputs,
    temporaries_that_do_not_fit_together_take_turns,
    a_kept_grid_survives_the_turns,
    copies_of_a_graphs_buffers_refuse_no_candidate,
    a_candidate_whose_turns_do_not_fit_leaves_no_trace,
);

const SLOW: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Way {
    Slow,
    Fast,
    Greedy,
    Faulty,
    EvenOnly,
}
use Way::*;

/// Adds 1 to each element in the given way, and says which that was.
fn increment(client: &Client, x: &mut Buffer<u32>, way: Way, rounds: u32) -> Result<Way> {
    add_to(client, x, 1)?;
    match way {
        Slow => dawdle(client, rounds)?,
        Fast => {}
        Greedy => drop(client.empty::<u8>(client.memory_usage().budget_bytes as usize + 1)?),
        Faulty => {
            let (far, mut out) = (client.create(&[u32::MAX])?, client.empty(1)?);
            gather::launch(client, over(&out), x, &far, &mut out)?;
        }
        EvenOnly if x.len().is_multiple_of(2) => {}
        EvenOnly => return Err(Error::Invalid("the length is odd".into())),
    }
    Ok(way)
}

fn tuned(client: &Client, x: &mut Buffer<u32>, ways: &[Way], rounds: u32) -> Result<Way> {
    Tuner::new("increment", ways).run(client, bucket(x.len()), |&way| {
        increment(client, x, way, rounds)
    })
}

#[test]
fn buckets_are_powers_of_two() {
    let sizes = [0, 1, 2, 3, 1000, 1024, 1025, usize::MAX];
    assert_eq!(
        sizes.map(bucket),
        [0, 1, 2, 4, 1024, 1024, 2048, usize::MAX]
    );
}

fn the_fastest_wins_and_work_in_place_is_applied_once(client: &Client) -> Result<()> {
    let (rounds, whole) = (rounds_for(client, SLOW)?, client.create(&[7; 5])?);
    for ways in [[Slow, Fast], [Fast, Slow], [Slow, Fast]] {
        assert_eq!(tuned(client, &mut whole.slice(1..4)?, &ways, rounds)?, Fast);
    }
    assert_eq!(client.read(&whole)?, [7, 10, 10, 10, 7]);
    assert_eq!(client.cache_stats().keys_tuned, 2);
    assert_eq!(client.memory_usage().live_buffers, 1);

    let untuned = &reopen(client, |settings| settings.with_autotune(false));
    let mut x = untuned.zeros(1)?;
    assert_eq!(tuned(untuned, &mut x, &[EvenOnly, Slow, Fast], 1)?, Slow);
    assert_eq!(
        (untuned.read(&x)?, untuned.cache_stats().keys_tuned),
        (vec![1], 0)
    );
    assert_fails(tuned(untuned, &mut x, &[], 1), &["0 candidates"]);
    Ok(())
}

fn a_candidate_that_fails_or_has_no_memory_never_wins(client: &Client) -> Result<()> {
    let (rounds, mut x) = (rounds_for(client, SLOW)?, client.zeros(3)?);
    assert_eq!(
        tuned(client, &mut x, &[Greedy, Faulty, Slow], rounds)?,
        Slow
    );
    client.sync()?;
    assert_eq!(client.read(&x)?, [1; 3]);
    Ok(())
}

/// The winner has launched its kernel by the time that it refuses.
fn a_winner_that_refuses_an_input_falls_back(client: &Client) -> Result<()> {
    let rounds = rounds_for(client, 3 * SLOW)?;
    for (len, way) in [(1000, EvenOnly), (1001, Slow), (1002, EvenOnly)] {
        let mut x = client.zeros(len)?;
        assert_eq!(
            tuned(client, &mut x, &[Faulty, Slow, EvenOnly], rounds)?,
            way
        );
        assert_eq!(client.read(&x)?, vec![1; len]);
    }
    assert_eq!(client.cache_stats().keys_tuned, 1);
    Ok(())
}

/// It asks nothing of the first call, which in a browser does not wait for the trials.
fn once_the_times_are_in_only_what_works_is_chosen(client: &Client) -> Result<()> {
    // The greedy candidate's size must fit a `usize` of 32 bits.
    let client = &reopen(client, |settings| settings.with_memory_budget(64 << 20));
    let run = |ways: &[Way], len: usize| {
        let mut x = client.zeros(len)?;
        let way = tuned(client, &mut x, ways, 1000)?;
        assert_eq!(client.read(&x)?, vec![1; len]);
        client.sync().map(|()| way)
    };
    let ways = [Greedy, EvenOnly, Faulty, Slow];
    for len in [1000, 1002] {
        assert!([EvenOnly, Slow].contains(&run(&ways, len)?));
    }
    assert_eq!(run(&ways, 1001)?, Slow);
    assert_eq!(client.cache_stats().keys_tuned, 1);
    Ok(())
}

fn when_all_fail_the_output_says_why(client: &Client) -> Result<()> {
    let (table, mut indices) = (client.create(&[10, 20])?, client.create(&[2])?);
    let mut out = client.empty(1)?;
    let pick = |indices: &Buffer<u32>, out: &mut Buffer<u32>| {
        Tuner::new("pick", &[1usize, 2]).run(client, (), |&units| {
            gather::launch(client, Grid::new(1, units), &table, indices, out)
        })
    };
    assert_fails(pick(&indices, &mut out), &["`gather`", "index 2"]);
    assert_fails(client.read(&out), &["`gather`", "index 2"]);
    // The fault was the input's, and is not held against the candidates.
    client.write(&mut indices, &[1])?;
    pick(&indices, &mut out)?;
    assert_eq!(client.read(&out)?, [20]);

    let reads = Tuner::new("reads", &[1, 2]).run(client, (), |_| client.read(&out));
    assert_fails(reads, &["cannot read"]);
    let mut kept = None;
    Tuner::new("keeps", &[1, 2]).run(client, (), |_| {
        kept = kept.take().or(Some(doubled(client, &table)?));
        Ok(())
    })?;
    assert_fails(client.read(&kept.unwrap()), &["never run"]);
    client.sync()
}

fn a_check_finds_candidates_that_disagree(client: &Client) -> Result<()> {
    let x = client.create(&[5, 5, 5])?;
    let run = |tolerance: u32| {
        let tuner = Tuner::new("close", &[1, 3]);
        let tuner = tuner.with_check(&x, |a: u32, b| a.abs_diff(b) <= tolerance);
        tuner.run(client, tolerance, |&amount| {
            add_to(client, &mut x.slice(1..)?, amount).map(|()| amount)
        })
    };
    assert_fails(run(1), &["`1` and `3`", "`close`", "element 1"]);
    assert_eq!(client.read(&x)?, [5, 5, 5]);
    let amount = run(2)?;
    assert_eq!(client.read(&x)?, [5, 5 + amount, 5 + amount]);
    Ok(())
}

fn threads_tune_each_key_once(client: &Client) -> Result<()> {
    let (done, results) = mpsc::channel();
    for thread in 0..8 {
        let (done, stream) = (done.clone(), client.stream());
        // Half of them share a stream.
        let client = if thread < 4 { client.clone() } else { stream };
        let work = move || {
            let mut x = client.zeros(1)?;
            let outer = client.start_profile();
            let ((), inner) = client.profile(|| {
                [99, thread].into_iter().try_for_each(|key| {
                    Tuner::new("threads", &[Slow, Fast])
                        .run(&client, key, |&way| increment(&client, &mut x, way, 5))
                        .map(drop)
                })
            })?;
            assert!(inner.duration <= client.end_profile(outer)?.duration);
            client.read(&x)
        };
        std::thread::spawn(move || done.send(work()));
    }
    drop(done);
    for _ in 0..8 {
        assert_eq!(
            results.recv_timeout(Duration::from_secs(120)).unwrap()?,
            [2]
        );
    }
    assert_eq!(client.cache_stats().keys_tuned, 9);
    Ok(())
}

fn tuners_work_inside_graphs_and_each_other(client: &Client) -> Result<()> {
    let (rounds, table) = (rounds_for(client, SLOW)?, client.create(&[10, 20, 30])?);
    let mut indices = client.create(&[u32::MAX])?;
    let graph = client.record(|| {
        // Candidates fault unless they see what the work before them will have made.
        add_to(client, &mut indices, 2)?;
        Tuner::new("outer", &[1usize, 2]).run(client, (), |&units| {
            let mut out = client.empty(1)?;
            gather::launch(client, Grid::new(1, units), &table, &indices, &mut out)?;
            let way = tuned(client, &mut out, &[Slow, Fast], rounds)?;
            Ok((way, out))
        })
    })?;
    assert_eq!(client.cache_stats().keys_tuned, 2);
    assert_eq!(client.read(&indices)?, [u32::MAX]);
    client.replay(&graph)?;
    let (way, out) = graph.output();
    assert_eq!((*way, client.read(out)?), (Fast, vec![21]));

    // A tuner that needs its own key must not wait for itself.
    fn recurse(client: &Client, x: &mut Buffer<u32>, depth: u32) -> Result<()> {
        Tuner::new("recurse", &[1, 2]).run(client, (), |_| match depth {
            0 => add_to(client, x, 1),
            _ => recurse(client, x, depth - 1),
        })
    }
    recurse(client, &mut indices, 2)?;
    assert_eq!(client.read(&indices)?, [2]);
    Ok(())
}

fn with_no_room_for_copies_the_first_runs(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let mut x = client.zeros::<u32>(3 << 18)?;
    Tuner::new("large", &[1, 2]).run(client, (), |&amount| {
        super::add::launch(client, Grid::new(1, 1), &mut x, amount)
    })?;
    assert_eq!(client.read(&x.slice(..2)?)?, [1, 0]);
    assert_eq!(client.cache_stats().keys_tuned, 0);
    Ok(())
}

fn a_candidate_that_leaves_no_room_does_not_end_the_contest(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let mut x = client.zeros::<u32>(1 << 18)?;
    let mut run = |ways: &[Way]| {
        Tuner::new("tight", ways).run(client, (), |&way| {
            super::add::launch(client, Grid::new(1, 1), &mut x, 1)?;
            match way {
                // It fits beside `x`, but not beside a copy too.
                Greedy => client.zeros::<u8>(5 << 19).map(|_| way),
                _ => increment(client, &mut x.slice(..1)?, way, 0),
            }
        })
    };
    assert_eq!(run(&[Greedy, Fast])?, Fast);
    assert_eq!(run(&[Faulty, Greedy])?, Greedy);
    client.sync()?;
    assert_eq!(client.read(&x.slice(..2)?)?, [3, 0]);
    Ok(())
}

/// Passes `x` through twelve buffers of `len` elements and more, of which two exist at a time.
fn relay(client: &Client, x: &Buffer<u32>, len: usize, growth: usize) -> Result<Buffer<u32>> {
    let mut last = x.clone();
    for round in 0..12 {
        let next = client.empty(len + round * growth)?;
        let (from, mut to) = (last.slice(..x.len())?, next.slice(..x.len())?);
        super::double::launch(client, over(x), &from, &mut to)?;
        last = next;
    }
    last.slice(..x.len())
}

fn temporaries_that_do_not_fit_together_take_turns(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let x = client.create(&[1, 2, 3])?;
    let expected = [1 << 12, 2 << 12, 3 << 12];
    // Two fit in the budget, and three do not.
    let len = 3 << 17;
    let tuned = |name, growths: &[usize]| {
        Tuner::new(name, growths).run(client, (), |&growth| relay(client, &x, len, growth))
    };
    assert_eq!(client.read(&tuned("relay", &[64, 1024])?)?, expected);
    assert_eq!(client.cache_stats().keys_tuned, 1);
    let nested = Tuner::new("outer", &[1, 2]).run(client, (), |_| tuned("inner", &[64, 128]))?;
    assert_eq!(client.read(&nested)?, expected);
    drop(nested);
    client.warm(|| relay(client, &x, len, 64).map(drop))?;

    // A graph keeps its output apart from the two homes of its temporaries.
    let graph = client.record(|| relay(client, &x, len * 3 / 4, 0))?;
    for _ in 0..2 {
        client.replay(&graph)?;
        assert_eq!(client.read(graph.output())?, expected);
    }
    drop(graph);
    client.sync()?;
    assert_eq!(client.memory_usage().live_bytes, x.byte_len());
    Ok(())
}

fn copies_of_a_graphs_buffers_refuse_no_candidate(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let x = client.create(&[1, 2, 3])?;
    // Two fit in the budget, so the tuner's copy of the first leaves no room for the second.
    let doubled = |from: &Buffer<u32>| {
        let mut to = client.empty(3 << 17)?.slice(..3)?;
        super::double::launch(client, over(from), from, &mut to).map(|()| to)
    };
    let graph = client.record(|| {
        let first = doubled(&x)?;
        Tuner::new("second", &[1, 2]).run(client, (), |_| doubled(&first))
    })?;
    client.replay(&graph)?;
    assert_eq!(client.read(graph.output())?, [4, 8, 12]);
    Ok(())
}

fn a_kept_grid_survives_the_turns(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let mut x = client.create(&[1, 1, 1])?;
    let cubes = Tuner::new("grid", &[()]).run(client, (), |()| {
        let mut cubes = client.empty(3)?;
        client.copy(&x, &mut cubes)?;
        super::add::launch(client, Grid::from_buffer(&cubes, 8), &mut x, 1)?;
        relay(client, &x, 3 << 17, 0).map(|_| cubes)
    })?;
    assert_eq!(client.read_many([&cubes, &x])?, [[1; 3], [2; 3]]);
    Ok(())
}

fn a_candidate_whose_turns_do_not_fit_leaves_no_trace(client: &Client) -> Result<()> {
    let tight = |settings: Settings| settings.with_memory_budget(4 << 20).with_spill(false);
    let client = &reopen(client, tight);
    let mut x = client.create(&[1])?;
    let outcome = Tuner::new("late", &[()]).run(client, (), |()| {
        add_to(client, &mut x, 1)?;
        client.zeros::<u8>(3 << 20)?;
        // Its data is on the device from now on, and so beside the buffer above.
        client.create(vec![0u8; 2 << 20])
    });
    assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
    assert_eq!(client.read(&x)?, [1]);
    client.sync()
}

fn in_a_graph_a_fault_asks_for_filled_inputs(client: &Client) -> Result<()> {
    let (table, indices) = (client.create(&[10, 20])?, client.create(&[2])?);
    for is_tuned in [true, false] {
        let mut out = client.empty(1)?;
        let graph = client.record(|| {
            if !is_tuned {
                gather::launch(client, over(&out), &table, &indices, &mut out)?;
            }
            Tuner::new("early", &[1usize, 2]).run(client, (), |&units| {
                gather::launch(client, Grid::new(1, units), &table, &indices, &mut out)
            })
        });
        assert_fails(graph, &["`early`", "before `record`", "index 2"]);
    }
    client.sync()
}
