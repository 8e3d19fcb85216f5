//! The functions of the driver API that Gridlane calls, with the rules of `cuda.h`.

#![allow(non_snake_case, reason = "the names are the driver's")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block trusts pointers as the real function does"
)]

use std::alloc::Layout;
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::MutexGuard;

use crate::block::Shape;
use crate::gpu::{
    Access, Allocation, Before, Event, Gpu, Id, Operation, Outcome, State, Stream, find, gpu,
};
use crate::module::Module;
use crate::{GPUS, ILLEGAL_ADDRESS, OUT_OF_MEMORY, broken};

const INVALID_DEVICE: u32 = 101;
const NOT_FOUND: u32 = 500;
const NOT_READY: u32 = 600;
const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

static INITIALISED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The indices of the GPUs whose contexts this thread has pushed. It has no destructor, so that
    /// it can be used from those of other thread-locals.
    static CONTEXTS: RefCell<([usize; 8], usize)> = const { RefCell::new(([0; 8], 0)) };
}

pub(crate) fn new_id() -> Id {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(16, SeqCst)
}

const fn capability(index: usize) -> (i32, i32) {
    if index.is_multiple_of(2) {
        (9, 0)
    } else if index == crate::GPUS - 1 {
        (7, 0)
    } else {
        (7, 5)
    }
}

/// GPUs of one kind reach each other.
fn are_peers(a: usize, b: usize) -> bool {
    a != b && capability(a) == capability(b)
}

const fn max_shared_bytes(index: usize) -> u32 {
    if index.is_multiple_of(2) {
        227 << 10
    } else {
        64 << 10
    }
}

pub(crate) fn require(holds: bool, rule: &str) -> Outcome {
    if holds { Ok(()) } else { Err(broken(rule)) }
}

fn device(ordinal: i32) -> Outcome<usize> {
    require(INITIALISED.load(SeqCst), "cuInit comes first")?;
    usize::try_from(ordinal)
        .ok()
        .filter(|&index| index < GPUS)
        .ok_or(INVALID_DEVICE)
}

/// The GPU whose context is current, locked.
pub(crate) struct Current {
    pub(crate) index: usize,
    gpu: &'static Gpu,
    pub(crate) state: MutexGuard<'static, State>,
}

impl Current {
    /// For functions that free, which this lets succeed after a sticky error, to show leaks.
    pub(crate) fn to_free(function: &str) -> Outcome<Self> {
        let top = CONTEXTS.with_borrow(|(stack, depth)| depth.checked_sub(1).map(|top| stack[top]));
        let index =
            top.ok_or_else(|| broken(format!("{function} needs a current context on its thread")))?;
        let mut state = gpu(index).state.lock();
        require(
            state.retained > 0,
            "a primary context may be used only while it is retained",
        )?;
        *state.calls.entry(function.into()).or_default() += 1;
        Ok(Self {
            index,
            gpu: gpu(index),
            state,
        })
    }

    pub(crate) fn enter(function: &str) -> Outcome<Self> {
        let mut current = Self::to_free(function)?;
        match current.state.failures.remove(function) {
            Some((0, ILLEGAL_ADDRESS)) => current.state.sticky = Some(ILLEGAL_ADDRESS),
            Some((0, code)) => return Err(code),
            Some((skipped, code)) => drop(
                current
                    .state
                    .failures
                    .insert(function.into(), (skipped - 1, code)),
            ),
            None => {}
        }
        current.state.sticky.map_or(Ok(current), Err)
    }

    fn work(
        &mut self,
        stream: Id,
        accesses: Vec<Access>,
        work: impl FnOnce() -> Outcome + Send + 'static,
    ) -> Outcome {
        self.gpu.enqueue(
            &mut self.state,
            stream,
            accesses,
            Operation::Work(Box::new(work)),
        )
    }

    pub(crate) fn copy(&mut self, to: u64, from: u64, bytes: usize, stream: Id) -> Outcome {
        require(
            to.abs_diff(from) >= bytes as u64,
            "the two ends of a copy do not overlap",
        )?;
        let accesses = vec![
            self.state.access(from, bytes as u64, false, false)?,
            self.state.access(to, bytes as u64, false, true)?,
        ];
        self.work(stream, accesses, move || {
            unsafe { pointer(to).copy_from(pointer(from), bytes) };
            Ok(())
        })
    }

