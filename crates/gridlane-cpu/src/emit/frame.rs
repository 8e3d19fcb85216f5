//! The kernel's function: its arguments, its scratch memory, its ways out, and the entry point
//! that calls it. Each memory is an argument of its own, so that LLVM knows that none overlap.

use std::fmt::Write;
use std::mem::{offset_of, size_of};

use gridlane_ir::{Space, Ty};
use gridlane_runtime::host::HostSlice;

use super::text::{Cell, Elem, I8, I64, Label, METADATA, Name, Reg, Text, Type, int64, list};
use crate::abi::{Context, ENTRY};
use crate::plan::{Facts, Place};

const POINTER: Type = Elem::Ptr.scalar();
/// Bytes before and after a shared array, so that a whole plane can be read and written back
/// even if only one of its lanes is in range.
const MARGIN: u64 = 512;

pub(super) struct Frame {
    pub(super) first_cube: Reg,
    pub(super) end_cube: Reg,
    pub(super) cube_count: [Reg; 3],
    pub(super) scalars: Vec<Reg>,
    /// Where each memory's accesses go.
    pub(super) memories: Vec<Reg>,
    /// The address and bytes of each memory that is a buffer.
    pub(super) buffers: Vec<[Reg; 2]>,
    pub(super) faulted: Reg,
    pub(super) formats: Reg,
    pub(super) print: Reg,
    /// Scratch memory for saved values and for work on single lanes.
    pub(super) spare: Reg,
    /// The fields of a `FaultRecord` before its values, which `fault_exit` writes.
    pub(super) fault: [Cell; 10],
    pub(super) fault_exit: Label,
    pub(super) exit: Label,
    context: Reg,
    spare_start: u64,
    spare_bytes: u64,
    entry: Entry,
    tables: String,
}

/// The entry point while it is written, and the arguments that it passes.
struct Entry {
    text: Text,
    own: [Reg; 3],
    scratch: Reg,
    scratch_bytes: u64,
    passed: Vec<Reg>,
    parameters: Vec<String>,
}

impl Entry {
    fn read(&mut self, base: Reg, offset: usize, ty: Type) -> Reg {
        let address = self.text.element(I8, base, int64(offset as u64));
        self.text.load(ty, address)
    }

    fn pass(&mut self, body: &mut Text, value: Reg, attributes: &str) -> Reg {
        let parameter = body.fresh(value.ty);
        self.passed.push(value);
        self.parameters
            .push(format!("{} {attributes} {}", value.ty, parameter.bare()));
        parameter
    }

    fn field(&mut self, body: &mut Text, offset: usize, ty: Type) -> Reg {
        let value = self.read(self.own[0], offset, ty);
        self.pass(body, value, "")
    }

    fn array(&mut self, body: &mut Text, bytes: u64, margin: u64) -> Reg {
        let address = self
            .text
            .element(I8, self.scratch, int64(self.scratch_bytes + margin));
        self.scratch_bytes += (bytes + 2 * margin).next_multiple_of(64);
        self.pass(body, address, "noalias align 64")
    }
}

