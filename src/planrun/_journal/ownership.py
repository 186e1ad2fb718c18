"""A live run has one owner, which holds a lock on a file. The system drops the lock when the owner dies."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from planrun._journal.database import locks_directory, open_lock_file


def _lock_path(journal: Path, run: int, started: float) -> Path:
    # The number alone will not do: after a rollback another process gets it, while this one may still hold its lock.
    return locks_directory(journal) / f"{run}-{started}"


class Ownership:
    def __init__(self, journal: Path, run: int, started: float, socket: Path) -> None:
        self._path = _lock_path(journal, run, started)
        self._file = open_lock_file(self._path)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            os.write(self._file.fileno(), os.fsencode(socket.name))
        except OSError:
            self.release()
            raise

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._file.close()


def owner_of(journal: Path, run: int, started: float) -> Path | None:
    """The socket on which the run's owner listens, if it has an owner."""
    path = _lock_path(journal, run, started)
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return path.with_name(file.read())
    return None
