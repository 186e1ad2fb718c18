import resource
import shutil
from functools import partial
from pathlib import Path

import apsw
import msgspec
import pytest

from planrun import Event, Journal, JournalError
from planrun._journal import formats
from planrun._journal.database import locks_directory
from planrun._journal.ownership import Ownership, run_lock
from tests.journal.inside import execute, opened
from tests.support.programs import planrun

TABLES = ("runs", "plans", "events", "tasks", "standings", "states")


@pytest.fixture
def old(home):
    path = home / "journal.db"
    shutil.copyfile(Path(__file__).with_name("format-1.db"), path)
    locks_directory(path).mkdir()
    return path


def contents(path):
    return execute(path, "PRAGMA user_version")[0][0], [execute(path, f"SELECT * FROM {table}") for table in TABLES]


def test_all_that_it_held_is_still_there(old):
    _, before = contents(old)
    with Journal() as journal:
        assert list(journal.events("old")) == [msgspec.json.decode(body, type=Event) for *_, body in before[2]]
    assert contents(old) == (2, before)


def test_a_migration_that_breaks_off_changes_nothing(old, monkeypatch):
    before = contents(old), execute(old, "SELECT sql FROM sqlite_master")
    first, second = formats._MIGRATIONS
    monkeypatch.setattr(formats, "_MIGRATIONS", (first, f"{second} SELECT no_such_thing()"))
    with pytest.raises(JournalError):
        Journal()
    assert (contents(old), execute(old, "SELECT sql FROM sqlite_master")) == before


def test_a_migration_without_room_loses_nothing(old):
    execute(old, "PRAGMA journal_mode = WAL")
    before = contents(old)
    with opened(old) as keeping_the_index:
        keeping_the_index.execute("SELECT * FROM runs").fetchall()
        done = planrun("ps", preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (9000, 9000)))
    assert (done.returncode, "cannot be opened" in done.stderr, contents(old)) == (2, True, before)


def test_it_is_not_migrated_under_a_live_run(old):
    before = contents(old)
    ((number, started),) = execute(old, "SELECT id, started FROM runs")
    ownership = Ownership(run_lock(old, number, started), Path("some.sock"))
    with pytest.raises(JournalError, match=r"older planrun has live runs in it: .?old"):
        Journal()
    assert contents(old) == before
    ownership.release()
    Journal().close()


def test_a_run_that_is_resumed_just_before_the_migration_gets_the_lock_is_seen(old, monkeypatch):
    ((number, started),) = execute(old, "SELECT id, started FROM runs")
    owners = []
    monkeypatch.setattr(
        "planrun._journal.connection.require_no_live_runs",
        lambda *_: owners.append(Ownership(run_lock(old, number, started), Path("some.sock"))),
    )
    with pytest.raises(JournalError, match="live runs"):
        Journal()
    owners[0].release()


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO runs VALUES (NULL, 'new', NULL, '', 'running', 0, NULL)",
        "UPDATE runs SET state = 'running', ended = NULL WHERE id = 1",
        "DELETE FROM runs WHERE id = 1",
        "INSERT INTO tasks SELECT * FROM tasks WHERE true ON CONFLICT (id) DO UPDATE SET status = 'Claimed'",
        "INSERT INTO standings SELECT * FROM standings WHERE true ON CONFLICT (executor) DO UPDATE SET passed = 9",
        "REPLACE INTO states VALUES ('router', '{}')",
    ],
)
def test_an_older_process_that_has_it_open_fails_at_its_next_write(old, statement):
    """These are the writes with which format 1's release starts, resumes or prunes a run, and keeps its ledger."""
    with opened(old, permitted=False) as older:
        older.execute(f"BEGIN; {statement}; ROLLBACK")
        Journal().close()
        with pytest.raises(apsw.SQLError, match="needs a newer planrun"):
            older.execute(statement)
