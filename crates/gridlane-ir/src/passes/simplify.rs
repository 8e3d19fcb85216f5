//! Copies a kernel's code, leaving out what the facts at each point make needless.
//!
//! It also gives control flow one form. An `If` with an arm that does not yield becomes a
//! *guard*: its other arm is empty, and what was there follows it. A guard that leaves the scope
//! directly around it becomes an `If` with the rest of the scope in its other arm, so that most
//! `return`s and `continue`s vanish. An `If` with a few cheap expressions in it becomes selects.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::mem;

use super::{Rules, facts::Facts, trips};
use crate::{
    BinaryOp, CompareOp, Exit, Expr, Inst, Kernel, Label, Loc, Op, Region, Space, Ty, Value,
    Values, kernel::ValueTable,
};

/// The most expressions that are computed on both paths to save a branch.
const MOST_SPECULATED: usize = 12;
/// The most levels of nesting added to remove one scope.
const MOST_ABSORBED: usize = 8;

struct Simplifier<'a> {
    old: &'a ValueTable,
    kernel: &'a mut Kernel,
    /// The new value for each old one that has been copied.
    values: Vec<Option<Value>>,
    labels: Vec<Label>,
    /// For each new label, how many breaks name it.
    breaks: Vec<usize>,
    facts: Facts,
    rules: Rules,
    unroll: &'a mut dyn FnMut(&Region, usize) -> bool,
}

/// `Err` holds the exit by which control leaves the region being built.
type Flow = Result<(), Exit>;

pub(super) fn simplify(
    kernel: &mut Kernel,
    rules: Rules,
    unroll: &mut dyn FnMut(&Region, usize) -> bool,
) {
    let (body, old) = (mem::take(&mut kernel.body), mem::take(&mut kernel.values));
    let labels = vec![Label(0); mem::take(&mut kernel.labels) as usize];
    let (values, breaks, facts) = (vec![None; old.len()], Vec::new(), Facts::default());
    let mut simplifier = Simplifier {
        old: &old,
        kernel,
        values,
        labels,
        breaks,
        facts,
        rules,
        unroll,
    };
    kernel.body = simplifier.region(&body);
}

