//! Random calls of the builder, most of which make sense and some of which do not.
//!
//! Whatever they are, `compile` gives a program or blames the caller. A program then runs between
//! guard bytes, which it must leave alone.

use fastrand::Rng;
use gridlane::build::{
    Argument, BinaryOp, Builder, CompareOp, Label, MathFn, Place, Program, Reduction, Type,
    UnaryOp, Value,
};
use gridlane::prelude::*;
use gridlane::{Error, KernelError, Result};

use crate::open;

const UNITS: usize = 4;
const NUMBERS: [Type; 8] = [
    Type::U8,
    Type::I16,
    Type::U32,
    Type::I32,
    Type::U64,
    Type::F16,
    Type::F32,
    Type::F64,
];

/// Handles that a step may pick. Each place has its type, or its items' type if it has items.
#[derive(Clone, Default)]
struct Handles {
    values: Vec<Value>,
    singles: Vec<(Place, Type)>,
    sequences: Vec<(Place, Type)>,
    labels: Vec<Label>,
}

struct Writer<'a> {
    b: &'a Builder,
    rng: Rng,
    /// One choice in this many is made blindly.
    care: u32,
    visible: Handles,
    /// Those of every region so far, and of an earlier kernel.
    all: Handles,
    buffers: Vec<Type>,
}

