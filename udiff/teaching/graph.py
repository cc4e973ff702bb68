"""A computation drawn as SVG, in layers from the top down."""

from __future__ import annotations

import html
import itertools
import os
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

_LETTER, _LINE, _PADDING = 6.7, 14, 8  # pixels, for an 11 px monospace font
_ACROSS, _DOWN, _MARGIN = 18, 30, 6
# Jupyter shows an SVG as an image, which cannot see the theme. Opaque boxes and grey arrows suit any.
_COLOURS = {
    "input": ("#dcebfa", "#3486dc"),
    "step": ("#fafafa", "#8a8f98"),
    "constant": ("#e6e6e6", "#b4b4b4"),
    "output": ("#fde4d6", "#e66132"),
}
_ARROW = "#8a8f98"
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Node:
    key: str
    title: str
    lines: list[str]
    parents: list[str]
    kind: str


@dataclass(eq=False)
class _Slot:
    """A place in a layer: a node's box, or a lane that an arrow passes through."""

    node: Node | None
    layer: int
    above: list[_Slot] = field(default_factory=list)
    below: list[_Slot] = field(default_factory=list)
    x: float = 0.0

    @property
    def width(self) -> float:
        return max(map(len, [self.node.title, *self.node.lines])) * _LETTER + 2 * _PADDING if self.node else 0

    @property
    def height(self) -> float:
        return (1 + len(self.node.lines)) * _LINE + _PADDING + 2 if self.node else 0


class Graph:
    """A picture of a computation. Jupyter shows it; `svg` is its text."""

    def __init__(self, nodes: list[Node]) -> None:
        layers = _layered(nodes)
        _arrange(layers)
        self.svg = _drawn(layers)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as an SVG file, which any browser opens."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Graph: show it in Jupyter, or write it with .save('graph.svg')>"


def _layered(nodes: list[Node]) -> list[list[_Slot]]:
    """Each node goes below its parents, which come before it in `nodes`."""
    boxes: dict[str, _Slot] = {}
    for node in nodes:
        boxes[node.key] = _Slot(node, max((boxes[key].layer + 1 for key in node.parents), default=0))
    for node in nodes:
        if node.kind == "constant" and not node.parents:  # just above its first use
            boxes[node.key].layer = min((boxes[n.key].layer - 1 for n in nodes if node.key in n.parents), default=0)
    lanes: dict[tuple[str, int], _Slot] = {}  # all arrows from one node share them
    for node in nodes:
        for key in node.parents:
            start, end = boxes[key], boxes[node.key]
            passed = [lanes.setdefault((key, n), _Slot(None, n)) for n in range(start.layer + 1, end.layer)]
            for upper, lower in itertools.pairwise([start, *passed, end]):
                if lower not in upper.below:
                    upper.below.append(lower)
                    lower.above.append(upper)
    layers: list[list[_Slot]] = [[] for _ in range(1 + max(slot.layer for slot in boxes.values()))]
    for slot in (*boxes.values(), *lanes.values()):
        layers[slot.layer].append(slot)
    return [layer for layer in layers if layer]


def _arrange(layers: list[list[_Slot]]) -> None:
    """Sweep down and up, moving each slot towards its neighbours in the layer before."""
    for layer in layers:
        _pack(layer, [0.0] * len(layer))
    for is_down in (True, False, True, False, True):
        for layer in layers[1:] if is_down else layers[-2::-1]:
            wish = {s: statistics.fmean(n.x for n in (s.above if is_down else s.below) or [s]) for s in layer}
            layer.sort(key=wish.__getitem__)
            _pack(layer, [wish[slot] for slot in layer])
    left = min(slot.x - slot.width / 2 for layer in layers for slot in layer)
    for slot in itertools.chain(*layers):
        slot.x += _MARGIN - left


def _pack(layer: list[_Slot], wishes: list[float]) -> None:
    """As near to the wishes as no overlap allows: the mean of packing from the left and from the right."""
    gaps = [(a.width + b.width) / 2 + _ACROSS for a, b in itertools.pairwise(layer)]
    offsets = list(itertools.accumulate(gaps, initial=0.0))
    starts = [wish - offset for wish, offset in zip(wishes, offsets, strict=True)]
    pushed_right, pushed_left = itertools.accumulate(starts, max), list(itertools.accumulate(starts[::-1], min))[::-1]
    for slot, offset, right, left in zip(layer, offsets, pushed_right, pushed_left, strict=True):
        slot.x = offset + (right + left) / 2


def _drawn(layers: list[list[_Slot]]) -> str:
    heights = [max(slot.height for slot in layer) for layer in layers]
    tops = list(itertools.accumulate([height + _DOWN for height in heights], initial=float(_MARGIN)))
    arrows, boxes = [], []
    for layer, top, height in zip(layers, tops, heights, strict=False):
        for slot in layer:
            if slot.node:
                boxes.append(_box(slot, slot.node, top))
            arrows += [_arrow(slot, lower, top + slot.height, top + height) for lower in slot.below]
    width = max(slot.x + slot.width / 2 for layer in layers for slot in layer) + _MARGIN
    height = tops[-1] - _DOWN + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="monospace" font-size="11" role="img">'
        f"<title>Computation graph</title>{''.join(arrows + boxes)}</svg>"
    )


def _arrow(upper: _Slot, lower: _Slot, start: float, turn: float) -> str:
    """Straight down to the foot of the layer at `turn`, then a curve to the next layer."""
    rank = sorted(lower.above, key=lambda slot: slot.x).index(upper)
    x = lower.x + lower.width * ((rank + 1) / (len(lower.above) + 1) - 0.5)
    end, bend = turn + _DOWN - (6 if lower.node else 0), turn + _DOWN / 2
    path = f"M{upper.x:.0f} {start:.0f}V{turn:.0f}C{upper.x:.0f} {bend:.0f} {x:.0f} {bend - 6:.0f} {x:.0f} {end:.0f}"
    head = f'<path d="M{x:.0f} {end + 6:.0f}l-4 -7h8z" fill="{_ARROW}"/>' if lower.node else ""
    return f'<path d="{path}" fill="none" stroke="{_ARROW}" stroke-width="1.3"/>{head}'


def _box(slot: _Slot, node: Node, top: float) -> str:
    (fill, edge), left = _COLOURS[node.kind], slot.x - slot.width / 2
    parts = [
        f'<rect x="{left:.0f}" y="{top:.0f}" width="{slot.width:.0f}" height="{slot.height:.0f}" rx="5" '
        f'fill="{fill}" stroke="{edge}"/>'
    ]
    for n, line in enumerate([node.title, *node.lines], 1):
        style = 'fill="#111" font-weight="bold"' if n == 1 else 'fill="#444"'
        text = html.escape(_NOT_XML.sub(" ", line))
        parts.append(f'<text x="{left + _PADDING:.0f}" y="{top + n * _LINE + 2:.0f}" {style}>{text}</text>')
    return "".join(parts)
