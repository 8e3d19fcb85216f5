//! The offsets of a value's lanes from its base.

use gridlane_ir::Ty;
use rustc_hash::FxHashMap;

/// The farthest that a lane may be from its base, so that sums of offsets cannot overflow.
const FARTHEST: i64 = 1 << 30;
/// The same for [`Pattern::Bounded`], whose offsets are computed in 16 bits.
pub(crate) const MOST_BOUNDED: i64 = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// So much more in each lane than in the one before.
    Stride(i64),
    /// Any other constants, such as those of `unit / 2` or `unit ^ 1`. Lane 0 has 0.
    Listed(u32),
    /// Small numbers that are computed for each plane, such as those of `unit / 3`. The base is then
    /// only near the lanes, and lane 0's bounds include 0.
    Bounded(u32),
}

impl Pattern {
    pub(crate) const SAME: Self = Self::Stride(0);
}

/// The least and the greatest that an offset can be.
pub(crate) type Bounds = (i64, i64);

/// The bounds that include all of these, of which there must be one.
pub(crate) fn hull(lanes: impl IntoIterator<Item = Bounds>) -> Bounds {
    let both = |a: Bounds, b: Bounds| (a.0.min(b.0), a.1.max(b.1));
    lanes.into_iter().reduce(both).expect("a plane has a lane")
}

/// Gives equal patterns equal numbers. Its constructors give `None` for lanes too far apart for the type.
pub(crate) struct Patterns {
    width: u32,
    lists: Vec<Box<[Bounds]>>,
    numbers: FxHashMap<Box<[Bounds]>, u32>,
}

impl Patterns {
    pub(super) fn new(width: u32) -> Self {
        Self {
            width,
            lists: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }

    pub(crate) fn lanes(&self, pattern: Pattern) -> impl Iterator<Item = Bounds> + Clone {
        (0..self.width).map(move |lane| match pattern {
            Pattern::Stride(stride) => (stride * i64::from(lane), stride * i64::from(lane)),
            Pattern::Listed(list) | Pattern::Bounded(list) => {
                self.lists[list as usize][lane as usize]
            }
        })
    }

    /// Each lane's offset, if those are constants.
    pub(crate) fn offsets(&self, pattern: Pattern) -> Option<Vec<i64>> {
        let are_constant = !matches!(pattern, Pattern::Bounded(_));
        are_constant.then(|| self.lanes(pattern).map(|(offset, _)| offset).collect())
    }

    pub(super) fn stride(&self, stride: i64, ty: Ty) -> Option<Pattern> {
        let stride = ty.sign_extend(stride as u64 & ty.mask());
        let most = (ty.mask() >> 1).min(FARTHEST as u64) / u64::from(self.width);
        (stride.unsigned_abs() <= most).then_some(Pattern::Stride(stride))
    }

    /// The pattern of lanes with these values, which wrap in `ty`.
    pub(super) fn listed(&mut self, lanes: impl Iterator<Item = i64>, ty: Ty) -> Option<Pattern> {
        let mut first = None;
        let offset = |lane: i64| {
            let offset = lane.wrapping_sub(*first.get_or_insert(lane));
            ty.sign_extend(offset as u64 & ty.mask())
        };
        let offsets: Vec<i64> = lanes.map(offset).collect();
        let stride = offsets.get(1).copied().unwrap_or(0);
        if (offsets.iter().zip(0..)).all(|(&offset, lane)| offset == stride.wrapping_mul(lane)) {
            return self.stride(stride, ty);
        }
        let lanes = offsets.into_iter().map(|offset| (offset, offset));
        self.number(lanes.collect(), FARTHEST, ty)
            .map(Pattern::Listed)
    }

    pub(super) fn bounded(&mut self, lanes: Box<[Bounds]>, ty: Ty) -> Option<Pattern> {
        self.number(lanes, MOST_BOUNDED, ty).map(Pattern::Bounded)
    }

    /// That of `a * m + b * n`.
    pub(super) fn combined(
        &mut self,
        (a, m): (Pattern, i64),
        (b, n): (Pattern, i64),
        ty: Ty,
    ) -> Option<Pattern> {
        let sum = |x: i64, y: i64| x.wrapping_mul(m).wrapping_add(y.wrapping_mul(n));
        match (a, b) {
            (Pattern::Stride(x), Pattern::Stride(y)) => return self.stride(sum(x, y), ty),
            (Pattern::Bounded(_), _) | (_, Pattern::Bounded(_)) => {}
            _ => {
                let pairs = self.lanes(a).zip(self.lanes(b));
                let lanes: Vec<i64> = pairs.map(|(x, y)| sum(x.0, y.0)).collect();
                return self.listed(lanes.into_iter(), ty);
            }
        }
        if m.unsigned_abs().max(n.unsigned_abs()) > MOST_BOUNDED as u64 {
            return None;
        }
        let ordered = |(lo, hi): Bounds, factor: i64| if factor < 0 { (hi, lo) } else { (lo, hi) };
        let lanes = self.lanes(a).zip(self.lanes(b)).map(|(x, y)| {
            let (x, y) = (ordered(x, m), ordered(y, n));
            (sum(x.0, y.0), sum(x.1, y.1))
        });
        self.bounded(lanes.collect(), ty)
    }

    fn number(&mut self, lanes: Box<[Bounds]>, farthest: i64, ty: Ty) -> Option<u32> {
        let (lo, hi) = hull(lanes.iter().copied());
        if lo < -farthest || hi > farthest || (hi - lo) as u64 > ty.mask() >> 1 {
            return None;
        }
        Some(*self.numbers.entry(lanes).or_insert_with_key(|lanes| {
            self.lists.push(lanes.clone());
            self.lists.len() as u32 - 1
        }))
    }
}
