import pytest

from planrun import Runtime, TaskBoard
from planrun.executors import TaskStatus
from tests.support.plans import reached
from tests.tasks.crew import run_script, task


@pytest.fixture
def board():
    with TaskBoard() as board:
        yield board


def test_a_rejection_is_remembered_after_the_rework_and_the_archive(board):
    board.create("Write it.", id="a", namespace="docs")
    assert board.load() == {}
    board.claim("a", "ann")
    board.execute("a", "draft", tokens_in=5, tokens_out=2, cost=0.5)
    board.submit("a")
    assert "Too short." in board.reject("a", "Too short.").description
    assert (board.load(), board.trust()) == ({"ann": 1}, {"ann": 1 / 3})
    assert board.retry("a").deliverable == ""
    board.execute("a", "final", cost=0.25)
    board.submit("a")
    assert board.verify("a", "bob").completed_by == "bob"
    board.archive("a")
    with TaskBoard() as other:
        assert (other.load(), other.trust()) == ({}, {"ann": 0.5})
        assert [each.deliverable for each in other.list(TaskStatus.Archived, "docs")] == ["final"]
        assert other.list(TaskStatus.Pending) == other.list(namespace="default") == []
        assert other.cost_stats()["by_executor"] == {
            "ann": {"records": 2, "cost": 0.75, "tokens_in": 5, "tokens_out": 2}
        }


def test_nobody_earns_trust_by_their_own_word(board):
    board.claim(board.create("Write it.", id="a").id, "ann")
    board.submit(board.execute("a", "done").id)
    assert (board.verify("a", "ann").status, board.trust()) == (TaskStatus.Completed, {"ann": 0.5})


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (lambda board: board.verify("a", "bob"), "it is Claimed"),
        (lambda board: board.pause("b"), "no task 'b'"),
        (lambda board: board.create("Again.", id="a"), "already"),
        (lambda board: board.create(" "), "description"),
        (lambda board: board.create("Later.", depends_on=["b"]), "no task 'b'"),
        (lambda board: board.create("Later.", need=["sql"]), "need"),
        (lambda board: board.execute("a", None), "deliverable"),
    ],
)
def test_a_refused_move_changes_nothing(board, move, words):
    claimed = board.claim(board.create("Write it.", id="a").id, "ann")
    with pytest.raises(ValueError, match=words):
        move(board)
    assert (board.list(), board.trust()) == ([claimed], {})


@pytest.mark.parametrize(("verdict", "trust"), [("verify", 2 / 3), ("reject", 1 / 3)])
async def test_a_person_may_judge_an_unchecked_step_later(board, verdict, trust):
    await run_script("true")
    (waiting,) = board.list(TaskStatus.Reviewing)
    getattr(board, verdict)(waiting.id, "bob")
    assert (board.trust(), board.load()) == ({"agent": trust}, {})


async def test_a_live_step_is_moved_by_its_run_alone(board):
    async with Runtime() as runtime:
        await reached(await runtime.start(task(executor="manual"), run_id="r"), "t", "paused")
        with pytest.raises(ValueError, match="live run r"):
            board.submit("r/t")
