"""The journal's tables, and the way from each released format to the next."""

from pathlib import Path

import apsw

from planrun._journal.database import rows_of
from planrun._journal.ownership import is_alive, owner_of
from planrun._plan.errors import JournalError
from planrun._plan.wording import listing

_APPLICATION_ID = 0x706C6E72  # "plnr"

WRITE_PERMIT = "format 2 needs a newer planrun, so restart this process with it"
"""An SQL function that only this format's connections have. An older process shows its name as it fails to write."""

_GUARDS = "".join(
    f'CREATE TRIGGER guard_{number} BEFORE {write} BEGIN SELECT "{WRITE_PERMIT}"(); END;'
    for number, write in enumerate(
        (
            "INSERT ON runs",
            "UPDATE OF state ON runs",
            "DELETE ON runs",
            "INSERT ON tasks",
            "INSERT ON standings",
            "INSERT ON states",
        )
    )
)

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
    # An event of format 1 is also one of format 2, so no row is rewritten, and a long history needs no time or room.
    # Without the column's old name, an older process cannot read runs whose events it would take for damaged.
    f"""
    ALTER TABLE runs RENAME COLUMN description TO title;
    CREATE TABLE parts (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        value INTEGER NOT NULL,
        part INTEGER NOT NULL,
        parts INTEGER NOT NULL,
        is_text INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (run, value, part)
    );
    CREATE TABLE shapes (cap TEXT PRIMARY KEY, run INTEGER NOT NULL, body TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE stamp (stamp TEXT NOT NULL);
    INSERT INTO stamp VALUES (hex(randomblob(8)) || printf('%016d', 0));
    {_GUARDS}
    """,
)
FORMAT = len(_MIGRATIONS)


def format_of(database: apsw.Connection, path: Path) -> int:
    """0 for an empty file. Raises JournalError for one that this release must not touch."""
    version, application, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).get
    if application != _APPLICATION_ID and (tables or version or application):
        raise JournalError(f"{path} is not a planrun journal. Choose another path, or set PLANRUN_HOME.")
    if version > FORMAT:
        raise JournalError(
            f"The journal {path} has format {version}, from a newer planrun; this one reads up to {FORMAT}. "
            "Upgrade planrun, or set PLANRUN_HOME to another directory."
        )
    return int(version)


def migrate(database: apsw.Connection, path: Path) -> None:
    """The caller holds the write lock, so no run can start or be resumed between the look for live ones and the end."""
    version = format_of(database, path)
    if version == FORMAT:
        return
    if version:
        require_no_live_runs(database, path)
    for migration in _MIGRATIONS[version:]:
        database.execute(migration)
    database.execute(f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {_APPLICATION_ID}")


def require_no_live_runs(database: apsw.Connection, path: Path) -> None:
    runs = rows_of(database, "SELECT run_id, id, started FROM runs WHERE ended IS NULL")
    # A worker's runs are on Temporal, and only their tasks are here.
    tasks = rows_of(database, "SELECT DISTINCT run_id, owner FROM tasks WHERE is_load AND owner NOT NULL")
    live = {run for run, number, started in runs if owner_of(path, number, started)}
    live |= {run for run, owner in tasks if is_alive(path, owner)}
    if live:
        raise JournalError(
            f"The journal {path} has to be migrated to format {FORMAT}, but an older planrun has live runs in it: "
            f"{listing(sorted(live))}. It is not migrated under them. Let them end, or stop their process, and try "
            "again; or set PLANRUN_HOME to another directory."
        )
