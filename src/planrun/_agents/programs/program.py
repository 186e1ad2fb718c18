"""An agent's program, and the little of planrun's environment that it gets."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from planrun._agents.agent import Assignment, ExecutorSettings, environment_of
from planrun._plan.errors import Mistake
from planrun._process.runner import Command

_BASE = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_*_HOME", "VIRTUAL_ENV"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
MODEL_KEYS = tuple(
    f"{maker}_{setting}"
    for maker in ("OPENAI", "ANTHROPIC", "GEMINI", "DEEPSEEK", "OPENROUTER", "GROQ", "MISTRAL", "XAI", "OLLAMA")
    for setting in ("API_KEY", "API_BASE", "BASE_URL")
)
"""For the agents that work with any maker's models."""


class Program:
    def __init__(self, name: str, settings: ExecutorSettings, workspace: Path, inherits: Sequence[str]) -> None:
        """`inherits` holds names or patterns of names."""
        self.name = name
        self.settings = settings
        program, *arguments = settings.argv or [settings.kind]
        self._argv = [str(workspace / os.path.expanduser(program)) if "/" in program else program, *arguments]  # noqa: PTH111
        self._inherits = (*_BASE, *inherits)

    def with_model(self, assignment: Assignment) -> Assignment:
        return assignment._replace(model=assignment.model or self.settings.model)

    def command(self, assignment: Assignment, arguments: Sequence[str], sets: Mapping[str, str]) -> Command:
        """The config's `env` overrides `sets`. Raises Mistake."""
        if not assignment.prompt.strip() or "\0" in assignment.prompt:
            raise Mistake("The task's text is empty or holds a NUL character.", "Say in plain text what is to be done.")
        inherited = {
            name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in self._inherits)
        }
        given = environment_of(self.name, self.settings)
        model = {"PLANRUN_MODEL": assignment.model} if assignment.model else {}
        env = {**inherited, "PWD": str(assignment.directory), **model, **sets, **given}
        return Command([*self._argv, *arguments, *self.settings.args], assignment.directory, env)


def describe(command: Command) -> dict[str, Any]:
    """The values of the environment are left out, since some are secrets."""
    return {"argv": list(command.argv), "dir": str(command.cwd), "env": sorted(command.env)}
