//! What other threads did while a closure may have been waiting for them.
//!
//! A buffer that one of them wrote then is a *stray*: the closure's work, unless something shows
//! otherwise. It is forgotten if it is freed, or if its thread goes on after the closure has ended,
//! with that buffer or on another stream than the closure's.
//! It is excused if its thread acts as no recorded code could, by reading results, or keeps to a
//! stream and buffers of its own. There is no excuse for one that clashes with the recorded steps.

use rustc_hash::FxHashMap;

use crate::buffer::View;
use crate::server::{Access, BufferId, Bytes, Region, Step, StreamId, Thread};

/// What a thread that is not recording is about to queue.
pub(super) struct Command<'a> {
    pub(super) thread: Thread,
    pub(super) stream: StreamId,
    pub(super) accesses: &'a [Access],
    /// For each access, the thread that allocated its buffer.
    pub(super) makers: &'a [Thread],
}

impl Command<'_> {
    pub(super) fn written(&self) -> impl Iterator<Item = (Region, Thread)> {
        let accesses = self.accesses.iter().zip(self.makers);
        accesses.filter_map(|(access, &maker)| access.writes.then_some((access.region, maker)))
    }

    fn serials(&self) -> impl Iterator<Item = u64> {
        self.accesses.iter().map(|it| it.region.buffer.serial)
    }
}

/// What the recorded steps do to one buffer, as hulls of their bytes.
#[derive(Default)]
struct Recorded {
    used: Option<Bytes>,
    written: Option<Bytes>,
    /// Whether the closure allocated it.
    is_new: bool,
}

pub(super) struct Stray {
    pub(super) buffer: BufferId,
    pub(super) is_excused: bool,
    pub(super) clashes: bool,
    bytes: Bytes,
    writer: Thread,
    /// Whether the writer allocated it.
    is_own: bool,
    is_on_closures_stream: bool,
    /// The strays that it was computed from.
    sources: Vec<u64>,
    was_read: bool,
}

/// Buffers are known by their serials.
#[derive(Default)]
pub(super) struct Evidence {
    recorded: FxHashMap<u64, Recorded>,
    strays: FxHashMap<u64, Stray>,
    /// The threads that have read results since they first wrote a stray.
    readers: Vec<Thread>,
    created: Vec<u64>,
    has_read_too_early: bool,
}

fn widen(hull: &mut Option<Bytes>, bytes: Bytes) {
    *hull = Some(hull.map_or(bytes, |hull| hull.hull(bytes)));
}

impl Evidence {
    pub(super) fn strays(&self) -> impl Iterator<Item = &Stray> {
        self.strays.values()
    }

    pub(super) fn note_recorded(&mut self, steps: &[Step], allocated: &[View]) {
        for Access { region, writes, .. } in steps.iter().flat_map(|step| &step.accesses) {
            let recorded = self.recorded.entry(region.buffer.serial).or_default();
            widen(&mut recorded.used, region.bytes);
            if *writes {
                widen(&mut recorded.written, region.bytes);
            }
        }
        for region in allocated.iter().filter_map(View::region) {
            self.recorded
                .entry(region.buffer.serial)
                .or_default()
                .is_new = true;
        }
    }

    /// Whether other threads have written, and the closure has recorded nothing at all.
    pub(super) fn is_all_elsewhere(&self) -> bool {
        !self.strays.is_empty() && self.recorded.values().all(|it| it.used.is_none())
    }

    pub(super) fn note_created(&mut self, buffer: BufferId) {
        self.created.push(buffer.serial);
    }

    /// The record of the steps that an access would have to come after, if there are any.
    fn overtaken(&self, &Access { region, writes, .. }: &Access) -> Option<&Recorded> {
        let recorded = self.recorded.get(&region.buffer.serial)?;
        let hull = if writes {
            recorded.used
        } else {
            recorded.written
        };
        hull?.overlaps(region.bytes).then_some(recorded)
    }

