//! Turns deeply nested branches, such as a long `else if` chain, into a flat run of small ones.
//! Shader compilers limit nesting, and some miscompile beyond their limit.

use std::mem;

use gridlane_ir::{
    BinaryOp, Exit, Expr, Inst, Kernel, Loc, Op, Region, Ty, UnaryOp, Value, Values,
};

use crate::walk::when;

/// Flattens the branches that are `deep` levels down, or more.
pub(crate) fn flatten_deep_branches(kernel: &mut Kernel, deep: usize) {
    if kernel.body.depth() > deep {
        let mut body = mem::take(&mut kernel.body);
        descend(kernel, &mut body, deep);
        kernel.body = body;
    }
}

/// `room` is how many more levels may stay as they are.
fn descend(kernel: &mut Kernel, region: &mut Region, room: usize) {
    for mut inst in mem::take(&mut region.insts) {
        if room == 0 && matches!(inst.op, Op::If { .. }) {
            flatten(kernel, inst, None, &mut region.insts);
        } else {
            inst.op
                .regions_mut()
                .for_each(|inner| descend(kernel, inner, room.saturating_sub(1)));
            region.insts.push(inst);
        }
    }
}

fn define(result: Value, expr: Expr, loc: Loc, out: &mut Vec<Inst>) -> Value {
    out.push(Inst {
        op: Op::Pure(expr),
        results: Values::from_slice(&[result]),
        loc,
    });
    result
}

/// Writes out a branch that runs only where `outer`, if given, holds.
fn flatten(kernel: &mut Kernel, branch: Inst, outer: Option<Value>, out: &mut Vec<Inst>) {
    let Inst {
        op:
            Op::If {
                cond,
                then,
                otherwise,
                ..
            },
        results,
        loc,
    } = branch
    else {
        return;
    };
    let opposite = define(
        kernel.new_value(Ty::Bool),
        Expr::Unary(UnaryOp::Not, cond),
        loc,
        out,
    );
    let [then, otherwise] = [(*then, cond), (*otherwise, opposite)].map(|(arm, own)| {
        let taken = outer.map_or(own, |outer| {
            define(
                kernel.new_value(Ty::Bool),
                Expr::Binary(BinaryOp::And, outer, own),
                loc,
                out,
            )
        });
        arm.insts
            .into_iter()
            .for_each(|inst| predicate(kernel, inst, taken, out));
        match arm.exit {
            Exit::Yield(values) => return Some(values),
            Exit::Unreachable => {}
            exit => out.push(when(
                kernel,
                taken,
                Region {
                    insts: Vec::new(),
                    exit,
                },
                loc,
            )),
        }
        None
    });
    for (nth, &result) in results.iter().enumerate() {
        let expr = match (&then, &otherwise) {
            (Some(a), Some(b)) => Expr::Select(cond, a[nth], b[nth]),
            (Some(only), None) | (None, Some(only)) => Expr::Bitcast(only[nth]),
            (None, None) => Expr::Bitcast(kernel.constant(kernel.ty(result), 0)),
        };
        define(result, expr, loc, out);
    }
}

/// Writes out an instruction so that it has its effect only where `taken` holds.
fn predicate(kernel: &mut Kernel, mut inst: Inst, taken: Value, out: &mut Vec<Inst>) {
    match inst.op {
        Op::Pure(_) | Op::Declare(_) => out.push(inst),
        Op::If { .. } => flatten(kernel, inst, Some(taken), out),
        _ => {
            inst.op
                .regions_mut()
                .for_each(|inner| descend(kernel, inner, 0));
            let types: Vec<Ty> = inst
                .results
                .iter()
                .map(|&result| kernel.ty(result))
                .collect();
            let inner: Values = types.iter().map(|&ty| kernel.new_value(ty)).collect();
            let zeros = types.iter().map(|&ty| kernel.constant(ty, 0)).collect();
            let (results, loc) = (mem::replace(&mut inst.results, inner.clone()), inst.loc);
            let op = Op::If {
                label: kernel.new_label(),
                cond: taken,
                then: Box::new(Region {
                    insts: vec![inst],
                    exit: Exit::Yield(inner),
                }),
                otherwise: Box::new(Region {
                    insts: Vec::new(),
                    exit: Exit::Yield(zeros),
                }),
            };
            out.push(Inst { op, results, loc });
        }
    }
}
