//! Buffers, arrays and tables, and the accesses to them.

use gridlane_ir::analysis::{MAX_PACK_BYTES, Packer, Packs};
use gridlane_ir::{AtomicOp, CopyOp, Inst, Kernel, Memory, Op, Region, Space, Ty, Value};

use super::{Function, identifier, type_name};

/// A `bool` whose byte is neither 0 nor 1 is undefined in C++, so memory holds bytes instead.
const fn stored_name(ty: Ty) -> &'static str {
    type_name(if matches!(ty, Ty::Bool) { Ty::U8 } else { ty })
}

struct Place {
    name: String,
    /// The types that it is accessed as, each once.
    types: Vec<&'static str>,
    /// Where a shared array starts.
    offset: u64,
}

/// Names each memory, and places the shared arrays in the launch's dynamic shared memory. Unlike a
/// static array, that has no limit of 48 KiB, and the compiler cannot take it to be undefined.
pub(super) struct Layout {
    places: Vec<Place>,
    /// Where the one unit that makes a cube's load from a buffer leaves the result.
    mailbox: u64,
    pub(super) shared_bytes: u64,
}

impl Layout {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut end = 0;
        let places = kernel.memories().map(|(memory, info)| {
            let offset = end;
            if let (Space::Shared { ty, len }, true) = (info.space, info.access.is_used()) {
                end += (u64::from(ty.bytes()) * u64::from(len.max(1)))
                    .next_multiple_of(MAX_PACK_BYTES);
            }
            Place {
                name: format!("{}_{}", identifier(&info.name), memory.index()),
                types: Vec::new(),
                offset,
            }
        });
        let mut layout = Self {
            places: places.collect(),
            mailbox: end,
            shared_bytes: end,
        };
        for inst in kernel.body.walk() {
            let (memory, ty) = match (&inst.op, inst.op.access()) {
                (_, Some((memory, ..))) => (memory, kernel.accessed_type(inst)),
                (&Op::Copy(CopyOp::Start { to, from, .. }), _)
                    if let Space::Shared { ty, .. } = kernel[to].space =>
                {
                    (from, ty)
                }
                _ => continue,
            };
            let (types, ty) = (&mut layout.places[memory.index()].types, stored_name(ty));
            if !types.contains(&ty) {
                types.push(ty);
            }
            if matches!(
                (&inst.op, kernel[memory].space),
                (Op::CubeLoad { .. }, Space::Buffer { .. })
            ) {
                layout.shared_bytes = layout.mailbox + 8;
            }
        }
        layout
    }

    pub(super) fn name(&self, memory: Memory) -> &str {
        &self.places[memory.index()].name
    }

    fn is_mixed(&self, memory: Memory) -> bool {
        self.places[memory.index()].types.len() > 1
    }

    /// The type of a buffer's parameter.
    pub(super) fn pointee(&self, memory: Memory) -> &'static str {
        match self.places[memory.index()].types[..] {
            [only] => only,
            _ => "void",
        }
    }

    /// Tables hold bits, since C++ has no literal for most NaNs.
    pub(super) fn tables(&self, kernel: &Kernel) -> String {
        let mut text = String::new();
        for (memory, info) in kernel.memories() {
            if let (Space::Table { ty, len }, true) = (info.space, info.access.is_used()) {
                text += &format!(
                    "\nstatic __device__ const u{} {}[{}] = {{\n",
                    ty.bytes() * 8,
                    self.name(memory),
                    len.max(1)
                );
                for row in info.contents.chunks(8) {
                    let row: Vec<_> = row.iter().map(|bits| format!("{bits:#x},")).collect();
                    text += &format!("    {}\n", row.join(" "));
                }
                text += "};\n";
            }
        }
        text
    }
}

