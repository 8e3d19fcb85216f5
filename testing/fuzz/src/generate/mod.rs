//! Emits a random kernel straight into a builder.
//!
//! Every choice is valid whatever the other choices were, so any statement can be skipped and any expression made
//! constant. Each such *part* draws from its own generator, and picks names by hash, so pruning one changes little else.
//!
//! Code is *collective* where the whole cube runs it together. Only there may a barrier stand, and only conditions that
//! are uniform by construction steer it. `memory` says why there are no races.

mod access;
mod chains;
mod control;
mod edges;
mod idioms;
mod images;
mod index;
mod loops;
mod memory;
mod modes;
mod owners;
mod partial;
mod patterns;
mod records;
mod replace;
mod rows;
mod small;
mod values;
mod variables;

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use gridlane_ir::{BinaryOp, Builder, CompareOp, Options, SourceLoc, Ty, Value, Variable};

use self::control::Target;
use self::memory::{Area, Input, Local, Tally};
use crate::{Case, Data, FIRST_SHAPED_SEED, Sample, Strain};

const INTS: [Ty; 10] = [
    Ty::U32,
    Ty::I32,
    Ty::U64,
    Ty::I64,
    Ty::Usize,
    Ty::Isize,
    Ty::U16,
    Ty::I16,
    Ty::U8,
    Ty::I8,
];
const FLOATS: [Ty; 6] = [Ty::F32, Ty::F32, Ty::F32, Ty::F64, Ty::F16, Ty::BF16];

/// Whether a value must be the same for the whole cube. Outside collective code it is only a wish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spread {
    Uniform,
    Any,
}

/// What this kernel may contain. Leaving features out lets the rest reach further.
struct Features {
    barriers: bool,
    planes: bool,
    dots: bool,
    atomics: bool,
    faults: bool,
    /// Whether stencils may read one element too far. With no other fault, missing that one shows.
    overruns: bool,
    maths: bool,
    /// Whether nearly all indices are plain and in range, as in real kernels, so that fast paths are taken.
    tame: bool,
}

#[derive(Clone, Copy)]
enum Held {
    Value(Value),
    Variable(Variable),
}

/// A value or variable in scope.
#[derive(Clone, Copy)]
struct Name {
    id: u64,
    held: Held,
    ty: Ty,
    spread: Spread,
    /// Whether barriers may depend on it, so that only collective code may assign it.
    steers: bool,
    /// The most that it can be, if it is a small number that is not negative. Such a name is never assigned.
    max: Option<u64>,
}

struct Generator<'a> {
    b: Builder,
    rng: Rng,
    case: &'a Case,
    parts: Vec<u32>,
    features: Features,
    /// The few number types that this kernel mostly uses.
    types: Vec<Ty>,
    cube_dim: [u32; 3],
    cube_count: [u32; 3],
    buffers: Vec<Data>,
    scalars: Vec<u64>,
    strains: Vec<Strain>,
    shared_buffers: Vec<usize>,
    names: Vec<Name>,
    inputs: Vec<Input>,
    areas: Vec<Area>,
    locals: Vec<Local>,
    tallies: Vec<Tally>,
    targets: Vec<Target>,
    collective: bool,
    loops: usize,
    /// Each unit's hash of the values that it has observed, stored at the end.
    digest: Variable,
}

