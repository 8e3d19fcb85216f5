//! Attention, its cache, and the rotary embedding.

use gridlane::Result;
use gridlane::prelude::*;
use gridlane_conformance::{on_every_device, open};

use super::{Host, LAYOUTS, assert_refused};
use crate::{self as ops, Attention, Cursor, KeyValueCache, Pairing, Real, Rotary};

on_every_device!(
    attention_weighs_the_values,
    attention_on_halves_is_close,
    one_graph_decodes_token_after_token,
    rotations_are_exact_far_into_a_text
);

fn attend(
    [q, k, v]: [&Host<f32>; 3],
    mask: Option<&Host<f32>>,
    is_causal: bool,
    scale: f64,
) -> Host<f32> {
    let (queries, keys, together) = (q.shape[2], k.shape[2], q.shape[1] / k.shape[1]);
    let rows = super::coordinates(&q.shape[..3]).flat_map(|row| {
        let [batch, head, query] = row[..] else {
            unreachable!()
        };
        let score = |key: usize| {
            let terms = (0..q.shape[3]).map(|at| {
                q.at(&[batch, head, query, at]) * k.at(&[batch, head / together, key, at])
            });
            let added = mask.map_or(0.0, |mask| mask.at(&[batch, head, query, key]));
            let is_hidden = is_causal && key + queries > query + keys;
            if is_hidden {
                0.0
            } else {
                (terms.map(f64::from).sum::<f64>() * scale + f64::from(added)).exp()
            }
        };
        let powers = Vec::from_iter((0..keys).map(score));
        let total = powers.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        (0..v.shape[3]).map(move |at| {
            let terms = (0..keys)
                .map(|key| powers[key] * f64::from(v.at(&[batch, head / together, key, at])));
            (terms.sum::<f64>() / total) as f32
        })
    });
    Host::new(
        &[&q.shape[..3], &v.shape[3..]].concat(),
        Vec::from_iter(rows),
    )
}

/// The batch, the heads, the groups, the queries and the keys.
fn check<T: Real>(
    client: &Client,
    case @ [batch, heads, groups, queries, keys]: [usize; 5],
    [depth, width]: [usize; 2],
    seed: usize,
) -> Result<()> {
    let own = |x: &Host<f32>| Host::<T>::tabulate(&x.shape, |index| x.at(index).cast());
    let q = Host::<f32>::random(&[batch, heads, queries, depth], 3, 1);
    let (k, v) = (
        Host::random(&[batch, groups, keys, depth], 3, 2),
        Host::random(&[batch, groups, keys, width], 9, 3),
    );
    let mut mask = Host::<f32>::random(&[batch, 1, [queries, 1][seed / 2 % 2], keys], 2, 4);
    // The first query sees nothing, and the others not every key.
    for (at, added) in mask.data.iter_mut().enumerate() {
        *added = if at < keys && batch * queries > 1 || *added == 2.0 {
            f32::NEG_INFINITY
        } else {
            *added
        };
    }
    let (is_causal, mask) = (!seed.is_multiple_of(3), (seed % 2 == 1).then_some(&mask));
    let (mut options, mut scale) = (
        if is_causal {
            Attention::causal()
        } else {
            Attention::default()
        },
        (depth as f64).powf(-0.5),
    );
    if let Some(mask) = mask {
        (options, scale) = (
            options
                .with_mask(&own(mask).upload(client, LAYOUTS[seed % 3])?)
                .with_scale(0.3),
            0.3,
        );
    }
    let [own_q, own_k, own_v] =
        [&q, &k, &v].map(|it| own(it).upload(client, LAYOUTS[seed / 4 % 3]));
    let got = ops::attention(client, &own_q?, &own_k?, &own_v?, &options)?;
    let tolerance = if size_of::<T>() == 2 { 5e-3 } else { 2e-5 };
    own(&attend([&q, &k, &v], mask, is_causal, scale)).check_within(
        client,
        &got,
        tolerance,
        (case, seed),
    )
}

