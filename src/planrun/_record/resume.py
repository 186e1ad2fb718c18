"""Never twice, across processes: what of a run stands, what may run again, and what a person has to decide."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from planrun._plan.errors import Doubt
from planrun._plan.nodes import Call, Fallback, ForEach, Node, Race, steps_in
from planrun._plan.results import CANCELED, NOT_REACHED, Effect, Result, is_failure
from planrun._record.decisions import DONE
from planrun._record.past import Past
from planrun._record.rows import Row
from planrun._record.safety import is_own_failure
from planrun._record.view import RunView

_WHY: dict[Effect, str] = {
    "unknown": "It was sent, and nobody knows what became of it.",
    "stopped": "It was stopped part of the way through.",
    "finished": "It ran to its end, and may have done its work although it did not succeed.",
}


def effect_of(row: Row) -> Effect:
    """What has become of a step's work so far."""
    if row.is_in_flight:
        is_only_waiting = row.question is not None and row.question.waits_for != "input"
        return "none" if is_only_waiting else "unknown"
    return row.last_end.effect if row.last_end else "none"


class Survey:
    def __init__(self, view: RunView) -> None:
        self._view = view
        self.pasts: dict[tuple[int, str], Past] = {}
        self.doubts: list[Doubt] = []
        self.jobs: list[Row] = []
        """Those to be picked up, if their providers still know them."""
        self.losers: list[Row] = []
        """The branches of a race that was won before they had stopped."""
        self._visit(view.root)

    def steps_left(self) -> list[Call]:
        """Those that may yet be sent."""

        def left(node: Node) -> Iterator[Call]:
            past = self.pasts.get((node.index, node.op_id))
            if past and past.settled:
                return
            if isinstance(node, Call | ForEach):
                yield from steps_in(node)
            else:
                for child in (*node.children, *node.cleanup):
                    yield from left(child)

        return list(left(self._view.root.node))

    def lose_job(self, row: Row, effect: Effect) -> None:
        """It cannot be picked up, since it has been stopped, or its provider knows nothing of it."""
        key = row.node.index, row.op_id
        self.pasts[key] = self.pasts[key]._replace(job=None, effect="unknown" if effect == "unknown" else "none")
        if not row.is_repeatable:
            unknown = f"Its provider does not say what became of the job {row.job!r}."
            self._doubt(row, effect, unknown if effect == "unknown" else _WHY[effect])

    def _settle(self, top: Row, result: Result | None = None) -> None:
        for row in top.subtree():
            settled = (result if row is top else None) or row.result or NOT_REACHED
            self.pasts[row.node.index, row.op_id] = Past(settled, items=row.items, winner=row.winner)

    def _doubt(self, row: Row, effect: Effect, reason: str) -> None:
        cap = row.node.title if isinstance(row.node, Call) else None
        done = row
        while done.parent and isinstance(done.parent.node, Fallback) and done in _body(done.parent):
            done = done.parent
        if done is not row:
            reason += f" If it did its work, skip the fallback {done.op_id} instead, or that tries its next choice."
        self.doubts.append(Doubt(row.op_id, cap, row.args, effect, reason))

    def _visit(self, row: Row, fresh_from: float = 0) -> None:
        """A `finally` is about how the work ended. What it decided before `fresh_from`, it decides again."""
        node = row.node
        if row.seq < fresh_from and not (row.is_waived or _has_sent(row)):
            for child in row.children.values():
                self._visit(child, fresh_from)
        elif row.state in DONE:
            self._settle(row)
        elif isinstance(node, Call):
            self._visit_step(row, node)
        elif any(map(_has_sent, _cleanup(row))) and not _has_done_its_work(row):
            effect = row.last_end.effect if row.last_end else "unknown"
            self._doubt(row, effect, "It did not finish, and its finally has run, which may have undone its work.")
        else:
            if row.is_entered:
                self.pasts[node.index, row.op_id] = Past(items=row.items)
            decided = self._losers(row) if isinstance(node, Race) else _left_behind(row)
            cleanup = _cleanup(row)
            for child in sorted(row.children.values(), key=lambda child: (child.turn, child.node.index)):
                if child in decided:
                    self._settle(child, decided[child])
                elif child not in cleanup:
                    self._visit(child, fresh_from)
            for child in cleanup:
                self._visit(child, max(fresh_from, _work_ended_at(row)))

    def _visit_step(self, row: Row, call: Call) -> None:
        if not row.is_entered:
            return
        effect = effect_of(row)
        args = row.args if row.args_seq > self._view.redone_at else None
        past = Past(effect="unknown" if effect == "unknown" else "none", args=args)
        if row.job:
            past = past._replace(args=row.args, job=row.job)
            self.jobs.append(row)
        elif not (effect == "none" or row.is_repeatable or _failed_by_itself(row, call)):
            self._doubt(row, effect, _WHY[effect])
        self.pasts[call.index, row.op_id] = past

    def _losers(self, race: Row) -> dict[Row, Result]:
        runners = list(_body(race))
        winner = min((row for row in runners if row.state == "succeeded"), key=lambda row: row.seq, default=None)
        losers = [row for row in runners if winner and row is not winner]
        self.losers += losers
        return {row: _lost(row) for row in losers}


def _lost(row: Row) -> Result:
    if row.result and not row.result.ok:
        return row.result
    return replace(CANCELED, effect=row.result.effect if row.result else effect_of(row))


def _failed_by_itself(row: Row, call: Call) -> bool:
    return not row.is_in_flight and row.last_end is not None and is_own_failure(call, row.last_end)


def _body(row: Row) -> Iterable[Row]:
    assert not isinstance(row.node, Call)
    return islice(row.all_children(), row.child_count - len(row.node.cleanup))


def _cleanup(row: Row) -> list[Row]:
    assert not isinstance(row.node, Call)
    return [row.child(node, row.turn) for node in row.node.cleanup]


def _has_sent(top: Row) -> bool:
    return any(effect_of(row) != "none" for row in top.subtree() if isinstance(row.node, Call))


def _work_ended_at(row: Row) -> float:
    return max((child.seq for child in _body(row)), default=0) if _has_done_its_work(row) else math.inf


def _has_done_its_work(row: Row) -> bool:
    """Then all that is left of it is the rest of its `finally`."""
    if isinstance(row.node, Fallback | Race) and any(child.state == "succeeded" for child in _body(row)):
        return True
    return all(child.state in DONE for child in _body(row))


def _left_behind(row: Row) -> dict[Row, Result]:
    """A fallback goes on from the choice that it was at. One that had run out of choices starts over."""
    if not isinstance(row.node, Fallback):
        return {}
    # One that a person skipped once it had begun still marks the place.
    choices = [child for child in _body(row) if child.state != "skipped" or child.is_entered]
    current = max(choices, key=Row.last_seq, default=None)
    ends = [child.result for child in choices if child.state != "skipped"]
    ran_out = all(end and end.failure and end.effect != "unknown" for end in ends)
    is_told_to_go_on = current is not None and current.is_waived and current.seq > row.seq
    if current is None or (ran_out and row.state == "failed" and not is_told_to_go_on):
        return {}
    earlier = choices[: choices.index(current)]
    return {child: child.result for child in earlier if child.result and is_failure(child.result)}
