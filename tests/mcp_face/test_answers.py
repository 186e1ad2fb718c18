"""What a failed run's answer tells."""

from planrun import tool
from tests.mcp_face.host import hosting_here
from tests.support.plans import cel, do, for_each, sequence, shell


@tool(read_only=True)
def orders():
    return [{"id": number, "note": "x" * 50} for number in range(300)]


@tool(read_only=True)
def look(id):
    return f"order {id}"


def refund(id, memo=""):
    if id == 150:
        raise ValueError("too old")


FUNCTIONS = {"orders": orders, "look": look, "refund": refund}


async def test_the_answer_is_enough_to_write_the_next_plan():
    pay = do("refund", {"memo": "m" * 5000, "id": cel("item")})
    each = for_each(do("look", {"id": cel("item")}, bind="seen"), pay, in_="all.data.map(o, o.id)")
    plan = sequence(do("orders", bind="all"), do("list_dir"), shell("echo hi", bind="said"), each)
    async with hosting_here(functions=FUNCTIONS) as host:
        told = await host("run_plan", plan=plan)
        rest = await host("get_run", run=told["run"], offset=told["next_offset"])
    failing, *others = told["steps"]
    assert (failing["cap"], failing["item"], failing["args"]["id"]) == ("python.refund", 150, 150)
    assert (failing["failure"]["message"], len(failing["args"]["memo"])) == ("ValueError: too old", 500)
    assert [(step["cap"], step["bind"]) for step in others] == [
        ("python.orders", "all"),
        ("executor.run_command", "said"),
    ]
    assert told["counts"] == {"succeeded": 304, "failed": 1}
    first, *refunds = told["side_effects"] + rest["side_effects"]
    assert (first["args"], first["outcome"]) == ({"command": "echo hi"}, "done")
    assert [(each["item"], each["args"]["id"]) for each in refunds] == [(number, number) for number in range(150)]
    listed, said, seen = told["bound"]
    assert (listed["size"], listed["data"][:9], said["text"], seen["text"]) == (300, '[{"id":0,', "hi\n", "order 150")


async def test_work_in_doubt_and_an_operators_own_failure_are_told():
    async with hosting_here(functions=FUNCTIONS, config={"timing": {"grace": 0.01}}) as host:
        cut_short = await host("run_plan", plan=shell("sleep 60", timeout=0.2))
        loop = await host("run_plan", plan=sequence(do("orders", bind="all"), for_each(in_="all.data[0].rows")))
    assert [each["outcome"] for each in cut_short["side_effects"]] == ["may have happened"]
    (operator,) = loop["failed_operators"]
    assert (operator["op"], "rows" in operator["failure"]["message"], loop["side_effects"]) == ("for_each", True, [])


async def test_a_run_that_went_well_lists_its_steps_unless_they_are_many():
    async with hosting_here(functions=FUNCTIONS) as host:
        few, many = [await host("run_plan", plan=for_each(do("orders"), in_=[0] * size)) for size in (3, 101)]
        page = await host("get_run", run=few["run"], op_id=few["steps"][0]["op_id"], part="structured", limit=9)
    assert (len(few["steps"]), many["steps"], many["counts"], page["text"]) == (3, [], {"succeeded": 101}, '[{"id":0,')


async def test_work_that_failed_its_expect_is_told_as_done():
    async with hosting_here(functions=FUNCTIONS) as host:
        step = await host("run_plan", plan=do("refund", {"id": 1}, expect="result.text == 'paid'"))
        loop = await host("run_plan", plan=for_each(in_=[1, 2], result="item", expect="size(result.data) == 3"))
    assert [each["outcome"] for each in step["side_effects"]] == ["done"]
    assert loop["result"]["failure"]["message"].endswith("The output was: [1, 2]")


async def test_a_steps_warning_has_the_form_of_the_checks(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    send = do("refund", {"id": 1, "memo": cel("said.text")}, op_id="send")
    plan = sequence(do("look", {"id": {"$env": "TOKEN"}}, bind="said"), send, inputs={"idle": {"default": 1}})
    async with hosting_here(functions=FUNCTIONS, config={"secrets": ["TOKEN"]}) as host:
        warnings = (await host("run_plan", plan=plan))["warnings"]
    assert [each["place"] for each in warnings] == ["send", "inputs.idle"]
    assert [list(each) for each in warnings] == [["place", "message", "hint"]] * 2


async def test_a_failure_is_advised_in_a_models_terms():
    async with hosting_here() as host:
        step = await host("run_plan", plan=do("run_command", {"argv": cel("'ls'")}))
        loop = await host("run_plan", plan=for_each(in_="dyn({'next': '', 'rows': []})"))
    assert "list_capabilities" in step["steps"][0]["failure"]["hint"]
    assert loop["result"]["failure"]["hint"] == "It has a list under 'rows'."
