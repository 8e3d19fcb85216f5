//! Writes the statements of one function.

use std::mem;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    AtomicOp, Axis, Builtin, Exit, Expr, Inst, Kernel, Label, Memory, Op, PlaneOp, Region, Site,
    Space, Ty, Value,
};
use gridlane_lower::{Signals, Widths, barriers_that_order_buffers};
use rustc_hash::FxHashSet;

use super::arrays::{Array, Cells};
use super::exits::leaves_after_reading;
use super::scalar::{Arithmetic, cast, exact, from_words, tight, to_words, type_name};
use super::uniform::doubted_branches;
use super::{Module, Refusal, comment};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The entry point.
    Main,
    /// A maths function, whose scalar arguments are `x` and `y`.
    Function,
}

pub(super) struct Body<'a, 'm> {
    pub kernel: &'a Kernel,
    pub widths: &'a Widths<'a>,
    pub module: &'a mut Module<'m>,
    pub role: Role,
    pub arithmetic: Arithmetic,
    pub arrays: Vec<Option<Array>>,
    pub signals: Option<Signals>,
    pub definitions: Definitions,
    /// Whether each value may be a sum that has not been through [`exact`] yet.
    pub exposed: Vec<bool>,
    /// Whether each value is what some multiply-add adds to.
    addends: Vec<bool>,
    pub text: String,
    depth: usize,
    /// The number in each value's name, counted in the order of the text.
    numbers: Vec<u32>,
    named: u32,
    /// The results of the innermost loop or scope.
    broken_to: &'a [Value],
    /// Whether each barrier still to come orders buffers.
    barriers: std::vec::IntoIter<bool>,
    /// Whether the unit may have faulted by here.
    may_have_faulted: bool,
    /// Whether units may wait for one another, and so must hear of a fault at once.
    raises_faults: bool,
    /// Whether `faulted` has just been made the same in all units of the plane.
    pub plane_agrees: bool,
    /// The branches whose conditions must be shown to be uniform.
    doubted: FxHashSet<Label>,
}

impl<'a, 'm> Body<'a, 'm> {
    pub(super) fn new(
        kernel: &'a Kernel,
        widths: &'a Widths<'a>,
        module: &'a mut Module<'m>,
        role: Role,
    ) -> Self {
        let mut addends = vec![false; kernel.values().len()];
        for inst in kernel.body.walk() {
            if let Op::Pure(Expr::Fma(.., addend)) = inst.op {
                addends[addend.index()] = true;
            }
        }
        Self {
            addends,
            arithmetic: Arithmetic {
                int64: module.target.int64,
            },
            kernel,
            widths,
            module,
            role,
            arrays: Vec::new(),
            signals: None,
            definitions: Definitions::of(kernel),
            exposed: vec![false; kernel.values().len()],
            text: String::new(),
            depth: 1,
            numbers: vec![0; kernel.values().len()],
            named: 0,
            broken_to: &[],
            barriers: barriers_that_order_buffers(kernel).into_iter(),
            may_have_faulted: false,
            raises_faults: false,
            plane_agrees: false,
            doubted: FxHashSet::default(),
        }
    }

    /// Writes the kernel, and what must come before and after it.
    pub(super) fn main(&mut self, signals: Option<Signals>) -> Result<(), Refusal> {
        let kernel = self.kernel;
        let stand_ins = signals.map_or(Vec::new(), |signals| vec![signals.faulted, signals.launch]);
        let (arrays, locals) = self.module.declare_arrays(kernel, &stand_ins)?;
        (self.arrays, self.signals) = (arrays, signals);
        locals.iter().for_each(|local| self.line(local));
        self.declare_tiles();
        if self.module.target.is_browser {
            self.doubted = doubted_branches(kernel, &self.definitions);
        }
        self.raises_faults = kernel
            .body
            .walk()
            .any(|inst| self.is_signal(inst, |it| it.launch));
        if kernel
            .body
            .walk()
            .any(|inst| inst.op.is_barrier() && self.is_signal(inst, |it| it.faulted))
        {
            self.line("open_votes(unit);");
        }
        let count = |inst: &Inst| match &inst.op {
            Op::Require { values, .. } => values.len(),
            _ => 0,
        };
        let values = kernel.body.walk().map(count).max().unwrap_or(0);
        (0..values).for_each(|nth| self.line(&format!("var fault_value_{nth}: vec2<u32>;")));
        self.region(&kernel.body, &[])?;
        if signals.is_some() {
            self.report_fault(values);
        }
        Ok(())
    }

