//! Fragments and asynchronous copies.
//!
//! A fragment is a plain matrix, row by row, of which each plane has one. A unit's `nth` element is the
//! one at `nth * PlaneDim + Lane`. A copy lands as late as it may.

use gridlane_ir::{FragmentType, Memory, Ty};
use gridlane_runtime::{Error, Result};

use crate::code::{Element, Place, Slot};
use crate::memory::{Access, Kind, Watcher};
use crate::unit::World;

/// What a whole plane does.
#[derive(Clone, Copy)]
pub(crate) enum Collective {
    Fill {
        fragment: Memory,
        value: Slot,
    },
    Copy {
        to: Memory,
        from: Memory,
    },
    /// A load or a store of the tile that starts at `first`.
    Move {
        fragment: Memory,
        first: Element,
        stride: Slot,
        by_columns: bool,
        stores: bool,
    },
    MultiplyAdd {
        operands: [Memory; 3],
        tf32: bool,
    },
}

/// What a unit does with one of its own elements.
#[derive(Clone, Copy)]
pub(crate) enum OnElement {
    Get,
    Set,
    Row,
    Column,
}

/// A unit's copies that have not landed, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Copies {
    /// Each with its index, its bits and its group.
    pending: Vec<(Element, u64, u64, u64)>,
    groups: u64,
}

impl Copies {
    pub(crate) const fn commit(&mut self) {
        self.groups += 1;
    }
}

fn to_tf32(number: f32) -> f32 {
    match number.is_nan() {
        true => number,
        false => f32::from_bits((number.to_bits() + (1 << 12)) >> 13 << 13),
    }
}

impl<W: Watcher> World<'_, W> {
    /// Where this plane's fragment starts among the cube's words.
    fn fragment(&self, memory: Memory, plane: usize) -> (usize, FragmentType) {
        let (Place::Fragment { start }, of) = (
            self.code.places[memory.index()],
            self.code.kernel.fragment_type(memory),
        ) else {
            unreachable!("the verifier checks that this is a fragment");
        };
        (start + plane * of.elements() as usize, of)
    }

    /// `value` is the slot that is read or written.
    pub(crate) fn on_element(
        &mut self,
        what: OnElement,
        fragment: Memory,
        unit: usize,
        nth: u64,
        value: &mut u64,
    ) -> Result<()> {
        let plane_dim = self.code.plane_dim;
        let (start, of) = self.fragment(fragment, unit / plane_dim);
        if nth >= u64::from(of.elements()) / plane_dim as u64 {
            let name = &self.code.kernel.name;
            return Err(Error::Device(format!(
                "kernel `{name}`: a unit has no element {nth} of a fragment"
            )));
        }
        let at = nth as usize * plane_dim + unit % plane_dim;
        match what {
            OnElement::Get => *value = self.shared[start + at] & of.ty.mask(),
            OnElement::Set => self.shared[start + at] = *value,
            OnElement::Row => *value = at as u64 / u64::from(of.columns),
            OnElement::Column => *value = at as u64 % u64::from(of.columns),
        }
        Ok(())
    }

    /// `slots` are those of the plane's first unit.
    pub(crate) fn collective(&mut self, op: Collective, plane: usize, slots: &[u64]) -> Result<()> {
        match op {
            Collective::Fill { fragment, value } => {
                let (start, of) = self.fragment(fragment, plane);
                self.shared[start..][..of.elements() as usize].fill(slots[value as usize]);
            }
            Collective::Copy { to, from } => {
                let ((to, of), (from, _)) = (self.fragment(to, plane), self.fragment(from, plane));
                self.shared
                    .copy_within(from..from + of.elements() as usize, to);
            }
            Collective::Move {
                fragment,
                first,
                stride,
                by_columns,
                stores,
            } => {
                let ((start, of), plane_dim) =
                    (self.fragment(fragment, plane), self.code.plane_dim);
                for at in 0..of.elements() as usize {
                    let (row, column) = (
                        at as u64 / u64::from(of.columns),
                        at as u64 % u64::from(of.columns),
                    );
                    let (line, along) = if by_columns {
                        (column, row)
                    } else {
                        (row, column)
                    };
                    let skipped = line
                        .saturating_mul(slots[stride as usize])
                        .saturating_add(along);
                    let index = slots[first.index as usize].saturating_add(skipped);
                    self.watcher
                        .holder(plane * plane_dim + at % plane_dim, of.role, by_columns);
                    if stores {
                        let bits = self.shared[start + at] & of.ty.mask();
                        self.store(first, index, bits, Kind::Write, &mut [])?;
                    } else {
                        self.shared[start + at] = self.load(first, index, Kind::Read, &mut [])?;
                    }
                }
            }
            Collective::MultiplyAdd { operands, tf32 } => self.multiply_add(operands, tf32, plane),
        }
        Ok(())
    }

    fn multiply_add(&mut self, operands: [Memory; 3], tf32: bool, plane: usize) {
        let [(sums, of), (left, factor), (right, _)] = operands.map(|it| self.fragment(it, plane));
        let [m, n, k] = [of.rows, of.columns, factor.columns].map(|it| it as usize);
        // Every byte is an `f32` too.
        let decode = |&bits: &u64| match factor.ty {
            Ty::I8 => f32::from(bits as i8),
            ty if tf32 => to_tf32(ty.decode_float(bits) as f32),
            ty => ty.decode_float(bits) as f32,
        };
        let [left, right] = [(left, m * k), (right, k * n)]
            .map(|(start, len)| Vec::from_iter(self.shared[start..][..len].iter().map(decode)));
        for (at, sum) in self.shared[sums..][..m * n].iter_mut().enumerate() {
            let terms = (0..k).map(|step| left[at / n * k + step] * right[step * n + at % n]);
            *sum = u64::from(match of.ty {
                Ty::I32 => terms.fold(*sum as u32, |sum, term| {
                    sum.wrapping_add_signed(term as i32)
                }),
                _ => terms
                    .fold(f32::from_bits(*sum as u32), |sum, term| sum + term)
                    .to_bits(),
            });
        }
    }

    pub(crate) fn start_copy(
        &mut self,
        copies: &mut Copies,
        [to, from]: [Element; 2],
        len: u32,
        slots: &[u64],
    ) -> Result<()> {
        for nth in 0..u64::from(len) {
            let [index, source] = [to, from].map(|it| slots[it.index as usize].saturating_add(nth));
            let bits = self.load(from, source, Kind::Read, &mut [])?;
            if !matches!(self.code.places[to.memory.index()], Place::Shared { len, .. } if index < len as u64)
            {
                return Err(self.stray(to, index, to.ty));
            }
            let Element {
                memory, ty, loc, ..
            } = to;
            self.watcher.copy_starts(Access {
                memory,
                index,
                ty,
                kind: Kind::Write,
                loc,
            })?;
            copies.pending.push((to, index, bits, copies.groups));
        }
        Ok(())
    }

    pub(crate) fn wait_for_copies(&mut self, copies: &mut Copies, newest: u32) -> Result<()> {
        let landed = copies
            .pending
            .partition_point(|&(.., group)| group + u64::from(newest) < copies.groups);
        copies
            .pending
            .drain(..landed)
            .try_for_each(|(to, index, bits, _)| {
                self.watcher.copy_lands(to.memory, index);
                self.store(to, index, bits, Kind::Write, &mut [])
            })
    }
}
