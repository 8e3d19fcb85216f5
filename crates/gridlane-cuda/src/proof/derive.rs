//! Walks a kernel, writing down how to bound each integer, and picks the goals.

use gridlane_ir::analysis::Interval;
use gridlane_ir::{
    Axis, BinaryOp, Builtin, CompareOp, Exit, Expr, Inst, Kernel, Label, Op, Region, Site, Space,
    Ty, UnaryOp, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Facts, Goal, Granted, Node, NodeId, Proof, Rule};
use crate::PLANE_DIM;
use crate::definitions::Definitions;

/// How far below a check its operands are worked out afresh, to gain from the branches passed.
const REWORKED_LEVELS: u32 = 5;
/// How far a condition is taken apart at `&&`, `||` and `!`.
const CONDITION_LEVELS: u32 = 8;
/// How many of the bounds that hold for one value are used, newest first.
const BOUNDS_USED: usize = 4;
/// Beyond this nothing more is bounded, so that a proof stays cheap beside its kernel.
const MAX_NODES: usize = 1 << 14;
/// What stays below this in the typical launch is taken to be a position, and not data or a hash.
const PLAUSIBLE: u64 = 1 << 30;

/// A small launch on long buffers. A goal that fails even here would only ever disable the others.
struct Typical;

impl Facts for Typical {
    fn cubes(&self, _: Axis) -> u64 {
        4
    }

    fn scalar(&self, _: u32) -> u64 {
        64
    }

    fn len(&self, _: u32, _: u32) -> u64 {
        1 << 20
    }
}

/// Picks what the proven entry of `kernel` takes for granted, and how to prove it.
pub(crate) fn derive(kernel: &Kernel, definitions: &Definitions) -> (Granted, Proof) {
    let values = kernel.values().len();
    let mut walk = Walk {
        kernel,
        definitions,
        nodes: Vec::new(),
        known: FxHashMap::default(),
        typical: Vec::new(),
        may_wrap: Vec::new(),
        defined: vec![None; values],
        bounds: vec![Vec::new(); values],
        bounded: Vec::new(),
        results: FxHashMap::default(),
        sites: FxHashMap::default(),
        narrow: vec![false; values],
        goals: Vec::new(),
    };
    walk.region(&kernel.body, &[], &[]);
    walk.finish()
}

/// Something that is known about a value from a comparison that it has passed.
#[derive(Clone, Copy)]
struct Bound {
    rule: Rule,
    by: NodeId,
}

struct Walk<'a> {
    kernel: &'a Kernel,
    definitions: &'a Definitions,
    nodes: Vec<Node>,
    known: FxHashMap<Node, NodeId>,
    /// By node, its range in the typical launch.
    typical: Vec<Interval>,
    /// By node, whether it rests on subtracting a position, which spare units often wrap.
    may_wrap: Vec<bool>,
    /// By value, its range where it is defined.
    defined: Vec<Option<NodeId>>,
    /// By value, the bounds that hold here.
    bounds: Vec<Vec<Bound>>,
    /// The values that have been given a bound, in order, so that it can be taken back.
    bounded: Vec<Value>,
    results: FxHashMap<Label, &'a [Value]>,
    /// The goals of each site, or `None` if one of its checks has none. Unrolling repeats a site.
    sites: FxHashMap<Site, Option<Vec<Goal>>>,
    narrow: Vec<bool>,
    goals: Vec<Goal>,
}

impl<'a> Walk<'a> {
    fn node(&mut self, rule: Rule, ty: Ty, operands: &[NodeId]) -> NodeId {
        let node = Node {
            rule,
            ty,
            operands: operands.into(),
        };
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let range = node.evaluate(self.kernel, &Typical, &self.typical);
        if !operands.is_empty() && operands.iter().all(|&operand| self.is_fixed(operand)) {
            return self.fixed(range, ty);
        }
        if !operands.is_empty() && self.nodes.len() >= MAX_NODES {
            return self.unknown(ty);
        }
        let wraps = |id: &NodeId| self.may_wrap[id.index()];
        let may_wrap = match rule {
            Rule::Apply(Expr::Binary(BinaryOp::Sub, ..))
                if self.typical[operands[1].index()].single().is_none() =>
            {
                true
            }
            Rule::Apply(_) | Rule::Either => operands.iter().any(wraps),
            _ => operands.first().is_some_and(wraps),
        };
        let id = NodeId(self.nodes.len() as u32);
        self.may_wrap.push(may_wrap);
        self.typical.push(range);
        self.nodes.push(node.clone());
        self.known.insert(node, id);
        id
    }

