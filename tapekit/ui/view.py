"""The explorer as a notebook widget. The kernel folds and lays out; the browser does the rest."""

from collections.abc import Iterable
from typing import Any

import anywidget
import msgspec
import traitlets

from tapekit.diagnose import Diagnosis
from tapekit.draw import bundle, page
from tapekit.draw.folding import carried_over
from tapekit.draw.picture import TooLarge
from tapekit.draw.report import Choice, Report
from tapekit.draw.text import explain
from tapekit.recording import storage


class _Request(msgspec.Struct):
    id: str
    edition: int
    want: str
    """`sheet`, or the `html` or `json` to download."""
    call: int
    opened: list[str] | None = None


class TapeView(anywidget.AnyWidget):
    """The verdict, picture, stepper, code and inspector for one diagnosis at a time."""

    _esm = bundle.script("widget.js")
    _css = bundle.style()
    content = traitlets.Unicode("null").tag(sync=True)
    """JSON. One string changes in one message, so the browser never holds parts of two runs."""

    def __init__(self, diagnosis: Diagnosis | None = None) -> None:
        super().__init__()
        self._report: Report | None = None
        self._call = 0
        self._opened: list[str] | None = None
        self._edition = 0
        self.on_msg(self._answer)
        if diagnosis is not None:
            self.show(diagnosis)

    def show(
        self, diagnosis: Diagnosis, *, changed_lines: Iterable[int] = (), output: str = "", error: str | None = None
    ) -> None:
        """Replace what is shown.

        `changed_lines` are marked in the file labelled `cell`; `output` is what the code printed, and `error` the text
        of the exception that ended it.
        """
        report = Report(diagnosis)
        kept = self._call_to_keep(report)
        call = kept or report.first_call
        overview = report.overview()
        overview.changed_lines, overview.output, overview.error = sorted(changed_lines), output, error
        opened = None
        if kept and self._report is not None and self._opened is not None:
            groups = carried_over(self._report.subject(self._call), self._opened, report.subject(call))
            opened = [group.key for group in groups]
        try:
            sheet = report.sheet(call, opened)
        except TooLarge:
            sheet, opened = report.sheet(call), None
        self._report, self._call, self._opened, self._edition = report, call, opened, self._edition + 1
        self.content = msgspec.json.encode({"edition": self._edition, "overview": overview, "sheet": sheet}).decode()

    def fallback(self) -> dict[str, str]:
        """The mime bundle for a front end without widgets: the still picture, and the verdict as text."""
        if self._report is None:
            return {"text/plain": repr(self)}
        still = page.still(self._report, self._report.drawing(self._call))
        return {"text/plain": explain(self._report.diagnosis), "text/html": still}

    def __repr__(self) -> str:
        return "TapeView()"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | self.fallback(), metadata

    def _call_to_keep(self, report: Report) -> int | None:
        """The call that was on view, unless it is sound and the new run has broken another."""
        if self._report is None:
            return None
        before, now = _by_place(self._report.choices), _by_place(report.choices)
        kept = now.get(next(place for place, choice in before.items() if choice.id == self._call))
        faulty = {place for place, choice in before.items() if choice.status == "fault"}
        newly_broken = any(choice.status == "fault" and place not in faulty for place, choice in now.items())
        return None if kept is None or (newly_broken and kept.status != "fault") else kept.id

    def _answer(self, _: object, message: object, __: object) -> None:
        try:
            request = msgspec.convert(message, _Request)
        except msgspec.ValidationError:
            return
        try:
            self.send({"id": request.id, "text": self._fulfil(request)})
        except TooLarge as error:
            self.send({"id": request.id, "error": str(error)})
        except Exception as error:
            # Otherwise the browser would wait for ever, and the traceback would reach only the log.
            self.send({"id": request.id, "error": f"tapekit failed with {type(error).__name__}: {error}"})

    def _fulfil(self, request: _Request) -> str:
        report = self._report
        if report is None or request.edition != self._edition:
            raise LookupError("the code has run again since this picture was drawn")
        if request.want == "json":
            return storage.encode(report.diagnosis.trace).decode()
        if request.want == "html":
            return page.document(report, report.drawing(request.call, request.opened))
        sheet = report.sheet(request.call, request.opened)
        if report is self._report:
            self._call, self._opened = request.call, None if request.opened is None else sheet.picture.opened
        return msgspec.json.encode(sheet).decode()


def picture_or_text(diagnosis: Diagnosis) -> Any:
    """The mime bundle of a view, or the findings as text if they cannot be drawn."""
    view = TapeView()
    try:
        view.show(diagnosis)
        return view._repr_mimebundle_()
    except Exception as error:
        view.close()
        return {"text/plain": f"{explain(diagnosis).rstrip()}\n\n{no_picture(error)}"}, {}


def no_picture(error: Exception) -> str:
    return f"There is no picture, because drawing failed with {type(error).__name__}: {error}"


def _by_place(choices: list[Choice]) -> dict[tuple[str, int], Choice]:
    """Ids and lines shift when the code is edited; a call's text and its rank among its like do not."""
    found: dict[tuple[str, int], Choice] = {}
    for choice in choices:
        found[choice.label, sum(label == choice.label for label, _ in found)] = choice
    return found
