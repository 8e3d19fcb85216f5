//! Visits each element of several tensors that have one shape, and any strides.
//!
//! On a GPU, each unit has one element, and finds it by dividing, or a short run of dense ones.
//! On the CPU that would cost more than
//! the work, so a cube of at most a plane walks along rows, and divides only where it starts.

use gridlane::DeviceKind;
use gridlane::prelude::*;

use crate::team::plane_dim;

/// The axes of a walk that only counts, of one that suits most tensors, and of one that suits any.
pub(crate) const FLAT: usize = 1;
pub(crate) const FEW: usize = 4;
pub(crate) const ANY: usize = 32;
const UNITS: usize = 256;
/// About how many elements a cube that walks along rows has.
const SHARE: usize = 2048;

/// The elements that each unit has in a flat walk. A GPU loads them at once.
const fn flat_run(kind: DeviceKind) -> usize {
    if matches!(kind, DeviceKind::Cpu) {
        1
    } else {
        4
    }
}

/// The interpreter walks as the CPU does, so that the sanitizer checks that way.
fn walks_rows(kind: DeviceKind) -> bool {
    matches!(kind, DeviceKind::Cpu | DeviceKind::Interpreter)
}

#[derive(Clone, Copy, DeviceType)]
struct Axis<const N: usize> {
    size: usize,
    strides: [usize; N],
}

/// The axes of `N` tensors from the innermost, with those that follow each other in all of them merged.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Walk<const N: usize, const AXES: usize> {
    axes: [Axis<N>; AXES],
    count: usize,
    /// All the rows, and those that one cube has.
    rows: [usize; 2],
}

/// Which kernel a walk takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Kind {
    pub(crate) axes: usize,
    units: usize,
    /// The elements of each unit, unless it walks along rows.
    run: usize,
}

/// A walk before its kind is fixed.
pub(crate) struct Route<'a, const N: usize> {
    shape: &'a [usize],
    strides: [&'a [usize]; N],
    is_flat: bool,
}

/// Whether a tensor that is broadcast to `shape` is dense, or one number. One that is so only because some
/// sizes are 1 does not count, so that it keeps its kernel at other sizes.
pub(crate) fn is_flat<T>(x: &TensorBuffer<T>, shape: &[usize]) -> bool {
    x.is_dense() && x.shape() == shape || x.len() == 1
}

impl<'a, const N: usize> Route<'a, N> {
    /// No size is 0. It [`is_flat`] if all the tensors are.
    pub(crate) const fn new(shape: &'a [usize], strides: [&'a [usize]; N], is_flat: bool) -> Self {
        Self {
            shape,
            strides,
            is_flat,
        }
    }

    fn axes(&self) -> impl Iterator<Item = Axis<N>> {
        let axis = |nth: usize| Axis {
            size: self.shape[nth],
            strides: self.strides.map(|it| it[nth]),
        };
        let mut axes = (0..self.shape.len())
            .rev()
            .map(axis)
            .filter(|it| it.size > 1)
            .peekable();
        std::iter::from_fn(move || {
            let mut inner = axes.next()?;
            let past = |inner: Axis<N>| inner.strides.map(|stride| stride.wrapping_mul(inner.size));
            while let Some(outer) = axes.next_if(|outer| outer.strides == past(inner)) {
                inner.size *= outer.size;
            }
            Some(inner)
        })
    }

    /// The kind that it takes, and while warming those that other sizes may take.
    pub(crate) fn kinds(&self, client: &Client, may_be_flat: bool) -> (Kind, Vec<Kind>) {
        let flat = Kind {
            axes: FLAT,
            units: UNITS,
            run: flat_run(client.properties().kind),
        };
        let plane = plane_dim(client).max(8);
        let widths: &[usize] = if walks_rows(client.properties().kind) {
            &[plane, plane / 2, 4, 1]
        } else {
            &[UNITS]
        };
        let mut all = Vec::new();
        if client.is_warming() {
            let ranks = &[FEW, ANY][..1 + usize::from(self.shape.len() > FEW)];
            all.extend(ranks.iter().flat_map(|&axes| {
                widths.iter().map(move |&units| Kind {
                    axes,
                    units,
                    run: 1,
                })
            }));
            all.extend(may_be_flat.then_some(flat));
        }
        if self.is_flat {
            return (flat, all);
        }
        let row = self.axes().next().map_or(1, |axis| axis.size);
        let units = widths
            .iter()
            .copied()
            .find(|&units| units <= row)
            .unwrap_or(UNITS);
        (
            Kind {
                axes: if self.axes().count() <= FEW { FEW } else { ANY },
                units,
                run: 1,
            },
            all,
        )
    }

    pub(crate) fn walk<const AXES: usize>(&self, kind: Kind) -> (Walk<N, AXES>, Grid) {
        let (mut axes, mut count) = (
            [Axis {
                size: 1,
                strides: [0; N],
            }; AXES],
            0,
        );
        for (place, axis) in axes.iter_mut().zip(self.axes()) {
            (*place, count) = (axis, count + 1);
        }
        let (len, row) = (self.shape.iter().product::<usize>(), axes[0].size);
        let rows = [len / row, (SHARE / row).max(1)];
        let grid = match kind.units {
            UNITS => Grid::new(len.div_ceil(UNITS * kind.run), UNITS),
            units => Grid::new(((row / SHARE).max(1), rows[0].div_ceil(rows[1])), units),
        };
        (Walk { axes, count, rows }, grid)
    }
}

