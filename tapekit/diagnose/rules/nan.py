"""Follows a gradient that is not finite back to the backward step that first made it so."""

import math

from tapekit.diagnose.case import Case, Explanation
from tapekit.diagnose.graph import OPAQUE
from tapekit.recording import Op, Step

_HUGE = 1e9
_FIXES = {
    ("Sqrt", "Rsqrt"): "keep the input above zero: `tf.sqrt(x + 1e-12)`",
    ("Log", "Log1p", "Xlogy"): (
        "work with logits (`tf.nn.log_softmax`, `tf.math.log_sigmoid`, `from_logits=True`), or keep the input above "
        "zero: `tf.math.log(x + 1e-7)`"
    ),
    ("RealDiv", "Div", "Reciprocal"): "keep the divisor away from zero, or use `tf.math.divide_no_nan`",
    ("Pow",): "keep the base above zero when the exponent is below 1 or is itself trained",
    (
        "Acos",
        "Asin",
        "Atanh",
        "Acosh",
    ): "clip the input to just inside its range: `tf.clip_by_value(x, -1 + 1e-6, 1 - 1e-6)`",
    ("Exp", "Expm1", "Cosh", "Sinh"): "subtract the maximum first, or use `tf.reduce_logsumexp` or `tf.nn.softplus`",
    OPAQUE: "run that code without `tf.function` to locate the op inside it",
    ("CustomGradient",): "make its backward function finite for these inputs",
}
_WORDS = {"RealDiv": "division", "Div": "division", "Mul": "multiplication", "AddV2": "addition", "Sub": "subtraction"}


def is_bad(case: Case, key: int | None) -> bool:
    summary = case.summary(key)
    return summary is not None and not summary.finite


def explain_nan(case: Case, sources: list[int]) -> Explanation:
    step = _first_bad_step(case, sources)
    origin = _forward_origin(case, case.trace.ops[step.op].inputs if step else case.call.targets)
    if step is None:
        return _unlocated(case, origin)
    op = case.trace.ops[step.op]
    written = case.forward(op)
    found = Explanation("nan-gradient", written.site, "", "", "", op=op)
    if origin is None:
        what = _at(op) if op is written else f"a higher derivative of {_word(written)}"
        found.label = f"the backward step is not finite here: {what}"
        found.reason = (
            f"A finite gradient enters the backward step of {case.quote(written)}{case.on_line(written.site)}, and "
            f"one that is not comes out: {what}."
        )
        found.fix = _fix(written)
    else:
        maker, what, fix = _describe_origin(case, origin)
        found.label = "the backward step meets a value that is not finite here"
        found.reason = (
            f"The backward step of {case.quote(written)}{case.on_line(written.site)} is the first to go bad, because "
            f"it uses a forward value that is already not finite: {what}."
        )
        found.fix = fix
        found.related = [
            (written.site, "the first backward step to go bad"),
            (case.trace.values[origin].site, "it comes from here"),
        ]
        if maker is not None:
            found.site, found.op = case.forward(maker).site, maker
            found.label = f"the forward pass stops being finite here: {_at(maker)}"
    if _is_masked(case, op):
        found.reason += " `tf.where` hides that in the result but not in the gradient, where 0 × NaN is NaN."
        found.fix = "make the input safe before the op, with a `tf.where` of its own, and then mask the result"
    found.cut_label = _at(case.maker(origin) or op) if origin else _at(op)
    found.route = next(filter(None, map(case.routes.of, sources)), [])
    return found


