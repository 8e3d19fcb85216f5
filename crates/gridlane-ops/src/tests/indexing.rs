//! Placing elements by index, joining tensors, and views.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, open, reopen};

use super::{Host, LAYOUTS, assert_refused, coordinates};
use crate::view::resized;
use crate::{self as ops, Padding};

on_every_device!(
    scatters_keep_the_order_of_their_indices,
    tensors_are_joined_and_padded,
    maps_work_in_place
);

fn scatters_keep_the_order_of_their_indices(client: &Client) -> Result<()> {
    let cases = [
        ([5, 3, 21], 0, 40),
        ([2, 50, 9], 1, 3),
        ([2, 2, 259], 1, 2),
        ([3, 2, 4], 2, 7),
        ([2, 2, 2], 1, 0),
    ];
    for (nth, (shape, axis, count)) in cases.into_iter().enumerate() {
        let (x, values) = (
            Host::<f32>::random(&shape, 99, 1),
            Host::<f32>::random(&resized(&shape, axis, count), 99, 2),
        );
        let mut rng = fastrand::Rng::with_seed(3);
        let (each, shared) = (&values.shape[..], &[count][..]);
        let [each, shared] =
            [each, shared].map(|own| Host::tabulate(own, |_| rng.u32(..shape[axis] as u32)));
        let [mut written, mut added, mut flipped, mut by_slices] = [(); 4].map(|()| x.clone());
        for index in coordinates(&values.shape) {
            let to = resized(&index, axis, each.at(&index) as usize);
            (*written.at_mut(&to), *added.at_mut(&to)) =
                (values.at(&index), added.at(&to) + values.at(&index));
            *flipped.at_mut(&to) = values.at(&index) - flipped.at(&to);
            *by_slices.at_mut(&resized(&index, axis, shared.data[index[axis]] as usize)) +=
                values.at(&index);
        }
        let picked = Host::tabulate(&each.shape, |index| {
            x.at(&resized(index, axis, each.at(index) as usize))
        });
        let (layout, other) = (LAYOUTS[nth % 3], LAYOUTS[(nth + 1) % 3]);
        let (x, values, each) = (
            x.upload(client, other)?,
            values.upload(client, layout)?,
            each.upload(client, other)?,
        );
        written.check(
            client,
            &ops::scatter(client, &x, axis, &each, &values)?,
            shape,
        )?;
        added.check(
            client,
            &ops::scatter_add(client, &x, axis, &each, &values)?,
            shape,
        )?;
        let flip = device_fn!(|old: f32, value: f32| value - old);
        flipped.check(
            client,
            &ops::scatter_with(client, &x, axis, &each, &values, flip)?,
            shape,
        )?;
        by_slices.check(
            client,
            &ops::index_add(client, &x, axis, &shared.upload(client, layout)?, &values)?,
            shape,
        )?;
        picked.check(
            client,
            &ops::gather_elements(client, &x, axis, &each)?,
            shape,
        )?;
    }

    // Added one by one, these would come to 1,999.66.
    let (zero, tenth) = (
        Host::new(&[1, 1, 1], [0.0f32]).upload(client, LAYOUTS[0])?,
        client.create(&[0.1f32])?,
    );
    let sum = ops::index_add(client, &zero, 1, &client.zeros(20_000)?, &tenth)?;
    Host::new(&[1, 1, 1], [2000.0]).check_within(client, &sum, 1e-6, "tenths")?;
    let zeros = Host::new(&[1, 17], [0.0f32; 17]).upload(client, LAYOUTS[0])?;
    let sums = ops::index_add(client, &zeros, 0, &client.zeros(3000)?, &tenth)?;
    Host::new(&[1, 17], [300.0; 17]).check_within(client, &sums, 1e-6, "rows of tenths")?;
    let beyond = ops::index_add(client, &zero, 1, &client.create(&[1])?, &tenth)?;
    assert_refused(client.read(&beyond), "1 is not below 1");
    assert_refused(
        ops::scatter(client, &zero, 0, &client.zeros(1)?, &tenth),
        "need as many axes",
    );
    Ok(())
}

