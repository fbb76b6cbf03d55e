"""Turns a lesson's Markdown and code into HTML in which all text stays text."""

import functools

import pygments
from markdown_it import MarkdownIt
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from tapekit import assets


def _highlighted(source: str, language: str = "python", _attributes: str = "") -> str:
    formatter = HtmlFormatter(nowrap=True, classprefix="tk-")
    return str(pygments.highlight(source, PythonLexer(), formatter)) if language == "python" else ""


_MARKDOWN = MarkdownIt("js-default", {"highlight": _highlighted}).disable("image")


def prose(markdown: str) -> str:
    return str(_MARKDOWN.render(markdown))


def phrase(markdown: str) -> str:
    return str(_MARKDOWN.renderInline(markdown))


def code(source: str) -> str:
    return f"<pre><code>{_highlighted(source).rstrip()}</code></pre>"


@functools.cache
def style() -> str:
    return (assets.folder("widgets") / "course" / "course.css").read_text(encoding="utf-8")
