//! Fragments and asynchronous copies, as calls of `matrix.cuh` and `copy.cuh`.

use gridlane_ir::{CopyOp, FragmentOp, Inst, Op, Role, Space};
use gridlane_lower::with_inner;

use super::{Function, type_name};
use crate::PLANE_DIM;

/// Whether every thread of a warp must make it.
const fn needs_whole_plane(op: &Op) -> bool {
    matches!(
        op,
        Op::Fragment(FragmentOp::Load { .. } | FragmentOp::MultiplyAdd { .. })
    )
}

impl Function<'_> {
    pub(super) fn declare_fragments(&mut self) {
        for (memory, info) in self.kernel.memories() {
            if let (Space::Fragment(of), true) = (info.space, info.access.is_used()) {
                let (name, count) = (self.module.layout.name(memory), of.elements() / PLANE_DIM);
                self.line(format_args!(
                    "gl::Fragment<{}, {count}> {name} = {{}};",
                    type_name(of.ty)
                ));
            }
        }
    }

    /// Comes before each instruction. A plane that may have lost a unit ends before it would miss it.
    pub(super) fn keep_plane_whole(&mut self, inst: &Inst) {
        if !self.may_fault || !self.module.shape.has_fragments {
            return;
        }
        if self.may_have_lost_units && with_inner(inst).any(|it| needs_whole_plane(&it.op)) {
            self.line("gl::leave_together();");
            self.may_have_lost_units = false;
        }
        self.note_exits(inst);
    }

    /// Comes after it too, since an arm of a branch may have ended the doubt for itself alone.
    pub(super) fn note_exits(&mut self, inst: &Inst) {
        let may_exit = |inst: &Inst| match inst.op {
            Op::Loop { label, .. } => self.module.shape.is_watched(label),
            _ => matches!(inst.op, Op::CheckIndex { .. } | Op::Require { .. }),
        };
        self.may_have_lost_units |=
            self.may_fault && self.module.shape.has_fragments && with_inner(inst).any(may_exit);
    }

    pub(super) fn on_fragments(&mut self, op: FragmentOp, inst: &Inst) {
        let (kernel, layout) = (self.kernel, &self.module.layout);
        let statement = match op {
            FragmentOp::Get { fragment, nth } => {
                return self.define(
                    inst.results[0],
                    format_args!("{}.get({})", layout.name(fragment), self.name(nth)),
                );
            }
            FragmentOp::Set {
                fragment,
                nth,
                value,
            } => {
                format!(
                    "{}.set({}, {})",
                    layout.name(fragment),
                    self.name(nth),
                    self.name(value)
                )
            }
            FragmentOp::Fill { fragment, value } => {
                format!("{}.fill({})", layout.name(fragment), self.name(value))
            }
            FragmentOp::Copy { to, from } => format!("{} = {}", layout.name(to), layout.name(from)),
            FragmentOp::Load { fragment, tile } => {
                let of = kernel.fragment_type(fragment);
                let is_left = of.role == Role::Left;
                format!(
                    "gl::load<{}, {is_left}, {}>({}, {} + {}, {}, unit % 32)",
                    if is_left { of.rows } else { of.columns },
                    tile.by_columns == is_left,
                    layout.name(fragment),
                    layout.name(tile.memory),
                    self.name(tile.index),
                    self.name(tile.stride)
                )
            }
            FragmentOp::MultiplyAdd {
                sums,
                left,
                right,
                tf32,
            } => {
                let (of, names) = (
                    kernel.fragment_type(sums),
                    [sums, left, right].map(|it| layout.name(it)),
                );
                format!(
                    "gl::multiply_add<{}, {}, {tf32}>({}, unit % 32)",
                    of.rows,
                    of.columns,
                    names.join(", ")
                )
            }
            FragmentOp::Store { .. } | FragmentOp::Row { .. } | FragmentOp::Column { .. } => {
                unreachable!("the lowering leaves no {op:?}")
            }
        };
        self.line(format_args!("{statement};"));
    }

    pub(super) fn copy(&mut self, op: CopyOp) {
        let (to, to_index, from, from_index, len) = match op {
            CopyOp::Start {
                to,
                to_index,
                from,
                from_index,
                len,
            } => (to, to_index, from, from_index, len),
            CopyOp::Commit => return self.line("gl::commit_copies();"),
            CopyOp::Wait(newest) => {
                return self.line(format_args!("gl::wait_for_copies<{newest}>();"));
            }
        };
        let Space::Shared { ty, .. } = self.kernel[to].space else {
            unreachable!("the verifier checks that this is a shared array");
        };
        let at_once = self.with_packer(|packer| packer.copied_at_once(op));
        let [to, source] = [(to, to_index), (from, from_index)]
            .map(|(memory, index)| format!("{} + {}", self.array(memory, ty), self.name(index)));
        for first in (0..len).step_by(at_once.map_or(1, |bytes| bytes / ty.bytes()) as usize) {
            self.line(match at_once {
                Some(bytes) => {
                    format!("gl::start_copy<{bytes}>({to} + {first}, {source} + {first});")
                }
                None => format!("({to})[{first}] = ({source})[{first}];"),
            });
        }
        self.need_alignment(from, at_once.unwrap_or(1).into());
    }
}
