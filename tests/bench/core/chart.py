"""Draws the grid as an SVG: a bar per case for Tenfold, and one for its fastest peer."""

import math

_ROW, _LEFT, _WIDTH, _TOP = 17, 190, 520, 46
_TENFOLD, _PEER, _INK = "#1f6fd0", "#b4bcc6", "#24292f"


def _text(x, y, text, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{text}</text>'


def _bar(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(cases):
    """`cases` holds (label, Tenfold's GB/s, the fastest peer's GB/s)."""
    fastest = max(max(ours, peer) for _, ours, peer in cases)
    step = 5 * math.ceil(fastest / 30)  # At most seven labels fit.
    top_rate = step * math.ceil(fastest / step)
    scale = _WIDTH / top_rate
    bottom = _TOP + _ROW * len(cases)
    parts = [
        _bar(0, 0, _LEFT + _WIDTH + 60, bottom + 30, "#fff"),
        _bar(_LEFT, 14, 12, 10, _TENFOLD),
        _text(_LEFT + 17, 23, "Tenfold"),
        _bar(_LEFT + 90, 14, 12, 10, _PEER),
        _text(_LEFT + 107, 23, "Fastest of NumPy, PyTorch, JAX and ONNX Runtime"),
    ]
    for rate in range(0, top_rate + 1, step):
        parts.append(_bar(round(_LEFT + rate * scale), _TOP - 4, 1, bottom - _TOP + 4, "#e4e7eb"))
        parts.append(_text(_LEFT + rate * scale, bottom + 16, f"{rate} GB/s", "middle"))
    for index, (label, ours, peer) in enumerate(cases):
        y = _TOP + _ROW * index
        parts.append(_text(_LEFT - 8, y + 11, label, "end"))
        parts.append(_bar(_LEFT, y, ours * scale, 8, _TENFOLD))
        parts.append(_bar(_LEFT, y + 8, peer * scale, 5, _PEER))
        parts.append(_text(_LEFT + max(ours, peer) * scale + 5, y + 11, f"{ours / peer:.1f}x"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 60}" '
        f'height="{bottom + 30}" font-family="sans-serif" font-size="12" fill="{_INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
