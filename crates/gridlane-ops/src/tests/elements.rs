//! Maps, copies, gathers and views.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Layout::{Dense, Gapped, Turned};
use super::{Host, assert_refused};
use crate as ops;

on_every_device!(
    maps_broadcast,
    copies_change_the_layout,
    gathers_pick_along_an_axis,
    misfits_are_refused
);

fn maps_broadcast(client: &Client) -> Result<()> {
    let cases: [(&[usize], _, &[usize], _, &[usize]); 8] = [
        (&[], Dense, &[], Dense, &[]),
        (&[0, 3], Dense, &[1, 3], Dense, &[0, 3]),
        (&[1], Dense, &[2, 0], Dense, &[2, 0]),
        (&[3, 5, 37], Dense, &[3, 5, 37], Dense, &[3, 5, 37]),
        (&[301], Gapped, &[], Dense, &[301]),
        (&[7, 45], Dense, &[45], Dense, &[7, 45]),
        (&[19, 1], Dense, &[1, 33], Gapped, &[19, 33]),
        (&[3, 1, 21], Turned, &[3, 5, 21], Gapped, &[3, 5, 21]),
    ];
    for (factor, case) in (2..).zip(cases) {
        let (a, b) = (
            Host::<f32>::random(case.0, 99, 1),
            Host::<i32>::random(case.2, 99, 2),
        );
        let (left, right) = (a.upload(client, case.1)?, b.upload(client, case.3)?);
        let got = ops::map2(
            client,
            &left,
            &right,
            device_fn!(|a: f32, b: i32| a as i32 - factor * b),
        )?;
        Host::tabulate(case.4, |index| a.at(index) as i32 - factor * b.at(index))
            .check(client, &got, case)?;
    }

    let [a, b, c] =
        [&[4, 9][..], &[4, 1], &[9]].map(|shape| Host::<f32>::random(shape, 9, shape[0] as u64));
    let (x, y, z) = (
        a.upload(client, Turned)?,
        b.upload(client, Dense)?,
        c.upload(client, Gapped)?,
    );
    let got = ops::map3(
        client,
        &x,
        &y,
        &z,
        device_fn!(|a: f32, b: f32, c: f32| if a > 0.0 { b } else { c }),
    )?;
    Host::tabulate(
        &[4, 9],
        |at| if a.at(at) > 0.0 { b.at(at) } else { c.at(at) },
    )
    .check(client, &got, "map3")?;
    let got = ops::map(client, &x, device_fn!(|a: f32| a * a))?;
    Host::tabulate(&[4, 9], |at| a.at(at) * a.at(at)).check(client, &got, "map")?;
    Host::tabulate(&[4, 9], |at| a.at(at) as u32).check(client, &ops::cast(client, &x)?, "cast")
}

fn copies_change_the_layout(client: &Client) -> Result<()> {
    let cases: [(&[usize], _, _); 7] = [
        (&[0, 9], Dense, [0, 1]),
        (&[3, 5], Dense, [0, 1]),
        (&[33, 71], Dense, [1, 0]),
        (&[9, 3, 40], Dense, [0, 2]),
        (&[2, 64, 32], Dense, [1, 2]),
        (&[11, 13], Gapped, [0, 1]),
        (&[11, 13], Turned, [1, 1]),
    ];
    for case @ (shape, layout, [first, second]) in cases {
        let x = Host::<i32>::random(shape, 1 << 20, 3);
        let swapped = |numbers: &[usize]| {
            let mut numbers = numbers.to_vec();
            numbers.swap(first, second);
            numbers
        };
        let got = ops::transpose(client, &x.upload(client, layout)?, first, second)?;
        assert!(got.is_dense());
        Host::tabulate(&swapped(shape), |index| x.at(&swapped(index))).check(client, &got, case)?;
    }

    let (whole, row) = (
        Host::<i32>::random(&[4, 9], 99, 4),
        Host::random(&[3], 99, 5),
    );
    let target = whole.upload(client, Dense)?;
    ops::copy(
        client,
        &row.upload(client, Dense)?,
        &mut target.slice(1, 2..5)?,
    )?;
    let patched = |at: &[usize]| {
        if (2..5).contains(&at[1]) {
            row.data[at[1] - 2]
        } else {
            whole.at(at)
        }
    };
    Host::tabulate(&[4, 9], patched).check(client, &target, "into a slice")
}

