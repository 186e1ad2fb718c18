"""Confines a command with bubblewrap: it writes in one directory, sees no other process, and has no network."""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from planrun._plan.errors import ConfigError
from planrun._plan.wording import ending

_WALLS = (
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/"),
    # Daemons take orders on sockets in /tmp and /run, and a read-only mount does not stop that.
    *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run"),
)
_ENV = "/usr/bin/env"


class Sandbox:
    def __init__(self, workspace: Path, read_only: Sequence[Path], hidden: Sequence[Path]) -> None:
        """The paths are absolute. Those in `read_only` are as the user gave them. Raises ConfigError."""
        program = shutil.which("bwrap")
        if program is None:
            raise ConfigError("The sandbox needs bwrap on PATH. Install bubblewrap. Nothing runs unconfined.")
        for link in (each for path in read_only for each in (path, *path.parents) if each.is_symlink()):
            if link.parent.resolve().is_relative_to(workspace):
                raise ConfigError(
                    f"A command could point the symlink {link} elsewhere. Name the file that it leads to."
                )
        self._program = program
        self._workspace = workspace
        self._read_only = [path.resolve() for path in read_only]
        self._hidden = hidden

    def try_out(self) -> None:
        """Raises ConfigError if this machine does not allow it."""
        with self.around(["true"], self._workspace, {"PATH": os.defpath}, self._workspace) as (argv, options):
            done = subprocess.run(argv, env={}, pass_fds=[options], capture_output=True, errors="replace", check=False)
        if done.returncode:
            raise ConfigError(f"The sandbox cannot be had here, and nothing runs unconfined: {ending(done.stderr)}")

    @contextmanager
    def around(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], writable: Path
    ) -> Iterator[tuple[list[str], int]]:
        """The argv to start with an empty environment, and a descriptor that it must inherit. Raises OSError.

        The command's own variables go in through that: LD_PRELOAD must not act on bwrap, nor a secret show in `ps`.
        """
        if not shutil.which(cwd / argv[0] if "/" in argv[0] else argv[0], path=env.get("PATH")):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        variables = [part for name, value in env.items() for part in ("--setenv", name, value)]
        if any("\0" in part for part in variables):
            raise ValueError("embedded null byte")
        temporary = ("--setenv", "TMPDIR", "/tmp")
        options = (*_WALLS, *self._mounts(writable), "--chdir", str(cwd), *variables, *temporary)
        with TemporaryFile() as file:
            file.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            file.seek(0)
            # SIGTERM would end bwrap, and with it the command, which is owed its time to wind down.
            outside = [_ENV, "--ignore-signal=TERM", self._program, "--args", str(file.fileno()), "--"]
            yield [*outside, _ENV, "--default-signal=TERM", "--", *argv], file.fileno()

    def _mounts(self, writable: Path) -> Iterator[str]:
        yield from ("--ro-bind", str(self._workspace), str(self._workspace), "--bind", str(writable), str(writable))
        read_only = [path for path in self._read_only if path.is_relative_to(writable) and path.exists()]
        hidden = [path for path in self._hidden if path.exists()]
        # A mount point cannot be renamed, so a guarded file cannot be moved away with its directory.
        above = {each for path in (*read_only, *hidden) for each in path.parents if writable in each.parents}
        for directory in sorted(above):
            yield from ("--bind", str(directory), str(directory))
        for path in read_only:
            yield from ("--ro-bind", str(path), str(path))
        for path in hidden:
            yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
