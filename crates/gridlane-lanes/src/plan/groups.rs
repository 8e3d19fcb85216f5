//! Finds instructions that are better done together: the accesses that make up a [`Record`], and checks
//! that one test can skip.
//!
//! A group of loads is made at its first member, and a group of stores at its last. Checks keep their
//! order, but may come before loads and stores that they followed, since a fault loses the outputs anyway.

use gridlane_ir::{Inst, Memory, Op, Region, Space, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::record::{Record, Span};
use super::sum::{Sum, Terms};
use super::{Facts, Shape};

/// The longest record: two lines of the cache.
const MOST_BYTES: u32 = 128;
/// Each member of a group takes a register from the group's place to its own.
const MOST_MEMBERS: usize = 32;
/// How many instructions may be moved up with a run of checks.
const MOST_MOVED: usize = 256;
/// How many records of loads are kept open for more members.
const MOST_OPEN: usize = 16;

pub(crate) enum Role<'k> {
    /// Another member of its group does its work.
    Follows,
    /// It stands for these checks, each after the expressions that it needs.
    Checks(Vec<&'k Inst>),
    Accesses(Group<'k>),
}

/// Loads or stores of one memory.
pub(crate) struct Group<'k> {
    pub(crate) memory: Memory,
    pub(crate) record: Record,
    /// One for each field.
    pub(crate) members: Vec<&'k Inst>,
    /// Whether the record is right only in a memory too short for a 32-bit index to wrap in.
    pub(crate) is_widened: bool,
}

/// The part that each grouped instruction plays.
#[derive(Default)]
pub(crate) struct Groups<'k>(FxHashMap<*const Inst, Role<'k>>);

/// A group that may get more members. Its spans count from `origin`, which is an offset of a [`Sum`].
struct Open<'k> {
    memory: Memory,
    terms: Terms,
    origin: i64,
    /// That of the first member's [`Sum`], and whether some other has another.
    widened: i64,
    is_widened: bool,
    members: Vec<(Span, &'k Inst)>,
    room: Span,
    /// Whether a check has come since its first member, so that only `room` is known to be in range there.
    is_checked_since: bool,
}

impl<'k> Groups<'k> {
    pub(super) fn of(facts: &Facts<'k>) -> Self {
        let (mut groups, body) = (Self::default(), &facts.kernel.body);
        for region in body.walk().flat_map(|inst| inst.op.regions()).chain([body]) {
            groups.scan(facts, region);
        }
        groups
    }

    pub(crate) fn role(&self, inst: &Inst) -> Option<&Role<'k>> {
        self.0.get(&std::ptr::from_ref(inst))
    }

    fn scan(&mut self, facts: &Facts<'k>, region: &'k Region) {
        let is_plain = |inst: &Inst| {
            inst.op.label().is_none()
                && !inst.op.is_barrier()
                && !matches!(inst.op, Op::Atomic { .. } | Op::Print { .. })
        };
        for stretch in region.insts.split(|inst| !is_plain(inst)) {
            self.find_checks(facts, stretch);
            self.find_loads(facts, stretch);
            self.find_stores(facts, stretch);
        }
    }

    fn find_checks(&mut self, facts: &Facts<'k>, stretch: &'k [Inst]) {
        let mut run = Run::default();
        for inst in stretch {
            if !matches!(inst.op, Op::CheckIndex { .. } | Op::Require { .. }) {
                if !run.moved.is_empty() {
                    run.since.extend(inst.results.iter().map(|&it| (it, inst)));
                }
            } else if !run.takes(facts, inst) {
                self.end_run(std::mem::take(&mut run));
                run.moved.push(inst);
            }
        }
        self.end_run(run);
    }

    fn end_run(&mut self, run: Run<'k>) {
        if let [first, rest @ ..] = &run.moved[..] {
            let checks = rest.iter().filter(|inst| inst.results.is_empty());
            self.0
                .extend(checks.map(|&inst| (std::ptr::from_ref(inst), Role::Follows)));
            self.0.insert(*first, Role::Checks(run.moved));
        }
    }

    fn find_loads(&mut self, facts: &Facts<'k>, stretch: &'k [Inst]) {
        let mut open = Vec::<Open<'k>>::new();
        for inst in stretch {
            match inst.op {
                Op::Store { memory, .. } => {
                    for group in open.extract_if(.., |group| group.memory == memory) {
                        self.close(facts, group);
                    }
                }
                Op::Load { .. } => {
                    let Some(mut alone) = Open::of(facts, inst) else {
                        continue;
                    };
                    if !open.iter_mut().rev().any(|group| group.takes(&mut alone)) {
                        open.push(alone);
                    }
                    if open.len() > MOST_OPEN {
                        self.close(facts, open.remove(0));
                    }
                }
                Op::CheckIndex { .. } | Op::Require { .. }
                    if !matches!(self.role(inst), Some(Role::Follows)) =>
                {
                    (open.iter_mut()).for_each(|group| group.is_checked_since = true);
                }
                _ => {}
            }
        }
        open.into_iter().for_each(|group| self.close(facts, group));
    }

    /// A store may wait past anything that cannot see its memory.
    fn find_stores(&mut self, facts: &Facts<'k>, stretch: &'k [Inst]) {
        let mut open = FxHashMap::<Memory, Open<'k>>::default();
        for inst in stretch {
            let Some((memory, _, how)) = inst.op.access() else {
                continue;
            };
            let mut alone = how.writes.then(|| Open::of(facts, inst)).flatten();
            if let (Some(group), Some(alone)) = (open.get_mut(&memory), &mut alone)
                && group.takes(alone)
            {
                continue;
            }
            let ended = match alone {
                Some(alone) => open.insert(memory, alone),
                None => open.remove(&memory),
            };
            ended.into_iter().for_each(|group| self.close(facts, group));
        }
        (open.into_values()).for_each(|group| self.close(facts, group));
    }

    fn close(&mut self, facts: &Facts<'k>, mut group: Open<'k>) {
        let [first, .., last] = group.members[..] else {
            return;
        };
        let is_store = matches!(first.1.op, Op::Store { .. });
        let (anchor, leader) = if is_store { last } else { first };
        group.members.sort_by_key(|&(span, _)| span);
        let from_anchor = |Span { start, bytes }| Span {
            start: start - anchor.start,
            bytes,
        };
        let (spans, members): (Vec<_>, Vec<_>) = group.members.into_iter().unzip();
        let record = Record {
            index: leader.op.operands()[0],
            unit: anchor.bytes,
            fields: spans.into_iter().map(from_anchor).collect(),
            room: from_anchor(group.room),
            is_store,
        };
        self.0.extend(
            members
                .iter()
                .map(|&inst| (std::ptr::from_ref(inst), Role::Follows)),
        );
        let is_buffer = matches!(facts.kernel[group.memory].space, Space::Buffer { .. });
        let group = Group {
            memory: group.memory,
            record,
            members,
            is_widened: group.is_widened && is_buffer,
        };
        self.0.insert(leader, Role::Accesses(group));
    }
}