/// Evaluates `$launch` with the walk and the grid of a route: of its kind, or of each while warming.
/// With `flat`, the route may be.
macro_rules! on_route {
    ($client:expr, $route:expr, $($flat:ident,)? |$walk:ident, $grid:ident| $launch:expr) => {{
        let (route, client) = ($route, $client);
        let (chosen, all) = route.kinds(client, !stringify!($($flat)?).is_empty());
        $crate::variants::each(client, chosen, &all, |kind| match kind.axes {
            $($flat @ $crate::walk::FLAT => {
                let (($walk, $grid), _) = (route.walk::<{ $crate::walk::FLAT }>(kind), $flat);
                $launch
            })?
            $crate::walk::FEW => {
                let ($walk, $grid) = route.walk::<{ $crate::walk::FEW }>(kind);
                $launch
            }
            _ => {
                let ($walk, $grid) = route.walk::<{ $crate::walk::ANY }>(kind);
                $launch
            }
        })
    }};
}
pub(crate) use on_route;

/// Where one of the tensors has the element that is being visited.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Place {
    /// The start of the row, and the step along it.
    pub(crate) first: usize,
    pub(crate) step: usize,
    column: usize,
}

#[device]
impl Place {
    pub(crate) fn at(self) -> usize {
        self.first + self.column * self.step
    }

    /// The same in a row that starts further on.
    pub(crate) fn plus(self, offset: usize) -> Self {
        Self {
            first: self.first + offset,
            ..self
        }
    }

    /// On the CPU, these are a vector load, a broadcast, and a load for each unit.
    pub(crate) fn load<T: Copy>(self, x: &[T]) -> T {
        match self.step {
            1 => x[self.first + self.column],
            0 => x[self.first],
            _ => x[self.at()],
        }
    }

    pub(crate) fn store<T>(self, x: &mut [T], value: T) {
        match self.step {
            1 => x[self.first + self.column] = value,
            _ => x[self.at()] = value,
        }
    }
}

#[device]
impl<const N: usize, const AXES: usize> Walk<N, AXES> {
    /// Where each tensor has the `nth` block of the axes inside `first`.
    fn offsets(self, nth: usize, #[comptime] first: usize) -> [usize; N] {
        let (mut rest, mut offsets) = (nth, [0; N]);
        #[unroll]
        for axis in first..AXES {
            let (Axis { size, strides }, mut at) = (self.axes[axis], rest);
            (at, rest) = if axis + 1 < AXES && axis + 1 < self.count {
                (at % size, at / size)
            } else {
                (at, 0)
            };
            offsets = std::array::from_fn(|nth| offsets[nth] + at * strides[nth]);
        }
        offsets
    }

