//! What all the methods share: where the matrices are, and what becomes of each sum.
//!
//! A deep product is made in *slabs* of its depth, a launch for each. That bounds each unit's loops, and
//! keeps what it reads in cache. The sums are carried from slab to slab, and finished by the last.

use gridlane::Result;
use gridlane::prelude::*;

use super::Finish;
use crate::Number;
use crate::view::{broadcast, empty};

/// Beyond this many slabs, what each addition of one has lost is carried too.
const PLAIN_SLABS: usize = 4;

/// The strides of a batch of matrices, which has two axes.
#[derive(Clone, Copy, Debug, Default, DeviceType)]
pub(crate) struct Strides {
    pub(crate) outer: usize,
    pub(crate) inner: usize,
    pub(crate) down: usize,
    pub(crate) across: usize,
}

/// `outer × inner` products of `m` by `k` times `k` by `n`. Only `k` may be 0.
#[derive(Clone, Copy, Debug, DeviceType)]
pub(crate) struct Sizes {
    pub(crate) outer: usize,
    pub(crate) inner: usize,
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
}

/// One product of the batch.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Member {
    pub(super) nth: usize,
    outer: usize,
    inner: usize,
}

#[device]
impl Sizes {
    pub(crate) fn batch(self) -> usize {
        self.outer * self.inner
    }

    pub(crate) fn member(self, nth: usize) -> Member {
        let (outer, inner) = (nth / self.inner, nth % self.inner);
        Member { nth, outer, inner }
    }
}

#[device]
impl Strides {
    pub(crate) fn at(self, member: Member, row: usize, column: usize) -> usize {
        member.outer * self.outer
            + member.inner * self.inner
            + row * self.down
            + column * self.across
    }

    /// As [`at`](Self::at), in a buffer of this length, for columns that are seldom apart. With the `min`, the
    /// CPU gathers, where it would otherwise keep a pointer for each lane all through the kernel.
    fn seldom_at(self, (member, row, column): Place, len: usize) -> usize {
        self.at(member, row, column).min(len)
    }

    fn load<T: Copy>(self, x: &[T], first: usize, place @ (member, row, column): Place) -> T {
        match self.across {
            0 => x[first + self.at(member, row, 0)],
            1 => x[first + self.at(member, row, 0) + column],
            _ => x[first + self.seldom_at(place, x.len())],
        }
    }
}

/// The part of the depth that one launch covers.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Slab {
    pub(crate) first: usize,
    pub(crate) depth: usize,
    /// Whether the second half of what is carried holds rounding errors.
    is_compensated: bool,
}

/// Where a launch's sums go.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Output {
    pub(crate) sizes: Sizes,
    pub(crate) slab: Slab,
    c: Strides,
    operands: [Strides; 2],
    spacing: usize,
}

/// A product of the batch, a row and a column.
pub(crate) type Place = (Member, usize, usize);

#[device]
impl Output {
    pub(super) fn store<S: Number, O: Number, const N: usize>(
        self,
        (c, x, y, carried): (&mut [O], &[O], &[O], &mut [S]),
        (member, row, column): Place,
        mut sum: S,
        finish: impl Fn(S, [O; N]) -> O,
    ) {
        let (Sizes { m, n, k, .. }, slab) = (self.sizes, self.slab);
        let at = (member.nth * m + row) * n + column;
        if slab.is_compensated {
            let (before, term) = match slab.first {
                0 => (S::ZERO, sum),
                _ => (carried[at], sum + carried[carried.len() / 2 + at]),
            };
            sum = before + term;
            carried[carried.len() / 2 + at] = lost_in(before, term, sum);
        } else if slab.first > 0 {
            sum += carried[at];
        }
        if slab.first + slab.depth < k {
            carried[at] = sum;
        } else {
            let operands = self.operands([x, y], (member, row, column));
            let result = finish(sum, operands);
            match self.c.across {
                1 => c[self.c.at(member, row, 0) + column] = result,
                _ => c[self.c.seldom_at((member, row, column), c.len())] = result,
            }
        }
    }

