import json
import os

from tests.support.plans import run_plan, shell
from tests.support.programs import planrun


async def test_the_file_is_its_owners_alone_even_if_it_was_there(workspace):
    ran = await run_plan(shell("echo hi"))
    page = workspace / "run.html"
    page.write_text("old" * 100_000)
    page.chmod(0o644)
    done = planrun("show", ran.run, "--html", "run.html", "--json")
    assert json.loads(done.stdout) == {"run": ran.run, "html": "run.html"}
    assert page.stat().st_mode & 0o777 == 0o600
    assert planrun("show", ran.run, "--html", "-").stdout == page.read_text() + "\n"


async def test_mistakes_are_explained_and_leave_no_file(workspace):
    ran = await run_plan(shell("echo hi"))
    for args, why in (
        (["nope", "--html", "run.html"], "no run 'nope'"),
        ([ran.run, "--html", "missing/run.html"], "'missing/run.html': No such file"),
        ([ran.run, "n0", "--html", "run.html"], "Leave out OP"),
    ):
        done = planrun("show", *args)
        assert (done.returncode, why in done.stderr) == (2, True)
    assert list(workspace.iterdir()) == []


async def test_show_alone_loads_nothing_of_the_report():
    ran = await run_plan(shell("echo hi"))
    imported = planrun("show", ran.run, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "planrun._faces.cli.history" in imported
    assert "jinja2" not in imported
    assert "planrun._faces.report" not in imported
