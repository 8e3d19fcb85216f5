//! The scalar code around the planes: the loop over cubes, the control flow that holds barriers,
//! and the loops over planes between them.

use gridlane_ir::{Exit, Inst, Op, Region, Value};

use super::control::Merge;
use super::values::Form;
use super::{Emitter, Plane};
use crate::plan::{Block, Home, Place, Prefix, Segment, Step};
use crate::vector::Elem::I32;
use crate::vector::{Binary, Cell, Compare, Elem, Label, Name, Odds, Reg, int64};

/// The most cubes that are swept one row at a time.
const LONGEST_STRIP: u64 = 256;

impl<'a> Emitter<'a> {
    /// Writes `body` for `0..count`, which must not be empty.
    pub(super) fn count_to(&mut self, count: Reg, body: impl FnOnce(&mut Self, Reg)) {
        if count == int64(1) {
            return self.aside(|this| body(this, int64(0)));
        }
        let (cell, head, end) = (
            self.code.cell_from(int64(0)),
            self.code.label(),
            self.code.label(),
        );
        self.code.fall_into(head);
        let index = self.code.get(cell);
        self.aside(|this| body(this, index));
        let next = self.code.op_const(Binary::UAddExact, index, 1);
        self.code.set(cell, next);
        let more = self.code.compare(Compare::ULt, next, count);
        self.code.branch(more, head, end, Odds::Even);
        self.code.start(end);
    }

    /// Writes `body` for when `cond` is true.
    pub(super) fn when(&mut self, cond: Reg, body: impl FnOnce(&mut Self)) {
        let end = self.code.label();
        self.code.proceed_if(cond, end, Odds::Even);
        self.aside(body);
        self.code.fall_into(end);
    }

    /// Whether to run a row of many neighbouring cubes before the next row. A kernel that only
    /// streams through memory then walks it in long lines, which the prefetcher follows.
    fn sweeps_rows(&self) -> bool {
        let streams = |inst: &Inst| match (&inst.op, inst.op.access()) {
            (op, _) if op.is_barrier() => false,
            (Op::Loop { .. }, _) => false,
            (_, Some((memory, index, _))) if self.places[memory.index()] == Place::Buffer => {
                self.facts.shape(index).stride().is_some()
            }
            _ => true,
        };
        self.facts.layout.rows > 1
            && self.kernel.shared_bytes() == 0
            && self.kernel.body.walk().all(streams)
    }

    /// Runs the cubes in strips, each along X within one line of the grid.
    pub(super) fn run_of_cubes(&mut self, block: &Block<'a>) {
        self.clear_tallies();
        let ([count_x, count_y, _], end) = (self.frame.cube_count, self.frame.end_cube);
        let (next, head, done) = (
            self.code.cell_from(self.frame.first_cube),
            self.code.label(),
            self.code.label(),
        );
        self.code.fall_into(head);
        let first = self.code.get(next);
        let (x, line) = (
            self.code.op(Binary::URem, first, count_x),
            self.code.op(Binary::UDiv, first, count_x),
        );
        let (y, z) = (
            self.code.op(Binary::URem, line, count_y),
            self.code.op(Binary::UDiv, line, count_y),
        );
        let (in_run, in_line) = (
            self.code.op(Binary::Sub, end, first),
            self.code.op(Binary::Sub, count_x, x),
        );
        let mut cubes = self.code.op(Binary::UMin, in_run, in_line);
        let is_loop = |inst: &Inst| matches!(inst.op, Op::Loop { .. });
        // Short loops do not look whether to stop, and a run may have very many cubes.
        let polls = self.kernel.body.walk().any(is_loop);
        let strip = |this: &mut Self, cubes| {
            let groups = this.code.op_const(Binary::UDiv, cubes, this.merged.into());
            this.count_to(groups, |this, group| {
                let nth = this.code.op_const(Binary::Mul, group, this.merged.into());
                if polls {
                    let start = this.code.label();
                    this.unless_stopped(start);
                    this.code.start(start);
                }
                this.cube_pos = [this.code.op(Binary::Add, x, nth), y, z];
                let after = this.code.label();
                this.block(block, |this, _| this.code.jump(after));
                this.code.start(after);
            });
        };
        if self.sweeps_rows() {
            cubes = self.code.op(Binary::UMin, cubes, int64(LONGEST_STRIP));
            self.count_to(int64(self.facts.layout.rows.into()), |this, row| {
                this.only_row = Some(row);
                strip(this, cubes);
            });
        } else {
            strip(self, cubes);
        }
        let after = self.code.op(Binary::Add, first, cubes);
        self.code.set(next, after);
        let more = self.code.compare(Compare::ULt, after, end);
        self.code.branch(more, head, done, Odds::Even);
        self.code.start(done);
        self.flush_tallies();
        self.code.jump(self.frame.exit);
    }

