"""Whether ten times the steps take ten times as long."""

from functools import partial

from benchmarks.measuring import Case, measure, table
from benchmarks.no_ops import SHAPES, on_planrun

_FACTOR = 10


async def report(steps: int, rounds: int) -> str:
    rows = []
    for name, shape in SHAPES.items():
        prepare = partial(on_planrun, shape)
        costs = await measure({"few": Case(steps, prepare), "many": Case(steps * _FACTOR, prepare)}, rounds)
        few, many = costs["few"], costs["many"]
        rows.append((name, few, many, f"{_FACTOR * many.median / few.median:.1f}"))
    header = ["Work", f"{steps:,} steps", f"{steps * _FACTOR:,} steps", "Times as long in all"]
    return table("Longer plans, in µs a step", header, rows)
