"""Steps that call the functions of the `tools` fixture."""

import pytest

from tests.support.plans import do

one_machine = pytest.mark.one_machine
AT_ONCE = one_machine("On Temporal a request takes a moment to arrive, and meanwhile the run goes on.")


def echo(value=None, **keys):
    return do("python.echo", {"value": value}, **keys)


def fail(name="fail", times=None, **keys):
    return do("python.fail", {"name": name, "times": times}, **keys)


def hold(name="hold", **keys):
    return do("python.hold", {"name": name}, **keys)


def block(name="block", **keys):
    return do("python.block", {"name": name}, **keys)


def ends(ran):
    """Each end of a node as "op_id state", in the order of the events."""
    return [f"{event.op_id} {event.state}" for event in ran.events if event.op_id and event.result]


def how(result):
    return result.state, result.effect, result.failure and result.failure.kind
