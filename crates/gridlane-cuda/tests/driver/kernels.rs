//! What is special to CUDA in our own kernels: their variants, and the hardware's limits.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_cuda_double::Double;

use crate::{add_to, assert_fails, open, settings};

/// How often this text is in each variant that has been dumped, in the order of their compiles.
fn counts(folder: &std::path::Path, text: &str) -> Vec<usize> {
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let mut sources =
        Vec::from_iter(files.filter(|it| it.extension().is_some_and(|it| it == "cu")));
    sources.sort_by_key(|path| path.with_extension("").into_os_string());
    let count = |path| std::fs::read_to_string(path).unwrap().matches(text).count();
    sources.into_iter().map(count).collect()
}

#[test]
fn checks_are_left_out_only_where_the_host_has_proved_them() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let client = Client::open_with(&settings(Double::sm_90()).with_dump(folder.path()))?;
    let (x, mut sum) = (client.create(&[1; 8])?, client.zeros(8)?);
    add_to(&client, &x, &mut sum)?;
    assert_eq!(client.read(&sum)?, [1; 8]);
    add_to(&client, &x.slice(..7)?, &mut sum)?;
    assert_fails(client.read(&sum), &["7"]);
    assert_eq!(counts(folder.path(), "gl::fault(launch"), [0, 1]);
    Ok(())
}

#[kernel]
fn insist(x: &[u32], limit: usize) {
    assert!(UNIT_POS < limit, "{UNIT_POS} holds {}", x[UNIT_POS]);
}

#[test]
fn an_assertion_that_shows_values_is_proved_like_any_other() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let gpu = Double::sm_90();
    let client = Client::open_with(&settings(gpu).with_dump(folder.path()))?;
    let x = client.create(&[5, 6, 7, 8])?;
    insist::launch(&client, Grid::new(1, 4), &x, 4)?;
    client.sync()?;
    insist::launch(&client, Grid::new(1, 4), &x, 3)?;
    assert_fails(client.sync(), &["3 holds 8", "unit 3 of cube 0"]);
    assert_eq!(counts(folder.path(), "gl::fault(launch"), [0, 1]);
    Ok(())
}

#[kernel]
fn gather(x: &[u32], out: &mut [u32], first: usize, step: usize, end: usize) {
    let mut i = first + UNIT_POS;
    while i < end {
        out[UNIT_POS] += x[i];
        i += step;
    }
}

#[test]
fn a_proof_is_exact_at_the_edge_and_sees_past_32_bits() -> Result<()> {
    let (_, client) = open();
    let x = client.create((1..=10).collect::<Vec<u32>>())?;
    let sums = |first, step, end| {
        let mut out = client.zeros(2)?;
        gather::launch(&client, Grid::new(1, 2), &x, &mut out, first, step, end)?;
        client.read(&out)
    };
    assert_eq!(sums(0, 2, 10)?, [25, 30]);
    assert_fails(sums(0, 2, 11), &["10"]);
    // In 32 bits, the first would come round to the start, and the second would lie inside.
    assert_eq!(sums(0, (1 << 32) + 2, 10)?, [1, 2]);
    assert_fails(sums(1 << 32, 1, (1 << 32) + 1), &["4294967296"]);
    Ok(())
}

#[kernel]
fn copy_fours(x: &[f32], y: &mut [f32]) {
    #[unroll]
    for k in 0..4 {
        y[ABSOLUTE_POS * 4 + k] = x[ABSOLUTE_POS * 4 + k];
    }
}

#[test]
fn neighbours_move_together_only_if_they_are_aligned() -> Result<()> {
    let (gpu, folder) = (Double::sm_90(), tempfile::tempdir().unwrap());
    let client = Client::open_with(&settings(gpu).with_dump(folder.path()))?;
    let numbers: Vec<f32> = (0..12u8).map(f32::from).collect();
    let (x, mut y) = (client.create(&numbers)?, client.empty(8)?);
    for first in [4, 1] {
        copy_fours::launch(&client, Grid::new(1, 2), &x.slice(first..)?, &mut y)?;
        assert_eq!(client.read(&y)?, numbers[first..][..8]);
    }
    // The second launch can still write four at a time.
    assert_eq!(counts(folder.path(), "gl::Pack<f32, 4>"), [2, 1]);
    Ok(())
}

#[kernel]
fn far_corner(out: &mut [u32], #[comptime] words: usize) {
    let mut tile = Shared::<u32>::new(words);
    tile[words - 1 - UNIT_POS] = UNIT_POS as u32;
    sync_cube();
    out[UNIT_POS] = tile[words - 2 + UNIT_POS];
}

