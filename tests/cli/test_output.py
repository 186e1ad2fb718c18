"""`--output result`."""

import pytest

from tests.support.plans import do, for_each, parallel, sequence, shell
from tests.support.programs import planrun


@pytest.mark.parametrize(
    ("plan", "printed"),
    [
        (shell(r"printf '{ \"a\": 1 }\n\né'"), '{ "a": 1 }\n\né'),
        (sequence(sequence(shell("echo 1", bind="x"), result="{'n': x.lines}")), '{"n":["1"]}\n'),
        (parallel(shell("true"), for_each(shell("printf a"), in_=[1, 2], result="item")), '["",[1,2]]\n'),
    ],
)
def test_the_result_alone_is_printed(plan, printed):
    done = planrun("run", "-", "--output", "result", plan=plan)
    assert (done.returncode, done.stdout, "succeeded" in done.stderr) == (0, printed, True)


def test_a_failure_prints_nothing_and_a_resume_prints_the_result(workspace):
    plan = sequence(shell("echo first"), do("read_file", {"path": "late"}))
    failed = planrun("run", "-", "--output", "result", "--json", "--run-id", "r", plan=plan)
    assert (failed.returncode, failed.stdout, "plan_complete" in failed.stderr) == (1, "", True)
    (workspace / "late").write_text("here")
    assert planrun("resume", "r", "--output", "result").stdout == "here"