impl Writer<'_> {
    fn slips(&mut self) -> bool {
        self.rng.u32(..self.care) == 0
    }

    fn pick<T: Clone>(&mut self, list: impl Fn(&Handles) -> &Vec<T>) -> Option<T> {
        let slips = self.slips();
        let handles = if slips { &self.all } else { &self.visible };
        self.rng.choice(list(handles)).cloned()
    }

    fn note(&mut self, add: impl Fn(&mut Handles)) {
        add(&mut self.visible);
        add(&mut self.all);
    }

    fn one_of<T: Clone>(&mut self, sound: &[T], unsound: &[T]) -> T {
        let among = if self.slips() { unsound } else { sound };
        among[self.rng.usize(..among.len())].clone()
    }

    fn size(&mut self) -> usize {
        self.one_of(&[1, 2, 5], &[0, 300, 1 << 31, usize::MAX])
    }

    fn number_type(&mut self) -> Type {
        self.one_of(&NUMBERS, &[Type::BOOL, Type::USIZE])
    }

    fn any_type(&mut self) -> Type {
        let (first, second) = (self.number_type(), self.number_type());
        let array = Type::array(&second, self.size()).unwrap_or(second);
        match self.rng.u8(..5) {
            0 => array,
            1 => Type::structure(&[first.clone(), array]).unwrap_or(first),
            _ => first,
        }
    }

    /// A value of this type if there is one or one can be cast, unless it slips.
    fn value(&mut self, ty: &Type) -> Option<Value> {
        let (b, value) = (self.b, self.pick(|it| &it.values)?);
        let found = b.type_of(value);
        let is_number = |ty: &Type| NUMBERS.contains(ty) || *ty == Type::USIZE;
        if self.slips() || found == *ty {
            Some(value)
        } else if is_number(&found) && is_number(ty) {
            Some(b.cast(value, ty))
        } else if is_number(&found) && *ty == Type::BOOL {
            Some(b.compare(CompareOp::Lt, value, b.cast(b.constant(2u8), &found)))
        } else {
            None
        }
    }

    fn small(&mut self) -> Option<Value> {
        let mask = self.one_of(&[0usize, 0, 1], &[7]);
        let index = self.value(&Type::USIZE)?;
        Some(self.b.binary(BinaryOp::And, index, self.b.constant(mask)))
    }

    fn steps(&mut self, depth: u32, label: Option<Label>) {
        let outer = self.visible.clone();
        self.note(|it| it.labels.extend(label));
        for _ in 0..self.rng.usize(..16 >> depth) {
            match self.rng.u8(..8) {
                0 | 1 if depth < 3 => self.control(depth + 1),
                0..=4 => self.access(),
                _ => self
                    .compute()
                    .map(|value| self.note(|it| it.values.push(value))),
            };
        }
        self.visible = outer;
    }

    fn control(&mut self, depth: u32) -> Option<()> {
        let b = self.b;
        match self.rng.u8(..8) {
            0 | 1 => {
                let (condition, this) = (self.value(&Type::BOOL)?, std::cell::RefCell::new(self));
                let side = || this.borrow_mut().steps(depth, None);
                b.if_else(condition, side, side);
            }
            2 => b.block(|label| self.steps(depth, Some(label))),
            3 => b.for_range(b.constant(0usize), self.small()?, |index, label| {
                self.all.values.push(index);
                self.steps(depth, Some(label));
            }),
            4 => b.repeat(|label| {
                self.steps(depth, Some(label));
                b.leave(label);
            }),
            5 | 6 => b.leave(self.pick(|it| &it.labels)?),
            _ => b.sync_cube(),
        }
        Some(())
    }

    fn access(&mut self) -> Option<()> {
        let b = self.b;
        match self.rng.u8(..12) {
            0 => self.declare_buffer(),
            1 => {
                let ty = self.any_type();
                let array = b.shared("shared", &ty, self.size());
                self.note(|it| it.sequences.push((array, ty.clone())));
            }
            2 => {
                let value = self.pick(|it| &it.values)?;
                let (array, variable) = (b.local("local", value, self.size()), b.variable(value));
                self.note(|it| it.sequences.push((array, b.type_of(value))));
                self.note(|it| it.singles.push((variable, b.type_of(value))));
            }
            3..=6 => {
                let (sequence, ty) = self.pick(|it| &it.sequences)?;
                let index = match self.rng.u8(..8) {
                    0 => self.value(&Type::USIZE)?,
                    _ => self.small()?,
                };
                let item = b.index(sequence, index);
                self.note(|it| it.singles.push((item, ty.clone())));
            }
            7 if self.slips() => {
                let (place, ty) = self.pick(|it| &it.singles)?;
                let field = b.field(place, self.rng.usize(..3));
                self.note(|it| it.sequences.push((field, ty.clone())));
            }
            _ => {
                let (place, ty) = self.pick(|it| &it.singles)?;
                b.store(place, self.value(&ty)?);
            }
        }
        Some(())
    }

    fn declare_buffer(&mut self) {
        let ty = self.any_type();
        let buffer = match self.slips() {
            true => self.b.buffer("input", &ty),
            false => self.b.buffer_mut("output", &ty),
        };
        self.note(|it| it.sequences.push((buffer, ty.clone())));
        self.buffers.push(ty);
    }

    fn compute(&mut self) -> Option<Value> {
        use BinaryOp::{Add, Div, Max, Mul, Rem, Shl, Xor};
        let (b, ty) = (self.b, self.number_type());
        let x = self.value(&ty)?;
        Some(match self.rng.u8(..13) {
            0 => b.constant((self.rng.u8(..), [self.rng.i32(..); 2])),
            1 => b.unary(
                self.one_of(
                    &[UnaryOp::Neg, UnaryOp::Abs],
                    &[UnaryOp::Not, UnaryOp::Sqrt],
                ),
                x,
            ),
            2 | 3 => b.binary(
                self.one_of(&[Add, Mul, Max, Div, Rem], &[Shl, Xor]),
                x,
                self.value(&ty)?,
            ),
            4 => b.select(self.value(&Type::BOOL)?, x, self.value(&ty)?),
            5 => b.math(MathFn::Exp, self.value(&Type::F16)?),
            6 => b.plane_reduce(Reduction::Max, x),
            7 => b.plane_shuffle(self.pick(|it| &it.values)?, self.value(&Type::USIZE)?),
            8 => {
                let (sequence, item) = self.pick(|it| &it.sequences)?;
                (item == Type::U32 || self.slips()).then_some(())?;
                let last =
                    device_fn!(|all: &[u32], at: usize| all[at..].iter().fold(0, |a, b| a ^ b));
                b.call(last, &[b.borrow(sequence), self.small()?])
            }
            9 if self.slips() => b.atomic_update(Add, self.pick(|it| &it.singles)?.0, x),
            10 if self.slips() => b.extract(self.pick(|it| &it.values)?, self.size()),
            11 if self.slips() => b.bitcast(x, &self.any_type()),
            _ => b.load(self.pick(|it| &it.singles)?.0),
        })
    }
}

