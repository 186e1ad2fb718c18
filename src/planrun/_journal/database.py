"""Opens the journal's database, and brings it to the current format."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from planrun._plan.errors import JournalError

_APPLICATION_ID = 0x706C6E72  # "plnr"
_BUSY_SECONDS = 30
_FILE_NAME = "journal.db"
_IF_DAMAGED = "Move it away, or set PLANRUN_HOME to another directory."

# The format's version is the number of these that have been applied. Add to the end; never edit one that is released.
_MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        run_id TEXT NOT NULL UNIQUE,
        label TEXT,
        description TEXT NOT NULL,
        state TEXT NOT NULL,
        started REAL NOT NULL,
        ended REAL
    );
    CREATE INDEX unended_runs ON runs (id) WHERE ended IS NULL;
    CREATE TABLE plans (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        origin TEXT NOT NULL,
        inputs TEXT NOT NULL,
        nodes TEXT NOT NULL
    );
    CREATE TABLE events (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (run, seq)
    );
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY,
        namespace TEXT NOT NULL,
        status TEXT NOT NULL,
        assignee TEXT NOT NULL,
        is_load INTEGER NOT NULL,
        owner TEXT,
        run_id TEXT,
        op_id TEXT,
        body TEXT NOT NULL
    );
    CREATE INDEX loading_tasks ON tasks (assignee) WHERE is_load;
    CREATE INDEX tasks_by_status ON tasks (status, namespace);
    CREATE INDEX tasks_by_run ON tasks (run_id);
    CREATE TABLE standings (
        executor TEXT PRIMARY KEY,
        passed INTEGER NOT NULL,
        checked INTEGER NOT NULL,
        executions INTEGER NOT NULL,
        tokens_in INTEGER NOT NULL,
        tokens_out INTEGER NOT NULL,
        cost REAL NOT NULL
    );
    CREATE TABLE states (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    """,
)


def journal_path(given: str | os.PathLike[str] | None) -> Path:
    if given is not None:
        path = Path(given).absolute()
        return path / _FILE_NAME if path.is_dir() else path
    if home := os.environ.get("PLANRUN_HOME"):
        return Path(home).expanduser().absolute() / _FILE_NAME
    from platformdirs import user_state_path

    return user_state_path("planrun") / _FILE_NAME


def locks_directory(journal: Path) -> Path:
    real = journal.resolve()
    return real.with_name(f"{real.name}.locks")


def files_of(journal: Path) -> list[Path]:
    real = journal.resolve()
    return [real, *(real.with_name(real.name + ending) for ending in ("-wal", "-shm", ".locks"))]


@contextmanager
def explained(path: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        hint = f" {_IF_DAMAGED}" if is_damaged else ""
        cause = getattr(error, "strerror", error)
        raise JournalError(f"The journal {path} cannot be {doing}: {cause}.{hint}") from None


def damaged(path: Path, how: str) -> JournalError:
    return JournalError(f"The journal {path} is damaged: {how}. {_IF_DAMAGED}")


def _reader(path: Path) -> "closing[sqlite3.Connection]":
    """Unlike one that may write, it does not move the write-ahead log into the file as it closes."""
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=_BUSY_SECONDS))


def require_sound(path: Path) -> None:
    """It reads every page, so it is for those who are about to rely on the past, or to delete it."""
    with explained(path, "opened"):
        if path.is_file() and path.stat().st_size:
            with _reader(path) as reader:
                _format_of(reader, path)
                (found,) = reader.execute("PRAGMA quick_check(1)").fetchone()
            if found != "ok":
                raise damaged(path, found.splitlines()[-1])


def open_lock_file(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb")


def connect(path: Path) -> sqlite3.Connection:
    """The connection commits only where it is told to, and may be handed from one thread to another."""
    with explained(path, "opened"), _setting_up(path):
        with suppress(FileExistsError):
            # Only if it is new: closing a file drops the locks that this process's other connections hold on it.
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        _look_before_opening(path)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _prepare(connection, path)
        except BaseException:
            connection.close()
            raise
    return connection


def connect_in_memory() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.executescript(";".join(_MIGRATIONS))
    return connection


@contextmanager
def _setting_up(path: Path) -> Iterator[None]:
    """One process at a time. SQLite does not wait for its turn to switch a new database to WAL."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    locks = locks_directory(path)
    locks.mkdir(mode=0o700, exist_ok=True)
    with open_lock_file(locks / "setup") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _look_before_opening(path: Path) -> None:
    """If a crash has left a write-ahead log, a journal that is refused must keep it as it is."""
    if files_of(path)[1].exists():
        with _reader(path) as reader:
            _format_of(reader, path)


def _format_of(connection: sqlite3.Connection, path: Path) -> int:
    version, application, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != _APPLICATION_ID and (tables or version or application):
        raise JournalError(f"{path} is not a planrun journal. Choose another path, or set PLANRUN_HOME.")
    if version > len(_MIGRATIONS):
        raise JournalError(
            f"The journal {path} has format {version}, from a newer planrun; this one reads up to {len(_MIGRATIONS)}. "
            "Upgrade planrun, or set PLANRUN_HOME to another directory."
        )
    return int(version)


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    version = _format_of(connection, path)
    if version == 0:
        path.chmod(0o600)  # It may be an empty file that was there already.
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # So that pruning gives space back.
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
    # A log that is short is soon written over again, and that syncs faster than a file that grows.
    connection.execute("PRAGMA wal_autocheckpoint = 128")
    for number, migration in enumerate(_MIGRATIONS[version:], version + 1):
        stamp = f"PRAGMA user_version = {number}; PRAGMA application_id = {_APPLICATION_ID}"
        connection.executescript(f"BEGIN IMMEDIATE; {migration}; {stamp}; COMMIT")
