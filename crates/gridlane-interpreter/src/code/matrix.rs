//! The steps for fragments and asynchronous copies.

use gridlane_ir::{CopyOp, FragmentOp, Inst, Loc, Space};

use super::{Element, Layout, Meeting, Step};
use crate::matrix::{Collective, OnElement};

impl Layout<'_> {
    pub(super) fn on_fragments(&mut self, op: FragmentOp, inst: &Inst) {
        let mut own = |what, fragment, nth, value| {
            let (nth, value) = (self.slot(nth), self.slot(value));
            self.push(Step::OnElement {
                what,
                fragment,
                nth,
                value,
            });
        };
        let collective = match op {
            FragmentOp::Get { fragment, nth } => {
                return own(OnElement::Get, fragment, nth, inst.results[0]);
            }
            FragmentOp::Row { fragment, nth } => {
                return own(OnElement::Row, fragment, nth, inst.results[0]);
            }
            FragmentOp::Column { fragment, nth } => {
                return own(OnElement::Column, fragment, nth, inst.results[0]);
            }
            FragmentOp::Set {
                fragment,
                nth,
                value,
            } => return own(OnElement::Set, fragment, nth, value),
            FragmentOp::Fill { fragment, value } => Collective::Fill {
                fragment,
                value: self.slot(value),
            },
            FragmentOp::Copy { to, from } => Collective::Copy { to, from },
            FragmentOp::Load { fragment, tile } | FragmentOp::Store { fragment, tile } => {
                Collective::Move {
                    fragment,
                    first: Element {
                        memory: tile.memory,
                        index: self.slot(tile.index),
                        ty: self.kernel.fragment_type(fragment).ty,
                        loc: inst.loc,
                    },
                    stride: self.slot(tile.stride),
                    by_columns: tile.by_columns,
                    stores: matches!(op, FragmentOp::Store { .. }),
                }
            }
            FragmentOp::MultiplyAdd {
                sums,
                left,
                right,
                tf32,
            } => Collective::MultiplyAdd {
                operands: [sums, left, right],
                tf32,
            },
        };
        self.meet(Meeting::Collective(collective));
    }

    pub(super) fn copy(&mut self, op: CopyOp, loc: Loc) {
        let step = match op {
            CopyOp::Start {
                to,
                to_index,
                from,
                from_index,
                len,
            } => {
                let Space::Shared { ty, .. } = self.kernel[to].space else {
                    unreachable!("the verifier checks that this is a shared array");
                };
                let ends = [(to, to_index), (from, from_index)].map(|(memory, index)| Element {
                    memory,
                    index: self.slot(index),
                    ty,
                    loc,
                });
                Step::StartCopy {
                    ends: Box::new(ends),
                    len,
                }
            }
            CopyOp::Commit => Step::CommitCopies,
            CopyOp::Wait(newest) => Step::WaitForCopies(newest),
        };
        self.push(step);
    }
}
