//! Random calls on several streams under a tight budget, checked against a plain map of bytes.

use std::ops::Range;

use gridlane::{Buffer, Client, Error, Pending, Placement, Resource, Result, Settings};
use gridlane_conformance::{on_every_device, reopen};

use super::kernels::{hash, hashed, mix, mixed};
use super::shuffled::{self, ALIGNMENT, INJECTED, Step};

const STREAMS: usize = 4;
/// Launches take at most this many words, to keep the interpreter quick.
const LAUNCH_WORDS: usize = 48;

/// A buffer, and what it should hold.
struct Tracked {
    buffer: Buffer<u8>,
    bytes: Vec<u8>,
    /// 1 for each byte that a fault has spoiled.
    spoiled: Vec<u8>,
}

/// Some bytes of the tracked buffer at an index.
type Part = (usize, Range<usize>);
/// The bytes that a read should give, or `None` for a fault.
type Expected = Option<Vec<u8>>;

struct Model {
    rng: fastrand::Rng,
    noise: Vec<u8>,
    /// Each stream, and whether its next `sync` should report a fault.
    streams: Vec<(Client, bool)>,
    buffers: Vec<Tracked>,
    reads: Vec<(Pending<Vec<u8>>, Expected)>,
    /// Guards, with their bytes and the place that they were given.
    pins: Vec<(Resource<u8>, Buffer<u8>, String)>,
    largest: usize,
    /// The most bytes that may be alive, padding included.
    room: usize,
    /// How many more calls may fail because the device was told to.
    allowed_failures: usize,
}

impl Model {
    fn new(client: &Client, seed: u64, allowed_failures: usize) -> Self {
        let budget = client.memory_usage().budget_bytes as usize;
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut noise = vec![0; 4093];
        rng.fill(&mut noise);
        Self {
            rng,
            noise: noise.repeat(budget / 4093 + 2),
            streams: (0..STREAMS).map(|_| (client.stream(), false)).collect(),
            buffers: Vec::new(),
            reads: Vec::new(),
            pins: Vec::new(),
            largest: budget / 6,
            room: if client.settings().spill == Some(true) {
                budget * 2
            } else {
                budget / 20 * 19
            },
            allowed_failures,
        }
    }

