from tests.support.programs import ROOT

EXAMPLES = ROOT / "examples/policies"


def policy(*rules, **settings):
    """A config. Each rule is text such as "deny cap == 'task'"."""
    return {"policy": [dict(zip(("action", "when"), rule.split(" ", 1), strict=False)) for rule in rules], **settings}


def agent(script):
    return {"kind": "command", "argv": ["sh", "-c", script], "abilities": ["docs"]}


def task(**keys):
    return {"op": "do", "task": "Write.", "need": "docs", **keys}
