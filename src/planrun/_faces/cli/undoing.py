"""`planrun undo --dry-run`. It needs the run's record, and nothing else."""

from planrun._faces.cli.display import text
from planrun._faces.cli.display.text import say
from planrun._faces.cli.options import TEMPORAL
from planrun._plan.wording import one_line
from planrun._record.rows import Row
from planrun._record.undo import UndoListing, undo_listing
from planrun._service.opening import open_records

_HEADINGS = ("To undo, in this order", "Undone", "Done, with no undo", "In doubt, and so not undone")


def list_undo(run_id: str, as_json: bool) -> None:
    with open_records(TEMPORAL.get()) as records:
        listing = undo_listing(records.view(run_id))
    say(text.as_json({"run": run_id, "dry_run": True} | listing.to_dict()) if as_json else _in_words(listing))


def _in_words(listing: UndoListing) -> str:
    lines = ["A dry run: nothing is sent.", *["There is nothing to undo."] * (not listing.due)]
    for heading, rows in zip(_HEADINGS, listing, strict=True):
        lines += [f"{heading}:", *map(_line, rows)] if rows else []
    return "\n".join(lines)


def _line(row: Row) -> str:
    call = f"{row.op_id}: {row.node.title} {'' if row.args is None else text.as_json(row.args)}"
    return f"  {one_line(call, 200)}" + (f", by {one_line(row.node.undo.title)}" if row.node.undo else "")
