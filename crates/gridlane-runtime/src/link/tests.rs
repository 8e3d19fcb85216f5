//! The core alone, on one thread with no clock. `scripts/cross-check` also runs this with the feature `std` off.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::panic::Location;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use core::task::{Poll, Waker};

use gridlane_ir::{Builder, Kernel, Options};

use super::{Link, Services};
use crate::backend::*;
use crate::memory::{Config, Manager, Pool};
use crate::server::{Access, Bytes, Effect, Region, Server, Spans, StreamId, Thread, Work};
use crate::sync::Mutex;
use crate::{Error, Result};

const KIB: u64 = 1024;

/// It runs nothing until it is told to, and its one kernel adds 1 to each byte.
struct Board {
    properties: DeviceProperties,
    batches: Mutex<VecDeque<Arc<Batch>>>,
    wakers: Mutex<Vec<Waker>>,
    completed: AtomicU64,
    pages: AtomicU64,
    fails_copies: AtomicBool,
}

struct Increment;

impl Compiled for Increment {}

fn address(span: Span) -> *mut u8 {
    ptr::with_exposed_provenance_mut((span.page.handle() + span.offset) as usize)
}

impl Board {
    fn run(&self) {
        while let Some(batch) = { self.batches.lock().pop_front() } {
            for (index, command) in batch.commands().enumerate() {
                // SAFETY: the caller of `submit` keeps each command's memory allocated, and to itself.
                unsafe {
                    match command {
                        Command::Copy { .. } if self.fails_copies.load(Relaxed) => {
                            batch.fail(index, Error::Device("a bus error".into()))
                        }
                        Command::Copy { from, to } => {
                            ptr::copy(address(from), address(to), to.bytes as usize)
                        }
                        Command::Write { from, to } => {
                            ptr::copy(from.as_ptr(), address(to), from.len())
                        }
                        Command::Read { from, to } => {
                            ptr::copy(address(from), to, from.bytes as usize)
                        }
                        Command::Launch(Dispatch {
                            buffers: &[span], ..
                        }) => (0..span.bytes as usize).for_each(|at| *address(span).add(at) += 1),
                        _ => unreachable!(),
                    }
                }
            }
            self.completed.store(batch.fence().tick, Relaxed);
            let wakers = core::mem::take(&mut *self.wakers.lock());
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

impl Storage for Board {
    fn limits(&self) -> StorageLimits {
        StorageLimits {
            page_granularity: 2 * KIB,
            ..StorageLimits::new(8 * KIB)
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        self.pages.fetch_add(1, Relaxed);
        let page = alloc::vec![0xaa_u8; bytes as usize].leak();
        Ok(Page::new(
            page.as_mut_ptr().expose_provenance() as u64,
            bytes,
        ))
    }

    unsafe fn free(&self, page: Page) {
        self.pages.fetch_sub(1, Relaxed);
        // SAFETY: it was leaked. A late use then finds wrong bytes.
        unsafe {
            address(Span {
                page,
                offset: 0,
                bytes: 0,
            })
            .write_bytes(0xdd, page.bytes() as usize)
        };
    }
}

// SAFETY: `run` takes the batches in order.
unsafe impl Backend for Board {
    fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn compile(&self, _: &Arc<Kernel>) -> Result<Arc<dyn Compiled>> {
        Ok(Arc::new(Increment))
    }

    unsafe fn submit(&self, batch: Arc<Batch>) {
        self.batches.lock().push_back(batch);
    }

    fn completed(&self, _: QueueId) -> u64 {
        self.completed.load(Relaxed)
    }

    fn may_wait(&self, _: Waiting) -> bool {
        false
    }

    fn poll(&self, fence: Fence, waker: &Waker) -> Option<Poll<()>> {
        assert_eq!(fence.tick, self.completed.load(Relaxed) + 1);
        self.wakers.lock().push(waker.clone());
        Some(Poll::Pending)
    }

    fn wait(&self, _: Fence, _: Waiting) -> Result<()> {
        panic!("nothing may wait");
    }

    fn native(&self, span: Span) -> Native {
        Native::Host(address(span))
    }
}

struct Core {
    board: Arc<Board>,
    link: Link,
    manager: Manager,
    stream: StreamId,
}

impl Core {
    fn new() -> Self {
        let board = Arc::new(Board {
            properties: DeviceProperties::new("board", "A board", "none"),
            batches: Mutex::default(),
            wakers: Mutex::default(),
            completed: AtomicU64::new(0),
            pages: AtomicU64::new(0),
            fails_copies: AtomicBool::new(false),
        });
        let config = Config {
            spill_limit: Some(64 * KIB),
            ..Config::default()
        };
        let link = Link::new(
            board.clone(),
            Pool::new(board.limits(), config),
            Services::default(),
        );
        let stream = link.channel.call(Server::open_stream);
        Self {
            board,
            link,
            manager: Manager::default(),
            stream,
        }
    }

    fn record(&self, access: Access, effect: Effect, push: impl FnOnce(&mut Batch, Span)) {
        let _resident = self
            .manager
            .make_resident(&self.link, &[access.region.buffer.slot], 0)
            .unwrap();
        self.link.channel.call(|server| {
            let (accesses, mut spans) = (&[access], Spans::new());
            assert!(server.locate(accesses, &mut spans));
            let work = Work {
                stream: self.stream,
                accesses,
                confined: &[],
                effect,
                nanos: u64::MAX,
                receipt: None,
                kernel: None,
            };
            server.record(work, |batch| push(batch, spans[0]));
        });
    }

    fn create(&self, byte: u8, bytes: u64) -> Region {
        let allocation = self.manager.allocate(&self.link, bytes, 0).unwrap();
        let buffer = (self.link.channel).call(|server| server.adopt(allocation, Thread::default()));
        let (region, data) = (
            Region {
                buffer,
                bytes: Bytes::new(0, bytes),
            },
            alloc::vec![byte; bytes as usize],
        );
        self.record(region.written(), Effect::Overwrite, |batch, to| {
            batch.push_write_inline(&data, to)
        });
        region
    }

    /// Leaves holes that only a relocation can join.
    fn fragment(&self) -> [Region; 2] {
        let [gap, first, other_gap, second] = [0, 10, 0, 20].map(|byte| self.create(byte, 2 * KIB));
        for gap in [gap, other_gap] {
            self.link.channel.call(|server| server.release(gap.buffer));
        }
        [first, second]
    }
}

#[test]
fn buffers_are_created_launched_on_moved_spilled_and_read_with_no_wait() {
    let core = Core::new();
    let options = Options {
        cube_dim: [1; 3],
        checked: true,
        fuse: false,
    };
    let kernel = Arc::new(Builder::new("increment", options).finish().unwrap());
    let (program, [first, second]) = (core.board.compile(&kernel).unwrap(), core.fragment());
    let launch = |region: Region| {
        let push = |batch: &mut Batch, span| {
            batch.push_launch(
                &program,
                Cubes::Direct([1; 3]),
                &[span],
                &[],
                Location::caller(),
            )
        };
        core.record(region.written(), Effect::Compute, push);
    };
    launch(first);
    let regions = [
        first,
        second,
        core.create(30, 4 * KIB),
        core.create(40, 4 * KIB),
    ];
    regions.into_iter().for_each(launch);
    let mut read = regions.map(|it| alloc::vec![0_u8; it.bytes.len() as usize]);
    for (region, to) in regions.iter().zip(&mut read) {
        // SAFETY: the vector is that long, and is left alone until the board has run.
        core.record(region.read(), Effect::Observe, |batch, from| unsafe {
            batch.push_read(from, to.as_mut_ptr())
        });
    }
    let (fence, is_done) = (
        core.link.channel.call(Server::flush_only_queue),
        Arc::new(AtomicBool::new(false)),
    );
    let flag = Arc::clone(&is_done);
    core.link
        .channel
        .then(fence, move || flag.store(true, Relaxed));
    let usage = core.link.channel.call(|server| server.pool.usage());
    assert!(
        usage.moved_bytes > 0 && usage.total_restored_bytes > 0,
        "{usage:?}"
    );
    core.manager.shutdown(&core.link);
    assert!(!is_done.load(Relaxed) && core.board.pages.load(Relaxed) > 0);

    core.board.run();
    assert!(is_done.load(Relaxed) && core.link.check_copies().is_ok());
    assert_eq!(core.board.pages.load(Relaxed), 0);
    for (bytes, wanted) in read.iter().zip([12, 21, 31, 41]) {
        assert!(bytes.iter().all(|&it| it == wanted), "{wanted}");
    }
}

#[test]
fn a_copy_that_fails_unwatched_loses_the_device_and_leaks_nothing() {
    let core = Core::new();
    core.fragment();
    core.create(30, 4 * KIB);
    core.board.fails_copies.store(true, Relaxed);
    core.board.run();
    core.link.channel.call(Server::poll);
    let error = core.link.check_copies().unwrap_err();
    assert!(
        matches!(&error, Error::DeviceLost(why) if why.contains("a bus error")),
        "{error}"
    );
    core.link.forget_copies();
    core.manager.shutdown(&core.link);
    core.board.run();
    assert_eq!(core.board.pages.load(Relaxed), 0);
}
