//! Order, staging and the life of the driver's objects.

use std::time::Duration;

use gridlane::backend::{Clock, Native};
use gridlane::prelude::*;
use gridlane::{Result, Settings};
use gridlane_cuda_double::Double;

use crate::{add_to, assert_fails, eventually, open, settings};

const WAITS: [&str; 3] = [
    "cuCtxSynchronize",
    "cuStreamSynchronize",
    "cuEventSynchronize",
];

#[test]
fn streams_are_ordered_by_events_and_the_host_does_not_wait() -> Result<()> {
    let (gpu, first) = open();
    let second = first.stream();
    let ones = first.create(&[1; 8])?;
    let (mut a, mut b) = (first.zeros(8)?, second.zeros(8)?);
    add_to(&first, &ones, &mut a)?;
    first.sync().and(second.sync())?;

    let waits = WAITS.map(|name| gpu.calls(name));
    gpu.hold(true);
    for _ in 0..5 {
        add_to(&second, &a, &mut b)?;
        add_to(&first, &b, &mut a)?;
    }
    first.flush();
    second.flush();
    eventually(|| gpu.calls("cuLaunchKernel") == 11);
    assert_eq!(WAITS.map(|name| gpu.calls(name)), waits);
    assert!(gpu.calls("cuStreamWaitEvent") >= 9);
    gpu.hold(false);
    assert_eq!(second.read_many((&a, &b))?, (vec![89; 8], vec![55; 8]));
    Ok(())
}

#[test]
fn large_copies_share_one_piece_of_pinned_memory() -> Result<()> {
    let (gpu, client) = open();
    // Longer than the staging, and no multiple of anything.
    let data: Vec<u8> = (0..=250).collect::<Vec<_>>().repeat(75_001);
    let mut buffer = client.create(data.clone())?;
    assert!(client.read(&buffer)? == data);
    client.write(&mut buffer, vec![7; data.len()])?;
    assert!(client.read(&buffer)? == vec![7; data.len()]);
    assert_eq!(gpu.calls("cuMemHostAlloc"), 1);
    Ok(())
}

#[test]
fn events_are_reused() -> Result<()> {
    let (gpu, client) = open();
    let (ones, mut sum) = (client.create(&[1; 4])?, client.zeros(4)?);
    for _ in 0..100 {
        add_to(&client, &ones, &mut sum)?;
        client.sync()?;
    }
    assert_eq!(client.read(&sum)?, [100; 4]);
    assert!(gpu.calls("cuEventCreate") < 10);
    Ok(())
}

#[test]
fn any_thread_may_use_and_close_a_device_and_nothing_is_left() -> Result<()> {
    let (gpu, client) = open();
    let ones = client.create(&[1; 4])?;
    let mut sum = client.zeros(4)?;
    let elsewhere = std::thread::spawn(move || {
        add_to(&client, &ones, &mut sum)?;
        let result = client.read(&sum);
        // This one is still queued when the device closes.
        add_to(&client, &ones, &mut sum)?;
        result
    });
    assert_eq!(elsewhere.join().unwrap()?, [1; 4]);
    eventually(|| gpu.live_objects() == 0);
    Ok(())
}

#[test]
fn rows_of_a_tensor_start_on_cache_lines() -> Result<()> {
    let (_, client) = open();
    let data: Vec<f32> = (0..3 * 110u16).map(f32::from).collect();
    let tensor = client.create_tensor(&[3, 110], &data)?;
    assert_eq!(tensor.strides(), [128, 1]);
    assert_eq!(client.read_tensor(&tensor)?, data);
    let resource = client.resource(tensor.buffer())?;
    assert!(resource.as_ptr().is_none());
    assert!(matches!(resource.native(), Some(Native::Address(address)) if address % 256 == 0));
    Ok(())
}

#[test]
fn relocation_copies_on_the_device() -> Result<()> {
    let gpu = Double::sm_90();
    let tight = settings(gpu).with_memory_budget(8 << 20).with_spill(false);
    let client = Client::open_with(&tight)?;
    let fill = |byte| client.create(vec![byte; 256 << 10]);
    let all = (0..32u8).map(fill).collect::<Result<Vec<_>>>()?;
    let kept: Vec<_> = all.into_iter().step_by(2).collect();
    let _large = client.empty::<u8>(3 << 20)?;
    assert!(gpu.calls("cuMemcpyDtoDAsync_v2") > 0);
    for (byte, buffer) in (0..).step_by(2).zip(&kept) {
        assert!(client.read(buffer)? == vec![byte; 256 << 10]);
    }
    Ok(())
}

#[test]
fn opening_says_what_is_missing() {
    let usable = settings(Double::sm_90());
    let open = |settings: Settings| Client::open_with(&settings);
    let folder = tempfile::tempdir().unwrap();
    assert_fails(
        open(usable.clone().with_nvrtc(folder.path())),
        &["no usable NVRTC", "GRIDLANE_NVRTC", "nvidia-cuda-nvrtc"],
    );
    let text = folder.path().join("libnvrtc.so.13");
    std::fs::write(&text, "not a library").unwrap();
    assert_fails(
        open(usable.clone().with_nvrtc(&text)),
        &["no usable NVRTC", "libnvrtc.so.13`: "],
    );
    assert_fails(
        open(usable.clone().with_device("cuda:999")),
        &["`cuda:999`", "the driver reports"],
    );
    assert_fails(
        open(usable.with_plane_dim(16)),
        &["GRIDLANE_PLANE_DIM", "32"],
    );
}

#[test]
fn peers_copy_with_no_help_from_the_host() -> Result<()> {
    let (source_gpu, source) = open();
    let (start, mut sum) = (source.create(&[1, 2, 3, 4])?, source.zeros(4)?);
    let targets = [
        (Double::sm_90(), "cuMemcpyPeerAsync"),
        (source_gpu, "cuMemcpyDtoDAsync_v2"),
        (Double::sm_75(), "cuMemcpyHtoDAsync_v2"),
    ];
    let mut rounds = 0;
    for (gpu, way) in targets {
        let target = Client::open_with(&settings(gpu))?;
        for copies in 1..=2 {
            add_to(&source, &start, &mut sum)?;
            rounds += 1;
            let copy = target.fetch(&sum.slice(1..)?)?;
            assert_eq!(target.read(&copy)?, [2, 3, 4].map(|x| x * rounds));
            assert_eq!(gpu.calls(way), copies, "{way}");
        }
    }
    Ok(())
}

#[test]
fn timestamps_are_the_devices_own_and_their_events_are_reused() -> Result<()> {
    let (gpu, client) = open();
    assert_eq!(client.properties().clock, Clock::Device);
    let pause = Duration::from_millis(20);
    let before = client.timestamp().wait()?;
    gpu.hold(true);
    let (recorded, after) = (gpu.calls("cuEventRecord"), client.stream().timestamp());
    eventually(|| gpu.calls("cuEventRecord") > recorded);
    std::thread::sleep(pause);
    gpu.hold(false);
    assert!(after.wait()? - before >= pause);
    for _ in 0..50 {
        client.timestamp().wait()?;
    }
    assert!(gpu.calls("cuEventCreate") < 20);
    Ok(())
}
