//! European calls priced on a binomial tree: a cube for each option, and a unit for each leaf (the
//! AMD SDK's `BinomialOption`).

use crate::case::prelude::*;

/// Even, since each round of the loop takes two.
const STEPS: usize = 254;
const INTEREST: f32 = 0.02;
const VOLATILITY: f32 = 0.3;

/// The logarithm of a rise, and the discounted chances of a rise and of a fall.
#[device]
fn tree(years: f32) -> (f32, f32, f32) {
    let dt = years / STEPS as f32;
    let (jump, growth) = (VOLATILITY * dt.sqrt(), (INTEREST * dt).exp());
    let (up, down) = (jump.exp(), (-jump).exp());
    let chance = (growth - down) / (up - down);
    (jump, chance / growth, (1.0 - chance) / growth)
}

#[device]
fn payoff(spot: f32, strike: f32, jump: f32, leaf: usize) -> f32 {
    (spot * (jump * (2.0 * leaf as f32 - STEPS as f32)).exp() - strike).max(0.0)
}

#[kernel]
fn binomial(spots: &[f32], strikes: &[f32], years: &[f32], prices: &mut [f32]) {
    let mut a = Shared::<f32>::new(STEPS + 1);
    let mut b = Shared::<f32>::new(STEPS + 1);
    let (t, option) = (UNIT_POS, CUBE_POS);
    let (jump, rise, fall) = tree(years[option]);
    if t <= STEPS {
        a[t] = payoff(spots[option], strikes[option], jump, t);
    }
    sync_cube();
    let mut level = STEPS;
    while level > 0 {
        if t < level {
            b[t] = rise * a[t + 1] + fall * a[t];
        }
        sync_cube();
        if t < level - 1 {
            a[t] = rise * b[t + 1] + fall * b[t];
        }
        sync_cube();
        level -= 2;
    }
    if t == 0 {
        prices[option] = a[0];
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let n = std::hint::black_box(1024usize);
    let spread = |low: f32, high: f32, seed: u32| -> Vec<f32> {
        (0..n).map(|i| low + (high - low) * unit(i, seed)).collect()
    };
    let (spot, strike, term) = (
        spread(5.0, 30.0, 55),
        spread(1.0, 40.0, 56),
        spread(0.25, 10.0, 57),
    );
    let mut want = vec![0f32; n];
    trial.rayon(|| {
        want.par_iter_mut().enumerate().for_each(|(i, price)| {
            let (jump, rise, fall) = tree(term[i]);
            let mut values: [f32; STEPS + 1] =
                std::array::from_fn(|leaf| payoff(spot[i], strike[i], jump, leaf));
            for level in (1..=STEPS).rev() {
                for node in 0..level {
                    values[node] = rise * values[node + 1] + fall * values[node];
                }
            }
            *price = values[0];
        });
    })?;

    let grid = Grid::new(n, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (spots, strikes) = (client.create(&spot)?, client.create(&strike)?);
            let (years, mut prices) = (client.create(&term)?, client.zeros(n)?);
            trial.time(|| {
                launch!(binomial(
                    client,
                    grid,
                    &spots,
                    &strikes,
                    &years,
                    &mut prices
                ))
            })?;
            client.read(&prices)?
        }
        Peer(peer) => {
            let (spots, strikes) = (peer.create(&spot)?, peer.create(&strike)?);
            let (years, prices) = (peer.create(&term)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(spots, strikes, years, prices, n as i32)))?;
            peer.read(prices)?
        }
    };
    // Every level compounds the rounding of the chances.
    Tolerance::within(5e-3).check::<f32>(&got, &want)
}
