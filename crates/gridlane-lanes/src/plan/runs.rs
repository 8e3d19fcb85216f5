//! Finds indices such as `y * width + x` in a plane that lies across several rows of its cube.
//!
//! They have no pattern, since only a launch knows how far apart the rows are. But they have a stride within
//! each row's *run* of lanes, so each run is one access, at an address that scalars can work out.

use gridlane_ir::{BinaryOp, Expr, UnaryOp, Value};

use super::{Facts, Shape};

/// Shorter runs are no faster than a gather.
const SHORTEST_RUN: u32 = 4;
const WIDEST_STRIDE: i64 = 256;

impl Facts<'_> {
    /// The lanes of a run, if planes have several.
    pub(crate) fn run_len(&self) -> Option<u32> {
        let dim_x = self.kernel.options.cube_dim[0];
        let has_runs = !self.layout.along_x && dim_x.is_power_of_two();
        (has_runs && (SHORTEST_RUN..self.layout.width).contains(&dim_x)).then_some(dim_x)
    }

    /// The stride within each run, of a value that has no pattern but has that.
    pub(crate) fn run_stride(&self, value: Value) -> Option<i64> {
        self.run_strides[value.index()]
    }

    /// Works that out for a value whose operands have theirs.
    pub(super) fn find_run_stride(&self, value: Value, expr: Expr) -> Option<i64> {
        use BinaryOp::{Add, Mul, Sub};
        let (run, ty) = (self.run_len()? as usize, self.kernel.ty(value));
        let stride = |operand: Value| {
            if self.kernel.ty(operand).is_float() {
                return None;
            }
            let Some(pattern) = self.shape(operand).pattern() else {
                return self.run_stride(operand);
            };
            let offsets = self.shapes.patterns.offsets(pattern)?;
            let mut steps = offsets
                .chunks(run)
                .flat_map(|run| run.windows(2))
                .map(|it| it[1] - it[0]);
            steps
                .next()
                .filter(|&first| steps.all(|step| step == first))
        };
        let found = match expr {
            _ if ty.is_float() || self.shape(value) != Shape::Varying => return None,
            Expr::Builtin(_) => return None,
            _ if expr.operands().all(|operand| stride(operand) == Some(0)) => return Some(0),
            // In fewer bits, a run could wrap more than once.
            _ if ty.bits() < 32 => return None,
            Expr::Binary(Add, a, b) => stride(a)? + stride(b)?,
            Expr::Binary(Sub, a, b) => stride(a)? - stride(b)?,
            Expr::Binary(Mul, a, by) => {
                stride(a)?.checked_mul(ty.sign_extend(self.kernel.as_const(by)?))?
            }
            Expr::Unary(UnaryOp::Neg, a) => -stride(a)?,
            Expr::Cast(a) | Expr::Bitcast(a) if self.kernel.ty(a).bits() >= 32 => stride(a)?,
            _ => return None,
        };
        (-WIDEST_STRIDE..=WIDEST_STRIDE)
            .contains(&found)
            .then_some(found)
    }

    /// Whether a cast is known not to wrap between active lanes.
    pub(crate) fn is_exact_cast(&self, value: Value) -> bool {
        self.exact_casts.contains(&value)
    }
}
