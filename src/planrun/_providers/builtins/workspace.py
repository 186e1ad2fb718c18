"""The directory that bounds the builtins' paths."""

import errno
import os
from pathlib import Path

from planrun._plan.errors import ConfigError


class OutsideWorkspace(Exception):
    pass


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.realpath(root))
        if not self.root.is_dir():
            raise ConfigError(f"The workspace {os.fspath(root)} is not a directory.")

    def locate(self, path: str) -> Path:
        """Where the path leads after symlinks, dangling ones too, inside the workspace or not."""
        return self.root / path if "\0" in path else Path(os.path.realpath(self.root / path))

    def resolve(self, path: str) -> Path:
        target = self.locate(path)
        if not target.is_relative_to(self.root):
            raise OutsideWorkspace(f"path traversal denied: {path!r} leads outside the workspace {self.root}.")
        # At a loop of symlinks realpath gives up in silence, and leaves the rest of the path unresolved.
        if self.locate(str(target)) != target:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        return target

    def plainly_outside(self, path: str) -> bool:
        """True if the path's own text leaves the workspace. Symlinks can change before the step runs."""
        written = Path(os.path.normpath(self.root / path))
        return not written.is_relative_to(self.root) and not self.locate(path).is_relative_to(self.root)
