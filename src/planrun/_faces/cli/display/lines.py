"""Displays for pipes and logs: one line for each event."""

from collections.abc import Sequence

from planrun._faces.cli.display.ending import ending_of
from planrun._faces.cli.display.json_events import say_events
from planrun._faces.cli.display.questions import how_to_answer, question_text
from planrun._faces.cli.display.text import arguments, duration, say, title
from planrun._plan.nodes import Call
from planrun._plan.wording import one_line
from planrun._record.flat import Event
from planrun._record.rows import Row
from planrun._record.view import RunView


class JsonLines:
    is_animated = False

    def update(self, events: Sequence[Event]) -> None:
        say_events(events)

    def stand_back(self, is_asked: bool) -> None:
        """It never redraws."""

    def finish(self, state: str) -> None:
        """The events have said it all."""


class PlainLines:
    is_animated = False

    def __init__(self, view: RunView) -> None:
        self._view = view

    def update(self, events: Sequence[Event]) -> None:
        lines = []
        for event in events:
            if line := self._describe(event, self._view.apply(event)):
                lines.append(f"{event.time - self._view.started:8.2f}s  {line}".rstrip())
        if lines:
            say("\n".join(lines))

    def stand_back(self, is_asked: bool) -> None:
        """It never redraws."""

    def finish(self, state: str) -> None:
        say("\n" + "\n".join(line for line, _ in ending_of(self._view, state)))

    def _describe(self, event: Event, row: Row | None) -> str:
        if event.event == "plan_started":
            return f"{'resumed' if event.action else 'started':9}  run {event.run}  {one_line(event.message or '')}"
        if event.event == "control":
            detail = event.message or " ".join(filter(None, (event.when, event.op_id)))
            return f"{event.action:9}  {one_line(detail)}"
        if row is None or (event.state == "running" and not isinstance(row.node, Call)):
            return ""
        if event.waits_for:
            return f"{'paused':9}  {question_text(event)}\n{how_to_answer(event)}"
        parts = [f"{event.state or 'progress':9}", one_line(row.op_id), title(row), *_details(event, row)]
        return "  ".join(filter(None, parts))


def _details(event: Event, row: Row) -> list[str]:
    if event.event == "progress":
        share = "" if event.fraction is None else f"{event.fraction:.0%}"
        return [share, one_line(event.message or ""), f"job {one_line(event.job)}" if event.job else ""]
    attempt = f"attempt {row.attempt}" if row.attempt > 1 else ""
    if row.ended is None or row.started is None:
        return [attempt, arguments(row)]
    settled = event.state in ("succeeded", "skipped")
    failure = event.failure if isinstance(row.node, Call) else None
    return [
        attempt,
        duration(row.ended - row.started),
        "" if settled else f"effect {event.effect}",
        f"{failure.kind}: {one_line(failure.message)}" if failure else "",
    ]
