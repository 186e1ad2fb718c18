"""FIST-Mbt's registry of executors and their abilities."""

import builtins
from collections.abc import Iterable, Mapping
from typing import Any, Self

from planrun._agents import formulas
from planrun._agents.protocol import DELEGATE, MANUAL


class ExecutorRegistry:
    """In the routes, a missing load is 0 and a missing trust is 0.5. Names that are not registered are ignored."""

    def __init__(self) -> None:
        self.executors: dict[str, str] = {}
        self.abilities: dict[str, list[str]] = {}
        self.register(DELEGATE).register(MANUAL)

    @classmethod
    def new(cls) -> Self:
        return cls()

    def register(self, name: str) -> Self:
        self.executors[name] = name
        self.abilities.setdefault(name, [])
        return self

    def add_ability(self, name: str, tags: Iterable[str]) -> Self:
        """Replaces all of the executor's tags."""
        self.abilities[name] = list(tags)
        return self.register(name)

    def abilities_of(self, name: str) -> builtins.list[str]:
        return list(self.abilities.get(name, ()))

    def has(self, name: str) -> bool:
        return name in self.executors

    def get(self, name: str) -> str | None:
        return self.executors.get(name)

    def list(self) -> builtins.list[str]:
        return list(self.executors)

    def route_pick(self, need: str, load: Mapping[str, int]) -> dict[str, Any]:
        return formulas.by_coverage(self._offers(), need, load)

    def route_pick_with_trust(self, need: str, load: Mapping[str, int], trust: Mapping[str, float]) -> dict[str, Any]:
        return formulas.by_trust(self._offers(), need, load, trust)

    def auction_pick(
        self, need: str, load: Mapping[str, int], trust: Mapping[str, float], bid: Mapping[str, float]
    ) -> dict[str, Any]:
        """An executor with no bid of its own bids its coverage."""
        return formulas.by_auction(self._offers(), need, load, trust, bid)

    def _offers(self) -> formulas.Offers:
        return {name: self.abilities_of(name) for name in self.executors}
