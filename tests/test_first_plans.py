"""The benchmark of first plans tells right from wrong, and the plans that came out right still do."""

import json
from dataclasses import replace

import pytest

from benchmarks.first_plans.harness import PLANS, PROGRAMS, open_harness
from benchmarks.first_plans.matching import AnyOrder, Csv, Json, Text, is_answer, matches
from benchmarks.first_plans.rounds import ROUNDS
from tests.support.programs import require

TASKS = {task.id: task for tasks in ROUNDS.values() for task in tasks}


def test_no_task_is_in_two_rounds():
    assert len(TASKS) == sum(map(len, ROUNDS.values()))


def test_no_task_is_done_by_doing_nothing():
    for task in TASKS.values():
        for set_up in task.set_ups:
            assert task.faults(set_up, task.start(set_up)), task.id


def test_a_stop_must_name_its_reason():
    task = TASKS["whole_basket"]
    world = task.start(set_up := task.set_ups[0])
    assert task.faults(set_up, world, error="Short of P-105, P-108") == []
    assert task.faults(set_up, world, error="It broke.")


def test_a_change_too_many_is_a_fault():
    task = TASKS["hand_over"]
    world, _ = task.expected(set_up := task.set_ups[0])
    assert task.faults(set_up, world) == []
    world.tracker.comments.append(world.tracker.comments[-1])
    world.files["stray.txt"] = ""
    assert [fault.split()[0] for fault in task.faults(set_up, world)] == ["stray.txt", "comments:"]


@pytest.mark.parametrize(
    ("check", "wanted", "right", "wrong"),
    [
        (matches, Csv([["a,b", 1.5]]), '"a,b",1.50\r\n', "a,b,1.5"),
        (matches, Json({"a": 1, "b": True}), '{"b": true, "a": 1.0}', '{"a": "1", "b": true}'),
        (matches, Text(["a", "b"]), "a\nb\n", "a\n\nb"),
        (is_answer, AnyOrder([1, 2]), "[2, 1]", [1, 1]),
        (is_answer, 12.5, {"total": "12.50"}, 12.51),
        (is_answer, 1, 1.0, True),
    ],
)
def test_only_harmless_formatting_is_forgiven(check, wanted, right, wrong):
    assert check(wanted, right)
    assert not check(wanted, wrong)


def _do(cap, **args):
    return {"op": "do", "cap": cap, "args": args}


_EDIT = _do("files.edit_file", path="app.ini", edits=[{"oldText": "30\n\n[cache]", "newText": "90\n\n[cache]"}])
_MISS = _do("files.read_text_file", path="missing.txt")
_STEPS_BY_VERDICT = {
    "refused": [_do("files.no_such_tool")],
    "failed after a side effect": [_EDIT, _MISS],
    "failed": [_MISS],
    "silently wrong": [_EDIT, _do("files.create_directory", path="stray")],
    "right": [_EDIT],
}


async def test_verdicts_and_the_kept_plans(tmp_path):
    """One test, and one set-up of each task, since starting the servers and waiting for them is most of the cost."""
    for program in PROGRAMS.values():
        require(program.name)
    kept = {file: TASKS[file.stem] for file in sorted(PLANS.glob("*/*.json"))}
    verdicts, file = [], tmp_path / "plan.json"
    async with open_harness() as harness:
        await harness.start_servers([TASKS["db_timeout"], *kept.values()])
        for steps in _STEPS_BY_VERDICT.values():
            file.write_text(json.dumps({"plan": {"op": "sequence", "children": steps}}))
            verdicts.append((await harness.score(TASKS["db_timeout"], file)).verdict)
        scores = {
            task.id: await harness.score(replace(task, set_ups=task.set_ups[-1:]), file) for file, task in kept.items()
        }
    assert verdicts == list(_STEPS_BY_VERDICT)
    assert {name: score for name, score in scores.items() if score.verdict != "right"} == {}
