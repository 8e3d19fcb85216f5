//! Turns a batch's commands into driver calls.

use std::mem::take;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use gridlane_lower::split_grid;
use gridlane_runtime::backend::{Batch, Command, Cubes, DeviceProperties, Dispatch, Span};
use gridlane_runtime::{Error, Result};

use super::notes::{FAULT_BYTES, Note};
use super::replay::{self, Checks, RECORD_BYTES, Step};
use super::ring::{MAX_PIECE_BYTES, Piece, Ring, padded};
use super::{Flight, Patience, Queue, RECORDS_OFFSET, Shared};
use crate::MAX_GRID_DIM;
use crate::driver::{Bound, Geometry, Graph, Outcome, Stream};
use crate::emit::{LOG_WORDS, LaunchBlock};
use crate::program::{
    Kind, Program, Traced, Values, address, fits_one_launch, needs_good_input, pointers,
};

/// The most commands, and staged bytes, that are handled under the server's lock.
const QUICK_COMMANDS: usize = 32;
const QUICK_BYTES: usize = 64 << 10;

/// What a queue keeps from one batch to the next.
pub(super) struct Issuer {
    stream: Stream,
    /// Made with the first batch.
    ring: Option<Ring>,
    /// The address of the queue's `state` in `gl::Launch`.
    launch_state: u64,
    launches: u64,
    flights: u64,
    /// The tick of the last batch that has, or comes after, a launch that may yet be found to fault.
    doubtful: u64,
}

/// The room in the ring that a command takes, if it can be issued without waiting.
fn quick_bytes(command: Command<'_>) -> Option<usize> {
    match command {
        Command::Write { to: span, .. } | Command::Read { from: span, .. } => {
            (span.bytes <= QUICK_BYTES as u64).then(|| padded(span.bytes as usize))
        }
        Command::Launch(dispatch) => {
            let prints = matches!(&Program::of(&dispatch)?.kind, Kind::Traced(traced) if traced.emitted.prints);
            matches!(dispatch.cubes, Cubes::Direct(cubes) if fits_one_launch(cubes) && !prints)
                .then_some(padded(FAULT_BYTES))
        }
        _ => Some(0),
    }
}

impl Issuer {
    pub(super) fn new(stream: Stream, launch_state: u64) -> Self {
        Self {
            stream,
            ring: None,
            launch_state,
            launches: 0,
            flights: 0,
            doubtful: 0,
        }
    }

    /// Whether the batch is small, and could be issued without waiting.
    pub(super) fn is_quick(&self, batch: &Batch, ring_free: u64, completed: u64) -> bool {
        let fits = |bytes| {
            bytes <= QUICK_BYTES
                && self
                    .ring
                    .as_ref()
                    .is_some_and(|ring| ring.has_room(bytes, ring_free))
        };
        let mut is_doubtful = self.doubtful > completed || !batch.after().is_empty();
        let mut step_bytes = |step: &Step| {
            let (bytes, needs_good_input, launches) = match *step {
                Step::Command(index) => {
                    let command = batch.command(index);
                    let launches = matches!(command, Command::Launch(_));
                    (quick_bytes(command), needs_good_input(command), launches)
                }
                Step::Graph {
                    ref checks,
                    needs_good_input,
                    ..
                } => (
                    Some(padded(checks.len() * RECORD_BYTES)),
                    needs_good_input,
                    true,
                ),
            };
            let must_wait = is_doubtful && needs_good_input;
            is_doubtful |= launches;
            bytes.filter(|_| !must_wait)
        };
        let bytes = match replay::plan_of(batch).map(OnceLock::get) {
            Some(Some(plan)) if plan.len() <= QUICK_COMMANDS => plan.iter().map(step_bytes).sum(),
            None if batch.len() <= QUICK_COMMANDS => (0..batch.len())
                .map(|index| step_bytes(&Step::Command(index)))
                .sum(),
            _ => None,
        };
        bytes.is_some_and(fits)
    }

    /// The address of the queue's records for a graph.
    fn records(&self) -> u64 {
        self.launch_state + RECORDS_OFFSET as u64
    }

