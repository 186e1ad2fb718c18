"""The builtin `run_command`."""

import shutil
from pathlib import Path

from planrun._plan.nodes import Json
from planrun._plan.results import Result, failed, too_large, with_value
from planrun._plan.stop import Stop
from planrun._plan.wording import ending, shorten
from planrun._process.runner import Command, Ended, NotStarted, Processes, describe_exit


async def run_command(args: dict[str, Json], cwd: Path, processes: Processes, stop: Stop, most_bytes: int) -> Result:
    argv = args.get("argv") or [shutil.which("bash") or "/bin/sh", "-c", args["command"]]
    command = Command(argv, cwd, processes.environment(cwd) | args.get("env", {}), confined_to=cwd)
    return await result_of(command, args.get("command") or argv[0], processes, stop, most_bytes)


async def result_of(
    command: Command, shown: str, processes: Processes, stop: Stop, most_bytes: int, stdin: bytes = b""
) -> Result:
    try:
        ended = await processes.run(command, stop, most_bytes, stdin=stdin)
    except NotStarted as not_started:
        return not_started.result
    if ended.overflowed:
        return too_large(most_bytes, ended.effect)
    verdict = _verdict(ended, shorten(shown, 60), stop)
    return with_value(verdict, ended.stdout, {"exit_code": ended.code, "stderr": ended.stderr})


def _verdict(ended: Ended, shown: str, stop: Stop) -> Result:
    if ended.how == "stopped" or ended.code is None:
        return stop.result(ended.effect)
    if ended.code == 0:
        return Result("succeeded", "finished")
    said = ending(ended.stderr) or ending(ended.stdout)
    message = f"{shown!r} {describe_exit(ended.code)}" + (f":\n{said}" if said else ".")
    if ended.code < 0:
        hint = "It crashed, ran out of memory or was killed from outside. Check what it left behind."
        return failed("SIGNAL_KILLED", message, hint, ended.effect)
    hint = "The shell could not find a program. Check its name and PATH." if ended.code == 127 else ""
    return failed("NONZERO_EXIT", message, hint or "Read its output, and correct the cause.", "finished")
