"""The ratios as an SVG bar chart, on a logarithmic scale."""

import math
from html import escape

WIDTH, ROW, TOP = 760, 28, 34
LEVEL, DOUBLING = 470, 62
"""Where a ratio of 1 lies, and how far twice that lies from it."""


def _x(ratio):
    return LEVEL + DOUBLING * math.log2(ratio)


def _text(x, y, text, anchor):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(ratios):
    """`ratios` has a label, a ratio and a target for each bar."""
    height = TOP + ROW * len(ratios) + 10
    heading = "Toolcrib's rate over the other's. A mark is the target."
    parts = [f'<rect width="{WIDTH}" height="{height}" fill="white"/>']
    parts.append(_text(WIDTH / 2, 20, heading, "middle"))
    for number, (label, ratio, target) in enumerate(ratios):
        top, (left, right) = TOP + ROW * number, sorted([LEVEL, _x(ratio)])
        colour = "#2f6f4f" if ratio >= 1 else "#b4532a"
        size = f'width="{right - left:.0f}" height="18"'
        parts += [
            _text(10, top + 14, label, "start"),
            f'<rect x="{left:.0f}" y="{top}" {size} fill="{colour}"/>',
            f'<path d="M{_x(target):.0f} {top - 3}v24" stroke="black" stroke-width="2"/>',
            _text(max(right, _x(target)) + 8, top + 14, f"{ratio:.2f}", "start"),
        ]
    parts.append(f'<path d="M{LEVEL} {TOP - 6}V{height - 6}" stroke="grey"/>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
    return "\n".join([f'{opening} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])
