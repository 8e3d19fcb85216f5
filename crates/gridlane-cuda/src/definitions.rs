//! Where a kernel's values come from.

use gridlane_ir::{BinaryOp, Expr, Kernel, Op, Value};

#[derive(Clone, Copy)]
enum Origin {
    Other,
    Expr(Expr),
    Param { init: Value, next: Value },
}

/// A loop parameter that starts as `init`, and becomes `op(itself, step)` in each round.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub(crate) init: Value,
    pub(crate) op: BinaryOp,
    pub(crate) step: Value,
}

pub(crate) struct Definitions(Vec<Origin>);

impl Definitions {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let mut origins = vec![Origin::Other; kernel.values().len()];
        for inst in kernel.body.walk() {
            match &inst.op {
                Op::Pure(expr) => origins[inst.results[0].index()] = Origin::Expr(*expr),
                Op::Loop {
                    params,
                    inits,
                    body,
                    ..
                } if body.exit.yields() => {
                    for ((param, &init), &next) in params.iter().zip(inits).zip(body.exit.values())
                    {
                        if kernel.ty(*param).is_int() {
                            origins[param.index()] = Origin::Param { init, next };
                        }
                    }
                }
                _ => {}
            }
        }
        Self(origins)
    }

    pub(crate) fn expr(&self, value: Value) -> Option<Expr> {
        match self.0[value.index()] {
            Origin::Expr(expr) => Some(expr),
            _ => None,
        }
    }

    pub(crate) fn counter(&self, param: Value) -> Option<Counter> {
        let Origin::Param { init, next } = self.0[param.index()] else {
            return None;
        };
        match self.expr(next)? {
            Expr::Binary(op, a, step) if a == param => Some(Counter { init, op, step }),
            Expr::Binary(op @ BinaryOp::Add, step, b) if b == param => {
                Some(Counter { init, op, step })
            }
            _ => None,
        }
    }
}
