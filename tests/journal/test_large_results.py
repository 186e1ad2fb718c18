import asyncio
import base64
import json
import random

import msgspec
import pytest

from planrun import Journal, JournalError, Runtime
from planrun._faces.cli.display import json_events
from planrun._faces.cli.display.text import as_json
from planrun._journal.packing import Packer
from planrun._journal.unpacking import Unpacker
from planrun._plan.results import Result, succeeded
from planrun._record.flat import Event
from tests.journal.inside import execute
from tests.support.plans import cel, do, fallback, finish, for_each, parallel, sequence

SIZE = 300_000


def noise(size, seed=0):
    """It cannot be compressed by much, so a second copy would show."""
    return base64.b85encode(random.Random(seed).randbytes(size * 4 // 5)).decode()


TEXT = "\n".join(noise(999, seed) for seed in range(SIZE // 1000))
ROWS = [{"name": noise(300, seed), "id": seed, "é": 1.0} for seed in range(SIZE // 330)]
PAGE = {"rows": ROWS, "next": None}
DOCUMENT = {"title": "é", "body": TEXT}


def stored_bytes(home):
    sizes = "SELECT total(length(body)) FROM events UNION ALL SELECT total(length(body)) FROM parts"
    return sum(size for (size,) in execute(home / "journal.db", sizes))


def read_back(run):
    with Journal() as journal:
        return list(journal.events(run))


def nested(node, **keys):
    race = {"op": "race", "children": [sequence(node, **keys)]}
    return sequence(parallel(for_each(fallback(race), in_="[1]")))


GET = do("get", bind="x", idempotent=True)


@pytest.mark.parametrize(
    ("value", "plan"),
    [
        (TEXT, nested(GET)),
        (PAGE, nested(GET)),
        ("\ufeff" + json.dumps(PAGE), nested(GET)),
        (TEXT, nested(GET, result="x.text")),
        (TEXT, nested(GET, result="x.lines")),
        (TEXT, nested(GET, result="{'again': [x.text]}")),
        (PAGE, nested(GET, result="x.data")),
        (PAGE, nested(GET, result="x.data.rows")),
        (DOCUMENT, nested(GET, result="x.data.body")),
        (PAGE, sequence(GET, do("take", {"what": cel("x.data.rows"), "and": cel("x.text")}))),
        ([TEXT[:150_000], TEXT[150_000:]], sequence(GET, for_each(do("take", {"what": cel("item")}), in_="x.data"))),
    ],
    ids=lambda _: "",
)
async def test_a_result_is_stored_once_and_read_back_as_it_was(home, value, plan):
    async with Runtime(functions={"get": lambda: value, "take": lambda **_: None}) as runtime:
        ran = await finish(await runtime.start(plan))
    assert ran.state == "succeeded"
    assert msgspec.json.encode(read_back(ran.run)) == msgspec.json.encode(ran.events)
    assert SIZE * 0.9 < stored_bytes(home) < SIZE * 1.2


async def test_an_operator_that_ends_after_a_resume_shares_the_result_too(home):
    gate = asyncio.Event()

    async def wait():
        if not gate.is_set():
            raise OSError("not yet")

    plan = sequence(parallel(sequence(GET, do("wait"), result="x.data.rows")))
    async with Runtime(functions={"get": lambda: PAGE, "wait": wait}) as runtime:
        failed = await finish(await runtime.start(plan))
        gate.set()
        ran = await finish(await runtime.resume(failed.run))
    assert read_back(ran.run)[-1].result.items[0].data == ROWS
    assert stored_bytes(home) < SIZE * 1.2


async def test_events_that_are_read_back_hold_a_result_once():
    async with Runtime(functions={"get": lambda: PAGE}) as runtime:
        ran = await finish(await runtime.start(sequence(fallback(sequence(GET)))))
    results = [event.result for event in read_back(ran.run) if event.result]
    assert (len(results), len({(id(result.text), id(result.data)) for result in results})) == (5, 1)


async def test_the_log_never_holds_a_whole_result(home):
    async with Runtime(functions={"get": lambda: "x" * 10_000_000}) as runtime:
        await finish(await runtime.start(nested(GET)))
        assert sum(file.stat().st_size for file in home.rglob("*") if file.is_file()) < 13_000_000


@pytest.mark.parametrize("statement", ["DELETE FROM parts WHERE part = 1", "UPDATE parts SET is_text = 0"])
async def test_a_result_that_is_not_whole_is_an_error_that_says_so(home, statement):
    async with Runtime(functions={"get": lambda: TEXT}) as runtime:
        ran = await finish(await runtime.start(GET))
    execute(home / "journal.db", statement)
    with pytest.raises(JournalError, match="damaged"):
        read_back(ran.run)


def packed_and_read(events):
    bodies, parts = Packer().pack(events)
    rows = {(value, part): rest for value, part, *rest in (part.row() for part in parts)}
    unpacker = Unpacker(1, lambda _query, _run, *key: [rows[key]])
    return [unpacker.event(body.decode()) for body in bodies], sum(len(body) for *_, body in rows.values())


def test_blocks_and_structured_content_that_repeat_the_text_are_not_stored_again():
    halves = [TEXT[:150_000], TEXT[150_000:]]
    blocks = [{"type": "text", "text": half, "annotations": {"priority": 1}} for half in halves]
    events = [Event("node_state", result=succeeded("\n".join(halves), {"result": halves}, blocks))]
    read, size = packed_and_read(events)
    assert (read, size < SIZE * 1.01) == (events, True)


def random_value(dice, earlier, depth=0):
    """Values that recur, and others that differ from them only in a type or in the order of their keys."""
    kind = dice.choice(["scalar", "text", "earlier", "alike"] + ["list", "dict"] * (4 - depth))
    size = dice.choice([0, 1, 2, 3, 40 if depth > 1 else 2])
    if kind == "list":
        value = [random_value(dice, earlier, depth + 1 + size // 20) for _ in range(size)]
    elif kind == "dict":
        value = {str(key): random_value(dice, earlier, depth + 1 + size // 20) for key in dice.sample(range(50), size)}
    elif kind == "text":
        value = dice.choice(["a", "é\n", '"\\', "\0\x7f\u2028", "😀\r\n"]) * dice.choice([1, 300, 600])
    elif kind == "earlier":
        value = dice.choice(earlier)
    elif kind == "alike":
        text = json.dumps(dice.choice(earlier), sort_keys=dice.random() < 0.5)
        value = json.loads(text.replace(*dice.choice([("true", "1"), ("1.0", "1"), ("", "")])))
    else:
        value = dice.choice([None, True, 1, 1.0, ""])
    earlier += [value] * (len(repr(value)) < 20_000)
    return value


def random_events(seed):
    dice, earlier = random.Random(seed), [None]

    def result(items=None):
        value = random_value(dice, earlier)
        text = value if isinstance(value, str) else json.dumps(value, indent=dice.choice([None, 1]))
        data = dice.choice([value, succeeded(text).lines, random_value(dice, earlier)])
        return Result("succeeded", "finished", None, text, data, items, dice.choice([None, [value]]))

    return [
        Event("node_state", args=random_value(dice, earlier), items=[random_value(dice, earlier)]),
        Event("node_state", result=result(), winner="a"),
        Event("plan_complete", result=result([result(), result([result()]), result([])])),
    ]


def test_random_events_come_back_byte_for_byte(monkeypatch):
    monkeypatch.setattr("planrun._journal.packing.PART_SIZE", 700)
    for seed in range(60):
        events = random_events(seed)
        assert msgspec.json.encode(packed_and_read(events)[0]) == msgspec.json.encode(events), seed


def test_json_that_is_written_piece_by_piece_is_the_same(monkeypatch, capsys):
    monkeypatch.setattr(json_events, "_PIECE", 250)
    for seed in range(20):
        events = random_events(seed)
        json_events.say_events(events)
        assert capsys.readouterr().out == "".join(f"{as_json(event.to_dict())}\n" for event in events), seed
