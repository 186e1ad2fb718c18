"""What a person can ask of a running plan: to stop or to pause, now or at a certain node."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from planrun._plan.addresses import Address
from planrun._plan.nodes import Node
from planrun._plan.questions import ANSWERS, Answer
from planrun._plan.settings import Timing
from planrun._plan.stop import Interrupt, Stop
from planrun._plan.wording import listing
from planrun._record import events
from planrun._record.events import Asked, CancelRequested, Moment, RunEvent


class Controls:
    """A node's id stands for each of its instances in a loop."""

    def __init__(self, emit: Callable[[RunEvent], None]) -> None:
        self._emit = emit
        self.stop = Stop(hurry=Stop())
        self.closed = False
        """Once the run's end is settled, requests change nothing."""
        self._stop_points: dict[str, Moment] = {}
        self._pause_points: set[str] = set()
        self._held: set[Address] = set()
        self.waiting: dict[str, tuple[Asked, asyncio.Future[Answer]]] = {}
        """By `op_id`, the steps that have asked a person something."""
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._going = asyncio.Event()
        self._going.set()
        self.is_idle = True
        """Whether nodes have nothing to look at here, as is usual. It stays false once anything has been asked."""

    def close(self) -> None:
        self.closed = True

    def cancel(self, reason: str, *, hurry: bool = False) -> None:
        self._cancel(CancelRequested(reason))
        if hurry and not self.closed:
            self.stop.hurry.request()

    def _cancel(self, event: CancelRequested) -> None:
        if self.stop.cause is None and not self.closed:
            self.stop.request()
            self._emit(event)
            # Clean-up must not wait for a person.
            self._going.set()

    def stop_at(self, op_id: str, when: Moment) -> None:
        if not self.closed:
            self._stop_points[op_id], self.is_idle = when, False
            self._emit(events.StopPointSet(op_id, when))

    def pause(self, at: str | None = None) -> None:
        if self.closed or self.stop.cause:
            return
        self.is_idle = False
        if at is not None:
            self._pause_points.add(at)
            self._emit(events.PausePointSet(at))
        elif self._going.is_set():
            self._going.clear()
            self._emit(events.RunPaused())

    def proceed(self) -> None:
        """End the pause. If there is none yet, forget those that are planned."""
        if self._going.is_set():
            self._pause_points.clear()
        self._going.set()
        if not self.closed:
            self._emit(events.RunContinued())

    async def ask(self, question: Asked, stop: Stop, timing: Timing) -> Answer | None:
        """Emit a step's `paused` event, and wait for the answer. None if the stop comes first.

        Questions with one `op_id` take turns: a server may have several, and over gRPC a node may have two parents.
        """
        asking = self._asking[str(question.address)]
        if not await stop.acquire(asking):
            return None
        try:
            return await self._ask(question, stop, timing)
        finally:
            asking.release()

    async def _ask(self, question: Asked, stop: Stop, timing: Timing) -> Answer | None:
        op_id = str(question.address)
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._emit(question)
        self.waiting[op_id] = question, answer
        try:
            # The clean-up of a cancelled run may ask too, but does not wait long.
            with Interrupt(self.stop, timing.job_stop), Interrupt(stop), suppress(TimeoutError):
                return await asyncio.wait_for(answer, None if question.wanted == "deliverable" else timing.answer)
            return None if stop.cause else Answer("deny", "Nobody answered in time.")
        finally:
            self.waiting.pop(op_id, None)

    def is_asking(self, question: Asked) -> bool:
        return any(asked is question and not answer.done() for asked, answer in self.waiting.values())

    def answer(self, op_id: str, answer: Answer) -> None:
        """Raises ValueError unless that very step is waiting for such an answer."""
        if op_id not in self.waiting or self.waiting[op_id][1].done():
            others = f" These are: {listing(self.waiting.keys() - {op_id})}." if self.waiting.keys() - {op_id} else ""
            raise ValueError(f"The step {op_id!r} is not waiting for an answer.{others}")
        question, future = self.waiting[op_id]
        wanted = question.wanted
        if answer.action not in ANSWERS[wanted]:
            raise ValueError(f"The step {op_id!r} waits for its {wanted}. Use {' or '.join(ANSWERS[wanted])}.")
        self._emit(events.Answered(op_id, answer.action))
        future.set_result(answer)

    def passing(self, node: Node, address: Address, moment: Moment) -> bool:
        """Cancel the run if it has a stop point here, and say whether it has."""
        if not self._stops(address, moment):
            return False
        self._cancel(CancelRequested(f"the stop point {moment} of {address} was reached", (node, address, moment)))
        return True

    def _stops(self, address: Address, moment: Moment) -> bool:
        return moment in (self._stop_points.get(str(address)), self._stop_points.get(address.id))

    def _pause_points_at(self, address: Address) -> set[str]:
        # A point that is set while one turn of a loop is held there is meant for the next turn.
        return set() if address in self._held else self._pause_points & {str(address), address.id}

    def detains(self, address: Address, attempt: int) -> bool:
        """Whether `hold` has anything to do for a node that is about to start."""
        has_point = self._stops(address, "on_enter") or bool(self._pause_points_at(address))
        return not self._going.is_set() or (attempt == 1 and has_point)

    async def hold(self, node: Node, address: Address, stop: Stop, attempt: int = 1) -> bool:
        """Wait here while the run is paused, and say whether a stop point bars the node. A pause point is used once."""
        entering = attempt == 1
        if entering and self.passing(node, address, "on_enter"):
            return True
        if entering and (reached := self._pause_points_at(address)):
            self._pause_points -= reached
            self.pause()
        if not (self._going.is_set() or stop.cause):
            self._held.add(address)
            self._emit(events.NodePaused(node, address, attempt))
            with Interrupt(stop):
                while not self._going.is_set():
                    await self._going.wait()
        # A stop point may have been set during the pause.
        return entering and self.passing(node, address, "on_enter")

    async def acquire(self, lock: asyncio.Lock, node: Node, address: Address, stop: Stop) -> bool:
        """Take a lock that other runs may want, unless the node is stopped first. While it is paused, they have it."""
        while await stop.acquire(lock):
            if self.is_idle or not self.detains(address, 1):
                return True
            lock.release()
            if await self.hold(node, address, stop):
                break
        return False
