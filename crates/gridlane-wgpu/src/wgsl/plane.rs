//! Exchanges within a plane.
//!
//! WGSL's subgroup arithmetic serves where it has the operation and the plane is the whole
//! subgroup. Otherwise each unit fetches the lanes that it needs and combines them in the IR's own
//! order, which works for every type and for planes that are part of a subgroup.

use std::fmt::Write as _;

use gridlane_ir::{PlaneOp, Reduction, Ty};

use super::Module;
use super::scalar::{Arithmetic, exact, from_words, to_bits, type_name, wrap};

/// Reduces a plane whose units are all present by halves, which gives the same bits in far fewer shuffles.
fn butterfly(fetch: &str, width: usize, combined: &str) -> String {
    let count = "countOneBits(words(present)[0]) + countOneBits(words(present)[1])";
    let mut text = format!("    if {count} == {width}u {{\n        var total = value;\n");
    for gap in (0..width.ilog2()).rev().map(|level| 1 << level) {
        let _ = writeln!(
            text,
            "        {{\n            let other = {fetch}(total, plane_lane ^ {gap}u, present, total);\n            \
             let lower = select(other, total, (plane_lane & {gap}u) == 0u);\n            \
             let upper = select(total, other, (plane_lane & {gap}u) == 0u);\n            \
             total = {combined};\n        }}"
        );
    }
    text + "        return total;\n    }\n"
}

impl Module<'_> {
    /// An expression for `op` on `value`, a `ty`. `lane` is a shuffle's, as a `u32` that is no more
    /// than the plane's width. Floats are combined in the IR's order if `in_order`.
    pub(super) fn plane(
        &mut self,
        op: PlaneOp,
        ty: Ty,
        value: &str,
        lane: &str,
        in_order: bool,
    ) -> String {
        self.uses_planes = true;
        let arithmetic = Arithmetic {
            int64: self.target.int64,
        };
        let (kind, reduction) = match op {
            PlaneOp::Ballot(_) => {
                self.define_ballot();
                return format!("plane_ballot({value})");
            }
            PlaneOp::Shuffle { .. } => {
                let fetch = self.define_fetch(ty);
                return format!("{fetch}({value}, {lane}, plane_ballot(true), {value})");
            }
            PlaneOp::Reduce(reduction, _) => ("", reduction),
            PlaneOp::InclusiveScan(reduction, _) => ("Inclusive", reduction),
            PlaneOp::ExclusiveScan(reduction, _) => ("Exclusive", reduction),
        };
        if let Some(call) = self.built_in(kind, reduction, ty, value, in_order) {
            return if ty.is_float() {
                exact(ty, &call)
            } else {
                call
            };
        }
        let name = format!("plane_{kind}_{reduction:?}_{ty}")
            .replace("__", "_")
            .to_lowercase();
        let (fetch, width) = (self.define_fetch(ty), self.target.plane_dim as usize);
        self.define(&name, || {
            let held = type_name(ty);
            let mut text = format!(
                "fn {name}(value: {held}) -> {held} {{\n    let present = plane_ballot(true);\n"
            );
            if kind.is_empty() && width > 2 {
                let combined = arithmetic.binary(reduction.op(), ty, "lower", "upper");
                text += &butterfly(&fetch, width, &combined);
            }
            let mut count = 0;
            let mut bind = |expression: String| {
                count += 1;
                let _ = writeln!(text, "    let t{count} = {expression};");
                format!("t{count}")
            };
            let identity = bind(arithmetic.literal(ty, reduction.identity(ty)));
            // A scan is a reduction, neighbours first, of the lanes that end at the unit's own.
            let last = width - usize::from(kind == "Inclusive");
            let lane_of = |nth: usize| match kind {
                "" => format!("{nth}u"),
                _ => format!("plane_lane - {}u", last - nth),
            };
            let fetched = |nth| format!("{fetch}(value, {}, present, {identity})", lane_of(nth));
            let mut terms: Vec<String> = (0..width).map(|nth| bind(fetched(nth))).collect();
            while terms.len() > 1 {
                let half = terms.len() / 2;
                let pair = |nth: usize| {
                    if kind.is_empty() {
                        (nth, nth + half)
                    } else {
                        (2 * nth, 2 * nth + 1)
                    }
                };
                let combine = |(a, b): (usize, usize)| {
                    arithmetic.binary(reduction.op(), ty, &terms[a], &terms[b])
                };
                terms = (0..half).map(pair).map(combine).map(&mut bind).collect();
            }
            format!("{text}    return {};\n}}", terms[0])
        });
        format!("{name}({value})")
    }

    fn built_in(
        &self,
        kind: &str,
        reduction: Reduction,
        ty: Ty,
        value: &str,
        in_order: bool,
    ) -> Option<String> {
        let is_small_int = ty.is_int() && ty.bytes() <= 4;
        if !self.target.plane_is_subgroup || !(is_small_int || (ty == Ty::F32 && !in_order)) {
            return None;
        }
        Some(match reduction {
            Reduction::Sum => wrap(ty, &format!("subgroup{kind}Add({value})")),
            Reduction::Product => wrap(ty, &format!("subgroup{kind}Mul({value})")),
            _ if !kind.is_empty() => return None,
            _ if is_small_int => format!("subgroup{reduction:?}({value})"),
            _ => {
                // Both ranks are those of NaNs, and lose to any number.
                let worst = if reduction == Reduction::Min {
                    "0x7fffffff"
                } else {
                    "-0x7fffffff"
                };
                let rank = format!("select(f32_to_rank({value}), {worst}, is_nan_f32({value}))");
                format!("rank_to_f32(subgroup{reduction:?}({rank}))")
            }
        })
    }

    fn define_ballot(&mut self) {
        let width = self.target.plane_dim;
        let body = match width {
            1 => "return from_words(u32(vote), 0u);".to_owned(),
            64 => "let votes = subgroupBallot(vote);\n    \
                   return from_words(votes[plane_start / 32u], votes[plane_start / 32u + 1u]);"
                .to_owned(),
            _ => format!(
                "let votes = subgroupBallot(vote)[plane_start / 32u] >> (plane_start % 32u);\n    \
                 return from_words(votes & {:#x}u, 0u);",
                u32::MAX >> (32 - width)
            ),
        };
        self.define("plane_ballot", || {
            format!("fn plane_ballot(vote: bool) -> U64 {{\n    {body}\n}}")
        });
    }

    /// Defines the function that gives a lane's value, or a fallback if it is not among `present`.
    fn define_fetch(&mut self, ty: Ty) -> String {
        self.define_ballot();
        let (name, width) = (format!("plane_fetch_{ty}"), self.target.plane_dim);
        self.define(&name, || {
            let (held, bits) = (type_name(ty), to_bits(ty, "value"));
            let shuffle = |word: &str| format!("subgroupShuffle({word}, plane_start + lane % {width}u)");
            let other = match ty.bytes() {
                _ if width == 1 => "value".to_owned(),
                8 => from_words(ty, &shuffle(&format!("low({bits})")), &shuffle(&format!("high({bits})"))),
                _ => from_words(ty, &shuffle(&bits), ""),
            };
            let word = if width == 64 { "words(present)[lane / 32u % 2u]" } else { "low(present)" };
            format!(
                "fn {name}(value: {held}, lane: u32, present: U64, absent: {held}) -> {held} {{\n    \
                 let is_present = (lane < {width}u) & ((({word} >> (lane % 32u)) & 1u) != 0u);\n    \
                 return select(absent, {other}, is_present);\n}}"
            )
        });
        name
    }
}
