"""A journal that is locked, deleted, replaced or out of room."""

import asyncio
import fcntl
import os
import resource
import shutil
import signal
from contextlib import contextmanager
from functools import partial

import pytest

from planrun import Journal, JournalError, Runtime
from planrun._journal import pruning, waiting
from planrun._journal.ledger import LedgerStore
from tests.journal.inside import execute, opened
from tests.support.lifetimes import running
from tests.support.plans import do, finish, for_each, parallel, run_plan, sequence, shell
from tests.support.programs import planrun
from tests.support.waiting import eventually

TASK = {"op": "do", "task": "hello", "executor": "echo"}
CONFIG = {"executors": {"echo": {"kind": "command", "argv": ["sh", "-c", "touch sent; cat"]}}}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(waiting, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(waiting, "_SECONDS_AFTER_CANCEL", 0)


@contextmanager
def locked(home):
    with opened(home / "journal.db") as database:
        database.execute("BEGIN IMMEDIATE")
        yield


async def held_at_a_gate(runtime, gate, then):
    run = await runtime.start(sequence(do("gate", op_id="gate"), then))
    await gate.reached.wait()
    return run


class Gate:
    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def wait(self):
        self.reached.set()
        await self.opened.wait()


@pytest.mark.parametrize("step", [shell("touch sent"), TASK])
async def test_a_run_waits_for_a_locked_journal_and_says_so(home, workspace, caplog, step):
    gate = Gate()
    async with Runtime(functions={"gate": gate.wait}, config=CONFIG) as runtime:
        run = await held_at_a_gate(runtime, gate, step)
        with locked(home):
            gate.opened.set()
            await eventually(lambda: "Waiting for the journal" in caplog.text)
            assert not (workspace / "sent").exists()
        assert (await finish(run)).state == "succeeded"


@pytest.mark.parametrize("step", [shell("touch sent"), TASK])
async def test_a_run_that_waits_can_be_cancelled_and_resumed(home, workspace, caplog, step):
    gate = Gate()
    async with Runtime(functions={"gate": gate.wait}, config=CONFIG) as runtime:
        run = await held_at_a_gate(runtime, gate, step)
        with locked(home):
            gate.opened.set()
            await eventually(lambda: "Waiting for the journal" in caplog.text)
            run.cancel()
            assert ((await finish(run)).state, (workspace / "sent").exists()) == ("canceled", False)
        assert (await finish(await runtime.resume(run.id, skip="gate"))).state == "succeeded"


async def test_the_ledger_can_be_read_while_a_write_waits(home, caplog):
    store = LedgerStore(home / "journal.db")
    await store.transact(lambda ledger: ledger.count_verdict("a", True))
    with locked(home):
        writing = asyncio.create_task(store.transact(lambda ledger: ledger.count_verdict("a", True)))
        await eventually(lambda: "Waiting for the journal" in caplog.text)
        assert await store.transact(lambda ledger: ledger.trust(), writing=False) == {"a": 2 / 3}
    await writing
    store.close()


def test_ctrl_c_ends_a_command_that_waits_to_open_the_journal(home, workspace):
    (home / "journal.db.locks").mkdir()
    with (home / "journal.db.locks/setup").open("w") as setup:
        fcntl.flock(setup, fcntl.LOCK_EX)
        with running(shell("touch sent")) as process:
            assert "Waiting for the journal" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert (process.wait(), (workspace / "sent").exists()) == (130, False)


def another(path):
    Journal(other := path.with_name("other.db")).close()
    return other


SPOILERS = {
    "deleted": lambda path: path.unlink(),
    "its folder deleted": lambda path: shutil.rmtree(path.parent),
    "its log deleted": lambda path: path.with_name("journal.db-wal").unlink(),
    "its locks deleted": lambda path: shutil.rmtree(path.with_name("journal.db.locks")),
    "moved": lambda path: path.rename(path.with_name("moved.db")),
    "replaced": lambda path: another(path).replace(path),
    "overwritten": lambda path: shutil.copyfile(another(path), path),
    "emptied": lambda path: os.truncate(path, 0),
    "restored": lambda path: shutil.copyfile(path.with_name("backup.db"), path),
}


@pytest.mark.parametrize("how", SPOILERS)
async def test_a_journal_that_is_gone_is_noticed_before_the_next_step(home, workspace, how):
    gate, path = Gate(), home / "journal.db"
    Journal().close()
    shutil.copyfile(path, home / "backup.db")
    await run_plan(do("list_dir"))
    async with Runtime(functions={"gate": gate.wait}) as runtime:
        run = await held_at_a_gate(runtime, gate, shell("touch sent"))
        SPOILERS[how](path)
        gate.opened.set()
        ran = await finish(run)
    assert (ran.state, (workspace / "sent").exists()) == ("canceled", False)
    assert "deleted" in ran.events[-1].failure.message


async def test_a_journal_that_is_pruned_is_not_taken_for_another(home):
    gate = Gate()
    await run_plan(shell("seq 100000"))
    async with Runtime(functions={"gate": gate.wait}) as runtime:
        run = await held_at_a_gate(runtime, gate, for_each(do("list_dir"), in_=str(list(range(40))), max_parallel=1))
        with Journal() as journal:
            assert len(journal.prune(0)) == 1
        gate.opened.set()
        assert (await finish(run)).state == "succeeded"


async def fill():
    async def nothing():
        pass

    plan = sequence(shell("seq 200000"), parallel(*[do("nothing")] * 1000))
    async with Runtime(functions={"nothing": nothing}) as runtime:
        return (await finish(await runtime.start(plan))).run


async def test_prune_needs_far_less_room_than_it_frees(home):
    await fill()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    done = planrun("prune", "--older-than", "0s", preexec_fn=limit)
    assert (done.stdout, done.stderr) == ("Deleted 1 run.\n", "")
    assert (home / "journal.db").stat().st_size < 200_000


async def test_a_prune_that_was_cut_short_is_finished_by_the_next(home, monkeypatch):
    def fail(*_):
        raise OSError("cut short")

    await fill()
    with Journal() as journal:
        with monkeypatch.context() as patch, pytest.raises(JournalError):
            patch.setattr(pruning._Pruning, "_delete_rows", fail)
            journal.prune(0)
        assert (journal.runs(), journal.prune(0)) == ([], [])
    assert execute(home / "journal.db", "SELECT run FROM events UNION SELECT run FROM parts") == []
