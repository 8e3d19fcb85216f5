//! Each rule that the double enforces, broken on purpose.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "the double checks its arguments"
)]

use std::ptr::null;

use crate::driver::*;
use crate::gpu::Id;

fn out<T: Default>(call: impl FnOnce(*mut T) -> u32) -> T {
    let mut value = T::default();
    assert_eq!(call(&raw mut value), 0);
    value
}

#[track_caller]
fn breaks(rule: &str, call: impl FnOnce() -> u32) {
    assert_ne!(call(), 0);
    let mut broken = crate::BROKEN.lock();
    let found = broken.iter().position(|message| message.contains(rule));
    assert!(
        found.map(|at| broken.remove(at)).is_some(),
        "no `{rule}` in {broken:?}"
    );
}

/// Makes a GPU's context current, and gives two streams of it.
fn start(gpu: i32) -> [Id; 2] {
    unsafe {
        assert_eq!(cuInit(0), 0);
        assert_eq!(
            cuCtxPushCurrent_v2(out(|context| cuDevicePrimaryCtxRetain(context, gpu))),
            0
        );
        [(); 2].map(|()| out(|stream| cuStreamCreate(stream, 1)))
    }
}

fn launcher(body: &str, stream: Id) -> impl Fn([u32; 3], u32, u32) -> u32 {
    let source = format!("extern \"C\" __global__ void __launch_bounds__(64) k() {{\n{body}\n}}");
    let image = crate::compiler::compile(&source, 90).unwrap().cubin;
    let function = unsafe {
        out(|function| {
            cuModuleGetFunction(
                function,
                out(|module| cuModuleLoadData(module, image.as_ptr())),
                c"k".as_ptr(),
            )
        })
    };
    move |[x, y, z], threads, shared| unsafe {
        match cuLaunchKernel(
            function,
            x,
            y,
            z,
            threads,
            1,
            1,
            shared,
            stream,
            null(),
            null(),
        ) {
            0 => cuStreamSynchronize(stream),
            refused => refused,
        }
    }
}

#[test]
fn objects_need_their_own_context_on_the_calling_thread() {
    let [stream, _] = start(0);
    std::thread::spawn(move || {
        breaks("needs a current context", || unsafe {
            cuStreamSynchronize(stream)
        });
        start(2);
        breaks("not alive in the current context", || unsafe {
            cuStreamSynchronize(stream)
        });
    })
    .join()
    .unwrap();
}

#[test]
fn memory_is_used_in_order_and_within_its_bounds() {
    let [first, second] = start(4);
    unsafe {
        let (memory, event) = (
            out(|address| cuMemAlloc_v2(address, 64)),
            out(|event| cuEventCreate(event, 2)),
        );
        breaks("recorded before", || cuStreamWaitEvent(second, event, 0));
        breaks("one allocation", || {
            cuMemsetD8Async(memory + 1, 0, 64, first)
        });
        breaks("do not overlap", || {
            cuMemcpyDtoDAsync_v2(memory, memory + 8, 16, first)
        });
        breaks("pinned", || {
            cuMemcpyHtoDAsync_v2(memory, [0u8; 8].as_ptr() as u64, 8, first)
        });
        assert_eq!(cuMemsetD8Async(memory, 0, 64, first), 0);
        breaks("no event between", || {
            cuMemsetD8Async(memory + 63, 0, 1, second)
        });
        assert_eq!(
            [
                cuEventRecord(event, first),
                cuStreamWaitEvent(second, event, 0),
                cuMemsetD8Async(memory, 0, 1, second)
            ],
            [0; 3]
        );
        breaks("may still use it", || cuMemFree_v2(memory));
        assert_eq!([cuStreamSynchronize(second), cuMemFree_v2(memory)], [0; 2]);
        breaks("live allocation", || cuMemFree_v2(memory));
    }
}

#[test]
fn staging_stays_unchanged_until_its_copy_is_made() {
    let [stream, _] = start(6);
    crate::gpu::gpu(6).state.lock().is_held = true;
    unsafe {
        let (memory, host) = (
            out(|address| cuMemAlloc_v2(address, 8)),
            out(|address| cuMemHostAlloc(address, 8, 2)),
        );
        assert_eq!(cuMemcpyHtoDAsync_v2(memory, host, 8, stream), 0);
        std::ptr::with_exposed_provenance_mut::<u8>(host as usize).write(1);
        crate::gpu::gpu(6).state.lock().is_held = false;
        breaks("host memory changed", || cuStreamSynchronize(stream));
    }
}

#[test]
fn launches_keep_to_their_limits() {
    let launch = launcher(
        "if (threadIdx.x == 3) return;\n__syncthreads();\n__ballot_sync(~0u, 1);",
        start(8)[0],
    );
    assert_eq!(launch([2, 1, 1], 64, 48 << 10), 0);
    breaks("a grid is not empty", || launch([0, 1, 1], 64, 0));
    breaks("a grid is not empty", || launch([1, 65_536, 1], 64, 0));
    breaks("launch bounds", || launch([1, 1, 1], 65, 0));
    breaks("must be asked for", || launch([1, 1, 1], 64, 49 << 10));
}

#[test]
fn threads_meet_only_as_documented() {
    let cases = [
        (
            "different barriers",
            "if (threadIdx.x < 32) __syncthreads();\nelse __syncthreads();",
        ),
        ("its own warp intrinsic", "__ballot_sync(1, 1);"),
        (
            "never make the same call",
            "if (threadIdx.x % 2) __ballot_sync(~0u, 1);\n__syncthreads();",
        ),
        ("past its shared memory", "ptx::shared()[16] = 0;"),
    ];
    for (gpu, (rule, body)) in (10..).step_by(2).zip(cases) {
        let launch = launcher(body, start(gpu)[0]);
        breaks(rule, || launch([1, 1, 1], 64, 16));
    }
}
