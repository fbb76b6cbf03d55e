"""Checks the gradients that compiled functions return. A tape inside one runs only once, while it is traced."""

import inspect
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from msgspec.structs import replace

from tapekit.capture.calls import gradients_from
from tapekit.capture.files import is_library
from tapekit.capture.ledger import Ledger, tensor_in
from tapekit.capture.locator import Locator
from tapekit.capture.replay import fill_in_values, freeze
from tapekit.recording import Call, Gradient, Op, Site
from tapekit.source.module import parse, span_of
from tapekit.source.returns import returned_gradients


class _Returned(NamedTuple):
    call: Call
    outputs: dict[int, int]
    """For each of the call's gradients that the function returns, its place among the outputs."""


def _behind_identities(tensor: Any) -> Any:
    return tensor.op.inputs[0] if tensor.op.type == "Identity" else tensor


class Compiled:
    def __init__(self, ledger: Ledger, locator: Locator, finished: Callable[[Call, Callable[[], None]], None]) -> None:
        """`finished` gets a call with new results, and a way to fill in the values behind them."""
        self._ledger = ledger
        self._locator = locator
        self._finished = finished
        self._traced: dict[int, tuple[Call, int]] = {}
        """The call and position behind each symbolic gradient, by value."""
        self._returns: weakref.WeakKeyDictionary[Any, list[_Returned]] = weakref.WeakKeyDictionary()
        self._earlier: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        """The Python function behind each graph that was traced before recording began."""

    def traced(self, call: Call) -> None:
        for index, gradient in enumerate(call.gradients):
            if gradient.status == "unchecked" and gradient.value is not None:
                self._traced[gradient.value] = call, index

    def looked_up(self, graph: Any, python_function: Any) -> None:
        """A `tf.function` has traced this graph, or found it in its cache."""
        if graph not in self._returns:
            last = next((op for op in reversed(graph.get_operations()) if op.outputs), None)
            if last is None or self._ledger.predates(last.outputs[0]):
                self._earlier[graph] = python_function

    def before_run(self, function: Any, inputs: list[Any]) -> Callable[[Op, Any], None]:
        graph = function.graph
        if graph not in self._returns:
            self._returns[graph] = self._from_text(graph) if graph in self._earlier else self._from_trace(graph)
        returns = self._returns[graph]
        # The function may update its variables, and a replay needs them as they were.
        frozen = freeze(graph, inputs) if returns and tf.executing_eagerly() else []

        def after_run(op: Op, outputs: Any) -> None:
            for returned in returns:
                if tf.executing_eagerly():
                    self._check(returned, outputs, lambda: fill_in_values(graph, frozen, self._ledger))
                else:
                    self._traced.update({op.outputs[at]: (returned.call, i) for i, at in returned.outputs.items()})

        return after_run

    def _from_trace(self, graph: Any) -> list[_Returned]:
        found: dict[int, _Returned] = {}
        for position, tensor in enumerate(graph.outputs):
            value = self._ledger.find(_behind_identities(tensor))
            if value is not None and value.id in self._traced:
                call, index = self._traced[value.id]
                found.setdefault(call.id, _Returned(call, {})).outputs[index] = position
        return list(found.values())

    def _from_text(self, graph: Any) -> list[_Returned]:
        """With no tape to watch, only the function's text says which results are gradients."""
        code = getattr(inspect.unwrap(self._earlier[graph]), "__code__", None)
        has_tape = code is not None and "GradientTape" in code.co_names
        if has_tape or any("gradient_tape/" in op.name for op in graph.get_operations()):
            self._ledger.limit(
                f"`{graph.name}` was traced before recording began, so the tape inside it was not seen. Define it "
                "again (for a Keras model, `compile` again) and record its first call."
            )
        if code is None or is_library(code.co_filename):
            return []
        file = self._locator.files.label(code.co_filename)
        module = parse(self._locator.files.texts[file])
        positions = {tensor._id: position for position, tensor in enumerate(graph.outputs)}
        found = []
        for place, node in returned_gradients(module, code.co_name, code.co_firstlineno) if has_tape else ():
            results = graph.structured_outputs if place is None else graph.structured_outputs[place]
            tensors = [tensor_in(result) for result in tf.nest.flatten(results)]
            call = Call(0, "compiled", None, Site(file, *span_of(node)), name=graph.name)
            call.gradients = [Gradient(None, "none" if tensor is None else "unchecked") for tensor in tensors]
            outputs = {index: positions[tensor._id] for index, tensor in enumerate(tensors) if tensor is not None}
            found.append(_Returned(call, outputs))
        return found

    def _check(self, returned: _Returned, outputs: Any, fill_in: Callable[[], None]) -> None:
        call = returned.call
        results = [(call.gradients[index].source, outputs[position]) for index, position in returned.outputs.items()]
        checked = dict(zip(returned.outputs, gradients_from(results, self._ledger), strict=True))
        gradients = [checked.get(index, gradient) for index, gradient in enumerate(call.gradients)]
        run = replace(call, id=self._ledger.next_id(), gradients=gradients, repeats=0, traced=call.id or None)
        # The run says all that the tracing did, and more.
        if any(kept is call for kept in self._ledger.calls):
            self._ledger.calls[:] = [kept for kept in self._ledger.calls if kept is not call]
        self._finished(run, fill_in)
