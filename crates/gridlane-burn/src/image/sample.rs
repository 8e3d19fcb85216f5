//! Reading images between their elements.

use burn_backend::DType;
use burn_backend::ops::{GridSampleOptions, GridSamplePaddingMode, InterpolateMode};
use burn_backend::tensor::IndexingUpdateOp;
use gridlane::build::{MathFn2, UnaryOp};

use crate::Tensor;
use crate::formula::{Term, map, map_many};
use crate::tensor::resized;

/// The four elements around each of some points, in images that are zero beyond their edges.
pub(super) struct Corners {
    /// Each is `[images, 1, points]`: a place in a channel, and whether that is inside it.
    places: [[Tensor; 2]; 4],
    /// How far each point is below its upper corners, and to the right of its left ones.
    pub(super) fractions: [Tensor; 2],
}

/// The weights of the upper left, upper right, lower left and lower right corners.
fn weights<'f>([down, across]: [Term<'f>; 2]) -> [Term<'f>; 4] {
    let (up, back) = (down.like(1.0) - down, across.like(1.0) - across);
    [up * back, up * across, down * back, down * across]
}

impl Corners {
    /// For points whose rows and columns are `[images, 1, points]`.
    pub(super) fn new(points: [Tensor; 2], [height, width]: [usize; 2]) -> Self {
        let corner = |[down, across]: [f64; 2]| {
            map_many(
                points.clone(),
                [DType::U32, crate::tensor::BOOL],
                |[row, column]| {
                    let (row, column) = (row.floor() + down, column.floor() + across);
                    let is_inside = row.above(-1.0)
                        & row.below(height)
                        & column.above(-1.0)
                        & column.below(width);
                    let place = row.cast(DType::U32) * width + column;
                    [place.unless(!is_inside, 0.0), is_inside]
                },
            )
        };
        Self {
            places: [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]].map(corner),
            fractions: points.map(|at| {
                let dtype = at.dtype;
                // A point that is not finite has no corner inside, and must give zero.
                map([at], dtype, |[at]| {
                    (at - at.floor()).unless(!at.abs().below(f64::INFINITY), 0.0)
                })
            }),
        }
    }

    /// The corners' elements, as `[images, channels, points]`, from `[images, channels, places]`.
    pub(super) fn of(&self, x: &Tensor) -> [Tensor; 4] {
        self.places.clone().map(|[places, is_inside]| {
            let shape = resized(&x.shape, 2, places.shape[2]);
            let values = x.clone().gather(2, places.expand(&shape));
            map([values, is_inside], x.dtype, |[value, is_inside]| {
                value.unless(!is_inside, 0.0)
            })
        })
    }

    /// The bilinear mix of the corners' elements.
    pub(super) fn mix(&self, [a, b, c, d]: [Tensor; 4]) -> Tensor {
        let (dtype, [down, across]) = (a.dtype, self.fractions.clone());
        map(
            [a, b, c, d, down, across],
            dtype,
            |[a, b, c, d, down, across]| {
                let weights = weights([down, across]);
                a * weights[0] + b * weights[1] + c * weights[2] + d * weights[3]
            },
        )
    }

    /// The gradient of the mix by images of this shape.
    pub(super) fn spread(&self, shape: &[usize], gradient: &Tensor) -> Tensor {
        let corners = self.places.clone().into_iter().enumerate();
        corners.fold(
            gradient.filled_like(shape, 0.0),
            |sums, (nth, [places, is_inside])| {
                let [down, across] = self.fractions.clone();
                let inputs = [gradient.clone(), is_inside, down, across];
                let share = map(
                    inputs,
                    gradient.dtype,
                    |[gradient, is_inside, down, across]| {
                        (gradient * weights([down, across])[nth]).unless(!is_inside, 0.0)
                    },
                );
                sums.scatter(2, places, share, IndexingUpdateOp::Add)
            },
        )
    }
}

/// Where on an axis of `len` elements a coordinate from -1 to 1 lies.
fn place<'f>(coordinate: Term<'f>, len: usize, options: &GridSampleOptions) -> Term<'f> {
    let last = len.saturating_sub(1);
    let (first, span) = if options.align_corners {
        (0.0, last)
    } else {
        (-0.5, len)
    };
    let mut from_first = (coordinate + 1.0) * span * 0.5;
    if options.padding_mode == GridSamplePaddingMode::Reflection {
        let period = coordinate.like(2 * span.max(1));
        let within = from_first.abs().math2(MathFn2::Rem, period);
        from_first = within.at_most(period - within);
    }
    let place = match options.padding_mode {
        GridSamplePaddingMode::Zeros => from_first + first,
        _ => (from_first + first).at_least(0.0).at_most(last),
    };
    match options.mode {
        InterpolateMode::Nearest => place.unary(UnaryOp::RoundEven),
        _ => place,
    }
}

/// Samples `[batch, channels, height, width]` at the points `[batch, rows, columns, 2]`.
pub(crate) fn grid_sample(x: Tensor, grid: Tensor, options: GridSampleOptions) -> Tensor {
    let [images, channels, height, width] = [0, 1, 2, 3].map(|axis| x.shape[axis]);
    let shape = [images, channels, grid.shape[1], grid.shape[2]];
    if !matches!(
        options.mode,
        InterpolateMode::Nearest | InterpolateMode::Bilinear
    ) {
        let why = format!(
            "`grid_sample_2d` samples by `Nearest` or `Bilinear`, not {:?}",
            options.mode
        );
        return x.refuse(&shape, why);
    }
    let (dtype, x) = (
        x.dtype,
        x.widened().reshape(&[images, channels, height * width]),
    );
    let part = |nth: usize| {
        grid.clone()
            .narrow(3, nth, 1)
            .reshape(&[images, 1, shape[2] * shape[3]])
    };
    let points = map_many([part(1), part(0)], [x.dtype; 2], |[row, column]| {
        let is_lost = !(row.abs().below(f64::INFINITY) & column.abs().below(f64::INFINITY));
        [(row, height), (column, width)].map(|(coordinate, len)| {
            let coordinate = coordinate.cast(x.dtype);
            match options.padding_mode {
                // Burn reads the middle for a point that is not finite.
                GridSamplePaddingMode::Border => {
                    place(coordinate.unless(is_lost, 0.0), len, &options)
                }
                _ => place(coordinate, len, &options),
            }
        })
    });
    let corners = Corners::new(points, [height, width]);
    let [nearest, b, c, d] = corners.of(&x);
    let sampled = match options.mode {
        InterpolateMode::Nearest => nearest,
        _ => corners.mix([nearest, b, c, d]),
    };
    sampled.reshape(&shape).cast(dtype)
}
