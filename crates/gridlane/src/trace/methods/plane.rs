//! The `plane_*` functions.

use gridlane_ir::{BinaryOp, Builtin, CompareOp, PlaneOp, Reduction, Ty, UnaryOp};

use crate::trace::value::Value;
use crate::trace::{Flow, Id, Tracer};

impl Tracer {
    pub(super) fn plane(&mut self, name: &str, arguments: &[Value]) -> Flow {
        match (name, arguments) {
            ("elect", []) => {
                let yes = self.ir.bool(true);
                let active = self.ir.plane(PlaneOp::Ballot(yes));
                let first = self.ir.unary(UnaryOp::TrailingZeros, active);
                let (first, lane) = (
                    self.ir.cast(first, Ty::Usize),
                    self.ir.builtin(Builtin::Lane),
                );
                Ok(Value::Scalar(self.ir.compare(CompareOp::Eq, first, lane)))
            }
            ("any" | "all" | "ballot", &[Value::Scalar(condition)]) => {
                let vote = if name == "all" {
                    self.ir.unary(UnaryOp::Not, condition)
                } else {
                    condition
                };
                let votes = self.ir.plane(PlaneOp::Ballot(vote));
                Ok(Value::Scalar(match name {
                    "any" => self.is(votes, CompareOp::Ne, 0),
                    "all" => self.is(votes, CompareOp::Eq, 0),
                    _ => votes,
                }))
            }
            (_, &[ref value, Value::Scalar(operand)]) => {
                let lane = self.source_lane(name, operand);
                self.map_numbers(value, &mut |this, value| {
                    this.ir.plane(PlaneOp::Shuffle { value, lane })
                })
            }
            (_, [value]) => {
                let (scan, reduction) = name.rsplit_once('_').unwrap_or(("", name));
                let reduction = match reduction {
                    "sum" => Reduction::Sum,
                    "product" => Reduction::Product,
                    "min" => Reduction::Min,
                    _ => Reduction::Max,
                };
                let op = match scan {
                    "inclusive" => PlaneOp::InclusiveScan,
                    "exclusive" => PlaneOp::ExclusiveScan,
                    _ => PlaneOp::Reduce,
                };
                self.map_numbers(value, &mut |this, value| {
                    this.ir.plane(op(reduction, value))
                })
            }
            _ => self.no_method(name),
        }
    }

    /// The lane that a shuffle reads. One beyond the plane never wraps round into it.
    fn source_lane(&mut self, name: &str, operand: Id) -> Id {
        if matches!(name, "shuffle" | "broadcast") {
            return operand;
        }
        let own = self.ir.builtin(Builtin::Lane);
        match name {
            "shuffle_xor" => self.ir.binary(BinaryOp::Xor, own, operand),
            "shuffle_down" => {
                let distance = self.offset(BinaryOp::Min, operand, 64);
                self.ir.binary(BinaryOp::Add, own, distance)
            }
            _ => {
                let (exists, zero) = (
                    self.ir.compare(CompareOp::Le, operand, own),
                    self.ir.usize(0),
                );
                let distance = self.ir.select(exists, operand, zero);
                self.ir.binary(BinaryOp::Sub, own, distance)
            }
        }
    }
}