fn attention_weighs_the_values(client: &Client) -> Result<()> {
    // Deep enough for two passes, with more queries than keys, and with no keys.
    let cases = [
        [2, 4, 2, 5, 9],
        [2, 2, 1, 37, 41],
        [1, 2, 2, 1, 800],
        [1, 1, 1, 4, 803],
        [1, 1, 1, 9, 3],
        [2, 3, 1, 2, 770],
        [1, 1, 1, 5, 0],
    ];
    cases
        .into_iter()
        .enumerate()
        .try_for_each(|(seed, case)| check::<f32>(client, case, [10, 5], seed))
}

/// These are on fragments where the device has matrix units.
/// One key scores 0 and has the value `first`. All the others have the same score, and the same value.
fn average<T: Real>(
    client: &Client,
    keys: usize,
    score: f32,
    [first, rest]: [f32; 2],
) -> Result<f64> {
    let rows = |count, element: &dyn Fn(usize, usize) -> f32| {
        Host::tabulate(&[count, 16], |at| T::from_f32(element(at[0], at[1])))
            .upload(client, LAYOUTS[0])
    };
    let (q, k) = (
        rows(4, &|_, _| 1.0)?,
        rows(keys, &|key, at| {
            if key > 0 && at == 0 { score } else { 0.0 }
        })?,
    );
    let v = rows(keys, &|key, _| if key > 0 { rest } else { first })?;
    let mixed = ops::attention(client, &q, &k, &v, &Attention::default().with_scale(1.0))?;
    Ok(client.read(&mixed)?[0].to_f64())
}

fn attention_on_halves_is_close(client: &Client) -> Result<()> {
    let faint = average::<f16>(client, 65, -17.5, [0.0, 1000.0])?;
    assert!(
        (faint / (64e3 * (-17.5_f64).exp()) - 1.0).abs() < 2e-3,
        "{faint}"
    );
    assert_eq!(average::<bf16>(client, 256, -0.6875, [255.0; 2])?, 255.0);
    check::<f16>(client, [1, 2, 1, 70, 135], [32, 16], 2)?;
    check::<f16>(client, [1, 1, 1, 9, 3], [32, 16], 2)?;
    check::<f16>(client, [1, 1, 1, 5, 0], [32, 16], 0)?;
    check::<f16>(client, [2, 1, 1, 5, 40], [16, 48], 1)
}

fn one_graph_decodes_token_after_token(client: &Client) -> Result<()> {
    let (text, rotary) = (
        Host::<f32>::random(&[2, 6, 4], 3, 1),
        Rotary::new(client, 4, 50.0, Pairing::Halves)?,
    );
    let text = text.upload(client, LAYOUTS[0])?;
    let turned = rotary.apply(client, &text, 0)?;
    let wanted = ops::attention(client, &turned, &turned, &text, &Attention::causal())?;

    let (mut cache, mut cursor) = (KeyValueCache::<f32>::default(), Cursor::new(client, 70)?);
    let mut token = ops::empty::<f32>(client, &[2, 1, 4])?;
    cache.append(client, &turned.slice(1, ..3)?, &text.slice(1, ..3)?)?;
    let short = Cursor::<f32>::new(client, 8)?;
    assert_refused(cache.store_at(client, &token, &token, &short), "`reserve`");
    assert_refused(
        cache.reserve(client, [&[2, 1, 5]; 2], &cursor),
        "it holds keys",
    );
    cache.reserve(client, [token.shape(); 2], &cursor)?;
    let graph = client.record(|| {
        let turned = rotary.apply_at(client, &token, &cursor)?;
        let [keys, values] = cache.store_at(client, &turned, &token, &cursor)?;
        ops::attention(client, &turned, &keys, &values, &cursor.attention())
    })?;
    for position in 3..6 {
        ops::copy(client, &text.slice(1, position..=position)?, &mut token)?;
        cursor.move_to(client, cache.len())?;
        client.replay(&graph)?;
        cache.advance();
        let wanted = Host::new(
            &[2, 1, 4],
            client.read_tensor(&wanted.slice(1, position..=position)?)?,
        );
        wanted.check_within(client, graph.output(), 1e-5, position)?;
    }
    assert_refused(cursor.move_to(client, 70), "no position 70");
    Ok(())
}