    /// Whether a command would run before recorded steps that it depends on.
    pub(super) fn overtakes(&self, command: &Command<'_>) -> bool {
        (command.accesses.iter()).any(|access| self.overtaken(access).is_some())
    }

    pub(super) fn note_write(&mut self, command: &Command<'_>, closures_stream: StreamId) {
        let sources = command.serials().filter(|it| self.strays.contains_key(it));
        let sources: Vec<_> = sources.collect();
        let clashes = self.overtakes(command) || sources.iter().any(|it| self.strays[it].clashes);
        let keeps_apart = command.stream != closures_stream
            && command.makers.iter().all(|&maker| maker == command.thread)
            && sources.iter().all(|it| self.strays[it].is_excused);
        for (Region { buffer, bytes }, maker) in command.written() {
            let is_own = maker == command.thread;
            let stray = self.strays.entry(buffer.serial).or_insert(Stray {
                buffer,
                is_excused: false,
                clashes,
                bytes,
                writer: command.thread,
                is_own,
                is_on_closures_stream: false,
                sources: Vec::new(),
                was_read: false,
            });
            stray.is_excused =
                keeps_apart || stray.was_read || (is_own && self.readers.contains(&command.thread));
            stray.clashes |= clashes;
            stray.is_on_closures_stream |= command.stream == closures_stream;
            stray.bytes = stray.bytes.hull(bytes);
            for source in &sources {
                if !stray.sources.contains(source) {
                    stray.sources.push(*source);
                }
            }
        }
    }

    pub(super) fn note_read(&mut self, command: &Command<'_>, has_ended: bool) {
        let is_too_early = |access| self.overtaken(access).is_some_and(|it| it.is_new);
        self.has_read_too_early |= !has_ended && command.accesses.iter().any(is_too_early);
        let mut read: Vec<_> = command
            .serials()
            .filter(|it| self.strays.contains_key(it))
            .collect();
        if !read.is_empty() && !self.readers.contains(&command.thread) {
            self.readers.push(command.thread);
            let own = |stray: &&mut Stray| stray.writer == command.thread && stray.is_own;
            (self.strays.values_mut().filter(own)).for_each(|stray| stray.is_excused = true);
        }
        while let Some(serial) = read.pop() {
            if let Some(stray) = self.strays.get_mut(&serial) {
                (stray.is_excused, stray.was_read) = (true, true);
                read.append(&mut stray.sources);
            }
        }
    }

    /// Notes a write that was not let through before the closure ended, and so is none of its work.
    pub(super) fn note_going_on(&mut self, command: &Command<'_>) {
        self.strays.retain(|_, stray| {
            let is_rewritten = command.written().any(|(it, _)| it.buffer == stray.buffer);
            // A pool's worker goes on with other tasks, whomever it did this one for.
            let is_apart = stray.is_own && !stray.clashes && !stray.is_on_closures_stream;
            stray.writer != command.thread || !(is_rewritten || is_apart)
        });
    }

    pub(super) fn forget_unless(&mut self, is_alive: impl Fn(BufferId) -> bool) {
        self.strays.retain(|_, stray| is_alive(stray.buffer));
    }

    /// Marks the strays that the closure allocated, or that its later steps use.
    pub(super) fn find_clashes(&mut self) {
        for (serial, stray) in &mut self.strays {
            stray.clashes |= self.recorded.get(serial).is_some_and(|recorded| {
                recorded.is_new || recorded.used.is_some_and(|it| it.overlaps(stray.bytes))
            });
        }
    }

    /// Whether another thread has read what only the recorded steps will fill, or has created a
    /// buffer that they write, which a replay would not start afresh.
    pub(super) fn is_misused(&self) -> bool {
        let is_written =
            |serial| (self.recorded.get(serial)).is_some_and(|it| it.written.is_some());
        self.has_read_too_early || self.created.iter().any(is_written)
    }
}
