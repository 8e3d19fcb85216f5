//! Writes one variant of a kernel as CUDA C++ that needs no header and no compiler flag.
//!
//! The entry's parameters are: for each buffer that the code uses, its address and its bytes; then the
//! scalars that it uses; then a [`LaunchBlock`].

mod control;
mod expr;
mod matrix;
mod memory;
mod quick;
mod shape;

use std::fmt::{self, Write};

use gridlane_ir::analysis::Definitions;
use gridlane_ir::{Expr, Kernel, Op, Space, Ty, with_stack_for};
use gridlane_lower::{Risks, Variant};
use gridlane_runtime::{Error, Result};

use crate::{MAX_BLOCK_DIM, PLANE_DIM};
use memory::Layout;
use shape::Shape;

/// What every driver takes.
const MAX_PARAMETER_BYTES: usize = 4096;
/// The room for the lines that one launch prints.
pub(crate) const LOG_WORDS: usize = 1 << 17;
/// NVRTC would take many minutes over more.
const MAX_INSTRUCTIONS: usize = 100_000;
const PROVEN: &str = "launches in which the host has proved that the checks left out pass, that the
// positions held in 32 bits fit, and that the buffers are aligned for their packs";
const MAX_NAME_CHARS: usize = 48;
const MAX_INDENT: usize = 24;

/// The last parameter of each entry: `gl::Launch` in `core.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct LaunchBlock {
    pub(crate) first: [u32; 3],
    pub(crate) cubes: [u32; 3],
    pub(crate) serial: u64,
    pub(crate) state: u64,
    pub(crate) fault: u64,
    pub(crate) log: u64,
}

/// One `__global__` function.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) may_fault: bool,
    /// By binding, what the buffer's address must be a multiple of.
    pub(crate) alignments: Vec<u64>,
}

/// A kernel's text, and how to call it.
pub(crate) struct Emitted {
    pub(crate) source: String,
    /// The files that the source starts with.
    library: Vec<&'static str>,
    pub(crate) entry: Entry,
    /// The bindings that are passed.
    pub(crate) buffers: Vec<usize>,
    /// The numbers of the scalars that are passed.
    pub(crate) scalars: Vec<usize>,
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u64,
    pub(crate) prints: bool,
}

pub(crate) fn emit(variant: &Variant) -> Result<Emitted> {
    let kernel = &*variant.kernel;
    let instructions = kernel.body.walk().count();
    if instructions > MAX_INSTRUCTIONS {
        let reason = format!(
            "it has {instructions} instructions, and CUDA takes at most {MAX_INSTRUCTIONS}; unroll less, or split it"
        );
        return Err(Error::unsupported(&*kernel.name, reason));
    }
    with_stack_for(kernel.body.depth(), || {
        let definitions = Definitions::of(kernel);
        let module = Module {
            kernel,
            layout: Layout::of(kernel),
            shape: Shape::of(kernel, &definitions),
            definitions,
            block: block(kernel),
        };
        module.write(variant)
    })
}

/// The library once, and then each entry with its tables. An entry whose name is taken gets a number.
pub(crate) fn join(all: &[Emitted]) -> String {
    let (mut library, mut entries) = (Vec::new(), String::new());
    for (
        nth,
        Emitted {
            source,
            library: own,
            entry,
            ..
        },
    ) in all.iter().enumerate()
    {
        library.extend(Vec::from_iter(
            own.iter().copied().filter(|file| !library.contains(file)),
        ));
        let mut text = source[own.concat().len()..].to_owned();
        if all[..nth]
            .iter()
            .any(|earlier| earlier.entry.name == entry.name)
        {
            text = text.replacen(
                &format!(" {}(", entry.name),
                &format!(" {}_{nth}(", entry.name),
                1,
            );
        }
        entries += &format!("namespace entry{nth} {{\n{text}}}\n\n");
    }
    library.concat() + &entries
}

/// A cube that is deeper than the hardware allows is launched as one row.
fn block(kernel: &Kernel) -> [u32; 3] {
    let dim = kernel.options.cube_dim;
    if dim
        .iter()
        .zip(MAX_BLOCK_DIM)
        .all(|(&units, most)| units <= most)
    {
        dim
    } else {
        [kernel.units(), 1, 1]
    }
}

/// What is known before the entry is written.
struct Module<'a> {
    kernel: &'a Kernel,
    definitions: Definitions,
    layout: Layout,
    shape: Shape,
    block: [u32; 3],
}