    fn report_fault(&mut self, values: usize) {
        let [x, y, z] = Axis::ALL.map(|axis| self.builtin(Builtin::CubePos(axis)));
        let call = format!("report_fault(vec4({x}, {y}, {z}, unit))");
        if values == 0 {
            return self.line(&format!("{call};"));
        }
        self.line(&format!("if {call} {{"));
        for nth in 0..values {
            self.line(&format!(
                "    reports[params.report].values[{nth}] = fault_value_{nth};"
            ));
        }
        self.line("}");
    }

    /// Keeps an assertion's values, if it is the first check that the unit fails.
    fn keep_values(&mut self, cond: Value, values: &[Value]) {
        self.line(&format!("if !{} & !faulted {{", tight(&self.whole(cond))));
        for (nth, &value) in values.iter().enumerate() {
            let words = to_words(self.kernel.ty(value), &self.whole(value));
            self.line(&format!("    fault_value_{nth} = {words};"));
        }
        self.line("}");
    }

    fn is_signal(&self, inst: &Inst, which: fn(Signals) -> Memory) -> bool {
        inst.op
            .access()
            .is_some_and(|(memory, ..)| self.signals.map(which) == Some(memory))
    }

    pub(super) fn line(&mut self, line: &str) {
        self.text
            .extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
    }

    fn name(&mut self, value: Value) -> String {
        self.numbers[value.index()] = self.named;
        self.named += 1;
        format!("v{}", self.named - 1)
    }

    /// The value as a `ty`, which is its own type or one that holds enough of it.
    pub(super) fn value_as(&self, value: Value, ty: Ty) -> String {
        let text = self.as_it_is(value, ty);
        if self.exposed[value.index()] {
            exact(ty, &text)
        } else {
            text
        }
    }

    /// As [`value_as`](Self::value_as), for passing a sum on at no cost, so that a chain of
    /// multiply-adds has nothing between them.
    pub(super) fn as_it_is(&self, value: Value, ty: Ty) -> String {
        match self.kernel.as_const(value) {
            Some(bits) => self.arithmetic.literal(ty, bits & ty.mask()),
            None => cast(
                self.widths.ty(value),
                ty,
                &format!("v{}", self.numbers[value.index()]),
            ),
        }
    }

    pub(super) fn may_expose(&self, value: Value) -> bool {
        self.kernel.options.fuse && matches!(self.kernel.ty(value), Ty::F32 | Ty::F64)
    }

    /// Lets a variable carry a chain of multiply-adds on, if it is part of one.
    fn expose_if_addend(&mut self, variable: Value) {
        self.exposed[variable.index()] =
            self.addends[variable.index()] && self.may_expose(variable);
    }

    fn passed_to(&self, variable: Value, value: Value) -> String {
        match self.exposed[variable.index()] {
            true => self.as_it_is(value, self.widths.ty(variable)),
            false => self.value_as(value, self.widths.ty(variable)),
        }
    }

    fn whole(&self, value: Value) -> String {
        self.value_as(value, self.kernel.ty(value))
    }

    /// Defines `result` as `text`, which has the result's own type.
    fn bind(&mut self, result: Value, text: &str) {
        let text = cast(self.kernel.ty(result), self.widths.ty(result), text);
        let name = self.name(result);
        self.line(&format!("let {name} = {text};"));
    }

