"""`planrun.executors` gives FIST-Mbt's values."""

import copy
import json
import math
import subprocess
import sys

import msgspec
import pytest

from planrun import executors as ex
from planrun.executors import CliFailure, ExecContext, ExecResult, ExecutorRegistry, McpDelegateExecutor, Task

LOAD = {"alpha": 2, "stranger": 9}
TRUST = {"alpha": 0.9, "beta": 0.6, "stranger": 1.0}
BUILT_IN = ["McpDelegateExecutor", "manual"]


@pytest.fixture
def registry():
    both = ["python", "sql"]
    return ExecutorRegistry.new().add_ability("alpha", both).add_ability("beta", both).add_ability("gamma", ["python"])


def names(rows):
    return [row["name"] for row in rows]


def test_importing_it_loads_no_heavy_library():
    program = (
        "import sys, planrun.executors; print({'asyncio', 'grpc', 'httpx2', 'mcp', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_result_has_nine_keys_in_order():
    assert json.dumps(ExecResult.ok("done", "me").to_json()) == (
        '{"ok": true, "deliverable": "done", "executor": "me", "model": "", "tokens_in": 0, "tokens_out": 0, '
        '"cost": 0.0, "duration_ms": 0, "error_msg": ""}'
    )


def test_ok_builds_on_the_class_and_is_the_flag_on_a_result():
    good, bad = ExecResult.ok("done", "me"), ExecResult.fail("boom", "me")
    assert good.ok is True
    assert copy.deepcopy(bad).ok is False
    assert good == ExecResult(ok=True, deliverable="done", executor="me")
    assert bad == ExecResult(ok=False, error_msg="boom", executor="me")


def test_with_tokens_replaces_in_a_copy():
    first = ExecResult.fail("boom", "me").with_tokens(1, 2, 0.5)
    second = first.with_tokens(10, -20, 0.25)
    assert (first.tokens_in, first.tokens_out, first.cost) == (1, 2, 0.5)
    assert second == ExecResult(False, "", "me", "", 10, -20, 0.25, 0, "boom")


def test_the_delegate_hands_over_the_context_and_writes_nothing(workspace):
    context = ExecContext.new(".", "t1", '修复 "it"', "ann")
    delegate = McpDelegateExecutor.with_name("mine")
    result = delegate.run(Task(), context)
    text = result.deliverable.partition("task_context: ")[2]
    assert text.startswith(
        '{"executor":"mine","task_id":"t1","project_dir":".",'
        '"description":"修复 \\"it\\"","assignee":"ann","instruction":'
    )
    assert "`execute`" in json.loads(text)["instruction"]
    assert (result.ok, msgspec.json.encode(result.executor)) == (True, b'"mine"')
    assert delegate.name == delegate.name() == "mine"
    assert isinstance(delegate, ex.Executor)
    assert ex.delegate_execute(Task(), context).executor == McpDelegateExecutor.new().name == "McpDelegateExecutor"
    assert list(workspace.iterdir()) == []


def test_valid_and_external_names():
    external = ["aider", "atomcode", "ofm"]
    every = [*BUILT_IN, *external, "Manual", "aider ", ""]
    assert list(filter(ex.is_valid_executor, every)) == BUILT_IN
    assert list(filter(ex.is_external_executor, every)) == ex.external_executors() == external
    assert list(map(ex.executor_binary, every)) == every


def test_a_registry_keeps_order_and_replaces_tags():
    registry = ExecutorRegistry.new()
    assert registry.add_ability("z", ["old"]).register("").add_ability("z", [" a", " a"]).register("z") is registry
    assert registry.list() == [*BUILT_IN, "z", ""]
    assert registry.abilities == {"McpDelegateExecutor": [], "manual": [], "z": [" a", " a"], "": []}
    assert (registry.has("z"), registry.get("z"), registry.executors["z"]) == (True, "z", "z")
    assert (registry.has("y"), registry.get("y"), registry.abilities_of("y")) == (False, None, [])
    assert ExecutorRegistry.new().list() == BUILT_IN


@pytest.mark.parametrize(
    ("need", "tags"),
    [("b,A，b c、d", ["b", "A", "b", "c", "d"]), (" ,, ", []), ("a\tb\nc;d\u3000e", ["a\tb\nc;d\u3000e"])],
)
def test_a_need_splits_on_four_characters(need, tags):
    assert ex.split_need_tags(need) == tags


@pytest.mark.parametrize(("need", "coverage"), [(["a", "a", "b"], 2 / 3), (["A"], 0), ([], 0), (["a"], 1)])
def test_coverage(need, coverage):
    assert ex.ability_coverage(["a"], need) == coverage


def test_route_by_coverage_then_load_then_code_point(registry):
    route = registry.route_pick("python，sql", LOAD)
    assert list(route) == ["need", "parsed", "count", "candidates", "best"]
    assert (route["need"], route["parsed"], route["count"]) == ("python，sql", ["python", "sql"], 5)
    assert names(route["candidates"]) == ["beta", "alpha", "gamma", *BUILT_IN]
    assert json.dumps(route["best"]) == '{"name": "beta", "coverage": 1.0, "load": 0, "abilities": ["python", "sql"]}'


def test_trust_outranks_load(registry):
    route = registry.route_pick_with_trust("python，sql", LOAD, TRUST)
    assert list(route) == ["need", "parsed", "count", "candidates", "best", "basis"]
    assert names(route["candidates"]) == ["alpha", "beta", "gamma", *BUILT_IN]
    assert list(route["best"]) == ["name", "coverage", "trust", "load", "abilities"]
    assert route["candidates"][2]["trust"] == 0.5


@pytest.mark.parametrize("bid", [{}, {"beta": 1.4, "manual": 1}])
def test_the_auction(registry, bid):
    auction = registry.auction_pick("python，sql", LOAD, TRUST, bid)
    assert list(auction) == ["need", "parsed", "count", "bids", "winner", "basis", "note"]
    assert " ".join(auction["winner"]) == "name coverage bid trust calibration load overconfident score"
    assert [list(row.values()) for row in auction["bids"]] == [
        ["beta", 1.0, 1.0, 0.6, 0.6, 0, True, 0.6],
        ["gamma", 0.5, 0.5, 0.5, 1.0, 0, False, 0.5],
        ["alpha", 1.0, 1.0, 0.9, 0.9, 2, True, pytest.approx(0.3)],
    ]
    assert auction["count"] == 3
    assert "discounted" in auction["note"]


def test_an_honest_bid_beats_a_boast(registry):
    auction = registry.auction_pick("sql", {}, {"alpha": 0.3, "beta": 0.6}, {"alpha": 0.9, "beta": 0.6})
    assert [(row["name"], row["score"]) for row in auction["bids"]] == [("beta", 0.6), ("alpha", pytest.approx(0.36))]
    assert "discounted" not in auction["note"]


@pytest.mark.parametrize(("load", "bid", "score"), [({}, {}, 5 / 9), ({}, {"x": -3}, 0), ({"x": -1}, {}, math.inf)])
def test_a_lone_bidder_wins(load, bid, score):
    auction = ExecutorRegistry().add_ability("x", ["a"]).auction_pick("a a b", load, {}, bid)
    assert auction["winner"]["score"] == pytest.approx(score)


def test_an_empty_need(registry):
    assert names(registry.route_pick("", LOAD)["candidates"]) == [BUILT_IN[0], "beta", "gamma", "manual", "alpha"]
    assert registry.route_pick_with_trust("", LOAD, TRUST)["best"]["name"] == "alpha"
    auction = registry.auction_pick("", LOAD, TRUST, {})
    assert (auction["count"], auction["winner"]) == (0, None)
    assert "Nobody" in auction["note"]


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (
            ex.aider_argv(" ", " m"),
            "--message| |--model| m|--edit-format|whole|--map-tokens|0|--encoding|gbk|--yes-always|--no-auto-commits",
        ),
        (
            ex.aider_argv("a\nb", "m", "udiff", -5, "?"),
            "--message|a\nb|--model|m|--edit-format|udiff|--map-tokens|0|--encoding|?|--yes-always|--no-auto-commits",
        ),
        (ex.aider_argv("p", "m", "diff", 9)[4:8], "--edit-format|diff|--map-tokens|9"),
        (ex.atomcode_argv("p", " m", "w"), "-p|p|-C|w|-y|--model| m"),
        (ex.atomcode_argv("p", " ", auto_yes=False), "-p|p"),
    ],
)
def test_argv(argv, expected):
    assert argv == expected.split("|")