impl Frame {
    pub(super) fn new(body: &mut Text, facts: &Facts<'_>, places: &[Place]) -> Self {
        let mut text = Text::default();
        let own = [POINTER, I64.scalar(), I64.scalar()].map(|ty| text.fresh(ty));
        let mut entry = Entry {
            text,
            own,
            scratch: own[0],
            scratch_bytes: 0,
            passed: Vec::new(),
            parameters: Vec::new(),
        };
        entry.scratch = entry.read(own[0], offset_of!(Context, scratch), POINTER);
        let [context, first_cube, end_cube] = own.map(|value| entry.pass(body, value, ""));
        let all_scalars = entry.read(own[0], offset_of!(Context, scalars), POINTER);
        let all_buffers = entry.read(own[0], offset_of!(Context, buffers), POINTER);
        let scalar = |(nth, &ty): (usize, &Ty)| {
            let bits = entry.read(all_scalars, nth * 8, I64.scalar());
            let narrow = entry.text.resize(bits, Elem::Int(ty.bits()), false);
            let value = entry.text.convert("bitcast", narrow, Elem::of(ty));
            entry.pass(body, value, "")
        };
        let scalars = facts
            .kernel
            .scalars()
            .iter()
            .enumerate()
            .map(scalar)
            .collect();
        let (mut memories, mut buffers, mut tables) = (Vec::new(), Vec::new(), String::new());
        for ((memory, info), place) in facts.kernel.memories().zip(places) {
            let mut buffer = [int64(0); 2];
            if let Space::Buffer { binding, .. } = info.space {
                let at = binding as usize * size_of::<HostSlice>();
                let address = entry.read(all_buffers, at + offset_of!(HostSlice, ptr), POINTER);
                let bytes =
                    entry.read(all_buffers, at + offset_of!(HostSlice, bytes), I64.scalar());
                // Other threads change an atomic buffer while this one looks.
                let attributes = if info.access.atomic { "" } else { "noalias" };
                buffer = [
                    entry.pass(body, address, attributes),
                    entry.pass(body, bytes, ""),
                ];
            }
            let bytes = |ty: Ty, len: u32| u64::from(ty.bytes()) * u64::from(len);
            buffers.push(buffer);
            memories.push(match (*place, info.space) {
                (Place::Shared { ty, len } | Place::Tally { ty, len }, _) => {
                    entry.array(body, bytes(ty, len), MARGIN)
                }
                (
                    Place::Local {
                        ty,
                        len,
                        each_plane,
                    },
                    _,
                ) => {
                    let planes = if each_plane { facts.layout.planes() } else { 1 };
                    entry.array(
                        body,
                        bytes(ty, len) * u64::from(facts.layout.width * planes),
                        0,
                    )
                }
                (Place::Table, Space::Table { ty, len }) => {
                    let (name, elem) = (
                        Name::Global(memory.index() as u32),
                        Elem::of(ty).in_memory(),
                    );
                    let (table, contents) = (Reg { ty: POINTER, name }, info.contents.iter());
                    let contents = list(contents.map(|&bits| elem.scalar().constant(bits)));
                    let _ = writeln!(
                        tables,
                        "{} = private constant [{len} x {elem}] [{contents}]",
                        table.bare()
                    );
                    table
                }
                _ => buffer[0],
            });
        }
        Self {
            cube_count: [0, 1, 2].map(|axis| {
                entry.field(
                    body,
                    offset_of!(Context, cube_count) + axis * 8,
                    I64.scalar(),
                )
            }),
            faulted: entry.field(body, offset_of!(Context, faulted), POINTER),
            formats: entry.field(body, offset_of!(Context, formats), POINTER),
            print: entry.field(body, offset_of!(Context, print), POINTER),
            spare_start: entry.scratch_bytes,
            spare: entry.array(body, 0, 0),
            spare_bytes: 0,
            fault: [(); 10].map(|()| body.cell(I64.scalar())),
            fault_exit: body.label(),
            exit: body.label(),
            first_cube,
            end_cube,
            scalars,
            memories,
            buffers,
            context,
            entry,
            tables,
        }
    }

    /// Writes the bits of one of an assertion's values to the `FaultRecord`.
    pub(super) fn report_value(&self, body: &mut Text, nth: usize, bits: Reg) {
        let offset = int64((offset_of!(Context, fault.values) + nth * 8) as u64);
        let address = body.element(I8, self.context, offset);
        body.store(bits, address);
    }

    /// Sets aside bytes of `spare`, and gives their offset.
    pub(super) fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.spare_bytes;
        self.spare_bytes += bytes.next_multiple_of(64);
        offset
    }

    pub(super) const fn scratch_bytes(&self) -> u64 {
        self.spare_start + self.spare_bytes
    }

    /// The whole module, given a body whose last block has ended.
    pub(super) fn finish(self, mut body: Text) -> String {
        body.start(self.fault_exit);
        for (nth, cell) in self.fault.into_iter().enumerate() {
            let offset = int64((offset_of!(Context, fault) + nth * 8) as u64);
            let (value, address) = (body.get(cell), body.element(I8, self.context, offset));
            body.store(value, address);
        }
        body.line(format_args!("ret i1 true"));
        body.start(self.exit);
        body.line(format_args!("ret i1 false"));
        let Entry {
            text: entry,
            own,
            passed,
            parameters,
            ..
        } = self.entry;
        format!(
            "{tables}define internal i1 @kernel({parameters}) noinline nounwind #0 {{\nstart:\n{cells}{code}}}\n\n\
             define zeroext i1 @{ENTRY}({own}) nounwind #0 {{\nstart:\n{entry}  \
             %faulted = call i1 @kernel({passed})\n  ret i1 %faulted\n}}\n\n\
             {functions}{declarations}attributes #0 = {{ \"prefer-vector-width\"=\"512\" }}\n{METADATA}",
            tables = self.tables,
            parameters = list(parameters),
            cells = body.cells,
            code = body.body,
            own = list(own),
            entry = entry.body,
            passed = list(passed),
            functions = body.functions.into_values().collect::<String>(),
            declarations = body.declarations.into_iter().collect::<String>(),
        )
    }
}
