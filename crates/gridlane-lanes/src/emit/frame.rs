//! The kernel's function: its arguments, its scratch memory, its ways out, and the entry point
//! that calls it. Each memory is an argument of its own, so that it can be declared to overlap none.

use std::mem::{offset_of, size_of};

use gridlane_ir::{Space, Ty};

use crate::abi::{Context, ENTRY, Slice};
use crate::plan::{Facts, Place};
use crate::vector::Elem::{I8, I64};
use crate::vector::{
    Cell, Code, Convert, Elem, End, FALSE, Function, Label, Name, Odds, Op, Reg, TRUE, Table, Type,
    int64,
};

const POINTER: Type = Elem::Ptr.scalar();
/// Bytes before and after a shared array, so that a whole plane can be read and written back
/// even if only one of its lanes is in range.
pub(super) const MARGIN: u64 = 512;
/// Elements after other arrays, so that the last can be read as part of a word.
const PADDING: u32 = 3;
/// What the scratch memory, and each thing in it, starts on a multiple of.
const SCRATCH_ALIGN: u32 = 64;

pub(super) struct Frame {
    pub(super) first_cube: Reg,
    pub(super) end_cube: Reg,
    pub(super) cube_count: [Reg; 3],
    pub(super) scalars: Vec<Reg>,
    /// Where each memory's accesses go.
    pub(super) memories: Vec<Reg>,
    /// The address and bytes of each memory that is a buffer.
    pub(super) buffers: Vec<[Reg; 2]>,
    pub(super) unproved: Reg,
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
    tables: Vec<Table>,
}

/// The entry point while it is written, and the arguments that it passes.
struct Entry {
    code: Code,
    own: [Reg; 3],
    scratch: Reg,
    scratch_bytes: u64,
    passed: Vec<Reg>,
}

impl Entry {
    fn read(&mut self, base: Reg, offset: usize, ty: Type) -> Reg {
        let address = self.code.element(I8, base, int64(offset as u64));
        self.code.load(ty, address)
    }

    fn pass(&mut self, body: &mut Code, value: Reg, is_exclusive: bool) -> Reg {
        self.passed.push(value);
        body.param(value.ty, is_exclusive, 1)
    }

    fn field(&mut self, body: &mut Code, offset: usize, ty: Type) -> Reg {
        let value = self.read(self.own[0], offset, ty);
        self.pass(body, value, false)
    }

    fn array(&mut self, body: &mut Code, bytes: u64, margin: u64) -> Reg {
        let address = self
            .code
            .element(I8, self.scratch, int64(self.scratch_bytes + margin));
        self.scratch_bytes += (bytes + 2 * margin).next_multiple_of(SCRATCH_ALIGN.into());
        self.passed.push(address);
        body.param(POINTER, true, SCRATCH_ALIGN)
    }
}