    fn operands<O: Copy, const N: usize>(self, [x, y]: [&[O]; 2], place: Place) -> [O; N] {
        std::array::from_fn(|nth| match nth > 0 && nth + 1 == N {
            true => self.operands[1].load(y, 0, place),
            false => self.operands[0].load(x, nth * self.spacing, place),
        })
    }

    /// Whether the launch finishes its sums, into dense rows.
    pub(super) fn is_plain(self) -> bool {
        self.slab.depth == self.sizes.k && self.c.across == 1
    }

    /// As [`store`](Self::store), where that [is so](Self::is_plain).
    pub(super) fn store_plainly<S: Number, O: Number, const N: usize>(
        self,
        (c, x, y): (&mut [O], &[O], &[O]),
        place @ (member, row, column): Place,
        sum: S,
        finish: impl Fn(S, [O; N]) -> O,
    ) {
        c[self.c.at(member, row, 0) + column] = finish(sum, self.operands([x, y], place));
    }

    /// Stores sums down a column from this place, but none past the last row.
    pub(super) fn store_column<S: Number, O: Number, const N: usize>(
        self,
        (c, x, y, carried): (&mut [O], &[O], &[O], &mut [S]),
        (member, top, column): Place,
        sums: &[S],
        finish: impl Fn(S, [O; N]) -> O,
    ) {
        let rows = sums.iter().enumerate().take(self.sizes.m - top);
        // A shallow product spends much of its time here, so the usual case has a loop with no choices.
        if self.is_plain() {
            let first = self.c.at(member, top, 0) + column;
            for (row, &sum) in rows {
                c[first + row * self.c.down] =
                    finish(sum, self.operands([x, y], (member, top + row, column)));
            }
        } else {
            for (row, &sum) in rows {
                self.store(
                    (c, x, y, carried),
                    (member, top + row, column),
                    sum,
                    &finish,
                );
            }
        }
    }
}

/// What `sum` lacks of `before + term`, or 0 if it is not finite.
#[device]
pub(crate) fn lost_in<S: Number>(before: S, term: S, sum: S) -> S {
    let kept = sum - before;
    let lost = (before - (sum - kept)) + (term - kept);
    if lost > S::LEAST && lost < S::GREATEST {
        lost
    } else {
        S::ZERO
    }
}

/// A batch of matrices in a buffer.
#[derive(Clone)]
pub(crate) struct Side<T> {
    pub(crate) buffer: Buffer<T>,
    pub(crate) strides: Strides,
}

impl Strides {
    /// For dense rows, counted in runs of `len` elements.
    pub(super) const fn in_runs_of(self, len: usize) -> Self {
        Self {
            outer: self.outer / len,
            inner: self.inner / len,
            down: self.down / len,
            across: 1,
        }
    }

    pub(super) fn transposed(self) -> Self {
        let (down, across) = (self.across, self.down);
        Self {
            down,
            across,
            ..self
        }
    }
}

impl<T> Side<T> {
    fn new(x: &TensorBuffer<T>, first: usize, strides: Strides) -> Result<Self> {
        let buffer = x.buffer().slice(if x.is_empty() { 0 } else { first }..)?;
        Ok(Self { buffer, strides })
    }

    pub(super) fn transposed(&self) -> Self {
        let (buffer, strides) = (self.buffer.clone(), self.strides.transposed());
        Self { buffer, strides }
    }

    /// The matrices as a tensor of four axes. One that the batch repeats is there only once.
    pub(super) fn distinct(
        &self,
        sizes: Sizes,
        [rows, columns]: [usize; 2],
    ) -> Result<TensorBuffer<T>> {
        let Strides {
            outer,
            inner,
            down,
            across,
        } = self.strides;
        let count = |size, stride| if stride == 0 { 1 } else { size };
        let shape = [
            count(sizes.outer, outer),
            count(sizes.inner, inner),
            rows,
            columns,
        ];
        TensorBuffer::new(self.buffer.clone(), &shape, &[outer, inner, down, across])
    }

