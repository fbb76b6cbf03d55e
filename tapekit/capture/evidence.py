"""Gathers, right after a call, what a diagnosis will need and cannot get later: names, bodies and values."""

import math
from collections.abc import Callable, Hashable

from tapekit.capture.bindings import learn_names
from tapekit.capture.bodies import Body, read_body
from tapekit.capture.composites import Composites, FunctionCall
from tapekit.capture.files import is_library
from tapekit.capture.frames import caller, locals_of
from tapekit.capture.holdings import MAX_BYTES
from tapekit.capture.ledger import Ledger, tensor_in
from tapekit.capture.locator import Locator
from tapekit.capture.owners import note_unlisted
from tapekit.capture.replay import fill_in_values, freeze, replay
from tapekit.capture.steps import Steps
from tapekit.capture.tapes import Tapes
from tapekit.recording import Call, Step

_SUMMARISED_AFTER_FAILURE = 1 << 16


def needs_values(call: Call) -> bool:
    """Whether the call has a zero or a NaN to locate."""
    found = {gradient.status for gradient in call.gradients}
    return "nan" in found or (bool(found & {"zero", "tiny"}) and "ok" not in found)


def has_failed(call: Call) -> bool:
    missing = not call.gradients or any(gradient.status == "none" for gradient in call.gradients)
    return missing or needs_values(call)


class Evidence:
    def __init__(
        self, ledger: Ledger, locator: Locator, tapes: Tapes, composites: Composites, steps: Steps, *, values: bool
    ) -> None:
        self._ledger = ledger
        self._locator = locator
        self._tapes = tapes
        self._composites = composites
        self._steps = steps
        self._values = values

    def outcome(self, call: Call) -> Hashable:
        """Equal for calls that come from the same place and come out the same way."""
        self._locator.locate()
        targets = tuple(self._ledger.values[key].site for key in call.targets if key in self._ledger.values)
        statuses = [gradient.status for gradient in call.gradients]
        results = tuple(status == "none" for status in statuses), "nan" in statuses, needs_values(call)
        return call.site, self._locator.stack_sites(), targets, results, call.error and call.error.type

    def gather(self, call: Call, fill_in: Callable[[], None] | None) -> None:
        ledger = self._ledger
        self._read_frames(call)
        if has_failed(call) or self._values:
            self._read_bodies(call)
        if needs_values(call) and fill_in is not None:
            fill_in()
        elif needs_values(call) and (whole := self._composites.vectorised) and whole.op.call == call.id:
            # Its graph still has the backward pass for the first row, from which it was vectorised.
            fill_in_values(whole.graph, freeze(whole.graph, whole.inputs), ledger)
        up_to = math.inf if needs_values(call) else _SUMMARISED_AFTER_FAILURE if has_failed(call) else None
        ledger.holdings.summarise(up_to)
        if needs_values(call):
            self._find_culprits(call)
            if ledger.holdings.overflowed:
                ledger.limit(f"Values past the first {MAX_BYTES >> 20} MiB of a step were not kept.")

    def learn_names(self) -> None:
        self._locator.locate()
        learn_names(self._locator.user_frames(), self._ledger, self._tapes)

    def _read_frames(self, call: Call) -> None:
        self.learn_names()
        frames, direct = self._locator.user_frames(), caller()
        model = None
        if direct is not None and is_library(direct.f_code.co_filename) and direct.f_code.co_name == "train_step":
            model = locals_of(direct).get("self")
            for key in call.targets:
                self._ledger.values[key].name = "loss"
        if frames and call.site is not None and call.method == "gradient" and not call.overlooked:
            note_unlisted(call, self._locator.files.texts[call.site.file], frames[0], model, self._ledger)

    def _read_bodies(self, call: Call) -> None:
        if not self._composites.function_calls:
            return
        upstream = self._ops_behind(call)
        for function in self._composites.function_calls:
            if function.op.id in upstream and not function.op.body:
                body = read_body(function.op, function.graph, self._ledger, self._locator)
                if needs_values(call) and function.inputs and function.op.id in self._steps.incoming:
                    self._replay(call, function, body)

    def _ops_behind(self, call: Call) -> set[int]:
        ledger, found = self._ledger, set[int]()
        waiting = [*call.targets, *call.sources]
        while waiting:
            value = ledger.values.get(waiting.pop())
            if value is not None and value.op in ledger.ops and value.op not in found:
                found.add(value.op)
                waiting.extend(ledger.ops[value.op].inputs)
        return found

    def _replay(self, call: Call, function: FunctionCall, body: Body) -> None:
        """Put the steps inside a compiled function after the one step that the tape took over it."""
        ledger = self._ledger
        if any(not tensor.device for tensor in function.inputs if tensor.dtype.is_floating):
            return
        incoming = self._steps.incoming[function.op.id]
        replayed = replay(function.graph, freeze(function.graph, function.inputs), incoming)
        for key, tensor in replayed.tensors.items():
            if key in body.values and body.values[key].variable is None:
                ledger.holdings.hold(body.values[key], tensor)
        steps = []
        for name, *flows in replayed.steps:
            into, out = (
                tuple(None if each is None else ledger.value_of(tensor_in(each)).id for each in flow) for flow in flows
            )
            if name in body.ops:
                steps.append(Step(ledger.next_id(), body.ops[name].id, into, out, replayed=True))
        after = next((index + 1 for index, step in enumerate(call.steps) if step.op == function.op.id), 0)
        call.steps[after:after] = steps

    def _find_culprits(self, call: Call) -> None:
        ledger = self._ledger

        def is_bad(key: int | None) -> bool:
            summary = ledger.values[key].summary if key in ledger.values and key else None
            return summary is not None and not summary.finite

        flows = [(ledger.ops[step.op], step.incoming, step.outgoing) for step in call.steps if step.op in ledger.ops]
        forward = [(ledger.ops[key], ledger.ops[key].inputs, ledger.ops[key].outputs) for key in self._ops_behind(call)]
        for op, into, out in (*forward, *flows):
            bad = next(filter(is_bad, out), None)
            if bad is not None and not op.culprits and not any(map(is_bad, into)):
                op.culprits = ledger.holdings.elements_behind(bad, op.inputs)
