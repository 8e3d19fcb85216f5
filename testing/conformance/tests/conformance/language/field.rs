//! Small programs that runtimes of this kind have been known to get wrong.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

on_every_device!(
    the_right_side_of_or_and_and_runs_only_if_needed,
    a_flag_from_a_buffer_picks_a_value,
    a_helper_changes_only_its_own_parameter,
    a_product_of_literals_can_be_halved_at_run_time,
    an_unrolled_search_leaves_early,
    an_early_return_leaves_only_the_helper,
    a_loop_counter_can_be_declared_again,
    continue_skips_the_rest_of_a_round,
    infinities_and_nan_are_good_constants,
    doubles_are_cast_towards_zero,
    a_right_shift_follows_the_sign_of_its_type,
    narrowing_drops_the_high_bits,
    tanh_saturates,
    square_roots_of_squares_are_exact,
    deep_and_long_kernels_run_from_a_small_stack,
    long_loops_run_to_their_end,
);

#[kernel]
fn short_circuit(counts: &[Atomic<u32>], out: &mut [u32]) {
    let or = UNIT_POS < 3 || counts[0].fetch_add(1) < 100;
    let and = UNIT_POS < 3 && counts[1].fetch_add(1) < 100;
    out[UNIT_POS] = or as u32 + and as u32;
}

fn the_right_side_of_or_and_and_runs_only_if_needed(client: &Client) -> Result<()> {
    let (mut counts, mut out) = (client.zeros(2)?, client.empty(8)?);
    short_circuit::launch(client, Grid::new(1, 8), &mut counts, &mut out)?;
    assert_eq!(client.read(&counts)?, [5, 3]);
    assert_eq!(client.read(&out)?, [2, 2, 2, 1, 1, 1, 1, 1]);
    Ok(())
}

/// Launches a kernel of one buffer, and reads that back.
macro_rules! run {
    ($kernel:ident, $client:expr, $units:expr, $data:expr) => {{
        let mut data = $client.create(&$data)?;
        $kernel::launch($client, Grid::new(1, $units), &mut data)?;
        $client.read(&data)?
    }};
}

#[kernel]
fn pick(data: &mut [u32]) {
    let flag = data[UNIT_POS] != 0;
    data[UNIT_POS] = if flag { 7 } else { 9 };
}

fn a_flag_from_a_buffer_picks_a_value(client: &Client) -> Result<()> {
    assert_eq!(run!(pick, client, 2, [1, 0]), [7, 9]);
    Ok(())
}

#[device]
fn add_three(mut x: u32) -> u32 {
    x += 3;
    x
}

#[kernel]
fn by_value(data: &mut [u32]) {
    let x = data[0];
    data[0] = add_three(x);
    data[1] = x;
}

fn a_helper_changes_only_its_own_parameter(client: &Client) -> Result<()> {
    assert_eq!(run!(by_value, client, 1, [10, 0]), [13, 10]);
    Ok(())
}

#[kernel]
fn halvings(data: &mut [u32]) {
    let mut size = 8 * 8;
    while size > 0 {
        size /= 2;
        data[0] += 1;
    }
}

fn a_product_of_literals_can_be_halved_at_run_time(client: &Client) -> Result<()> {
    assert_eq!(run!(halvings, client, 1, [0]), [7]);
    Ok(())
}

#[kernel]
fn first_non_zero(data: &mut [u32]) {
    let mut found = 99;
    #[unroll]
    for i in 0..4 {
        if data[i] != 0 {
            found = i as u32;
            break;
        }
    }
    data[0] = found;
}

fn an_unrolled_search_leaves_early(client: &Client) -> Result<()> {
    assert_eq!(run!(first_non_zero, client, 1, [0, 0, 5, 6])[0], 2);
    Ok(())
}

#[device]
fn mark_if_even(cell: &mut u32) {
    if UNIT_POS % 2 == 1 {
        return;
    }
    *cell += 1;
}

#[kernel]
fn mark_after_helper(data: &mut [u32]) {
    mark_if_even(&mut data[UNIT_POS]);
    data[UNIT_POS] += 10;
}

fn an_early_return_leaves_only_the_helper(client: &Client) -> Result<()> {
    assert_eq!(run!(mark_after_helper, client, 4, [0; 4]), [11, 10, 11, 10]);
    Ok(())
}

#[kernel]
fn same_name(data: &mut [u32]) {
    let mut sum = 0;
    for i in 0..4 {
        sum += i;
    }
    let mut i = 0;
    while i < 2 {
        sum += 100;
        i += 1;
    }
    data[0] = sum;
}

fn a_loop_counter_can_be_declared_again(client: &Client) -> Result<()> {
    assert_eq!(run!(same_name, client, 1, [0]), [206]);
    Ok(())
}

#[kernel]
fn skip_odd(data: &mut [u32]) {
    for i in 0..data.len() {
        data[i] = 1;
        if i % 2 == 1 {
            continue;
        }
        data[i] = 2;
    }
}

fn continue_skips_the_rest_of_a_round(client: &Client) -> Result<()> {
    assert_eq!(run!(skip_odd, client, 1, [9; 4]), [2, 1, 2, 1]);
    Ok(())
}

#[kernel]
fn specials(data: &mut [f32]) {
    let mut most = f32::NEG_INFINITY;
    for &item in data.iter() {
        most = most.max(item);
    }
    data[0] = f32::INFINITY;
    data[1] = f32::NEG_INFINITY;
    data[2] = f32::NAN;
    data[3] = most;
}

