"""Fits a tree of any size into a few lines: what is wrong and what is running comes first, and the rest is counted."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from planrun._plan.results import State
from planrun._plan.view import Row, RunView

_UPCOMING = 3


class Folded(NamedTuple):
    """The children of an operator that there is no room for."""

    parent: Row
    states: Counter[State]


def lay_out(view: RunView, height: int) -> Iterator[tuple[str, Row | Folded]]:
    """The lines of the tree, each with the branches that are drawn before it."""
    choice = _Choice(view.root, height)
    failures = [row for row in islice(view.troubled, 50 * height) if row.state != "canceled"]
    active = list(islice(view.active, height))
    upcoming = (child for row in reversed(active) for child in islice(_pending(row), _UPCOMING))
    urgent = chain(failures[: height // 3], active, failures[:height], islice(view.troubled, height))
    for row in chain(urgent, upcoming, reversed(view.recent)):
        choice.add(row)
    unfolding = list(choice.shown)
    for row in unfolding:
        for child in islice(row.all_children(), height):
            if child not in choice.shown and choice.add(child):
                unfolding.append(child)
    return _lines(view.root, choice.shown, "", "")


def _pending(row: Row) -> Iterator[Row]:
    reached = row.child_states.total()
    if reached == row.child_count:
        return iter(())
    return (child for child in islice(row.all_children(), reached, None) if child.state == "pending")


class _Choice:
    def __init__(self, root: Row, height: int) -> None:
        self._room = height - 1 - bool(root.child_count)
        self.shown: dict[Row, list[Row]] = {root: []}

    def add(self, row: Row) -> bool:
        """Show the row and its ancestors, if there is room. An operator that hides a child takes two lines."""
        new = [each for each in (row, *row.ancestors()) if each not in self.shown]
        if not new:
            return True
        anchor = new[-1].parent
        assert anchor is not None
        cost = len(new) + bool(row.child_count) + sum(each.child_count > 1 for each in new[1:])
        cost -= len(self.shown[anchor]) + 1 == anchor.child_count
        if cost > self._room:
            return False
        self._room -= cost
        for each in reversed(new):
            assert each.parent is not None
            self.shown[each] = []
            self.shown[each.parent].append(each)
        return True


def _plan_order(row: Row) -> tuple[bool, tuple[int, ...], int]:
    assert row.parent is not None
    in_loop = len(row.turn) > len(row.parent.turn)
    return not in_loop, row.turn, row.node.index


def _lines(row: Row, shown: dict[Row, list[Row]], branch: str, indent: str) -> Iterator[tuple[str, Row | Folded]]:
    yield branch, row
    children = sorted(shown[row], key=_plan_order)
    hidden = row.child_states.copy()
    hidden["pending"] = row.child_count - row.child_states.total()
    hidden -= Counter(child.state for child in children)
    for number, child in enumerate(children, 1):
        last = number == len(children) and not hidden
        yield from _lines(child, shown, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "))
    if hidden:
        yield indent + "└ ", Folded(row, hidden)
