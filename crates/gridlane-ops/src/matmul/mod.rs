//! Matrix products: the checks, and the choice among the methods.
//!
//! Every method is right for any product on any device; they differ in speed alone.

mod deep;
mod panels;
mod thin;
mod tiles;

use gridlane::prelude::*;
use gridlane::{CallSite, Error, Result, Tuner, bucket};

use crate::Number;
use crate::team::{is_cpu, plane_dim};
use crate::view::{broadcast, check_distinct, common_shape, empty, merged, start, with_axis};

/// One matrix of a batch, as places in its tensor's buffer.
#[derive(Clone, Copy, DeviceType)]
struct Matrix {
    first: usize,
    rows: usize,
    columns: usize,
    down: usize,
    across: usize,
}

#[device]
impl Matrix {
    fn at(self, row: usize, column: usize) -> usize {
        self.first + row * self.down + column * self.across
    }
}

#[device]
fn matrix<T>(x: &Tensor<T>, nth: usize) -> Matrix {
    let rank = x.rank();
    Matrix {
        first: start(x, nth, 2),
        rows: x.shape(rank - 2),
        columns: x.shape(rank - 1),
        down: x.stride(rank - 2),
        across: x.stride(rank - 1),
    }
}

/// A way to multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// For few rows: a cube shares each dot product.
    Dots,
    /// For few rows: each unit walks down a column.
    Columns,
    /// For the CPU: packed panels, with `rows` rows of the result in each unit's registers, and the
    /// loop over the depth unrolled by `steps`.
    Panels { rows: usize, steps: usize },
    /// For a GPU: tiles in shared memory, and a square of this side in each unit's registers.
    Tiles(usize),
}

/// `c = a × b`: `batch` times, `m` by `k` times `k` by `n`. Only `k` may be 0.
pub(crate) struct Product<T> {
    a: TensorBuffer<T>,
    b: TensorBuffer<T>,
    c: TensorBuffer<T>,
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
}

/// The sizes of the last two axes, and their strides.
fn sides<T>(x: &TensorBuffer<T>) -> ([usize; 2], [usize; 2]) {
    let last_two = |numbers: &[usize]| numbers.last_chunk().copied().unwrap_or([1, 1]);
    (last_two(x.shape()), last_two(x.strides()))
}

fn transposed<T>(x: &TensorBuffer<T>) -> Result<TensorBuffer<T>> {
    let rank = x.shape().len();
    x.permute(
        &(0..rank - 2)
            .chain([rank - 1, rank - 2])
            .collect::<Vec<_>>(),
    )
}

/// The matrices of `x` one above the other, if that needs no copy.
fn stacked<T>(x: &TensorBuffer<T>) -> Result<Option<TensorBuffer<T>>> {
    let rows = merged(x, 1)?;
    (rows.shape().len() == 2)
        .then(|| with_axis(&rows, 0))
        .transpose()
}

/// The most rows for which reading `b` again for each beats rearranging it.
const FEW_ROWS: usize = 8;
/// A product of fewer multiplications is over before tuning could pay.
const WORTH_TUNING: usize = 1 << 26;

impl<T: Number> Product<T> {
    /// `c` has the [`product_shape`], and is not empty.
    pub(crate) fn new(
        a: &TensorBuffer<T>,
        b: &TensorBuffer<T>,
        c: &TensorBuffer<T>,
    ) -> Result<Self> {
        let batch_axes = &c.shape()[..c.shape().len() - 2];
        let batched =
            |x: &TensorBuffer<T>| merged(&broadcast(x, &[batch_axes, &sides(x).0].concat())?, 2);
        let (mut a, mut b, mut c) = (batched(a)?, batched(b)?, batched(c)?);
        // A batch that shares its right side is one tall product.
        if let [0, _, _] = b.strides()
            && let Some(tall) = stacked(&a)?.zip(stacked(&c)?)
        {
            ((a, c), b) = (tall, b.slice(0, ..1)?);
        }
        // The transposed product has few rows if this one has few columns.
        let [m, n] = sides(&c).0;
        if n < m && n <= FEW_ROWS {
            (a, b, c) = (transposed(&b)?, transposed(&a)?, transposed(&c)?);
        }
        let ([m, n], [_, k]) = (sides(&c).0, sides(&a).0);
        let batch = c.len() / (m * n);
        Ok(Self {
            a,
            b,
            c,
            batch,
            m,
            n,
            k,
        })
    }

    fn has_long_dense_columns(&self, client: &Client) -> bool {
        sides(&self.b).1[0] == 1 && self.k >= plane_dim(client)
    }

    /// The method that is likely to be fastest.
    fn usual_method(&self, client: &Client) -> Method {
        let (plane, long_dense_columns) = (plane_dim(client), self.has_long_dense_columns(client));
        let is_small = self.k.saturating_mul(self.n) <= thin::CACHED;
        match is_cpu(client) {
            _ if long_dense_columns && self.m <= 2 * FEW_ROWS => Method::Dots,
            // Beyond two rows, packing a large matrix costs less than reading it again for each.
            true if self.m <= 2 || self.m <= FEW_ROWS && is_small => Method::Columns,
            false if self.m <= FEW_ROWS => Method::Columns,
            // Twelve accumulators fit in 16 registers, and twice as many in the 32 of AVX-512.
            true => Method::Panels {
                rows: if plane > 16 { 12 } else { 6 },
                steps: 4,
            },
            false => Method::Tiles(4),
        }
    }

