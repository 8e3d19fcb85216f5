//! The tiles that the lowering leaves of fragments, as wgpu's cooperative matrices.

use gridlane_ir::{FragmentOp, FragmentType, Memory, Role, Space, Tile, Ty};

use super::body::Body;

/// naga takes all that depends on a plane's position for divergent, and has only this name for that rule.
pub(super) const DIRECTIVES: &str =
    "enable wgpu_cooperative_matrix;\ndiagnostic(off, derivative_uniformity);\n";

fn type_name(of: FragmentType) -> String {
    let role = match of.role {
        Role::Left => "A",
        Role::Right => "B",
        Role::Sums => "C",
    };
    format!("coop_mat{}x{}<{}, {role}>", of.rows, of.columns, of.ty)
}

fn name(fragment: Memory) -> String {
    format!("tile{}", fragment.index())
}

impl Body<'_, '_> {
    pub(super) fn declare_tiles(&mut self) {
        for (memory, info) in self.kernel.memories() {
            if let (Space::Fragment(of), true) = (info.space, info.access.is_used()) {
                self.line(&format!("var {}: {};", name(memory), type_name(of)));
            }
        }
    }

    /// The suffix of the function that moves a tile, and its last two arguments.
    fn tile(&self, tile: Tile) -> (&'static str, String) {
        let array = self.arrays[tile.memory.index()]
            .as_ref()
            .expect("a tile's array is in use");
        let (index, stride) = (
            self.index(array, tile.memory, tile.index),
            self.value_as(tile.stride, Ty::U32),
        );
        (
            if tile.by_columns { "" } else { "T" },
            format!("&{}[{index}], {stride}", array.variable),
        )
    }

    /// `is_guarded` says that some unit may have faulted by here. Its whole plane then counts as faulted.
    pub(super) fn on_tiles(&mut self, op: FragmentOp, is_guarded: bool) {
        let ty = |fragment| type_name(self.kernel.fragment_type(fragment));
        let statement = match op {
            FragmentOp::Fill { fragment, .. } => {
                format!("{} = {}();", name(fragment), ty(fragment))
            }
            FragmentOp::Copy { to, from } => format!("{} = {};", name(to), name(from)),
            FragmentOp::Load { fragment, tile } => {
                let (suffix, place) = self.tile(tile);
                format!(
                    "{} = coopLoad{suffix}<{}>({place});",
                    name(fragment),
                    ty(fragment)
                )
            }
            FragmentOp::Store { fragment, tile } => {
                let (suffix, place) = self.tile(tile);
                format!("coopStore{suffix}({}, {place});", name(fragment))
            }
            FragmentOp::MultiplyAdd {
                sums, left, right, ..
            } => {
                format!(
                    "{0} = coopMultiplyAdd({1}, {2}, {0});",
                    name(sums),
                    name(left),
                    name(right)
                )
            }
            _ => unreachable!("the lowering leaves no {op:?}"),
        };
        if !is_guarded {
            return self.line(&statement);
        }
        if !std::mem::replace(&mut self.plane_agrees, true) {
            let units = self.module.target.plane_dim;
            self.line(&format!(
                "faulted = subgroupAdd(u32(!faulted)) != {units}u;"
            ));
        }
        self.line(&format!("if !faulted {{ {statement} }}"));
    }
}
