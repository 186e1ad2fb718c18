"""Puts a run's questions to the person at the terminal, one at a time. They can still be answered from elsewhere."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from planrun._faces.cli.display.choice import Display
from planrun._faces.cli.display.questions import how_to_answer, question_text
from planrun._faces.cli.display.text import complain
from planrun._plan.addresses import Address
from planrun._plan.questions import Answer
from planrun._record.events import Asked, Move, RunEvent
from planrun._service.runs import RunControls

_PROMPTS = {"approval": "Approve? [y/n] ", "input": "Answer with JSON, y for the defaults, or n: "}
_WORDS = {"y": "approve", "yes": "approve", "n": "deny", "no": "deny"}
_CHANGE_OVER_SECONDS = 1


def _is_at_terminal() -> bool:
    # A job in the background that reads its terminal is suspended, and its cancels with it.
    with suppress(OSError):
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    return False


class Prompter:
    def __init__(self, run_id: str, controls: RunControls, display: Display) -> None:
        self._run_id = run_id
        self._controls = controls
        self._display = display
        self._open: dict[Address, Asked] = {}
        self._asked: Asked | None = None
        self._has_input = True
        self._is_listening = False

    def note(self, event: RunEvent) -> None:
        if isinstance(event, Move):
            self._open.pop(event.address, None)
            if isinstance(event, Asked) and event.wanted in _PROMPTS:
                self._open[event.address] = event

    async def catch_up(self) -> None:
        """Call it between the display's updates."""
        first = next(iter(self._open.values()), None) if self._has_input else None
        first = first if first and _is_at_terminal() else None
        if first is self._asked:
            return
        if self._is_listening:
            self._stop_listening()
            await asyncio.to_thread(complain, "\nThis question is no longer open here.")
            if first:
                # An answer that is being typed at this moment must not land on the next question.
                await asyncio.sleep(_CHANGE_OVER_SECONDS)
        self._asked = first
        await asyncio.to_thread(self._display.stand_back, first is not None)
        if first:
            await asyncio.to_thread(complain, f"\n{question_text(first)}")
            self._prompt(first)

    def _stop_listening(self) -> None:
        self._is_listening = False
        asyncio.get_running_loop().remove_reader(0)

    def _prompt(self, question: Asked) -> None:
        # What was typed before the question was shown is no answer to it.
        with suppress(OSError, termios.error):
            termios.tcflush(0, termios.TCIFLUSH)
            print(_PROMPTS[question.wanted], end="", file=sys.stderr, flush=True)
        self._is_listening = True
        asyncio.get_running_loop().add_reader(0, self._on_line, question)

    def _on_line(self, question: Asked) -> None:
        read = b""
        with suppress(OSError):
            read = os.read(0, 65536) if _is_at_terminal() else b""
        line = read.decode(errors="replace").strip()
        action = _WORDS.get(line.lower(), "submit" if line and question.wanted == "input" else None)
        if read and action is None:
            return self._prompt(question)
        self._stop_listening()
        self._has_input = bool(read)
        if action is None:
            return complain(f"\nAnswer from another terminal:\n{how_to_answer(self._run_id, question)}")
        try:
            # It may have been answered from elsewhere, and the step may by now be asking something else.
            if self._controls.is_asking(question):
                self._controls.answer(str(question.address), Answer(action, line if action == "submit" else ""))
        except ValueError as error:
            complain(str(error))
            self._prompt(question)
        return None