    fn declare(&mut self, values: &[Value]) {
        for &value in values.iter().filter(|&&value| self.widths.is_used(value)) {
            self.expose_if_addend(value);
            let name = self.name(value);
            self.line(&format!(
                "var {name}: {};",
                type_name(self.widths.ty(value))
            ));
        }
    }

    /// Assigns all at once, since a loop's variables may be made from one another.
    fn assign(&mut self, to: &[Value], from: &[Value]) {
        let mut lines = Vec::new();
        for (&target, &source) in to.iter().zip(from) {
            if target == source || !self.widths.is_used(target) {
                continue;
            }
            let number = self.numbers[target.index()];
            let mut text = self.passed_to(target, source);
            if to.contains(&source) {
                self.line(&format!("let next{number} = {text};"));
                text = format!("next{number}");
            }
            lines.push(format!("v{number} = {text};"));
        }
        lines.iter().for_each(|line| self.line(line));
    }

    pub(super) fn region(&mut self, region: &'a Region, yields: &[Value]) -> Result<(), Refusal> {
        region.insts.iter().try_for_each(|inst| self.inst(inst))?;
        match &region.exit {
            Exit::Break(_, values) => {
                self.assign(self.broken_to, values);
                self.line("break;");
            }
            exit => self.assign(yields, exit.values()),
        }
        Ok(())
    }

    /// The text of a region one level further in.
    fn block(&mut self, region: &'a Region, yields: &[Value]) -> Result<String, Refusal> {
        let outer = mem::take(&mut self.text);
        self.depth += 1;
        self.region(region, yields)?;
        self.plane_agrees = false;
        self.depth -= 1;
        Ok(mem::replace(&mut self.text, outer))
    }

    fn inst(&mut self, inst: &'a Inst) -> Result<(), Refusal> {
        let is_used = inst
            .results
            .iter()
            .any(|&result| self.widths.is_used(result));
        self.plane_agrees &= matches!(inst.op, Op::Pure(_) | Op::Fragment(_));
        match inst.op {
            Op::Fragment(op) => self.on_tiles(op, self.may_have_faulted),
            Op::Copy(_) => unreachable!("the lowering makes copies at once"),
            Op::Pure(_) | Op::Load { .. } | Op::Plane(_) if !is_used => {}
            Op::Declare(_) | Op::Print { .. } => {}
            Op::Pure(expr) => {
                let result = inst.results[0];
                let text = self.expression(expr, result)?;
                let name = self.name(result);
                self.line(&format!("let {name} = {text};"));
            }
            Op::If {
                cond,
                ref then,
                ref otherwise,
                label,
            } => {
                self.declare(&inst.results);
                let mut cond = self.whole(cond);
                if self.doubted.contains(&label) {
                    cond = format!("same_in_cube(unit, {cond})");
                }
                let arms = [
                    self.block(then, &inst.results)?,
                    self.block(otherwise, &inst.results)?,
                ];
                self.branch(&cond, arms);
            }
            Op::Loop {
                ref params,
                ref inits,
                ref body,
                ..
            } => {
                self.declare(&inst.results);
                for (&param, &init) in params
                    .iter()
                    .zip(inits)
                    .filter(|it| self.widths.is_used(*it.0))
                {
                    self.expose_if_addend(param);
                    let (name, init) = (self.name(param), self.passed_to(param, init));
                    self.line(&format!("var {name} = {init};"));
                }
                self.may_have_faulted |= body
                    .walk()
                    .any(|inst| self.is_signal(inst, |it| it.faulted));
                self.repeat(inst, body, params)?;
            }
            Op::Scope { ref body, .. } => {
                self.declare(&inst.results);
                self.repeat(inst, body, &inst.results)?;
            }
            Op::CheckIndex { site, index, len } => {
                let is_short = self.widths.fits_a_word(index) && self.widths.fits_a_word(len);
                let (name, ty) = if is_short {
                    ("check_index", Ty::U32)
                } else {
                    ("check_index_u64", Ty::Usize)
                };
                self.check(name, site, &[index, len].map(|it| self.value_as(it, ty)));
            }
            Op::Require {
                site,
                cond,
                details,
                ref values,
            } => {
                if !values.is_empty() {
                    self.keep_values(cond, values);
                }
                let [a, b] = details.map(|it| {
                    let ty = if self.widths.fits_a_word(it) {
                        Ty::U32
                    } else {
                        Ty::Usize
                    };
                    to_words(ty, &self.value_as(it, ty))
                });
                self.check("check", site, &[self.whole(cond), a, b]);
            }
            Op::Barrier => self.barrier(),
            Op::Plane(op) => self.plane(op, inst.results[0]),
            Op::Load { .. } | Op::CubeLoad { .. } | Op::Store { .. } | Op::Atomic { .. } => {
                self.access(inst)
            }
        }
        Ok(())
    }

