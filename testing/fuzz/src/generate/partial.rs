//! Work that only some units of a plane do, with values that differ from unit to unit.

use gridlane_ir::{BinaryOp, CompareOp, PlaneOp, Position, Ty, Value};

use super::memory::Reach;
use super::{Generator, Spread};

impl Generator<'_> {
    /// A value in which neighbouring units are sure to differ, unless rounding hides it.
    pub(super) fn own_value(&mut self, ty: Ty) -> Value {
        let unit = self.unit_pos().value;
        let (own, other) = (self.b.cast(unit, ty), self.value(ty, Spread::Any, 0));
        self.b.binary(BinaryOp::Add, own, other)
    }

    /// Plane operations that only some units reach.
    pub(super) fn thin_plane(&mut self) {
        let (ty, cond) = (self.number_type(), self.parting_condition());
        let value = self.own_value(ty);
        self.b.begin_if(cond);
        let lane = match self.chance(50) {
            true => self.small(Spread::Uniform, 3),
            false => self.lane(),
        };
        let (shuffled, any) = (
            self.b.plane(PlaneOp::Shuffle { value, lane }),
            self.any_type(),
        );
        for value in [shuffled, self.plane(any, 1)] {
            self.observe(value);
        }
        self.b.end_if();
    }

    /// One unit, which need not be the first of its plane, writes the cube's result.
    pub(super) fn report_for_the_cube(&mut self) {
        let (ty, unit) = (self.number_type(), self.unit_pos());
        let (results, value) = (self.output("results", ty, self.cubes()), self.own_value(ty));
        let writer = self.rng.u64(..=unit.max);
        let writer = self.argument(Ty::Usize, writer);
        let writes = self.b.compare(CompareOp::Eq, unit.value, writer);
        self.b.begin_if(writes);
        let cube = self.b.position(Position::CubePos, None);
        self.checked_store(results, cube, value);
        self.b.end_if();
    }

    /// Adds one to a new element of the unit's own, so that a unit that does so twice or never shows.
    fn tick(&mut self) {
        let (ty, slot) = (self.int_type(), self.b.usize(0));
        let area = self.area(Reach::Grid { short: false }, ty, 1);
        let index = self.own_element(area, slot);
        let old = self.checked_load(area.memory, index, ty);
        let new = self.with_constant(BinaryOp::Add, old, 1);
        self.checked_store(area.memory, index, new);
    }

    /// Between two barriers, a number of first units that only the launch knows.
    pub(super) fn tick_in_first_units(&mut self) {
        let count = self.rng.u64(..=self.units() + 1);
        let (unit, count) = (self.unit_pos().value, self.argument(Ty::Usize, count));
        self.b.barrier();
        let takes_part = self.b.compare(CompareOp::Lt, unit, count);
        self.b.begin_if(takes_part);
        self.tick();
        self.b.end_if();
        self.b.barrier();
    }

    /// A loop over a stretch that ends inside a plane, with its test after its work or in the middle.
    pub(super) fn tick_until_the_end(&mut self) {
        let (unit, end) = (self.unit_pos().value, self.rng.u64(..=3 * self.units()));
        let (cursor, end) = (self.b.variable_from(unit), self.argument(Ty::Usize, end));
        let label = self.b.begin_loop();
        self.tick();
        let at = self.b.get(cursor);
        let done = self.b.compare(CompareOp::Ge, at, end);
        self.b.break_if(done, label);
        if self.chance(30) {
            self.observe_input(at);
        }
        let next = self.with_constant(BinaryOp::Add, at, self.units());
        self.b.set(cursor, next);
        self.b.end_loop();
    }
}
