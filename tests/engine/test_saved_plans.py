import json

import pytest

from planrun import ConfigError, DecisionNeeded, Runtime
from tests.engine.steps import echo, fail, hold, how
from tests.support.plans import cel, do, fallback, finish, for_each, problems_of, race, run_plan, sequence, shell
from tests.support.programs import planrun

GREET = sequence(
    echo(cel("input.greeting + ' ' + input.name"), op_id="say", bind="said"),
    inputs={"name": {"type": "string"}, "greeting": {"type": "string", "default": "Hello"}},
    result="{'said': said.text}",
    description="Greet somebody.",
)


@pytest.fixture
def save(workspace):
    (workspace / "plans").mkdir()

    def save(**plans):
        for name, plan in plans.items():
            (workspace / "plans" / f"{name}.json").write_text(json.dumps(plan))

    return save


def call(name, args=None, **keys):
    return do(f"plans.{name}", args, **keys)


async def test_it_takes_inputs_and_gives_its_roots_result_and_its_steps_are_a_subtree(save, play):
    save(
        greet=GREET,
        twice=for_each(call("greet", {"name": cel("item")}, bind="g", op_id="g"), in_=["a", "b"], result="g.data.said"),
    )
    ran = await play(
        sequence(
            echo("mine", op_id="say", bind="said"), call("twice", op_id="t", bind="t"), result="[t.data, said.text]"
        )
    )
    assert (ran.result.data, ran["t/g/say[1]"].text) == ([["Hello a", "Hello b"], "mine"], "Hello b")


async def test_a_computed_input_that_can_never_fit_is_refused(save):
    save(greet=GREET | {"children": [], "result": "input"})
    (problem,) = await problems_of(sequence(shell("true", bind="x"), call("greet", {"name": cel("x.lines")})))
    assert (problem.place, "wants a string" in problem.message) == ("children[1].args.name", True)


async def test_computed_inputs_are_checked_before_any_of_its_steps(save, play, tools):
    save(greet=GREET)
    ran = await play(sequence(echo(1, bind="n"), call("greet", {"name": cel("n.data")}, op_id="g")))
    assert (how(ran["g"]), tools.calls) == (("failed", "none", "BAD_ARGUMENTS"), [1])


async def test_retry_goes_on_from_the_step_that_failed(save, play, tools):
    save(order=sequence(echo("charge", bind="c"), fail("mail", times=2), result="c.text"))
    ran = await play(call("order", retry=2))
    assert (ran.result.data, tools.calls) == ("charge", ["charge", "mail", "mail", "mail"])


@pytest.mark.parametrize(
    "plan",
    [
        sequence(hold("once", timeout=0.3)),
        sequence(echo("once"), fail(), finally_=[echo("undo")]),
        sequence(echo("once"), expect=False),
    ],
)
async def test_retry_repeats_nothing_that_a_resume_would_ask_about(save, tools, plan):
    save(order=plan)
    ran = await run_plan(call("order", retry=2), functions=tools.functions)
    assert (ran.state, tools.calls.count("once"), tools.calls.count("fail") <= 1) == ("failed", 1, True)


@pytest.mark.parametrize(
    "keys",
    [
        {"until": "result.data.calls == 3", "every": 0.001, "timeout": 60},
        {"expect": "result.data.calls == 3", "retry": 5},
    ],
)
async def test_one_that_is_safe_can_be_run_again_whole(save, play, tools, keys):
    save(look=sequence(do("python.count", idempotent=True)))
    assert ((await play(call("look", **keys))).result.data, len(tools.calls)) == ({"calls": 3}, 3)


async def test_a_fallback_sees_what_became_of_the_steps_inside(save, tools):
    save(order=sequence(do("python.block", timeout=0.01)))
    ran = await run_plan(
        fallback(call("order"), echo("again")), functions=tools.functions, config={"timing": {"grace": 0.01}}
    )
    assert (ran.result.effect, tools.calls) == ("unknown", ["block"])


