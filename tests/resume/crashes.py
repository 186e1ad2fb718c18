"""The crash harness: `make crash`, or `python -m tests.resume.crashes --help`. It needs Linux.

A random plan runs in a real process, meets a fault at a random moment, and is resumed, into more faults, until it has
succeeded. Each planrun is a fork of this process, which has done the imports, so that the time goes to the runs.
"""

import argparse
import ctypes
import gc
import itertools
import json
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import chdir, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from planrun import Journal
from planrun._faces.cli.main import main as planrun
from planrun._plan.nodes import Call
from planrun._record import remaining
from tests.journal.inside import opened
from tests.resume.counting import Counting, counts
from tests.resume.random_plans import RandomPlan, node_of
from tests.support.plans import do
from tests.support.waiting import wait_until

FAULTS = {"kill": 1100, "provider": 50, "connection": 50, "disk": 50, "stop": 50}
CAPS = {
    "unsafe": ["far.act"] * 8 + ["far.work"] * 6 + ["run_command", "near.act", "task", "task"],
    "safe": ["far.look", "far.put", "far.work"],
}
IMPORTS = [
    *(f"planrun._tools.{name}" for name in ("arguments", "mcp.session", "mcp.http", "mcp.stdio")),
    *(
        "planrun._faces.cli.resuming",
        "anyio._backends._asyncio",
        "httpcore2",
        "truststore",
        "concurrent.futures.thread",
    ),
]
MOST_PROCESSES, HUNG_SECONDS = 120, 120
SET_CHILD_SUBREAPER = 36


def fork_planrun(args, file_limit, stderr="stderr"):
    Path(stderr).write_text("")
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, os.fdopen(reading)
    code = 70
    try:
        os.dup2(writing, 1)
        os.dup2(os.open(stderr, os.O_WRONLY), 2)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        sys.stdin, sys.stdout, sys.stderr = (os.fdopen(*stream, closefd=False) for stream in enumerate("rww"))
        signal.alarm(HUNG_SECONDS)
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        sys.argv = ["planrun", *args, "--json"]
        planrun()
    except SystemExit as leaving:
        code = leaving.code or 0
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def has_ended(pid):
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


@contextmanager
def copy_of_the_journal():
    """So that the next planrun finds the files just as the last one left them."""
    with tempfile.TemporaryDirectory() as directory:
        for file in filter(Path.is_file, Path("home").glob("journal.db*")):
            Path(directory, file.name).write_bytes(file.read_bytes())
        with Journal(directory) as journal:
            yield journal


