//! The spelling of LLVM 15 text, which later versions also read.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use gridlane_lanes::vector::{Elem, Name, Reg, Type};
use gridlane_runtime::process::room;

/// Shorter text fits in what the runtime has made room for.
const LONG_TEXT: usize = 256 << 10;
/// Enough to grow the text and to copy it. LLVM will need far more.
const ROOM_A_BYTE: u64 = 16;

/// An element, a type, or an operand with its type, as LLVM writes it.
#[derive(Clone, Copy)]
pub(super) struct Ll<T>(pub(super) T);

/// An operand without its type.
#[derive(Clone, Copy)]
pub(super) struct Bare(pub(super) Reg);

impl Display for Ll<Elem> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Elem::Bool => "i1",
            Elem::I8 => "i8",
            Elem::I16 => "i16",
            Elem::I32 => "i32",
            Elem::I64 => "i64",
            Elem::F32 => "float",
            Elem::F64 => "double",
            Elem::Ptr => "ptr",
        })
    }
}

impl Display for Ll<Type> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.lanes {
            0 => Ll(self.0.elem).fmt(f),
            lanes => write!(f, "<{lanes} x {}>", Ll(self.0.elem)),
        }
    }
}

impl Display for Ll<Reg> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Ll(self.0.ty), Bare(self.0))
    }
}

