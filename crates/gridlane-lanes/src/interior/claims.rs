//! Guesses how a kernel's comparisons of coordinates come out away from the edges, and rewrites it on
//! that claim. Each claim stays in it as a `Require`.

use std::mem;

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{
    BinaryOp, CompareOp, Exit, Expr, FaultKind, Inst, Kernel, Label, Loc, Op, Region, Site,
    SourceLoc, Ty, UnaryOp, Value, Values,
};
use rustc_hash::FxHashMap;

use crate::plan::{Origins, tested_index};

/// How far a condition is taken apart at `&&`, `||` and `!`, and a sum at `+` and `-`.
const LEVELS: u32 = 8;

struct Claimer<'a> {
    kernel: &'a mut Kernel,
    definitions: Definitions,
    origins: Origins,
    site: Site,
    /// The comparisons that are claimed to come out so.
    truths: FxHashMap<Value, bool>,
    /// The instructions of the region that is being rewritten.
    out: Vec<Inst>,
}

/// Gives the site of the claims. The kernel must then be optimised.
pub(super) fn insert(kernel: &mut Kernel) -> Site {
    let definitions = Definitions::of(kernel);
    let origins = Origins::of(kernel, &definitions);
    let site = kernel.new_site(FaultKind::Assertion("".into()), SourceLoc::UNKNOWN);
    let mut body = mem::take(&mut kernel.body);
    let mut claimer = Claimer {
        kernel,
        definitions,
        origins,
        site,
        truths: FxHashMap::default(),
        out: Vec::new(),
    };
    let is_loop = |inst: &&Inst| matches!(inst.op, Op::Loop { .. });
    let loops: Vec<Label> = body
        .walk()
        .filter(is_loop)
        .filter_map(|it| it.op.label())
        .collect();
    body.walk().for_each(|inst| claimer.guess(inst, &loops));
    body.for_each_region_mut(|region| {
        mem::take(&mut region.insts)
            .into_iter()
            .for_each(|inst| claimer.rewrite(inst));
        region.insts = mem::take(&mut claimer.out);
    });
    kernel.body = body;
    site
}

