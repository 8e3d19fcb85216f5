//! Finds accesses to neighbouring elements that one aligned vector access can make.
//!
//! A pack of stores is made where its last member is, and a pack of loads where its first is. No
//! member moves past a check, a barrier, a branch or an access that might touch the same bytes.

use alloc::vec;
use alloc::vec::Vec;

use crate::maps::FxHashMap;

use super::Definitions;
use crate::{BinaryOp, CopyOp, Expr, Kernel, Memory, Op, Region, Space, Ty, Value};

/// The widest access that a GPU's unit makes.
pub const MAX_PACK_BYTES: u64 = 16;
/// How far an index is taken apart.
const LEVELS: u32 = 8;
/// The most packs that may be incomplete at once, which keeps the search linear.
const MAX_OPEN: usize = 64;

/// Accesses that are made as one.
pub struct Pack {
    /// The place in the region where the access is made.
    pub at: usize,
    /// The places of its members, by rising address.
    pub lanes: Vec<usize>,
}

/// The packs of one region, not counting those inside its constructs.
#[derive(Default)]
pub struct Packs {
    packs: Vec<Pack>,
    /// By place in the region: a pack and a lane of it.
    members: FxHashMap<usize, (usize, usize)>,
}

/// What decides the packs of a kernel.
pub struct Packer<'a> {
    /// The kernel.
    pub kernel: &'a Kernel,
    /// Its definitions.
    pub definitions: &'a Definitions,
    /// Whether the buffer with this binding starts on a multiple of [`MAX_PACK_BYTES`].
    pub is_aligned: &'a dyn Fn(u32) -> bool,
    /// Whether to pack as if the checks had been proved away.
    pub ignores_checks: bool,
}

/// An index that is a multiple of a pack's length: `widen(root + inner) + outer`.
#[derive(Clone, Copy, PartialEq)]
struct Start {
    root: Option<Value>,
    inner: u64,
    outer: u64,
}

#[derive(Clone, Copy)]
struct Spot {
    ty: Ty,
    start: Start,
    lane: usize,
}

struct Incomplete {
    memory: Memory,
    ty: Ty,
    start: Start,
    lanes: Vec<Option<usize>>,
}

impl Incomplete {
    /// Whether an access to the same memory surely misses the members so far.
    fn is_missed_by(&self, spot: Option<Spot>) -> bool {
        spot.is_some_and(|Spot { ty, start, lane }| {
            let same = [
                start.inner == self.start.inner,
                start.outer == self.start.outer,
            ];
            ty == self.ty
                && start.root == self.start.root
                && if same == [true; 2] {
                    self.lanes[lane].is_none()
                } else {
                    same != [false; 2]
                }
        })
    }
}

impl Packs {
    /// Those of a region of the packer's kernel.
    pub fn of(packer: &Packer<'_>, region: &Region) -> Self {
        let mut packs = Self::default();
        // Stores settle first, so that loads are judged against where the stores end up.
        for stores in [true, false] {
            for bytes in [MAX_PACK_BYTES, 8, 4] {
                packs.gather(packer, region, stores, bytes);
            }
        }
        packs
    }

    /// The pack of the instruction at this place, and its lane.
    pub fn member(&self, at: usize) -> Option<(&Pack, usize)> {
        self.members
            .get(&at)
            .map(|&(pack, lane)| (&self.packs[pack], lane))
    }

    fn gather(&mut self, packer: &Packer<'_>, region: &Region, stores: bool, bytes: u64) {
        let mut open = Vec::<Incomplete>::new();
        for (at, inst) in region.insts.iter().enumerate() {
            let (memory, index, is_store) = match inst.op {
                Op::Load { memory, index } => (memory, index, false),
                Op::Store { memory, index, .. } => (memory, index, true),
                Op::Pure(_) | Op::Declare(_) => continue,
                Op::CheckIndex { .. } | Op::Require { .. } if packer.ignores_checks => continue,
                _ => {
                    open.clear();
                    continue;
                }
            };
            let ty = packer.kernel.accessed_type(inst);
            let len = bytes / u64::from(ty.bytes());
            let split = (len > 1 && ty != Ty::Bool && packer.may_pack(memory, bytes))
                .then(|| packer.split(index, len, LEVELS));
            let spot = split.flatten().map(|(start, lane)| Spot {
                ty,
                start,
                lane: lane as usize,
            });
            let settled = self.member(at).map(|(pack, _)| pack.at);
            if stores {
                open.retain(|pack| pack.memory != memory || pack.is_missed_by(spot));
            } else if is_store && settled.is_none_or(|made_at| made_at == at) {
                open.retain(|pack| pack.memory != memory);
            }
            let Some(Spot { start, lane, .. }) =
                spot.filter(|_| is_store == stores && settled.is_none())
            else {
                continue;
            };
            let found = open.iter().position(|pack| {
                (pack.memory, pack.ty, pack.start) == (memory, ty, start)
                    && pack.lanes[lane].is_none()
            });
            let mut pack = match found {
                Some(found) => open.remove(found),
                None => Incomplete {
                    memory,
                    ty,
                    start,
                    lanes: vec![None; len as usize],
                },
            };
            pack.lanes[lane] = Some(at);
            match pack.lanes.iter().copied().collect::<Option<Vec<usize>>>() {
                Some(lanes) => self.add(lanes, stores),
                None => open.push(pack),
            }
            if open.len() > MAX_OPEN {
                open.remove(0);
            }
        }
    }