    /// # Safety
    /// As for [`Backend::submit`](gridlane_runtime::backend::Backend::submit).
    pub(super) unsafe fn issue(&mut self, shared: &Shared, batch: Arc<Batch>) {
        if self.ring.is_none() {
            // Batches are quick only once it exists. A command that needs it reports any error.
            self.ring = Ring::new(&shared.context).ok();
        }
        for &fence in batch.after() {
            self.doubtful = batch.fence().tick;
            if let Some(event) = shared.event_of(fence) {
                shared.vital(|bound| bound.order_after(&self.stream, &event));
            }
        }
        let queue = &shared.queues[batch.fence().queue.index()];
        let make_plan = || replay::plan(&shared.context, &batch, self.records());
        let plan = replay::plan_of(&batch).map(|plan| plan.get_or_init(make_plan));
        let mut run = Run {
            issuer: self,
            shared,
            queue,
            batch: &batch,
            notes: Vec::new(),
            staged: 0,
            is_slow: false,
            commands: 0,
        };
        match plan {
            Some(plan) => plan.iter().for_each(|step| run.step(step)),
            None => (0..batch.len()).for_each(|index| run.step(&Step::Command(index))),
        }
        let last = run.flight(true);
        drop(batch);
        shared.take_off(queue, last);
    }
}

/// A batch, while it is being issued. Only [`Issuer::issue`] makes one, so the spans and host memory
/// of its commands are as the server promises: alive, and not in other use, until its fence passes.
struct Run<'a> {
    issuer: &'a mut Issuer,
    shared: &'a Shared,
    queue: &'a Queue,
    batch: &'a Arc<Batch>,
    /// This and the rest describe the flight that has not taken off yet.
    notes: Vec<Note>,
    staged: usize,
    is_slow: bool,
    commands: usize,
}

