//! Matrix products, by every method.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Layout::{Dense, Gapped, Turned};
use super::{Host, LAYOUTS, Layout, assert_refused, coordinates};
use crate::matmul::{Job, Method, Tiling, plain, product_shape};
use crate::{self as ops, Number};

on_every_device!(
    types_mix_and_closures_follow,
    every_method_multiplies,
    tiles_are_read_in_any_layout,
    fragments_multiply,
    halves_are_rounded_once,
    batches_broadcast,
    misfits_are_refused
);

pub(super) fn product<T: Number>(a: &Host<T>, b: &Host<T>) -> Result<Host<T>> {
    let shape = product_shape(&a.shape, &b.shape)?;
    let (rank, depth) = (shape.len(), a.shape[a.shape.len() - 1]);
    let element = |index: Vec<usize>| {
        let (mut left, mut right) = (index.clone(), index);
        let term = |at| {
            (left[rank - 1], right[rank - 2]) = (at, at);
            a.at(&left).to_f64() * b.at(&right).to_f64()
        };
        T::from_f64((0..depth).map(term).sum())
    };
    Ok(Host::new(
        &shape,
        coordinates(&shape).map(element).collect::<Vec<T>>(),
    ))
}

pub(super) fn multiply_by<T: Number, O: Number>(
    client: &Client,
    method: Method,
    (a, b): (&TensorBuffer<T>, &TensorBuffer<T>),
    out: &TensorBuffer<O>,
) -> Result<()> {
    Job::each(a, b, out, &plain::<O::Wide, O>(), &mut |job, b| {
        method.run(client, job, b)
    })
}

/// The batch, `m`, `k` and `n`, and the layouts of both sides and the result.
type Case = ([usize; 4], [Layout; 3]);

fn check_methods<T: Number>(client: &Client, case: Case, methods: &[Method]) -> Result<()> {
    let ([batch, m, k, n], layouts) = case;
    let (a, b) = (
        Host::<T>::random(&[batch, m, k], 9, 1),
        Host::random(&[batch, k, n], 9, 2),
    );
    let wanted = product(&a, &b)?;
    let (a, b) = (a.upload(client, layouts[0])?, b.upload(client, layouts[1])?);
    for &method in methods {
        let out = Host::<T>::random(&wanted.shape, 9, 3).upload(client, layouts[2])?;
        multiply_by(client, method, (&a, &b), &out)?;
        wanted.check(client, &out, (case, method))?;
    }
    Ok(())
}

pub(super) const METHODS: [Method; 5] = [
    Method::Dots,
    Method::Columns,
    Method::Rows,
    Method::Vectors,
    Method::Tiles(2),
];

fn every_method_multiplies(client: &Client) -> Result<()> {
    let cases = [
        ([1, 1, 1, 1], [Dense; 3]),
        ([2, 3, 0, 5], [Dense; 3]),
        ([1, 2, 67, 9], [Dense, Turned, Dense]),
        ([3, 7, 5, 19], [Gapped, Turned, Gapped]),
        ([1, 21, 9, 2], [Turned, Gapped, Turned]),
    ];
    for case in cases {
        check_methods::<f32>(client, case, &[&METHODS[..], &[Method::Blocks]].concat())?;
    }
    check_methods::<f32>(client, ([1, 67, 17, 70], [Dense; 3]), &[Method::Rows])?;
    for case in [
        ([1, 2, 1400, 5], [Dense, Turned, Dense]),
        ([2, 1, 600, 12], [Dense; 3]),
    ] {
        check_methods::<f32>(client, case, &[Method::Vectors])?;
    }
    // Deep enough for pieces, and for two slabs whose panels are in more than one group.
    check_methods::<f32>(
        client,
        ([1, 1, 32_801, 3], [Dense, Turned, Dense]),
        &METHODS[..1],
    )?;
    check_methods::<f32>(client, ([2, 1, 521, 131], [Dense; 3]), &METHODS[1..2])?;
    check_methods::<f32>(client, ([1, 2, 1601, 131], [Dense; 3]), &METHODS[2..3])
}

fn tiles_are_read_in_any_layout(client: &Client) -> Result<()> {
    let has_room = client.properties().max_shared_bytes >= 31 << 10;
    let large = [Method::Tiles(if has_room { 8 } else { 2 })];
    check_methods::<f32>(client, ([1, 132, 36, 70], [Dense; 3]), &large)?;
    let small = [Method::Tiles(if has_room { 4 } else { 2 })];
    check_methods::<f32>(client, ([1, 68, 35, 12], [Turned; 3]), &small)?;
    check_methods::<f32>(client, ([1, 12, 1, 20], [Dense; 3]), &small)?;
    // Deep enough for pieces.
    check_methods::<f32>(client, ([1, 9, 530, 12], [Dense; 3]), &[Method::Tiles(2)])?;
    check_methods::<i16>(client, ([2, 9, 24, 33], [Dense; 3]), &[Method::Tiles(2)])
}