    pub(crate) fn fill(&mut self, to: u64, byte: u8, bytes: usize, stream: Id) -> Outcome {
        let accesses = vec![self.state.access(to, bytes as u64, false, true)?];
        self.work(stream, accesses, move || {
            unsafe { pointer(to).write_bytes(byte, bytes) };
            Ok(())
        })
    }

    /// # Safety
    /// There is a pointer to the value of each of the function's parameters.
    pub(crate) unsafe fn parameters(
        &mut self,
        function: Id,
        list: *const *const u8,
    ) -> Outcome<Vec<Vec<u64>>> {
        let (_, function) = find(&mut self.state.functions, function, "function")?;
        Ok(unsafe { function.copy_parameters(list) })
    }

    pub(crate) fn launch(
        &mut self,
        function: Id,
        shape: Shape,
        values: Vec<Vec<u64>>,
        stream: Id,
    ) -> Outcome {
        let (module, function) = find(&mut self.state.functions, function, "function")?.clone();
        let within = |sizes: [u32; 3], most: [u32; 3]| {
            sizes
                .iter()
                .zip(most)
                .all(|(size, most)| (1..=most).contains(size))
        };
        require(
            within(shape.grid, [i32::MAX as u32, 65_535, 65_535]),
            "a grid is not empty, and is within the limits of its axes",
        )?;
        require(
            within(shape.block, [1024, 1024, 64])
                && shape.block.iter().product::<u32>() <= function.max_threads,
            "a block is within its limits and launch bounds",
        )?;
        require(
            shape.shared_bytes <= function.max_shared_bytes,
            "dynamic shared memory beyond 48 KiB must be asked for",
        )?;
        let stack_bytes = self.state.stack_bytes.max(self.state.local_bytes);
        self.state.set_stack(stack_bytes)?;
        let mut accesses = vec![Access {
            bytes: code_of(module),
            writes: false,
        }];
        for (start, bytes, writes) in function.buffers(&values).filter(|&(_, bytes, _)| bytes > 0) {
            accesses.push(self.state.access(start, bytes, false, writes)?);
        }
        let count = self.state.calls.entry(function.name.clone()).or_default();
        *count += 1;
        if *count == 1 && std::env::var_os("GRIDLANE_DOUBLE_VERBOSE").is_some() {
            eprintln!("launched {}", function.name);
        }
        self.work(stream, accesses, move || function.run(shape, &values))
    }

    fn allocate(&mut self, bytes: usize, is_pinned: bool) -> Outcome<u64> {
        require(bytes > 0, "an allocation is not empty")?;
        if !is_pinned {
            self.state.check_room(bytes as u64)?;
        } else if self.state.refuses_pinning {
            return Err(OUT_OF_MEMORY);
        }
        let start = unsafe { std::alloc::alloc(layout(bytes as u64)) };
        if start.is_null() {
            return Err(OUT_OF_MEMORY);
        }
        // New memory is not zero. Filling all of a large page would only be slow.
        unsafe { start.write_bytes(0xa5, bytes.min(4 << 20)) };
        let address = start.expose_provenance() as u64;
        self.state.allocations.insert(
            address,
            Allocation {
                bytes: bytes as u64,
                is_pinned,
            },
        );
        Ok(address)
    }

    fn free(&mut self, address: u64, is_pinned: bool) -> Outcome {
        let found = self
            .state
            .allocations
            .get(&address)
            .filter(|found| found.is_pinned == is_pinned);
        let bytes = found
            .ok_or_else(|| {
                broken("only the start of a live allocation can be freed, by its own function")
            })?
            .bytes;
        self.state
            .check_unused(&(address..address + bytes), "memory was freed")?;
        self.state.allocations.remove(&address);
        // After a sticky error a kernel of another stream may still be running here.
        if self.state.sticky.is_none() {
            unsafe { std::alloc::dealloc(pointer(address), layout(bytes)) };
        }
        Ok(())
    }
}

fn layout(bytes: u64) -> Layout {
    Layout::from_size_align(bytes as usize, 256).expect("it is below the GPU's capacity")
}

fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Defines exported functions whose bodies give an [`Outcome`]. One that names a way in, `enter` or
/// `to_free`, gets the [`Current`] GPU.
macro_rules! exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $($way:ident $current:ident)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_mut, clippy::redundant_closure_call, reason = "the closure catches `?`")]
        pub(crate) unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            let outcome: Outcome = (|| {
                $(let mut $current = Current::$way(stringify!($name))?;)?
                $body
            })();
            outcome.err().unwrap_or(0)
        }
    )*};
}

