"""Draws an SVG with a bar for each job: how many times as fast Tenfold is as its fastest peer."""

import html
import math

_ROW, _LEFT, _WIDTH, _TOP = 20, 330, 400, 16
_TENFOLD, _PEER, _INK = "#1f6fd0", "#b4bcc6", "#24292f"


def _text(x, y, text, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{html.escape(text)}</text>'


def _bar(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(cases):
    """`cases` holds (job, ratio, the peer's name)."""
    step = math.ceil(max(ratio for _, ratio, _ in cases) / 7)  # At most eight labels fit.
    scale = _WIDTH / (7 * step)
    bottom = _TOP + _ROW * len(cases)
    parts = [_bar(0, 0, _LEFT + _WIDTH + 140, bottom + 30, "#fff")]
    for times in range(0, 7 * step + 1, step):
        parts.append(_bar(round(_LEFT + times * scale), _TOP - 4, 1, bottom - _TOP + 4, "#e4e7eb"))
        parts.append(_text(_LEFT + times * scale, bottom + 16, f"{times}x", "middle"))
    for index, (label, ratio, peer) in enumerate(cases):
        y = _TOP + _ROW * index
        parts.append(_text(_LEFT - 8, y + 12, label, "end"))
        parts.append(_bar(_LEFT, y, ratio * scale, 10, _TENFOLD))
        parts.append(_bar(_LEFT, y + 10, scale, 5, _PEER))
        parts.append(_text(_LEFT + max(ratio, 1) * scale + 5, y + 12, f"{ratio:.1f}x {peer}"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 140}" '
        f'height="{bottom + 30}" font-family="sans-serif" font-size="12" fill="{_INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
