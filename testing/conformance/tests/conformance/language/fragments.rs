//! Fragments give plain Rust's results, however they are laid out, moved and kept.

use std::fmt::Debug;

use gridlane::matrix::{Left, Right, Sums};
use gridlane::prelude::*;
use gridlane::{FaultKind, Result};
use gridlane_conformance::on_every_device;

use super::{assert_mentions, fault_of, text_at};

on_every_device!(
    products_match_plain_rust,
    tf32_rounds_its_factors_only_on_request,
    each_element_is_visited_once_with_its_place,
    fragments_are_values,
    a_tile_must_lie_within_its_slice,
    a_unit_that_faults_takes_no_part_in_a_product,
    what_a_plane_cannot_do_as_one_is_refused,
);

const PLANES: usize = 2;

fn planes(client: &Client, count: usize) -> Grid {
    Grid::new(1, count * client.properties().plane_dim as usize)
}

/// Small whole numbers, whose sums are exact in any order. Bytes have their whole range.
fn numbers<T: Numeric>(len: usize, seed: u64) -> Vec<T> {
    let (mut random, most) = (
        fastrand::Rng::with_seed(seed),
        if size_of::<T>() == 1 { 128 } else { 9 },
    );
    (0..len)
        .map(|_| T::from_i32(random.i32(-most..most)))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
struct Way {
    /// For the left factor, the right one and the sums.
    by_columns: [bool; 3],
    /// Past the end of each line. With 16, rows are aligned for every type.
    padding: usize,
    is_staged: bool,
}

#[device]
impl Way {
    fn stride(self, which: usize, rows: usize, columns: usize) -> usize {
        let len = if self.by_columns[which] {
            rows
        } else {
            columns
        };
        len.next_multiple_of(16) + self.padding
    }
}

/// Room for one plane's matrix.
const ROOM: usize = 1008;

#[device]
fn add_product<T: Numeric, S: Numeric, const M: usize, const N: usize, const K: usize>(
    a: &[T],
    b: &[T],
    c: &mut [S],
    way: Way,
) {
    let (of_a, of_b, of_c) = (
        way.stride(0, M, K),
        way.stride(1, K, N),
        way.stride(2, M, N),
    );
    let left = match way.by_columns[0] {
        true => Left::<T, M, K>::load_columns(a, of_a),
        false => Left::load(a, of_a),
    };
    let right = match way.by_columns[1] {
        true => Right::<T, K, N>::load_columns(b, of_b),
        false => Right::load(b, of_b),
    };
    if way.by_columns[2] {
        let mut sums = Sums::load_columns(c, of_c);
        sums.multiply_add(&left, &right);
        sums.store_columns(c, of_c);
    } else {
        let mut sums = Sums::load(c, of_c);
        sums.multiply_add(&left, &right);
        sums.store(c, of_c);
    }
}

#[kernel]
fn products<T: Numeric, S: Numeric, const M: usize, const N: usize, const K: usize>(
    a: &[T],
    b: &[T],
    c: &mut [S],
    #[comptime] way: Way,
) {
    let own = PLANE_POS * ROOM;
    if way.is_staged {
        let (mut left, mut right) = (Shared::<T>::new(ROOM), Shared::<T>::new(ROOM));
        let mut sums = Shared::<S>::new(PLANES * ROOM);
        for at in (UNIT_POS..PLANES * ROOM).step_by(CUBE_DIM) {
            if at < ROOM {
                (left[at], right[at]) = (a[at], b[at]);
            }
            sums[at] = c[at];
        }
        sync_cube();
        add_product::<T, S, M, N, K>(&left, &right, &mut sums[own..], way);
        sync_cube();
        for at in (UNIT_POS..PLANES * ROOM).step_by(CUBE_DIM) {
            c[at] = sums[at];
        }
    } else {
        add_product::<T, S, M, N, K>(a, b, &mut c[own..], way);
    }
}

fn check_product<T, S, const M: usize, const N: usize, const K: usize>(
    client: &Client,
    (by_columns, padding, is_staged): ([u8; 3], usize, bool),
) -> Result<()>
where
    T: Numeric + Element,
    S: Numeric + Element + Debug,
{
    let way = Way {
        by_columns: by_columns.map(|it| it == 1),
        padding,
        is_staged,
    };
    let (a, b, before) = (
        numbers::<T>(ROOM, 1),
        numbers::<T>(ROOM, 2),
        numbers::<S>(PLANES * ROOM, 3),
    );
    let at = |which: usize, [rows, columns]: [usize; 2], row: usize, column: usize| match way
        .by_columns[which]
    {
        true => column * way.stride(which, rows, columns) + row,
        false => row * way.stride(which, rows, columns) + column,
    };
    let mut wanted = before.clone();
    for sums in wanted.chunks_mut(ROOM) {
        for (row, column, step) in (0..M * N * K).map(|nth| (nth / (N * K), nth / K % N, nth % K)) {
            let (left, right) = (a[at(0, [M, K], row, step)], b[at(1, [K, N], step, column)]);
            sums[at(2, [M, N], row, column)] += left.cast::<S>() * right.cast::<S>();
        }
    }
    let mut on_the_host = before.clone();
    add_product::<T, S, M, N, K>(&a, &b, &mut on_the_host, way);
    assert_eq!(on_the_host[..ROOM], wanted[..ROOM], "{way:?}");

    let (a, b, mut c) = (client.create(a)?, client.create(b)?, client.create(before)?);
    products::launch::<T, S, M, N, K>(client, planes(client, PLANES), &a, &b, &mut c, way)?;
    assert_eq!(
        client.read(&c)?,
        wanted,
        "{way:?}, {M} x {N} x {K} of {}",
        std::any::type_name::<T>()
    );
    Ok(())
}

fn products_match_plain_rust(client: &Client) -> Result<()> {
    check_product::<f16, f32, 16, 16, 16>(client, ([0, 0, 0], 16, true))?;
    check_product::<f16, f32, 32, 16, 16>(client, ([1, 1, 1], 0, true))?;
    check_product::<f16, f32, 24, 8, 24>(client, ([0, 1, 0], 0, true))?;
    check_product::<f16, f32, 16, 16, 16>(client, ([0, 1, 1], 3, true))?;
    check_product::<f16, f32, 8, 24, 8>(client, ([1, 0, 0], 1, false))?;
    check_product::<bf16, f32, 24, 16, 16>(client, ([1, 0, 0], 0, true))?;
    check_product::<i8, i32, 24, 8, 32>(client, ([0, 1, 0], 0, true))?;
    check_product::<i8, i32, 16, 16, 16>(client, ([1, 0, 1], 16, true))?;
    check_product::<f32, f32, 16, 8, 8>(client, ([0, 1, 0], 0, true))
}

#[kernel]
fn both_precisions(a: &[f32], out: &mut [f32]) {
    let identity =
        Right::<f32, 8, 8>::splat(0.0).map(|_, row, column| if row == column { 1.0 } else { 0.0 });
    let (left, mut sums) = (Left::<f32, 16, 8>::load(a, 8), [Sums::splat(0.0); 2]);
    sums[0].multiply_add_tf32(&left, &identity);
    sums[1].multiply_add(&left, &identity);
    sums[0].store(out, 8);
    sums[1].store(&mut out[128..], 8);
}

fn tf32_rounds_its_factors_only_on_request(client: &Client) -> Result<()> {
    // Quarters of the last bit that is kept, so that some are ties.
    let a = Vec::from_iter(
        (0..128).map(|nth| [1.0, -1.0][nth % 2] * (1.0 + (nth / 2) as f32 / 4096.0)),
    );
    let rounded = a.iter().map(|x| (x * 1024.0).round() / 1024.0);
    let (wanted, mut out) = (Vec::from_iter(rounded.chain(a.clone())), client.empty(256)?);
    both_precisions::launch(client, planes(client, 1), &client.create(a)?, &mut out)?;
    assert_eq!(client.read(&out)?, wanted);
    Ok(())
}

#[kernel]
fn places(a: &[f16], bytes: &[i8], out: &mut [f32], visits: &[Atomic<u32>]) {
    let left = Left::<f16, 16, 16>::load(a, 16).map(|x, row, _| x + f16::from_i32(row as i32));
    let right = Right::<f16, 16, 8>::splat(f16::ONE)
        .map(|x, row, column| if row == 2 * column + 1 { x } else { f16::ZERO });
    let mut sums = Sums::splat(0.5f32);
    sums.multiply_add(&left, &right);
    sums = sums.map(|sum, row, column| sum * 2.0 + (100 * row + 1000 * column) as f32);
    sums.multiply_add(&left, &right);
    sums.for_each(|sum, row, column| {
        out[row * 8 + column] = sum;
        visits[row * 8 + column].fetch_add(1);
    });
    if bytes.len() > 1 {
        left.for_each(|x, row, column| out[128 + row * 16 + column] = x.cast::<f32>());
    }
}

#[kernel]
fn turn_bytes(bytes: &[i8], out: &mut [i8]) {
    let right =
        Right::<i8, 16, 8>::load(bytes, 8).map(|x, row, column| x ^ (row * 8 + column) as i8);
    right.store_columns(out, 16);
}

fn each_element_is_visited_once_with_its_place(client: &Client) -> Result<()> {
    let (a, bytes) = (numbers::<f16>(256, 4), numbers::<i8>(128, 5));
    let left = |row: usize, column: usize| a[row * 16 + column].to_f32() + row as f32;
    let sum = |nth: usize| {
        3.0 * left(nth / 8, nth % 8 * 2 + 1) + (1 + nth / 8 * 100 + nth % 8 * 1000) as f32
    };
    let wanted = Vec::from_iter(
        (0..128)
            .map(sum)
            .chain((0..256).map(|nth| left(nth / 16, nth % 16))),
    );
    let (mut out, mut visits, on_device) = (
        client.empty(384)?,
        client.zeros(128)?,
        client.create(&bytes)?,
    );
    places::launch(
        client,
        planes(client, 1),
        &client.create(&a)?,
        &on_device,
        &mut out,
        &mut visits,
    )?;
    assert_eq!(
        (client.read(&out)?, client.read(&visits)?),
        (wanted, vec![1; 128])
    );

    let mut turned = client.empty(128)?;
    turn_bytes::launch(client, planes(client, 1), &on_device, &mut turned)?;
    let wanted = (0..128)
        .map(|nth| nth % 16 * 8 + nth / 16)
        .map(|at| bytes[at] ^ at as i8);
    assert_eq!(client.read(&turned)?, Vec::from_iter(wanted));
    Ok(())
}

#[derive(Clone, Copy, DeviceType)]
struct Pair {
    older: Sums<f32, 8, 8>,
    newer: Sums<f32, 8, 8>,
}

#[device]
fn juggle(ones: &[f16], rounds: usize, plane: usize, out: &mut [f32]) {
    let (left, right) = (
        Left::<f16, 8, 8>::load(ones, 8),
        Right::<f16, 8, 8>::load(ones, 8),
    );
    let mut pair = Pair {
        older: Sums::splat(0.0),
        newer: Sums::splat(1.0),
    };
    let (first, mut several, mut last) = (pair, [Sums::<f32, 8, 8>::splat(0.0); 3], None);
    for round in 0..rounds + plane {
        let mut next = pair.newer;
        next.multiply_add(&left, &right);
        (pair.older, pair.newer) = (pair.newer, next);
        several[round % 3].multiply_add(&left, &right);
        if round == 4 {
            last = Some(next);
        }
    }
    std::mem::swap(&mut pair.older, &mut several[plane]);
    let chosen = if plane == 0 {
        &pair.newer
    } else {
        &first.newer
    };
    let all = [
        pair.older,
        *chosen,
        several[0],
        several[1],
        last.unwrap_or(first.older),
    ];
    for (nth, sums) in all.iter().enumerate() {
        sums.store(&mut out[nth * 64..], 8);
    }
}

#[kernel]
fn juggles(ones: &[f16], rounds: usize, out: &mut [f32]) {
    juggle(ones, rounds, PLANE_POS, &mut out[PLANE_POS * 320..]);
}

fn fragments_are_values(client: &Client) -> Result<()> {
    let (ones, mut out) = ([f16::ONE; 64], client.empty(640)?);
    juggles::launch(
        client,
        planes(client, 2),
        &client.create(&ones)?,
        4,
        &mut out,
    )?;
    let wanted = [16.0, 33.0, 25.0, 8.0, 0.0, 16.0, 1.0, 16.0, 33.0, 41.0].map(|it| [it; 64]);
    assert_eq!(client.read(&out)?, wanted.as_flattened());
    let mut on_the_host = [0.0; 320];
    juggle(&ones, 4, 1, &mut on_the_host);
    assert_eq!(on_the_host, wanted[5..].as_flattened());
    Ok(())
}

#[kernel]
fn copy_tile(x: &[f32], from: usize, out: &mut [f32], to: usize) {
    let sums = Sums::<f32, 16, 8>::load(x, from);
    sums.store_columns(out, to);
}

fn a_tile_must_lie_within_its_slice(client: &Client) -> Result<()> {
    let x = client.create(numbers::<f32>(15 * 10 + 8, 6))?;
    let run = |from: usize, len: usize, to: usize| {
        let mut out = client.zeros(len)?;
        copy_tile::launch(client, planes(client, 1), &x, from, &mut out, to)?;
        client.read(&out)
    };
    assert_eq!(run(10, 128, 16)?[127], client.read(&x)?[157]);
    assert_eq!(run(0, 128, 16)?[..16], [client.read(&x)?[0]; 16]);
    let fault = fault_of(run(11, 128, 16));
    assert_eq!(
        (fault.details, fault.indexed.as_deref()),
        ([172, 158], Some("x"))
    );
    assert_eq!(
        text_at(fault.location),
        "let sums = Sums::<f32, 16, 8>::load(x, from);"
    );
    // The end of this tile would wrap to 22.
    assert_eq!(
        fault_of(run(usize::MAX / 15 + 1, 128, 16)).kind,
        FaultKind::IndexOutOfRange
    );
    assert_eq!(fault_of(run(10, 127, 16)).details, [127, 127]);
    assert_mentions(
        &fault_of(run(10, 128, 15)),
        &["stride that is less than the length"],
    );
    Ok(())
}

#[kernel]
fn after_a_fault(x: &[f16], order: &[u32], rounds: usize, out: &mut [f32]) {
    let (mut tile, mut sums, mut seen) =
        (Shared::<f16>::new(256), Sums::<f32, 16, 16>::splat(0.0), 0);
    for at in (UNIT_POS..256).step_by(CUBE_DIM) {
        tile[at] = x[at];
    }
    sync_cube();
    for round in 0..rounds {
        sums.multiply_add(
            &Left::<f16, 16, 16>::load(&tile, 16),
            &Right::load(&tile, 16),
        );
        seen += order[order[UNIT_POS] as usize * round];
    }
    sums.map(|sum, _, _| sum + seen as f32).store(out, 16);
}

fn a_unit_that_faults_takes_no_part_in_a_product(client: &Client) -> Result<()> {
    let (x, mut order) = (
        client.create(&[f16::ONE; 256])?,
        vec![0; client.properties().plane_dim as usize],
    );
    let run = |order: &[u32]| {
        let mut out = client.empty(256)?;
        after_a_fault::launch(
            client,
            planes(client, 1),
            &x,
            &client.create(order)?,
            3,
            &mut out,
        )?;
        client.read(&out)
    };
    assert_eq!(run(&order)?, [48.0; 256]);
    *order.last_mut().unwrap() = 1000;
    assert_eq!(fault_of(run(&order)).details, [1000, order.len() as u64]);
    Ok(())
}

#[kernel]
fn mistaken(x: &[f32], out: &mut [f32], #[comptime] mistake: u32) {
    let mut sums = Sums::<f32, 8, 8>::splat(0.0);
    match mistake {
        0 if UNIT_POS < 4 => sums = Sums::load(x, 8),
        1 => sums = Sums::load(&x[UNIT_POS / 32 * 64..], 8),
        2 => sums = Sums::splat(x[UNIT_POS]),
        3 => sums = Sums::load(&[x[0]; 64], 8),
        4 => Sums::<f32, 12, 8>::splat(0.0).store(out, 8),
        5 => drop(Sums::<f16, 8, 8>::splat(f16::ZERO)),
        6 => sums.multiply_add(&Left::<i8, 8, 16>::splat(1), &Right::splat(1)),
        7 => drop(Shared::<Sums<f32, 8, 8>>::new(1)),
        8 => sums = Sums::load(&x[plane_broadcast(UNIT_POS / 32, 0) * 64..], 8),
        _ => {}
    }
    sums.store(out, 8);
}

fn what_a_plane_cannot_do_as_one_is_refused(client: &Client) -> Result<()> {
    let (x, out) = (client.zeros(64)?, client.empty(64)?);
    let run = |grid, mistake| mistaken::launch(client, grid, &x, &mut out.clone(), mistake);
    let causes = [
        "the condition at",
        "its slice, stride or value may differ between the plane's units; compute that from `PLANE_POS`",
        "its slice, stride or value",
        "one unit's own",
        "multiples of 8",
        "sums are kept in `f32` or `i32`",
        "products of `i8` cannot be added to `f32`",
        "cannot hold references or fragments",
    ];
    for (mistake, cause) in (0..).zip(causes) {
        assert_mentions(
            &run(Grid::new(1, 64), mistake).unwrap_err(),
            &[cause, "fragments.rs"],
        );
    }
    let plane_dim = client.properties().plane_dim as usize;
    if plane_dim > 1 {
        assert_mentions(
            &run(Grid::new(1, plane_dim + 1), 8).unwrap_err(),
            &["whole planes"],
        );
    }
    run(planes(client, 1), 8)?;
    assert_eq!(client.read(&out)?, [0.0; 64]);
    Ok(())
}

#[cfg(any(feature = "cuda-double", feature = "wgpu"))]
fn all_of_them(client: &Client) -> Result<()> {
    products_match_plain_rust(client)?;
    tf32_rounds_its_factors_only_on_request(client)?;
    super::copies::a_pipeline_of_copies_sees_every_tile(client)
}

#[test]
fn planes_of_other_widths_agree_on_the_cpu() -> Result<()> {
    let cpu = gridlane_conformance::open("cpu");
    [4, 64].into_iter().try_for_each(|lanes| {
        let client = gridlane_conformance::reopen(&cpu, |it| it.with_plane_dim(lanes));
        check_product::<f16, f32, 24, 8, 24>(&client, ([0, 1, 0], 0, true))?;
        each_element_is_visited_once_with_its_place(&client)
    })
}

/// Each generation has other instructions.
#[cfg(feature = "cuda-double")]
#[test]
fn cuda_before_ampere_agrees() -> Result<()> {
    use gridlane_cuda_double::Double;
    let first = gridlane_conformance::open("cuda");
    [(Double::sm_75(), 2), (Double::SM_70, 0)]
        .into_iter()
        .try_for_each(|(gpu, shapes)| {
            let client = gridlane_conformance::reopen(&first, |it| {
                it.with_device(format!("cuda:{}", gpu.index()))
            });
            assert_eq!(client.properties().matrix_shapes.len(), shapes);
            all_of_them(&client)
        })
}

#[cfg(feature = "wgpu")]
#[test]
#[ignore = "needs cooperative matrices; `scripts/test` runs it on a lavapipe that has them"]
fn wgpu_multiplies_on_cooperative_matrices() -> Result<()> {
    let folder = crate::runtime::scratch_path();
    let client = gridlane_conformance::reopen(&gridlane_conformance::open("wgpu"), |it| {
        it.with_dump(&folder)
    });
    assert_ne!(client.properties().matrix_shapes, []);
    all_of_them(&client)?;
    let shaders = std::fs::read_dir(&folder)
        .unwrap()
        .map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap());
    assert!(
        shaders
            .filter(|text| text.contains("coopMultiplyAdd"))
            .count()
            >= 3
    );
    Ok(())
}