pub(crate) fn sample(case: &Case) -> Sample {
    let mut rng = Rng::with_seed(case.seed);
    let mut parts = Vec::new();
    let mut kept = |part: u32| {
        parts.extend((!case.pruned.contains(&part)).then_some(part));
        !case.pruned.contains(&part)
    };
    let mut chance = |percent: u32| rng.u32(..100) < percent;
    let features = Features {
        barriers: chance(55),
        planes: chance(35) && !is_chain(case.seed),
        dots: case.seed >= FIRST_SHAPED_SEED && case.seed % 6 == 5,
        atomics: chance(35),
        faults: chance(8),
        overruns: chance(7),
        maths: chance(8),
        tame: chance(40),
    };
    let checked = chance(80) || features.faults || features.overruns;
    let dims = cube_dim(&mut rng);
    let count = cube_count(&mut rng, dims.iter().product());
    let (dims, count) = match is_image(case.seed) {
        true => images::grid(&mut rng),
        false => (dims, count),
    };
    let dims = match is_chain(case.seed) && dims[0] < 16 {
        true => [dims[0] + 32, 1, 1],
        false => dims,
    };
    let cube_count = if kept(0) { count } else { [1; 3] };
    let flat = if kept(1) {
        dims
    } else {
        [dims.iter().product(), 1, 1]
    };
    let cube_dim = if kept(2) {
        flat
    } else {
        flat.map(|units| units.min(3))
    };
    let widths = [
        None,
        None,
        Some(1),
        Some(4),
        Some(8),
        Some(16),
        Some(32),
        Some(16),
        Some(32),
        Some(2),
        Some(64),
    ];
    let plane_dim = widths[rng.usize(if features.planes { 2 } else { 0 }..widths.len())];
    let plane_dim = plane_dim.filter(|_| features.planes || !is_image(case.seed));
    let plane_dim = match is_chain(case.seed) {
        true => plane_dim.max(Some(16)),
        false => plane_dim,
    };
    let mut types = vec![
        INTS[rng.usize(..2)],
        INTS[rng.usize(..INTS.len())],
        FLOATS[rng.usize(..FLOATS.len())],
    ];
    types.push([INTS[rng.usize(..INTS.len())], Ty::F32, Ty::Usize][rng.usize(..3)]);

    let mut b = Builder::new(
        "random",
        Options {
            cube_dim,
            checked,
            fuse: false,
        },
    );
    let zero = b.constant(Ty::U32, 0);
    let digest = b.variable_from(zero);
    let mut generator = Generator {
        b,
        rng,
        case,
        parts,
        features,
        types,
        cube_dim,
        cube_count,
        buffers: Vec::new(),
        scalars: Vec::new(),
        strains: Vec::new(),
        shared_buffers: Vec::new(),
        names: Vec::new(),
        inputs: Vec::new(),
        areas: Vec::new(),
        locals: Vec::new(),
        tallies: Vec::new(),
        targets: Vec::new(),
        collective: true,
        loops: 0,
        digest,
    };
    generator.kernel();
    let Generator {
        b: builder,
        buffers,
        scalars,
        parts,
        strains,
        shared_buffers,
        ..
    } = generator;
    Sample {
        builder,
        cube_count,
        plane_dim,
        buffers,
        scalars,
        parts,
        shared_buffers,
        strains: if checked { strains } else { Vec::new() },
    }
}

const fn is_image(seed: u64) -> bool {
    seed >= FIRST_SHAPED_SEED && seed.is_multiple_of(3)
}

/// Only wide planes have stragglers, and only in a kernel that cannot tell them apart.
const fn is_chain(seed: u64) -> bool {
    seed >= FIRST_SHAPED_SEED && seed % 6 == 1
}

fn cube_dim(rng: &mut Rng) -> [u32; 3] {
    let mut of = |sizes: &[u32]| sizes[rng.usize(..sizes.len())];
    match of(&[0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4]) {
        0 => [
            of(&[1, 2, 3, 5, 7, 9, 15, 17, 31, 33, 47, 63, 65, 100]),
            1,
            1,
        ],
        1 => [of(&[4, 8, 16, 32, 32, 48, 64, 64, 96, 128]), 1, 1],
        2 => [
            of(&[1, 2, 3, 4, 8, 8, 16, 16, 17, 32]),
            of(&[2, 3, 4, 5, 8]),
            1,
        ],
        3 => [of(&[1, 2, 3, 4, 8, 16]), of(&[1, 2, 3, 4]), of(&[2, 3, 5])],
        _ => [
            [256, 1, 1],
            [16, 16, 1],
            [257, 1, 1],
            [64, 3, 1],
            [300, 1, 1],
            [1024, 1, 1],
            [32, 32, 1],
        ][of(&[0, 0, 1, 1, 2, 3, 4, 5, 6]) as usize],
    }
}

fn cube_count(rng: &mut Rng, units: u32) -> [u32; 3] {
    if rng.u32(..7) == 0 && units <= 48 {
        let most = if units <= 16 { 600 } else { 100 };
        return [rng.u32(17..=most), rng.u32(1..=2), 1];
    }
    let grids = [
        [1, 1, 1],
        [2, 1, 1],
        [3, 1, 1],
        [3, 1, 1],
        [5, 1, 1],
        [1, 2, 1],
        [2, 2, 1],
        [3, 2, 1],
        [1, 1, 2],
        [2, 2, 2],
    ];
    grids[rng.usize(..grids.len())]
}

