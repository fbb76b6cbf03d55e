"""Checks what readers of a trace take for granted: that every id resolves and no chain of parents is endless."""

from collections.abc import Container, Iterable, Iterator, Mapping

from tapekit.recording.trace import Call, Site, Trace

_LARGEST_ID = 2**53
"""JavaScript tells whole numbers apart up to here."""


def _missing(owner: str, kind: str, keys: Iterable[int | None], table: Container[int]) -> Iterator[str]:
    return (f"{owner} refers to {kind} {key}, which is missing" for key in keys if key is not None and key not in table)


def _endless(kind: str, parents: Mapping[int, int | None]) -> Iterator[str]:
    sound: set[int] = set()
    for start in parents:
        chain: set[int] = set()
        key: int | None = start
        while key is not None and key not in sound:
            if key in chain:
                yield f"{kind} {key} lies inside itself"
                return
            chain.add(key)
            key = parents.get(key)
        sound |= chain


def _misplaced(owner: str, site: Site | None, trace: Trace) -> Iterator[str]:
    if site is not None and site.file not in trace.files:
        yield f"{owner} refers to the file {site.file!r}, which is missing"
    if site is not None and min(site.line, site.end_line, site.column or 0, site.end_column or 0) < 0:
        yield f"{owner} has a negative line or column"


def _values_of(call: Call) -> Iterator[int | None]:
    yield from (*call.targets, *call.sources, *call.overlooked, *call.frozen)
    yield from (key for gradient in call.gradients for key in (gradient.source, gradient.value))
    yield from (key for step in call.steps for key in (*step.incoming, *step.outgoing))


def flaws(trace: Trace) -> Iterator[str]:
    """An op's `call` and `forward` only label it, and may name a call or an op that was not kept."""
    values, ops, scopes, tapes = trace.values, trace.ops, trace.scopes, trace.tapes
    calls = {call.id: call for call in trace.calls}
    if len(calls) < len(trace.calls):
        yield "two calls share an id"
    for kind, table in (("value", values), ("op", ops), ("scope", scopes), ("tape", tapes), ("call", calls)):
        for key, thing in table.items():
            if key != thing.id or not 0 < key < _LARGEST_ID:
                yield f"{kind} {key} has the id {thing.id}"
            yield from _misplaced(f"{kind} {key}", thing.site, trace)
            yield from _missing(f"{kind} {key}", "scope", [getattr(thing, "scope", None)], scopes)
    for key, value in values.items():
        yield from _missing(f"value {key}", "op", [value.op], ops)
        yield from _missing(f"value {key}", "value", [value.variable], values)
        if any(side is not None and side < 0 for side in value.shape or ()):
            yield f"value {key} has a negative size"
    for key, op in ops.items():
        yield from _missing(f"op {key}", "value", (*op.inputs, *op.outputs, *op.body), values)
        yield from _missing(f"op {key}", "tape", (*op.open, *op.tapes), tapes)
        yield from _missing(f"op {key}", "op", [op.within], ops)
        if op.type == "ReadVariableOp" and not op.inputs:
            yield f"op {key} reads no variable"
    for key, scope in scopes.items():
        yield from _missing(f"scope {key}", "scope", [scope.parent], scopes)
        yield from _missing(f"scope {key}", "value", scope.inputs, values)
    for key, tape in tapes.items():
        yield from _missing(f"tape {key}", "tape", [tape.parent], tapes)
        for event in tape.events:
            yield from _missing(f"tape {key}", "value", [event.value], values)
            yield from _misplaced(f"tape {key}", event.site, trace)
    for key, call in calls.items():
        yield from _missing(f"call {key}", "tape", [call.tape], tapes)
        yield from _missing(f"call {key}", "value", _values_of(call), values)
        yield from _missing(f"call {key}", "op", (step.op for step in call.steps), ops)
    for leaving in trace.exits:
        yield from _missing(f"exit {leaving.id}", "value", [leaving.value], values)
        yield from _misplaced(f"exit {leaving.id}", leaving.site, trace)
    yield from _endless("scope", {key: scope.parent for key, scope in scopes.items()})
    yield from _endless("tape", {key: tape.parent for key, tape in tapes.items()})
    yield from _endless("op", {key: op.within for key, op in ops.items()})
