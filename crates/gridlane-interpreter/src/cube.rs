//! The units of a cube, taking turns, and their meetings.
//!
//! Which units does a plane operation see? Give each waiting unit a *stack*: for every loop around it, outermost first,
//! where that loop starts and which round the unit is in; then the step itself. Steps are in source order, so a unit's
//! stack only ever grows in dictionary order. Once no unit of the plane can run, those with the least stack are the
//! ones that reach their operation together: no other can still get there.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use gridlane_runtime::host::Call;
use gridlane_runtime::{Error, Result};

use crate::code::{Code, Meeting, Step};
use crate::memory::{Buffer, Kind, Watcher};
use crate::plane::MAX_LANES;
use crate::traffic::Traffic;
use crate::unit::{Status, Unit, World, coordinates};

/// Runs cubes one after another, and stops at the first fault.
pub(crate) fn run(
    code: &Code,
    call: &Call<'_>,
    buffers: &[Buffer],
    cubes: Range<u64>,
    scratch: &mut [u64],
    (watcher, traffic): (&mut impl Watcher, &mut Traffic<'_>),
) -> Result<()> {
    let (shared, frames) = scratch.split_at_mut(code.shared_words);
    let mut cube = Cube {
        world: World {
            code,
            call,
            buffers,
            cube: [0; 3],
            shared,
            watcher,
        },
        members: (0..code.kernel.units())
            .map(|_| Member::default())
            .collect(),
        untouched: frames.chunks_mut(code.frame_words()),
        spare: Vec::new(),
        traffic,
    };
    for linear in cubes.take_while(|_| !call.faulted.load(Relaxed)) {
        cube.world.cube = coordinates(linear, call.cube_count);
        cube.world.watcher.cube(linear);
        cube.run()?;
    }
    Ok(())
}

#[derive(Default)]
struct Member<'a> {
    unit: Unit,
    /// Empty before the unit starts and after it ends, so that units that meet nobody all use one frame.
    frame: &'a mut [u64],
    /// Up to date while it waits at a plane operation.
    stack: Vec<(usize, u64)>,
}

impl Member<'_> {
    fn resume(&mut self) {
        self.unit.next += 1;
        self.unit.status = Status::Ready;
    }

    fn record_stack(&mut self, code: &Code, mut inside: Option<usize>) {
        self.stack.clear();
        self.stack.push((self.unit.next, 0));
        while let Some(around) = inside.map(|index| &code.loops[index]) {
            self.stack
                .push((around.start, self.frame[around.rounds as usize]));
            inside = around.inside;
        }
        self.stack.reverse();
    }
}

struct Cube<'a, 't, W> {
    world: World<'a, W>,
    members: Vec<Member<'a>>,
    untouched: std::slice::ChunksMut<'a, u64>,
    /// Frames of units that have ended. Their constants are still in place.
    spare: Vec<&'a mut [u64]>,
    traffic: &'a mut Traffic<'t>,
}

