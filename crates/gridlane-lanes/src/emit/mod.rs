//! Writes a planned kernel as vector code, with one unit on each lane.
//!
//! Invariants:
//! 1. Code runs only if some lane is active, so a uniform load, store or check needs no mask.
//!    The exception is an arm that the plan has found able to idle.
//! 2. Inactive lanes hold arbitrary numbers, and change no memory. What they load is in range.
//! 3. A fault ends the run at once. The outputs are lost anyway, so no unit needs to go on.

mod address;
mod arith;
mod atomic;
mod casts;
mod checks;
mod control;
mod cube;
mod divide;
mod dot;
mod each_lane;
mod frame;
mod linear;
mod loops;
mod memory;
mod narrow;
mod pattern;
mod plane;
mod prefetch;
mod print;
mod runs;
mod scattered;
mod shuffled;
mod slope;
mod store;
mod stragglers;
mod tally;
mod values;
mod window;

use gridlane_ir::{Inst, Kernel, Loc, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::ENTRY;
use crate::plan::{self, Facts, Home, Machine, Place, Prover, Role};
use crate::vector::{Code, Label, Module, Name, Reg, int64};
use crate::{Choice, Error, Remark};
use control::Merge;
use frame::Frame;
use stragglers::Straggler;
use values::Bindings;
use window::OpenWindow;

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
    /// How many of the launch's cubes along X one of this kernel's stands for.
    merged: u32,
    machine: &'a Machine,
    prover: &'a Prover,
    homes: Vec<Option<Home>>,
    places: Vec<Place>,
    code: Code,
    frame: Frame,
    bindings: Bindings,
    /// Where each saved value starts in the scratch memory.
    slots: FxHashMap<Value, u64>,
    cube_pos: [Reg; 3],
    /// The one row to run, if the loop over rows is outside the loop over cubes.
    only_row: Option<Reg>,
    plane: Plane,
    /// Set while the plane is one lane of a wider one.
    straggler: Option<Straggler>,
    /// The active lanes; `None` if all are.
    mask: Option<Reg>,
    /// Whether it may be that no lane is active.
    may_idle: bool,
    /// Whether this is a second copy of some code, for the few planes at an edge.
    is_spare: bool,
    /// The loops around this point, with their parameters.
    loops: Vec<(gridlane_ir::Label, &'a [Value])>,
    /// Where the instruction that is being written came from.
    loc: Option<Loc>,
    remarks: Vec<Remark>,
    /// The constructs around this point, outermost first.
    merges: Vec<Merge<'a>>,
    /// Where lanes may be waiting, outermost first. Control goes to the last when none is active.
    resumes: Vec<Label>,
    /// Set while computing lanes that are known not to be linear, so that no test asks again.
    off_line: bool,
    /// The windows of the loops around this point.
    windows: Vec<OpenWindow<'a>>,
    /// The results of dot products that a later one may add to in 16 bits.
    open_sums: FxHashMap<Name, dot::OpenSum>,
    /// How many more instructions may be written twice, with and without a mask.
    copy_budget: usize,
    /// How many more lanes of scattered accesses may be written one by one.
    lane_budget: u32,
}

/// Beyond this many instructions, code that is written twice would cost too much compile time.
const COPY_BUDGET: usize = 1500;
const LANE_BUDGET: u32 = 512;
/// The function of a kernel that has another for the interior of its grid.
const GENERAL: &str = "general";

/// The module of a kernel, and of its version for the interior with the cubes that that merges.
pub(crate) fn emit(
    general: &Facts<'_>,
    interior: Option<(&Facts<'_>, u32)>,
    prover: &Prover,
    has_room: fn(u64) -> bool,
) -> Result<Module, Error> {
    let is_loop = |inst: &Inst| matches!(inst.op, Op::Loop { .. });
    let mut module = Module {
        layout: general.layout,
        interior: interior.map(|(facts, merged)| (facts.layout, merged)),
        remarks: Vec::new(),
        tables: Vec::new(),
        functions: Vec::new(),
        orders_zeros: !general.kernel.options.fuse,
        scratch_bytes: 0,
        cycles_per_cube: (!general.kernel.body.walk().any(is_loop))
            .then_some(general.estimate.cycles),
    };
    let name = interior.map_or(ENTRY, |_| GENERAL);
    let (first, mut remarks) = version(&mut module, name, (general, 1), prover, has_room)?;
    if let Some((facts, merged)) = interior {
        let (second, inner) = version(&mut module, "interior", (facts, merged), prover, has_room)?;
        // What the interior has is slow for most cubes. What it lacks may be, if few are in it.
        let is_access = |inst: &&Inst| inst.op.access().is_some() || is_loop(inst);
        let kept: FxHashSet<Loc> = (facts
            .kernel
            .body
            .walk()
            .filter(is_access)
            .map(|inst| inst.loc))
        .collect();
        remarks.retain(|it| it.choice != Choice::Spill && !kept.contains(&it.loc));
        remarks.extend(inner);
        module
            .functions
            .push(frame::choose_version([first, second], has_room));
        let choices = [
            Some(Choice::Interior),
            (merged > 1).then_some(Choice::MergedCubes),
        ];
        for inst in general.kernel.body.insts.iter().take(1) {
            let loc = inst.loc;
            remarks.extend(
                choices
                    .into_iter()
                    .flatten()
                    .map(|choice| Remark { loc, choice }),
            );
        }
    }
    remarks.sort_unstable();
    remarks.dedup();
    Ok(Module { remarks, ..module })
}

/// Adds the functions of one version, and gives the number of the last.
fn version(
    module: &mut Module,
    name: &str,
    (facts, merged): (&Facts<'_>, u32),
    prover: &Prover,
    has_room: fn(u64) -> bool,
) -> Result<(u32, Vec<Remark>), Error> {
    let (kernel, machine) = (facts.kernel, facts.machine);
    // Most of its planes have masks anyway.
    let is_for_edges = name == GENERAL;
    let (block, homes) = plan::split(facts);
    let places = plan::places(facts);
    let mut code = Code::new(has_room);
    code.callees = std::mem::take(&mut module.functions);
    let frame = Frame::new(
        &mut code,
        facts,
        &places,
        std::mem::take(&mut module.tables),
    );
    let mut emitter = Emitter {
        kernel,
        facts,
        merged,
        machine,
        prover,
        homes,
        places,
        code,
        frame,
        bindings: Bindings::default(),
        slots: FxHashMap::default(),
        cube_pos: [int64(0); 3],
        only_row: None,
        plane: Plane::FIRST,
        straggler: None,
        mask: None,
        may_idle: false,
        is_spare: false,
        loops: Vec::new(),
        loc: None,
        remarks: facts.estimate.remarks.clone(),
        merges: Vec::new(),
        resumes: Vec::new(),
        off_line: false,
        windows: Vec::new(),
        open_sums: FxHashMap::default(),
        copy_budget: if is_for_edges { 0 } else { COPY_BUDGET },
        lane_budget: LANE_BUDGET,
    };
    emitter.run_of_cubes(&block);
    let Emitter {
        frame,
        code,
        remarks,
        ..
    } = emitter;
    if let Some(bytes) = code.lacked {
        return Err(Error::NoRoom(bytes));
    }
    module.scratch_bytes = module.scratch_bytes.max(frame.scratch_bytes());
    (module.tables, module.functions) = frame.finish(code, name);
    Ok((module.functions.len() as u32 - 1, remarks))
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
    fn remark(&mut self, choice: Choice) {
        let loc = self.loc.filter(|_| !self.is_spare);
        self.remarks.extend(loc.map(|loc| Remark { loc, choice }));
    }

    fn inst(&mut self, inst: &'a Inst) {
        self.loc = Some(inst.loc);
        match self.facts.groups.role(inst) {
            None => self.alone(inst),
            Some(Role::Follows) => {}
            Some(Role::Checks(insts)) => self.checks(insts),
            Some(Role::Accesses(group)) => self.group(group),
        }
    }

    fn alone(&mut self, inst: &'a Inst) {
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
            ) => self.store(*memory, *index, *value),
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
