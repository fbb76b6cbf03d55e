"""Turns a call and a choice of open groups into a scene."""

from collections import defaultdict
from os.path import commonprefix

from tapekit.diagnose.graph import Edge
from tapekit.draw import captions, verdict
from tapekit.draw.captions import Line
from tapekit.draw.folding import visible
from tapekit.draw.metrics import clip
from tapekit.draw.scene import Arrow, Frame, Mark, Node, Row, Scene
from tapekit.draw.subject import Subject
from tapekit.draw.tree import Item


class Stage:
    def __init__(self, subject: Subject, opened: set[Item]) -> None:
        self.subject = subject
        self.items = visible(subject.tree.root, opened)
        self.item_of = {part: item for item in self.items for part in item.parts}
        self.scene = Scene(verdict.headline(subject))
        self._frames: dict[tuple[str | None, int], str] = {}
        self._inside: dict[Item | None, tuple[str | None, tuple[int, ...]]] = {subject.tree.root: (None, ())}
        """For each open group, its frame and the tapes whose frames lie around that."""
        for item in self.items:
            self._add_node(item)
        self._add_arrows()

    def holder(self, key: int) -> Item | None:
        """The node that stands for a value."""
        part = self.subject.parts.of.get(key)
        return part and self.item_of[part]

    def _enclose(self, item: Item) -> tuple[str | None, tuple[int, ...]]:
        """Adds the frames of the tapes that were recording throughout `item`, and returns the innermost."""
        subject = self.subject
        frame, tapes = self._inside[item.parent]
        chains = {subject.tapes(part) for part in item.parts if part not in subject.tree.inputs}
        for tape in commonprefix(list(chains)):
            if tape not in tapes:
                if (frame, tape) not in self._frames:
                    key = self._frames[frame, tape] = f"t{len(self._frames)}"
                    label = captions.tape(subject, tape)
                    self.scene.frames[key] = Frame(key, label, frame, tape, tape == subject.call.tape)
                frame, tapes = self._frames[frame, tape], (*tapes, tape)
        return frame, tapes

    def _add_node(self, item: Item) -> None:
        subject = self.subject
        for group in reversed(list(item.ancestors())):
            if group not in self._inside:
                frame, tapes = self._enclose(group)
                # The nodes of a statement already say which one it is.
                if group.kind != "line":
                    self.scene.frames[group.key] = Frame(group.key, captions.frame(subject, group), frame)
                self._inside[group] = frame if group.kind == "line" else group.key, tapes
        lines = [Line(captions.title(subject, item), "title"), Line(captions.description(subject, item))]
        if len(subject.devices) > 1 and (devices := self.devices(item)):
            lines.append(Line(clip(" + ".join(devices), 24), "device"))
        blame = next((finding for part, finding in subject.blamed.items() if self.item_of[part] is item), None)
        if blame is not None:
            lines.append(Line(f"✕ {clip(blame.evidence.cut_label or blame.cause, 24)}", blame.severity))
        last = subject.last(item)
        is_input = last in subject.tree.inputs
        made = [part.op for part in item.parts if part.op is not None and part not in subject.tree.inputs]
        self.scene.nodes[item.key] = Node(
            item.key,
            self._enclose(item)[0],
            [Row({0: line}) for line in lines],
            is_held=any(map(subject.holds, made)) or subject.knows(subject.parts.face(last).id),
            is_source=any(part in subject.sources for part in (item.parts if is_input else [last])),
            is_target=any(part in subject.targets for part in item.parts),
            opens=item.opens,
            blame=blame and blame.severity,
        )

    def devices(self, item: Item) -> list[str]:
        return sorted({part.first.device for part in item.parts} - {""})

    def _add_arrows(self) -> None:
        subject, values = self.subject, self.subject.trace.values
        between: dict[tuple[Item, Item], list[Edge]] = defaultdict(list)
        for edge in subject.parts.edges:
            start, end = self.item_of[subject.parts.of[edge.start]], self.item_of[subject.parts.of[edge.end]]
            if start is not end:
                between[start, end].append(edge)
        cuts = {(self.item_of[cut.start], self.item_of[cut.end]): cut.finding for cut in reversed(subject.cuts)}
        for start, end in dict.fromkeys([*between, *(pair for pair in cuts if pair[0] is not pair[1])]):
            edges = between[start, end]
            arrow = Arrow(start.key, end.key, any(map(subject.carries, edges)))
            self.scene.arrows[start.key, end.key] = arrow
            key, frame = f"m{len(self.scene.arrows)}", self._shared_frame(start.key, end.key)
            moves = ((subject.parts.of[edge.start].first.device, values[edge.end].device) for edge in edges)
            if finding := cuts.get((start, end)):
                label = clip(finding.evidence.cut_label or finding.cause, 26)
                arrow.mark = Mark(key, frame, label, f"line {finding.line}" if finding.line else "", finding.severity)
            elif not arrow.is_held and (trip := next((edge.trip for edge in edges if edge.trip), None)):
                arrow.mark = Mark(key, frame, clip(trip.how, 26), "", "text")
            elif move := next((move for move in moves if all(move) and move[0] != move[1]), None):
                arrow.mark = Mark(key, frame, f"{clip(move[0], 12)} →", clip(move[1], 12), "device")

    def _shared_frame(self, start: str, end: str) -> str | None:
        chains = []
        for key in (start, end):
            chain, frame = list[str](), self.scene.nodes[key].frame
            while frame is not None:
                chain.insert(0, frame)
                frame = self.scene.frames[frame].parent
            chains.append(chain)
        return next(reversed(commonprefix(chains)), None)