impl<'k> Open<'k> {
    /// A group of one, unless the access is as fast as can be alone.
    fn of(facts: &Facts<'k>, inst: &'k Inst) -> Option<Self> {
        let (memory, index, _) = inst.op.access()?;
        let bytes = facts.accessed(inst).bytes();
        let space = facts.kernel[memory].space;
        if facts.is_line(index) || facts.has_window(inst) || matches!(space, Space::Local { .. }) {
            return None;
        }
        let sum = Sum::of(facts.kernel, &facts.definitions, index, bytes);
        let own = Span { start: 0, bytes };
        // A buffer holds whole elements.
        let element = match space {
            Space::Buffer { element_bytes, .. } if element_bytes <= MOST_BYTES => {
                sum.place_in(element_bytes).map(|place| Span {
                    start: -(place as i32),
                    bytes: element_bytes,
                })
            }
            _ => None,
        };
        let is_load = matches!(inst.op, Op::Load { .. });
        Some(Self {
            memory,
            origin: sum.offset,
            widened: sum.widened,
            is_widened: false,
            terms: sum.terms,
            members: vec![(own, inst)],
            room: element.filter(|_| is_load).map_or(own, |it| it.with(own)),
            is_checked_since: false,
        })
    }

    /// Adds the one member of `other`, if it fits.
    fn takes(&mut self, other: &mut Self) -> bool {
        let distance = other.origin.wrapping_sub(self.origin);
        if (self.memory, &self.terms) != (other.memory, &other.terms)
            || distance.unsigned_abs() > MOST_BYTES.into()
            || self.members.len() == MOST_MEMBERS
        {
            return false;
        }
        let moved = |Span { start, bytes }| Span {
            start: start + distance as i32,
            bytes,
        };
        let ((span, inst), room) = (other.members[0], self.room.with(moved(other.room)));
        let span = moved(span);
        let overlaps = |(it, _): &(Span, _)| it.start < span.end() && span.start < it.end();
        let fits = match inst.op {
            Op::Store { .. } => !self.members.iter().any(overlaps),
            _ => !self.is_checked_since || self.room.covers(span),
        };
        if !fits || room.bytes > MOST_BYTES {
            return false;
        }
        self.members.push((span, inst));
        self.is_widened |= self.widened != other.widened;
        if !self.is_checked_since {
            self.room = room;
        }
        true
    }
}

/// Checks that are all made at the place of the first.
#[derive(Default)]
struct Run<'k> {
    /// The checks, and the expressions that are computed early for them.
    moved: Vec<&'k Inst>,
    /// What has been defined since the first check, and has not been moved.
    since: FxHashMap<Value, &'k Inst>,
}

impl<'k> Run<'k> {
    fn takes(&mut self, facts: &Facts<'k>, check: &'k Inst) -> bool {
        let Some(&last) = self.moved.last().filter(|_| self.moved.len() < MOST_MOVED) else {
            return false;
        };
        let (mut needed, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = vec![(check, false)];
        while let Some((inst, is_ready)) = pending.pop() {
            if is_ready {
                needed.push(inst);
            } else if inst.results.iter().all(|&result| seen.insert(result)) {
                pending.push((inst, true));
                let operands = inst.op.operands().into_iter();
                pending.extend(operands.filter_map(|it| Some((*self.since.get(&it)?, false))));
            }
            if seen.len() > MOST_MOVED {
                return false;
            }
        }
        let early = &needed[..needed.len() - 1];
        // Lanes that are computed early take registers, which pays only if it brings accesses together.
        let has_lanes = |inst: &&Inst| {
            facts.shape(inst.results[0]) == Shape::Varying
                && facts.run_stride(inst.results[0]).is_none()
        };
        if early.iter().any(|inst| !matches!(inst.op, Op::Pure(_)))
            || early.iter().any(has_lanes) && !are_neighbours(facts, last, check)
        {
            return false;
        }
        for inst in early {
            self.since.remove(&inst.results[0]);
        }
        self.moved.extend(needed);
        true
    }
}

fn are_neighbours(facts: &Facts<'_>, a: &Inst, b: &Inst) -> bool {
    let place = |check: &Inst| match check.op {
        Op::CheckIndex { index, len, .. } => Some((
            len,
            Sum::of(facts.kernel, &facts.definitions, index, 1).terms,
        )),
        _ => None,
    };
    place(a).is_some_and(|first| place(b) == Some(first))
}
