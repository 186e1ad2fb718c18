"""Chooses a display."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Protocol

from planrun._faces.cli.display.lines import JsonLines, PlainLines
from planrun._record.events import Entry
from planrun._record.view import RunView


class Display(Protocol):
    is_animated: bool
    """Whether it wants updates at a steady pace, with or without events."""

    def update(self, entries: Sequence[Entry]) -> None: ...

    def stand_back(self, is_asked: bool) -> None:
        """While a person is asked something, nothing may be drawn over the question."""

    def finish(self, state: str) -> None: ...


def choose_display(view: Callable[[], RunView], *, as_json: bool, live: bool) -> Display:
    if as_json:
        return JsonLines()
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return PlainLines(view())
    from planrun._faces.cli.display.tree import Tree

    return Tree(view(), live)
