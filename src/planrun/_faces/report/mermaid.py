"""A plan as a Mermaid flowchart: a box around each operator, and arrows for what runs after what."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from planrun._plan.keys import in_brief
from planrun._plan.nodes import Call, Node
from planrun._plan.operator import Operator
from planrun._plan.wording import harmless, shorten

# Mermaid reads HTML, Markdown, icons, formulas and `direction TB` even between quotes, so only these few stay as they
# are. An underscore within a word, and a stop or a dash that begins no list, mean nothing to Markdown.
_MEANINGFUL = re.compile(r"[^\w ,.'?/=()-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) |^-|(?<=\d)[.)](?= )")
# Mermaid 11 finds formulas, icons and line breaks even once they are escaped. A space of no width parts them.
_READ_AFTER_ESCAPING = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)")


def flowchart(root: Node) -> str:
    return "\n".join(["flowchart TB", *_indented(_drawn(root))])


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in list(lines))


def _text(text: str, most: int = 60) -> str:
    plain = _READ_AFTER_ESCAPING.sub("\u200b", shorten(harmless(" ".join(text.split())), most))
    return _MEANINGFUL.sub(lambda found: f"#{ord(found[0])};", plain)


def _notes(node: Node) -> Iterator[str]:
    if node.when is not True:
        yield f"when {in_brief(node.when)}"
    if isinstance(node, Call) and node.until is not None:
        yield f"until {in_brief(node.until)}"
    if isinstance(node, Call) and node.retry:
        yield f"retry {node.retry}"
    if node.undo:
        yield f"undo {node.undo.title}"


def _drawn(node: Node) -> Iterator[str]:
    name = f"n{node.index}"
    if isinstance(node, Call):
        task = node.args.get("task") if node.is_task else None
        about = node.description or (task if isinstance(task, str) else "")
        given_id = "" if node.op_id == name else node.op_id
        label = "<br>".join(_text(part) for part in (given_id, node.title, about, *_notes(node)) if part)
        yield f'{name}(["{label}"])' if node.is_task else f'{name}["{label}"]'
    elif isinstance(node, Operator) and node.cleanup:
        body, cleanup = f"{name}_body", f"{name}_finally"
        inner = [*_operator(body, node), *_box(cleanup, "finally", _in_order(node.cleanup, "-->"))]
        yield from _box(name, " ", iter([*inner, f"{body} -.->|however it ends| {cleanup}"]))
    elif isinstance(node, Operator):
        yield from _operator(name, node)


def _operator(name: str, node: Operator) -> Iterator[str]:
    title = ", ".join(_text(part) for part in (*node.heading, *_notes(node)))
    about = node.description or ("" if node.op_id == f"n{node.index}" else node.op_id)
    arrow = None if node.is_concurrent else "-.->|if it fails|" if node.needs_one else "-->"
    return _box(name, f"{_text(about, 40)} ({title})" if about else title, _in_order(node.children, arrow))


def _in_order(nodes: Sequence[Node], arrow: str | None) -> Iterator[str]:
    for node in nodes:
        yield from _drawn(node)
    if arrow:
        yield from (f"n{first.index} {arrow} n{second.index}" for first, second in pairwise(nodes))


def _box(name: str, title: str, inside: Iterator[str]) -> Iterator[str]:
    return iter([f'subgraph {name}["{title}"]', "  direction TB", *_indented(inside), "end"])
