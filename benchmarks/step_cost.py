"""What one step costs, beside LangGraph, DBOS, bare asyncio and a bare commit."""

from functools import partial
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.measuring import Case, measure, table
from benchmarks.no_ops import SHAPES, bare_commits, commits_on_a_thread, on_asyncio, on_dbos, on_langgraph, on_planrun

CHART = Path(__file__).parents[1] / ".tools/step-cost.svg"
_TARGETS = {"Sequence": 10, "Fan-out": 5, "Durable sequence": 3, "Durable fan-out": 8}
_SHORT_LOG = "PRAGMA wal_autocheckpoint = 128"
_FLOORS = {
    "One bare commit": (partial(bare_commits, ""), 1.5),
    "The same, with the journal's short log": (partial(bare_commits, _SHORT_LOG), ""),
    "The same, awaited on a thread": (partial(commits_on_a_thread, _SHORT_LOG), ""),
}
_PEERS = ("planrun", "LangGraph", "DBOS", "Bare asyncio")


async def report(steps: int, rounds: int) -> str:
    cases = {name: Case(steps, prepare) for name, (prepare, _) in _FLOORS.items()}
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
    durable = by_shape["Durable sequence"]["planrun"]
    beside_a_commit = table(
        f"A durable step, of {durable.median:,.0f} µs, beside the disk",
        ["Beside", "µs", "Ratio", "Target"],
        [
            (name, costs[name], f"{durable.median / costs[name].median:.2f}", target)
            for name, (_, target) in _FLOORS.items()
        ],
    )
    return f"{beside_peers}\n\n{beside_a_commit}"
