//! Replays of a recorded graph, as native graphs.
//!
//! The server makes a new [`Replay`] whenever an address changes, so a plan is never out of date.
//! Each run of commands that needs nothing of the host becomes one graph; the rest are issued as
//! usual. A graph freezes its kernels' parameters, so their fault records cannot be in the ring.
//! They are in the queue's own device memory, which is zeroed before the graph and read after it.
//! A launch that must wait to hear of the faults before it therefore starts a new graph.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gridlane_ir::Kernel;
use gridlane_runtime::backend::{Batch, Command, Cubes, Dispatch, MAX_QUEUES};

use super::notes::FAULT_BYTES;
use crate::driver::{Bound, Chain, Context, Graph, MAX_NODE_BYTES, Outcome};
use crate::emit::LaunchBlock;
use crate::program::{Kind, Program, address, fits_one_launch, needs_good_input, pointers};

/// A launch's `state`, and then its fault record.
pub(super) const RECORD_BYTES: usize = 8 + FAULT_BYTES;
/// The most commands in one graph,
const MAX_NODES: usize = 1024;
/// and the most of them that may fault. Every queue keeps room for their records, outside the budget.
pub(super) const MAX_RECORDS: usize = 512;
/// A shorter run is issued as quickly as a graph is.
const MIN_NODES: usize = 3;

/// For each record, the place of its launch in the batch, and its kernel.
pub(super) type Checks = Arc<[(usize, Arc<Kernel>)]>;

pub(super) enum Step {
    Command(usize),
    Graph {
        graph: Graph,
        commands: Range<usize>,
        checks: Checks,
        needs_good_input: bool,
    },
}

/// By queue, since each has its own records.
#[derive(Default)]
pub(super) struct Plans([OnceLock<Vec<Step>>; MAX_QUEUES]);

/// Where the plan of this batch is kept, if it is a replay.
pub(super) fn plan_of(batch: &Batch) -> Option<&OnceLock<Vec<Step>>> {
    let plans = batch.replay()?.native(Plans::default)?;
    Some(&plans.0[batch.fence().queue.index()])
}

/// `records` is the address of the queue's.
pub(super) fn plan(context: &Arc<Context>, batch: &Batch, records: u64) -> Vec<Step> {
    let (mut steps, mut start) = (Vec::new(), 0);
    while start < batch.len() {
        let run = (start..batch.len()).take(MAX_NODES);
        let mut checks = 0;
        let joins = |&command: &Command<'_>| {
            let must_wait = checks > 0 && needs_good_input(command);
            node(command).is_some_and(|may_fault| {
                checks += usize::from(may_fault);
                !must_wait && checks <= MAX_RECORDS
            })
        };
        let nodes = run
            .map(|index| batch.command(index))
            .take_while(joins)
            .count();
        let commands = start..start + nodes.max(1);
        start = commands.end;
        // If the driver has no room for a graph, the commands still run.
        let built = (nodes >= MIN_NODES)
            .then(|| context.with(|bound| build(bound, batch, commands.clone(), records)));
        match built {
            Some(Ok(step)) => steps.push(step),
            _ => steps.extend(commands.map(Step::Command)),
        }
    }
    steps
}

/// Whether a command may fault, if it can be a node.
fn node(command: Command<'_>) -> Option<bool> {
    match command {
        Command::Copy { to: span, .. } | Command::Zero(span) => {
            (span.bytes <= MAX_NODE_BYTES).then_some(false)
        }
        Command::Discard(_) => Some(false),
        Command::Launch(dispatch) => match (dispatch.cubes, &Program::of(&dispatch)?.kind) {
            (Cubes::Direct(cubes), _) if !fits_one_launch(cubes) => None,
            (Cubes::Direct(_), Kind::Traced(traced)) if !traced.emitted.prints => {
                traced.function(&dispatch).ok()?;
                Some(traced.emitted.entry.may_fault)
            }
            (Cubes::Direct(_), Kind::Source { .. }) => Some(false),
            _ => None,
        },
        _ => None,
    }
}

fn build(bound: &Bound<'_>, batch: &Batch, commands: Range<usize>, records: u64) -> Outcome<Step> {
    let (mut chain, mut checks) = (bound.chain()?, Vec::new());
    for index in commands.clone() {
        match batch.command(index) {
            Command::Copy { from, to } => {
                chain.copy(address(from), address(to), to.bytes as usize)?
            }
            Command::Zero(span) => chain.zero(address(span), span.bytes as usize)?,
            Command::Launch(dispatch) => {
                let record = records + (checks.len() * RECORD_BYTES) as u64;
                checks.extend(
                    add_launch(&mut chain, &dispatch, record)?.map(|kernel| (index, kernel)),
                );
            }
            _ => {}
        }
    }
    Ok(Step::Graph {
        graph: chain.finish()?,
        needs_good_input: commands
            .clone()
            .any(|index| needs_good_input(batch.command(index))),
        commands,
        checks: checks.into(),
    })
}

/// Gives the kernel if it may write the record.
fn add_launch(
    chain: &mut Chain<'_>,
    dispatch: &Dispatch<'_>,
    record: u64,
) -> Outcome<Option<Arc<Kernel>>> {
    let (Cubes::Direct(cubes), Some(program)) = (dispatch.cubes, Program::of(dispatch)) else {
        unreachable!("`node` lets no other launch through");
    };
    let mut values = program.values(dispatch);
    let mut parameters = pointers(&mut values);
    let mut block = LaunchBlock {
        cubes,
        serial: 1,
        state: record,
        fault: record + 8,
        ..LaunchBlock::default()
    };
    let (function, checked) = match &program.kind {
        Kind::Source { function, .. } => (*function, None),
        Kind::Traced(traced) => {
            parameters.push((&raw mut block).cast());
            let function = traced.function(dispatch).expect("`node` found one");
            (
                function,
                traced
                    .emitted
                    .entry
                    .may_fault
                    .then(|| Arc::clone(&traced.kernel)),
            )
        }
    };
    // SAFETY: these are the parameters that `emit` declared, or that `check_arguments` passed.
    unsafe { chain.launch(function, program.geometry(cubes), &mut parameters) }.map(|()| checked)
}
