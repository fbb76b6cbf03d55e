"""Breaks a long, low layout into rows, as text is broken into lines, so that it fits a notebook at a readable size."""

import bisect
import math
from collections import defaultdict
from itertools import pairwise

from tapekit.draw import sizes
from tapekit.draw.layout import Box, Layout, Point
from tapekit.draw.scene import Scene

PANE = 920, 680
"""The room that a picture can expect in JupyterLab."""
_GOOD_SCALE = 0.75
_MOST_ROWS = 8
_MOST_CROSSINGS = 5
_LANE = 8
_CORNER = 9
_PADDING = 10


def _scale(layout: Layout) -> float:
    return min(PANE[0] / max(layout.width, 1), PANE[1] / max(layout.height, 1))


def wrap(scene: Scene, layout: Layout) -> Layout:
    best = layout
    gaps = _gaps(scene, layout) if _scale(layout) < _GOOD_SCALE else {}
    for rows in range(2, min(_MOST_ROWS, len(gaps) + 1) + 1):
        if _scale(best) >= _GOOD_SCALE:
            break
        ideals = (layout.width * row / rows for row in range(1, rows))
        breaks = sorted({min((abs(x - ideal) + 50 * gaps[x], x) for x in gaps)[1] for ideal in ideals})
        wrapped = _Rows(scene, layout, breaks).layout
        if min(_scale(wrapped), 1) > (1.05 + 0.04 * sum(map(gaps.__getitem__, breaks))) * _scale(best):
            best = wrapped
    return best


def _crossings(route: list[Point], x: float) -> list[Point]:
    """Where a route passes `x`, each as its height and its direction."""
    passing = (pair for pair in pairwise(route) if (pair[0][0] < x) != (pair[1][0] < x))
    return [(y0 + (y1 - y0) * (x - x0) / (x1 - x0), x1 - x0) for (x0, y0), (x1, y1) in passing]


def _gaps(scene: Scene, layout: Layout) -> dict[float, int]:
    """The places between columns where a row may end, with the number of arrows that pass each."""
    taken = [(box.left, box.right) for box in layout.boxes.values()]
    for key, (box,) in layout.frames.items():
        taken += [(box.left, box.left + sizes.of_frame_label(scene.frames[key]) + 16), (box.right - 12, box.right)]
    for arrow in scene.arrows.values():
        # A cut reads best with both its ends beside it.
        if arrow.mark is not None:
            taken.append((layout.boxes[arrow.mark.key].left - 60, layout.boxes[arrow.mark.key].right + 60))
    found, reach = {}, math.inf
    for left, right in sorted(taken):
        if left - reach >= 12:
            x = reach + (left - reach) * 0.4
            passing = [crossings for route in layout.routes.values() if (crossings := _crossings(route, x))]
            if len(passing) <= _MOST_CROSSINGS and all(len(each) == 1 and each[0][1] > 0 for each in passing):
                found[x] = len(passing)
        reach = right if reach == math.inf else max(reach, right)
    return found