    fn is_fixed(&self, id: NodeId) -> bool {
        matches!(self.nodes[id.index()].rule, Rule::Fixed { .. })
    }

    fn fixed(&mut self, Interval { lo, hi }: Interval, ty: Ty) -> NodeId {
        self.node(Rule::Fixed { lo, hi }, ty, &[])
    }

    fn unknown(&mut self, ty: Ty) -> NodeId {
        self.fixed(Interval::all(ty), ty)
    }

    /// The range of a value here.
    fn range(&mut self, value: Value, levels: u32) -> NodeId {
        let ty = self.kernel.ty(value);
        if let Some(bits) = self.kernel.as_const(value) {
            return self.fixed(Interval::exactly(bits), ty);
        }
        let mut id = match (self.definitions.expr(value), self.defined[value.index()]) {
            (Some(expr), _) if levels > 0 => self.expr(expr, ty, levels - 1),
            (_, Some(id)) => id,
            _ => self.unknown(ty),
        };
        let count = self.bounds[value.index()].len();
        for at in count.saturating_sub(BOUNDS_USED)..count {
            let bound = self.bounds[value.index()][at];
            id = self.node(bound.rule, ty, &[id, bound.by]);
        }
        id
    }

    fn expr(&mut self, expr: Expr, ty: Ty, levels: u32) -> NodeId {
        let kernel = self.kernel;
        if ty.is_float() || expr.operands().any(|operand| kernel.ty(operand).is_float()) {
            return self.unknown(ty);
        }
        let (units, plane) = (u64::from(kernel.units()), u64::from(PLANE_DIM));
        let below = |count: u64| Rule::Fixed {
            lo: 0,
            hi: count.saturating_sub(1),
        };
        let operands: SmallVec<[_; 3]> = expr
            .operands()
            .map(|operand| self.range(operand, levels))
            .collect();
        let rule = match expr {
            Expr::Builtin(Builtin::CubePos(axis)) => Rule::CubePos(axis),
            Expr::Builtin(Builtin::CubeCount(axis)) => Rule::CubeCount(axis),
            Expr::Builtin(Builtin::UnitIndex) => below(units),
            Expr::Builtin(Builtin::UnitPos(axis)) => {
                below(kernel.options.cube_dim[axis as usize].into())
            }
            Expr::Builtin(Builtin::PlaneDim) => Rule::Fixed {
                lo: plane,
                hi: plane,
            },
            Expr::Builtin(Builtin::PlanePos) => below(units.div_ceil(plane)),
            Expr::Builtin(Builtin::Lane) => below(units.min(plane)),
            Expr::Scalar(number) => Rule::Scalar(number),
            Expr::BufferLen(memory) => match kernel[memory].space {
                Space::Buffer {
                    binding,
                    element_bytes,
                    ..
                } => Rule::Len {
                    binding,
                    element_bytes,
                },
                _ => return self.unknown(ty),
            },
            // That a loaded byte is below 256 says nothing about the buffer that it indexes.
            Expr::Cast(from)
                if operands[0] == self.unknown(kernel.ty(from)) && kernel.ty(from) != Ty::Bool =>
            {
                return self.unknown(ty);
            }
            _ => Rule::Apply(expr),
        };
        self.node(rule, ty, &operands)
    }

    fn bound(&mut self, value: Value, rule: Rule, by: NodeId) {
        if self.kernel.as_const(value).is_none() {
            self.bounds[value.index()].push(Bound { rule, by });
            self.bounded.push(value);
        }
    }

