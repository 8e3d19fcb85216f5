//! The direct dedispersion of a pulsar search: for each trial dispersion, the 8-bit channels of a
//! radio telescope are delayed and summed. One unit a sample of a trial.

use crate::case::prelude::*;

#[kernel]
fn dedisperse(
    signal: &[u8],
    delays: &[u32],
    out: &mut [u32],
    channels: usize,
    recorded: usize,
    samples: usize,
    measures: usize,
) {
    let (t, measure) = (ABSOLUTE_POS_X, ABSOLUTE_POS_Y);
    if t < samples && measure < measures {
        let mut sum = 0u32;
        for channel in 0..channels {
            let delay = delays[measure * channels + channel] as usize;
            sum += signal[channel * recorded + t + delay] as u32;
        }
        out[measure * samples + t] = sum;
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (channels, samples, measures) = std::hint::black_box((256usize, 4000usize, 48usize));
    // The delay goes as the inverse square of the frequency, here from 1.5 down to 1.2 GHz.
    let delay = |i: usize| {
        let frequency = 1.5 - 0.3 * (i % channels) as f64 / channels as f64;
        (40.0 * (i / channels) as f64 * (frequency.powi(-2) - 1.5f64.powi(-2))).round() as u32
    };
    let table: Vec<u32> = (0..measures * channels).map(delay).collect();
    let recorded = samples + table[table.len() - 1] as usize;
    let noise: Vec<u8> = (0..channels * recorded)
        .map(|i| hash(i, 117) as u8)
        .collect();
    let mut want = vec![0u32; measures * samples];
    trial.rayon(|| {
        let series = want.par_chunks_mut(samples).zip(table.par_chunks(channels));
        series.for_each(|(sums, delays)| {
            sums.fill(0);
            for (channel, &delay) in noise.chunks(recorded).zip(delays) {
                for (sum, &power) in sums.iter_mut().zip(&channel[delay as usize..]) {
                    *sum += u32::from(power);
                }
            }
        });
    })?;

    let grid = Grid::new((samples.div_ceil(32), measures.div_ceil(8)), (32, 8));
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (signal, delays) = (client.create(&noise)?, client.create(&table)?);
            let mut out = client.zeros(want.len())?;
            trial.time(|| {
                launch!(dedisperse(
                    client, grid, &signal, &delays, &mut out, channels, recorded, samples, measures
                ))
            })?;
            client.read(&out)?
        }
        Peer(peer) => {
            let (signal, delays) = (peer.create(&noise)?, peer.create(&table)?);
            let out = peer.zeros(want.len())?;
            let [channels, recorded, samples, measures] =
                [channels, recorded, samples, measures].map(|size| size as i32);
            let arguments = (signal, delays, out, channels, recorded, samples, measures);
            trial.time(|| peer.launch(grid, &arguments))?;
            peer.read(out)?
        }
    };
    Tolerance::EXACT.check::<u32>(&got, &want)
}
