import json
import re

from tests.support.plans import do, fallback, for_each, parallel, sequence, shell
from tests.support.programs import planrun


def test_the_chart_shows_order_choice_loops_and_clean_up_and_nothing_runs(workspace):
    loop = for_each(shell("touch ran", op_id="each", when="item > 1"), in_="[1, 2]", max_parallel=2)
    plan = sequence(parallel(do("list_dir"), loop), fallback(shell("false"), shell("true")), finally_=[do("list_dir")])
    done = planrun("check", "-", "--mermaid", plan=plan)
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert (done.returncode, lines[0]) == (0, "flowchart TB")
    assert [line for line in lines if "->" in line] == [
        "n6 -.->|if it fails| n7",
        "n1 --> n5",
        "n0_body -.->|however it ends| n0_finally",
    ]
    assert 'subgraph n3["for each item in #91;1, 2#93;, 2 at once"]' in lines
    assert 'n4["each<br>executor.run_command<br>when item #62; 1"]' in lines
    assert list(workspace.iterdir()) == []


def test_markup_in_a_plan_stays_text():
    text = '"] --> x["<b>`_a_`%% direction LR #35; $$x$$\nend'
    done = planrun("check", "-", "--mermaid", "--json", plan=do("list_dir", description=text))
    _, node = json.loads(done.stdout)["mermaid"].splitlines()
    written = re.fullmatch(r'  n0\["executor.list_dir<br>(.*)"\]', node)[1]
    shown = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), written)
    assert shown == text.replace("\n", " ").replace("$$", "$\u200b$")
    assert not re.search(r'["<>`_%#\[\]]|direction LR', re.sub(r"#\d+;", "", written))


def test_a_plan_with_a_problem_and_a_control_request_are_not_drawn():
    for plan, why in ((do("executor.lsit_dir"), "list_dir"), ({"op": "cancel_all"}, "no steps to draw")):
        done = planrun("check", "-", "--mermaid", plan=plan)
        assert (done.returncode, done.stdout, why in done.stderr) == (2, "", True)
