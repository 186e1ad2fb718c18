"""A live run has one owner, which holds a lock on a file. The system drops the lock when the owner dies."""

import fcntl
from contextlib import suppress
from pathlib import Path

from planrun._journal.database import locks_directory, open_lock_file


def _lock_path(journal: Path, run: int, started: float) -> Path:
    # The number alone will not do: after a rollback another process gets it, while this one may still hold its lock.
    return locks_directory(journal) / f"{run}-{started}"


class Ownership:
    def __init__(self, journal: Path, run: int, started: float) -> None:
        self._path = _lock_path(journal, run, started)
        self._file = open_lock_file(self._path)
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._file.close()


def is_owned(journal: Path, run: int, started: float) -> bool:
    try:
        with _lock_path(journal, run, started).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False
