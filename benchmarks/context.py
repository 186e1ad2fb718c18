"""One job of 30 calls on the public filesystem and git servers: what a model reads and writes, with and without plans.

No model is run. The calls and the plan are scripted, and the bytes are those of the real requests and answers.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mcp.client import Client
from mcp.client.stdio import StdioServerParameters, stdio_client

from benchmarks.measuring import table

ROOT = Path(__file__).parents[1]
_FILES, _COMMITS = 22, 4


class Context:
    """Counts each thing once, although a model reads its whole context again on every turn."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self.turns = self.descriptions = self.calls = self.answers = 0

    async def connect(self, command: str, *args: str) -> Client:
        server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
        quiet = self._stack.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
        client = await self._stack.enter_async_context(Client(stdio_client(server, quiet), mode="legacy"))
        for tool in (await client.list_tools()).tools:
            self.descriptions += _size([tool.name, tool.description, tool.input_schema])
        return client

    async def call(self, client: Client, tool: str, **args: Any) -> str:
        reply = await client.call_tool(tool, args)
        text = "\n".join(block.text for block in reply.content)
        if reply.is_error:
            raise RuntimeError(text)
        self.turns, self.calls = self.turns + 1, self.calls + _size([tool, args])
        self.answers += len(text.encode())
        return text

    @property
    def total(self) -> int:
        return self.descriptions + self.calls + self.answers


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def _make_repository(path: Path) -> None:
    """Some of planrun's own modules, the last few in a commit each."""
    (path / "src").mkdir(parents=True)
    git = ["git", "-C", str(path), "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    modules = sorted((ROOT / "src/planrun/_plan").rglob("[a-z]*.py"))[:_FILES]
    for number, module in enumerate(modules):
        shutil.copy(module, path / "src" / f"{number:02}_{module.name}")
        if number >= _FILES - _COMMITS - 1:
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-qm", f"Add {module.name}"], check=True)


def _servers(repository: Path) -> dict[str, list[str]]:
    return {
        "files": [str(ROOT / ".tools/node-servers/node_modules/.bin/mcp-server-filesystem"), str(repository)],
        "git": [str(ROOT / ".tools/python-servers/bin/mcp-server-git")],
    }


def _starting(lines: list[str], start: str) -> int:
    return sum(line.startswith(start) for line in lines)


async def _call_by_call(context: Context, repository: Path) -> None:
    files, git = [await context.connect(*argv) for argv in _servers(repository).values()]
    repo = str(repository)
    listing = await context.call(files, "list_directory", path=f"{repo}/src")
    paths = [f"{repo}/src/{line.removeprefix('[FILE] ')}" for line in listing.splitlines()]
    texts = [await context.call(files, "read_text_file", path=path) for path in paths]
    shown = [await context.call(git, "git_show", repo_path=repo, revision=f"HEAD~{back}") for back in range(_COMMITS)]
    status = await context.call(git, "git_status", repo_path=repo)
    log = await context.call(git, "git_log", repo_path=repo)
    summary = {
        "added": sum(_starting(text.splitlines(), "+") for text in shown),
        "classes": sum(_starting(text.splitlines(), "class ") for text in texts),
        "clean": "nothing to commit" in status,
        "commits": _starting(log.splitlines(), "Commit:"),
    }
    await context.call(files, "write_file", path=f"{repo}/summary.json", content=json.dumps(summary))


def _plan(repo: str) -> dict[str, Any]:
    def do(cap: str, bind: str, **args: Any) -> dict[str, Any]:
        return {"op": "do", "cap": cap, "args": args, "bind": bind}

    def counting(items: Any, step: dict[str, Any], start: str, bind: str) -> dict[str, Any]:
        result = f"size(one.lines.filter(l, l.startsWith('{start}')))"
        return {"op": "for_each", "in": items, "children": [step], "result": result, "bind": bind}

    summary = (
        "json({'added': dyn(sum(added.data)), 'classes': dyn(sum(classes.data)),"
        " 'clean': dyn(status.text.contains('nothing to commit')),"
        " 'commits': dyn(size(log.lines.filter(l, l.startsWith('Commit:'))))})"
    )
    read = do("files.read_text_file", "one", path={"$cel": f"'{repo}/src/' + item.substring(7)"})
    show = do("git.git_show", "one", repo_path=repo, revision={"$cel": "'HEAD~' + string(item)"})
    children = [
        do("files.list_directory", "listing", path=f"{repo}/src"),
        counting("listing.lines", read, "class ", "classes"),
        counting(list(range(_COMMITS)), show, "+", "added"),
        do("git.git_status", "status", repo_path=repo),
        do("git.git_log", "log", repo_path=repo),
        do("files.write_file", "written", path=f"{repo}/summary.json", content={"$cel": summary}),
    ]
    return {"op": "sequence", "children": children}


async def _as_a_plan(context: Context, repository: Path, *options: str) -> None:
    servers = {name: {"command": argv[0], "args": argv[1:]} for name, argv in _servers(repository).items()}
    (file := repository.with_name("mcp.json")).write_text(json.dumps({"mcpServers": servers}))
    home = f"PLANRUN_HOME={repository.with_name('home')}"
    planrun = await context.connect("env", home, sys.executable, "-m", "planrun", "mcp", "--mcp", str(file), *options)
    await context.call(planrun, "list_capabilities", query="files git")
    told = json.loads(await context.call(planrun, "run_plan", plan=_plan(str(repository))))
    if (told["state"], len(told["steps"])) != ("succeeded", 30):
        raise RuntimeError(told)


async def report(steps: int, rounds: int) -> str:
    ways = {
        "Call by call": (_call_by_call,),
        "`planrun mcp`": (_as_a_plan,),
        "`planrun mcp --plans-only`": (_as_a_plan, "--plans-only"),
    }
    counted, summaries = {}, []
    for name, (way, *options) in ways.items():
        with TemporaryDirectory() as directory:
            _make_repository(repository := Path(directory).resolve() / "repo")
            async with AsyncExitStack() as stack:
                counted[name] = Context(stack)
                await way(counted[name], repository, *options)
            summaries.append(json.loads((repository / "summary.json").read_text()))
    if any(summary != summaries[0] for summary in summaries):
        raise RuntimeError(f"The ways disagree: {summaries}")
    whole = counted["Call by call"].total
    rows = [
        (
            name,
            each.turns,
            *(f"{size:,}" for size in (each.descriptions, each.calls, each.answers, each.total)),
            f"{each.total / whole:.1%}",
        )
        for name, each in counted.items()
    ]
    header = ["Way", "Turns", "Tool descriptions", "Calls", "Answers", "All bytes", "Share"]
    return table("A job of 30 calls, in a model's context", header, rows)
