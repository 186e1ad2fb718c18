"""What answers a call that is not sent: its mock, or else the matching step of a past run."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planrun._plan.nodes import Call, Json
from planrun._plan.results import Result, accepted
from planrun._record.dry_run import AnsweredBy
from planrun._record.matching import key_of
from planrun._record.rows import Row
from planrun._record.safety import WorkState, work_of
from planrun._record.view import RunView


class Canned(NamedTuple):
    result: Result
    source: AnsweredBy
    is_last: bool
    """Whether the same call will get no other answer."""


class Answers:
    def __init__(self, mocks: Mapping[str, Sequence[Result]], past: RunView | None) -> None:
        """`mocks` are by each tool's full cap."""
        self._mocks = {cap: deque(answers) for cap, answers in mocks.items()}
        self._past: dict[bytes, deque[Result | None]] = {}
        for row in past.rows() if past else ():
            if row.is_step and row.args is not None:
                self._past.setdefault(key_of(row.node.title, row.args), deque()).append(_answer_of(row))

    def is_mocked(self, call: Call) -> bool:
        return call.title in self._mocks

    def from_mock(self, call: Call) -> Canned:
        answers = self._mocks[call.title]
        is_last = len(answers) == 1
        return Canned(answers[0] if is_last else answers.popleft(), "mock", is_last)

    def from_past(self, call: Call, args: Json) -> Canned | None:
        """Each step of that run answers one step of this."""
        answers = self._past.get(key_of(call.title, args)) if self._past else None
        result = answers.popleft() if answers else None
        return None if result is None else Canned(result, "run", not answers)


def _answer_of(row: Row) -> Result | None:
    """What the tool itself said. A step that was stopped, refused, or ended by a person has no such answer."""
    result = row.result
    if result is None or result._is_lost:
        return None
    if result._is_rejected:
        return accepted(result)
    return result if result.ok or work_of(result, row.is_task) is WorkState.FAILED else None