    /// `on_yield` must end the block.
    fn block(&mut self, block: &Block<'a>, on_yield: impl FnOnce(&mut Self, &[Value])) {
        self.aside(|this| {
            for step in &block.steps {
                match step {
                    Step::Once(inst) => this.inst(inst),
                    Step::Planes(segment) => this.segment(segment),
                    Step::Steer(inst, blocks) => this.steer(inst, blocks),
                }
            }
            match block.exit {
                Exit::Yield(values) => on_yield(this, values),
                exit => this.leave(exit),
            }
        });
    }

    /// A cell for each value that is a scalar of the cube; segments save the others.
    fn cube_cells(&mut self, values: &[Value]) -> Vec<Option<Cell>> {
        let cell = |&value: &Value| {
            let ty = self.type_of(value, Form::Base);
            (self.homes[value.index()] == Some(Home::Cube)).then(|| self.code.cell(ty))
        };
        values.iter().map(cell).collect()
    }

    fn fill(&mut self, cells: &[Option<Cell>], values: &[Value]) {
        for (cell, &value) in cells.iter().zip(values) {
            if let Some(cell) = *cell {
                let register = self.base(value);
                self.code.set(cell, register);
            }
        }
    }

    /// A condition or an index that steers the cube. The check on barriers has shown that all units
    /// agree on it, which the plan may no longer see; then unit 0 speaks for them.
    pub(super) fn for_the_cube(&mut self, value: Value) -> Reg {
        self.aside(|this| match this.compact(value) {
            scalar if scalar.ty.lanes == 0 => scalar,
            lanes => this.code.extract(lanes, int64(0)),
        })
    }