@pytest.mark.parametrize(
    ("plan", "place", "says"),
    [
        (call("greet"), "args", "needs the input 'name'"),
        (call("greet", {"name": 1}), "args.name", "string"),
        (call("greet", {"name": "a", "greting": cel("'x'")}), "args.greting", "Did you mean 'greeting'"),
        (call("gret"), "cap", "Did you mean 'plans.greet'"),
        (do("greet"), "cap", "No provider has"),
        (sequence(echo(bind="mine"), call("peek")), "children[1].cap, in plans/peek.json: args.value", "'mine'"),
        (
            call("ping"),
            "cap, in plans/ping.json: cap, in plans/pong.json: cap",
            "plans.ping calls plans.pong calls plans.ping",
        ),
        (call("broken"), "cap", "plans/broken.yaml cannot be read"),
        (race(call("write")), "children[0].cap, in plans/write.json", "not known to be safe"),
        (call("write", until=True, timeout=1), "cap, in plans/write.json", "not known to be safe"),
    ],
)
async def test_it_is_checked_with_its_caller(save, workspace, tools, plan, place, says):
    save(greet=GREET, peek=echo(cel("mine.text")), ping=call("pong"), pong=call("ping"), write=echo())
    (workspace / "plans/broken.yaml").write_text("{op: sequence, children: [")
    (problem,) = await problems_of(plan, functions=tools.functions)
    assert (problem.place, says in str(problem)) == (place, True)


async def test_plans_that_multiply_are_refused_quickly(save):
    save(p0=sequence(), **{f"p{n}": sequence(*[call(f"p{n - 1}")] * 10) for n in range(1, 12)})
    (problem,) = await problems_of(call("p11"), config={"limits": {"nodes": 1000}})
    assert "more than 1,000 nodes" in problem.message


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ({"when": "cap == 'python.echo'", "action": "deny"}, "denies python.echo"),
        ({"when": "cap.startsWith('plans.')", "action": "deny"}, "denies plans.greet"),
        ({"when": "cap == 'plans.greet'", "action": "ask"}, "can only allow or deny"),
        ({"when": "cap == 'plans.greet' && args.name == 'Eve'", "action": "deny"}, "can only allow or deny"),
    ],
)
async def test_a_rule_of_the_policy_is_obeyed_or_the_plan_is_refused(save, tools, rule, says):
    save(greet=GREET)
    plan = call("greet", {"name": cel("'E' + 've'")})
    (problem,) = await problems_of(plan, functions=tools.functions, config={"policy": [rule]})
    assert says in problem.message


async def test_rules_that_name_no_saved_plan_see_only_its_steps(save, tools):
    save(greet=GREET)
    policy = [{"when": "cap == 'plans.other'", "action": "ask"}, {"when": "cap != 'python.echo'", "action": "deny"}]
    assert (
        await run_plan(call("greet", {"name": "a"}), functions=tools.functions, config={"policy": policy})
    ).result.ok


async def test_a_resume_uses_the_plan_as_it_was_recorded(save, workspace, tools):
    save(order=sequence(echo("charge"), fail("mail", times=1), finally_=[echo("note")], op_id="all"))
    async with Runtime(functions=tools.functions) as runtime:
        await finish(await runtime.start(call("order", op_id="o"), run_id="r"))
        (workspace / "plans/order.json").unlink()
        with pytest.raises(DecisionNeeded, match="o/all: "):
            await runtime.resume("r")
        assert (await finish(await runtime.resume("r", keep="o/all"))).state == "succeeded"
    assert tools.calls == ["charge", "mail", "note", "mail", "note"]


async def test_it_is_listed_as_a_tool_once_it_is_saved(workspace):
    async with Runtime() as runtime:
        (workspace / "plans").mkdir()
        (workspace / "plans/greet.json").write_text(json.dumps(GREET))
        (tool,) = await runtime.tools("plans")
    assert (tool.cap, tool.description, tool.schema["required"]) == ("plans.greet", "Greet somebody.", ["name"])


async def test_a_server_of_that_name_comes_first(save):
    save(greet=GREET)
    (problem,) = await problems_of(call("greet"), mcp={"mcpServers": {"plans": {"command": "no-such-program"}}})
    assert "The server 'plans' failed to start" in problem.message


def test_the_config_names_the_folder(workspace):
    (workspace / "planrun.toml").write_text('plans = "recipes"')
    with pytest.raises(ConfigError, match="recipes"):
        Runtime(config="planrun.toml")
    (workspace / "recipes").mkdir()
    (workspace / "recipes/hi.yaml").write_text(json.dumps(shell("echo hi")))
    done = planrun("run", "-", plan=call("hi"))
    assert (done.returncode, "plans.hi" in done.stdout, "n0/n0" in done.stdout) == (0, True, True)