impl Display for Bare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Reg { ty, name } = self.0;
        let bits = |lane: u32| self.0.lane_bits(lane).unwrap_or(0);
        match (name, ty.elem) {
            (Name::Temp(number), _) => write!(f, "%v{number}"),
            (Name::Table(number), _) => write!(f, "@table{number}"),
            (Name::Const(0), _) if ty.lanes > 0 => f.write_str("zeroinitializer"),
            _ if ty.lanes > 0 => {
                let each = (0..ty.lanes).map(|lane| Ll(ty.elem.scalar().constant(bits(lane))));
                write!(f, "<{}>", list(each))
            }
            (_, Elem::F32) => write!(f, "0x{:016X}", as_double(bits(0) as u32)),
            (_, Elem::F64) => write!(f, "0x{:016X}", bits(0)),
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

pub(super) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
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

/// As the names of intrinsics have it.
fn mangled(ty: Type) -> String {
    let elem = match ty.elem {
        Elem::Ptr => "p0".into(),
        float if float.is_float() => format!("f{}", float.bits()),
        int => format!("i{}", int.bits()),
    };
    match ty.lanes {
        0 => elem,
        lanes => format!("v{lanes}{elem}"),
    }
}

/// A module, while it is written.
#[derive(Default)]
pub(super) struct Text {
    pub(super) written: String,
    pub(super) declarations: BTreeSet<String>,
    /// The memory that was found lacking, after which no more is written.
    pub(super) lacked: Option<u64>,
    /// The length up to which there is known to be room.
    room_to: usize,
    names: u32,
}

// Each method has many callers, and copies of them would only slow our own build.
impl Text {
    pub(super) const fn fresh(&mut self, ty: Type) -> Reg {
        self.names += 1;
        let name = Name::Temp(self.names);
        Reg { ty, name }
    }

    #[inline(never)]
    pub(super) fn line(&mut self, line: fmt::Arguments<'_>) {
        if self.written.len() > self.room_to.max(LONG_TEXT) {
            self.room_to = 2 * self.written.len();
            let bytes = self.written.len() as u64 * ROOM_A_BYTE;
            self.lacked = self.lacked.or((!room::has(bytes)).then_some(bytes));
        }
        if self.lacked.is_none() {
            let _ = writeln!(self.written, "{line}");
        }
    }

    #[inline(never)]
    pub(super) fn effect(&mut self, instruction: fmt::Arguments<'_>) {
        self.line(format_args!("  {instruction}"));
    }

    #[inline(never)]
    pub(super) fn define(&mut self, ty: Type, instruction: fmt::Arguments<'_>) -> Reg {
        let result = self.fresh(ty);
        self.line(format_args!("  {} = {instruction}", Bare(result)));
        result
    }

    #[inline(never)]
    pub(super) fn op(&mut self, name: &str, a: Reg, b: Reg) -> Reg {
        self.define(a.ty, format_args!("{name} {}, {}", Ll(a), Bare(b)))
    }

    #[inline(never)]
    pub(super) fn compare(&mut self, how: &str, a: Reg, b: Reg) -> Reg {
        let ty = Elem::Bool.times(a.ty.lanes);
        Reg {
            ty,
            ..self.op(how, a, b)
        }
    }

    #[inline(never)]
    pub(super) fn select(&mut self, cond: Reg, a: Reg, b: Reg) -> Reg {
        self.define(
            a.ty,
            format_args!("select {}, {}, {}", Ll(cond), Ll(a), Ll(b)),
        )
    }

    #[inline(never)]
    pub(super) fn convert(&mut self, name: &str, a: Reg, to: Elem) -> Reg {
        let ty = to.times(a.ty.lanes);
        self.define(ty, format_args!("{name} {} to {}", Ll(a), Ll(ty)))
    }

    pub(super) fn freeze(&mut self, a: Reg) -> Reg {
        self.define(a.ty, format_args!("freeze {}", Ll(a)))
    }

    #[inline(never)]
    pub(super) fn extract(&mut self, a: Reg, lane: Reg) -> Reg {
        let ty = a.ty.elem.scalar();
        self.define(ty, format_args!("extractelement {}, {}", Ll(a), Ll(lane)))
    }

    #[inline(never)]
    pub(super) fn insert(&mut self, a: Reg, value: Reg, lane: Reg) -> Reg {
        self.define(
            a.ty,
            format_args!("insertelement {}", list([a, value, lane].map(Ll))),
        )
    }

    pub(super) fn shuffle(
        &mut self,
        a: Reg,
        b: Reg,
        picks: impl ExactSizeIterator<Item = u32>,
    ) -> Reg {
        let lanes = picks.len() as u32;
        let picks = list(picks.map(|pick| Ll(Elem::I32.scalar().constant(pick.into()))));
        self.define(
            a.ty.elem.times(lanes),
            format_args!(
                "shufflevector {}, {}, <{lanes} x i32> <{picks}>",
                Ll(a),
                Ll(b)
            ),
        )
    }

    /// The address, or the vector of addresses, of element `index`.
    #[inline(never)]
    pub(super) fn element(&mut self, elem: Elem, base: Reg, index: Reg) -> Reg {
        self.define(
            Elem::Ptr.times(index.ty.lanes),
            format_args!("getelementptr {}, {}, {}", Ll(elem), Ll(base), Ll(index)),
        )
    }

    /// `kind` is nothing, or a word and a space.
    #[inline(never)]
    pub(super) fn load(&mut self, kind: &str, ty: Type, address: Reg) -> Reg {
        self.define(
            ty,
            format_args!("load {kind}{}, {}, align 1", Ll(ty), Ll(address)),
        )
    }

    /// LLVM leaves a `volatile` store as it is.
    #[inline(never)]
    pub(super) fn store(&mut self, volatile: bool, value: Reg, address: Reg) {
        let kind = if volatile { "volatile " } else { "" };
        self.effect(format_args!(
            "store {kind}{}, {}, align 1",
            Ll(value),
            Ll(address)
        ));
    }

    /// The call of `llvm.NAME` for the types in `overloads`, which it declares.
    #[inline(never)]
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        overloads: &[Type],
        result: Option<Type>,
        args: &[Reg],
    ) -> String {
        let suffix: String = (overloads.iter())
            .map(|&ty| format!(".{}", mangled(ty)))
            .collect();
        let returns = result.map_or("void".into(), |ty| Ll(ty).to_string());
        let callee = format!("{returns} @llvm.{name}{suffix}");
        let types = list(args.iter().map(|arg| Ll(arg.ty)));
        self.declarations
            .insert(format!("declare {callee}({types})\n"));
        format!("call {callee}({})", list(args.iter().copied().map(Ll)))
    }

    /// Calls an intrinsic whose result has the type of its first argument.
    #[inline(never)]
    pub(super) fn call(&mut self, name: &str, args: &[Reg]) -> Reg {
        let ty = args[0].ty;
        let call = self.intrinsic(name, &[ty], Some(ty), args);
        self.define(ty, format_args!("{call}"))
    }

    /// The same floats, which LLVM's optimiser knows nothing about.
    pub(super) fn fence(&mut self, floats: Reg) -> Reg {
        self.call("arithmetic.fence", &[floats])
    }
}
