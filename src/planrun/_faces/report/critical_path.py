"""The chain of work that decided how long a run took."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    key: int
    start: float
    end: float
    children: Sequence["Span"] = ()
    """In plan order."""
    cut_short: bool = False
    """Whether it ended because a sibling had decided the outcome, like the loser of a race."""


def critical_path(root: Span) -> list[int]:
    """The keys on the path: parents first, and siblings in the order that they ran."""
    path, stack = [], [root]
    while stack:
        span = stack.pop()
        path.append(span.key)
        stack += _chain_backwards(span.children)
    return path


def _chain_backwards(siblings: Sequence[Span]) -> Iterator[Span]:
    """The one that ended last, then the last to end before that began, and so on.

    Times alone tell who waited for whom, whether in a sequence, under `max_parallel` or for a sibling's lock.
    """
    before = float("inf")
    by_end = sorted(siblings, key=lambda span: (span.end, span.start))
    for span in reversed(by_end):
        if span.end <= before and not span.cut_short:
            yield span
            before = span.start
