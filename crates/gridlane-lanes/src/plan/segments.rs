//! Splits a kernel at its barriers into what the cube does once and what each plane does.
//!
//! A construct that holds a barrier, or breaks out of one that does, is steered by the cube, as
//! scalar code. The stretches between such constructs and barriers are *segments*, each a loop
//! over the planes. A value that one segment needs from another is recomputed if that is cheap,
//! and else saved for each plane in scratch memory.

use gridlane_ir::{Axis, Builtin, CompareOp, Exit, Expr, Inst, Op, Region, Value};

use super::Facts;

/// A region that the cube steers.
pub(crate) struct Block<'k> {
    pub(crate) steps: Vec<Step<'k>>,
    pub(crate) exit: &'k Exit,
}

pub(crate) enum Step<'k> {
    /// An expression or a `CubeLoad`, with one result for the cube.
    Once(&'k Inst),
    Planes(Segment<'k>),
    /// A construct and its regions.
    Steer(&'k Inst, Vec<Block<'k>>),
}

#[derive(Default)]
pub(crate) struct Segment<'k> {
    pub(crate) insts: Vec<&'k Inst>,
    /// Parameters and results of steered constructs, each with the value to save in it at the end.
    pub(crate) carries: Vec<(Value, Value)>,
    /// Set if the segment does nothing but run this region for some first units of each row.
    pub(crate) prefix: Option<(Prefix, &'k Region)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    /// This many units of each of this many rows.
    Fixed { units: u32, rows: u32 },
    /// The units below a value that is the same for the cube.
    Below(Value),
}

/// Where a value of a steered region is kept for later steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// Only its own segment uses it, or others recompute it.
    Segment(usize),
    /// It is a scalar of the cube.
    Cube,
    /// In scratch memory, once for each plane.
    Saved,
}

struct Splitter<'a, 'k> {
    facts: &'a Facts<'k>,
    /// `None` for constants and for values inside a segment's constructs.
    homes: Vec<Option<Home>>,
    results: Vec<&'k [Value]>,
    segment: usize,
}

pub(crate) fn split<'k>(facts: &Facts<'k>) -> (Block<'k>, Vec<Option<Home>>) {
    let kernel = facts.kernel;
    let (homes, results) = (
        vec![None; kernel.values().len()],
        vec![&[][..]; kernel.label_count()],
    );
    let mut splitter = Splitter {
        facts,
        homes,
        results,
        segment: 0,
    };
    let mut block = splitter.block(&kernel.body, &[]);
    splitter.shorten(&mut block);
    (block, splitter.homes)
}

