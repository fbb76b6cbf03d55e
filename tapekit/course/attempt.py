"""Reads a learner's source to tell an attempt from a starter that has only been run."""

import ast
import inspect
import linecache

from tapekit.source.module import parse


def file_of(answer: object) -> str | None:
    """The cell or file that defines a function, a `tf.function`, or a class with methods."""
    parts = vars(answer).values() if inspect.isclass(answer) else [inspect.unwrap(answer)] if callable(answer) else []
    return next((part.__code__.co_filename for part in parts if inspect.isfunction(part)), None)


def is_untouched(starter: str, file: str) -> bool:
    """Whether every statement of the starter is still there. Comments and layout do not count."""
    return {*map(ast.dump, ast.parse(starter).body)} <= {*map(ast.dump, _tree(file).body)}


def first_blank(starter: str, file: str) -> int | None:
    """The line of the first `...` left in what the starter defines."""
    names = {getattr(statement, "name", None) for statement in ast.parse(starter).body}
    nodes = [node for top in _tree(file).body if getattr(top, "name", None) in names for node in ast.walk(top)]
    indices = {part for node in nodes if isinstance(node, ast.Subscript) for part in ast.walk(node.slice)}
    dots = [node for node in nodes if isinstance(node, ast.Constant) and node.value is ... and node not in indices]
    return min((node.lineno for node in dots), default=None)


def _tree(file: str) -> ast.Module:
    return parse("".join(linecache.getlines(file))).tree