fn gathers_pick_along_an_axis(client: &Client) -> Result<()> {
    let cases: [(&[usize], _, usize, &[usize]); 7] = [
        (&[5, 0], Dense, 0, &[3]),
        (&[0, 4], Dense, 0, &[0]),
        (&[37], Dense, 0, &[301]),
        (&[5, 3], Dense, 1, &[]),
        (&[9, 131], Dense, 0, &[2, 3]),
        (&[9, 131], Turned, 0, &[5]),
        (&[3, 6, 5], Gapped, 1, &[2, 7]),
    ];
    for case @ (shape, layout, axis, picked) in cases {
        let x = Host::<f32>::random(shape, 999, 6);
        let mut indices = Host::<u32>::random(picked, 999, 7);
        indices
            .data
            .iter_mut()
            .for_each(|index| *index %= shape[axis] as u32);
        let got = ops::gather(
            client,
            &x.upload(client, layout)?,
            axis,
            &indices.upload(client, layout)?,
        )?;
        let after = axis + picked.len();
        let element = |at: &[usize]| {
            x.at(&[
                &at[..axis],
                &[indices.at(&at[axis..after]) as usize],
                &at[after..],
            ]
            .concat())
        };
        Host::tabulate(
            &[&shape[..axis], picked, &shape[axis + 1..]].concat(),
            element,
        )
        .check(client, &got, case)?;
    }

    // This index would still land inside the buffer.
    let x = Host::<f32>::random(&[2, 4], 9, 8).upload(client, Dense)?;
    let x = TensorBuffer::new(x.into_buffer(), &[2, 3], &[4, 1])?;
    let got = ops::gather(client, &x, 1, &client.create_tensor(&[2], &[0, 3])?)?;
    let called_at = format!("launched from {}:{}:", file!(), line!() - 1);
    assert_refused(
        client.read_tensor(&got),
        "beyond the end of its axis: 3 is not below 3",
    );
    assert_refused(client.read_tensor(&got), &called_at);
    Ok(())
}

fn misfits_are_refused(client: &Client) -> Result<()> {
    let zeros = |shape: &[usize]| Host::<f32>::random(shape, 0, 0).upload(client, Dense);
    let (x, y) = (zeros(&[2, 3])?, zeros(&[2])?);
    let add = device_fn!(|a: f32, b: f32| a + b);
    assert_refused(ops::map2(client, &x, &y, add), "do not broadcast together");
    assert_refused(
        ops::broadcast(&x, &[3]),
        "cannot broadcast shape [2, 3] to [3]",
    );
    assert_refused(
        ops::copy(client, &y, &mut x.clone()),
        "cannot broadcast shape [2] to [2, 3]",
    );
    assert_refused(
        ops::copy(client, &x, &mut x.clone()),
        "the same bytes twice",
    );
    let mut repeated = ops::broadcast(&zeros(&[3])?, &[2, 3])?;
    assert_refused(ops::copy(client, &x, &mut repeated), "whose axes overlap");
    assert_refused(ops::reshape(&x, &[5]), "one has 6 elements and the other 5");
    assert_refused(ops::empty::<f32>(client, &[usize::MAX, 2]), "too large");
    assert_refused(
        ops::layer_norm(client, &x, &y, &y, 1e-5),
        "of shape [3], not [2] and [2]",
    );
    assert_refused(
        ops::layer_norm(client, &zeros(&[])?, &y, &y, 1e-5),
        "no axis 0",
    );

    let indices = client.create_tensor(&[1], &[0])?;
    assert_refused(ops::transpose(client, &x, 0, 2), "no axis 2");
    assert_refused(ops::gather(client, &x, 2, &indices), "no axis 2");
    assert_refused(ops::sum(client, &x, usize::MAX), "no axis");
    assert_refused(ops::mean(client, &x, 2), "no axis 2");
    assert_refused(ops::argmax(client, &x, 2), "no axis 2");
    assert_refused(ops::prefix_sum(client, &x, 2), "no axis 2");
    assert_refused(ops::softmax(client, &x, 2), "no axis 2");
    assert_refused(ops::sort(client, &x, 2, ops::Order::Ascending), "no axis 2");
    assert_refused(
        ops::argsort(client, &x, 2, ops::Order::Ascending),
        "no axis 2",
    );

    let none = zeros(&[2, 0])?;
    assert_refused(
        ops::min(client, &none, 1),
        "`min` needs at least one element",
    );
    assert_refused(
        ops::max(client, &none, 1),
        "`max` needs at least one element",
    );
    assert_refused(
        ops::argmin(client, &none, 1),
        "`argmin` needs at least one element",
    );
    let endless = ops::broadcast(&zeros(&[1])?, &[1 << 32])?;
    assert_refused(ops::argmax(client, &endless, 0), "counts in `u32`");
    let vast = ops::broadcast(&none, &[usize::MAX, usize::MAX, 2, 0])?;
    assert_refused(ops::sum(client, &vast, 3), "too large");
    assert!(ops::softmax(client, &vast, 0)?.is_empty());
    Ok(())
}