#[test]
fn passes_on_fragments_are_merged() -> Result<()> {
    check::<f16>(&open("interpreter"), [1, 1, 1, 4, 8300], [16, 16], 1)
}

#[test]
fn random_shapes_on_the_cpu() -> Result<()> {
    let (client, mut rng) = (open("cpu"), fastrand::Rng::with_seed(7));
    (0..24).try_for_each(|seed| {
        let (groups, queries) = (rng.usize(1..3), rng.usize(1..[4, 40][seed % 5 % 2]));
        check::<f32>(
            &client,
            [
                rng.usize(1..3),
                groups * rng.usize(1..3),
                groups,
                queries,
                rng.usize(1..70),
            ],
            [64, 40],
            seed,
        )
    })
}

#[test]
fn the_cache_grows_and_forgets() -> Result<()> {
    let (client, mut cache) = (&open("sanitizer"), KeyValueCache::<f16>::default());
    let (keys, values) = (
        Host::<f32>::random(&[2, 150, 3], 99, 1),
        Host::<f32>::random(&[2, 150, 2], 99, 2),
    );
    let own = [
        keys.upload(client, LAYOUTS[1])?,
        values.upload(client, LAYOUTS[2])?,
    ];
    for (first, end) in [(0, 0), (0, 60), (60, 61), (61, 70), (50, 150)] {
        cache.truncate(first);
        client.warm(|| cache.append(client, &own[0], &own[1]).map(drop))?;
        let all = cache.append(
            client,
            &own[0].slice(1, first..end)?,
            &own[1].slice(1, first..end)?,
        )?;
        assert_eq!(cache.len(), end);
        for (all, host) in all.iter().zip([&keys, &values]) {
            Host::tabulate(&[2, end, host.shape[2]], |index| {
                f16::from_f32(host.at(index))
            })
            .check(client, all, end)?;
        }
    }
    assert_refused(
        cache.append(client, &own[1], &own[1]),
        "it holds keys [2, 150, 3]",
    );
    assert_refused(
        cache.append(client, &own[0], &own[1].slice(1, 1..)?),
        "only their last axes",
    );
    let (three, options) = (ops::empty::<f32>(client, &[3, 1, 3])?, Attention::default());
    assert_refused(
        ops::attention(client, &three, &own[0], &own[1], &options),
        "a multiple of the keys'",
    );
    assert_refused(
        ops::attention(client, &own[1], &own[0], &own[1], &options),
        "keys as long as queries",
    );
    Ok(())
}

fn rotations_are_exact_far_into_a_text(client: &Client) -> Result<()> {
    let x = Host::<f32>::random(&[19, 3, 70], 9, 1);
    for (nth, (pairing, first)) in [
        (Pairing::Halves, 0),
        (Pairing::Neighbours, 5),
        (Pairing::Halves, 3_000_000),
    ]
    .into_iter()
    .enumerate()
    {
        let wanted = Host::tabulate(&x.shape, |index| {
            let (pair, side) = if pairing == Pairing::Halves {
                (index[2] % 35, index[2] / 35)
            } else {
                (index[2] / 2, index[2] % 2)
            };
            let places = if pairing == Pairing::Halves {
                [pair, pair + 35]
            } else {
                [2 * pair, 2 * pair + 1]
            };
            let [a, b] = places.map(|at| f64::from(x.at(&[index[0], index[1], at])));
            let (sin, cos) =
                ((first + index[1]) as f64 * 1e4f64.powf(-(pair as f64) / 35.0)).sin_cos();
            [a * cos - b * sin, a * sin + b * cos][side] as f32
        });
        let got = Rotary::new(client, 70, 1e4, pairing)?.apply(
            client,
            &x.upload(client, LAYOUTS[nth])?,
            first,
        )?;
        wanted.check_within(client, &got, 1e-5, (pairing, first))?;
    }
    assert_refused(Rotary::new(client, 7, 1e4, Pairing::Halves), "even width");
    assert_refused(
        Rotary::new(client, 8, -1.0, Pairing::Halves),
        "cannot turn by NaN",
    );
    Ok(())
}
