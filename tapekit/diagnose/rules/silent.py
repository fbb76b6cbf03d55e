"""Gradients that came out as numbers, but perhaps not the ones that were meant."""

from collections.abc import Iterator

from tapekit.diagnose.case import Case, Explanation
from tapekit.diagnose.graph import Edge
from tapekit.diagnose.routes import Leg, Route, Routes
from tapekit.diagnose.rules.barriers import explain_barrier
from tapekit.diagnose.rules.gaps import explain_gap
from tapekit.diagnose.rules.watching import explain_unwatched
from tapekit.diagnose.sight import GAPS
from tapekit.recording import Op, is_differentiable

_ELEMENTWISE = ("Sub", "AddV2", "Add", "Mul", "RealDiv", "SquaredDifference")
_NEW_AXIS = ("ExpandDims", "StridedSlice", "Reshape")


def cut_routes(case: Case, sources: list[int]) -> dict[int, Route]:
    """For each source that has one, a route to the target that is cut, although another is not."""
    carried, frontier = set(case.call.targets), list[Edge]()
    waiting = list(carried)
    while waiting:
        value = case.trace.values[waiting.pop()]
        op = case.trace.ops.get(value.op or 0)
        if op is not None and case.graph.is_ordinary(op) and case.sight.holds(op):
            starts = op.inputs
        else:
            edges = case.graph.into(value.id) if value.variable is None else []
            frontier += filter(case.sight.cut, edges)
            starts = tuple(edge.start for edge in edges if not case.sight.cut(edge))
        for start in starts:
            if start not in carried and is_differentiable(case.trace.values[start].dtype):
                carried.add(start)
                waiting.append(start)
    first = [edge for edge in frontier if edge.barrier != "custom"]
    routes = Routes(case.sight, [], first=[e for e in first if _is_worth_telling(case, [Leg(e, case.sight.cut(e))])])
    found = {source: routes.of(source) for source in sources}
    return {source: route for source, route in found.items() if route and _is_worth_telling(case, route)}


def _is_worth_telling(case: Case, route: Route) -> bool:
    """Masks, indices and the cuts inside library code are how those things work."""
    values = [case.trace.values[leg.edge.end] for leg in route]
    if any(not is_differentiable(value.dtype) or value.variable for value in values):
        return False
    if any(leg.edge.only_chooses for leg in route):
        return False
    barriers = (leg for leg in route if leg.cut and leg.cut not in GAPS and leg.edge.op)
    return all(leg.edge.op and not leg.edge.op.call and case.names.expression(leg.edge.end) for leg in barriers)


def explain_cut_route(case: Case, source: int, route: Route, subject: str) -> Explanation | None:
    found = explain_barrier(case, route, subject) or explain_gap(case, route, subject)
    watch = case.sight.watches.get(case.graph.identity(source))
    if found is None and watch is not None and any(leg.edge.op and leg.edge.op.id < watch.id for leg in route):
        found = explain_unwatched(case, source, route, subject)
    if found is not None:
        found.severity = "note"
        found.reason = found.reason.replace("The way from", "One way from", 1)
        found.reason += " The gradient counts only the other paths."
        otherwise = "remove the `stop_gradient`" if found.cause == "stop-gradient" else found.fix
        found.fix = f"nothing, if that part is meant to be held constant; otherwise {otherwise}"
        end = route[-1].edge.end
        found.route = route + (case.routes.of(end) or [])
    return found


def other_notes(case: Case) -> Iterator[tuple[str, Explanation]]:
    """Each with its symptom."""
    yield from _summed_target(case)
    yield from _broadcast(case)
    yield from _missing_weight(case)


def _summed_target(case: Case) -> Iterator[tuple[str, Explanation]]:
    call = case.call
    target = case.trace.values[call.targets[0]]
    if (
        call.method not in ("gradient", "tf.gradients")
        or call.weighted
        or len(call.targets) > 1
        or (target.size or 0) < 2
    ):
        return
    yield (
        f"{case.target} has shape {target.shape}, so this is the gradient of its sum",
        Explanation(
            "summed-target",
            call.site,
            "the target is not a scalar",
            "`gradient` adds up the elements of its target. That is one derivative per element only if each element "
            "depends on its own part of the source alone.",
            "if that is meant, nothing; otherwise reduce the target yourself, or use `jacobian`",
            severity="note",
        ),
    )


def _broadcast(case: Case) -> Iterator[tuple[str, Explanation]]:
    for op in case.trace.ops.values():
        shape = case.trace.values[op.outputs[0]].shape if op.type in _ELEMENTWISE and not op.call else None
        if not shape or len(shape) != 2 or shape[0] != shape[1]:
            continue
        by_shape = {case.trace.values[each].shape: each for each in op.inputs}
        column, row = by_shape.get((shape[0], 1)), by_shape.get((shape[0],))
        if column is None or row is None or shape[0] in (1, None):
            continue
        if op.outputs[0] not in case.upstream or _is_deliberate(case, op, column):
            continue
        names, count = [case.names.operand(op, key) for key in (column, row)], shape[0]
        yield (
            f"{case.target} pairs every element of `{names[0]}` with every element of `{names[1]}`",
            Explanation(
                "broadcast-loss",
                op.site,
                f"({count}, 1) against ({count},) gives ({count}, {count})",
                f"`{names[0]}` has shape ({count}, 1) and `{names[1]}` has shape ({count},). They broadcast to "
                f"({count}, {count}), so the gradient is that of a different loss.",
                f"give both one shape: `tf.squeeze({names[0]}, axis=1)`",
                op=op,
                severity="note",
            ),
        )


def _is_deliberate(case: Case, op: Op, column: int) -> bool:
    """As in `a[:, None] - b`, or the row maxima of a softmax written by hand."""
    maker = case.maker(column)
    return maker is not None and maker.type in _NEW_AXIS and len(case.trace.values[maker.inputs[0]].shape or ()) == 1


def _missing_weight(case: Case) -> Iterator[tuple[str, Explanation]]:
    # Weights that another call asks for are being trained by that one.
    asked = {case.graph.identity(key) for call in case.trace.calls for key in call.sources}
    missing = [key for key in case.call.overlooked if key in case.used and key not in asked]
    if not missing:
        return
    names = ", ".join(f"`{case.names.of(key)}`" for key in missing[:3]) + " and others" * (len(missing) > 3)
    written = case.code.argument_text(case.call, "source") or "trainable_variables"
    yield (
        f"{case.target} uses {names}, which `{written}` does not list",
        Explanation(
            "missing-weight",
            case.trace.values[missing[0]].site or case.call.site,
            "this weight is never trained",
            "Keras 3 does not track a raw `tf.Variable` on a layer, and a `tf.Module` does not collect Keras layers. "
            "No gradient is asked for, so the weight keeps its first value.",
            "make it with `self.add_weight` or `keras.Variable`, and keep Keras layers in a Keras layer or model",
            [(case.call.site, "the gradients are taken here")],
            severity="note",
        ),
    )
