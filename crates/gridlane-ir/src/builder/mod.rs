//! Builds a kernel one instruction at a time.
//!
//! No call fails: the first error is kept for [`Builder::finish`], and from then on, as in code
//! that control cannot reach, instructions are dropped but still give typed values.

mod checks;
mod control;
mod matrix;
mod memory;
mod position;
mod values;

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};
use core::mem;

use crate::maps::FxHashMap;

use crate::{
    Exit, Expr, Inst, Kernel, KernelError, Loc, MAX_INSTRUCTIONS, MAX_LOCAL_BYTES, Op, Options,
    Region, SourceLoc, Space, Ty, Value, Values, analysis, passes, with_stack_for,
};
pub use checks::Attempt;
pub use control::Depth;
use control::Frame;
pub use memory::Variable;
pub use position::Position;

/// Builds a [`Kernel`], folding constants as it goes.
///
/// A value made inside a branch, loop or scope is not visible after it: carry it out in a
/// [`Variable`]. Constants, arguments, buffer lengths and built-ins are visible everywhere.
pub struct Builder {
    kernel: Kernel,
    /// The open regions, outermost first. Never empty.
    frames: Vec<Frame>,
    loc: Loc,
    locations: FxHashMap<(usize, u32, u32), u32>,
    calls: FxHashMap<(u32, u32), u32>,
    everywhere: FxHashMap<Expr, Value>,
    emitted: usize,
    error: Option<KernelError>,
}

impl Builder {
    /// Starts an empty kernel.
    pub fn new(name: &str, options: Options) -> Self {
        Self::resume(Kernel::empty(name.into(), options))
    }

    fn resume(kernel: Kernel) -> Self {
        Self {
            kernel,
            frames: vec![Frame::root()],
            loc: Loc::UNKNOWN,
            locations: FxHashMap::default(),
            calls: FxHashMap::default(),
            everywhere: FxHashMap::default(),
            emitted: 0,
            error: None,
        }
    }

    /// What the kernel is specialised on.
    pub const fn options(&self) -> Options {
        self.kernel.options
    }

    /// Gives the instructions that follow this place in the source.
    pub fn set_location(&mut self, location: SourceLoc) {
        let all = &mut self.kernel.locations;
        let key = (
            location.file.as_ptr().addr(),
            location.line,
            location.column,
        );
        self.loc.place = *self.locations.entry(key).or_insert_with(|| {
            all.push(location);
            all.len() as u32 - 1
        });
    }

    /// Makes the instructions that follow part of a call from the current location.
    pub fn enter_call(&mut self) {
        let (all, from) = (&mut self.kernel.calls, self.loc);
        self.loc.call = *self
            .calls
            .entry((from.place, from.call))
            .or_insert_with(|| {
                all.push(from);
                all.len() as u32
            });
    }

    /// Goes back to where the innermost call was made.
    pub fn leave_call(&mut self) {
        if let Some(call) = self.loc.call.checked_sub(1) {
            self.loc = self.kernel.calls[call as usize];
        }
    }

    /// The place last given to [`set_location`](Self::set_location).
    pub fn location(&self) -> SourceLoc {
        self.kernel[self.loc]
    }

    /// Refuses the kernel, at the current location, unless it already has an error.
    pub fn refuse(&mut self, message: impl Into<String>) {
        self.fail(KernelError::Refused {
            location: self.location(),
            message: message.into(),
        });
    }

    /// Whether the kernel has an error, so that a front end can stop unrolling and inlining.
    pub const fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// The first error so far.
    pub const fn error(&self) -> Option<&KernelError> {
        self.error.as_ref()
    }

    fn fail(&mut self, error: KernelError) {
        self.error.get_or_insert(error);
    }

    fn too_large(&mut self, what: &'static str, limit: u64, remedy: &'static str) {
        self.fail(KernelError::TooLarge {
            location: self.location(),
            what,
            limit,
            remedy,
        });
    }

    fn malformed(&mut self, message: &str) {
        self.fail(KernelError::Malformed {
            location: self.location(),
            message: message.into(),
        });
    }

    fn push_at(&mut self, depth: usize, inst: Inst) {
        self.emitted += 1;
        if self.emitted > MAX_INSTRUCTIONS {
            let remedy = "unroll less, or split it";
            self.too_large("instructions", MAX_INSTRUCTIONS as u64, remedy);
        }
        if let Some(frame) = self.frames.get_mut(depth)
            && frame.region.exit.yields()
            && self.error.is_none()
        {
            frame.region.insts.push(inst);
        }
    }

    fn effect(&mut self, op: Op) {
        self.push_at(
            self.frames.len() - 1,
            Inst {
                op,
                results: Values::new(),
                loc: self.loc,
            },
        );
    }

    fn define_at(&mut self, depth: usize, op: Op, ty: Ty) -> Value {
        let value = self.kernel.new_value(ty);
        self.push_at(
            depth,
            Inst {
                op,
                results: Values::from_slice(&[value]),
                loc: self.loc,
            },
        );
        value
    }

    fn define(&mut self, op: Op, ty: Ty) -> Value {
        self.define_at(self.frames.len() - 1, op, ty)
    }

