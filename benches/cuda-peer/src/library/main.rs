//! Times the library on a GPU: its products beside cuBLAS, and the rest beside the memory's bandwidth.

mod cublas;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use gridlane::backend::Native;
use gridlane::prelude::*;
use gridlane_ops::{self as ops, Real};

use cublas::Cublas;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The least share of the bandwidth that an operation should reach.
const OF_BANDWIDTH: f64 = 0.85;
/// The elements of each result that are checked on the host.
const CHECKED: usize = 64;

/// Times products beside cuBLAS, and maps, sums and matrix-vector products beside the memory's bandwidth.
#[derive(Parser)]
struct Arguments {
    /// The index of the GPU
    #[arg(long, default_value_t = 0)]
    gpu: u16,
    /// The cuBLAS library [default: the system's, if it has one]
    #[arg(long, value_name = "PATH")]
    cublas: Option<OsString>,
    /// Use tiny inputs and one run: a quick check, not a benchmark
    #[arg(long)]
    small: bool,
}

struct Bench {
    client: Client,
    cublas: Option<Cublas>,
    bandwidth: f64,
    /// The side of a product, and of the matrices that only stream through.
    sides: [usize; 2],
    /// The timed runs, and the calls in each.
    runs: [usize; 2],
}

/// Small whole numbers, so that sums are exact in any order. A short pattern would hide a wrong stride.
fn element(nth: usize) -> f64 {
    ((nth as u64)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(nth as u32 % 23)
        % 5) as f64
        - 2.0
}

fn judged(ratio: f64, target: f64) -> String {
    format!(
        "{ratio:.2}, {} the target of {target}",
        if ratio < target { "UNDER" } else { "meets" }
    )
}

impl Bench {
    fn matrix<T: Real>(&self, side: usize, first: usize) -> Outcome<TensorBuffer<T>> {
        let data =
            Vec::from_iter((first..first + side * side).map(|nth| T::from_f64(element(nth))));
        Ok(self.client.create_tensor(&[side, side], data)?)
    }

    /// The median time of a call. `calls` makes so many, and waits.
    fn seconds(&self, mut calls: impl FnMut(usize) -> Outcome) -> Outcome<f64> {
        let [runs, each] = self.runs;
        calls(1)?;
        let run = |_| {
            let start = Instant::now();
            calls(each).map(|()| start.elapsed().as_secs_f64() / each as f64)
        };
        let mut times = (0..runs).map(run).collect::<Outcome<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(times[runs / 2])
    }

    fn check<T: Real>(
        &self,
        name: &str,
        result: &TensorBuffer<T>,
        wanted: impl Fn(usize) -> f64,
    ) -> Outcome {
        let got = self.client.read_tensor(result)?;
        match (0..CHECKED)
            .map(|nth| (got.len() - 1) * nth / (CHECKED - 1))
            .find(|&at| got[at] != T::from_f64(wanted(at)))
        {
            Some(at) => Err(format!(
                "{name}: element {at} is {}, not {}",
                got[at].to_f64(),
                wanted(at)
            )
            .into()),
            None => Ok(()),
        }
    }

    /// Checks an operation, and gives its time.
    fn ours<T: Real>(
        &self,
        name: &str,
        call: impl Fn() -> gridlane::Result<TensorBuffer<T>>,
        wanted: impl Fn(usize) -> f64,
    ) -> Outcome<f64> {
        self.check(name, &call()?, wanted)?;
        self.seconds(|count| {
            (0..count).try_for_each(|_| call().map(drop))?;
            Ok(self.client.sync()?)
        })
    }

