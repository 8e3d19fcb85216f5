//! Packed and quantised weights.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Layout::{Dense, Gapped, Turned};
use super::products::product;
use super::{Host, assert_refused};
use crate::Quantisation::{self, Q4_0, Q4_K, Q6_K, Q8_0};
use crate::{self as ops, Weights};

on_every_device!(packed_floats_multiply, quantised_weights_multiply);

const FORMATS: [Quantisation; 4] = [Q8_0, Q4_0, Q4_K, Q6_K];

/// One weight of a block, by GGUF's description of the format.
fn decode(format: Quantisation, block: &[u8], at: usize) -> f32 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let nibble = |byte: usize, is_high: bool| {
        if is_high {
            block[byte] / 16
        } else {
            block[byte] % 16
        }
    };
    match format {
        Q8_0 => half(0) * f32::from(block[2 + at].cast_signed()),
        Q4_0 => half(0) * (f32::from(nibble(2 + at % 16, at >= 16)) - 8.0),
        Q4_K => {
            let (part, packed) = (at / 32, &block[4..16]);
            let (scale, least) = match part {
                0..4 => (packed[part] % 64, packed[part + 4] % 64),
                _ => (
                    packed[part + 4] % 16 + packed[part - 4] / 64 * 16,
                    packed[part + 4] / 16 + packed[part] / 64 * 16,
                ),
            };
            let number = nibble(16 + at / 64 * 32 + at % 32, at % 64 >= 32);
            half(0) * f32::from(scale) * f32::from(number) - half(2) * f32::from(least)
        }
        Q6_K => {
            let low = nibble(at / 128 * 64 + at % 64, at % 128 >= 64);
            let high = (block[128 + at / 128 * 32 + at % 32] >> (at % 128 / 32 * 2)) % 4;
            half(208)
                * f32::from(block[192 + at / 16].cast_signed())
                * (f32::from(low + 16 * high) - 32.0)
        }
    }
}

fn decode_all(format: Quantisation, bytes: &[u8]) -> Vec<f32> {
    let blocks = bytes.chunks(format.block_bytes());
    blocks
        .flat_map(|block| (0..format.block_len()).map(move |at| decode(format, block, at)))
        .collect()
}

