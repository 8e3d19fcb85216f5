//! A result that is wholly rewritten from good inputs is good, whatever had failed before.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::assert_refused;
use crate::{self as ops, Number, Order};

on_every_device!(
    a_copy_mends_its_elements_and_no_others,
    a_product_mends_its_elements_and_no_others,
    a_graph_recovers_from_a_bad_index,
);

const BAD_INDEX: &str = "beyond the end of its axis";

/// A tensor of ones, unless `index` is beyond 0.
fn ones_at<T: Number>(client: &Client, shape: [usize; 2], index: u32) -> Result<TensorBuffer<T>> {
    let table = client.create_tensor(&[1, shape[1]], vec![T::ONE; shape[1]])?;
    let indices = client.create_tensor(&shape[..1], vec![index; shape[0]])?;
    ops::gather(client, &table, 0, &indices)
}

/// Has `write` fill the left columns of a matrix, with `value` if it is given 0 as an index.
fn check_mending<T: Number>(
    client: &Client,
    [rows, columns]: [usize; 2],
    value: T,
    write: impl Fn(u32, &mut TensorBuffer<T>) -> Result<()>,
) -> Result<()> {
    for index_of_rest in [1, 0] {
        let whole = ones_at::<T>(client, [rows, columns + 2], index_of_rest)?;
        let (mut view, rest) = (whole.slice(1, ..columns)?, whole.slice(1, columns..)?);
        for _ in 0..2 {
            write(0, &mut view)?;
            assert_eq!(client.read_tensor(&view)?, vec![value; rows * columns]);
            write(1, &mut view)?;
            assert_refused(client.read_tensor(&view), BAD_INDEX);
        }
        write(0, &mut view)?;
        match index_of_rest {
            0 => assert_eq!(client.read_tensor(&rest)?, vec![T::ONE; 2 * rows]),
            _ => assert_refused(client.read_tensor(&rest.slice(0, ..1)?), BAD_INDEX),
        }
    }
    Ok(())
}

fn a_copy_mends_its_elements_and_no_others(client: &Client) -> Result<()> {
    check_mending(client, [9, 9], 1.0f32, |index, to| {
        ops::copy(client, &ones_at(client, [9, 9], index)?, to)
    })?;
    check_mending(client, [9, 9], 1.0f32, |index, to| {
        ops::copy(
            client,
            &ones_at(client, [9, 9], index)?.permute(&[1, 0])?,
            to,
        )
    })?;

    // A copy that is refused has mended nothing.
    let spoiled = ones_at::<f32>(client, [2, 2], 1)?;
    assert!(ops::copy(client, &spoiled, &mut spoiled.clone()).is_err());
    assert_refused(client.read_tensor(&spoiled), BAD_INDEX);
    Ok(())
}

fn check_product(client: &Client, [m, k, n]: [usize; 3]) -> Result<()> {
    let b = ones_at(client, [k, n], 0)?;
    check_mending(client, [m, n], k as f32, |index, out| {
        ops::matmul_into(client, &ones_at(client, [m, k], index)?, &b, out)
    })
}

fn a_product_mends_its_elements_and_no_others(client: &Client) -> Result<()> {
    check_product(client, [2, 5, 3])?;
    check_product(client, [9, 5, 9])?;
    // These take several launches, of which some add to the output.
    if client.properties().kind != gridlane::DeviceKind::Interpreter {
        check_product(client, [9, 8200, 9])?;
        check_product(client, [2, 8200, 9])?;
    }
    Ok(())
}

#[test]
fn a_large_product_mends_its_elements_on_the_cpu() -> Result<()> {
    check_product(&gridlane_conformance::open("cpu"), [128, 4096, 128])
}

fn a_graph_recovers_from_a_bad_index(client: &Client) -> Result<()> {
    let table = ones_at::<f32>(client, [1, 9], 0)?;
    let mut ids = client.create(&[0u32; 9])?;
    let indices = TensorBuffer::new(ids.clone(), &[9], &[1])?;
    let (wide, weight) = (
        ones_at::<f32>(client, [9, 20], 0)?,
        ops::reshape(&table, &[9])?,
    );
    let graph = client.record(|| {
        let x = ops::gather(client, &table, 0, &indices)?;
        let [mut copied, mut product] = [wide.slice(1, ..9)?, wide.slice(1, 10..19)?];
        ops::copy(client, &x, &mut copied)?;
        ops::matmul_into(client, &x, &x, &mut product)?;
        let places = ops::argmax(client, &x, 1)?;
        let results = [
            (copied, 1.0),
            (product, 9.0),
            (ops::sum(client, &x, 1)?, 9.0),
            (ops::matmul(client, &x, &x)?, 9.0),
            (ops::softmax(client, &x.slice(1, ..8)?, 1)?, 0.125),
            (ops::layer_norm(client, &x, &weight, &weight, 1e-5)?, 1.0),
            (ops::prefix_sum(client, &x, 1)?.slice(1, 8..)?, 9.0),
            (ops::transpose(client, &x, 0, 1)?, 1.0),
            (ops::sort(client, &x, 1, Order::Ascending)?, 1.0),
        ];
        Ok((results, places))
    })?;
    for id in [0, 5, 0, 5, 5, 0] {
        client.write(&mut ids, &[id; 9])?;
        client.replay(&graph)?;
        let (results, places) = graph.output();
        for (nth, (result, value)) in results.iter().enumerate() {
            match (id, client.read_tensor(result)) {
                (0, read) => {
                    assert_eq!(read.ok(), Some(vec![*value; result.len()]), "result {nth}")
                }
                (_, read) => assert_refused(read, BAD_INDEX),
            }
        }
        assert_eq!(
            client.read_tensor(places).ok(),
            (id == 0).then(|| vec![0; 9])
        );
    }
    Ok(())
}
