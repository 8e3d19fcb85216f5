//! The pool, through a client, on the device's real memory.

use gridlane::{Buffer, Client, Error, Placement, Result};
use gridlane_conformance::{on_every_device, reopen};

use super::kernels::{hash, hashed, mix};
use super::{assert_fails, scratch_path};

const MIB: usize = 1 << 20;

on_every_device!(
    a_checkerboard_fits_by_relocation,
    small_survivors_do_not_block_a_large_buffer,
    cleanup_with_work_queued_keeps_the_survivors,
    threads_that_take_turns_share_their_memory,
    threads_that_never_wait_share_their_memory_too,
    spill_lets_live_data_exceed_the_budget,
    a_budget_that_is_not_whole_pages_is_named_as_the_cause,
    separate_placement_gives_each_buffer_a_page,
    a_trace_records_each_allocation_and_free,
);

fn with_budget(client: &Client, bytes: usize) -> Client {
    reopen(client, |settings| {
        settings.with_memory_budget(bytes as u64).with_spill(false)
    })
}

/// Bytes that differ with the seed, and with their place.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut period = vec![0; 4099];
    fastrand::Rng::with_seed(seed as u64).fill(&mut period);
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

fn patterned(
    client: &Client,
    seeds: std::ops::Range<usize>,
    len: usize,
) -> Result<Vec<(usize, Buffer<u8>)>> {
    seeds
        .map(|seed| Ok((seed, client.create(pattern(seed, len))?)))
        .collect()
}

#[track_caller]
fn assert_intact(client: &Client, buffers: &[(usize, Buffer<u8>)]) {
    for (seed, buffer) in buffers {
        assert!(
            client.read(buffer).unwrap() == pattern(*seed, buffer.len()),
            "buffer {seed}"
        );
    }
}

fn a_checkerboard_fits_by_relocation(client: &Client) -> Result<()> {
    let client = with_budget(client, 32 * MIB);
    let mut buffers = patterned(&client, 0..128, MIB / 4)?;
    assert_eq!(client.memory_usage().moved_bytes, 0);
    buffers.retain(|(seed, _)| seed % 2 == 1);
    buffers.extend(patterned(&client.stream(), 128..129, 16 * MIB)?);
    assert_intact(&client, &buffers);
    let usage = client.memory_usage();
    assert!(
        usage.moved_bytes > 0 && usage.total_spilled_bytes == 0,
        "{usage:?}"
    );
    assert_eq!(
        (usage.live_bytes, usage.peak_reserved_bytes),
        (32 << 20, 32 << 20)
    );
    Ok(())
}

fn small_survivors_do_not_block_a_large_buffer(client: &Client) -> Result<()> {
    let client = with_budget(client, 100 * MIB);
    drop(client.zeros::<u8>(80 * MIB)?);
    let small = patterned(&client, 0..10, MIB)?;
    let large = client.zeros::<u8>(80 * MIB)?;
    assert_eq!(client.read(&large.slice(80 * MIB - 4..)?)?, [0; 4]);
    assert_intact(&client, &small);
    Ok(())
}

fn cleanup_with_work_queued_keeps_the_survivors(client: &Client) -> Result<()> {
    let client = with_budget(client, 48 * MIB);
    let mut buffers = patterned(&client, 0..40, MIB)?;
    assert!(client.memory_usage().pages > 1);
    let mut hashes = client.create(&[1, 2])?;
    hash(&client.stream(), None, &mut hashes, 30_000)?;
    buffers.retain(|(seed, _)| *seed >= 30 && seed % 2 == 0);
    client.memory_cleanup()?;
    assert!(
        client.memory_usage().reserved_bytes <= 8 << 20,
        "{:?}",
        client.memory_usage()
    );

    hash(&client, None, &mut hashes, 1)?;
    let refusal = client.empty::<u8>(44 * MIB);
    assert!(matches!(
        refusal,
        Err(Error::OutOfMemory {
            requested: 46_137_344,
            ..
        })
    ));
    assert_fails(refusal, &["44.0 MiB", "48.0 MiB", "GRIDLANE_MEMORY_BUDGET"]);
    assert_intact(&client, &buffers);
    assert_eq!(
        client.read(&hashes)?,
        [1, 2].map(|word| hashed(hashed(word, 30_000), 1))
    );
    client.sync()
}

fn threads_that_take_turns_share_their_memory(client: &Client) {
    for turn in 0..32 {
        let stream = client.stream();
        let work = move || -> Result<Vec<u32>> {
            let (x, large) = (stream.create(&[turn])?, stream.empty(16 * MIB)?);
            let mut last = large.slice(16 * MIB - 1..)?;
            mix(&stream, [&x, &x], &mut last)?;
            stream.read(&last)
        };
        assert_eq!(
            std::thread::spawn(work).join().unwrap().unwrap(),
            [4 * turn]
        );
    }
    let usage = client.memory_usage();
    assert!(usage.peak_reserved_bytes <= 72 << 20, "{usage:?}");
}

fn threads_that_never_wait_share_their_memory_too(client: &Client) -> Result<()> {
    for _ in 0..32 {
        let stream = client.stream();
        let work = move || {
            let (x, large) = (stream.create(&[1])?, stream.empty(16 * MIB)?);
            hash(&stream, Some(&x), &mut large.slice(..1)?, 30_000)
        };
        std::thread::spawn(work).join().unwrap()?;
    }
    let usage = client.memory_usage();
    assert!(usage.peak_reserved_bytes <= 72 << 20, "{usage:?}");
    Ok(())
}