def test_build_command_uses_the_builders_defaults():
    assert ex.build_command("aider", "p", "m", "w") == ("aider", ex.aider_argv("p", "m"))
    assert ex.build_command("atomcode", "p", "", "w") == ("atomcode", ["-p", "p", "-C", "w", "-y"])


@pytest.mark.parametrize(
    ("builder", "args", "words"),
    [
        (ex.aider_argv, ("", "", "x"), "prompt is empty"),
        (ex.aider_argv, ("p", " ", "x"), "model is blank"),
        (ex.aider_argv, ("p", "m", "x"), "'x' is not one of"),
        (ex.atomcode_argv, ("a\0", "m"), "NUL"),
        (ex.build_command, ("ofm", "p", "m"), "HTTP"),
        (ex.build_command, ("Aider", "p", "m"), "'Aider'.*aider, atomcode, ofm"),
    ],
)
def test_refusals(builder, args, words):
    with pytest.raises(ValueError, match=words):
        builder(*args)


@pytest.mark.parametrize(
    ("error", "name", "label", "retry"),
    [
        ("子进程调度失败: timeout after 1ms", "DispatchFailed", "DISPATCH_FAILED", False),
        ("结果 JSON 解析失败", "DispatchFailed", "DISPATCH_FAILED", False),
        ("timeout after 180000ms (spawn)", "Timeout", "TIMEOUT", False),
        ("spawn atomcode ENOENT", "NotExecutable", "NOT_EXECUTABLE", False),
        ("EACCES, exit code 1", "NotExecutable", "NOT_EXECUTABLE", False),
        (" exit code -1\n", "SignalKilled", "SIGNAL_KILLED", True),
        ("exit code -11", "NonZeroExit", "NONZERO_EXIT", True),
        *((error, "Unknown", "UNKNOWN", True) for error in ("boom", "", "Timeout After")),
    ],
)
def test_attribution(error, name, label, retry):
    kind = ex.classify_cli_failure(error)
    assert (kind.to_repr(), kind.label()) == (name, label)
    assert list(filter(kind.equal, CliFailure)) == [CliFailure[name]]
    assert sum(map(kind.not_equal, CliFailure)) == 5
    again, reason = ex.cli_retry_policy(kind)
    assert again is retry
    assert reason.startswith(label)


@pytest.mark.parametrize("kind", CliFailure)
def test_only_a_missing_program_is_called_unavailable(kind):
    hint = ex.cli_failure_hint("my{agent}", kind)
    missing = kind is CliFailure.NotExecutable
    assert ("unavailable" in hint) is missing
    assert (hint == ex.executor_missing_hint("my{agent}")) is missing
    assert ("my{agent}" in hint) is (kind is not CliFailure.DispatchFailed)
