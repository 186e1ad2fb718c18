"""A task's own git worktree. It has no branch, and the user's index, stash and HEAD are never touched."""

import asyncio
import fcntl
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from planrun._agents.tasks.git import Git, GitFailed, listed_by
from planrun._plan.results import failed
from planrun._plan.stop import Stop
from planrun._plan.wording import encodable

_LOCK_POLL_SECONDS = 0.02
_SUBMODULE = "160000 "


class Clash(Exception):
    """The task's changes and the user's cannot both be had. Nothing was applied."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = sorted(paths)


class Worktree:
    """Its methods raise GitFailed."""

    def __init__(self, home: Git, common: Path, path: Path) -> None:
        self._home = home
        self._common = common
        self.path = path
        self._base = ""

    @classmethod
    async def beside(cls, git: Git, parent: Path) -> "Worktree":
        """For the repository that `git` is in. Nothing is made yet."""
        top = Path(await git("rev-parse", "--show-toplevel"))
        if top != git.directory and await listed_by(git) is None:
            message = encodable(f"git ignores {git.directory}, so a worktree would hold none of it.")
            raise GitFailed(failed("BAD_ARGUMENTS", message, "Make it a repository, or do without isolate.", "none"))
        common = git.directory / await git("rev-parse", "--git-common-dir")
        return cls(git.at(top), common, parent / f"planrun-{secrets.token_hex(6)}")

    @property
    def top(self) -> Path:
        return self._home.directory

    @asynccontextmanager
    async def locked(self, stop: Stop) -> AsyncIterator[None]:
        """One task at a time changes a repository, across processes. Locking its directory leaves no file behind."""
        directory = os.open(self._common, os.O_RDONLY)
        try:
            while not _try_lock(directory) and not stop.cause:
                await stop.sleep(_LOCK_POLL_SECONDS)
            if stop.cause:
                raise GitFailed(stop.result("none"))
            yield
        finally:
            os.close(directory)

    async def make(self, stop: Stop) -> None:
        """It starts from the directory as it is, uncommitted work included."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with self.locked(stop), self._snapshot(stop) as (_, tree):
            parents = []
            with suppress(GitFailed):  # A new repository has no commit yet.
                parents = ["-p", await self._home("rev-parse", "--verify", "HEAD")]
            self._base = await self._home("commit-tree", "--no-gpg-sign", tree, *parents, "-m", "Uncommitted work")
            await self._home("worktree", "add", "--detach", str(self.path), self._base, stop=stop)

    async def patch(self, paths: Collection[str]) -> str:
        """What has become of these files, whether or not the agent committed them."""
        tree = await self._tree_with(paths)
        patch = await self._home("diff-tree", "-r", "--patch", "--binary", "--full-index", self._base, tree)
        return patch and patch + "\n"

    async def apply(self, paths: set[str], stop: Stop) -> None:
        """Merge these files with the directory as it is now: all, or none. Call it under the lock. Raises Clash."""
        done = await self._tree_with(paths)
        async with self._snapshot(stop) as (git, before):
            # A change that the user has made too is no clash.
            paths = paths & await self._differing(before, done)
            if not (patch := await self.patch(paths)):
                return
            # git would write over a file that it ignores.
            added = paths & await self._differing(before, done, "--diff-filter=A")
            if ignored := [path for path in added if (self.top / path).is_file() or (self.top / path).is_symlink()]:
                raise Clash(ignored)
            try:
                await git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)
                merged = await git("write-tree")
                await git("read-tree", "--reset", before)
                await git("update-index", "-q", "--refresh")
                if not stop.cause:
                    # It looks at every file before it writes any, so an edit made this instant is a clash too.
                    await git("read-tree", "-m", "-u", before, merged)
                    return
            except GitFailed:
                unmerged = await git.names("diff-files", "--name-only", "--diff-filter=U")
                raise Clash(unmerged or paths & await self._differing(self._base, before)) from None
        raise GitFailed(stop.result("none"))

    async def _tree_with(self, paths: Collection[str]) -> str:
        with TemporaryDirectory(prefix="planrun-") as scratch:
            git = self._home.at(self.path, Path(scratch, "index"))
            await git("read-tree", self._base)
            names = "".join(f"{path}\0" for path in sorted(paths))
            await git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
            for entry in await git.names("ls-files", "--stage"):
                if entry.startswith(_SUBMODULE) and (path := entry.partition("\t")[2]) in paths:
                    message = encodable(f"The task changed {path}, a repository of its own. Nothing was applied.")
                    raise GitFailed(failed("CONFLICT", message, "Give the task that repository as its dir.", "none"))
            return await git("write-tree")

    async def _differing(self, tree: str, other: str, *options: str) -> set[str]:
        return await self._home.names("diff-tree", "-r", "--name-only", *options, tree, other)

    async def discard(self) -> None:
        if not self._base:
            return await self.remove()
        async with self.locked(Stop()):
            return await self.remove()

    async def remove(self) -> None:
        """Call it under the lock, once git knows of it."""
        if self._base:
            with suppress(GitFailed):
                await self._home("worktree", "remove", "--force", "--force", str(self.path))
        await asyncio.to_thread(shutil.rmtree, self.path, ignore_errors=True)

    @asynccontextmanager
    async def _snapshot(self, stop: Stop) -> AsyncIterator[tuple[Git, str]]:
        """A scratch index that holds the user's directory, and the id of its tree."""
        with TemporaryDirectory(prefix="planrun-") as scratch:
            index = Path(scratch, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(self.top / await self._home("rev-parse", "--git-path", "index"), index)
            git = self._home.at(self.top, index)
            await git("add", "--all", stop=stop)
            yield git, await git("write-tree")


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
