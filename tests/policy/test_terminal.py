"""Questions at a real terminal."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.policy.rules import EXAMPLES
from tests.support.plans import do, parallel, sequence, shell
from tests.support.programs import PLANRUN, planrun, require
from tests.support.waiting import wait_until

PROMPT = "Approve? [y/n]"


class Terminal:
    def tmux(self, *args):
        command = [require("tmux"), "-u", "-f", "/dev/null", "-S", "tmux.socket", *args]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def run(self, plan):
        Path("plan.json").write_text(json.dumps(plan))
        argv = [*PLANRUN, "run", "plan.json", "--run-id", "r", "--config", str(EXAMPLES / "ask-before-writes.toml")]
        command = f"trap : INT; read line; {shlex.join(argv)}; echo exit $?; sleep 600"
        self.tmux("new-session", "-d", "-x", "100", "-y", "60", "sh", "-c", command)
        # The first line starts planrun. The rest is typed ahead, and answers nothing.
        self.type("Enter", "y", "Enter", "y")

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, text, times=1):
        return wait_until(
            lambda: (screen := self.tmux("capture-pane", "-p", "-S", "-100")).count(text) >= times and screen
        )


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def write(name, content=""):
    return do("write_file", {"path": f"{name}.txt", "content": content}, op_id=name)


def written():
    return sorted(path.stem for path in Path().glob("*.txt"))


def test_questions_come_one_at_a_time_and_only_what_is_typed_after_each_answers_it(terminal):
    terminal.run(parallel(write("a", "\x1b[2J\u202egone"), write("b"), write("c"), write("d")))
    screen = terminal.shows(PROMPT)
    assert "a waits for approval to send executor.write_file" in screen
    assert r'"content": "\u001b[2J\u202egone"' in screen
    terminal.type("Enter")
    terminal.shows(PROMPT, 2)
    terminal.type("n", "Enter", "y", "Enter")
    terminal.shows(PROMPT, 3)
    terminal.type("y")
    assert planrun("approve", "r", "b").returncode == 0
    assert "no longer open" in terminal.shows(PROMPT, 4)
    terminal.type("Enter")
    terminal.shows(PROMPT, 5)
    terminal.type("no", "Enter")
    terminal.shows(PROMPT, 6)
    terminal.type("YES", "Enter")
    terminal.shows("exit 1")
    assert written() == ["b", "d"]


def test_ctrl_c_at_the_prompt_cancels_and_the_clean_up_asks(terminal):
    terminal.run(sequence(write("a"), finally_=[shell("touch b.txt")]))
    terminal.shows(PROMPT)
    terminal.type("C-c")
    assert "touch b.txt" in terminal.shows(PROMPT, 2)
    terminal.type("y", "Enter")
    terminal.shows("exit 130")
    assert written() == ["b"]


def test_after_ctrl_d_it_can_be_answered_from_elsewhere(terminal):
    terminal.run(do("ask", {"question": "Go?"}, op_id="go"))
    terminal.shows(PROMPT)
    terminal.type("C-d")
    terminal.shows("planrun approve r go")
    assert planrun("approve", "r", "go").returncode == 0
    terminal.shows("exit 0")
