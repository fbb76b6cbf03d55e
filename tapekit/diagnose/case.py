"""One gradient call under examination, and the form in which a rule answers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar, TypeVarTuple, cast

from tapekit.diagnose.code import Code
from tapekit.diagnose.finding import Severity
from tapekit.diagnose.names import Names
from tapekit.diagnose.routes import Leg, Route, Routes
from tapekit.diagnose.sight import Sight
from tapekit.recording import Op, Site, Summary, Value

_Arguments = TypeVarTuple("_Arguments")
_Answer = TypeVar("_Answer")


@dataclass
class Explanation:
    """A rule's answer: a finding without its symptom."""

    cause: str
    site: Site | None
    label: str
    reason: str
    fix: str
    related: list[tuple[Site | None, str]] = field(default_factory=list)
    route: Route = field(default_factory=list)
    cut: Leg | None = None
    cut_label: str = ""
    op: Op | None = None
    severity: Severity = "fault"
    anywhere: bool = False
    """Sources with this cause share one finding even if their sites differ."""


class Case:
    def __init__(self, sight: Sight, names: Names, code: Code) -> None:
        self.sight = sight
        self.names = names
        self.code = code
        self.call = sight.call
        self.graph = sight.graph
        self.trace = sight.graph.trace
        self.answers: dict[Hashable, Any] = {}
        """See `once_per_case`."""

    @cached_property
    def routes(self) -> Routes:
        return Routes(self.sight, self.call.targets)

    @cached_property
    def upstream(self) -> set[int]:
        """The targets and the values that went into them, as far back as the variables."""
        return self.graph.upstream(self.call.targets)

    @cached_property
    def used(self) -> set[int]:
        """`upstream`, with each variable under its one identity."""
        return {self.graph.identity(key) for key in self.upstream}

    @cached_property
    def target(self) -> str:
        """In backticks, for a message."""
        name = self.names.target(self.call)
        return name if name == "the target" else f"`{name}`"

    @cached_property
    def tape(self) -> str:
        return "tape" if self.call.tape is None else self.names.tape(self.call.tape)

    @property
    def block(self) -> tuple[Site | None, str]:
        """The tape's `with` statement, as a related place."""
        return self.sight.tape.site if self.sight.tape else None, f"`{self.tape}` records in this block"

    def first_version(self, key: int) -> Value:
        return self.trace.values[self.graph.identity(key)]

    def maker(self, key: int) -> Op | None:
        return self.trace.ops.get(self.trace.values[key].op or 0)

    def summary(self, key: int | None) -> Summary | None:
        return None if key is None else self.trace.values[key].summary

    def forward(self, op: Op) -> Op:
        """The op that the user wrote: for a backward op, the one that it differentiates."""
        while op.forward in self.trace.ops and op.forward is not None:
            op = self.trace.ops[op.forward]
        return op

    def quote(self, op: Op) -> str:
        """The op in the user's words if they called it themselves, else by its type."""
        scope = self.trace.scopes.get(op.scope or 0)
        if scope is not None and scope.kind == "layer":
            return f"`{op.type}` in the layer `{scope.name}`"
        callee = self.code.callee(op.site) if op.site and op.site.column is not None else None
        return f"`{callee}`" if callee else f"`{op.name or op.type}`"

    def on_line(self, site: Site | None) -> str:
        """For use in a sentence, with its leading space."""
        if site is None:
            return ""
        elsewhere = self.call.site is None or site.file != self.call.site.file
        return f" on line {site.line}" + f" of {site.file}" * elsewhere


def once_per_case(ask: Callable[[Case, *_Arguments], _Answer]) -> Callable[[Case, *_Arguments], _Answer]:
    """For a walk over the graph that is the same for every source. A model has hundreds, and rules run for each."""

    @wraps(ask)
    def remembering(case: Case, /, *arguments: *_Arguments) -> _Answer:
        if (key := (ask, arguments)) not in case.answers:
            case.answers[key] = ask(case, *arguments)
        return cast(_Answer, case.answers[key])

    return remembering
