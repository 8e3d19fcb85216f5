//! One thread: random steps on its buffers, each mirrored on the host.

use std::sync::Mutex;
use std::time::Instant;

use fastrand::Rng;
use gridlane::prelude::*;
use gridlane::{Error, Graph};

use crate::Result;

const BUFFERS: usize = 12;
/// The largest buffer has up to twice this power of two of elements: 1 MiB.
const LARGEST: u32 = 17;
/// A round is at least this long, however slow the machine.
const LEAST_STEPS: usize = 100;

type Step = fn(&mut Worker<'_>) -> Result<()>;

const KINDS: usize = 15;

/// Each kind of step, with its weight.
pub const STEPS: [(&str, u32, Step); KINDS] = [
    ("creations", 16, |it| it.replace()),
    ("writes", 8, |it| it.write()),
    ("copies", 8, |it| it.copy()),
    ("launches", 30, |it| it.launch()),
    ("faults", 2, |it| it.fault()),
    ("reads", 10, |it| it.read()),
    ("reads given up", 2, |it| it.give_up_read()),
    ("pins", 2, |it| it.pin()),
    ("cleanups", 1, |it| Ok(it.client.memory_cleanup()?)),
    ("refused allocations", 1, |it| it.ask_for_too_much()),
    ("new streams", 2, |it| it.change_stream()),
    ("buffers handed over", 6, |it| it.hand_over()),
    ("transfers", 2, |it| it.transfer()),
    ("graphs recorded", 2, |it| it.record()),
    ("graphs replayed", 8, |it| it.replay()),
];

#[device]
fn mixed(x: u32, y: u32) -> u32 {
    (x ^ (x >> 7)).wrapping_mul(747_796_405).wrapping_add(y)
}

/// Faults if `x` is shorter than `y`.
#[kernel]
fn mix(x: &[u32], y: &mut [u32]) {
    if ABSOLUTE_POS < y.len() {
        y[ABSOLUTE_POS] = mixed(x[ABSOLUTE_POS], y[ABSOLUTE_POS]);
    }
}

fn launch(client: &Client, x: &Buffer<u32>, y: &mut Buffer<u32>) -> gridlane::Result<()> {
    mix::launch(client, Grid::new(y.len().div_ceil(64), 64), x, y)
}

/// A buffer, and what it must hold.
pub struct Mirrored {
    buffer: Buffer<u32>,
    expected: Vec<u32>,
    /// Whether a fault has spoiled its first element. Each step that writes starts there.
    spoiled: bool,
}

impl Mirrored {
    fn new(client: &Client, rng: &mut Rng) -> Result<Self> {
        let least = 1 << rng.u32(1..=LARGEST).max(rng.u32(1..=LARGEST));
        let (len, seed) = (rng.usize(least..2 * least), rng.u32(..));
        let expected = Vec::from_iter((0..len as u32).map(|at| mixed(at, seed)));
        let buffer = match rng.bool() {
            true => client.create(&expected)?,
            false => client.create(expected.clone())?,
        };
        Ok(Self {
            buffer,
            expected,
            spoiled: false,
        })
    }

    fn check(&self, found: gridlane::Result<Vec<u32>>) -> Result<()> {
        match (found, self.spoiled) {
            (Ok(found), false) if found == self.expected => Ok(()),
            (Err(Error::Fault(_)), true) => Ok(()),
            (Ok(_), false) => Err(format!("{:?} has wrong contents", self.buffer).into()),
            (Ok(_), true) => Err(format!("{:?} has lost its fault", self.buffer).into()),
            (Err(error), _) => Err(error.into()),
        }
    }
}

pub struct Shared {
    pub client: Client,
    pub second_device: Client,
    /// A buffer on its way from one thread to another, with no sync between them.
    pub mailbox: Mutex<Option<Mirrored>>,
    /// Pins in many places at once could rightly make an allocation fail.
    pub pinning: Mutex<()>,
}

impl Shared {
    /// Once the workers have dropped their buffers, checks that nothing is left.
    pub fn check_and_empty(&self) -> Result<()> {
        if let Some(left) = self.mailbox.lock().unwrap().take() {
            left.check(self.client.read(&left.buffer))?;
        }
        for client in [&self.client, &self.second_device] {
            client.memory_cleanup()?;
            let usage = client.memory_usage();
            let held = usage.live_buffers + usage.reserved_bytes + usage.spilled_bytes;
            if held > 0 || usage.peak_reserved_bytes > usage.budget_bytes {
                return Err(format!("the pool has leaked, or passed its budget: {usage:?}").into());
            }
        }
        Ok(())
    }
}

pub struct Worker<'a> {
    shared: &'a Shared,
    client: Client,
    rng: Rng,
    buffers: Vec<Mirrored>,
    /// Mixes a buffer of its own into itself, by way of a temporary.
    graph: Option<(Graph<()>, Mirrored)>,
    /// Whether the stream has a fault for its next `sync` to report.
    has_faulted: bool,
    pub counts: [u64; KINDS],
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared, rng: Rng) -> Self {
        Self {
            shared,
            client: shared.client.stream(),
            rng,
            buffers: Vec::new(),
            graph: None,
            has_faulted: false,
            counts: [0; KINDS],
        }
    }

    /// Makes the buffers of a round.
    pub fn fill(&mut self) -> Result<()> {
        for _ in 0..BUFFERS {
            self.buffers
                .push(Mirrored::new(&self.client, &mut self.rng)?);
        }
        Ok(())
    }

    /// One round, which ends with every buffer checked and dropped.
    pub fn run(&mut self, end: Instant) -> Result<()> {
        let weighted = (0..KINDS).flat_map(|index| vec![index; STEPS[index].1 as usize]);
        let weighted = Vec::from_iter(weighted);
        for _ in (0..).take_while(|&done| done < LEAST_STEPS || Instant::now() < end) {
            // Each step works on the first buffer, and some read the second.
            self.rng.shuffle(&mut self.buffers);
            let index = weighted[self.rng.usize(..weighted.len())];
            let (name, _, step) = STEPS[index];
            step(self).map_err(|error| format!("in {name}: {error}"))?;
            self.counts[index] += 1;
        }
        let graph = self.graph.take().map(|(_, state)| state);
        for left in self.buffers.drain(..).chain(graph) {
            left.check(self.client.read(&left.buffer))?;
        }
        self.sync()
    }

    fn sync(&mut self) -> Result<()> {
        match (self.client.sync(), std::mem::take(&mut self.has_faulted)) {
            (Ok(()), false) | (Err(Error::Fault(_)), true) => Ok(()),
            (Ok(()), true) => Err("`sync` did not report a fault".into()),
            (Err(error), _) => Err(error.into()),
        }
    }

    fn replace(&mut self) -> Result<()> {
        self.buffers[0] = Mirrored::new(&self.client, &mut self.rng)?;
        Ok(())
    }

    /// Writes the start of a good buffer, or all of a spoiled one.
    fn write(&mut self) -> Result<()> {
        let target = &mut self.buffers[0];
        let whole = target.expected.len();
        let len = if target.spoiled {
            whole
        } else {
            self.rng.usize(1..=whole)
        };
        target.expected[..len].fill(self.rng.u32(..));
        target.spoiled = false;
        Ok(self
            .client
            .write(&mut target.buffer.slice(..len)?, &target.expected[..len])?)
    }

    /// Runs a command from the second buffer to the first, over as much as both have.
    fn combine(
        &mut self,
        command: impl FnOnce(&Client, &Buffer<u32>, &mut Buffer<u32>) -> gridlane::Result<()>,
        meaning: impl Fn(u32, u32) -> u32,
    ) -> Result<()> {
        let [to, from] = self.buffers.first_chunk_mut().expect("there are two");
        let len = from.expected.len().min(to.expected.len());
        command(
            &self.client,
            &from.buffer.slice(..len)?,
            &mut to.buffer.slice(..len)?,
        )?;
        for (to, from) in to.expected.iter_mut().zip(&from.expected) {
            *to = meaning(*from, *to);
        }
        to.spoiled |= from.spoiled;
        Ok(())
    }

    fn copy(&mut self) -> Result<()> {
        // Which part of a spoiled buffer a copy would clear is not mirrored.
        if self.buffers[0].spoiled {
            self.write()?;
        }
        self.combine(|client, from, to| client.copy(from, to), |from, _| from)
    }

    fn launch(&mut self) -> Result<()> {
        self.combine(launch, mixed)
    }

    fn fault(&mut self) -> Result<()> {
        let target = &mut self.buffers[0];
        launch(&self.client, &self.client.zeros(1)?, &mut target.buffer)?;
        // A fault on input that was spoiled already is not reported again.
        self.has_faulted |= !std::mem::replace(&mut target.spoiled, true);
        Ok(())
    }

    fn read(&mut self) -> Result<()> {
        let target = &self.buffers[0];
        target.check(self.client.read(&target.buffer))
    }

    fn give_up_read(&mut self) -> Result<()> {
        let read = std::pin::pin!(self.client.read_async(&self.buffers[0].buffer));
        match read.poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
            std::task::Poll::Ready(found) => self.buffers[0].check(found),
            std::task::Poll::Pending => Ok(()),
        }
    }

    /// Keeps a buffer pinned while others are made, and then reads it through its pointer.
    fn pin(&mut self) -> Result<()> {
        let _alone = self.shared.pinning.lock().unwrap();
        let guard = match self.client.resource(&self.buffers[1].buffer) {
            Ok(guard) => guard,
            Err(error) => return self.buffers[1].check(Err(error)),
        };
        self.replace()?;
        self.buffers[1].check(match guard.as_ptr() {
            // SAFETY: the guard is alive, and only this thread queues work on the buffer.
            Some(elements) => Ok(unsafe { elements.as_ref() }.to_vec()),
            None => self.client.read(&self.buffers[1].buffer),
        })
    }

    fn ask_for_too_much(&mut self) -> Result<()> {
        let budget = self.client.memory_usage().budget_bytes as usize;
        match self.client.empty::<u8>(budget + 1) {
            Err(Error::OutOfMemory { .. }) => Ok(()),
            other => Err(format!("a buffer over the budget gave {other:?}").into()),
        }
    }

    fn change_stream(&mut self) -> Result<()> {
        if self.rng.bool() {
            self.sync()?;
        }
        (self.client, self.has_faulted) = (self.client.stream(), false);
        Ok(())
    }

    fn hand_over(&mut self) -> Result<()> {
        let given = self.buffers.swap_remove(0);
        let taken = self.shared.mailbox.lock().unwrap().replace(given);
        let taken = taken.map_or_else(|| Mirrored::new(&self.client, &mut self.rng), Ok)?;
        self.buffers.push(taken);
        Ok(())
    }

    fn transfer(&mut self) -> Result<()> {
        let target = &mut self.buffers[0];
        let away = self.shared.second_device.fetch(&target.buffer)?;
        target.buffer = self.client.fetch(&away)?;
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        if let Some((_, old)) = self.graph.take() {
            old.check(self.client.read(&old.buffer))?;
        }
        let (client, mut state) = (&self.client, Mirrored::new(&self.client, &mut self.rng)?);
        let graph = client.record(|| {
            let mut temporary = client.empty(state.buffer.len())?;
            client.copy(&state.buffer, &mut temporary)?;
            launch(client, &temporary, &mut state.buffer)
        })?;
        self.graph = Some((graph, state));
        Ok(())
    }

    fn replay(&mut self) -> Result<()> {
        if self.graph.is_none() {
            self.record()?;
        }
        let (graph, state) = self.graph.as_mut().expect("it has been recorded");
        self.client.replay(graph)?;
        state
            .expected
            .iter_mut()
            .for_each(|word| *word = mixed(*word, *word));
        Ok(())
    }
}
