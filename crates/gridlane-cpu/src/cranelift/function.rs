//! One function: its signature, its blocks and its cells.

use cranelift_codegen::ir::{
    self as clif, AbiParam, ExtFuncData, ExternalName, GlobalValueData, InstBuilder, Signature,
    StackSlot, TrapCode, UserExternalName, UserFuncName, Value, types,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use gridlane_lanes::vector::{Cell, CellKind, Elem, End, Function, Module, Name, Odds, Reg, Type};
use smallvec::SmallVec;

use super::pack::{Pack, kept, part_count, part_type};
use super::{Dialect, FUNCTIONS, TABLES};

pub(super) struct Printer<'a> {
    pub(super) module: &'a Module,
    pub(super) dialect: Dialect,
    pub(super) out: FunctionBuilder<'a>,
    /// The parts of all packs.
    pub(super) parts: Vec<Value>,
    /// The stack memory of each size.
    pub(super) slots: Vec<(u32, StackSlot)>,
    temps: Vec<Option<Pack>>,
    cells: Vec<Held>,
}

enum Held {
    Variables(SmallVec<[Variable; 4]>),
    Array(StackSlot),
}

fn abi_params(ty: Type) -> impl Iterator<Item = AbiParam> {
    let (ty, part) = (kept(ty), part_type(kept(ty)));
    // Rust takes a `bool` for a whole register.
    let param = match part {
        types::I8 | types::I16 => AbiParam::new(part).uext(),
        _ => AbiParam::new(part),
    };
    std::iter::repeat_n(param, part_count(ty))
}

fn signature(params: impl Iterator<Item = Type>, result: Option<Type>) -> Signature {
    Signature {
        params: params.flat_map(abi_params).collect(),
        returns: result.into_iter().flat_map(abi_params).collect(),
        call_conv: CallConv::SystemV,
    }
}

fn signature_of(function: &Function) -> Signature {
    signature(
        function.params.iter().map(|it| it.reg.ty),
        Some(function.result),
    )
}

/// For each label, how many edges lead to it from the blocks that control reaches by the edges that `follows` allows.
fn edges_in(function: &Function, follows: impl Fn(&End, usize) -> bool) -> Vec<u32> {
    let mut ends = vec![None; function.names as usize];
    (function.blocks.iter()).for_each(|block| ends[block.label.0 as usize] = Some(&block.end));
    let (mut edges, mut pending) = (vec![0; ends.len()], vec![&function.blocks[0].end]);
    while let Some(end) = pending.pop() {
        for (_, to) in (0..).zip(end.targets()).filter(|it| follows(end, it.0)) {
            edges[to.0 as usize] += 1;
            pending.extend(ends[to.0 as usize].filter(|_| edges[to.0 as usize] == 1));
        }
    }
    edges
}

pub(super) fn print(
    module: &Module,
    function: &Function,
    dialect: Dialect,
    config: TargetFrontendConfig,
) -> clif::Function {
    let mut printed =
        clif::Function::with_name_signature(UserFuncName::default(), signature_of(function));
    let mut context = FunctionBuilderContext::new();
    let mut printer = Printer {
        module,
        dialect,
        out: FunctionBuilder::new(&mut printed, &mut context),
        parts: Vec::new(),
        slots: Vec::new(),
        temps: vec![None; function.names as usize],
        cells: Vec::new(),
    };
    printer.body(function);
    printer.out.finalize(config);
    printed
}