impl Frame {
    /// `tables` are those that the module has so far.
    pub(super) fn new(
        body: &mut Code,
        facts: &Facts<'_>,
        places: &[Place],
        mut tables: Vec<Table>,
    ) -> Self {
        let mut code = Code::new(body.has_room);
        let own = [POINTER, I64.scalar(), I64.scalar()].map(|ty| code.param(ty, false, 1));
        let mut entry = Entry {
            code,
            own,
            scratch: own[0],
            scratch_bytes: 0,
            passed: Vec::new(),
        };
        entry.scratch = entry.read(own[0], offset_of!(Context, scratch), POINTER);
        let [context, first_cube, end_cube] = own.map(|value| entry.pass(body, value, false));
        let all_scalars = entry.read(own[0], offset_of!(Context, scalars), POINTER);
        let all_buffers = entry.read(own[0], offset_of!(Context, buffers), POINTER);
        let scalar = |(nth, &ty): (usize, &Ty)| {
            let bits = entry.read(all_scalars, nth * 8, I64.scalar());
            let narrow = entry.code.resize(bits, Elem::int(ty.bits()), false);
            let value = entry.code.convert(Convert::Bitcast, narrow, Elem::of(ty));
            entry.pass(body, value, false)
        };
        let scalars = facts
            .kernel
            .scalars()
            .iter()
            .enumerate()
            .map(scalar)
            .collect();
        let (mut memories, mut buffers) = (Vec::new(), Vec::new());
        for ((_, info), place) in facts.kernel.memories().zip(places) {
            let mut buffer = [int64(0); 2];
            if let Space::Buffer { binding, .. } = info.space {
                let at = binding as usize * size_of::<Slice>();
                let address = entry.read(all_buffers, at + offset_of!(Slice, ptr), POINTER);
                let bytes = entry.read(all_buffers, at + offset_of!(Slice, bytes), I64.scalar());
                // Other threads change an atomic buffer while this one looks.
                let is_exclusive = !info.access.atomic;
                buffer = [
                    entry.pass(body, address, is_exclusive),
                    entry.pass(body, bytes, false),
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
                        bytes(ty, len) * u64::from(facts.layout.width * planes)
                            + bytes(ty, PADDING),
                        0,
                    )
                }
                (Place::Table, Space::Table { ty, .. }) => {
                    let name = Name::Table(tables.len() as u32);
                    tables.push(Table {
                        elem: Elem::of(ty).in_memory(),
                        contents: [&info.contents[..], &[0; PADDING as usize]].concat(),
                    });
                    Reg { ty: POINTER, name }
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
            unproved: entry.field(body, offset_of!(Context, unproved), Elem::I32.scalar()),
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
    pub(super) fn report_value(&self, body: &mut Code, nth: usize, bits: Reg) {
        let offset = int64((offset_of!(Context, fault.values) + nth * 8) as u64);
        let address = body.element(I8, self.context, offset);
        body.store(bits, address);
    }

    /// Sets aside bytes of `spare`, and gives their offset.
    pub(super) fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.spare_bytes;
        self.spare_bytes += bytes.next_multiple_of(SCRATCH_ALIGN.into());
        offset
    }

    pub(super) const fn scratch_bytes(&self) -> u64 {
        self.spare_start + self.spare_bytes
    }

    /// The tables and the functions of the module, given a body whose last block has ended. The last
    /// function has the signature of an entry point, and this name.
    pub(super) fn finish(self, mut body: Code, name: &str) -> (Vec<Table>, Vec<Function>) {
        body.start(self.fault_exit);
        for (nth, cell) in self.fault.into_iter().enumerate() {
            let offset = int64((offset_of!(Context, fault) + nth * 8) as u64);
            let (value, address) = (body.get(cell), body.element(I8, self.context, offset));
            body.store(value, address);
        }
        body.end(End::Return(TRUE));
        body.start(self.exit);
        body.end(End::Return(FALSE));
        let (mut functions, mut entry) = (std::mem::take(&mut body.callees), self.entry.code);
        let call = Op::Call(functions.len() as u32, self.entry.passed.into());
        let faulted = entry.define(TRUE.ty, call);
        entry.end(End::Return(faulted));
        functions.push(body.finish(format!("{name}.body"), TRUE.ty, false));
        functions.push(entry.finish(name.into(), TRUE.ty, false));
        (self.tables, functions)
    }
}

/// The entry point of a kernel with two versions, given the numbers of theirs.
pub(super) fn choose_version([general, interior]: [u32; 2], has_room: fn(u64) -> bool) -> Function {
    let mut code = Code::new(has_room);
    let own = [POINTER, I64.scalar(), I64.scalar()].map(|ty| code.param(ty, false, 1));
    let flag = code.past(own[0], offset_of!(Context, is_interior) as i64);
    let flag = code.load(I8.scalar(), flag);
    let (is_interior, starts) = (
        code.resize(flag, Elem::Bool, false),
        [code.label(), code.label()],
    );
    code.branch(is_interior, starts[0], starts[1], Odds::Even);
    for (start, version) in starts.into_iter().zip([interior, general]) {
        code.start(start);
        let faulted = code.define(TRUE.ty, Op::Call(version, own.into()));
        code.end(End::Return(faulted));
    }
    code.finish(ENTRY.into(), TRUE.ty, false)
}