def orphans(provider):
    """This process adopts whatever a planrun leaves behind."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            pid, parent = int(stat.parent.name), int(stat.read_text().rpartition(") ")[2].split()[1])
            if parent == os.getpid() and pid != provider.pid:
                os.waitpid(pid, os.WNOHANG)
                found.append(pid)
    return found


class Trial:
    """One plan, from its start to its success."""

    def __init__(self, seed, fault, provider, tally):
        self._dice, self._fault, self._provider, self._tally = random.Random(f"{fault} {seed}"), fault, provider, tally
        self._plan = RandomPlan(self._dice, CAPS, depth=self._dice.choice([3, 3, 4]), flaky=0.04)
        self._events = []
        self._finished = {}
        """For each step that has succeeded, its result, and how often it had been sent."""

    def see_through(self, most_faults):
        Path("plan.json").write_text(json.dumps(self._plan.root))
        decisions, exists = [], False
        for number in range(MOST_PROCESSES):
            args = ["resume", "r", *decisions] if exists else ["run", "plan.json", "--run-id", "r"]
            fault = self._fault if number < most_faults else None
            sent, recorded = counts("sent"), len(self._events)
            code, told = self._run(args, fault)
            wait_until(lambda: not orphans(self._provider))
            self._provider.fall_quiet()
            state = self._check(told, code, fault)
            exists = state is not None
            self._count(fault, code, told, state == "interrupted" and len(self._events) > recorded, args[0])
            if state == "succeeded":
                return self._check_the_end()
            decisions = []
            if code == 1:  # A fallback does not pass a step whose effect is unknown, even one that is safe to repeat.
                stuck = [row for row in self._view.troubled if isinstance(row.node, Call) and row.state == "failed"]
                lost = [row.op_id for row in stuck if row.result.effect == "unknown" and row.is_repeatable]
                decisions = [f"--rerun={op_id}" for op_id in lost if not counts()[op_id]]
            elif code == 4:
                assert (counts("sent"), len(self._events)) == (sent, recorded), "something ran before the decision"
                rerun, skip = self._plan.decide([(each["op_id"], each["cap"]) for each in told[-1]["doubts"]], counts())
                decisions = [arg for arg in args if arg.startswith(("--rerun", "--skip"))]
                decisions += [f"--rerun={op_id}" for op_id in rerun] + [f"--skip={op_id}" for op_id in skip]
                self._tally["decisions"] += len(rerun + skip)
        raise AssertionError(f"it never succeeded: {args} gave {told}")

    def _run(self, args, fault):
        dice = self._dice
        log = Path("home/journal.db-wal")
        room = (log.stat().st_size if log.exists() else 0) + dice.randint(70_000, 250_000)
        pid, output = fork_planrun(args, room if fault == "disk" else None)
        with output:
            # After some events, or else while it starts, reads the journal and asks after its jobs.
            events = 0 if dice.random() < 0.1 else dice.randint(1, 8)
            lines = list(itertools.islice(output, events))
            time.sleep(dice.uniform(0, 0.01 if events else 0.1))
            self._was_live = len(lines) == events > 0 and not any('"plan_complete"' in line for line in lines)
            if fault == "kill":
                os.kill(pid, signal.SIGKILL)
            elif fault == "provider":
                self._provider.restart()
            elif fault == "stop":
                self._suspend(pid)
            elif fault == "connection":
                Path("dropping").write_text(dice.choice(["before", "after"]))
                Path("dropping").rename("drop")
            self._struck = time.time()
            lines += output
        return exit_code(pid), [json.loads(line) for line in lines if line.endswith("\n")]

    def _suspend(self, pid):
        """While it stands still, its run is not taken over, and another run waits for it or goes ahead."""
        # The write lock is held too briefly to be hit by chance, so some stops are aimed at it.
        for _ in range(self._dice.choice([1, 1, 300])):
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.0002)
            os.kill(pid, signal.SIGSTOP)
            self._was_live &= os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED
            if not self._was_live or re.search(rf"WRITE {pid} \S+ 120 ", Path("/proc/locks").read_text()):
                break
        Path("other.json").write_text(json.dumps(do("list_dir")))
        is_due = self._was_live and not self._is_suspended_at_its_end()
        other, output = fork_planrun(["run", "other.json"], None, "other-stderr")
        with output:
            wait_until(lambda: has_ended(other) or "Waiting for the journal" in Path("other-stderr").read_text())
            self._tally["stop, with the journal locked"] += not has_ended(other)
            if is_due and has_ended(other):
                rival, said = fork_planrun(["resume", "r"], None, "rival-stderr")
                with said:
                    assert (said.read(), exit_code(rival)) == ("", 2), "a suspended run was taken over"
            os.kill(pid, self._dice.choice([signal.SIGCONT, signal.SIGCONT, signal.SIGKILL]))
            output.read()
        assert exit_code(other) == 0, f"a suspended process harmed another run: {Path('other-stderr').read_text()}"
        self._was_live = is_due

    def _is_suspended_at_its_end(self):
        """Then it may have let go of its run."""
        with copy_of_the_journal() as journal:
            return journal.run("r").ended is not None

    def _count(self, fault, code, told, was_interrupted, command):
        """Only a fault that met a live run counts."""
        if fault == "kill":
            hit = code == -signal.SIGKILL and was_interrupted
            self._tally["kill, of a resume"] += hit and command == "resume"
            self._tally["other kills, before or after a run"] += code == -signal.SIGKILL and not hit
        elif fault == "provider":
            hit = self._was_live and told[-1]["event"] == "plan_complete" and told[-1]["time"] > self._struck
        elif fault == "stop":
            hit = self._was_live
        elif fault == "connection":
            hit = not Path("drop").exists()
            Path("drop").unlink(missing_ok=True)
        else:
            hit = was_interrupted
        if fault:
            self._tally[fault] += hit

    def _check(self, told, code, fault):
        stderr = Path("stderr").read_text()
        allowed = {"kill": [-signal.SIGKILL], "stop": [-signal.SIGKILL], "provider": [2], "disk": [2]}.get(fault, [])
        assert code in (0, 1, 3, 4, *allowed), f"exit {code}: {stderr}"
        assert not any(sign in stderr + str(told) for sign in ("Traceback", "planrun itself failed")), stderr
        repeated = [key for key, times in counts().items() if times > 1 and node_of(key) in self._plan.unsafe]
        assert not repeated, f"a side effect was repeated: {repeated}"

        state, events = self._read_journal()
        assert events[: len(self._events)] == self._events, "the journal has lost or changed an event"
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1)), "the journal has a gap"
        if fault != "disk":  # A run whose journal has failed still tells how it ends.
            assert all(event in events for event in told if event["seq"]), "an event was told, and is not on disk"
        sent = counts("sent")
        for event in events[len(self._events) :]:
            assert event.get("op_id") not in self._finished or event.get("action"), f"finished, and yet: {event}"
            if (event.get("op"), event.get("state")) == ("do", "succeeded"):
                assert counts()[event["op_id"]], f"{event['op_id']} succeeded without its side effect"
                self._finished[event["op_id"]] = event["result"]["text"], sent[event["op_id"]]
        assert all(sent[key] == times for key, (_, times) in self._finished.items()), "a finished step was sent again"
        self._events = events
        return state

    def _read_journal(self):
        with copy_of_the_journal() as journal:
            with opened(journal.path) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            if "r" not in [record.run for record in journal.runs()]:
                return None, []
            self._view = journal._replay("r")
            return journal.run("r").state, [event.to_dict() for event in journal.events("r")]

    def _check_the_end(self):
        assert not self._view.active, "a node was left open"
        self._check_done(self._view.root)
        self._tally["plans"] += 1
        self._tally["side effects"] += counts().total()
        self._tally["tasks sent"] += sum("executor" in event and "repeatable" in event for event in self._events)
        self._tally["jobs picked up"] += sum("job" in event and "state" in event for event in self._events)

    def _check_done(self, row):
        """Nothing that the plan needs was passed over, and each result is the one that was first recorded."""
        assert row.state in ("succeeded", "skipped"), f"{row.op_id} is {row.state} in a run that succeeded"
        if row.state == "succeeded" and isinstance(row.node, Call):
            assert row.result.text == self._finished[row.op_id][0]
        elif row.state == "succeeded":
            for child in row.all_children():
                is_choice = row.node.needs_one and child.node in row.node.children
                if not is_choice or child.op_id == row.winner:
                    self._check_done(child)


def try_plan(seed, fault, most_faults, tally):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["PLANRUN_HOME"] = str(Path(directory, "home"))
        provider = Counting()
        try:
            Trial(seed, fault, provider, tally).see_through(most_faults)
        except AssertionError as error:
            sys.exit(f"FAILED with --{fault} 1 --seed {seed}: {error}")
        finally:
            provider.kill()


def main():
    parser = argparse.ArgumentParser(description="With no fault named, it makes them all.")
    for fault, usual in FAULTS.items():
        parser.add_argument(f"--{fault}", type=int, metavar="N", help=f"how many must hit a live run ({usual})")
    parser.add_argument("--seed", type=int, default=0, help="of the first plan")
    parser.add_argument("--most-faults", type=int, default=30, metavar="N", help="to one plan")
    parser.add_argument("--reckless", action="store_true", help="break the rules of resume, to see the harness fail")
    options = parser.parse_args()
    wanted = {fault: hits for fault in FAULTS if (hits := getattr(options, fault))} or FAULTS
    if options.reckless:
        remaining.Remaining._visit_step = lambda *_: None  # As if no unfinished step had ever been sent.
    for name in IMPORTS:
        import_module(name)
    gc.freeze()
    assert ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    tally = Counter()
    for fault, hits in wanted.items():
        seeds = itertools.count(options.seed)
        while tally[fault] < hits:
            try_plan(next(seeds), fault, options.most_faults, tally)
            print(json.dumps(tally), flush=True)


if __name__ == "__main__":
    main()
