"""The fuzzers' target for expressions and templates. It raises for anything but a value or a clear mistake."""

import msgspec

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.inference import infer
from planrun._plan.cel.program import compile_expression, compile_template
from planrun._plan.cel.types import from_value, result_of
from planrun._plan.errors import Mistake
from planrun._plan.results import NOT_REACHED, succeeded

_NAMES = {"n": 3, "s": "a,b\n1,\0\ud83d", "xs": [1, 2.5, float("nan")], "m": {"a": [{}], "b": None}}
_TYPES = {name: from_value(value) for name, value in _NAMES.items()} | {"r": result_of()}
_NAMES |= {"r": succeeded('{"a": 1}'), "never": NOT_REACHED}

EXPRESSIONS = [
    "has(m.a) && r.data.?a.orValue(0) < n ? [1u, -2e3, b'\\x00', r'\\d'] : {'k': null, ?1: m[?'b']}",
    "xs.filter(x, x > 0).sortBy(x, -x).reduce(t, x, [], t + [round(x, 1)]).groupBy(x, string(x))",
    "m.transformMap(k, v, '%s %.2f'.format([v, n])).merge({'c': range(n).sum()}).keys()",
    "regex.replace(s, '(a)|b*', r'\\1').split('').join(url_encode(s)).matches('^a')",
    "[parse_csv(s), find_json('See [1] and {a: [2,],}'), parse_json(json(r)), never.text]",
    "cel.bind(t, timestamp('2026-01-05T00:00:00Z') + duration('1h'), t.getHours('Europe/Oslo'))",
    "Bump ${s} to ${ {'a': '}'}.a } $${n}",
]


def try_expression(text):
    """Whether the text gives a value as an expression. It is tried as a template too."""
    _gives_value(compile_template, text)
    return _gives_value(compile_expression, text)


def _gives_value(compile_text, text):
    try:
        program = compile_text(text, _NAMES)
        infer(program, _TYPES)
        assert all(read.path for read in program.reads)
        msgspec.json.encode(program.evaluate(_NAMES.__getitem__, Budget(200_000)))
    except Mistake as mistake:
        (mistake.message + mistake.hint).encode()
        return False
    return True
