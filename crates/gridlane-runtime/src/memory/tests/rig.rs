//! A device that does its worst within the contract, and checks the pool with bytes alone.
//!
//! Its streams run late and in any order that their dependencies allow. Its copies land late, in
//! any order, and go on landing after a failed wait. Any one of its calls can be made to fail, and
//! during each call "other threads" may allocate, free and launch.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::memory::*;

pub const STREAMS: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub limits: StorageLimits,
    pub config: Config,
    pub within: WithinPage,
    /// What the device really has, which may be less than it says.
    pub capacity: u64,
    /// Whether other threads act during the device's calls.
    pub meddle: bool,
}

impl Setup {
    /// Sizes are tiny, so that pages are many and checks are cheap.
    pub fn new(budget: u64) -> Self {
        let limits = StorageLimits {
            alignment: 4,
            page_granularity: 16,
            ..StorageLimits::new(u64::MAX)
        };
        let config = Config {
            budget: Some(budget),
            ..Config::default()
        };
        Self {
            limits,
            config,
            within: WithinPage::Disjoint,
            capacity: u64::MAX,
            meddle: false,
        }
    }
}

pub struct Buffer {
    pub bytes: u64,
    /// What it holds once all queued work has run, if it has been written.
    contents: Option<Vec<u8>>,
    last: Uses,
    pub pinned_at: Option<Location>,
}

struct Access {
    at: Location,
    expect: Option<Vec<u8>>,
    write: Vec<u8>,
}

struct Kernel {
    after: Vec<Use>,
    accesses: Vec<Access>,
}

#[derive(Default)]
struct Stream {
    queued: VecDeque<Kernel>,
    done: u64,
}

pub struct World {
    rng: Rng,
    pub pages: BTreeMap<u64, Vec<u8>>,
    pub host: BTreeMap<u64, Vec<u8>>,
    handles: u64,
    streams: [Stream; STREAMS as usize],
    copies: Vec<Transfer>,
    pub buffers: BTreeMap<Slot, Buffer>,
    pub peak_live: u64,
    /// Buffers that the call under way holds, so that nobody else frees them.
    held: Vec<Slot>,
    /// Calls that can fail, so far.
    pub calls: u64,
    pub fail_at: Vec<u64>,
    pub failures: u64,
    pub waits: u64,
    pub warnings: Vec<String>,
}

impl World {
    fn bytes(&mut self, place: Place, len: usize) -> &mut [u8] {
        let (memory, offset) = match place {
            Place::Device(at) => (self.pages.get_mut(&at.page.handle()), at.offset as usize),
            Place::Host(page) => (self.host.get_mut(&page.handle()), 0),
        };
        &mut memory.expect("memory was used after it was freed")[offset..][..len]
    }

    fn land(&mut self, transfer: Transfer) {
        let data = self.bytes(transfer.from, transfer.bytes as usize).to_vec();
        self.bytes(transfer.to, data.len()).copy_from_slice(&data);
    }

    fn land_copies(&mut self, count: usize) {
        for _ in 0..count.min(self.copies.len()) {
            let transfer = self.copies.swap_remove(self.rng.usize(..self.copies.len()));
            self.land(transfer);
        }
    }

    /// Runs up to `count` kernels that are ready.
    pub fn run_kernels(&mut self, count: usize) {
        for _ in 0..count {
            let has_passed = |point: &Use| self.streams[point.stream as usize].done >= point.tick;
            let is_ready = |kernel: &Kernel| kernel.after.iter().all(has_passed);
            let ready: Vec<_> = (0..self.streams.len())
                .filter(|&stream| self.streams[stream].queued.front().is_some_and(is_ready))
                .collect();
            let Some(stream) = self.rng.choice(ready) else {
                return;
            };
            self.streams[stream].done += 1;
            for access in self.streams[stream].queued.pop_front().unwrap().accesses {
                let bytes = self.bytes(Place::Device(access.at), access.write.len());
                assert!(
                    access.expect.is_none_or(|expect| expect == bytes),
                    "a buffer lost bytes"
                );
                bytes.copy_from_slice(&access.write);
            }
        }
    }

