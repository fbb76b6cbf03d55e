"""The playground's code editor. Its style sheet dresses the other controls too."""

from collections.abc import Callable

import anywidget
import traitlets

from tapekit import assets
from tapekit.draw import bundle


class Editor(anywidget.AnyWidget):
    """What the user types stays in the browser until they run it."""

    _esm = bundle.script("editor.js")
    _css = (assets.folder("widgets") / "playground" / "playground.css").read_text(encoding="utf-8")

    code = traitlets.Unicode().tag(sync=True)
    first_line = traitlets.Int(1).tag(sync=True)
    visible = traitlets.Bool(False).tag(sync=True)

    def __init__(self, *, on_run: Callable[[str], None]) -> None:
        super().__init__()
        self.on_msg(lambda _widget, message, _buffers: on_run(str(message["run"])))

    def discard_draft(self) -> None:
        self.send({"discard": True})
