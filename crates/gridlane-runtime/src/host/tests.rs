//! The back end on real threads, with an engine whose programs are closures.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use gridlane_ir::Kernel;

use super::commands::HostProgram;
use super::storage::address;
use super::{Call, Engine, HostBackend, Program};
use crate::backend::{
    Backend, Batch, Compiled, Cubes, DeviceProperties, Fence, Location, Place, QueueId, Span,
    StorageError, Transfer, Waiting,
};
use crate::{Error, Result, Settings};

const PATIENCE: Duration = Duration::from_secs(60);

struct NoEngine;

impl Engine for NoEngine {
    fn properties(&self) -> DeviceProperties {
        DeviceProperties::new("test", "test", "closures")
    }

    fn compile(&self, _: &Arc<Kernel>) -> Result<Arc<dyn Program>> {
        Err(Error::compile("any", "this engine has no compiler"))
    }
}

struct Closure<F> {
    cost: Option<u64>,
    scratch: usize,
    run: F,
}

// SAFETY: each test's closure keeps to its own buffers.
unsafe impl<F: Fn(&Call<'_>, Range<u64>) -> Result<()> + Send + Sync + 'static> Program
    for Closure<F>
{
    fn scratch_bytes(&self) -> usize {
        self.scratch
    }

    fn cost_per_cube(&self) -> Option<u64> {
        self.cost
    }

    unsafe fn run(&self, call: &Call<'_>, cubes: Range<u64>, scratch: *mut u8) -> Result<()> {
        assert!(scratch.addr().is_multiple_of(64) && !cubes.is_empty());
        // SAFETY: the caller lends this much.
        unsafe { scratch.write_bytes(1, self.scratch) };
        (self.run)(call, cubes)
    }
}

fn program(
    cost: Option<u64>,
    run: impl Fn(&Call<'_>, Range<u64>) -> Result<()> + Send + Sync + 'static,
) -> Arc<dyn Compiled> {
    Arc::new(HostProgram::new(
        Arc::new(Closure {
            cost,
            scratch: 5000,
            run,
        }),
        "k".into(),
    ))
}

fn open(threads: usize) -> HostBackend {
    HostBackend::new(NoEngine, &Settings::default().with_cpu_threads(threads)).unwrap()
}

/// Submits the next batch of a queue that is idle.
fn submit(backend: &HostBackend, queue: u8, record: impl FnOnce(&mut Batch)) -> Arc<Batch> {
    let mut batch = Batch::default();
    batch.close(
        Fence {
            queue: QueueId(queue),
            tick: backend.completed(QueueId(queue)) + 1,
        },
        &Arc::default(),
    );
    record(&mut batch);
    let batch = Arc::new(batch);
    // SAFETY: each test keeps its memory until it has waited, and gives conflicting batches no chance to overlap.
    unsafe { backend.submit(Arc::clone(&batch)) };
    batch
}

fn run(backend: &HostBackend, record: impl FnOnce(&mut Batch)) -> Vec<(usize, String)> {
    let batch = submit(backend, 0, record);
    backend.wait(batch.fence(), Waiting::MayWork).unwrap();
    assert_eq!(
        Arc::strong_count(&batch),
        1,
        "the server must be able to reuse the batch"
    );
    batch
        .failures(0..usize::MAX)
        .into_iter()
        .map(|(index, error)| (index, error.to_string()))
        .collect()
}

fn launch(batch: &mut Batch, program: &Arc<dyn Compiled>, cubes: [u32; 3]) {
    batch.push_launch(
        program,
        Cubes::Direct(cubes),
        &[],
        &[],
        std::panic::Location::caller(),
    );
}

#[test]
fn runs_tile_the_grid_whatever_its_size_and_cost() {
    for threads in [1, 2, 5] {
        let backend = open(threads);
        for cost in [None, Some(1), Some(100_000)] {
            for cubes in [
                [1, 1, 1],
                [2, 1, 1],
                [7, 3, 1],
                [1000, 9, 11],
                [u32::MAX, 1001, 3],
            ] {
                let runs = Arc::new(Mutex::new(Vec::new()));
                let seen = Arc::clone(&runs);
                let program = program(cost, move |_, cubes| {
                    seen.lock().unwrap().push(cubes);
                    Ok(())
                });
                assert_eq!(run(&backend, |batch| launch(batch, &program, cubes)), []);
                let mut runs = runs.lock().unwrap();
                runs.sort_by_key(|run| run.start);
                let end = runs
                    .iter()
                    .try_fold(0, |end, run| (run.start == end).then_some(run.end));
                assert_eq!(end, Some(cubes.map(u64::from).iter().product()));
            }
        }
    }
}

#[test]
fn a_thread_that_is_stuck_in_a_cube_keeps_little_else_from_the_others() {
    let (backend, done) = (open(2), Arc::new(AtomicU32::new(0)));
    let program = program(Some(1000), move |_, cubes| {
        let started = std::time::Instant::now();
        while cubes.contains(&100) && done.load(SeqCst) < 950 {
            assert!(started.elapsed() < PATIENCE);
            std::thread::yield_now();
        }
        done.fetch_add(cubes.count() as u32, SeqCst);
        Ok(())
    });
    assert_eq!(
        run(&backend, |batch| launch(batch, &program, [1000, 1, 1])),
        []
    );
}

#[test]
fn a_long_launch_takes_turns_with_another_queue() {
    let (backend, released) = (open(1), Arc::new(AtomicBool::new(false)));
    let (started, has_started) = mpsc::channel();
    let flag = Arc::clone(&released);
    let endless = program(None, move |_, _| {
        let _ = started.send(());
        std::thread::sleep(Duration::from_micros(200));
        if flag.load(SeqCst) {
            Err(Error::Device("released".into()))
        } else {
            Ok(())
        }
    });
    let release = program(None, move |_, _| {
        released.store(true, SeqCst);
        Ok(())
    });
    let long = submit(&backend, 0, |batch| {
        launch(batch, &endless, [100_000, 1, 1])
    });
    has_started.recv_timeout(PATIENCE).unwrap();
    submit(&backend, 1, |batch| launch(batch, &release, [1; 3]));
    backend.wait(long.fence(), Waiting::Asleep).unwrap();
    assert_eq!(long.failures(0..usize::MAX).len(), 1);
}

#[test]
fn a_failure_stops_its_launch_and_no_other() {
    let (backend, count) = (open(3), Arc::new(AtomicU32::new(0)));
    let faulty = program(None, |call, cubes| {
        while cubes.start != 0 && !call.faulted.load(SeqCst) {
            std::thread::yield_now();
        }
        if cubes.start == 0 {
            Err(Error::Device("fault".into()))
        } else {
            Ok(())
        }
    });
    let panicky = program(Some(1), |_, _| std::panic::resume_unwind(Box::new("bug")));
    let greedy = Closure {
        cost: None,
        scratch: usize::MAX / 4,
        run: |_: &Call<'_>, _| Ok(()),
    };
    let greedy: Arc<dyn Compiled> = Arc::new(HostProgram::new(Arc::new(greedy), "k".into()));
    let counted = Arc::clone(&count);
    let good = program(None, move |_, cubes| {
        counted.fetch_add(cubes.count() as u32, SeqCst);
        Ok(())
    });
    let failures = run(&backend, |batch| {
        [faulty, panicky, greedy, good]
            .iter()
            .for_each(|program| launch(batch, program, [50, 1, 1]))
    });
    assert_eq!(failures.len(), 3);
    for ((index, message), (at, part)) in failures.iter().zip(
        ["fault", "panicked in kernel `k`: bug", "out of host memory"]
            .iter()
            .enumerate(),
    ) {
        assert!(*index == at && message.contains(part), "{message}");
    }
    assert_eq!(count.load(SeqCst), 50);
}

#[test]
fn copies_of_every_size_move_exactly_their_bytes() {
    let backend = open(3);
    let page = backend.storage().allocate(8 << 20).unwrap();
    for bytes in [1, 16 << 10, (16 << 10) + 1, (3 << 20) - 5] {
        let span = |offset: u64, bytes: usize| Span {
            page,
            offset,
            bytes: bytes as u64,
        };
        let data: Vec<u8> = (0..bytes + 4).map(|at| (at % 251) as u8 + 1).collect();
        let mut seen = vec![0; bytes + 4];
        let mut copied = vec![0; bytes];
        // SAFETY: `run` waits for the batch, and the vectors outlive it.
        run(&backend, |batch| unsafe {
            batch.push_write(data.as_ptr(), span(1, bytes + 4));
            batch.push_copy(span(3, bytes), span(4 << 20, bytes));
            batch.push_zero(span(3, bytes));
            batch.push_read(span(1, bytes + 4), seen.as_mut_ptr());
            batch.push_read(span(4 << 20, bytes), copied.as_mut_ptr());
        });
        assert!(copied == data[2..bytes + 2]);
        assert!(seen == [&data[..2], &vec![0; bytes], &data[bytes + 2..]].concat());
    }
    // SAFETY: no work is left.
    unsafe { backend.storage().free(page) };
}

#[test]
fn an_indirect_grid_is_read_when_its_launch_starts() {
    let (backend, count) = (open(2), Arc::new(AtomicU32::new(0)));
    let page = backend.storage().allocate(12).unwrap();
    let (grid, counted) = (
        Span {
            page,
            offset: 0,
            bytes: 12,
        },
        Arc::clone(&count),
    );
    let program = program(Some(1), move |call, cubes| {
        assert_eq!(call.cube_count, [2, 3, 4]);
        counted.fetch_add(cubes.count() as u32, SeqCst);
        Ok(())
    });
    let failures = run(&backend, |batch| {
        for cubes in [[2, 3, 4], [u32::MAX, u32::MAX, 0], [u32::MAX; 3]] {
            batch.push_write_inline(bytemuck::cast_slice::<u32, u8>(&cubes), grid);
            batch.push_launch(
                &program,
                Cubes::Indirect(grid),
                &[],
                &[],
                std::panic::Location::caller(),
            );
        }
    });
    assert!(
        matches!(&failures[..], [(5, message)] if message.contains("too large")),
        "{failures:?}"
    );
    assert_eq!(count.load(SeqCst), 24);
    // SAFETY: no work is left.
    unsafe { backend.storage().free(page) };
}

#[test]
fn storage_refuses_the_impossible_and_moves_overlapping_bytes() {
    let backend = open(1);
    for bytes in [1 << 62, (1 << 62) + 1, u64::MAX] {
        assert_eq!(
            backend.storage().allocate(bytes),
            Err(StorageError::OutOfMemory)
        );
    }
    let page = backend.storage().allocate(5).unwrap();
    let place = |offset| Place::Device(Location::new(page, offset));
    // SAFETY: the page has five bytes, and nothing else uses it.
    unsafe {
        let bytes = address(page, 0).cast::<[u8; 5]>();
        bytes.write([1, 2, 3, 4, 5]);
        backend
            .copy_queue()
            .unwrap()
            .copy(Transfer::new(place(0), place(1), 4))
            .unwrap();
        assert_eq!(bytes.read(), [1, 1, 2, 3, 4]);
        backend.storage().free(page);
    }
}
