"""Carries what TensorFlow does to the listeners of the thread that did it, without ever letting them interfere."""

import functools
import threading
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple, Protocol


class Outcome(NamedTuple):
    result: Any
    error: BaseException | None


Around = Generator[None, Outcome, None]
"""A handler that runs up to its `yield` before the hooked function, and is then sent how that ended."""


class Listener(Protocol):
    @property
    def handlers(self) -> Mapping[str, Callable[..., Any]]: ...

    def failed(self, error: Exception) -> None: ...

    def missed(self) -> None:
        """A gradient was taken on a thread that nothing listens to."""


class _Thread(threading.local):
    listeners: tuple[Listener, ...] = ()
    """Empty while a handler runs."""
    recordings = 0
    arguments: tuple[Any, ...] = ()
    """What the caller gave to the fast-path op that is running."""
    substitute: Callable[[tuple[Any, ...]], Any] | None = None
    """Gives a stored result in place of running a fast-path op, or None."""


thread = _Thread()


def notify(event: str, *args: Any) -> None:
    listeners = thread.listeners
    # Whatever a handler runs in TensorFlow is not part of the user's program.
    thread.listeners = ()
    try:
        for listener in listeners:
            try:
                listener.handlers[event](*args)
            except Exception as error:
                listener.failed(error)
    finally:
        thread.listeners = listeners


def _handle(listener: Listener, event: str, *args: Any) -> Around:
    """A generator itself, so that none of a handler runs before `_advance` guards it."""
    yield from listener.handlers[event](*args)


def _advance(running: list[tuple[Listener, Around]], outcome: Any) -> None:
    listeners = thread.listeners
    thread.listeners = ()
    try:
        for listener, handler in running:
            try:
                handler.send(outcome)
            except StopIteration:
                pass
            except Exception as error:
                listener.failed(error)
    finally:
        thread.listeners = listeners


def disguise(hook: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    functools.update_wrapper(hook, original)
    # Otherwise AutoGraph would rewrite the hook when a traced function calls it.
    hook.__dict__["autograph_info__"] = None
    return hook


def hide_frame(error: BaseException) -> None:
    """Call before a bare `raise`. AutoGraph and Keras copy the frames of a traceback into the error's message."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next


def around(event: str, original: Callable[..., Any], *context: Any) -> Callable[..., Any]:
    """Wrap `original` in the `Around` handlers of `event`, which get `context`, the arguments and the keywords."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        running = [(listener, _handle(listener, event, *context, args, kwargs)) for listener in thread.listeners]
        _advance(running, None)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            _advance(running, Outcome(None, error))
            raise
        _advance(running, Outcome(result, None))
        return result

    return disguise(hook, original)


def after(event: str, original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `original` so that the handlers of `event` get its result and arguments when it succeeds."""

    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if thread.listeners:
            notify(event, result, args)
        return result

    return disguise(hook, original)