    /// Takes `cond` to be `truth` for the rest of the region. Every round of the loop that has
    /// these `params` gets here before it starts another.
    fn assume(&mut self, cond: Value, truth: bool, params: &[Value], levels: u32) {
        use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
        let Some(levels) = levels.checked_sub(1) else {
            return;
        };
        match (self.definitions.expr(cond), truth) {
            (Some(Expr::Unary(UnaryOp::Not, a)), _) => self.assume(a, !truth, params, levels),
            (Some(Expr::Binary(BinaryOp::And, a, b)), true)
            | (Some(Expr::Binary(BinaryOp::Or, a, b)), false) => {
                self.assume(a, truth, params, levels);
                self.assume(b, truth, params, levels);
            }
            (Some(Expr::Compare(op, a, b)), _) if self.kernel.ty(a).is_int() => match (op, truth) {
                (Lt, true) | (Ge, false) => self.assume_below(a, b, 1, params),
                (Le, true) | (Gt, false) => self.assume_below(a, b, 0, params),
                (Gt, true) | (Le, false) => self.assume_below(b, a, 1, params),
                (Ge, true) | (Lt, false) => self.assume_below(b, a, 0, params),
                (Eq, true) | (Ne, false) => {
                    self.assume_below(b, a, 0, &[]);
                    self.assume_below(a, b, 0, &[]);
                }
                _ if self.kernel.ty(a).is_unsigned() && self.kernel.as_const(b) == Some(0) => {
                    self.assume_below(b, a, 1, params);
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Takes `a` to be at least `gap` below `b`.
    fn assume_below(&mut self, a: Value, b: Value, gap: u64, params: &[Value]) {
        let (definitions, ty) = (self.definitions, self.kernel.ty(a));
        let counter = |value| {
            definitions
                .counter(value)
                .filter(|_| params.contains(&value))
        };
        let (low, high) = (
            self.range(a, REWORKED_LEVELS),
            self.range(b, REWORKED_LEVELS),
        );
        self.bound(b, Rule::Above { gap }, low);
        match counter(a) {
            Some(counter) if counter.op == BinaryOp::Add => {
                let (init, step) = (
                    self.range(counter.init, 0),
                    self.range(counter.step, REWORKED_LEVELS),
                );
                let rising = self.node(Rule::Rising { gap }, ty, &[init, step, high]);
                self.bound(a, Rule::Above { gap: 0 }, rising);
                self.bound(a, Rule::Below { gap: 0 }, rising);
            }
            _ => self.bound(a, Rule::Below { gap }, high),
        }
        // An unsigned number that is above another is not zero, so counting it down cannot wrap.
        if let Some(counter) = counter(b)
            && counter.op == BinaryOp::Sub
            && ty.is_unsigned()
            && self.kernel.as_const(counter.step) == Some(gap)
        {
            let init = self.range(counter.init, 0);
            self.bound(b, Rule::Below { gap: 0 }, init);
        }
    }

    /// What it yields joins `results`. If it is the body of a loop, that has these `params`.
    fn region(&mut self, region: &'a Region, results: &[Value], params: &[Value]) {
        let mark = self.bounded.len();
        for inst in &region.insts {
            self.inst(inst, params);
        }
        match &region.exit {
            Exit::Yield(values) => {
                self.arrive(results, values);
                for (&param, &next) in params.iter().zip(values) {
                    self.narrow[param.index()] =
                        self.narrow[param.index()] && self.want_narrow(next);
                }
            }
            Exit::Break(label, values) => self.arrive(self.results[label], values),
            Exit::Unreachable => {}
        }
        self.forget_since(mark);
    }

    fn forget_since(&mut self, mark: usize) {
        for value in self.bounded.drain(mark..) {
            self.bounds[value.index()].pop();
        }
    }

    fn arrive(&mut self, results: &[Value], values: &[Value]) {
        for (&result, &value) in results.iter().zip(values) {
            let (ty, range) = (self.kernel.ty(result), self.range(value, 0));
            let either = self.defined[result.index()]
                .map(|other| self.node(Rule::Either, ty, &[other, range]));
            self.defined[result.index()] = Some(either.unwrap_or(range));
        }
    }

    fn inst(&mut self, inst: &'a Inst, params: &[Value]) {
        if let Some(label) = inst.op.label() {
            self.results.insert(label, &inst.results);
        }
        match inst.op {
            Op::Pure(expr) => {
                let result = inst.results[0];
                // Often only a branch keeps a difference from wrapping, as in `if x > 0 { i - 1 }`.
                let levels = match expr {
                    Expr::Binary(BinaryOp::Sub, ..) => REWORKED_LEVELS,
                    _ => 0,
                };
                self.defined[result.index()] =
                    Some(self.expr(expr, self.kernel.ty(result), levels));
            }
            Op::CheckIndex { site, index, len } if self.kernel.enforces(site) => {
                let (at, end) = (
                    self.range(index, REWORKED_LEVELS),
                    self.range(len, REWORKED_LEVELS),
                );
                let goal = Goal::Less(at, end);
                // The typical buffers are all of one length, which real ones need not be.
                let plausible = !self.is_fixed(end)
                    && self.typical[end.index()].lo >= Typical.len(0, 0)
                    && self.typical[at.index()].hi < PLAUSIBLE;
                if !self.want_check(
                    site,
                    (plausible || goal.holds(&self.typical)).then_some(goal),
                ) {
                    self.bound(index, Rule::Below { gap: 1 }, end);
                }
            }
            Op::Require { site, cond, .. } if self.kernel.enforces(site) => {
                let goal = Goal::True(self.range(cond, REWORKED_LEVELS));
                if !self.want_check(site, goal.holds(&self.typical).then_some(goal)) {
                    self.assume(cond, true, &[], CONDITION_LEVELS);
                }
            }
            Op::If {
                cond,
                ref then,
                ref otherwise,
                ..
            } => {
                for (arm, truth) in [(then, true), (otherwise, false)] {
                    let mark = self.bounded.len();
                    self.assume(cond, truth, &[], CONDITION_LEVELS);
                    self.region(arm, &inst.results, &[]);
                    self.forget_since(mark);
                }
                if then.exit.yields() != otherwise.exit.yields() {
                    self.assume(cond, then.exit.yields(), params, CONDITION_LEVELS);
                }
            }
            Op::Loop {
                ref params,
                ref inits,
                ref body,
                ..
            } => {
                for (&param, &init) in params.iter().zip(inits) {
                    self.enter(param, init);
                }
                self.region(body, &[], params);
            }
            Op::Scope { ref body, .. } => self.region(body, &inst.results, &[]),
            _ => {}
        }
        for &result in &inst.results {
            self.narrow[result.index()] = self.want_narrow(result);
        }
    }

    fn enter(&mut self, param: Value, init: Value) {
        let ty = self.kernel.ty(param);
        // So far as its first value goes; the end of the round has the last word.
        self.narrow[param.index()] = self.want_narrow(init);
        let falls = |op| op == BinaryOp::Shr || (op == BinaryOp::Div && ty.is_unsigned());
        if self
            .definitions
            .counter(param)
            .is_some_and(|counter| falls(counter.op))
        {
            let init = self.range(init, 0);
            self.defined[param.index()] = Some(self.node(Rule::Falling, ty, &[init]));
        }
    }

    /// Makes it a goal that this value fits in 32 bits here, if that is likely.
    fn want_narrow(&mut self, value: Value) -> bool {
        if self.kernel.ty(value) != Ty::Usize {
            return false;
        }
        let id = self.range(value, 0);
        let likely = self.typical[id.index()].hi < PLAUSIBLE && !self.may_wrap[id.index()];
        self.goals.extend(likely.then_some(Goal::Narrow(id)));
        likely
    }

    fn want_check(&mut self, site: Site, goal: Option<Goal>) -> bool {
        match (self.sites.entry(site).or_insert(Some(Vec::new())), goal) {
            (Some(goals), Some(goal)) => goals.push(goal),
            (goals, _) => *goals = None,
        }
        goal.is_some()
    }

    fn finish(mut self) -> (Granted, Proof) {
        let mut passing = Vec::new();
        for (site, goals) in std::mem::take(&mut self.sites) {
            passing.resize(passing.len().max(site.index() + 1), false);
            passing[site.index()] = goals.is_some();
            self.goals.extend(goals.into_iter().flatten());
        }
        let mut proof = Proof::default();
        let mut needed = vec![false; self.nodes.len()];
        let mut seen = rustc_hash::FxHashSet::default();
        for &goal in &self.goals {
            let (Goal::Less(a, b) | Goal::True(a @ b) | Goal::Narrow(a @ b)) = goal;
            let settled = self.is_fixed(a) && self.is_fixed(b) && goal.holds(&self.typical);
            if !settled && seen.insert(goal) {
                (needed[a.index()], needed[b.index()]) = (true, true);
                proof.goals.push(goal);
            }
        }
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if needed[at] {
                node.operands
                    .iter()
                    .for_each(|operand| needed[operand.index()] = true);
            }
        }
        let mut moved = Vec::<NodeId>::new();
        for (mut node, needed) in self.nodes.into_iter().zip(needed) {
            moved.push(NodeId(proof.nodes.len() as u32));
            node.operands
                .iter_mut()
                .for_each(|operand| *operand = moved[operand.index()]);
            proof.nodes.extend(needed.then_some(node));
        }
        for goal in &mut proof.goals {
            *goal = match *goal {
                Goal::Less(a, b) => Goal::Less(moved[a.index()], moved[b.index()]),
                Goal::True(a) => Goal::True(moved[a.index()]),
                Goal::Narrow(a) => Goal::Narrow(moved[a.index()]),
            };
        }
        (
            Granted {
                passing,
                narrow: self.narrow,
            },
            proof,
        )
    }
}
