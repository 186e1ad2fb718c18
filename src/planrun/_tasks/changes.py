"""Finds the files that an agent changed, by looking before and after. What git ignores is left out."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from planrun._tasks.git import Git, GitFailed

Survey: TypeAlias = dict[str, tuple[int, ...]]

_CACHES = {".git", ".venv", "__pycache__", "node_modules"}


async def survey(git: Git) -> Survey:
    names: Iterable[str] = ()
    with suppress(GitFailed):
        listed = await git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = [name.rstrip("/") for name in listed.split("\0") if name]
    # There is no repository, or it ignores this whole directory.
    return await asyncio.to_thread(_stamps, git.directory, names or _walk(git.directory))


def differences(before: Survey, after: Survey) -> set[str]:
    return {name for name, _ in before.items() ^ after.items()}


def _walk(directory: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(directory):
        folders[:] = [name for name in folders if name not in _CACHES]
        yield from (str(Path(folder, name).relative_to(directory)) for name in files)


def _stamps(directory: Path, names: Iterable[str]) -> Survey:
    stamps: Survey = {}
    for name in names:
        with suppress(OSError):
            status = (directory / name).lstat()
            stamps[name] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_mode)
    return stamps
