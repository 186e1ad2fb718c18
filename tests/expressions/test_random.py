"""Seeded random expressions: against the library of the first release, against their inferred types, and mangled."""

from random import Random

import pytest

from planrun._plan.cel.budget import Budget
from planrun._plan.cel.inference import infer
from planrun._plan.cel.program import compile_expression
from planrun._plan.cel.types import from_value, result_of
from planrun._plan.errors import Mistake
from planrun._plan.results import Result
from tests.expressions.random_expressions import NAMES, random_expression
from tests.fuzz.expressions import EXPRESSIONS, try_expression

TYPES = {
    name: result_of(from_value(value.data)) if type(value) is Result else from_value(value)
    for name, value in NAMES.items()
}


def evaluate(source):
    return compile_expression(source, NAMES).evaluate(NAMES.__getitem__, Budget())


def test_what_gave_a_value_in_the_first_release_gives_the_same():
    pytest.importorskip("cel_expr_python")
    from tests.expressions.oracle import NO_VALUE, old_value

    random = Random(1)
    compared = 0
    for source in (random_expression(random) for _ in range(2000)):
        # It was handed only the parts of a result that the text named, which the oracle leaves out.
        if "has(r.items)" in source or "has(never.text)" in source:
            continue
        try:
            value = evaluate(source)
        except Mistake as mistake:
            value = mistake
            if "it gave an optional" in mistake.message:
                continue  # The library crashes on a map that holds one.
        if (expected := old_value(source, NAMES)) is not NO_VALUE:
            assert repr(value) == repr(expected), source
            compared += 1
    assert compared > 1000


def test_what_gives_a_value_is_never_refused_and_has_its_inferred_kind():
    random = Random(2)
    refused = 0
    for source in (random_expression(random) for _ in range(1500)):
        inferred = infer(compile_expression(source, NAMES), TYPES)
        refused += bool(inferred.problems)
        try:
            kind = evaluate(f"cel.bind(v, {source}, [string(type(v)), v])")[0]
        except Mistake:
            continue
        kind = kind.removeprefix("google.protobuf.").removesuffix("_type").lower()
        assert kind in inferred.type.kinds or (kind == "uint" and "int" in inferred.type.kinds), source
        # Operands of a fixed type are refused even where they are never evaluated, as they always were.
        assert all("does not take" in problem.message for problem in inferred.problems), source
        if inferred.problems:
            oracle = pytest.importorskip("tests.expressions.oracle")
            assert oracle.old_value(source, NAMES) is oracle.NO_VALUE, source
    assert refused > 100


def test_mangled_text_gives_a_value_or_a_mistake():
    random = Random(3)
    pieces = [
        *"()[]{}?.:,'\"\\`-!$\0\n\ud83d",
        "${",
        "r'",
        "b'",
        "'''",
        "//",
        "0x",
        "1e",
        "\\u",
        "has(",
        " in ",
        ".map(",
    ]
    outcomes = set()
    for _ in range(1500):
        text = random.choice([random_expression(random, 2), random.choice(EXPRESSIONS)])
        for _ in range(random.randrange(3)):
            at = random.randrange(len(text) + 1)
            text = text[:at] + random.choice(pieces) + text[at + random.randrange(3) :]
        outcomes.add(try_expression(text))
    assert outcomes == {True, False}
