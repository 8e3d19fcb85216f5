//! How units share the lines of a tensor, for the operations that work along one axis.
//!
//! Neighbouring units should touch neighbouring elements. So a cube works together on a line whose
//! elements are side by side, and else each unit has a line of its own. The grid's X counts lines,
//! and its Y the pieces that a long line is cut into.
//!
//! A float sum's error grows with its longest chain of additions, so sums are made of sums of at
//! most [`BLOCK`] terms. That is cheaper than compensating, and no driver can simplify it away.

use gridlane::Result;
use gridlane::prelude::*;

use crate::variants::each;
use crate::view::{empty, last_axis};

/// The units in a cube where each has a line.
const SEPARATE_UNITS: usize = 128;
/// Fewer lines than this leave too many of a CPU's lanes idle, if each has one.
const FEW_LINES: usize = 6;
/// The units that share a short and a long line on a GPU, however narrow the planes that it admits to.
pub(crate) const SMALL_TEAM: usize = 32;
const LARGE_TEAM: usize = 256;
/// The units in a cube that sweeps, and the elements that each visits between barriers.
const SWEEPING_UNITS: usize = 1024;
const SWEEP: usize = 8;
/// The elements that a cube on the CPU takes from a long line.
const LONG_PIECE: usize = 32_768;
/// The terms that are combined one after another, before their result becomes a term itself.
pub(crate) const BLOCK: usize = 32;
/// The most elements of a line that a plan gives to one unit. Three passes over them stay well
/// below the 65,535 rounds after which some drivers end a unit's loops.
const LONGEST_SHARE: usize = 8192;

/// Whether the device runs a plane as SIMD lanes, and a cube on one core.
pub(crate) fn is_cpu(client: &Client) -> bool {
    client.properties().kind == gridlane::DeviceKind::Cpu
}

pub(crate) fn plane_dim(client: &Client) -> usize {
    client.properties().plane_dim as usize
}

/// Whether it is a GPU on which a plane is too few units to work on anything by itself.
pub(crate) fn has_narrow_planes(client: &Client) -> bool {
    !is_cpu(client) && plane_dim(client) < 8
}

/// Which units work on one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, DeviceType)]
pub(crate) struct Sharing {
    /// A whole cube of whole planes, or else one unit.
    pub(crate) together: bool,
    /// Whether every line's elements are side by side.
    pub(crate) dense: bool,
    /// Whether units with a line each wait for one another every few elements. The CPU runs one
    /// plane at a time up to a barrier, so it then reads along rows and not down whole columns.
    pub(crate) sweeps: bool,
}

/// A unit's view of the team that it is in.
#[derive(Clone, Copy, DeviceType)]
pub(crate) struct Team {
    sharing: Sharing,
    pub(crate) line: usize,
    /// False for the spare units of the last cube, which visit nothing.
    pub(crate) has_line: bool,
    member: usize,
    pub(crate) size: usize,
}

#[device]
impl Sharing {
    /// This unit's team, in a launch over `lines` lines.
    pub(crate) fn team(self, lines: usize) -> Team {
        let (line, member, size) = if self.together {
            (CUBE_POS_X, UNIT_POS_X, CUBE_DIM_X)
        } else {
            (ABSOLUTE_POS_X, 0, 1)
        };
        let has_line = self.together || line < lines;
        Team {
            sharing: self,
            line,
            has_line,
            member,
            size,
        }
    }
}

#[device]
impl Team {
    /// Where this cube's piece has its result, among the [partials](Plan::partials).
    pub(crate) fn partial(self, cut: Cut) -> usize {
        if self.sharing.together {
            self.line * CUBE_COUNT_Y + CUBE_POS_Y
        } else {
            CUBE_POS_Y * cut.lines + self.line
        }
    }

    /// Stores the result for this cube's piece among the partials.
    pub(crate) fn store<V>(self, partials: &mut [V], cut: Cut, result: V) {
        if self.leads() {
            partials[self.partial(cut)] = result;
        }
    }

    /// Whether this unit is the one to store a line's result.
    pub(crate) fn leads(self) -> bool {
        self.has_line && self.member == 0
    }

    /// From one element of a line of `x` to the next.
    pub(crate) fn step<T>(self, x: &Tensor<T>) -> usize {
        if self.sharing.dense {
            1
        } else {
            x.stride(x.rank() - 1)
        }
    }

    /// Has some member visit each of `0..len`, the same one in each call.
    pub(crate) fn each(self, len: usize, mut visit: impl FnMut(usize)) {
        if self.sharing.sweeps {
            for sweep in 0..len.div_ceil(SWEEP) {
                if self.has_line {
                    for at in sweep * SWEEP..len.min((sweep + 1) * SWEEP) {
                        visit(at);
                    }
                }
                sync_cube();
            }
        } else if self.has_line {
            let rounds = len / self.size;
            for round in 0..rounds {
                visit(round * self.size + self.member);
            }
            let at = rounds * self.size + self.member;
            if self.sharing.together && at < len {
                visit(at);
            }
        }
    }

