//! Regions, branches, loops and breaks, and which lanes of a plane are active in them.
//!
//! Where no plane operation needs to know, a break is a plain jump. Elsewhere the active lanes are
//! a variable. A branch splits it by a vote. A lane that breaks notes its target in `leaving` and
//! stops at the end of each construct on its way, where all lanes that entered that construct vote
//! on who stays. So every lane of a mask takes part in every vote on it, in the same order.

use gridlane_ir::analysis::Packs;
use gridlane_ir::{Exit, FragmentOp, Inst, Label, Op, PlaneOp, Reduction, Region, Site, Value};

use super::{Function, LOG_WORDS};

/// An `If`, `Loop` or `Scope` that is being written.
pub(super) struct Open<'a> {
    label: Label,
    op: &'a Op,
    results: &'a [Value],
    /// Lanes that break through it stop at its end.
    is_stop: bool,
    /// Some `goto` names its end.
    is_target: bool,
    /// Lanes may get to its end with `leaving` set.
    gets_leavers: bool,
}

impl<'a> Function<'a> {
    /// Writes a region that the lanes in `active` enter together. Gives those that yield.
    pub(super) fn region(&mut self, region: &'a Region, active: &str) -> String {
        let mut active = active.to_owned();
        let packs = self.with_packer(|packer| Packs::of(packer, region));
        for (at, inst) in region.insts.iter().enumerate() {
            self.keep_plane_whole(inst);
            match inst.op {
                Op::Fragment(op) => self.on_fragments(op, inst),
                Op::Copy(op) => self.copy(op),
                Op::Pure(expr) => self.pure(inst.results[0], expr),
                Op::Declare(memory) => self.declare_local(memory),
                Op::Load { .. } | Op::Store { .. } => self.access(region, at, &packs),
                Op::CubeLoad {
                    memory,
                    index,
                    atomic,
                } => self.cube_load(inst.results[0], memory, index, atomic),
                Op::Atomic { memory, index, op } => self.atomic(inst, memory, index, op),
                Op::CheckIndex { site, index, len } => self.check(
                    site,
                    format!("{} >= {}", self.name(index), self.name(len)),
                    &[index, len],
                ),
                Op::Require {
                    site,
                    cond,
                    details,
                    ref values,
                } => self.check(
                    site,
                    format!("!{}", self.name(cond)),
                    &[&details[..], values].concat(),
                ),
                Op::Barrier => self.line("__syncthreads();"),
                Op::Plane(op) => self.plane(inst.results[0], op, &active),
                Op::Print { format, ref args } => {
                    let args: String = args
                        .iter()
                        .map(|&arg| format!(", {}", self.name(arg)))
                        .collect();
                    self.line(format_args!(
                        "gl::print<{LOG_WORDS}>(launch, {}{args});",
                        format.index()
                    ));
                }
                Op::If { label, .. } | Op::Loop { label, .. } | Op::Scope { label, .. } => {
                    self.construct(inst, label, &mut active);
                    self.note_exits(inst);
                }
            }
        }
        match &region.exit {
            Exit::Yield(values) => match self.open.last().map(|open| (open.op, open.results)) {
                Some((Op::Loop { params, .. }, _)) => self.next_round(params, values),
                Some((_, results)) => self.assign(results, values),
                None => {}
            },
            Exit::Break(label, values) => self.leave(*label, values),
            Exit::Unreachable => self.line("ptx::exit();"),
        }
        active
    }

    /// `reported` is the two details, and then any values.
    fn check(&mut self, site: Site, failed: String, reported: &[Value]) {
        if self.check_quickly(site, &failed) {
            return;
        }
        let names = Vec::from_iter(reported.iter().map(|&value| self.name(value)));
        let (reported, line) = (names.join(", "), self.kernel[site].location.line);
        self.line(format_args!(
            "if ({failed}) gl::fault(launch, {}, {reported});  // line {line}",
            site.index()
        ));
    }

    fn plane(&mut self, result: Value, op: PlaneOp, active: &str) {
        let combine = |function: &str, mode: &str, how: Reduction, value: Value| {
            let ty = self.kernel.ty(value);
            let (value, identity) = (
                self.whole(value),
                super::expr::literal(ty, how.identity(ty)),
            );
            format!(
                "gl::{function}<gl::{:?}{mode}>({active}, unit % 32, {value}, {identity})",
                how.op()
            )
        };
        let call = match op {
            PlaneOp::Reduce(how, value) => combine("reduce", "", how, value),
            PlaneOp::InclusiveScan(how, value) => combine("scan", ", true", how, value),
            PlaneOp::ExclusiveScan(how, value) => combine("scan", ", false", how, value),
            PlaneOp::Ballot(vote) => format!("__ballot_sync({active}, {})", self.name(vote)),
            PlaneOp::Shuffle { value, lane } => format!(
                "gl::shuffle({active}, unit % 32, {}, {})",
                self.name(value),
                self.name(lane)
            ),
        };
        self.define(result, call);
    }

    fn assign(&mut self, targets: &[Value], values: &[Value]) {
        for (&target, &value) in targets
            .iter()
            .zip(values)
            .filter(|(target, value)| target != value)
        {
            self.line(format_args!(
                "{} = {};",
                self.name(target),
                self.name(value)
            ));
        }
    }

    /// Gives a loop's parameters their next values, all at once.
    fn next_round(&mut self, params: &[Value], values: &[Value]) {
        let overwritten = |at: usize| params[..at].contains(&values[at]);
        let (saved, direct): (Vec<usize>, Vec<usize>) =
            (0..params.len()).partition(|&at| overwritten(at));
        for &at in &saved {
            self.line(format_args!(
                "const auto next{at} = {};",
                self.name(values[at])
            ));
        }
        for at in direct {
            self.assign(&params[at..=at], &values[at..=at]);
        }
        for at in saved {
            self.line(format_args!("{} = next{at};", self.name(params[at])));
        }
    }

