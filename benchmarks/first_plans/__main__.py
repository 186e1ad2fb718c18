"""python -m benchmarks.first_plans prompts|score ROUND DIR"""

import argparse
import asyncio
import shutil
import textwrap
from collections import Counter
from pathlib import Path

from benchmarks.first_plans.harness import PLANS, PROGRAMS, VERDICTS, open_harness
from benchmarks.first_plans.rounds import ROUNDS


async def prompts(tasks, options):
    async with open_harness() as harness:
        await harness.start_servers(tasks)
        files = await harness.prompts(tasks, options.schemas)
    for name, text in files.items():
        (options.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (options.dir / name).write_text(text, encoding="utf-8")


async def score(tasks, options):
    counts = Counter()
    async with open_harness() as harness:
        await harness.start_servers(tasks)
        for task in tasks:
            scored = await harness.score(task, file := options.dir / f"{task.id}.json")
            counts[scored.verdict] += 1
            print(f"{task.id}: {scored.verdict}", flush=True)
            for line in scored.cause.splitlines():
                print("   ", textwrap.shorten(line, 900))
            if options.keep and scored.verdict == "right" and options.dir.resolve() != PLANS / options.round:
                (PLANS / options.round).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, PLANS / options.round)
    print(f"\nOf {len(tasks)}: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_plans")
    commands = parser.add_subparsers(required=True)
    helps = {
        prompts: "Write what a model sees to DIR.",
        score: "Run each DIR/ID.json, the arguments of a run_plan call.",
    }
    for command, said in helps.items():
        each = commands.add_parser(command.__name__, help=said, description=said)
        each.add_argument("round", choices=ROUNDS)
        each.add_argument("dir", type=Path)
        each.add_argument("--only", nargs="+", metavar="ID", help="Only these tasks.")
        each.set_defaults(command=command)
        if command is score:
            each.add_argument("--keep", action="store_true", help="Copy the right plans to where the tests run them.")
        else:
            each.add_argument("--schemas", action="store_true", help="Also what list_capabilities gives with schemas.")
    options = parser.parse_args()
    tasks = [task for task in ROUNDS[options.round] if not options.only or task.id in options.only]
    if unknown := set(options.only or []) - {task.id for task in tasks}:
        parser.error(f"Round {options.round} has no task {', '.join(sorted(unknown))}.")
    if missing := [program.name for program in PROGRAMS.values() if not program.exists()]:
        parser.error(f"Not installed: {', '.join(missing)}. Run make test-setup.")
    asyncio.run(options.command(tasks, options))


main()
