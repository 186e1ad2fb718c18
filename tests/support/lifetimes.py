"""Starts planrun in the background, and follows the processes that a plan starts."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import PLANRUN


@contextmanager
def running(plan, *args, stdout=subprocess.PIPE):
    path = Path(f"plan-{id(plan)}.json")
    if not path.exists():
        path.write_text(json.dumps(plan))
    command = [*PLANRUN, "run", path, *args]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, op_id, state):
    """Read the events of a run with --json, up to that one."""
    for line in process.stdout:
        event = json.loads(line)
        if (event.get("op_id"), event.get("state")) == (op_id, state):
            return event
    raise AssertionError(f"{op_id} was never {state}: {process.stderr.read()}")


def pid_in(name):
    """The process id that a command has written to that file, once it has."""
    text = Path(name).read_text() if Path(name).exists() else ""
    return int(text) if text.endswith("\n") else None


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False