    /// `ty` is the `cudaDataType`.
    fn product<T: Real>(&self, name: &str, ty: i32, target: f64) -> Outcome {
        let (client, side) = (&self.client, self.sides[0]);
        let (a, b, c) = (
            self.matrix::<T>(side, 0)?,
            self.matrix::<T>(side, 7)?,
            self.matrix::<T>(side, 0)?,
        );
        let wanted = |at: usize| {
            (0..side)
                .map(|k| element(at / side * side + k) * element(7 + k * side + at % side))
                .sum()
        };
        let rate = |seconds: f64| 2.0 * (side as f64).powi(3) / seconds / 1e12;
        let ours = rate(self.ours(name, || ops::matmul(client, &a, &b), wanted)?);
        let Some(cublas) = &self.cublas else {
            println!("{name:14}{ours:8.1} TFLOP/s; there is no cuBLAS to compare with");
            return Ok(());
        };
        let held = [
            client.resource(a.buffer())?,
            client.resource(b.buffer())?,
            client.resource(c.buffer())?,
        ];
        let addresses = held.each_ref().map(|it| match it.native() {
            Some(&Native::Address(address)) => address,
            _ => unreachable!("this is a CUDA device"),
        });
        // SAFETY: the three are dense and held in place, and the client is idle.
        let theirs = rate(
            self.seconds(|count| unsafe { cublas.multiply(addresses, side as i32, ty, count) })?,
        );
        drop(held);
        self.check("cuBLAS", &c, wanted)?;
        println!(
            "{name:14}{ours:8.1} TFLOP/s, and cuBLAS {theirs:.1}: {}",
            judged(ours / theirs, target)
        );
        Ok(())
    }

    fn streams<T: Real>(&self, ty: &str) -> Outcome {
        let (client, side) = (&self.client, self.sides[1]);
        let x = self.matrix::<T>(side, 0)?;
        let (row, turned) = (
            ops::reshape(&x.slice(0, ..1)?, &[side])?,
            x.permute(&[1, 0])?,
        );
        let line = |each: &dyn Fn(usize) -> f64| (0..side).map(each).sum::<f64>();
        let times = [
            (
                "map",
                2,
                self.ours(
                    "map",
                    || ops::map(client, &x, device_fn!(|x: T| x + x)),
                    |at| 2.0 * element(at),
                )?,
            ),
            (
                "sum",
                1,
                self.ours(
                    "sum",
                    || ops::sum(client, &x, 1),
                    |at| line(&|k| element(at * side + k)),
                )?,
            ),
            (
                "matvec",
                1,
                self.ours(
                    "matvec",
                    || ops::matvec(client, &x, &row),
                    |at| line(&|k| element(at * side + k) * element(k)),
                )?,
            ),
            (
                "vecmat",
                1,
                self.ours(
                    "vecmat",
                    || ops::matvec(client, &turned, &row),
                    |at| line(&|k| element(k * side + at) * element(k)),
                )?,
            ),
        ];
        for (name, passes, seconds) in times {
            let rate = (passes * side * side * size_of::<T>()) as f64 / seconds;
            let (name, verdict) = (
                format!("{name} {ty}"),
                judged(rate / self.bandwidth, OF_BANDWIDTH),
            );
            println!(
                "{name:14}{:8.0} GB/s of {:.0}: {verdict}",
                rate / 1e9,
                self.bandwidth / 1e9
            );
        }
        Ok(())
    }
}

fn run(arguments: &Arguments) -> Outcome {
    let client = Client::open(&format!("cuda:{}", arguments.gpu))?;
    println!(
        "{}, {}",
        client.properties().name,
        client.properties().engine
    );
    let (sides, runs) = if arguments.small {
        ([16, 64], [1, 1])
    } else {
        ([4096, 16_384], [7, 20])
    };
    let bench = Bench {
        cublas: Cublas::load(arguments.cublas.as_deref(), arguments.gpu)?,
        bandwidth: cublas::bandwidth(arguments.gpu)?,
        client,
        sides,
        runs,
    };
    bench.product::<f16>("matmul f16", 2, 0.7)?;
    bench.product::<f32>("matmul f32", 0, 0.85)?;
    bench.streams::<f16>("f16")?;
    bench.streams::<f32>("f32")
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("error: {reason}");
            ExitCode::FAILURE
        }
    }
}