impl<'k> Splitter<'_, 'k> {
    fn is_uniform(&self, value: Value) -> bool {
        self.facts.uniformity.is_uniform(value)
    }

    fn is_current(&self, value: Value) -> bool {
        self.homes[value.index()] == Some(Home::Segment(self.segment))
    }

    /// Makes `value` available outside the segment that defines it.
    fn export(&mut self, value: Value) {
        if !matches!(self.homes[value.index()], Some(Home::Segment(_))) {
            return;
        }
        match self
            .facts
            .recomputable(value)
            .filter(|_| !self.is_uniform(value))
        {
            Some(expr) => expr.operands().for_each(|operand| self.export(operand)),
            None => self.homes[value.index()] = Some(Home::Saved),
        }
    }

    fn block(&mut self, region: &'k Region, yields: &[Value]) -> Block<'k> {
        let (mut steps, mut segment) = (Vec::new(), Segment::default());
        for inst in &region.insts {
            if self.facts.is_steered(inst) {
                if let Op::Loop { params, inits, .. } = &inst.op {
                    self.place(params);
                    self.carry(&mut segment, params, inits);
                }
                self.close(&mut steps, std::mem::take(&mut segment));
                steps.extend(self.steer(inst));
            } else if self.is_hoisted(inst) {
                inst.op
                    .operands()
                    .into_iter()
                    .for_each(|operand| self.export(operand));
                self.place(&inst.results);
                steps.push(Step::Once(inst));
            } else {
                self.enlist(&mut segment, inst);
            }
        }
        let targets = match &region.exit {
            Exit::Break(label, _) => self.results[label.index()],
            _ => yields,
        };
        self.carry(&mut segment, targets, region.exit.values());
        self.close(&mut steps, segment);
        Block {
            steps,
            exit: &region.exit,
        }
    }

    fn is_hoisted(&self, inst: &Inst) -> bool {
        matches!(inst.op, Op::Pure(expr) if self.is_uniform(inst.results[0])
            && !expr.operands().any(|operand| self.is_current(operand)))
    }

    /// Gives a home to values that no segment defines.
    fn place(&mut self, values: &[Value]) {
        for &value in values {
            self.homes[value.index()] = Some(if self.is_uniform(value) {
                Home::Cube
            } else {
                Home::Saved
            });
        }
    }

    fn steer(&mut self, inst: &'k Inst) -> Option<Step<'k>> {
        self.place(&inst.results);
        let Some(label) = inst.op.label() else {
            inst.op
                .operands()
                .into_iter()
                .for_each(|operand| self.export(operand));
            return (inst.op != Op::Barrier).then_some(Step::Once(inst));
        };
        self.results[label.index()] = &inst.results;
        let yields = match &inst.op {
            Op::Loop { params, .. } => params,
            _ => &inst.results,
        };
        if let Op::If { cond, .. } = inst.op {
            self.export(cond);
        }
        Some(Step::Steer(
            inst,
            inst.op
                .regions()
                .map(|region| self.block(region, yields))
                .collect(),
        ))
    }

    fn import(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            if !self.is_current(value) {
                self.export(value);
            }
        }
    }

    fn enlist(&mut self, segment: &mut Segment<'k>, inst: &'k Inst) {
        for user in [inst]
            .into_iter()
            .chain(inst.op.regions().flat_map(Region::walk))
        {
            self.import(user.op.operands());
            self.import(
                user.op
                    .regions()
                    .flat_map(|region| region.exit.values())
                    .copied(),
            );
        }
        for result in &inst.results {
            self.homes[result.index()] = Some(Home::Segment(self.segment));
        }
        segment.insts.push(inst);
    }

    fn carry(&mut self, segment: &mut Segment<'k>, targets: &[Value], sources: &[Value]) {
        for (&target, &source) in targets.iter().zip(sources) {
            if self.is_uniform(target) {
                self.export(source);
            } else if target != source {
                self.import([source]);
                segment.carries.push((target, source));
            }
        }
    }

    fn close(&mut self, steps: &mut Vec<Step<'k>>, segment: Segment<'k>) {
        self.segment += 1;
        if !segment.insts.is_empty() || !segment.carries.is_empty() {
            steps.push(Step::Planes(segment));
        }
    }

    /// Drops the segments that leave nothing behind, and finds those that need only some planes.
    fn shorten(&self, block: &mut Block<'k>) {
        block.steps.retain_mut(|step| match step {
            Step::Once(_) => true,
            Step::Steer(_, blocks) => {
                blocks.iter_mut().for_each(|block| self.shorten(block));
                true
            }
            Step::Planes(segment) => {
                let saved = |value: &Value| self.homes[value.index()] == Some(Home::Saved);
                let matters = |inst: &&&Inst| {
                    !matches!(inst.op, Op::Pure(_) | Op::Declare(_))
                        || inst.results.iter().any(saved)
                };
                let mut work = segment.insts.iter().filter(matters);
                match (work.next(), work.next(), segment.carries.is_empty()) {
                    (None, _, true) => return false,
                    (Some(only), None, true) => segment.prefix = self.prefix(only),
                    _ => {}
                }
                true
            }
        });
    }

    fn prefix(&self, inst: &'k Inst) -> Option<(Prefix, &'k Region)> {
        let Op::If {
            cond,
            then,
            otherwise,
            ..
        } = &inst.op
        else {
            return None;
        };
        let Some(Expr::Compare(op, a, b)) = self.facts.definition(*cond) else {
            return None;
        };
        let (region, op, unit, bound) = match (op, **then == Region::default()) {
            _ if !inst.results.is_empty() => return None,
            (_, false) if **otherwise == Region::default() => (then, op, a, b),
            (CompareOp::Le, true) => (otherwise, CompareOp::Lt, b, a),
            (CompareOp::Ne, true) => (otherwise, CompareOp::Eq, a, b),
            _ => return None,
        };
        let layout = self.facts.layout;
        let rows = match self.facts.definition(
            self.facts
                .definitions
                .uncast_position(self.facts.kernel, unit),
        )? {
            Expr::Builtin(Builtin::UnitPos(Axis::X)) if layout.along_x => layout.rows,
            Expr::Builtin(Builtin::UnitIndex) => 1,
            _ => return None,
        };
        let units = match (op, self.facts.kernel.as_const(bound)) {
            (CompareOp::Eq, Some(0)) => 1,
            (CompareOp::Lt, Some(units)) => units,
            (CompareOp::Lt, None) if rows == layout.rows => {
                let known = self.homes[bound.index()] == Some(Home::Cube);
                return known.then_some((Prefix::Below(bound), region));
            }
            _ => return None,
        };
        let fits = (1..=u64::from(layout.row_len)).contains(&units);
        fits.then_some((
            Prefix::Fixed {
                units: units as u32,
                rows,
            },
            region,
        ))
    }
}
