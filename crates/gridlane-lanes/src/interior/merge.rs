//! Runs neighbouring cubes as one, so that a cube with short rows can fill wide planes.

use std::mem;

use gridlane_ir::{Axis, BinaryOp, Builtin, Expr, Inst, Kernel, Op, Ty, Value, Values};

use super::Version;
use crate::Machine;

/// Whether no unit could tell.
pub(crate) fn can_merge(kernel: &Kernel, machine: &Machine) -> bool {
    let dim_x = kernel.options.cube_dim[0];
    dim_x > 1
        && dim_x.is_power_of_two()
        && kernel.shared_bytes() == 0
        && !machine.is_seen
        && !kernel.body.walk().any(|inst| inst.op.is_barrier())
}

/// A version in which a cube is so many along X. Its `CubePos` is that of the first of them.
pub(crate) fn merged(version: &Version, cubes: u32) -> Version {
    let mut kernel = version.kernel.clone();
    let [dim_x, dim_y, _] = kernel.options.cube_dim.map(u64::from);
    let mut body = mem::take(&mut kernel.body);
    kernel.options.cube_dim[0] *= cubes;
    let [dim_x, dim_y] = [dim_x, dim_y].map(|dim| kernel.constant(Ty::Usize, dim));
    body.for_each_region_mut(|region| {
        for mut inst in mem::take(&mut region.insts) {
            let mut define = |expr| {
                let value = kernel.new_value(Ty::Usize);
                let (op, results, loc) = (Op::Pure(expr), Values::from_slice(&[value]), inst.loc);
                region.insts.push(Inst { op, results, loc });
                value
            };
            if let Op::Pure(Expr::Builtin(builtin)) = inst.op {
                inst.op = Op::Pure(in_merged(builtin, [dim_x, dim_y], &mut define));
            }
            region.insts.push(inst);
        }
    });
    kernel.body = body;
    Version {
        kernel,
        exact_casts: version.exact_casts.clone(),
        merged: cubes,
    }
}

fn in_merged(
    builtin: Builtin,
    [dim_x, dim_y]: [Value; 2],
    define: &mut dyn FnMut(Expr) -> Value,
) -> Expr {
    use BinaryOp::{Add, Div, Mul, Rem};
    let mut unit = |axis| define(Expr::Builtin(Builtin::UnitPos(axis)));
    match builtin {
        Builtin::UnitPos(Axis::X) => Expr::Binary(Rem, unit(Axis::X), dim_x),
        Builtin::CubePos(Axis::X) => {
            let x = unit(Axis::X);
            Expr::Binary(
                Add,
                define(Expr::Builtin(builtin)),
                define(Expr::Binary(Div, x, dim_x)),
            )
        }
        Builtin::UnitIndex => {
            let [x, y, z] = Axis::ALL.map(unit);
            let sheets = define(Expr::Binary(Mul, z, dim_y));
            let rows = define(Expr::Binary(Add, sheets, y));
            Expr::Binary(
                Add,
                define(Expr::Binary(Mul, rows, dim_x)),
                define(Expr::Binary(Rem, x, dim_x)),
            )
        }
        _ => Expr::Builtin(builtin),
    }
}

/// Removes the expressions that nothing uses. Unlike the optimiser, it keeps the names of the other values.
pub(super) fn drop_unused(kernel: &mut Kernel) {
    let (mut is_used, insts) = (
        vec![false; kernel.values().len()],
        Vec::from_iter(kernel.body.walk()),
    );
    let exits = insts
        .iter()
        .flat_map(|inst| inst.op.regions())
        .flat_map(|it| it.exit.values());
    exits.for_each(|value| is_used[value.index()] = true);
    let matters = |inst: &Inst, is_used: &[bool]| {
        !matches!(inst.op, Op::Pure(_)) || is_used[inst.results[0].index()]
    };
    for inst in insts.into_iter().rev() {
        if matters(inst, &is_used) {
            inst.op
                .operands()
                .iter()
                .for_each(|value| is_used[value.index()] = true);
        }
    }
    (kernel.body).for_each_region_mut(|region| region.insts.retain(|inst| matters(inst, &is_used)));
}