    fn new_memory(&mut self, bytes: u64) -> (Page, Vec<u8>) {
        self.handles += 1;
        (Page::new(self.handles, bytes), vec![0xEE; bytes as usize])
    }
}

pub struct Rig {
    pub setup: Setup,
    pub manager: Manager,
    pool: Mutex<Pool>,
    world: Mutex<World>,
}

impl Rig {
    pub fn new(setup: Setup, seed: u64) -> Self {
        let world = World {
            rng: Rng::with_seed(seed),
            pages: BTreeMap::new(),
            host: BTreeMap::new(),
            handles: 0,
            streams: Default::default(),
            copies: Vec::new(),
            buffers: BTreeMap::new(),
            peak_live: 0,
            held: Vec::new(),
            calls: 0,
            fail_at: Vec::new(),
            failures: 0,
            waits: 0,
            warnings: Vec::new(),
        };
        let mut pool = Pool::new(setup.limits, setup.config);
        if seed % 4 == 1 && setup.config.strategy == Strategy::Pooled {
            // As if it were large.
            pool.backlog.from = 0;
        }
        let pool = Mutex::new(pool);
        Self {
            setup,
            manager: Manager::default(),
            pool,
            world: Mutex::new(world),
        }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.try_lock().unwrap()
    }

    pub fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool
            .try_lock()
            .expect("the device was called under the pool's lock")
    }

    pub fn usage(&self) -> MemoryUsage {
        self.pool().usage()
    }

    pub fn allocate(&self, bytes: u64, stream: u32) -> Result<Slot, MemoryError> {
        let quick = self.pool().try_allocate(bytes, stream);
        let allocation = quick.map_or_else(|| self.manager.allocate(self, bytes, stream), Ok)?;
        Ok(self.adopt(allocation, bytes))
    }

    /// Allocates a buffer on stream 0 and queues a kernel that fills it.
    pub fn create(&self, bytes: u64) -> Slot {
        let slot = self.allocate(bytes, 0).unwrap();
        self.launch(&[slot], 0).unwrap();
        slot
    }

    fn adopt(&self, allocation: Allocation, bytes: u64) -> Slot {
        let buffer = Buffer {
            bytes,
            contents: None,
            last: allocation.after,
            pinned_at: None,
        };
        let world = &mut *self.world();
        assert!(world.buffers.insert(allocation.slot, buffer).is_none());
        let live = world.buffers.values().map(|buffer| buffer.bytes).sum();
        world.peak_live = world.peak_live.max(live);
        allocation.slot
    }

    /// The work that a buffer's next kernel must wait for.
    pub fn last_uses(&self, slot: Slot) -> Uses {
        self.world().buffers[&slot].last.clone()
    }

    pub fn free(&self, slot: Slot) {
        self.unpin(slot);
        let buffer = self.world().buffers.remove(&slot).unwrap();
        self.pool().free(slot, &buffer.last);
        if self.pool().needs_collect() {
            self.manager.collect(self);
        }
    }

    /// Queues a kernel that checks each of its buffers and gives it new contents.
    pub fn launch(&self, slots: &[Slot], stream: u32) -> Result<(), MemoryError> {
        self.with_resident(slots, || assert!(self.try_launch(slots, stream)))
    }

    fn with_resident(&self, slots: &[Slot], then: impl FnOnce()) -> Result<(), MemoryError> {
        let mut _resident = None;
        if slots.iter().any(|&slot| self.pool().locate(slot).is_none()) {
            self.world().held = slots.to_vec();
            let result = self.manager.make_resident(self, slots, 0);
            self.world().held.clear();
            _resident = Some(result?);
        }
        then();
        Ok(())
    }

    fn try_launch(&self, slots: &[Slot], stream: u32) -> bool {
        let locations: Option<Vec<_>> =
            slots.iter().map(|&slot| self.pool().locate(slot)).collect();
        let Some(locations) = locations else {
            return false;
        };
        let world = &mut *self.world();
        let queue = &mut world.streams[stream as usize];
        let now = Use {
            stream,
            tick: queue.done + queue.queued.len() as u64 + 1,
        };
        let mut kernel = Kernel {
            after: Vec::new(),
            accesses: Vec::new(),
        };
        for (slot, at) in slots.iter().zip(locations) {
            let buffer = world.buffers.get_mut(slot).unwrap();
            assert!(at.offset.is_multiple_of(self.setup.limits.alignment));
            assert!(
                buffer.pinned_at.is_none_or(|pinned| pinned == at),
                "a pinned buffer moved"
            );
            let mut write = vec![0; buffer.bytes as usize];
            world.rng.fill(&mut write);
            kernel.after.extend(std::mem::replace(
                &mut buffer.last,
                Uses::from_slice(&[now]),
            ));
            let expect = buffer.contents.replace(write.clone());
            kernel.accesses.push(Access { at, expect, write });
        }
        queue.queued.push_back(kernel);
        true
    }

    pub fn pin(&self, slot: Slot) -> Result<(), MemoryError> {
        self.unpin(slot);
        self.with_resident(&[slot], || {
            self.world().buffers.get_mut(&slot).unwrap().pinned_at = self.pool().locate(slot);
            self.pool().pin(slot);
        })
    }

    pub fn unpin(&self, slot: Slot) {
        if let Some(at) = self
            .world()
            .buffers
            .get_mut(&slot)
            .unwrap()
            .pinned_at
            .take()
        {
            assert_eq!(self.pool().locate(slot), Some(at), "a pinned buffer moved");
            self.pool().unpin(slot);
        }
    }

    /// Lets a little of the queued work run.
    pub fn tick(&self) {
        let world = &mut *self.world();
        let (kernels, copies) = (world.rng.usize(..3), world.rng.usize(..2));
        world.run_kernels(kernels);
        world.land_copies(copies);
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.world().buffers.keys().copied().collect()
    }

    /// Checks every buffer's bytes, frees everything, and checks that nothing is left.
    pub fn finish(self) {
        self.world().fail_at.clear();
        let mut rig = Rig {
            setup: Setup {
                meddle: false,
                ..self.setup
            },
            ..self
        };
        rig.setup.capacity = u64::MAX;
        rig.slots().into_iter().for_each(|slot| rig.unpin(slot));
        for slot in rig.slots() {
            rig.launch(&[slot], 0).unwrap();
            rig.free(slot);
        }
        rig.manager.cleanup(&rig).unwrap();
        rig.pool().verify().unwrap();
        let (usage, mut world) = (rig.usage(), rig.world());
        world.run_kernels(usize::MAX);
        assert!(world.streams.iter().all(|stream| stream.queued.is_empty()));
        assert_eq!(
            (usage.live_bytes, usage.reserved_bytes, usage.spilled_bytes),
            (0, 0, 0)
        );
        assert_eq!(
            (world.pages.len(), world.host.len(), world.copies.len()),
            (0, 0, 0)
        );
    }

    /// What happens at each call that can fail.
    fn call(&self) -> Result<(), StorageError> {
        drop(self.pool());
        if self.setup.meddle {
            self.meddle();
        }
        self.tick();
        let world = &mut *self.world();
        world.calls += 1;
        if !world.fail_at.contains(&world.calls) {
            return Ok(());
        }
        world.failures += 1;
        Err(match world.rng.bool() {
            true => StorageError::OutOfMemory,
            false => StorageError::Failed("injected".into()),
        })
    }

    fn meddle(&self) {
        self.pool().verify().unwrap();
        let mut rng = self.world().rng.fork();
        let slot = rng
            .choice(self.slots())
            .filter(|slot| !self.world().held.contains(slot));
        let stream = rng.u32(..STREAMS);
        match (rng.u8(..8), slot) {
            (0, Some(slot)) => self.free(slot),
            (1 | 2, Some(slot)) => drop(self.try_launch(&[slot], stream)),
            (3, _) => {
                let bytes = rng.u64(..40);
                let allocation = self.pool().try_allocate(bytes, stream);
                if let Some(allocation) = allocation {
                    assert!(self.try_launch(&[self.adopt(allocation, bytes)], stream));
                }
            }
            _ => {}
        }
    }
}

