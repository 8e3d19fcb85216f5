//! One unit, running alone.

use gridlane_ir::{Builtin, Site, Ty};
use gridlane_runtime::host::Call;
use gridlane_runtime::{Error, Result};

use crate::code::{Atomic, Code, Element, Place, Slot, Step};
use crate::matrix::Copies;
use crate::memory::{Access, Buffer, Kind, Watcher};

/// Rounds of loops after which a unit lets the others run: one of them may fault, or set what this one waits for.
const ROUNDS_IN_A_TURN: u32 = 1 << 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Status {
    #[default]
    Ready,
    AtPlaneOp,
    AtBarrier,
    Done,
}

#[derive(Clone, Default)]
pub(crate) struct Unit {
    pub(crate) status: Status,
    /// The step that it takes next, or at which it waits.
    pub(crate) next: usize,
    rounds: u32,
    copies: Copies,
}

/// The place of number `linear` in a box of these sizes, x fastest.
pub(crate) fn coordinates(linear: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sizes.map(u64::from);
    if linear < x {
        [linear, 0, 0]
    } else {
        [linear % x, linear / x % y, linear / x / y]
    }
}

/// What the units of a cube have in common.
pub(crate) struct World<'a, W> {
    pub(crate) code: &'a Code,
    pub(crate) call: &'a Call<'a>,
    pub(crate) buffers: &'a [Buffer],
    pub(crate) cube: [u64; 3],
    pub(crate) shared: &'a mut [u64],
    pub(crate) watcher: &'a mut W,
}

