//! A process at its limits on memory: `ulimit -v` and `ulimit -d`.

use gridlane::prelude::*;
use gridlane::{DeviceKind, Error, Result};
use gridlane_conformance::on_host_devices;

use super::kernels::{constant, hash, hashed};
use gridlane_conformance::process::{is_child, run_child};

on_host_devices!(
    a_full_pool_leaves_room_to_compile_and_to_read,
    a_shortage_is_an_error_and_is_not_remembered,
    the_pool_gives_its_free_bytes_back_to_a_compile_and_a_read
);

const LIMIT: &str = "GRIDLANE_TEST_LIMIT";
const MIB: usize = 1 << 20;

/// Runs the test in a child under each limit, which leaves it `room`. True in such a child.
fn is_limited(room: usize) -> bool {
    let limits = [("VmSize:", libc::RLIMIT_AS), ("VmData:", libc::RLIMIT_DATA)];
    if !is_child() {
        for (field, _) in limits {
            // The validation layer is no part of what is tested.
            assert_eq!(run_child(&[(LIMIT, field), ("WGPU_VALIDATION", "0")]), "");
        }
        return false;
    }
    let field = std::env::var(LIMIT).unwrap();
    let (_, resource) = limits.into_iter().find(|it| it.0 == field).unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let mut words = status.split_whitespace().skip_while(|&it| it != field);
    let bytes = (words.nth(1).unwrap().parse::<usize>().unwrap() << 10) + room;
    let limit = libc::rlimit {
        rlim_cur: bytes as _,
        rlim_max: bytes as _,
    };
    // SAFETY: the limit is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
    true
}

/// Buffers, largest first, until the pool refuses even a small one. Nothing is written to them.
fn fill_the_pool(client: &Client, largest: usize) -> Vec<Buffer<u8>> {
    let mut held = Vec::new();
    for len in [largest, MIB, 64 << 10] {
        held.extend(std::iter::from_fn(|| match client.empty(len) {
            Err(Error::OutOfMemory { .. }) => None,
            other => Some(other.unwrap()),
        }));
    }
    held
}

/// Takes all that the limit leaves, but for `spare` bytes.
fn take_the_rest(spare: usize) -> Vec<Vec<u8>> {
    let (_spare, mut held) = (Vec::<u8>::with_capacity(spare), Vec::with_capacity(4096));
    for len in [256 * MIB, 33 * MIB, MIB] {
        held.extend(std::iter::from_fn(|| {
            let mut block = Vec::new();
            block.try_reserve_exact(len).ok().map(|()| block)
        }));
    }
    held
}

fn run_a_new_kernel(client: &Client, out: &mut Buffer<u32>, value: u32) -> Result<()> {
    constant(client, out, (value, 4), || ())?;
    assert_eq!(client.read(out)?, [value]);
    Ok(())
}

fn a_full_pool_leaves_room_to_compile_and_to_read(client: &Client) -> Result<()> {
    // A software adapter writes to all that it allocates.
    let is_gpu = client.properties().kind == DeviceKind::Gpu;
    let room = if is_gpu { 512 * MIB } else { 1024 * MIB };
    if !is_limited(room) {
        return Ok(());
    }
    let (mut out, mut zeros) = (client.zeros(1)?, client.zeros::<u8>(16 * MIB)?);
    let mut held = fill_the_pool(client, 32 * MIB);
    assert!(client.memory_usage().live_bytes > room as u64 / 4);
    run_a_new_kernel(client, &mut out, 1)?;
    client.write_zeros(&mut zeros)?;
    assert_eq!(
        gridlane_conformance::block_on(client.read_async(&zeros))?.len(),
        16 * MIB
    );

    let mut keeps = [true, false].into_iter().cycle();
    held.retain(|_| keeps.next().unwrap());
    run_a_new_kernel(client, &mut out, 2)?;
    hash(client, None, &mut out, 9)?;
    assert_eq!(client.read(&out)?, [hashed(2, 9)]);
    Ok(())
}

#[cfg(feature = "wgpu")]
#[test]
fn a_full_pool_leaves_room_for_a_software_adapter() -> Result<()> {
    let last = format!("wgpu:{}", gridlane_wgpu::adapter_count() - 1);
    a_full_pool_leaves_room_to_compile_and_to_read(&gridlane_conformance::open(&last))
}

