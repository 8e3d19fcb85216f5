//! Commands as steps of the thread pool. A launch's items are its cubes, and a copy's are blocks of bytes.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use web_time::Instant;

use smallvec::SmallVec;

use super::engine::{Call, Contents, HostSlice, Program, Proved};
use super::pool::{Cost, WORTH_WAKING, Work};
use super::scratch::{MAX_SEAT_BYTES, Scratch, Shares};
use super::storage::address;
use super::watch::Watches;
use crate::backend::{
    Batch, Command, Compiled, Cubes, DeviceProperties, Dispatch, ScratchNeed, Span,
};
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 16 << 10;
/// The speed of one core's `memcpy`, roughly.
const BYTES_PER_NANO: u64 = 8;
/// What the smallest command costs.
const COMMAND_NANOS: u64 = 10;

/// A launch that is sure to take less is left to end, once it has started.
const WORTH_WATCHING: u64 = 100_000;

/// A shorter launch would gain less from skipping checks than it takes to prove that it may.
const WORTH_PROVING: u64 = 10_000;

/// Where empty buffers point.
#[repr(align(64))]
struct Nothing(#[expect(dead_code, reason = "only its address is used")] [u8; 64]);
static NOTHING: Nothing = Nothing([0; 64]);

/// A program with its answers at hand. Aligned to keep them off the line of its reference count.
#[repr(align(128))]
pub(super) struct HostProgram {
    program: Arc<dyn Program>,
    name: String,
    scratch_bytes: u64,
    splits: bool,
    estimate: Option<u64>,
    /// With no estimate: the nanoseconds that a cube has lately taken.
    measured: AtomicU64,
}

impl HostProgram {
    pub(super) fn new(program: Arc<dyn Program>, name: String) -> HostProgram {
        let (scratch_bytes, splits, estimate) = (
            // Each share of a buffer must be aligned.
            (program.scratch_bytes() as u64).saturating_add(63) & !63,
            program.splits(),
            program.cost_per_cube(),
        );
        HostProgram {
            program,
            name,
            scratch_bytes,
            splits,
            estimate,
            measured: AtomicU64::new(WORTH_WAKING),
        }
    }

    fn of<'a>(dispatch: &Dispatch<'a>) -> &'a HostProgram {
        debug_assert!((dispatch.program.as_ref() as &dyn Any).is::<HostProgram>());
        // SAFETY: the caller of `Backend::submit` promises that programs came from this back end's `compile`.
        unsafe { &*Arc::as_ptr(dispatch.program).cast() }
    }

    fn cost(&self, cubes: u64) -> Cost {
        let each = self.estimate.unwrap_or_else(|| self.measured.load(Relaxed));
        Cost {
            nanos: cubes.saturating_mul(each.max(1)),
            guessed: self.estimate.is_none(),
        }
    }

    #[inline(never)]
    fn prove(&self, dispatch: &Dispatch<'_>, cube_count: [u32; 3], cost: Cost) -> Proved {
        let (mut buffers, stop) = (Slices::new(), AtomicBool::new(false));
        fill(&mut buffers, dispatch.buffers);
        let call = Call::new(&buffers, dispatch.scalars, cube_count, &stop);
        // SAFETY: a launch is begun only when all that it waits for is done, and has its buffers from then on.
        let prove = || unsafe { self.program.prove(&call, cost.nanos) };
        catch_unwind(AssertUnwindSafe(prove)).unwrap_or(Proved::NOTHING)
    }

    /// Rises at once and falls slowly, since a guess that is too low costs more than one that is too high.
    fn learn(&self, nanos_per_cube: u64) {
        let old = self.measured.load(Relaxed);
        // Small changes are not worth taking the cache line from the other threads.
        if nanos_per_cube / 2 > old || nanos_per_cube < old / 4 {
            self.measured.store(nanos_per_cube.max(old / 2), Relaxed);
        }
    }
}

impl Compiled for HostProgram {
    fn cost_per_cube(&self) -> Option<u64> {
        self.estimate
    }

    fn listings(&self) -> Vec<(&'static str, String)> {
        self.program.listings()
    }

    fn was_cached(&self) -> bool {
        self.program.was_cached()
    }

    fn scratch(&self) -> Option<ScratchNeed> {
        (self.scratch_bytes > MAX_SEAT_BYTES).then_some(ScratchNeed {
            bytes: self.scratch_bytes,
            is_shared_out: self.splits,
        })
    }
}

fn start(span: Span) -> *mut u8 {
    if span.bytes == 0 {
        ptr::from_ref(&NOTHING).cast_mut().cast()
    } else {
        address(span.page, span.offset)
    }
}

type Slices = SmallVec<[HostSlice; 12]>;

#[inline(always)]
fn fill(slices: &mut Slices, spans: &[Span]) {
    for &span in spans {
        slices.push(HostSlice {
            ptr: start(span),
            bytes: span.bytes,
        });
    }
}

