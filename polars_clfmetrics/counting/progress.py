"""A progress bar on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 1.0


@contextmanager
def progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function to report work done. By default only a long run on a terminal shows."""
    if wanted is False or not (wanted or (sys.stderr and sys.stderr.isatty())):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=not wanted, redirect_stdout=False)
    task, start = bar.add_task("Counting", total=total), time.monotonic()

    def advance(done: int) -> None:
        bar.advance(task, done)
        if wanted or time.monotonic() - start > _PATIENCE:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