    /// Combines the items `0..len` in no fixed order, and gives every member the result. Each of the
    /// `WAYS` of `identities` starts a chain, which hides the latency of the others.
    pub(crate) fn fold<V: DeviceType + Copy, const WAYS: usize>(
        self,
        len: usize,
        identities: [V; WAYS],
        mut item: impl FnMut(usize) -> V,
        combine: impl Fn(V, V) -> V,
    ) -> V {
        let identity = identities[0];
        let mut total = identity;
        if self.sharing.sweeps {
            let sweeps = len / SWEEP;
            for block in 0..sweeps.div_ceil(BLOCK) {
                let mut of_block = identity;
                for sweep in block * BLOCK..sweeps.min((block + 1) * BLOCK) {
                    // Unrolled, and in two chains: a plane has only a few rows between barriers.
                    if self.has_line {
                        let mut pair = [identity; 2];
                        #[unroll]
                        for row in 0..SWEEP {
                            pair[row % 2] = combine(pair[row % 2], item(sweep * SWEEP + row));
                        }
                        of_block = combine(of_block, combine(pair[0], pair[1]));
                    }
                    sync_cube();
                }
                total = combine(total, of_block);
            }
            if self.has_line {
                for at in len - len % SWEEP..len {
                    total = combine(total, item(at));
                }
            }
        } else if self.has_line {
            // A unit that has a line to itself gathers each element, which takes longer than combining it.
            let count = if self.sharing.together { WAYS } else { 1 };
            let (rounds, mut of_blocks) = (len / (count * self.size), identity);
            for block in 0..rounds.div_ceil(BLOCK) {
                let mut ways = identities;
                for round in block * BLOCK..rounds.min((block + 1) * BLOCK) {
                    #[unroll]
                    for (way, of_way) in ways[..count].iter_mut().enumerate() {
                        // A core draws more from memory in a few streams than in one.
                        let at = (way * rounds + round) * self.size + self.member;
                        *of_way = combine(*of_way, item(at));
                    }
                }
                #[unroll]
                for way in 0..count - 1 {
                    ways[0] = combine(ways[0], ways[way + 1]);
                }
                of_blocks = combine(of_blocks, ways[0]);
                if block % BLOCK == BLOCK - 1 {
                    (total, of_blocks) = (combine(total, of_blocks), identity);
                }
            }
            total = combine(total, of_blocks);
            let mut done = rounds * count * self.size;
            while self.sharing.together && done < len {
                if done + self.member < len {
                    total = combine(total, item(done + self.member));
                }
                done += self.size;
            }
        }
        if self.sharing.together {
            across_cube(total, combine)
        } else {
            total
        }
    }
}

#[device]
fn across_cube<V: DeviceType + Copy>(mut total: V, combine: impl Fn(V, V) -> V) -> V {
    let plane = comptime!(device_properties().plane_dim as usize);
    #[unroll]
    for level in 0..comptime!(plane.ilog2()) {
        total = combine(total, plane_shuffle_xor(total, plane >> (level + 1)));
    }
    if CUBE_DIM > plane {
        let mut of_planes = Shared::<V>::new(CUBE_DIM / plane);
        if UNIT_POS_PLANE == 0 {
            of_planes[PLANE_POS] = total;
        }
        sync_cube();
        // Both are powers of two.
        let (planes, together) = (CUBE_DIM / plane, (CUBE_DIM / plane).min(BLOCK));
        for block in 0..planes / together {
            let mut of_block = of_planes[block * together];
            for other in 1..together {
                of_block = combine(of_block, of_planes[block * together + other]);
            }
            total = if block == 0 {
                of_block
            } else {
                combine(total, of_block)
            };
        }
    }
    total
}

/// The lines of a launch, and the length of the pieces that they are cut into.
#[derive(Clone, Copy, Debug, DeviceType)]
pub(crate) struct Cut {
    pub(crate) lines: usize,
    pub(crate) len: usize,
    pub(crate) piece: usize,
}

#[device]
impl Cut {
    /// Where this cube's piece starts in a line, and its length.
    pub(crate) fn own_piece(self) -> (usize, usize) {
        let first = CUBE_POS_Y * self.piece;
        (first, self.piece.min(self.len - first))
    }
}

/// How one launch shares out its lines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) sharing: Sharing,
    pub(crate) units: usize,
    pub(crate) cut: Cut,
}

