"""What is allowed, and probably a mistake: a placeholder in plain text, an idle input, a check that cannot fail."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import PurePath

from planrun._check.names import Names
from planrun._plan.errors import Fault, Mistake
from planrun._plan.expressions.evaluator import RUN, Evaluator
from planrun._plan.expressions.templates import Path, is_marker
from planrun._plan.nodes import CEL, Json
from planrun._plan.wording import closest, shorten

_PLACEHOLDER = re.compile(r"\$\{([^{}\n]{1,200})\}|\{\{([^{}|\n]{1,200})(?:\|[^{}\n]{0,200})?\}\}")
_MOST_PLACEHOLDERS = 200
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_QUOTED = re.compile(r"""(?s)\\.|'[^']*+'|"(?>[^"\\]++|\\.)*+"|`[^`]*+`|(?<!\S)#[^\n]*+""")
_SUBSTITUTION = re.compile(r"\$\([^()]*+\)")
_PIPE = re.compile(r"(?<![|>])\|(?!\|)")


def placeholders(template: Json, names: Names, evaluator: Evaluator) -> Iterator[Fault]:
    """`${name}` and `{{ name }}`, where they would be sent as they are though that name is in view."""
    for path, text, is_template in _texts(template, ()):
        for found in islice(_PLACEHOLDER.finditer(text), _MOST_PLACEHOLDERS):
            body = (found[1] or found[2]).strip()
            if found[1] and (is_template or _is_shell_variable(body, text, template)):
                continue
            if meant := _meant(body, names, evaluator):
                hint = f'To fill it in, write {{"$template": "... ${{{meant}}} ..."}}.'
                if path == ("command",):
                    hint = f'Add env: {{"VALUE": {{"$template": "${{{meant}}}"}}}}, and write "$VALUE" in command.'
                yield Fault(path, f"{shorten(found[0])!r} is plain text, and stays as it is.", hint)
                break


def _texts(template: Json, path: Path) -> Iterator[tuple[Path, str, bool]]:
    if type(template) is str:
        yield path, template, False
    elif is_marker(template):
        if type(source := template.get(CEL)) is dict and type(text := source.get("template")) is str:
            yield path, text, True
    elif type(template) is dict or type(template) is list:
        for key, part in template.items() if type(template) is dict else enumerate(template):
            if "{" in part if type(part) is str else type(part) in (dict, list):
                yield from _texts(part, (*path, key))


def _is_shell_variable(body: str, text: str, args: Json) -> bool:
    name = re.match(r"\w*", body)[0]  # type: ignore[index]
    if type(args) is dict and type(env := args.get("env")) is dict and (name in env or is_marker(env)):
        return True
    return bool(re.search(rf"(?<![\w?&-]){name}=(?!\$\{{{name}\b)|\bfor {name} in\b|\bread (?:-\w+ )*{name}\b", text))


def _meant(body: str, names: Names, evaluator: Evaluator) -> str:
    """The expression that a placeholder stands for, if all that it reads is there."""
    if not any(names.find(word) or word in names.inputs for word in re.findall(r"\w+", body)):
        return ""
    with suppress(Mistake):
        paths = [read.path for read in evaluator.compile(body).reads]
        if len(paths) == 1 and paths[0][0] in names.inputs and not names.find(paths[0][0]):
            names.inputs_read.add(paths[0][0])
            return f"input.{body}" if body.startswith(paths[0][0]) else body
        if paths and all(names.find(path[0]) and path not in (("input",), (RUN,)) for path in paths):
            names.inputs_read.update(path[1] for path in paths if path[0] == "input")
            return body
    return ""


def unread_inputs(names: Names) -> Iterator[Fault]:
    lacking = names.inputs_read - names.inputs.keys()
    for name in () if names.reads_all_inputs else names.inputs:
        if name not in names.inputs_read:
            alike = (other for other in sorted(lacking) if name in other or other in name)
            near = closest(name, lacking) or next(alike, None) or closest(name, names.inputs_read)
            hint = f"Did you mean {near!r}?" if near else f"Read it as input.{name}, or leave it out."
            yield Fault((name,), f"Nothing reads the input {shorten(name)!r}.", hint)


def hidden_exit_code(argv: list[Json]) -> Mistake | None:
    """For a task's check."""
    words = [word if isinstance(word, str) else "" for word in argv]
    if not words or PurePath(words[0]).name not in _SHELLS or re.search("pipefail|PIPESTATUS", " ".join(words)):
        return None
    line = next((line for flag, line in pairwise(words) if re.fullmatch(r"-[a-z]*c[a-z]*", flag)), "")
    if not _PIPE.search(_SUBSTITUTION.sub("x", _QUOTED.sub("x", line))):
        return None
    message = f"The pipe in {shorten(line)!r} hides the exit code of all but its last program, so a failure may pass."
    return Mistake(message, "Leave out the pipe, or run the line with bash -o pipefail -c.")
