"""The settings of `robonix-executor`, with Robonix's names and precedence: flag, environment, YAML file, default."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from planrun._plan.errors import ConfigError, PlanError
from planrun._plan.nodes import Json
from planrun._plan.reading.text import decode
from planrun._plan.settings import Limits

_ATLAS = re.compile(r"(http://)?([\w.-]+|\[[^\]]+\]):[0-9]{1,5}/?")
_LEVELS = {
    "trace": "DEBUG",
    "debug": "DEBUG",
    "info": "INFO",
    "warn": "WARNING",
    "warning": "WARNING",
    "error": "ERROR",
}


class UpstreamSettings(NamedTuple):
    atlas: str
    listen: str
    own_id: str
    log_level: str


def read_settings(
    atlas: str | None, listen: str | None, own_id: str | None, config: str | None, log: str | None, manifest: str | None
) -> UpstreamSettings:
    variable = os.environ.get
    file = _read_file(config or variable("ROBONIX_CONFIG_PATH"))
    atlas = atlas or variable("ROBONIX_ATLAS_ENDPOINT") or variable("ROBONIX_ATLAS") or file.get("atlas_endpoint")
    log = log or variable("SCRIBE_FILE_LEVEL") or _manifest_level(manifest) or "info"
    return UpstreamSettings(
        _checked_atlas(atlas or "127.0.0.1:50051"),
        listen or variable("ROBONIX_EXECUTOR_LISTEN") or file.get("listen") or "127.0.0.1:50061",
        own_id or variable("ROBONIX_EXECUTOR_PROVIDER_ID") or file.get("id") or "executor",
        # A robot should not fail to boot over the spelling of a log level.
        _LEVELS.get(log.strip().lower(), "INFO"),
    )


def _checked_atlas(address: str) -> str:
    """gRPC takes any text for a name, so a slip would show only as an Atlas that never answers."""
    if not _ATLAS.fullmatch(address.strip()):
        raise ConfigError(f"{address!r} is not the address of an Atlas. Give a host and a port, as in 127.0.0.1:50051.")
    return address


def _read_file(path: str | None) -> dict[str, str]:
    if not path:
        return {}
    from planrun._plan.reading.yaml_text import read_yaml

    try:
        document: Json = read_yaml(decode(Path(path).read_bytes()), Limits()) or {}
    except OSError as error:
        raise ConfigError(f"The config {path} cannot be read: {error.strerror}.") from None
    except PlanError as error:
        raise ConfigError(f"{path}, {error}") from None
    if not isinstance(document, dict):
        raise ConfigError(f"{path} must be a YAML mapping, with any of the keys atlas_endpoint, listen and id.")
    values = {key: document[key] for key in ("atlas_endpoint", "listen", "id") if document.get(key) is not None}
    for key, value in values.items():
        if not isinstance(value, str):
            raise ConfigError(f"{path}: {key} must be text. Put it in quotes.")
    return values


def _manifest_level(manifest: str | None) -> str | None:
    try:
        block = msgspec.json.decode(manifest or "{}")
    except (ValueError, msgspec.DecodeError) as error:
        raise ConfigError(f"--config-json is not JSON: {error}.") from None
    level = block.get("log") if isinstance(block, dict) else None
    return level if isinstance(level, str) else None
