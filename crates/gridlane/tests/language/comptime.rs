//! What the host works out while a kernel is compiled.

use std::sync::atomic::{AtomicU32, Ordering};

use gridlane::prelude::*;

use crate::{agree_with_rust, client};

agree_with_rust!(recursion, large_table, from_a_macro);

#[device]
fn fibonacci(a: u32, b: u32, #[comptime] steps: u32) -> u32 {
    if steps == 0 {
        a
    } else {
        fibonacci(b, a.wrapping_add(b), steps - 1)
    }
}

#[device]
fn recursion(a: u32, b: u32) -> u32 {
    fibonacci(a, b, 30)
}

static SQUARES: [u32; 1 << 16] = {
    let (mut table, mut i) = ([0; 1 << 16], 0);
    while i < table.len() {
        table[i] = (i * i) as u32;
        i += 1;
    }
    table
};

#[device]
fn large_table(a: u32, b: u32) -> u32 {
    let mut hash = SQUARES[(a ^ b) as usize & 0xffff];
    #[unroll]
    for i in 0..100 {
        hash ^= SQUARES[i * 601];
    }
    hash
}

macro_rules! doubling {
    ($name:ident($a:ident, $b:ident) = $value:expr) => {
        #[device]
        fn $name($a: u32, $b: u32) -> u32 {
            let a = 2;
            ($value % 1000) * a + $value % 7
        }
    };
}

doubling!(from_a_macro(a, b) = a ^ b);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Step {
    Add(u32),
    Named(String),
    Keep,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Plan {
    step: Step,
    limit: Option<u32>,
    weights: Vec<u32>,
}

impl Plan {
    fn total(&self) -> u32 {
        self.weights.iter().sum()
    }
}

#[device]
fn take(x: u32, #[comptime] step: Step) -> u32 {
    match step {
        Step::Add(amount) => x + amount,
        Step::Named(name) if name == "double" => x * 2,
        Step::Named(_) | Step::Keep => x,
    }
}

#[kernel]
fn follow(x: &mut [u32], #[comptime] plan: &Plan) {
    let mut value = take(x[UNIT_POS], comptime!(plan.step.clone()));
    if let Some(limit) = plan.limit {
        value = value.min(limit);
    }
    x[UNIT_POS] = value * plan.weights[UNIT_POS] + comptime!(plan.total());
}

#[test]
fn a_kernel_is_specialised_on_any_host_value() {
    let client = client();
    for (step, limit, expected) in [
        (Step::Add(5), None, [17, 81]),
        (Step::Add(6), Some(7), [18, 81]),
        (Step::Named("double".into()), None, [13, 51]),
        (Step::Keep, Some(1), [12, 21]),
    ] {
        let (mut x, weights) = (client.create(&[1, 2]).unwrap(), vec![1, 10]);
        follow::launch(
            &client,
            Grid::new(1, 2),
            &mut x,
            &Plan {
                step,
                limit,
                weights,
            },
        )
        .unwrap();
        assert_eq!(client.read(&x).unwrap(), expected);
    }
}

#[kernel]
fn polynomial(x: &mut [u32], #[comptime] coefficients: &[u32]) {
    let mut value = comptime!(coefficients.iter().min().copied()).unwrap_or(0);
    #[unroll]
    for coefficient in coefficients {
        value = value * x[0] + coefficient;
    }
    x[0] = value;
}

#[test]
fn a_comptime_slice_can_have_any_length() {
    let client = client();
    for (coefficients, expected) in [(&[][..], 0), (&[7], 77), (&[3, 2, 4], 2324)] {
        let mut x = client.create(&[10]).unwrap();
        polynomial::launch(&client, Grid::new(1, 1), &mut x, coefficients).unwrap();
        assert_eq!(client.read(&x).unwrap(), [expected]);
    }
}

static TRACES: AtomicU32 = AtomicU32::new(0);

#[kernel]
fn describe<const N: usize>(out: &mut [f32], #[comptime] scale: f32, #[comptime] name: &str) {
    comptime!(TRACES.fetch_add(1, Ordering::Relaxed));
    let mut tile = Shared::<f32>::new(comptime!(device_properties().plane_dim as usize * N));
    tile[0] = scale;
    out[0] = tile.len() as f32 * tile[0];
    #[unroll]
    for i in 0..2 {
        out[i + 1] = comptime!(format!("{name}{}", i * 10).len() + CUBE_DIM) as f32;
    }
}

#[test]
fn comptime_code_sees_the_device_and_runs_once_a_variant() {
    let client = client();
    let (mut out, plane) = (
        client.empty(3).unwrap(),
        client.properties().plane_dim as f32,
    );
    for scale in [0.5, 0.5, 2.0, 0.5] {
        describe::launch::<4>(&client, Grid::new(1, 1), &mut out, scale, "abc").unwrap();
        assert_eq!(client.read(&out).unwrap(), [plane * 4.0 * scale, 5.0, 6.0]);
    }
    assert_eq!(TRACES.load(Ordering::Relaxed), 2);
}