    /// Whether an error is the injected one. Any other ends the test.
    #[track_caller]
    fn excuse(&mut self, error: &Error) {
        let refusal = matches!(
            error,
            Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. }
        );
        let injected = refusal || error.to_string().contains(INJECTED);
        assert!(injected && self.allowed_failures > 0, "{error}");
        self.allowed_failures -= 1;
    }

    /// Repeats a call until it has succeeded or met a fault. Only pins can make room impossible.
    #[track_caller]
    fn insist<T>(
        &mut self,
        stream: usize,
        mut call: impl FnMut(&Client) -> Result<T>,
    ) -> Option<T> {
        loop {
            match call(&self.streams[stream].0) {
                Ok(value) => return Some(value),
                Err(Error::Fault(_)) => return None,
                Err(Error::OutOfMemory { .. }) if !self.pins.is_empty() => self.pins.clear(),
                Err(error) => self.excuse(&error),
            }
        }
    }

    fn noise(&mut self, len: usize) -> Vec<u8> {
        self.noise[self.rng.usize(..4093)..][..len].to_vec()
    }

    /// `len` bytes on a multiple of `align`, of any buffer that has so many.
    fn part(&mut self, len: usize, align: usize) -> Option<Part> {
        let index = self.rng.choice(0..self.buffers.len())?;
        let slack = self.buffers[index].bytes.len().checked_sub(len)?;
        // Favouring the start makes commands meet.
        let start = if self.rng.bool() {
            0
        } else {
            self.rng.usize(..=slack) / align * align
        };
        Some((index, start..start + len))
    }

    fn any_part(&mut self) -> Option<Part> {
        let index = self.rng.choice(0..self.buffers.len())?;
        let len = self.buffers[index].bytes.len();
        let start = self.rng.usize(..=len);
        Some((
            index,
            if self.rng.bool() {
                0..len
            } else {
                start..self.rng.usize(start..=len)
            },
        ))
    }

    fn view(&self, (index, range): &Part) -> Buffer<u8> {
        self.buffers[*index].buffer.slice(range.clone()).unwrap()
    }

    fn expected(&self, (index, range): &Part) -> Expected {
        let Tracked { bytes, spoiled, .. } = &self.buffers[*index];
        (!spoiled[range.clone()].contains(&1)).then(|| bytes[range.clone()].to_vec())
    }

    fn expected_words(&self, part: &Part) -> Option<Vec<u32>> {
        let bytes = self.expected(part)?;
        Some(
            bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_ne_bytes)
                .collect(),
        )
    }

    fn set(&mut self, (index, range): &Part, bytes: &[u8], spoiled: &[u8]) {
        self.buffers[*index].bytes[range.clone()].copy_from_slice(bytes);
        self.buffers[*index].spoiled[range.clone()].copy_from_slice(spoiled);
    }

    fn allocate(&mut self, stream: usize) {
        let len = if self.rng.bool() {
            self.rng.usize(..self.largest)
        } else {
            self.rng.usize(..600)
        };
        let padded = |len: usize| len.next_multiple_of(ALIGNMENT as usize);
        while self
            .buffers
            .iter()
            .map(|it| padded(it.bytes.len()))
            .sum::<usize>()
            + padded(len)
            > self.room
        {
            // A guard would keep the freed buffer alive.
            self.pins.clear();
            self.free();
        }
        let bytes = if self.rng.u8(..4) == 0 {
            vec![0; len]
        } else {
            self.noise(len)
        };
        let zeros = bytes == vec![0; len];
        let make = |client: &Client| {
            if zeros {
                client.zeros(len)
            } else {
                client.create(&bytes)
            }
        };
        let buffer = self.insist(stream, make).unwrap();
        self.buffers.push(Tracked {
            buffer,
            bytes,
            spoiled: vec![0; len],
        });
    }

    fn free(&mut self) -> Option<()> {
        let index = self.rng.choice(0..self.buffers.len())?;
        self.buffers.swap_remove(index);
        Some(())
    }

    fn write(&mut self, stream: usize) -> Option<()> {
        let part = self.any_part()?;
        let (bytes, owned) = (self.noise(part.1.len()), self.rng.bool());
        // A whole buffer is written through its only handle, which allows a direct write.
        let mut view = self.view(&part);
        let whole = view.len() == self.buffers[part.0].bytes.len();
        let empty = self.streams[stream].0.empty(0).unwrap();
        if whole {
            self.buffers[part.0].buffer = empty;
        }
        self.insist(stream, |client| match owned {
            true => client.write(&mut view, bytes.clone()),
            false => client.write(&mut view, &bytes),
        });
        if whole {
            self.buffers[part.0].buffer = view;
        }
        self.set(&part, &bytes, &vec![0; bytes.len()]);
        Some(())
    }

    fn copy(&mut self, stream: usize) -> Option<()> {
        let from = self
            .any_part()
            .filter(|(_, range)| !range.len().is_multiple_of(ALIGNMENT as usize))?;
        let to = self
            .part(from.1.len(), 1)
            .filter(|to| !overlap(to, &from))?;
        let (source, mut target) = (self.view(&from), self.view(&to));
        self.insist(stream, |client| client.copy(&source, &mut target));
        let Tracked { bytes, spoiled, .. } = &self.buffers[from.0];
        let (bytes, spoiled) = (bytes[from.1.clone()].to_vec(), spoiled[from.1].to_vec());
        self.set(&to, &bytes, &spoiled);
        Some(())
    }

    fn launch(&mut self, stream: usize) -> Option<()> {
        let (len, faults) = (4 * self.rng.usize(1..=LAUNCH_WORDS), self.rng.u8(..12) == 0);
        let out = self.part(len, 4)?;
        let mut target = self.view(&out).cast().unwrap();
        let words: Option<Vec<u32>> = if self.rng.u8(..3) == 0 {
            self.insist(stream, |client| hash(client, None, &mut target, 2));
            self.expected_words(&out)
                .map(|old| old.iter().map(|&word| hashed(word, 2)).collect())
        } else {
            let inputs = [
                self.part(len, 4)?,
                self.part(len - 4 * usize::from(faults), 4)?,
            ];
            if inputs.iter().any(|input| overlap(input, &out)) {
                return None;
            }
            let [x, y] = inputs
                .each_ref()
                .map(|input| self.view(input).cast().unwrap());
            self.insist(stream, |client| mix(client, [&x, &y], &mut target));
            let good = self
                .expected_words(&inputs[0])
                .zip(self.expected_words(&inputs[1]));
            self.streams[stream].1 |= faults && good.is_some();
            let mix_all =
                |(x, y): (Vec<_>, Vec<_>)| x.iter().zip(y).map(|(&x, y)| mixed(x, y)).collect();
            good.filter(|_| !faults).map(mix_all)
        };
        let tracked = &mut self.buffers[out.0];
        match words {
            Some(words) => {
                let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_ne_bytes).collect();
                tracked.bytes[out.1].copy_from_slice(&bytes);
            }
            None => tracked.spoiled[out.1].fill(1),
        }
        Some(())
    }

    fn read(&mut self, stream: usize, part: &Part) {
        let view = self.view(part);
        let bytes = self.insist(stream, |client| client.read(&view));
        assert!(bytes == self.expected(part), "wrong bytes in {part:?}");
    }

    fn start_read(&mut self, stream: usize) -> Option<()> {
        let part = self.any_part()?;
        // With no pins, there is always room to bring a spilled buffer back.
        self.pins.clear();
        self.reads.push((
            self.streams[stream].0.read_async(&self.view(&part)),
            self.expected(&part),
        ));
        Some(())
    }

    fn end_read(&mut self) -> Option<()> {
        let (pending, expected) = self
            .reads
            .swap_remove(self.rng.choice(0..self.reads.len())?);
        match self.rng.u8(..4).ne(&0).then(|| pending.wait())? {
            Ok(bytes) => assert!(Some(bytes) == expected, "wrong bytes from a late read"),
            Err(Error::Fault(_)) => assert!(expected.is_none(), "a fault in good bytes"),
            Err(error) => self.excuse(&error),
        }
        Some(())
    }

    fn pin(&mut self, stream: usize) -> Option<()> {
        // A pinned buffer must still be where it was.
        if let Some((_guard, view, place)) = self.pins.pop().filter(|_| self.rng.bool()) {
            let again = self.insist(stream, |client| client.resource(&view))?;
            assert_eq!(format!("{:?}", again.native()), place);
        }
        let part = self.any_part()?;
        let view = self.view(&part);
        let guard = self.insist(stream, |client| client.resource(&view));
        assert_eq!(guard.is_some(), self.expected(&part).is_some());
        let guard = guard?;
        if let Some(bytes) = guard.as_ptr() {
            // SAFETY: the guard has waited for all work on these bytes, and none is queued meanwhile.
            assert!(Some(unsafe { bytes.as_ref() }) == self.expected(&part).as_deref());
        }
        let place = format!("{:?}", guard.native());
        self.pins.push((guard, view, place));
        Some(())
    }

    fn sync(&mut self, stream: usize) {
        let faulted = self.insist(stream, |client| client.sync()).is_none();
        assert_eq!(faulted, std::mem::take(&mut self.streams[stream].1));
    }

    fn step(&mut self) {
        let stream = self.rng.usize(..STREAMS);
        // An action that finds no buffers to suit it does nothing.
        match self.rng.u8(..100) {
            0..20 => self.allocate(stream),
            20..26 => _ = self.free(),
            26..38 => _ = self.write(stream),
            38..52 => _ = self.copy(stream),
            52..80 => _ = self.launch(stream),
            80..84 => _ = self.any_part().map(|part| self.read(stream, &part)),
            84..88 => _ = self.start_read(stream),
            88..92 => _ = self.end_read(),
            92..95 => _ = self.pin(stream),
            95..97 => self.streams[stream].0.flush(),
            97..99 => self.sync(stream),
            _ => _ = self.insist(stream, |client| client.memory_cleanup()),
        }
    }

    fn run(mut self, steps: usize) {
        (0..steps).for_each(|_| self.step());
        while !self.reads.is_empty() {
            self.end_read();
        }
        // Each run of good bytes is read, as one spoiled byte would hide its whole buffer.
        for index in 0..self.buffers.len() {
            let (spoiled, mut start) = (self.buffers[index].spoiled.clone(), 0);
            let whole = !spoiled.contains(&1);
            let runs = if whole {
                vec![&spoiled[..]]
            } else {
                spoiled.chunk_by(u8::eq).collect()
            };
            for run in runs {
                self.read(index % STREAMS, &(index, start..start + run.len()));
                start += run.len();
            }
        }
        (0..STREAMS).for_each(|stream| self.sync(stream));
        self.pins.clear();
        self.buffers.clear();
        self.insist(0, |client| client.memory_cleanup());
        let usage = self.streams[0].0.memory_usage();
        assert_eq!(
            (usage.live_bytes, usage.reserved_bytes, usage.spilled_bytes),
            (0, 0, 0)
        );
        assert!(usage.peak_reserved_bytes <= usage.budget_bytes, "{usage:?}");
    }
}