impl Module<'_> {
    fn uses(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        self.kernel.body.walk().any(|inst| wanted(&inst.op))
    }

    fn write(&self, variant: &Variant) -> Result<Emitted> {
        let kernel = self.kernel;
        let (parameters, buffers, scalars) = self.parameters()?;
        let files = [
            (true, concat!(include_str!("core.cuh"), "\n")),
            (
                self.uses(|op| op.access().is_some_and(|(.., access)| access.atomic)),
                concat!(include_str!("atomic.cuh"), "\n"),
            ),
            (
                self.shape.has_planes,
                concat!(include_str!("plane.cuh"), "\n"),
            ),
            (
                self.shape.has_fragments,
                concat!(include_str!("matrix.cuh"), "\n"),
            ),
            (
                self.uses(|op| matches!(op, Op::Copy(_))),
                concat!(include_str!("copy.cuh"), "\n"),
            ),
        ];
        let library = Vec::from_iter(
            files
                .into_iter()
                .filter_map(|(is_used, file)| is_used.then_some(file)),
        );
        let (suffix, comment) = match variant.is_general {
            true => ("general", "any launch"),
            false => ("proven", PROVEN),
        };
        let (entry, text) = Function::new(self, variant).write(suffix, &parameters);
        let source = format!(
            "{}// Kernel `{}`, with cubes of {:?} units.\n{}\n// For {comment}.\n{text}",
            library.concat(),
            identifier(&kernel.name),
            kernel.options.cube_dim,
            self.layout.tables(kernel)
        );
        Ok(Emitted {
            source,
            library,
            entry,
            buffers,
            scalars,
            block: self.block,
            shared_bytes: self.layout.shared_bytes,
            prints: self.uses(|op| matches!(op, Op::Print { .. })),
        })
    }

    /// The list of parameters, and the buffers and scalars in it.
    fn parameters(&self) -> Result<(String, Vec<usize>, Vec<usize>)> {
        let kernel = self.kernel;
        let (mut measured, mut scalars) = (vec![false; kernel.memories().len()], Vec::new());
        for inst in kernel.body.walk() {
            match inst.op {
                Op::Pure(Expr::BufferLen(memory)) => measured[memory.index()] = true,
                Op::Pure(Expr::Scalar(number)) => scalars.push(number as usize),
                _ => {}
            }
        }
        scalars.sort_unstable();
        scalars.dedup();

        let has_barriers = self.uses(Op::is_barrier);
        let (mut lines, mut buffers, mut bytes) = (Vec::new(), Vec::new(), 0usize);
        for (memory, info) in kernel.buffers() {
            if let Space::Buffer { binding, .. } = info.space
                && (info.access.is_used() || measured[memory.index()])
            {
                let (name, ty) = (self.layout.name(memory), self.layout.pointee(memory));
                let constant = if info.access.writes { "" } else { "const " };
                // `__restrict__` would let the compiler carry what it has read across a barrier.
                let exchanged = info.access.writes && (has_barriers || info.access.atomic);
                let restrict = if exchanged { "" } else { " __restrict__" };
                lines.push(format!(
                    "{constant}{ty}*{restrict} {name}, u64 {name}_bytes"
                ));
                buffers.push(binding as usize);
                bytes += 16;
            }
        }
        for &number in &scalars {
            let ty = kernel.scalars()[number];
            lines.push(format!("{} scalar{number}", type_name(ty)));
            bytes = bytes.next_multiple_of(ty.bytes() as usize) + ty.bytes() as usize;
        }
        lines.push("const gl::Launch launch".into());
        let room = MAX_PARAMETER_BYTES - size_of::<LaunchBlock>();
        if bytes > room {
            let reason = format!(
                "its arguments take {bytes} bytes (16 for each buffer), and CUDA has room for {room}; pass some of them in a buffer"
            );
            return Err(Error::unsupported(&*kernel.name, reason));
        }
        Ok((lines.join(",\n    "), buffers, scalars))
    }
}

/// One entry, while it is being written.
struct Function<'a> {
    module: &'a Module<'a>,
    kernel: &'a Kernel,
    risks: &'a Risks,
    variant: &'a Variant,
    /// Set while the quick form of a loop is written.
    quick: Option<quick::Round<'a>>,
    may_fault: bool,
    /// Whether a unit may have exited while others of its plane go on.
    may_have_lost_units: bool,
    alignments: Vec<u64>,
    open: Vec<control::Open<'a>>,
    text: String,
    indent: usize,
}

