"""Asks the rules about one call, and merges their answers into findings."""

from collections.abc import Callable, Hashable, Iterator

from msgspec.structs import replace

from tapekit.diagnose.case import Case, Explanation
from tapekit.diagnose.finding import Finding
from tapekit.diagnose.phrasing import finding_from, subject_of, symptom
from tapekit.diagnose.routes import reaches
from tapekit.diagnose.rules.empty import explain_empty
from tapekit.diagnose.rules.missing import explain_missing, unknown
from tapekit.diagnose.rules.nan import explain_nan
from tapekit.diagnose.rules.raised import explain_arguments, explain_raised
from tapekit.diagnose.rules.silent import cut_routes, explain_cut_route, other_notes
from tapekit.diagnose.rules.zero import explain_zero
from tapekit.recording import Status


def judge(case: Case) -> Iterator[Finding]:
    call = case.call
    if call.error is not None:
        function = call.name or (call.method if call.tape is None else f"{case.tape}.{call.method}")
        yield finding_from(case, f"`{function}` raised {call.error.type}", explain_raised(case, call.error))
    elif call.method == "compiled":
        yield from _of_unseen_tape(case)
    elif odd := explain_arguments(case):
        yield finding_from(case, f"`{case.tape}.{call.method}` was given something that it cannot use", odd)
    elif not call.sources:
        yield finding_from(case, f"no gradient of {case.target} was asked for", explain_empty(case))
    else:
        yield from _of_gradients(case)


def _with_status(case: Case, *statuses: Status) -> list[int]:
    return [each.source for each in case.call.gradients if each.status in statuses and each.source is not None]


def _of_gradients(case: Case) -> Iterator[Finding]:
    missing, spoiled = _with_status(case, "none"), _with_status(case, "nan")
    fine, zeros = _with_status(case, "ok", "unchecked"), _with_status(case, "zero")
    # `batch_jacobian`, `py_function` and `unconnected_gradients` give zeros where `gradient` would give None.
    unreached = [source for source in zeros if not reaches(case.sight, case.routes, source)]
    zeros = [source for source in zeros if source not in unreached]
    small = zeros + _with_status(case, "tiny")

    yield from _by_reason(case, missing, "is None", lambda source, subject: explain_missing(case, source, subject))
    yield from _by_reason(case, unreached, "is zero", lambda source, subject: explain_missing(case, source, subject))
    if spoiled:
        yield finding_from(case, symptom(case, spoiled, "is NaN or infinite"), explain_nan(case, spoiled), spoiled)
    elif flat := zeros if fine else small:
        found = explain_zero(case, flat)
        if found is not None:
            found.severity = "note" if fine else found.severity
            yield finding_from(case, symptom(case, flat, "is zero"), found, flat)

    # Whether a cancellation gives zero or rounding noise depends on the processor, and the notes should not.
    if working := fine + small:
        cut = cut_routes(case, working)
        yield from _by_reason(
            case,
            [*cut],
            "leaves out one path",
            lambda source, subject: explain_cut_route(case, source, cut[source], subject),
        )
        yield from (finding_from(case, message, note) for message, note in other_notes(case))


def _by_reason(
    case: Case, sources: list[int], outcome: str, explain: Callable[[int, str], Explanation | None]
) -> Iterator[Finding]:
    """One finding for all the sources that fail for one reason, told from the one that fails first."""
    groups: dict[Hashable, list[tuple[int, Explanation]]] = {}
    for source in sources:
        if (found := explain(source, "")) is not None:
            key = found.cause, found.severity, None if found.anywhere else found.site
            groups.setdefault(key, []).append((source, found))
    for group in groups.values():
        members = [source for source, _ in group]
        first, _ = min(group, key=lambda member: member[1].op.id if member[1].op else 0)
        if (told := explain(first, subject_of(case, members))) is not None:
            told.related += [(other.site, "likewise here") for _, other in group]
            yield finding_from(case, symptom(case, members, outcome), told, members)


def _of_unseen_tape(case: Case) -> Iterator[Finding]:
    statuses, name = {gradient.status for gradient in case.call.gradients}, f"`{case.call.name}`"
    if "none" in statuses:
        outcome, cause = "is None", "unknown"
    elif "nan" in statuses:
        outcome, cause = "is NaN or infinite", "nan-gradient"
    elif statuses == {"zero"}:
        outcome, cause = "is zero", "zero-gradient"
    else:
        return
    found = unknown(
        case,
        f"{name} was traced before recording began. Its tape ran only then, so only its results were seen.",
        f"define {name} again, and record its first call",
    )
    found.cause = cause
    yield finding_from(case, f"a gradient that {name} returns {outcome}", found)


def merge(findings: list[Finding]) -> list[Finding]:
    """Counts the repeats of a finding in its first occurrence, and puts faults before notes."""
    merged: dict[Hashable, Finding] = {}
    for finding in findings:
        key = finding.cause, finding.severity, finding.file, finding.line, finding.message
        first = merged.get(key)
        merged[key] = finding if first is None else replace(first, count=first.count + finding.count)
    return sorted(merged.values(), key=lambda finding: finding.severity != "fault")
