//! Work that a recorded closure hands to other threads is an error, and their own work goes on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use gridlane::prelude::*;
use gridlane::{Result, Tuner};
use gridlane_conformance::{open, reopen};

use super::{add_to, doubled};
use crate::runtime::assert_fails;

const HELPED: &[&str] = &["another thread queued work"];

type Closure<'a> = &'a mut dyn FnMut() -> Result<()>;
type Recorder = fn(&Client, Closure<'_>) -> Result<()>;

const TUNE: Recorder = |client, work| Tuner::new("threads", &[1, 2, 3]).run(client, (), |_| work());
const RECORD: Recorder = |client, work| client.record(work).map(drop);
const WARM: Recorder = |client, work| client.warm(work);

/// Runs the cases side by side, each on a server of its own, since most of their time is waiting.
fn each<C: Send>(
    cases: impl IntoIterator<Item = C>,
    test: impl Fn(&Client, C) -> Result<()> + Sync,
) {
    let test = &test;
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(move || test(&open("interpreter"), case).unwrap());
        }
    });
}

fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Calls `test` with a function that has one long-lived thread do `job`, and waits for it.
fn with_worker<S>(
    start: impl FnOnce() -> Result<S> + Send,
    job: impl Fn(&mut S) -> Result<()> + Send,
    test: impl FnOnce(Closure<'_>) -> Result<()>,
) -> Result<()> {
    let ((ask, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut state = start().unwrap();
            answer.send(Ok(())).unwrap();
            for () in asked {
                answer.send(job(&mut state)).unwrap();
            }
        });
        answers.recv().unwrap()?;
        test(&mut move || {
            ask.send(()).unwrap();
            answers.recv().unwrap()
        })
    })
}

#[test]
fn work_handed_to_another_thread_is_an_error_and_runs_once() {
    type Job = fn(&Client, &mut Buffer<u32>) -> Result<()>;
    let jobs: [Job; 5] = [
        |client, x| add_to(client, x, 1),
        |client, x| add_to(&client.stream(), x, 1).and_then(|()| client.sync()),
        |client, x| client.write(x, vec![1; x.len()]),
        |client, x| client.replay(&client.record(|| add_to(client, x, 1))?),
        |client, x| Tuner::new("inner", &[1, 2]).run(client, (), |_| add_to(client, x, 1)),
    ];
    let cases = jobs.map(|job| [TUNE, RECORD, WARM].map(|recorder| (recorder, job)));
    each(cases.into_iter().flatten(), |client, (recorder, job)| {
        let mut x = client.zeros(300)?;
        let outcome = recorder(client, &mut || elsewhere(|| job(client, &mut x)));
        assert_fails(outcome, HELPED);
        assert_eq!(client.read(&x)?, [1; 300]);
        // Nothing is left of the attempt.
        TUNE(client, &mut || add_to(client, &mut x, 1))?;
        assert_eq!(client.read(&x)?, [2; 300]);
        Ok(())
    });
}

#[test]
fn a_long_lived_worker_is_found_out() {
    each([TUNE, RECORD, WARM], |client, recorder| {
        let (x, stream) = (client.zeros(1)?, client.stream());
        let job = |x: &mut _| add_to(&stream, x, 1);
        with_worker(
            || Ok(x),
            job,
            |ask| {
                // It has worked on the buffer before.
                ask()?;
                assert_fails(recorder(client, ask), HELPED);
                Ok(())
            },
        )
    });
}

#[test]
fn a_worker_that_seems_independent_but_repeats_itself_for_a_tuner_is_not() {
    each([true, false], |client, reads| {
        let client = &reopen(client, |settings| settings.with_autotune(false));
        let (stream, calls) = (client.stream(), std::sync::atomic::AtomicU32::new(0));
        let job = |own: &mut _| {
            calls.fetch_add(1, Relaxed);
            add_to(&stream, own, 1)?;
            reads.then(|| stream.read(own)).transpose().map(drop)
        };
        with_worker(
            || stream.zeros(1),
            job,
            |ask| {
                // The one candidate that has help is only surveyed, since it is not the first.
                let work = |&way: &u32| if way == 2 { ask() } else { Ok(()) };
                assert_fails(Tuner::new("one", &[1, 2]).run(client, (), work), HELPED);
                Ok(())
            },
        )?;
        assert_eq!(calls.into_inner(), 2);
        Ok(())
    });
}

#[test]
fn new_buffers_from_other_threads_do_not_pass_for_a_graphs_work() {
    each(0..4, |client, case| {
        let x = client.create(&[1])?;
        let graph = client.record(|| match case {
            0 => elsewhere(|| doubled(&client.stream(), &doubled(client, &x)?)),
            1 => doubled(client, &elsewhere(|| doubled(client, &x))?),
            2 => {
                let mut counter = elsewhere(|| client.create(&[1]))?;
                add_to(client, &mut counter, 1).map(|()| counter)
            }
            _ => {
                let out = doubled(client, &x)?;
                elsewhere(|| client.read(&out)).map(|_| out)
            }
        });
        assert_fails(graph, HELPED);

        // A table is the same wherever it is made.
        let graph = client.record(|| doubled(client, &elsewhere(|| client.create(&[4]))?))?;
        client.replay(&graph)?;
        assert_eq!(client.read(graph.output())?, [8]);
        Ok(())
    });
}

