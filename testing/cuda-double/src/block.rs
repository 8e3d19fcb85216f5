//! Runs the threads of a block as coroutines, with no more order than Volta and later promise.
//!
//! A thread runs alone until it must wait. Nothing brings a warp back together but an intrinsic
//! that names its lanes, and neither that nor a barrier waits for a thread that has exited.

use std::cell::Cell;
use std::ptr::null;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use parking_lot::Mutex;

use crate::broken;
use crate::copies::{Copies, Copy};
use crate::gpu::Outcome;
use crate::matrix::{self, Operands};

const WARP: usize = 32;
/// Room for the most local memory that a thread may have, and for unoptimised code.
const STACK_BYTES: usize = 2 << 20;
/// What a lane gets where CUDA says that the value is undefined.
const UNDEFINED: u64 = 0xdead_beef_dead_beef;
const GUARD: u128 = 0x5a5a_5a5a_5a5a_5a5a_5a5a_5a5a_5a5a_5a5a;
const LAUNCH_FAILED: u32 = 719;

pub(crate) type Entry = unsafe extern "C" fn(*const *const u64);

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

/// Why a thread stops; `Why` in `host.h`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
#[allow(dead_code, reason = "kernels make them")]
enum Why {
    Yield,
    Exit,
    Trap,
    Barrier,
    Ballot,
    Shuffle,
    /// The value points to its [`Operands`].
    Matrix,
    /// The value points to its [`Copy`].
    StartCopy,
    CommitCopies,
    WaitForCopies,
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    why: Why,
    /// The lanes of an intrinsic, or the line of a barrier.
    mask: u32,
    value: u64,
    source: u32,
}

/// `Thread` in `host.h`, and then what only we use.
#[repr(C)]
struct Thread {
    thread: [u32; 3],
    block: [u32; 3],
    block_dim: [u32; 3],
    grid_dim: [u32; 3],
    shared: *mut u128,
    yielder: *const Yielder<u64, Pause>,
}

thread_local! {
    static RUNNING: Cell<*const Thread> = const { Cell::new(null()) };
}

/// `Hooks` in `host.h`.
#[repr(C)]
pub(crate) struct Hooks {
    thread: extern "C" fn() -> *const Thread,
    pause: unsafe extern "C" fn(Why, u32, u64, u32) -> u64,
    widen_f16: extern "C" fn(u16) -> f32,
    round_f16: extern "C" fn(f32) -> u16,
    round_bf16: extern "C" fn(f32) -> u16,
}

pub(crate) const HOOKS: Hooks = Hooks {
    thread,
    pause,
    widen_f16,
    round_f16,
    round_bf16,
};

extern "C" fn thread() -> *const Thread {
    RUNNING.get()
}

unsafe extern "C" fn pause(why: Why, mask: u32, value: u64, source: u32) -> u64 {
    let thread = RUNNING.get();
    // SAFETY: only a kernel calls this, and its coroutine keeps both alive.
    let answer = unsafe {
        (*(*thread).yielder).suspend(Pause {
            why,
            mask,
            value,
            source,
        })
    };
    RUNNING.set(thread);
    answer
}

extern "C" fn widen_f16(bits: u16) -> f32 {
    half::f16::from_bits(bits).to_f32()
}

extern "C" fn round_f16(number: f32) -> u16 {
    half::f16::from_f32(number).to_bits()
}

extern "C" fn round_bf16(number: f32) -> u16 {
    half::bf16::from_f32(number).to_bits()
}

#[derive(Clone, Copy, Debug)]
enum Status {
    Ready(u64),
    Waiting(Pause),
    Exited,
}

struct Stack(DefaultStack);

// SAFETY: an unused stack is only memory.
unsafe impl Send for Stack {}

static SPARE_STACKS: Mutex<Vec<Stack>> = Mutex::new(Vec::new());

fn place(linear: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [linear % x, linear / x % y, linear / x / y].map(|at| at as u32)
}

