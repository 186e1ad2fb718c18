"""Lists of steps at the end of a run: what an undo has left, and what an amended plan has not used."""

from collections.abc import Iterator, Sequence

from planrun._faces.cli.display.text import arguments, title
from planrun._plan.wording import one_line
from planrun._record.matching import unused_steps
from planrun._record.rows import Row
from planrun._record.undo import undo_listing
from planrun._record.view import RunView

_MOST_LISTED = 20


def undo_lines(view: RunView) -> Iterator[tuple[str, str]]:
    listing = undo_listing(view)
    if view.is_undo and not (listing.undone or listing.due):
        yield "There was nothing to undo.", ""
    yield from _listed(view, "Undone", listing.undone, "")
    if view.is_undo:
        yield from _listed(view, "Not undone yet", listing.due, "yellow")
        yield from _listed(view, "Done, with no undo", listing.no_undo, "yellow")
        yield from _listed(view, "In doubt, and so not undone", listing.in_doubt, "bold yellow")


def unused_lines(view: RunView) -> Iterator[tuple[str, str]]:
    rows = unused_steps(view)
    writes, others = [row for row in rows if row.has_written], [row for row in rows if not row.has_written]
    yield from _listed(view, "Recorded writes that were not used, and still stand", writes, "yellow")
    yield from _listed(view, "Recorded reads that were not used", others, "dim")


def _listed(view: RunView, heading: str, rows: Sequence[Row], style: str) -> Iterator[tuple[str, str]]:
    if rows:
        yield f"\n{heading}:", "bold"
    for row in rows[:_MOST_LISTED]:
        revision = "" if row.node.revision == view.revision else f" (revision {row.node.revision})"
        yield f"  {one_line(row.op_id)}{revision}: {title(row)}  {arguments(row)}".rstrip(), style
    if len(rows) > _MOST_LISTED:
        yield f"  … and {len(rows) - _MOST_LISTED:,} more.", "dim"