impl Function<'_> {
    pub(super) fn declare_shared(&mut self) {
        for (memory, info) in self.kernel.memories() {
            if let (Space::Shared { ty, .. }, true) = (info.space, info.access.is_used()) {
                let (Place { name, offset, .. }, ty) =
                    (&self.module.layout.places[memory.index()], stored_name(ty));
                self.line(format_args!(
                    "{ty}* const {name} = ({ty}*)(ptx::shared() + {offset});"
                ));
            }
        }
    }

    /// It starts as zeros, because the compiler could make anything of an undefined index.
    pub(super) fn declare_local(&mut self, memory: Memory) {
        if let (Space::Local { ty, len }, true) = (
            self.kernel[memory].space,
            self.kernel[memory].access.is_used(),
        ) {
            self.line(format_args!(
                "{} {}[{}] = {{}};",
                stored_name(ty),
                self.module.layout.name(memory),
                len.max(1)
            ));
        }
    }

    /// The memory as an array of `ty`.
    pub(super) fn array(&self, memory: Memory, ty: Ty) -> String {
        let name = self.module.layout.name(memory);
        if self.module.layout.is_mixed(memory) {
            format!("(({}*){name})", stored_name(ty))
        } else {
            name.to_owned()
        }
    }

    /// Whether C++'s rules on aliasing could reorder plain accesses to it.
    fn is_punned(&self, memory: Memory) -> bool {
        self.module.layout.is_mixed(memory) && self.kernel[memory].access.writes
    }

    fn load(&self, memory: Memory, index: &str, ty: Ty) -> String {
        let element = format!("{}[{index}]", self.array(memory, ty));
        if self.is_punned(memory) {
            format!("gl::load_any<{}>(&{element})", type_name(ty))
        } else if ty == Ty::Bool || matches!(self.kernel[memory].space, Space::Table { .. }) {
            format!("gl::from_bits<{}>({element})", type_name(ty))
        } else {
            element
        }
    }

    pub(super) fn with_packer<T>(&self, work: impl FnOnce(&Packer<'_>) -> T) -> T {
        work(&Packer {
            kernel: self.kernel,
            definitions: &self.module.definitions,
            is_aligned: &|binding| !self.risks.may_be_offset(binding),
            ignores_checks: false,
        })
    }

    pub(super) fn need_alignment(&mut self, memory: Memory, bytes: u64) {
        if let Space::Buffer { binding, .. } = self.kernel[memory].space {
            let alignment = &mut self.alignments[binding as usize];
            *alignment = bytes.max(*alignment);
        }
    }

    /// Writes the load or store at this place in the region.
    pub(super) fn access(&mut self, region: &Region, at: usize, packs: &Packs) {
        let inst = &region.insts[at];
        let Some((memory, index, _)) = inst.op.access() else {
            return;
        };
        let (ty, punned) = (self.kernel.accessed_type(inst), self.is_punned(memory));
        let Some((pack, lane)) = packs.member(at) else {
            let element = format!("{}[{}]", self.array(memory, ty), self.name(index));
            return match inst.op {
                Op::Store { value, .. } if punned => self.line(format_args!(
                    "gl::store_any(&{element}, {});",
                    self.whole(value)
                )),
                Op::Store { value, .. } => {
                    self.line(format_args!("{element} = {};", self.name(value)))
                }
                _ => {
                    let load = match self.clamped_index(inst.results[0]) {
                        Some(index) => self.load(memory, &index, ty),
                        None => self.unless_latched(
                            type_name(ty),
                            self.load(memory, &self.name(index), ty),
                        ),
                    };
                    self.define(inst.results[0], load);
                }
            };
        };
        let pack_type = format!("gl::Pack<{}, {}>", type_name(ty), pack.lanes.len());
        let back = if lane == 0 {
            String::new()
        } else {
            format!(" - {lane}")
        };
        let address = format!("{} + {}{back}", self.array(memory, ty), self.name(index));
        self.need_alignment(memory, u64::from(ty.bytes()) * pack.lanes.len() as u64);
        if let [result] = inst.results[..] {
            let name = format!("pack{}", region.insts[pack.at].results[0].index());
            if at == pack.at {
                let load = match punned {
                    true => format!("gl::load_any<{pack_type}>({address})"),
                    false => format!("*(const {pack_type}*)({address})"),
                };
                self.line(format_args!(
                    "const auto {name} = {};",
                    self.unless_latched(&pack_type, load)
                ));
            }
            self.define(result, format_args!("{name}.at[{lane}]"));
        } else if at == pack.at {
            let values = pack
                .lanes
                .iter()
                .filter_map(|&member| match region.insts[member].op {
                    Op::Store { value, .. } => Some(self.whole(value)),
                    _ => None,
                });
            let values = values.collect::<Vec<_>>().join(", ");
            if punned {
                self.line(format_args!(
                    "gl::store_any({address}, {pack_type}{{{{{values}}}}});"
                ));
            } else {
                self.line(format_args!(
                    "*({pack_type}*)({address}) = {{{{{values}}}}};"
                ));
            }
        }
    }

    pub(super) fn cube_load(&mut self, result: Value, memory: Memory, index: Value, atomic: bool) {
        let ty = self.kernel.ty(result);
        let load = if atomic {
            format!(
                "gl::atomic_load({} + {})",
                self.array(memory, ty),
                self.name(index)
            )
        } else {
            self.load(memory, &self.name(index), ty)
        };
        self.line("__syncthreads();");
        if matches!(self.kernel[memory].space, Space::Buffer { .. }) {
            // Other cubes may write to a buffer, so two units that read it could disagree.
            let mailbox = format!("*(u64*)(ptx::shared() + {})", self.module.layout.mailbox);
            self.line(format_args!("if (unit == 0) {mailbox} = gl::bits({load});"));
            self.line("__syncthreads();");
            self.define(
                result,
                format_args!("gl::from_bits<{}>({mailbox})", type_name(ty)),
            );
        } else {
            self.define(result, load);
            self.line("__syncthreads();");
        }
    }

    pub(super) fn atomic(&mut self, inst: &Inst, memory: Memory, index: Value, op: AtomicOp) {
        let address = format!(
            "{} + {}",
            self.array(memory, self.kernel.accessed_type(inst)),
            self.name(index)
        );
        let call = match op {
            AtomicOp::Load => format!("gl::atomic_load({address})"),
            AtomicOp::Store(value) => format!("gl::atomic_store({address}, {})", self.whole(value)),
            AtomicOp::Swap(value) => format!("gl::atomic_swap({address}, {})", self.whole(value)),
            AtomicOp::Update(op, value) => format!(
                "gl::atomic_update<gl::{op:?}>({address}, {})",
                self.whole(value)
            ),
            AtomicOp::CompareExchange { expected, new } => {
                format!(
                    "gl::atomic_compare_exchange({address}, {}, {})",
                    self.whole(expected),
                    self.whole(new)
                )
            }
        };
        match inst.results[..] {
            [result] => self.define(result, call),
            _ => self.line(format_args!("{call};")),
        }
    }
}