    fn steer(&mut self, inst: &'a Inst, blocks: &[Block<'a>]) {
        let label = inst.op.label().expect("only constructs are steered");
        let (cells, end) = (self.cube_cells(&inst.results), self.code.label());
        self.merges
            .push(Merge::of_scalars(label, &inst.results, cells, end));
        let finish = move |this: &mut Self, values: &[Value]| {
            this.arrive(label, values, true);
            this.code.jump(end);
        };
        match &inst.op {
            Op::If { cond, .. } => {
                let (cond, starts): (_, [Label; 2]) = (
                    self.for_the_cube(*cond),
                    [self.code.label(), self.code.label()],
                );
                self.code.branch(cond, starts[0], starts[1], Odds::Even);
                for (block, start) in blocks.iter().zip(starts) {
                    self.code.start(start);
                    self.block(block, finish);
                }
            }
            Op::Loop { params, inits, .. } => self.aside(|this| {
                let (cells, head) = (this.cube_cells(params), this.code.label());
                this.fill(&cells, inits);
                this.code.fall_into(head);
                for (&param, cell) in params.iter().zip(&cells) {
                    if let Some(cell) = *cell {
                        let register = this.code.get(cell);
                        this.bind(param, Form::Base, register);
                    }
                }
                this.loops.push((label, params));
                this.block(&blocks[0], |this, values| {
                    this.fill(&cells, values);
                    this.next_round(label, head);
                });
                this.loops.pop();
            }),
            _ => self.block(&blocks[0], finish),
        }
        self.close();
    }

    fn segment(&mut self, segment: &Segment<'a>) {
        let layout = self.facts.layout;
        let prefix = segment.prefix.filter(|_| self.only_row.is_none());
        let (units, rows) = match prefix {
            None => (int64(layout.row_len.into()), layout.rows),
            Some((Prefix::Fixed { units, rows }, _)) => (int64(units.into()), rows),
            Some((Prefix::Below(bound), _)) => {
                let bound = self.base(bound);
                let bound = self.code.resize(bound, crate::vector::Elem::I64, false);
                (
                    self.code
                        .op(Binary::UMin, bound, int64(layout.row_len.into())),
                    layout.rows,
                )
            }
        };
        let guarded = prefix.map(|(_, region)| region);
        match self.only_row {
            Some(row) => self.row(segment, guarded, row, units),
            None => self.count_to(int64(rows.into()), |this, row| {
                this.row(segment, guarded, row, units)
            }),
        }
        self.plane = Plane::FIRST;
        for &result in segment.insts.iter().flat_map(|inst| &inst.results) {
            if self.homes[result.index()] == Some(Home::Saved)
                && self.facts.uniformity.is_uniform(result)
            {
                let register = self.restore(result);
                self.bind(result, Form::Base, register);
            }
        }
    }

    /// Runs the first `units` units of a row: whole planes, then what is left over.
    fn row(&mut self, segment: &Segment<'a>, guarded: Option<&'a Region>, row: Reg, units: Reg) {
        let layout = self.facts.layout;
        let width = u64::from(layout.width);
        let plane = |this: &mut Self, nth: Reg, width: u32, mask: Option<Reg>| {
            let before = this
                .code
                .op_const(Binary::Mul, row, layout.planes_in_row().into());
            let (index, start) = (
                this.code.op(Binary::Add, before, nth),
                this.code.op_const(Binary::Mul, nth, layout.width.into()),
            );
            this.plane = Plane {
                width,
                index,
                row,
                start,
            };
            this.aside(|this| {
                this.mask = mask;
                this.plane_of(segment, guarded);
            });
        };
        let whole_planes = |this: &mut Self, count| {
            this.count_to(count, |this, nth| plane(this, nth, layout.width, None))
        };
        if let Some(units) = units.bits() {
            let (whole, left) = (int64(units / width), (units % width) as u32);
            if units >= width {
                whole_planes(self, whole);
            }
            if left > 0 {
                let lanes = left.next_power_of_two();
                let mask = (left < lanes).then_some(Reg {
                    ty: Elem::Bool.times(lanes),
                    name: Name::FirstLanes(left),
                });
                plane(self, whole, lanes, mask);
            }
            return;
        }
        let (whole, left) = (
            self.code.op_const(Binary::UDiv, units, width),
            self.code.op_const(Binary::URem, units, width),
        );
        let [any_whole, any_left] =
            [whole, left].map(|count| self.code.compare(Compare::Ne, count, int64(0)));
        self.when(any_whole, |this| whole_planes(this, whole));
        self.when(any_left, |this| {
            let left = this.code.resize(left, I32, false);
            let left = this.code.splat(left, layout.width);
            let mask = this.code.compare(Compare::ULt, left.ty.ramp(1), left);
            plane(this, whole, layout.width, Some(mask));
        });
    }

    fn plane_of(&mut self, segment: &Segment<'a>, guarded: Option<&'a Region>) {
        for inst in &segment.insts {
            match (guarded, &inst.op) {
                (Some(region), Op::If { .. }) => {
                    self.aside(|this| region.insts.iter().for_each(|inst| this.inst(inst)))
                }
                _ => self.inst(inst),
            }
            for &result in &inst.results {
                if self.homes[result.index()] == Some(Home::Saved) {
                    let register = self.get(result, self.form_of(result));
                    self.save(result, register);
                }
            }
        }
        // A parameter may be both a source and a target, so all are read before any is written.
        let sources: Vec<Reg> = segment
            .carries
            .iter()
            .map(|&(target, source)| self.get(source, self.form_of(target)))
            .collect();
        for (&(target, _), register) in segment.carries.iter().zip(sources) {
            self.save(target, register);
        }
    }
}
