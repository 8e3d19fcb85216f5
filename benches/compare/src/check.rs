//! Whether a result is right.

use anyhow::{Result, bail, ensure};
use bytemuck::{Pod, cast_slice};

/// How far each number of a result may be from rayon's.
#[derive(Clone, Copy)]
pub struct Tolerance {
    distance: f64,
    outliers: usize,
}

impl Tolerance {
    pub const EXACT: Self = Self::within(0.0);

    pub const fn within(distance: f64) -> Self {
        Self {
            distance,
            outliers: 0,
        }
    }

    /// Excuses a few finite numbers, for a kernel in which one rounding can turn a branch.
    pub const fn but_for(self, outliers: usize) -> Self {
        Self { outliers, ..self }
    }

    /// Compares two results, whose elements are made of numbers of type `N`.
    pub fn check<N: Pod + Into<f64>>(self, got: &[impl Pod], want: &[impl Pod]) -> Result<()> {
        let (got, want): (&[N], &[N]) = (cast_slice(got), cast_slice(want));
        ensure!(
            got.len() == want.len(),
            "{} numbers, not {}",
            got.len(),
            want.len()
        );
        let mut wrong = 0;
        for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
            let (got, want): (f64, f64) = (got.into(), want.into());
            let distance = (got - want).abs();
            wrong += usize::from(distance > self.distance);
            if wrong > self.outliers || !distance.is_finite() {
                bail!(
                    "wrong result: number {at} is {got}, not within {} of {want}",
                    self.distance
                );
            }
        }
        Ok(())
    }
}