    fn branch(&mut self, cond: &str, [then, otherwise]: [String; 2]) {
        let (cond, then, otherwise) = match then.is_empty() {
            true => (format!("!{}", tight(cond)), otherwise, then),
            false => (cond.to_owned(), then, otherwise),
        };
        if otherwise.is_empty() && then.trim() == "break;" {
            return self.line(&format!("if {cond} {{ break; }}"));
        }
        self.line(&format!("if {cond} {{"));
        self.text += &then;
        if !otherwise.is_empty() {
            self.line("} else {");
            self.text += &otherwise;
        }
        self.line("}");
    }

    /// A scope is a loop that ends in a break.
    fn repeat(
        &mut self,
        inst: &'a Inst,
        body: &'a Region,
        yields: &[Value],
    ) -> Result<(), Refusal> {
        let outer = mem::replace(&mut self.broken_to, &inst.results);
        let text = self.block(body, yields)?;
        self.broken_to = outer;
        self.line("loop {");
        if self.module.target.is_software
            && matches!(inst.op, Op::Loop { .. })
            && leaves_after_reading(body)
        {
            self.line("    if params.zero != 0u { break; } // Never taken; it steers the driver.");
        }
        self.text += &text;
        if matches!(inst.op, Op::Scope { .. }) && !matches!(body.exit, Exit::Break(..)) {
            self.line("    break;");
        }
        self.line("}");
        Ok(())
    }

    fn check(&mut self, name: &str, site: Site, arguments: &[String]) {
        let place = comment(&self.kernel[site].location.to_string());
        self.line(&format!(
            "{name}({}u, {}); // {place}",
            site.index() + 1,
            arguments.join(", ")
        ));
        if self.raises_faults {
            self.line("raise_fault();");
        }
        self.may_have_faulted = true;
    }

    fn order_buffers(&mut self) {
        if self.barriers.next() == Some(true) {
            self.line("storageBarrier();");
        }
    }

    fn barrier(&mut self) {
        self.order_buffers();
        self.line("workgroupBarrier();");
    }

    fn plane(&mut self, op: PlaneOp, result: Value) {
        let value = Op::Plane(op).operands()[0];
        let lane = match op {
            PlaneOp::Shuffle { lane, .. } if self.widths.fits_a_word(lane) => {
                self.value_as(lane, Ty::U32)
            }
            PlaneOp::Shuffle { lane, .. } => {
                format!("select(64u, low({0}), high({0}) == 0u)", self.whole(lane))
            }
            _ => String::new(),
        };
        let text = self.whole(value);
        let text = self.module.plane(
            op,
            self.kernel.ty(value),
            &text,
            &lane,
            !self.kernel.options.fuse,
        );
        self.bind(result, &text);
    }

    fn signal(&mut self, inst: &Inst) {
        match inst.op {
            Op::Load { .. } => self.bind(inst.results[0], "faulted"),
            Op::CubeLoad { .. } => {
                self.order_buffers();
                self.bind(inst.results[0], "cube_has_faulted()");
            }
            _ => self.line("notice_raised_faults();"),
        }
    }

