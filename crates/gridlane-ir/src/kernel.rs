//! A kernel, and the tables that its code points into.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::Index;

use crate::maps::FxHashMap;
use smallvec::SmallVec;

use crate::{AtomicOp, Fault, FaultKind, FragmentType, Inst, Op, Region, SourceLoc, Ty};

macro_rules! table_index {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// Its place in its kernel's table, for indexing side tables.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

table_index! {
    /// A constant or the result of an instruction.
    Value,
    /// A buffer argument, a shared array, a local array, a table or a fragment.
    Memory,
    /// Names an `If`, `Loop` or `Scope`. Only the last two can be broken out of.
    Label,
    /// A check that can fault.
    Site,
    /// The text of a `println!`.
    FormatId
}

/// A place in the source, and the calls that led there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loc {
    pub(crate) place: u32,
    /// The innermost call, counted from 1 in the kernel's table of them; 0 for none.
    pub(crate) call: u32,
}

impl Loc {
    pub(crate) const UNKNOWN: Self = Self { place: 0, call: 0 };

    /// Its place in its kernel's table, for indexing side tables.
    pub const fn index(self) -> usize {
        self.place as usize
    }
}

/// Leaves out the calls, which decide no code. Stored tuning results are keyed by a kernel's hash.
impl Hash for Loc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.place.hash(state);
    }
}

/// A short list of values. Only that it derefs to a slice of them is promised.
pub type Values = SmallVec<[Value; 4]>;

/// Turns the bits of a `Print`'s arguments into its text, final newline included.
pub type Format = Arc<dyn Fn(&[u64]) -> String + Send + Sync>;

/// What a kernel is specialised on, besides its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Units along each axis of a cube.
    pub cube_dim: [u32; 3],
    /// If false, a device may skip the checks for which [`Kernel::enforces`] is false.
    pub checked: bool,
    /// Whether a float multiply and an add may be fused into one rounding.
    pub fuse: bool,
}

/// Who can see a memory, and how large it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// An argument, accessed as any mix of types but `Bool`. No two buffers of a launch overlap
    /// unless neither is writable.
    Buffer {
        /// Its number among the launch's buffers.
        binding: u32,
        /// The size of the user's element type, which [`BufferLen`](crate::Expr::BufferLen) counts in.
        element_bytes: u32,
        /// The alignment of the user's element type.
        align: u32,
        /// Whether the launch lends it for writing.
        writable: bool,
    },
    /// One array for each cube; arbitrary until written.
    Shared {
        /// The type of every access.
        ty: Ty,
        /// Elements.
        len: u32,
    },
    /// One array for each unit; arbitrary from its [`Declare`](Op::Declare) until written.
    Local {
        /// The type of every access.
        ty: Ty,
        /// Elements.
        len: u32,
    },
    /// A read-only array, whose elements are the memory's `contents`.
    Table {
        /// The type of every access.
        ty: Ty,
        /// Elements.
        len: u32,
    },
    /// One matrix for each plane, which only a [`FragmentOp`](crate::FragmentOp) reaches; arbitrary until
    /// written. The cubes of a kernel that uses one are made of whole planes.
    Fragment(FragmentType),
}

/// What a kernel's code does to a memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// It loads from it, or reads it atomically.
    pub reads: bool,
    /// It stores to it, or changes it atomically.
    pub writes: bool,
    /// Some access is atomic.
    pub atomic: bool,
}

impl Access {
    /// Whether the code touches the memory at all.
    pub const fn is_used(self) -> bool {
        self.reads || self.writes
    }
}

/// An entry in a kernel's table of memories.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemoryInfo {
    /// The user's name for it: any text, and not unique.
    pub name: Arc<str>,
    /// Who can see it.
    pub space: Space,
    /// What the code does to it. Unused arrays need no storage.
    pub access: Access,
    /// The bits of a table's elements; empty for other memories.
    pub contents: Vec<u64>,
}

/// An entry in a kernel's table of checks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SiteInfo {
    /// The fault that it raises.
    pub kind: FaultKind,
    /// The code that it guards.
    pub location: SourceLoc,
}

/// What only the host needs to know of a check, to describe its fault.
#[derive(Clone)]
pub(crate) struct SiteNotes {
    pub(crate) loc: Loc,
    pub(crate) indexed: Option<Arc<str>>,
    /// An assertion's text, given the bits of so many values.
    pub(crate) message: Option<(Format, usize)>,
}

/// The types of a kernel's values, and the bits of those that are constants.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueTable {
    entries: Vec<(Ty, Option<u64>)>,
    constants: FxHashMap<(Ty, u64), Value>,
}

impl ValueTable {
    pub(crate) fn ty(&self, value: Value) -> Ty {
        self.entries[value.index()].0
    }

    pub(crate) fn bits(&self, value: Value) -> Option<u64> {
        self.entries[value.index()].1
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn fresh(&mut self, ty: Ty) -> Value {
        self.entries.push((ty, None));
        Value(self.entries.len() as u32 - 1)
    }

    pub(crate) fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        let bits = bits & ty.mask();
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            self.entries.push((ty, Some(bits)));
            Value(self.entries.len() as u32 - 1)
        })
    }
}

