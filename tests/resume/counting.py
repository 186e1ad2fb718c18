"""Starts the counting server in the current directory, and reads its counts."""

import json
import sys
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.support.servers import Listening, stdio_entry

_SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("counting_server.py"))]
_CONFIG = "[timing]\njob_poll = 0.01\nretry_delay = 0.005\njob_patience = 1\njob_stop = 1\ngrace = 0.5\n"
_EXECUTOR = '[executors.script]\nkind = "command"\nargv = ["sh"]\n'


def counts(name="effects"):
    return Counter(Path(name).read_text().split() if Path(name).exists() else ())


class Counting:
    """In `.mcp.json`, `far` listens on loopback and outlives planrun. `near` is planrun's own child."""

    def __init__(self):
        self._server = Listening([*_SERVER, "0"])
        servers = {"far": {"type": "http", "url": f"{self._server.url}/mcp"}, "near": stdio_entry([*_SERVER, "stdio"])}
        Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))
        Path("planrun.toml").write_text(_CONFIG + _EXECUTOR)

    @property
    def pid(self):
        return self._server._process.pid

    def kill(self):
        self._server.kill()

    def restart(self):
        self.kill()
        self._server = Listening([*_SERVER, str(self._server.port)])

    def fall_quiet(self):
        with closing(HTTPConnection("127.0.0.1", self._server.port, timeout=60)) as connection:
            connection.request("GET", "/quiet")
            connection.getresponse().read()
