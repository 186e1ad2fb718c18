"""Makes `format-N.db`, once for each new format: `python -m tests.journal.make_fixture`. Never remake an old one.

It holds the run `old`, which was killed in the third turn of its loop, after a task that passed its check.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.journal.inside import opened
from tests.support.lifetimes import read_until, running
from tests.support.plans import cel, do, for_each, sequence

WORKSPACE = "/workspace"
CONFIG = '[executors.echo]\nkind = "command"\nargv = ["cat"]\n'
SCRIPT = 'if [ "$0" = c ] && [ ! -e go ]; then sleep 600; fi; echo "$0" >> lines; printf "$0$0"'
PLAN = sequence(
    sequence(do("run_command", {"argv": ["seq", "500"]})),  # Large enough to be stored apart from its events.
    {"op": "do", "op_id": "greet", "task": "hello", "executor": "echo", "check": ["true"], "bind": "greeting"},
    for_each(
        do("run_command", {"argv": ["sh", "-c", SCRIPT, cel("item")]}, op_id="note"), in_="input.letters", bind="notes"
    ),
    result="[greeting.data.verified] + notes.items.map(each, each.text)",
)


def main():
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as name, chdir(name):
        os.environ["PLANRUN_HOME"] = "home"
        Path("planrun.toml").write_text(CONFIG)
        with running(PLAN, "--json", "--run-id", "old", "--input", 'letters:=["a", "b", "c", "d"]') as process:
            read_until(process, "note[2]", "running")
        with opened("home/journal.db") as database:
            for table, column in (("plans", "origin"), ("events", "body"), ("tasks", "body")):
                database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [str(Path.cwd()), WORKSPACE])
            database.execute("VACUUM")
            (version,) = database.execute("PRAGMA user_version").fetchone()
        assert name.encode() not in Path("home/journal.db").read_bytes()
        shutil.copyfile("home/journal.db", here / f"format-{version}.db")


if __name__ == "__main__":
    main()
