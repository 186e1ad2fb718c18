"""Sets of caps that grow along edges. A loop is only an edge that points back, so the plan is read once."""

from collections import deque
from typing import NewType

Cell = NewType("Cell", int)
"""One set, by its number."""

NOTHING = Cell(0)


class FlowGraph:
    def __init__(self) -> None:
        self._sets = [0]
        """A bit for each cap."""
        self._edges: list[list[Cell]] = [[]]
        self._cells: dict[str, Cell] = {}
        self._names: dict[int, list[str]] = {}

    def empty(self) -> Cell:
        """One that `add` fills, before or after it has been joined to others."""
        self._sets.append(0)
        self._edges.append([])
        return Cell(len(self._sets) - 1)

    def of_cap(self, cap: str) -> Cell:
        if cap not in self._cells:
            self._cells[cap] = cell = self.empty()
            self._sets[cell] = 1 << (len(self._cells) - 1)
        return self._cells[cap]

    def add(self, target: Cell, *sources: Cell) -> None:
        for source in filter(None, sources):
            self._edges[source].append(target)
            self._sets[target] |= self._sets[source]

    def join(self, *cells: Cell) -> Cell:
        distinct = set(cells) - {NOTHING}
        if len(distinct) < 2:
            return distinct.pop() if distinct else NOTHING
        self.add(joined := self.empty(), *distinct)
        return joined

    def settle(self) -> None:
        """A set only grows, so an edge is followed at most once for each cap, and most only once."""
        sets = self._sets
        waiting, is_waiting = deque(range(len(sets))), [True] * len(sets)
        while waiting:
            is_waiting[source := waiting.popleft()] = False
            for target in self._edges[source]:
                if sets[source] & ~sets[target]:
                    sets[target] |= sets[source]
                    if not is_waiting[target]:
                        is_waiting[target] = True
                        waiting.append(target)
        self._edges.clear()

    def caps(self, cell: Cell) -> list[str]:
        """Sorted, once it has settled. Equal sets share one list."""
        bits = self._sets[cell]
        if bits not in self._names:
            self._names[bits] = sorted(cap for number, cap in enumerate(self._cells) if bits >> number & 1)
        return self._names[bits]
