"""Chooses which groups are open."""

from collections import defaultdict
from collections.abc import Iterable

from tapekit.draw.parts import Part
from tapekit.draw.subject import Subject
from tapekit.draw.tree import Item

FIRST_VIEW = 30
"""A first view opens groups of its own accord up to this many nodes."""
NODE_LIMIT = 300
"""No picture with more nodes is laid out."""
_COLUMNS = {"layer": 18, "function": 10, "loop": 8, "pass": 8, "line": 6}
"""How long the longest chain may grow by opening each kind of group, in order of preference."""


def visible(root: Item, opened: set[Item]) -> list[Item]:
    """The items that are drawn as nodes."""
    found, waiting = [], root.children[::-1]
    while waiting:
        item = waiting.pop()
        if item in opened:
            waiting += reversed(item.children)
        else:
            found.append(item)
    return found


def with_ancestors(groups: Iterable[Item]) -> set[Item]:
    return {each for group in groups for each in (group, *group.ancestors())}


def first_view(subject: Subject) -> set[Item]:
    """Opens the way to each cut, and then all groups of a kind at a time while the picture stays small."""
    root = subject.tree.root
    opened = with_ancestors(subject.forced) | {item for item in subject.pinned if item.kind == "run"}
    if len(visible(root, opened)) > NODE_LIMIT:
        return set()
    links = {(subject.parts.of[edge.start], subject.parts.of[edge.end]) for edge in subject.parts.edges}
    refused: set[Item] = set()
    while True:
        closed = [item for item in visible(root, opened) if item.opens and item not in refused]
        if len(closed) == 1 and closed == visible(root, opened) and not closed[0].is_detail:
            opened.add(closed[0])
            continue
        wanted = [item for item in closed if item.kind in _COLUMNS and not item.is_detail]
        if not wanted:
            return opened
        kind = min((item.kind for item in wanted), key=list(_COLUMNS).index)
        batch = {item for item in wanted if item.kind == kind}
        nodes = visible(root, opened | batch)
        if len(nodes) <= FIRST_VIEW and _columns(nodes, links) <= _COLUMNS[kind]:
            opened |= batch
        else:
            refused |= batch


def _columns(nodes: list[Item], links: set[tuple[Part, Part]]) -> int:
    place = {part: at for at, item in enumerate(nodes) for part in item.parts}
    column = defaultdict[int, int](lambda: 1)
    for start, end in sorted({(place[start], place[end]) for start, end in links}):
        if start < end:
            column[end] = max(column[end], column[start] + 1)
    return max(column.values(), default=1)
