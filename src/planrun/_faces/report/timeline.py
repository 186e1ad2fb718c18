"""What each node did and when, over every attempt and every resume. A `RunView` keeps only how things stand."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from planrun._plan.addresses import Address
from planrun._plan.results import Failure
from planrun._record.events import (
    Asked,
    Decided,
    Entry,
    Move,
    NodeEnded,
    NodeEvent,
    Progressed,
    RunStarted,
    StepStarted,
    state_after,
)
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
    """`rerun`, `skip` or `keep`, if a person chose one on resuming."""


@dataclass(slots=True)
class Leg:
    """From a start or a resume, to an end or a crash."""

    start: float
    idle: float
    """How long the run had stood still before it."""


class Timeline:
    """Times are seconds on the run's own clock, which stands still between an end and a resume."""

    def __init__(self, entries: Iterable[Entry], now: float | None) -> None:
        """`now` is given for a run that is still going."""
        self.trails: dict[Address, Trail] = defaultdict(Trail)
        self.legs: list[Leg] = []
        self.length = 0.0
        self._open: dict[Address, Attempt] = {}
        self._origin = 0.0
        self._meter = Meter()
        for entry in entries:
            if isinstance(entry.event, RunStarted):
                self._begin_leg(entry.time)
            self._advance(entry.time)
            if isinstance(entry.event, NodeEvent):
                self._note(entry.event)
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

    def _note(self, event: NodeEvent) -> None:
        trail = self.trails[event.address]
        if isinstance(event, StepStarted | Progressed):
            trail.job = event.job or trail.job
        if isinstance(event, StepStarted | Asked):
            trail.executor = event.executor or trail.executor
        if isinstance(event, StepStarted | Asked | NodeEnded):
            trail.rule = event.rule or trail.rule
        if isinstance(event, Decided | NodeEnded):
            trail.decision = event.choice or trail.decision
        if isinstance(event, Move):
            self._note_move(event, trail)

    def _note_move(self, move: Move, trail: Trail) -> None:
        if move.address not in self._open:
            self._open[move.address] = Attempt(len(self.legs) - 1, self.length, self.length)
            trail.attempts.append(self._open[move.address])
        attempt = self._open[move.address]
        self._extend(attempt)
        attempt.state = state_after(move)
        if attempt.state == "paused":
            attempt.waits.append(Wait(self.length, None, move.wanted if isinstance(move, Asked) else None))
        elif isinstance(move, NodeEnded):
            attempt.failure, attempt.usage = move.result.failure, self._meter.read(move)
            del self._open[move.address]
