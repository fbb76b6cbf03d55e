"""Everything that the explorer shows of one diagnosis. Each call's picture is drawn when it is asked for."""

import functools
from collections.abc import Iterable
from typing import Literal

from markdown_it import MarkdownIt
from msgspec import Struct

from tapekit.diagnose import Diagnosis, Finding, catalogue
from tapekit.draw import captions, verdict
from tapekit.draw.picture import Drawing, Picture
from tapekit.draw.subject import Subject, drawable_calls
from tapekit.recording import Site

_SEARCHABLE = 3000


class Choice(Struct):
    """A call that can be drawn."""

    id: int
    label: str
    line: int | None
    status: Literal["fault", "note", "ok"]
    times: int


class Verdict(Struct):
    call: int
    cause: str
    severity: str
    message: str
    reason: str
    fix: str
    site: Site | None
    related: list[str]


class Overview(Struct):
    calls: list[Choice]
    verdicts: list[Verdict]
    pages: dict[str, str]
    """The catalogue's page for each cause, as HTML."""
    limits: list[str]
    files: dict[str, str]
    changed_lines: list[int] = []
    output: str = ""
    error: str | None = None


class Outline(Struct):
    """The groups of one call, so that a search can look into those that are closed."""

    parents: dict[str, str]
    names: dict[str, str]


class Sheet(Struct):
    picture: Picture
    outline: Outline


@functools.cache
def _page(cause: str) -> str:
    return str(MarkdownIt("js-default").render(catalogue.page(cause).markdown))


def _verdict(finding: Finding) -> Verdict:
    site = finding.evidence.site
    if site is None and finding.file and finding.line:
        site = Site(finding.file, finding.line, finding.line)
    related = [f"Line {each.line}: {each.text}" for each in finding.related]
    related += [f"TensorFlow raised {finding.error}"] if finding.error else []
    message = verdict.sentence(finding.message) + f" ({finding.count:,} calls)" * (finding.count > 1)
    call = finding.evidence.call
    return Verdict(call, finding.cause, finding.severity, message, finding.reason, finding.fix, site, related)


class Report:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self._calls = {call.id: call for call in drawable_calls(diagnosis.trace)}
        self._subjects: dict[int, Subject] = {}
        self.choices = [self._choice(key) for key in self._calls]

    @property
    def first_call(self) -> int:
        """That of the first finding; else the last place's first call, since a loop's later ones are like it."""
        if self.diagnosis.findings and self.diagnosis.findings[0].evidence.call in self._calls:
            return self.diagnosis.findings[0].evidence.call
        calls = self.diagnosis.trace.calls or list(self._calls.values())
        return next(call.id for call in calls if call.site == calls[-1].site)

    def subject(self, call: int) -> Subject:
        if call not in self._subjects:
            self._subjects[call] = Subject(self.diagnosis, self._calls[call])
        return self._subjects[call]

    def drawing(self, call: int | None = None, opened: Iterable[str] | None = None) -> Drawing:
        return Drawing(self.subject(self.first_call if call is None else call), opened)

    def sheet(self, call: int, opened: Iterable[str] | None = None) -> Sheet:
        return Sheet(self.drawing(call, opened).picture(), self.outline(call))

    def overview(self) -> Overview:
        findings, known = self.diagnosis.findings, catalogue.causes()
        pages = {finding.cause: _page(finding.cause) for finding in findings if finding.cause in known}
        verdicts = [_verdict(finding) for finding in findings]
        return Overview(self.choices, verdicts, pages, self.diagnosis.limits, self.diagnosis.trace.files)

    def outline(self, call: int) -> Outline:
        """Of the things that share a name in a loop, only the first is listed."""
        subject, outline, seen = self.subject(call), Outline({}, {}), set()
        for item in subject.items.values():
            if item.parent is None:
                continue
            if item.opens or item.kind == "layer":
                outline.parents[item.key] = item.parent.key
            if len(outline.names) < _SEARCHABLE and item.kind not in ("line", "expression"):
                name = captions.name(subject, item)
                if item.kind == "layer" or item.kind == "value":
                    name += f" {captions.kind(subject, item)}"
                if name not in seen:
                    seen.add(name)
                    outline.names[item.key], outline.parents[item.key] = name, item.parent.key
        return outline

    def _choice(self, key: int) -> Choice:
        call = self._calls[key]
        status = next((each.severity for each in self.diagnosis.findings if each.evidence.call == key), None)
        failed = call.error is not None or any(each.status in ("none", "nan") for each in call.gradients)
        label, line = verdict.request(self.diagnosis, call), call.site and call.site.line
        return Choice(key, label, line, status or ("note" if failed else "ok"), 1 + call.repeats)
