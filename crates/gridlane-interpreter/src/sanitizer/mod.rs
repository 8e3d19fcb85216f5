//! Finds races, reads of memory that was never written, and faults that an unchecked launch would have let through.
//!
//! It judges by what orders accesses in the language, barriers and launches, and not by the order in which the
//! interpreter happens to run units. So one run finds a race whether or not it would have changed the result.

mod history;
mod unwritten;

use std::collections::HashMap;

use gridlane_ir::{FaultKind, Kernel, Memory, Op, Role, Space};
use gridlane_runtime::diagnostic::{Note, render};
use gridlane_runtime::host::{Call, Contents};
use gridlane_runtime::{Error, Result};

use self::history::{Actor, History, Mark};
pub(crate) use self::unwritten::Unwritten;
use crate::code::Code;
use crate::memory::{Access, Kind, Watcher};
use crate::unit::coordinates;

/// What is known of one buffer or shared array during a launch.
struct Shadow {
    history: History,
    /// The bytes of the narrowest access, which is what the history counts in.
    grain: u64,
    written: Written,
}

enum Written {
    /// A buffer that had been written all over when the launch began.
    Wholly,
    /// A buffer at this address, to be looked up in the device's record.
    Partly(usize),
    /// A shared array, with a flag for each element.
    Flags(Vec<bool>),
}

pub(crate) struct Sanitizer<'a> {
    kernel: &'a Kernel,
    call: &'a Call<'a>,
    unwritten: &'a Unwritten,
    /// By `Memory::index`. Local arrays have none: they are one unit's own, and Rust makes them start with values.
    shadows: Vec<Option<Box<Shadow>>>,
    /// The indices of those that are shared arrays.
    shared: Vec<usize>,
    /// The elements that copies are on their way to.
    in_flight: HashMap<(Memory, u64), Mark>,
    plane_dim: usize,
    actor: Actor,
}