#[test]
fn a_cube_may_have_all_the_shared_memory_of_its_gpu() -> Result<()> {
    for (gpu, kib) in [(Double::sm_75(), 63), (Double::sm_90(), 226)] {
        let client = Client::open_with(&settings(gpu))?;
        let words = client.properties().max_shared_bytes as usize / 4;
        assert_eq!(words / 256, kib);
        let mut out = client.empty(2)?;
        far_corner::launch(&client, Grid::new(1, 2), &mut out, words)?;
        assert_eq!(client.read(&out)?, [1, 0]);
        let refused = far_corner::launch(&client, Grid::new(1, 2), &mut out, words + 1);
        assert_fails(refused, &["shared memory"]);
    }
    Ok(())
}

#[kernel]
fn place(out: &mut [u32]) {
    let at = CUBE_POS * CUBE_DIM + UNIT_POS;
    out[at] += (CUBE_POS_Y + CUBE_POS_Z + UNIT_POS_Z + CUBE_COUNT) as u32;
}

#[test]
fn grids_and_cubes_may_be_taller_than_cuda_allows() -> Result<()> {
    let (_, client) = open();
    let tall = 65_537;
    for (cubes, units, len, count) in [
        ((1, tall, 1), (1, 1, 1), tall, tall),
        ((1, 1, tall), (1, 1, 1), tall, tall),
        ((1, 1, 1), (1, 1, 100), 100, 1),
    ] {
        let mut out = client.zeros(len)?;
        place::launch(&client, Grid::new(cubes, units), &mut out)?;
        let wanted = (count as u32..).take(len);
        assert!(client.read(&out)?.into_iter().eq(wanted), "{cubes:?}");
    }
    Ok(())
}

#[kernel]
fn wait_for_a_fault(flag: &[Atomic<u32>], x: &[u32]) {
    if UNIT_POS == 0 {
        flag[0].store(x[1]);
    }
    while flag[0].load() == 0 {}
}

#[test]
fn a_loop_that_waits_for_a_faulted_unit_ends() -> Result<()> {
    let (_, client) = open();
    let (mut flag, x) = (client.zeros(1)?, client.create(&[1])?);
    wait_for_a_fault::launch(&client, Grid::new(1, 40), &mut flag, &x)?;
    assert_fails(client.read(&flag), &["`wait_for_a_fault`"]);
    Ok(())
}

#[kernel]
fn lanes(out: &mut [u32]) {
    let unit = UNIT_POS as u32;
    let mut total = plane_sum(unit) + plane_max(unit);
    if unit % 3 == 1 {
        total += plane_sum(unit) + plane_min(unit);
    }
    out[UNIT_POS] = total + bf16::from_f32(unit as f32 * 77.7).to_f32() as u32;
}

#[test]
fn old_gpus_do_without_the_newer_instructions() -> Result<()> {
    let interpreter = gridlane::Settings::default().with_device("interpreter");
    let all = [
        interpreter.with_plane_dim(32),
        settings(Double::sm_75()),
        settings(Double::sm_90()),
    ];
    let [wanted, old, new] = all.map(|settings| {
        let client = Client::open_with(&settings)?;
        let mut out = client.empty(45)?;
        lanes::launch(&client, Grid::new(1, 45), &mut out)?;
        client.read(&out)
    });
    let wanted = wanted?;
    assert_eq!([old?, new?], [wanted.clone(), wanted]);
    Ok(())
}

#[test]
fn cubins_are_cached_for_each_architecture() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let compiled = |gpu| -> Result<u64> {
        let client = Client::open_with(&settings(gpu).with_cache(folder.path()))?;
        let (x, mut sum) = (client.create(&[1; 4])?, client.zeros(4)?);
        add_to(&client, &x, &mut sum)?;
        assert_eq!(client.read(&sum)?, [1; 4]);
        Ok(client.cache_stats().kernels_compiled)
    };
    let (new, old) = (Double::sm_90(), Double::sm_75());
    assert_eq!([compiled(new)?, compiled(new)?], [1, 0]);
    assert_eq!([compiled(old)?, compiled(old)?], [1, 0]);
    // The first module is the one with which opening tries NVRTC out.
    new.fail("cuModuleLoadData", 1, gridlane_cuda_double::INVALID_IMAGE);
    assert_eq!([compiled(new)?, compiled(new)?], [1, 0]);
    Ok(())
}
