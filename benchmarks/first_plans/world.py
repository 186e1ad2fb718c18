"""All that a plan could change: as values, on disk, and the difference between two of them."""

import json
import os
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.first_plans import data
from benchmarks.first_plans.matching import Text, matches
from benchmarks.first_plans.shop import Shop
from benchmarks.first_plans.tracker import Tracker

# The user's own git settings could sign commits, run hooks or change line ends.
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_KINDS = {"entities": "entity", "relations": "relation"}


@dataclass
class Repository:
    """The folder `repo`. A commit is its message and its paths. `status` has the lines of `git status --porcelain`."""

    branch: str = "main"
    branches: dict = field(default_factory=lambda: {"main": [[each[2], sorted(each[3])] for each in data.COMMITS]})
    status: list = field(default_factory=list)

    def switch_to_new(self, name):
        self.branches[name], self.branch = list(self.branches[self.branch]), name

    def commit(self, message, *paths):
        self.branches[self.branch].append([message, sorted(paths)])
        self.status = [line for line in self.status if line[3:] not in paths]


@dataclass
class World:
    files: dict = field(default_factory=lambda: dict(data.FILES))
    shop: Shop = field(default_factory=lambda: Shop(**data.shop()))
    tracker: Tracker = field(default_factory=lambda: Tracker(**data.tracker()))
    memory: dict = field(default_factory=data.memory)
    git: Repository | None = None

    def add_repository(self):
        self.git = Repository()
        self.files |= {f"repo/{path}": text for *_, files in data.COMMITS for path, text in files.items()}

    def leave_uncommitted(self, path, text):
        self.git.status.append(f"{' M' if f'repo/{path}' in self.files else '??'} {path}")
        self.files[f"repo/{path}"] = text

    def tables(self, start):
        """Each as a bag of rows. New orders and issues lose their ids, which tell only which was made first."""
        tables = {**vars(self.shop), **vars(self.tracker), **self.memory}
        for name, key, old in [("orders", "id", start.shop.orders), ("issues", "number", start.tracker.issues)]:
            tables[name] = tables[name][: len(old)] + [row | {key: None} for row in tables[name][len(old) :]]
        if self.git:
            tables["branches"] = [f"{name}: {log}" for name, log in self.git.branches.items()]
            tables["git status"] = [f"on {self.git.branch}", *self.git.status]
        return {name: Counter(map(_canonical, rows)) for name, rows in tables.items() if isinstance(rows, list)}


def _canonical(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(sorted(map(_canonical, value))) + "]"
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def differences(expected, found, start):
    for path in sorted(expected.files.keys() | found.files.keys()):
        wanted, text = expected.files.get(path), found.files.get(path)
        if path.endswith("/") and any(old.startswith(path) for old in start.files):
            continue  # A folder that was there, and is now empty.
        if wanted is None or text is None:
            yield f"{path} is {'missing' if text is None else 'not wanted'}"
        elif not (text == wanted if isinstance(wanted, str) else matches(wanted, text)):
            yield f"{path} holds {text!r}, not {wanted.text if isinstance(wanted, Text) else wanted!r}"
    tables = found.tables(start)
    for name, rows in expected.tables(start).items():
        if rows != tables[name]:
            yield f"{name}: missing {list(rows - tables[name])}, not wanted {list(tables[name] - rows)}"


class Disk:
    """The servers read their state anew at each call, so writing it resets them."""

    def __init__(self, root: Path):
        self.root, self.folder = root, root / "folder"
        self.folder.mkdir()

    def write(self, world):
        # The folder itself stays, since it is the servers' current directory.
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if world.git:
            shutil.copytree(self._repository(), self.folder / "repo")
        for name, text in world.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode())
        (self.root / "shop.json").write_text(json.dumps(vars(world.shop)))
        (self.root / "tracker.json").write_text(json.dumps(vars(world.tracker)))
        rows = [row | {"type": kind} for table, kind in _KINDS.items() for row in world.memory[table]]
        (self.root / "memory.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def read(self):
        files = {}
        for path in self.folder.rglob("*"):
            if ".git" in (name := path.relative_to(self.folder)).parts:
                continue
            if path.is_file():
                files[name.as_posix()] = path.read_bytes().decode(errors="replace")
            elif not any(path.iterdir()):
                files[f"{name.as_posix()}/"] = ""
        rows = [json.loads(line) for line in (self.root / "memory.jsonl").read_bytes().splitlines()]
        kinds = [(row.pop("type"), row) for row in rows]
        return World(
            files,
            Shop(**json.loads((self.root / "shop.json").read_text())),
            Tracker(**json.loads((self.root / "tracker.json").read_text())),
            {table: [row for its, row in kinds if its == kind] for table, kind in _KINDS.items()},
            _read_repository(self.folder / "repo") if (self.folder / "repo/.git").exists() else None,
        )

    def _repository(self):
        if not (path := self.root / "repository").exists():
            path.mkdir()
            _git(path, "init", "--initial-branch=main", "--template=")
            _git(path, "config", "user.name", "Bot")
            _git(path, "config", "user.email", "bot@example.com")
            for author, day, message, files in data.COMMITS:
                for name, text in files.items():
                    (path / name).write_text(text)
                _git(path, "add", ".")
                when = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], f"{day}T12:00:00Z")
                _git(path, "commit", "-m", message, f"--author={author} <dev@example.com>", **when)
        return path


def _git(path, *args, **env):
    # Upkeep in the background would change the repository while it is copied.
    command = ["git", "-c", "maintenance.auto=false", *args]
    env = {"PATH": os.environ["PATH"]} | GIT_ENV | env
    return subprocess.run(command, cwd=path, env=env, check=True, capture_output=True, encoding="utf-8").stdout


def _read_repository(path):
    branches = {}
    for name in _git(path, "for-each-ref", "--format=%(refname:short)", "refs/heads").split():
        log = _git(path, "log", "--reverse", "--name-only", "--format=%x01%B%x02", name, "--")
        commits = [commit.split("\x02") for commit in log.split("\x01")[1:]]
        branches[name] = [[message.strip(), sorted(paths.split())] for message, paths in commits]
    head, *status = _git(path, "status", "--porcelain", "--branch").splitlines()
    return Repository(head.removeprefix("## "), branches, status)