fn check_fragments<T: Number, S: Number>(
    client: &Client,
    case: Case,
    tiling: Tiling,
) -> Result<()> {
    let ([batch, m, k, n], layouts) = case;
    let (a, b) = ([batch, m, k], [batch, k, n]);
    let wanted = product(&Host::<S>::random(&a, 9, 1), &Host::random(&b, 9, 2))?;
    let a = Host::<T>::random(&a, 9, 1).upload(client, layouts[0])?;
    let b = Host::<T>::random(&b, 9, 2).upload(client, layouts[1])?;
    let out = Host::<S>::random(&wanted.shape, 9, 3).upload(client, layouts[2])?;
    multiply_by(client, Method::Fragments(tiling), (&a, &b), &out)?;
    wanted.check(client, &out, (case, tiling))
}

/// With the device's own tilings, or by plain arithmetic if it has none.
fn fragments_multiply(client: &Client) -> Result<()> {
    let Some([large, small]) = Tiling::best::<f16, f16, f32>(client) else {
        // A software driver takes a minute to compile the arrays of planes of one unit.
        let is_quick = client.properties().plane_dim > 1;
        let case = is_quick.then_some(([1, 70, 24, 40], [Dense; 3]));
        return case
            .into_iter()
            .try_for_each(|case| check_fragments::<f16, f32>(client, case, Tiling::LEAST));
    };
    check_fragments::<f16, f32>(client, ([1, 260, 136, 72], [Dense; 3]), large)?;
    check_fragments::<f16, f32>(client, ([1, 72, 200, 24], [Turned; 3]), small)?;
    check_fragments::<f16, f32>(client, ([2, 9, 21, 67], [Gapped, Turned, Gapped]), small)?;
    // Deep enough for pieces, and then for slabs.
    check_fragments::<f16, f32>(client, ([1, 9, 530, 8], [Dense; 3]), Tiling::LEAST)?;
    let busy = client.properties().compute_units as usize;
    check_fragments::<f16, f32>(client, ([busy, 9, 1040, 8], [Dense; 3]), Tiling::LEAST)?;
    if let Some([_, small]) = Tiling::best::<i8, i8, i32>(client) {
        check_fragments::<i8, i32>(client, ([1, 70, 150, 20], [Dense; 3]), small)?;
        check_fragments::<bf16, f32>(client, ([1, 20, 72, 70], [Dense, Turned, Dense]), small)?;
    }
    Ok(())
}

fn types_mix_and_closures_follow(client: &Client) -> Result<()> {
    let (a, b) = (
        Host::<f32>::random(&[2, 11, 17], 9, 8),
        Host::<f32>::random(&[17, 13], 9, 9),
    );
    let (sums, bias) = (product(&a, &b)?, Host::<f32>::random(&[11, 1], 99, 1));
    let (left, right) = (
        a.upload(client, Dense)?,
        Host::<bf16>::random(&b.shape, 9, 9).upload(client, Turned)?,
    );
    let finish = device_fn!(|sum: f32, bias: [f32; 1]| (sum + bias[0]).max(0.0));
    let got = ops::matmul_then(
        client,
        &left,
        &right,
        [&bias.upload(client, Gapped)?],
        finish,
    )?;
    Host::tabulate(&sums.shape, |index| {
        (sums.at(index) + bias.at(index)).max(0.0)
    })
    .check(client, &got, "fused")?;
    let with = [&[13][..], &[2, 1, 1], &[11, 1], &sums.shape]
        .map(|shape| Host::<f32>::random(shape, 9, 3));
    let [w, x, y, z] = [0, 1, 2, 3].map(|nth| with[nth].upload(client, LAYOUTS[nth % 3]));
    let finish =
        device_fn!(|sum: f32, with: [f32; 4]| (sum - with[0]) * with[1] + with[2] * 2.0 - with[3]);
    let got = ops::matmul_then(client, &left, &right, [&w?, &x?, &y?, &z?], finish)?;
    Host::tabulate(&sums.shape, |index| {
        let [w, x, y, z] = with.each_ref().map(|it| it.at(index));
        (sums.at(index) - w) * x + y * 2.0 - z
    })
    .check(client, &got, "four operands")?;

    let shapes = [&[2, 9, 70][..], &[2, 70, 35]];
    let [a, b] = shapes.map(|shape| Host::<i8>::random(shape, 128, 1));
    let [wide_a, wide_b] =
        [&a, &b].map(|x| Host::tabulate(&x.shape, |index| i32::from(x.at(index))));
    let (a, b, wanted) = (
        a.upload(client, Turned)?,
        b.upload(client, Gapped)?,
        product(&wide_a, &wide_b)?,
    );
    wanted.check(client, &ops::matmul_mixed(client, &a, &b)?, "bytes")?;
    let out = ops::empty(client, &wanted.shape)?;
    multiply_by(client, Method::Bytes, (&a, &b), &out)?;
    wanted.check(client, &out, "packed bytes")
}

