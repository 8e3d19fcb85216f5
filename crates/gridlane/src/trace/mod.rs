//! Turns a kernel's syntax tree into IR, by running it on symbolic values.
//!
//! Calls are inlined, aggregates are taken apart into scalars, and references exist only here, as
//! [`Place`]s. Control flow on constants is followed; any other becomes regions of the IR.
//!
//! The public [`builder`] drives the same places and layouts by method calls, in place of a tree.
//!
//! Memory safety rests on one rule: a place in memory is read or written only where its index is
//! known to be in range. That is after its check, inside a loop that counts up to the length, or
//! under a test of the `Option` that holds the reference.

#![allow(
    missing_docs,
    reason = "what is public here is for generated code only"
)]

pub(crate) mod builder;
mod call;
mod control;
mod expr;
mod faults;
mod gather;
mod host;
mod iterate;
mod layout;
mod methods;
mod operators;
mod parameters;
mod pattern;
mod place;
mod print;
mod storage;
mod ty;
mod value;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use gridlane_ir::{self as ir, Builder, SourceLoc};
use gridlane_runtime::process::room;
use gridlane_syntax::{At, Function, Label, Local, Slot};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::DeviceProperties;
use crate::language::comptime::set_target;
use crate::support::{Entry, Item};
use control::Target;
pub use parameters::Parameters;
use place::Place;
pub use ty::{Comparison, Fieldwise, Shape, Ty, Variant};
use value::Value;

/// A value of the IR.
type Id = ir::Value;

/// The tracer's own stack, which is reserved but hardly touched. It recurses as the source nests.
const STACK_BYTES: usize = 128 << 20;
/// For a process that is near its limit on memory.
const SMALL_STACK_BYTES: usize = 16 << 20;
/// What it may use of the caller's stack, if it cannot have a thread.
const BORROWED_STACK_BYTES: usize = 512 << 10;
/// Expressions evaluated for one kernel, each round of an unrolled loop and each call counted anew.
const MAX_STEPS: u64 = 4_000_000;

/// Why an expression has no value.
enum Stop {
    /// Control does not get past it, or only in a unit that has faulted.
    Diverged,
    /// Every unit here leaves the target with this index, so no IR is needed to do it.
    Leave(usize, Value),
    /// The builder holds an error.
    Failed,
}

type Flow<T = Value> = Result<T, Stop>;

/// A function, for one choice of its generic arguments.
struct Unit {
    function: Function,
    entries: Vec<Entry>,
    files: Vec<&'static str>,
    /// What its constants came to, so that a large table is read from the host once.
    constants: RefCell<FxHashMap<Slot, Value>>,
}

/// One call of a function or a closure.
struct Frame {
    unit: Rc<Unit>,
    locals: FxHashMap<Local, Place>,
    /// For each variable, the closures without `move` that have captured it.
    lent: FxHashMap<Local, Vec<Rc<value::Code>>>,
}

struct Tracer {
    ir: Builder,
    frames: Vec<Frame>,
    /// By the address of the function that describes each.
    units: FxHashMap<usize, Rc<Unit>>,
    tables: FxHashMap<(ir::Ty, Vec<u64>), ir::Memory>,
    /// For each array in memory, the first variable that held it.
    array_names: FxHashMap<ir::Memory, Arc<str>>,
    targets: Vec<Target>,
    /// The open loops of the IR, each with a number of its own.
    loops: Vec<Label>,
    /// Those of them that read a variable before it had all the kinds of value that it can hold.
    stale: FxHashSet<Label>,
    /// The open branches and loops of the IR.
    run_time_regions: usize,
    last_label: Label,
    /// Values that are known to be at most `i64::MAX`.
    fits_i64: FxHashSet<Id>,
    steps: u64,
    stack_top: usize,
    stack_bytes: usize,
}

/// Builds a kernel. `declare` adds its parameters and gives its function.
pub fn trace(
    builder: Builder,
    properties: &DeviceProperties,
    declare: &(dyn Fn(&mut Parameters) -> Entry + Sync),
) -> Builder {
    with_tracer(builder, properties, &mut |tracer| {
        let mut parameters = Parameters::new(tracer);
        let panic = panic_in(|| {
            let kernel = declare(&mut parameters);
            parameters.call(kernel);
        });
        let mut builder = parameters.into_builder();
        if let Some(message) = panic {
            builder.refuse(format!("comptime code panicked: {message}"));
        }
        builder
    })
}

