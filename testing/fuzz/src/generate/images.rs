//! Filters on an image with borders, in grids that are large enough to have an interior.

use fastrand::Rng;
use gridlane_ir::{Axis, BinaryOp, CompareOp, Position, Ty, UnaryOp, Value};

use super::Generator;

/// The units of a cube, and the cubes.
pub(super) fn grid(rng: &mut Rng) -> ([u32; 3], [u32; 3]) {
    let dims = [
        [2, 2, 1],
        [4, 2, 1],
        [4, 2, 2],
        [8, 2, 1],
        [8, 3, 1],
        [16, 2, 1],
        [6, 2, 1],
        [32, 1, 1],
    ];
    let dims = dims[rng.usize(..dims.len())];
    (
        dims,
        [
            rng.u32(1..=5 + 96 / dims[0]),
            rng.u32(1..=4),
            1 + rng.u32(..8) / 7,
        ],
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Border {
    MinMax,
    Select,
    Wrap,
    Mirror,
    Skip,
    /// Reads past the end of a row, and faults only past the image's.
    None,
}

/// A coordinate, and the pixels along its axis.
type Along = (Value, Value);

impl Generator<'_> {
    pub(super) fn filter_image(&mut self) {
        use Border::{MinMax, Mirror, None, Select, Skip, Wrap};
        let sizes = [0, 1].map(|axis| {
            let units = u64::from(self.cube_dim[axis] * self.cube_count[axis]);
            (units - self.one_of(&[0, 0, 1, 3, 9]).min(units - 1)).max(4)
        });
        let (pixel, ty) = (
            self.one_of(&[Ty::U8, Ty::U8, Ty::I16, Ty::F32]),
            self.one_of(&[Ty::I32, Ty::I32, Ty::U32, Ty::Usize]),
        );
        let len = sizes[0] * sizes[1];
        let image = self.buffer("image", pixel, len, false, |this| this.bits(pixel));
        for shorter in [len - 1, len / 2] {
            self.strain_last_buffer(shorter, false);
        }
        let axes: [Along; 2] = [0, 1].map(|axis| {
            let position = self
                .b
                .position(Position::AbsolutePos, Some(Axis::ALL[axis]));
            (self.b.cast(position, ty), self.argument(ty, sizes[axis]))
        });
        let faults = self.features.faults || self.features.overruns;
        let border = self.weighted(&[
            (3, MinMax),
            (3, Select),
            (2, Wrap),
            (1, Mirror),
            (3, Skip),
            (9 * u32::from(faults), None),
        ]);
        let tap = |this: &mut Self, steps: [Value; 2]| {
            let [x, y] = [0, 1].map(|axis| this.moved(axes[axis], steps[axis], border));
            let is_inside = match border {
                Skip => this.is_inside([(x, axes[0].1), (y, axes[1].1)]),
                _ => this.b.bool(true),
            };
            this.b.begin_if(is_inside);
            let row = this.b.binary(BinaryOp::Mul, y, axes[0].1);
            let index = this.b.binary(BinaryOp::Add, row, x);
            let index = this.b.cast(index, Ty::Usize);
            let loaded = this.checked_load(image, index, pixel);
            this.observe(loaded);
            this.b.end_if();
        };
        let is_inside = self.is_inside(axes);
        self.b.begin_if(is_inside);
        for _ in 0..self.rng.u32(1..=4) {
            let steps = [(); 2]
                .map(|()| self.rng.i64(-2..=2) as u64)
                .map(|step| self.b.constant(ty, step));
            self.maybe_if(|this| tap(this, steps));
        }
        if self.chance(30) {
            let (radius, taps) = self.one_of(&[(1, 3), (2, 5), (3, 2)]);
            let (radius, taps) = (self.argument(ty, radius), self.argument(ty, taps));
            self.count_to(taps, |this, round| {
                let steps = [
                    this.b.binary(BinaryOp::Sub, round, radius),
                    this.b.constant(ty, 0),
                ];
                tap(this, steps);
            });
        }
        self.b.end_if();
        for position in [Position::UnitPos, Position::CubePos] {
            if self.chance(20) {
                let axis = self.one_of(&[Option::None, Some(Axis::X)]);
                let position = self.b.position(position, axis);
                self.observe(position);
            }
        }
    }

    fn is_inside(&mut self, axes: [Along; 2]) -> Value {
        axes.into_iter().fold(self.b.bool(true), |all, (at, size)| {
            let (after, before) = (
                self.compare_constant(CompareOp::Ge, at, 0),
                self.b.compare(CompareOp::Lt, at, size),
            );
            let both = self.b.binary(BinaryOp::And, after, before);
            self.b.binary(BinaryOp::And, all, both)
        })
    }

    /// A coordinate after a step of at most 3, brought back into the image.
    fn moved(&mut self, (at, size): Along, step: Value, border: Border) -> Value {
        let (moved, last) = (
            self.b.binary(BinaryOp::Add, at, step),
            self.with_constant(BinaryOp::Sub, size, 1),
        );
        let zero = self.b.constant(self.b.ty(at), 0);
        match border {
            Border::MinMax | Border::Mirror => {
                let natural = match border {
                    Border::Mirror => self.b.unary(UnaryOp::Abs, moved),
                    _ => self.b.binary(BinaryOp::Max, moved, zero),
                };
                self.b.binary(BinaryOp::Min, natural, last)
            }
            Border::Select => {
                let (is_before, is_after) = (
                    self.b.compare(CompareOp::Lt, moved, zero),
                    self.b.compare(CompareOp::Gt, moved, last),
                );
                let natural = self.b.select(is_before, zero, moved);
                self.b.select(is_after, last, natural)
            }
            Border::Wrap => {
                let lifted = self.b.binary(BinaryOp::Add, moved, size);
                self.b.checked_binary(BinaryOp::Rem, lifted, size)
            }
            Border::Skip | Border::None => moved,
        }
    }
}
