//! One GPU: its memory, its streams, and what is known to be ordered before what.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::graph::Graph;
use crate::module::{Function, Module};
use crate::{GPUS, OUT_OF_MEMORY, RESIDENT_THREADS, broken};

pub(crate) const INVALID_VALUE: u32 = 1;
/// How long a stream leaves work undone if nobody waits for it.
const LAG: Duration = Duration::from_micros(200);

/// A CUDA error code.
pub(crate) type Outcome<T = ()> = Result<T, u32>;
pub(crate) type Id = usize;
/// For each stream, how many of its operations come before some point.
pub(crate) type Before = HashMap<Id, u64>;

pub(crate) enum Operation {
    Work(Box<dyn FnOnce() -> Outcome + Send>),
    WaitFor(Before),
}

/// Bytes that an operation reads or writes.
pub(crate) struct Access {
    pub(crate) bytes: Range<u64>,
    pub(crate) writes: bool,
}

impl Access {
    fn overlaps(&self, other: &Range<u64>) -> bool {
        self.bytes.start < other.end && other.start < self.bytes.end
    }
}

#[derive(Default)]
pub(crate) struct Stream {
    waiting: VecDeque<(Instant, Operation)>,
    /// What its next operation comes after, its own earlier ones included.
    pub(crate) before: Before,
    done: u64,
    /// How many operations somebody is waiting for.
    wanted: u64,
    /// By operation, the accesses that the host has not yet seen finished.
    unseen: VecDeque<(u64, Access)>,
    has_thread: bool,
}

pub(crate) struct Event {
    pub(crate) is_timed: bool,
    pub(crate) before: Before,
    pub(crate) time: Arc<OnceLock<Instant>>,
}

pub(crate) struct Allocation {
    pub(crate) bytes: u64,
    pub(crate) is_pinned: bool,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) retained: usize,
    pub(crate) sticky: Option<u32>,
    pub(crate) is_held: bool,
    pub(crate) refuses_pinning: bool,
    pub(crate) memory_bytes: u64,
    /// What each module takes of that.
    pub(crate) code_bytes: u64,
    /// The local memory that each kernel needs for a thread, and what the context has taken.
    pub(crate) local_bytes: u64,
    pub(crate) stack_bytes: u64,
    pub(crate) calls: HashMap<String, u64>,
    /// By function: how many more calls succeed, and the code of the one after.
    pub(crate) failures: HashMap<String, (u64, u32)>,
    pub(crate) allocations: BTreeMap<u64, Allocation>,
    pub(crate) streams: HashMap<Id, Stream>,
    pub(crate) events: HashMap<Id, Event>,
    pub(crate) graphs: HashMap<Id, Graph>,
    /// The contexts whose memory this one may reach.
    pub(crate) peers: HashSet<usize>,
    pub(crate) modules: HashMap<Id, Arc<Module>>,
    /// With the module that each came from.
    pub(crate) functions: HashMap<Id, (Id, Function)>,
}

pub(crate) struct Gpu {
    pub(crate) state: Mutex<State>,
    pub(crate) changed: Condvar,
}

pub(crate) fn gpu(index: usize) -> &'static Gpu {
    static ALL: LazyLock<[Gpu; GPUS]> = LazyLock::new(|| {
        std::array::from_fn(|_| Gpu {
            state: Mutex::new(State {
                memory_bytes: 8 << 30,
                ..State::default()
            }),
            changed: Condvar::new(),
        })
    });
    &ALL[index]
}

/// Looks up an object, which must be alive and of the current context.
pub(crate) fn find<'a, T>(
    objects: &'a mut HashMap<Id, T>,
    id: Id,
    kind: &str,
) -> Outcome<&'a mut T> {
    objects.get_mut(&id).ok_or_else(|| {
        broken(format!(
            "the {kind} {id:#x} is not alive in the current context"
        ))
    })
}

impl State {
    pub(crate) fn live_objects(&self) -> usize {
        self.retained
            + self.allocations.len()
            + self.streams.len()
            + self.events.len()
            + self.graphs.len()
            + self.modules.len()
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        let used = self
            .allocations
            .values()
            .filter(|allocation| !allocation.is_pinned)
            .map(|allocation| allocation.bytes);
        let own = self.code_bytes * self.modules.len() as u64 + self.stack_bytes * RESIDENT_THREADS;
        self.memory_bytes.saturating_sub(own + used.sum::<u64>())
    }

    pub(crate) fn check_room(&self, bytes: u64) -> Outcome {
        (bytes <= self.free_bytes())
            .then_some(())
            .ok_or(OUT_OF_MEMORY)
    }

    pub(crate) fn set_stack(&mut self, bytes: u64) -> Outcome {
        self.check_room(bytes.saturating_sub(self.stack_bytes) * RESIDENT_THREADS)?;
        self.stack_bytes = bytes;
        Ok(())
    }

