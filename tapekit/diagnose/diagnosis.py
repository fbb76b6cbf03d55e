"""A trace together with all that is read from it."""

from functools import cached_property

from tapekit.diagnose.bulk import collector_paused
from tapekit.diagnose.case import Case
from tapekit.diagnose.code import Code
from tapekit.diagnose.finding import Finding
from tapekit.diagnose.graph import Graph
from tapekit.diagnose.names import Names
from tapekit.diagnose.sight import Sight
from tapekit.diagnose.verdicts import judge, merge
from tapekit.recording import INCOMPLETE, Call, Trace


class Diagnosis:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.code = Code(trace)
        self.names = Names(trace, self.code)
        self.graph = Graph(trace, self.code)
        self._failures: dict[str, None] = {}

    def sight(self, call: Call) -> Sight:
        return Sight(self.graph, call)

    @cached_property
    @collector_paused()
    def findings(self) -> list[Finding]:
        """Faults before notes, each in the order in which they happened."""
        found: list[Finding] = []
        for call in self.trace.calls:
            try:
                found += judge(Case(self.sight(call), self.names, self.code))
            except Exception as error:
                # The other calls can still be explained, and a notebook cell must not fail on tapekit's account.
                self._failures[f"{INCOMPLETE}: tapekit failed with {type(error).__name__}: {error}"] = None
        return merge(found)

    @property
    def limits(self) -> list[str]:
        """Sentences on what was not seen or not checked."""
        unchecked = {
            f"The gradients of `{self.names.target(call)}` were taken inside a compiled function and not returned, "
            "so they were checked for None but not for zero or NaN. To check them, return them, or run the step "
            "eagerly (for a Keras model, `compile(run_eagerly=True)`).": None
            for call in self.trace.calls
            if any(gradient.status == "unchecked" for gradient in call.gradients) and not self._feeds_another(call)
        }
        _ = self.findings
        return [*self.trace.limits, *unchecked, *self._failures]

    def _feeds_another(self, call: Call) -> bool:
        tape = self.trace.tapes.get(call.tape or 0)
        return tape is not None and tape.parent is not None


def diagnose(trace: Trace) -> Diagnosis:
    return Diagnosis(trace)