#[test]
fn a_graph_whose_work_was_all_done_elsewhere_is_an_error() {
    each([true, false], |client, reads| {
        let stream = client.stream();
        let job = |own: &mut _| {
            add_to(&stream, own, 1)?;
            reads.then(|| stream.read(own)).transpose().map(drop)
        };
        with_worker(
            || stream.zeros(1),
            job,
            |ask| {
                assert_fails(RECORD(client, ask), HELPED);
                Ok(())
            },
        )
    });
}

#[test]
fn a_helper_that_goes_on_with_other_tasks_is_found_out() -> Result<()> {
    let client = &open("interpreter");
    let (x, done, (answer, answers)) = (
        client.create(&[1])?,
        AtomicBool::new(false),
        mpsc::channel(),
    );
    let help = || {
        answer.send(doubled(client, &x)).unwrap();
        while !done.load(Relaxed) {
            doubled(&client.stream(), &x).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
    };
    thread::scope(|scope| {
        let graph = client.record(|| {
            scope.spawn(help);
            Ok([doubled(client, &x)?, answers.recv().unwrap()?])
        });
        done.store(true, Relaxed);
        assert_fails(graph, HELPED);
    });
    Ok(())
}

#[test]
fn a_closure_that_is_called_once_may_use_threads_if_the_order_is_kept() {
    each(0..3, |client, case| {
        let client = &reopen(client, |settings| settings.with_autotune(false));
        let mut x = client.create(&[1])?;
        let mut helped = x.clone();
        let mut help = || elsewhere(|| add_to(client, &mut helped, 1));
        let sole = Tuner::new("sole", &[()]);
        match case {
            0 => {
                let out = sole.run(client, (), |()| help().and_then(|()| doubled(client, &x)))?;
                assert_eq!(client.read(&out)?, [4]);
            }
            1 => {
                let late = |&(): &()| doubled(client, &x).and_then(|out| help().map(|()| out));
                assert_fails(sole.run(client, (), late), HELPED);
            }
            // The next candidate must not repeat what was done for one that refuses.
            _ => {
                TUNE(client, &mut || add_to(client, &mut x, 1))?;
                let mut refuses = || help().and_then(|()| x.slice(2..).map(drop));
                assert_fails(TUNE(client, &mut refuses), HELPED);
                assert_eq!(client.read(&x)?, [3]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_thread_with_work_of_its_own_may_be_waited_for() {
    let cases = [TUNE, RECORD, WARM].map(|recorder| [true, false].map(|reads| (recorder, reads)));
    each(cases.into_iter().flatten(), |client, (recorder, reads)| {
        let (mut x, given, stream) = (client.zeros(1)?, client.zeros(1)?, client.stream());
        let start = || if reads { Ok(given) } else { stream.zeros(1) };
        let job = |y: &mut _| {
            if !reads {
                return add_to(&stream, y, 5).and_then(|()| stream.sync());
            }
            add_to(client, y, 5)?;
            assert_eq!(client.read(&doubled(client, y)?)?, [10]);
            Ok(())
        };
        with_worker(start, job, |ask| {
            let mut once = Some(ask);
            recorder(client, &mut || {
                add_to(client, &mut x, 1)?;
                once.take().map_or(Ok(()), |ask| ask())
            })
        })
    });
}

#[test]
fn threads_that_share_a_client_go_on_while_a_closure_stands_still() {
    each([TUNE, RECORD, WARM], |client, recorder| {
        let (weights, done) = (client.create(&[3])?, AtomicBool::new(false));
        let (mut x, mut counter) = (client.zeros(1)?, client.zeros(1)?);
        let (outcome, count) = thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    let out = doubled(client, &weights).unwrap();
                    assert_eq!(client.read(&out).unwrap(), [6]);
                    thread::sleep(Duration::from_millis(2));
                }
            });
            let counts = scope.spawn(|| {
                let rounds = (0..).take_while(|_| !done.load(Relaxed));
                rounds.fold(0, |count, _: u32| {
                    add_to(client, &mut counter, 1).unwrap();
                    thread::sleep(Duration::from_millis(2));
                    count + 1
                })
            });
            let mut pause = Duration::from_millis(400);
            let outcome = recorder(client, &mut || {
                thread::sleep(std::mem::take(&mut pause));
                add_to(client, &mut x, 1)
            });
            done.store(true, Relaxed);
            (outcome, counts.join().unwrap())
        });
        assert_eq!(client.read(&counter)?, [count]);
        outcome
    });
}

#[test]
fn threads_tune_record_and_launch_on_one_buffer_at_once() -> Result<()> {
    let client = &open("interpreter");
    let x = client.zeros(1)?;
    let work = |thread: u32| {
        let x = &mut x.clone();
        (0..60).try_for_each(|round| match (thread + round) % 3 {
            0 => Tuner::new("racing", &[1, 2]).run(client, round / 20, |_| add_to(client, x, 1)),
            1 => client.replay(&client.record(|| add_to(client, x, 1))?),
            _ => add_to(client, x, 1),
        })
    };
    thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || work(thread)));
        threads.into_iter().try_for_each(|it| it.join().unwrap())
    })?;
    assert_eq!(client.read(&x)?, [240]);
    assert_eq!(client.cache_stats().keys_tuned, 3);
    Ok(())
}
