//! Tensor arguments carry their shape and strides.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::{fault_of, text_at};

on_every_device!(
    buffers_and_tensors_stand_for_each_other,
    views_are_read_and_written_through_their_strides,
    one_kernel_serves_every_rank,
    each_coordinate_is_checked
);

#[kernel]
fn add_matrices(a: &Tensor<i32>, b: &Tensor<i32>, out: &mut Tensor<i32>) {
    let at = [ABSOLUTE_POS_Y, ABSOLUTE_POS_X];
    if at[0] < out.shape(0) && at[1] < out.shape(1) {
        out[at] = a[at] + b[at];
    }
}

fn views_are_read_and_written_through_their_strides(client: &Client) -> Result<()> {
    let transposed = client
        .create_tensor(&[3, 2], &[1, 2, 3, 4, 5, 6])?
        .permute(&[1, 0])?;
    let repeated = TensorBuffer::new(client.create(&[10, 20, 30])?, &[2, 3], &[0, 1])?;
    let whole = client.create_tensor(&[3, 5], &[0; 15])?;
    let mut window = whole.slice(0, 1..)?.slice(1, 1..4)?;
    add_matrices::launch(
        client,
        Grid::cover((3, 2)),
        &transposed,
        &repeated,
        &mut window,
    )?;
    assert_eq!(
        client.read_tensor(&whole)?,
        [[0; 5], [0, 11, 23, 35, 0], [0, 12, 24, 36, 0]].concat()
    );
    Ok(())
}

#[kernel]
fn make_dense(x: &Tensor<u16>, out: &mut [u16]) {
    if ABSOLUTE_POS < out.len() {
        let (mut rest, mut offset) = (ABSOLUTE_POS, 0);
        for axis in (0..x.rank()).rev() {
            offset += rest % x.shape(axis) * x.stride(axis);
            rest /= x.shape(axis);
        }
        out[ABSOLUTE_POS] = x[offset];
    }
}

fn one_kernel_serves_every_rank(client: &Client) -> Result<()> {
    let layouts: [(&[usize], &[usize]); 6] = [
        (&[], &[]),
        (&[7], &[3]),
        (&[4, 5], &[1, 4]),
        (&[5, 4], &[9, 2]),
        (&[4, 0], &[1, 4]),
        (&[2, 3, 4, 5], &[1, 40, 0, 2]),
    ];
    let data = client.create(Vec::from_iter(100..200))?;
    for (shape, strides) in layouts {
        let x = TensorBuffer::new(data.clone(), shape, strides)?;
        let mut out = client.empty(x.len())?;
        make_dense::launch(client, Grid::cover(x.len()), &x, &mut out)?;
        assert_eq!(client.read(&out)?, client.read_tensor(&x)?, "{x:?}");
    }
    Ok(())
}

fn each_coordinate_is_checked(client: &Client) -> Result<()> {
    // Column 2 of the narrow tensor lies inside its buffer, in the next row.
    let narrow = client.create_tensor(&[3, 2], &[0; 6])?;
    let (wide, mut out) = (
        client.create_tensor(&[1, 3], &[0; 3])?,
        client.empty_tensor(&[1, 3])?,
    );
    add_matrices::launch(client, Grid::cover((3, 1)), &narrow, &wide, &mut out)?;
    let fault = fault_of(client.read_tensor(&out));
    assert_eq!(
        (text_at(fault.location), fault.details),
        ("out[at] = a[at] + b[at];".into(), [2, 2])
    );

    let line = client.create_tensor(&[3], &[0; 3])?;
    let error =
        add_matrices::launch(client, Grid::cover((3, 1)), &line, &wide, &mut out).unwrap_err();
    super::assert_mentions(&error, &["tensors.rs"]);
    Ok(())
}

#[kernel]
fn add_length(x: &Tensor<u32>, out: &mut [u32]) {
    out[UNIT_POS] = x[[UNIT_POS]] + out.len() as u32;
}

fn buffers_and_tensors_stand_for_each_other(client: &Client) -> Result<()> {
    let (x, whole) = (
        std::sync::Arc::new(client.create(&[1, 2, 3, 4])?),
        client.zeros(5)?,
    );
    let mut square = TensorBuffer::new(whole.clone(), &[2, 2], &[2, 1])?;
    add_length::launch(client, Grid::new(1, 4), &x, &mut square)?;
    assert_eq!(client.read_tensor(&whole)?, [5, 6, 7, 8, 0]);

    let mut turned = square.permute(&[1, 0])?;
    assert_eq!(client.read(&turned)?, [5, 7, 6, 8]);
    let refused = add_length::launch(client, Grid::new(1, 4), &x, &mut turned).unwrap_err();
    assert!(refused.to_string().contains("is not dense"), "{refused}");
    assert!(client.write(&mut turned, &[1, 2, 3]).is_err());
    client.write(&mut turned, &[1, 2, 3, 4])?;
    assert_eq!(client.read(&whole)?, [1, 3, 2, 4, 0]);
    Ok(())
}
