//! Writes one function of LLVM 15 text, which later versions also read.
//!
//! No instruction carries a flag that could make poison: inactive lanes hold arbitrary numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Write};

use gridlane_ir::Ty;
use gridlane_runtime::process::room;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Elem {
    Int(u32),
    Half,
    Float,
    Double,
    Ptr,
}

pub(crate) const I1: Elem = Elem::Int(1);
pub(crate) const I8: Elem = Elem::Int(8);
pub(crate) const I32: Elem = Elem::Int(32);
pub(crate) const I64: Elem = Elem::Int(64);

impl Elem {
    /// The 16-bit floats are held as their bits.
    pub(crate) const fn of(ty: Ty) -> Self {
        match ty {
            Ty::F32 => Self::Float,
            Ty::F64 => Self::Double,
            _ => Self::Int(ty.bits()),
        }
    }

    /// A `bool` takes a byte.
    pub(crate) const fn in_memory(self) -> Self {
        if matches!(self, I1) { I8 } else { self }
    }

    pub(crate) const fn bits(self) -> u32 {
        match self {
            Self::Int(bits) => bits,
            Self::Half => 16,
            Self::Float => 32,
            Self::Double | Self::Ptr => 64,
        }
    }

    pub(crate) const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// As the masked intrinsics take it.
    pub(crate) const fn alignment(self) -> Reg {
        I32.scalar().constant(self.bytes() as u64)
    }

    pub(crate) const fn scalar(self) -> Type {
        self.times(0)
    }

    pub(crate) const fn times(self, lanes: u32) -> Type {
        Type { elem: self, lanes }
    }
}

/// A scalar if `lanes` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub(crate) elem: Elem,
    pub(crate) lanes: u32,
}

impl Type {
    /// The same bits in every lane.
    pub(crate) const fn constant(self, bits: u64) -> Reg {
        Reg {
            ty: self,
            name: Name::Const(bits & (u64::MAX >> (64 - self.elem.bits()))),
        }
    }

    /// `stride * lane`.
    pub(crate) const fn ramp(self, stride: i64) -> Reg {
        Reg {
            ty: self,
            name: Name::Ramp(stride),
        }
    }

    fn mangled(self) -> String {
        let elem = match self.elem {
            Elem::Int(bits) => format!("i{bits}"),
            Elem::Ptr => "p0".into(),
            float => format!("f{}", float.bits()),
        };
        if self.lanes == 0 {
            elem
        } else {
            format!("v{}{elem}", self.lanes)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Temp(u32),
    Const(u64),
    Ramp(i64),
    /// True in this many first lanes.
    FirstLanes(u32),
    Global(u32),
}

/// An operand. It displays with its type; [`Reg::bare`] leaves that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reg {
    pub(crate) ty: Type,
    pub(crate) name: Name,
}

pub(crate) const TRUE: Reg = I1.scalar().constant(1);
pub(crate) const FALSE: Reg = I1.scalar().constant(0);

pub(crate) const fn int64(number: u64) -> Reg {
    I64.scalar().constant(number)
}

impl Reg {
    pub(crate) const fn bare(self) -> Bare {
        Bare(self)
    }

    pub(crate) const fn bits(self) -> Option<u64> {
        if let Name::Const(bits) = self.name {
            Some(bits)
        } else {
            None
        }
    }

    /// A constant of the same type.
    pub(crate) const fn like(self, bits: u64) -> Self {
        self.ty.constant(bits)
    }
}

impl Display for Elem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(bits) => write!(f, "i{bits}"),
            Self::Half => f.write_str("half"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Ptr => f.write_str("ptr"),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lanes {
            0 => self.elem.fmt(f),
            lanes => write!(f, "<{lanes} x {}>", self.elem),
        }
    }
}

impl Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.bare())
    }
}

pub(crate) struct Bare(Reg);