fn overlap(a: &Part, b: &Part) -> bool {
    a.0 == b.0 && a.1.start < b.1.end && b.1.start < a.1.end
}

/// Says which run a panic came from.
struct Labelled(String);

impl Drop for Labelled {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the run with {}", self.0);
        }
    }
}

/// Spill is on for odd seeds, and every fifth gives each buffer its own allocation.
fn tight(settings: Settings, budget: u64, seed: u64) -> Settings {
    let placement = if seed % 5 == 4 {
        Placement::Separate
    } else {
        Placement::Pooled
    };
    settings
        .with_memory_budget(budget)
        .with_spill(seed % 2 == 1)
        .with_placement(placement)
}

on_every_device!(agrees_with_a_map_of_bytes);

fn agrees_with_a_map_of_bytes(client: &Client) {
    // The smallest budget that is a whole number of this device's pages.
    let probe = reopen(client, |settings| settings);
    let _byte = probe.empty::<u8>(1).unwrap();
    let budget = probe.memory_usage().reserved_bytes.max(256 << 10);
    let (mut moved, mut spilled) = (0, 0);
    for seed in 0..5 {
        let _label = Labelled(format!("seed {seed}"));
        let client = reopen(client, |settings| tight(settings, budget, seed));
        Model::new(&client, seed, 0).run(600);
        moved += client.memory_usage().moved_bytes;
        spilled += client.memory_usage().total_spilled_bytes;
    }
    assert!(moved > 0 && spilled > 0, "the budget was not tight");
}