    /// The number that a shader's compiler sees at once in a value, which `let` does not hide from it.
    fn literal(&self, mut value: Value) -> Option<u64> {
        loop {
            match self.definitions.expr(value) {
                Some(Expr::Builtin(gridlane_ir::Builtin::PlaneDim)) => {
                    return Some(self.module.target.plane_dim.into());
                }
                Some(Expr::Cast(from) | Expr::Bitcast(from))
                    if [from, value]
                        .map(|it| self.kernel.ty(it))
                        .iter()
                        .all(|ty| ty.is_int()) =>
                {
                    value = from;
                }
                _ => return self.kernel.as_const(value),
            }
        }
    }

    pub(super) fn index(&self, array: &Array, memory: Memory, index: Value) -> String {
        match self.literal(index) {
            // WGSL refuses a constant index that is out of range, even behind a check.
            Some(bits) if array.len.is_some() && bits >= self.len(memory) => "0u".to_owned(),
            _ => self.value_as(index, Ty::U32),
        }
    }

    /// Loads need no guard, since wgpu keeps a stray one inside its array.
    fn access(&mut self, inst: &Inst) {
        let Some((memory, index, _)) = inst.op.access() else {
            return;
        };
        let Some(array) = self.arrays[memory.index()].clone() else {
            return self.signal(inst);
        };
        let index = self.index(&array, memory, index);
        let values = &inst.op.operands()[1..];
        // A local array holds sums as a variable does.
        let is_local = matches!(self.kernel[memory].space, Space::Local { .. });
        let operand = |&value: &Value| match is_local {
            true => self.as_it_is(value, self.kernel.ty(value)),
            false => self.whole(value),
        };
        let operands: Vec<String> = values.iter().map(operand).collect();
        let result = inst.results.first().copied();
        let Some(ty) = result
            .or(values.first().copied())
            .map(|it| self.kernel.ty(it))
        else {
            return;
        };
        let is_guarded = self.may_have_faulted && !is_local;
        let statement = match (&inst.op, result) {
            (
                Op::Load { .. }
                | Op::Atomic {
                    op: AtomicOp::Load, ..
                },
                Some(result),
            ) => {
                let text = self.module.load(&array, ty, &index);
                self.exposed[result.index()] = is_local && self.may_expose(result);
                return self.bind(result, &text);
            }
            (Op::CubeLoad { .. }, Some(result)) => {
                let text = to_words(ty, &self.module.load(&array, ty, &index));
                let words = format!("words{}", self.named);
                self.barrier();
                self.line(&format!("if unit == 0u {{ cube_value = {text}; }}"));
                self.line(&format!("let {words} = workgroupUniformLoad(&cube_value);"));
                return self.bind(
                    result,
                    &from_words(ty, &format!("{words}.x"), &format!("{words}.y")),
                );
            }
            (&Op::Atomic { op, .. }, _)
                if !matches!(op, AtomicOp::Store(_)) || array.cells == Cells::Words =>
            {
                let call = self.module.update(&array, ty, &index, op, &operands);
                match result.filter(|&result| self.widths.is_used(result)) {
                    None => format!("{call};"),
                    Some(result) if !is_guarded => return self.bind(result, &call),
                    Some(result) => {
                        self.declare(&[result]);
                        let held = self.widths.ty(result);
                        format!(
                            "v{} = {};",
                            self.numbers[result.index()],
                            cast(ty, held, &call)
                        )
                    }
                }
            }
            _ => self.module.store(&array, ty, &index, &operands[0]),
        };
        self.line(&if is_guarded {
            format!("if !faulted {{ {statement} }}")
        } else {
            statement
        });
    }

    fn len(&self, memory: Memory) -> u64 {
        match self.kernel[memory].space {
            Space::Shared { len, .. } | Space::Local { len, .. } | Space::Table { len, .. } => {
                len.into()
            }
            Space::Buffer { .. } | Space::Fragment(_) => u64::MAX,
        }
    }
}