fn spill_lets_live_data_exceed_the_budget(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| {
        settings
            .with_memory_budget(8 << 20)
            .with_spill(true)
            .with_spill_limit(16 << 20)
    });
    let buffers = patterned(&client, 0..6, 3 * MIB)?;
    assert!(client.memory_usage().spilled_bytes >= 12 << 20);
    assert_intact(&client, &buffers);

    // A launch fails only if its own buffers do not fit together.
    let word = |index: usize| buffers[index].1.slice(..4).and_then(|bytes| bytes.cast());
    assert_fails(
        mix(&client, [&word(0)?, &word(1)?], &mut word(2)?),
        &["out of memory"],
    );
    let mut out = client.empty(1)?;
    mix(&client, [&word(0)?, &word(1)?], &mut out)?;
    let [x, y] = client.read_many([&word(0)?, &word(1)?])?;
    assert_eq!(client.read(&out)?, [super::kernels::mixed(x[0], y[0])]);

    assert_fails(
        patterned(&client, 6..9, 3 * MIB),
        &["out of memory", "16.0 MiB"],
    );
    assert_intact(&client, &buffers);
    assert!(client.memory_usage().peak_reserved_bytes <= 8 << 20);
    Ok(())
}

fn a_budget_that_is_not_whole_pages_is_named_as_the_cause(client: &Client) {
    let client = with_budget(client, 4 * MIB + 1000);
    assert_fails(client.empty::<u8>(4 * MIB + 999), &["whole pages"]);
    let too_large = client.empty::<u8>(5 * MIB).unwrap_err().to_string();
    assert!(!too_large.contains("whole pages"), "{too_large}");
}

fn separate_placement_gives_each_buffer_a_page(client: &Client) -> Result<()> {
    let client = reopen(client, |settings| {
        settings.with_placement(Placement::Separate)
    });
    let mut buffers = patterned(&client, 0..5, 1001)?;
    assert_eq!(client.memory_usage().pages, 5);
    buffers.truncate(2);
    assert_intact(&client, &buffers);
    assert_eq!(client.memory_usage().pages, 2);
    Ok(())
}

fn a_trace_records_each_allocation_and_free(client: &Client) -> Result<()> {
    let file = scratch_path();
    let events = |file: &std::path::Path| -> Vec<String> {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(str::to_owned)
            .collect()
    };
    let client = reopen(client, |settings| settings.with_memory_trace(&file));
    let (first, _second) = (client.empty::<u32>(10)?, client.empty::<u8>(7)?);
    drop(first);

    // Another device with the same settings gets a file of its own.
    let third = reopen(&client, |settings| settings).empty::<u8>(9)?;
    assert_eq!(events(&file), ["a 0 40", "a 1 7", "f 0"]);
    assert_eq!(events(&file.with_added_extension("2")), ["a 0 9"]);

    // One that opens after another has closed goes on with its trace.
    drop(third);
    reopen(&client, |settings| settings).empty::<u8>(5)?;
    let both = events(&file.with_added_extension("2"));
    assert_eq!(both, ["a 0 9", "f 0", "a 0 5", "f 0"]);

    let beneath_a_file = client
        .settings()
        .clone()
        .with_memory_trace(file.join("trace"));
    assert_fails(
        Client::open_with(&beneath_a_file),
        &["GRIDLANE_MEMORY_TRACE"],
    );
    Ok(())
}

/// None of the buffers is written, so this takes no memory. The refusals would reach other tests,
/// so it has a process of its own.
#[cfg(target_os = "linux")]
#[test]
fn with_no_budget_the_cpu_grants_no_more_than_is_available() -> Result<()> {
    use gridlane_conformance::process::{is_child, run_child};
    if !is_child() {
        run_child(&[]);
        return Ok(());
    }
    let available = || {
        let info = std::fs::read_to_string("/proc/meminfo").unwrap();
        let line = info.lines().find(|it| it.starts_with("MemAvailable:"));
        let kib = line.unwrap().split_whitespace().nth(1).unwrap();
        kib.parse::<usize>().unwrap() << 10
    };
    let servers = [(); 2].map(|()| gridlane_conformance::open("cpu"));
    let capacity = servers[0].properties().memory_bytes as usize;
    let (piece, before) = (capacity / 64, available());
    let mut buffers = Vec::new();
    let refusal = loop {
        match servers[buffers.len() % 2].empty::<u8>(piece) {
            Ok(buffer) => buffers.push(buffer),
            Err(refusal) => break refusal,
        }
    };
    assert!(matches!(refusal, Error::OutOfMemory { .. }), "{refusal}");
    assert!(buffers.len() * piece < before.max(available()));

    // A budget is the user's word, but a read's copy must fit all the same.
    let budgeted = with_budget(&servers[0], capacity);
    let large = budgeted.empty::<u8>((capacity / 8).min(3 << 30))?;
    let copy = budgeted.read(&large).map(drop);
    assert!(matches!(copy, Err(Error::OutOfHostMemory { .. })));
    assert_eq!(budgeted.read(&large.slice(..MIB)?)?.len(), MIB);

    let most = buffers.len() * piece;
    drop((large, budgeted, buffers));
    servers[0].memory_cleanup()?;
    servers[1].empty::<u8>(most * 3 / 4).map(drop)
}