fn tensors_are_joined_and_padded(client: &Client) -> Result<()> {
    for axis in 0..3 {
        let parts = [2, 0, 19]
            .map(|size| Host::<f32>::random(&resized(&[3, 2, 5], axis, size), 99, size as u64));
        let wanted = Host::tabulate(&resized(&[3, 2, 5], axis, 21), |index| match index[axis] {
            ..2 => parts[0].at(index),
            at => parts[2].at(&resized(index, axis, at - 2)),
        });
        let own = parts
            .iter()
            .zip(LAYOUTS)
            .map(|(part, layout)| part.upload(client, layout));
        wanted.check(
            client,
            &ops::concatenate(client, &own.collect::<Result<Vec<_>>>()?, axis)?,
            axis,
        )?;
    }
    let (x, widths) = (Host::<f32>::random(&[2, 3, 6], 99, 1), [[7, 1], [2, 0]]);
    for (padding, layout) in [Padding::Constant(-0.5), Padding::Edge, Padding::Reflect]
        .into_iter()
        .zip(LAYOUTS)
    {
        let source = |at: usize, axis: usize| {
            let (mut at, last) = (
                at as i32 - widths[axis - 1][0] as i32,
                x.shape[axis] as i32 - 1,
            );
            while padding == Padding::Reflect && !(0..=last).contains(&at) {
                at = if at < 0 { -at } else { 2 * last - at };
            }
            (padding == Padding::Edge || (0..=last).contains(&at))
                .then_some(at.clamp(0, last) as usize)
        };
        let element = |index: &[usize]| {
            source(index[1], 1)
                .zip(source(index[2], 2))
                .map_or(-0.5, |(y, z)| x.at(&[index[0], y, z]))
        };
        Host::tabulate(&[2, 11, 8], element).check(
            client,
            &ops::pad(client, &x.upload(client, layout)?, &widths, padding)?,
            padding,
        )?;
    }
    let (one, none) = (
        ops::empty::<f32>(client, &[1, 1])?,
        ops::empty::<f32>(client, &[0, 2])?,
    );
    assert_refused(
        ops::concatenate(client, &[&one, &none], 0),
        "the other axes must be equal",
    );
    assert_refused(
        ops::concatenate(client, &[&one][..0], 0),
        "at least one tensor",
    );
    assert_refused(
        ops::pad(client, &none, &[[1, 1]; 2], Padding::Edge),
        "no element to repeat",
    );
    assert_refused(
        ops::pad(client, &one, &[[1, 1]; 3], Padding::Edge),
        "fewer axes",
    );
    Ok(())
}

fn maps_work_in_place(client: &Client) -> Result<()> {
    for (width, layout) in [37, 6, 2100].into_iter().zip(LAYOUTS) {
        let (x, row) = (
            Host::<f32>::random(&[3, width], 99, 1),
            Host::<f32>::random(&[width - 1], 99, 2),
        );
        let wanted = Host::tabulate(&x.shape, |index| {
            2.0 * x.at(index) - index[1].checked_sub(1).map_or(0.0, |at| row.data[at])
        });
        let mut own = x.upload(client, layout)?;
        ops::map_in_place(client, &mut own, device_fn!(|x: f32| 2.0 * x))?;
        let less = device_fn!(|x: f32, y: f32| x - y);
        ops::map2_in_place(
            client,
            &mut own.slice(1, 1..)?,
            &client.create(&row.data)?,
            less,
        )?;
        wanted.check(client, &own, layout)?;
        assert_refused(
            ops::map2_in_place(client, &mut own.clone(), &own, less),
            "shares bytes",
        );
    }
    Ok(())
}

#[test]
fn many_axes_are_walked_on_the_cpu() -> Result<()> {
    let (client, x) = (
        &open("cpu"),
        Host::<i32>::random(&[2, 3, 2, 2, 3, 5], 99, 1),
    );
    x.check(
        client,
        &ops::to_dense(client, &x.upload(client, LAYOUTS[2])?)?,
        "six axes",
    )
}

#[test]
fn reshaping_gives_a_view_if_it_can_and_else_a_copy() -> Result<()> {
    let client = &reopen(&open("sanitizer"), |settings| {
        settings.with_row_alignment(128)
    });
    let data = Vec::from_iter(0..180);
    let padded = client.create_tensor(&[2, 3, 30], &data)?;
    assert_eq!(padded.strides(), [96, 32, 1]);
    let cases: [(&[usize], bool); 5] = [
        (&[6, 30], true),
        (&[3, 1, 2, 5, 6, 1], true),
        (&[180], false),
        (&[2, 90], false),
        (&[4, 45], false),
    ];
    for (shape, is_view) in cases {
        let got = ops::reshape(&padded, shape)?;
        assert_eq!(
            (got.shape(), got.buffer().overlaps(padded.buffer())),
            (shape, is_view)
        );
        assert_eq!(client.read(&got)?, data);
        let strides = ops::view(&padded, shape).map(|view| view.strides().to_vec());
        assert_eq!(strides.ok().as_deref(), is_view.then(|| got.strides()));
    }
    let pairs = ops::reshape(&client.create(&[[1u8, 2, 3], [4, 5, 6]])?, &[2, 1])?;
    let repeated = ops::reshape(&ops::broadcast(&pairs, &[2, 2])?, &[4])?;
    assert_eq!(
        client.read(&repeated)?,
        [[1, 2, 3], [1, 2, 3], [4, 5, 6], [4, 5, 6]]
    );
    Ok(())
}
