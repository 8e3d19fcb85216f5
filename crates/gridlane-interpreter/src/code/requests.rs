//! The steps that count [traffic](crate::traffic). Each comes before its access.

use gridlane_ir::analysis::{Packer, Packs};
use gridlane_ir::{CopyOp, FragmentOp, Inst, Loc, Memory, Op, Region, Space, Ty, Value};

use super::{Layout, Meeting};
use crate::traffic::{Requester, Shape};

impl Layout<'_> {
    fn packer(&self) -> Option<Packer<'_>> {
        Some(Packer {
            kernel: self.kernel,
            definitions: self.definitions.as_ref()?,
            is_aligned: &|_| true,
            ignores_checks: true,
        })
    }

    /// `None` unless traffic is counted.
    pub(super) fn packs(&self, region: &Region) -> Option<Packs> {
        Some(Packs::of(&self.packer()?, region))
    }

    /// For the instruction at this place in its region.
    pub(super) fn count_requests(&mut self, inst: &Inst, at: usize, packs: &Packs) {
        match inst.op {
            Op::Load { memory, index } | Op::Store { memory, index, .. } => {
                let (len, back) = match packs.member(at) {
                    Some((pack, lane)) if pack.at == at => (pack.lanes.len() as u64, lane as u64),
                    Some(_) => return,
                    None => (1, 0),
                };
                let ty = self.kernel.accessed_type(inst);
                self.request(inst.loc, (memory, ty), [index; 2], Shape::Run { len, back });
            }
            Op::Fragment(
                FragmentOp::Load { fragment, tile } | FragmentOp::Store { fragment, tile },
            ) => {
                let (of, by_columns) = (self.kernel.fragment_type(fragment), tile.by_columns);
                let shape = Shape::Tile { of, by_columns };
                self.request(
                    inst.loc,
                    (tile.memory, of.ty),
                    [tile.index, tile.stride],
                    shape,
                );
            }
            Op::Copy(
                op @ CopyOp::Start {
                    to,
                    to_index,
                    from,
                    from_index,
                    len,
                },
            ) => {
                let (Some(packer), Space::Shared { ty, .. }) =
                    (self.packer(), self.kernel[to].space)
                else {
                    return;
                };
                // Its later parts are as far apart as its first.
                let each = packer
                    .copied_at_once(op)
                    .map_or(1, |bytes| bytes / ty.bytes());
                for _ in 0..len / each {
                    for (memory, index) in [(to, to_index), (from, from_index)] {
                        let shape = Shape::Run {
                            len: each.into(),
                            back: 0,
                        };
                        self.request(inst.loc, (memory, ty), [index; 2], shape);
                    }
                }
            }
            _ => {}
        }
    }

    fn request(
        &mut self,
        loc: Loc,
        (memory, ty): (Memory, Ty),
        operands: [Value; 2],
        shape: Shape,
    ) {
        let is_shared = match self.kernel[memory].space {
            Space::Shared { .. } => true,
            Space::Buffer { .. } => false,
            _ => return,
        };
        let (requester, [index, stride]) =
            (self.code.requesters.len(), operands.map(|it| self.slot(it)));
        self.code.requesters.push(Requester {
            loc,
            is_shared,
            is_in_loop: self.inside.is_some(),
            element_bytes: ty.bytes().into(),
            shape,
        });
        self.meet(Meeting::Request {
            requester,
            index,
            stride,
        });
    }
}
