//! What a forked child can do with its parent's devices.
//!
//! `GRIDLANE_TEST_FORKS` sets how many children a busy parent forks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use gridlane::{Client, DeviceKind, Result};
use gridlane_conformance::block_on;
use gridlane_conformance::{on_every_device, on_host_devices, reopen};

use super::assert_fails;
use super::kernels::{constant, hash, hashed};
use super::stopping::spin;
use gridlane_conformance::process::{child_output, is_child, run_child};

on_every_device!(
    a_child_exits_with_its_status_its_handlers_and_its_output,
    a_child_of_an_idle_parent_uses_the_host_and_is_refused_a_gpu,
    a_child_of_a_busy_parent_gets_results_or_errors
);
on_host_devices!(
    work_that_runs_during_a_fork_fails_in_the_child_alone,
    a_child_leaves_its_parents_traces_alone
);

/// The wait status of a forked process that exits with what `child` gives.
fn status_of(child: impl FnOnce() -> i32) -> i32 {
    // SAFETY: what a child may call is the subject of these tests. The alarm ends one that hangs.
    unsafe {
        let process = libc::fork();
        if process == 0 {
            libc::alarm(60);
            let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(1);
            // Sooner than `exit` would give up on a thread of the parent's.
            libc::alarm(4);
            libc::exit(status);
        }
        let mut status = -1;
        assert_eq!(libc::waitpid(process, &raw mut status, 0), process);
        status
    }
}

#[track_caller]
fn fork(child: impl FnOnce() -> Result<()>) {
    assert_eq!(status_of(|| child().map(|()| 0).unwrap()), 0);
}

/// Other tests must not be at work in a process that forks.
fn is_alone() -> bool {
    if !is_child() {
        assert_eq!(run_child(&[]), "");
    }
    is_child()
}

fn a_child_exits_with_its_status_its_handlers_and_its_output(client: &Client) -> Result<()> {
    extern "C" fn say_goodbye() {
        // SAFETY: the format is a C string that takes no arguments.
        unsafe { libc::printf(c"goodbye".as_ptr()) };
    }
    if !is_child() {
        let [output, _] = child_output(&[]);
        assert_eq!(output.matches("goodbye").count(), 2, "{output}");
        return Ok(());
    }
    // SAFETY: the handler is a plain function that lives as long as the process.
    unsafe { libc::atexit(say_goodbye) };
    exercise(client)?;
    thread::sleep(Duration::from_millis(100));
    assert_eq!(status_of(|| 42), 42 << 8);
    Ok(())
}

/// A new kernel, a known one in a burst, and reads of both kinds.
fn exercise(client: &Client) -> Result<()> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let (mut out, value) = (client.empty(1)?, NEXT.fetch_add(1, SeqCst));
    constant(client, &mut out, (value, 4), || ())?;
    assert_eq!(client.read(&out)?, [value]);
    (0..40).try_for_each(|_| hash(client, None, &mut out, 3))?;
    let expected = (0..40).fold(value, |value, _| hashed(value, 3));
    assert_eq!(block_on(client.read_async(&out))?, [expected]);
    block_on(client.sync_async())
}

/// Makes every kind of call on things from before the fork, drops them, and gives the outcomes.
fn inheritance(client: Client) -> Result<impl FnOnce() -> Vec<Result<()>>> {
    let (mut word, other) = (client.create(&[7])?, client.create(&[8u32])?);
    let graph = client.record(|| hash(&client, None, &mut word, 5))?;
    let guard = client.resource(&other)?;
    let [waited, awaited, dropped] = [(); 3].map(|()| client.read_async(&other));
    client.sync()?;
    Ok(move || {
        let is_eight = |read: Vec<u32>| assert_eq!(read, [8]);
        client.flush();
        assert!(client.memory_usage().live_bytes > 0 && !other.can_mut());
        let outcomes = vec![
            waited.wait().map(is_eight),
            block_on(awaited).map(is_eight),
            client.replay(&graph),
            (client.read(&word)).map(|read| assert_eq!(read, [hashed(7, 5)])),
            client.write(&mut word, &[1]),
            client.copy(&other, &mut word),
            client.resource(&word).map(drop),
            client.zeros::<u8>(8 << 20).map(drop),
            exercise(&client.stream()),
            client.memory_cleanup(),
            client.sync(),
            Client::open_with(client.settings()).and_then(|anew| exercise(&anew)),
        ];
        drop((dropped, guard, graph, word, other, client));
        outcomes
    })
}