pub(crate) fn give<T>(to: *mut T, value: T) -> Outcome {
    require(!to.is_null(), "a result needs a place")?;
    unsafe { to.write(value) };
    Ok(())
}

exports! {
    fn cuInit(flags: u32) {
        INITIALISED.store(true, SeqCst);
        require(flags == 0, "cuInit takes no flags")
    }

    fn cuDriverGetVersion(version: *mut i32) {
        give(version, 13_000)
    }

    fn cuGetErrorString(code: u32, text: *mut *const c_char) {
        give(text, if code == OUT_OF_MEMORY { c"out of memory" } else { c"an error of the test double" }.as_ptr())
    }

    fn cuDeviceGetCount(count: *mut i32) {
        device(0).and_then(|_| give(count, GPUS as i32))
    }

    fn cuDeviceGet(found: *mut i32, ordinal: i32) {
        device(ordinal).and_then(|_| give(found, ordinal))
    }

    fn cuDeviceGetName(name: *mut u8, len: i32, ordinal: i32) {
        let text = c"Test double (no GPU)".to_bytes_with_nul();
        device(ordinal).map(|_| unsafe { name.copy_from(text.as_ptr(), text.len().min(len as usize)) })
    }

    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, ordinal: i32) {
        let index = device(ordinal)?;
        let answer = match attribute {
            16 => 4, // multiprocessors
            36 => 2_619_000, // the memory's clock, in kHz
            37 => 5120, // the bits of its bus
            18 => 0, // integrated
            75 => capability(index).0,
            76 => capability(index).1,
            97 => max_shared_bytes(index) as i32,
            _ => return Err(broken(format!("the double does not know the attribute {attribute}"))),
        };
        give(value, answer)
    }

    fn cuDevicePrimaryCtxRetain(context: *mut usize, ordinal: i32) {
        let index = device(ordinal)?;
        let mut state = gpu(index).state.lock();
        state.retained += 1;
        *state.calls.entry("cuDevicePrimaryCtxRetain".into()).or_default() += 1;
        give(context, index + 1)
    }

    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) {
        let mut state = gpu(device(ordinal)?).state.lock();
        require(state.retained > 0, "a context is released only as often as it was retained")?;
        state.retained -= 1;
        Ok(())
    }

    fn cuCtxPushCurrent_v2(context: usize) {
        require((1..=GPUS).contains(&context), "only a context can be pushed")?;
        CONTEXTS.with_borrow_mut(|(stack, depth)| {
            *stack.get_mut(*depth).ok_or_else(|| broken("contexts are pushed and never popped"))? = context - 1;
            *depth += 1;
            Ok(())
        })
    }

    fn cuCtxPopCurrent_v2(context: *mut usize) {
        CONTEXTS.with_borrow_mut(|(stack, depth)| {
            *depth = depth.checked_sub(1).ok_or_else(|| broken("there is no context to pop"))?;
            give(context, stack[*depth] + 1)
        })
    }

    fn cuCtxSynchronize() enter it {
        let point = it.state.everything();
        it.gpu.wait_for(&mut it.state, &point)
    }

    fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) enter it {
        give(free, it.state.free_bytes()).and(give(total, it.state.memory_bytes))
    }

    fn cuMemAlloc_v2(address: *mut u64, bytes: usize) enter it {
        give(address, it.allocate(bytes, false)?)
    }

    fn cuMemFree_v2(address: u64) to_free it {
        it.free(address, false)
    }

    fn cuMemHostAlloc(address: *mut u64, bytes: usize, flags: u32) enter it {
        require(flags & 2 != 0, "kernels reach host memory only if it is mapped")?;
        give(address, it.allocate(bytes, true)?)
    }

    fn cuMemHostGetDevicePointer_v2(address: *mut u64, host: u64, flags: u32) enter it {
        require(flags == 0, "cuMemHostGetDevicePointer takes no flags")?;
        it.state.access(host, 1, true, false).and_then(|_| give(address, host))
    }

    fn cuMemFreeHost(address: u64) to_free it {
        it.free(address, true)
    }

    fn cuMemcpyHtoD_v2(to: u64, from: *const u8, bytes: usize) enter it {
        it.state.check_unused(&it.state.access(to, bytes as u64, false, true)?.bytes, "memory was overwritten")?;
        unsafe { pointer(to).copy_from(from, bytes) };
        Ok(())
    }

    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize) enter it {
        it.state.check_unused(&it.state.access(from, bytes as u64, false, false)?.bytes, "memory was read")?;
        unsafe { to.copy_from(pointer(from), bytes) };
        Ok(())
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Id) enter it {
        let accesses = vec![it.state.access(from, bytes as u64, true, false)?, it.state.access(to, bytes as u64, false, true)?];
        let source = move || unsafe { std::slice::from_raw_parts(pointer(from), bytes) };
        let promised = source().to_vec();
        it.work(stream, accesses, move || {
            require(source() == promised, "host memory changed before the copy from it was made")?;
            unsafe { pointer(to).copy_from(pointer(from), bytes) };
            Ok(())
        })
    }

    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, stream: Id) enter it {
        let accesses = vec![it.state.access(from, bytes as u64, false, false)?, it.state.access(to, bytes as u64, true, true)?];
        // The copy may start at any moment, so what was there is gone.
        unsafe { pointer(to).write_bytes(0xee, bytes) };
        it.work(stream, accesses, move || {
            unsafe { pointer(to).copy_from(pointer(from), bytes) };
            Ok(())
        })
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Id) enter it {
        it.copy(to, from, bytes, stream)
    }

    fn cuMemsetD8Async(to: u64, byte: u8, bytes: usize, stream: Id) enter it {
        it.fill(to, byte, bytes, stream)
    }

    fn cuDeviceCanAccessPeer(answer: *mut i32, ordinal: i32, peer: i32) {
        give(answer, are_peers(device(ordinal)?, device(peer)?).into())
    }

    fn cuCtxEnablePeerAccess(context: usize, flags: u32) enter it {
        require(flags == 0 && are_peers(it.index, context - 1), "only a peer can be enabled, with no flags")?;
        if it.state.peers.insert(context) { Ok(()) } else { Err(PEER_ACCESS_ALREADY_ENABLED) }
    }

    fn cuMemcpyPeerAsync(to: u64, target: usize, from: u64, source: usize, bytes: usize, stream: Id) enter it {
        require(target == it.index + 1, "the double copies only into the current context")?;
        require(it.state.peers.contains(&source), "a copy goes through the host unless peer access is enabled")?;
        MutexGuard::unlocked(&mut it.state, || {
            let peer = gpu(source - 1).state.lock();
            peer.check_unused(&peer.access(from, bytes as u64, false, false)?.bytes, "a peer's memory was read")
        })?;
        let accesses = vec![it.state.access(to, bytes as u64, false, true)?];
        it.work(stream, accesses, move || {
            unsafe { pointer(to).copy_from(pointer(from), bytes) };
            Ok(())
        })
    }

    fn cuStreamCreate(stream: *mut Id, flags: u32) enter it {
        require(flags == 1, "the double has no legacy stream, so streams are non-blocking")?;
        let id = new_id();
        it.state.streams.insert(id, Stream::default());
        give(stream, id)
    }

    fn cuStreamDestroy_v2(stream: Id) to_free it {
        let point = find(&mut it.state.streams, stream, "stream")?.before.clone();
        let _ = it.gpu.wait_for(&mut it.state, &point);
        it.state.streams.remove(&stream);
        it.gpu.changed.notify_all();
        Ok(())
    }

    fn cuStreamSynchronize(stream: Id) enter it {
        let point = find(&mut it.state.streams, stream, "stream")?.before.clone();
        it.gpu.wait_for(&mut it.state, &point)
    }

    fn cuStreamWaitEvent(stream: Id, event: Id, flags: u32) enter it {
        require(flags == 0, "cuStreamWaitEvent takes no flags outside a capture")?;
        let point = recorded(&mut it, event)?;
        it.gpu.enqueue(&mut it.state, stream, Vec::new(), Operation::WaitFor(point))
    }

    fn cuEventCreate(event: *mut Id, flags: u32) enter it {
        let id = new_id();
        it.state.events.insert(id, Event { is_timed: flags & 2 == 0, before: Before::new(), time: Arc::default() });
        give(event, id)
    }

    fn cuEventDestroy_v2(event: Id) to_free it {
        find(&mut it.state.events, event, "event")?;
        it.state.events.remove(&event);
        Ok(())
    }

    fn cuEventRecord(event: Id, stream: Id) enter it {
        let time = Arc::new(OnceLock::new());
        find(&mut it.state.events, event, "event")?.time = Arc::clone(&time);
        it.work(stream, Vec::new(), move || time.set(Instant::now()).or(Ok(())))?;
        let before = find(&mut it.state.streams, stream, "stream")?.before.clone();
        find(&mut it.state.events, event, "event").map(|event| event.before = before)
    }

    fn cuEventQuery(event: Id) enter it {
        let point = recorded(&mut it, event)?;
        if it.state.look_at(&point) { Ok(()) } else { Err(NOT_READY) }
    }

    fn cuEventSynchronize(event: Id) enter it {
        let point = recorded(&mut it, event)?;
        it.gpu.wait_for(&mut it.state, &point)
    }

    fn cuEventElapsedTime(milliseconds: *mut f32, from: Id, to: Id) enter it {
        let [from, to] = [from, to].map(|event| {
            let event = find(&mut it.state.events, event, "event")?;
            require(event.is_timed, "only events with timing have times")?;
            event.time.get().copied().ok_or(NOT_READY)
        });
        let (from, to) = (from?, to?);
        give(milliseconds, (to.duration_since(from).as_secs_f32() - from.duration_since(to).as_secs_f32()) * 1e3)
    }

    fn cuModuleLoadData(module: *mut Id, image: *const u8) enter it {
        it.state.check_room(it.state.code_bytes)?;
        let (major, minor) = capability(it.index);
        let (id, loaded) = (new_id(), unsafe { Module::load(image, (major * 10 + minor) as u32) }?);
        it.state.modules.insert(id, Arc::new(loaded));
        give(module, id)
    }

    fn cuModuleUnload(module: Id) to_free it {
        find(&mut it.state.modules, module, "module")?;
        it.state.check_unused(&code_of(module), "a module was unloaded")?;
        it.state.modules.remove(&module);
        it.state.functions.retain(|_, (owner, _)| *owner != module);
        Ok(())
    }

    fn cuModuleGetFunction(function: *mut Id, module: Id, name: *const c_char) enter it {
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let found = find(&mut it.state.modules, module, "module")?.function(&name, DEFAULT_SHARED_BYTES).ok_or(NOT_FOUND)?;
        let id = new_id();
        it.state.functions.insert(id, (module, found));
        give(function, id)
    }

    fn cuFuncGetAttribute(value: *mut i32, attribute: u32, function: Id) enter it {
        require(attribute == 3, "the double knows only the size of local memory")?;
        find(&mut it.state.functions, function, "function")?;
        give(value, it.state.local_bytes as i32)
    }

    fn cuCtxGetLimit(value: *mut u64, limit: u32) enter it {
        require(limit == 0, "the double knows only the limit on the stack")?;
        give(value, it.state.stack_bytes)
    }

    fn cuCtxSetLimit(limit: u32, value: u64) enter it {
        require(limit == 0, "the double knows only the limit on the stack")?;
        it.state.set_stack(value)
    }

    fn cuFuncSetAttribute(function: Id, attribute: u32, value: u32) enter it {
        require(attribute == 8, "the double knows only the limit on dynamic shared memory")?;
        require(value <= max_shared_bytes(it.index), "a function's shared memory is within the device's limit")?;
        find(&mut it.state.functions, function, "function").map(|(_, function)| function.max_shared_bytes = value)
    }

    fn cuLaunchKernel(
        function: Id, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32, stream: Id,
        parameters: *const *const u8, extra: *const c_void
    ) enter it {
        require(extra.is_null(), "parameters are passed in one way only")?;
        let values = unsafe { it.parameters(function, parameters) }?;
        it.launch(function, Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes }, values, stream)
    }
}

/// Stands for a module among the accesses. No memory has such a low address.
const fn code_of(module: Id) -> std::ops::Range<u64> {
    module as u64..module as u64 + 1
}

/// The point that an event marks. CUDA takes one that was never recorded to have passed, which is
/// never what was meant.
fn recorded(current: &mut Current, event: Id) -> Outcome<Before> {
    let point = find(&mut current.state.events, event, "event")?
        .before
        .clone();
    require(
        !point.is_empty(),
        "an event is recorded before it is waited for",
    )
    .map(|()| point)
}