impl Printer<'_> {
    fn body(&mut self, function: &Function) {
        let mut unseen = edges_in(function, |_, _| true);
        let usual = edges_in(function, |end, nth| {
            nth == 0 || !matches!(end, End::Branch(_, _, Odds::Likely))
        });
        let mut blocks = vec![None; function.names as usize];
        for (place, block) in function.blocks.iter().enumerate() {
            let label = block.label.0 as usize;
            blocks[label] = (place == 0 || unseen[label] > 0).then(|| self.out.create_block());
        }
        self.cells = function.cells.iter().map(|&it| self.cell(it)).collect();
        for (place, block) in function.blocks.iter().enumerate() {
            let Some(printed) = blocks[block.label.0 as usize] else {
                continue;
            };
            self.out.switch_to_block(printed);
            let is_cold = place > 0 && usual[block.label.0 as usize] == 0;
            if is_cold {
                self.out.set_cold_block(printed);
            } else if place == 0 {
                self.enter(function, printed);
            }
            block.insts.iter().for_each(|inst| self.inst(inst));
            let targets = block.end.targets().iter().map(|it| it.0 as usize);
            let next: SmallVec<[_; 2]> = targets.clone().filter_map(|it| blocks[it]).collect();
            self.end(block.end, &next);
            // Sealing each block as early as can be spares it parameters that would only be taken out again.
            for (label, next) in targets.zip(next) {
                unseen[label] -= 1;
                if unseen[label] == 0 {
                    self.out.seal_block(next);
                }
            }
        }
    }

    fn enter(&mut self, function: &Function, entry: clif::Block) {
        self.out.append_block_params_for_function_params(entry);
        self.out.seal_block(entry);
        let mut values = self.out.block_params(entry).to_vec().into_iter();
        for param in &function.params {
            let ty = kept(param.reg.ty);
            let pack = self.pack(ty, |_, _| {
                values.next().expect("the signature has each part")
            });
            self.bind(param.reg, pack);
        }
    }

    fn end(&mut self, end: End, next: &[clif::Block]) {
        match end {
            End::Jump(_) => self.out.ins().jump(next[0], &[]),
            End::Branch(cond, ..) => {
                let cond = self.scalar(cond);
                self.out.ins().brif(cond, next[0], &[], next[1], &[])
            }
            End::Return(value) => {
                let values = self.flatten(&[value]);
                self.out.ins().return_(&values)
            }
            End::Unreachable => self.out.ins().trap(TrapCode::unwrap_user(1)),
        };
    }

    pub(super) fn bind(&mut self, reg: Reg, pack: Pack) {
        if let Name::Temp(number) = reg.name {
            self.temps[number as usize] = Some(pack);
        }
    }

    pub(super) fn operand(&mut self, reg: Reg) -> Pack {
        let ty = kept(reg.ty);
        // A true lane of a mask has all its bits set.
        let is_mask = reg.ty.elem == Elem::Bool && ty.lanes > 0;
        let held = |bits: u64| if is_mask { bits.wrapping_neg() } else { bits };
        match reg.name {
            Name::Temp(number) => self.temps[number as usize].expect("a definition comes first"),
            Name::Const(bits) => self.constant(ty, held(bits)),
            Name::Ramp(_) | Name::FirstLanes(_) => {
                self.constants(ty, |lane| held(reg.lane_bits(lane).unwrap_or(0)))
            }
            Name::Table(number) => {
                let name = self.external(TABLES, number);
                let symbol = self.out.create_global_value(GlobalValueData::Symbol {
                    name,
                    offset: 0.into(),
                    colocated: true,
                    tls: false,
                });
                self.pack(ty, |this, _| {
                    this.out.ins().symbol_value(types::I64, symbol)
                })
            }
        }
    }

    pub(super) fn scalar(&mut self, reg: Reg) -> Value {
        let pack = self.operand(reg);
        self.part(pack, 0)
    }

    /// The parts of some operands, as calls and cells take them.
    fn flatten(&mut self, regs: &[Reg]) -> SmallVec<[Value; 8]> {
        let mut values = SmallVec::new();
        for &reg in regs {
            let pack = self.operand(reg);
            let pack = self.fit_mask(pack, kept(reg.ty).elem);
            values.extend((0..part_count(pack.ty)).map(|nth| self.part(pack, nth)));
        }
        values
    }

    fn external(&mut self, namespace: u32, index: u32) -> ExternalName {
        let name = UserExternalName::new(namespace, index);
        ExternalName::User(self.out.func.declare_imported_user_function(name))
    }

    fn cell(&mut self, kind: CellKind) -> Held {
        if let CellKind::Array(elem, len) = kind {
            return Held::Array(self.new_slot(elem.bytes() * len));
        }
        let ty = kept(kind.ty());
        let variables = (0..part_count(ty)).map(|_| self.out.declare_var(part_type(ty)));
        Held::Variables(variables.collect())
    }

    pub(super) fn get(&mut self, cell: Cell) -> Pack {
        self.pack(kept(cell.ty), |this, nth| {
            match this.cells[cell.number as usize] {
                Held::Variables(ref variables) => this.out.use_var(variables[nth]),
                Held::Array(slot) => this.out.ins().stack_addr(types::I64, slot, 0),
            }
        })
    }

    pub(super) fn set(&mut self, cell: Cell, value: Reg) {
        let values = self.flatten(&[value]);
        if let Held::Variables(variables) = &self.cells[cell.number as usize] {
            (variables.iter().zip(values)).for_each(|(&it, value)| self.out.def_var(it, value));
        }
    }

    pub(super) fn call(&mut self, number: u32, args: &[Reg]) -> Pack {
        let callee = &self.module.functions[number as usize];
        let data = ExtFuncData {
            name: self.external(FUNCTIONS, number),
            signature: self.out.import_signature(signature_of(callee)),
            colocated: true,
            patchable: false,
        };
        let (function, args) = (self.out.import_function(data), self.flatten(args));
        let call = self.out.ins().call(function, &args);
        self.pack(kept(callee.result), |this, nth| {
            this.out.inst_results(call)[nth]
        })
    }

    pub(super) fn call_host(&mut self, function: Reg, args: &[Reg]) {
        let signature = (self.out).import_signature(signature(args.iter().map(|it| it.ty), None));
        let (function, args) = (self.scalar(function), self.flatten(args));
        self.out.ins().call_indirect(signature, function, &args);
    }
}