impl<'a> Sanitizer<'a> {
    pub(crate) fn new(
        code: &'a Code,
        call: &'a Call<'a>,
        unwritten: &'a Unwritten,
    ) -> Sanitizer<'a> {
        let kernel = &*code.kernel;
        let mut sanitizer = Sanitizer {
            kernel,
            call,
            unwritten,
            shadows: kernel.memories().map(|_| None).collect(),
            shared: Vec::new(),
            in_flight: HashMap::new(),
            plane_dim: code.plane_dim,
            actor: Actor::default(),
        };
        for inst in kernel.body.walk() {
            let held = |(memory, _): (Memory, _)| match kernel[memory].space {
                Space::Fragment(of) => Some(of.ty),
                Space::Shared { ty, .. } => Some(ty),
                _ => None,
            };
            for (memory, _) in inst.op.touched() {
                let ty = match inst.op {
                    Op::Fragment(_) | Op::Copy(_) => inst.op.touched().find_map(held),
                    _ => Some(kernel.accessed_type(inst)),
                };
                let grain = ty.map_or(1, |ty| ty.bytes().into());
                match &mut sanitizer.shadows[memory.index()] {
                    Some(shadow) => shadow.grain = shadow.grain.min(grain),
                    None => sanitizer.add_shadow(memory.index(), kernel[memory].space, grain),
                }
            }
        }
        sanitizer
    }

    fn add_shadow(&mut self, index: usize, space: Space, grain: u64) {
        let written = match space {
            Space::Buffer { binding, .. } => {
                let slice = self.call.buffers[binding as usize];
                let partly = self.unwritten.any(slice.ptr.addr(), slice.bytes as usize);
                if partly {
                    Written::Partly(slice.ptr.addr())
                } else {
                    Written::Wholly
                }
            }
            Space::Shared { len, .. } => {
                self.shared.push(index);
                Written::Flags(vec![false; len as usize])
            }
            Space::Local { .. } | Space::Table { .. } | Space::Fragment(_) => return,
        };
        self.shadows[index] = Some(Box::new(Shadow {
            history: History::default(),
            grain,
            written,
        }));
    }

    /// The error to give for a launch that ended in `error`.
    pub(crate) fn explain(&self, error: Error) -> Error {
        // The outputs now carry this failure. Their unwritten bytes must not raise alarms of their own.
        for ((_, info), slice) in self.kernel.buffers().zip(self.call.buffers) {
            if info.access.writes {
                self.unwritten
                    .define(slice.ptr.addr(), slice.bytes as usize);
            }
        }
        match &error {
            Error::Fault(fault)
                if !self.kernel.options.checked
                    && !matches!(fault.kind, FaultKind::Assertion(_)) =>
            {
                report(
                    fault.to_string().lines().next().unwrap_or_default(),
                    &[Note {
                        place: fault.location,
                        callers: fault.callers.clone(),
                        text: format!("{} does this", self.who(self.actor)),
                    }],
                    "`launch_unchecked` makes this undefined behaviour; guard it, or use `launch`",
                )
            }
            _ => error,
        }
    }

    fn who(&self, actor: Actor) -> String {
        let name = |linear: u64, sizes: [u32; 3]| match (coordinates(linear, sizes), sizes) {
            ([x, ..], [_, 1, 1]) => x.to_string(),
            ([x, y, _], [_, _, 1]) => format!("({x}, {y})"),
            ([x, y, z], _) => format!("({x}, {y}, {z})"),
        };
        let member = match actor.way {
            0 => format!(
                "unit {}",
                name(actor.unit.into(), self.kernel.options.cube_dim)
            ),
            _ => format!(
                "a fragment of plane {}",
                usize::from(actor.unit) / self.plane_dim
            ),
        };
        format!(
            "{member} of cube {}",
            name(actor.cube.into(), self.call.cube_count)
        )
    }

    /// Such as "element 3 of the buffer `x`".
    fn what(&self, access: Access) -> String {
        let info = &self.kernel[access.memory];
        match info.space {
            Space::Buffer { element_bytes, .. } => {
                let element =
                    access.index * u64::from(access.ty.bytes()) / u64::from(element_bytes);
                format!("element {element} of the buffer `{}`", info.name)
            }
            // The IR does not know its variable's name, but the quoted line shows it.
            _ => format!("element {} of a shared array", access.index),
        }
    }

    fn note(&self, mark: Mark) -> Note {
        let verb = match mark.kind {
            Kind::Read => "reads it",
            Kind::Write => "writes it",
            Kind::AtomicRead => "reads it atomically",
            Kind::AtomicWrite => "writes it atomically",
            Kind::AtomicUpdate => "updates it atomically",
        };
        Note {
            place: self.kernel[mark.loc],
            callers: self.kernel.callers(mark.loc).collect(),
            text: format!("{} {verb}", self.who(mark.actor)),
        }
    }

    #[cold]
    fn race(&self, access: Access, earlier: Mark, later: Mark) -> Error {
        let is_buffer = matches!(self.kernel[access.memory].space, Space::Buffer { .. });
        let both_write = [earlier, later]
            .iter()
            .all(|it| !matches!(it.kind, Kind::Read | Kind::AtomicRead));
        // A barrier would mend a race on a buffer only for as long as the launch has one cube.
        let help = match (is_buffer, both_write) {
            _ if (!is_buffer || earlier.actor.cube == later.actor.cube)
                && earlier.actor.way.max(later.actor.way) > 0 =>
            {
                "any unit of a plane may move a fragment's element; put `sync_cube()` between the two accesses, or keep them apart"
            }
            (true, true) => {
                "nothing orders the cubes of a launch; give each unit of the whole grid its own elements, use an atomic, or split the launch"
            }
            (true, false) => {
                "nothing orders the cubes of a launch; read from one buffer and write to another, update in one atomic step, or split the launch"
            }
            (false, _) if earlier.loc == later.loc => {
                "give each unit its own element, or use an atomic"
            }
            (false, _) => "put `sync_cube()` between the two accesses, or make both atomic",
        };
        let title = format!(
            "data race in kernel `{}`, on {}",
            self.kernel.name,
            self.what(access)
        );
        report(&title, &[self.note(earlier), self.note(later)], help)
    }

    #[cold]
    fn too_early(&self, access: Access, copy: Mark, mark: Mark) -> Error {
        let title = format!(
            "kernel `{}` touches {} while a copy to it is under way",
            self.kernel.name,
            self.what(access)
        );
        let text = format!("{} starts the copy", self.who(copy.actor));
        report(
            &title,
            &[
                Note {
                    text,
                    ..self.note(copy)
                },
                self.note(mark),
            ],
            "that unit must `commit_copies()` and then `wait_for_copies(..)`; other units also need `sync_cube()` after that",
        )
    }

    #[cold]
    fn never_written(&self, access: Access, mark: Mark) -> Error {
        let help = match self.kernel[access.memory].space {
            Space::Buffer { .. } => {
                "`empty` leaves a buffer's bytes arbitrary; write them first, or use `zeros`"
            }
            _ => {
                "shared memory starts arbitrary in every cube; write it, then `sync_cube()`, before reading it"
            }
        };
        let title = format!(
            "kernel `{}` reads {}, which was never written",
            self.kernel.name,
            self.what(access)
        );
        report(&title, &[self.note(mark)], help)
    }
}

