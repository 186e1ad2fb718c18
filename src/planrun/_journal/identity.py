"""Notices a journal that is deleted or replaced while it is open."""

import os
import time
from pathlib import Path

import apsw

from planrun._journal.database import damaged, files_of
from planrun._journal.waiting import patiently
from planrun._plan.errors import JournalError

_STAMP_BYTES = 32
_SECOND = 10**9
_TICK = _SECOND // 50


class Identity:
    """Tells whether the files at the journal's path are still those that a connection writes to.

    SQLite goes on committing to a file that has been deleted. One that is overwritten in place keeps its inode, so the
    file also has a stamp: a random name, and a count that only grows.
    """

    def __init__(self, database: apsw.Connection, path: Path) -> None:
        self._database, self._path = database, path
        query = "SELECT stamp, rootpage * page_size FROM stamp, sqlite_master, pragma_page_size WHERE name = 'stamp'"
        found = patiently(path, lambda: database.execute(query).get)
        if not isinstance(found, tuple):
            raise damaged(path, "it has no stamp")
        self._name, self._stamp_at = found[0][:16].encode(), found[1] - _STAMP_BYTES
        self._files = [str(file) for file in files_of(path)[:3]]
        self._folder = str(files_of(path)[0].parent)
        self._folder_seen: tuple[int, int] | None = None
        self._inodes = self._inodes_now()
        # Through SQLite, which knows how to close a file without dropping its locks on it.
        flags = apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READONLY
        self._file = apsw.VFSFile("", self._files[0], [flags, 0])
        self._seen = b""
        self._is_lost = False
        self.require_same()

    def advance(self) -> None:
        """In a transaction. Copies of the journal from before it are then told apart."""
        self._database.execute("UPDATE stamp SET stamp = printf('%.16s%016d', stamp, substr(stamp, 17) + 1)")

    def require_same(self) -> None:
        """After a commit, it says that whoever opens the journal will find that commit."""
        if self._is_lost or not self._has_its_files() or not self._has_its_stamp():
            self._is_lost = True
            # What is in the log must not be written over another journal.
            self._database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            raise JournalError(
                f"The journal {self._path} cannot be written: it was deleted or replaced while this process had it "
                "open. Start planrun again."
            )

    def close(self) -> None:
        self._file.xClose()

    def _has_its_files(self) -> bool:
        """On Linux, a look at the log makes its next sync slower. So it looks only if the folder has changed."""
        now = time.time_ns()
        try:
            folder = os.stat(self._folder)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return False
        changed = folder.st_ctime_ns
        if (folder.st_ino, changed) == self._folder_seen:
            return True
        # A second change within one tick of the file system's clock would leave the same time.
        is_settled = now - changed > (_TICK if changed % _SECOND else 2 * _SECOND)
        self._folder_seen = (folder.st_ino, changed) if is_settled else None
        return self._inodes_now() == self._inodes

    def _inodes_now(self) -> list[int] | None:
        try:
            return [os.stat(file).st_ino for file in self._files]  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _has_its_stamp(self) -> bool:
        """A table's only row is at the very end of its page."""
        stamp = self._file.xRead(_STAMP_BYTES, self._stamp_at)
        if stamp.startswith(self._name) and stamp >= self._seen:
            self._seen = stamp
            return True
        return not self._seen  # It may be only in the log as yet.
