import codecs
import json
import subprocess
import sys
from types import MappingProxyType

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from planrun import PlanError
from planrun._plan.reading.document import read_document
from planrun._plan.settings import Limits
from tests.support.plans import do, problems_of, run_plan, sequence

CONTENT = 'Привет 世界 😀\n```json\n{"op": "do", "cap": "x",}\n```\n// kept, /* too */ \\d # and this\n'
FIRST, SECOND = (do("executor.write_file", {"path": path, "content": CONTENT}) for path in "ab")
PLAN = sequence(FIRST, SECOND)
JSON = json.dumps(PLAN, indent=2, ensure_ascii=False)
YAML = yaml.safe_dump(PLAN, sort_keys=False, allow_unicode=True)
NODE = '{"op": "do", "cap": "a.b"}'


def read(source):
    return read_document(source, Limits())


def refusal_of(source):
    with pytest.raises(PlanError) as refusal:
        read(source)
    return str(refusal.value)


def indented(text):
    return "".join(f"   {line}" for line in text.splitlines(keepends=True))


REPLIES = {
    "json": JSON,
    "json fenced": f"Use `op: sequence`, see [1]:\n```json\n{JSON}\n```\nIt's `{{done}}`.",
    "json in prose": f'Sure! With {{"note": 1}} in mind: {JSON} Hope that helps.',
    "json fenced on one line": f"```json {json.dumps(PLAN)}```",
    "json after another fence": f"```sh\nls\n```\nThen:\n~~~\n{JSON}\n~~~",
    "json after a label": f"thought: write both\n{JSON}",
    "comments and commas": "// {'op': 'x'}\n" + JSON.replace("[", "[ // it's [\n").replace("}\n  ]", "}, /* } */ ],"),
    "envelope": json.dumps({"content": "Hello", "rtdl": PLAN, "task_update": None}),
    "envelope of text": json.dumps({"rtdl": JSON}),
    "yaml": YAML,
    "yaml in braces": JSON.replace('"sequence"', "sequence"),
    "yaml in braces, fenced": "```yaml\n" + JSON.replace('"executor.write_file"', "executor.write_file") + "\n```",
    "yaml with markers": f"# A plan\n---\n{YAML}...\n",
    "yaml fenced": f"Here:\n```yaml\n{YAML}```\nDone.",
    "yaml fenced mid-line": f"Here: ```yaml\n{YAML}```\nDone.",
    "yaml fenced in a list": "1. Plan:\n" + indented(f"```yaml\n{YAML}```\n"),
    "yaml after prose": f"Here is the plan.\n\n{YAML}",
}


@pytest.mark.parametrize("form", REPLIES)
def test_a_reply_reads_as_meant(form):
    assert read(REPLIES[form]) == PLAN


