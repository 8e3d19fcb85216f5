//! Prints the lanes' vector IR as LLVM text.
//!
//! No instruction carries a flag that could make poison, since inactive lanes hold arbitrary numbers.
//! Cells become stack variables, which LLVM turns into phi nodes.

mod dot;
mod inst;
mod masks;
mod text;
mod workarounds;

use gridlane_lanes::vector::{CellKind, Elem, End, Function, Module, Name, Odds, Reg};
use gridlane_runtime::{Error, Result};
use rustc_hash::FxHashMap;

use text::{Bare, Ll, Text, list};

/// What the text depends on, besides the code.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Dialect {
    /// LLVM's major version.
    version: u32,
    vector_bits: u32,
    mask_registers: bool,
    /// Whether masks are best held as 32-bit lanes.
    wide_masks: bool,
}

impl Dialect {
    pub(crate) const fn new(version: u32, vector_bits: u32, is_x86: bool) -> Self {
        let mask_registers = vector_bits == 512;
        Self {
            version,
            vector_bits,
            mask_registers,
            wide_masks: is_x86 && !mask_registers,
        }
    }
}

struct Printer<'a> {
    module: &'a Module,
    dialect: Dialect,
    text: Text,
    /// What stands for each temporary of the function that is being printed.
    temps: Vec<Option<Reg>>,
    /// The kind and the address of each of its cells.
    cells: Vec<(CellKind, Reg)>,
    /// The wide form of each mask that was made from one.
    widened: FxHashMap<Name, Reg>,
    hidden_ones: Option<Reg>,
}

pub(crate) fn print(module: &Module, dialect: Dialect) -> Result<String> {
    let mut printer = Printer {
        module,
        dialect,
        text: Text::default(),
        temps: Vec::new(),
        cells: Vec::new(),
        widened: FxHashMap::default(),
        hidden_ones: None,
    };
    printer.text.line(format_args!("; {:?}", module.layout));
    if let Some((layout, merged)) = module.interior {
        (printer.text).line(format_args!(
            "; interior, {merged} cubes as one: {layout:?}"
        ));
    }
    for (number, table) in module.tables.iter().enumerate() {
        let (len, elem) = (table.contents.len(), table.elem);
        let contents = list((table.contents.iter()).map(|&bits| Ll(elem.scalar().constant(bits))));
        printer.text.line(format_args!(
            "@table{number} = private constant [{len} x {}] [{contents}]",
            Ll(elem)
        ));
    }
    for (number, function) in module.functions.iter().enumerate() {
        printer.function(function, number + 1 == module.functions.len());
    }
    let mut text = printer.text;
    if let Some(bytes) = text.lacked {
        return Err(Error::out_of_host_memory(bytes));
    }
    text.written.extend(text.declarations);
    // Windows has no red zone, and its stacks grow only a page at a time.
    text.written += "attributes #0 = { noredzone \"prefer-vector-width\"=\"512\" \"probe-stack\"=\"inline-asm\" }\n";
    // What `Odds::Likely` refers to.
    text.written += "!0 = !{!\"branch_weights\", i32 1000, i32 1}\n";
    Ok(text.written)
}

impl Printer<'_> {
    fn operand(&self, reg: Reg) -> Reg {
        match reg.name {
            Name::Temp(number) => self.temps[number as usize].expect("a definition comes first"),
            _ => reg,
        }
    }

    fn bind(&mut self, reg: Reg, printed: Reg) {
        if let Name::Temp(number) = reg.name {
            self.temps[number as usize] = Some(printed);
        }
    }

    fn function(&mut self, function: &Function, is_entry: bool) {
        self.temps = vec![None; function.names as usize];
        self.header(function, is_entry);
        self.cells = (function.cells.iter())
            .map(|&kind| (kind, self.cell(kind)))
            .collect();
        let mut insts = function.blocks.iter().flat_map(|block| &block.insts);
        let needs_ones = insts.any(|inst| self.dialect.needs_disguise(&inst.op));
        self.hidden_ones = needs_ones.then(|| self.hide_ones());
        for (place, block) in function.blocks.iter().enumerate() {
            if place > 0 {
                self.text.line(format_args!("b{}:", block.label.0));
            }
            block.insts.iter().for_each(|inst| self.inst(inst));
            self.end(block.end);
        }
        self.text.line(format_args!("}}\n"));
    }

    fn header(&mut self, function: &Function, is_entry: bool) {
        let params = list(function.params.iter().map(|param| {
            let printed = self.text.fresh(param.reg.ty);
            self.bind(param.reg, printed);
            let exclusive = if param.is_exclusive { " noalias" } else { "" };
            let align = match param.align {
                1 => String::new(),
                bytes => format!(" align {bytes}"),
            };
            format!("{}{exclusive}{align} {}", Ll(printed.ty), Bare(printed))
        }));
        let (linkage, attributes) = match function.is_pure {
            _ if is_entry => ("zeroext", ""),
            true => ("internal", " noinline readnone willreturn"),
            false => ("internal", " noinline"),
        };
        self.text.line(format_args!(
            "define {linkage} {} @{}({params}){attributes} nounwind #0 {{\nstart:",
            Ll(function.result),
            function.name
        ));
    }

    fn cell(&mut self, kind: CellKind) -> Reg {
        let held = match kind {
            CellKind::Value(ty) => Ll(ty).to_string(),
            CellKind::Mask(lanes) => Ll(self.kept_mask(lanes)).to_string(),
            CellKind::Array(elem, len) => format!("[{len} x {}]", Ll(elem)),
        };
        (self.text).define(Elem::Ptr.scalar(), format_args!("alloca {held}"))
    }

    fn end(&mut self, end: End) {
        match end {
            End::Jump(to) => self.text.effect(format_args!("br label %b{}", to.0)),
            End::Branch(cond, [then, otherwise], odds) => {
                let weights = if odds == Odds::Likely {
                    ", !prof !0"
                } else {
                    ""
                };
                let (cond, then, otherwise) = (Ll(self.operand(cond)), then.0, otherwise.0);
                self.text.effect(format_args!(
                    "br {cond}, label %b{then}, label %b{otherwise}{weights}"
                ));
            }
            End::Return(value) => {
                let value = Ll(self.operand(value));
                self.text.effect(format_args!("ret {value}"));
            }
            End::Unreachable => self.text.effect(format_args!("unreachable")),
        }
    }
}