impl Run<'_> {
    fn call<T>(&mut self, calls: impl FnOnce(&Bound<'_>, &Stream) -> Outcome<T>) -> Result<T> {
        self.commands += 1;
        self.shared
            .context
            .with(|bound| calls(bound, &self.issuer.stream))
    }

    fn flight(&mut self, ends_batch: bool) -> Flight {
        let spare = self.queue.state.lock().spare_events.pop();
        let event = self.shared.vital(|bound| {
            let stream = &self.issuer.stream;
            let event = spare.map_or_else(|| bound.event(false).map(Arc::new), Ok);
            match event.and_then(|event| bound.record(&event, stream).map(|()| event)) {
                // Work that has ended needs no event.
                Err(failure) if failure.is_out_of_memory() => {
                    bound.wait_for_stream(stream).map(|()| None)
                }
                event => event.map(Some),
            }
        });
        self.issuer.flights += 1;
        self.staged = 0;
        Flight {
            batch: Arc::clone(self.batch),
            number: self.issuer.flights,
            ends_batch,
            event: event.flatten(),
            notes: take(&mut self.notes),
            is_slow: take(&mut self.is_slow),
            commands: take(&mut self.commands) + 1,
            ring_end: self.issuer.ring.as_ref().map_or(0, |ring| ring.end),
        }
    }

    /// Makes room for `bytes` in the ring, waiting for the device if need be. It may end the
    /// flight, which frees the pieces taken so far, so a command takes one piece at a time.
    fn stage(&mut self, bytes: usize) -> Result<Piece> {
        if let Some(lost) = self.shared.context.lost() {
            return Err(lost.clone());
        }
        let mut ends_flight = self.staged + bytes > MAX_PIECE_BYTES;
        loop {
            if ends_flight && self.staged > 0 {
                let flight = self.flight(false);
                self.shared.take_off(self.queue, flight);
            }
            let ring = match &mut self.issuer.ring {
                Some(ring) => ring,
                none => none.insert(Ring::new(&self.shared.context)?),
            };
            let state = self.queue.state.lock();
            if let Some(piece) = ring.take(bytes, state.ring_free) {
                self.staged += padded(bytes);
                return Ok(piece);
            }
            ends_flight = !self.shared.land_oldest(self.queue, state, Patience::Sleep);
        }
    }

    /// Waits until each launch that comes before the next command has been reported if it has faulted.
    fn await_faults(&mut self) {
        if take(&mut self.issuer.doubtful) > self.queue.completed.load(Ordering::Acquire) {
            let flight = self.flight(false);
            self.shared.take_off(self.queue, flight);
            while (self.shared).land_oldest(self.queue, self.queue.state.lock(), Patience::Sleep) {}
        }
    }

    fn step(&mut self, step: &Step) {
        let batch = self.batch;
        let (outcome, commands) = match *step {
            Step::Command(index) => (self.command(index, batch.command(index)), index..index + 1),
            Step::Graph {
                ref graph,
                ref commands,
                ref checks,
                needs_good_input,
            } => {
                if needs_good_input {
                    self.await_faults();
                }
                if commands.clone().any(|index| batch.has_failed_input(index)) {
                    return commands
                        .clone()
                        .for_each(|index| self.step(&Step::Command(index)));
                }
                (self.graph(graph, checks), commands.clone())
            }
        };
        if let Err(error) = outcome {
            commands.for_each(|index| batch.fail(index, error.clone()));
        }
    }

    fn graph(&mut self, graph: &Graph, checks: &Checks) -> Result<()> {
        if checks.is_empty() {
            // SAFETY: its nodes are this batch's commands; see `Run`.
            return self.call(|bound, stream| unsafe { bound.launch_graph(graph, stream) });
        }
        let (address, records) = (
            self.issuer.records(),
            self.stage(checks.len() * RECORD_BYTES)?,
        );
        // SAFETY: as above. Only this stream uses the queue's records, and the piece is this flight's.
        self.call(|bound, stream| unsafe {
            bound.zero(address, records.bytes, stream)?;
            bound.launch_graph(graph, stream)?;
            bound.download(address, records.host, records.bytes, stream)
        })?;
        let checks = Arc::clone(checks);
        self.issuer.doubtful = self.batch.fence().tick;
        self.notes.push(Note::Faults { checks, records });
        Ok(())
    }

    fn command(&mut self, index: usize, command: Command<'_>) -> Result<()> {
        match command {
            Command::Write { from, to } => self.write(from, to),
            Command::Read { from, to } => self.read(from, to),
            // SAFETY: see `Run`; the server never lets the spans overlap.
            Command::Copy { from, to } => self.call(|bound, stream| unsafe {
                bound.copy(address(from), address(to), to.bytes as usize, stream)
            }),
            // SAFETY: see `Run`.
            Command::Zero(span) => self.call(|bound, stream| unsafe {
                bound.zero(address(span), span.bytes as usize, stream)
            }),
            Command::Discard(_) => Ok(()),
            Command::Launch(dispatch) => self.launch(index, &dispatch),
            Command::Timestamp => {
                let clock = &self.shared.clock;
                let event = self.call(|bound, stream| clock.stamp(bound, stream))?;
                self.notes.push(Note::Time {
                    command: index,
                    event,
                });
                Ok(())
            }
            _ => Err(Error::Device(
                "the CUDA back end does not know this command".into(),
            )),
        }
    }

    fn write(&mut self, from: &[u8], to: Span) -> Result<()> {
        for (done, part) in (0u64..)
            .step_by(MAX_PIECE_BYTES)
            .zip(from.chunks(MAX_PIECE_BYTES))
        {
            let piece = self.stage(part.len())?;
            // SAFETY: the piece is as long as the part, and this flight's until it lands; see `Run`.
            unsafe {
                piece
                    .host
                    .copy_from_nonoverlapping(part.as_ptr(), part.len());
                self.call(|bound, stream| {
                    bound.upload(piece.host, address(to) + done, part.len(), stream)
                })?;
            }
        }
        Ok(())
    }

    fn read(&mut self, from: Span, to: *mut u8) -> Result<()> {
        for done in (0..from.bytes as usize).step_by(MAX_PIECE_BYTES) {
            let piece = self.stage((from.bytes as usize - done).min(MAX_PIECE_BYTES))?;
            // SAFETY: the piece is this flight's until it lands; see `Run`.
            self.call(|bound, stream| unsafe {
                bound.download(address(from) + done as u64, piece.host, piece.bytes, stream)
            })?;
            self.notes.push(Note::Read {
                from: piece,
                to: to.wrapping_add(done),
            });
            self.is_slow |= self.staged > QUICK_BYTES;
        }
        Ok(())
    }

    /// CUDA has no launch whose size is in device memory, so this waits for the stream to get here.
    fn fetch_cubes(&mut self, span: Span) -> Result<[u32; 3]> {
        let piece = self.stage(12)?;
        // SAFETY: the piece is aligned and this flight's, and the stream has filled it after the wait.
        let cubes = unsafe {
            self.call(|bound, stream| {
                bound.download(address(span), piece.host, piece.bytes, stream)
            })?;
            let waited = self
                .shared
                .vital(|bound| bound.wait_for_stream(&self.issuer.stream));
            waited.ok_or_else(|| self.shared.context.lose("a stream failed"))?;
            piece.host.cast::<[u32; 3]>().read()
        };
        DeviceProperties::new("", "", "").check_cube_count(cubes.map(u64::from))
    }

    fn launch(&mut self, index: usize, dispatch: &Dispatch<'_>) -> Result<()> {
        let program = Program::of(dispatch)
            .ok_or_else(|| Error::Invalid("the kernel was compiled for another device".into()))?;
        if needs_good_input(Command::Launch(*dispatch)) {
            self.await_faults();
        }
        if self.batch.has_failed_input(index) {
            return Ok(());
        }
        let cubes = match dispatch.cubes {
            Cubes::Direct(cubes) => cubes,
            Cubes::Indirect(span) => self.fetch_cubes(span)?,
        };
        let (shape, mut values) = (program.geometry(cubes), program.values(dispatch));
        match &program.kind {
            _ if cubes.contains(&0) => Ok(()),
            Kind::Traced(traced) => self.launch_traced(index, dispatch, traced, shape, &mut values),
            Kind::Source { name, .. } if !fits_one_launch(cubes) => Err(Error::unsupported(
                name,
                format!(
                    "its grid is {cubes:?}, and CUDA runs at most {MAX_GRID_DIM:?} blocks on the axes"
                ),
            )),
            Kind::Source { function, .. } => {
                // SAFETY: the batch holds the program, whose `check_arguments` has passed, and the
                // user answers for what the kernel touches.
                self.call(|bound, stream| unsafe {
                    bound.launch(*function, shape, &mut pointers(&mut values), stream)
                })
            }
        }
    }

    fn launch_traced(
        &mut self,
        index: usize,
        dispatch: &Dispatch<'_>,
        traced: &Traced,
        shape: Geometry,
        values: &mut Values,
    ) -> Result<()> {
        let (kernel, emitted, cubes) = (&traced.kernel, &traced.emitted, shape.grid);
        let (function, entry) = (traced.function(dispatch)?, &emitted.entry);
        self.issuer.launches += 1;
        let mut block = LaunchBlock {
            cubes,
            serial: self.issuer.launches,
            state: self.issuer.launch_state,
            ..LaunchBlock::default()
        };
        let log_bytes = if emitted.prints { LOG_WORDS * 8 } else { 0 };
        if entry.may_fault || emitted.prints {
            let piece = self.stage(log_bytes + FAULT_BYTES)?;
            // SAFETY: the piece is this flight's.
            unsafe { piece.host.write_bytes(0, piece.bytes) };
            let record = Piece {
                host: piece.host.wrapping_add(log_bytes),
                device: piece.device + log_bytes as u64,
                bytes: FAULT_BYTES,
            };
            (block.log, block.fault) = (piece.device, record.device);
            if emitted.prints {
                // SAFETY: only this stream uses the queue's state.
                self.call(|bound, stream| unsafe { bound.zero(block.state + 8, 8, stream) })?;
                self.notes.push(Note::Print {
                    kernel: Arc::clone(kernel),
                    log: Piece {
                        bytes: log_bytes,
                        ..piece
                    },
                });
                self.is_slow = true;
            }
            self.issuer.doubtful = self.batch.fence().tick;
            self.notes.push(Note::Fault {
                command: index,
                kernel: Arc::clone(kernel),
                record,
            });
        }

        for (first, grid) in split_grid(cubes, MAX_GRID_DIM) {
            let mut block = LaunchBlock { first, ..block };
            let mut parameters = pointers(values);
            parameters.push((&raw mut block).cast());
            // SAFETY: these are the parameters that `emit` declared, the batch holds the program,
            // and the runtime chose a variant that keeps within the spans; see `Run`.
            self.call(|bound, stream| unsafe {
                bound.launch(
                    function,
                    Geometry { grid, ..shape },
                    &mut parameters,
                    stream,
                )
            })?;
        }
        Ok(())
    }
}