impl<'a, W: Watcher> Cube<'a, '_, W> {
    fn run(&mut self) -> Result<()> {
        let (units, plane_dim) = (self.members.len(), self.world.code.plane_dim);
        self.members
            .iter_mut()
            .for_each(|member| member.unit = Unit::default());
        while !self.world.call.faulted.load(Relaxed) {
            for first in (0..units).step_by(plane_dim) {
                self.run_plane(first..units.min(first + plane_dim))?;
            }
            let statuses = || self.members.iter().map(|member| member.unit.status);
            if statuses().all(|status| status == Status::Done) {
                break;
            }
            if statuses().all(|status| status != Status::Ready) {
                self.pass_barrier()?;
            }
        }
        Ok(())
    }

    /// Runs a plane until all its units are at a barrier or done, or until one has had its turn.
    fn run_plane(&mut self, plane: Range<usize>) -> Result<()> {
        loop {
            for index in plane.clone() {
                if self.members[index].unit.status == Status::Ready {
                    self.run_unit(index)?;
                }
            }
            let any = |status| {
                self.members[plane.clone()]
                    .iter()
                    .any(|member| member.unit.status == status)
            };
            if any(Status::Ready) || !any(Status::AtPlaneOp) {
                return Ok(());
            }
            self.meet(plane.clone())?;
        }
    }

    fn run_unit(&mut self, index: usize) -> Result<()> {
        if self.members[index].frame.is_empty() {
            self.members[index].frame = self.take_frame();
        }
        let (code, member) = (self.world.code, &mut self.members[index]);
        self.world.run(index, &mut member.unit, member.frame)?;
        match (member.unit.status, &code.steps[member.unit.next]) {
            (Status::Done, _) => self.spare.push(std::mem::take(&mut member.frame)),
            (Status::AtPlaneOp, &Step::Plane { inside, .. }) => member.record_stack(code, inside),
            _ => {}
        }
        Ok(())
    }

    fn take_frame(&mut self) -> &'a mut [u64] {
        self.spare.pop().unwrap_or_else(|| {
            let frame = self
                .untouched
                .next()
                .expect("the scratch has a frame for each unit that is under way");
            for &(slot, bits) in &self.world.code.constants {
                frame[slot as usize] = bits;
            }
            frame
        })
    }

    fn pass_barrier(&mut self) -> Result<()> {
        let (code, next) = (self.world.code, self.members[0].unit.next);
        if let Some(other) = self
            .members
            .iter()
            .position(|member| member.unit.next != next)
        {
            return Err(self.diverged(other));
        }
        self.world.watcher.barrier();
        if let Step::CubeLoad { to, from, atomic } = code.steps[next] {
            self.world.watcher.unit(0);
            let kind = if atomic { Kind::AtomicRead } else { Kind::Read };
            let bits = self.world.load(
                from,
                self.members[0].frame[from.index as usize],
                kind,
                &mut [],
            )?;
            self.members
                .iter_mut()
                .for_each(|member| member.frame[to as usize] = bits);
            self.world.watcher.barrier();
        }
        self.members.iter_mut().for_each(Member::resume);
        Ok(())
    }

    /// Finishing a kernel refuses barriers that could lead here, so only IR that skipped that check does.
    #[cold]
    fn diverged(&self, other: usize) -> Error {
        let code = self.world.code;
        let [first, second] =
            [0, other].map(|unit| match code.steps[self.members[unit].unit.next] {
                Step::Barrier { loc } => {
                    format!("unit {unit} is at the barrier at {}", code.kernel[loc])
                }
                Step::CubeLoad { from, .. } => {
                    format!("unit {unit} is at the barrier at {}", code.kernel[from.loc])
                }
                _ => format!("unit {unit} has ended"),
            });
        Error::Device(format!(
            "divergent barrier in kernel `{}`: {first}, but {second}",
            code.kernel.name
        ))
    }

    /// Carries out the plane operation that comes first, among the units that have reached it.
    fn meet(&mut self, units: Range<usize>) -> Result<()> {
        let (code, plane) = (self.world.code, &mut self.members[units.clone()]);
        let waits = |member: &&Member<'_>| member.unit.status == Status::AtPlaneOp;
        let Some(first) = plane
            .iter()
            .filter(waits)
            .min_by_key(|member| &member.stack)
        else {
            return Ok(());
        };
        let Step::Plane { meeting, .. } = &code.steps[first.unit.next] else {
            return Ok(());
        };
        let mut present = [false; MAX_LANES];
        for (lane, member) in plane.iter().enumerate() {
            present[lane] = waits(&member) && member.stack == first.stack;
        }
        let read = |lane: usize, slot| present.get(lane)?.then(|| plane[lane].frame[slot as usize]);
        match **meeting {
            Meeting::Exchange(to, ref exchange) => {
                let mut results = [0; MAX_LANES];
                exchange.apply(&mut results[..code.plane_dim], read);
                for (lane, member) in plane
                    .iter_mut()
                    .enumerate()
                    .filter(|&(lane, _)| present[lane])
                {
                    member.frame[to as usize] = results[lane];
                }
            }
            Meeting::Collective(op) if !present[..code.plane_dim].contains(&false) => {
                self.world
                    .collective(op, units.start / code.plane_dim, plane[0].frame)?;
            }
            Meeting::Collective(_) => {
                let name = &code.kernel.name;
                return Err(Error::Device(format!(
                    "in kernel `{name}`, only some units of a plane work on a fragment"
                )));
            }
            Meeting::Request {
                requester,
                index,
                stride,
            } => {
                let indices = Vec::from_iter((0..code.plane_dim).map(|lane| read(lane, index)));
                self.traffic
                    .count(requester, &indices, first.frame[stride as usize]);
            }
        }
        let met = plane
            .iter_mut()
            .zip(present)
            .filter(|&(_, is_present)| is_present);
        met.for_each(|(member, _)| member.resume());
        Ok(())
    }
}