/// Large enough to have several groups of panels.
#[test]
fn a_large_batch_multiplies_on_the_cpu() -> Result<()> {
    let (client, [batch, m, k, n]) = (gridlane_conformance::open("cpu"), [7, 67, 1000, 301]);
    let (a, b) = (
        Host::<f32>::random(&[batch, m, k], 9, 1),
        Host::<f32>::random(&[k, n], 9, 2),
    );
    let left = client.create_tensor(&a.shape, &a.data)?;
    let right = ops::to_dense(
        &client,
        &ops::broadcast(&client.create_tensor(&b.shape, &b.data)?, &[batch, k, n])?,
    )?;
    let got = client.read_tensor(&ops::matmul(&client, &left, &right)?)?;
    // Each row's elements, weighted by their columns, need no more than a pass over each side.
    let weighted = |row: &[f32]| {
        row.iter()
            .zip(1..)
            .map(|(&x, column)| x as i64 * column)
            .sum::<i64>()
    };
    let sums: Vec<i64> = b.data.chunks(n).map(weighted).collect();
    for (row, got) in a.data.chunks(k).zip(got.chunks(n)) {
        assert_eq!(
            weighted(got),
            row.iter().zip(&sums).map(|(&x, sum)| x as i64 * sum).sum()
        );
    }
    Ok(())
}

fn halves_are_rounded_once(client: &Client) -> Result<()> {
    // Partial sums pass 2048, beyond which `f16` has no odd numbers.
    check_methods::<f16>(
        client,
        ([1, 3, 1031, 9], [Dense, Turned, Dense]),
        &METHODS[..3],
    )?;
    check_methods::<f16>(
        client,
        ([1, 9, 200, 11], [Dense, Gapped, Dense]),
        &METHODS[3..],
    )
}

fn batches_broadcast(client: &Client) -> Result<()> {
    let cases: [(&[usize], &[usize]); 10] = [
        (&[0, 3], &[3, 4]),
        (&[2, 3], &[3, 0]),
        (&[0, 2, 3], &[3, 4]),
        (&[2, 0], &[0, 4]),
        (&[13, 7], &[7, 11]),
        (&[3, 5, 7], &[7, 11]),
        (&[5, 7], &[3, 7, 2]),
        (&[2, 1, 3, 4], &[3, 4, 5]),
        (&[2, 1, 9, 4], &[3, 4, 10]),
        (&[2, 1, 2, 1, 3, 4], &[3, 1, 2, 4, 5]),
    ];
    for case in cases {
        let (a, b) = (
            Host::<i32>::random(case.0, 99, 4),
            Host::random(case.1, 99, 5),
        );
        let got = ops::matmul(client, &a.upload(client, Dense)?, &b.upload(client, Dense)?)?;
        product(&a, &b)?.check(client, &got, case)?;
    }

    let (a, x) = (
        Host::<i32>::random(&[2, 9, 71], 99, 6),
        Host::random(&[71], 99, 7),
    );
    let wanted = Host::new(
        &[2, 9],
        product(&a, &Host::new(&[71, 1], x.data.clone()))?.data,
    );
    for layout in [Dense, Turned] {
        let got = ops::matvec(
            client,
            &a.upload(client, layout)?,
            &x.upload(client, Dense)?,
        )?;
        wanted.check(client, &got, layout)?;
    }
    Ok(())
}

fn misfits_are_refused(client: &Client) -> Result<()> {
    let any = |shape: &[usize]| ops::empty::<f32>(client, shape);
    let multiply = |a, b| ops::matmul(client, &any(a)?, &any(b)?);
    assert_refused(
        multiply(&[2, 3], &[2, 3]),
        "cannot multiply shapes [2, 3] and [2, 3]",
    );
    assert_refused(multiply(&[2, 3], &[3]), "at least two axes");
    assert_refused(multiply(&[2, 1, 1], &[3, 1, 1]), "must be equal or 1");
    assert_refused(
        ops::matvec(client, &any(&[2, 3])?, &any(&[2])?),
        "not [2, 3] and [2]",
    );
    assert_refused(
        ops::matvec(client, &any(&[2, 3])?, &any(&[])?),
        "not [2, 3] and []",
    );

    let (a, both) = (any(&[9, 9])?, any(&[18, 9])?);
    let into = |mut out| ops::matmul_into(client, &a, &both.slice(0, ..9)?, &mut out);
    assert_refused(into(any(&[9, 8])?), "the output has [9, 8]");
    assert_refused(
        into(ops::broadcast(&any(&[9])?, &[9, 9])?),
        "whose axes overlap",
    );
    assert_refused(into(a.clone()), "shares bytes");
    assert_refused(into(both.slice(0, 8..17)?), "shares bytes");
    assert!(
        !both
            .slice(0, ..9)?
            .buffer()
            .overlaps(both.slice(0, 9..)?.buffer())
    );
    Ok(())
}