impl Device for Rig {
    fn with_pool<R>(&self, f: impl FnOnce(&mut Pool) -> R) -> R {
        f(&mut self.pool())
    }

    fn storage(&self) -> &dyn Storage {
        self
    }

    fn with_copy_queue<R>(&self, f: impl FnOnce(&mut dyn CopyQueue) -> R) -> R {
        f(&mut &*self)
    }

    fn poll(&self) {
        for (stream, state) in (0..).zip(&self.world().streams) {
            self.pool().advance(Use {
                stream,
                tick: state.done,
            });
        }
    }

    fn warn(&self, message: &str) {
        self.world().warnings.push(message.into());
    }
}

impl Storage for Rig {
    fn limits(&self) -> StorageLimits {
        self.setup.limits
    }

    fn allocate(&self, bytes: u64) -> Result<Page, StorageError> {
        self.call()?;
        let mut world = self.world();
        let total = bytes
            + world
                .pages
                .values()
                .map(|page| page.len() as u64)
                .sum::<u64>();
        assert!(bytes > 0 && bytes <= self.setup.limits.max_page);
        assert!(
            self.setup
                .config
                .budget
                .is_none_or(|budget| total <= budget),
            "over budget"
        );
        if total > self.setup.capacity {
            return Err(StorageError::OutOfMemory);
        }
        let (page, memory) = world.new_memory(bytes);
        world.pages.insert(page.handle(), memory);
        Ok(page)
    }

