import json
import shutil
from pathlib import Path

import pytest

from planrun import DecisionNeeded, Journal, JournalError, Runtime, TaskBoard
from tests.journal.inside import execute, opened
from tests.journal.make_fixture import CONFIG, WORKSPACE
from tests.support.plans import do, finish, run_plan, sequence, shell
from tests.support.programs import planrun

DAY = 86400


@pytest.fixture
def stored(home, workspace, request):
    """The journal that an earlier release left, as if it had been made in this workspace."""
    path = home / "journal.db"
    shutil.copyfile(Path(__file__).with_name(f"format-{getattr(request, 'param', 1)}.db"), path)
    execute(path, f"UPDATE plans SET origin = replace(origin, '{WORKSPACE}', '{workspace}')")
    (workspace / "planrun.toml").write_text(CONFIG)
    (workspace / "go").touch()
    return path


@pytest.mark.parametrize("stored", [1, 2], indirect=True)
async def test_a_stored_journal_opens_and_resumes(stored, workspace):
    with Journal() as journal, TaskBoard() as board:
        assert (journal.run("old").state, board.trust(), len(board.list())) == ("interrupted", {"echo": 2 / 3}, 1)
    async with Runtime(config="planrun.toml") as runtime:
        with pytest.raises(DecisionNeeded, match=r"note\[2\]"):
            await runtime.resume("old")
        ran = await finish(await runtime.resume("old", rerun="note[2]"))
    assert ran.result.data == [True, "aa", "bb", "cc", "dd"]
    assert (workspace / "lines").read_text() == "c\nd\n"


def make_older(path, run_id, days):
    run, back = f"(SELECT id FROM runs WHERE run_id = '{run_id}')", days * DAY
    execute(path, f"UPDATE runs SET started = started - {back}, ended = ended - {back} WHERE id = {run}")
    execute(
        path,
        f"UPDATE events SET body = json_set(body, '$.time', json_extract(body, '$.time') - {back}) WHERE run = {run}",
    )


async def test_prune_goes_by_age_and_keeps_trust(stored):
    make_older(stored, "old", 40)
    newer = await run_plan(do("list_dir"))
    make_older(stored, newer.run, 20)
    assert json.loads(planrun("prune", "--dry-run", "--json").stdout)["runs"] == ["old"]
    assert planrun("prune").stdout == "Deleted 1 run.\n"
    with Journal() as journal, TaskBoard() as board:
        assert ([each.run for each in journal.runs()], board.trust(), board.list()) == (
            [newer.run],
            {"echo": 2 / 3},
            [],
        )
        assert journal.prune(10 * DAY) == [newer.run]
    assert execute(stored, "SELECT (SELECT count(*) FROM events), count(*) FROM plans") == [(0, 0)]


async def test_prune_keeps_a_live_run_and_gives_space_back(home, workspace):
    def size():
        return sum(file.stat().st_size for file in home.glob("journal.db*") if file.is_file())

    async with Runtime() as runtime:
        large = await finish(await runtime.start(shell("seq 500000")))
        live = await runtime.start(shell("until [ -e gate ]; do sleep 0.02; done"))
        before = size()
        with Journal() as journal:
            assert journal.prune(0) == [large.run]
            assert size() < before / 10
            (workspace / "gate").touch()
            assert (await finish(live)).events == list(journal.events(live.id))


def spoil_a_page(path):
    ((page,),) = execute(path, "SELECT rootpage FROM sqlite_master WHERE name = 'standings'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def left_by_a_crash(statement):
    """The change is still in the write-ahead log."""

    def spoil(path):
        with opened(path) as database:
            database.execute(statement)
            kept = {file: file.read_bytes() for file in (path, path.with_name("journal.db-wal"))}
        for file, content in kept.items():
            file.write_bytes(content)

    return spoil


def contents(path):
    return path.read_bytes(), (log.read_bytes() if (log := path.with_name("journal.db-wal")).exists() else b"")


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (left_by_a_crash("PRAGMA user_version = 99"), "newer planrun"),
        (lambda path: path.write_bytes(b"Some notes.\n" * 100), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "malformed"),
        (lambda path: (spoil_a_page(path), left_by_a_crash("UPDATE runs SET label = 'x'")(path)), "damaged|malformed"),
    ],
)
def test_resume_and_prune_refuse_a_journal_that_cannot_be_used_and_leave_it_alone(stored, workspace, spoil, says):
    spoil(stored)
    before = contents(stored)
    for done in (planrun("resume", "old", "--rerun", "note"), planrun("prune", "--older-than", "1s")):
        (line,) = done.stderr.splitlines()
        assert (done.returncode, "PLANRUN_HOME" in line) == (2, True)
        assert any(words in line for words in says.split("|"))
    assert (contents(stored), (workspace / "lines").exists()) == (before, False)


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM events WHERE seq = 3",
        "DELETE FROM events WHERE seq > 2",
        "DELETE FROM plans",
        "UPDATE events SET body = json_set(body, '$.node', 99) WHERE seq = 3",
    ],
)
async def test_a_run_whose_record_is_not_whole_is_not_resumed(home, workspace, statement):
    ran = await run_plan(sequence(shell("echo once >> log"), shell("exit 1")))
    execute(home / "journal.db", statement)
    before = contents(home / "journal.db")
    async with Runtime() as runtime:
        with pytest.raises(JournalError, match="damaged"):
            await runtime.resume(ran.run)
    assert (contents(home / "journal.db"), (workspace / "log").read_text()) == (before, "once\n")
