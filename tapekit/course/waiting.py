"""Shows how far a long loop has come."""

import html
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")


def progress_bar(items: Collection[T], label: str) -> Iterator[T]:
    """Yields `items` under a bar. Its text form is always `label`, so saved outputs do not depend on timing."""
    from IPython.core.getipython import get_ipython
    from IPython.display import DisplayHandle

    if get_ipython() is None:
        yield from items
        return
    total = len(items)

    def bar(done: int) -> dict[str, str]:
        meter = f'<progress value="{done}" max="{total}"></progress>'
        return {"text/plain": label, "text/html": f"<label>{html.escape(label)} {meter} {done} of {total}</label>"}

    handle = DisplayHandle()  # type: ignore[no-untyped-call]
    handle.display(bar(0), raw=True)  # type: ignore[no-untyped-call]
    for done, item in enumerate(items, 1):
        yield item
        if done == total or done % max(1, total // 50) == 0:
            handle.update(bar(done), raw=True)  # type: ignore[no-untyped-call]
