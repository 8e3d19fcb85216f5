//! What becomes of the driver's errors.

use gridlane::prelude::*;
use gridlane::{Error, Result, Source};
use gridlane_cuda_double::{Double, ILLEGAL_ADDRESS, OUT_OF_MEMORY};

use crate::{add_to, assert_fails, eventually, open, settings};

#[test]
fn a_fault_does_not_end_the_context() -> Result<()> {
    let (_, client) = open();
    let (short, mut spoilt) = (client.create(&[1; 7])?, client.zeros(8)?);
    let mut good = client.zeros(4)?;
    add_to(&client, &short, &mut spoilt)?;
    add_to(&client, &short, &mut good)?;
    assert_fails(client.read(&spoilt), &["`add`", "main.rs", "7"]);
    assert_eq!(client.read(&good)?, [1; 4]);
    Ok(())
}

#[test]
fn a_trap_is_a_lost_device_for_all_later_work() -> Result<()> {
    let (gpu, client) = open();
    let (ones, mut sum) = (client.create(&[1; 4])?, client.zeros(4)?);
    let text = "extern \"C\" __global__ void trap() { __trap(); }";
    let trap = client.compile_source(Source::cuda(text, "trap"))?;
    // SAFETY: it touches no memory.
    unsafe { trap.launch(&client, 1).submit()? };
    assert_fails(client.sync(), &["719", "restart the process"]);

    let other = client.stream();
    let outcomes = [
        other.read(&ones).map(drop),
        add_to(&other, &ones, &mut sum).and_then(|()| other.sync()),
        other.empty::<u8>(1 << 30).map(drop),
    ];
    for outcome in outcomes {
        assert!(matches!(outcome, Err(Error::DeviceLost(_))), "{outcome:?}");
    }
    drop((client, other, ones, sum, trap));
    eventually(|| gpu.live_objects() == 0);
    Ok(())
}

/// A little of everything that a device does.
fn errand(gpu: Double) -> Result<Vec<u32>> {
    let first = Client::open_with(&settings(gpu))?;
    let second = first.stream();
    let (x, mut sum) = (first.create(&[1, 2, 3, 4])?, second.zeros(4)?);
    let (cubes, mut copy) = (second.create(&[1, 1, 1])?, first.empty(4)?);
    add_to(&second, &x, &mut sum)?;
    crate::add::launch(&first, Grid::from_buffer(&cubes, 4), &x, &mut sum)?;
    second.timestamp().wait()?;
    let graph = second.record(|| {
        second.write_zeros(&mut copy)?;
        add_to(&second, &x, &mut sum)?;
        second.copy(&sum, &mut copy)
    })?;
    second.replay(&graph)?;
    second.copy(&copy, &mut sum)?;
    first.copy(&sum, &mut copy)?;
    first.read(&copy)
}

#[test]
fn whichever_call_fails_there_is_no_wrong_result_hang_or_leak() {
    let calls = "cuMemGetInfo_v2 cuMemAlloc_v2 cuMemHostAlloc cuMemHostGetDevicePointer_v2 \
                 cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2 cuMemsetD8Async \
                 cuStreamCreate cuStreamSynchronize cuStreamWaitEvent cuEventCreate cuEventRecord \
                 cuEventQuery cuEventSynchronize cuEventElapsedTime cuModuleLoadData \
                 cuModuleGetFunction cuFuncGetAttribute cuCtxGetLimit \
                 cuLaunchKernel cuGraphCreate cuGraphAddKernelNode_v2 \
                 cuGraphAddMemcpyNode cuGraphAddMemsetNode cuGraphInstantiateWithFlags cuGraphLaunch";
    let gpu = Double::sm_90();
    for call in calls.split_whitespace() {
        let mut errors = 0;
        for (skipped, code) in (0..5).flat_map(|n| [(n, OUT_OF_MEMORY), (n, ILLEGAL_ADDRESS)]) {
            gpu.fail(call, skipped, code);
            match errand(gpu) {
                Ok(sums) => assert_eq!(sums, [3, 6, 9, 12], "{call}, {skipped}, {code}"),
                Err(_) => errors += 1,
            }
            eventually(|| gpu.live_objects() == 0);
            gpu.mend();
        }
        // Whether a stream has to wait for another, or the host polls, depends on timing.
        assert!(
            errors > 0 || ["cuStreamWaitEvent", "cuEventQuery"].contains(&call),
            "{call}"
        );
    }
    assert_eq!(errand(gpu).unwrap(), [3, 6, 9, 12]);
}