    /// An access that must lie within one allocation of the given kind.
    pub(crate) fn access(
        &self,
        start: u64,
        bytes: u64,
        is_pinned: bool,
        writes: bool,
    ) -> Outcome<Access> {
        match self.allocations.range(..=start).next_back() {
            Some((base, found))
                if start + bytes <= base + found.bytes && found.is_pinned == is_pinned =>
            {
                Ok(Access {
                    bytes: start..start + bytes,
                    writes,
                })
            }
            _ if is_pinned => Err(broken(
                "a copy is asynchronous only if its host memory is pinned",
            )),
            _ => Err(broken(format!(
                "{bytes} bytes at {start:#x} do not lie in one allocation of this context"
            ))),
        }
    }

    /// Refuses to let go of bytes that work may still be using, as far as the host can know.
    pub(crate) fn check_unused(&self, bytes: &Range<u64>, what: &str) -> Outcome {
        let mut unseen = self.streams.values().flat_map(|stream| &stream.unseen);
        if self.sticky.is_none() && unseen.any(|(_, access)| access.overlaps(bytes)) {
            return Err(broken(format!("{what} while work may still use it")));
        }
        Ok(())
    }

    /// A stream that has been destroyed was idle.
    fn has_passed(&self, point: &Before) -> bool {
        point.iter().all(|(id, &count)| {
            self.streams
                .get(id)
                .is_none_or(|stream| stream.done >= count)
        })
    }

    /// Whether the point has passed, which the host knows from then on.
    pub(crate) fn look_at(&mut self, point: &Before) -> bool {
        let passed = self.has_passed(point);
        for (id, &count) in point.iter().filter(|_| passed) {
            if let Some(stream) = self.streams.get_mut(id) {
                let seen = stream
                    .unseen
                    .partition_point(|(number, _)| *number <= count);
                stream.unseen.drain(..seen);
            }
        }
        passed
    }

    pub(crate) fn everything(&self) -> Before {
        self.streams
            .iter()
            .map(|(&id, stream)| (id, stream.before.get(&id).copied().unwrap_or(0)))
            .collect()
    }
}

impl Gpu {
    pub(crate) fn wait_for(&self, state: &mut MutexGuard<'_, State>, point: &Before) -> Outcome {
        for (id, &count) in point {
            if let Some(stream) = state.streams.get_mut(id) {
                stream.wanted = stream.wanted.max(count);
            }
        }
        self.changed.notify_all();
        while !state.look_at(point) {
            self.changed.wait(state);
        }
        state.sticky.map_or(Ok(()), Err)
    }

    /// Puts an operation on a stream, unless it races with one on another.
    pub(crate) fn enqueue(
        &'static self,
        state: &mut State,
        id: Id,
        accesses: Vec<Access>,
        operation: Operation,
    ) -> Outcome {
        let before = find(&mut state.streams, id, "stream")?.before.clone();
        for (other, stream) in state.streams.iter().filter(|(other, _)| **other != id) {
            let ordered = before.get(other).copied().unwrap_or(0);
            let mut unordered = stream
                .unseen
                .iter()
                .rev()
                .take_while(|(number, _)| *number > ordered);
            if unordered.any(|(_, theirs)| {
                accesses
                    .iter()
                    .any(|ours| (ours.writes || theirs.writes) && ours.overlaps(&theirs.bytes))
            }) {
                return Err(broken(
                    "two streams use the same bytes, one of them writing, with no event between them",
                ));
            }
        }
        let stream = find(&mut state.streams, id, "stream")?;
        if let Operation::WaitFor(point) = &operation {
            for (&other, &count) in point {
                let known = stream.before.entry(other).or_default();
                *known = count.max(*known);
            }
        }
        let number = stream.before.entry(id).or_default();
        *number += 1;
        stream
            .unseen
            .extend(accesses.into_iter().map(|access| (*number, access)));
        stream.waiting.push_back((Instant::now() + LAG, operation));
        if !std::mem::replace(&mut stream.has_thread, true) {
            std::thread::spawn(move || self.run(id));
        }
        if stream.waiting.len() == 1 {
            self.changed.notify_all();
        }
        Ok(())
    }

    /// The life of a stream's thread.
    fn run(&self, id: Id) {
        let mut state = self.state.lock();
        while let Some(stream) = state.streams.get(&id) {
            match stream.waiting.front().filter(|_| !state.is_held) {
                None => self.changed.wait(&mut state),
                Some((_, Operation::WaitFor(point))) if !state.has_passed(point) => {
                    self.changed.wait(&mut state)
                }
                Some(&(due, _)) if stream.wanted <= stream.done && Instant::now() < due => {
                    self.changed.wait_until(&mut state, due);
                }
                Some(_) => {
                    let next = state
                        .streams
                        .get_mut(&id)
                        .and_then(|stream| stream.waiting.pop_front());
                    if let (Some((_, Operation::Work(work))), None) = (next, state.sticky) {
                        let failure = MutexGuard::unlocked(&mut state, work).err();
                        state.sticky = state.sticky.or(failure);
                    }
                    if let Some(stream) = state.streams.get_mut(&id) {
                        stream.done += 1;
                    }
                    self.changed.notify_all();
                }
            }
        }
    }
}
