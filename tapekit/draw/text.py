"""Findings as plain text, laid out like a compiler's errors."""

import textwrap
import unicodedata

from tapekit.diagnose import Diagnosis, Finding
from tapekit.diagnose.catalogue import page
from tapekit.recording import Site

WIDTH = 100
_ERROR_LENGTH = 300


def _columns(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _printable(text: str) -> str:
    """The user's text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "�" for c in text)


def _excerpt(diagnosis: Diagnosis, site: Site, label: str, gutter: int) -> list[str]:
    lines = diagnosis.code.module(site.file).lines
    line = lines[site.line - 1] if site.line <= len(lines) else ""
    if not line.strip():
        return [f"{'':{gutter}} = {label}"]
    raw = line.rstrip().encode()
    start = len(raw) - len(raw.lstrip()) if site.column is None else site.column
    end = site.end_column if site.end_column is not None and site.end_line == site.line else len(raw)
    before, marked = (part.decode(errors="replace") for part in (raw[:start], raw[start:end]))
    carets = " " * _columns(before) + "^" * max(1, _columns(marked))
    return [f"{site.line:>{gutter}} | {line.rstrip()}", f"{'':{gutter}} | {carets} {label}"]


def describe(diagnosis: Diagnosis, finding: Finding) -> str:
    site = finding.evidence.site
    gutter = len(str(finding.line or 0)) + 1
    times = f" ({finding.count:,} times)" if finding.count > 1 else ""
    lines = [f"{finding.severity}[{finding.cause}]: {finding.message}{times}"]
    if site is not None:
        lines += [f"{'':{gutter}}--> {site.file}:{site.line}", *_excerpt(diagnosis, site, finding.label, gutter)]
    lesson = page(finding.cause).lesson
    remarks = [
        ("error", finding.error and textwrap.shorten(finding.error, _ERROR_LENGTH, placeholder=" …")),
        ("why", finding.reason),
        ("path", finding.path),
        *((f"line {r.line}" if r.file == finding.file else f"{r.file}:{r.line}", r.text) for r in finding.related),
        ("fix", finding.fix),
        ("more", f"tapekit causes {finding.cause}" + f", lesson {lesson}" * bool(lesson)),
    ]
    for topic, text in remarks:
        if text:
            lines.append(_wrap(text, f"{'':{gutter}} = {topic}: ", gutter + 5))
    return _printable("\n".join(lines))


def _wrap(text: str, prefix: str, indent: int) -> str:
    wrapper = textwrap.TextWrapper(WIDTH, prefix, " " * indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(text)


def headline(diagnosis: Diagnosis) -> str:
    """One line on the whole recording."""
    calls = sum(1 + call.repeats for call in diagnosis.trace.calls)
    if not calls:
        if diagnosis.trace.limits:
            return "No gradient call was seen."
        return "No gradient was taken." if diagnosis.trace.tapes else "No tape ran."
    faults = sum(finding.severity == "fault" for finding in diagnosis.findings)
    notes = len(diagnosis.findings) - faults
    counts = [_count(faults, "fault") if faults else "No fault", *[_count(notes, "note")] * bool(notes)]
    return f"{' and '.join(counts)} in {_count(calls, 'gradient call')}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def explain(diagnosis: Diagnosis, *, notes: bool = True) -> str:
    """Every finding, then what could not be seen, then the count."""
    shown = [finding for finding in diagnosis.findings if notes or finding.severity == "fault"]
    limits = [_printable(_wrap(limit, "limit: ", 7)) for limit in diagnosis.limits]
    return "\n\n".join([*(describe(diagnosis, finding) for finding in shown), *limits, headline(diagnosis)])
