#!/usr/bin/env python3
"""Derive the polynomials and constants of the maths functions, and print them as Rust.

Usage (needs mpmath):
    scripts/fit_maths.py | rustfmt > crates/gridlane-lower/src/expand/maths/constants.rs
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any  # an mpmath number
Function: TypeAlias = Callable[[Real], Real]

mp.mp.dps = 70
GRID_POINTS = 600
LN2 = mp.log(2)
EXP_RANGE = (-LN2 / 2 * 1.001, LN2 / 2 * 1.001)
MANTISSA_RANGE = (mp.sqrt(0.5) - 1.00001, mp.sqrt(2) - 0.99999)
ANGLE_RANGE = (0, (mp.pi / 4 * 1.01) ** 2)


@dataclass
class Fit:
    """A polynomial that is to stand for `target`, with the least error once times `weight`."""

    name: str
    doc: str
    target: Function
    weight: Function
    ranges: list[tuple[Real, Real]]
    """For f32, then for f64 if that differs."""
    degrees: list[int]
    """For f32, then for f64 if that uses it."""


def remez(fit: Fit, low: Real, high: Real, degree: int) -> tuple[list[Real], Real]:
    """The minimax coefficients on a Chebyshev grid, lowest first, and their weighted error."""
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    xs = [(low + high) / 2 - (high - low) / 2 * mp.cos(angle) for angle in angles]
    wanted, weights = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    count = degree + 2
    nodes = [int((GRID_POINTS - 1) * (i + 0.3) / (count - 0.5)) for i in range(count)]
    for _ in range(60):
        rows = [
            [xs[at] ** power for power in range(degree + 1)] + [(-1) ** i / weights[at]]
            for i, at in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([wanted[at] for at in nodes]))
        errors = [
            (mp.fdot((c, x**power) for power, c in enumerate(coefficients)) - y) * weight
            for x, y, weight in zip(xs, wanted, weights, strict=True)
        ]
        worst = max(map(abs, errors))
        if worst < abs(level) * 1.01:
            return coefficients, worst
        nodes = alternating_peaks(errors, count)
    raise SystemExit(f"{fit.name} does not converge")


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    peaks = [0]
    for at, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(at)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = at
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def odd(name: str, function: Function, span: tuple[Real, Real], degrees: list[int]) -> Fit:
    """`function(x) = x + x^3 P(x^2)`, with the least relative error."""
    return Fit(
        name.upper(),
        f"`{name}(x) = x + x³ P(x²)` for `|x| ≤ {float(mp.sqrt(span[1])):.3}`.",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        [span],
        degrees,
    )


FITS = [
    Fit(
        "EXPM1",
        "`exp(x) - 1 = x + x² P(x)` for `|x| ≤ ln(2) / 2`.",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        [EXP_RANGE],
        [4, 10],
    ),
    Fit(
        "EXP_OF_HALF",
        "`exp(x / 2) = 1 + x P(x)` for `|x| ≤ ln(2)`.",
        lambda x: mp.expm1(x / 2) / x,
        lambda x: x / mp.exp(x / 2),
        [(2 * EXP_RANGE[0], 2 * EXP_RANGE[1])],
        [5],
    ),
    odd("sinh", mp.sinh, (0, 1), [2, 6]),
    odd("tanh", mp.tanh, (0, (EXP_RANGE[1] / 2) ** 2), [1, 5]),
    Fit(
        "LN",
        "`ln(1 + x) = x + x² P(x)` for `√½ ≤ 1 + x ≤ √2`.",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        [MANTISSA_RANGE],
        [7, 20],
    ),
    Fit(
        "LN_TAIL",
        "`2 atanh(x) = 2x + 2x³/3 + x⁵ P(x²)` for `|x| ≤ 0.172`.",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2 - 2 * z / 3) / z**2,
        lambda z: z**2 / 2,
        [(0, mp.mpf(0.172) ** 2)],
        [2, 7],
    ),
    Fit(
        "CBRT",
        "`cbrt(1 + x) = P(x)` to half precision, for `√½ ≤ 1 + x ≤ √2`.",
        lambda x: mp.cbrt(1 + x),
        lambda x: 1 / mp.cbrt(1 + x),
        [MANTISSA_RANGE],
        [4, 10],
    ),
    odd("sin", mp.sin, ANGLE_RANGE, [2, 5]),
    Fit(
        "COS",
        "`cos(x) = 1 + x² P(x²)` for `|x| ≤ 0.793`.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        [ANGLE_RANGE],
        [3, 6],
    ),
    odd("tan", mp.tan, ANGLE_RANGE, [5, 13]),
    odd("asin", mp.asin, (0, mp.mpf(0.25)), [4, 11]),
    odd("atan", mp.atan, (0, mp.mpf(1)), [7, 19]),
    Fit(
        "ERF",
        "`erf(x) = x + x P(x²)` for `|x| ≤ 1`.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        [(0, mp.mpf(1))],
        [6, 11],
    ),
    Fit(
        "ERF_TAIL",
        "`erf(1 + x) = 1 - exp(P(x))` from 0 to where `erf` rounds to 1.",
        lambda x: mp.log(mp.erfc(1 + x)),
        lambda x: mp.erfc(1 + x) + mp.erfc(4 if x < 3 else 6),
        [(0, mp.mpf(3)), (0, mp.mpf(5))],
        [6, 18],
    ),
]

SUMS = {
    "LN_2": ("ln(2)", LN2),
    "LOG2_E": ("1 / ln(2)", 1 / LN2),
    "LOG10_E": ("1 / ln(10)", 1 / mp.log(10)),
    "LOG10_2": ("log10(2)", mp.log10(2)),
    "TWO_THIRDS": ("2 / 3", mp.mpf(2) / 3),
    "HALF_PI": ("π / 2", mp.pi / 2),
}


def rounded(value: Real, code: str) -> float:
    """The nearest f32 (code "f") or f64 ("d")."""
    return float(struct.unpack(code, struct.pack(code, float(value)))[0])


def literal(value: Real, code: str) -> str:
    exact = rounded(value, code)
    texts = (f"{exact:.{digits}e}" for digits in range(17))
    return next(text for text in texts if rounded(float(text), code) == exact).replace("e+", "e")


def table(name: str, doc: str, columns: list[list[Real]]) -> str:
    single, double = (
        ", ".join(literal(value, code) for value in column)
        for column, code in zip([*columns, []], "fd", strict=False)
    )
    fields = f"single: &[{single}], double: &[{double}]"
    return f"/// {doc}\npub(super) const {name}: Table = Table {{ {fields} }};\n"


def terms(value: Real, code: str) -> list[Real]:
    """Three floats whose sum is `value`, largest first."""
    parts: list[Real] = []
    for _ in range(3):
        parts.append(rounded(value - mp.fsum(parts), code))
    return parts


def main() -> None:
    print("//! Written by `scripts/fit_maths.py`. Polynomials list their lowest power first.\n")
    print('#![allow(clippy::approx_constant, reason = "generated")]\n')
    print("use super::number::Table;\n")
    for fit in FITS:
        spans = [fit.ranges[0], fit.ranges[-1]]
        results = [remez(fit, *span, n) for span, n in zip(spans, fit.degrees, strict=False)]
        errors = " and ".join(f"{float(error):.1e}" for _, error in results)
        print(table(fit.name, f"{fit.doc} Error: {errors}.", [found for found, _ in results]))
    for name, (text, value) in SUMS.items():
        print(table(name, f"Terms that sum to `{text}`.", [terms(value, code) for code in "fd"]))
    words = 19
    with mp.workprec(64 * words + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * words))
    listed = ", ".join(f"0x{bits >> 64 * i & (2**64 - 1):016x}" for i in range(words, -1, -1))
    print("/// The bits of `2 / π`, with the binary point after the first word.")
    print(f"pub(super) const TWO_OVER_PI: [u64; {words + 1}] = [{listed}];")


if __name__ == "__main__":
    main()
