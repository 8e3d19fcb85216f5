//! Loops, all of which end within a few rounds.

use gridlane_ir::{Axis, BinaryOp, CompareOp, Position, Ty, Value};

use super::index::Index;
use super::{Generator, Held, Spread};

impl Generator<'_> {
    fn loop_body(&mut self, size: usize, together: bool, counter: Option<(Value, Spread, u64)>) {
        self.loops += 1;
        self.nested(together, |this| {
            counter
                .into_iter()
                .for_each(|(value, spread, max)| this.name(Held::Value(value), spread, Some(max)));
            if let Some((value, _, max)) = counter.filter(|_| this.chance(40)) {
                let value = this.b.cast(value, Ty::Usize);
                this.part(|this| {
                    let at = this.by_blocks(Index { value, max });
                    this.load_neighbours(at);
                });
            }
            if this.chance(30) {
                this.part(Self::bump);
            }
            if this.chance(30) {
                this.scope(size, |_| {})
            } else {
                this.statements(size)
            }
        });
        self.loops -= 1;
    }

    pub(super) fn counted_loop(&mut self, size: usize) {
        let (spread, form) = (
            self.steering(),
            self.weighted(&[(8, 0), (3, 1), (2, 2), (2, 3)]),
        );
        let together = spread == Spread::Uniform && self.chance(85);
        let other = self.int_type();
        let ty = if form == 1 {
            self.one_of(&[Ty::Usize, Ty::Usize, Ty::U32, Ty::I32])
        } else {
            self.weighted(&[(3, Ty::Usize), (2, other)])
        };
        let most = if self.loops == 0 && self.all_units() < 300 {
            self.one_of(&[3, 4, 7, 9])
        } else {
            3
        };
        let (zero, mut counter_spread) = (self.b.usize(0), spread);
        // The counter runs from `start` while `test(counter, end)`, and is at most `max` inside.
        let (start, test, end, step, max) = match form {
            0 => {
                let from =
                    self.weighted(&[(6, None), (1, Some(Spread::Uniform)), (1, Some(spread))]);
                counter_spread = from.unwrap_or(Spread::Uniform);
                let start = from.map_or(zero, |from| self.small(from, 3));
                let end = if self.chance(35) {
                    self.b.usize(self.rng.u64(1..=most))
                } else {
                    self.small(spread, most)
                };
                (
                    start,
                    self.one_of(&[CompareOp::Lt, CompareOp::Lt, CompareOp::Le]),
                    end,
                    (BinaryOp::Add, self.one_of(&[1, 1, 1, 2])),
                    most,
                )
            }
            1 => {
                let (start, stride) = match (spread, self.chance(60)) {
                    (Spread::Uniform, _) => (zero, self.units()),
                    (Spread::Any, true) => (self.unit_pos().value, self.units()),
                    (Spread::Any, false) => (self.absolute_pos().value, self.all_units()),
                };
                let stride = stride + u64::from(self.chance(30));
                let end = self.rng.u64(..=3 * stride);
                // Adding the count of cubes hides the end from the compiler.
                let (known, cubes) = (
                    self.b.usize(end),
                    self.b.position(Position::CubeCount, Some(Axis::X)),
                );
                let unknown = self.b.binary(BinaryOp::Add, known, cubes);
                (
                    start,
                    CompareOp::Lt,
                    self.one_of(&[known, unknown]),
                    (BinaryOp::Add, stride),
                    stride.max(end + u64::from(self.cube_count[0])),
                )
            }
            2 => (
                self.small(spread, most),
                self.one_of(&[CompareOp::Gt, CompareOp::Ne]),
                zero,
                (BinaryOp::Sub, 1),
                most,
            ),
            _ => (
                self.small(spread, 15),
                CompareOp::Gt,
                zero,
                self.one_of(&[(BinaryOp::Div, 2), (BinaryOp::Shr, 1)]),
                15,
            ),
        };
        let (start, end) = (self.b.cast(start, ty), self.b.cast(end, ty));
        let counter = self.b.variable_from(start);
        let label = self.b.begin_loop();
        self.enter(label, together);
        let test_first = form > 1 || self.chance(65);
        let exit_unless = |this: &mut Self, value| {
            let goes_on = this.b.compare(test, value, end);
            this.b.begin_if(goes_on);
            this.b.begin_else();
            this.b.break_to(label);
            this.b.end_if();
        };
        let value = self.b.get(counter);
        if test_first {
            exit_unless(self, value);
        }
        self.loop_body(size, together, Some((value, counter_spread, max)));
        let next = self.with_constant(step.0, value, step.1);
        self.b.set(counter, next);
        if !test_first {
            exit_unless(self, next);
        }
        self.targets.pop();
        self.b.end_loop();
        if self.chance(35) {
            // Each unit keeps the count at which it left.
            let last = self.b.get(counter);
            self.name(
                Held::Value(last),
                if together && self.collective {
                    Spread::Uniform
                } else {
                    Spread::Any
                },
                None,
            );
        }
    }

    /// `while flag[0] != 0 { .. }`, where one unit counts the flag down.
    pub(super) fn steered_loop(&mut self, size: usize) {
        let (flag, first) = (self.b.shared("flag", Ty::Usize, 1), self.b.usize(0));
        let rounds = self.small(Spread::Any, 3);
        self.b.barrier();
        self.by_unit_0(|this| this.b.store(flag, first, rounds));
        self.b.barrier();
        let label = self.b.begin_loop();
        self.enter(label, true);
        let left = self.b.load(flag, first, Ty::Usize);
        let done = self.compare_constant(CompareOp::Eq, left, 0);
        self.b.break_if(done, label);
        self.loop_body(size, true, Some((left, Spread::Uniform, 3)));
        let fewer = self.with_constant(BinaryOp::Sub, left, 1);
        self.b.barrier();
        self.by_unit_0(|this| this.b.store(flag, first, fewer));
        self.b.barrier();
        self.targets.pop();
        self.b.end_loop();
    }

    /// Variables take each other's values in each round, across a barrier if there may be one.
    pub(super) fn rotate_variables(&mut self) {
        let ty = self.number_type();
        let variables = Vec::from_iter((0..self.rng.u64(2..=3)).map(|nth| {
            let (own, nth) = (self.own_value(ty), self.b.usize(nth));
            let nth = self.b.cast(nth, ty);
            let first = self.b.binary(BinaryOp::Add, own, nth);
            self.b.variable_from(first)
        }));
        let (together, count) = (self.collective, self.rng.u64(1..=3));
        let rounds = match together {
            true => self.argument(Ty::Usize, count),
            false => self.small(Spread::Any, 3),
        };
        self.count_to(rounds, |this, _| {
            if together {
                this.b.barrier();
            }
            let mut values = Vec::from_iter(variables.iter().map(|&it| this.b.get(it)));
            values.rotate_left(1);
            for (&variable, value) in variables.iter().zip(values) {
                this.b.set(variable, value);
            }
        });
        for variable in variables {
            let last = self.b.get(variable);
            self.observe(last);
        }
    }
}
