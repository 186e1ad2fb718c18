"""What a node gave, for one who wants just that."""

from planrun._plan.nodes import Json
from planrun._plan.operator import Operator
from planrun._plan.results import Result
from planrun._record.rows import Row


def lists_its_children(row: Row) -> bool:
    node = row.node
    return isinstance(node, Operator) and (node.is_loop or (node.is_concurrent and not node.needs_one))


def is_computed(row: Row) -> bool:
    """Whether its `data` is from a `result` key: its own, or that of the child whose output it passes on."""
    if row.state != "succeeded" or row.is_step:
        return False
    if row.computes_result or lists_its_children(row):
        return row.computes_result
    ran = [child for child in row.body() if child.state == "succeeded"]
    return bool(ran) and is_computed(next((child for child in ran if child.op_id == row.winner), ran[-1]))


def plain_output(result: Result, row: Row) -> Json:
    """What was computed, or else the text, or else the data. For a fan-out, a list with that of each branch."""
    if is_computed(row):
        return result.data
    if result.items is not None and lists_its_children(row) and not getattr(row.node, "is_loop", False):
        return [plain_output(item, child) for item, child in zip(result.items, row.body(), strict=False)]
    return _text_or_data(result)


def _text_or_data(result: Result) -> Json:
    if result.items is not None and result.data is None:
        return list(map(_text_or_data, result.items))
    is_command = isinstance(result.data, dict) and result.data.keys() == {"exit_code", "stderr"}
    return result.text if result.text or result.data is None or is_command else result.data
