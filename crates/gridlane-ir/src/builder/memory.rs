//! Arguments, arrays and variables.

use alloc::format;
use alloc::sync::Arc;

use super::{Builder, Depth};
use crate::{AtomicOp, Expr, Format, FormatId, Inst, Memory, Op, Space, Ty, Value, Values};

/// A mutable scalar: a local array of one element, which `finish` turns into values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    memory: Memory,
    ty: Ty,
}

impl Variable {
    /// The type that it holds.
    pub const fn ty(self) -> Ty {
        self.ty
    }

    /// The array of one element that it is.
    pub const fn memory(self) -> Memory {
        self.memory
    }
}

impl Builder {
    /// Declares the launch's next scalar argument.
    pub fn scalar_arg(&mut self, ty: Ty) -> Value {
        self.kernel.scalars.push(ty);
        self.define_everywhere(Expr::Scalar(self.kernel.scalars.len() as u32 - 1), ty)
    }

    /// Declares the launch's next buffer argument, given the layout of the user's element type.
    pub fn buffer_arg(
        &mut self,
        name: &str,
        element_bytes: u32,
        align: u32,
        writable: bool,
    ) -> Memory {
        if element_bytes == 0 {
            self.refuse(format!(
                "the elements of `{name}` have no size; give their type a field"
            ));
        }
        let binding = self.kernel.buffers().count() as u32;
        self.kernel.new_memory(
            name,
            Space::Buffer {
                binding,
                element_bytes,
                align,
                writable,
            },
        )
    }

    /// Elements in a memory.
    pub fn len(&mut self, memory: Memory) -> Value {
        match self.kernel[memory].space {
            Space::Buffer { .. } => self.define_everywhere(Expr::BufferLen(memory), Ty::Usize),
            Space::Shared { len, .. } | Space::Local { len, .. } | Space::Table { len, .. } => {
                self.usize(len.into())
            }
            Space::Fragment(of) => self.usize(of.elements().into()),
        }
    }

    /// What kind of memory this is.
    pub fn space(&self, memory: Memory) -> Space {
        self.kernel[memory].space
    }

    /// The user's name for a buffer.
    pub fn buffer_name(&self, memory: Memory) -> Option<Arc<str>> {
        let info = &self.kernel[memory];
        matches!(info.space, Space::Buffer { .. }).then(|| info.name.clone())
    }

    fn array_len(&mut self, len: u64) -> u32 {
        u32::try_from(len).unwrap_or_else(|_| {
            self.too_large(
                "elements in one array",
                u32::MAX.into(),
                "keep large data in a buffer",
            );
            0
        })
    }

    /// Declares an array that the units of a cube share, visible everywhere.
    pub fn shared(&mut self, name: &str, ty: Ty, len: u64) -> Memory {
        let len = self.array_len(len);
        self.kernel.new_memory(name, Space::Shared { ty, len })
    }

    /// Declares a read-only array with these elements' bits, visible everywhere.
    pub fn table(&mut self, name: &str, ty: Ty, contents: &[u64]) -> Memory {
        let len = self.array_len(contents.len() as u64);
        let memory = self.kernel.new_memory(name, Space::Table { ty, len });
        let masked = contents.iter().map(|bits| bits & ty.mask());
        self.kernel.memories[memory.index()].contents = masked.collect();
        memory
    }

    /// Declares an array for each unit, in the innermost region. If every index into it turns
    /// out to be a constant, `finish` turns it into values.
    pub fn local(&mut self, name: &str, ty: Ty, len: u64) -> Memory {
        self.local_at(self.depth(), name, ty, len)
    }

    /// As [`local`](Self::local), but in an enclosing region, just before what is open in it.
    pub fn local_at(&mut self, depth: Depth, name: &str, ty: Ty, len: u64) -> Memory {
        let len = self.array_len(len);
        let memory = self.kernel.new_memory(name, Space::Local { ty, len });
        let inst = Inst {
            op: Op::Declare(memory),
            results: Values::new(),
            loc: self.loc,
        };
        self.push_at(depth.0, inst);
        memory
    }

    /// Declares a variable in the innermost region. It is arbitrary until set.
    pub fn variable(&mut self, ty: Ty) -> Variable {
        self.variable_at(self.depth(), ty)
    }

    /// As [`variable`](Self::variable), but in an enclosing region, just before what is open in it.
    pub fn variable_at(&mut self, depth: Depth, ty: Ty) -> Variable {
        Variable {
            memory: self.local_at(depth, "", ty, 1),
            ty,
        }
    }

    /// Declares a variable that starts as `value`.
    pub fn variable_from(&mut self, value: Value) -> Variable {
        let variable = self.variable(self.ty(value));
        self.set(variable, value);
        variable
    }

    /// Reads a variable.
    pub fn get(&mut self, variable: Variable) -> Value {
        let first = self.usize(0);
        self.load(variable.memory, first, variable.ty)
    }

    /// Writes a variable.
    pub fn set(&mut self, variable: Variable, value: Value) {
        let first = self.usize(0);
        self.store(variable.memory, first, value);
    }

    /// Reads the `ty` at byte `index * ty.bytes()`. Makes no check.
    pub fn load(&mut self, memory: Memory, index: Value, ty: Ty) -> Value {
        self.define(Op::Load { memory, index }, ty)
    }

    /// Writes `value` at byte `index` times its size. Makes no check.
    pub fn store(&mut self, memory: Memory, index: Value, value: Value) {
        self.effect(Op::Store {
            memory,
            index,
            value,
        });
    }

    /// Accesses the `ty` at `index` atomically, and gives what was there; a store gives its own
    /// operand. Makes no check.
    pub fn atomic(&mut self, memory: Memory, index: Value, ty: Ty, op: AtomicOp) -> Value {
        if let AtomicOp::Store(value) = op {
            self.effect(Op::Atomic { memory, index, op });
            return value;
        }
        self.define(Op::Atomic { memory, index, op }, ty)
    }

    /// Writes what `format` makes of the bits of `args` to standard output.
    pub fn print(&mut self, format: Format, args: &[Value]) {
        self.kernel.formats.push(format);
        let format = FormatId(self.kernel.formats.len() as u32 - 1);
        self.effect(Op::Print {
            format,
            args: args.into(),
        });
    }
}