    fn add(&mut self, lanes: Vec<usize>, stores: bool) {
        let at = lanes
            .iter()
            .copied()
            .fold(lanes[0], if stores { usize::max } else { usize::min });
        let number = self.packs.len();
        self.members.extend(
            lanes
                .iter()
                .enumerate()
                .map(|(lane, &member)| (member, (number, lane))),
        );
        self.packs.push(Pack { at, lanes });
    }
}

impl Packer<'_> {
    /// The bytes that each instruction of an asynchronous copy can move, if it is aligned enough for any.
    pub fn copied_at_once(&self, copy: CopyOp) -> Option<u32> {
        let CopyOp::Start {
            to,
            to_index,
            from,
            from_index,
            len,
        } = copy
        else {
            return None;
        };
        let Space::Shared { ty, .. } = self.kernel[to].space else {
            return None;
        };
        let suits = |&bytes: &u32| {
            let each = bytes / ty.bytes();
            let is_aligned = |index| {
                self.definitions
                    .is_multiple_of(self.kernel, index, each.into())
            };
            len.is_multiple_of(each)
                && self.may_pack(from, bytes.into())
                && is_aligned(to_index)
                && is_aligned(from_index)
        };
        [MAX_PACK_BYTES as u32, 8, 4].into_iter().find(suits)
    }

    /// A variant may ask more of a buffer's address than its type promises.
    fn may_pack(&self, memory: Memory, bytes: u64) -> bool {
        match self.kernel[memory].space {
            Space::Buffer { align, binding, .. } => {
                (self.is_aligned)(binding) || u64::from(align) >= bytes
            }
            Space::Shared { .. } => true,
            Space::Local { .. } | Space::Table { .. } | Space::Fragment(_) => false,
        }
    }

    /// An index as a multiple of `len`, a power of two, and what is left over.
    fn split(&self, index: Value, len: u64, levels: u32) -> Option<(Start, u64)> {
        let kernel = self.kernel;
        let mask = kernel.ty(index).mask();
        let plus = |(start, lane): (Start, u64), addend: u64| {
            let sum = lane.wrapping_add(addend);
            (
                Start {
                    outer: start.outer.wrapping_add(sum - sum % len) & mask,
                    ..start
                },
                sum % len,
            )
        };
        let from = |root| {
            (
                Start {
                    root,
                    inner: 0,
                    outer: 0,
                },
                0,
            )
        };
        if let Some(bits) = kernel.as_const(index) {
            return Some(plus(from(None), bits));
        }
        let within = match self.definitions.expr(index).filter(|_| levels > 0) {
            Some(Expr::Binary(BinaryOp::Add, a, b)) => kernel
                .as_const(b)
                .and_then(|addend| Some(plus(self.split(a, len, levels - 1)?, addend))),
            // Lanes never carry out of their pack, so they pass through a widening as they are.
            Some(Expr::Cast(a))
                if kernel.ty(a).is_unsigned()
                    && kernel.ty(index) == Ty::Usize
                    && kernel.ty(a) != Ty::Usize =>
            {
                self.split(a, len, levels - 1).map(|(start, lane)| {
                    (
                        Start {
                            root: start.root,
                            inner: start.outer,
                            outer: 0,
                        },
                        lane,
                    )
                })
            }
            _ => None,
        };
        within.or_else(|| {
            self.definitions
                .is_multiple_of(kernel, index, len)
                .then(|| from(Some(index)))
        })
    }
}
