import json
import re
from datetime import UTC, datetime

import pytest

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.program import compile_expression, compile_template
from planrun._plan.errors import Mistake
from tests.expressions.evaluating import NAMES, complaint_of, table, value_of
from tests.support.programs import ROOT

VALUES = r"""
    [n * price, 1 + 0.5, 7 / 2, 7 / 2.0, -7 % 2, 7 % 2.0, 1 < 1.5, 2 == 2.0]
        =>  [5.0, 1.5, 3, 3.5, -1, 1.0, true, true]
    [int('0'), int(' -007 '), double('1e3'), bool('true')]  =>  [0, -7, 1000.0, true]
    [true == 1, 1 in [true], size({1: 'a', true: 'b'}), n > 1 ? 1 : 'x']  =>  [false, false, 2, 1]
    [1 / 0 > 1 || true, 1 / 0 > 1 && false, [0, 1].exists(x, 1 / x == 1)]  =>  [true, false, true]
    [keys({'b': 1, 'a': 2}), {'b': 1, 'a': 2}.values(), {'b': 1, 'a': 2}.map(k, k)]
        =>  [["a", "b"], [2, 1], ["a", "b"]]
    {'b': 1, 10: 1, 9: 1, true: 1}.keys()  =>  [true, 9, 10, "b"]
    [min(xs), xs.max(), max(1, 2.5, 2), min(words), abs(-2), price.abs()]  =>  [1, 3, 2.5, "a", 2, 2.5]
    [range(3), range(1, 3), range(5, 0, -2), range(-1), 2.0.range()]  =>  [[0, 1, 2], [1, 2], [5, 3, 1], [], [0, 1]]
    [round(2.675, 2), round(2.5), round(-2.5), round(1250, -2), 7.round(2)]  =>  [2.68, 3, -3, 1300, 7]
    [merge({'a': 1, 'b': 1}, {'a': 2}), [{'a': 1}, {'a': 3}].merge()]  =>  [{"a": 2, "b": 1}, {"a": 3}]
    [url_encode('a b/é&~'), 5.url_encode()]  =>  ["a%20b%2F%C3%A9%26~", "5"]
    [xs.reduce(t, x, 0, t + x), reduce([], t, x, 'none', x), sum([])]  =>  [6, "none", 0]
    rows.groupBy(r, r.kind).transformMap(k, v, v.map(r, r.qty).sum())  =>  {"a": 1, "b": 7}
    [xs.transformList(i, x, i > 0, i * x), xs.all(i, x, i < 3), row.exists(k, v, v == 7)]  =>  [[1, 4], true, true]
    rows.transformMapEntry(i, r, {string(i): r.qty})  =>  {"0": 2, "1": 1, "2": 5}
    [sets.contains(xs, [1.0]), sets.equivalent(words, ['a', 'b']), sets.intersects(xs, [9])]  =>  [true, true, false]
    [regex.extract('v1.2', r'v(\d)').value(), regex.extract('a', 'b').hasValue()]  =>  ["1", false]
    [regex.extractAll('a1 é22', r'\d+'), regex.replace('é b', r'(\S) (\S)', r'\2\1')]  =>  [["1", "22"], "bé"]
    [regex.replace('aaa', 'a', 'b', 2), regex.replace('éa', '', '-')]  =>  ["bba", "-é-a-"]
    [xs.indexOf(2), words.lastIndexOf('b'), xs.contains(4), 'll' in word, xs.join('-')]
        =>  [2, 2, false, true, "3-1-2"]
    [[2, 1.5, 1].sort(), rows.sortBy(r, [r.kind, -r.qty]).map(r, r.qty)]  =>  [[1, 1.5, 2], [1, 5, 2]]
    ['%03d|%-3s|%5.1f'.format([7, 'a', price]), string(1e6), string(price)]  =>  ["007|a  |  2.5", "1e+06", "2.5"]
    [timestamp('2026-01-31') + duration('1d') * 2, duration('1.5s')]  =>  ["2026-02-02T00:00:00Z", "1.5s"]
    [has(row.a.b), has(row.owner.name), has(row['a-b']), row.owner.?name.orValue('none')]
        =>  [false, false, true, "none"]
    [log.lines, log['text'], has(log.text), log.?ok.value(), log.items]
        =>  [["one", "two"], "one\n\ntwo\r\n", true, true, []]
    [loop.items.filter(i, i.ok).map(i, i.data), loop.failure.kind]  =>  [[[1]], "TOOL_ERROR"]
    [has(log.items), loop.items.map(i, has(i.items))]  =>  [true, [false, false, false]]
    [never.state, has(never.text), never.?text.orValue('none')]  =>  ["pending", false, "none"]
    [parse_json(json(never)).text, log == parse_json(json(log)), type(log) == map]  =>  ["", true, true]
    [size('a\x00b'), parse_json(r'["a\u0000", NaN, "\ud83d!", 1]')]  =>  [3, ["a\u0000", null, "\ufffd!", 1]]
    [[2.0, 0.0 / 0.0, 1].sort(), '\ud83d\ude00']  =>  [[1, 2.0, null], "😀"]
    xs.map(x, cel.bind(y, x * n, xs.filter(z, z < y).size() + size(words.map(w, w))))  =>  [6, 4, 6]
    [cel.bind(x, 1 / 0, 2), xs.map(n, .n + n)]  =>  [2, [5, 3, 4]]
    xs.reduce(t, x, [], t + [t])  =>  [[], [[]], [[], [[]]]]
    xs.reduce(t, x, [], t + [x] + [size(t)])  =>  [3, 0, 1, 2, 2, 4]
    [1, 2].map(y, xs.reduce(t, x, words, t + [y])) + [words]
        =>  [["b", "a", "b", 1, 1, 1], ["b", "a", "b", 2, 2, 2], ["b", "a", "b"]]
    xs.reduce(t, x, {'a': [], 'b': []}, {'a': t.a + [x], 'b': t.a})  =>  {"a": [3, 1, 2], "b": [3, 1]}
    xs.reduce(t, x, {'a': [], 'b': []}, x == 1 ? {'a': t.a, 'b': t.a} : {'a': t.a + [x], 'b': t.b})
        =>  {"a": [3, 2], "b": [3]}
    words.reduce(t, w, {}, merge(t, {w: t[?w].orValue(0) + 1}))  =>  {"a": 1, "b": 2}
"""