/// The program of one unit. Its `Display` is a complete listing.
#[derive(Clone)]
pub struct Kernel {
    /// The user's name for it: any text.
    pub name: Arc<str>,
    /// What it is specialised on.
    pub options: Options,
    /// Its code, which yields nothing.
    pub body: Region,
    pub(crate) values: ValueTable,
    pub(crate) labels: u32,
    pub(crate) scalars: Vec<Ty>,
    pub(crate) memories: Vec<MemoryInfo>,
    pub(crate) sites: Vec<SiteInfo>,
    /// One for each site.
    pub(crate) notes: Vec<SiteNotes>,
    pub(crate) locations: Vec<SourceLoc>,
    /// Where each inlined call was made.
    pub(crate) calls: Vec<Loc>,
    pub(crate) formats: Vec<Format>,
}

impl Kernel {
    pub(crate) fn empty(name: Arc<str>, options: Options) -> Self {
        Self {
            name,
            options,
            body: Region::default(),
            values: ValueTable::default(),
            labels: 0,
            scalars: Vec::new(),
            memories: Vec::new(),
            sites: Vec::new(),
            notes: Vec::new(),
            locations: vec![SourceLoc::UNKNOWN],
            calls: Vec::new(),
            formats: Vec::new(),
        }
    }

    /// Units in a cube.
    pub fn units(&self) -> u32 {
        self.options
            .cube_dim
            .iter()
            .fold(1, |units, &dim| units.saturating_mul(dim))
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Ty {
        self.values.ty(value)
    }

    /// The bits of a value, if it is a constant.
    pub fn as_const(&self, value: Value) -> Option<u64> {
        self.values.bits(value)
    }

    /// Every value; some may be unused.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// How many labels there are; some may be unused.
    pub const fn label_count(&self) -> usize {
        self.labels as usize
    }

    /// The types of the scalar arguments, in order.
    pub fn scalars(&self) -> &[Ty] {
        &self.scalars
    }

    /// Every memory; some arrays may be unused.
    pub fn memories(&self) -> impl ExactSizeIterator<Item = (Memory, &MemoryInfo)> {
        self.memories
            .iter()
            .enumerate()
            .map(|(at, info)| (Memory(at as u32), info))
    }

    /// The buffer arguments, in the order of their bindings.
    pub fn buffers(&self) -> impl Iterator<Item = (Memory, &MemoryInfo)> {
        self.memories()
            .filter(|(_, info)| matches!(info.space, Space::Buffer { .. }))
    }

    /// Bytes of the shared arrays that the code uses, without padding.
    pub fn shared_bytes(&self) -> u64 {
        self.array_bytes(|space| matches!(space, Space::Shared { .. }))
    }

    /// Bytes of the local arrays that the code of one unit uses, without padding.
    pub fn local_bytes(&self) -> u64 {
        self.array_bytes(|space| matches!(space, Space::Local { .. }))
    }

    fn array_bytes(&self, wanted: impl Fn(Space) -> bool) -> u64 {
        let used = self
            .memories
            .iter()
            .filter(|info| info.access.is_used() && wanted(info.space));
        used.map(|info| match info.space {
            Space::Shared { ty, len } | Space::Local { ty, len } => {
                u64::from(ty.bytes()) * u64::from(len)
            }
            Space::Buffer { .. } | Space::Table { .. } | Space::Fragment(_) => 0,
        })
        .sum()
    }

    /// The type of the number that an instruction [accesses](Op::access).
    #[doc(hidden)]
    pub fn accessed_type(&self, inst: &Inst) -> Ty {
        match inst.op {
            Op::Store { value, .. }
            | Op::Atomic {
                op: AtomicOp::Store(value),
                ..
            } => self.ty(value),
            _ => self.ty(inst.results[0]),
        }
    }

    /// The type of a fragment.
    ///
    /// # Panics
    /// If the memory is not one.
    pub fn fragment_type(&self, fragment: Memory) -> FragmentType {
        match self[fragment].space {
            Space::Fragment(of) => of,
            other => panic!("{other:?} is no fragment"),
        }
    }

    /// Whether the code has an operation on fragments.
    pub fn has_fragments(&self) -> bool {
        (self.body.walk()).any(|inst| matches!(inst.op, Op::Fragment(_)))
    }

    /// Whether a device must make this check.
    pub fn enforces(&self, site: Site) -> bool {
        self.options.checked || matches!(self[site].kind, FaultKind::Assertion(_))
    }

    /// The site whose [`Site::index`] a device reported.
    pub fn site(&self, index: usize) -> Option<Site> {
        (index < self.sites.len()).then_some(Site(index as u32))
    }

    /// The calls that led to a place, innermost first.
    pub fn callers(&self, loc: Loc) -> impl Iterator<Item = SourceLoc> {
        let caller = |loc: &Loc| Some(self.calls[loc.call.checked_sub(1)? as usize]);
        core::iter::successors(caller(&loc), caller).map(|call| self[call])
    }

    /// The fault that a failed check stands for, on a device that knows only its details.
    pub fn fault(&self, site: Site, details: [u64; 2]) -> Fault {
        self.describe(site, details, &[])
    }

    /// The fault of the unit with this [`UnitIndex`](crate::Builtin::UnitIndex) in this cube. `values`
    /// starts with the bits of those of a [`Require`](Op::Require); any more are ignored.
    pub fn fault_in(
        &self,
        site: Site,
        details: [u64; 2],
        values: &[u64],
        unit: u32,
        cube: [u32; 3],
    ) -> Fault {
        let [x, y, _] = self.options.cube_dim.map(|dim| dim.max(1));
        Fault {
            unit: Some([unit % x, unit / x % y, unit / x / y]),
            cube: Some(cube),
            ..self.describe(site, details, values)
        }
    }

    fn describe(&self, site: Site, details: [u64; 2], values: &[u64]) -> Fault {
        let (SiteInfo { mut kind, location }, notes) =
            (self[site].clone(), &self.notes[site.index()]);
        if let Some((format, count)) = &notes.message
            && let Some(values) = values.get(..*count)
        {
            kind = FaultKind::Assertion(format(values).into());
        }
        Fault {
            kernel: self.name.clone(),
            location,
            kind,
            details,
            is_old: false,
            callers: self.callers(notes.loc).collect(),
            launch: None,
            unit: None,
            cube: None,
            indexed: notes.indexed.clone(),
        }
    }

    /// The formats of its `Print`s, by [`FormatId::index`].
    pub fn formats(&self) -> &[Format] {
        &self.formats
    }

    /// A value that no instruction defines yet, for a pass to use.
    #[doc(hidden)]
    pub fn new_value(&mut self, ty: Ty) -> Value {
        self.values.fresh(ty)
    }

    /// The constant of this type with these bits.
    #[doc(hidden)]
    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.values.constant(ty, bits)
    }

