"""Finds what is still alive of a child's session.

Its process group is not enough: `timeout` and a shell's job control start groups of their own. And a dead process
counts for `killpg` until it is reaped, which in a container may be never.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

_PROC = Path("/proc")
_PAUSE_SECONDS = 0.01


class Census:
    """Those who ask together share one look at the process table, so a wide cancel costs little more than a narrow."""

    def __init__(self) -> None:
        self._asked: dict[int, set[int]] = {}
        self._taking: asyncio.Task[None] | None = None

    async def groups_of(self, session: int) -> set[int]:
        """Its groups that have a live member, a moment from now."""
        groups = self._asked.setdefault(session, set())
        self._taking = self._taking or asyncio.create_task(self._take())
        await asyncio.shield(self._taking)
        return groups

    async def _take(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        asked, self._asked, self._taking = self._asked, {}, None
        try:
            _look_up(asked)
        except OSError:  # There is no /proc, or no file descriptor to read it with.
            for session, groups in asked.items():
                groups.update(filter(has_members, [session]))


def has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # It has one, which is another user's.
    return True


def _look_up(sessions: dict[int, set[int]]) -> None:
    (_PROC / "self/stat").stat()
    for entry in _PROC.iterdir():
        with suppress(ProcessLookupError, FileNotFoundError, PermissionError):
            if entry.name.isdigit() and (session := os.getsid(int(entry.name))) in sessions:
                state, _, group, *_ = (entry / "stat").read_bytes().rpartition(b") ")[2].split()
                if state != b"Z":
                    sessions[session].add(int(group))