impl Simplifier<'_> {
    fn get(&mut self, old: Value) -> Value {
        match self.values[old.index()] {
            Some(new) => self.facts.resolve(self.kernel, new),
            None => {
                let bits = self
                    .old
                    .bits(old)
                    .expect("a verified value is defined before its use");
                self.kernel.constant(self.old.ty(old), bits)
            }
        }
    }

    fn get_all(&mut self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }

    fn bind(&mut self, old: &[Value], new: &[Value]) {
        for (old, &new) in old.iter().zip(new) {
            self.values[old.index()] = Some(new);
        }
    }

    /// Not the constants that they are on this path, which would hide that paths agree.
    fn get_passed(&mut self, old: &[Value]) -> Values {
        let value = |&old: &Value| self.values[old.index()].unwrap_or_else(|| self.get(old));
        old.iter().map(value).collect()
    }

    fn fresh(&mut self, old: &[Value]) -> Values {
        old.iter()
            .map(|&value| self.kernel.new_value(self.old.ty(value)))
            .collect()
    }

    fn renew(&mut self, old: &[Value]) -> Values {
        let new = self.fresh(old);
        self.bind(old, &new);
        new
    }

    fn relabel(&mut self, old: Label) -> Label {
        self.breaks.push(0);
        self.labels[old.index()] = self.kernel.new_label();
        self.labels[old.index()]
    }

    fn region(&mut self, old: &Region) -> Region {
        let (mark, mut insts) = (self.facts.mark(), Vec::new());
        let exit = self.append(old, &mut insts);
        self.facts.forget_since(mark);
        Region { insts, exit }
    }

    /// The arm, and its exit's values with a constant for each that is known there.
    fn arm(&mut self, old: &Region, cond: Value, truth: bool) -> (Region, Values) {
        let (mark, mut insts) = (self.facts.mark(), Vec::new());
        self.facts.assume(self.kernel, cond, truth);
        let exit = self.append(old, &mut insts);
        let resolve = |&value: &Value| self.facts.resolve(self.kernel, value);
        let known = exit.values().iter().map(resolve).collect();
        self.facts.forget_since(mark);
        (Region { insts, exit }, known)
    }

    fn append(&mut self, old: &Region, out: &mut Vec<Inst>) -> Exit {
        if let Err(exit) = old.insts.iter().try_for_each(|inst| self.inst(inst, out)) {
            return exit;
        }
        match &old.exit {
            Exit::Yield(values) => Exit::Yield(self.get_passed(values)),
            Exit::Break(label, values) => {
                let label = self.labels[label.index()];
                self.breaks[label.index()] += 1;
                Exit::Break(label, self.get_passed(values))
            }
            Exit::Unreachable => Exit::Unreachable,
        }
    }

    /// Goes on after code that stands in for `inst` and ended with `exit`.
    fn resume(&mut self, inst: &Inst, exit: Exit) -> Flow {
        let Exit::Yield(values) = exit else {
            return Err(exit);
        };
        self.bind(&inst.results, &values);
        Ok(())
    }

    fn pure(&mut self, expr: Expr, ty: Ty, loc: Loc, out: &mut Vec<Inst>) -> Value {
        let mut expr = self.facts.canonical(self.kernel, expr, ty);
        if self.rules == Rules::All {
            expr = self.facts.without_idle_steps(self.kernel, expr, ty);
        }
        self.facts.lookup(self.kernel, expr, ty).unwrap_or_else(|| {
            let value = self.kernel.new_value(ty);
            self.facts.define(self.kernel, value, expr);
            out.push(Inst {
                op: Op::Pure(expr),
                results: Values::from_slice(&[value]),
                loc,
            });
            value
        })
    }

    fn inst(&mut self, inst: &Inst, out: &mut Vec<Inst>) -> Flow {
        match &inst.op {
            Op::If {
                label,
                cond,
                then,
                otherwise,
            } => self.branch(inst, *label, *cond, [then, otherwise], out),
            Op::Loop {
                label,
                params,
                inits,
                body,
            } => self.repeat(inst, (*label, params, inits, body), out),
            Op::Scope { label, body } => {
                let label = self.relabel(*label);
                let body = self.region(body);
                self.close_scope(inst, label, body, out)
            }
            _ => {
                self.simple(inst, out);
                Ok(())
            }
        }
    }

    fn simple(&mut self, inst: &Inst, out: &mut Vec<Inst>) {
        let mut op = inst.op.clone();
        op.map_operands(|value| self.get(value));
        match op {
            Op::Pure(expr) => {
                let value = self.pure(expr, self.old.ty(inst.results[0]), inst.loc, out);
                return self.bind(&inst.results, &[value]);
            }
            Op::CheckIndex { index, len, .. } => {
                let in_range = Expr::Compare(CompareOp::Lt, index, len);
                let known = self.facts.lookup(self.kernel, in_range, Ty::Bool);
                if known.and_then(|value| self.kernel.as_const(value)) == Some(1) {
                    return;
                }
                self.facts.assume_comparison(self.kernel, in_range);
            }
            Op::Require { cond, .. } if self.kernel.as_const(cond) == Some(1) => return,
            Op::Require { cond, .. } => self.facts.assume(self.kernel, cond, true),
            Op::Load { memory, index } => {
                let info = &self.kernel[memory];
                let element = self
                    .kernel
                    .as_const(index)
                    .and_then(|i| info.contents.get(i as usize));
                if let (Space::Table { ty, .. }, Some(&bits)) = (info.space, element) {
                    let value = self.kernel.constant(ty, bits);
                    return self.bind(&inst.results, &[value]);
                }
            }
            _ => {}
        }
        out.push(Inst {
            op,
            results: self.renew(&inst.results),
            loc: inst.loc,
        });
    }

    fn branch(
        &mut self,
        inst: &Inst,
        label: Label,
        cond: Value,
        arms: [&Region; 2],
        out: &mut Vec<Inst>,
    ) -> Flow {
        let cond = self.get(cond);
        if let Some(truth) = self.kernel.as_const(cond) {
            let exit = self.append(arms[usize::from(truth == 0)], out);
            return self.resume(inst, exit);
        }
        let label = self.relabel(label);
        let build = |[then, otherwise]: [Region; 2], results| {
            let op = Op::If {
                label,
                cond,
                then: Box::new(then),
                otherwise: Box::new(otherwise),
            };
            Inst {
                op,
                results,
                loc: inst.loc,
            }
        };
        if let Some(leaving) = arms.iter().position(|arm| !arm.exit.yields()) {
            let mut guard = [Region::default(), Region::default()];
            guard[leaving] = self.arm(arms[leaving], cond, leaving == 0).0;
            out.push(build(guard, Values::new()));
            self.facts.assume(self.kernel, cond, leaving != 0);
            let exit = self.append(arms[1 - leaving], out);
            return self.resume(inst, exit);
        }
        let (then, if_true) = self.arm(arms[0], cond, true);
        let (otherwise, if_false) = self.arm(arms[1], cond, false);
        let arms = [then, otherwise];
        if self.can_speculate(&arms) {
            let [then, otherwise] = arms;
            out.extend(then.insts.into_iter().chain(otherwise.insts));
            for (nth, &result) in inst.results.iter().enumerate() {
                let mut value = then.exit.values()[nth];
                if value != otherwise.exit.values()[nth] {
                    let choice = Expr::Select(cond, if_true[nth], if_false[nth]);
                    value = self.pure(choice, self.old.ty(result), inst.loc, out);
                }
                self.bind(&[result], &[value]);
            }
            return Ok(());
        }
        let results = self.renew(&inst.results);
        let pairs = arms[0].exit.values().iter().zip(arms[1].exit.values());
        if arms.iter().all(|arm| arm.exit.yields()) {
            for (&result, (&same, _)) in inst.results.iter().zip(pairs).filter(|(_, (a, b))| a == b)
            {
                self.bind(&[result], &[same]);
            }
        }
        let falls_through = arms.iter().any(|arm| arm.exit.yields());
        out.push(build(arms, results));
        if falls_through {
            Ok(())
        } else {
            Err(Exit::Unreachable)
        }
    }

    fn can_speculate(&self, arms: &[Region; 2]) -> bool {
        let cheap = |inst: &Inst| match inst.op {
            Op::Pure(Expr::Math(..) | Expr::Math2(..)) => false,
            Op::Pure(Expr::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor)) => {
                self.kernel.as_const(divisor).is_some()
            }
            Op::Pure(_) => true,
            _ => false,
        };
        arms.iter().map(|arm| arm.insts.len()).sum::<usize>() <= MOST_SPECULATED
            && arms
                .iter()
                .all(|arm| arm.exit.yields() && arm.insts.iter().all(cheap))
    }

    fn repeat(
        &mut self,
        inst: &Inst,
        parts: (Label, &[Value], &[Value], &Region),
        out: &mut Vec<Inst>,
    ) -> Flow {
        let (label, old_params, old_inits, old_body) = parts;
        let outside = |value: Value| match self.values[value.index()] {
            Some(new) => self.kernel.as_const(new),
            None => self.old.bits(value),
        };
        let trips = trips::count(self.old, parts, outside);
        let unrolled = !old_body.exit.yields() || trips.is_some_and(|n| (self.unroll)(old_body, n));
        let label = self.relabel(label);
        let inits = self.get_all(old_inits);
        if unrolled {
            let mark = self.facts.mark();
            let mut body = Region {
                insts: Vec::new(),
                exit: Exit::Yield(inits),
            };
            // The copy folds at least what `trips::count` did, so this ends.
            while let Exit::Yield(next) = &body.exit {
                self.bind(old_params, next);
                body.exit = self.append(old_body, &mut body.insts);
            }
            self.facts.forget_since(mark);
            return self.close_scope(inst, label, body, out);
        }
        let params = self.renew(old_params);
        for (nth, next) in old_body.exit.values().iter().enumerate() {
            if [old_params[nth], old_inits[nth]].contains(next) {
                self.bind(&[old_params[nth]], &[inits[nth]]);
            }
        }
        let body = Box::new(self.region(old_body));
        let results = self.renew(&inst.results);
        out.push(Inst {
            op: Op::Loop {
                label,
                params,
                inits,
                body,
            },
            results,
            loc: inst.loc,
        });
        if self.breaks[label.index()] > 0 {
            Ok(())
        } else {
            Err(Exit::Unreachable)
        }
    }

    fn close_scope(
        &mut self,
        inst: &Inst,
        label: Label,
        mut body: Region,
        out: &mut Vec<Inst>,
    ) -> Flow {
        let agreed = bypass_scope(label, &mut body, out);
        self.absorb_breaks(&mut body, label, &inst.results, MOST_ABSORBED);
        if self.breaks[label.index()] == 0 {
            out.append(&mut body.insts);
            self.resume(inst, body.exit)?;
        } else {
            let op = Op::Scope {
                label,
                body: Box::new(body),
            };
            out.push(Inst {
                op,
                results: self.renew(&inst.results),
                loc: inst.loc,
            });
        }
        for (&result, value) in inst.results.iter().zip(agreed) {
            self.bind(&[result], value.as_slice());
        }
        Ok(())
    }

    /// Turns breaks to `label` into yields, in a region whose yield ends that scope.
    fn absorb_breaks(
        &mut self,
        region: &mut Region,
        label: Label,
        results: &[Value],
        levels: usize,
    ) {
        let leaves = |region: &Region| matches!(region.exit, Exit::Break(to, _) if to == label);
        if leaves(region) {
            region.exit = Exit::Yield(region.exit.values().into());
            self.breaks[label.index()] -= 1;
        }
        let is_guard = |inst: &Inst| {
            matches!(inst.op, Op::If { .. })
                && inst.op.regions().any(leaves)
                && inst.op.regions().any(|arm| *arm == Region::default())
        };
        let Some(at) = region
            .insts
            .iter()
            .position(is_guard)
            .filter(|_| levels > 0)
        else {
            return;
        };
        let merged = self.fresh(results);
        let exit = mem::replace(&mut region.exit, Exit::Yield(merged.clone()));
        let mut rest = Region {
            insts: region.insts.split_off(at + 1),
            exit,
        };
        let guard = &mut region.insts[at];
        guard.results = merged;
        for arm in guard.op.regions_mut() {
            if arm.exit.yields() {
                *arm = mem::take(&mut rest);
            }
            self.absorb_breaks(arm, label, results, levels - 1);
        }
    }
}

/// The results that every way out of a scope agrees on, whichever way a unit takes. They were
/// computed before the first break, so that much of the scope moves to `out`.
fn bypass_scope(label: Label, body: &mut Region, out: &mut Vec<Inst>) -> Vec<Option<Value>> {
    let mut agreed: Vec<_> = match &body.exit {
        Exit::Yield(values) if !values.is_empty() => values.iter().copied().map(Some).collect(),
        _ => return Vec::new(),
    };
    let mut first_break = None;
    for (at, outer) in body.insts.iter().enumerate() {
        let inner = outer.op.regions().flat_map(Region::walk);
        for region in inner.chain([outer]).flat_map(|inst| inst.op.regions()) {
            if let Exit::Break(to, values) = &region.exit
                && *to == label
            {
                first_break.get_or_insert(at);
                for (agreed, &value) in agreed.iter_mut().zip(values) {
                    agreed.take_if(|agreed| *agreed != value);
                }
            }
        }
    }
    out.extend(body.insts.drain(..first_break.unwrap_or(0)));
    agreed
}
