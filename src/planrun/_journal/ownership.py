"""A live run has one owner, which holds a lock on a file. The system drops the lock when the owner dies."""

import fcntl
from contextlib import suppress
from pathlib import Path

from planrun._journal.database import locks_directory


class Ownership:
    def __init__(self, journal: Path, run: int) -> None:
        self._path = locks_directory(journal) / str(run)
        self._file = self._path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._file.close()


def is_owned(journal: Path, run: int) -> bool:
    try:
        with (locks_directory(journal) / str(run)).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False
