"""Cuts a trace down to a part in which every id still resolves."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tapekit.recording.trace import Call, Trace, Value


def values_of(call: Call) -> Iterator[int]:
    """Every value that a call refers to."""
    yield from (*call.targets, *call.sources, *call.overlooked, *call.frozen)
    for gradient in call.gradients:
        yield from filter(None, (gradient.source, gradient.value))
    for step in call.steps:
        yield from filter(None, (*step.incoming, *step.outgoing))


def files_named(trace: Trace) -> set[str]:
    """The files that its sites lie in. Others were only on the stack, and should not travel with it."""
    events = [event for tape in trace.tapes.values() for event in tape.events]
    groups = trace.values.values(), trace.ops.values(), trace.scopes.values(), trace.calls, trace.exits, events
    return {site.file for group in groups for holder in group if (site := holder.site)}


def prune(trace: Trace, wanted: Callable[[int], bool] | None) -> Trace:
    """Keep the ids that are `wanted`, or all. A value that is still needed but has lost its op becomes `unseen`."""
    keep = wanted or (lambda _: True)
    ops = {key: op for key, op in trace.ops.items() if keep(key) and (op.within is None or keep(op.within))}
    exits = [leaving for leaving in trace.exits if keep(leaving.id)]
    calls = []
    for call in trace.calls:
        steps = [step for step in call.steps if step.op in ops]
        calls.append(replace(call, steps=steps))

    tape_ids = {key for key in trace.tapes if keep(key)} | {call.tape for call in calls}
    tape_ids.update(*{op.open for op in ops.values()})
    tapes = {
        key: replace(
            tape,
            events=[event for event in tape.events if keep(event.id)],
            parent=tape.parent if tape.parent in tape_ids and tape.parent in trace.tapes else None,
        )
        for key, tape in trace.tapes.items()
        if key in tape_ids
    }

    needed = {key for key in trace.values if keep(key)}
    for op in ops.values():
        needed.update(op.inputs, op.outputs, filter(None, op.body))
    needed.update(leaving.value for leaving in exits)
    needed.update(event.value for tape in tapes.values() for event in tape.events if event.value)
    needed.update(key for call in calls for key in values_of(call))
    needed.update([value.variable for key, value in trace.values.items() if value.variable and key in needed])
    values = {}
    for key in sorted(needed):
        value = trace.values.get(key) or Value(key, "unseen", "", None)
        if value.op is not None and value.op not in ops:
            value = replace(value, op=None, kind="variable" if value.variable else "unseen")
        values[key] = value
    return without_idle_scopes(Trace(trace.files, values, ops, trace.scopes, tapes, calls, exits, trace.limits))


def without_idle_scopes(trace: Trace) -> Trace:
    """Leaves out the calls of functions in which nothing that is kept ran."""
    groups = trace.ops.values(), trace.values.values(), trace.tapes.values(), trace.calls
    scopes = {}
    for scope_id in {holder.scope for group in groups for holder in group}:
        while scope_id is not None and scope_id not in scopes:
            scope = trace.scopes[scope_id]
            scopes[scope_id] = replace(scope, inputs=tuple(key for key in scope.inputs if key in trace.values))
            scope_id = scope.parent
    return replace(trace, scopes=dict(sorted(scopes.items())))