fn a_child_of_an_idle_parent_uses_the_host_and_is_refused_a_gpu(client: &Client) -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let is_gpu = client.properties().kind == DeviceKind::Gpu;
    let private = reopen(client, |settings| settings);
    exercise(&private)?;
    let calls = inheritance(private)?;
    // Lets the threads that waited for futures end.
    thread::sleep(Duration::from_millis(100));
    fork(|| {
        for outcome in calls() {
            match is_gpu {
                true => assert_fails(outcome, &["forked"]),
                false => outcome?,
            }
        }
        exercise(&Client::open("cpu")?)?;
        thread::sleep(Duration::from_millis(100));
        fork(|| exercise(&Client::open("cpu")?));
        Ok(())
    });
    exercise(client)
}

fn a_child_of_a_busy_parent_gets_results_or_errors(client: &Client) -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let forks = std::env::var("GRIDLANE_TEST_FORKS").map_or(4, |it| it.parse().unwrap());
    let chores: [fn(&Client) -> Result<()>; 3] = [
        exercise,
        |client| {
            let mut words = client.zeros(64 << 10)?;
            hash(client, None, &mut words.slice(..64)?, 100)?;
            client.write_zeros(&mut words)?;
            client.memory_cleanup()?;
            client.sync()
        },
        |client| {
            reopen(client, |settings| settings)
                .zeros::<u32>(1)
                .map(drop)
        },
    ];
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for chore in chores {
            let stream = client.stream();
            scope.spawn(move || {
                while !is_done.load(SeqCst) {
                    chore(&stream).unwrap();
                }
            });
        }
        let forked = catch_unwind(AssertUnwindSafe(|| {
            let mut rng = fastrand::Rng::with_seed(1);
            for _ in 0..forks {
                let calls = inheritance(client.stream()).unwrap();
                thread::sleep(Duration::from_micros(rng.u64(..20_000)));
                fork(|| {
                    for error in calls().into_iter().filter_map(Result::err) {
                        assert!(error.to_string().contains("forked"), "{error}");
                    }
                    Ok(())
                });
            }
        }));
        is_done.store(true, SeqCst);
        forked.unwrap();
    });
    Ok(())
}

fn work_that_runs_during_a_fork_fails_in_the_child_alone(client: &Client) -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let out = spin(client, 2)?;
    thread::sleep(Duration::from_millis(300));
    let mut behind = client.create(&[7])?;
    hash(client, None, &mut behind, 5)?;
    let read = client.read_async(&behind);
    fork(|| {
        assert_eq!(block_on(read)?, [hashed(7, 5)]);
        assert_fails(client.read(&out), &["forked"]);
        assert_fails(client.sync(), &["forked"]);
        exercise(client)
    });
    client.cancel()?;
    assert_fails(client.read(&out), &["cancelled"]);
    Ok(())
}

fn a_child_leaves_its_parents_traces_alone(client: &Client) -> Result<()> {
    if !is_alone() {
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let files = ["profile", "memory"].map(|name| folder.path().join(name));
    let contents = || files.each_ref().map(|file| std::fs::read(file).unwrap());
    let traced = reopen(client, |it| {
        it.with_profile(&files[0]).with_memory_trace(&files[1])
    });
    exercise(&traced)?;
    traced.sync()?;
    // Lets the threads that waited for futures end.
    thread::sleep(Duration::from_millis(100));
    let (before, mut traced) = (contents(), Some(traced));
    fork(|| {
        let inherited = traced.take().unwrap();
        exercise(&inherited)?;
        let settings = inherited.settings().clone();
        drop(inherited);
        exercise(&Client::open_with(&settings)?)?;
        for file in &files {
            assert!(file.with_extension(std::process::id().to_string()).exists());
        }
        Ok(())
    });
    assert!(contents() == before);
    Ok(())
}
