//! What happens when the driver runs out of memory.

use gridlane::prelude::*;
use gridlane::{Error, Result};
use gridlane_cuda_double::{Double, OUT_OF_MEMORY, RESIDENT_THREADS};

use crate::{add_to, open, settings};

const MIB: usize = 1 << 20;

/// A device whose budget promises more than the driver will give.
fn open_crowded(spill: bool) -> Result<(Double, Client)> {
    let gpu = Double::sm_90();
    let client = Client::open_with(&settings(gpu).with_spill(spill))?;
    gpu.set_memory(9 * MIB as u64);
    Ok((gpu, client))
}

#[test]
fn when_the_driver_is_out_of_memory_buffers_spill() -> Result<()> {
    let (_, client) = open_crowded(true)?;
    let fill = |byte| client.create(vec![byte; MIB]);
    let buffers = (0..16u8).map(fill).collect::<Result<Vec<_>>>()?;
    for (byte, buffer) in (0..).zip(&buffers) {
        assert!(client.read(buffer)? == vec![byte; MIB]);
    }
    Ok(())
}

#[test]
fn with_no_spill_it_is_an_error_and_the_device_goes_on() -> Result<()> {
    let (_, client) = open_crowded(false)?;
    let kept = client.create(vec![3u8; 4 * MIB])?;
    let refused = client.empty::<u8>(6 * MIB);
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })));
    assert!(client.read(&kept)? == vec![3; 4 * MIB]);
    drop(kept);
    client.empty::<u8>(6 * MIB).map(drop)
}

/// Ways for a kernel to need 3 MiB of the driver: for its code, and for its local arrays.
const NEEDS: [(u64, u64); 2] = [(3 << 20, 0), (0, (3 << 20) / RESIDENT_THREADS)];

/// Takes all of a crowded device's pages, with buffers that each hold their own number.
fn fill(client: &Client) -> Result<Vec<Buffer<u32>>> {
    let quarter = |number| client.create(vec![number; MIB / 16]);
    (0..32).map(quarter).collect()
}

fn add_second_to_first(client: &Client, buffers: &[Buffer<u32>]) -> Result<Vec<u32>> {
    let mut sum = buffers[0].slice(..4)?;
    add_to(client, &buffers[1], &mut sum)?;
    client.read(&sum)
}

#[test]
fn for_a_kernel_the_pool_closes_its_holes() -> Result<()> {
    for (code, local) in NEEDS {
        let (gpu, client) = open_crowded(false)?;
        let mut buffers = fill(&client)?;
        gpu.set_kernel_needs(code, local);
        let refused = add_second_to_first(&client, &buffers);
        assert!(
            matches!(refused, Err(Error::OutOfMemory { .. })),
            "{refused:?}"
        );

        buffers = buffers.into_iter().step_by(2).collect();
        assert_eq!(add_second_to_first(&client, &buffers)?, [2; 4]);
        assert!(client.read(&buffers[15])? == vec![30; MIB / 16]);
    }
    Ok(())
}

#[test]
fn for_a_kernel_idle_buffers_spill() -> Result<()> {
    for (code, local) in NEEDS {
        let (gpu, client) = open_crowded(true)?;
        let buffers = fill(&client)?;
        assert_eq!(client.memory_usage().spilled_bytes, 0);
        gpu.set_kernel_needs(code, local);
        assert_eq!(add_second_to_first(&client, &buffers)?, [1; 4]);
        let spilled = client.memory_usage().spilled_buffers;
        assert!((8..32).contains(&spilled), "{spilled}");
        for (number, buffer) in (0..).zip(&buffers).skip(1) {
            assert!(client.read(buffer)? == vec![number; MIB / 16]);
        }
    }
    Ok(())
}

#[test]
fn a_kernel_that_can_never_fit_is_an_error_and_buffers_survive() -> Result<()> {
    let (gpu, client) = open_crowded(true)?;
    let buffers = fill(&client)?;
    gpu.set_kernel_needs(10 << 20, 0);
    let refused = add_second_to_first(&client, &buffers);
    assert!(
        matches!(refused, Err(Error::OutOfMemory { .. })),
        "{refused:?}"
    );
    gpu.set_kernel_needs(0, 0);
    assert_eq!(add_second_to_first(&client, &buffers)?, [1; 4]);
    Ok(())
}

#[test]
fn work_goes_on_with_no_room_for_an_event() -> Result<()> {
    for call in ["cuEventCreate", "cuEventRecord"] {
        let (gpu, first) = open();
        let second = first.stream();
        gpu.fail(call, 0, OUT_OF_MEMORY);
        let (x, mut sum) = (first.create(&[1, 2, 3, 4])?, second.zeros(4)?);
        add_to(&second, &x, &mut sum)?;
        assert_eq!(first.read(&sum)?, [1, 2, 3, 4]);
        assert!(gpu.calls("cuStreamSynchronize") > 0, "{call}");
    }
    Ok(())
}

#[test]
fn with_no_pinned_memory_a_read_fails_and_the_next_one_works() -> Result<()> {
    let (gpu, client) = open();
    gpu.refuse_pinning(true);
    let buffer = client.zeros::<u32>(4)?;
    let refused = client.read(&buffer);
    assert!(
        matches!(refused, Err(Error::OutOfHostMemory { .. })),
        "{refused:?}"
    );
    gpu.refuse_pinning(false);
    assert_eq!(client.read(&buffer)?, [0; 4]);
    Ok(())
}
