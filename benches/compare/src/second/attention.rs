//! Online softmax over tiles of keys, one query for each unit (FlashAttention).

use crate::case::prelude::*;

const HEAD: usize = 64;
const KEYS: usize = 32;

#[kernel]
fn attention(q: &[f32], k: &[f32], v: &[f32], out: &mut [f32], seq: usize) {
    let mut keys = Shared::<f32>::new(KEYS * HEAD);
    let mut values = Shared::<f32>::new(KEYS * HEAD);
    let head = CUBE_POS_Y * seq * HEAD;
    let own = head + ABSOLUTE_POS_X * HEAD;
    let (mut query, mut sum) = ([0.0f32; HEAD], [0.0f32; HEAD]);
    for d in 0..HEAD {
        query[d] = q[own + d] * 0.125;
    }
    let (mut top, mut total) = (-1e30f32, 0.0f32);
    for tile in (0..seq).step_by(KEYS) {
        for i in (UNIT_POS..KEYS * HEAD).step_by(64) {
            keys[i] = k[head + tile * HEAD + i];
            values[i] = v[head + tile * HEAD + i];
        }
        sync_cube();
        for j in 0..KEYS {
            let mut score = 0.0f32;
            for d in 0..HEAD {
                score += query[d] * keys[j * HEAD + d];
            }
            let next = top.max(score);
            let (fade, weight) = ((top - next).exp(), (score - next).exp());
            total = total * fade + weight;
            for d in 0..HEAD {
                sum[d] = sum[d] * fade + weight * values[j * HEAD + d];
            }
            top = next;
        }
        sync_cube();
    }
    for d in 0..HEAD {
        out[own + d] = sum[d] / total;
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (heads, seq) = std::hint::black_box((4, 512));
    let [qs, ks, vs] = [13, 14, 15].map(|seed| {
        centred(heads * seq * HEAD, seed)
            .iter()
            .map(|x| 4.0 * x)
            .collect::<Vec<_>>()
    });
    let mut want = qs.clone();
    trial.rayon(|| {
        let [qs, ks, vs] = [&qs, &ks, &vs].map(|all| all.as_chunks::<HEAD>().0);
        want.par_chunks_mut(HEAD).enumerate().for_each(|(i, out)| {
            let (query, head) = (qs[i].map(|x| x * 0.125), i / seq * seq);
            let (mut sum, mut top, mut total) = ([0.0f32; HEAD], -1e30f32, 0.0);
            for (key, value) in ks[head..][..seq].iter().zip(&vs[head..]) {
                // Eight partial sums, so that the product vectorises.
                let mut parts = [0.0f32; 8];
                for (a, b) in query.as_chunks::<8>().0.iter().zip(key.as_chunks::<8>().0) {
                    parts = std::array::from_fn(|l| parts[l] + a[l] * b[l]);
                }
                let score: f32 = parts.iter().sum();
                let next = top.max(score);
                let (fade, weight) = ((top - next).exp(), (score - next).exp());
                total = total * fade + weight;
                sum.iter_mut()
                    .zip(value)
                    .for_each(|(s, v)| *s = *s * fade + weight * v);
                top = next;
            }
            out.iter_mut()
                .zip(sum)
                .for_each(|(out, s)| *out = s / total);
        });
    })?;

    let grid = Grid::new((8, 4), 64);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (q, k, v) = (
                client.create(&qs)?,
                client.create(&ks)?,
                client.create(&vs)?,
            );
            let mut out = client.create(&qs)?;
            trial.time(|| launch!(attention(client, grid, &q, &k, &v, &mut out, seq)))?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (q, k, v) = (peer.create(&qs)?, peer.create(&ks)?, peer.create(&vs)?);
            let out = peer.create(&qs)?;
            trial.time(|| peer.launch(grid, &(q, k, v, out, seq as i32)))?;
            peer.read(out)?
        }
    };
    Tolerance::within(1e-5).check::<f32>(&got, &want)
}
