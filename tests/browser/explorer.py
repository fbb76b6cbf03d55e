"""Finds the parts of an explorer as a person would: by role and by text."""

import re

import drawn

from tapekit.recording import storage


class Explorer:
    def __init__(self, holder):
        self.root = holder.get_by_role("group", name="Tape explorer")
        self.root.wait_for()
        self.page = self.root.page
        self.verdict = self.root.locator(".tk-verdicts")
        self.canvas = self.root.locator(".tk-canvas")
        self.nodes = self.canvas.locator(".tk-node")
        self.selected = self.canvas.locator("[aria-current=true]")
        self.caption = self.root.locator(".tk-caption")
        self.slider = self.root.get_by_role("slider", name="Step")
        self.line = self.root.locator(".tk-current")
        self.details = self.root.get_by_role("group", name="Details")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def node(self, title):
        """A node or a frame, by its first line."""
        return self.canvas.get_by_role("button", name=re.compile(f"^{re.escape(title).replace('/', '.')}(,|$)"))

    def fold(self, title):
        self.node(title).locator("[data-fold]").first.click()

    def scale(self):
        return self.canvas.locator("svg").evaluate("svg => svg.getScreenCTM().a")

    def is_in_view(self, thing):
        outer, inner = self.canvas.bounding_box(), thing.bounding_box()
        sides = (("x", "width"), ("y", "height"))
        return all(outer[at] <= inner[at] and inner[at] + inner[size] <= outer[at] + outer[size] for at, size in sides)

    def export(self, label, folder):
        self.root.get_by_text("Export", exact=True).click()
        with self.page.expect_download() as download:
            self.button(label).click()
        path = folder / download.value.suggested_filename
        download.value.save_as(path)
        return path


def explore(lab, text):
    """Records `text` in the notebook's kernel and shows it."""
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    return Explorer(lab.run(f"import keras\nwith tapekit.record(values=True) as rec:\n{indented}rec"))


def explore_saved(lab, text):
    """Records `text` here, so that its lines keep their numbers, and loads the file in the notebook."""
    storage.save(drawn.diagnosis_of(text).trace, lab.folder / "saved.json")
    return Explorer(lab.run("tapekit.load('saved.json')"))
