//! Gives each memory of a kernel a WGSL array.

use gridlane_ir::{AtomicOp, BinaryOp, FragmentOp, Kernel, Memory, Op, Space, Ty};

use super::scalar::type_name;
use super::{Binding, Module, Param, Refusal, identifier};

/// Shared memory that is kept back for votes and for values read once for the cube.
pub(crate) const RESERVED_SHARED_BYTES: u32 = 32;
/// Local arrays live on a driver's stack, and a software driver's is not large.
const MAX_LOCAL_BYTES: u64 = 64 << 10;

/// What an array's cells hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cells {
    /// One value each, in the type that [`type_name`] gives.
    Values,
    /// The bits of one value each, in this WGSL type.
    Bits(&'static str),
    /// Four bytes each, of values of any types.
    Words,
}

#[derive(Clone)]
pub(super) struct Array {
    /// Names the memory in generated functions.
    pub label: String,
    /// The WGSL variable, which other memories may share.
    pub variable: String,
    /// Where the memory starts in it, in bytes for [`Cells::Words`] and otherwise in cells.
    pub start: Option<String>,
    /// The cells that it has, if that is fixed.
    pub len: Option<u32>,
    pub cells: Cells,
    pub atomic: bool,
}

impl Array {
    fn cell_type(&self, ty: Ty) -> String {
        let plain = match self.cells {
            Cells::Values => type_name(ty),
            Cells::Bits(name) => name,
            Cells::Words => "u32",
        };
        if self.atomic {
            format!("atomic<{plain}>")
        } else {
            plain.to_owned()
        }
    }
}

/// How the code uses one memory.
#[derive(Clone, Default)]
struct Usage {
    types: Vec<Ty>,
    writes_part_of_a_word: bool,
    long_atomics: bool,
    /// Whether a cooperative matrix is loaded from it or stored to it, which takes cells of its own type.
    has_tiles: bool,
    /// Whether some atomic access is one that WGSL lacks for floats.
    beyond_float_atomics: bool,
}

fn usages(kernel: &Kernel) -> Vec<Usage> {
    let mut usages = vec![Usage::default(); kernel.memories().len()];
    for inst in kernel.body.walk() {
        if let Op::Fragment(
            FragmentOp::Load { fragment, tile } | FragmentOp::Store { fragment, tile },
        ) = inst.op
        {
            let usage = &mut usages[tile.memory.index()];
            (usage.types, usage.has_tiles) = (vec![kernel.fragment_type(fragment).ty], true);
        }
        let Some((memory, _, access)) = inst.op.access() else {
            continue;
        };
        let value = inst
            .results
            .first()
            .copied()
            .or_else(|| inst.op.operands().last().copied());
        let (Some(ty), usage) = (value.map(|it| kernel.ty(it)), &mut usages[memory.index()]) else {
            continue;
        };
        if !usage.types.contains(&ty) {
            usage.types.push(ty);
        }
        usage.writes_part_of_a_word |= access.writes && ty.bytes() < 4;
        usage.long_atomics |= access.atomic && ty.bytes() == 8;
        usage.beyond_float_atomics |= matches!(
            inst.op,
            Op::Atomic {
                op: AtomicOp::CompareExchange { .. }
                    | AtomicOp::Update(BinaryOp::Min | BinaryOp::Max, _),
                ..
            }
        );
    }
    usages
}

/// Cells for one value each.
const fn cells_for(ty: Ty, atomic: bool) -> Cells {
    match ty {
        Ty::F64 if atomic => Cells::Bits("u64"),
        _ if atomic && (ty.bytes() < 4 || ty.is_float()) => Cells::Bits("u32"),
        _ => Cells::Values,
    }
}

