import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest

from planrun._plan.cel.budget import QUICK_COST, Budget, Exhausted, Interrupted
from planrun._plan.cel.program import compile_expression
from planrun._plan.results import succeeded
from tests.expressions.evaluating import value_of

SHARED = "range(60).reduce(t, x, [1], [t, t])"


def cost_of(source, size):
    names = {"xs": list(range(size)), "log": succeeded("line\n" * size)}
    budget = Budget()
    compile_expression(source).evaluate(names.__getitem__, budget)
    return budget.spent


@pytest.mark.parametrize(
    "source",
    [
        "xs.filter(x, x > 1).map(x, {'n': x}).sortBy(r, -r.n)",
        "xs.groupBy(x, x % 7).keys() + xs.distinct()",
        "xs.filter(x, x in xs.map(y, y * 2))",
        "xs.map(i, log.lines[i])",
        "xs.reduce(t, x, [], x in t ? t : t + [x] + [-x])",
        "xs.reduce(t, x, {}, merge(t, {x: size(t)}))",
        "xs.reduce(t, x, {'sum': 0, 'all': []}, {'sum': t.sum + x, 'all': t.all + [t.sum]})",
    ],
)
def test_the_cost_is_linear_and_always_the_same(source):
    assert cost_of(source, 200) == cost_of(source, 200)
    assert cost_of(source, 2000) < 12 * cost_of(source, 200)


@pytest.mark.parametrize(
    "source",
    [
        "range(1e12)",
        "range(60).reduce(t, x, 'a', t + t)",
        "range(60).reduce(t, x, [1], t + t)",
        "text.replace('', text)",
        "range(5000).map(i, text).join()",
        "range(5000).map(i, text)",
        "range(5000).map(i, {text: 1})",
        "'%999999999d'.format([1])",
        "regex.replace(text, 'a', text)",
        SHARED,
        f"{SHARED} == {SHARED}",
        f"json({SHARED})",
        f"'%s'.format([{SHARED}])",
        f"{SHARED}.flatten(99)",
        f"[{SHARED}].distinct()",
        f"[{SHARED}].sort()",
    ],
)
def test_what_would_fill_memory_is_refused_first(source):
    value_of("'a'.matches('a')")
    tracemalloc.start()
    try:
        with pytest.raises(Exhausted, match="100,000 units") as caught:
            value_of(source, 100_000, text="a" * 10_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
    assert "expression_cost" in caught.value.hint


def test_exhaustion_is_not_absorbed():
    with pytest.raises(Exhausted):
        value_of("size(range(1e6)) > 0 || true", QUICK_COST)


def test_another_thread_interrupts_it():
    started = Event()
    budget = Budget(10**15)
    program = compile_expression("xs.all(a, xs.all(b, xs.all(c, a + b + c >= 0)))")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(program.evaluate, lambda name: started.set() or list(range(10_000)), budget)
        started.wait()
        budget.interrupt()
        with pytest.raises(Interrupted):
            running.result()


def test_a_long_list_is_sorted_in_parts_and_stably(monkeypatch):
    monkeypatch.setattr("planrun._plan.cel.ordering._RUN", 4096)
    xs = Random(1).choices(range(3000), k=40_000)
    assert value_of("[xs.sort(), xs.sortBy(x, x % 5)]", xs=xs) == [sorted(xs), sorted(xs, key=lambda x: x % 5)]
