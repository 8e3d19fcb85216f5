//! The public builder: the tracer's places and layouts, driven by method calls.
//!
//! For a `#[kernel]`, rustc has checked types, scopes and mutability before the tracer runs. Here
//! nothing has, so this module does, and the tracer and the IR see only what rustc would accept:
//!
//! 1. A handle is looked up before each use. That proves that it is this builder's, and that the
//!    region in which it was made is still open.
//! 2. Each entry carries its [`Type`], which each operation checks first.
//! 3. After the first error nothing more is built, and handles name no entry.

mod calls;
mod closures;
mod control;
mod places;
mod types;
mod values;

use std::cell::RefCell;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use gridlane_ir::{self as ir, SourceLoc};
use gridlane_runtime::intern;

use super::{Flow, Tracer, panic_in, value, with_tracer};
use crate::DeviceProperties;
use calls::Call;
pub use calls::Signature;
pub(super) use closures::Built;
pub(crate) use closures::Writer;
use control::Region;
use places::Located;
pub(crate) use places::{Parameter, Passing};
pub use types::Type;

/// The most bytes in the name of a kernel, a parameter, an array or a file.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// Writes the code that one unit of a kernel runs. [`Client::compile`](crate::Client::compile)
/// lends one to its closure.
///
/// No method fails or panics. The first mistake is kept, with the line that made it, and `compile`
/// returns it. From then on the builder does nothing, and calls none of the closures that it is given.
pub struct Builder(RefCell<State>);

/// A number, a `bool` or an aggregate that a unit has computed. It never changes.
///
/// It belongs to one [`Builder`], and can be used until the end of the branch, loop or block in which
/// it was made. To carry it further, store it in a [variable](Builder::variable).
#[derive(Clone, Copy, Debug)]
pub struct Value(Handle);

/// Somewhere to load from and store to: a buffer, a tensor, an array, a variable, or a part of one.
///
/// Like a [`Value`], it can be used until the end of the branch, loop or block in which it was made.
#[derive(Clone, Copy, Debug)]
pub struct Place(Handle);

/// Names a loop or a block, so that code inside it can [leave](Builder::leave) it.
#[derive(Clone, Copy, Debug)]
pub struct Label(Handle);

#[derive(Clone, Copy, Debug)]
struct Handle {
    builder: u64,
    entry: usize,
}

/// What a handle names.
#[derive(Clone)]
enum Named {
    Value(value::Value, Type),
    Place(Located),
    /// With the position of its region among the open ones.
    Label(ir::Label, usize),
}

struct Entry {
    named: Named,
    /// The position and the number of the region that it is visible in.
    region: (usize, usize),
    made_at: SourceLoc,
}

struct State {
    tracer: Tracer,
    id: u64,
    entries: Vec<Entry>,
    /// The open regions, outermost first. Never empty.
    regions: Vec<Region>,
    regions_opened: usize,
    /// What stands in for the caller's line.
    location: Option<SourceLoc>,
    declared: Declared,
    /// Whether it writes a closure inside another kernel, and so can have no parameters.
    is_closure: bool,
}

/// What is known of a kernel besides its IR.
#[derive(Default)]
pub(crate) struct Declared {
    pub(crate) parameters: Vec<Parameter>,
    /// These decide the text of its prints and assertions.
    pub(crate) calls: Vec<Call>,
}

/// Has `body` build a kernel. An error that belongs to no one call is reported at `caller`.
pub(crate) fn build(
    empty: ir::Builder,
    properties: &DeviceProperties,
    caller: SourceLoc,
    body: impl FnOnce(&Builder) + Send,
) -> (ir::Builder, Declared) {
    let (mut body, mut declared) = (Some(body), Declared::default());
    let built = with_tracer(empty, properties, &mut |tracer| {
        let builder = Builder(RefCell::new(State::new(tracer)));
        let panic = body.take().and_then(|body| panic_in(|| body(&builder)));
        let mut state = builder.0.into_inner();
        state.tracer.ir.set_location(caller);
        if let Some(message) = panic {
            let message = format!("the code that builds the kernel panicked: {message}");
            state.tracer.ir.refuse(message);
        }
        let _ = state.check_open_regions(1);
        declared = state.declared;
        state.tracer.ir
    });
    (built, declared)
}

