//! Every operation over widths, axes, batch sizes and layouts, beside the obvious `rayon` loop.

mod elements;
mod images;
mod lines;
mod products;

use std::cell::RefCell;

use gridlane::{Client, TensorBuffer};
use gridlane_ops::Random;

use crate::Result;
use crate::race::{Rules, time};

type Floats = TensorBuffer<f32>;

/// About how many elements each case has.
const ELEMENTS: usize = 3 << 18;
const WIDTHS: [usize; 8] = [2, 3, 8, 16, 17, 50, 768, 65_536];

struct Sweep<'a> {
    client: &'a Client,
    /// Only the cases that have one of these in their names run, if there are any.
    filters: &'a [String],
    random: RefCell<Random>,
    ratios: RefCell<Vec<(f64, String)>>,
}

impl Sweep<'_> {
    /// Numbers in `[0, 1)`, on the device and on the host.
    fn input(&self, shape: &[usize]) -> Result<(Floats, Vec<f32>)> {
        let x = self.random.borrow_mut().uniform(self.client, shape)?;
        let copy = self.client.read(&x)?;
        Ok((x, copy))
    }

    /// Random numbers below `end`.
    fn indices(&self, shape: &[usize], end: usize) -> Result<(TensorBuffer<u32>, Vec<u32>)> {
        let bits = self.random.borrow_mut().bits(self.client, shape)?;
        let indices = Vec::from_iter(
            self.client
                .read(&bits)?
                .iter()
                .map(|bits| bits % end as u32),
        );
        Ok((self.client.create_tensor(shape, &indices)?, indices))
    }

    fn case<T: gridlane::Element + gridlane::Numeric>(
        &self,
        name: String,
        ours: impl Fn() -> gridlane::Result<TensorBuffer<T>>,
        peer: impl Fn(&mut [T]),
    ) -> Result {
        if self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter)) {
            let times = time(self.client, &name, Rules::BRISK, &ours, &[("rayon", &peer)])?;
            let (own, peer) = (times[0] * 1e3, times[1] * 1e3);
            println!(
                "{name:52}gridlane {own:8.3} ms   rayon {peer:8.3} ms   ratio {:.2}",
                peer / own
            );
            self.ratios.borrow_mut().push((peer / own, name));
        }
        Ok(())
    }
}

pub fn run(client: &Client, filters: &[String]) -> Result {
    let sweep = Sweep {
        client,
        filters,
        random: Random::new(3).into(),
        ratios: RefCell::default(),
    };
    for run in [elements::run, lines::run, products::run, images::run] {
        run(&sweep)?;
    }
    let ratios = sweep.ratios.into_inner();
    let mean = (ratios.iter().map(|it| it.0.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!(
        "\n{} cases, with a geometric mean of {mean:.2}",
        ratios.len()
    );
    for (ratio, name) in ratios.iter().filter(|it| it.0 < 0.8) {
        println!("under 0.8: {name}, {ratio:.2}");
    }
    Ok(())
}
