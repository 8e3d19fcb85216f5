//! Turns the nested branches of `a && b` and `a || b` into one branch on both conditions.
//!
//! Lanes pay for every branch that any of them might take, with a vote and a blend of its results.
//! Computing a cheap second condition for all of them costs less.

use std::mem;

use gridlane_ir::analysis::{Definitions, Uniformity};
use gridlane_ir::{
    BinaryOp, Builtin, Exit, Expr, Inst, Kernel, Loc, Op, Region, Ty, UnaryOp, Value, Values,
};

/// The most expressions that are computed for lanes that would have skipped them.
const MOST_SPECULATED: usize = 6;

struct Joiner<'a> {
    kernel: &'a mut Kernel,
    uniformity: Uniformity,
    definitions: Definitions,
    /// The values from before this pass, of which the analyses know.
    old_values: usize,
    has_changed: bool,
}

/// A branch of which one arm does nothing.
struct OneSided<'a> {
    cond: Value,
    /// The truth for which the other arm is taken.
    works_if: bool,
    skip: &'a Exit,
}

impl<'a> OneSided<'a> {
    /// The ways to see an instruction as one: two, if both its arms are empty.
    fn of(inst: &'a Inst) -> impl Iterator<Item = Self> {
        let cond = match inst.op {
            Op::If { cond, .. } => Some(cond),
            _ => None,
        };
        (inst.op.regions().zip([false, true])).filter_map(move |(arm, works_if)| {
            let skip = &arm.exit;
            (arm.insts.is_empty()).then_some(Self {
                cond: cond?,
                works_if,
                skip,
            })
        })
    }
}

/// Says whether it changed anything.
pub(super) fn conjoin(kernel: &mut Kernel) -> bool {
    let (uniformity, definitions) = (Uniformity::of(kernel), Definitions::of(kernel));
    let mut body = mem::take(&mut kernel.body);
    let mut joiner = Joiner {
        old_values: kernel.values().len(),
        kernel,
        uniformity,
        definitions,
        has_changed: false,
    };
    body.for_each_region_mut(|region| {
        for mut inst in mem::take(&mut region.insts) {
            while joiner.join_inner(&mut inst, &mut region.insts) {}
            region.insts.push(inst);
        }
    });
    let has_changed = joiner.has_changed;
    kernel.body = body;
    has_changed
}

impl Joiner<'_> {
    /// A uniform condition is a real branch, and one on the unit's number may save whole planes.
    fn is_worth_keeping(&self, cond: Value) -> bool {
        let is_position = |value| {
            let expr =
                (self.definitions).expr(self.definitions.uncast_position(self.kernel, value));
            matches!(
                expr,
                Some(Expr::Builtin(Builtin::UnitIndex | Builtin::UnitPos(_)))
            )
        };
        cond.index() < self.old_values
            && (self.uniformity.is_uniform(cond)
                || (self.definitions.expr(cond)).is_some_and(|it| it.operands().any(is_position)))
    }

    /// Merges a branch with the one inside it, if they skip to the same place with the same values.
    fn join_inner(&mut self, outer: &mut Inst, before: &mut Vec<Inst>) -> bool {
        let is_cheap = |inst: &Inst| match inst.op {
            Op::Pure(Expr::Binary(BinaryOp::Div | BinaryOp::Rem, ..)) => false,
            Op::Pure(Expr::Unary(UnaryOp::Sqrt, _)) => false,
            Op::Pure(_) => true,
            _ => false,
        };
        let found = OneSided::of(outer).find_map(|first| {
            let arm = outer.op.regions().nth((!first.works_if).into())?;
            let (inner, prelude) = arm.insts.split_last()?;
            let second = OneSided::of(inner).find(|second| second.skip == first.skip)?;
            (arm.exit == Exit::Yield(inner.results.clone())
                && inner.results.len() == outer.results.len()
                && prelude.len() <= MOST_SPECULATED
                && prelude.iter().all(is_cheap)
                && !self.is_worth_keeping(first.cond)
                && !self.uniformity.is_uniform(second.cond))
            .then_some([first, second].map(|it| (it.cond, it.works_if)))
        });
        let Some([first, second]) = found else {
            return false;
        };
        let mut arms = outer.op.regions_mut().map(mem::take).collect::<Vec<_>>();
        let mut arm = arms.swap_remove((!first.1).into());
        let mut inner = arm.insts.pop().expect("it ends in a branch");
        before.append(&mut arm.insts);
        let [a, b] = [first, second].map(|(cond, truth)| match truth {
            true => cond,
            false => self.define(Expr::Unary(UnaryOp::Not, cond), outer.loc, before),
        });
        let both = self.define(Expr::Binary(BinaryOp::And, a, b), outer.loc, before);
        let work: Option<Region> = inner
            .op
            .regions_mut()
            .nth((!second.1).into())
            .map(mem::take);
        if let Op::If {
            cond,
            then,
            otherwise,
            ..
        } = &mut outer.op
        {
            (*cond, **then, **otherwise) = (both, work.unwrap_or_default(), arms.remove(0));
        }
        self.has_changed = true;
        true
    }

    fn define(&mut self, expr: Expr, loc: Loc, out: &mut Vec<Inst>) -> Value {
        let value = self.kernel.new_value(Ty::Bool);
        out.push(Inst {
            op: Op::Pure(expr),
            results: Values::from_slice(&[value]),
            loc,
        });
        value
    }
}