impl Builder {
    /// Makes errors, faults and the sanitizer's reports give this place for the code that follows.
    /// Until it is first called, they give the line of Rust that called each method.
    ///
    /// A process keeps each file name once, for good, and up to 4 MiB of them. Any further name is
    /// reported as `<name not kept>`, with its line and column.
    #[track_caller]
    pub fn set_location(&self, file: &str, line: u32, column: u32) {
        self.attempt(|state| {
            state.check_name(file)?;
            let file = intern::within_budget(file);
            state.location = Some(SourceLoc { file, line, column });
            Ok(())
        });
    }

    /// Makes `compile` fail with this message at the current location, unless it already has an error.
    #[track_caller]
    pub fn refuse(&self, message: &str) {
        self.attempt(|state| state.refuse::<()>(message));
    }

    /// Does `work` at the caller's location. `None` means that the kernel has an error.
    #[track_caller]
    fn attempt<T>(&self, work: impl FnOnce(&mut State) -> Flow<T>) -> Option<T> {
        let state = &mut *self.0.borrow_mut();
        if state.tracer.ir.has_failed() {
            return None;
        }
        let location = state.location.unwrap_or(SourceLoc::caller());
        state.tracer.ir.set_location(location);
        let outcome = state.tracer.step().and_then(|()| work(state));
        outcome.or_else(|_| state.tracer.mismatched()).ok()
    }

    #[track_caller]
    fn make(&self, work: impl FnOnce(&mut State) -> Flow<Handle>) -> Handle {
        self.attempt(work).unwrap_or_else(|| Handle {
            builder: self.0.borrow().id,
            entry: usize::MAX,
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

impl State {
    fn new(tracer: Tracer) -> Self {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        Self {
            tracer,
            id: BUILDERS.fetch_add(1, Ordering::Relaxed),
            entries: Vec::new(),
            regions: vec![Region::default()],
            regions_opened: 0,
            location: None,
            declared: Declared::default(),
            is_closure: false,
        }
    }

    fn refuse<T>(&mut self, message: impl Into<String>) -> Flow<T> {
        self.tracer.refuse(message)
    }

    fn check_name(&mut self, name: &str) -> Flow<()> {
        match name.len() {
            ..=MAX_NAME_BYTES => Ok(()),
            bytes => self.refuse(format!(
                "a name has at most {MAX_NAME_BYTES} bytes, and this one has {bytes}; shorten it"
            )),
        }
    }

    /// A handle that lasts as long as the innermost region.
    fn add(&mut self, named: Named) -> Handle {
        self.add_in(self.regions.len() - 1, named)
    }

    /// A handle for what the IR makes visible everywhere.
    fn add_everywhere(&mut self, named: Named) -> Handle {
        self.add_in(0, named)
    }

    fn add_in(&mut self, depth: usize, named: Named) -> Handle {
        self.entries.push(Entry {
            named,
            region: (depth, self.regions[depth].number),
            made_at: self.tracer.ir.location(),
        });
        Handle {
            builder: self.id,
            entry: self.entries.len() - 1,
        }
    }

    /// What a handle names, if it may be used here. Errors call it a `what`.
    fn look_up(&mut self, handle: Handle, what: &str) -> Flow<Named> {
        let entry = self.entries.get(handle.entry);
        let Some(entry) = entry.filter(|_| handle.builder == self.id) else {
            return self.refuse(format!(
                "this {what} belongs to another builder; make it again in this kernel"
            ));
        };
        let (depth, number) = entry.region;
        if (self.regions.get(depth)).is_some_and(|open| open.number == number) {
            return Ok(entry.named.clone());
        }
        let remedy = match entry.named {
            Named::Value(..) => "carry it out in a variable",
            Named::Place(_) => "make it before that starts",
            Named::Label(..) => "only the code inside can leave that",
        };
        let made_at = entry.made_at;
        self.refuse(format!(
            "this {what} is out of scope: it was made at {made_at}, for a branch, loop or block \
             that has ended; {remedy}"
        ))
    }
}
