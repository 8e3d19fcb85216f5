//! Subgroups, which are planes.

use gridlane_ir::BinaryOp::{Add, And, Or, Shl, Shr, Sub, Xor};
use gridlane_ir::{Builder, Builtin, CompareOp, PlaneOp, Reduction, Ty, UnaryOp, Value};
use naga::{
    BallotFindBitOrder, CollectiveOperation, Direction, GatherMode, Statement, SubgroupOperation,
};

use crate::bits::reinterpret;
use crate::function::{Flow, Frame, Translator};
use crate::value::{Term, as_index, by, is, like};

impl<'a> Translator<'a> {
    pub(crate) fn in_subgroup(&mut self, frame: &mut Frame<'a>, statement: &Statement) -> Flow<()> {
        let (result, term) = match *statement {
            Statement::SubgroupBallot { result, predicate } => {
                let truth = match predicate {
                    Some(predicate) => self.term(frame, predicate)?.number(),
                    None => self.b.bool(true),
                };
                let halves = [
                    self.b.plane(PlaneOp::Ballot(truth)),
                    self.b.constant(Ty::U64, 0),
                ];
                (
                    result,
                    reinterpret(&mut self.b, &halves, Ty::U32)
                        .into_iter()
                        .collect(),
                )
            }
            Statement::SubgroupBallotFindBit {
                order,
                argument,
                result,
            } => {
                let (words, b) = (self.term(frame, argument)?.numbers(), &mut self.b);
                let mask = reinterpret(b, &words[..2], Ty::U64)[0];
                let bit = match order {
                    BallotFindBitOrder::Lsb => b.unary(UnaryOp::TrailingZeros, mask),
                    BallotFindBitOrder::Msb => {
                        let zeros = b.unary(UnaryOp::LeadingZeros, mask);
                        by(b, Xor, zeros, 63)
                    }
                };
                (result, Term::Number(b.cast(bit, Ty::U32)))
            }
            Statement::SubgroupGather {
                mode,
                argument,
                result,
            } => {
                let (argument, lane) =
                    (self.term(frame, argument)?, self.source_lane(frame, mode)?);
                (
                    result,
                    argument.map(&mut |value| self.b.plane(PlaneOp::Shuffle { value, lane })),
                )
            }
            Statement::SubgroupCollectiveOperation {
                op,
                collective_op,
                argument,
                result,
            } => (
                result,
                self.term(frame, argument)?
                    .map(&mut |value| combine(&mut self.b, op, collective_op, value)),
            ),
            _ => unreachable!("the caller has matched it"),
        };
        frame.terms.insert(result, term);
        Ok(())
    }

    fn source_lane(&mut self, frame: &mut Frame<'a>, mode: GatherMode) -> Flow<Value> {
        let own = self.b.builtin(Builtin::Lane);
        let (op, base, operand) = match mode {
            GatherMode::BroadcastFirst => {
                let yes = self.b.bool(true);
                let active = self.b.plane(PlaneOp::Ballot(yes));
                let first = self.b.unary(UnaryOp::TrailingZeros, active);
                return Ok(as_index(&mut self.b, first));
            }
            GatherMode::QuadSwap(Direction::X) => return Ok(by(&mut self.b, Xor, own, 1)),
            GatherMode::QuadSwap(Direction::Y) => return Ok(by(&mut self.b, Xor, own, 2)),
            GatherMode::QuadSwap(Direction::Diagonal) => return Ok(by(&mut self.b, Xor, own, 3)),
            GatherMode::Broadcast(lane) | GatherMode::Shuffle(lane) => (Add, self.b.usize(0), lane),
            GatherMode::ShuffleDown(gap) => (Add, own, gap),
            GatherMode::ShuffleUp(gap) => (Sub, own, gap),
            GatherMode::ShuffleXor(mask) => (Xor, own, mask),
            GatherMode::QuadBroadcast(nth) => (Add, by(&mut self.b, And, own, -4), nth),
        };
        let operand = self.term(frame, operand)?.number();
        let operand = as_index(&mut self.b, operand);
        Ok(self.b.binary(op, base, operand))
    }
}

fn any(b: &mut Builder, truth: Value) -> Value {
    let mask = b.plane(PlaneOp::Ballot(truth));
    is(b, mask, CompareOp::Ne, 0)
}

fn combine(
    b: &mut Builder,
    op: SubgroupOperation,
    how: CollectiveOperation,
    value: Value,
) -> Value {
    let reduction = match op {
        SubgroupOperation::Add => Reduction::Sum,
        SubgroupOperation::Mul => Reduction::Product,
        SubgroupOperation::Min => Reduction::Min,
        SubgroupOperation::Max => Reduction::Max,
        SubgroupOperation::Any => return any(b, value),
        SubgroupOperation::All | SubgroupOperation::And => {
            let (flipped, op) = (
                b.unary(UnaryOp::Not, value),
                if b.ty(value) == Ty::Bool {
                    SubgroupOperation::Any
                } else {
                    SubgroupOperation::Or
                },
            );
            let combined = combine(b, op, how, flipped);
            return b.unary(UnaryOp::Not, combined);
        }
        // Shuffles would miss the values of lanes beyond one that is not active.
        SubgroupOperation::Or | SubgroupOperation::Xor => {
            return (0..b.ty(value).bits()).fold(like(b, value, 0.0), |all, bit| {
                let low = by(b, Shr, value, bit);
                let low = by(b, And, low, 1);
                let is_set = is(b, low, CompareOp::Ne, 0);
                let mask = b.plane(PlaneOp::Ballot(is_set));
                let count = b.unary(UnaryOp::CountOnes, mask);
                let count = if op == SubgroupOperation::Xor {
                    by(b, And, count, 1)
                } else {
                    count
                };
                let is_set = is(b, count, CompareOp::Ne, 0);
                let low = b.cast(is_set, b.ty(value));
                let placed = by(b, Shl, low, bit);
                b.binary(Or, all, placed)
            });
        }
    };
    b.plane(match how {
        CollectiveOperation::Reduce => PlaneOp::Reduce(reduction, value),
        CollectiveOperation::InclusiveScan => PlaneOp::InclusiveScan(reduction, value),
        CollectiveOperation::ExclusiveScan => PlaneOp::ExclusiveScan(reduction, value),
    })
}
