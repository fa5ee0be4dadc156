"""A progress bar on standard error."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import Self, TypeVar

_PATIENCE = 1.0
_Item = TypeVar("_Item")


class Progress:
    """One bar, for each pass in turn. By default only a long run on a terminal shows it."""

    def __init__(self, wanted: bool | None) -> None:
        self._bar, self._due = None, time.monotonic() + (0 if wanted else _PATIENCE)
        if wanted or (wanted is None and sys.stderr and sys.stderr.isatty()):
            from rich import console, progress

            screen = console.Console(stderr=True)
            self._bar = progress.Progress(
                console=screen, transient=not wanted, redirect_stdout=False
            )
            self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar and self._bar.live.is_started:
            self._bar.stop()

    def begin(self, doing: str, total: int) -> None:
        if self._bar:
            self._bar.reset(self._task, total=total, description=doing)

    def advance(self, done: int) -> None:
        if self._bar:
            self._bar.advance(self._task, done)
            if time.monotonic() >= self._due:
                self._bar.start()

    def track(self, items: Sequence[_Item], doing: str, /) -> Iterator[_Item]:
        self.begin(doing, len(items))
        for item in items:
            yield item
            self.advance(1)