    /// The steps along a row if one tensor has a single element for it, and the others are dense.
    fn repeating(#[comptime] tensor: usize) -> [usize; N] {
        std::array::from_fn(|nth| usize::from(nth != tensor))
    }

    /// Has some unit visit each element. If a visit `may_repeat`, the last ones of a row are made twice,
    /// which costs less than leaving units out. The last tensor is the one that is written.
    pub(crate) fn each(self, #[comptime] may_repeat: bool, mut visit: impl FnMut([Place; N])) {
        let (Axis { size, strides }, [rows, own_rows]) = (self.axes[0], self.rows);
        if AXES == FLAT {
            let run = comptime!(flat_run(device_properties().kind));
            let steps: [usize; N] =
                std::array::from_fn(|nth| if nth + 1 == N { 1 } else { strides[nth].min(1) });
            let places = |steps: [usize; N], column: usize| {
                steps.map(|step| Place {
                    first: 0,
                    step,
                    column,
                })
            };
            if run == 1 {
                if ABSOLUTE_POS < size {
                    visit(places(steps, ABSOLUTE_POS));
                }
            } else if CUBE_POS_X < size / (UNITS * run) && steps == [1; N] {
                #[unroll]
                for nth in 0..run {
                    visit(places([1; N], (CUBE_POS_X * UNITS + UNIT_POS) * run + nth));
                }
            } else {
                for nth in 0..run {
                    let column = (CUBE_POS_X * run + nth) * UNITS + UNIT_POS;
                    if column < size {
                        visit(places(steps, column));
                    }
                }
            }
        } else if CUBE_DIM == UNITS {
            if ABSOLUTE_POS < rows * size {
                visit(self.offsets(ABSOLUTE_POS, 0).map(|first| Place {
                    first,
                    step: 0,
                    column: 0,
                }));
            }
        } else {
            let (first, next) = (CUBE_POS_X * SHARE, self.axes[1]);
            let end = if CUBE_POS_X + 1 == CUBE_COUNT_X {
                size
            } else {
                first + SHARE
            };
            let (mut row, last_row) =
                (CUBE_POS_Y * own_rows, rows.min((CUBE_POS_Y + 1) * own_rows));
            while row < last_row {
                let (start, count) = (
                    self.offsets(row, 1),
                    (last_row - row).min(next.size - row % next.size),
                );
                // The bound tells the compiler that these loops are short.
                let whole = (end - first).min(2 * SHARE) / CUBE_DIM;
                let mut along = |steps: [usize; N]| {
                    let mut firsts = start;
                    for _ in 0..count {
                        let places = |column: usize| {
                            std::array::from_fn(|nth| Place {
                                first: firsts[nth],
                                step: steps[nth],
                                column,
                            })
                        };
                        for round in 0..whole {
                            visit(places(first + round * CUBE_DIM + UNIT_POS));
                        }
                        let rest = first + whole * CUBE_DIM;
                        if CUBE_DIM > 1 && rest < end {
                            if may_repeat {
                                sync_cube();
                                visit(places(end - CUBE_DIM + UNIT_POS));
                            } else if rest + UNIT_POS < end {
                                visit(places(rest + UNIT_POS));
                            }
                        }
                        firsts = std::array::from_fn(|nth| firsts[nth] + next.strides[nth]);
                    }
                };
                if strides == [1; N] {
                    along([1; N])
                } else if strides == Self::repeating(N.saturating_sub(2)) {
                    along(Self::repeating(N.saturating_sub(2)))
                } else if N > 2 && strides[N - 1] == 1 && strides.iter().all(|&stride| stride <= 1)
                {
                    along(std::array::from_fn(|nth| {
                        if nth + 1 == N { 1 } else { strides[nth].min(1) }
                    }))
                } else {
                    along(strides)
                }
                row += count;
            }
        }
    }
}
