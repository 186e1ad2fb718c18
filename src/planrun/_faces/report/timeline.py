"""What each node did and when, over every attempt and every resume. A `RunView` keeps only how things stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from planrun._plan.nodes import Node
from planrun._plan.results import UNFINISHED, Failure
from planrun._record.flat import Event
from planrun._record.spending import Meter


@dataclass(slots=True)
class Wait:
    start: float
    end: float | None
    wanted: str | None
    """What it wanted of a person. None for a pause."""


@dataclass(slots=True)
class Attempt:
    leg: int
    start: float
    end: float
    state: str = "running"
    failure: Failure | None = None
    waits: list[Wait] = field(default_factory=list)
    usage: dict[str, float] = field(default_factory=dict)
    """A task's cost and tokens, in this attempt alone."""


@dataclass(slots=True)
class Trail:
    attempts: list[Attempt] = field(default_factory=list)
    job: str | None = None
    executor: str | None = None
    rule: str | None = None
    decision: str | None = None
    """`rerun` or `skip`, if a person chose one on resuming."""


@dataclass(slots=True)
class Leg:
    """From a start or a resume, to an end or a crash."""

    start: float
    idle: float
    """How long the run had stood still before it."""


class Timeline:
    """Times are seconds on the run's own clock, which stands still between an end and a resume."""

    def __init__(self, nodes: list[Node], events: Iterable[Event], now: float | None) -> None:
        """`now` is given for a run that is still going."""
        self.trails: dict[tuple[int, str], Trail] = defaultdict(Trail)
        self.legs: list[Leg] = []
        self.length = 0.0
        self._open: dict[tuple[int, str], Attempt] = {}
        self._origin = 0.0
        self._meter = Meter(nodes)
        for event in events:
            if event.event == "plan_started":
                self._begin_leg(event.time)
            self._advance(event.time)
            if event.node is not None and event.op_id is not None:
                self._note(event, (event.node, event.op_id))
        if now is not None and self.legs:
            self._advance(now)
        self._leave_open(is_live=now is not None)

    def total(self, name: str) -> float:
        return sum(attempt.usage.get(name, 0) for trail in self.trails.values() for attempt in trail.attempts)

    def _advance(self, time: float) -> None:
        # The system's clock may be set back.
        self.length = max(self.length, time - self._origin)

    def _begin_leg(self, time: float) -> None:
        self._leave_open(is_live=False)
        self.legs.append(Leg(self.length, max(time - self._origin - self.length, 0) if self.legs else 0))
        self._origin = time - self.length

    def _leave_open(self, *, is_live: bool) -> None:
        for attempt in self._open.values():
            self._extend(attempt)
            attempt.state = attempt.state if is_live else "interrupted"
        self._open.clear()

    def _extend(self, attempt: Attempt) -> None:
        attempt.end = self.length
        if attempt.waits and attempt.waits[-1].end is None:
            attempt.waits[-1].end = self.length

    def _note(self, event: Event, key: tuple[int, str]) -> None:
        trail = self.trails[key]
        trail.job, trail.rule = event.job or trail.job, event.rule or trail.rule
        trail.executor = event.executor or trail.executor
        if event.action in ("rerun", "skip"):
            trail.decision = event.action
        if event.state is None:
            return
        if key not in self._open:
            self._open[key] = Attempt(len(self.legs) - 1, self.length, self.length)
            trail.attempts.append(self._open[key])
        attempt = self._open[key]
        self._extend(attempt)
        attempt.state, attempt.failure = event.state, event.failure
        if event.state == "paused":
            attempt.waits.append(Wait(self.length, None, event.waits_for))
        elif event.state not in UNFINISHED:
            del self._open[key]
        attempt.usage = self._meter.read(event) or attempt.usage
