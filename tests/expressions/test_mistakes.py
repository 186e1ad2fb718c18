import pytest

from planrun._plan.cel.program import compile_expression
from tests.expressions.evaluating import NAMES, complaint_of, table

SAID = r"""
    1 + row.idd  =>  failed at 'row.idd': there is no key 'idd'. Here row is a map with the keys a-b, address, id
    row.idd  =>  Did you mean 'id'?
    row.city  =>  under row.address
    rows.qty  =>  rows is a list of 3 items (the first is a map with the keys kind, qty)
    rows.qty  =>  list.map(x, x.qty)
    'n: ' + n  =>  string(x)
    log.text.length  =>  size(x)
    log.txt  =>  Did you mean 'text'?
    xs[-1]  =>  list[size(list) - 1]
    xs[3]  =>  out of range
    n / 0  =>  divide by zero
    9223372036854775807 + n  =>  overflow
    json(1.0 / 0.0)  =>  JSON cannot hold
    [row.?id]  =>  orValue
    xs.filter(x, x)  =>  x is an int
    word ? 1 : 2  =>  true or false
    sum(words)  =>  numbers
    rows.sort()  =>  sortBy
    word.matches('(?=a)')  =>  lookahead
    never.text  =>  never reached
    never['text']  =>  never reached
    never['te' + 'xt']  =>  never reached
    never.?text.value()  =>  no value
    [never].map(x, x.lines)  =>  never reached
    loop.items.map(i, i.text)  =>  never reached
    loop.data.map(x, x)  =>  loop.items.filter(i, i.ok).map(i, i.data)
    size(loop.data)  =>  loop.items.filter(i, i.ok).map(i, i.data)
    prose.data.total  =>  find_json(prose.text)
    command.data.total  =>  parse_json(command.text)
    xs.unique()  =>  distinct
    len(xs)  =>  size(x)
    word.toLowerCase()  =>  lowerAscii
    price.toFixed(2)  =>  '%.2f'
    word.startswith('a')  =>  startsWith
    xs.fliter(x, true)  =>  list.filter(x, test)
    xs.find(x, x > 1)  =>  list.filter(x, test)[0]
    JSON.parse(word)  =>  parse_json
    Object.keys(row)  =>  keys(map)
    math.max(1, 2)  =>  max(list)
    word.split()  =>  split(string, string, int?)
    xs.reduce(t, x, t + x)  =>  list.reduce(total, x, start, step)
    n > 1 and n < 3  =>  &&
    not log.ok  =>  ! for not
    n === 2  =>  Write ==
    xs.map(x => x)  =>  list.map(x, x.name)
    rows.max(r, r.qty)  =>  list.map(x, value).max()
    rows.sum(r, r.qty)  =>  list.map(x, value).sum()
    rows.sort(r, r.qty)  =>  list.sortBy(x, key)
    xs.reduce((a, x) => a + x, 0)  =>  list.reduce(total, x, start, step)
    duration('48h').getDays()  =>  getHours() / 24
    timestamp('2026-01-05').format('%Y')  =>  string(t).substring
    page.structured.total  =>  read page.data
    xs[1:3]  =>  slice
    f'{n}'  =>  $template
    [x for x in xs]  =>  list.filter(x, test).map
    nothing ?? 1  =>  orValue
    row?.id  =>  a.?b
    1 if n else 2  =>  test ? a : b
    '\d'  =>  raw string
"""


@pytest.mark.parametrize(("source", "said"), table(SAID))
def test_a_mistake_says(source, said):
    assert said in complaint_of(source)


def test_a_mistake_shows_no_bulky_value():
    said = complaint_of("[text + wide]", text="private " * 1000, wide={f"key{n}": "private" for n in range(1000)})
    assert "8,000 characters" in said
    assert "private" not in said
    assert len(said) < 500


@pytest.mark.parametrize("source", ["'\\\ud83d'", "row['\ud83d']"])
def test_a_mistake_spells_out_half_an_emoji(source):
    assert b"\\ud83d" in complaint_of(source).encode()


def test_a_null_that_the_caller_cannot_use_is_explained():
    assert "loop.items.filter" in compile_expression("loop.data").null_hint(NAMES.__getitem__)
    assert not compile_expression("page.data").null_hint(NAMES.__getitem__)


@pytest.mark.parametrize(
    "source",
    [
        "(" * 5000 + "1" + ")" * 5000,
        "[" * 5000,
        "1" + " + 1" * 5000,
        "row" + ".a" * 5000,
        "!-" * 5000 + "n",
        "has(row" + ".a" * 5000 + ")",
        "range(5000).reduce(t, x, [], [t])",
    ],
    ids=lambda source: source[:12],
)
def test_deep_nesting_is_a_mistake(source):
    assert "nested too deeply" in complaint_of(source)
