//! One contestant's timed runs of one case.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::case::Case;
use crate::contestant::Contestant;

/// Milliseconds, each with the wait for the work's end.
pub struct Times {
    /// It includes compiling the kernel.
    pub first: f64,
    sorted: Vec<f64>,
}

impl Times {
    pub fn min(&self) -> Option<f64> {
        self.sorted.first().copied()
    }

    pub fn median(&self) -> Option<f64> {
        self.sorted.get(self.sorted.len() / 2).copied()
    }
}

pub struct Trial<'a> {
    pub contestant: &'a Contestant,
    repeats: usize,
    times: RefCell<Vec<f64>>,
}

fn milliseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

impl<'a> Trial<'a> {
    /// Runs the case once and then `repeats` times more, and checks the last result.
    pub fn run(case: &Case, contestant: &'a Contestant, repeats: usize) -> Result<Times> {
        let build = match contestant {
            Contestant::Peer(peer) => milliseconds(|| peer.load(case.name, case.opencl))?,
            _ => 0.0,
        };
        let trial = Self {
            contestant,
            repeats,
            times: RefCell::default(),
        };
        (case.run)(&trial)?;
        let mut times = trial.times.into_inner().into_iter();
        let first = build + times.next().context("the case timed nothing")?;
        let mut sorted: Vec<f64> = times.collect();
        sorted.sort_by(f64::total_cmp);
        Ok(Times { first, sorted })
    }

    /// Times `work`, which must leave the same result however often it runs.
    pub fn time(&self, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        // Lets rayon's threads stop spinning.
        std::thread::sleep(Duration::from_millis(20));
        let run = |_| milliseconds(|| work().and_then(|()| self.contestant.finish()));
        self.times
            .replace((0..=self.repeats).map(run).collect::<Result<_>>()?);
        Ok(())
    }

    /// Times `work` if rayon is the contestant, and otherwise runs it once for its result.
    pub fn rayon(&self, mut work: impl FnMut()) -> Result<()> {
        let mut work = || {
            work();
            Ok(())
        };
        match self.contestant {
            Contestant::Rayon => self.time(work),
            _ => work(),
        }
    }
}
