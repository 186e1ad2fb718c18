"""What one step costs, beside LangGraph and beside a bare commit."""

from functools import partial

from benchmarks.measuring import Case, measure, table
from benchmarks.no_ops import SHAPES, bare_commits, on_langgraph, on_planrun


async def report(steps: int, rounds: int) -> str:
    cases = {"commit": Case(steps, bare_commits)}
    for name, shape in SHAPES.items():
        cases[name] = Case(steps, partial(on_planrun, shape))
        cases[f"{name} peer"] = Case(steps, partial(on_langgraph, shape))
    costs = await measure(cases, rounds)

    pairs = {name: (costs[name], costs[f"{name} peer"]) for name in SHAPES}
    beside_langgraph = table(
        f"A no-op step, in µs, over {steps:,} steps",
        ["Work", "planrun", "LangGraph", "Times faster"],
        [(name, ours, theirs, f"{theirs.median / ours.median:.1f}") for name, (ours, theirs) in pairs.items()],
    )
    durable, commit = costs["Durable sequence"], costs["commit"]
    beside_a_commit = table(
        "A durable step beside the disk, in µs",
        ["Work", "planrun", "One SQLite commit", "Times the commit"],
        [("Durable sequence", durable, commit, f"{durable.median / commit.median:.2f}")],
    )
    return f"{beside_langgraph}\n\n{beside_a_commit}"
