//! How units share the lines of a tensor, for the operations that work along one axis.
//!
//! Neighbouring units should touch neighbouring elements. So a cube works together on a line whose
//! elements are side by side, and else each unit has a line of its own. The grid's X counts lines,
//! and its Y the pieces that a long line is cut into.

use gridlane::Result;
use gridlane::prelude::*;

use crate::view::{empty, last_axis};

/// The units in a cube where each has a line.
const SEPARATE_UNITS: usize = 128;
/// The units that share a long line on a GPU.
const LARGE_TEAM: usize = 256;
/// The units in a cube that sweeps, and the elements that each visits between barriers.
const SWEEPING_UNITS: usize = 1024;
const SWEEP: usize = 8;
/// The elements that a cube on the CPU takes from a long line.
const LONG_PIECE: usize = 32_768;

/// Whether the device runs a plane as SIMD lanes, and a cube on one core.
pub(crate) fn is_cpu(client: &Client) -> bool {
    client.properties().kind == gridlane::DeviceKind::Cpu
}

pub(crate) fn plane_dim(client: &Client) -> usize {
    client.properties().plane_dim as usize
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
    size: usize,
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

    /// Combines the items `0..len` in no fixed order, and gives every member the result. `totals`
    /// holds the identity; each of its `WAYS` hides the latency of the others.
    pub(crate) fn fold<V: DeviceType + Copy, const WAYS: usize>(
        self,
        len: usize,
        mut totals: [V; WAYS],
        mut item: impl FnMut(usize) -> V,
        combine: impl Fn(V, V) -> V,
    ) -> V {
        let mut total = totals[0];
        if self.sharing.sweeps {
            // Unrolled, and in two chains: a plane has only a few rows to itself between barriers.
            for sweep in 0..len / SWEEP {
                if self.has_line {
                    let mut pair = [total, totals[0]];
                    #[unroll]
                    for row in 0..SWEEP {
                        pair[row % 2] = combine(pair[row % 2], item(sweep * SWEEP + row));
                    }
                    total = combine(pair[0], pair[1]);
                }
                sync_cube();
            }
            if self.has_line {
                for at in len - len % SWEEP..len {
                    total = combine(total, item(at));
                }
            }
        } else if self.has_line {
            let rounds = len / (WAYS * self.size);
            for round in 0..rounds {
                #[unroll]
                for (way, total) in totals.iter_mut().enumerate() {
                    // A core draws more from memory in a few streams than in one.
                    let at = (way * rounds + round) * self.size + self.member;
                    *total = combine(*total, item(at));
                }
            }
            total = totals[0];
            #[unroll]
            for way in 0..WAYS - 1 {
                total = combine(total, totals[way + 1]);
            }
            let mut done = rounds * WAYS * self.size;
            while done < len {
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
        total = of_planes[0];
        for other in 1..CUBE_DIM / plane {
            total = combine(total, of_planes[other]);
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
        if len >= plane && (step == 1 || lines < plane) {
            Self::together(client, lines, len, step == 1)
        } else {
            Self::apart(client, lines, len)
        }
    }

    /// A cube for each line.
    pub(crate) fn together(client: &Client, lines: usize, len: usize, dense: bool) -> Self {
        let (units, piece) = match is_cpu(client) {
            true => (plane_dim(client), LONG_PIECE),
            false if len < 4 * LARGE_TEAM => (plane_dim(client), 4 * LARGE_TEAM),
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

    /// The same with each line in one piece.
    pub(crate) fn uncut(mut self) -> Self {
        self.cut.piece = self.cut.len.max(1);
        self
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

    pub(crate) fn grid(&self) -> Grid {
        let cubes = match self.sharing.together {
            true => self.cut.lines,
            false => self.cut.lines.div_ceil(self.units),
        };
        Grid::new((cubes, self.pieces()), self.units)
    }

    /// Lines with an element for each piece, laid out to suit this team.
    pub(crate) fn partials<T: Element>(&self, client: &Client) -> Result<TensorBuffer<T>> {
        match self.sharing.together {
            true => empty(client, &[self.cut.lines, self.pieces()]),
            false => empty(client, &[self.pieces(), self.cut.lines])?.permute(&[1, 0]),
        }
    }
}
