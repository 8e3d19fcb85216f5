//! Empty and strided shapes, for the operations that share their kernels with one tested in depth.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Host;
use super::Layout::Gapped;
use crate as ops;

on_every_device!(the_other_operations_take_empty_and_strided_shapes);

fn the_other_operations_take_empty_and_strided_shapes(client: &Client) -> Result<()> {
    for shape in [[0, 7], [5, 7]] {
        let host = Host::<f32>::random(&shape, 99, 1);
        let x = host.upload(client, Gapped)?;
        let sum = |line: &[f32]| line.iter().sum::<f32>();
        let least = |line: &[f32]| line.iter().copied().fold(f32::INFINITY, f32::min);
        let most = |line: &[f32]| line.iter().copied().fold(f32::NEG_INFINITY, f32::max);

        let got = ops::min(client, &x, 1)?;
        host.reduced(1, least).check(client, &got, ("min", shape))?;
        let got = ops::max(client, &x, 1)?;
        host.reduced(1, most).check(client, &got, ("max", shape))?;
        let got = ops::reduce(client, &x, 1, 0.0, device_fn!(|a: f32, b: f32| a + b))?;
        host.reduced(1, sum)
            .check(client, &got, ("reduce", shape))?;
        let wanted = host.reduced(1, |line| sum(line) / 7.0);
        wanted.check_within(client, &ops::mean(client, &x, 1)?, 1e-6, ("mean", shape))?;

        let wanted = host.reduced(1, |line| {
            line.iter().take_while(|&&x| x != least(line)).count() as u32
        });
        wanted.check(client, &ops::argmin(client, &x, 1)?, ("argmin", shape))?;
        let wanted = host.mapped(1, |line| (0..7).map(|at| sum(&line[..at])).collect());
        let got = ops::exclusive_prefix_sum(client, &x, 1)?;
        wanted.check(client, &got, ("exclusive_prefix_sum", shape))?;

        let wanted = host.mapped(1, |line| line.iter().map(|&x| x as i32).collect());
        wanted.check(client, &ops::cast(client, &x)?, ("cast", shape))?;
        let wanted = host.mapped(1, |line| line.iter().map(|x| x * x - x).collect());
        let got = ops::map(client, &x, device_fn!(|x: f32| x * x - x))?;
        wanted.check(client, &got, ("map", shape))?;
        let function = device_fn!(|a: f32, b: f32, c: f32| a * b - c);
        let got = ops::map3(client, &x, &x, &x, function)?;
        wanted.check(client, &got, ("map3", shape))?;

        let vector = Host::<f32>::random(&[7], 99, 2);
        let wanted = host.reduced(1, |line| {
            let terms = line.iter().zip(&vector.data).map(|(a, b)| a * b);
            terms.sum::<f32>()
        });
        let got = ops::matvec(client, &x, &vector.upload(client, Gapped)?)?;
        wanted.check(client, &got, ("matvec", shape))?;
    }
    Ok(())
}
