"""Why a source got no gradient: picks the family of causes from its route."""

from tapekit.diagnose.case import Case, Explanation
from tapekit.diagnose.rules.barriers import explain_barrier
from tapekit.diagnose.rules.gaps import explain_gap
from tapekit.diagnose.rules.unconnected import drops_out, explain_unconnected
from tapekit.diagnose.rules.watching import explain_integer, explain_unwatched
from tapekit.recording import is_differentiable


def explain_missing(case: Case, source: int, subject: str) -> Explanation:
    found = _by_route(case, source, subject)
    others_got_theirs = any(gradient.status in ("ok", "tiny", "unchecked") for gradient in case.call.gradients)
    in_backward_pass = found.cause == "non-differentiable-op" and found.op is not None and found.op.call is not None
    expected = (found.cause == "unused-source" or in_backward_pass) and others_got_theirs and drops_out(case, source)
    if expected or (case.call.zeros_for_none and others_got_theirs):
        found.severity = "note"
    return found


def _by_route(case: Case, source: int, subject: str) -> Explanation:
    value, route = case.trace.values[source], case.routes.of(source)
    if not is_differentiable(value.dtype) and not (route is None and _made_from_target(case, source)):
        found = explain_integer(case, source, subject)
        found.route = route or []
        return found
    if route is not None and (barrier := explain_barrier(case, route, subject)):
        return barrier
    if case.sight.tape is not None and case.sight.tape.earlier and case.sight.emptied is None:
        return unknown(
            case,
            f"`{case.tape}` was entered before recording began, so what it holds was not seen.",
            "start recording before the tape's `with` block",
        )
    if route is None:
        return explain_unconnected(case, source, subject)
    first = next((leg.cut for leg in route if leg.edge.op), None)
    if first not in (None, "unwatched") or (first is None and case.sight.knows(source)):
        if gap := explain_gap(case, route, subject):
            return gap
    elif first == "unwatched" or not case.sight.knows(source):
        return explain_unwatched(case, source, route, subject)
    found = unknown(
        case,
        f"The tape holds a route from {subject} to {case.target} with no cut that tapekit knows, yet gave no gradient.",
        "take the gradient with respect to values ever closer to the target; the cut lies before the first that works",
    )
    found.route = route
    return found


def _made_from_target(case: Case, source: int) -> bool:
    return not set(case.call.targets).isdisjoint(case.graph.upstream([source]))


def unknown(case: Case, reason: str, fix: str) -> Explanation:
    return Explanation("unknown", case.call.site, "the evidence does not say why", reason, fix)