def _hull(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def _row(scene: Scene, flat: Layout, start: float, end: float) -> tuple[Box, dict[str, Box]]:
    """The outline of what lies between two breaks, and the pieces of frames, drawn tight around their share of it."""
    inside: dict[str | None, list[Box]] = defaultdict(list)
    for thing in scene.things():
        if start <= flat.boxes[thing.key].left < end:
            inside[thing.frame].append(flat.boxes[thing.key])
    for arrow in scene.arrows.values():
        route = flat.routes[arrow.key]
        points = [point for point in route if start <= point[0] < end]
        points += [(x, y) for x in (start, end) for y, _ in _crossings(route, x)]
        inside[None] += [Box(x, y, x, y) for x, y in points]
        for key, (whole,) in flat.frames.items():
            if inside[key]:
                middle = inside[key][0].centre[0]
                within = (
                    y for x, y in points if whole.left < x < whole.right and whole.top + 20 < y < whole.bottom - 8
                )
                inside[key] += [Box(middle, y, middle, y) for y in within]
    pieces = {}
    for key, each in reversed(scene.frames.items()):
        if inside[key]:
            left, top, right, bottom = _hull(inside[key])
            if right - left < sizes.of_frame_label(each):
                (whole,) = flat.frames[key]
                left = min(left, max(whole.left + _PADDING, start))
                right = max(right, min(left + sizes.of_frame_label(each), whole.right - _PADDING, end))
            pieces[key] = Box(left - _PADDING, top - _PADDING - sizes.FRAME_LABEL, right + _PADDING, bottom + _PADDING)
            inside[each.parent].append(pieces[key])
    return _hull(inside[None]), pieces


class _Rows:
    def __init__(self, scene: Scene, flat: Layout, breaks: list[float]) -> None:
        self._breaks = breaks
        self._passing = [
            sorted(((y, key) for key, route in flat.routes.items() for y, _ in _crossings(route, x)), reverse=True)
            for x in breaks
        ]
        """For each break, the arrows that go round to the next row, lowest first so that none crosses another."""
        margin = _LANE * (max(map(len, self._passing)) + 1) + 4
        self._shifts: list[Point] = []
        self._outlines: list[Box] = []
        self.layout = Layout(0, 0, frames={key: [] for key in scene.frames})
        top = 0.0
        for row, span in enumerate(pairwise([-math.inf, *breaks, math.inf])):
            outline, pieces = _row(scene, flat, *span)
            self._shifts.append(shift := (margin - outline.left, top - outline.top))
            self._outlines.append(outline := outline.moved(*shift))
            for key, piece in pieces.items():
                self.layout.frames[key].append(piece.moved(*shift))
            self.layout.width, self.layout.height = max(self.layout.width, outline.right + margin), outline.bottom
            top = outline.bottom + 20 + _LANE * (len(self._passing[row]) if row < len(breaks) else 0)
        for key, box in flat.boxes.items():
            self.layout.boxes[key] = box.moved(*self._shifts[bisect.bisect(breaks, box.left)])
        self.layout.routes = {key: self._route(key, route) for key, route in flat.routes.items()}

    def _route(self, key: str, route: list[Point]) -> list[Point]:
        found, row = [], bisect.bisect(self._breaks, route[0][0])
        for x, y in route:
            while row < bisect.bisect_left(self._breaks, x):
                found += self._way_round(key, row)
                row += 1
            found.append((x + self._shifts[row][0], y + self._shifts[row][1]))
        return found

    def _way_round(self, key: str, row: int) -> list[Point]:
        passing = self._passing[row]
        lane, y = next((lane, y) for lane, (y, each) in enumerate(passing) if each == key)
        right = self._outlines[row].right + _LANE * (lane + 1.5)
        left = self._outlines[row + 1].left - _LANE * (len(passing) - lane + 0.5)
        gutter = self._outlines[row].bottom + 14 + _LANE * lane
        end, start = (self._breaks[row] + self._shifts[each][0] for each in (row, row + 1))
        above, below = y + self._shifts[row][1], y + self._shifts[row + 1][1]
        corners = [(right, above), (right, gutter), (left, gutter), (left, below)]
        return _rounded([(end, above), *corners, (start, below)])


def _rounded(points: list[Point]) -> list[Point]:
    found = points[:1]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        start, end = (_towards(corner, other) for other in (before, after))
        for t in (0, 0.25, 0.5, 0.75, 1):
            x, y = ((1 - t) ** 2 * start[at] + 2 * t * (1 - t) * corner[at] + t * t * end[at] for at in (0, 1))
            found.append((x, y))
    return found + points[-1:]


def _towards(point: Point, other: Point) -> Point:
    share = min(0.5, _CORNER / max(math.dist(point, other), 1))
    return point[0] + (other[0] - point[0]) * share, point[1] + (other[1] - point[1]) * share
