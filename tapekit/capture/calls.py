"""Writes down each request for gradients: what was asked, and how it came out."""

import inspect
from collections.abc import Callable, Generator
from typing import Any, Literal

import tensorflow as tf

from tapekit.capture.arguments import leaves, oddities, value_for
from tapekit.capture.dispatch import Around, Outcome
from tapekit.capture.frames import caller, in_tensorflow
from tapekit.capture.internals import ops, private
from tapekit.capture.ledger import Ledger, tensor_in
from tapekit.capture.locator import Locator
from tapekit.capture.measure import statuses
from tapekit.capture.operations import Operations
from tapekit.capture.steps import Steps
from tapekit.capture.tapes import Tapes
from tapekit.recording import Call, Gradient, Raised

Method = Literal["gradient", "jacobian", "batch_jacobian"]
_SIGNATURES = {
    name: inspect.signature(getattr(tf.GradientTape, name))
    for name in ("gradient", "jacobian", "batch_jacobian", "watch")
}


def _bound(method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any] | None:
    """None if Python is about to refuse the call, which it explains well enough."""
    try:
        return _SIGNATURES[method].bind(*arguments, **keywords).arguments
    except TypeError:
        return None


def _raised(error: BaseException) -> Raised:
    return Raised(type(error).__name__, str(error))


class Calls:
    def __init__(
        self,
        ledger: Ledger,
        locator: Locator,
        tapes: Tapes,
        operations: Operations,
        steps: Steps,
        finished: Callable[[Call], None],
    ) -> None:
        self._ledger = ledger
        self._locator = locator
        self._tapes = tapes
        self._operations = operations
        self._steps = steps
        self._finished = finished

    def gradient(self, method: Method, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Around:
        tape, given = arguments[0], _bound(method, arguments, keywords)
        live, running = self._tapes.live(tape), self._steps.call
        # `jacobian` calls `gradient` on the same tape.
        if given is None or live is None or (running is not None and running.tape == live.tape.id):
            yield
            return
        if self._operations.muted:
            self._ledger.limit("A tape ran inside a `py_function` of a compiled function, where no op can be seen.")
            yield
            return
        call = Call(self._ledger.next_id(), method, live.tape.id, *self._locator.locate())
        call.spent = tape._tape is None
        call.weighted = given.get("output_gradients") is not None
        sources = given["source" if method == "batch_jacobian" else "sources"]
        outcome = yield from self._run(call, given["target"], sources, given.get("unconnected_gradients"))
        if tape._tape is None and not call.spent:
            self._tapes.note(live, "release", call.site)
        self._finish(call, outcome)

    def graph_gradients(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Around:
        """TensorFlow also comes here to differentiate compiled functions and their loops."""
        entry = caller()
        if self._operations.muted or entry is None or in_tensorflow(caller(entry)):
            yield
            return
        helper = inspect.signature(private("ops.gradients_util", "_GradientsHelper"))
        given = helper.bind(*arguments, **keywords).arguments
        call = Call(self._ledger.next_id(), "tf.gradients", None, *self._locator.locate())
        call.weighted = given.get("grad_ys") is not None
        self._finish(call, (yield from self._run(call, given["ys"], given["xs"], given.get("unconnected_gradients"))))

    def watch(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Around:
        given, live = _bound("watch", arguments, keywords), self._tapes.live(arguments[0])
        outcome = yield
        if given is None or live is None:
            return
        site, scope = self._locator.locate()
        things = leaves(given["tensor"])
        values = [value for thing in things if (value := value_for(thing, self._ledger))]
        if outcome.error is None:
            for value in values:
                self._tapes.watch(live, value, site)
        elif isinstance(outcome.error, Exception):
            call = Call(self._ledger.next_id(), "watch", live.tape.id, site, scope, spent=arguments[0]._tape is None)
            call.sources, call.odd_arguments = tuple(value.id for value in values), oddities(things, "source")
            self._finish(call, outcome)

    def custom_gradient(self, arguments: tuple[Any, ...], _: dict[str, Any]) -> Around:
        error = (yield).error
        if not isinstance(error, TypeError | ValueError) or self._operations.muted:
            return
        # A deeper traceback is an error of the function's own body.
        if error.__traceback__ is not None and error.__traceback__.tb_next is None:
            tape = self._tapes.open[-1] if self._tapes.open else None
            call = Call(self._ledger.next_id(), "custom_gradient", tape, *self._locator.locate())
            call.name = getattr(arguments[0], "__name__", "")
            self._finish(call, Outcome(None, error))

    def _run(self, call: Call, target: Any, sources: Any, unconnected: Any) -> Generator[None, Outcome, Outcome]:
        ledger, operations, steps = self._ledger, self._operations, self._steps
        targets, asked = leaves(target), leaves(sources)
        values = [value_for(thing, ledger) for thing in asked]
        call.targets = tuple(value.id for thing in targets if (value := value_for(thing, ledger)))
        call.sources = tuple(value.id for value in values if value)
        call.odd_arguments = oddities(targets, "target") + oddities(asked, "source")
        call.zeros_for_none = unconnected in ("zero", tf.UnconnectedGradients.ZERO)

        outer = steps.call, operations.call, operations.forward, operations.fixed_place
        steps.begin(call)
        operations.call, operations.forward, operations.fixed_place = call.id, None, (call.site, call.scope)
        try:
            outcome = yield
        finally:
            steps.call, operations.call, operations.forward, operations.fixed_place = outer

        if outcome.error is None:
            results = [tensor_in(result) for result in leaves(outcome.result)]
            pairs = [(source, result) for source, result in zip(values, results, strict=False) if source]
            call.gradients = gradients_from([(source.id, result) for source, result in pairs], ledger)
        return outcome

    def _finish(self, call: Call, outcome: Outcome) -> None:
        if isinstance(outcome.error, Exception):
            call.error = _raised(outcome.error)
        if call.error or outcome.error is None:
            self._finished(call)


def gradients_from(results: list[tuple[int | None, Any]], ledger: Ledger) -> list[Gradient]:
    """Check each source's result, which is None, a tensor of a graph or an eager tensor."""
    gradients, eager = [], []
    for source, result in results:
        value = None if result is None else ledger.value_of(result)
        gradients.append(Gradient(source, "unchecked" if value else "none", value.id if value else None))
        if isinstance(result, ops.EagerTensor) and (result.dtype.is_floating or result.dtype.is_complex):
            eager.append((gradients[-1], result))
    for (gradient, _), status in zip(eager, statuses([result for _, result in eager]), strict=True):
        gradient.status = status
    return gradients
