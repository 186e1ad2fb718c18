"""`check --explain`, in words."""

from collections.abc import Iterator, Sequence

from planrun._faces.cli.display.text import as_json
from planrun._plan.expressions.templates import SECRET, is_marker
from planrun._plan.nodes import CEL, Json
from planrun._plan.wording import one_line
from planrun._service.runs import ExplainedStep

_WHOLE = 10_000


def explanation_text(steps: Sequence[ExplainedStep]) -> str:
    sections = (
        ("May change", "nothing", [f"{_named(step)}  {_arguments(step.args)}" for step in steps if not step.read_only]),
        ("Will ask", "nothing", [_with_rules(step) for step in steps if step.asks == "yes"]),
        ("May ask", "", [_with_rules(step) for step in steps if step.asks == "maybe"]),
        ("May be denied", "", [_with_rules(step) for step in steps if step.may_be_denied]),
        ("Flows", "none", ["\n    ".join([_named(step), *_flows(step)]) for step in steps if step.seen]),
    )
    return "\n\n".join(
        "\n  ".join([f"{title}:", *map(str.rstrip, entries)]) if entries else f"{title}: {otherwise}."
        for title, otherwise, entries in sections
        if entries or otherwise
    )


def _named(step: ExplainedStep) -> str:
    notes = [*["in a loop"] * step.in_loop, *[f"undoes {step.undoes}"] * bool(step.undoes)]
    return f"{_shown(step.op_id)}  {_shown(step.cap)}" + (f" ({_shown(', '.join(notes))})" if notes else "")


def _with_rules(step: ExplainedStep) -> str:
    return "\n    ".join([_named(step), *(f"rule {_shown(rule)}" for rule in step.rules)])


def _flows(step: ExplainedStep) -> Iterator[str]:
    """Each line leaves out the caps of those above it."""
    reaching = {cap for caps in step.sources_of.values() for cap in caps}
    lines = [
        *((f"{name} from", caps) for name, caps in step.sources_of.items()),
        ("whether it runs depends on", sorted(set(step.sources) - reaching)),
        ("may also run after", sorted(set(step.seen) - set(step.sources))),
    ]
    return (_shown(f"{words} {', '.join(caps)}") for words, caps in lines if caps)


def _arguments(args: Json) -> str:
    if is_marker(args):
        return _value(args)
    return " ".join(f"{_shown(name)}={_value(value)}" for name, value in args.items())


def _value(value: Json) -> str:
    if not is_marker(value):
        return one_line(as_json(value), 80)
    source = value.get(CEL, f"${value.get(SECRET)}")
    return f"<{one_line(source['template'] if isinstance(source, dict) else source, 80)}>"


def _shown(text: str) -> str:
    return one_line(text, _WHOLE)
