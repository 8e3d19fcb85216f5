//! Writes a planned kernel as LLVM text, with one unit on each lane of explicit vectors.
//!
//! Invariants:
//! 1. Code runs only if some lane is active, so a uniform load, store or check needs no mask.
//! 2. Inactive lanes hold arbitrary numbers, never poison, and reach no memory.
//! 3. A fault ends the run at once. The outputs are lost anyway, so no unit needs to go on.

mod arith;
mod atomic;
mod checks;
mod control;
mod cube;
mod divide;
mod frame;
mod linear;
mod loops;
mod masks;
mod memory;
mod plane;
mod scattered;
mod text;
mod values;
mod window;

use gridlane_ir::{Inst, Kernel, Op, Value};
use gridlane_runtime::{Error, Result};
use rustc_hash::FxHashMap;

use crate::plan::{self, Facts, Home, Machine, Place, Strand, Weaves};
use control::Merge;
use frame::Frame;
use text::{Label, Reg, Text, int64};
use values::Bindings;
use window::Pane;

/// A kernel as LLVM text, and what running it takes.
pub(crate) struct Module {
    pub(crate) text: String,
    pub(crate) scratch_bytes: u64,
    /// `None` if it has loops.
    pub(crate) cycles_per_cube: Option<f64>,
}

/// The plane whose code is being written.
#[derive(Clone, Copy)]
struct Plane {
    /// Its lanes: the layout's width, or fewer if only its first units take part.
    width: u32,
    /// Its number in the cube.
    index: Reg,
    row: Reg,
    /// Lane 0's place in the row.
    start: Reg,
}

struct Emitter<'a> {
    kernel: &'a Kernel,
    facts: &'a Facts<'a>,
    machine: &'a Machine,
    homes: Vec<Option<Home>>,
    places: Vec<Place>,
    weaves: &'a Weaves<'a>,
    text: Text,
    frame: Frame,
    bindings: Bindings,
    /// Where each saved value starts in the scratch memory.
    slots: FxHashMap<Value, u64>,
    cube_pos: [Reg; 3],
    /// The one row to run, if the loop over rows is outside the loop over cubes.
    only_row: Option<Reg>,
    plane: Plane,
    /// The active lanes; `None` if all are.
    mask: Option<Reg>,
    /// The constructs around this point, outermost first.
    merges: Vec<Merge<'a>>,
    /// Where lanes may be waiting, outermost first. Control goes to the last when none is active.
    resumes: Vec<Label>,
    /// Set while computing lanes that are known not to be linear, so that no test asks again.
    off_line: bool,
    /// The windows of the loops around this point.
    panes: Vec<Pane<'a>>,
    /// How many more instructions may be written twice, with and without a mask.
    copy_budget: usize,
    /// How many more lanes of strided accesses may be written one by one.
    lane_budget: u32,
}

/// Beyond this many instructions, code that is written twice would cost too much compile time.
const COPY_BUDGET: usize = 1500;
const LANE_BUDGET: u32 = 96;

pub(crate) fn emit(kernel: &Kernel, machine: &Machine) -> Result<Module> {
    let facts = Facts::of(kernel, machine);
    let (block, homes) = plan::split(&facts);
    let places = plan::places(&facts);
    let weaves = Weaves::of(&facts);
    let mut text = Text::default();
    text.wide_masks = machine.wide_masks;
    let frame = Frame::new(&mut text, &facts, &places);
    let mut emitter = Emitter {
        kernel,
        facts: &facts,
        machine,
        homes,
        places,
        weaves: &weaves,
        text,
        frame,
        bindings: Bindings::default(),
        slots: FxHashMap::default(),
        cube_pos: [int64(0); 3],
        only_row: None,
        plane: Plane::FIRST,
        mask: None,
        merges: Vec::new(),
        resumes: Vec::new(),
        off_line: false,
        panes: Vec::new(),
        copy_budget: COPY_BUDGET,
        lane_budget: LANE_BUDGET,
    };
    emitter.run_of_cubes(&block);
    let Emitter { frame, text, .. } = emitter;
    if let Some(bytes) = text.lacked {
        return Err(Error::out_of_host_memory(bytes));
    }
    let loops = kernel
        .body
        .walk()
        .any(|inst| matches!(inst.op, Op::Loop { .. }));
    Ok(Module {
        scratch_bytes: frame.scratch_bytes(),
        text: format!("; {:?}\n{}", facts.layout, frame.finish(text)),
        cycles_per_cube: (!loops).then_some(facts.cycles_per_cube),
    })
}

impl Plane {
    /// What scalar code of the cube sees.
    const FIRST: Self = Self {
        width: 1,
        index: int64(0),
        row: int64(0),
        start: int64(0),
    };
}

impl<'a> Emitter<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let result = inst.results.first().copied();
        match (&inst.op, result) {
            (Op::Pure(expr), Some(result)) => self.pure(result, *expr),
            (Op::Load { memory, index }, Some(result)) => self.load(result, *memory, *index),
            (Op::CubeLoad { memory, index, .. }, Some(result)) => {
                self.cube_load(result, *memory, *index)
            }
            (
                Op::Store {
                    memory,
                    index,
                    value,
                },
                _,
            ) => match self.weaves.strand(inst) {
                None => self.store(*memory, *index, *value),
                Some(Strand::Deferred) => {}
                Some(Strand::Last(lowest, values)) => self.store_woven(*memory, *lowest, values),
            },
            (Op::Atomic { memory, index, op }, _) => self.atomic(result, *memory, *index, *op),
            (Op::CheckIndex { site, index, len }, _) => self.check_index(*site, *index, *len),
            (
                Op::Require {
                    site,
                    cond,
                    details,
                    values,
                },
                _,
            ) => self.require(*site, *cond, *details, values),
            (Op::Plane(op), Some(result)) => self.plane_op(result, *op),
            (Op::Print { format, args }, _) => self.print(*format, args),
            (
                Op::If {
                    label,
                    cond,
                    then,
                    otherwise,
                },
                _,
            ) => self.branch(inst, *label, *cond, [then, otherwise]),
            (
                Op::Loop {
                    label,
                    params,
                    inits,
                    body,
                },
                _,
            ) => self.repeat(inst, *label, params, inits, body),
            (Op::Scope { label, body }, _) => self.scope(inst, *label, body),
            (Op::Declare(_), _) => {}
            _ => unreachable!("segments hold no barrier, and the verifier counts results"),
        }
    }
}