impl Display for Bare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Reg { ty, name } = self.0;
        let bits = |lane: u32| match name {
            Name::Ramp(stride) => stride.wrapping_mul(lane.into()) as u64,
            Name::FirstLanes(count) => (lane < count).into(),
            _ => self.0.bits().unwrap_or(0),
        };
        match (name, ty.elem) {
            (Name::Temp(number), _) => write!(f, "%v{number}"),
            (Name::Global(number), _) => write!(f, "@table{number}"),
            (Name::Const(0), _) if ty.lanes > 0 => f.write_str("zeroinitializer"),
            _ if ty.lanes > 0 => write!(
                f,
                "<{}>",
                list((0..ty.lanes).map(|lane| ty.elem.scalar().constant(bits(lane))))
            ),
            (_, Elem::Float) => write!(f, "0x{:016X}", as_double(bits(0) as u32)),
            (_, Elem::Double) => write!(f, "0x{:016X}", bits(0)),
            _ => write!(f, "{}", bits(0)),
        }
    }
}

/// LLVM writes a `float` as the `double` of the same value, or with the same NaN payload.
fn as_double(bits: u32) -> u64 {
    match f32::from_bits(bits) {
        nan if nan.is_nan() => {
            u64::from(bits >> 31) << 63 | 0x7ff << 52 | u64::from(bits & 0x7f_ffff) << 29
        }
        number => f64::from(number).to_bits(),
    }
}

pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    #[inline(never)]
    fn append(text: &mut String, item: &dyn Display) {
        let _ = write!(text, "{}{item}", if text.is_empty() { "" } else { ", " });
    }
    let mut text = String::new();
    for item in items {
        append(&mut text, &item);
    }
    text
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label(u32);

/// A stack variable, which LLVM turns into phi nodes.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    address: Reg,
    pub(crate) ty: Type,
}

/// Which way a branch usually goes.
#[derive(Clone, Copy)]
pub(crate) enum Odds {
    Even,
    Likely,
}

#[derive(Default)]
pub(crate) struct Text {
    pub(crate) cells: String,
    pub(crate) body: String,
    pub(crate) declarations: BTreeSet<String>,
    /// The functions that it calls, by name.
    pub(super) functions: BTreeMap<String, String>,
    pub(super) wide_masks: bool,
    /// The wide form of each mask that was made from one.
    pub(super) widened: FxHashMap<Name, Reg>,
    /// A mask of 64 lanes, all set, that LLVM cannot see through. It is made on first use.
    pub(super) hidden_ones: Option<Reg>,
    /// The memory that was found lacking, after which no more is written.
    pub(super) lacked: Option<u64>,
    /// The length up to which there is known to be room.
    room_to: usize,
    names: u32,
}

/// Shorter text fits in what the runtime has made room for.
const LONG_TEXT: usize = 256 << 10;
/// Enough to grow the text and to copy it. LLVM will need far more.
const ROOM_A_BYTE: u64 = 16;

/// The metadata that [`Odds::Likely`] refers to.
pub(crate) const METADATA: &str = "!0 = !{!\"branch_weights\", i32 1000, i32 1}\n";

// Each method has many callers, and copies of them would only slow our own build.
impl Text {
    pub(crate) fn fresh(&mut self, ty: Type) -> Reg {
        self.names += 1;
        Reg {
            ty,
            name: Name::Temp(self.names),
        }
    }

    #[inline(never)]
    pub(crate) fn line(&mut self, line: fmt::Arguments<'_>) {
        if self.body.len() > self.room_to.max(LONG_TEXT) {
            self.room_to = 2 * self.body.len();
            let bytes = self.body.len() as u64 * ROOM_A_BYTE;
            self.lacked = self.lacked.or((!room::has(bytes)).then_some(bytes));
        }
        if self.lacked.is_none() {
            let _ = writeln!(self.body, "  {line}");
        }
    }

    #[inline(never)]
    pub(crate) fn define(&mut self, ty: Type, instruction: fmt::Arguments<'_>) -> Reg {
        let result = self.fresh(ty);
        self.line(format_args!("{} = {instruction}", result.bare()));
        result
    }

    pub(crate) fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    /// Starts a block. The one before must have ended.
    #[inline(never)]
    pub(crate) fn start(&mut self, label: Label) {
        let _ = writeln!(self.body, "b{}:", label.0);
    }

    #[inline(never)]
    pub(crate) fn jump(&mut self, to: Label) {
        self.line(format_args!("br label %b{}", to.0));
    }