    /// Runs the fastest of the methods that could win, once the device has timed them.
    pub(crate) fn run_tuned(&self, client: &Client) -> Result<()> {
        let dense = self.has_long_dense_columns(client);
        let thin = if dense { Method::Dots } else { Method::Columns };
        let tiled = match is_cpu(client) {
            true => [(6, 4), (6, 1), (12, 4)].map(|(rows, steps)| Method::Panels { rows, steps }),
            false => [4, 2, 8].map(Method::Tiles),
        };
        let usual = self.usual_method(client);
        let rivals = tiled
            .into_iter()
            .chain((self.m <= 8 * FEW_ROWS).then_some(thin));
        let candidates: Vec<_> = [usual]
            .into_iter()
            .chain(rivals.filter(|&rival| rival != usual))
            .collect();
        let sizes = [self.batch, self.m, self.k, self.n].map(bucket);
        let key = (std::any::type_name::<T>(), sizes, dense);
        Tuner::new("gridlane_ops::matmul", &candidates)
            .run(client, key, |&method| self.run(client, method))
    }

    pub(crate) fn run(&self, client: &Client, method: Method) -> Result<()> {
        match method {
            Method::Dots => thin::dots(client, self),
            Method::Columns => thin::columns(client, self),
            Method::Panels { rows: ..=6, steps } => panels::multiply::<T, 6>(client, self, steps),
            Method::Panels { steps, .. } => panels::multiply::<T, 12>(client, self, steps),
            Method::Tiles(..=2) => tiles::multiply::<T, 2>(client, self),
            Method::Tiles(..=4) => tiles::multiply::<T, 4>(client, self),
            Method::Tiles(_) => tiles::multiply::<T, 8>(client, self),
        }
    }
}

pub(crate) fn product_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let refuse =
        |why: &str| Error::Invalid(format!("cannot multiply shapes {a:?} and {b:?}: {why}"));
    let ([a_batch @ .., m, a_depth], [b_batch @ .., b_depth, n]) = (a, b) else {
        return Err(refuse(
            "each needs at least two axes; for a vector, call `matvec`",
        ));
    };
    if a_depth != b_depth {
        return Err(refuse(
            "the first's columns must be as many as the second's rows",
        ));
    }
    let mut shape = common_shape(&[a_batch, b_batch])
        .map_err(|_| refuse("the axes before the last two must be equal or 1"))?;
    shape.extend([m, n]);
    Ok(shape)
}

/// The matrix product of the last two axes: `[.., m, k]` times `[.., k, n]` gives `[.., m, n]`. The
/// axes before them are [broadcast] together.
///
/// `f16` and `bf16` are summed in `f32` and rounded once. Integers wrap.
#[track_caller]
pub fn matmul<T: Number>(
    client: &Client,
    a: &TensorBuffer<T>,
    b: &TensorBuffer<T>,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    let mut out = empty(client, &product_shape(a.shape(), b.shape())?)?;
    matmul_into(client, a, b, &mut out)?;
    Ok(out)
}

/// As [`matmul`], into a tensor of the product's shape. That may be a slice or a permutation of a
/// larger one, and must not share bytes with `a` or `b`.
///
/// The elements of `out` are then good if `a` and `b` are, whatever failure had spoiled them.
#[track_caller]
pub fn matmul_into<T: Number>(
    client: &Client,
    a: &TensorBuffer<T>,
    b: &TensorBuffer<T>,
    out: &mut TensorBuffer<T>,
) -> Result<()> {
    let _call = CallSite::enter();
    let shape = product_shape(a.shape(), b.shape())?;
    if shape != out.shape() {
        return Err(Error::Invalid(format!(
            "the product of shapes {:?} and {:?} has shape {shape:?}, but the output has {:?}",
            a.shape(),
            b.shape(),
            out.shape()
        )));
    }
    check_distinct(out)?;
    if out.buffer().overlaps(a.buffer()) || out.buffer().overlaps(b.buffer()) {
        return Err(Error::Invalid(
            "the output of `matmul_into` shares bytes with an input; write to another tensor"
                .into(),
        ));
    }
    if out.is_empty() {
        return Ok(());
    }
    client.overwrite_tensor(out, |out| {
        let product = Product::new(a, b, out)?;
        if product.m > 1 && out.len().saturating_mul(product.k) >= WORTH_TUNING {
            product.run_tuned(client)
        } else {
            product.run(client, product.usual_method(client))
        }
    })
}

/// Matrices times vectors: `[.., m, k]` times `[.., k]` gives `[.., m]`. See [`matmul`].
#[track_caller]
pub fn matvec<T: Number>(
    client: &Client,
    a: &TensorBuffer<T>,
    x: &TensorBuffer<T>,
) -> Result<TensorBuffer<T>> {
    let _call = CallSite::enter();
    if a.shape().len() < 2 || a.shape().last() != x.shape().last() {
        return Err(Error::Invalid(format!(
            "`matvec` takes shapes [.., m, k] and [.., k], not {:?} and {:?}",
            a.shape(),
            x.shape()
        )));
    }
    let column = matmul(client, a, &with_axis(x, x.shape().len())?)?;
    crate::reshape(&column, &column.shape()[..column.shape().len() - 1])
}
