"""Joins the parts of capture, and routes each event to the part that handles it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tapekit.capture.calls import Calls
from tapekit.capture.compiled import Compiled
from tapekit.capture.composites import Composites
from tapekit.capture.dispatch import Around, thread
from tapekit.capture.draws import Draws, is_random
from tapekit.capture.evidence import Evidence, has_failed
from tapekit.capture.holdings import Holdings
from tapekit.capture.ledger import Ledger
from tapekit.capture.locator import Locator
from tapekit.capture.operations import Operations
from tapekit.capture.retention import Retention
from tapekit.capture.steps import Steps
from tapekit.capture.tapes import Tapes
from tapekit.recording import INCOMPLETE, Call, Op, Trace
from tapekit.recording.prune import files_named

_BOUND_EVERY = 16
"""Events between two looks at how much is stored."""


class Watcher:
    def __init__(self, *, values: bool, draws: Draws | None, background: bool = False) -> None:
        self._background = background
        self._draws = draws
        self._ledger = ledger = Ledger(Holdings(thumbnails=values))
        self._locator = locator = Locator(ledger)
        self._retention = Retention(ledger)
        self._tapes = tapes = Tapes(ledger, locator)
        self._operations = operations = Operations(ledger, locator, tapes)
        self._steps = steps = Steps(ledger, operations, weigh=values)
        self._compiled = Compiled(ledger, locator, self._finished)
        self._composites = composites = Composites(ledger, tapes, operations, self._before_run, self._finished)
        self._evidence = Evidence(ledger, locator, tapes, composites, steps, values=values)
        self._until_bound = 0
        self._unspent: set[int | None] = set()
        calls = Calls(ledger, locator, tapes, operations, steps, self._finished)
        self.handlers: dict[str, Callable[..., Any]] = {
            "eager_op": self._eager_op,
            "graph_op": self._graph_op,
            "recorded_gradient": operations.recorded_gradient,
            "converted": self._converted,
            "variable_accessed": operations.variable_accessed,
            "read_out": self._read_out,
            "numpy_function": operations.numpy_function,
            "recorded_operation": composites.recorded_operation,
            "function_call": composites.function_call,
            "function_ran": composites.function_ran,
            "py_function_body": composites.py_function_body,
            "tracing": self._tracing,
            "tape_pushed": self._tape_pushed,
            "tape_popped": lambda _, arguments: tapes.popped(arguments[0]),
            "watch": calls.watch,
            "gradient": partial(calls.gradient, "gradient"),
            "jacobian": partial(calls.gradient, "jacobian"),
            "batch_jacobian": partial(calls.gradient, "batch_jacobian"),
            "graph_gradients": calls.graph_gradients,
            "custom_gradient": calls.custom_gradient,
            "step_begins": steps.step_begins,
            "step_ends": steps.step_ends,
            "own_backward_step": steps.own_backward_step,
            "graph_step_begins": steps.graph_step_begins,
            "graph_step": steps.graph_step,
        }

    def failed(self, error: Exception) -> None:
        self._ledger.limit(f"{INCOMPLETE}: tapekit failed with {type(error).__name__}: {error}")

    def missed(self) -> None:
        self._ledger.limit("A tape ran on another thread, as under `tf.distribute.MirroredStrategy`, and was not seen.")

    def trace(self, *, last: bool = False) -> Trace:
        """The `last` one may share the ledger's objects, since nothing more is written."""
        listeners, thread.listeners = thread.listeners, ()
        try:
            if not self._retention.round_is_repeat:
                self._evidence.learn_names()
                self._ledger.holdings.summarise()
            trace = self._retention.kept(copy=not last)
        except Exception as error:
            self.failed(error)
            trace = Trace()
        finally:
            thread.listeners = listeners
            self._locator.forget_frames()
        trace.files = {file: self._locator.files.texts[file] for file in sorted(files_named(trace))}
        trace.limits = list(self._ledger.limits)
        return trace

    def take_failures(self) -> Trace | None:
        trace = self.trace() if any(map(has_failed, self._ledger.calls)) else None
        self._retention.forget_calls()
        if not self._unspent:
            self._ledger.holdings.summarise()
            self.release()
        self._locator.forget_frames()
        return trace

    def release(self) -> None:
        self._ledger.holdings.release()
        self._composites.release()
        self._steps.incoming.clear()

    def _eager_op(self, op_type: Any, inputs: Any, attrs: Any, outputs: Any, arguments: Any) -> None:
        op = self._operations.eager_op(op_type, inputs, attrs, outputs, arguments)
        if op is not None and op.type == "EagerPyFunc":
            self._composites.py_function(op)
        if self._draws is not None and arguments and is_random(op_type):
            self._draws.drew(op_type, inputs, attrs, outputs)
        self._bound()

    def _read_out(self, result: Any, arguments: tuple[Any, ...]) -> None:
        self._operations.read_out(result, arguments)
        self._bound()

    def _converted(self, tensor: Any, arguments: tuple[Any, ...]) -> None:
        self._operations.converted(tensor, arguments)
        self._bound()

    def _bound(self) -> None:
        self._until_bound -= 1
        # A call in progress refers to values that no kept op does yet.
        if self._until_bound <= 0 and self._steps.call is None:
            self._until_bound = _BOUND_EVERY
            self._retention.bound()

    def _graph_op(self, operation: Any, _: tuple[Any, ...]) -> None:
        if self._operations.muted:
            return
        if operation.type == "Placeholder":
            self._composites.placeholder(operation.outputs[0])
        else:
            self._operations.graph_op(operation)

    def _tracing(self, arguments: tuple[Any, ...], _: dict[str, Any]) -> Around:
        given, keywords, options = arguments
        with self._composites.tracing([given, list(keywords.values())]):
            function = (yield).result
        if function is not None:
            self._compiled.looked_up(function.graph, options.python_function)

    def _before_run(self, function: Any, inputs: list[Any]) -> Callable[[Op, Any], None]:
        if self._draws is not None:
            self._draws.compiled_function_ran(function.graph)
        return self._compiled.before_run(function, inputs)

    def _tape_pushed(self, arguments: tuple[Any, ...], _: dict[str, Any]) -> Around:
        tape = arguments[0]
        emptied = tape._tape is None
        if (yield).error is not None:
            return
        if emptied and not self._tapes.open and self._steps.call is None and self._retention.begin_round():
            self._unspent.clear()
            self._composites.release()
            self._steps.incoming.clear()
        if not self._unspent:
            self._ledger.holdings.make_room()
        self._tapes.pushed(tape, emptied=emptied)
        self._unspent.update(self._tapes.open)

    def _finished(self, call: Call, fill_in: Callable[[], None] | None = None) -> None:
        if fill_in is not None and not self._tapes.open:
            self._retention.begin_round()
        self._compiled.traced(call)
        if self._background and thread.recordings > 1:
            self._retention.pass_over()
        elif self._retention.keep(call, self._evidence.outcome(call), failed=has_failed(call)):
            self._evidence.gather(call, fill_in)
        tape = self._ledger.tapes.get(call.tape or 0)
        if tape is not None and call.asks and not tape.persistent:
            self._unspent.discard(tape.id)
        if not self._unspent and self._steps.call is None:
            self.release()