/// Calls `body` at most once, on as large a stack as can be had. Every kernel is built in here.
fn with_tracer(
    builder: Builder,
    properties: &DeviceProperties,
    body: &mut (dyn FnMut(Tracer) -> Builder + Send),
) -> Builder {
    let options = builder.options();
    let mut builder = Some(builder);
    let mut work = |stack_bytes| {
        builder
            .take()
            .map(|builder| run(builder, properties, body, stack_bytes))
    };
    let mut apart = |stack_bytes: usize, spare: u64| {
        if !room::has(stack_bytes as u64 + spare) {
            return None;
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new()
                .name("gridlane-trace".into())
                .stack_size(stack_bytes);
            let work = || room::has_heap().then(|| work(stack_bytes - (8 << 20)))?;
            thread.spawn_scoped(scope, work).ok()?.join().ok()?
        })
    };
    apart(STACK_BYTES, room::HEAP_BYTES)
        .or_else(|| {
            room::note_shortage();
            apart(SMALL_STACK_BYTES, 0)
        })
        .or_else(|| work(BORROWED_STACK_BYTES))
        .unwrap_or_else(|| {
            let mut failed = Builder::new("unknown", options);
            failed.refuse("the thread that traced the kernel died");
            failed
        })
}

fn run(
    builder: Builder,
    properties: &DeviceProperties,
    body: &mut dyn FnMut(Tracer) -> Builder,
    stack_bytes: usize,
) -> Builder {
    let outer = set_target(Some(properties.clone()));
    let builder = body(Tracer::new(builder, stack_bytes));
    set_target(outer);
    builder
}

/// Runs the user's code, and gives the message of its panic if it has one.
fn panic_in(code: impl FnOnce()) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(code)).err()?;
    let text = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or_else(|| panic.downcast_ref::<&str>().copied());
    Some(text.unwrap_or("with no message").to_owned())
}

#[inline(never)]
fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl Tracer {
    fn new(ir: Builder, stack_bytes: usize) -> Self {
        Self {
            ir,
            frames: Vec::new(),
            units: FxHashMap::default(),
            tables: FxHashMap::default(),
            array_names: FxHashMap::default(),
            targets: Vec::new(),
            loops: Vec::new(),
            stale: FxHashSet::default(),
            run_time_regions: 0,
            last_label: 1 << 30,
            fits_i64: FxHashSet::default(),
            steps: 0,
            stack_top: stack_address(),
            stack_bytes,
        }
    }

    /// Refuses the kernel, at the code being traced.
    fn refuse<T>(&mut self, message: impl Into<String>) -> Flow<T> {
        self.ir.refuse(message);
        Err(Stop::Failed)
    }

    /// Refuses what rustc accepted but the tracer has no meaning for.
    fn unsupported<T>(&mut self, what: &str) -> Flow<T> {
        self.refuse(format!(
            "device code cannot {what}; write it with numbers, indices and loops"
        ))
    }

    /// Counts one expression against the limits.
    fn step(&mut self) -> Flow<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return self.refuse(format!("the kernel has more than {MAX_STEPS} expressions once loops are unrolled and calls inlined; unroll less"));
        }
        if self.stack_top.abs_diff(stack_address()) > self.stack_bytes {
            return self
                .refuse("expressions and calls nest too deeply here; split this into statements");
        }
        if self.ir.has_failed() {
            Err(Stop::Failed)
        } else {
            Ok(())
        }
    }

    /// Gives what follows this place in the current function.
    fn locate(&mut self, at: At) {
        let file = self
            .frames
            .last()
            .and_then(|frame| frame.unit.files.get(at.file as usize));
        if let Some(&file) = file {
            self.ir.set_location(SourceLoc {
                file,
                line: at.line,
                column: at.column,
            });
        }
    }

    fn item(&mut self, slot: Slot) -> Flow<Item> {
        match self
            .frames
            .last()
            .and_then(|frame| frame.unit.entries.get(slot as usize))
        {
            Some(Entry(Item::Hiding(path))) => self.refuse(format!(
                "`{path}` is not a `#[device]` function, though it has the name of one; add `#[device]` to it, or rename it"
            )),
            Some(Entry(Item::PlainImpl)) => self.refuse(
                "this method belongs to a `#[device]` trait, but the type's `impl` of that trait lacks the attribute; add `#[device]` to the `impl`",
            ),
            Some(entry) => Ok(entry.0),
            None => self.mismatched(),
        }
    }

    fn mismatched<T>(&mut self) -> Flow<T> {
        self.refuse("the tracer and the macro disagree about this code; this is a bug in Gridlane, please report it")
    }

    fn bind(&mut self, local: Local, place: Place) {
        self.name_array(local, &place);
        if let Some(frame) = self.frames.last_mut() {
            frame.locals.insert(local, place);
        }
    }

    fn local(&mut self, local: Local) -> Flow<Place> {
        match self
            .frames
            .last()
            .and_then(|frame| frame.locals.get(&local))
        {
            Some(place) => Ok(place.clone()),
            None => self.mismatched(),
        }
    }
}
