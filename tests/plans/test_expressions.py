import pytest

from tests.support.plans import cel, do, fallback, for_each, parallel, problems_of, run_plan, sequence

INPUTS = {"n": 2, "words": ["b", "a"], "row": {"a-b": 1, "id": 7}, "nul": "a\0b", "huge": 10**30, "code": cel("1/0")}


def value(literal, **keys):
    return sequence(result=cel(literal), **keys)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("[sum([1, 2.5]), [1, 2].sum(), sum([])]", [3.5, 3, 0]),
        ("json({'b': [null], 'a': {1: true}})", '{"a":{"1":true},"b":[null]}'),
        ("[head('héé', 2), tail(input.words, 1), input.words.head(-1), 'abc'.tail(0)]", ["hé", ["a"], [], ""]),
        ("'a,b'.split(',').join('+').upperAscii()", "A+B"),
        ("input.words.sort() + lists.range(2)", ["a", "b", 0, 1]),
        ("cel.bind(x, input.n, math.greatest(x, 1))", 2),
        ("base64.encode(b'a')", "YQ=="),
        ("input.row.?absent.orValue(3)", 3),
        ("has(input.absent) ? input.absent : 'default'", "default"),
        ("[input.row['id'], input.row.`a-b`, size(input.row)]", [7, 1, 2]),
        ("'input.absent' + r'\\d' // input.absent", "input.absent\\d"),
        ("[duration('90s'), timestamp('2026-01-05T00:00:00Z')]", ["90s", "2026-01-05T00:00:00Z"]),
        ("9223372036854775807", 2**63 - 1),
        ("input.code", cel("1/0")),
        ("[input.nul, head('a\\x00b', 3)]", ["a\0b", "a\0b"]),
        ("lists.range(20000).all(x, true)", True),
    ],
)
async def test_an_expression_gives_plain_json(source, expected):
    assert (await run_plan(value(source), INPUTS, journal=None)).result.data == expected


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("input.n / 0", "divide by zero"),
        ("input.huge + 1", "out of range"),
        ("json(1.0 / 0.0)", "JSON cannot hold"),
        ("input.row.?id", "orValue"),
        ("[input.row.?id]", "orValue"),
        ("sum(input.words)", "numbers"),
        ("input.row.idd", "Did you mean 'id'?"),
        ("'n' + input.n", "string(x)"),
    ],
)
async def test_an_expression_that_fails_fails_its_step_unstarted(source, said, workspace):
    result = (await run_plan(do("write_file", {"path": "a", "content": cel(f"dyn({source})")}), INPUTS)).result
    assert (result.state, result.effect) == ("failed", "none")
    assert said in result.failure.message + result.failure.hint
    assert not list(workspace.iterdir())


@pytest.mark.parametrize("name", ["list", "map", "type", "int", "string", "math", "lists", "optional", "size", "json"])
async def test_a_name_may_be_one_that_cel_uses(name):
    uses_cel = value("[math.abs(-1), lists.range(1).map(x, string(x)), type(1) == type(int('1'))]")
    loop = for_each(in_=f"{name}.data", as_=name, result=f"{{'{name}': {name}}}.{name} + 1")
    ran = await run_plan(sequence(uses_cel, value("[1]", bind=name), loop), journal=None)
    assert ran.result.data == [2]


X = value("1", bind="x")
USE = value("x.data")


@pytest.mark.parametrize(
    "plan",
    [
        sequence(sequence(X), USE),
        sequence(parallel(X), USE),
        sequence(fallback(X), USE),
        sequence(X, parallel(USE, USE, result="x.data")),
        sequence(X, for_each(value("2", bind="x"), in_=[0]), USE),
        sequence(X, value("2", bind="x", when=False), USE),
        sequence(X, result="x.data", finally_=[USE]),
    ],
)
async def test_a_name_is_seen_by_what_starts_after_it(plan):
    assert (await run_plan(plan, journal=None)).result.data == 1


@pytest.mark.parametrize(
    "plan",
    [
        sequence(USE, X),
        parallel(X, USE),
        sequence(for_each(X, in_=[0]), USE),
        sequence(for_each(in_=[0], as_="x"), USE),
        sequence(USE, bind="x"),
        value("1", bind="x", when="x.ok"),
    ],
)
async def test_a_name_out_of_view_is_refused(plan):
    assert [problem.message for problem in await problems_of(plan)] == ["'x' is not bound at this point."]


async def test_an_input_that_the_plan_asks_about_is_optional():
    plan = sequence(value("input.note", op_id="note", when="has(input.note)"))
    assert (await run_plan(plan)).states("note") == ["skipped"]
    assert (await run_plan(plan, {"note": "hi"})).result.data == "hi"