    /// Adds a scalar argument, and gives its number.
    #[doc(hidden)]
    pub fn new_scalar(&mut self, ty: Ty) -> u32 {
        self.scalars.push(ty);
        self.scalars.len() as u32 - 1
    }

    /// A label that nothing has yet, for a pass to use.
    #[doc(hidden)]
    pub const fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// A check that no instruction makes, for a fault that a device finds by itself.
    pub fn new_site(&mut self, kind: FaultKind, location: SourceLoc) -> Site {
        let site = self.new_site_at(kind, Loc::UNKNOWN);
        self.sites[site.index()].location = location;
        site
    }

    /// As [`new_site`](Self::new_site), at an instruction's place and with the calls that led there.
    #[doc(hidden)]
    pub fn new_site_at(&mut self, kind: FaultKind, loc: Loc) -> Site {
        let location = self[loc];
        self.sites.push(SiteInfo { kind, location });
        self.notes.push(SiteNotes {
            loc,
            indexed: None,
            message: None,
        });
        Site(self.sites.len() as u32 - 1)
    }

    /// A memory that nothing uses yet, for a pass to use.
    #[doc(hidden)]
    pub fn new_memory(&mut self, name: &str, space: Space) -> Memory {
        let (access, contents) = (Access::default(), Vec::new());
        self.memories.push(MemoryInfo {
            name: name.into(),
            space,
            access,
            contents,
        });
        Memory(self.memories.len() as u32 - 1)
    }

    /// Brings each memory's [`Access`] up to date with the code.
    #[doc(hidden)]
    pub fn record_accesses(&mut self) {
        self.memories
            .iter_mut()
            .for_each(|info| info.access = Access::default());
        for (memory, how) in self.body.walk().flat_map(|inst| inst.op.touched()) {
            let access = &mut self.memories[memory.index()].access;
            access.reads |= how.reads;
            access.writes |= how.writes;
            access.atomic |= how.atomic;
        }
    }
}

/// Covers all that decides the code made for it. Source locations, calls and the text of prints do not:
/// a device reports their numbers. It recurses, so deep kernels need [`with_stack_for`](crate::with_stack_for).
impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self {
            name,
            options,
            body,
            values,
            labels,
            scalars,
            memories,
            sites,
            notes: _,
            locations: _,
            calls: _,
            formats,
        } = self;
        (name, options, body, &values.entries, labels).hash(state);
        (scalars, memories, formats.len(), sites.len()).hash(state);
        sites.iter().for_each(|site| site.kind.hash(state));
    }
}

impl Index<Memory> for Kernel {
    type Output = MemoryInfo;
    fn index(&self, memory: Memory) -> &MemoryInfo {
        &self.memories[memory.index()]
    }
}

impl Index<Site> for Kernel {
    type Output = SiteInfo;
    fn index(&self, site: Site) -> &SiteInfo {
        &self.sites[site.index()]
    }
}

impl Index<Loc> for Kernel {
    type Output = SourceLoc;
    fn index(&self, loc: Loc) -> &SourceLoc {
        &self.locations[loc.index()]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
