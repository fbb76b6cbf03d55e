"""Breaks a long, low layout into rows, as text is broken into lines, so that it fits a notebook at a readable size."""

import bisect
import math
from itertools import pairwise

from tapekit.draw import sizes
from tapekit.draw.layout import Box, Layout, Point
from tapekit.draw.scene import Scene

PANE = 1000, 640
"""The room that a picture can expect in JupyterLab."""
_GOOD_SCALE = 0.78
_MOST_ROWS = 8
_MOST_CROSSINGS = 5
_LANE = 8
_CORNER = 9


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
        wrapped = _Rows(layout, breaks).layout
        if _scale(wrapped) > 1.08 * _scale(best):
            best = wrapped
    return best


def _crossings(route: list[Point], x: float) -> list[Point]:
    """Where a route passes `x`, each as its height and its direction."""
    return [
        (y0 + (y1 - y0) * (x - x0) / (x1 - x0), x1 - x0)
        for (x0, y0), (x1, y1) in pairwise(route)
        if (x0 < x) != (x1 < x)
    ]


def _gaps(scene: Scene, layout: Layout) -> dict[float, int]:
    """The places between columns where a row may end, with the number of arrows that pass each."""
    taken = [(box.left, box.right) for box in layout.boxes.values()]
    for key, (box,) in layout.frames.items():
        taken += [(box.left, box.left + sizes.of_frame_label(scene.frames[key]) + 16), (box.right - 12, box.right)]
    found, reach = {}, math.inf
    for left, right in sorted(taken):
        if left - reach >= 12:
            x = reach + (left - reach) * 0.4
            passing = [crossings for route in layout.routes.values() if (crossings := _crossings(route, x))]
            if len(passing) <= _MOST_CROSSINGS and all(len(each) == 1 and each[0][1] > 0 for each in passing):
                found[x] = len(passing)
        reach = right if reach == math.inf else max(reach, right)
    return found


class _Rows:
    def __init__(self, flat: Layout, breaks: list[float]) -> None:
        self._breaks = breaks
        spans = list(pairwise([0, *breaks, flat.width]))
        self._passing = [
            sorted(((y, key) for key, route in flat.routes.items() for y, _ in _crossings(route, x)), reverse=True)
            for x in breaks
        ]
        """For each break, the arrows that go round to the next row, lowest first so that none crosses another."""
        margin = _LANE * (max(map(len, self._passing)) + 1) + 4
        self._shifts: list[Point] = []
        self._floors: list[float] = []
        top = 0.0
        for row, (start, end) in enumerate(spans):
            boxes = [*flat.boxes.values(), *(box for (box,) in flat.frames.values())]
            heights = [y for box in boxes if box.right > start and box.left < end for y in (box.top, box.bottom)]
            heights += [y for route in flat.routes.values() for x, y in route if start <= x < end]
            heights += [y for passing in self._passing[max(row - 1, 0) : row + 1] for y, _ in passing]
            self._shifts.append((margin - start, top - min(heights)))
            self._floors.append(top + max(heights) - min(heights))
            if row < len(breaks):
                top = self._floors[-1] + _LANE * len(self._passing[row]) + 20
        self._margin = margin
        self.layout = Layout(max(end - start for start, end in spans) + 2 * margin, self._floors[-1])
        for key, box in flat.boxes.items():
            self.layout.boxes[key] = box.moved(*self._shifts[bisect.bisect(breaks, box.left)])
        for key, (box,) in flat.frames.items():
            self.layout.frames[key] = [
                Box(max(box.left, start), box.top, min(box.right, end), box.bottom).moved(*shift)
                for (start, end), shift in zip(spans, self._shifts, strict=True)
                if box.right > start and box.left < end
            ]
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
        end = self._breaks[row] + self._shifts[row][0]
        right, left = end + _LANE * (lane + 1.5), self._margin - _LANE * (len(passing) - lane + 0.5)
        gutter = self._floors[row] + 14 + _LANE * lane
        above, below = y + self._shifts[row][1], y + self._shifts[row + 1][1]
        corners = [(right, above), (right, gutter), (left, gutter), (left, below)]
        return _rounded([(end, above), *corners, (self._margin, below)])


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
