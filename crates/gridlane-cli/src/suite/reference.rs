//! Inputs, what each kernel must make of them, and how results are compared.

use std::f32::consts::TAU;

/// Seeded samples of the standard normal distribution.
pub fn normal(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut samples = vec![0.0; len.next_multiple_of(2)];
    for pair in samples.as_chunks_mut().0 {
        let radius = (-2.0 * (1.0 - rng.f32()).ln()).sqrt();
        let (sin, cos) = (TAU * rng.f32()).sin_cos();
        *pair = [radius * cos, radius * sin];
    }
    samples.truncate(len);
    samples
}

/// Seeded numbers below 256.
pub fn bytes(len: usize, seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.u8(..).into()).collect()
}

pub fn saxpy(a: f32, x: &[f32], y: &[f32]) -> Vec<f32> {
    x.iter().zip(y).map(|(x, y)| a * x + y).collect()
}

pub fn gelu(x: &[f32]) -> Vec<f32> {
    // ½ (1 + tanh u) is 1 / (1 + exp(-2u)), which is quicker and is not the kernel's own formula.
    let gelu = |&v: &f32| v / (1.0 + (-1.595_769 * (v + 0.044_715 * v * v * v)).exp());
    x.iter().map(gelu).collect()
}

pub fn reduce(x: &[f32]) -> Vec<f32> {
    x.chunks(256).map(|tile| tile.iter().sum()).collect()
}

pub fn matmul(a: &[f32], b: &[f32], n: usize) -> Vec<f32> {
    let mut c = vec![0.0; n * n];
    for (c_row, a_row) in c.chunks_mut(n).zip(a.chunks(n)) {
        for (factor, b_row) in a_row.iter().zip(b.chunks(n)) {
            for (sum, term) in c_row.iter_mut().zip(b_row) {
                *sum += factor * term;
            }
        }
    }
    c
}

pub fn mandelbrot(n: usize) -> Vec<u32> {
    let escape = |at: usize| {
        let cx = -2.0 + 3.0 * (at % n) as f32 / n as f32;
        let cy = -1.5 + 3.0 * (at / n) as f32 / n as f32;
        let (mut x, mut y, mut rounds) = (0.0f32, 0.0f32, 0);
        while rounds < 256 && x * x + y * y <= 4.0 {
            (x, y, rounds) = (x * x - y * y + cx, 2.0 * x * y + cy, rounds + 1);
        }
        rounds
    };
    (0..n * n).map(escape).collect()
}

pub fn stencil(u: &[f32], n: usize) -> Vec<f32> {
    let mut v = vec![0.0; n * n];
    for y in 1..n - 1 {
        for i in y * n + 1..(y + 1) * n - 1 {
            v[i] = 0.25 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n]);
        }
    }
    v
}

pub fn histogram(x: &[u32]) -> Vec<u32> {
    let mut bins = vec![0; 256];
    for &value in x {
        bins[value as usize] += 1;
    }
    bins
}

pub fn softmax(x: &[f32], cols: usize) -> Vec<f32> {
    let mut y: Vec<f32> = x.iter().map(|x| x.exp()).collect();
    for row in y.chunks_mut(cols) {
        let sum: f32 = row.iter().sum();
        row.iter_mut().for_each(|e| *e /= sum);
    }
    y
}

pub fn nbody(p: &[f32], n: usize) -> Vec<f32> {
    let mut acc = vec![0.0; 3 * n];
    for i in 0..n {
        for j in 0..i {
            let d = [0, n, 2 * n].map(|run| p[run + j] - p[run + i]);
            let square = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01;
            let weight = 1.0 / (square * square.sqrt());
            for (axis, d) in d.into_iter().enumerate() {
                acc[axis * n + i] += d * weight;
                acc[axis * n + j] -= d * weight;
            }
        }
    }
    acc
}

pub fn transpose(x: &[f32], n: usize) -> Vec<f32> {
    (0..n * n).map(|at| x[at % n * n + at / n]).collect()
}

/// `Err` says what is wrong.
pub type Verdict = Result<(), String>;

fn all<T: Copy + std::fmt::Display>(
    got: &[T],
    wanted: &[T],
    agree: impl Fn(T, T) -> bool,
) -> Verdict {
    if got.len() != wanted.len() {
        return Err(format!(
            "there are {} elements, not {}",
            got.len(),
            wanted.len()
        ));
    }
    match got
        .iter()
        .zip(wanted)
        .position(|(&got, &wanted)| !agree(got, wanted))
    {
        Some(at) => Err(format!("element {at} is {}, not {}", got[at], wanted[at])),
        None => Ok(()),
    }
}

pub fn exact<T: Copy + PartialEq + std::fmt::Display>(got: &[T], wanted: &[T]) -> Verdict {
    all(got, wanted, |got, wanted| got == wanted)
}

/// Every element is within 0.01% of its own size plus the mean size.
pub fn near(got: &[f32], wanted: &[f32]) -> Verdict {
    let total: f64 = wanted.iter().map(|x| f64::from(x.abs())).sum();
    let mean = (total / wanted.len() as f64) as f32;
    all(got, wanted, |got, wanted| {
        (got - wanted).abs() <= 1e-4 * (wanted.abs() + mean)
    })
}

/// Long orbits at the set's edge are chaotic, and part ways if a device fuses a multiply and an add.
/// So 0.5% of the counts may differ, but those of short orbits only by one.
pub fn same_picture(got: &[u32], wanted: &[u32]) -> Verdict {
    all(got, wanted, |got, wanted| {
        got.abs_diff(wanted) <= 1 || (got.min(wanted) > 16 && got <= 256)
    })?;
    let differing = got
        .iter()
        .zip(wanted)
        .filter(|(got, wanted)| got != wanted)
        .count();
    if differing * 200 > wanted.len() {
        return Err(format!("{differing} of {} counts differ", wanted.len()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_element_among_many_is_found() {
        let wanted = normal(10_000, 1);
        assert_eq!(near(&wanted, &wanted), Ok(()));
        assert!(near(&wanted[1..], &wanted).is_err());
        for wrong in [wanted[9_999] + 0.01, f32::NAN, f32::INFINITY] {
            let got = [&wanted[..9_999], &[wrong]].concat();
            assert!(
                near(&got, &wanted)
                    .unwrap_err()
                    .starts_with("element 9999 ")
            );
            assert!(exact(&got, &wanted).is_err());
        }
    }

    #[test]
    fn a_picture_may_differ_only_a_little_and_only_at_the_edge() {
        let wanted = mandelbrot(64);
        let inside = wanted.iter().position(|&count| count == 256).unwrap();
        let changed = |at: usize, count| {
            let mut got = wanted.clone();
            got[at] = count;
            same_picture(&got, &wanted)
        };
        assert!(changed(inside, 200).is_ok());
        assert!(changed(inside, 0).is_err() && changed(0, 9).is_err());
        let one_short: Vec<_> = wanted.iter().map(|&count| count.min(255)).collect();
        assert!(same_picture(&one_short, &wanted).is_err());
    }
}