    /// Undoes [`distinct`](Self::distinct).
    pub(super) fn repeating(x: &TensorBuffer<T>) -> Self {
        let stride = |axis: usize| {
            if x.shape()[axis] == 1 {
                0
            } else {
                x.strides()[axis]
            }
        };
        let (outer, inner, down, across) = (stride(0), stride(1), x.strides()[2], x.strides()[3]);
        let (buffer, strides) = (
            x.buffer().clone(),
            Strides {
                outer,
                inner,
                down,
                across,
            },
        );
        Self { buffer, strides }
    }
}

/// All of a product but its right side.
#[derive(Clone)]
pub(crate) struct Job<A, S, O, const N: usize> {
    pub(crate) a: Side<A>,
    pub(crate) sizes: Sizes,
    pub(crate) c: Side<O>,
    pub(crate) operands: [Side<O>; 2],
    spacing: usize,
    pub(crate) function: DeviceFn<fn(S, [O; N]) -> O>,
}

/// An axis of the batch, with its stride in `a`, `b`, the result and the two operands.
#[derive(Clone, Copy)]
struct BatchAxis {
    size: usize,
    strides: [usize; 5],
}

impl BatchAxis {
    const NONE: Self = Self {
        size: 1,
        strides: [0; 5],
    };

    /// Makes it take in the axis just outside it, if that follows it in every tensor.
    fn absorb(&mut self, outer: Self) -> bool {
        let follows =
            |side: usize| self.strides[side].checked_mul(self.size) == Some(outer.strides[side]);
        if self.size == 1 {
            *self = outer;
        } else if outer.size == 1 || (0..5).all(follows) {
            self.size *= outer.size;
        } else {
            return false;
        }
        true
    }
}

impl<A: Number, S: Number, O: Number, const N: usize> Job<A, S, O, N> {
    /// Calls `run` with the jobs that make up a product: none if it is empty, and mostly one.
    pub(crate) fn each<B>(
        a: &TensorBuffer<A>,
        b: &TensorBuffer<B>,
        c: &TensorBuffer<O>,
        finish: &Finish<S, O, N>,
        run: &mut dyn FnMut(&Self, &Side<B>) -> Result<()>,
    ) -> Result<()> {
        let operand = |nth: usize| match finish.operands.get(nth) {
            Some(operand) => broadcast(operand, c.shape()),
            // The kernel never reads it, but must not be given its own output.
            None => TensorBuffer::new(c.buffer().slice(..0)?, &[0, 0], &[0, 0]),
        };
        let (x, y) = (operand(0)?, operand(1)?);
        if c.is_empty() {
            return Ok(());
        }
        let layouts = [
            (a.shape(), a.strides()),
            (b.shape(), b.strides()),
            (c.shape(), c.strides()),
            (x.shape(), x.strides()),
            (y.shape(), y.strides()),
        ];
        let from_end = |back: usize| BatchAxis {
            size: c.shape()[c.shape().len() - back],
            strides: layouts.map(|(shape, strides)| match shape.len().checked_sub(back) {
                Some(axis) if shape[axis] != 1 || back <= 2 => strides[axis],
                _ => 0,
            }),
        };
        let (columns, down) = (from_end(1), from_end(2));
        // A batch that shares its right side is one tall product.
        let mut rows = down;
        rows.strides[1] = 0;
        let mut outside = (3..=c.shape().len()).map(from_end).peekable();
        while outside
            .next_if(|&axis| axis.strides[1] == 0 && rows.absorb(axis))
            .is_some()
        {}
        rows.strides[1] = down.strides[1];
        let [inner, outer] = [BatchAxis::NONE; 2].map(|mut level| {
            while outside.next_if(|&axis| level.absorb(axis)).is_some() {}
            level
        });
        let (m, n, k) = (rows.size, columns.size, a.shape()[a.shape().len() - 1]);
        let sizes = Sizes {
            outer: outer.size,
            inner: inner.size,
            m,
            n,
            k,
        };

        let rest = Vec::from_iter(outside);
        for nth in 0..rest.iter().map(|axis| axis.size).product() {
            let first = |side: usize| {
                let step = |(first, left): (usize, usize), axis: &BatchAxis| {
                    (
                        first + left % axis.size * axis.strides[side],
                        left / axis.size,
                    )
                };
                rest.iter().fold((0, nth), step).0
            };
            let strides = |side: usize| {
                let [outer, inner, down, across] =
                    [outer, inner, rows, columns].map(|it| it.strides[side]);
                Strides {
                    outer,
                    inner,
                    down,
                    across,
                }
            };
            let job = Self {
                a: Side::new(a, first(0), strides(0))?,
                sizes,
                c: Side::new(c, first(2), strides(2))?,
                operands: [
                    Side::new(&x, first(3), strides(3))?,
                    Side::new(&y, first(4), strides(4))?,
                ],
                spacing: finish.spacing,
                function: finish.function,
            };
            run(&job, &Side::new(b, first(1), strides(1))?)?;
        }
        Ok(())
    }

