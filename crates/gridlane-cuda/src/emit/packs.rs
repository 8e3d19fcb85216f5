//! Finds accesses to neighbouring elements that one aligned vector access can make.
//!
//! A pack of stores is made where its last member is, and a pack of loads where its first is. No
//! member moves past a check, a barrier, a branch or an access that might touch the same bytes.

use gridlane_ir::{BinaryOp, Expr, Memory, Op, Region, Space, Ty, Value};
use rustc_hash::FxHashMap;

use super::Function;
use super::memory::accessed_type;

pub(crate) const MAX_PACK_BYTES: u64 = 16;
/// How far an index is taken apart.
const LEVELS: u32 = 8;
/// The most packs that may be incomplete at once, which keeps the search linear.
const MAX_OPEN: usize = 64;

pub(super) struct Pack {
    /// The place in the region where the access is made.
    pub(super) at: usize,
    /// The places of its members, by rising address.
    pub(super) lanes: Vec<usize>,
}

/// The packs of one region, not counting those inside its constructs.
#[derive(Default)]
pub(super) struct Packs {
    packs: Vec<Pack>,
    /// By place in the region: a pack and a lane of it.
    members: FxHashMap<usize, (usize, usize)>,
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
    pub(super) fn of(function: &Function<'_>, region: &Region) -> Self {
        let mut packs = Self::default();
        // Stores settle first, so that loads are judged against where the stores end up.
        for stores in [true, false] {
            for bytes in [MAX_PACK_BYTES, 8, 4] {
                packs.gather(function, region, stores, bytes);
            }
        }
        packs
    }

    pub(super) fn member(&self, at: usize) -> Option<(&Pack, usize)> {
        self.members
            .get(&at)
            .map(|&(pack, lane)| (&self.packs[pack], lane))
    }

    fn gather(&mut self, function: &Function<'_>, region: &Region, stores: bool, bytes: u64) {
        let mut open = Vec::<Incomplete>::new();
        for (at, inst) in region.insts.iter().enumerate() {
            let (memory, index, is_store) = match inst.op {
                Op::Load { memory, index } => (memory, index, false),
                Op::Store { memory, index, .. } => (memory, index, true),
                Op::Pure(_) | Op::Declare(_) => continue,
                _ => {
                    open.clear();
                    continue;
                }
            };
            let ty = accessed_type(function.kernel, inst);
            let len = bytes / u64::from(ty.bytes());
            let split = (len > 1 && ty != Ty::Bool && function.may_pack(memory, bytes))
                .then(|| function.split(index, len, LEVELS));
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

impl Function<'_> {
    /// A variant may ask more of a buffer's address than its type promises.
    fn may_pack(&self, memory: Memory, bytes: u64) -> bool {
        match self.kernel[memory].space {
            Space::Buffer { align, binding, .. } => {
                !self.risks.may_be_offset(binding) || u64::from(align) >= bytes
            }
            Space::Shared { .. } => true,
            Space::Local { .. } | Space::Table { .. } => false,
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
        let within = match self.module.definitions.expr(index).filter(|_| levels > 0) {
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
            (self.trailing_zeros(index, LEVELS) >= len.ilog2()).then(|| from(Some(index)))
        })
    }

    /// How many low bits of an integer are surely zero.
    fn trailing_zeros(&self, value: Value, levels: u32) -> u32 {
        use BinaryOp::{Add, And, Max, Min, Mul, Or, Shl, Sub};
        let (kernel, definitions) = (self.kernel, &self.module.definitions);
        let bits = kernel.ty(value).bits();
        if let Some(constant) = kernel.as_const(value) {
            return constant.trailing_zeros().min(bits);
        }
        let zeros = |operand| self.trailing_zeros(operand, levels - 1);
        let found = match (definitions.expr(value), definitions.counter(value)) {
            _ if levels == 0 => 0,
            (Some(Expr::Binary(Add | Sub | Or | Min | Max, a, b) | Expr::Select(_, a, b)), _) => {
                zeros(a).min(zeros(b))
            }
            (Some(Expr::Binary(Mul, a, b)), _) => zeros(a) + zeros(b),
            (Some(Expr::Binary(And, a, b)), _) => zeros(a).max(zeros(b)),
            (Some(Expr::Binary(Shl, a, b)), _) => {
                zeros(a) + kernel.as_const(b).map_or(0, |amount| amount as u32 % bits)
            }
            (Some(Expr::Cast(a)), _) if kernel.ty(a).is_int() => zeros(a),
            (_, Some(counter)) if matches!(counter.op, Add | Sub) => {
                zeros(counter.init).min(zeros(counter.step))
            }
            _ => 0,
        };
        found.min(bits)
    }
}