/// # Safety
/// `parameters` are the entry's, and it is a sound kernel for this shape.
pub(crate) unsafe fn run_grid(
    entry: Entry,
    parameters: *const *const u64,
    shape: Shape,
) -> Outcome {
    let threads = shape.block.iter().product::<u32>() as usize;
    let mut shared = vec![GUARD; shape.shared_bytes.div_ceil(16) as usize + 1];
    let mut running: Vec<Option<Coroutine<u64, Pause, ()>>> = (0..threads).map(|_| None).collect();
    for linear in 0..shape.grid.iter().map(|&count| u64::from(count)).product() {
        shared.fill(GUARD);
        let mut statuses = vec![Status::Ready(0); threads];
        let mut copies = vec![Copies::default(); threads];
        let start = |number: usize, shared: *mut u128| {
            let spare = SPARE_STACKS.lock().pop();
            let stack = spare.map_or_else(
                || DefaultStack::new(STACK_BYTES).expect("there is room for a stack"),
                |spare| spare.0,
            );
            Coroutine::with_stack(stack, move |yielder: &Yielder<u64, Pause>, _| {
                let (thread, block) =
                    (place(number as u64, shape.block), place(linear, shape.grid));
                let thread = Thread {
                    thread,
                    block,
                    block_dim: shape.block,
                    grid_dim: shape.grid,
                    shared,
                    yielder,
                };
                RUNNING.set(&raw const thread);
                // SAFETY: the caller's promise.
                unsafe { entry(parameters) };
            })
        };
        let mut outcome = Ok(());
        while outcome.is_ok()
            && statuses
                .iter()
                .any(|status| !matches!(status, Status::Exited))
        {
            // No order of threads is promised, so every other block runs backwards.
            for number in (0..threads).map(|at| {
                if linear % 2 == 0 {
                    at
                } else {
                    threads - 1 - at
                }
            }) {
                let Status::Ready(answer) = statuses[number] else {
                    continue;
                };
                let coroutine =
                    running[number].get_or_insert_with(|| start(number, shared.as_mut_ptr()));
                statuses[number] = match coroutine.resume(answer) {
                    CoroutineResult::Yield(Pause {
                        why: Why::Yield, ..
                    }) => Status::Ready(0),
                    CoroutineResult::Yield(Pause { why: Why::Exit, .. })
                    | CoroutineResult::Return(()) => Status::Exited,
                    CoroutineResult::Yield(Pause { why: Why::Trap, .. }) => {
                        outcome = Err(LAUNCH_FAILED);
                        Status::Exited
                    }
                    CoroutineResult::Yield(Pause {
                        why: why @ (Why::StartCopy | Why::CommitCopies | Why::WaitForCopies),
                        value,
                        ..
                    }) => {
                        match why {
                            Why::StartCopy => {
                                // SAFETY: the thread keeps its request alive, and the caller vouches for the kernel.
                                let started =
                                    unsafe { copies[number].start(*(value as *const Copy)) };
                                outcome = outcome.and(started);
                            }
                            Why::CommitCopies => copies[number].commit(),
                            _ => copies[number].wait(value),
                        }
                        Status::Ready(0)
                    }
                    CoroutineResult::Yield(pause) => Status::Waiting(pause),
                };
                if matches!(statuses[number], Status::Exited) {
                    end(&mut running[number]);
                }
            }
            outcome = outcome.and_then(|()| meet(&mut statuses));
        }
        if shared.last() != Some(&GUARD) {
            outcome = Err(broken("a kernel wrote past its shared memory"));
        }
        if outcome.is_err() {
            running.iter_mut().for_each(end);
            return outcome;
        }
    }
    Ok(())
}

fn end(thread: &mut Option<Coroutine<u64, Pause, ()>>) {
    if let Some(mut coroutine) = thread.take() {
        // SAFETY: nothing on its stack has a destructor.
        unsafe { coroutine.force_reset() };
        SPARE_STACKS.lock().push(Stack(coroutine.into_stack()));
    }
}

/// Lets go all threads whose wait is over.
fn meet(statuses: &mut [Status]) -> Outcome {
    statuses.chunks_mut(WARP).try_for_each(meet_in_warp)?;
    let live = || {
        statuses
            .iter()
            .filter(|status| !matches!(status, Status::Exited))
    };
    if live().any(|status| matches!(status, Status::Ready(_))) {
        return Ok(());
    }
    let line = |status: &Status| match status {
        Status::Waiting(pause) if pause.why == Why::Barrier => Some(pause.mask),
        _ => None,
    };
    let first = live().next().and_then(line);
    if live().any(|status| line(status).is_none()) {
        return Err(broken(
            "a warp intrinsic names lanes that never make the same call with the same mask",
        ));
    }
    if live().any(|status| line(status) != first) {
        return Err(broken("the threads of a block are at different barriers"));
    }
    for status in statuses
        .iter_mut()
        .filter(|status| !matches!(status, Status::Exited))
    {
        *status = Status::Ready(0);
    }
    Ok(())
}

/// A matrix instruction needs all 32 threads.
fn meet_for_matrices(warp: &mut [Status]) -> Outcome {
    let operands = |status: &Status| match status {
        Status::Waiting(pause) if pause.why == Why::Matrix => {
            // SAFETY: each thread keeps its own operands alive while it waits.
            Some(unsafe { &mut *(pause.value as *mut Operands) })
        }
        _ => None,
    };
    let mut waiting = Vec::from_iter(warp.iter().filter_map(operands));
    if waiting.len() == WARP {
        warp.fill(Status::Ready(0));
        // SAFETY: the caller of `run_grid` vouches for the kernel.
        return unsafe { matrix::run(&mut waiting) };
    }
    if !waiting.is_empty()
        && (warp.len() < WARP || warp.iter().any(|it| matches!(it, Status::Exited)))
    {
        return Err(broken(
            "a matrix instruction is made by a warp that has lost a thread",
        ));
    }
    Ok(())
}

fn meet_in_warp(warp: &mut [Status]) -> Outcome {
    meet_for_matrices(warp)?;
    for lane in 0..warp.len() {
        let Status::Waiting(Pause {
            why: why @ (Why::Ballot | Why::Shuffle),
            mask,
            ..
        }) = warp[lane]
        else {
            continue;
        };
        if mask >> lane & 1 == 0 {
            return Err(broken(
                "a lane must be in the mask of its own warp intrinsic",
            ));
        }
        let (mut calls, mut all_here) = ([None; WARP], true);
        for other in (0..warp.len()).filter(|other| mask >> other & 1 == 1) {
            match warp[other] {
                Status::Waiting(pause) if (pause.why, pause.mask) == (why, mask) => {
                    calls[other] = Some(pause)
                }
                Status::Exited => {}
                _ => all_here = false,
            }
        }
        if !all_here {
            continue;
        }
        let ballot = (0..WARP)
            .filter(|&other| calls[other].is_some_and(|call| call.value != 0))
            .map(|other| 1 << other)
            .sum();
        for (status, call) in warp.iter_mut().zip(calls) {
            if let Some(call) = call {
                let shuffled =
                    calls[call.source as usize % WARP].map_or(UNDEFINED, |source| source.value);
                *status = Status::Ready(if why == Why::Ballot { ballot } else { shuffled });
            }
        }
    }
    Ok(())
}