impl Module<'_> {
    /// Declares the arrays that the kernel uses, but for the stand-ins, and gives them by memory.
    /// The declarations of local arrays come second.
    pub(super) fn declare_arrays(
        &mut self,
        kernel: &Kernel,
        stand_ins: &[Memory],
    ) -> Result<(Vec<Option<Array>>, Vec<String>), Refusal> {
        let usages = usages(kernel);
        let used = || {
            let is_used = |memory: &Memory| !usages[memory.index()].types.is_empty();
            kernel
                .memories()
                .filter(move |(memory, _)| is_used(memory) && !stand_ins.contains(memory))
        };
        if usages.iter().any(|usage| usage.long_atomics) && !self.target.int64_atomics {
            return Err(Refusal::lacks(
                "64-bit atomics",
                "SHADER_INT64_ATOMIC_ALL_OPS",
                "use 32-bit ones",
            ));
        }
        let held_bytes = |ty: Ty, len: u32| u64::from(ty.bytes().max(4)) * u64::from(len);
        let (mut buffers, mut has_tables, mut shared, mut local) = (0_u32, false, [0; 2], 0);
        for (memory, info) in used() {
            match info.space {
                Space::Buffer { .. } => buffers += 1,
                Space::Table { .. } => has_tables = true,
                Space::Local { ty, len } => local += held_bytes(ty, len),
                Space::Shared { ty, len } => {
                    let packed = u64::from(ty.bytes()) * u64::from(len);
                    let roomy = if usages[memory.index()].has_tiles {
                        packed
                    } else {
                        held_bytes(ty, len)
                    };
                    shared[0] += roomy.next_multiple_of(16);
                    shared[1] += packed.next_multiple_of(16);
                }
                Space::Fragment(_) => {}
            }
        }
        let room = u64::from(self.target.shared_bytes - RESERVED_SHARED_BYTES);
        if shared[1] > room {
            let what = "bytes of shared memory, with each array rounded up to 16";
            return Err(Refusal::beyond(shared[1], what, room, "use smaller tiles"));
        }
        if local > MAX_LOCAL_BYTES {
            let what = "bytes of local arrays for each unit, at 4 or more for an element";
            return Err(Refusal::beyond(
                local,
                what,
                MAX_LOCAL_BYTES,
                "keep large data in a buffer",
            ));
        }
        // One binding is for faults. If the rest are too few, the last is shared.
        let free = self.target.storage_bindings - 1 - u32::from(has_tables);
        let mut own_bindings = if buffers > free { free - 1 } else { free };

        let (mut arrays, mut locals) = (vec![None; kernel.memories().len()], Vec::new());
        for (memory, info) in used() {
            let (usage, atomic) = (&usages[memory.index()], info.access.atomic);
            let label = format!("{}_{}", identifier(&info.name), memory.index());
            let (variable, cells) = (label.clone(), cells_for(usage.types[0], atomic));
            let mut array = Array {
                label,
                variable,
                start: None,
                len: None,
                cells,
                atomic,
            };
            match info.space {
                Space::Buffer { binding, align, .. } => {
                    if usage.types.iter().any(|ty| align < ty.bytes().min(4)) {
                        let remedy = "give its elements their natural alignment";
                        return Err(Refusal(format!("`{}` is packed; {remedy}", info.name)));
                    }
                    let has_own_binding = own_bindings > 0;
                    own_bindings = own_bindings.saturating_sub(1);
                    self.declare_buffer(&mut array, usage, binding, align, has_own_binding);
                    if usage.long_atomics && array.cells == Cells::Words {
                        let cause = "also holds narrower values, or is past the device's bindings; give them a buffer of their own, among the kernel's first";
                        return Err(Refusal(format!(
                            "`{}` has 64-bit atomics, but {cause}",
                            info.name
                        )));
                    }
                }
                Space::Table { ty, .. } => self.declare_table(&mut array, ty, &info.contents),
                Space::Shared { ty, mut len } => {
                    if usage.has_tiles && ty == Ty::F16 {
                        array.cells = Cells::Bits("f16");
                    } else if shared[0] > room && ty.bytes() < 4 {
                        (array.cells, array.atomic) = (Cells::Words, true);
                        len = (len * ty.bytes()).div_ceil(4);
                    }
                    array.len = Some(len.max(1));
                    let ty = format!("array<{}, {}>", array.cell_type(ty), len.max(1));
                    self.globals
                        .push(format!("var<workgroup> {}: {ty};", array.variable));
                }
                Space::Local { ty, len } => {
                    array.len = Some(len.max(1));
                    let ty = format!("array<{}, {}>", type_name(ty), len.max(1));
                    locals.push(format!("var {}: {ty};", array.variable));
                }
                Space::Fragment(_) => continue,
            }
            arrays[memory.index()] = Some(array);
        }
        Ok((arrays, locals))
    }

    fn declare_buffer(
        &mut self,
        array: &mut Array,
        usage: &Usage,
        buffer: u32,
        align: u32,
        has_own_binding: bool,
    ) {
        let ty = usage.types[0];
        let is_plain = has_own_binding && usage.types.len() == 1 && align >= ty.bytes();
        let is_all_long =
            has_own_binding && align >= 8 && usage.types.iter().all(|ty| ty.bytes() == 8);
        let float_atomics = self.target.float_atomics && !usage.beyond_float_atomics;
        match ty.bytes() {
            4 if is_plain && ty == Ty::F32 && float_atomics => array.cells = Cells::Values,
            4 | 8 if is_plain => {}
            8 if is_all_long && self.target.int64 => array.cells = Cells::Bits("u64"),
            2 if is_plain && self.target.int16 && !array.atomic => array.cells = Cells::Bits("u16"),
            _ => {
                array.cells = Cells::Words;
                array.atomic |= usage.writes_part_of_a_word || !has_own_binding;
            }
        }
        let unit = if array.cells == Cells::Words {
            1
        } else {
            ty.bytes()
        };
        if self.risks.may_be_offset(buffer) || !has_own_binding {
            let name = format!("{}_start", array.label);
            array.start = Some(self.param(Param::Start { buffer, unit }, &name));
        }
        if has_own_binding {
            self.bind(
                Binding::Buffer(buffer),
                &array.variable,
                &array.cell_type(ty),
            );
            return;
        }
        array.variable = "gathered".to_owned();
        if self.gathered.is_empty() {
            self.bind(Binding::Gathered, &array.variable, "atomic<u32>");
        }
        self.gathered.push(buffer);
    }

    fn declare_table(&mut self, array: &mut Array, ty: Ty, contents: &[u64]) {
        (array.variable, array.cells) = ("tables".to_owned(), Cells::Words);
        array.start = Some(format!("{}u", self.tables.len()));
        if !self.bindings.contains(&Binding::Tables) {
            self.bind(Binding::Tables, &array.variable, "u32");
        }
        for bits in contents {
            self.tables
                .extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        }
        self.tables
            .resize(self.tables.len().next_multiple_of(8).max(8), 0);
    }
}
