"""What one step costs, beside LangGraph, DBOS, bare asyncio and a bare commit."""

from functools import partial
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.measuring import Case, measure, table
from benchmarks.no_ops import SHAPES, bare_commits, on_asyncio, on_dbos, on_langgraph, on_planrun

CHART = Path(__file__).parents[1] / ".tools/step-cost.svg"
_TARGETS = {"Sequence": 10, "Fan-out": 5, "Durable sequence": 3, "Durable fan-out": 8}
_PEERS = ("planrun", "LangGraph", "DBOS", "Bare asyncio")


async def report(steps: int, rounds: int) -> str:
    cases = {"commit": Case(steps, bare_commits)}
    for name, shape in SHAPES.items():
        third = {"DBOS": on_dbos} if shape.durable else {"Bare asyncio": on_asyncio}
        for peer, prepare in {"planrun": on_planrun, "LangGraph": on_langgraph, **third}.items():
            cases[f"{name}/{peer}"] = Case(steps, partial(prepare, shape))
    costs = await measure(cases, rounds)
    by_shape = {
        name: {peer: costs[f"{name}/{peer}"] for peer in _PEERS if f"{name}/{peer}" in costs} for name in SHAPES
    }
    draw(by_shape, CHART)

    rows = [
        (
            name,
            *(each.get(peer, "") for peer in _PEERS),
            f"{each['LangGraph'].median / each['planrun'].median:.1f}",
            _TARGETS[name],
        )
        for name, each in by_shape.items()
    ]
    beside_peers = table(
        f"A no-op step, in µs, over {steps:,} steps", ["Work", *_PEERS, "Times LangGraph", "Target"], rows
    )
    durable, commit = by_shape["Durable sequence"]["planrun"], costs["commit"]
    beside_a_commit = table(
        "A durable step beside the disk, in µs",
        ["Work", "planrun", "One SQLite commit", "Ratio", "Target"],
        [("Durable sequence", durable, commit, f"{durable.median / commit.median:.2f}", 1.5)],
    )
    return f"{beside_peers}\n\n{beside_a_commit}"