    unsafe fn free(&self, page: Page) {
        drop(self.pool());
        assert_eq!(
            self.world().pages.remove(&page.handle()).unwrap().len() as u64,
            page.bytes()
        );
    }

    fn allocate_host(&self, bytes: u64) -> Result<Page, StorageError> {
        self.call()?;
        let mut world = self.world();
        let (page, memory) = world.new_memory(bytes);
        world.host.insert(page.handle(), memory);
        Ok(page)
    }

    unsafe fn free_host(&self, page: Page) {
        drop(self.pool());
        self.world().host.remove(&page.handle()).unwrap();
    }
}

/// The page and the bytes at one end of a transfer.
fn extent(place: Place, bytes: u64) -> (u64, std::ops::Range<u64>) {
    match place {
        Place::Device(at) => (at.page.handle(), at.offset..at.offset + bytes),
        Place::Host(page) => (page.handle(), 0..bytes),
    }
}

impl CopyQueue for &Rig {
    fn within_page(&self) -> WithinPage {
        self.setup.within
    }

    fn wait_for_device(&mut self) -> Result<(), StorageError> {
        self.call()?;
        let mut world = self.world();
        world.waits += 1;
        world.run_kernels(usize::MAX);
        world.land_copies(usize::MAX);
        Ok(())
    }

    unsafe fn copy(&mut self, transfer: Transfer) -> Result<(), StorageError> {
        self.call()?;
        let mut world = self.world();
        let ends = |t: &Transfer| (extent(t.from, t.bytes), extent(t.to, t.bytes));
        let overlap = |a: &(u64, std::ops::Range<u64>), b: &(u64, std::ops::Range<u64>)| {
            a.0 == b.0 && a.1.start < b.1.end && b.1.start < a.1.end
        };
        let (from, to) = ends(&transfer);
        assert!(!matches!(
            (transfer.from, transfer.to),
            (Place::Host(_), Place::Host(_))
        ));
        match self.setup.within {
            WithinPage::Refused => assert!(from.0 != to.0, "a copy within one page"),
            WithinPage::Disjoint => assert!(!overlap(&from, &to), "a copy onto itself"),
            WithinPage::Overlapping => {
                world.land(transfer);
                return Ok(());
            }
        }
        for (other_from, other_to) in world.copies.iter().map(ends) {
            let races = [(&to, &other_from), (&to, &other_to), (&from, &other_to)];
            assert!(!races.iter().any(|(a, b)| overlap(a, b)), "two copies race");
        }
        world.copies.push(transfer);
        Ok(())
    }

    fn wait_for_batch(&mut self) -> Result<(), StorageError> {
        self.call()?;
        self.world().land_copies(usize::MAX);
        Ok(())
    }
}