/// Any bytes, but for scales that are powers of two.
fn random_blocks(format: Quantisation, count: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut bytes = Vec::from_iter((0..count * format.block_bytes()).map(|_| rng.u8(..)));
    for block in bytes.chunks_mut(format.block_bytes()) {
        for &at in match format {
            Q4_K => &[0, 2][..],
            Q6_K => &[208],
            _ => &[0],
        } {
            let scale = [1.0, -0.5, 0.25][rng.usize(..3)] / 4096.0;
            block[at..at + 2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
        }
    }
    bytes
}

fn transposed(x: &Host<f32>) -> Host<f32> {
    Host::tabulate(&[x.shape[1], x.shape[0]], |index| {
        x.at(&[index[1], index[0]])
    })
}

fn check_rows(client: &Client, weights: &Weights, host: &Host<f32>) -> Result<()> {
    let [n, k] = weights.shape();
    let indices = [n as u32 - 1, 0, 1];
    let wanted = Host::tabulate(&[3, k], |index| {
        host.at(&[indices[index[0]] as usize, index[1]])
    });
    wanted.check(
        client,
        &weights.rows(client, &client.create(&indices)?)?,
        weights,
    )?;
    let beyond = weights.rows(client, &client.create(&[n as u32])?)?;
    assert_refused(
        client.read(&beyond),
        &format!("no row {n} in weights of {n} rows"),
    );
    Ok(())
}

fn packed_floats_multiply(client: &Client) -> Result<()> {
    let finish = device_fn!(|sum: f32, with: [f32; 2]| (sum + with[0]).max(0.0) - with[1]);
    for [m, k, n] in [[1, 70, 37], [13, 1601, 19]] {
        let (x, w) = (
            Host::<f32>::random(&[m, k], 9, 1),
            Host::<f32>::random(&[n, k], 9, 2),
        );
        let weights = Weights::pack(
            client,
            &Host::<f16>::random(&[n, k], 9, 2).upload(client, Dense)?,
        )?;
        let (bias, residual, sums) = (
            Host::<f32>::random(&[n], 99, 3),
            Host::<f32>::random(&[m, n], 99, 4),
            product(&x, &transposed(&w))?,
        );
        let wanted = Host::tabulate(&[m, n], |index| {
            (sums.at(index) + bias.at(index)).max(0.0) - residual.at(index)
        });
        let (x, bias, residual) = (
            x.upload(client, Dense)?,
            client.create(&bias.data)?,
            residual.upload(client, Turned)?,
        );
        wanted.check(
            client,
            &ops::linear_then(client, &x, &weights, [&bias, &residual], finish)?,
            [m, k, n],
        )?;
        check_rows(client, &weights, &w)?;
    }
    Ok(())
}

fn check_quantised(
    client: &Client,
    format: Quantisation,
    [m, k, n]: [usize; 3],
    layout: super::Layout,
) -> Result<Weights> {
    let bytes = random_blocks(format, n * k / format.block_len());
    let (weights, w) = (
        Weights::quantised(client, format, [n, k], &bytes)?,
        Host::new(&[n, k], decode_all(format, &bytes)),
    );
    // With 127 as the largest of each block, rounding to 8 bits changes nothing.
    let mut x = Host::<f32>::random(&[m, k], 127, 1);
    for (nth, block) in x.data.chunks_mut(32).enumerate() {
        block[nth % 32] = -127.0;
        block
            .iter_mut()
            .for_each(|x| *x *= [0.5, 0.0, 0.125][nth % 3] / 64.0);
    }
    let got = ops::linear(client, &x.upload(client, layout)?, &weights)?;
    product(&x, &transposed(&w))?.check_within(client, &got, 1e-4, (format, m, k, n))?;
    check_rows(client, &weights, &w).map(|()| weights)
}

fn quantised_weights_multiply(client: &Client) -> Result<()> {
    for format in FORMATS {
        check_quantised(client, format, [5, 512, 35], Dense)?;
    }
    let weights = check_quantised(client, Q4_0, [1, 4096 + 64, 3], Gapped)?;
    let mut x = vec![1.0f32; 4096 + 64];
    x[77] = f32::NAN;
    let sums = client.read(&ops::linear(client, &client.create(x)?, &weights)?)?;
    assert!(
        sums.len() == 3 && sums.iter().all(|sum| sum.is_nan()),
        "{sums:?}"
    );
    Ok(())
}

#[test]
fn every_format_multiplies_one_row_and_a_deep_batch_on_the_cpu() -> Result<()> {
    let client = gridlane_conformance::open("cpu");
    for format in FORMATS {
        check_quantised(&client, format, [1, 768, 70], Dense)?;
        check_quantised(&client, format, [7, 81 * 256, 17], Turned)?;
    }
    Ok(())
}

#[test]
fn encoding_keeps_each_weight_within_a_step() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut weights =
        Vec::from_iter((0..2048).map(|at| (rng.f32() - [0.5, 0.0, 1.0, 0.5][at / 256 % 4]) * 2.0));
    weights[768..1024].fill(0.0);
    for (format, step) in [
        (Q8_0, 1.0 / 127.0),
        (Q4_0, 1.0 / 8.0),
        (Q4_K, 1.0 / 15.0),
        (Q6_K, 1.0 / 32.0),
    ] {
        let decoded = decode_all(format, &format.encode(&weights)?);
        let errors = Vec::from_iter(
            decoded
                .iter()
                .zip(&weights)
                .map(|(got, wanted)| (got - wanted).abs()),
        );
        let (most, mean) = (
            errors.iter().copied().fold(0.0, f32::max),
            errors.iter().sum::<f32>() / 2048.0,
        );
        assert!(
            decoded.len() == 2048 && most <= 1.3 * step && mean < 0.55 * step,
            "{format:?}: {most}, {mean}"
        );
    }
    Ok(())
}

#[test]
fn misfits_are_refused() -> Result<()> {
    let client = &gridlane_conformance::open("interpreter");
    assert_refused(
        Q4_K.encode(&[0.0; 32]),
        "in blocks of 256, but was given 32",
    );
    assert_refused(Q8_0.encode(&[f32::INFINITY; 32]), "weight 0 is inf");
    assert_refused(
        Weights::quantised(client, Q8_0, [1, 33], &[0; 34]),
        "whole number of blocks of 32",
    );
    assert_refused(
        Weights::quantised(client, Q4_0, [2, 32], &[0; 35]),
        "have 36 bytes, but 35",
    );
    assert_refused(
        Weights::pack(client, &client.zeros::<f32>(3)?),
        "[outputs, inputs], not [3]",
    );
    let weights = Weights::pack(client, &ops::empty::<f32>(client, &[2, 3])?)?;
    assert_refused(
        ops::linear(client, &client.zeros::<f32>(2)?, &weights),
        "[.., 3], not [2]",
    );
    assert_eq!(
        ops::linear(client, &ops::empty::<f32>(client, &[4, 0, 3])?, &weights)?.shape(),
        [4, 0, 2]
    );
    Ok(())
}
