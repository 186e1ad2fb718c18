"""Runs one long plan, and prints its seconds and this process's peak memory: long_plan.py OP STEPS [JOURNAL]."""

import asyncio
import re
import sys
import time
from pathlib import Path

import planrun


async def no_op() -> None:
    pass


async def main(op: str, steps: str, journal: str | None = None) -> None:
    plan = {"op": op, "children": [{"op": "do", "cap": "python.no_op"} for _ in range(int(steps))]}
    async with planrun.Runtime(functions={"no_op": no_op}, journal=journal) as runtime:
        await (await runtime.start(plan["children"][0])).wait()  # Pays for imports.
        start = time.perf_counter()
        if not (await (await runtime.start(plan)).wait()).result.ok:
            sys.exit("The plan failed.")
        seconds = time.perf_counter() - start
    # Not getrusage, whose peak is inherited from the parent.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(seconds, int(peak) * 1024 / 1e6)


asyncio.run(main(*sys.argv[1:]))