    /// The job of the transposed product, whose left side is `b`.
    pub(super) fn transposed<B>(&self, b: &Side<B>) -> Job<B, S, O, N> {
        let (m, n) = (self.sizes.n, self.sizes.m);
        Job {
            a: b.transposed(),
            sizes: Sizes { m, n, ..self.sizes },
            c: self.c.transposed(),
            operands: self.operands.each_ref().map(Side::transposed),
            spacing: self.spacing,
            function: self.function,
        }
    }

    /// For a launch that finishes the sums of the whole depth.
    pub(super) fn output(&self) -> Output {
        Output {
            sizes: self.sizes,
            slab: Slab {
                first: 0,
                depth: self.sizes.k,
                is_compensated: false,
            },
            c: self.c.strides,
            operands: self.operands.each_ref().map(|it| it.strides),
            spacing: self.spacing,
        }
    }

    /// The depth of equal slabs of at most `deepest`, each a multiple of `step` as that is.
    pub(crate) fn slab_depth(&self, deepest: usize, step: usize) -> usize {
        let k = self.sizes.k.max(1);
        k.div_ceil(k.div_ceil(deepest)).next_multiple_of(step)
    }

    /// Calls `launch` for each slab of this depth, with the buffer that carries the sums.
    pub(crate) fn in_slabs(
        &self,
        client: &Client,
        depth: usize,
        mut launch: impl FnMut(Output, &mut Buffer<S>) -> Result<()>,
    ) -> Result<()> {
        let Sizes { m, n, k, .. } = self.sizes;
        let is_compensated = S::DIGITS > 0 && k > PLAIN_SLABS * depth;
        let mut carried = match usize::from(k > depth) + usize::from(is_compensated) {
            0 => client.empty(0)?,
            copies => empty(client, &[copies, self.sizes.batch(), m, n])?.into_buffer(),
        };
        (0..k.max(1)).step_by(depth).try_for_each(|first| {
            let slab = Slab {
                first,
                depth: depth.min(k - first),
                is_compensated,
            };
            launch(
                Output {
                    slab,
                    ..self.output()
                },
                &mut carried,
            )
        })
    }
}

/// Launches a kernel whose last parameters are `c`, `x`, `y`, `carried`, `output` and `finish`.
macro_rules! launch {
    ($kernel:expr, $client:expr, $grid:expr, [$($argument:expr),*], $job:expr, $carried:expr, $output:expr) => {{
        let (c, [x, y]) = (&mut $job.c.buffer.clone(), &$job.operands);
        $kernel($client, $grid, $($argument,)* c, &x.buffer, &y.buffer, $carried, $output, $job.function)
    }};
}
pub(crate) use launch;