@pytest.mark.parametrize(("source", "expected"), table(VALUES))
def test_value(source, expected):
    assert repr(value_of(source)) == repr(json.loads(expected))


def test_a_bound_name_comes_before_a_type_and_the_newer_namespaces():
    names = {"list": [1], "math": 2, "regex": "a", "sets": [3]}
    source = "[list, math.abs(-math), regex.replace('a', 'b'), sets.contains(3), type(1) == int]"
    assert value_of(source, **names) == [[1], 2, "b", True, True]


def test_a_datetime_is_a_timestamp():
    assert value_of("now.getHours('Europe/Berlin')", now=datetime(2026, 7, 1, 22, tzinfo=UTC)) == 0


def test_a_withheld_name_fails_only_what_depends_on_it():
    assert value_of("withheld.path == 'a' || n == 2") is True
    assert "no value" in complaint_of("has(withheld.path) && n == 2")


def test_the_value_shares_nothing_with_what_was_read():
    value_of("row")["tags"].append("y")
    assert NAMES["row"]["tags"] == ["x"]


def test_a_program_keeps_nothing_between_evaluations():
    program = compile_expression("[1].map(x, x + size(n))")
    assert [program.evaluate({"n": n}.__getitem__, Budget()) for n in ("a", "ab")] == [[2], [3]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bump ${word} to ${n + 1}.", "Bump Héllo, you to 3."),
        ("${price}${n > 1}${xs}${row.address}", '2.5true[3,1,2]{"city":"Oslo"}'),
        ("""${ {'a': "}"}.a + '${' }""", "}${"),
        ("$${n} costs $5 {n}, it's ${n}$", "${n} costs $5 {n}, it's 2$"),
        ("", ""),
    ],
)
def test_template(text, expected):
    assert compile_template(text).evaluate(NAMES.__getitem__, Budget()) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [("a ${n", "never closed"), ("${}", "column 3"), ("${prose.data}", "find_json"), ("${row.?id}", "orValue")],
)
def test_a_template_that_fails(text, said):
    with pytest.raises(Mistake) as caught:
        compile_template(text).evaluate(NAMES.__getitem__, Budget())
    assert said in caught.value.message + caught.value.hint


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [1, "}"]}',
        'As [1] says (it\'s in [0, 1), too): {"a": [1, "}"]}. Done [2].',
        'Not {"b": "this longer example here"}, but:\r\n```json\r\n{"a": [1, "}"]}\r\n```',
        '<think>{"b": "a first and longer draft"}</think>{"a": [1, "}"]}',
        "```js\n{a: [1, '{}'], // note\n}\n```".replace("'{}'", '"}"'),
    ],
)
def test_find_json(text):
    assert value_of("find_json(text)", text=text) == {"a": [1, "}"]}


@pytest.mark.parametrize("text", ['See [1]: {"a": [1, 2], "b": ', '[{"a": 1}, {"a": 2', '{"a": [1] "b": 2}', "None."])
def test_find_json_never_takes_a_part_for_the_whole(text):
    assert "JSON" in complaint_of("find_json(text)", text=text)


@pytest.mark.parametrize(
    "text",
    [
        'name,note\nZoë,"a, b"\nAl,\n',
        '\ufeff"name","note"\r\n"Zoë","a, b"\r\n\r\nAl\r\n,\r\n',
        "name;note;\rZoë;a, b;\rAl;;",
        "\nname\tnote\nZoë\ta, b\nAl\t",
        "```csv\nname;note\nZoë;a, b\nAl;\n```\n",
        "sep=|\r\nname|note\r\nZoë|a, b\r\nAl|\r\n",
        'name , note\nZoë, "a, b"\nAl,',
    ],
)
def test_parse_csv(text):
    assert value_of("text.parse_csv()", text=text) == [{"name": "Zoë", "note": "a, b"}, {"name": "Al", "note": ""}]


@pytest.mark.parametrize(("text", "said"), [("a,b\n1,2,3", "line 2"), ("a,a\n1,2", "twice"), ('a\n"1\n2', "quote")])
def test_parse_csv_loses_no_cell(text, said):
    assert said in complaint_of("parse_csv(text)", text=text)


def test_the_examples_in_the_docs():
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \|$", (ROOT / "docs/expressions.md").read_text(), re.MULTILINE)
    assert len(rows) > 5
    assert [value_of(source) for source, _ in rows] == [json.loads(value) for _, value in rows]
