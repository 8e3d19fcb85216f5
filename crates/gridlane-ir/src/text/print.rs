//! The listing of a kernel. Values and labels are numbered in order of appearance, so that two
//! kernels with the same code have the same listing.

use alloc::format;
use alloc::string::String;
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::{self, Write};

use crate::maps::{FxHashMap, FxHashSet};

use super::matrix::spelling;
use super::names::word;
use crate::{
    AtomicOp, Exit, Expr, Inst, Kernel, Label, Memory, Op, PlaneOp, Region, Space, Ty, Value,
    with_stack_for,
};

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            kernel: self,
            text: String::new(),
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            memories: FxHashMap::default(),
        };
        with_stack_for(self.body.depth(), || printer.kernel())?;
        f.write_str(&printer.text)
    }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    text: String,
    values: FxHashMap<Value, usize>,
    labels: FxHashMap<Label, usize>,
    memories: FxHashMap<Memory, usize>,
}

fn number<K: core::hash::Hash + Eq>(numbers: &mut FxHashMap<K, usize>, key: K) -> usize {
    let next = numbers.len();
    *numbers.entry(key).or_insert(next)
}

impl Printer<'_> {
    fn kernel(&mut self) -> fmt::Result {
        let kernel = self.kernel;
        let [x, y, z] = kernel.options.cube_dim;
        let checked = if kernel.options.checked {
            "checked"
        } else {
            "unchecked"
        };
        let fuse = if kernel.options.fuse {
            "fused"
        } else {
            "unfused"
        };
        writeln!(
            self.text,
            "kernel {:?}, cube {x}x{y}x{z}, {checked}, {fuse}",
            kernel.name
        )?;
        for (number, ty) in kernel.scalars().iter().enumerate() {
            writeln!(self.text, "  scalar {number}: {ty}")?;
        }
        let declared = kernel.body.walk().flat_map(|inst| match inst.op {
            Op::Declare(memory) => vec![memory],
            _ => spelling(&inst.op).map_or(Vec::new(), |(_, memories)| memories),
        });
        let declared: FxHashSet<Memory> = declared.collect();
        for (memory, info) in kernel.memories() {
            let is_used = info.access.is_used() || declared.contains(&memory);
            let kind = match info.space {
                Space::Buffer {
                    binding,
                    element_bytes,
                    align,
                    writable,
                } => {
                    let how = if writable { "mut " } else { "" };
                    format!("{how}buffer {binding}, size {element_bytes}, align {align}")
                }
                Space::Shared { ty, len } if is_used => {
                    format!("shared [{ty}; {len}]")
                }
                Space::Local { ty, len } if is_used => format!("local [{ty}; {len}]"),
                Space::Table { ty, .. } if is_used => {
                    format!("table of {ty} {:x?}", info.contents)
                }
                Space::Fragment(of) if is_used => {
                    format!(
                        "fragment {} [{}; {}, {}]",
                        word(of.role),
                        of.ty,
                        of.rows,
                        of.columns
                    )
                }
                _ => continue,
            };
            let name = self.memory(memory);
            writeln!(self.text, "  {name} {:?}: {kind}", info.name)?;
        }
        self.text.push_str("{\n");
        self.region(&kernel.body, 0)?;
        self.text.write_char('\n')
    }

    fn memory(&mut self, memory: Memory) -> String {
        format!("m{}", number(&mut self.memories, memory))
    }

    fn label(&mut self, label: Label) -> String {
        format!("@{}", number(&mut self.labels, label))
    }

    fn value(&mut self, value: Value) -> String {
        let ty = self.kernel.ty(value);
        match self.kernel.as_const(value) {
            None => format!("%{}", number(&mut self.values, value)),
            Some(bits) if ty == Ty::Bool => (bits != 0).to_string(),
            Some(bits) if ty == Ty::Usize => bits.to_string(),
            Some(bits) if ty.is_signed() => format!("{}{ty}", ty.sign_extend(bits)),
            Some(bits) if !ty.is_float() => format!("{bits}{ty}"),
            Some(bits) => match ty.decode_float(bits) {
                nan if nan.is_nan() => format!("nan({bits:#x}){ty}"),
                double if ty == Ty::F64 => format!("{double:?}{ty}"),
                single => format!("{:?}{ty}", single as f32),
            },
        }
    }

    fn list(&mut self, values: &[Value]) -> String {
        values
            .iter()
            .map(|&value| self.value(value))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn typed(&mut self, values: &[Value]) -> String {
        let typed = |&value: &Value| format!("{}: {}", self.value(value), self.kernel.ty(value));
        values.iter().map(typed).collect::<Vec<_>>().join(", ")
    }

    fn indent(&mut self, depth: usize) {
        self.text.extend(core::iter::repeat_n("  ", depth));
    }

    /// Prints the lines of a region and its closing brace.
    fn region(&mut self, region: &Region, depth: usize) -> fmt::Result {
        for inst in &region.insts {
            self.indent(depth + 1);
            self.inst(inst, depth + 1)?;
            self.text.push('\n');
        }
        let exit = match &region.exit {
            Exit::Yield(values) if values.is_empty() => None,
            Exit::Yield(values) => Some(format!("yield {}", self.list(values))),
            Exit::Break(to, values) => {
                Some(format!("break {} {}", self.label(*to), self.list(values)))
            }
            Exit::Unreachable => Some("unreachable".into()),
        };
        if let Some(exit) = exit {
            self.indent(depth + 1);
            writeln!(self.text, "{}", exit.trim_end())?;
        }
        self.indent(depth);
        self.text.write_char('}')
    }

    fn inst(&mut self, inst: &Inst, depth: usize) -> fmt::Result {
        if !inst.results.is_empty() {
            let results = self.typed(&inst.results);
            write!(self.text, "{results} = ")?;
        }
        let head = self.head(&inst.op);
        self.text.push_str(head.trim_end());
        for (nth, region) in inst.op.regions().enumerate() {
            if nth == 0 || *region != Region::default() {
                self.text
                    .push_str(if nth == 0 { " {\n" } else { " else {\n" });
                self.region(region, depth)?;
            }
        }
        Ok(())
    }

    fn head(&mut self, op: &Op) -> String {
        let mut operands = op.operands();
        let place = op.access().map_or_else(String::new, |(memory, index, _)| {
            operands.remove(0);
            let comma = if operands.is_empty() { "" } else { "," };
            format!(" {}[{}]{comma}", self.memory(memory), self.value(index))
        });
        let name = match op {
            Op::Pure(Expr::Builtin(builtin)) => word(builtin),
            Op::Pure(Expr::Scalar(number)) => format!("scalar {number}"),
            Op::Pure(Expr::BufferLen(memory)) => format!("len {}", self.memory(*memory)),
            Op::Pure(Expr::Unary(op, _)) => word(op),
            Op::Pure(Expr::Binary(op, ..)) => word(op),
            Op::Pure(Expr::Compare(op, ..)) => word(op),
            Op::Pure(Expr::Math(function, _)) => word(function),
            Op::Pure(Expr::Math2(function, ..)) => word(function),
            Op::Pure(Expr::Select(..)) => "select".into(),
            Op::Pure(Expr::Fma(..)) => "fma".into(),
            Op::Pure(Expr::Dot(..)) => "dot".into(),
            Op::Pure(Expr::Cast(_)) => "cast".into(),
            Op::Pure(Expr::Bitcast(_)) => "bitcast".into(),
            Op::Declare(memory) => format!("declare {}", self.memory(*memory)),
            Op::Load { .. } => "load".into(),
            Op::CubeLoad { atomic: false, .. } => "cube.load".into(),
            Op::CubeLoad { atomic: true, .. } => "cube.atomic.load".into(),
            Op::Store { .. } => "store".into(),
            Op::Atomic { op, .. } => match op {
                AtomicOp::Load => "atomic.load".into(),
                AtomicOp::Store(_) => "atomic.store".into(),
                AtomicOp::Swap(_) => "atomic.swap".into(),
                AtomicOp::Update(op, _) => format!("atomic.{}", word(op)),
                AtomicOp::CompareExchange { .. } => "atomic.compare_exchange".into(),
            },
            Op::CheckIndex { site, .. } => format!("check#{}", site.0),
            Op::Require { site, .. } => format!("require#{} {:?}", site.0, self.kernel[*site].kind),
            Op::Barrier => "barrier".into(),
            Op::Plane(PlaneOp::Reduce(how, _)) => format!("plane.{}", word(how)),
            Op::Plane(PlaneOp::InclusiveScan(how, _)) => format!("plane.inclusive_{}", word(how)),
            Op::Plane(PlaneOp::ExclusiveScan(how, _)) => format!("plane.exclusive_{}", word(how)),
            Op::Plane(PlaneOp::Ballot(_)) => "plane.ballot".into(),
            Op::Plane(PlaneOp::Shuffle { .. }) => "plane.shuffle".into(),
            Op::Print { format, .. } => format!("print#{}", format.0),
            Op::Fragment(_) | Op::Copy(_) => {
                let (name, memories) = spelling(op).unwrap_or_default();
                memories
                    .into_iter()
                    .fold(name, |text, memory| text + " " + &self.memory(memory))
            }
            Op::If { .. } => "if".into(),
            Op::Scope { label, .. } => format!("scope {}", self.label(*label)),
            Op::Loop { label, params, .. } if params.is_empty() => {
                format!("loop {}", self.label(*label))
            }
            Op::Loop { label, params, .. } => {
                format!("loop {} {} from", self.label(*label), self.typed(params))
            }
        };
        format!("{name}{place} {}", self.list(&operands))
    }
}
