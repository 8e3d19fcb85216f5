"""Draw how many times as fast Gridlane is as each peer, as bars on a logarithmic axis."""

import math
from xml.sax.saxutils import escape

PEERS = {
    "vs_opencl": ("the better OpenCL runtime", "#2a6fbb"),
    "vs_by_hand": ("hand-written AVX2", "#e08a1e"),
}
WIDTH, TOP, BAR, DOUBLING, EVEN = 720, 44, 12, 88, 200


def x_of(ratio: float) -> float:
    return EVEN + DOUBLING * math.log2(min(max(ratio, 0.5), 48))


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(left: float, right: float, y: float, colour: str) -> str:
    size = f'width="{right - left:.1f}" height="{BAR - 1}"'
    return f'<rect x="{left:.1f}" y="{y:.0f}" {size} fill="{colour}"/>'


def chart(table: dict[str, dict[str, float]]) -> str:
    peers = [peer for peer in PEERS if peer in next(iter(table.values()))]
    pitch = BAR * len(peers) + 8
    bottom = TOP + pitch * len(table)
    left: float
    parts = [text(12, 22, "Times as fast as")]
    for nth, peer in enumerate(peers):
        left, (name, colour) = 130 + 200 * nth, PEERS[peer]
        parts += [box(left, left + BAR, 12, colour), text(left + 18, 22, name)]
    for tick in (0.5, 1, 2, 4, 8, 16, 32):
        x, colour = x_of(tick), "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 14, f"{tick:g}", "middle"))
    for line, (kernel, row) in enumerate(table.items()):
        y = TOP + pitch * line
        parts.append(text(12, y + pitch / 2, kernel))
        for nth, peer in enumerate(peers):
            left, right = sorted((x_of(1), x_of(row[peer])))
            parts.append(box(left, right, y + BAR * nth, PEERS[peer][1]))
            parts.append(text(right + 4, y + BAR * nth + 10, f"{row[peer]:.2f}"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}"'
            ' font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
