"""Finds the plan in a model's reply: bare, in a code fence, or amid prose.

Where it is unclear what the plan is, the reply is refused. Running a part of a plan is worse than running none.
"""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from planrun._plan.errors import PlanError, refusal
from planrun._plan.keys import OPS
from planrun._plan.nodes import Json
from planrun._plan.reading import json_text
from planrun._plan.reading.text import position
from planrun._plan.reading.yaml_text import read_yaml
from planrun._plan.settings import Limits

_ROOT_KEYS = "|".join(sorted({"op", "rtdl", "rtdl_description", "content"}.union(*(op.keys for op in OPS.values()))))
_ROOT_KEY = rf"""["']?(?:{_ROOT_KEYS})["']?[ \t]*:(?:\s|$)"""
_YAML_PREAMBLE = r"(?:\s|#[^\r\n]*+|%YAML[^\r\n]*+|---)*+"
_OPENS_AS_YAML = re.compile(rf"{_YAML_PREAMBLE}(?:&\w+\s+)?(?:{_ROOT_KEY}|- +\{{?op:)")
_YAML_AFTER_PROSE = re.compile(rf"^{_ROOT_KEY}", re.MULTILINE)
_NAMES_AN_OP = re.compile(r"""\b(?:op|rtdl)["']?\s*:""")
_FENCE = re.compile(r"^(?P<indent>[ \t]*+)(?P<marks>`{3,}+|~{3,}+)(?P<label>[^`{\r\n]*+)\r?$", re.MULTILINE)
_OBJECT = re.compile(r"""\{\s*+(?:/[/*]|["'\u201c]|[\w$]++\s*+:)""")
_STRAY_CLOSE = re.compile(r"""\s*+(?:,?\s*+[\]}]|,\s*+(?:\{|["'][\w$]+["']\s*:))""")
_ONE_PLAN = "Give one plan at a time, and check that its brackets pair up."


class _Block(NamedTuple):
    start: int
    end: int
    closed: bool


def read_reply(text: str, limits: Limits) -> Json:
    text = text.removeprefix("\ufeff")
    if not text.strip():
        raise refusal("plan", "It is empty.")
    if _OPENS_AS_YAML.match(text):
        return read_yaml(text, limits)
    blocks = [block for block in _fenced_blocks(text) if _NAMES_AN_OP.search(text, block.start, block.end)]
    if len(blocks) > 1:
        raise refusal(position(text, blocks[1].start), "A second plan begins here.", _ONE_PLAN)
    if not blocks:
        return _read_amid_prose(text, limits)
    (block,) = blocks
    body = _keeping_lines(text, block.start, block.end)
    if body.startswith("{", json_text.skip_blank(body)):
        return _read_amid_prose(body, limits)
    if not block.closed:
        # YAML has no closing bracket, so the fence is the only sign that the plan is whole.
        raise json_text.truncated(position(text, text.rfind("\n", 0, block.start) + 1))
    return read_yaml(dedent(body), limits)


def _keeping_lines(text: str, start: int, end: int) -> str:
    """A part of the text, with its line numbers as they were."""
    return "\n" * text.count("\n", 0, start) + text[start:end]


def _fenced_blocks(text: str) -> Iterator[_Block]:
    opening = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        # A fence that is indented further is inside the plan, in one of its strings.
        elif (
            fence["marks"].startswith(opening["marks"])
            and len(fence["indent"]) <= len(opening["indent"])
            and not fence["label"].strip()
        ):
            yield _Block(opening.end(), fence.start(), closed=True)
            opening = None
    if opening:
        yield _Block(opening.end(), len(text), closed=False)


def _read_amid_prose(text: str, limits: Limits) -> Json:
    first = json_text.skip_blank(text)
    opening = _OBJECT.search(text, first)
    yaml_start = _YAML_AFTER_PROSE.search(text, 0, opening.start() if opening else len(text))
    if yaml_start and _NAMES_AN_OP.search(text, yaml_start.start(), opening.start() if opening else len(text)):
        return read_yaml(_keeping_lines(text, yaml_start.start(), len(text)), limits)
    plans = list(_json_plans(text, first, limits))
    if not plans:
        return read_yaml(text, limits)
    if len(plans) > 1:
        raise refusal(position(text, plans[1][0]), "A second plan begins here.", _ONE_PLAN)
    ((start, extent),) = plans
    try:
        document = json_text.parse(text, start, extent)
    except PlanError as not_json:
        # Unquoted values, as in {op: do, cap: a.b}, make it YAML. Quoted keys say that JSON was meant.
        if not re.match(r"\{\s*\w", text[start : start + 200]):
            raise
        try:
            return read_yaml(text, limits)
        except PlanError:
            raise not_json from None
    if text[:start].rstrip().endswith(("[", "},")) or _STRAY_CLOSE.match(text, extent.end):
        hint = "A plan is one node, so put a list of steps in a sequence. Check that the brackets pair up."
        raise refusal(position(text, start), "This node is only a part of something larger.", hint)
    return document


def _json_plans(text: str, first: int, limits: Limits) -> Iterator[tuple[int, json_text.Extent]]:
    at = first
    while opening := _OBJECT.search(text, at):
        extent = json_text.scan(text, opening.start(), limits)
        is_whole_text = opening.start() == first and json_text.skip_blank(text, extent.end) == len(text)
        if is_whole_text or _NAMES_AN_OP.search(text, opening.start(), extent.end):
            yield opening.start(), extent
        at = json_text.skip_blank(text, extent.end)