impl Claimer<'_> {
    /// Of two values, the one that moves steadily across the grid, if the other does not move at all.
    fn coordinate(&self, a: Value, b: Value) -> Option<Value> {
        let is_fixed = |value: Value| self.origins[value].is_plain() && !self.origins[value].cube;
        let mut pairs = [(a, b), (b, a)].into_iter();
        pairs.find_map(|(one, other)| (self.is_steady(one) && is_fixed(other)).then_some(one))
    }

    fn is_plain_range_test(&self, cond: Value) -> bool {
        self.origins[cond].is_plain()
            && tested_index(self.kernel, &self.definitions, cond).is_some()
    }

    fn is_steady(&self, value: Value) -> bool {
        let origin = self.origins[value];
        origin.is_plain() && origin.cube && !origin.repeats && self.kernel.ty(value).is_int()
    }

    fn guess(&mut self, inst: &Inst, loops: &[Label]) {
        let ends_loop =
            |arm: &Region| matches!(arm.exit, Exit::Break(label, _) if loops.contains(&label));
        let moves = |value: Value| (self.origins[value].unit, self.origins[value].cube);
        let (cond, truth) = match &inst.op {
            Op::If { .. } if inst.op.regions().any(ends_loop) => return,
            Op::If {
                cond,
                then,
                otherwise,
                ..
            } => {
                // Most of the work is done away from the edges.
                let weight = |arm: &Region| (arm.exit.yields(), arm.walk().count());
                (*cond, weight(then) >= weight(otherwise))
            }
            &Op::Pure(Expr::Select(cond, a, b))
                if moves(a) != moves(b) && self.kernel.ty(a).is_int() =>
            {
                (cond, moves(a) > moves(b))
            }
            &Op::Pure(Expr::Select(cond, ..)) => match self.by_itself(cond) {
                Some(truth) => (cond, truth),
                None => return,
            },
            _ => return,
        };
        for part in self.definitions.implied(self.kernel, cond, truth, LEVELS) {
            if let Some((CompareOp::Lt | CompareOp::Le | CompareOp::Ne, a, b)) = part.holds
                && (self.coordinate(a, b).is_some() || self.is_plain_range_test(part.cond))
            {
                self.truths.entry(part.cond).or_insert(part.truth);
            }
        }
    }

    /// The truth of a comparison if coordinates lie above small constants, and below what a launch gives.
    fn by_itself(&self, cond: Value) -> Option<bool> {
        let Expr::Compare(op, a, b) = self.definitions.expr(cond)? else {
            return None;
        };
        let is_first = self.coordinate(a, b)? == a;
        let is_below = match self.kernel.as_const(if is_first { b } else { a }) {
            None => true,
            Some(0..=16) => false,
            Some(_) => return None,
        };
        Some(match op {
            CompareOp::Eq | CompareOp::Ne => op == CompareOp::Ne,
            CompareOp::Lt | CompareOp::Le => is_first == is_below,
            CompareOp::Gt | CompareOp::Ge => is_first != is_below,
        })
    }

    fn rewrite(&mut self, mut inst: Inst) {
        if let Op::Pure(expr) = inst.op
            && let Some(same) = self.simpler(inst.results[0], expr, inst.loc)
        {
            inst.op = Op::Pure(same);
        }
        self.out.push(inst);
    }

    fn simpler(&mut self, result: Value, expr: Expr, loc: Loc) -> Option<Expr> {
        match expr {
            Expr::Compare(..) => {
                let truth = *self.truths.get(&result)?;
                let mut cond = self.define(expr, Ty::Bool, loc);
                if !truth {
                    cond = self.define(Expr::Unary(UnaryOp::Not, cond), Ty::Bool, loc);
                }
                self.claim(cond, loc);
                Some(Expr::Bitcast(self.kernel.constant(Ty::Bool, truth.into())))
            }
            Expr::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
                let coordinate = self.coordinate(a, b)?;
                let kept = match (self.origins[a].unit, self.origins[b].unit) {
                    (true, false) => a,
                    (false, true) => b,
                    _ => coordinate,
                };
                let is_first_less = (kept == a) == (op == BinaryOp::Min);
                let (low, high) = if is_first_less { (a, b) } else { (b, a) };
                self.claim_order(CompareOp::Le, low, high, loc);
                Some(Expr::Bitcast(kept))
            }
            Expr::Unary(UnaryOp::Abs, a) if self.is_steady(a) => {
                let zero = self.kernel.constant(self.kernel.ty(a), 0);
                self.claim_order(CompareOp::Le, zero, a, loc);
                Some(Expr::Bitcast(a))
            }
            // A grid that wraps around: `(x + n - 1) % n`, or `(x + 1) % n`.
            Expr::Binary(BinaryOp::Rem, a, n) if self.coordinate(a, n) == Some(a) => {
                let (ty, is_lifted) = (self.kernel.ty(a), self.has_term(a, &|it| it == n, LEVELS));
                let is_moved = self.has_term(a, &|it| self.kernel.as_const(it).is_some(), 1);
                if self.kernel.options.cube_dim[1] == 1
                    || self.kernel.as_const(n).is_some()
                    || !is_lifted && !is_moved
                {
                    return None;
                }
                let (zero, mut rest) = (self.kernel.constant(ty, 0), a);
                self.claim_order(CompareOp::Lt, zero, n, loc);
                self.claim_order(CompareOp::Le, if is_lifted { n } else { zero }, a, loc);
                if is_lifted {
                    rest = self.define(Expr::Binary(BinaryOp::Sub, a, n), ty, loc);
                }
                self.claim_order(CompareOp::Lt, rest, n, loc);
                Some(Expr::Bitcast(rest))
            }
            _ => None,
        }
    }

    /// Whether a sum adds a term that is wanted.
    fn has_term(&self, sum: Value, is_wanted: &dyn Fn(Value) -> bool, levels: u32) -> bool {
        let has =
            |term| is_wanted(term) || levels > 1 && self.has_term(term, is_wanted, levels - 1);
        match self.definitions.expr(sum) {
            Some(Expr::Binary(BinaryOp::Add, a, b)) => has(a) || has(b),
            Some(Expr::Binary(BinaryOp::Sub, a, _)) => has(a),
            _ => false,
        }
    }

    fn define(&mut self, expr: Expr, ty: Ty, loc: Loc) -> Value {
        let value = self.kernel.new_value(ty);
        let (op, results) = (Op::Pure(expr), Values::from_slice(&[value]));
        self.out.push(Inst { op, results, loc });
        value
    }

    fn claim_order(&mut self, op: CompareOp, low: Value, high: Value, loc: Loc) {
        let cond = self.define(Expr::Compare(op, low, high), Ty::Bool, loc);
        self.claim(cond, loc);
    }

    fn claim(&mut self, cond: Value, loc: Loc) {
        let op = Op::Require {
            site: self.site,
            cond,
            details: [self.kernel.constant(Ty::Usize, 0); 2],
            values: Default::default(),
        };
        let results = Values::new();
        self.out.push(Inst { op, results, loc });
    }
}
