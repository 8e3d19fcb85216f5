//! Removes breaks that leave more than one loop or scope, for targets with no labels.
//!
//! Such a break leaves only the innermost construct, which gains results: a flag for the break's
//! target, and the values on their way there. An `If` just after that construct breaks again.

use std::mem;

use gridlane_ir::{Exit, Inst, Kernel, Label, Op, Region, Ty, Value, Values};

/// Makes every break name the innermost loop or scope around it. Values keep their numbers.
pub fn lower_breaks(kernel: &mut Kernel) {
    let mut body = mem::take(&mut kernel.body);
    lower(kernel, &mut body);
    kernel.body = body;
}

/// Works from the inside out, so each construct meets only breaks that are directly in it.
fn lower(kernel: &mut Kernel, region: &mut Region) {
    for mut inst in mem::take(&mut region.insts) {
        inst.op.regions_mut().for_each(|inner| lower(kernel, inner));
        let mut relays = Vec::new();
        if let Op::Loop { .. } | Op::Scope { .. } = inst.op {
            relays = relay_breaks(kernel, &mut inst);
        }
        region.insts.push(inst);
        region.insts.append(&mut relays);
    }
}

/// Calls `visit` on the exit of a region, and of the branches in it at any depth.
fn for_each_exit(region: &mut Region, visit: &mut impl FnMut(&mut Exit)) {
    let branches = region.insts.iter_mut().map(|inst| &mut inst.op);
    for branch in branches.filter(|op| matches!(op, Op::If { .. })) {
        branch
            .regions_mut()
            .for_each(|arm| for_each_exit(arm, visit));
    }
    visit(&mut region.exit);
}

/// Gives the `If`s that must follow `construct` to take its far breaks further.
fn relay_breaks(kernel: &mut Kernel, construct: &mut Inst) -> Vec<Inst> {
    let is_scope = matches!(construct.op, Op::Scope { .. });
    let (Op::Loop { label, body, .. } | Op::Scope { label, body }) = &mut construct.op else {
        return Vec::new();
    };
    let (own, results) = (*label, &mut construct.results);

    // Each far target, with the place of its flag among the results. Its values follow the flag.
    let mut targets: Vec<(Label, usize, usize)> = Vec::new();
    for_each_exit(body, &mut |exit| {
        if let Exit::Break(target, values) = exit
            && *target != own
            && targets.iter().all(|known| known.0 != *target)
        {
            targets.push((*target, results.len(), values.len()));
            results.push(kernel.new_value(Ty::Bool));
            results.extend(
                values
                    .iter()
                    .map(|&value| kernel.new_value(kernel.ty(value))),
            );
        }
    });
    if targets.is_empty() {
        return Vec::new();
    }

    let zero = |&result: &Value| kernel.constant(kernel.ty(result), 0);
    let zeros: Values = results.iter().map(zero).collect();
    let yes = kernel.constant(Ty::Bool, 1);
    let pad = |values: &mut Values| values.extend_from_slice(&zeros[values.len()..]);
    for_each_exit(body, &mut |exit| {
        if let Exit::Break(target, values) = exit {
            if let Some(&(_, flag, _)) = targets.iter().find(|known| known.0 == *target) {
                values.insert_from_slice(0, &zeros[..flag]);
                values.insert(flag, yes);
                *target = own;
            }
            pad(values);
        }
    });
    if let (true, Exit::Yield(values)) = (is_scope, &mut body.exit) {
        pad(values);
    }

    let relay = |(target, flag, count): (Label, usize, usize)| {
        let exit = Exit::Break(target, results[flag + 1..][..count].into());
        let op = Op::If {
            label: kernel.new_label(),
            cond: results[flag],
            then: Box::new(Region {
                insts: Vec::new(),
                exit,
            }),
            otherwise: Box::default(),
        };
        Inst {
            op,
            results: Values::new(),
            loc: construct.loc,
        }
    };
    targets.into_iter().map(relay).collect()
}