/// Runs the model on the shuffled device, and gives how many steps of the failing kind there were.
fn run_shuffled(seed: u64, steps: usize, failure: Option<(Step, usize)>) -> usize {
    let _label = Labelled(format!("seed {seed} and the failure {failure:?}"));
    let (client, control) =
        shuffled::open_seeded(&tight(Settings::default(), 32 << 10, seed), seed);
    control.state().failure = failure;
    Model::new(&client, seed, failure.iter().count()).run(steps);
    drop(client);
    control.assert_closed_cleanly();
    let steps = &control.state().steps;
    failure
        .and_then(|(kind, _)| steps.get(&kind).copied())
        .unwrap_or(0)
}

#[test]
fn holds_on_a_device_that_delays_and_reorders_its_queues() {
    let seeds = std::env::var("GRIDLANE_MODEL_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        run_shuffled(seed, 500, None);
    }
}

fn fail_each(kind: Step) {
    let seeds = std::env::var("GRIDLANE_MODEL_SEEDS").map_or(5, |seeds| seeds.parse().unwrap());
    let mut failed = 0;
    for seed in 0..seeds {
        failed += (0..)
            .take_while(|&nth| run_shuffled(seed, 100, Some((kind, nth))) > nth)
            .count();
    }
    assert!(failed >= 40, "only {failed} steps were failed");
}

#[test]
fn holds_when_each_allocation_fails_in_turn() {
    fail_each(Step::Allocation);
}

#[test]
fn holds_when_each_copy_fails_in_turn() {
    fail_each(Step::Transfer);
}

#[test]
fn holds_when_each_wait_fails_in_turn() {
    fail_each(Step::Wait);
}