impl Watcher for Sanitizer<'_> {
    fn cube(&mut self, cube: u64) {
        self.actor = Actor {
            cube: cube as u32,
            ..Actor::default()
        };
        self.in_flight.clear();
        for &index in &self.shared {
            if let Some(shadow) = &mut self.shadows[index]
                && let Written::Flags(flags) = &mut shadow.written
            {
                flags.fill(false);
                shadow.history = History::default();
            }
        }
    }

    fn unit(&mut self, unit: usize) {
        (self.actor.unit, self.actor.way) = (unit as u16, 0);
    }

    fn holder(&mut self, unit: usize, role: Role, by_columns: bool) {
        (self.actor.unit, self.actor.way) =
            (unit as u16, 1 + 2 * role as u8 + u8::from(by_columns));
    }

    fn copy_starts(&mut self, access: Access) -> Result<()> {
        self.access(access)?;
        let (actor, Access { kind, loc, .. }) = (self.actor, access);
        self.in_flight
            .insert((access.memory, access.index), Mark { actor, kind, loc });
        Ok(())
    }

    fn copy_lands(&mut self, memory: Memory, index: u64) {
        self.in_flight.remove(&(memory, index));
    }

    fn barrier(&mut self) {
        self.actor.phase = self.actor.phase.wrapping_add(1);
    }

    fn access(&mut self, access: Access) -> Result<()> {
        let mark = Mark {
            actor: self.actor,
            kind: access.kind,
            loc: access.loc,
        };
        if let Some(&copy) = self.in_flight.get(&(access.memory, access.index)) {
            return Err(self.too_early(access, copy, mark));
        }
        let Some(shadow) = &mut self.shadows[access.memory.index()] else {
            return Ok(());
        };
        let bytes = u64::from(access.ty.bytes());
        let offset = access.index * bytes;
        if self.kernel[access.memory].access.writes {
            for element in offset / shadow.grain..(offset + bytes) / shadow.grain {
                if let Some(earlier) = shadow.history.record(element as usize, mark)? {
                    return Err(self.race(access, earlier, mark));
                }
            }
        }
        let overwrites = matches!(access.kind, Kind::Write | Kind::AtomicWrite);
        let never_written = match &mut shadow.written {
            Written::Wholly => false,
            Written::Partly(address) if overwrites => {
                self.unwritten
                    .define(*address + offset as usize, bytes as usize);
                false
            }
            Written::Partly(address) => self
                .unwritten
                .any(*address + offset as usize, bytes as usize),
            Written::Flags(flags) => {
                flags[access.index as usize] |= overwrites;
                !flags[access.index as usize]
            }
        };
        if never_written {
            Err(self.never_written(access, mark))
        } else {
            Ok(())
        }
    }
}

fn report(title: &str, notes: &[Note], help: &str) -> Error {
    Error::Sanitizer(render(title, notes, help).into())
}