    /// Defines an expression that has no operands once, in the outermost region.
    fn define_everywhere(&mut self, expr: Expr, ty: Ty) -> Value {
        if let Some(&value) = self.everywhere.get(&expr) {
            return value;
        }
        let value = self.define_at(0, Op::Pure(expr), ty);
        self.everywhere.insert(expr, value);
        value
    }

    /// Hashes what has been built outside any open region. Unlike a [`Kernel`]'s hash, this covers
    /// the places and names that faults report, but still not the text that a [`Format`](crate::Format) makes.
    pub fn hash_with_locations(&self, state: &mut (impl Hasher + Send)) {
        let (kernel, body) = (&self.kernel, &self.frames[0].region);
        with_stack_for(body.depth(), || (kernel, body).hash(state));
        (&kernel.locations, kernel.calls.len()).hash(state);
        let of_checks = kernel.notes.iter().map(|notes| notes.loc);
        let of_code = body.walk().map(|inst| inst.loc);
        for loc in of_checks.chain(of_code).chain(kernel.calls.iter().copied()) {
            (loc.place, loc.call).hash(state);
        }
        for notes in &kernel.notes {
            notes.indexed.hash(state);
        }
    }

    /// Verifies the kernel, turns its variables into values, simplifies it and checks its barriers.
    ///
    /// # Errors
    /// The first error met while building, a divergent barrier, or a broken rule of the IR.
    pub fn finish(self) -> Result<Kernel, KernelError> {
        let mut kernel = self.finish_as_built()?;
        with_stack_for(kernel.body.depth(), move || {
            passes::optimise_as_keyed(&mut kernel);
            check_local_bytes(&kernel)?;
            analysis::settle_barriers(&mut kernel)?;
            analysis::check_fragments(&kernel)?;
            if cfg!(debug_assertions) {
                kernel.verify()?;
            }
            Ok(kernel)
        })
    }

    /// The kernel just as it was built: verified, but through no pass and with its barriers not
    /// checked. Only an interpreter can run it, to test the passes.
    ///
    /// # Errors
    /// The first error met while building, or a broken rule of the IR.
    pub fn finish_as_built(mut self) -> Result<Kernel, KernelError> {
        if self.frames.len() != 1 {
            self.malformed("a branch, loop or scope was never ended");
        }
        if let Some(error) = self.error {
            return Err(error);
        }
        self.kernel.body = self.frames.swap_remove(0).region;
        self.kernel.record_accesses();
        self.kernel.verify()?;
        Ok(self.kernel)
    }
}

fn check_local_bytes(kernel: &Kernel) -> Result<(), KernelError> {
    if kernel.local_bytes() <= MAX_LOCAL_BYTES {
        return Ok(());
    }
    let arrays = kernel.body.walk().filter_map(|inst| match inst.op {
        Op::Declare(memory) => match kernel[memory].space {
            Space::Local { len, .. } => Some((len, inst.loc)),
            _ => None,
        },
        _ => None,
    });
    Err(KernelError::TooLarge {
        location: arrays
            .max()
            .map_or(SourceLoc::UNKNOWN, |(_, loc)| kernel[loc]),
        what: "bytes of local arrays for each unit",
        limit: MAX_LOCAL_BYTES,
        remedy: "keep large data in a buffer",
    })
}

impl Kernel {
    /// Replaces expressions by code. `expand` gets each one with its type; if it gives a value,
    /// what it built takes the expression's place. Follow it with [`passes::optimise`].
    ///
    /// # Errors
    /// The first error that `expand` caused in the builder.
    #[doc(hidden)]
    pub fn expand(
        self,
        mut expand: impl FnMut(&mut Builder, Expr, Ty) -> Option<Value>,
    ) -> Result<Self, KernelError> {
        self.replace(|builder, inst| match inst.op {
            Op::Pure(expr) => expand(builder, expr, builder.ty(inst.results[0])).map(Some),
            _ => None,
        })
    }

    /// As [`expand`](Self::expand), for any instruction with no regions. `replace` gives `None` to keep
    /// it, and otherwise its result, if it has one.
    ///
    /// # Errors
    /// The first error that `replace` caused in the builder.
    #[doc(hidden)]
    pub fn replace(
        mut self,
        mut replace: impl FnMut(&mut Builder, &Inst) -> Option<Option<Value>>,
    ) -> Result<Self, KernelError> {
        let mut body = mem::take(&mut self.body);
        let mut builder = Builder::resume(self);
        body.for_each_region_mut(|region| {
            builder.everywhere.clear();
            for mut inst in mem::take(&mut region.insts) {
                builder.loc = inst.loc;
                let replaced = replace(&mut builder, &inst);
                let built: &mut Region = &mut builder.frames[0].region;
                debug_assert_eq!(built.exit, Exit::default());
                region.insts.append(&mut built.insts);
                match replaced {
                    Some(None) => continue,
                    Some(Some(value)) => inst.op = Op::Pure(Expr::Bitcast(value)),
                    None => {}
                }
                region.insts.push(inst);
            }
        });
        builder.frames[0].region = body;
        builder.finish_as_built()
    }
}
