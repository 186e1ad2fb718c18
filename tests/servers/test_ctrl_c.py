"""Ctrl-C typed at a real terminal, which signals the whole foreground process group."""

import json
import os
import pty
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.plans import do
from tests.support.programs import PLANRUN
from tests.support.waiting import wait_until

TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


@contextmanager
def job_at_a_terminal(server, args):
    Path(".mcp.json").write_text(json.dumps(server.mcp))
    Path("plan.json").write_text(json.dumps(do("s.work", args)))
    Path("planrun.toml").write_text("[timing]\njob_stop = 600\n")
    keyboard, terminal = pty.openpty()

    def read_screen():
        with suppress(OSError):
            while os.read(keyboard, 65536):
                pass

    process = subprocess.Popen([sys.executable, "-c", TAKE_TERMINAL, *PLANRUN, "run", "plan.json"], stdin=terminal)
    os.close(terminal)
    screen = threading.Thread(target=read_screen, daemon=True)
    screen.start()
    try:
        wait_until(lambda: server.calls("work/status"))
        yield process, lambda: os.write(keyboard, b"\x03")
    finally:
        process.kill()
        process.wait()
        screen.join()
        os.close(keyboard)


def test_ctrl_c_cancels_a_job_before_its_server_closes(unruly):
    server = unruly()
    with job_at_a_terminal(server, {"stopping": ["RUNNING", "RUNNING", "CANCELED"]}) as (process, ctrl_c):
        ctrl_c()
        assert process.wait() == 130
    assert server.called()[-4:] == ["work/cancel", *["work/status"] * 3]
    assert server.messages()[-1] == {"method": "end of input"}
    assert len(server.messages("initialize")) == 1


def test_a_second_ctrl_c_skips_the_wait_for_a_job_that_will_not_stop(unruly):
    server = unruly()
    with job_at_a_terminal(server, {"stopping": ["RUNNING"]}) as (process, ctrl_c):
        ctrl_c()
        wait_until(lambda: "work/cancel" in server.called()[:-2])
        assert process.poll() is None
        ctrl_c()
        assert process.wait() == 130