def _first_bad_step(case: Case, sources: list[int]) -> Step | None:
    """Walks from the sources towards the target, so that a NaN that was masked on the way is not blamed."""
    spoiled, first = set(map(case.graph.identity, sources)), None
    steps = case.sight.steps
    order = {step.op: position for position, step in enumerate(case.call.steps)}
    waiting = [key for key in case.upstream if case.graph.identity(key) in spoiled]
    seen = set(waiting)
    while waiting:
        for edge in case.graph.out_of(waiting.pop()):
            if edge.op is None or edge.end not in case.upstream or edge.barrier:
                continue
            step = steps.get(edge.op.id)
            if step is not None and edge.position is not None:
                if not is_bad(case, step.outgoing[edge.position] if edge.position < len(step.outgoing) else None):
                    continue
                if not any(is_bad(case, key) for key in step.incoming):
                    first = step if first is None or order[step.op] < order[first.op] else first
                    continue
            if edge.end not in seen:
                seen.add(edge.end)
                waiting.append(edge.end)
    return first or next((step for step in case.call.steps if _went_bad(case, step)), None)


def _went_bad(case: Case, step: Step) -> bool:
    return any(is_bad(case, key) for key in step.outgoing) and not any(is_bad(case, key) for key in step.incoming)


def _forward_origin(case: Case, keys: tuple[int, ...]) -> int | None:
    """The earliest value behind these that is not finite, following only such values."""
    origin = next((key for key in keys if is_bad(case, key)), None)
    while origin is not None:
        earlier = next((edge.start for edge in case.graph.into(origin) if is_bad(case, edge.start)), None)
        if earlier is None:
            break
        origin = earlier
    return origin


def _describe_origin(case: Case, origin: int) -> tuple[Op | None, str, str]:
    maker, name = case.maker(origin), case.names.of(origin)
    if maker is None or maker.type == "ReadVariableOp":
        kind = "the variable" if maker else "the data"
        fix = "find the step that first spoiled it, and lower the learning rate" if maker else "clean it before use"
        return None, f"{kind} `{name}` holds NaN or infinity", fix
    return maker, f"`{name}`{case.on_line(maker.site)}, from {_at(maker)}", _fix(maker)


def _unlocated(case: Case, origin: int | None) -> Explanation:
    found = Explanation(
        "nan-gradient",
        case.call.site,
        "the gradient is not finite",
        "The values of the backward pass were not seen, so the step that went bad cannot be named.",
        "run the same step eagerly with `gradient`, outside `tf.function`, to locate it",
    )
    if origin is not None:
        _, what, found.fix = _describe_origin(case, origin)
        found.site, found.label = case.trace.values[origin].site or found.site, "the forward pass is not finite here"
        found.reason = f"The forward pass is already not finite: {what}."
    return found


def _is_masked(case: Case, op: Op) -> bool:
    """Whether a `where` close after the op turns its bad values into good ones."""
    keys = list(op.outputs)
    for _ in range(4):
        edges = [edge for key in keys for edge in case.graph.out_of(key) if edge.op and edge.end in case.upstream]
        if any(edge.op and edge.op.type in ("Select", "SelectV2") and edge.position for edge in edges):
            return not any(is_bad(case, key) for key in case.call.targets)
        keys = [edge.end for edge in edges]
    return False


def _word(op: Op) -> str:
    return op.name or _WORDS.get(op.type, op.type.lower())


def _short(number: float) -> str:
    """Four digits, unless they would hide that the number lies just past 1."""
    return f"{number:.8g}" if f"{abs(number):.4g}" == "1" else f"{number:.4g}"


def _at(op: Op) -> str:
    """Such as `sqrt at 0`."""
    numbers = [_short(float(number)) for number in op.culprits if number is not None]
    if len(numbers) == 2 and op.type in ("RealDiv", "Div", "Pow", "Mul"):
        return f" {({'Pow': '**', 'Mul': '×'}).get(op.type, '/')} ".join(numbers)
    return f"{_word(op)} at {', '.join(numbers)}" if numbers else _word(op)


def _fix(op: Op) -> str:
    if any(_HUGE < abs(float(number)) < math.inf for number in op.culprits if number is not None):
        return "the values have grown until they overflow: lower the learning rate, scale the data, or clip gradients"
    fallback = "keep its inputs where it and its derivative are finite; scaling the data or a smaller step often does"
    return next((fix for types, fix in _FIXES.items() if op.type in types), fallback)
