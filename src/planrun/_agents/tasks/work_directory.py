"""Where a task is worked on: its directory, or a worktree that stands in for it."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

from msgspec.structs import replace

from planrun._agents.tasks.git import Git, GitFailed, differences, file_stamps
from planrun._agents.tasks.worktree import Clash, Worktree
from planrun._plan.results import Failure, Result, failed
from planrun._plan.stop import Stop
from planrun._plan.wording import encodable, listing


class WorkDirectory:
    """Its methods raise GitFailed."""

    def __init__(self, git: Git, is_isolated: bool, worktrees: Path | None) -> None:
        self.is_isolated = is_isolated
        self._home = git
        self._worktrees = worktrees
        self._worktree: Worktree | None = None
        self._changed: set[str] = set()
        self._is_kept = False
        self.aside: Path | None = None
        """The patch or the worktree that holds the latest work that was not applied."""
        self.directory = self.root = git.directory
        """Where the agent starts, and the top of the worktree if there is one."""

    @property
    def changed_files(self) -> list[str]:
        return sorted(encodable(os.path.relpath(self.root / name, self.directory)) for name in self._changed)

    async def start_over(self, stop: Stop) -> None:
        """An isolated task gets a fresh worktree. Any other has only the one directory."""
        if not self.is_isolated or (self._worktree and not self._changed):
            return
        await self.leave()
        worktree = self._worktree = await Worktree.beside(self._home, self._worktrees or Path(gettempdir()))
        self._changed = set()
        await worktree.make(stop)
        self.root = worktree.path
        self.directory = worktree.path / self._home.directory.relative_to(worktree.top)
        self.directory.mkdir(parents=True, exist_ok=True)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[set[str]]:
        """The set is filled, when the block ends, with the files that changed in it."""
        git = self._home.at(self.root)
        changed: set[str] = set()
        before = await file_stamps(git)
        yield changed
        changed |= differences(before, await file_stamps(git))
        self._changed |= changed

    @asynccontextmanager
    async def delivering(self, result: Result, stop: Stop) -> AsyncIterator[Result]:
        """Apply an isolated task's success. The lock lasts to the block's end, so a race's loser hears of it first."""
        if not (worktree := self._worktree):
            yield result
            return
        if not result.ok:
            yield await self.set_aside(result)
            return
        async with worktree.locked(stop):
            try:
                if self._changed:
                    await worktree.apply(self._changed, stop)
            except Clash as clash:
                where = listing(map(encodable, clash.paths)) or "its files"
                message = f"The work is done, but {where} changed meanwhile in {worktree.top}. Nothing was applied."
                result = self._keep(worktree, failed("CONFLICT", message, "Merge the two by hand.", "finished"))
            else:
                await worktree.remove()
                self._supersede(None)
                self._worktree = None
            yield result

    async def set_aside(self, result: Result) -> Result:
        """Work that is not applied is not lost either."""
        if not ((worktree := self._worktree) and self._changed):
            return result
        if result.state == "timeout" or result.effect == "unknown":
            return self._keep(worktree, result)
        file = worktree.path.with_name(f"{worktree.path.name}.patch")
        try:
            if not (patch := await worktree.patch(self._changed)):
                return result
            file.touch(mode=0o600)
            file.write_bytes(os.fsencode(patch))
        except (GitFailed, OSError):
            return self._keep(worktree, result)
        self._supersede(file)
        return _hinted(result, f"Nothing was applied. Its changes are in {file}")

    def _supersede(self, aside: Path | None) -> None:
        if self.aside and self.aside != aside and self.aside.suffix == ".patch":
            with suppress(OSError):
                self.aside.unlink()
        self.aside = aside

    def _keep(self, worktree: Worktree, result: Result) -> Result:
        self._is_kept = True
        self._supersede(worktree.path)
        remove = f"git worktree remove --force {shlex.quote(str(worktree.path))}"
        return _hinted(result, f"Its files are kept in {worktree.path}\nWhen you are done with them:\n{remove}")

    async def leave(self) -> None:
        worktree, self._worktree = self._worktree, None
        if worktree and not self._is_kept:
            await worktree.discard()
        self._is_kept = False


def _hinted(result: Result, more: str) -> Result:
    if not (failure := result.failure):
        return result
    return replace(result, failure=Failure(failure.kind, failure.message, encodable(f"{failure.hint} {more}")))