@pytest.mark.parametrize("form", ["json", "json fenced", "comments and commas", "yaml", "yaml fenced"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_plan_saved_on_windows_reads_the_same(form, encoding):
    assert read(REPLIES[form].replace("\n", "\r\n").encode(encoding)) == PLAN


@pytest.mark.parametrize("form", [form for form in REPLIES if "yaml" not in form or "fenced" in form])
def test_no_cut_gives_a_part_of_the_plan(form):
    reply = REPLIES[form]
    for cut in range(len(reply)):
        try:
            document = read(reply[:cut])
        except PlanError:
            continue
        assert document == PLAN or not (isinstance(document, dict) and "op" in document), reply[:cut]


async def test_a_yaml_file_is_yaml_even_if_it_looks_like_json(workspace):
    text = '{"op": "do", "cap": executor.list_dir}  # All of it.'
    (workspace / "plan.yml").write_text(text)
    assert (await run_plan(workspace / "plan.yml")).state == "succeeded"
    for cut in range(1, text.index("}")):
        (workspace / "plan.yml").write_text(text[:cut])
        assert await problems_of(workspace / "plan.yml")


def test_a_slip_in_json_is_not_read_as_yaml():
    assert "not valid JSON" in refusal_of('{"op": "do", "cap": "a.b", "args": {"limit": None}}')


def test_every_cut_inside_json_is_called_truncated():
    for cut in range(JSON.index(":") + 1, len(JSON)):
        assert "truncated" in refusal_of(JSON[:cut])


@pytest.mark.parametrize(
    "reply",
    [
        f"{NODE}\n{NODE}",
        f"[{NODE}, ",
        f"[ // first\n{NODE}",
        f"{NODE},",
        f'{{\n# steps\n"op": "sequence", "children": [ # one\n{NODE} # end\n]}}',
        f'{{"op": "sequence", "children": [{NODE}]}}, "finally": [{{"cap": "x"}}]}}',
        f"```json\n{NODE}\n```\n```json\n{NODE}\n```",
        f"{JSON}\nA step looks like:\n```json\n{NODE}\n```",
        f"```json\n{NODE}\n```\nBetter:\n{JSON}",
        f"Plan:\n  op: sequence\n  when: false\n  children:\n    - {NODE}",
        f"```yaml\nop: sequence\nchildren:\n- {NODE}\n```\n- op: do\n  cap: a.c\n",
        f"{YAML}---\n{YAML}",
    ],
)
def test_a_node_is_never_taken_out_of_something_larger(reply):
    assert "line" in refusal_of(reply)


async def test_a_misspelt_first_key_is_not_dropped_as_prose():
    (problem,) = await problems_of("whn: false\n" + YAML)
    assert (problem.place, problem.hint) == ("whn", "Did you mean 'when'?")


@pytest.mark.parametrize(("before", "after"), [('"when": false\nop: do\n', ""), ("", "when: false\nop: do")])
def test_a_plan_quoted_in_a_yaml_plan_is_content(before, after):
    plan = read(f"{before}args:\n  text: |\n    ```json\n    {NODE}\n    ```\n{after}")
    assert plan["when"] is False
    assert plan["args"] == {"text": f"```json\n{NODE}\n```\n"}


def test_blank_lines_in_fenced_yaml_keep_their_spaces():
    assert read("```yaml\nop: do\ntext: |\n  a\n     \n  b\n```")["text"] == "a\n   \nb\n"


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"{}[]\"'\\`,:#\n\r\t \0é\u2028", "```", "//", "/*", "op: ", NODE])).map("".join))
def test_content_is_never_altered(text):
    plan = do("a.b", {"text": text, text: 1})
    for written in (json.dumps(plan), json.dumps(plan, indent=1, ensure_ascii=False)):
        assert read(written) == read(f"Here:\n```json\n{written}\n```\n") == plan


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((word, word) for word in ["no", "on", "12:30", "2026-01-05", "1_000", "0b1", "1.2.3"]),
        *{"010": 10, "0o10": 8, "0x10": 16, "1e3": 1000.0, "~": None, "True": True, "'1'": "1", "!!str 1": "1"}.items(),
        ("{<<: {a: 1, b: 1}, b: 2}", {"a": 1, "b": 2}),
    ],
)
def test_yaml_is_1_2(written, value):
    assert read(f"op: do\nx: {written}")["x"] == value


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (" \n", "empty"),
        ('{"op": "do",\n"op": "do"}', "line 2, column 1: The key 'op' is given twice"),
        ("op: do\nop: do", "line 2, column 1: The key 'op' is given twice"),
        (r'{"op": "do", "x": "\d"}', r"no escape \d"),
        ('{"op": "do" "x": 1}', "comma"),
        ('{"op": "do", "x": NaN}', "plan.x: JSON cannot hold nan"),
        ({"op": "do", "x": "\ud800"}, "cannot be written as JSON"),
        ("op: do\nargs:\n\tx: 1", "tabs"),
        ("op:\xa0do\ncap: a.b", "no-break space at line 1, column 4"),
        ("op: do\nwhen: !a.ok", "quotes"),
        ("op: do\nx: !!python/object:os.system {}", "tag"),
        ("op: do\nx: 'a\x85b'", r"line 2, column 6: YAML cannot hold the character '\x85'"),
        ("op: do\né: \x1b", "line 2, column 4"),
        ("op: do\nx: é".encode("cp1252"), "line 2: The text is not valid utf-8"),
        (codecs.BOM_UTF16_LE + b"o", "not valid utf-16"),
        ({"op": "do", "args": {"x": {1}}}, "plan.args.x: JSON cannot hold a set"),
        ({"op": "do", "args": {(1, 2): 3}}, "cannot be written as JSON"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(source, said):
    assert said in refusal_of(source)


def test_python_look_alikes_of_json_are_copied():
    text, number = type("Text", (str,), {}), type("Number", (float,), {})
    assert read(MappingProxyType({"op": text(""), "x": (number(1.5),)})) == {"op": "", "x": [1.5]}


async def test_args_may_be_a_json_string(workspace):
    await run_plan(do("write_file", json.dumps(FIRST["args"])))
    assert (workspace / "a").read_text() == CONTENT
    problem, *_ = await problems_of(do("write_file", '{"path": "a", "content": NaN}'))
    assert "JSON cannot hold nan" in problem.message


def planrun_run(reply):
    command = [sys.executable, "-m", "planrun", "run", "-"]
    return subprocess.run(command, input=reply, capture_output=True, encoding="utf-8", check=False)


def test_a_fenced_plan_writes_a_file_that_holds_a_fence(workspace):
    assert planrun_run(REPLIES["json fenced"]).returncode == 0
    assert (workspace / "b").read_text() == CONTENT


@pytest.mark.parametrize(
    "cut", [JSON.rindex("Привет"), JSON.index("\n    },") + 6], ids=["in a string", "after a child"]
)
def test_a_cut_off_plan_exits_2_and_runs_nothing(cut, workspace):
    done = planrun_run(JSON[:cut])
    assert done.returncode == 2
    assert "truncated" in done.stderr
    assert not list(workspace.iterdir())