fn total(cube_count: [u32; 3]) -> u64 {
    cube_count.iter().map(|&count| u64::from(count)).product()
}

fn bytes_moved(command: Command<'_>) -> u64 {
    match command {
        Command::Write { to: span, .. }
        | Command::Read { from: span, .. }
        | Command::Copy { to: span, .. }
        | Command::Zero(span) => span.bytes,
        Command::Launch(_) | Command::Discard(_) | Command::Timestamp => 0,
    }
}

fn cost_of_moving(bytes: u64) -> Cost {
    Cost {
        nanos: bytes / BYTES_PER_NANO,
        guessed: false,
    }
}

/// The cost of a batch, counted only as far as matters to the pool.
pub(super) fn batch_cost(batch: &Batch) -> Cost {
    let mut sum = Cost {
        nanos: 0,
        guessed: false,
    };
    for command in batch.commands() {
        let cost = match command {
            Command::Launch(dispatch) => match dispatch.cubes {
                Cubes::Direct(count) => HostProgram::of(&dispatch).cost(total(count)),
                Cubes::Indirect(_) => Cost {
                    nanos: WORTH_WAKING,
                    guessed: true,
                },
            },
            _ => cost_of_moving(bytes_moved(command)),
        };
        sum.nanos += cost.nanos.clamp(COMMAND_NANOS, WORTH_WAKING);
        sum.guessed |= cost.guessed;
        if sum.nanos >= WORTH_WAKING {
            break;
        }
    }
    sum
}

/// A command that has begun.
pub(super) struct Step {
    index: usize,
    /// For a launch. Read once, since the kernel may overwrite the buffer that it came from.
    cube_count: [u32; 3],
    /// For a launch whose last buffer is its scratch.
    shares: Option<Box<Shares>>,
    /// Whether it is a launch that can be stopped while it runs.
    is_watched: bool,
    /// For a launch.
    proved: Proved,
}

pub(super) struct Commands {
    pub(super) properties: DeviceProperties,
    pub(super) contents: Option<Arc<dyn Contents>>,
    /// What timestamps count from.
    pub(super) opened: Instant,
    pub(super) watches: Watches,
}

impl Commands {
    /// Lets a launch start unless it has been cancelled, and says whether it is watched.
    #[inline(always)]
    fn admit(&self, batch: &Batch, index: usize, host: &HostProgram, cost: Cost) -> Result<bool> {
        if cost.guessed || cost.nanos >= WORTH_WATCHING {
            return self.watches.enter(batch, index, &host.name).map(|()| true);
        }
        match batch.is_cancelled(index) {
            true => Err(Error::cancelled(&host.name)),
            false => Ok(false),
        }
    }

    #[inline(always)]
    fn cube_count(&self, cubes: Cubes) -> Result<[u32; 3]> {
        match cubes {
            Cubes::Direct(count) => Ok(count),
            Cubes::Indirect(span) => {
                // SAFETY: the span holds three `u32`s, and earlier commands have finished with them.
                let count = unsafe { start(span).cast::<[u32; 3]>().read_unaligned() };
                if count.contains(&0) {
                    Ok([0; 3])
                } else {
                    self.properties.check_cube_count(count.map(u64::from))
                }
            }
        }
    }

    #[inline(always)]
    fn launch(
        &self,
        dispatch: &Dispatch<'_>,
        step: &Step,
        items: Range<u64>,
        stop: &AtomicBool,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let run = |buffers, scratch| self.run_cubes(dispatch, buffers, step, items, stop, scratch);
        match (&step.shares, dispatch.buffers.split_last()) {
            (Some(shares), Some((last, buffers))) => {
                shares.with(|offset| run(buffers, address(last.page, last.offset + offset)))
            }
            _ => run(
                dispatch.buffers,
                scratch.at_least(HostProgram::of(dispatch).scratch_bytes)?,
            ),
        }
    }

    #[inline(always)]
    fn run_cubes(
        &self,
        dispatch: &Dispatch<'_>,
        spans: &[Span],
        step: &Step,
        items: Range<u64>,
        stop: &AtomicBool,
        scratch: *mut u8,
    ) -> Result<()> {
        let host = HostProgram::of(dispatch);
        let cubes = if host.splits {
            items
        } else {
            0..total(step.cube_count)
        };
        let mut buffers = Slices::new();
        fill(&mut buffers, spans);
        let mut call = Call::new(&buffers, dispatch.scalars, step.cube_count, stop);
        call.proved = step.proved;
        let timing = host
            .estimate
            .is_none()
            .then(|| (Instant::now(), cubes.end - cubes.start));
        // SAFETY: the caller of `Backend::submit` promises the bindings, and the pool has ordered this step after all
        // that the batch depends on. The pool hands out each cube once, and no other run has this scratch.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe {
            host.program.run(&call, cubes, scratch)
        }));
        if let Some((started, cubes)) = timing {
            host.learn(started.elapsed().as_nanos() as u64 / cubes);
        }
        outcome.unwrap_or_else(|panic| Err(panicked(&host.name, &*panic)))
    }
}

