"""A simulation of the routing strategies, on the real routing functions. No agent runs.

Each seed draws a world. An executor has a general skill, and its hidden pass rate for each ability that it claims
lies around that. A newcomer, drawn like the rest, joins after 30% of the tasks. Halfway, the pass rates of the best of
the first executors are halved. Four tasks are in flight, so there is load and results come late. Every task is checked,
costs are equal, and all strategies meet the same tasks with the same luck.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from random import Random
from statistics import fmean
from typing import NamedTuple

from benchmarks.measuring import table
from planrun._agents.learning import Candidate, Evidence, learn, rank
from planrun.executors import ExecutorRegistry

_ABILITIES = ("python", "sql", "docs")
_EXECUTORS = 5
_SKILL = (0.4, 0.85)
_SPREAD = 0.25
_CLAIM_CHANCE = 0.8
_IN_FLIGHT = 4
_NEWCOMER_JOINS = 0.3
_BEST_DEGRADES = 0.5
# The constants of `learning` were tuned on seeds from 1000 up.
SEEDS = range(20)


class World(NamedTuple):
    rates: dict[str, dict[str, float]]
    newcomer: str
    degrading: str
    tasks: list[tuple[str, float]]
    """Each task's need, and its luck: it passes if that is below the executor's rate."""


def draw_world(seed: int, tasks: int) -> World:
    random = Random(seed)
    while True:
        rates = {f"agent{number}": _draw_rates(random) for number in range(_EXECUTORS)}
        newcomer = random.choice(list(rates))
        first = [name for name in rates if name != newcomer]
        # Every ability must offer a choice from the start.
        if all(rates.values()) and all(sum(need in rates[name] for name in first) > 1 for need in _ABILITIES):
            break
    best = max(first, key=lambda name: sum(rates[name].values()))
    return World(rates, newcomer, best, [(random.choice(_ABILITIES), random.random()) for _ in range(tasks)])


def _draw_rates(random: Random) -> dict[str, float]:
    skill = random.uniform(*_SKILL)
    claimed = [ability for ability in _ABILITIES if random.random() < _CLAIM_CHANCE]
    return {ability: min(0.97, skill + random.uniform(-_SPREAD, _SPREAD)) for ability in claimed}


class _Dispatcher:
    """What a router knows. Only the oracle reads `rates`."""

    def __init__(self, seed: int) -> None:
        self.registry = ExecutorRegistry()
        self.rates: dict[str, dict[str, float]] = {}
        self.load: Counter[str] = Counter()
        self._random = Random(f"choices {seed}")
        self._evidence = Evidence()
        self._passed: Counter[str] = Counter()
        self._checked: Counter[str] = Counter()

    def finish(self, name: str, need: str, passed: bool) -> None:
        self.load[name] -= 1
        self._checked[name] += 1
        self._passed[name] += passed
        learn(self._evidence, name, [need], passed, 0.0)

    def _trust(self) -> dict[str, float]:
        return {name: (self._passed[name] + 1) / (checked + 2) for name, checked in self._checked.items()}

    def _able(self, need: str) -> list[str]:
        return [name for name in self.registry.list() if need in self.registry.abilities_of(name)]

    def by_chance(self, need: str) -> str:
        return self._random.choice(self._able(need))

    def by_coverage(self, need: str) -> str:
        return str(self.registry.route_pick(need, self.load)["best"]["name"])

    def by_trust(self, need: str) -> str:
        return str(self.registry.route_pick_with_trust(need, self.load, self._trust())["best"]["name"])

    def by_auction(self, need: str) -> str:
        return str(self.registry.auction_pick(need, self.load, self._trust(), {})["winner"]["name"])

    def by_learning(self, need: str) -> str:
        candidates = [Candidate(name, 1.0, self.load[name]) for name in self._able(need)]
        return rank(self._evidence, candidates, [need], self._random)[0][0]

    def by_oracle(self, need: str) -> str:
        return max(self._able(need), key=lambda name: self.rates[name][need])


_STRATEGIES: dict[str, Callable[[_Dispatcher, str], str]] = {
    "random": _Dispatcher.by_chance,
    "coverage": _Dispatcher.by_coverage,
    "auction": _Dispatcher.by_auction,
    "trust": _Dispatcher.by_trust,
    "learning": _Dispatcher.by_learning,
    "oracle": _Dispatcher.by_oracle,
}


def passed_tasks(strategy: str, seed: int, tasks: int) -> int:
    world = draw_world(seed, tasks)
    dispatcher = _Dispatcher(seed)
    dispatcher.rates = rates = dict(world.rates)
    for name in rates:
        if name != world.newcomer:
            dispatcher.registry.add_ability(name, rates[name])
    in_flight: deque[tuple[str, str, bool]] = deque()
    total = 0
    for number, (need, luck) in enumerate(world.tasks):
        if number == int(tasks * _NEWCOMER_JOINS):
            dispatcher.registry.add_ability(world.newcomer, rates[world.newcomer])
        if number == int(tasks * _BEST_DEGRADES):
            rates[world.degrading] = {ability: rate / 2 for ability, rate in rates[world.degrading].items()}
        if len(in_flight) == _IN_FLIGHT:
            dispatcher.finish(*in_flight.popleft())
        name = _STRATEGIES[strategy](dispatcher, need)
        passed = luck < rates[name][need]
        dispatcher.load[name] += 1
        in_flight.append((name, need, passed))
        total += passed
    return total


def simulate(tasks: int, seeds: Iterable[int]) -> dict[str, list[int]]:
    """The tasks passed, for each strategy and seed."""
    seeds = list(seeds)
    return {strategy: [passed_tasks(strategy, seed, tasks) for seed in seeds] for strategy in _STRATEGIES}


async def report(steps: int, rounds: int) -> str:
    """Nothing is timed, so more rounds would only repeat the figures."""
    results = simulate(steps, SEEDS)
    oracle = results["oracle"]
    rows = []
    for strategy, passed in results.items():
        worst = min((ours / best for ours, best in zip(passed, oracle, strict=True) if best), default=1)
        rows.append((strategy, f"{fmean(passed):,.1f}", f"{sum(passed) / sum(oracle):.1%}", f"{worst:.1%}"))
    header = ["Strategy", "Tasks passed, mean", "Of the oracle's", "On its worst seed"]
    return table(f"Routing, simulated: {steps:,} tasks, {len(SEEDS)} seeds", header, rows)