    fn leave(&mut self, label: Label, values: &[Value]) {
        let target = self
            .open
            .iter()
            .rposition(|open| open.label == label)
            .expect("the verifier checks each break");
        self.assign(self.open[target].results, values);
        match (target + 1..self.open.len()).rfind(|&depth| self.open[depth].is_stop) {
            Some(stop) => {
                self.line(format_args!("leaving = {};", label.index() + 1));
                let jump = self.jump(stop);
                self.line(jump);
            }
            None => {
                let jump = self.jump(target);
                self.line(jump);
            }
        }
    }

    /// The statement that goes to the end of the open construct at this depth.
    fn jump(&mut self, depth: usize) -> String {
        if self
            .open
            .iter()
            .rposition(|open| matches!(open.op, Op::Loop { .. }))
            == Some(depth)
        {
            return "break;".to_owned();
        }
        self.open[depth].is_target = true;
        format!("goto end{};", self.open[depth].label.index())
    }

    fn nested(&mut self, region: &'a Region, active: &str) {
        self.indent += 1;
        self.region(region, active);
        self.indent -= 1;
    }

    fn construct(&mut self, inst: &'a Inst, label: Label, active: &mut String) {
        let (shape, number) = (&self.module.shape, label.index());
        let construct = shape.construct(label);
        let is_stop = construct.escapes
            && self
                .open
                .last()
                .is_some_and(|parent| shape.construct(parent.label).planes);
        for &result in &inst.results {
            self.line(format_args!(
                "{} {};",
                self.type_of(result),
                self.name(result)
            ));
        }
        self.open.push(Open {
            label,
            op: &inst.op,
            results: &inst.results,
            is_stop,
            is_target: false,
            gets_leavers: false,
        });
        match &inst.op {
            Op::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                let (mut taken, mut others) = (active.clone(), active.clone());
                if construct.planes && shape.parts_units(*cond) {
                    (taken, others) = (format!("taken{number}"), format!("others{number}"));
                    self.line(format_args!("const u32 {taken} = __ballot_sync({active}, {}), {others} = {active} & ~{taken};", self.name(*cond)));
                }
                let mut arms = [(&**then, taken), (&**otherwise, others)];
                let flipped = **then == Region::default();
                arms.rotate_left(flipped.into());
                self.line(format_args!(
                    "if ({}{}) {{",
                    if flipped { "!" } else { "" },
                    self.name(*cond)
                ));
                let doubt = self.may_have_lost_units;
                self.nested(arms[0].0, &arms[0].1);
                self.may_have_lost_units = doubt;
                if *arms[1].0 != Region::default() {
                    self.line("} else {");
                    self.nested(arms[1].0, &arms[1].1);
                }
            }
            Op::Loop {
                params,
                inits,
                body,
                ..
            } => self.in_both_forms(label, |this, pragma| {
                this.open_loop(label, [params, inits], body, active, pragma)
            }),
            _ => {
                self.line("{");
                inst.op.regions().for_each(|body| self.nested(body, active));
            }
        }
        self.line("}");

        let open = self.open.pop().expect("it was pushed above");
        if open.is_target {
            self.line(format_args!("end{number}:;"));
        }
        if open.gets_leavers && !matches!(inst.op, Op::If { .. }) {
            self.line(format_args!("if (leaving == {}) leaving = 0;", number + 1));
        }
        if is_stop {
            if shape.loses_units(label) {
                self.line(format_args!(
                    "const u32 staying{number} = __ballot_sync({active}, leaving == 0);"
                ));
                *active = format!("staying{number}");
            }
            let parent = self.open.len() - 1;
            self.open[parent].gets_leavers = true;
            let jump = self.jump(parent);
            self.line(format_args!("if (leaving) {jump}"));
        }
    }

    fn open_loop(
        &mut self,
        label: Label,
        [params, inits]: [&[Value]; 2],
        body: &'a Region,
        active: &str,
        pragma: Option<&str>,
    ) {
        let shape = &self.module.shape;
        let construct = shape.construct(label);
        for (&param, &init) in params.iter().zip(inits) {
            self.line(format_args!(
                "{} {} = {};",
                self.type_of(param),
                self.name(param),
                self.name(init)
            ));
        }
        let loses = |inner: Label| shape.construct(inner).escapes && shape.loses_units(inner);
        let thins = construct.planes
            && body
                .insts
                .iter()
                .filter_map(|inst| inst.op.label())
                .any(loses);
        let mut looping = active.to_owned();
        if thins {
            looping = format!("looping{}", label.index());
            self.line(format_args!("u32 {looping} = {active};"));
        }
        // Elements can stay in registers only if each round knows which are its own.
        if (body.insts.iter()).any(|inst| matches!(inst.op, Op::Fragment(FragmentOp::Get { nth, .. } | FragmentOp::Set { nth, .. }) if params.contains(&nth))) {
            self.line("#pragma unroll");
        }
        if let Some(pragma) = pragma {
            self.line(pragma);
        }
        self.line("for (;;) {");
        self.indent += 1;
        self.start_round();
        match (shape.is_watched(label), self.may_fault) {
            (true, true) => self.line("gl::watch(launch, rounds);"),
            // C++ may assume that a loop with no effect ends.
            (true, false) => self.line("asm volatile(\"\");"),
            (false, _) => {}
        }
        let staying = self.region(body, &looping);
        if thins {
            self.line(format_args!("{looping} = {staying};"));
        }
        self.indent -= 1;
    }
}