    /// Ends this block by going on in `label`.
    #[inline(never)]
    pub(crate) fn fall_into(&mut self, label: Label) {
        self.jump(label);
        self.start(label);
    }

    #[inline(never)]
    pub(crate) fn branch(&mut self, cond: Reg, then: Label, otherwise: Label, odds: Odds) {
        let weights = if matches!(odds, Odds::Likely) {
            ", !prof !0"
        } else {
            ""
        };
        self.line(format_args!(
            "br {cond}, label %b{}, label %b{}{weights}",
            then.0, otherwise.0
        ));
    }

    /// Goes on if `cond`, and else to `otherwise`.
    #[inline(never)]
    pub(crate) fn proceed_if(&mut self, cond: Reg, otherwise: Label, odds: Odds) {
        let next = self.label();
        self.branch(cond, next, otherwise, odds);
        self.start(next);
    }

    #[inline(never)]
    pub(crate) fn cell(&mut self, ty: Type) -> Cell {
        let address = self.fresh(Elem::Ptr.scalar());
        let _ = writeln!(self.cells, "  {} = alloca {ty}", address.bare());
        Cell { address, ty }
    }

    /// The address of an array on the stack.
    #[inline(never)]
    pub(crate) fn array_cell(&mut self, elem: Elem, len: usize) -> Reg {
        let address = self.fresh(Elem::Ptr.scalar());
        let _ = writeln!(self.cells, "  {} = alloca [{len} x {elem}]", address.bare());
        address
    }

    #[inline(never)]
    pub(crate) fn cell_from(&mut self, value: Reg) -> Cell {
        let cell = self.cell(value.ty);
        self.set(cell, value);
        cell
    }

    #[inline(never)]
    pub(crate) fn get(&mut self, cell: Cell) -> Reg {
        self.define(cell.ty, format_args!("load {}, {}", cell.ty, cell.address))
    }

    #[inline(never)]
    pub(crate) fn set(&mut self, cell: Cell, value: Reg) {
        self.line(format_args!("store {value}, {}", cell.address));
    }

    #[inline(never)]
    pub(crate) fn load(&mut self, ty: Type, address: Reg) -> Reg {
        self.define(
            ty,
            format_args!("load {ty}, {address}, align {}", ty.elem.bytes()),
        )
    }

    pub(crate) fn store(&mut self, value: Reg, address: Reg) {
        // LLVM 22 hands a vector that fits a scalar register whole to a load that widens its first lane.
        let short = value.ty.lanes > 1 && value.ty.lanes * value.ty.elem.bits() <= 64;
        self.store_as(short, value, address);
    }

    /// LLVM leaves a `volatile` store as it is.
    #[inline(never)]
    pub(crate) fn store_as(&mut self, volatile: bool, value: Reg, address: Reg) {
        let (kind, align) = (
            if volatile { "volatile " } else { "" },
            value.ty.elem.bytes(),
        );
        self.line(format_args!(
            "store {kind}{value}, {address}, align {align}"
        ));
    }

    /// The address, or the vector of addresses, of element `index`.
    #[inline(never)]
    pub(crate) fn element(&mut self, elem: Elem, base: Reg, index: Reg) -> Reg {
        self.define(
            Elem::Ptr.times(index.ty.lanes),
            format_args!("getelementptr {elem}, {base}, {index}"),
        )
    }

    #[inline(never)]
    pub(crate) fn op(&mut self, name: &str, a: Reg, b: Reg) -> Reg {
        let ones = b.like(u64::MAX).bits();
        match (name, a.bits(), b.bits()) {
            ("add" | "sub" | "or" | "xor", _, Some(0)) | ("mul" | "udiv", _, Some(1)) => a,
            ("and", _, bits) if bits == ones => a,
            ("and", bits, _) if bits == ones => b,
            ("add" | "or", Some(0), _) => b,
            ("and", Some(0), _) | ("and", _, Some(0)) => a.like(0),
            _ => self
                .combine_wide(name, a, b)
                .unwrap_or_else(|| self.define(a.ty, format_args!("{name} {a}, {}", b.bare()))),
        }
    }

