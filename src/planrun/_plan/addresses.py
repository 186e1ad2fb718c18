"""Where in a plan something happens: an id and the turns of the loops around it, and never a position in the tree."""

from msgspec import Struct

TURN = r"\[(?:0|[1-9][0-9]*)\]"
"""How one turn is written."""


class Address(Struct, frozen=True, gc=False, cache_hash=True):
    """One instance of a node. People and events write it as `ID`, or in loops as `ID[3][0]`."""

    id: str
    turns: tuple[int, ...] = ()
    """For each loop around the node, the outermost first."""
    copy: int = 0
    """Over gRPC one node may have several parents, and is in the tree once for each."""
    revision: int = 0

    def __str__(self) -> str:
        return self.id + "".join(f"[{turn}]" for turn in self.turns) if self.turns else self.id

    def instance(self, written: str) -> "Address":
        """The instance of this node that is written so. Raises ValueError."""
        if not written.startswith(self.id):
            raise ValueError(f"{written!r} is no instance of {self.id!r}")
        turns = written[len(self.id) + 1 : -1]
        return Address(self.id, tuple(map(int, turns.split("]["))) if turns else (), self.copy, self.revision)
