"""The names that a running node can see."""

from planrun._plan.nodes import Json
from planrun._plan.results import NOT_REACHED, Result


class Scope:
    """Each parallel branch and each turn of a loop binds names in a scope of its own."""

    __slots__ = ("_names", "_parent")

    def __init__(self, parent: "Scope | None", names: dict[str, Json]) -> None:
        self._parent = parent
        self._names = names

    def get(self, name: str) -> Json:
        """The check has made sure that the name is in view, so one without a value was never reached."""
        scope: Scope | None = self
        while scope is not None:
            if name in scope._names:
                return scope._names[name]
            scope = scope._parent
        return NOT_REACHED

    def bind(self, name: str, result: Result) -> None:
        # Two nodes with opposite conditions may share a name; it means the one that ran.
        if result.state != "skipped" or self.get(name) is NOT_REACHED:
            self._names[name] = result

    def adopt(self, branch: "Scope") -> None:
        for name, result in branch._names.items():
            self.bind(name, result)
