import pytest

from planrun.executors import Task, TaskStatus

ALL = {status.name for status in TaskStatus}


def test_the_stored_strings():
    assert " ".join(f"{status.name}={status.value}" for status in TaskStatus) == (
        "Pending=待领取 Claimed=已领取 Splitting=拆分中 Executing=执行中 Reviewing=待验收 "
        "Completed=已完成 Archived=已归档 Rejected=已打回 Paused=已暂停"
    )


@pytest.mark.parametrize(
    ("move", "args", "sources", "target"),
    [
        ("claim", {"assignee": "ann"}, {"Pending"}, "Claimed"),
        ("split", {}, {"Claimed"}, "Splitting"),
        ("execute", {"deliverable": "x"}, {"Claimed", "Splitting", "Executing"}, "Executing"),
        ("submit", {}, {"Executing"}, "Reviewing"),
        ("verify", {"verifier": "bob"}, {"Reviewing"}, "Completed"),
        ("reject", {"reason": "no"}, {"Reviewing"}, "Rejected"),
        ("retry", {}, {"Rejected"}, "Executing"),
        ("pause", {}, ALL - {"Completed", "Archived", "Paused"}, "Paused"),
        ("resume", {}, {"Paused"}, "Claimed"),
        ("reopen_task", {}, ALL - {"Archived"}, "Claimed"),
        ("archive", {}, {"Completed"}, "Archived"),
        ("archive", {"force": True}, {"Completed", "Paused", "Rejected"}, "Archived"),
    ],
)
def test_each_move_starts_from_its_own_states_alone(move, args, sources, target):
    for name in ALL:
        step = getattr(Task(status=TaskStatus[name]), move)
        if name in sources:
            assert step(**args).status is TaskStatus[target]
        else:
            with pytest.raises(ValueError, match=f"it is {name}"):
                step(**args)


def test_rework_keeps_the_assignee_and_the_latest_reason():
    rejected = Task(description="Fix it").claim("ann").execute("one").submit().reject("first")
    assert (rejected.retry().assignee, rejected.retry().deliverable) == ("ann", "")
    assert (rejected.reopen_task().assignee, rejected.reopen_task().deliverable) == ("", "")
    reviewing = rejected.retry().execute("two").submit()
    assert reviewing.reject("错" * 100).description == "Fix it\n\nRejected: " + "错" * 66
    done = reviewing.verify("bob")
    assert (done.completed_by, done.reopen_task().assignee, done.reopen_task().deliverable) == ("bob", "ann", "two")


def test_blank_names_and_splitting_a_leaf_are_refused():
    with pytest.raises(ValueError, match="assignee"):
        Task().claim("")
    with pytest.raises(ValueError, match="verifier"):
        Task(status=TaskStatus.Reviewing).verify(" ")
    with pytest.raises(ValueError, match="leaf"):
        Task(is_leaf=True).claim("ann").split()