impl Generator<'_> {
    fn kernel(&mut self) {
        self.declare_scalars();
        self.declare_memories();
        let digests = self.output("digests", Ty::U32, self.all_units());
        // A wide grid is there to try the loop over cubes, which differs for simple kernels.
        let (idioms, size) = if self.cube_count[0] > 16 {
            (self.rng.usize(..=1), self.rng.usize(1..=3))
        } else {
            (self.rng.usize(1..=5), self.rng.usize(4..=13))
        };
        let is_shaped = self.case.seed >= FIRST_SHAPED_SEED;
        let (idiom, idioms, size): (fn(&mut Self), _, _) = match is_shaped {
            true if is_chain(self.case.seed) => (Self::follow_links, idioms.min(2) + 1, size / 4),
            true => (Self::shaped_idiom, idioms + 1, size / 4),
            false => (Self::idiom, idioms, size),
        };
        // A kernel has a version for the interior of its grid only if it is small, and all its edges are alike.
        if is_image(self.case.seed) {
            self.collective = self.features.barriers;
            for _ in 0..self.rng.u32(1..=2) {
                self.part(|this| this.nested(true, Self::filter_image));
            }
            self.statements(size / 2);
            let (unit, digest) = (self.absolute_pos().value, self.b.get(self.digest));
            return self.checked_store(digests, unit, digest);
        }
        if self.features.overruns && self.chance(60) {
            self.part(|this| {
                let at = if this.chance(50) {
                    this.absolute_pos()
                } else {
                    this.index(Spread::Any, 0)
                };
                this.load_neighbours(at);
            });
        }
        // If the digest is stored inside, a unit that returns early leaves its element alone.
        let stored_inside = self.chance(30);
        let store = |this: &mut Self| {
            this.apart(Self::observe_shared);
            let (unit, digest) = (this.absolute_pos().value, this.b.get(this.digest));
            this.checked_store(digests, unit, digest);
        };
        self.collective = self.features.barriers;
        // Much of what follows is in branches that few units take. Here every unit runs them.
        for _ in 0..idioms {
            self.part(|this| this.nested(true, idiom));
        }
        self.scope(size, |this| {
            if stored_inside {
                store(this)
            }
        });
        if !stored_inside {
            store(self);
        }
    }

    fn shaped_idiom(&mut self) {
        let idiom = self.weighted::<fn(&mut Self)>(&[
            (4, Self::load_records),
            (3, Self::store_records),
            (2, Self::access_neighbours),
            (6, Self::load_pattern),
            (2, Self::store_pattern),
            (1, Self::walk_columns),
            (4, Self::compute_on_small_data),
            (2, Self::accumulate_small_data),
            (1, Self::bisect),
            (2, Self::follow_links),
            (3, Self::walk_triangle),
            (3, Self::store_if_chosen),
            (1, Self::chain_conditions),
        ]);
        idiom(self);
    }

    fn declare_scalars(&mut self) {
        let (units, all) = (self.units(), self.all_units());
        let counts = [
            (Ty::Usize, self.rng.u64(..=4)),
            (Ty::Usize, self.rng.u64(..=all + 2)),
            (self.int_type(), self.rng.u64(..=units.min(120))),
        ];
        for (ty, count) in counts {
            self.scalar(ty, count, Some(count));
        }
        for _ in 0..2 {
            let ty = self.any_type();
            let bits = self.bits(ty);
            self.scalar(ty, bits, None);
        }
    }

    fn scalar(&mut self, ty: Ty, bits: u64, max: Option<u64>) {
        self.scalars.push(bits);
        let value = self.b.scalar_arg(ty);
        self.name(Held::Value(value), Spread::Uniform, max);
    }

    fn name(&mut self, held: Held, spread: Spread, max: Option<u64>) {
        let ty = match held {
            Held::Value(value) => self.b.ty(value),
            Held::Variable(variable) => variable.ty(),
        };
        let steers = self.collective && spread == Spread::Uniform;
        self.names.push(Name {
            id: self.rng.u64(..),
            held,
            ty,
            spread,
            steers,
            max,
        });
    }

    fn read(&mut self, name: Name) -> Value {
        match name.held {
            Held::Value(value) => value,
            Held::Variable(variable) => self.b.get(variable),
        }
    }

    /// Makes the kernel's result depend on a value.
    fn observe(&mut self, value: Value) {
        let mut bits = self.bits_of(value);
        if self.b.ty(bits).bytes() == 8 {
            let high = self.with_constant(BinaryOp::Shr, bits, 31);
            bits = self.b.binary(BinaryOp::Add, bits, high);
        }
        let (old, bits) = (self.b.get(self.digest), self.b.cast(bits, Ty::U32));
        let shuffled = self.with_constant(BinaryOp::Mul, old, 0x0100_0193);
        let new = self.b.binary(BinaryOp::Add, shuffled, bits);
        self.b.set(self.digest, new);
    }

    /// Generates a part that shrinking may prune, which gives `None`.
    fn part<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let seed = self.rng.u64(..);
        let id = (seed >> 36) as u32;
        if self.case.pruned.contains(&id) {
            return None;
        }
        self.parts.push(id);
        self.b.set_location(SourceLoc {
            file: "random",
            line: self.parts.len() as u32,
            column: 1,
        });
        Some(self.with_seed(seed, generate))
    }

    /// Generates something whose count of draws must not disturb what follows.
    fn apart<T>(&mut self, generate: impl FnOnce(&mut Self) -> T) -> T {
        let seed = self.rng.u64(..);
        self.with_seed(seed, generate)
    }

    fn with_seed<T>(&mut self, seed: u64, generate: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.rng, Rng::with_seed(seed));
        let made = generate(self);
        self.rng = outer;
        made
    }

    /// Picks among things with ids, in a way that the absence of others does not change.
    fn pick<T>(salt: u64, things: impl Iterator<Item = (u64, T)>) -> Option<T> {
        let rank = |id: u64| {
            let mut hasher = DefaultHasher::new();
            (salt, id).hash(&mut hasher);
            hasher.finish()
        };
        things
            .max_by_key(|(id, _)| rank(*id))
            .map(|(_, thing)| thing)
    }

    fn pick_name(&mut self, spread: Spread, fits: impl Fn(&Name) -> bool) -> Option<Name> {
        let allowed = self
            .names
            .iter()
            .filter(|name| fits(name) && (spread == Spread::Any || name.spread == spread));
        Self::pick(self.rng.u64(..), allowed.map(|name| (name.id, *name)))
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn one_of<T: Copy>(&mut self, things: &[T]) -> T {
        things[self.rng.usize(..things.len())]
    }

    /// One of the choices, each as likely as its weight.
    fn weighted<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let mut left = self
            .rng
            .u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
        let chosen = choices.iter().find(|(weight, _)| {
            let hit = left < *weight;
            left = left.wrapping_sub(*weight);
            hit
        });
        chosen.expect("the draw is below the sum").1
    }

    fn some_spread(&mut self) -> Spread {
        if self.chance(35) {
            Spread::Uniform
        } else {
            Spread::Any
        }
    }

    fn units(&self) -> u64 {
        self.cube_dim.iter().product::<u32>().into()
    }

    fn cubes(&self) -> u64 {
        self.cube_count.iter().product::<u32>().into()
    }

    fn all_units(&self) -> u64 {
        self.units() * self.cubes()
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let constant = self.b.constant(self.b.ty(a), bits);
        self.b.binary(op, a, constant)
    }

    /// As `with_constant`, but the number is often a scalar argument, which the compiler cannot see.
    fn with_number(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let ty = self.b.ty(a);
        if self.chance(65) {
            return self.with_constant(op, a, bits);
        }
        let number = self.argument(ty, bits);
        self.b.binary(op, a, number)
    }

    fn argument(&mut self, ty: Ty, bits: u64) -> Value {
        self.scalars.push(bits & ty.mask());
        self.b.scalar_arg(ty)
    }

    fn compare_constant(&mut self, op: CompareOp, a: Value, bits: u64) -> Value {
        let constant = self.b.constant(self.b.ty(a), bits);
        self.b.compare(op, a, constant)
    }
}