impl<W: Watcher> World<'_, W> {
    /// Runs unit number `index` until it ends, must meet others, or has had its turn.
    pub(crate) fn run(&mut self, index: usize, unit: &mut Unit, frame: &mut [u64]) -> Result<()> {
        self.watcher.unit(index);
        let (code, mut next) = (self.code, unit.next);
        let (slots, locals) = frame.split_at_mut(code.slots);
        let at = |slot: Slot| slot as usize;
        unit.status = loop {
            let step = &code.steps[next];
            match *step {
                Step::Unary { to, f, a } => slots[at(to)] = f(slots[at(a)]),
                Step::Binary { to, f, a, b } => slots[at(to)] = f(slots[at(a)], slots[at(b)]),
                Step::Ternary { to, f, a, b, c } => {
                    slots[at(to)] = f(slots[at(a)], slots[at(b)], slots[at(c)])
                }
                Step::Move { to, from } => slots[at(to)] = slots[at(from)],
                Step::Builtin { to, builtin } => {
                    slots[at(to)] = self.builtin(builtin, index as u64)
                }
                Step::Scalar { to, number, mask } => {
                    slots[at(to)] = self.call.scalars[number] & mask
                }
                Step::BufferLen {
                    to,
                    binding,
                    element_bytes,
                } => slots[at(to)] = self.buffers[binding].bytes() / element_bytes,
                Step::Load { to, from } => {
                    slots[at(to)] = self.load(from, slots[at(from.index)], Kind::Read, locals)?
                }
                Step::Store { to, from } => self.store(
                    to,
                    slots[at(to.index)],
                    slots[at(from)],
                    Kind::Write,
                    locals,
                )?,
                Step::Atomic {
                    to,
                    at: element,
                    op,
                } => {
                    let index = slots[at(element.index)];
                    match op {
                        Atomic::Load => {
                            slots[at(to)] = self.load(element, index, Kind::AtomicRead, locals)?
                        }
                        Atomic::Store(value) => {
                            self.store(element, index, slots[at(value)], Kind::AtomicWrite, locals)?
                        }
                        Atomic::Update(f, operand) => {
                            slots[at(to)] =
                                self.update(element, index, |old| f(old, slots[at(operand)]))?
                        }
                        Atomic::CompareExchange { expected, new } => {
                            let exchange = |old| {
                                if old == slots[at(expected)] {
                                    slots[at(new)]
                                } else {
                                    old
                                }
                            };
                            slots[at(to)] = self.update(element, index, exchange)?;
                        }
                    }
                }
                Step::CheckIndex {
                    site,
                    index: checked,
                    len,
                } => {
                    if slots[at(checked)] >= slots[at(len)] {
                        return Err(self.fault(site, index, slots, [checked, len], &[]));
                    }
                }
                Step::Require {
                    site,
                    cond,
                    details,
                    ref values,
                } => {
                    if slots[at(cond)] == 0 {
                        return Err(self.fault(site, index, slots, details, values));
                    }
                }
                Step::Print { format, ref args } => {
                    let args: Vec<u64> = args.iter().map(|&arg| slots[at(arg)]).collect();
                    let text = code.kernel.formats()[format.index()](&args);
                    gridlane_runtime::diagnostic::print(&text);
                }
                Step::Jump { target } => {
                    next = target;
                    continue;
                }
                Step::JumpUnless { cond, target } => {
                    next = if slots[at(cond)] == 0 {
                        target
                    } else {
                        next + 1
                    };
                    continue;
                }
                Step::Enter { rounds } => slots[at(rounds)] = 0,
                Step::Repeat { rounds, target } => {
                    slots[at(rounds)] += 1;
                    next = target;
                    unit.rounds = (unit.rounds + 1) % ROUNDS_IN_A_TURN;
                    if unit.rounds == 0 {
                        break Status::Ready;
                    }
                    continue;
                }
                Step::Barrier { .. } | Step::CubeLoad { .. } => break Status::AtBarrier,
                Step::OnElement {
                    what,
                    fragment,
                    nth,
                    value,
                } => {
                    self.on_element(what, fragment, index, slots[at(nth)], &mut slots[at(value)])?
                }
                Step::StartCopy { ref ends, len } => {
                    self.start_copy(&mut unit.copies, **ends, len, slots)?
                }
                Step::CommitCopies => unit.copies.commit(),
                Step::WaitForCopies(newest) => self.wait_for_copies(&mut unit.copies, newest)?,
                Step::Plane { .. } => break Status::AtPlaneOp,
                Step::End => break Status::Done,
                Step::Unreachable => {
                    return Err(Error::Device(format!(
                        "kernel `{}` reached code marked unreachable",
                        code.kernel.name
                    )));
                }
            }
            next += 1;
        };
        unit.next = next;
        Ok(())
    }

    #[cold]
    fn fault(
        &self,
        site: Site,
        unit: usize,
        slots: &[u64],
        details: [Slot; 2],
        values: &[Slot],
    ) -> Error {
        let read = |slot: Slot| slots[slot as usize];
        let values = Vec::from_iter(values.iter().copied().map(read));
        let cube = self.cube.map(|at| at as u32);
        self.code
            .kernel
            .fault_in(site, details.map(read), &values, unit as u32, cube)
            .into()
    }

    fn builtin(&self, builtin: Builtin, unit: u64) -> u64 {
        let plane_dim = self.code.plane_dim as u64;
        match builtin {
            Builtin::UnitIndex => unit,
            Builtin::UnitPos(axis) => {
                coordinates(unit, self.code.kernel.options.cube_dim)[axis as usize]
            }
            Builtin::CubePos(axis) => self.cube[axis as usize],
            Builtin::CubeCount(axis) => self.call.cube_count[axis as usize].into(),
            Builtin::PlaneDim => plane_dim,
            Builtin::PlanePos => unit / plane_dim,
            Builtin::Lane => unit % plane_dim,
        }
    }

    #[inline]
    pub(crate) fn load(
        &mut self,
        from: Element,
        index: u64,
        kind: Kind,
        locals: &mut [u64],
    ) -> Result<u64> {
        let bits = match self.code.places[from.memory.index()] {
            Place::Buffer { binding } => self.buffers[binding].load(index, from.ty),
            Place::Shared { start, len } => word(self.shared, start, len, index).copied(),
            Place::Local { start, len } => word(locals, start, len, index).copied(),
            Place::Table => usize::try_from(index)
                .ok()
                .and_then(|index| self.code.kernel[from.memory].contents.get(index).copied()),
            Place::Fragment { .. } => None,
        };
        // A word that was never written may hold more bits than its type has.
        Ok(self.note(bits, from, index, kind)? & from.ty.mask())
    }

    #[inline]
    pub(crate) fn store(
        &mut self,
        to: Element,
        index: u64,
        bits: u64,
        kind: Kind,
        locals: &mut [u64],
    ) -> Result<()> {
        let stored = match self.code.places[to.memory.index()] {
            Place::Buffer { binding } => self.buffers[binding].store(index, to.ty, bits),
            Place::Shared { start, len } => {
                word(self.shared, start, len, index).map(|word| *word = bits)
            }
            Place::Local { start, len } => word(locals, start, len, index).map(|word| *word = bits),
            Place::Table | Place::Fragment { .. } => {
                unreachable!("the verifier refuses stores to these")
            }
        };
        self.note(stored, to, index, kind)
    }

    fn update(&mut self, at: Element, index: u64, f: impl Fn(u64) -> u64) -> Result<u64> {
        let old = match self.code.places[at.memory.index()] {
            Place::Buffer { binding } => self.buffers[binding].update(index, at.ty, f),
            Place::Shared { start, len } => word(self.shared, start, len, index).map(|word| {
                let old = *word & at.ty.mask();
                *word = f(old);
                old
            }),
            Place::Local { .. } | Place::Table | Place::Fragment { .. } => {
                unreachable!("the verifier refuses atomics on these")
            }
        };
        self.note(old, at, index, Kind::AtomicUpdate)
    }

    /// Tells the watcher of an access that has been made, or fails if it could not be.
    #[inline]
    fn note<T>(
        &mut self,
        outcome: Option<T>,
        element: Element,
        index: u64,
        kind: Kind,
    ) -> Result<T> {
        let Element {
            memory, ty, loc, ..
        } = element;
        let outcome = outcome.ok_or_else(|| self.stray(element, index, ty))?;
        self.watcher.access(Access {
            memory,
            index,
            ty,
            kind,
            loc,
        })?;
        Ok(outcome)
    }

    /// The language guards every access, so this is the mistake of hand-built IR or of a pass.
    #[cold]
    pub(crate) fn stray(&self, element: Element, index: u64, ty: Ty) -> Error {
        let kernel = &self.code.kernel;
        Error::Device(format!(
            "kernel `{}`, at {}: no check guards the {ty} at index {index} of `{}`, which is out of range or misaligned",
            kernel.name, kernel[element.loc], kernel[element.memory].name
        ))
    }
}

fn word(words: &mut [u64], start: usize, len: usize, index: u64) -> Option<&mut u64> {
    words[start..start + len].get_mut(usize::try_from(index).ok()?)
}