fn a_shortage_is_an_error_and_is_not_remembered(client: &Client) -> Result<()> {
    if !is_limited(512 * MIB) {
        return Ok(());
    }
    let (mut out, zeros) = (client.zeros(1)?, client.zeros::<u8>(4 * MIB)?);
    client.memory_cleanup()?;
    let mut refusals = 0;
    for (value, spare) in (0..).zip([2, 8, 18, 22, 34, 40, 60, 70, 100, 140, 170, 300]) {
        let rest = take_the_rest(spare * MIB);
        let launched = run_a_new_kernel(client, &mut out, value);
        for error in [launched.err(), client.read(&zeros).err()].iter().flatten() {
            assert!(matches!(error, Error::OutOfHostMemory { .. }), "{error}");
            refusals += 1;
        }
        drop(rest);
        run_a_new_kernel(client, &mut out, value)?;
    }
    assert!(refusals > 0);
    Ok(())
}

#[test]
fn a_compile_that_lacked_mappings_is_tried_again() -> Result<()> {
    if !is_child() {
        assert_eq!(run_child(&[]), "");
        return Ok(());
    }
    let client = gridlane_conformance::open("cpu");
    let mut out = client.zeros(1)?;
    run_a_new_kernel(&client, &mut out, 0)?;
    let most = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    let pages = most.trim().parse::<usize>().unwrap() + 2;
    let (page, kind) = (
        64 << 10,
        libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE,
    );
    // SAFETY: the range is this test's own, and nothing reads or writes it.
    let refused = unsafe {
        let start = libc::mmap(
            std::ptr::null_mut(),
            pages * page,
            libc::PROT_NONE,
            kind,
            -1,
            0,
        );
        assert_ne!(start, libc::MAP_FAILED);
        let mut splits = (1..pages).step_by(2).map(|at| start.add(at * page));
        assert!(splits.any(|at| libc::mprotect(at, page, libc::PROT_READ) != 0));
        let refused = constant(&client, &mut out, (1, 4), || ());
        libc::munmap(start, pages * page);
        refused
    };
    super::assert_fails(refused, &["`constant` cannot be compiled now"]);
    run_a_new_kernel(&client, &mut out, 1)
}

#[kernel]
fn large(x: &[f32], out: &mut [f32], #[comptime] rounds: usize) {
    let mut sum = 0.0f32;
    #[unroll]
    for k in 0..rounds {
        sum += (x[(UNIT_POS_X * k) % x.len()] * sum).sin();
    }
    out[UNIT_POS_X] = sum;
}

#[test]
fn a_large_compile_in_a_shortage_is_an_error() -> Result<()> {
    let client = gridlane_conformance::open("cpu");
    if !is_limited(768 * MIB) {
        return Ok(());
    }
    let (x, mut out) = (client.zeros(7)?, client.zeros(32)?);
    // Its text alone is more than the room.
    let rest = take_the_rest(36 * MIB);
    let refused = large::launch(&client, Grid::new(1, 32), &x, &mut out, 200);
    assert!(
        matches!(refused, Err(Error::OutOfHostMemory { .. })),
        "{refused:?}"
    );
    drop(rest);
    large::launch(&client, Grid::new(1, 32), &x, &mut out, 2)?;
    assert_eq!(client.read(&out)?, [0.0; 32]);
    Ok(())
}

fn the_pool_gives_its_free_bytes_back_to_a_compile_and_a_read(client: &Client) -> Result<()> {
    if !is_limited(768 * MIB) {
        return Ok(());
    }
    let (mut out, zeros) = (client.zeros(1)?, client.zeros::<u8>(32 * MIB)?);
    for value in 0..2 {
        let mut held = fill_the_pool(client, 16 * MIB);
        let _rest = take_the_rest(2 * MIB);
        held.truncate(4);
        match value {
            0 => run_a_new_kernel(client, &mut out, value)?,
            _ => assert_eq!(client.read(&zeros)?.len(), 32 * MIB),
        }
    }
    Ok(())
}
