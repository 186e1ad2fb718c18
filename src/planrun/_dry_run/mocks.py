"""Reads mocks: by cap, the answers that stand in for a tool's."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec

from planrun._plan.errors import ConfigError, PlanError
from planrun._plan.nodes import Json
from planrun._plan.reading.document import plain_copy
from planrun._plan.reading.json_text import read_json, skip_blank
from planrun._plan.reading.text import decode
from planrun._plan.reading.yaml_text import read_yaml
from planrun._plan.results import Failure, Result, succeeded, with_data
from planrun._plan.settings import Limits, how_to_raise
from planrun._plan.wording import kind_of, shorten, suggest

MockSource: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
"""The mocks themselves, or the path of their file."""

_KEYS = ("text", "data", "structured", "error")
_EXAMPLE = "as in shop.charge: {data: {id: 1}}"


class Mocks(NamedTuple):
    place: str
    answers: dict[str, list[Result]]

    def refusal(self, cap: str, why: str) -> ConfigError:
        return ConfigError(f"{self.place}, {shorten(cap)}: {why.strip()}")


def load_mocks(source: MockSource | None, limits: Limits) -> dict[str, Json]:
    """As they are written. Raises ConfigError."""
    place = _place_of(source)
    try:
        written = _read_file(Path(source), limits) if isinstance(source, str | os.PathLike) else source
        written = plain_copy({} if source is None else written, "mock", limits)
    except OSError as error:
        raise ConfigError(f"{place} cannot be read: {error.strerror}.") from None
    except PlanError as error:
        problem = error.problems[0]
        at = "" if problem.place in ("plan", "mock") else f", {problem.place}"
        raise ConfigError(f"{place}{at}: {problem.message} {problem.hint}".strip()) from None
    if not isinstance(written, dict):
        raise ConfigError(f"{place} holds {kind_of(written)}. It must give answers by cap, {_EXAMPLE}")
    return written


def _place_of(source: MockSource | None) -> str:
    return f"The mock file {source}" if isinstance(source, str | os.PathLike) else "The mock"


def read_mocks(source: MockSource | None, limits: Limits) -> Mocks:
    """Raises ConfigError."""
    mocks = Mocks(_place_of(source), {})
    for cap, answers in load_mocks(source, limits).items():
        if answers == []:
            raise mocks.refusal(cap, "The list has no answer.")
        is_list = isinstance(answers, list)
        for number, answer in enumerate(answers if is_list else [answers]):
            if fault := _fault(answer):
                raise mocks.refusal(f"{cap}[{number}]" if is_list else cap, fault)
            mocks.answers.setdefault(cap, []).append(_result(answer))
    return mocks


def _read_file(path: Path, limits: Limits) -> Json:
    with path.open("rb") as file:
        data = file.read(limits.plan_bytes + 1)
    if len(data) > limits.plan_bytes:
        limit = f"the limit of {limits.plan_bytes:,} bytes. {how_to_raise('plan_bytes')}"
        raise ConfigError(f"The mock file {path} is over {limit}")
    text = decode(data)
    is_json = text.startswith("{", skip_blank(text)) and path.suffix.lower() not in (".yaml", ".yml")
    return read_json(text) if is_json else read_yaml(text, limits)


def _fault(answer: Json) -> str | None:
    if not isinstance(answer, dict):
        return f"An answer is an object with text, data or error, {_EXAMPLE}. This is {kind_of(answer)}."
    for key, value in answer.items():
        if key not in _KEYS:
            return f"An answer has no key {shorten(key)!r}. {suggest(key, _KEYS)} A tool's own keys go under data."
        if key in ("text", "error") and not isinstance(value, str):
            return f"{key} must be text, not {kind_of(value)}. Put it in quotes."
    return None


def _result(answer: dict[str, Json]) -> Result:
    """What an answer leaves out follows from the rest, as it does for a tool that gives one value."""
    value = answer.get("data", answer.get("structured"))
    as_text = "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
    text: Json = answer.get("text", answer.get("error", as_text))
    result = succeeded(text, answer.get("structured", value))
    if "data" in answer:
        result = with_data(result, answer["data"])
    if "error" not in answer:
        return result
    failure = Failure("TOOL_ERROR", answer["error"], "This is the mock's answer.")
    return msgspec.structs.replace(result, state="failed", failure=failure)