    pub(crate) fn op_const(&mut self, name: &str, a: Reg, bits: u64) -> Reg {
        self.op(name, a, a.like(bits))
    }

    pub(crate) fn not(&mut self, a: Reg) -> Reg {
        self.op_const("xor", a, u64::MAX)
    }

    #[inline(never)]
    pub(crate) fn compare(&mut self, predicate: &str, a: Reg, b: Reg) -> Reg {
        let kind = if matches!(a.ty.elem, Elem::Int(_)) {
            "icmp"
        } else {
            "fcmp"
        };
        self.define(
            I1.times(a.ty.lanes),
            format_args!("{kind} {predicate} {a}, {}", b.bare()),
        )
    }

    #[inline(never)]
    pub(crate) fn select(&mut self, cond: Reg, a: Reg, b: Reg) -> Reg {
        self.define(a.ty, format_args!("select {cond}, {a}, {b}"))
    }

    #[inline(never)]
    pub(crate) fn convert(&mut self, name: &str, a: Reg, to: Elem) -> Reg {
        let ty = to.times(a.ty.lanes);
        if ty == a.ty {
            a
        } else {
            self.define(ty, format_args!("{name} {a} to {ty}"))
        }
    }

    /// Truncates or extends an integer.
    #[inline(never)]
    pub(crate) fn resize(&mut self, a: Reg, to: Elem, signed: bool) -> Reg {
        let extend = if signed { "sext" } else { "zext" };
        self.convert(
            if to.bits() < a.ty.elem.bits() {
                "trunc"
            } else {
                extend
            },
            a,
            to,
        )
    }

    #[inline(never)]
    pub(crate) fn splat(&mut self, a: Reg, lanes: u32) -> Reg {
        let ty = a.ty.elem.times(lanes);
        if let Some(bits) = a.bits() {
            return ty.constant(bits);
        }
        let one = self.define(
            ty,
            format_args!("insertelement {ty} zeroinitializer, {a}, i32 0"),
        );
        self.define(
            ty,
            format_args!("shufflevector {one}, {one}, <{lanes} x i32> zeroinitializer"),
        )
    }

    #[inline(never)]
    pub(crate) fn extract(&mut self, a: Reg, lane: Reg) -> Reg {
        self.define(
            a.ty.elem.scalar(),
            format_args!("extractelement {a}, {lane}"),
        )
    }

    #[inline(never)]
    pub(crate) fn insert(&mut self, a: Reg, element: Reg, lane: Reg) -> Reg {
        self.define(a.ty, format_args!("insertelement {a}, {element}, {lane}"))
    }

    /// Picks lanes of `a`, and of `b` numbered after those.
    pub(crate) fn shuffle(
        &mut self,
        a: Reg,
        b: Reg,
        picks: impl ExactSizeIterator<Item = u32>,
    ) -> Reg {
        let lanes = picks.len() as u32;
        let picks = list(picks.map(|pick| I32.scalar().constant(pick.into())));
        self.define(
            a.ty.elem.times(lanes),
            format_args!("shufflevector {a}, {b}, <{lanes} x i32> <{picks}>"),
        )
    }

    /// Calls `llvm.NAME` for the types in `overloads`.
    #[inline(never)]
    pub(crate) fn intrinsic(
        &mut self,
        name: &str,
        overloads: &[Type],
        result: Option<Type>,
        args: &[Reg],
    ) -> Reg {
        let suffix: String = overloads
            .iter()
            .map(|ty| format!(".{}", ty.mangled()))
            .collect();
        let returns = result.map_or("void".into(), |ty| ty.to_string());
        let callee = format!("{returns} @llvm.{name}{suffix}");
        self.declarations.insert(format!(
            "declare {callee}({})\n",
            list(args.iter().map(|arg| arg.ty))
        ));
        let call = format_args!("call {callee}({})", list(args));
        match result {
            Some(ty) => self.define(ty, call),
            None => {
                self.line(call);
                FALSE
            }
        }
    }

    /// Calls an intrinsic whose result has the type of its first argument.
    #[inline(never)]
    pub(crate) fn call(&mut self, name: &str, args: &[Reg]) -> Reg {
        self.intrinsic(name, &[args[0].ty], Some(args[0].ty), args)
    }
}