fn infinities_and_nan_are_good_constants(client: &Client) -> Result<()> {
    let out = run!(specials, client, 1, [-3e38, -5.0, -2.5, -7.0]);
    assert_eq!(
        [out[0], out[1], out[3]],
        [f32::INFINITY, f32::NEG_INFINITY, -2.5]
    );
    assert!(out[2].is_nan());
    Ok(())
}

#[kernel]
fn truncate(x: &[f64], out: &mut [i64]) {
    out[UNIT_POS] = x[UNIT_POS] as i64;
}

fn doubles_are_cast_towards_zero(client: &Client) -> Result<()> {
    let (x, mut out) = (client.create(&[2.9, -2.9, 5e9])?, client.empty(3)?);
    truncate::launch(client, Grid::new(1, 3), &x, &mut out)?;
    assert_eq!(client.read(&out)?, [2, -2, 5_000_000_000]);
    Ok(())
}

#[kernel]
fn shift(data: &mut [i32]) {
    data[1] = (data[0] as u32 >> 3) as i32;
    data[0] >>= 3;
}

fn a_right_shift_follows_the_sign_of_its_type(client: &Client) -> Result<()> {
    assert_eq!(run!(shift, client, 1, [-64, 0]), [-8, 536_870_904]);
    Ok(())
}

#[kernel]
fn narrow(data: &mut [u32]) {
    data[0] = data[0] as u16 as u32;
    data[1] = data[1] as u8 as u32;
}

fn narrowing_drops_the_high_bits(client: &Client) -> Result<()> {
    assert_eq!(run!(narrow, client, 1, [70_000, 300]), [4464, 44]);
    Ok(())
}

#[kernel]
fn squash(data: &mut [f32]) {
    data[UNIT_POS] = data[UNIT_POS].tanh();
}

fn tanh_saturates(client: &Client) -> Result<()> {
    assert_eq!(
        run!(squash, client, 4, [44.0, 100.0, -100.0, 1e30]),
        [1.0, 1.0, -1.0, 1.0]
    );
    Ok(())
}

#[kernel]
fn root_of_square(data: &mut [u32]) {
    let k = data[ABSOLUTE_POS];
    data[ABSOLUTE_POS] = ((k * k) as f32).sqrt() as u32;
}

fn square_roots_of_squares_are_exact(client: &Client) -> Result<()> {
    let all = Vec::from_iter(1..=4096);
    let mut data = client.create(&all)?;
    root_of_square::launch(client, Grid::cover(4096), &mut data)?;
    // A root that is a little low is cut to the number below.
    let slack = u32::from(gridlane_conformance::has_loose_floats(client));
    for (root, k) in client.read(&data)?.into_iter().zip(all) {
        assert!((k - slack..=k).contains(&root), "{root} for {k}");
    }
    Ok(())
}

#[device]
fn nested(x: u32, #[comptime] depth: u32) -> u32 {
    let mut result = x;
    if depth > 0 && x % 128 >= 100 - depth {
        result = nested(x, depth - 1).wrapping_mul(3) ^ depth;
    }
    result
}

#[device]
fn in_sequence(mut x: u32) -> u32 {
    #[unroll]
    for step in 0..2000 {
        if x & 4 != 0 {
            x = x.wrapping_mul(5) ^ step;
        }
        x = x.rotate_left(1);
    }
    x
}

#[kernel]
fn branchy(data: &mut [u32], #[comptime] deep: bool) {
    let x = data[UNIT_POS];
    data[UNIT_POS] = if deep { nested(x, 100) } else { in_sequence(x) };
}

fn deep_and_long_kernels_run_from_a_small_stack(client: &Client) -> Result<()> {
    let run = || {
        let x = [0, 1, 50, 98, 99, 127, u32::MAX];
        for (deep, expected) in [
            (true, x.map(|x| nested(x, 100))),
            (false, x.map(in_sequence)),
        ] {
            let mut data = client.create(&x)?;
            branchy::launch(client, Grid::new(1, x.len()), &mut data, deep)?;
            assert_eq!(client.read(&data)?, expected);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(2 << 20);
        thread.spawn_scoped(scope, run).unwrap().join().unwrap()
    })
}

#[device]
fn rehash(mut hash: u32, outer: u32, inner: u32) -> u32 {
    for _ in 0..outer {
        for _ in 0..inner {
            hash = (hash ^ (hash >> 15))
                .wrapping_mul(0x2c1b_3c6d)
                .wrapping_add(1);
        }
    }
    hash
}

#[kernel]
fn long_loop(data: &mut [u32]) {
    data[0] = rehash(data[0], data[1], data[2]);
}

fn long_loops_run_to_their_end(client: &Client) -> Result<()> {
    for [outer, inner] in [[1, 100_000], [400, 400]] {
        let mut data = client.create(&[1, outer, inner])?;
        long_loop::launch(client, Grid::new(1, 1), &mut data)?;
        match client.read(&data) {
            // Some Vulkan drivers cut long loops short, which must be an error and no result.
            Err(error) if client.properties().id.starts_with("wgpu") => {
                super::assert_mentions(&error, &["loop"])
            }
            result => assert_eq!(result?[0], rehash(1, outer, inner)),
        }
    }
    Ok(())
}