#[cold]
fn panicked(kernel: &str, panic: &(dyn Any + Send)) -> Error {
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    Error::Device(format!(
        "the engine panicked in kernel `{kernel}`: {}",
        text.unwrap_or("no message")
    ))
}

impl Work for Commands {
    type Batch = Batch;
    type Step = Step;
    type Scratch = Scratch;

    fn steps(&self, batch: &Batch) -> usize {
        batch.len()
    }

    #[inline(always)]
    fn begin(&self, batch: &Batch, index: usize) -> (Step, u64, Cost) {
        let command = batch.command(index);
        if let Command::Launch(dispatch) = command {
            let cube_count = if batch.has_failed_input(index) {
                Ok([0; 3])
            } else {
                self.cube_count(dispatch.cubes)
            };
            let cube_count = cube_count.unwrap_or_else(|error| {
                batch.fail(index, error);
                [0; 3]
            });
            let (host, cubes) = (HostProgram::of(&dispatch), total(cube_count));
            let items = if host.splits { cubes } else { cubes.min(1) };
            let scratch = host.scratch().zip(dispatch.buffers.last());
            let shares = scratch.map(|(need, last)| Shares::new(last.bytes, need.bytes));
            let cost = host.cost(cubes);
            let (items, is_watched) =
                match (items > 0).then(|| self.admit(batch, index, host, cost)) {
                    None => (0, false),
                    Some(Ok(is_watched)) => (items, is_watched),
                    Some(Err(error)) => {
                        batch.fail(index, error);
                        (0, false)
                    }
                };
            let step = Step {
                index,
                cube_count,
                shares,
                is_watched,
                proved: match items > 0 && cost.nanos >= WORTH_PROVING {
                    true => host.prove(&dispatch, cube_count, cost),
                    false => Proved::NOTHING,
                },
            };
            return (step, items, cost);
        }
        if let Command::Timestamp = command {
            batch.stamp(index, self.opened.elapsed());
        }
        let bytes = bytes_moved(command);
        (
            Step {
                index,
                cube_count: [0; 3],
                shares: None,
                is_watched: false,
                proved: Proved::NOTHING,
            },
            bytes.div_ceil(BLOCK_BYTES),
            cost_of_moving(bytes),
        )
    }

    fn most_at_once(&self, step: &Step) -> usize {
        step.shares
            .as_ref()
            .map_or(usize::MAX, |it| it.count.max(1))
    }

    #[inline(always)]
    fn run(
        &self,
        batch: &Batch,
        step: &Step,
        items: Range<u64>,
        stop: &AtomicBool,
        scratch: &mut Scratch,
    ) {
        let command = batch.command(step.index);
        let (from, to) = match command {
            Command::Launch(dispatch) => {
                let flag = match step.is_watched {
                    true => self.watches.flag(batch),
                    false => stop,
                };
                if let Err(error) = self.launch(&dispatch, step, items, flag, scratch) {
                    // Report first, so that the root cause precedes whatever stopping other runs may cause.
                    batch.fail(step.index, error);
                    flag.store(true, Relaxed);
                }
                if flag.load(Relaxed) {
                    stop.store(true, Relaxed);
                }
                return;
            }
            Command::Write { from, to } => (Some(from.as_ptr()), start(to)),
            Command::Read { from, to } => (Some(start(from).cast_const()), to),
            Command::Copy { from, to } => (Some(start(from).cast_const()), start(to)),
            Command::Zero(span) => (None, start(span)),
            Command::Discard(_) | Command::Timestamp => return,
        };
        let first = (items.start * BLOCK_BYTES) as usize;
        let bytes = (items.end * BLOCK_BYTES).min(bytes_moved(command)) as usize - first;
        // SAFETY: the blocks lie inside both ends, which do not overlap and which the caller of `Backend::submit`
        // keeps allocated and free of conflicting use. The pool hands out each block once.
        unsafe {
            match from {
                Some(from) => ptr::copy_nonoverlapping(from.add(first), to.add(first), bytes),
                None => ptr::write_bytes(to.add(first), 0, bytes),
            }
        }
    }

    #[inline(always)]
    fn end(&self, batch: &Batch, step: &Step) {
        if step.is_watched
            && let Command::Launch(dispatch) = batch.command(step.index)
            && let Err(error) = self.watches.leave(batch, &HostProgram::of(&dispatch).name)
        {
            batch.fail(step.index, error);
        }
        let Some(contents) = &self.contents else {
            return;
        };
        match batch.command(step.index) {
            Command::Write { to, .. } | Command::Zero(to) => {
                contents.define(start(to).addr(), to.bytes as usize)
            }
            Command::Copy { from, to } => {
                contents.copy(start(from).addr(), start(to).addr(), to.bytes as usize)
            }
            Command::Discard(span) => contents.undefine(start(span).addr(), span.bytes as usize),
            Command::Read { .. } | Command::Launch(_) | Command::Timestamp => {}
        }
    }
}