impl Plan {
    /// For a tensor from [`lines`](crate::view::lines).
    pub(crate) fn new<T>(client: &Client, x: &TensorBuffer<T>) -> Self {
        let ((len, step), plane) = (last_axis(x), plane_dim(client));
        let lines = x.shape().iter().rev().skip(1).product();
        // On the CPU, one round and a part of another do not repay combining a plane's results.
        let is_short =
            len < plane || is_cpu(client) && len > plane && len < 2 * plane && lines >= plane;
        // The CPU would rather leave some lanes idle than have each load by itself.
        let few = if is_cpu(client) {
            plane.min(FEW_LINES)
        } else {
            plane
        };
        if !is_short && (step == 1 || lines < few) {
            Self::together(client, lines, len, step == 1)
        } else if step == 1 {
            // Sweeps gain nothing where each line lies in one place.
            let plan = Self::apart(client, 1, len);
            Self {
                cut: Cut { lines, ..plan.cut },
                ..plan
            }
        } else {
            Self::apart(client, lines, len)
        }
    }

    /// A cube for each line.
    pub(crate) fn together(client: &Client, lines: usize, len: usize, dense: bool) -> Self {
        let plane = plane_dim(client);
        let (units, piece) = match is_cpu(client) {
            true => (plane, LONG_PIECE.min(plane * LONGEST_SHARE)),
            false if len < 4 * LARGE_TEAM => (plane.max(SMALL_TEAM), 4 * LARGE_TEAM),
            false => (LARGE_TEAM, 32 * LARGE_TEAM),
        };
        let sharing = Sharing {
            together: true,
            dense,
            sweeps: false,
        };
        Self {
            sharing,
            units,
            cut: Cut { lines, len, piece },
        }
    }

    /// A unit for each line.
    pub(crate) fn apart(client: &Client, lines: usize, len: usize) -> Self {
        let sweeps = is_cpu(client) && lines > SEPARATE_UNITS && len > SWEEP;
        let units = if sweeps {
            SWEEPING_UNITS
        } else {
            SEPARATE_UNITS
        };
        let sharing = Sharing {
            together: false,
            dense: false,
            sweeps,
        };
        Self {
            sharing,
            units,
            cut: Cut {
                lines,
                len,
                piece: 128,
            },
        }
    }

    /// The same with as few pieces as a unit's share allows.
    pub(crate) fn coarsest(mut self) -> Self {
        let team = if self.sharing.together { self.units } else { 1 };
        self.cut.piece = self.cut.len.clamp(1, team * LONGEST_SHARE);
        self
    }

    /// The same with each line in one piece, unless that is too much for its team.
    pub(crate) fn uncut_if_short(self) -> Self {
        let coarsest = self.coarsest();
        if coarsest.pieces() == 1 {
            coarsest
        } else {
            self
        }
    }

    /// The same for a kernel that also walks the lines of `other`.
    pub(crate) fn with<T>(mut self, other: &TensorBuffer<T>) -> Self {
        self.sharing.dense &= last_axis(other).1 == 1;
        self
    }

    /// At least one, so that an empty line has a result too.
    pub(crate) fn pieces(&self) -> usize {
        self.cut.len.div_ceil(self.cut.piece).max(1)
    }

    /// Calls `launch` with this plan, and while warming with each other kind of plan too.
    pub(crate) fn each(
        self,
        client: &Client,
        mut launch: impl FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let together = |len, dense| Self::together(client, 1, len, dense);
        let (short, long) = (1, 4 * LARGE_TEAM);
        let kinds = [
            together(short, true),
            together(short, false),
            together(long, true),
            together(long, false),
            Self::apart(client, short, short),
            Self::apart(client, long, long),
        ];
        let kind = |plan: Self| (plan.sharing, plan.units);
        each(client, kind(self), &kinds.map(kind), |(sharing, units)| {
            launch(Self {
                sharing,
                units,
                ..self
            })
        })
    }

    pub(crate) fn grid(&self) -> Grid {
        let cubes = match self.sharing.together {
            true => self.cut.lines,
            false => self.cut.lines.div_ceil(self.units),
        };
        Grid::new((cubes, self.pieces()), self.units)
    }

    /// Lines with an element for each piece, laid out to suit this team. There are none if lines are
    /// not cut, unless the client is warming.
    pub(crate) fn partials<T: Element>(&self, client: &Client) -> Result<TensorBuffer<T>> {
        let is_cut = self.pieces() > 1 || client.is_warming();
        let (lines, pieces) = (if is_cut { self.cut.lines } else { 0 }, self.pieces());
        match self.sharing.together {
            true => empty(client, &[lines, pieces]),
            false => empty(client, &[pieces, lines])?.permute(&[1, 0]),
        }
    }

    /// Whether the partials need another pass. While warming, those of the `first` pass always get one.
    pub(crate) fn goes_on(&self, client: &Client, first: bool) -> bool {
        self.pieces() > 1 || first && client.is_warming()
    }
}
