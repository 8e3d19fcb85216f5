//! Random numbers.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::on_every_device;

use super::Host;
use crate::Random;

on_every_device!(streams_follow_threefry, doubles_keep_all_their_bits);

fn threefry(key: u64, counter: u64) -> (u32, u32) {
    let mut keys = [
        key as u32,
        (key >> 32) as u32,
        0x1BD1_1BDA ^ key as u32 ^ (key >> 32) as u32,
    ];
    let (mut a, mut b) = (
        (counter as u32).wrapping_add(keys[0]),
        ((counter >> 32) as u32).wrapping_add(keys[1]),
    );
    for (round, rotation) in (1..=20).zip([13, 15, 26, 6, 17, 29, 16, 24].into_iter().cycle()) {
        a = a.wrapping_add(b);
        b = b.rotate_left(rotation) ^ a;
        if round % 4 == 0 {
            keys.rotate_left(1);
            (a, b) = (
                a.wrapping_add(keys[0]),
                b.wrapping_add(keys[1]).wrapping_add(round / 4),
            );
        }
    }
    (a, b)
}

#[test]
fn the_reference_gives_the_published_answers() {
    assert_eq!(threefry(0, 0), (0x6b20_0159, 0x99ba_4efe));
    assert_eq!(threefry(u64::MAX, u64::MAX), (0x1cb9_96fc, 0xbb00_2be7));
    assert_eq!(
        threefry(0x0370_7344_1319_8a2e, 0x85a3_08d3_243f_6a88),
        (0xc492_3a9c, 0x483d_f7a0)
    );
}

const SEED: u64 = 0x1234_5678_9abc_def0;

/// What `random` should give next.
fn next<T: crate::Number>(
    random: &Random,
    shape: &[usize],
    convert: impl Fn(u32, u32) -> T,
) -> Host<T> {
    let positions =
        (0..shape.iter().product::<usize>() as u64).map(|nth| random.position().wrapping_add(nth));
    let words = positions.map(|position| threefry(SEED, position));
    Host::new(shape, words.map(|(a, b)| convert(a, b)).collect::<Vec<T>>())
}

fn streams_follow_threefry(client: &Client) -> Result<()> {
    // The counter carries into its high word, and then wraps.
    for position in [0, (1 << 32) - 100, u64::MAX - 100] {
        let mut random = Random::at(SEED, position);
        for shape in [&[][..], &[0, 3], &[7, 43]] {
            next(&random, shape, |a, _| a).check(client, &random.bits(client, shape)?, position)?;
        }
        assert_eq!(random.position(), position.wrapping_add(302));
    }

    let (mut random, shape) = (Random::new(SEED), &[4001]);
    let wanted = next(&random, shape, |a, _| (a >> 8) as f32 / 16_777_216.0);
    wanted.check(client, &random.uniform(client, shape)?, "f32")?;
    let wanted = next(&random, shape, |a, _| {
        f16::from_f32((a >> 21) as f32 / 2048.0)
    });
    wanted.check(client, &random.uniform(client, shape)?, "f16")?;

    let wanted = next(&random, shape, |a, b| {
        let radius = (-2.0 * ((f64::from(a) + 1.0) / 2f64.powi(32)).ln()).sqrt();
        (radius * (f64::from(b) / 2f64.powi(32) * std::f64::consts::TAU).cos()) as f32
    });
    wanted.check_within(client, &random.normal(client, shape)?, 2e-3, "normal")?;
    let moment = |power| wanted.data.iter().map(|x| x.powi(power)).sum::<f32>() / 4001.0;
    assert!(moment(1).abs() < 0.06 && (moment(2) - 1.0).abs() < 0.08);
    Ok(())
}

fn doubles_keep_all_their_bits(client: &Client) -> Result<()> {
    let mut random = Random::new(SEED);
    let mut wanted = next(&random, &[101], |a, b| {
        ((u64::from(a) << 32 | u64::from(b)) >> 11) as f64 / 2f64.powi(53)
    });
    let got = random.uniform(client, &[101])?;
    wanted.check(client, &got, "uniform")?;
    wanted.data.sort_by(f64::total_cmp);
    wanted.check(
        client,
        &crate::sort(client, &got, 0, crate::Order::Ascending)?,
        "sorted",
    )
}
