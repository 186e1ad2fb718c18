"""FIST-Mbt's model routers, one for each project and namespace, each of which may be given pools of its own."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec

from planrun._agents.models import ModelSettings
from planrun._agents.tasks.quota import SHARED
from planrun._journal.ledger import Ledger
from planrun._plan.nodes import Json
from planrun._plan.results import parse_container

_KEYS = ("window_seconds", "threshold_pct", "free_pool", "paid_pool")


class Router(NamedTuple):
    name: str
    settings: ModelSettings
    warnings: list[str]


def router_for(
    ledger: Ledger, configured: ModelSettings, project_dir: str, namespace: str, given: Json = None, save: bool = False
) -> Router:
    """A quota belongs to the model, so the default namespace shares the config's router until it is given pools."""
    if not project_dir.strip() or ".." in project_dir or re.match(r"[/\\]|[A-Za-z]:", project_dir):
        raise ValueError("project_dir must be a relative path, with no .. in it. The workspace itself is '.'.")
    if not re.fullmatch(r"[\w-]+", namespace, re.ASCII):
        raise ValueError("namespace may have letters, digits, _ and - alone.")
    name = f"{namespace}/{PurePosixPath(project_dir)}"
    own, warnings = ledger.state(f"pools/{name}", dict[str, Any]), []
    for key, value in _document(given).items():
        try:
            if key not in _KEYS:
                raise ValueError(f"it is not one of {', '.join(_KEYS)}")
            _with(configured, own | {key: value})
            own[key] = value
        except ValueError as error:
            warnings.append(f"{key} was left as it was: {error}.")
    if save and given:
        ledger.save(f"pools/{name}", own)
    return Router(name if own or namespace != SHARED else SHARED, _with(configured, own), warnings)


def _document(given: Json) -> dict[str, Json]:
    document = parse_container(given) if isinstance(given, str) else given
    if given and not isinstance(document, dict):
        raise ValueError("config_json is not a JSON object.")
    return document or {}


def _with(configured: ModelSettings, own: dict[str, Json]) -> ModelSettings:
    return msgspec.convert(msgspec.to_builtins(configured) | own, ModelSettings)