impl<'a> Function<'a> {
    fn new(module: &'a Module<'a>, variant: &'a Variant) -> Self {
        let kernel = module.kernel;
        let alignments = kernel.buffers().map(|(_, info)| match info.space {
            Space::Buffer { align, .. } if info.access.is_used() => align.max(1).into(),
            _ => 1,
        });
        Self {
            module,
            kernel,
            risks: &variant.risks,
            variant,
            quick: None,
            may_fault: module.uses(|op| matches!(op, Op::CheckIndex { .. } | Op::Require { .. })),
            may_have_lost_units: false,
            alignments: alignments.collect(),
            open: Vec::new(),
            text: String::new(),
            indent: 1,
        }
    }

    fn line(&mut self, line: impl fmt::Display) {
        let indent = 4 * self.indent.min(MAX_INDENT);
        // Writing to a `String` cannot fail.
        let _ = writeln!(self.text, "{:indent$}{line}", "");
    }

    fn write(mut self, suffix: &str, parameters: &str) -> (Entry, String) {
        let (units, [x, y, z]) = (self.kernel.units(), self.module.block);
        let name = format!("{}_{suffix}", identifier(&self.kernel.name));
        self.text = format!(
            "extern \"C\" __global__ void __launch_bounds__({units}) {name}(\n    {parameters})\n{{\n"
        );
        self.line(format_args!(
            "__builtin_assume(threadIdx.x < {x} && threadIdx.y < {y} && threadIdx.z < {z});"
        ));
        self.line(match (y, z) {
            (1, 1) => "const u32 unit = threadIdx.x;".to_owned(),
            (_, 1) => format!("const u32 unit = threadIdx.x + {x} * threadIdx.y;"),
            _ => format!("const u32 unit = threadIdx.x + {x} * (threadIdx.y + {y} * threadIdx.z);"),
        });
        self.declare_shared();
        self.declare_fragments();
        if self.may_fault && self.module.shape.has_watched_loops() {
            self.line("u32 rounds = 0;");
        }
        let mut active = "gl::ALL";
        if self.module.shape.has_planes {
            self.line("u32 leaving = 0;");
            if !units.is_multiple_of(PLANE_DIM) {
                self.line(format_args!(
                    "const u32 present = gl::present(unit, {units});"
                ));
                active = "present";
            }
        }
        self.region(&self.kernel.body, active);
        self.text += "}\n";
        (
            Entry {
                name,
                may_fault: self.may_fault,
                alignments: self.alignments,
            },
            self.text,
        )
    }
}

const fn type_name(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "bool",
        Ty::I8 => "i8",
        Ty::I16 => "i16",
        Ty::I32 => "i32",
        Ty::I64 | Ty::Isize => "i64",
        Ty::U8 => "u8",
        Ty::U16 => "u16",
        Ty::U32 => "u32",
        Ty::U64 | Ty::Usize => "u64",
        Ty::F16 => "f16",
        Ty::BF16 => "bf16",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

/// The letters and digits of a user's name. With a suffix, it is no keyword, macro or built-in.
fn identifier(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut joined = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    joined.truncate(MAX_NAME_CHARS);
    if !joined.starts_with(|c: char| c.is_ascii_alphabetic()) {
        joined.insert_str(0, "unnamed");
    }
    joined.trim_end_matches('_').to_owned()
}

#[cfg(test)]
mod tests {
    use gridlane_ir::{BinaryOp, Builder, Options, Position};

    use super::*;

    /// Squares one element so many times.
    fn squaring(name: &'static str, times: usize) -> Result<String> {
        let options = Options {
            cube_dim: [32, 1, 1],
            checked: true,
            fuse: true,
        };
        let kernel = gridlane_runtime::launch::trace(name, options, |mut b: Builder| {
            let x = b.buffer_arg(name, 4, 4, true);
            let (at, len) = (b.position(Position::AbsolutePos, None), b.len(x));
            b.check_index(at, len);
            let first = b.load(x, at, Ty::F32);
            let last = (0..times).fold(first, |value, _| b.binary(BinaryOp::Mul, value, value));
            b.store(x, at, last);
            b
        });
        crate::emit(&kernel?)
    }

    #[test]
    fn too_much_arithmetic_is_refused() {
        let refusal = squaring("k", MAX_INSTRUCTIONS).err().unwrap().to_string();
        assert!(refusal.contains("at most 100000"), "{refusal}");
    }

    #[test]
    fn names_stay_names() {
        let source = squaring("9 */\n#define é\"", 1).unwrap();
        assert!(source.contains(" unnamed9_define_general("), "{source}");
        assert!(source.is_ascii() && !source.contains("9 */"), "{source}");
    }
}