/// A random kernel, and the element types of its buffers. `stale` passes handles on to the next.
fn compile(client: &Client, seed: u64, stale: &mut Handles) -> Result<(Program, Vec<Type>)> {
    let mut buffers = Vec::new();
    let program = client.compile("random", UNITS, |b| {
        let mut writer = Writer {
            b,
            rng: Rng::with_seed(seed),
            care: [8, 40, 1000][seed as usize % 3],
            visible: Handles::default(),
            all: std::mem::take(stale),
            buffers: Vec::new(),
        };
        let starts = [
            b.built_in(&UNIT_POS),
            b.constant(-1i32),
            b.built_in(&CUBE_POS),
        ];
        writer.note(|it| it.values.extend(starts));
        writer.declare_buffer();
        let (first, ty) = writer.visible.sequences[0].clone();
        let item = b.index(first, starts[0]);
        writer.note(|it| it.singles.push((item, ty.clone())));
        writer.steps(0, None);
        stale.values.extend(writer.all.values.last());
        stale.singles.extend(writer.all.singles.last().cloned());
        stale.labels.extend(writer.all.labels.last());
        buffers = writer.buffers;
    })?;
    Ok((program, buffers))
}

/// Launches it with guard bytes around each buffer, and says whether it faulted.
fn faults(client: &Client, program: &Program, types: &[Type]) -> Result<bool> {
    const GUARD: [u8; 256] = [0xA5; 256];
    let (mut buffers, mut guards) = (Vec::new(), Vec::new());
    for ty in types {
        let bytes = if ty.size() < 4096 {
            ty.size() * UNITS
        } else {
            0
        };
        let whole = client.create([&GUARD[..], &vec![3; bytes], &GUARD].concat())?;
        buffers.push(whole.slice(256..256 + bytes)?);
        guards.extend([whole.slice(..256)?, whole.slice(256 + bytes..)?]);
    }
    let arguments =
        (buffers.iter_mut().zip(types)).map(|(it, ty)| Argument::buffer_mut(it).with_type(ty));
    program.launch(client, Grid::new(2, UNITS), arguments)?;
    let outcome = client.sync();
    for guard in &guards {
        assert_eq!(client.read(guard)?, GUARD);
    }
    match outcome {
        Err(Error::Fault(_)) => Ok(true),
        other => other.map(|()| false),
    }
}

/// Gives how many kernels were refused, faulted and finished.
fn try_seeds(device: &str, seeds: std::ops::Range<u64>) -> [u64; 3] {
    let (client, mut stale, mut counts) = (open(device), Handles::default(), [0; 3]);
    for seed in seeds {
        let outcome = compile(&client, seed, &mut stale)
            .and_then(|(program, types)| faults(&client, &program, &types));
        let is_blame = |error: &KernelError| {
            let message = error.to_string();
            !message.contains("a bug") && !message.contains("panicked") && message.contains(file!())
        };
        counts[match outcome {
            Err(Error::Kernel(error)) if is_blame(&error) => 0,
            Err(Error::Unsupported { reason, .. }) if reason.contains("of shared memory") => 0,
            Err(other) => panic!("seed {seed}: {other}"),
            Ok(true) => 1,
            Ok(false) => 2,
        }] += 1;
    }
    counts
}

#[test]
fn random_calls_are_refused_or_stay_inside_their_buffers() {
    let counts = try_seeds("interpreter", 0..2000);
    assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
}

#[cfg(feature = "cpu")]
#[test]
fn the_cpu_compiles_whatever_the_builder_accepts() {
    let counts = try_seeds("cpu", 2000..2150);
    assert!(counts.iter().all(|&count| count > 5), "{counts:?}");
}
